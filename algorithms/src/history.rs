//! What a key has spent and when it comes back, for states that outgrow one word.

/// Permits that return at the same instant. Its contents are an algorithm's own business.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lot {
    /// The mark at which the permits return.
    pub(crate) expiry: u64,
    /// A wrapping total of the permits spent, up to and including these.
    total: u64,
}

/// Room for at least one [`Lot`], such as an array or a boxed slice.
pub trait Storage: AsRef<[Lot]> + AsMut<[Lot]> {}

impl<S: AsRef<[Lot]> + AsMut<[Lot]>> Storage for S {}

/// A key's outstanding lots, oldest first, in a ring that the store provides.
///
/// A history that runs out of room holds its oldest permits until the next lot returns. That
/// denies more than it should, but never admits more.
#[derive(Clone, Debug, Default)]
pub struct History<S> {
    storage: S,
    /// The running total before the oldest lot.
    returned: u64,
    start: u16,
    len: u16,
    blurred: bool,
}

impl<S: Storage> History<S> {
    /// An empty history.
    pub fn new(storage: S) -> Self {
        Self { storage, returned: 0, start: 0, len: 0, blurred: false }
    }

    /// The lots that it has room for.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.storage.as_ref().len().min(u16::MAX.into())
    }

    /// Whether some permits are being held too long for lack of room.
    #[inline]
    pub fn is_blurred(&self) -> bool {
        self.blurred
    }

    /// The same history in other storage, blurred if that is too small.
    pub fn copy_to<T: Storage>(&self, storage: T) -> History<T> {
        let mut copy =
            History { returned: self.returned, blurred: self.blurred, ..History::new(storage) };
        for index in 0..self.len() {
            copy.push(self.lot(index));
        }
        copy
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len.into()
    }

    #[inline]
    fn position(&self, index: usize) -> usize {
        let position = usize::from(self.start) + index;
        position.checked_sub(self.capacity()).unwrap_or(position)
    }

    #[inline]
    pub(crate) fn lot(&self, index: usize) -> Lot {
        self.storage.as_ref()[self.position(index)]
    }

    #[inline]
    fn lot_mut(&mut self, index: usize) -> &mut Lot {
        let position = self.position(index);
        &mut self.storage.as_mut()[position]
    }

    #[inline]
    pub(crate) fn newest(&self) -> Option<Lot> {
        self.len().checked_sub(1).map(|index| self.lot(index))
    }

    /// The permits in the oldest `lots` lots.
    #[inline]
    pub(crate) fn permits_in(&self, lots: usize) -> u64 {
        lots.checked_sub(1).map_or(0, |last| self.lot(last).total.wrapping_sub(self.returned))
    }

    /// The first index that `is_past` rejects. It gallops, as the answer is nearly always small.
    #[inline]
    pub(crate) fn partition_point(&self, is_past: impl Fn(usize) -> bool) -> usize {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let probe = (2 * low).min(low.midpoint(high));
            if is_past(probe) {
                low = probe + 1;
            } else {
                high = probe;
            }
        }
        low
    }

    /// How many lots have returned by `mark`.
    #[inline]
    pub(crate) fn expired(&self, mark: u64) -> usize {
        self.partition_point(|index| self.lot(index).expiry <= mark)
    }

    #[inline]
    pub(crate) fn drop_oldest(&mut self, lots: usize) {
        self.returned = self.returned.wrapping_add(self.permits_in(lots));
        self.blurred &= lots == 0;
        self.skip(lots);
    }

    /// Adds permits that return no sooner than any that it holds.
    #[inline]
    pub(crate) fn add(&mut self, expiry: u64, permits: u64) {
        let newest = self.newest();
        let total = newest.map_or(self.returned, |lot| lot.total).wrapping_add(permits);
        if newest.is_some_and(|lot| lot.expiry == expiry) {
            self.len -= 1;
        }
        self.push(Lot { expiry, total });
    }

    #[inline]
    fn push(&mut self, lot: Lot) {
        if self.len() == self.capacity() {
            // The next lot's total includes the oldest's permits, so they now return with it.
            self.skip(1);
            self.blurred = true;
        }
        *self.lot_mut(self.len()) = lot;
        self.len += 1;
    }

    #[inline]
    fn skip(&mut self, lots: usize) {
        self.start = self.position(lots) as u16;
        self.len -= lots as u16;
    }
}

/// An array of lots that has a default at any length.
#[derive(Debug)]
pub struct Lots<const N: usize>([Lot; N]);

impl<const N: usize> Default for Lots<N> {
    fn default() -> Self {
        Self([Lot::default(); N])
    }
}

impl<const N: usize> AsRef<[Lot]> for Lots<N> {
    fn as_ref(&self) -> &[Lot] {
        &self.0
    }
}

impl<const N: usize> AsMut<[Lot]> for Lots<N> {
    fn as_mut(&mut self) -> &mut [Lot] {
        &mut self.0
    }
}

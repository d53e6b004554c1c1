//! What a key has spent and when it comes back, for states that outgrow one word.

/// A key's outstanding permits, in lots that each return at one mark, oldest first.
///
/// [`History`] is one. A store may implement it on a layout of its own.
pub trait Lots {
    /// The permits in all lots, some of which may have returned.
    fn permits(&self) -> u64;

    /// The mark at which the newest lot returns. It is asked only if there is one.
    fn last_expiry(&self) -> u64;

    /// The permits in the lots that return at or before `mark`.
    fn returned_by(&self, mark: u64) -> u64;

    /// The mark by which the oldest `permits` have returned. They are at least one, and at most all.
    fn expiry_of(&self, permits: u64) -> u64;

    /// Forgets the lots that return at or before `mark`.
    fn drop_returned(&mut self, mark: u64);

    /// Adds permits that return no sooner than any that it holds.
    fn add(&mut self, expiry: u64, permits: u64);

    /// Takes up to `permits` out of the lot that returns at `expiry`, and says how many it took.
    fn take_out(&mut self, expiry: u64, permits: u64) -> u64;
}

/// Permits that return at the same instant. Its contents are an algorithm's own business.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lot {
    /// The mark at which the permits return.
    expiry: u64,
    /// A wrapping total of the permits spent, up to and including these.
    total: u64,
}

/// Room for [`Lot`]s, such as an array or a boxed slice. A history holds one more than its storage.
pub trait Storage: AsRef<[Lot]> + AsMut<[Lot]> {}

impl<S: AsRef<[Lot]> + AsMut<[Lot]>> Storage for S {}

/// A key's outstanding lots, oldest first, in a ring that the store provides.
///
/// A history that runs out of room holds its oldest permits until the next lot returns. That
/// denies more than it should, but never admits more.
#[derive(Clone, Debug, Default)]
pub struct History<S> {
    /// Every lot but the newest.
    storage: S,
    /// This and the next field are all that most decisions read, which spares them a cache miss.
    newest: Lot,
    oldest_expiry: u64,
    /// The running total before the oldest lot.
    returned: u64,
    start: u16,
    len: u16,
    blurred: bool,
}

impl<S: Storage> History<S> {
    /// An empty history.
    pub fn new(storage: S) -> Self {
        Self {
            storage,
            newest: Lot::default(),
            oldest_expiry: 0,
            returned: 0,
            start: 0,
            len: 0,
            blurred: false,
        }
    }

    /// The lots that it has room for.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.ring_len() + 1
    }

    /// Whether another lot needs more room, unless an old one has returned.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.len() == self.capacity()
    }

    /// The permits in its lots, some of which may have returned.
    #[inline]
    pub fn permits(&self) -> u64 {
        self.permits_in(self.len())
    }

    /// Whether some permits are being held too long for lack of room.
    #[inline]
    pub fn is_blurred(&self) -> bool {
        self.blurred
    }

    /// Forgets every lot, and keeps the room.
    pub fn clear(&mut self) {
        (self.len, self.blurred) = (0, false);
    }

    /// Each lot's expiry and permits, oldest first, for a store that writes histories out.
    pub fn lots(&self) -> impl ExactSizeIterator<Item = (u64, u64)> + Clone {
        (0..self.len()).map(|index| (self.lot(index).expiry, self.permits_of(index)))
    }

    /// The history whose [`lots`](Self::lots) these were, blurred if `storage` is too small.
    pub fn from_lots(storage: S, lots: impl IntoIterator<Item = (u64, u64)>) -> Self {
        let mut history = Self::new(storage);
        lots.into_iter().for_each(|(expiry, permits)| history.add(expiry, permits));
        history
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
    fn ring_len(&self) -> usize {
        self.storage.as_ref().len().min(usize::from(u16::MAX) - 1)
    }

    #[inline]
    fn position(&self, index: usize) -> usize {
        let position = usize::from(self.start) + index;
        position.checked_sub(self.ring_len()).unwrap_or(position)
    }

    #[inline]
    fn lot(&self, index: usize) -> Lot {
        if index + 1 == self.len() {
            self.newest
        } else {
            self.storage.as_ref()[self.position(index)]
        }
    }

    #[inline]
    fn newest(&self) -> Option<Lot> {
        (self.len != 0).then_some(self.newest)
    }

    /// The permits in the oldest `lots` lots.
    #[inline]
    fn permits_in(&self, lots: usize) -> u64 {
        lots.checked_sub(1).map_or(0, |last| self.lot(last).total.wrapping_sub(self.returned))
    }

    fn permits_of(&self, index: usize) -> u64 {
        self.permits_in(index + 1) - self.permits_in(index)
    }

    /// The first index that `is_past` rejects. It gallops, as the answer is nearly always small.
    #[inline]
    fn partition_point(&self, is_past: impl Fn(usize) -> bool) -> usize {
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
        if mark < self.oldest_expiry || self.len == 0 {
            0
        } else if self.len == 1 || mark < self.lot(1).expiry {
            // Steady traffic drops one lot for each that it adds.
            1
        } else {
            self.partition_point(|index| self.lot(index).expiry <= mark)
        }
    }

    #[inline(always)]
    fn push(&mut self, lot: Lot) {
        if self.is_full() {
            // The next lot's total includes the oldest's permits, so they now return with it.
            self.skip(1);
            self.blurred = true;
        }
        match self.len().checked_sub(1).map(|index| self.position(index)) {
            Some(position) => self.storage.as_mut()[position] = self.newest,
            None => self.oldest_expiry = lot.expiry,
        }
        self.newest = lot;
        self.len += 1;
    }

    #[inline]
    fn skip(&mut self, lots: usize) {
        self.len -= lots as u16;
        if self.len != 0 {
            self.start = self.position(lots) as u16;
            self.oldest_expiry = self.lot(0).expiry;
        }
    }
}

impl<S: Storage> Lots for History<S> {
    #[inline]
    fn permits(&self) -> u64 {
        self.permits()
    }

    #[inline]
    fn last_expiry(&self) -> u64 {
        self.newest.expiry
    }

    #[inline]
    fn returned_by(&self, mark: u64) -> u64 {
        self.permits_in(self.expired(mark))
    }

    #[inline]
    fn expiry_of(&self, permits: u64) -> u64 {
        self.lot(self.partition_point(|index| self.permits_in(index + 1) < permits)).expiry
    }

    #[inline]
    fn drop_returned(&mut self, mark: u64) {
        let lots = self.expired(mark);
        if lots != 0 {
            self.returned = self.returned.wrapping_add(self.permits_in(lots));
            self.blurred = false;
            self.skip(lots);
        }
    }

    #[inline(always)]
    fn add(&mut self, expiry: u64, permits: u64) {
        let total = self.newest().map_or(self.returned, |lot| lot.total).wrapping_add(permits);
        if self.newest().is_some_and(|lot| lot.expiry == expiry) {
            self.newest.total = total;
        } else {
            self.push(Lot { expiry, total });
        }
    }

    fn take_out(&mut self, expiry: u64, permits: u64) -> u64 {
        let index = self.partition_point(|index| self.lot(index).expiry < expiry);
        if index == self.len() || self.lot(index).expiry != expiry {
            return 0;
        }
        let held = self.permits_of(index);
        let taken = held.min(permits);
        // No lot stays empty, so the first and last always mark real returns.
        let (len, gap) = (self.len(), usize::from(taken == held));
        for index in index..len - gap {
            let Lot { expiry, total } = self.lot(index + gap);
            let (lot, position) =
                (Lot { expiry, total: total.wrapping_sub(taken) }, self.position(index));
            if index + 1 == len {
                self.newest = lot;
            } else {
                self.storage.as_mut()[position] = lot;
            }
        }
        if let Some(last) = (len - gap).checked_sub(1) {
            (self.oldest_expiry, self.newest) = (self.lot(0).expiry, self.lot(last));
        }
        self.len -= gap as u16;
        taken
    }
}

/// An array of lots that has a default at any length.
#[derive(Clone, Debug)]
pub struct LotArray<const N: usize>([Lot; N]);

impl<const N: usize> Default for LotArray<N> {
    fn default() -> Self {
        Self([Lot::default(); N])
    }
}

impl<const N: usize> AsRef<[Lot]> for LotArray<N> {
    fn as_ref(&self) -> &[Lot] {
        &self.0
    }
}

impl<const N: usize> AsMut<[Lot]> for LotArray<N> {
    fn as_mut(&mut self) -> &mut [Lot] {
        &mut self.0
    }
}

/// [`Storage`] that an [`Account`](crate::Account) can make for itself.
pub trait Room: Storage + Default {
    /// Whether its size depends on what is asked for.
    const GROWS: bool;

    /// Storage for a history of this many lots, or for as many as there is room for.
    fn for_lots(lots: usize) -> Self;
}

impl<const N: usize> Room for LotArray<N> {
    const GROWS: bool = false;

    fn for_lots(_: usize) -> Self {
        Self::default()
    }
}

#[cfg(feature = "alloc")]
impl Room for alloc::vec::Vec<Lot> {
    const GROWS: bool = true;

    fn for_lots(lots: usize) -> Self {
        let (len, mut storage) = (lots.saturating_sub(1), Self::new());
        if storage.try_reserve_exact(len).is_ok() {
            storage.resize(len, Lot::default());
        }
        storage
    }
}

//! Room for a history that grows with use.

use alloc::boxed::Box;
use alloc::vec::Vec;

use ratecore_algorithms::{Algorithm, History, Lot, Nanos};

/// The first lot is inline, so a new key allocates nothing.
#[derive(Clone)]
pub(crate) enum Lots {
    One([Lot; 1]),
    Many(Box<[Lot]>),
}

impl Default for Lots {
    fn default() -> Self {
        Self::One([Lot::default()])
    }
}

impl AsRef<[Lot]> for Lots {
    #[inline]
    fn as_ref(&self) -> &[Lot] {
        match self {
            Self::One(lots) => lots,
            Self::Many(lots) => lots,
        }
    }
}

impl AsMut<[Lot]> for Lots {
    #[inline]
    fn as_mut(&mut self) -> &mut [Lot] {
        match self {
            Self::One(lots) => lots,
            Self::Many(lots) => lots,
        }
    }
}

/// The heap bytes behind a history of this capacity.
pub(crate) fn heap_bytes(capacity: usize) -> usize {
    if capacity > 1 { capacity * size_of::<Lot>() } else { 0 }
}

/// The capacity that `history` should grow to before a charge at `now`, if it is too small.
#[inline(always)]
pub(crate) fn wanted(
    algorithm: &impl Algorithm,
    word: u64,
    history: &History<Lots>,
    now: Nanos,
) -> Option<usize> {
    let needed = algorithm.lots_needed(word, history, now);
    (needed > history.capacity())
        .then(|| needed.next_power_of_two().max(4).min(algorithm.max_lots()))
}

/// Returns `None` if the allocator has no room.
pub(crate) fn resize(history: &mut History<Lots>, capacity: usize) -> Option<()> {
    *history = history.copy_to(Lots::Many(try_defaults(capacity)?));
    Some(())
}

pub(crate) fn try_defaults<T: Default>(len: usize) -> Option<Box<[T]>> {
    let mut items = Vec::new();
    items.try_reserve_exact(len).ok()?;
    items.resize_with(len, T::default);
    Some(items.into_boxed_slice())
}

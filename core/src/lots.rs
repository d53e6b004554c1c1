//! Room for a history that grows with use.

use alloc::boxed::Box;
use alloc::vec::Vec;

use ratecore_algorithms::{Algorithm, History, Lot, Nanos};

/// A history keeps its newest lot inline, so a new key allocates nothing.
pub(crate) type Lots = Box<[Lot]>;

/// The heap bytes behind a history of this capacity.
pub(crate) fn heap_bytes(capacity: usize) -> usize {
    (capacity - 1) * size_of::<Lot>()
}

/// The capacity that `history` should grow to before a charge at `now`, if it is too small.
#[inline(always)]
pub(crate) fn wanted(
    algorithm: &impl Algorithm,
    word: u64,
    history: &History<Lots>,
    now: Nanos,
) -> Option<usize> {
    let needed = history.is_full().then(|| algorithm.lots_needed(word, history, now))?;
    (needed > history.capacity())
        .then(|| needed.next_power_of_two().max(2).min(algorithm.max_lots()))
}

/// Returns `None` if the allocator has no room.
pub(crate) fn resize(history: &mut History<Lots>, capacity: usize) -> Option<()> {
    *history = history.copy_to(try_defaults(capacity - 1)?);
    Some(())
}

pub(crate) fn try_defaults<T: Default>(len: usize) -> Option<Box<[T]>> {
    let mut items = Vec::new();
    items.try_reserve_exact(len).ok()?;
    items.resize_with(len, T::default);
    Some(items.into_boxed_slice())
}

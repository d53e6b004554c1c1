//! The time of a request stream.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Nanoseconds that pass as requests are made, so that a fast contender and a slow one see the same
/// traffic. Each still reads its own real clock on every check, to pay for it.
///
/// It has a cache line to itself, so that moving it evicts nothing else.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct StreamClock(AtomicU64);

impl StreamClock {
    #[inline(always)]
    pub(crate) fn now(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Never goes back, though threads may call it out of order.
    pub(crate) fn advance_to(&self, nanos: u64) {
        self.0.fetch_max(nanos, Relaxed);
    }
}

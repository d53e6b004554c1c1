//! What a store needs from an algorithm.

use core::fmt::Debug;

use crate::Decision;

/// Nanoseconds on a limiter's timeline.
pub type Nanos = u64;

/// The state of a key that has spent nothing.
pub const FRESH: u64 = 0;

/// The largest state an algorithm produces. A store may use larger words as markers.
pub const MAX_WORD: u64 = u64::MAX - (1 << 32);

/// A decision, and the state that it leaves behind.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// The state to store. It is the old one unless something was spent.
    pub word: u64,
    /// What to tell the caller, once the state is stored.
    pub decision: Decision,
    /// Whether this is a denial that might not stand 10 µs later. A clock read that the processor
    /// ran early lags by less than that, so only such a denial needs confirming.
    pub is_narrow: bool,
}

impl Step {
    #[inline(always)]
    pub(crate) fn new(word: u64, decision: Decision) -> Self {
        Self { word, decision, is_narrow: false }
    }
}

/// A quota and the arithmetic that enforces it.
///
/// The methods are for authors of stores; a limiter calls them for you. A key's state is one
/// word, which starts as [`FRESH`]. A larger word never becomes idle before a smaller one.
pub trait Algorithm: Copy + Debug + Send + Sync + Sealed + 'static {
    /// The most that one key can spend at once.
    fn limit(&self) -> u64;

    /// Decides a request for `cost` permits.
    fn step(&self, word: u64, now: Nanos, cost: u64) -> Step;

    /// The largest word that decides as [`FRESH`] does from `now` on, and so can be forgotten.
    fn idle_ceiling(&self, now: Nanos) -> u64;

    /// The first instant at which `word` is idle.
    fn idle_at(&self, word: u64) -> Nanos;
}

pub(crate) use sealed::Sealed;

mod sealed {
    pub trait Sealed {}
}

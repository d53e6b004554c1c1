//! One limit for all callers.

use core::fmt;
use core::time::Duration;

use ratecore_algorithms::FRESH;

use crate::clock::{Time, Timeline, nanos};
use crate::sync::{AtomicU64, Relaxed};
use crate::update::{self, Doubt, Seen};
use crate::{Algorithm, CallerTime, Clock, Decision, SystemClock, TimeSource};

/// One limit for all callers. Its state is one atomic word, and it needs no allocator.
///
/// ```
/// use ratecore::{Gcra, UnkeyedLimiter};
///
/// let limiter = UnkeyedLimiter::new(Gcra::new("10/min".parse()?, 3)?);
/// assert_eq!(limiter.check_n(2).remaining(), 1);
/// assert!(!limiter.check_n(2).is_allowed());
/// # Ok::<(), ratecore::ConfigError>(())
/// ```
pub struct UnkeyedLimiter<A, C = SystemClock> {
    word: AtomicU64,
    algorithm: A,
    timeline: Timeline<C>,
}

#[cfg(feature = "std")]
impl<A: Algorithm> UnkeyedLimiter<A> {
    /// A limiter on the system clock.
    pub fn new(algorithm: A) -> Self {
        Self::with_clock(algorithm, SystemClock::new())
    }
}

impl<A: Algorithm, C: TimeSource> UnkeyedLimiter<A, C> {
    /// A limiter on any [`Clock`], or on [`CallerTime`].
    pub fn with_clock(algorithm: A, clock: C) -> Self {
        Self { word: AtomicU64::new(FRESH), algorithm, timeline: Timeline::start(clock) }
    }

    #[inline(always)]
    fn look(&self) -> Seen<'_> {
        Seen { cell: &self.word, mask: 0, word: self.word.load(Relaxed) }
    }

    #[inline(always)]
    fn spend(&self, cost: u64, time: impl Time) -> Decision {
        update::attempt(self.look(), &self.algorithm, cost, time)
            .unwrap_or_else(|doubt| self.settle(doubt, cost, time))
    }

    #[cold]
    fn settle(&self, doubt: Doubt, cost: u64, time: impl Time) -> Decision {
        update::settle(doubt, || Some(self.look()), &self.algorithm, cost, time).unwrap()
    }
}

impl<A: Algorithm, C: Clock> UnkeyedLimiter<A, C> {
    /// Spends one permit if there is one.
    #[inline(always)]
    pub fn check(&self) -> Decision {
        self.spend(1, &self.timeline)
    }

    /// Spends `cost` permits if all of them are there, and none otherwise.
    #[inline(always)]
    pub fn check_n(&self, cost: u64) -> Decision {
        self.spend(cost, &self.timeline)
    }
}

impl<A: Algorithm> UnkeyedLimiter<A, CallerTime> {
    /// [`check_n`](Self::check_n) at `now` since the limiter's start.
    #[inline(always)]
    pub fn check_at(&self, cost: u64, now: Duration) -> Decision {
        self.spend(cost, nanos(now))
    }
}

impl<A: Algorithm, C> fmt::Debug for UnkeyedLimiter<A, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UnkeyedLimiter").field("algorithm", &self.algorithm).finish_non_exhaustive()
    }
}

//! One limit for all callers.

use core::fmt;
use core::time::Duration;

use ratecore_algorithms::{FRESH, History};

use crate::clock::{Time, Timeline, nanos};
use crate::sync::{AtomicU64, Mutex, Relaxed};
use crate::update::{self, Doubt, Seen};
use crate::{Algorithm, CallerTime, Clock, Decision, SystemClock, TimeSource};

/// One limit for all callers. Checking it is one compare-and-swap on one word.
///
/// It needs no allocator, except for a [`SlidingLog`](crate::SlidingLog) or
/// [`AnyAlgorithm`](crate::AnyAlgorithm), which do not compile without the `alloc` feature.
///
/// ```
/// use ratecore::{Gcra, UnkeyedLimiter};
///
/// let limiter = UnkeyedLimiter::new(Gcra::new("10/min".parse()?, 3)?);
/// assert_eq!(limiter.check_n(2).remaining(), 1);
/// assert!(!limiter.check_n(2).is_allowed());
/// # Ok::<(), ratecore::ConfigError>(())
/// ```
pub struct UnkeyedLimiter<A: Algorithm, C = SystemClock> {
    word: AtomicU64,
    #[cfg(feature = "alloc")]
    history: Mutex<History<crate::lots::Lots>>,
    #[cfg(not(feature = "alloc"))]
    history: Mutex<History<A::Inline>>,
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
        const { assert!(cfg!(feature = "alloc") || A::FITS_INLINE, "this algorithm needs `alloc`") };
        let (word, history) = (AtomicU64::new(FRESH), Mutex::new(History::default()));
        Self { word, history, algorithm, timeline: Timeline::start(clock) }
    }

    #[inline(always)]
    fn look(&self) -> Seen<'_> {
        Seen { cell: &self.word, mask: 0, word: self.word.load(Relaxed) }
    }

    #[inline(always)]
    fn spend(&self, cost: u64, time: impl Time) -> Decision {
        let seen = self.algorithm.can_step().then(|| self.look());
        update::attempt(seen, &self.algorithm, cost, time)
            .unwrap_or_else(|doubt| self.spend_slowly(doubt, cost, time))
    }

    #[cold]
    fn spend_slowly(&self, doubt: Doubt, cost: u64, time: impl Time) -> Decision {
        let algorithm = &self.algorithm;
        if let Some(decision) = update::settle(doubt, || Some(self.look()), algorithm, cost, time) {
            return decision;
        }
        let history = &mut *self.history.lock();
        loop {
            let seen = self.look();
            let (decision, now) = update::consult(seen.word, history, algorithm, cost, time, 0);
            let spends = cost != 0 && decision.is_allowed();
            #[cfg(feature = "alloc")]
            if spends && let Some(lots) = crate::lots::wanted(algorithm, seen.word, history, now) {
                // Without the room, the history blurs and the decision says so.
                crate::lots::resize(history, lots);
            }
            if !spends || seen.rewrite(|word| algorithm.charge(word, history, now, cost)) {
                return decision.with_overflow(history.is_blurred());
            }
        }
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

//! One limit for all callers.

mod account;
#[cfg(feature = "std")]
mod saving;

use core::fmt;
use core::time::Duration;

use self::account::State;
#[cfg(feature = "alloc")]
use crate::Override;
use crate::clock::{Time, Timeline, end_of, nanos};
use crate::state::Ask;
use crate::{
    Algorithm, CallerTime, Clock, ClockedTarget, Decision, Receipt, Request, SystemClock, Target,
    TimeSource,
};

/// One limit for all callers. Its verbs are those of the keyed limiter, without the key.
///
/// A check is one compare-and-swap. It takes a lock instead under a log or a changed quota, and
/// while there is an override, a pause or a waiter.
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
    state: State<A>,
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
        let timeline = Timeline::start(clock);
        Self { state: State::new(algorithm, timeline.wall()), timeline }
    }

    /// Forgets all usage, and voids earlier receipts. An override or a pause stays.
    pub fn reset(&self) {
        self.state.change(|locked| locked.account.reset());
    }

    fn settle_by(&self, receipt: &Receipt, cost: u64, time: impl Time) -> u64 {
        if receipt.payer.limiter != self.state.id {
            return 0;
        }
        if cost > receipt.cost {
            let _ = self.state.charge(cost - receipt.cost, time);
        }
        let admission = receipt.admission.filter(|_| cost < receipt.cost);
        admission.map_or(0, |admission| self.state.refund(&admission, receipt.cost - cost, time))
    }

    fn pause_by(&self, duration: Duration, time: impl Time) {
        self.state.change(|locked| locked.account.pause(end_of(Some(duration), time.ordered())));
    }

    #[cfg(feature = "alloc")]
    fn set_quota_by(&self, algorithm: A, time: impl Time) {
        self.state.change(|locked| {
            let now = time.ordered();
            // If the key's override has ended, its usage goes to the old quota first, which applied
            // then.
            locked.meet(now);
            locked.quota = self.state.wall.anchored(algorithm);
            locked.meet(now);
        });
    }

    #[cfg(feature = "alloc")]
    fn set_override_by(&self, treatment: Override<A>, duration: Option<Duration>, time: impl Time) {
        self.state.change(|locked| {
            let (treatment, now) =
                (treatment.map(|quota| self.state.wall.anchored(quota)), time.ordered());
            locked.account.set_override(treatment, &locked.quota, (now, end_of(duration, now)));
        });
    }

    #[cfg(feature = "alloc")]
    fn remove_override_by(&self, time: impl Time) -> bool {
        self.state.change(|locked| locked.account.remove_override(&locked.quota, time.ordered()))
    }
}

impl<A: Algorithm, C: Clock> UnkeyedLimiter<A, C> {
    /// Spends one permit if there is one.
    #[inline(always)]
    pub fn check(&self) -> Decision {
        self.check_n(1)
    }

    /// Spends `cost` permits if all of them are there, and none otherwise.
    #[inline(always)]
    pub fn check_n(&self, cost: u64) -> Decision {
        self.state.decide(Ask::check(cost), &self.timeline).decision
    }

    /// The decision that [`check`](Self::check) would give, without spending.
    #[inline(always)]
    pub fn peek(&self) -> Decision {
        self.request(1).peek()
    }

    /// A request for `cost` permits, to peek at, refund, wait for or combine with others.
    #[inline(always)]
    pub fn request(&self, cost: u64) -> Request<'_, impl ClockedTarget<'_>> {
        Request::new((&self.state, &self.timeline), cost)
    }

    /// Returns an admission's permits, except any that have already refilled, and says if there
    /// were any.
    pub fn refund(&self, receipt: Receipt) -> bool {
        self.settle(receipt, 0) != 0
    }

    /// Corrects an admission to its real `cost`, and says how many permits came back.
    pub fn settle(&self, receipt: Receipt, cost: u64) -> u64 {
        self.settle_by(&receipt, cost, &self.timeline)
    }

    /// Spends `cost` for something that has already happened, whether or not it is there, and
    /// gives the standing afterwards.
    pub fn charge(&self, cost: u64) -> Decision {
        self.state.charge(cost, &self.timeline)
    }

    /// Lets nothing pass, waiters included, until `duration` is over. A longer pause stands.
    pub fn pause(&self, duration: Duration) {
        self.pause_by(duration, &self.timeline);
    }

    /// Changes the quota. What has been used carries over, and no change refills it.
    #[cfg(feature = "alloc")]
    pub fn set_quota(&self, algorithm: A) {
        self.set_quota_by(algorithm, &self.timeline);
    }

    /// Puts `treatment` in place of the quota, for `duration` or until told otherwise.
    #[cfg(feature = "alloc")]
    pub fn set_override(&self, treatment: Override<A>, duration: Option<Duration>) {
        self.set_override_by(treatment, duration, &self.timeline);
    }

    /// Ends the override now, and says if there was one.
    #[cfg(feature = "alloc")]
    pub fn remove_override(&self) -> bool {
        self.remove_override_by(&self.timeline)
    }
}

/// The same verbs, at `now` since the limiter's start.
impl<A: Algorithm> UnkeyedLimiter<A, CallerTime> {
    /// [`check`](Self::check) at `now`.
    #[inline(always)]
    pub fn check_at(&self, now: Duration) -> Decision {
        self.check_n_at(1, now)
    }

    /// [`check_n`](Self::check_n) at `now`.
    #[inline(always)]
    pub fn check_n_at(&self, cost: u64, now: Duration) -> Decision {
        self.state.decide(Ask::check(cost), nanos(now)).decision
    }

    /// [`peek`](Self::peek) at `now`.
    #[inline(always)]
    pub fn peek_at(&self, now: Duration) -> Decision {
        self.request_at(1, now).peek()
    }

    /// [`request`](Self::request) at `now`.
    #[inline(always)]
    pub fn request_at(&self, cost: u64, now: Duration) -> Request<'_, impl Target<'_>> {
        Request::new((&self.state, nanos(now)), cost)
    }

    /// [`refund`](Self::refund) at `now`.
    pub fn refund_at(&self, receipt: Receipt, now: Duration) -> bool {
        self.settle_at(receipt, 0, now) != 0
    }

    /// [`settle`](Self::settle) at `now`.
    pub fn settle_at(&self, receipt: Receipt, cost: u64, now: Duration) -> u64 {
        self.settle_by(&receipt, cost, nanos(now))
    }

    /// [`charge`](Self::charge) at `now`.
    pub fn charge_at(&self, cost: u64, now: Duration) -> Decision {
        self.state.charge(cost, nanos(now))
    }

    /// [`pause`](Self::pause) from `now`.
    pub fn pause_at(&self, duration: Duration, now: Duration) {
        self.pause_by(duration, nanos(now));
    }

    /// [`set_quota`](Self::set_quota) at `now`.
    #[cfg(feature = "alloc")]
    pub fn set_quota_at(&self, algorithm: A, now: Duration) {
        self.set_quota_by(algorithm, nanos(now));
    }

    /// [`set_override`](Self::set_override) at `now`.
    #[cfg(feature = "alloc")]
    pub fn set_override_at(
        &self,
        treatment: Override<A>,
        duration: Option<Duration>,
        now: Duration,
    ) {
        self.set_override_by(treatment, duration, nanos(now));
    }

    /// [`remove_override`](Self::remove_override) at `now`.
    #[cfg(feature = "alloc")]
    pub fn remove_override_at(&self, now: Duration) -> bool {
        self.remove_override_by(nanos(now))
    }
}

impl<A: Algorithm, C> fmt::Debug for UnkeyedLimiter<A, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UnkeyedLimiter").finish_non_exhaustive()
    }
}

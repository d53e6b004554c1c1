//! One limit for all callers.

use core::fmt;
use core::time::Duration;

use ratecore_algorithms::{FRESH, History, MAX_WORD, Step, Storage};

use crate::clock::{Time, Timeline, nanos};
use crate::entry::{Entry, Journal, Stamp};
use crate::request::{Account, Issuer, Payer};
use crate::sync::{AtomicU64, Mutex};
use crate::update::{self, Ask, Doubt, Seen};
use crate::{
    Algorithm, CallerTime, Clock, ClockedTarget, Decision, Nanos, Receipt, Request, SystemClock,
    Target, TimeSource,
};

/// One limit for all callers. Unless the algorithm keeps a history, a check is one compare-and-swap.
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
        let state = State {
            word: AtomicU64::new(FRESH),
            algorithm,
            history: Mutex::new(History::default()),
            journal: Journal::default(),
            issuer: Issuer::new(),
        };
        Self { state, timeline: Timeline::start(clock) }
    }

    /// Forgets all usage. Earlier receipts become void.
    pub fn reset(&self) {
        self.state.with_entry(|entry| entry.reset());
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
        self.state.decide(Ask::check(cost), &self.timeline)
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

    /// Gives back what time has not yet restored of an admission, and says if that was anything.
    pub fn refund(&self, receipt: Receipt) -> bool {
        self.state.refund(receipt, &self.timeline)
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
        self.state.decide(Ask::check(cost), nanos(now))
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
        self.state.refund(receipt, nanos(now))
    }
}

impl<A: Algorithm, C> fmt::Debug for UnkeyedLimiter<A, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UnkeyedLimiter")
            .field("algorithm", &self.state.algorithm)
            .finish_non_exhaustive()
    }
}

/// Where the history of an `A` is kept.
pub trait Room {
    type Lots: Storage + Default + Send;
}

impl<A: Algorithm> Room for A {
    #[cfg(feature = "alloc")]
    type Lots = crate::lots::Lots;
    #[cfg(not(feature = "alloc"))]
    type Lots = A::Inline;
}

pub struct State<A: Algorithm> {
    word: AtomicU64,
    algorithm: A,
    history: Mutex<History<<A as Room>::Lots>>,
    journal: Journal,
    issuer: Issuer,
}

impl<A: Algorithm> State<A> {
    #[inline(always)]
    fn look(&self) -> Seen<'_> {
        Seen::load(&self.word, 0)
    }

    #[inline(always)]
    fn attempt(&self, ask: Ask, time: impl Time, is_ordered: bool) -> Result<Decision, Doubt> {
        if !self.algorithm.can_step() {
            return Err(Doubt::NeedsLock);
        }
        update::attempt(self.look(), &self.algorithm, ask, time, is_ordered)
    }

    #[inline(always)]
    fn decide(&self, ask: Ask, time: impl Time) -> Decision {
        match self.attempt(ask, time, false) {
            Ok(decision) => decision,
            Err(doubt) => update::apart(&self.decide_slowly(doubt, ask, time)),
        }
    }

    #[cold]
    #[inline(never)]
    fn decide_slowly(&self, doubt: Doubt, ask: Ask, time: impl Time) -> Decision {
        if let Some(decision) =
            update::settle(doubt, |is_ordered| self.attempt(ask, time, is_ordered))
        {
            return decision;
        }
        let (algorithm, history) = (&self.algorithm, &mut *self.history.lock());
        loop {
            let seen = self.look();
            let (decision, now) = update::consult(seen.word, history, algorithm, ask.cost, time, 0);
            let spends = ask.spends(&decision);
            #[cfg(feature = "alloc")]
            if spends && let Some(lots) = crate::lots::wanted(algorithm, seen.word, history, now) {
                // Without the room, the history blurs and the decision says so.
                crate::lots::resize(history, lots);
            }
            if !spends || seen.rewrite(|word| algorithm.charge(word, history, now, ask.cost)) {
                return decision.with_overflow(history.is_blurred());
            }
        }
    }

    fn refund(&self, receipt: Receipt, time: impl Time) -> bool {
        let refund = |(_, charge)| self.with_entry(|entry| entry.refund(charge, time));
        receipt.redeem(self.issuer).is_some_and(refund)
    }

    fn with_entry<R>(&self, change: impl FnOnce(Entry<'_, <A as Room>::Lots>) -> R) -> R {
        let history = &mut *self.history.lock();
        let (algorithm, journal) = (Some(self.algorithm.into()), &self.journal);
        change(Entry {
            seen: self.look(),
            history,
            algorithm,
            until: Nanos::MAX,
            journal,
            changes: 0,
        })
    }
}

impl<'a, A: Algorithm, T: Time> Account<'a> for (&'a State<A>, T) {
    type Time = T;
    type Storage = <A as Room>::Lots;

    #[inline(always)]
    fn time(&self) -> T {
        self.1
    }

    #[inline(always)]
    fn decide(&self, ask: Ask) -> Decision {
        self.0.decide(ask, self.1)
    }

    #[inline(always)]
    fn plan(&self, cost: u64, now: Nanos) -> Option<(Seen<'a>, Step, Stamp)> {
        let seen = Some(self.0.look()).filter(|seen| seen.word <= MAX_WORD)?;
        Some((seen, self.0.algorithm.step(seen.word, now, cost)?, self.stamp()))
    }

    #[inline(always)]
    fn stamp(&self) -> Stamp {
        self.0.journal.stamp(0)
    }

    fn payer(&self) -> Payer {
        Payer {
            issuer: self.0.issuer,
            #[cfg(feature = "alloc")]
            key: crate::key::Packed::default(),
        }
    }

    fn with_entry<R>(&self, change: impl FnOnce(Entry<'_, Self::Storage>) -> R) -> Option<R> {
        Some(self.0.with_entry(change))
    }
}

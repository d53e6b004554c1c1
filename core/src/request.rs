//! A cost for one key of one limiter, and the ways to ask for it besides a plain check.

mod instalments;
mod place;
mod receipt;
mod requests;
mod several;
mod wait;
mod waiter;

use core::fmt;

use ratecore_algorithms::{Admission, Refunds, Turn};

#[cfg(feature = "alloc")]
pub(crate) use self::receipt::KeyedPayer;
pub use self::receipt::Receipt;
pub(crate) use self::receipt::{LimiterId, Payer};
pub use self::requests::Requests;
#[cfg(feature = "alloc")]
pub(crate) use self::requests::{Collection, Visit};
pub use self::several::{Outcome, check_all};
#[cfg(feature = "std")]
pub use self::wait::wait_all;
pub use self::wait::wait_all_async;
use crate::clock::{Time, Timeline};
use crate::queue::{Fingerprint, Queue};
use crate::state::{Answer, Ask, Seen};
use crate::{Algorithm, Clock, Decision, Nanos};

/// A cost for one key of one limiter. Nothing happens until it is used.
///
/// | Use | Spends |
/// |---|---|
/// | [`peek`](Self::peek) | nothing |
/// | [`check_refundable`](Self::check_refundable) | now, with a receipt |
/// | [`check_all`] | now, together with others or not at all |
/// | `wait`, [`wait_async`](Self::wait_async) | in its turn, when the permits are there |
/// | `wait_all`, [`wait_all_async`] | the same, together with others |
/// | `wait_in_instalments`, [`wait_in_instalments_async`](Self::wait_in_instalments_async) | a part at a time |
#[must_use = "a request does nothing until it is used"]
pub struct Request<'a, T> {
    target: T,
    cost: u64,
    /// The permits that waiters who go first want. Only a waiter knows it to be less than all.
    ahead: u64,
    /// Whether it has a place in its key's queue.
    is_queued: bool,
    is_charged: bool,
    /// What there is to give back once it is charged. `None` if it spent nothing, or fell on an
    /// overflow cell.
    admission: Option<Admission>,
    prepared: Option<Prepared<'a>>,
}

/// A charge that is one swap away.
#[derive(Clone, Copy)]
pub struct Prepared<'a> {
    seen: Seen<'a>,
    word: u64,
    turn: Option<Turn>,
}

impl<'a> Prepared<'a> {
    #[inline(always)]
    pub(crate) fn new(
        seen: Seen<'a>,
        quota: &impl Algorithm,
        refunds: &Refunds,
        cost: u64,
        now: Nanos,
    ) -> Option<(Answer, Self)> {
        let step =
            quota.can_step().then(|| quota.step_with(seen.word, &seen.side, now, cost))??;
        let answer = Answer::new(step.decision, quota, refunds, Ask::refundable(cost));
        answer
            .admission
            .is_some()
            .then_some((answer, Self { seen, word: step.word, turn: step.turn }))
    }
}

/// The limiter and key that a [`Request`] is for. Only this crate implements it.
pub trait Target<'a>: Access<'a> {}

impl<'a, T: Access<'a>> Target<'a> for T {}

/// A [`Target`] whose limiter has a clock, and so can be waited for.
pub trait ClockedTarget<'a>: Access<'a, Time = &'a Timeline<Self::Clock>> {
    /// The limiter's clock.
    type Clock: Clock + 'a;
}

impl<'a, C: Clock + 'a, T: Access<'a, Time = &'a Timeline<C>>> ClockedTarget<'a> for T {
    type Clock = C;
}

/// What the keyed and unkeyed limiters each supply, so that every use of a request is written once.
pub trait Access<'a>: Copy {
    type Time: Time;

    fn time(&self) -> Self::Time;

    fn limiter(&self) -> LimiterId;

    fn payer(&self) -> Payer;

    fn fingerprint(&self) -> Fingerprint;

    fn decide(&self, ask: Ask) -> Answer;

    /// What a check at `now` would do, if it would be one swap away from admitting.
    fn prepare(&self, cost: u64, now: Nanos) -> Option<(Answer, Prepared<'a>)>;

    /// Returns up to `permits` of `admission`, and says how many came back.
    fn refund(&self, admission: &Admission, permits: u64) -> u64;

    fn with_queue<R>(&self, change: impl FnOnce(&mut Queue) -> R) -> R;

    /// Makes checks give way to the queue, or stops that if it is empty.
    fn mark_queue(&self);
}

impl<'a, T: Target<'a>> Request<'a, T> {
    #[inline(always)]
    pub(crate) fn new(target: T, cost: u64) -> Self {
        let ahead = Ask::WHOLE_QUEUE;
        Self {
            target,
            cost,
            ahead,
            is_queued: false,
            is_charged: false,
            admission: None,
            prepared: None,
        }
    }

    /// The decision that a check would give. It spends nothing, and does not create the key.
    #[inline(always)]
    pub fn peek(&self) -> Decision {
        self.target.decide(Ask::peek(self.cost).behind(self.ahead)).decision
    }

    /// Checks, and on admission gives a receipt for the limiter's `refund` or `settle`.
    ///
    /// ```
    /// use ratecore::{Limiter, SlidingLog};
    ///
    /// // Only failed logins count.
    /// let failures = Limiter::new(SlidingLog::new("3/h".parse()?)?);
    /// let login = |password| {
    ///     let (_, Some(receipt)) = failures.request("alice", 1).check_refundable() else {
    ///         return "locked out";
    ///     };
    ///     if password != "secret" {
    ///         return "wrong password";
    ///     }
    ///     failures.refund(receipt);
    ///     "welcome"
    /// };
    /// assert_eq!(["secret"; 5].map(login), ["welcome"; 5]);
    /// assert_eq!(["guess"; 3].map(login), ["wrong password"; 3]);
    /// assert_eq!(login("secret"), "locked out");
    /// # Ok::<(), ratecore::ConfigError>(())
    /// ```
    #[inline(always)]
    pub fn check_refundable(mut self) -> (Decision, Option<Receipt>) {
        (self.check(), self.receipt())
    }

    /// The receipt for a request that [`check_all`] or [`wait_all_async`] has admitted. Pass it
    /// there by `&mut`.
    ///
    /// ```
    /// use ratecore::{Limiter, SlidingLog, check_all};
    ///
    /// let attempts = Limiter::new(SlidingLog::new("20/min".parse()?)?);
    /// let failures = Limiter::new(SlidingLog::new("3/h".parse()?)?);
    /// let mut failure = failures.request("alice", 1);
    /// assert!(check_all((attempts.request("alice", 1), &mut failure)).decision.is_allowed());
    ///
    /// // The password was right.
    /// assert!(failure.receipt().is_some_and(|receipt| failures.refund(receipt)));
    /// # Ok::<(), ratecore::ConfigError>(())
    /// ```
    #[inline(always)]
    pub fn receipt(self) -> Option<Receipt> {
        let Self { target, cost, is_charged, admission, .. } = self;
        if is_charged { Some(Receipt { payer: target.payer(), cost, admission }) } else { None }
    }

    /// Hands over the admission and its cost, if the request has been admitted.
    #[cfg(feature = "alloc")]
    #[inline(always)]
    pub(crate) fn take_charge(&mut self) -> Option<(T, Option<(Admission, u64)>)> {
        let held = self.admission.map(|admission| (admission, self.cost));
        core::mem::take(&mut self.is_charged).then_some((self.target, held))
    }

    #[inline(always)]
    pub(crate) fn check(&mut self) -> Decision {
        let answer = self.target.decide(Ask::refundable(self.cost).behind(self.ahead));
        (self.is_charged, self.admission) = (answer.decision.is_allowed(), answer.admission);
        answer.decision
    }
}

impl<T> fmt::Debug for Request<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("cost", &self.cost).finish_non_exhaustive()
    }
}

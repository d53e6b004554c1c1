//! A cost for one key of one limiter, and the ways to ask for it besides a plain check.

mod receipt;
mod several;
mod wait;

use core::fmt;

use ratecore_algorithms::{Step, Storage, Ticket};

pub use self::receipt::Receipt;
pub(crate) use self::receipt::{Issuer, Payer};
use self::several::Progress;
pub use self::several::{Outcome, Requests, check_all};
use crate::clock::{Time, Timeline};
use crate::entry::{Charge, Entry, Stamp};
use crate::update::{Ask, Seen};
use crate::{Clock, Decision, Nanos};

/// A cost for one key of one limiter. Nothing happens until it is used.
///
/// | Use | Spends |
/// |---|---|
/// | [`peek`](Self::peek) | nothing |
/// | [`check_refundable`](Self::check_refundable) | now, with a receipt |
/// | [`check_all`] | now, together with others or not at all |
/// | `wait`, [`wait_async`](Self::wait_async) | when the permits are there |
#[must_use = "a request does nothing until it is used"]
pub struct Request<'a, T> {
    target: T,
    cost: u64,
    progress: Progress<'a>,
    /// What there would be to give back, once it is charged.
    charge: Option<Charge>,
}

/// The limiter and key that a [`Request`] is for. Only this crate implements it.
pub trait Target<'a>: Account<'a> {}

impl<'a, T: Account<'a>> Target<'a> for T {}

/// A [`Target`] whose limiter has a clock, and so can be waited for.
pub trait ClockedTarget<'a>: Account<'a, Time = &'a Timeline<Self::Clock>> {
    /// The limiter's clock.
    type Clock: Clock + 'a;
}

impl<'a, C: Clock + 'a, T: Account<'a, Time = &'a Timeline<C>>> ClockedTarget<'a> for T {
    type Clock = C;
}

/// What the keyed and unkeyed limiters each supply, so that every verb is written once.
pub trait Account<'a> {
    type Time: Time;
    type Storage: Storage;

    fn time(&self) -> Self::Time;

    fn decide(&self, ask: Ask) -> Decision;

    /// What a check at `now` would do, if the word alone says.
    fn plan(&self, cost: u64, now: Nanos) -> Option<(Seen<'a>, Step, Stamp)>;

    fn stamp(&self) -> Stamp;

    fn payer(&self) -> Payer;

    /// Calls `change` under the key's lock, unless the key is not held.
    fn with_entry<R>(&self, change: impl FnOnce(Entry<'_, Self::Storage>) -> R) -> Option<R>;
}

impl<'a, T: Target<'a>> Request<'a, T> {
    #[inline(always)]
    pub(crate) fn new(target: T, cost: u64) -> Self {
        Self { target, cost, progress: Progress::Unplanned, charge: None }
    }

    /// The decision that a check would give. It spends nothing, and does not create the key.
    #[inline(always)]
    pub fn peek(&self) -> Decision {
        self.target.decide(Ask::peek(self.cost))
    }

    /// Checks, and on admission gives a receipt for the limiter's `refund`.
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
    pub fn check_refundable(mut self) -> (Decision, Option<Receipt>) {
        (self.charge(), self.receipt())
    }

    /// The receipt for a request that [`check_all`] has admitted. Pass it there by `&mut`.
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
    pub fn receipt(self) -> Option<Receipt> {
        let is_charged = matches!(self.progress, Progress::Charged);
        is_charged.then(|| Receipt { payer: self.target.payer(), charge: self.charge })
    }

    /// Checks. There is no charge to give back if it may have fallen on an overflow cell.
    #[inline(never)]
    fn charge(&mut self) -> Decision {
        let (ask, stamp) = (Ask::check(self.cost), self.target.stamp());
        let decision = self.target.decide(ask);
        let charge = Charge { ticket: Ticket::new(&decision, self.cost), stamp };
        self.charge = (ask.spends(&decision) && !decision.is_overflow()).then_some(charge);
        self.progress = if decision.is_allowed() { Progress::Charged } else { Progress::Unplanned };
        decision
    }
}

impl<T> fmt::Debug for Request<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("cost", &self.cost).finish_non_exhaustive()
    }
}

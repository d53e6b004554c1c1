//! Several limits in one call.
//!
//! Every limit is asked before any is charged, so a refusal writes nothing. Only a race between
//! the two passes, or a key that is named twice, leaves something to undo.

use core::mem;

use super::requests::Visit;
use super::{Payer, Progress, Request, Requests, Target};
use crate::clock::Time;
use crate::state::Ask;
use crate::{Decision, Nanos};

/// Charges all of `requests`, or leaves none of them charged.
///
/// They may be for different limiters, keys and algorithms. On the system clock they share one
/// reading. Requests for the same key of one limiter add up.
///
/// ```
/// use ratecore::{FixedWindow, Gcra, Limiter, UnkeyedLimiter, check_all};
///
/// let daily = Limiter::new(FixedWindow::new("1000/day".parse()?)?);
/// let pace = Limiter::new(Gcra::new("1/min".parse()?, 1)?);
/// let everyone = UnkeyedLimiter::new(FixedWindow::new("50_000/day".parse()?)?);
/// let check = |user| check_all((daily.request(user, 1), pace.request(user, 1), everyone.request(1)));
///
/// assert!(check("alice").decision.is_allowed());
/// let second = check("alice");
/// assert_eq!((second.decision.is_allowed(), second.binding), (false, Some(1)));
/// assert_eq!(daily.check_n("alice", 0).remaining(), 999);
/// # Ok::<(), ratecore::ConfigError>(())
/// ```
#[inline(always)]
pub fn check_all(mut requests: impl Requests) -> Outcome {
    let mut asked = Prepare { outcome: Outcome::NONE, reading: None, limiters: 0, repeats: 0 };
    requests.visit(&mut asked, &mut 0);
    let mut commit = Commit(asked.outcome);
    if commit.0.decision.is_allowed() {
        requests.visit(&mut commit, &mut 0);
        if commit.0.decision.is_allowed() {
            return commit.0;
        }
        requests.visit(&mut Undo, &mut 0);
    }
    if asked.repeats != 0 {
        return add_up_repeats(&mut requests, commit.0);
    }
    commit.0
}

/// The answer to [`check_all`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a request is limited only if its decision is obeyed"]
#[non_exhaustive]
pub struct Outcome {
    /// The binding limit's decision. Of those that deny, that is the one with the longest wait,
    /// after which all pass. If all allow, it is the first with the fewest permits left.
    pub decision: Decision,
    /// The binding limit's position, counting each `None` too. `None` if there were no requests.
    pub binding: Option<usize>,
}

impl Outcome {
    const NONE: Self = Self { decision: Decision::unlimited(), binding: None };

    #[inline(always)]
    fn offer(&mut self, position: usize, decision: Decision) {
        if self.binding.is_none() || decision.is_tighter_than(&self.decision) {
            *self = Self { decision, binding: Some(position) };
        }
    }
}

struct Prepare {
    outcome: Outcome,
    reading: Option<Nanos>,
    /// A bit for each limiter so far, and for each that may have come up twice.
    limiters: u64,
    repeats: u64,
}

impl Visit for Prepare {
    #[inline(always)]
    fn request<'a, T: Target<'a>>(&mut self, position: usize, request: &mut Request<'a, T>) {
        let Request { target, cost, ahead, progress, .. } = request;
        self.repeats |= self.limiters & target.limiter().bit();
        self.limiters |= target.limiter().bit();
        let now = target.time().shared(&mut self.reading);
        match target.prepare(*cost, now) {
            Some((decision, prepared)) => {
                *progress = Progress::Prepared(prepared);
                self.outcome.offer(position, decision);
            }
            None => {
                *progress = Progress::Uncharged;
                // The shared reading is older than this state, so it cannot be the ground for a denial.
                self.outcome.offer(
                    position,
                    decide_apart(target, Ask::peek(*cost).behind(*ahead)).decision,
                );
            }
        }
    }
}

/// Stops at the first denial.
struct Commit(Outcome);

impl Visit for Commit {
    #[inline(always)]
    fn request<'a, T: Target<'a>>(&mut self, position: usize, request: &mut Request<'a, T>) {
        let Request { target, cost, ahead, progress, .. } = request;
        if !self.0.decision.is_allowed() {
            return;
        }
        if let Progress::Prepared(prepared) = progress
            && prepared.seen.commit(prepared.word, prepared.turn)
        {
            *progress = Progress::Charged(Some(prepared.admission));
            return;
        }
        let answer = decide_apart(target, Ask::refundable(*cost).behind(*ahead));
        if answer.decision.is_allowed() {
            *progress = Progress::Charged(answer.admission);
        }
        self.0.offer(position, answer.decision);
    }
}

/// Keeps a whole check out of each caller's code.
#[cold]
#[inline(never)]
fn decide_apart<'a>(target: &impl Target<'a>, ask: Ask) -> crate::state::Answer {
    target.decide(ask)
}

struct Undo;

impl Visit for Undo {
    #[inline(always)]
    fn request<'a, T: Target<'a>>(&mut self, _: usize, request: &mut Request<'a, T>) {
        if let Progress::Charged(Some(admission)) =
            mem::replace(&mut request.progress, Progress::Uncharged)
        {
            request.target.refund(&admission, request.cost);
        }
    }
}

/// Asks again for each key that is named more than once, with the sum of its costs so far.
#[cold]
#[inline(never)]
fn add_up_repeats(requests: &mut impl Requests, denial: Outcome) -> Outcome {
    /// Sums the costs of `payer`'s requests up to `position`, and asks for that sum there.
    struct AddUp<'o> {
        position: usize,
        payer: Payer,
        sum: u64,
        outcome: &'o mut Outcome,
    }

    impl Visit for AddUp<'_> {
        fn request<'a, T: Target<'a>>(&mut self, position: usize, request: &mut Request<'a, T>) {
            if position <= self.position && request.target.payer().is(&self.payer) {
                self.sum = self.sum.saturating_add(request.cost);
            }
            if position == self.position {
                let ask = Ask::peek(self.sum).behind(request.ahead);
                self.outcome.offer(position, decide_apart(&request.target, ask).decision);
            }
        }
    }

    /// Finds the first request from a position on.
    struct Next(usize, Option<(usize, Payer)>);

    impl Visit for Next {
        fn request<'a, T: Target<'a>>(&mut self, position: usize, request: &mut Request<'a, T>) {
            if position >= self.0 && self.1.is_none() {
                self.1 = Some((position, request.target.payer()));
            }
        }
    }

    let (mut outcome, mut next) = (Outcome::NONE, Next(0, None));
    loop {
        requests.visit(&mut next, &mut 0);
        let Some((position, payer)) = next.1.take() else { break };
        requests.visit(&mut AddUp { position, payer, sum: 0, outcome: &mut outcome }, &mut 0);
        next.0 = position + 1;
    }
    // Permits may have come back since the denial, which stands all the same.
    if outcome.decision.is_allowed() { denial } else { outcome }
}

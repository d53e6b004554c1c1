//! Several limits in one call.
//!
//! Every limit is asked before any is charged, so a refusal writes nothing. Only a race between
//! the two passes, or a key that is named twice, leaves something to undo.

use core::mem;

use super::requests::Visit;
use super::{Payer, Prepared, Request, Requests, Target};
use crate::clock::Time;
use crate::state::{Answer, Ask};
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
#[cfg_attr(not(debug_assertions), inline(always))]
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
        let Outcome { decision, binding } = commit.0;
        let decision = Answer::from(decision).copied().decision;
        let Outcome { decision, binding } =
            add_up_repeats(&mut requests, Outcome { decision, binding });
        return Outcome { decision: Answer::from(decision).copied().decision, binding };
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
    pub(super) const NONE: Self = Self { decision: Decision::unlimited(), binding: None };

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
    const STARTS_A_CHECK: bool = true;

    #[inline(always)]
    fn request<'a, T: Target<'a>>(&mut self, position: usize, request: &mut Request<'a, T>) {
        let Request { target, cost, ahead, .. } = *request;
        self.repeats |= self.limiters & target.limiter().bit();
        self.limiters |= target.limiter().bit();
        request.is_charged = false;
        let decision = match target.prepare(cost, target.time().shared(&mut self.reading)) {
            Some((Answer { decision, admission }, prepared)) => {
                (request.prepared, request.admission) = (Some(prepared), admission);
                decision
            }
            None => {
                request.prepared = None;
                // The shared reading is older than this state, so it cannot be the ground for a denial.
                decide_apart(target, Ask::peek(cost).behind(ahead)).copied().decision
            }
        };
        self.outcome.offer(position, decision);
    }
}

/// Stops at the first denial.
struct Commit(Outcome);

impl Visit for Commit {
    #[inline(always)]
    fn request<'a, T: Target<'a>>(&mut self, position: usize, request: &mut Request<'a, T>) {
        if !self.0.decision.is_allowed() {
            return;
        }
        if let Some(Prepared { seen, word, turn }) = request.prepared
            && seen.commit(word, turn)
        {
            request.is_charged = true;
            return;
        }
        let ask = Ask::refundable(request.cost).behind(request.ahead);
        let Answer { decision, admission } = decide_apart(request.target, ask).copied();
        (request.is_charged, request.admission) = (decision.is_allowed(), admission);
        self.0.offer(position, decision);
    }
}

/// Keeps a whole check out of each caller's code.
#[cold]
#[inline(never)]
fn decide_apart<'a>(target: impl Target<'a>, ask: Ask) -> Answer {
    target.decide(ask)
}

struct Undo;

impl Visit for Undo {
    #[inline(always)]
    fn request<'a, T: Target<'a>>(&mut self, _: usize, request: &mut Request<'a, T>) {
        if mem::take(&mut request.is_charged)
            && let Some(admission) = request.admission
        {
            { request.target }.refund(&{ admission }, request.cost);
        }
    }
}

/// Asks again for each key that is named more than once, with the sum of its costs so far.
#[cold]
#[inline(never)]
pub(super) fn add_up_repeats(requests: &mut impl Requests, denial: Outcome) -> Outcome {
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
                self.outcome.offer(position, decide_apart(request.target, ask).decision);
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

//! What a store's answers mean for a request: its outcome, a strike, or a block.

use std::time::Duration;

use ratecore::Decision;

use crate::compile::Policy;
use crate::verdict::Outcome;

/// What a store says when it is asked to spend for an address.
#[derive(Clone, Copy)]
pub(crate) enum Answer {
    /// The address is blocked, so nothing was spent.
    Blocked(Decision),
    /// The decision of the binding limit, or of the limiter that a [`Step`] spends from.
    Decided(Decision),
}

impl Answer {
    /// The answer for an address whose `term` says that it is blocked.
    #[inline]
    pub(crate) fn of_term(term: Decision) -> Option<Self> {
        let wait = term.retry_after().filter(|_| !term.is_overflow())?;
        Some(Self::Blocked(blocked_for(wait).with_fallback(term.is_fallback())))
    }
}

/// What a store must do after a rejection, if the request is subject to blocks.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    /// Spend one of the address's strikes.
    Strike,
    /// Forget its strikes, and spend its term.
    Block,
}

/// What the limits and the blocks say together.
#[derive(Clone, Copy)]
pub(crate) struct Ruling {
    pub(super) decision: Decision,
    pub(super) outcome: Outcome,
    next_step: Option<Step>,
}

impl Ruling {
    #[inline]
    pub(crate) fn new<C>(answer: Answer, policy: &Policy<C>) -> Self {
        let decision = match answer {
            Answer::Blocked(denial) => return Self::blocked(denial),
            Answer::Decided(decision) => decision,
        };
        let (outcome, next_step) = match decision.is_allowed() {
            true => (Outcome::Admitted, None),
            false if policy.dry_run => (Outcome::DryRun, None),
            // The outage may be the only reason for this rejection.
            false if decision.is_fallback() => (Outcome::Rejected, None),
            false => (Outcome::Rejected, Some(Step::Strike)),
        };
        Self { decision, outcome, next_step }
    }

    #[inline]
    fn blocked(decision: Decision) -> Self {
        Self { decision, outcome: Outcome::Blocked, next_step: None }
    }

    #[inline]
    pub(crate) fn next_step(&self) -> Option<Step> {
        self.next_step
    }

    /// Takes in the store's answer to the [next step](Self::next_step).
    #[inline]
    pub(crate) fn advance(&mut self, answer: Answer) {
        match (self.next_step.take(), answer) {
            (_, Answer::Blocked(denial)) => *self = Self::blocked(denial),
            (Some(Step::Strike), Answer::Decided(strikes)) if is_used_up(&strikes) => {
                self.next_step = Some(Step::Block);
            }
            (Some(Step::Block), Answer::Decided(term)) if is_used_up(&term) => {
                // The wait must outlast both the limit and the block.
                let wait = self.decision.retry_after().map(|wait| wait.max(term.reset_after()));
                *self = Self::blocked(self.decision.denied(wait));
            }
            _ => {}
        }
    }
}

/// An overflow decision is about a cell that the address shares with others, so it blocks nobody.
fn is_used_up(decision: &Decision) -> bool {
    decision.remaining() == 0 && !decision.is_overflow()
}

fn blocked_for(wait: Duration) -> Decision {
    Decision::new(0, 0, wait).denied(Some(wait))
}

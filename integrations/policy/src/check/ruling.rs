//! What a store's answers mean for a request: its outcome, a strike, or a block.

use std::time::Duration;

use ratecore::{Decision, Denial, InFlight};

use crate::verdict::Outcome;

/// What a store says when it is asked to spend for an address.
#[derive(Clone, Copy)]
pub(crate) enum StoreAnswer {
    /// The address is blocked, so nothing was spent.
    Blocked(Decision),
    /// The decision of the binding limit, or of the limiter that a [`BlockStep`] spends from.
    Decided(Decision),
}

impl StoreAnswer {
    /// The answer for an address whose `term` says that it is blocked.
    #[inline]
    pub(crate) fn of_term(term: Decision) -> Option<Self> {
        let wait = term.retry_after().filter(|_| !term.is_overflow())?;
        Some(Self::Blocked(blocked_for(wait).with_fallback(term.is_fallback())))
    }
}

/// What a store must do after a rejection, if the request is subject to blocks.
#[derive(Clone, Copy)]
pub(crate) enum BlockStep {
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
    next_step: Option<BlockStep>,
}

impl Ruling {
    /// `is_own_doing` says whether a rejection should count against the address. It should not if
    /// others may have spent the limit, or if the address is a proxy's.
    #[inline]
    pub(crate) fn new(answer: StoreAnswer, is_own_doing: impl FnOnce() -> bool) -> Self {
        let decision = match answer {
            StoreAnswer::Blocked(denial) => return Self::blocked(denial),
            StoreAnswer::Decided(decision) => decision,
        };
        if decision.is_allowed() {
            return Self { decision, outcome: Outcome::Admitted, next_step: None };
        }
        // An outage, a lack of memory or a passing crowd may be the only reason for this rejection.
        let has_excuse = decision.is_fallback()
            || decision.is_overflow()
            || decision.denial() == Some(Denial::Busy);
        let next_step = (!has_excuse && is_own_doing()).then_some(BlockStep::Strike);
        Self { decision, outcome: Outcome::Rejected, next_step }
    }

    #[inline]
    fn blocked(decision: Decision) -> Self {
        Self { decision, outcome: Outcome::Blocked, next_step: None }
    }

    #[inline]
    pub(crate) fn next_step(&self) -> Option<BlockStep> {
        self.next_step
    }

    /// Takes in the store's answer to the [next step](Self::next_step).
    #[inline]
    pub(crate) fn advance(&mut self, answer: StoreAnswer) {
        match (self.next_step.take(), answer) {
            (_, StoreAnswer::Blocked(denial)) => *self = Self::blocked(denial),
            (Some(BlockStep::Strike), StoreAnswer::Decided(strikes)) if is_used_up(&strikes) => {
                self.next_step = Some(BlockStep::Block);
            }
            (Some(BlockStep::Block), StoreAnswer::Decided(term)) if is_used_up(&term) => {
                // The wait must outlast both the limit and the block.
                let wait = self.decision.retry_after().map(|wait| wait.max(term.reset_after()));
                *self = Self::blocked(self.decision.denied(wait));
            }
            _ => {}
        }
    }
}

/// The `denial` of a limit that counts failures, or one for a second if it may rest on attempts that
/// are about to succeed. The caller's `pending` attempts, and then its `standing`, were read after it.
pub(crate) fn unless_pending(
    denial: Decision,
    cost: u64,
    [pending, standing]: [Decision; 2],
) -> Decision {
    let may_pass = pending.remaining() < pending.limit() || standing.remaining() >= cost;
    match may_pass && denial.denial() == Some(Denial::Later) && denial.limit() != 0 {
        true => denial.denied_as(Denial::Busy, InFlight::RETRY_AFTER),
        false => denial,
    }
}

/// An overflow decision is about a cell that the address shares with others, so it blocks nobody.
fn is_used_up(decision: &Decision) -> bool {
    decision.remaining() == 0 && !decision.is_overflow()
}

fn blocked_for(wait: Duration) -> Decision {
    Decision::new(0, 0, wait).denied(Some(wait))
}

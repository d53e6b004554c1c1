//! One request's way through the rules, wherever usage is kept.
//!
//! [`Rules::gather`] says which limits a store must charge. A [`Ruling`] reads the answer, and names
//! any further [`BlockStep`] for the store to take. [`Rules::conclude`] then gives the verdict, and the
//! trials go the same way beside it. None of them waits, so a store in memory needs no future.

mod claims;
mod ruling;

use std::sync::Arc;
use std::time::Duration;

use ratecore::{Clock, Decision};

pub(crate) use self::claims::{Claim, Claims, MAX_CLAIMS};
pub(crate) use self::ruling::{BlockStep, Ruling, StoreAnswer, unless_pending};
use crate::compile::{Policy, Rules};
use crate::config::{Headers, Reset};
use crate::limit::{Limit, LimitKind};
use crate::observe::Offender;
use crate::store::Payments;
use crate::verdict::{self, Outcome, Status, Verdict};

/// The limit that had the say, and its policy.
pub(crate) type Binding<'a, C> = (&'a Policy<C>, &'a Limit<C>);

impl<C: Clock> Rules<C> {
    /// Counts and logs the ruling of the binding limit.
    #[inline(always)]
    pub(crate) fn conclude(
        &self,
        (policy, limit): Binding<'_, C>,
        Ruling { decision, outcome, .. }: Ruling,
        clock: &impl Clock,
        offender: &impl Offender,
    ) -> Verdict<C> {
        policy.observer.count(outcome, &decision);
        limit.note_overflow(&decision);
        if outcome.is_rejection() {
            policy.observer.note_refusal(limit.name, outcome, clock.now(), offender);
        }
        let is_rate = limit.kind != LimitKind::InFlight;
        let has_headers = outcome.is_rejection() || self.response.headers == Headers::Always;
        let ietf = self.response.ietf.filter(|_| has_headers && decision.limit() != u64::MAX);
        Verdict {
            status: Some(Status {
                policy: policy.name,
                limit: limit.name,
                outcome,
                decision,
                needs_challenge: is_rate && decision.remaining() < policy.challenge_below,
                refused_by_trial: None,
            }),
            reset_from: (has_headers && is_rate).then(|| match self.response.reset {
                Reset::Seconds => Duration::ZERO,
                Reset::Unix => clock.unix_time(),
            }),
            problem_type: (self.problem_type.as_ref())
                .filter(|_| outcome.is_rejection())
                .map(Arc::clone),
            ietf: ietf.map(|draft| verdict::ietf_fields(draft, limit, &decision)),
            payments: Payments::none(),
        }
    }
}

impl<C> Verdict<C> {
    /// Whether a trial of `policy` should count this request. A limit that is tried beside others of
    /// its policy would not have been charged for one that they reject.
    pub(crate) fn concerns(&self, policy: &Policy<C>) -> bool {
        self.status
            .is_none_or(|status| status.policy != policy.name || !status.outcome.is_rejection())
    }

    /// Counts and logs the decision of the binding trial. It changes nothing for the caller.
    pub(crate) fn add_trial(
        &mut self,
        (policy, limit): Binding<'_, C>,
        (decision, mut payments): (Decision, Payments<C>),
        clock: &impl Clock,
        offender: &impl Offender,
    ) {
        let outcome = if decision.is_allowed() { Outcome::Admitted } else { Outcome::DryRun };
        if outcome == Outcome::DryRun || self.status.is_none_or(|it| it.policy != policy.name) {
            policy.observer.count(outcome, &decision);
        }
        limit.note_overflow(&decision);
        if outcome == Outcome::DryRun {
            policy.observer.note_refusal(limit.name, outcome, clock.now(), offender);
        }
        let status = self.status.get_or_insert(Status {
            policy: policy.name,
            limit: limit.name,
            outcome,
            decision,
            needs_challenge: false,
            refused_by_trial: None,
        });
        status.refused_by_trial = (outcome == Outcome::DryRun).then_some(limit.name);
        if status.outcome.is_rejection() {
            // The request is not served, so it can neither fail nor cost anything.
            payments.refund(&[LimitKind::Failures, LimitKind::Cost]);
        } else {
            self.payments.append(payments);
        }
    }
}

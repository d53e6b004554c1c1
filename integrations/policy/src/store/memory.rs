//! Answers a request's questions from this process's memory, without waiting.

use std::net::IpAddr;

use arrayvec::ArrayVec;
use ratecore::{Clock, Decision, check_all};

use super::{Payment, Payments};
use crate::attribute::Facts;
use crate::block::Blocks;
use crate::check::{BlockStep, Claim, Claims, MAX_CLAIMS, Ruling, StoreAnswer, unless_pending};
use crate::compile::Rules;
use crate::limit::LimitKind;
use crate::observe::Present;
use crate::quota::as_told;
use crate::wall_clock::WallClock;
use crate::{Request, Verdict};

#[inline(always)]
pub(crate) fn check<C: Clock>(
    rules: &Rules<C>,
    request: &impl Request,
    clock: &WallClock<C>,
) -> Verdict<C> {
    let (facts, mut claims) = (rules.clients.facts(request), Claims::new());
    rules.gather(&facts, &mut claims);
    let check = Check { rules, facts: &facts, clock };
    match rules.trial_routes {
        None => check.enforce(&claims),
        Some(_) => check.enforce_and_try_out(&claims),
    }
}

pub(crate) struct Check<'a, C, R> {
    pub(crate) rules: &'a Rules<C>,
    pub(crate) facts: &'a Facts<'a, R>,
    pub(crate) clock: &'a WallClock<C>,
}

/// The position of the claim that had the say, its decision, and what is still open if it allowed.
pub(super) type Charged<C> = (usize, Decision, Payments<C>);

impl<'a, C: Clock, R: Request> Check<'a, C, R> {
    #[inline(always)]
    fn block(&self) -> Option<StoreAnswer> {
        self.rules.blocks.as_ref().and_then(|blocks| term_of(blocks, self.facts.ip))
    }

    #[inline(always)]
    pub(crate) fn enforce(&self, claims: &[Claim<'a, C>]) -> Verdict<C> {
        match claims {
            [claim @ Claim { limit, route, .. }]
                if limit.is_plain(self.facts) && self.block().is_none() =>
            {
                let caller = self.facts.by(*route);
                let decision =
                    limit.state.usage.local.check_n(&limit.key.caller(&caller), limit.cost);
                self.finish(claim, StoreAnswer::Decided(decision))
            }
            claims => self.enforce_in_full(claims),
        }
    }

    #[inline(never)]
    fn enforce_in_full(&self, claims: &[Claim<'a, C>]) -> Verdict<C> {
        match claims.first().map(|first| (first, self.block())) {
            None => Verdict::default(),
            Some((first, Some(blocked))) => self.finish(first, blocked),
            Some(_) => {
                let (binding, decision, payments) = self.charge(claims);
                Verdict {
                    payments,
                    ..self.finish(&claims[binding], StoreAnswer::Decided(decision))
                }
            }
        }
    }

    #[inline(never)]
    fn enforce_and_try_out(&self, claims: &[Claim<'a, C>]) -> Verdict<C> {
        let (mut verdict, mut trials) = (self.enforce_in_full(claims), Claims::new());
        self.rules.gather_trials(self.facts, &mut trials);
        self.try_out(&mut trials, &mut verdict);
        verdict
    }

    /// Charges those of `trials` that `verdict` concerns, and drops the others.
    #[inline(never)]
    pub(crate) fn try_out(&self, trials: &mut Claims<'a, C>, verdict: &mut Verdict<C>) {
        trials.retain(|trial| verdict.concerns(trial.policy));
        if !trials.is_empty() {
            let (binding, decision, payments) = self.charge(trials);
            let claim = &trials[binding];
            let offender = Present { rules: self.rules, facts: self.facts, claim };
            verdict.add_trial(
                (claim.policy, claim.limit),
                (decision, payments),
                self.clock,
                &offender,
            );
        }
    }

    #[inline(always)]
    fn finish(&self, claim: &Claim<'a, C>, answer: StoreAnswer) -> Verdict<C> {
        let Self { rules, facts, clock } = *self;
        let offender = Present { rules, facts, claim };
        let mut ruling = Ruling::new(answer, || offender.may_earn_strikes());
        while let Some((step, blocks)) = ruling.next_step().zip(rules.blocks.as_ref()) {
            ruling.advance(take(step, blocks, facts.ip));
        }
        rules.conclude((claim.policy, claim.limit), ruling, clock, &offender)
    }

    /// Charges all of `claims` or none. There must be at least one.
    fn charge(&self, claims: &[Claim<'a, C>]) -> Charged<C> {
        let (place, held, mut payments) = hold_in_flight(claims, self.facts);
        let rates =
            || claims.iter().enumerate().filter(|(_, it)| it.limit.kind != LimitKind::InFlight);
        if !held.is_allowed() || rates().next().is_none() {
            return (place, held, payments);
        }
        let mut terms = ArrayVec::<_, MAX_CLAIMS>::new();
        for (_, Claim { limit, route, .. }) in rates() {
            let facts = self.facts.by(*route);
            terms.push((limit.plan_for(&facts, self.clock), facts));
        }
        let mut callers = ArrayVec::<_, MAX_CLAIMS>::new();
        callers.extend(
            rates().zip(&terms).map(|((_, claim), (_, facts))| claim.limit.key.caller(facts)),
        );
        let mut requests = ArrayVec::<_, MAX_CLAIMS>::new();
        for (((_, Claim { limit, .. }), (plan, _)), caller) in rates().zip(&terms).zip(&callers) {
            let cost = limit.cost_of(self.facts.request);
            requests.push(limit.state.usage.local.under(plan).request(caller, cost));
        }
        let outcome = check_all(requests.as_mut_slice());
        let position = outcome.binding.unwrap_or(0);
        let (binding, Claim { limit, .. }) = rates().nth(position).unwrap_or((0, &claims[0]));
        if outcome.decision.is_allowed() {
            for ((_, Claim { limit, .. }), request) in rates().zip(requests.drain(..)) {
                payments.keep(limit.kind, || Some(Payment::local(limit, request.receipt()?)));
            }
            return (binding, as_told(outcome.decision), payments);
        }
        let decision =
            match claims.get(binding + 1).filter(|next| next.limit.kind == LimitKind::Pending) {
                None => outcome.decision,
                Some(pending) => {
                    let (caller, plan) = (&callers[position], &terms[position].0);
                    let pending = pending.limit.state.usage.local.check_n(caller, 0);
                    let standing = limit.state.usage.local.under(plan).check_n(caller, 0);
                    unless_pending(outcome.decision, limit.cost, [pending, standing])
                }
            };
        (binding, decision, Payments::none())
    }
}

/// Takes a place under each of the claims that limits requests in flight, or under none. These come
/// first, since a place costs nothing to give back.
pub(super) fn hold_in_flight<C: Clock>(
    claims: &[Claim<'_, C>],
    facts: &Facts<'_, impl Request>,
) -> Charged<C> {
    let (mut binding, mut tightest, mut payments) = (0, Decision::unlimited(), Payments::none());
    for (position, &Claim { limit, route, .. }) in claims.iter().enumerate() {
        if limit.kind == LimitKind::InFlight {
            let facts = facts.by(route);
            let caller = limit.key.caller(&facts);
            let (decision, receipt) =
                limit.state.usage.local.request(&caller, 1).check_refundable();
            if !decision.is_allowed() {
                return (position, decision, Payments::none());
            }
            payments.keep(limit.kind, || Some(Payment::local(limit, receipt?)));
            if decision.is_tighter_than(&tightest) {
                (binding, tightest) = (position, decision);
            }
        }
    }
    (binding, tightest, payments)
}

#[inline(never)]
fn term_of<C: Clock>(blocks: &Blocks<C>, ip: IpAddr) -> Option<StoreAnswer> {
    StoreAnswer::of_term(blocks.terms().local.peek(&ip))
}

/// The block was looked at an instant ago, so a strike does not look again.
#[inline(never)]
fn take<C: Clock>(step: BlockStep, blocks: &Blocks<C>, ip: IpAddr) -> StoreAnswer {
    StoreAnswer::Decided(match step {
        BlockStep::Strike => blocks.strikes().local.check(&ip),
        BlockStep::Block => {
            blocks.strikes().local.reset(&ip);
            blocks.terms().local.check(&ip)
        }
    })
}

//! Answers a request's questions from this process's memory, without waiting or allocating.

use std::net::IpAddr;
use std::sync::Arc;

use arrayvec::ArrayVec;
use ratecore::{Clock, Decision, check_all};

use super::Payment;
use crate::Request;
use crate::attribute::Facts;
use crate::block::Blocks;
use crate::check::{Answer, Claim, Claims, MAX_CLAIMS, Question, Ruling, Step};
use crate::compile::Rules;
use crate::observe::Offender;
use crate::verdict::{Attempt, Verdict};
use crate::wall_clock::WallClock;

pub(crate) fn check<C: Clock>(
    rules: &Rules<C>,
    request: &impl Request,
    clock: &WallClock<C>,
) -> Verdict<C> {
    let (facts, mut claims) = (rules.facts(request), Claims::new());
    let Some(Question { claims, blocks }) = rules.question(&facts, &mut claims) else {
        return Verdict::unlimited();
    };
    let (first, check) = (&claims[0], || Check { rules, facts: &facts, blocks, clock });
    if let Some(blocked) = blocks.and_then(|it| Answer::of_term(it.terms().local.peek(&facts.ip))) {
        return check().finish(first, blocked);
    }
    if claims.len() == 1 && !first.limit.counts_failures {
        let Claim { limit, route, .. } = *first;
        let decision = limit.ledger.usage.local.check(&limit.key.caller(&facts.by(route)));
        return check().finish(first, Answer::Decided(decision));
    }
    check().together(claims)
}

/// A request that limits apply to.
struct Check<'a, C, R> {
    rules: &'a Rules<C>,
    facts: &'a Facts<'a, R>,
    blocks: Option<&'a Blocks<C>>,
    clock: &'a WallClock<C>,
}

impl<C: Clock, R: Request> Check<'_, C, R> {
    #[inline(never)]
    fn together(self, claims: &[Claim<'_, C>]) -> Verdict<C> {
        let mut attempt = Attempt::none();
        let (claim, decision) = charge_together(claims, self.facts, &mut attempt);
        Verdict { attempt, ..self.finish(claim, Answer::Decided(decision)) }
    }

    #[inline(always)]
    fn finish(self, &Claim { policy, limit, .. }: &Claim<'_, C>, answer: Answer) -> Verdict<C> {
        let Self { rules, facts, blocks, clock } = self;
        let mut ruling = Ruling::new(answer, policy);
        while let Some((step, blocks)) = ruling.next_step().zip(blocks) {
            ruling.advance(take(step, blocks, facts.ip));
        }
        let offender = || Offender::new(facts.request, &rules.routes, facts.address);
        rules.conclude((policy, limit), ruling, || clock.unix_time(), offender)
    }
}

/// The block was looked at an instant ago, so a strike does not look again.
fn take<C: Clock>(step: Step, blocks: &Blocks<C>, ip: IpAddr) -> Answer {
    Answer::Decided(match step {
        Step::Strike => blocks.strikes().local.check(&ip),
        Step::Block => {
            blocks.strikes().local.reset(&ip);
            blocks.terms().local.check(&ip)
        }
    })
}

/// Charges all of `claims` or none, and returns the binding one. There must be at least one.
fn charge_together<'c, 'a, C: Clock>(
    claims: &'c [Claim<'a, C>],
    facts: &Facts<'_, impl Request>,
    attempt: &mut Attempt<C>,
) -> (&'c Claim<'a, C>, Decision) {
    let mut readings = ArrayVec::<_, MAX_CLAIMS>::new();
    readings.extend(claims.iter().map(|claim| facts.by(claim.route)));
    let mut callers = ArrayVec::<_, MAX_CLAIMS>::new();
    callers
        .extend(claims.iter().zip(&readings).map(|(claim, facts)| claim.limit.key.caller(facts)));
    let mut requests = ArrayVec::<_, MAX_CLAIMS>::new();
    for (claim, caller) in claims.iter().zip(&callers) {
        requests.push(claim.limit.ledger.usage.local.request(caller, 1));
    }
    let outcome = check_all(requests.as_mut_slice());
    for (&Claim { limit, .. }, request) in claims.iter().zip(requests.drain(..)) {
        attempt.keep(limit, || {
            request.receipt().map(|receipt| Payment::Local(Arc::clone(&limit.ledger), receipt))
        });
    }
    (&claims[outcome.binding.unwrap_or(0)], outcome.decision)
}

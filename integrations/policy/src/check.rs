//! One request's way through the rules: who it is, which limits apply, and what they say.

#[cfg(feature = "redis")]
mod shared;

use std::ptr;
use std::sync::Arc;

use arrayvec::ArrayVec;
use ratecore::{Clock, Decision, check_all};

#[cfg(feature = "redis")]
pub(crate) use self::shared::Inquiry;
use crate::Request;
use crate::attribute::Facts;
use crate::block::Blocks;
use crate::calendar::Calendar;
use crate::compile::{MAX_LIMITS, Policy, Rules};
use crate::config::{Headers, Reset};
use crate::limit::Limit;
use crate::observe::Offender;
use crate::routes::Match;
use crate::verdict::{Attempt, Outcome, Payment, Status, Verdict};

/// A limit that applies, and the route that led to it.
struct Claim<'a, C> {
    policy: &'a Policy<C>,
    limit: &'a Limit<C>,
    route: Option<Match<'a>>,
}

/// A path with two readings can come under two policies.
const MAX_CLAIMS: usize = 2 * MAX_LIMITS;

type Claims<'a, C> = ArrayVec<Claim<'a, C>, MAX_CLAIMS>;

/// What the limits and the blocks say together.
struct Ruling {
    decision: Decision,
    outcome: Outcome,
}

impl Ruling {
    #[inline]
    fn new<C>(decision: Decision, policy: &Policy<C>) -> Self {
        let outcome = match decision.is_allowed() {
            true => Outcome::Admitted,
            false if policy.dry_run => Outcome::DryRun,
            false => Outcome::Rejected,
        };
        Self { decision, outcome }
    }

    fn blocked(decision: Decision) -> Self {
        Self { decision, outcome: Outcome::Blocked }
    }

    fn is_strike(&self) -> bool {
        self.outcome == Outcome::Rejected
    }

    /// Takes in the block that this rejection started, if any. The wait must outlast both.
    fn escalate(&mut self, block: Option<Decision>) {
        if let Some(block) = block {
            let wait = self.decision.retry_after();
            *self = Self::blocked(self.decision.denied(wait.and(wait.max(block.retry_after()))));
        }
    }
}

impl<C: Clock> Rules<C> {
    pub(crate) fn check(&self, request: &impl Request, calendar: &Calendar<C>) -> Verdict<C> {
        let facts = self.facts(request);
        let mut claims = Claims::new();
        self.gather(&facts, &mut claims);
        let Some(first) = claims.first() else { return Verdict::unlimited() };

        if let Some(denial) = self.blocks_for(first.policy).and_then(|it| it.denial(facts.ip)) {
            let offender = || Offender::new(request, &self.routes, facts.address);
            let (limit, ruling) = ((first.policy, first.limit), Ruling::blocked(denial));
            return self.conclude(limit, ruling, calendar, offender);
        }
        if claims.len() == 1 && !first.limit.counts_failures {
            let Claim { limit, route, .. } = *first;
            let decision = limit.ledger.usage.local.check(&limit.key.caller(&facts.by(route)));
            return self.rule(first, decision, &facts, calendar);
        }
        self.check_together(&claims, &facts, calendar)
    }

    #[inline(never)]
    fn check_together(
        &self,
        claims: &[Claim<'_, C>],
        facts: &Facts<'_, impl Request>,
        calendar: &Calendar<C>,
    ) -> Verdict<C> {
        let mut attempt = Attempt::none();
        let (claim, decision) = charge_together(claims, facts, &mut attempt);
        Verdict { attempt, ..self.rule(claim, decision, facts, calendar) }
    }

    /// From the binding limit's decision to the verdict, with a strike for a rejection.
    #[inline(always)]
    fn rule(
        &self,
        &Claim { policy, limit, .. }: &Claim<'_, C>,
        decision: Decision,
        facts: &Facts<'_, impl Request>,
        calendar: &Calendar<C>,
    ) -> Verdict<C> {
        let mut ruling = Ruling::new(decision, policy);
        if let Some(blocks) = self.blocks_for(policy).filter(|_| ruling.is_strike()) {
            ruling.escalate(blocks.strike(facts.ip));
        }
        self.conclude((policy, limit), ruling, calendar, || {
            Offender::new(facts.request, &self.routes, facts.address)
        })
    }

    #[inline]
    fn blocks_for(&self, policy: &Policy<C>) -> Option<&Blocks<C>> {
        self.blocks.as_ref().filter(|_| !policy.dry_run)
    }

    /// Counts and logs the ruling of the binding limit.
    #[inline(always)]
    fn conclude<'a>(
        &self,
        (policy, limit): (&Policy<C>, &Limit<C>),
        Ruling { decision, outcome }: Ruling,
        calendar: &Calendar<C>,
        offender: impl FnOnce() -> Offender<'a>,
    ) -> Verdict<C> {
        let is_dry_run = policy.dry_run;
        let needs_challenge = !is_dry_run && decision.remaining() < policy.challenge_below;

        policy.counters.count(&policy.name, outcome, decision.is_overflow());
        if outcome != Outcome::Admitted {
            offender().log(&policy.name, &limit.name, outcome);
        }
        let has_headers =
            outcome.is_rejection() || !is_dry_run && self.response.headers == Headers::Always;
        Verdict {
            status: Some(Status { policy: policy.name, outcome, decision, needs_challenge }),
            reset_from: has_headers.then(|| match self.response.reset {
                Reset::Seconds => Default::default(),
                Reset::Unix => calendar.unix_time(),
            }),
            problem_type: self
                .problem_type
                .as_ref()
                .filter(|_| outcome.is_rejection())
                .map(Arc::clone),
            attempt: Attempt::none(),
        }
    }

    #[inline(always)]
    fn facts<'a, R: Request>(&self, request: &'a R) -> Facts<'a, R> {
        let address = match &self.proxies {
            Some((header, client_ip)) => client_ip.address(request.peer(), request.header(header)),
            None => request.peer().to_canonical(),
        };
        Facts { request, address, ip: self.prefix.key(address), route: None }
    }

    #[inline(always)]
    fn gather<'a>(&'a self, facts: &Facts<'a, impl Request>, claims: &mut Claims<'a, C>) {
        if let Some(name) = facts.request.policy() {
            return self.claim(self.policy(name.as_str()), facts, claims);
        }
        if self.routes.is_empty() {
            return self.claim(None, facts, claims);
        }
        for &route in &self.routes.find(facts.request) {
            match route.map(|found| found.route.policy) {
                Some(None) => {}
                policy => self.claim(policy.flatten(), &facts.by(route), claims),
            }
        }
        // A policy that is only being tried must not stand in for one that is enforced.
        if claims.iter().any(|claim| !claim.policy.dry_run) {
            claims.retain(|claim| !claim.policy.dry_run);
        }
    }

    /// Adds the limits of `policy` that apply. Conditions that leave a caller out of a policy do
    /// not leave it unlimited, so if none does, it adds the fallback's.
    #[inline]
    fn claim<'a>(
        &'a self,
        policy: Option<usize>,
        facts: &Facts<'a, impl Request>,
        claims: &mut Claims<'a, C>,
    ) {
        let Some(index) = policy.or(self.fallback) else { return };
        let (chosen, mut applies) = (&self.policies[index], false);
        for limit in chosen.limits.iter().filter(|limit| limit.applies(facts)) {
            applies = true;
            let is_repeat = |earlier: &Claim<'a, C>| {
                ptr::eq(earlier.limit, limit)
                    && limit.key.caller(facts).is(&limit.key.caller(&facts.by(earlier.route)))
            };
            if !claims.iter().any(is_repeat) {
                claims.push(Claim { policy: chosen, limit, route: facts.route });
            }
        }
        if !applies && policy.is_some() {
            self.claim(None, facts, claims);
        }
    }
}

/// Charges all of `claims` or none, and returns the binding one. There must be at least one.
fn charge_together<'c, 'a, C: Clock>(
    claims: &'c [Claim<'a, C>],
    facts: &Facts<'a, impl Request>,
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
    for (claim, request) in
        claims.iter().zip(requests.drain(..)).filter(|(claim, _)| claim.limit.counts_failures)
    {
        if let Some(receipt) = request.receipt() {
            attempt.keep(Payment::Local(Arc::clone(&claim.limit.ledger), receipt));
        }
    }
    (&claims[outcome.binding.unwrap_or(0)], outcome.decision)
}

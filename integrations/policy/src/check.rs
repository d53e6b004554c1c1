//! One request's way through the rules: who it is, which limits apply, and what they say.

#[cfg(feature = "redis")]
mod shared;

use std::net::IpAddr;
use std::sync::Arc;

use arrayvec::ArrayVec;
use ratecore::{Clock, Decision, check_all};

#[cfg(feature = "redis")]
pub(crate) use self::shared::Inquiry;
use crate::Request;
use crate::attribute::Facts;
use crate::block::Blocks;
use crate::compile::{MAX_LIMITS, Policy, Rules};
use crate::config::{Headers, Reset};
use crate::key::Caller;
use crate::limit::Limit;
use crate::observe::Offender;
use crate::policies::Calendar;
use crate::routes::Match;
use crate::verdict::{Attempt, Outcome, Payment, Status, Verdict};

/// A limit that applies, and the key that it counts this request by.
struct Claim<'a, C> {
    policy: &'a Policy<C>,
    limit: &'a Limit<C>,
    caller: Caller<'a>,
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
        let address = self.client_address(request);
        let mut claims = Claims::new();
        self.gather(request, address, &mut claims);
        let Some(first) = claims.first() else { return Verdict::unlimited() };

        let (blocks, ip) = (self.blocks_for(first.policy), self.prefix.key(address));
        let mut attempt = Attempt::default();
        let (claim, mut ruling) = match blocks.and_then(|blocks| blocks.denial(ip)) {
            Some(denial) => (first, Ruling::blocked(denial)),
            None => {
                let (claim, decision) = charge(&claims, &mut attempt);
                (claim, Ruling::new(decision, first.policy))
            }
        };
        if let Some(blocks) = blocks.filter(|_| ruling.is_strike()) {
            ruling.escalate(blocks.strike(ip));
        }
        let offender = || Offender::new(request, &self.routes, address);
        self.conclude((claim.policy, claim.limit), ruling, attempt, calendar, offender)
    }

    #[inline]
    fn blocks_for(&self, policy: &Policy<C>) -> Option<&Blocks<C>> {
        self.blocks.as_ref().filter(|_| !policy.dry_run)
    }

    /// Counts and logs the ruling of the binding limit.
    #[inline]
    fn conclude<'a>(
        &self,
        (policy, limit): (&Policy<C>, &Limit<C>),
        Ruling { decision, outcome }: Ruling,
        attempt: Attempt<C>,
        calendar: &Calendar<C>,
        offender: impl FnOnce() -> Offender<'a>,
    ) -> Verdict<C> {
        let is_dry_run = policy.dry_run;
        let needs_challenge = !is_dry_run && decision.remaining() < policy.challenge_below;
        let status = Status { policy: policy.name, outcome, decision, needs_challenge };
        policy.counters.count(&status);
        if outcome != Outcome::Admitted {
            offender().log(&status, &limit.name);
        }
        let has_headers =
            status.is_rejection() || !is_dry_run && self.response.headers == Headers::Always;
        Verdict {
            status: Some(status),
            reset_from: has_headers.then(|| match self.response.reset {
                Reset::Seconds => Default::default(),
                Reset::Unix => calendar.unix_time(),
            }),
            problem_type: self
                .problem_type
                .as_ref()
                .filter(|_| status.is_rejection())
                .map(Arc::clone),
            attempt,
        }
    }

    #[inline]
    fn client_address(&self, request: &impl Request) -> IpAddr {
        match &self.proxies {
            Some((header, client_ip)) => client_ip.address(request.peer(), request.header(header)),
            None => request.peer().to_canonical(),
        }
    }

    #[inline]
    fn gather<'a>(
        &'a self,
        request: &'a impl Request,
        address: IpAddr,
        claims: &mut Claims<'a, C>,
    ) {
        let mut add = |policy: Option<usize>, route: Option<Match<'a>>| {
            let facts = Facts { request, address, ip: self.prefix.key(address), route };
            // Conditions that leave a caller out of a policy do not leave it unlimited.
            for policy in
                [policy, self.fallback].into_iter().flatten().map(|index| &self.policies[index])
            {
                let mut applies = false;
                for limit in policy.limits.iter().filter(|limit| limit.applies(&facts)) {
                    applies = true;
                    let caller = limit.key.caller(&facts);
                    if !claims
                        .iter()
                        .any(|claim| std::ptr::eq(claim.limit, limit) && claim.caller == caller)
                    {
                        claims.push(Claim { policy, limit, caller });
                    }
                }
                if applies {
                    break;
                }
            }
        };
        match request.policy() {
            Some(name) => add(self.policy(name.as_str()), None),
            None => {
                for route in self.routes.find(request) {
                    match route.map(|found| found.route.policy) {
                        Some(None) => {}
                        policy => add(policy.flatten(), route),
                    }
                }
            }
        }
        // A policy that is only being tried must not stand in for one that is enforced.
        if claims.iter().any(|claim| !claim.policy.dry_run) {
            claims.retain(|claim| !claim.policy.dry_run);
        }
    }
}

/// Charges all of `claims` or none, and returns the binding one. There must be at least one.
#[inline]
fn charge<'c, 'a, C: Clock>(
    claims: &'c [Claim<'a, C>],
    attempt: &mut Attempt<C>,
) -> (&'c Claim<'a, C>, Decision) {
    if let [only] = claims
        && !only.limit.counts_failures
    {
        return (only, only.limit.ledger.usage.local.check(&only.caller));
    }
    charge_together(claims, attempt)
}

#[inline(never)]
fn charge_together<'c, 'a, C: Clock>(
    claims: &'c [Claim<'a, C>],
    attempt: &mut Attempt<C>,
) -> (&'c Claim<'a, C>, Decision) {
    let mut requests = ArrayVec::<_, MAX_CLAIMS>::new();
    requests.extend(
        claims.iter().map(|claim| claim.limit.ledger.usage.local.request(&claim.caller, 1)),
    );
    let outcome = check_all(requests.as_mut_slice());
    for (claim, request) in
        claims.iter().zip(requests.drain(..)).filter(|(claim, _)| claim.limit.counts_failures)
    {
        if let Some(receipt) = request.receipt() {
            // Only a path with two readings can bring more receipts than fit. Those stay charged.
            let _ = attempt.try_push(Payment::Local(Arc::clone(&claim.limit.ledger), receipt));
        }
    }
    (&claims[outcome.binding.unwrap_or(0)], outcome.decision)
}

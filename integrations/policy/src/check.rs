//! One request's way through the rules: who it is, which limits apply, and what they say.

use std::net::IpAddr;
use std::sync::Arc;

use arrayvec::ArrayVec;
use ratecore::{Clock, Decision, check_all};

use crate::attribute::Facts;
use crate::compile::{MAX_LIMITS, Policy, Rules};
use crate::config::{Headers, Reset};
use crate::key::Caller;
use crate::limit::Limit;
use crate::policies::Calendar;
use crate::routes::Match;
use crate::verdict::{Attempt, Outcome, Status, Verdict};
use crate::{Request, observe};

/// A limit that applies, and the key that it counts this request by.
struct Claim<'a, C> {
    policy: &'a Policy<C>,
    limit: &'a Limit<C>,
    caller: Caller<'a>,
}

/// A path with two readings can come under two policies.
const MAX_CLAIMS: usize = 2 * MAX_LIMITS;

type Claims<'a, C> = ArrayVec<Claim<'a, C>, MAX_CLAIMS>;

impl<C: Clock> Rules<C> {
    pub(crate) fn check(&self, request: &impl Request, calendar: &Calendar<C>) -> Verdict<C> {
        let address = self.client_address(request);
        let mut claims = Claims::new();
        self.gather(request, address, &mut claims);
        let Some(first) = claims.first() else { return Verdict::unlimited() };

        let is_dry_run = first.policy.dry_run;
        let blocks = self.blocks.as_ref().filter(|_| !is_dry_run);
        let ip = self.prefix.key(address);
        let mut attempt = Attempt::default();
        let (claim, mut decision, mut outcome) = match blocks.and_then(|blocks| blocks.denial(ip)) {
            Some(denial) => (first, denial, Outcome::Blocked),
            None => match charge(&claims, &mut attempt) {
                (claim, decision) if decision.is_allowed() => (claim, decision, Outcome::Admitted),
                (claim, decision) if is_dry_run => (claim, decision, Outcome::DryRun),
                (claim, decision) => (claim, decision, Outcome::Rejected),
            },
        };
        if outcome == Outcome::Rejected
            && let Some(block) = blocks.and_then(|blocks| blocks.strike(ip))
        {
            // The caller must be told a wait that outlasts both.
            let wait = decision.retry_after().max(block.retry_after());
            (decision, outcome) =
                (decision.denied(decision.retry_after().and(wait)), Outcome::Blocked);
        }

        let policy = claim.policy;
        let needs_challenge = !is_dry_run && decision.remaining() < policy.challenge_below;
        let status = Status { policy: policy.name, outcome, decision, needs_challenge };
        policy.counters.count(&status);
        if outcome != Outcome::Admitted {
            observe::log(
                &status,
                &claim.limit.name,
                request,
                || self.routes.loggable(request.path()),
                address,
            );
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
///
/// This is all that touches usage, and so the place for a store other than the process's memory.
#[inline]
fn charge<'c, 'a, C: Clock>(
    claims: &'c [Claim<'a, C>],
    attempt: &mut Attempt<C>,
) -> (&'c Claim<'a, C>, Decision) {
    if let [only] = claims
        && !only.limit.counts_failures
    {
        return (only, only.limit.store.limiter.check(&only.caller));
    }
    charge_together(claims, attempt)
}

#[inline(never)]
fn charge_together<'c, 'a, C: Clock>(
    claims: &'c [Claim<'a, C>],
    attempt: &mut Attempt<C>,
) -> (&'c Claim<'a, C>, Decision) {
    let mut requests = ArrayVec::<_, MAX_CLAIMS>::new();
    requests.extend(claims.iter().map(|claim| claim.limit.store.limiter.request(&claim.caller, 1)));
    let outcome = check_all(requests.as_mut_slice());
    for (claim, request) in
        claims.iter().zip(requests.drain(..)).filter(|(claim, _)| claim.limit.counts_failures)
    {
        if let Some(receipt) = request.receipt() {
            // Only a path with two readings can bring more receipts than fit. Those stay charged.
            let _ = attempt.try_push((Arc::clone(&claim.limit.store), receipt));
        }
    }
    (&claims[outcome.binding.unwrap_or(0)], outcome.decision)
}

//! One request's way through the rules, wherever usage is kept.
//!
//! [`Rules::question`] says what to ask of the store. A [`Ruling`] reads the answer, and names any
//! further [`Step`] for the store to take. [`Rules::conclude`] then gives the verdict. None of them
//! waits, so a store in memory needs no future.

mod ruling;

use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use arrayvec::ArrayVec;
use ratecore::Clock;

pub(crate) use self::ruling::{Answer, Ruling, Step};
use crate::Request;
use crate::attribute::Facts;
use crate::block::Blocks;
use crate::compile::{MAX_LIMITS, Policy, Rules};
use crate::config::{Headers, Reset};
use crate::limit::Limit;
use crate::observe::Offender;
use crate::routes::Match;
use crate::verdict::{Attempt, Outcome, Status, Verdict};

/// A limit that applies, and the route that led to it.
pub(crate) struct Claim<'a, C> {
    pub(crate) policy: &'a Policy<C>,
    pub(crate) limit: &'a Limit<C>,
    pub(crate) route: Option<Match<'a>>,
}

/// A path with two readings can come under two policies.
pub(crate) const MAX_CLAIMS: usize = 2 * MAX_LIMITS;

pub(crate) type Claims<'a, C> = ArrayVec<Claim<'a, C>, MAX_CLAIMS>;

/// Asks a store to charge all of `claims`, or none if one denies or the address is blocked.
pub(crate) struct Question<'c, 'a, C> {
    /// There is at least one.
    pub(crate) claims: &'c [Claim<'a, C>],
    /// `None` if the request can neither be blocked nor earn a strike.
    pub(crate) blocks: Option<&'a Blocks<C>>,
}

impl<C: Clock> Rules<C> {
    /// `None` if no limit applies. The caller lends the room for `claims`, which is too large to move.
    #[inline(always)]
    pub(crate) fn question<'c, 'a>(
        &'a self,
        facts: &Facts<'a, impl Request>,
        claims: &'c mut Claims<'a, C>,
    ) -> Option<Question<'c, 'a, C>> {
        self.gather(facts, claims);
        let is_enforced = !claims.first()?.policy.dry_run;
        Some(Question { claims, blocks: self.blocks.as_ref().filter(|_| is_enforced) })
    }

    /// Counts and logs the ruling of the binding limit.
    #[inline(always)]
    pub(crate) fn conclude<'a>(
        &self,
        (policy, limit): (&Policy<C>, &Limit<C>),
        Ruling { decision, outcome, .. }: Ruling,
        unix_time: impl FnOnce() -> Duration,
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
                Reset::Unix => unix_time(),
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
    pub(crate) fn facts<'a, R: Request>(&self, request: &'a R) -> Facts<'a, R> {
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

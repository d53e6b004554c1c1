//! Which limits a request comes under.

use std::ptr;

use arrayvec::ArrayVec;

use crate::Request;
use crate::attribute::Facts;
use crate::compile::{MAX_FAILURE_LIMITS, MAX_LIMITS, Policy, Rules};
use crate::limit::Limit;
use crate::routes::{Match, Routes};

/// A limit that applies, and the route that led to it.
pub(crate) struct Claim<'a, C> {
    pub(crate) policy: &'a Policy<C>,
    pub(crate) limit: &'a Limit<C>,
    pub(crate) route: Option<Match<'a>>,
}

/// A path with two readings can come under two policies.
pub(crate) const MAX_CLAIMS: usize = 2 * (2 * MAX_LIMITS + MAX_FAILURE_LIMITS);

pub(crate) type Claims<'a, C> = ArrayVec<Claim<'a, C>, MAX_CLAIMS>;

/// Which of a policy's limits to take.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wanted {
    Enforced,
    /// Those of policies that are wholly trials.
    TrialPolicies,
    /// Those that are trials beside others that are not.
    TrialLimits,
}

/// The caller lends the room for `claims`, which is too large to move.
impl<C> Rules<C> {
    /// The limits that are enforced, which are those that would be if there were no trials.
    #[inline(always)]
    pub(crate) fn gather<'a>(
        &'a self,
        facts: &Facts<'a, impl Request>,
        claims: &mut Claims<'a, C>,
    ) {
        self.route(Wanted::Enforced, facts, claims);
        if let Some(own) = facts.identity.and_then(|identity| identity.own_plan.as_ref())
            && let Some((name, _)) = own.rates.iter().find(|(name, _)| self.limit(name).is_none())
            && let Some(claim) = claims.first()
        {
            claim.limit.note_bad_plan(&format!("there is no limit {name:?}"));
        }
    }

    /// The trials that would apply if they were enforced.
    pub(crate) fn gather_trials<'a>(
        &'a self,
        facts: &Facts<'a, impl Request>,
        claims: &mut Claims<'a, C>,
    ) {
        self.route(Wanted::TrialPolicies, facts, claims);
        self.route(Wanted::TrialLimits, facts, claims);
    }

    #[inline(always)]
    fn route<'a>(
        &'a self,
        wanted: Wanted,
        facts: &Facts<'a, impl Request>,
        claims: &mut Claims<'a, C>,
    ) {
        let sees_trials = wanted == Wanted::TrialPolicies;
        if let Some(name) = facts.request.policy() {
            let policy = self.policy(name.as_str());
            if sees_trials || policy.is_none_or(|index| !self.policies[index].is_trial) {
                return self.claim(wanted, policy, facts, claims);
            }
            if facts.request.is_already_limited() {
                return;
            }
        }
        let routes: &Routes =
            self.trial_routes.as_ref().filter(|_| sees_trials).unwrap_or(&self.routes);
        if routes.is_empty() {
            return self.claim(wanted, None, facts, claims);
        }
        for &route in &routes.find(facts.request) {
            match route.map(|found| found.route.policy) {
                Some(None) => {}
                policy => self.claim(wanted, policy.flatten(), &facts.by(route), claims),
            }
        }
    }

    /// Adds the wanted limits of `policy` that apply. Conditions that leave a caller out of a policy
    /// do not leave it unlimited, so if none does, it adds the fallback's.
    #[inline(always)]
    fn claim<'a>(
        &'a self,
        wanted: Wanted,
        policy: Option<usize>,
        facts: &Facts<'a, impl Request>,
        claims: &mut Claims<'a, C>,
    ) {
        for index in [policy, self.fallback].into_iter().flatten() {
            let (chosen, mut is_settled) = (&self.policies[index], false);
            for limit in chosen.limits.iter().filter(|limit| limit.applies(facts)) {
                is_settled |= chosen.is_trial || !limit.is_trial;
                let is_wanted = match wanted {
                    Wanted::Enforced => !limit.is_trial,
                    Wanted::TrialPolicies => chosen.is_trial,
                    Wanted::TrialLimits => limit.is_trial && !chosen.is_trial,
                };
                let is_repeat = |earlier: &Claim<'a, C>| {
                    ptr::eq(earlier.limit, limit)
                        && limit.key.caller(facts).is(&limit.key.caller(&facts.by(earlier.route)))
                };
                if is_wanted && !claims.iter().any(is_repeat) {
                    // Only trials, from several policies at once, can be more than there is room for.
                    let _ = claims.try_push(Claim { policy: chosen, limit, route: facts.route });
                }
            }
            if is_settled {
                return;
            }
        }
    }
}

//! One limit, ready to use.

mod building;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ratecore::{Algorithm, AnyAlgorithm, Clock, Decision, Rate};

pub(crate) use self::building::Context;
use crate::attribute::{Attribute, Facts};
use crate::condition::Predicate;
use crate::config::Treatment;
use crate::key::{AnyCaller, KeyChain};
use crate::quota::{self, Plan, Quota};
use crate::ranges::Ranges;
use crate::store::StoredLimiter;
use crate::{LimitName, Request};

/// The part of a limit that outlives a reload.
pub(crate) struct LimitState<C> {
    pub(crate) usage: StoredLimiter<AnyCaller, AnyAlgorithm, C>,
    /// The Unix time at which the limiter started.
    pub(crate) started: Duration,
    has_overflowed: AtomicBool,
    has_had_a_bad_plan: AtomicBool,
}

/// What a limit counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LimitKind {
    Requests,
    /// Requests, at the cost that the application gives and then settles.
    Cost,
    /// Requests, each of which is given back unless it fails.
    Failures,
    /// The requests of the limit before this one that have not been answered yet. It never denies.
    Pending,
    InFlight,
}

pub(crate) struct Limit<C> {
    pub(crate) name: LimitName,
    pub(crate) kind: LimitKind,
    pub(crate) is_trial: bool,
    /// `None` unless it is a rate that the configuration names.
    pub(crate) quota: Option<Quota>,
    pub(crate) algorithm: AnyAlgorithm,
    pub(crate) cost: u64,
    pub(crate) key: KeyChain,
    pub(crate) when: Option<Predicate>,
    pub(crate) unless: Option<Predicate>,
    pub(crate) plans: Vec<(String, Treatment, AnyAlgorithm)>,
    pub(crate) ranges: Ranges,
    /// The environment variable that the rate came from.
    pub(crate) variable: Option<String>,
    pub(crate) memory: usize,
    pub(crate) state: Arc<LimitState<C>>,
}

impl<C> Limit<C> {
    #[inline]
    pub(crate) fn applies(&self, facts: &Facts<'_, impl Request>) -> bool {
        self.when.as_ref().is_none_or(|test| test.holds(facts))
            && !self.unless.as_ref().is_some_and(|test| test.holds(facts))
    }

    /// Its quota, for a person to read.
    pub(crate) fn quota_text(&self) -> String {
        let at_once = || format!("{} at once", self.algorithm.limit());
        self.quota.map_or_else(at_once, |quota| quota.to_string())
    }

    /// The route parameters that it reads.
    pub(crate) fn parameters(&self) -> impl Iterator<Item = &str> {
        let tested = self
            .when
            .iter()
            .chain(&self.unless)
            .flat_map(|test| &test.attributes)
            .map(|(name, _)| name);
        let in_keys = self.key.combinations().flat_map(|combination| &combination.attributes);
        in_keys.chain(tested).filter_map(|attribute| match attribute {
            Attribute::Path(name) => Some(name.as_str()),
            _ => None,
        })
    }

    #[inline]
    pub(crate) fn cost_of(&self, request: &impl Request) -> u64 {
        match self.kind {
            // A cost of zero would pass even for a caller who is in debt.
            LimitKind::Cost => request.cost().unwrap_or(self.cost).max(1),
            _ => self.cost,
        }
    }

    /// Whether a check is all that there is to it: no plan, and nothing to keep for later.
    #[inline]
    pub(crate) fn is_plain(&self, facts: &Facts<'_, impl Request>) -> bool {
        self.kind == LimitKind::Requests && !self.may_have_plan(facts)
    }

    #[inline]
    fn may_have_plan(&self, facts: &Facts<'_, impl Request>) -> bool {
        let has_own = facts.identity.is_some_and(|identity| identity.own_plan.is_some());
        has_own || !self.plans.is_empty() || !self.ranges.is_empty()
    }

    /// What the caller has in place of the limit's own quota: that of its address range, or else
    /// the rate that came with its identity, or else that of the plan that its identity names.
    pub(crate) fn plan_for(
        &self,
        facts: &Facts<'_, impl Request>,
        clock: &impl Clock,
    ) -> Option<AnyAlgorithm> {
        let quota = self.quota.as_ref().filter(|_| self.may_have_plan(facts))?;
        if self.key.caller(facts).combination.attributes == [Attribute::Ip]
            && let Some(algorithm) = self.ranges.find(facts, || clock.unix_time())
        {
            return Some(algorithm);
        }
        let identity = facts.identity?;
        let named = identity.get("plan").and_then(|plan| {
            self.plans.iter().find(|(name, ..)| name.eq_ignore_ascii_case(plan.trim()))
        });
        let Some(own) = &identity.own_plan else { return named.map(|&(.., algorithm)| algorithm) };
        let supplied = own.rates.iter().find(|(limit, _)| limit == self.name.as_str());
        let rate = match (supplied, named) {
            (Some(&(_, rate)), _) | (None, Some(&(_, Treatment::Rate(rate), _))) => rate,
            (None, Some(&(.., algorithm))) => return Some(algorithm),
            (None, None) => quota.rate,
        };
        let anniversary = own.anniversary.filter(|_| rate == Rate::per_month(rate.count()));
        let built = self.under(Plan { rate, burst: None, anniversary });
        built.inspect_err(|cause| self.note_bad_plan(cause)).ok()
    }

    pub(crate) fn under(&self, plan: Plan) -> Result<AnyAlgorithm, String> {
        let quota = self.quota.as_ref().ok_or("a limit on requests in flight takes no rate")?;
        quota.under(plan).build(self.state.started)
    }

    /// `treatment` as a quota that can come with a request.
    pub(crate) fn as_plan(
        &self,
        treatment: Treatment,
        plan: Option<Plan>,
    ) -> Result<AnyAlgorithm, String> {
        let rate = match treatment {
            Treatment::Rate(rate) => rate,
            Treatment::Unlimited => return quota::boundless(),
            Treatment::Blocked => Rate::per_hour(0),
        };
        self.under(plan.unwrap_or(Plan { rate, burst: None, anniversary: None }))
    }

    pub(crate) fn note_bad_plan(&self, cause: &str) {
        if !self.state.has_had_a_bad_plan.swap(true, Relaxed) {
            let limit = self.name.as_str();
            tracing::error!(target: "ratecore", limit, cause, "an identity's own rate is not used");
        }
    }

    #[inline]
    pub(crate) fn note_overflow(&self, decision: &Decision) {
        if decision.is_overflow() && !self.state.has_overflowed.swap(true, Relaxed) {
            tracing::warn!(
                target: "ratecore",
                limit = self.name.as_str(),
                "the limit's `memory` is spent, so new callers share their limits",
            );
        }
    }
}

//! Which limits a simulation can judge from what it knows of its requests.

use std::collections::BTreeSet;

use ratecore::Rate;

use crate::attribute::Attribute;
use crate::compile::Rules;
use crate::condition::Predicate;
use crate::limit::{Limit, LimitKind};
use crate::{LimitName, PolicyName};

/// One limit of a [`Simulation`](super::Simulation).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SimulatedLimit {
    /// Its name.
    pub name: LimitName,
    /// Its policy.
    pub policy: PolicyName,
    /// `None` if it limits requests in flight, which a simulation cannot judge.
    pub rate: Option<Rate>,
    /// Whether it only says whom it would refuse.
    pub is_trial: bool,
    /// Whether its policy is neither the fallback nor has routes, so that only code can attach it.
    pub is_unrouted: bool,
    /// The attributes that it reads and that are not known.
    pub missing: Vec<String>,
    /// Whether it takes part. It does not if it lacks all of its keys, or something else it needs.
    pub is_judged: bool,
}

/// In the order of [`Rules::limits`].
pub(super) fn describe<C>(
    rules: &Rules<C>,
    is_known: &dyn Fn(&str) -> bool,
) -> Vec<SimulatedLimit> {
    let mut described = Vec::new();
    for (index, policy) in rules.policies.iter().enumerate() {
        let is_unrouted = policy.routes.is_empty() && rules.fallback != Some(index);
        for limit in policy.limits.iter().filter(|limit| limit.kind != LimitKind::Pending) {
            let mut survey = MissingAttributes { is_known, missing: BTreeSet::new() };
            let is_judged = survey.can_judge(limit) && !is_unrouted;
            described.push(SimulatedLimit {
                name: limit.name,
                policy: policy.name,
                rate: limit.quota.map(|quota| quota.rate),
                is_trial: limit.is_trial,
                is_unrouted,
                missing: survey.missing.into_iter().collect(),
                is_judged,
            });
        }
    }
    described
}

/// Notes each unknown attribute that it is asked about, so none of its callers stops at the first.
struct MissingAttributes<'a> {
    is_known: &'a dyn Fn(&str) -> bool,
    missing: BTreeSet<String>,
}

impl MissingAttributes<'_> {
    fn can_judge<C>(&mut self, limit: &Limit<C>) -> bool {
        let has_key = limit.key.written().fold(false, |any, it| any | self.has_all(&it.attributes));
        let can_apply = limit.when.as_ref().is_none_or(|test| self.can_hold(test));
        if let Some(test) = &limit.unless {
            self.can_hold(test);
        }
        if !limit.plans.is_empty() {
            self.has("plan");
        }
        let can_count = match limit.kind {
            LimitKind::Failures => self.has("status"),
            LimitKind::Cost => self.has("cost"),
            LimitKind::InFlight => false,
            LimitKind::Requests | LimitKind::Pending => true,
        };
        has_key && can_apply && can_count
    }

    fn can_hold(&mut self, test: &Predicate) -> bool {
        const CREDENTIALS: [&str; 3] = ["tenant", "user", "client"];
        let knows_who = test.authenticated.is_none()
            || CREDENTIALS.into_iter().any(self.is_known)
            || CREDENTIALS.into_iter().fold(false, |any, name| any | self.has(name));
        self.has_all(test.attributes.iter().map(|(attribute, _)| attribute))
            && (knows_who || test.authenticated == Some(false))
    }

    fn has_all<'a>(&mut self, attributes: impl IntoIterator<Item = &'a Attribute>) -> bool {
        attributes.into_iter().fold(true, |all, attribute| all & self.has(&attribute.to_string()))
    }

    fn has(&mut self, name: &str) -> bool {
        let is_known = (self.is_known)(name);
        self.missing.extend((!is_known).then(|| name.to_owned()));
        is_known
    }
}

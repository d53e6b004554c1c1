//! Looking at callers and limits, without spending anything.

use std::collections::BTreeMap;
use std::pin::Pin;

use ratecore::{Clock, Decision, Stats};

use super::Policies;
use crate::observe::record_memory;
use crate::quota::as_told;
use crate::store::{answer_all, block_on};
use crate::{LimitName, PolicyName, Refused, Request};

/// What a caller has left of one limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Standing {
    /// The limit.
    pub limit: LimitName,
    /// Its figures. It is never a denial, since it asks for nothing.
    pub decision: Decision,
}

impl<C: Clock> Policies<C> {
    /// The standing of a request's caller on every limit that is enforced for it, on any route.
    ///
    /// A limit that reads a route's parameter is left out. If usage is shared this blocks, so async
    /// code calls [`standing_async`](Self::standing_async) instead.
    pub fn standing(&self, request: &impl Request) -> Vec<Standing> {
        block_on(self.standing_async(request))
    }

    /// [`standing`](Self::standing), as a future that borrows nothing and runs on any executor.
    pub fn standing_async(
        &self,
        request: &impl Request,
    ) -> Pin<Box<dyn Future<Output = Vec<Standing>> + Send>> {
        let rules = self.rules();
        let (facts, mut names, mut peeks) = (rules.clients.facts(request), Vec::new(), Vec::new());
        for limit in rules.limits().filter(|it| !it.is_trial && it.parameters().next().is_none()) {
            if limit.applies(&facts) {
                let plan = limit.plan_for(&facts, &*self.0.clock);
                names.push(limit.name);
                peeks.push(limit.state.usage.peek(&limit.key.caller(&facts), plan.as_ref()));
            }
        }
        Box::pin(async move {
            let standing = |(limit, decision)| Standing { limit, decision: as_told(decision) };
            names.into_iter().zip(answer_all(peeks).await).map(standing).collect()
        })
    }

    /// For each policy, up to 64 callers that this instance has refused lately, the most refused first.
    pub fn most_refused(&self) -> BTreeMap<PolicyName, Vec<Refused>> {
        let (rules, now) = (self.0.rules.load(), self.0.clock.now());
        rules.policies.iter().map(|it| (it.name, it.observer.most_refused(now))).collect()
    }

    /// What each limit holds in this process, by its name. With a store, that is nothing.
    pub fn stats(&self) -> BTreeMap<String, Stats> {
        let rules = self.0.rules.load_full();
        rules.limits().map(|limit| (limit.name.to_string(), limit.state.usage.stats())).collect()
    }

    /// Sets the `metrics` gauges for the memory of each limit, and of the blocks.
    ///
    /// It reads every caller, so call it when metrics are collected, and not on an async thread.
    pub fn record_gauges(&self) {
        self.stats().iter().for_each(|(limit, stats)| record_memory(limit, stats));
        if let Some(blocks) = &self.0.rules.load_full().blocks {
            record_memory(&blocks.strikes().name, &blocks.strikes().stats());
            record_memory(&blocks.terms().name, &blocks.terms().stats());
        }
    }
}

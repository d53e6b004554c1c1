//! The same way through the rules when usage is in Redis, and the answer takes a while.

use std::ptr;
use std::sync::Arc;
use std::time::Instant;

use ratecore::Clock;
use ratecore_redis::check_all;

use super::{Claim, Claims, Ruling};
use crate::block::{SharedBlocks, blocked_for};
use crate::compile::Rules;
use crate::observe::Offender;
use crate::verdict::{Attempt, Payment, Verdict};
use crate::{Policies, Request};

/// All that is needed of a request, so that waiting for Redis borrows nothing.
pub(crate) struct Inquiry<C> {
    rules: Arc<Rules<C>>,
    /// For each of `requests`, the positions of its policy and its limit.
    places: Vec<(usize, usize)>,
    requests: Vec<ratecore_redis::Request>,
    blocks: Option<SharedBlocks>,
    offender: Offender<'static>,
}

impl<C: Clock> Inquiry<C> {
    pub(crate) fn new(rules: Arc<Rules<C>>, request: &impl Request) -> Self {
        let facts = rules.facts(request);
        let mut claims = Claims::new();
        rules.gather(&facts, &mut claims);
        let blocks = claims.first().and_then(|first| rules.blocks_for(first.policy));
        let blocks = blocks.and_then(|blocks| blocks.shared(facts.ip));
        let resolve = |Claim { policy, limit, route }| {
            let position = policy.limits.iter().position(|other| ptr::eq(other, limit));
            let place = rules.policy(policy.name.as_str()).zip(position);
            let shared = limit.ledger.usage.shared.as_ref()?;
            Some((place?, shared.request(&limit.key.caller(&facts.by(route)), 1)))
        };
        let (places, requests) = claims.into_iter().filter_map(resolve).unzip();
        let offender = Offender::new(request, &rules.routes, facts.address).into_owned();
        Self { rules, places, requests, blocks, offender }
    }

    pub(crate) async fn verdict(self, policies: Policies<C>) -> Verdict<C> {
        let Self { rules, places, mut requests, blocks, offender } = self;
        let find = |(policy, limit): (usize, usize)| {
            (&rules.policies[policy], &rules.policies[policy].limits[limit])
        };
        let Some(&first) = places.first() else { return Verdict::unlimited() };

        let start = Instant::now();
        requests.extend(blocks.as_ref().map(SharedBlocks::guard));
        let ratecore_redis::Outcome { decision, binding, receipts, .. } = check_all(requests).await;
        let place = places.get(binding.unwrap_or(0)).copied();
        let mut ruling = match (place, decision.retry_after()) {
            (None, Some(wait)) => {
                Ruling::blocked(blocked_for(wait).with_fallback(decision.is_fallback()))
            }
            _ => Ruling::new(decision, find(first).0),
        };
        if let Some(blocks) = blocks.filter(|_| ruling.is_strike()) {
            ruling.escalate(blocks.strike(start).await);
        }

        let failures = places.iter().zip(receipts).filter(|&(&it, _)| find(it).1.counts_failures);
        let mut attempt = Attempt::none();
        for receipt in failures.filter_map(|(_, receipt)| receipt) {
            attempt.keep(Payment::Shared(receipt));
        }
        let (policy, limit) = find(place.unwrap_or(first));
        Verdict {
            attempt,
            ..rules.conclude((policy, limit), ruling, policies.calendar(), || offender)
        }
    }
}

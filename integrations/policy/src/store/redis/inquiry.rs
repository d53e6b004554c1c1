//! Answers a request's questions from Redis.

use std::borrow::Cow;
use std::net::IpAddr;
use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ratecore::{Clock, Gcra, SlidingLog};
use ratecore_redis::{Limiter, Outcome, check_all};

use super::Store;
use super::worker::Worker;
use crate::Request;
use crate::block::Blocks;
use crate::check::{Answer, Claim, Claims, Question, Ruling, Step};
use crate::compile::Rules;
use crate::observe::Offender;
use crate::verdict::{Attempt, Verdict};

/// All that is needed of a request, so that waiting for Redis borrows nothing.
pub(super) struct Inquiry<C> {
    rules: Arc<Rules<C>>,
    /// For each of `requests`, the positions of its policy and its limit.
    places: Vec<(usize, usize)>,
    requests: Vec<ratecore_redis::Request>,
    record: Option<Record>,
    offender: Offender<'static>,
    timeout: Duration,
}

impl<C: Clock> Inquiry<C> {
    /// `None` if no limit applies.
    pub(super) fn new(store: &Store, rules: Arc<Rules<C>>, request: &impl Request) -> Option<Self> {
        let (facts, mut claims) = (rules.facts(request), Claims::new());
        let Question { claims: asked, blocks } = rules.question(&facts, &mut claims)?;
        let resolve = |&Claim { policy, limit, route }: &Claim<'_, C>| {
            let position = policy.limits.iter().position(|other| ptr::eq(other, limit));
            let place = rules.policy(policy.name.as_str()).zip(position);
            let shared = limit.ledger.usage.shared.as_ref()?;
            Some((place?, shared.request(&limit.key.caller(&facts.by(route)), 1)))
        };
        let (places, requests) = asked.iter().map(resolve).collect::<Option<_>>()?;
        let record = blocks.and_then(|blocks| Record::new(blocks, facts.ip, &store.worker));
        let offender = owned(Offender::new(request, &rules.routes, facts.address));
        drop(claims);
        Some(Self { rules, places, requests, record, offender, timeout: store.timeout })
    }

    pub(super) async fn verdict(self, unix_time: impl FnOnce() -> Duration) -> Verdict<C> {
        let Self { rules, places, requests, record, offender, timeout } = self;
        let find = |(policy, limit): (usize, usize)| {
            (&rules.policies[policy], &rules.policies[policy].limits[limit])
        };
        let deadline = Instant::now() + timeout;
        let (answer, binding, receipts) = charge(requests, record.as_ref()).await;
        let (policy, limit) = find(places[binding]);

        let mut ruling = Ruling::new(answer, policy);
        if let Some(record) = record.filter(|_| ruling.next_step().is_some()) {
            // The steps have timeouts of their own, or a distant Redis would never block anyone.
            let worker = record.worker.clone();
            ruling = worker.run(record.take_steps(ruling), deadline).await.unwrap_or(ruling);
        }
        let mut attempt = Attempt::none();
        for (&place, receipt) in places.iter().zip(receipts) {
            attempt.keep(find(place).1, || receipt.map(Into::into));
        }
        Verdict { attempt, ..rules.conclude((policy, limit), ruling, unix_time, || offender) }
    }
}

/// Charges all of `requests`, or none if one denies or the address is blocked. With the answer come
/// the position of the request that it is about, and the receipts.
async fn charge(
    mut requests: Vec<ratecore_redis::Request>,
    record: Option<&Record>,
) -> (Answer, usize, Vec<Option<ratecore_redis::Receipt>>) {
    let charged = requests.len();
    requests.extend(record.map(|record| record.terms.request(&record.ip, 1).uncharged()));
    let Outcome { decision, binding, receipts, .. } = check_all(requests).await;
    match binding.filter(|&position| position < charged) {
        Some(position) => (Answer::Decided(decision), position, receipts),
        None => (Answer::of_term(decision).unwrap_or(Answer::Decided(decision)), 0, receipts),
    }
}

/// One address's strikes and term.
struct Record {
    strikes: Limiter<IpAddr, SlidingLog>,
    terms: Limiter<IpAddr, Gcra>,
    ip: IpAddr,
    worker: Worker,
}

impl Record {
    fn new<C>(blocks: &Blocks<C>, ip: IpAddr, worker: &Worker) -> Option<Self> {
        let (strikes, terms) = (blocks.strikes().shared.clone()?, blocks.terms().shared.clone()?);
        Some(Self { strikes, terms, ip, worker: worker.clone() })
    }

    async fn take_steps(self, mut ruling: Ruling) -> Ruling {
        while let Some(step) = ruling.next_step() {
            ruling.advance(self.take(step).await);
        }
        ruling
    }

    async fn take(&self, step: Step) -> Answer {
        match step {
            // A limit's denial hides the block if its wait is longer, or if it was known without
            // asking Redis. So the strike asks about the block again.
            Step::Strike => charge(vec![self.strikes.request(&self.ip, 1)], Some(self)).await.0,
            Step::Block => {
                drop(self.strikes.reset(&self.ip));
                Answer::Decided(self.terms.check(&self.ip).await)
            }
        }
    }
}

fn owned(Offender { texts, ip }: Offender<'_>) -> Offender<'static> {
    Offender { texts: texts.map(|text| text.map(|text| Cow::Owned(text.into_owned()))), ip }
}

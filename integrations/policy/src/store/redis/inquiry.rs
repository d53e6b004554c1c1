//! Answers a request's questions from Redis, in one round trip unless it earns a strike.

use std::net::IpAddr;
use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::{OptionFuture, join};
use ratecore::{Clock, Gcra, SlidingLog};
use ratecore_redis::{Limiter, Outcome, Receipt, check_all};

use super::worker::Worker;
use super::{Store, answer_all};
use crate::attribute::Facts;
use crate::block::Blocks;
use crate::check::{Binding, BlockStep, Claim, Claims, Ruling, StoreAnswer, unless_pending};
use crate::compile::Rules;
use crate::limit::LimitKind;
use crate::observe::{Absent, CallerName, LogFields, Offender, Present};
use crate::quota::as_told;
use crate::store::memory::{Charged, hold_in_flight};
use crate::store::{Payment, Payments, Peek};
use crate::wall_clock::WallClock;
use crate::{Request, Verdict};

/// All that is needed of a request, so that waiting for Redis borrows nothing.
pub(super) struct Inquiry<C> {
    rules: Arc<Rules<C>>,
    enforced: Option<Charge<C>>,
    trials: Option<Charge<C>>,
    record: Option<AddressRecord>,
    timeout: Duration,
}

/// Claims that are charged all or none.
struct Charge<C> {
    claims: Vec<OwnedClaim>,
    /// What this instance has already decided by itself.
    in_flight: Charged<C>,
    /// Each with the position of its claim.
    requests: Vec<(usize, ratecore_redis::Request)>,
    /// For each limit that counts failures, its claim's position, and what [`unless_pending`] needs.
    attempts: Vec<(usize, [Peek; 2])>,
    log_fields: LogFields<'static>,
}

struct OwnedClaim {
    /// The positions of its policy and its limit.
    place: (usize, usize),
    caller: CallerName,
    may_earn_strikes: bool,
}

/// What came of a [`Charge`].
struct ChargeReply<C> {
    claim: OwnedClaim,
    answer: StoreAnswer,
    /// With the position of each one's limit, what the limits charged if all allowed.
    receipts: Vec<((usize, usize), Receipt)>,
    in_flight: Payments<C>,
    log_fields: LogFields<'static>,
}

impl<C: Clock> Inquiry<C> {
    pub(super) fn new(
        store: &Store,
        rules: Arc<Rules<C>>,
        request: &impl Request,
        clock: &WallClock<C>,
    ) -> Self {
        let (facts, mut claims) = (rules.clients.facts(request), Claims::new());
        rules.gather(&facts, &mut claims);
        let enforced = Charge::new(&rules, &facts, &claims, clock);
        claims.clear();
        if rules.trial_routes.is_some() {
            rules.gather_trials(&facts, &mut claims);
        }
        let trials = Charge::new(&rules, &facts, &claims, clock);
        let record =
            rules.blocks.as_ref().and_then(|it| AddressRecord::new(it, facts.ip, &store.worker));
        drop(claims);
        Self { rules, enforced, trials, record, timeout: store.timeout }
    }

    pub(super) async fn verdict(self, clock: &WallClock<C>) -> Verdict<C> {
        let Self { rules, enforced, trials, record, timeout } = self;
        let deadline = Instant::now() + timeout;
        let (enforced, trials) = join(
            OptionFuture::from(enforced.map(|charge| charge.send(&rules, record.as_ref()))),
            OptionFuture::from(trials.map(|charge| Box::pin(charge.send(&rules, None)))),
        )
        .await;

        let mut verdict = Verdict::default();
        if let Some(ChargeReply { claim, answer, receipts, in_flight, log_fields }) = enforced {
            let mut ruling = Ruling::new(answer, || claim.may_earn_strikes);
            if let Some(record) = record.filter(|_| ruling.next_step().is_some()) {
                // The steps have timeouts of their own, or a distant Redis would never block anyone.
                let worker = record.worker.clone();
                ruling = worker.run(record.take_steps(ruling), deadline).await.unwrap_or(ruling);
            }
            let offender = Absent(&claim.caller, &log_fields);
            verdict = rules.conclude(find(&rules, claim.place), ruling, clock, &offender);
            verdict.payments = payments(&rules, receipts, in_flight);
        }
        if let Some(ChargeReply {
            claim,
            answer: StoreAnswer::Decided(decision),
            receipts,
            in_flight,
            log_fields,
        }) = trials
        {
            let (trial, offender) = (find(&rules, claim.place), Absent(&claim.caller, &log_fields));
            match verdict.concerns(trial.0) {
                true => {
                    let payments = payments(&rules, receipts, in_flight);
                    verdict.add_trial(trial, (decision, payments), clock, &offender);
                }
                false => receipts.into_iter().for_each(|(_, receipt)| drop(receipt.refund())),
            }
        }
        verdict
    }
}

fn find<C>(rules: &Rules<C>, (policy, limit): (usize, usize)) -> Binding<'_, C> {
    (&rules.policies[policy], &rules.policies[policy].limits[limit])
}

fn payments<C>(
    rules: &Rules<C>,
    receipts: Vec<((usize, usize), Receipt)>,
    mut payments: Payments<C>,
) -> Payments<C> {
    for (place, receipt) in receipts {
        payments.keep(find(rules, place).1.kind, || Some(Payment::Shared(receipt)));
    }
    payments
}

impl<C: Clock> Charge<C> {
    /// `None` if there are no claims.
    fn new<'a>(
        rules: &'a Rules<C>,
        facts: &'a Facts<'a, impl Request>,
        claims: &'a [Claim<'a, C>],
        clock: &WallClock<C>,
    ) -> Option<Self> {
        let mut charge = Self {
            log_fields: Present { rules, facts, claim: claims.first()? }.log_fields().into_owned(),
            claims: Vec::with_capacity(claims.len()),
            in_flight: hold_in_flight(claims, facts),
            requests: Vec::with_capacity(claims.len()),
            attempts: Vec::new(),
        };
        for (position, claim @ &Claim { policy, limit, route }) in claims.iter().enumerate() {
            let offender = Present { rules, facts, claim };
            let place = policy.limits.iter().position(|other| ptr::eq(other, limit));
            charge.claims.push(OwnedClaim {
                place: rules.policy(policy.name.as_str()).zip(place)?,
                caller: offender.caller(),
                may_earn_strikes: rules.blocks.is_some() && offender.may_earn_strikes(),
            });
            let Some(shared) = &limit.state.usage.shared else { continue };
            let facts = facts.by(route);
            let (caller, plan) = (limit.key.caller(&facts), limit.plan_for(&facts, clock));
            let request = shared.under(&plan).request(&caller, limit.cost_of(facts.request));
            charge.requests.push((position, request));
            if let Some(pending) =
                claims.get(position + 1).filter(|it| it.limit.kind == LimitKind::Pending)
            {
                let pending = pending.limit.state.usage.peek(&caller, None);
                charge
                    .attempts
                    .push((position, [pending, limit.state.usage.peek(&caller, plan.as_ref())]));
            }
        }
        Some(charge)
    }

    async fn send(self, rules: &Rules<C>, record: Option<&AddressRecord>) -> ChargeReply<C> {
        let Self {
            mut claims,
            in_flight: (holder, held, mut in_flight),
            requests,
            attempts,
            log_fields,
        } = self;
        let (positions, requests): (Vec<_>, Vec<_>) = requests.into_iter().unzip();
        let (attempted, peeks): (Vec<_>, Vec<_>) = attempts.into_iter().unzip();
        let (mut binding, mut answer, mut receipts) =
            (holder, StoreAnswer::Decided(held), Vec::new());
        if held.is_allowed() && (!requests.is_empty() || record.is_some()) {
            let peeks = answer_all(peeks.into_iter().flatten().collect());
            let ((found, position, paid), peeked) = join(charge(requests, record), peeks).await;
            if let Some(&position) = position.and_then(|position| positions.get(position)) {
                binding = position;
            }
            answer = match (found, attempted.iter().position(|&it| it == binding)) {
                (StoreAnswer::Decided(_), _) if positions.is_empty() => answer,
                (StoreAnswer::Decided(denial), Some(at)) if !denial.is_allowed() => {
                    let cost = find(rules, claims[binding].place).1.cost;
                    StoreAnswer::Decided(unless_pending(
                        denial,
                        cost,
                        [peeked[2 * at], peeked[2 * at + 1]],
                    ))
                }
                (StoreAnswer::Decided(decision), _) => StoreAnswer::Decided(as_told(decision)),
                (blocked, _) => blocked,
            };
            let paid = positions.iter().zip(paid);
            receipts.extend(paid.filter_map(|(&at, receipt)| Some((claims[at].place, receipt?))));
        }
        if !matches!(answer, StoreAnswer::Decided(decision) if decision.is_allowed()) {
            in_flight = Payments::none();
        }
        ChargeReply { claim: claims.swap_remove(binding), answer, receipts, in_flight, log_fields }
    }
}

/// Charges all of `requests`, or none if one denies or the address is blocked. With the answer come
/// the position of the request that it is about, if any, and the receipts.
async fn charge(
    mut requests: Vec<ratecore_redis::Request>,
    record: Option<&AddressRecord>,
) -> (StoreAnswer, Option<usize>, Vec<Option<Receipt>>) {
    let charged = requests.len();
    requests.extend(record.map(|record| record.terms.request(&record.ip, 1).uncharged()));
    let Outcome { decision, binding, receipts, .. } = check_all(requests).await;
    match binding.filter(|&position| position < charged) {
        None => (
            StoreAnswer::of_term(decision).unwrap_or(StoreAnswer::Decided(decision)),
            None,
            receipts,
        ),
        position => (StoreAnswer::Decided(decision), position, receipts),
    }
}

/// One address's strikes and term.
struct AddressRecord {
    strikes: Limiter<IpAddr, SlidingLog>,
    terms: Limiter<IpAddr, Gcra>,
    ip: IpAddr,
    worker: Worker,
}

impl AddressRecord {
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

    async fn take(&self, step: BlockStep) -> StoreAnswer {
        match step {
            // A limit's denial hides the block if its wait is longer, or if it was known without
            // asking Redis. So the strike asks about the block again.
            BlockStep::Strike => {
                charge(vec![self.strikes.request(&self.ip, 1)], Some(self)).await.0
            }
            BlockStep::Block => {
                drop(self.strikes.reset(&self.ip));
                StoreAnswer::Decided(self.terms.check(&self.ip).await)
            }
        }
    }
}

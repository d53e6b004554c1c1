//! Every verb, mixed at random.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::Union;
use ratecore::{Options, Override};

use crate::aim::{Cost, Pause};
use crate::common::{SECOND, YEAR, seeded};
use crate::quotas::{self, any_algorithm};
use crate::reference::{Kind, Model, Quota, Time};
use crate::run::{Ask, Operation, Run};
use crate::scenario::{CROWD, costs, erratic_pauses, forward, keys, pauses, starts};
use crate::subject::{Call, KEYS, Subjects};
use crate::{for_cases, subjects};

const CASES: u32 = 150;

#[derive(Debug)]
struct Script {
    quota: Quota,
    start: Time,
    operations: Vec<Operation>,
}

fn asks() -> impl Strategy<Value = Ask> {
    (keys(), costs())
}

fn traffic(pauses: BoxedStrategy<Pause>) -> impl Strategy<Value = Operation> {
    let crowd =
        |number| Operation::Crowd { first: KEYS + number * CROWD, keys: CROWD as u16, cost: 1 };
    let real_costs = prop_oneof![
        4 => Just(Cost::Exactly(0)),
        2 => (1..=200_u8).prop_map(Cost::Percent),
        1 => (-1..=1_i8).prop_map(Cost::Limit),
    ];
    prop_oneof![
        8 => asks().prop_map(Operation::Check),
        6 => asks().prop_map(Operation::Peek),
        20 => asks().prop_map(Operation::Reserve),
        3 => asks().prop_map(Operation::Charge),
        6 => vec((0..KEYS, costs()), 0..4).prop_map(Operation::All),
        1 => vec(asks(), 0..70).prop_map(Operation::Batch),
        1 => (0..100_usize).prop_map(crowd),
        16 => (0..4_usize, real_costs).prop_map(|(age, cost)| Operation::Settle { age, cost }),
        1 => keys().prop_map(|key| Operation::Reset { key }),
        20 => (keys(), pauses).prop_map(|(key, pause)| Operation::Pause(key, pause)),
        4 => (-1..=0_i8).prop_map(|late| Operation::Retry { late }),
    ]
}

fn changes(quotas: Vec<Quota>) -> impl Strategy<Value = Operation> {
    let treatments = prop_oneof![
        4 => select(quotas.clone()).prop_map(Override::Quota),
        1 => Just(Override::Unlimited),
        1 => Just(Override::Blocked),
    ];
    let overrides = (keys(), treatments, option::weighted(0.7, pauses()));
    prop_oneof![
        3 => option::weighted(0.6, select(quotas.clone())).prop_map(Operation::Plan),
        1 => (keys(), pauses()).prop_map(|(key, lasts)| Operation::Hold { key, lasts }),
        3 => select(quotas).prop_map(Operation::SetQuota),
        4 => overrides.prop_map(|(key, to, lasts)| Operation::SetOverride { key, to, lasts }),
        1 => keys().prop_map(|key| Operation::RemoveOverride { key }),
        2 => (keys(), -1..=1_i8).prop_map(|(key, late)| Operation::Outlast { key, late }),
    ]
}

fn scripts(
    quotas: BoxedStrategy<Quota>,
    pauses: BoxedStrategy<Pause>,
) -> impl Strategy<Value = Script> {
    // With few quotas, changes return to earlier ones. Where they are rare, receipts live long.
    (vec(quotas, 3), select(&[1, 10, 40])).prop_flat_map(move |(quotas, share)| {
        let quota = quotas[0];
        let operations =
            prop_oneof![100 - share => traffic(pauses.clone()), share => changes(quotas)];
        (starts(), vec(operations, 1..100)).prop_map(move |(start, operations)| Script {
            quota,
            start,
            operations,
        })
    })
}

impl Script {
    fn assert_passes(&self, small_budget: Option<&Options>) {
        let options = small_budget.cloned().unwrap_or_else(seeded);
        // Only an erased type can change to another algorithm, so half of the scripts get one.
        let build = [Subjects::new, Subjects::erased][self.operations.len() % 2];
        for subject in build(self.quota, options).unwrap().all() {
            let mut run = Run::new(subject, self.quota, small_budget.is_none());
            run.apply(&Operation::Pause(0, Pause::Nanos(self.start)));
            self.operations.iter().for_each(|operation| run.apply(operation));
            run.audit();
        }
    }
}

fn assert_passes(scripts: impl Strategy<Value = Script>, small_budget: Option<&Options>) {
    for_cases(CASES, scripts, |script| script.assert_passes(small_budget));
}

fn assert_match_the_model(quotas: BoxedStrategy<Quota>) {
    assert_passes(scripts(quotas, pauses().boxed()), None);
}

fn mixed_quotas() -> BoxedStrategy<Quota> {
    prop_oneof![quotas::similar(), any_algorithm()].boxed()
}

#[test]
fn match_the_model_for_gcra() {
    assert_match_the_model(quotas::gcra());
}

#[test]
fn match_the_model_for_a_token_bucket() {
    assert_match_the_model(quotas::token_bucket());
}

#[test]
fn match_the_model_for_a_fixed_window() {
    assert_match_the_model(quotas::fixed_window());
}

#[test]
fn match_the_model_for_a_sliding_window() {
    let widths = [quotas::narrow_window(), quotas::wide_window(), quotas::very_wide_window()];
    assert_match_the_model(Union::new(widths).boxed());
}

#[test]
fn match_the_model_for_a_sliding_log() {
    assert_match_the_model(quotas::sliding_log());
}

#[test]
fn match_the_model_between_algorithms_at_similar_rates() {
    assert_match_the_model(quotas::similar());
}

#[test]
fn match_the_model_between_any_quotas() {
    assert_match_the_model(any_algorithm());
}

#[test]
fn never_admit_more_when_time_goes_backwards() {
    assert_passes(scripts(mixed_quotas(), erratic_pauses().boxed()), None);
}

#[test]
fn never_admit_more_on_a_spent_memory_budget() {
    let options = seeded().memory_budget(64 << 10).unwrap();
    assert_passes(scripts(mixed_quotas(), pauses().boxed()), Some(&options));
}

#[test]
fn a_refund_leaves_no_more_than_if_the_request_had_never_happened() {
    let refunds = vec(option::weighted(0.4, any::<Index>()), 80);
    for_cases(CASES, (forward(mixed_quotas()), refunds), |(scenario, refunds)| {
        let subject = &*subjects(scenario).keyed;
        let mut standing = Vec::new();
        for (call, refund) in scenario.calls_to(subject).zip(refunds) {
            standing.extend(subject.check_refundable(call).1.map(|receipt| (call, receipt)));
            let Some(refund) = refund.filter(|_| !standing.is_empty()) else { continue };
            let (Call { key, .. }, receipt) = standing.remove(refund.index(standing.len()));
            subject.settle(key, receipt, 0, call.at);

            let mut model = Model::new(scenario.quota);
            for (other, _) in standing.iter().filter(|(other, _)| other.key == key) {
                model.spend(other.at, other.cost);
            }
            let left = subject.peek(Call { key, cost: 0, ..call }).remaining();
            assert!(left <= model.most_available(call.at), "key {key} has {left} at {}", call.at);
        }
    });
}

/// At one permit a year, its refill is longer than a `Duration`.
const VAST_BURST: u64 = 1 << 50;

/// Leaves one permit in the bucket, and blocks the key for a second.
fn assert_passes_after_a_block(operations: &[Operation]) {
    let kind = Kind::SteppedBucket { burst: VAST_BURST };
    let quota = Quota { kind, count: 1, period: YEAR.as_nanos(), offset: 0 };
    let block = [
        Operation::Check((0, Cost::Limit(-1))),
        Operation::SetOverride {
            key: 0,
            to: Override::Blocked,
            lasts: Some(Pause::Nanos(SECOND.as_nanos())),
        },
    ];
    Script { quota, start: 0, operations: [&block, operations].concat() }.assert_passes(None);
}

#[test]
fn the_check_that_ends_an_override_can_be_refunded() {
    assert_passes_after_a_block(&[
        Operation::Outlast { key: 0, late: 0 },
        Operation::Reserve((0, Cost::Exactly(1))),
        Operation::Settle { age: 0, cost: Cost::Exactly(0) },
    ]);
}

#[test]
fn a_wait_across_the_end_of_an_override_saturates() {
    assert_passes_after_a_block(&[Operation::Check((0, Cost::Exactly(VAST_BURST)))]);
}

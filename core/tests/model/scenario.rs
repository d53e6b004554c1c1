//! Traffic to test, aimed at the instants and costs where an answer changes.
//!
//! Proptest draws and shrinks relative moves. The model turns them into plain calls, which are
//! what a failure prints.

use std::array;

use proptest::collection::vec;
use proptest::prelude::*;

use crate::aim::{Cost, Pause};
use crate::common::SHARD_KEYS;
use crate::quotas::any_magnitude;
use crate::reference::{Model, Quota, Time, UPTIME};
use crate::subject::{Call, KEYS, Subject};

/// Enough new keys to split a shard, or to sweep the two that a previous crowd left idle.
pub(crate) const CROWD: usize = 3 * SHARD_KEYS as usize / 2;

#[derive(Clone, Debug)]
pub(crate) struct Scenario {
    pub(crate) quota: Quota,
    pub(crate) steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    Check(Call),
    /// New keys arrive at this time, and force sweeps and splits.
    Crowd(Time),
}

impl Scenario {
    pub(crate) fn models(&self) -> [Model; KEYS] {
        array::from_fn(|_| Model::new(self.quota))
    }

    /// Yields each call in turn, after sending `subject` the crowds that come before it.
    pub(crate) fn calls_to(&self, subject: &dyn Subject) -> impl Iterator<Item = Call> {
        let mut strangers = KEYS..;
        let crowd = if subject.keys().is_some() { CROWD } else { 0 };
        self.steps.iter().filter_map(move |&step| match step {
            Step::Check(call) => Some(call),
            Step::Crowd(at) => {
                for key in strangers.by_ref().take(crowd) {
                    let _ = subject.check(Call { key, cost: 1, at });
                }
                None
            }
        })
    }

    /// The keys that the crowds would leave in a table that dropped none.
    pub(crate) fn strangers(&self) -> usize {
        CROWD * self.steps.iter().filter(|step| matches!(step, Step::Crowd(_))).count()
    }
}

/// Time only moves forward.
pub(crate) fn forward(quotas: BoxedStrategy<Quota>) -> impl Strategy<Value = Scenario> {
    scenarios(quotas, pauses().boxed())
}

/// Time moves both ways.
pub(crate) fn erratic(quotas: BoxedStrategy<Quota>) -> impl Strategy<Value = Scenario> {
    scenarios(quotas, erratic_pauses().boxed())
}

#[derive(Clone, Copy, Debug)]
struct Move {
    key: usize,
    pause: Pause,
    cost: Cost,
    after_crowd: bool,
    repeats: usize,
}

pub(crate) fn pauses() -> impl Strategy<Value = Pause> {
    prop_oneof![
        16 => Just(Pause::Nanos(0)),
        4 => (1..4_u128).prop_map(Pause::Nanos),
        10 => (0..40_u128).prop_map(Pause::Percent),
        3 => (90..400_u128).prop_map(Pause::Percent),
        10 => (-1..=1_i8).prop_map(Pause::ToBoundary),
        10 => (-1..=1_i8).prop_map(Pause::ToNextPermit),
        4 => (-1..=1_i8).prop_map(Pause::ToReset),
        // Past the second for which a small table keeps idle keys.
        2 => (1_000_000_000..3_000_000_000_u128).prop_map(Pause::Nanos),
        2 => any_magnitude().prop_map(|nanos| Pause::Nanos(nanos.into())),
    ]
}

pub(crate) fn erratic_pauses() -> impl Strategy<Value = Pause> {
    prop_oneof![
        6 => pauses(),
        1 => (0..600_u128).prop_map(Pause::BackPercent),
        1 => any_magnitude().prop_map(|nanos| Pause::Back(nanos.into())),
    ]
}

pub(crate) fn starts() -> impl Strategy<Value = Time> {
    prop_oneof![
        2 => Just(0),
        1 => 0..UPTIME,
        1 => any_magnitude().prop_map(|left| UPTIME.saturating_sub(left.into())),
    ]
}

pub(crate) fn keys() -> impl Strategy<Value = usize> {
    prop_oneof![Just(0), 0..KEYS]
}

pub(crate) fn costs() -> impl Strategy<Value = Cost> {
    prop_oneof![
        2 => Just(Cost::Exactly(0)),
        8 => (1..=3_u64).prop_map(Cost::Exactly),
        1 => prop_oneof![any_magnitude(), Just(u64::MAX)].prop_map(Cost::Exactly),
        6 => (1..60_u8).prop_map(Cost::Percent),
        6 => (-1..=2_i8).prop_map(Cost::Available),
        2 => (-1..=1_i8).prop_map(Cost::Limit),
    ]
}

fn moves(pauses: BoxedStrategy<Pause>) -> impl Strategy<Value = Move> {
    // A long trickle fills a history, and takes its ring all the way round.
    let trickles = (
        prop_oneof![Just(Pause::ToBoundary(0)), (1..4_u128).prop_map(Pause::Percent)],
        prop_oneof![Just(Cost::Exactly(1)), Just(Cost::Percent(1))],
        2..200_usize,
    );
    let traffic = prop_oneof![80 => (pauses, costs(), Just(1)), 1 => trickles];
    (keys(), traffic, prop::bool::weighted(0.1)).prop_map(
        |(key, (pause, cost, repeats), after_crowd)| Move {
            key,
            pause,
            cost,
            after_crowd,
            repeats,
        },
    )
}

fn scenarios(
    quotas: BoxedStrategy<Quota>,
    pauses: BoxedStrategy<Pause>,
) -> impl Strategy<Value = Scenario> {
    (quotas, starts(), vec(moves(pauses), 1..80))
        .prop_map(|(quota, start, moves)| resolve(quota, start, &moves))
}

fn resolve(quota: Quota, mut now: Time, moves: &[Move]) -> Scenario {
    let mut scenario = Scenario { quota, steps: Vec::new() };
    let mut models = scenario.models();
    for &Move { key, pause, cost, after_crowd, repeats } in moves {
        let model = &mut models[key];
        for repeat in 0..repeats {
            now = pause.end(now, model);
            if after_crowd && repeat == 0 {
                scenario.steps.push(Step::Crowd(now));
            }
            let available = model.available(now);
            let cost = cost.permits(quota.limit(), available);
            if cost <= available {
                model.spend(now, cost);
            }
            scenario.steps.push(Step::Check(Call { key, cost, at: now }));
        }
    }
    scenario
}

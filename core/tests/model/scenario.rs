//! Traffic to test, aimed at the instants and costs where an answer changes.
//!
//! Proptest draws and shrinks relative moves. The model turns them into plain calls, which are
//! what a failure prints.

use std::array;

use proptest::collection::vec;
use proptest::prelude::*;

use crate::common::SHARD_KEYS;
use crate::quotas::any_magnitude;
use crate::reference::{Model, Quota, Time, UPTIME};
use crate::subject::{Call, KEYS, Subject};

/// Enough new keys to split a shard, or to sweep the two that a previous crowd left idle.
const CROWD: usize = 3 * SHARD_KEYS as usize / 2;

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
    let pauses = prop_oneof![
        6 => pauses(),
        1 => (0..600_u128).prop_map(Pause::BackPercent),
        1 => any_magnitude().prop_map(|nanos| Pause::Back(nanos.into())),
    ];
    scenarios(quotas, pauses.boxed())
}

#[derive(Clone, Copy, Debug)]
enum Pause {
    Nanos(Time),
    /// A share of the period.
    Percent(Time),
    /// To the start of the next segment, give or take a nanosecond.
    ToBoundary(i8),
    /// To when the key has one more permit, likewise.
    ToNextPermit(i8),
    /// To when the key has its whole limit, likewise.
    ToReset(i8),
    Back(Time),
    BackPercent(Time),
}

#[derive(Clone, Copy, Debug)]
enum Cost {
    Exactly(u64),
    /// A share of the limit, rounded up.
    Percent(u128),
    /// What the key has, give or take a little.
    Available(i8),
    /// The limit, likewise.
    Limit(i8),
}

#[derive(Clone, Copy, Debug)]
struct Move {
    key: usize,
    pause: Pause,
    cost: Cost,
    after_crowd: bool,
    repeats: usize,
}

fn pauses() -> impl Strategy<Value = Pause> {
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

fn costs() -> impl Strategy<Value = Cost> {
    prop_oneof![
        2 => Just(Cost::Exactly(0)),
        8 => (1..=3_u64).prop_map(Cost::Exactly),
        1 => prop_oneof![any_magnitude(), Just(u64::MAX)].prop_map(Cost::Exactly),
        6 => (1..60_u128).prop_map(Cost::Percent),
        6 => (-1..=2_i8).prop_map(Cost::Available),
        2 => (-1..=1_i8).prop_map(Cost::Limit),
    ]
}

fn moves(pauses: BoxedStrategy<Pause>) -> impl Strategy<Value = Move> {
    let keys = prop_oneof![Just(0), 0..KEYS];
    // A long trickle fills a history, and takes its ring all the way round.
    let trickles = (
        prop_oneof![Just(Pause::ToBoundary(0)), (1..4_u128).prop_map(Pause::Percent)],
        prop_oneof![Just(Cost::Exactly(1)), Just(Cost::Percent(1))],
        2..200_usize,
    );
    let traffic = prop_oneof![80 => (pauses, costs(), Just(1)), 1 => trickles];
    (keys, traffic, prop::bool::weighted(0.1)).prop_map(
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
    let starts = prop_oneof![
        2 => Just(0),
        1 => 0..UPTIME,
        1 => any_magnitude().prop_map(|left| UPTIME.saturating_sub(left.into())),
    ];
    (quotas, starts, vec(moves(pauses), 1..80))
        .prop_map(|(quota, start, moves)| resolve(quota, start, &moves))
}

fn resolve(quota: Quota, mut now: Time, moves: &[Move]) -> Scenario {
    let mut scenario = Scenario { quota, steps: Vec::new() };
    let mut models = scenario.models();
    for &Move { key, pause, cost, after_crowd, repeats } in moves {
        let model = &mut models[key];
        for repeat in 0..repeats {
            // A pause that would outlast the limiter is skipped, to leave time for the other moves.
            now = pause.end(now, &quota, model).filter(|&end| end <= UPTIME).unwrap_or(now);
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

impl Pause {
    fn end(self, now: Time, quota: &Quota, model: &Model) -> Option<Time> {
        let near = |nudge: i8, has_happened: &dyn Fn(Time) -> bool| {
            let instant = first_instant(now, has_happened)?;
            Some(instant.saturating_add_signed(nudge.into()).max(now))
        };
        match self {
            Self::Nanos(nanos) => Some(now + nanos),
            Self::Percent(percent) => Some(now + quota.period * percent / 100),
            Self::ToBoundary(nudge) => near(nudge, &|at| quota.segment(at) > quota.segment(now)),
            Self::ToNextPermit(nudge) => {
                let available = model.available(now);
                near(nudge, &|at| model.available(at) > available)
            }
            Self::ToReset(nudge) => near(nudge, &|at| model.available(at) == quota.limit()),
            Self::Back(nanos) => now.checked_sub(nanos),
            Self::BackPercent(percent) => now.checked_sub(quota.period * percent / 100),
        }
    }
}

impl Cost {
    fn permits(self, limit: u64, available: u64) -> u64 {
        match self {
            Self::Exactly(cost) => cost,
            Self::Percent(percent) => (u128::from(limit) * percent).div_ceil(100) as u64,
            Self::Available(nudge) => available.saturating_add_signed(nudge.into()),
            Self::Limit(nudge) => limit.saturating_add_signed(nudge.into()),
        }
    }
}

/// The first instant from `now` to [`UPTIME`] by which something has happened.
fn first_instant(now: Time, has_happened: &dyn Fn(Time) -> bool) -> Option<Time> {
    let (mut low, mut high) = (now, has_happened(UPTIME).then_some(UPTIME)?);
    while low < high {
        let middle = low.midpoint(high);
        if has_happened(middle) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    Some(low)
}

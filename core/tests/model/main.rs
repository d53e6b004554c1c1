//! Every algorithm against a naive model, through the public limiters.
//!
//! Runs are seeded. For a longer search, set `PROPTEST_CASES` and `PROPTEST_RNG_SEED`.

mod account;
mod aim;
mod algorithm;
mod amendments;
#[path = "../common/mod.rs"]
mod common;
mod detours;
mod estimate;
mod judge;
mod quotas;
mod reference;
mod restarts;
mod run;
mod scenario;
mod subject;
mod verbs;

use std::cell::Cell;
use std::fmt::Debug;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner, contextualize_config};
use ratecore::Options;

use crate::common::seeded;
use crate::quotas::any_algorithm;
use crate::reference::{Kind, Quota, UPTIME};
use crate::scenario::{Scenario, erratic, forward};
use crate::subject::{Call, Subjects};

fn for_all(scenarios: impl Strategy<Value = Scenario>, property: impl Fn(&Scenario)) {
    for_cases(500, scenarios, property);
}

fn for_cases<S: Debug>(cases: u32, scenarios: impl Strategy<Value = S>, property: impl Fn(&S)) {
    let config = contextualize_config(ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    });
    let outcome = TestRunner::new(config).run(&scenarios, |scenario| {
        property(&scenario);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

fn subjects(scenario: &Scenario) -> Subjects {
    Subjects::new(scenario.quota, seeded()).unwrap()
}

fn assert_matches_the_model(quotas: BoxedStrategy<Quota>) {
    for_all(forward(quotas), |scenario| {
        for subject in subjects(scenario).all().iter().map(Box::as_ref) {
            let mut models = scenario.models();
            for call in scenario.calls_to(subject) {
                let decision = subject.check(call);
                models[call.key].assert_exact(call.at, call.cost, &decision);
                assert!(!decision.is_overflow());
            }
        }
    });
}

fn assert_never_more(scenarios: impl Strategy<Value = Scenario>, options: &Options) {
    for_all(scenarios, |scenario| {
        for subject in
            Subjects::new(scenario.quota, options.clone()).unwrap().all().iter().map(Box::as_ref)
        {
            let mut models = scenario.models();
            for call in scenario.calls_to(subject) {
                models[call.key].assert_no_more(call.at, call.cost, &subject.check(call));
            }
        }
    });
}

#[test]
fn gcra_matches_the_model() {
    assert_matches_the_model(quotas::gcra());
}

#[test]
fn a_token_bucket_matches_the_model() {
    assert_matches_the_model(quotas::token_bucket());
}

#[test]
fn a_fixed_window_matches_the_model() {
    assert_matches_the_model(quotas::fixed_window());
}

#[test]
fn a_narrow_window_matches_the_model() {
    assert_matches_the_model(quotas::narrow_window());
}

#[test]
fn a_wide_window_matches_the_model() {
    assert_matches_the_model(quotas::wide_window());
}

#[test]
fn a_very_wide_window_matches_the_model() {
    assert_matches_the_model(quotas::very_wide_window());
}

#[test]
fn a_sliding_log_matches_the_model() {
    assert_matches_the_model(quotas::sliding_log());
}

#[test]
fn time_going_backwards_never_admits_more() {
    assert_never_more(erratic(any_algorithm()), &seeded());
}

#[test]
fn a_spent_memory_budget_never_admits_more() {
    for kib in [32, 64] {
        assert_never_more(forward(any_algorithm()), &seeded().memory_budget(kib << 10).unwrap());
    }
}

#[test]
fn the_wait_is_the_shortest_one() {
    for_all(forward(any_algorithm()), |scenario| {
        let subject = &*subjects(scenario).keyed;
        let mut now = 0;
        for call in scenario.calls_to(subject) {
            let check_at = |at| subject.check(Call { at, ..call });
            now = call.at.max(now);
            if let Some(wait) = check_at(now).retry_after()
                && now + wait.as_nanos() <= UPTIME
            {
                now += wait.as_nanos();
                assert!(!check_at(now - 1).is_allowed(), "{call:?} passes before {now}");
                assert!(check_at(now).is_allowed(), "{call:?} does not pass at {now}");
            }
        }
    });
}

#[test]
fn a_denial_changes_nothing() {
    for_all(erratic(any_algorithm()), |scenario| {
        let (pestered, spared) = (&*subjects(scenario).keyed, &*subjects(scenario).keyed);
        for (call, _) in scenario.calls_to(pestered).zip(scenario.calls_to(spared)) {
            let decision = pestered.check(call);
            if decision.is_allowed() {
                assert_eq!(decision, spared.check(call), "{call:?}");
            }
            let look = Call { cost: 0, ..call };
            assert_eq!(pestered.check(look), spared.check(look), "after {call:?}");
        }
    });
}

#[test]
fn dropping_an_idle_key_cannot_be_observed() {
    let (runs, runs_with_drops) = (Cell::new(0), Cell::new(0));
    for_all(forward(any_algorithm()), |scenario| {
        let (swept, undisturbed) = (&*subjects(scenario).keyed, &*subjects(scenario).keyed);
        for call in scenario.calls_to(swept) {
            assert_eq!(swept.check(call), undisturbed.check(call), "{call:?}");
        }
        let has_dropped = scenario.quota.count != 0 && swept.keys() < Some(scenario.strangers());
        runs.update(|runs| runs + 1);
        runs_with_drops.update(|runs| runs + u32::from(has_dropped));
    });
    assert!(runs_with_drops.get() > runs.get() / 3, "only {runs_with_drops:?} of {runs:?} swept");
}

/// The most that each algorithm's documentation allows in one period.
fn documented_bound(quota: Quota) -> u128 {
    let count = u128::from(quota.count);
    match quota.kind {
        _ if count == 0 => 0,
        Kind::Gcra { burst } | Kind::SmoothBucket { burst } => u128::from(burst) + count - 1,
        Kind::SteppedBucket { burst } => u128::from(burst) + count,
        Kind::FixedWindow | Kind::SlidingWindow { strict: false, .. } => 2 * count,
        Kind::SlidingWindow { strict: true, .. } | Kind::SlidingLog => count,
    }
}

#[test]
fn no_period_admits_more_than_the_documented_bound() {
    for_all(forward(any_algorithm()), |scenario| {
        let subject = &*subjects(scenario).keyed;
        let admitted: Vec<_> =
            scenario.calls_to(subject).filter(|&call| subject.check(call).is_allowed()).collect();
        for first in &admitted {
            let span = first.at..first.at + scenario.quota.period;
            let within =
                admitted.iter().filter(|call| call.key == first.key && span.contains(&call.at));
            let total: u128 = within.map(|call| u128::from(call.cost)).sum();
            assert!(total <= documented_bound(scenario.quota), "{total} permits in {span:?}");
        }
    });
}

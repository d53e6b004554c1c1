//! Checking a known key allocates nothing, whatever its algorithm, length or override.

use allocation_counter::measure;
use ratecore::{
    Algorithm, AnyAlgorithm, FixedWindow, Key, Limiter, ManualClock, Override, TokenBucket,
};

use crate::common::{
    KEY_LENGTHS, SECOND, count_allowed, every_algorithm, gcra, log, rate, seeded, window,
};

const RATE: &str = "20/min";
/// Three minutes of checks, at half as much again as the rate.
const ROUNDS: u64 = 90;

/// The share of checks that pass, once a first spell has added the keys and grown their histories.
#[track_caller]
fn check_without_allocating<A: Algorithm>(
    algorithm: A,
    treatment: Option<Override<A>>,
    keys: &[impl Key],
) -> f64 {
    let clock = ManualClock::new();
    let limiter = Limiter::with_options(algorithm, &clock, seeded());
    if let Some(treatment) = treatment {
        keys.iter().for_each(|key| limiter.set_override(key, treatment, None).unwrap());
    }
    let round = |_| {
        clock.advance(2 * SECOND);
        count_allowed(keys.iter().map(|key| limiter.check(key)))
    };
    let spell = || (0..ROUNDS).map(round).sum::<u64>();

    spell();
    let mut allowed = 0;
    let allocations = measure(|| allowed = spell()).count_total;
    assert_eq!(allocations, 0, "allocations by {algorithm:?}, overridden by {treatment:?}");
    allowed as f64 / (ROUNDS * keys.len() as u64) as f64
}

#[track_caller]
fn assert_both_outcomes(share: f64) {
    assert!(0.0 < share && share < 1.0, "{share} of the checks passed");
}

fn keys_of_every_length() -> Vec<String> {
    KEY_LENGTHS.into_iter().chain([1_000, 5_000]).map(|len| "x".repeat(len)).collect()
}

#[test]
fn no_algorithm_allocates() {
    let keys = &[1_u64, 2, 3];
    let shares = [
        check_without_allocating(gcra(RATE, 20), None, keys),
        check_without_allocating(TokenBucket::new(rate(RATE), 20).unwrap(), None, keys),
        check_without_allocating(FixedWindow::new(rate(RATE)).unwrap(), None, keys),
        check_without_allocating(window(RATE, 2), None, keys),
        check_without_allocating(window(RATE, 60), None, keys),
        check_without_allocating(log(RATE), None, keys),
    ];
    shares.into_iter().for_each(assert_both_outcomes);
}

#[test]
fn no_length_of_key_allocates_under_an_algorithm_chosen_at_run_time() {
    for algorithm in every_algorithm(RATE) {
        assert_both_outcomes(check_without_allocating(algorithm, None, &keys_of_every_length()));
    }
}

#[test]
fn no_override_allocates() {
    let (usual, keys) = (AnyAlgorithm::from(gcra("1/day", 1)), keys_of_every_length());
    let share = |treatment| check_without_allocating(usual, Some(treatment), &keys);
    for algorithm in every_algorithm(RATE) {
        assert_both_outcomes(share(Override::Quota(algorithm)));
    }
    assert_eq!([Override::Unlimited, Override::Blocked].map(share), [1.0, 0.0]);
}

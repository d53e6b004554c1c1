//! A full shard drops its idle keys to make room for a newcomer.

use std::sync::Arc;

use ratecore::AnyAlgorithm;
use ratecore_loom_tests::{
    Keyed, LATER, LIMIT, Requests, START, explore_within, keyed, race, shapes,
};

const KEY: u64 = 1;
const IDLE: u64 = 2;
const NEWCOMER: u64 = 3;

/// A full shard, in which both keys are exhausted at [`START`] and idle [`LATER`].
fn full_shard(algorithm: AnyAlgorithm) -> Arc<Keyed> {
    let limiter = keyed(algorithm);
    limiter.spend(KEY, LIMIT, START);
    limiter.spend(IDLE, LIMIT, START);
    limiter
}

#[test]
fn a_charge_to_a_live_key_survives_a_sweep() {
    for algorithm in shapes() {
        explore_within(2, move || {
            let limiter = full_shard(algorithm);
            limiter.spend(KEY, 1, LATER);

            race(&limiter, |l| l.spend(KEY, 1, LATER), |l| l.spend(NEWCOMER, 1, LATER));

            assert_eq!(limiter.left(KEY, LATER), LIMIT - 2);
            assert_eq!(limiter.stats().keys, 2, "nothing was swept");
        });
    }
}

#[test]
fn a_key_that_wakes_during_a_sweep_keeps_its_charge() {
    for algorithm in shapes() {
        explore_within(2, move || {
            let limiter = full_shard(algorithm);

            race(&limiter, |l| l.spend(KEY, 1, LATER), |l| l.spend(NEWCOMER, 1, LATER));

            assert_eq!([KEY, NEWCOMER].map(|key| limiter.left(key, LATER)), [LIMIT - 1; 2]);
            assert_eq!(limiter.stats().keys, 2, "nothing was swept");
        });
    }
}

#[test]
fn a_caller_from_before_a_sweep_gains_nothing_by_it() {
    for algorithm in shapes() {
        explore_within(2, move || {
            let limiter = full_shard(algorithm);

            let (is_admitted, ()) =
                race(&limiter, |l| l.admits(KEY, START), |l| l.spend(NEWCOMER, 1, LATER));

            assert!(!is_admitted);
            assert_eq!(limiter.stats().keys, 1, "nothing was swept");
        });
    }
}

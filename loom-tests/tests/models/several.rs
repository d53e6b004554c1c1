//! Two calls take the same two limits in opposite order.

use ratecore::{AnyAlgorithm, check_all};
use ratecore_loom_tests::{Keyed, LIMIT, Requests, START, algorithms, explore, gcra, keyed, race};

const ONE: u64 = 1;
const OTHER: u64 = 2;

fn admits_both(limiter: &Keyed, keys: [u64; 2]) -> bool {
    check_all(keys.each_ref().map(|key| limiter.request_at(key, 1, START))).decision.is_allowed()
}

/// Races the calls on keys with `permits` each, and says which were admitted.
fn race_in_opposite_order(algorithm: AnyAlgorithm, permits: u64) -> Vec<(bool, bool)> {
    Vec::from_iter(explore(move || {
        let limiter = keyed(algorithm);
        limiter.spend(ONE, LIMIT - permits, START);
        limiter.spend(OTHER, LIMIT - permits, START);

        let (left, right) =
            race(&limiter, |l| admits_both(l, [ONE, OTHER]), |l| admits_both(l, [OTHER, ONE]));

        let unspent = permits - u64::from(left) - u64::from(right);
        assert_eq!([ONE, OTHER].map(|key| limiter.left(key, START)), [unspent; 2]);
        (left, right)
    }))
}

/// Both lose if each takes its first permit before the other's second, and then both give it back.
#[test]
fn the_last_permits_go_to_one_call_or_stay() {
    for algorithm in algorithms() {
        let admitted = race_in_opposite_order(algorithm, 1);
        assert_eq!(admitted, [(false, false), (false, true), (true, false)]);
    }
}

#[test]
fn a_plan_that_goes_stale_is_not_a_denial() {
    assert_eq!(race_in_opposite_order(gcra(), 2), [(true, true)]);
}

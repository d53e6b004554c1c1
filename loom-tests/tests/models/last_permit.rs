//! Two checks of one state.

use std::collections::BTreeSet;
use std::sync::Arc;

use ratecore::{CallerTime, Decision, UnkeyedLimiter};
use ratecore_loom_tests::{LIMIT, START, algorithms, explore, keyed, race};

/// Races two calls of `check` for the last permit, and says whether the first got it.
fn race_for_last_permit(check: impl Fn(u64) -> Decision + 'static) -> bool {
    assert!(check(LIMIT - 1).is_allowed());
    let check = Arc::new(check);

    let (left, right) = race(&check, |check| check(1), |check| check(1));

    assert_ne!(left.is_allowed(), right.is_allowed());
    assert_eq!(check(0).remaining(), 0);
    left.is_allowed()
}

#[test]
fn one_thread_gets_a_keys_last_permit() {
    for algorithm in algorithms() {
        let winners = explore(move || {
            let limiter = keyed(algorithm);
            race_for_last_permit(move |cost| limiter.check_n_at("key", cost, START))
        });
        assert_eq!(winners, BTreeSet::from([false, true]));
    }
}

#[test]
fn one_thread_gets_the_last_unkeyed_permit() {
    for algorithm in algorithms() {
        let winners = explore(move || {
            let limiter = UnkeyedLimiter::with_clock(algorithm, CallerTime);
            race_for_last_permit(move |cost| limiter.check_n_at(cost, START))
        });
        assert_eq!(winners, BTreeSet::from([false, true]));
    }
}

#[test]
fn losing_a_swap_is_not_a_denial() {
    for algorithm in algorithms() {
        let remaining = explore(move || {
            let limiter = keyed(algorithm);
            assert!(limiter.check_n_at("key", LIMIT - 2, START).is_allowed());

            let (left, right) =
                race(&limiter, |l| l.check_at("key", START), |l| l.check_at("key", START));

            assert!(left.is_allowed() && right.is_allowed());
            (left.remaining(), right.remaining())
        });
        assert_eq!(remaining, BTreeSet::from([(0, 1), (1, 0)]));
    }
}

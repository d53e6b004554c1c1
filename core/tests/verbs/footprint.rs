//! Repeated changes leak nothing.

use allocation_counter::measure;

use crate::common::{MINUTE, SECOND, count_allowed, every_algorithm, gcra, log};
use crate::{ALICE, Keyed, Spending, keyed, quota};

const WARM_UP: u64 = 20;

/// Once `round` has warmed up, many more must leave the heap and the limiter's count of it alone.
#[track_caller]
fn assert_flat(limiter: &Keyed, rounds: u64, round: impl Fn(u64)) {
    (0..WARM_UP).for_each(&round);
    let before = limiter.stats().bytes;
    let heap = measure(|| (WARM_UP..rounds).for_each(&round));
    assert_eq!((heap.bytes_current, limiter.stats().bytes), (0, before));
}

#[test]
fn changing_the_quota_leaks_nothing() {
    let (limiter, clock) = keyed(log("50/hour"));
    for _ in 0..5 {
        assert_eq!(count_allowed((0..500_u64).map(|key| limiter.check(&key))), 500);
        clock.advance(MINUTE);
    }
    // No two rounds set the same quota.
    assert_flat(&limiter, 100, |round| {
        for algorithm in every_algorithm(&format!("{}/hour", 60 + round)) {
            limiter.set_quota(algorithm).unwrap();
        }
    });
    assert_eq!(limiter.left(ALICE), 159 - 5);
}

#[test]
fn setting_and_removing_an_override_leaks_nothing() {
    let (limiter, clock) = keyed(gcra("5/min", 5));
    assert_flat(&limiter, 200, |round| {
        for algorithm in every_algorithm(&format!("{}/min", 60 + round)) {
            limiter.set_override(ALICE, quota(algorithm), None).unwrap();
            for _ in 0..5 {
                limiter.spend(ALICE, 1);
                clock.advance(SECOND);
            }
        }
        assert!(limiter.remove_override(ALICE));
    });
}

#[test]
fn expiring_overrides_of_keys_that_never_return_leak_nothing() {
    let (limiter, clock) = keyed(gcra("5/s", 5));
    assert_flat(&limiter, 500, |round| {
        for key in round * 50..(round + 1) * 50 {
            limiter.set_override(&key, quota(log("9/s")), Some(SECOND)).unwrap();
            limiter.spend(&key, 1);
        }
        clock.advance(MINUTE);
    });
    assert!(limiter.stats().overrides <= 150);
}

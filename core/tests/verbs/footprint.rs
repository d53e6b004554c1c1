//! What changes, overrides and bans cost in memory.

use allocation_counter::measure;
use ratecore::Override;

use crate::common::{HOUR, MINUTE, SECOND, count_allowed, every_algorithm, gcra, log};
use crate::one_key::both;
use crate::{ALICE, Keyed, Spending, each, keyed, quota};

const WARM_UP: u64 = 20;

/// As quotas come and go, the tree that finds them by id splits and joins a node or two.
const MAP_NODES: i64 = 2 * 144;

/// Once `round` has warmed up, many more must leave the heap and the limiter's count of it alone.
#[track_caller]
fn assert_flat(limiter: &Keyed, rounds: u64, round: impl Fn(u64)) {
    (0..WARM_UP).for_each(&round);
    let before = limiter.stats().bytes;
    let heap = measure(|| (WARM_UP..rounds).for_each(&round));
    assert_eq!(limiter.stats().bytes, before);
    assert!(heap.bytes_current.abs() <= MAP_NODES, "{heap:?}");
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
        // Each change of algorithm counts the permits as just spent, so they need time to go.
        clock.advance(2 * MINUTE);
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

#[test]
fn a_denial_under_a_timed_ban_allocates_nothing() {
    for algorithm in each("100/hour") {
        // The usage is still there when the first ban ends, and gone when the second does.
        for ban in [MINUTE, 3 * HOUR] {
            for (key, clock) in both(algorithm) {
                for _ in 0..100 {
                    key.spend(1);
                    clock.advance(SECOND);
                }
                key.set_override(Override::Blocked, Some(ban));
                let heap = measure(|| assert!(key.check(50).retry_after() >= Some(ban)));
                assert_eq!(heap.count_total, 0);
            }
        }
    }
}

#[test]
fn a_million_overrides_on_a_few_quotas_take_64_bytes_each_at_most() {
    const KEYS: u64 = 1_000_000;
    let (limiter, _) = keyed(gcra("5/min", 5));
    let plans = [10, 20, 30].map(|burst| quota(gcra("60/min", burst)));
    (0..KEYS)
        .try_for_each(|key| limiter.set_override(&key, plans[key as usize % 3], None))
        .unwrap();
    let stats = limiter.stats();
    println!("{} bytes each", stats.bytes as f64 / KEYS as f64);
    assert!(stats.overrides as u64 == KEYS && stats.bytes as u64 <= 64 * KEYS, "{stats:?}");
}

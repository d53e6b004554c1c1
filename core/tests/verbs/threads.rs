//! Counts stay exact while threads use every verb at once. The clock stands still.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use ratecore::{AnyAlgorithm, check_all};

use crate::common::{count_allowed, every_algorithm, race};
use crate::{ALICE, BOB, Keyed, STRANGERS, Spending, each, keyed, quota};

const CHECKERS: usize = 3;
const KEYS: u64 = 50;
const LIMIT: u64 = 1_000;
const RATE: &str = "1000/hour";

/// Threads ask for more than every key has, while `change` moves keys among quotas of one limit.
fn assert_exact_during(change: impl Fn(&Keyed, u64, AnyAlgorithm) + Sync) {
    let quotas = every_algorithm(RATE);
    for first in each(RATE) {
        let (limiter, _) = keyed(first);
        let (changes, checking) = (AtomicUsize::new(0), AtomicUsize::new(CHECKERS));
        let admitted = race(CHECKERS + 1, |thread| {
            if thread == CHECKERS {
                while checking.load(Relaxed) != 0 {
                    let count = changes.fetch_add(1, Relaxed);
                    change(&limiter, count as u64, quotas[count % quotas.len()]);
                }
                return 0;
            }
            let admitted = (0..LIMIT / 2).map(|round| {
                // However the threads are scheduled, changes fall among the checks.
                while (changes.load(Relaxed) as u64) < round / 10 {
                    std::thread::yield_now();
                }
                // New keys split the shards meanwhile.
                let _ = limiter.check(&(STRANGERS + round * CHECKERS as u64 + thread as u64));
                count_allowed((0..KEYS).map(|key| limiter.check(&key)))
            });
            let admitted = admitted.sum();
            checking.fetch_sub(1, Relaxed);
            admitted
        });
        assert_eq!(admitted, KEYS * LIMIT);
        assert!((0..KEYS).all(|key| limiter.left(&key) == 0));
    }
}

#[test]
fn checks_are_exact_while_the_quota_changes() {
    assert_exact_during(|limiter, _, to| limiter.set_quota(to).unwrap());
}

#[test]
fn checks_are_exact_while_overrides_come_and_go() {
    assert_exact_during(|limiter, count, to| {
        limiter.set_override(&(count % KEYS), quota(to), None).unwrap();
        limiter.remove_override(&((count + KEYS / 2) % KEYS));
        if count % 21 == 0 {
            limiter.set_quota(to).unwrap();
        }
    });
}

#[test]
fn refunds_return_exactly_what_was_spent() {
    for algorithm in each(RATE) {
        let (limiter, _) = keyed(algorithm);
        race(4, |_| {
            for round in 0..5_000 {
                let receipt = limiter.spend(ALICE, 3);
                assert!(round % 100 == 0 || limiter.refund(receipt));
            }
            0
        });
        assert_eq!(limiter.left(ALICE), LIMIT - 4 * 50 * 3);
    }
}

#[test]
fn limits_that_are_checked_together_are_charged_alike() {
    for algorithm in each(RATE) {
        let (limiter, _) = keyed(algorithm);
        limiter.spend(BOB, LIMIT / 2);
        let admitted = race(4, |thread| {
            let keys = if thread % 2 == 0 { [ALICE, BOB] } else { [BOB, ALICE] };
            let both = |_| check_all(keys.map(|key| limiter.request(key, 1))).decision;
            count_allowed((0..LIMIT).map(both))
        });
        assert_eq!([admitted, limiter.left(ALICE), limiter.left(BOB)], [LIMIT / 2, LIMIT / 2, 0]);
    }
}

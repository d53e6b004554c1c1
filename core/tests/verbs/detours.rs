//! Passing through another quota never refills a key.

use ratecore::{AnyAlgorithm, Override};

use crate::common::{DAY, HOUR, MINUTE, SECOND, gcra, log};
use crate::one_key::both;
use crate::{ALICE, KIB, Spending, each, each_pair, fixed, keyed, keyed_within, quota, seconds};

#[test]
fn a_typo_and_its_rollback_leave_a_spent_key_spent() {
    for (usual, typo) in each_pair("100/day", "10/day").chain(each_pair("100/day", "0/day")) {
        for (key, _) in both(usual) {
            key.spend(100);
            key.set_quota(typo);
            key.set_quota(usual);
            assert_eq!(key.left(), 0);
        }
    }
}

#[test]
fn a_throttle_leaves_a_spent_key_spent() {
    for throttle in each("1/min") {
        for (key, clock) in both(fixed("1000/day")) {
            key.spend(1_000);
            key.set_override(quota(throttle), Some(5 * MINUTE));
            clock.advance(5 * MINUTE);
            assert_eq!(key.left(), 0);
            clock.set(DAY);
            assert_eq!(key.left(), 1_000);
        }
    }
}

#[test]
fn what_a_throttled_key_spends_counts_against_its_day() {
    for throttle in each("10/min") {
        for (key, clock) in both(fixed("1000/day")) {
            key.spend(500);
            key.set_override(quota(throttle), Some(5 * HOUR));
            for minute in (2..=60).step_by(2) {
                clock.set(minute * MINUTE);
                assert_eq!(key.settle(key.spend(10), 6), 4);
            }
            clock.set(5 * HOUR);
            assert_eq!(key.left(), 320);
        }
    }
}

#[test]
fn a_larger_bucket_goes_on_repaying_what_is_spent_under_a_smaller() {
    for (key, clock) in both(gcra("100/min", 100)) {
        key.spend(100);
        key.set_quota(gcra("60/min", 1));
        for second in 1..=90 {
            clock.set(seconds(second));
            key.spend(1);
        }
        key.set_quota(gcra("100/min", 100));
        assert_eq!(key.left(), 60);
    }
}

#[test]
fn a_plan_that_is_cached_as_an_override_admits_its_count_once() {
    for (key, clock) in both(fixed("100/day")) {
        let mut passed = 0;
        for minute in 0..24 * 60 {
            clock.set(minute * MINUTE);
            if key.check(0).limit() == 100 {
                key.set_override(quota(fixed("10_000/day")), Some(5 * MINUTE));
            }
            passed += (0..20).filter(|_| key.check(1).is_allowed()).count();
        }
        assert_eq!(passed, 10_000);
    }
}

#[test]
fn alternating_quotas_admit_no_more_than_the_larger() {
    for (key, clock) in both(fixed("10/s")) {
        let mut passed = 0;
        for tick in 0..2_000 {
            clock.set(tick * SECOND / 100);
            key.set_quota(fixed(["10/s", "11/s"][tick as usize % 2]));
            passed += (0..3).filter(|_| key.check(1).is_allowed()).count();
        }
        assert_eq!(passed, 220);
    }
}

#[test]
fn a_debt_survives_a_visit_to_a_larger_bucket() {
    for (key, _) in both(gcra("1/s", 10)) {
        let _ = key.charge(15);
        key.set_quota(gcra("1/s", 20));
        assert_eq!(key.left(), 5);
        key.set_quota(gcra("1/s", 10));
        assert_eq!(key.check(1).retry_after(), Some(seconds(6)));
    }
}

#[test]
fn usage_that_is_set_aside_counts_only_until_it_is_idle() {
    for (key, clock) in both(log("10/min")) {
        key.spend(10);
        // A permit that was returned does not keep the older ones counting.
        key.set_quota(log("11/min"));
        clock.set(seconds(30));
        assert_eq!(key.settle(key.spend(1), 0), 1);
        key.set_quota(log("1/s"));
        clock.set(MINUTE);
        key.set_quota(log("10/day"));
        assert_eq!(key.left(), 10);
    }
}

#[test]
fn a_long_way_round_refills_nothing() {
    // Enough quotas for the usages that are set aside to be merged.
    let rates = || (2..40).map(|count| gcra(&format!("{count}/hour"), 100));
    let there_and_back = rates().chain(rates().rev()).map(AnyAlgorithm::from);
    for (key, clock) in both(gcra("1/hour", 100)) {
        key.spend(100);
        for other in there_and_back.clone() {
            key.set_quota(other);
            clock.advance(MINUTE);
        }
        key.set_quota(gcra("1/hour", 100));
        assert_eq!(key.left(), 1);
    }
}

#[test]
fn an_override_that_has_ended_did_so_into_the_quota_of_its_time() {
    for (key, clock) in both(gcra("1/min", 10)) {
        key.set_override(quota(gcra("1/s", 10)), Some(SECOND));
        key.spend(10);
        clock.set(SECOND + 2 * MINUTE);
        key.set_quota(gcra("2/s", 10));
        assert_eq!(key.left(), 3);
    }
}

#[test]
fn tidying_does_not_change_what_an_override_ends_into() {
    for shrinks in [false, true] {
        let (limiter, clock) = keyed(gcra("1/day", 10));
        limiter.set_override(ALICE, quota(log("10/min")), None).unwrap();
        limiter.spend(ALICE, 10);
        limiter.set_override(ALICE, quota(log("1/s")), Some(seconds(5))).unwrap();
        clock.set(HOUR);
        if shrinks {
            limiter.shrink();
        }
        assert_eq!(limiter.left(ALICE), 0);
    }
}

#[test]
fn a_gate_leaves_the_usage_refilling_under_the_usual_quota() {
    for (key, clock) in both(gcra("1/s", 10)) {
        key.spend(10);
        key.set_override(Override::Blocked, Some(seconds(2)));
        key.pause(seconds(3));
        key.pause(SECOND);
        assert_eq!(
            [1, 5].map(|cost| key.check(cost).retry_after()),
            [3, 5].map(|n| Some(seconds(n)))
        );
        clock.set(seconds(3));
        key.set_override(Override::Unlimited, None);
        key.spend(100);
        clock.set(seconds(4));
        assert!(key.remove_override());
        assert_eq!(key.left(), 4);
    }
}

#[test]
fn a_rollback_refills_nothing_even_with_no_room_to_set_usage_aside() {
    let (limiter, clock) = keyed_within(32 * KIB, fixed("100/day"));
    let keys = 0..300;
    assert!(keys.clone().all(|key: u64| limiter.check_n(&key, 100).is_allowed()));
    limiter.flood();
    limiter.set_quota(fixed("1/min").into()).unwrap();
    clock.advance(HOUR);
    limiter.set_quota(fixed("100/day").into()).unwrap();
    assert!(keys.into_iter().all(|key| limiter.left(&key) == 0));
}

//! A refund returns what time has not, and never more.

use ratecore::{AnyAlgorithm, CallerTime, Limiter, ManualClock, Override, UnkeyedLimiter};

use crate::common::{MINUTE, START, gcra, log, refill_time};
use crate::one_key::{OneKey, both};
use crate::{
    ALICE, BOB, KIB, STRANGERS, Spending, each, fixed, keyed, keyed_within, quota, seconds,
};

#[test]
fn a_refund_returns_its_own_cost_to_its_own_key() {
    for algorithm in each("10/min") {
        let (limiter, _) = keyed(algorithm);
        let receipts = [1, 2, 3].map(|cost| limiter.spend(ALICE, cost));
        limiter.spend(BOB, 4);
        let left = receipts.map(|receipt| (limiter.refund(receipt), limiter.left(ALICE)));
        assert_eq!(left, [(true, 5), (true, 7), (true, 10)]);
        assert_eq!(limiter.left(BOB), 6);
    }
}

#[test]
fn a_login_limit_counts_only_failures() {
    for algorithm in each("3/hour") {
        let (limiter, clock) = keyed(algorithm);
        limiter.spend(ALICE, 1);
        for _ in 0..100 {
            clock.advance(seconds(5));
            assert!(limiter.refund(limiter.spend(ALICE, 1)));
        }
        assert_eq!(limiter.left(ALICE), 2);
    }
}

#[test]
fn a_denial_has_no_receipt_and_a_free_request_nothing_to_refund() {
    for algorithm in each("5/min") {
        let (limiter, _) = keyed(algorithm);
        limiter.spend(ALICE, 5);
        assert!(limiter.request(ALICE, 1).check_refundable().1.is_none());
        assert!(!limiter.refund(limiter.spend(ALICE, 0)));
        assert_eq!(limiter.left(ALICE), 0);
    }
}

#[test]
fn a_permit_of_the_last_window_is_not_refunded_into_this_one() {
    let (limiter, clock) = keyed(fixed("5/min"));
    clock.set(seconds(59));
    let first = limiter.spend(ALICE, 1);
    clock.set(seconds(61));
    limiter.spend(ALICE, 5);
    assert!(!limiter.refund(first));
    assert_eq!(limiter.left(ALICE), 0);
}

#[test]
fn a_permit_that_has_come_back_is_not_refunded() {
    for algorithm in each("1/min") {
        let (limiter, clock) = keyed(algorithm);
        let first = limiter.spend(ALICE, 1);
        clock.set(refill_time(algorithm));
        limiter.spend(ALICE, 1);
        assert!(!limiter.refund(first));
        assert_eq!(limiter.left(ALICE), 0);
    }
}

#[test]
fn a_bucket_refunds_the_part_that_has_not_refilled() {
    let (limiter, clock) = keyed(gcra("1/s", 10));
    let first = limiter.spend(ALICE, 4);
    limiter.spend(ALICE, 6);
    clock.set(seconds(3));
    assert!(limiter.refund(first));
    assert_eq!(limiter.left(ALICE), 4);
}

#[test]
fn a_refund_moves_later_spending_up_the_queue() {
    let (limiter, clock) = keyed(gcra("1/s", 10));
    let [first, second] = [5, 5].map(|cost| limiter.spend(ALICE, cost));
    assert!(limiter.refund(first));
    clock.set(seconds(5));
    limiter.spend(ALICE, 10);
    assert!(!limiter.refund(second));
    assert_eq!(limiter.left(ALICE), 0);
}

#[test]
fn a_log_refunds_the_very_permits_of_the_receipt() {
    let (limiter, clock) = keyed(log("2/min"));
    let first = limiter.spend(ALICE, 1);
    clock.set(seconds(20));
    limiter.spend(ALICE, 1);
    assert!(limiter.refund(first));
    assert_eq!(limiter.check_n(ALICE, 2).retry_after(), Some(MINUTE));
}

#[test]
fn a_receipt_is_good_only_where_it_was_issued() {
    let [(issuer, clock), (twin, _)] = [(); 2].map(|()| keyed(gcra("5/min", 5)));
    let unkeyed = UnkeyedLimiter::with_clock(gcra("5/min", 5), &clock);
    twin.spend(ALICE, 5);
    let (_, unkeyed_receipt) = unkeyed.request(5).check_refundable();

    assert!(!twin.refund(issuer.spend(ALICE, 1)));
    assert!(!unkeyed.refund(issuer.spend(ALICE, 1)));
    assert!(!issuer.refund(unkeyed_receipt.unwrap()));
    assert_eq!([issuer.left(ALICE), twin.left(ALICE), unkeyed.check_n(0).remaining()], [3, 0, 0]);
}

#[test]
fn a_receipt_outlasts_a_move_of_its_limiter_and_the_growth_of_the_table() {
    for algorithm in each("5/min") {
        let (limiter, _) = keyed(algorithm);
        let receipt = limiter.spend(ALICE, 5);
        let limiter = Box::new(limiter);
        assert!((10..5_000_u64).all(|key| limiter.check(&key).is_allowed()));
        assert!(limiter.refund(receipt));
        assert_eq!(limiter.left(ALICE), 5);
    }
}

#[test]
fn a_reset_or_a_change_that_loses_usage_voids_earlier_receipts_and_no_later_ones() {
    let changes: [fn(&OneKey, AnyAlgorithm); 4] = [
        |key, _| key.reset(),
        |key, _| key.set_quota(log("9/min")),
        |key, _| key.set_override(quota(gcra("9/min", 9)), None),
        |key, usual| {
            key.set_quota(log("1/min"));
            key.set_quota(usual);
        },
    ];
    for (algorithm, change) in each("5/min").flat_map(|each| changes.map(|change| (each, change))) {
        for (key, _) in both(algorithm) {
            let earlier = key.spend(2);
            change(&key, algorithm);
            let later = key.spend(key.left());
            assert_eq!((key.settle(earlier, 0), key.left()), (0, 0));
            assert_ne!(key.settle(later, 0), 0);
        }
    }
}

#[test]
fn a_receipt_outlasts_gates_and_a_detour_that_loses_nothing() {
    for algorithm in each("5/min") {
        let changes: [&dyn Fn(&OneKey); 5] = [
            &|key| key.set_override(Override::Blocked, None),
            &|key| key.set_override(Override::Unlimited, None),
            &|key| key.set_override(quota(algorithm), None),
            &|key| key.set_quota(algorithm),
            &|key| key.pause(seconds(1)),
        ];
        for (key, clock) in both(algorithm) {
            let receipts = [(); 5].map(|()| key.spend(1));
            for (receipt, change) in receipts.into_iter().zip(changes) {
                change(&key);
                assert_eq!(key.settle(receipt, 0), 1);
            }
            clock.advance(seconds(1));
            assert_eq!(key.left(), 5);
        }
    }
    for (key, _) in both(fixed("5/min")) {
        let receipt = key.spend(5);
        key.set_quota(fixed("9/min"));
        key.set_quota(fixed("5/min"));
        assert_eq!(key.settle(receipt, 0), 5);
    }
}

#[test]
fn nothing_done_to_other_keys_costs_a_receipt_anything() {
    for (algorithm, own) in each("10/min").zip(each("20/min")) {
        let (limiter, _) = keyed(algorithm);
        let set_own =
            || (0..500).try_for_each(|key: u64| limiter.set_override(&key, quota(own), None));
        set_own().unwrap();
        let receipts = Vec::from_iter((0..1_000).map(|key| limiter.spend(&key, 7)));
        for key in STRANGERS..STRANGERS + 1_000 {
            let [first, _] = [5, 5].map(|cost| limiter.spend(&key, cost));
            assert!(limiter.refund(first));
            limiter.set_override(&key, quota(log("1/s")), None).unwrap();
            limiter.reset(&key);
        }
        set_own().unwrap();
        assert!(receipts.into_iter().all(|receipt| limiter.settle(receipt, 0) == 7));
    }
}

#[test]
fn a_receipt_from_an_unlimited_spell_pays_for_nothing_after_it() {
    for algorithm in each("5/min") {
        let (limiter, clock) = keyed(algorithm);
        limiter.spend(ALICE, 5);
        limiter.set_override(ALICE, Override::Unlimited, Some(seconds(1))).unwrap();
        let [during, after] = [5, 5].map(|cost| limiter.spend(ALICE, cost));
        assert!(!limiter.refund(during));
        clock.advance(seconds(1));
        assert!(!limiter.refund(after));
        assert_eq!(limiter.left(ALICE), 0);
    }
}

#[test]
fn an_overflow_admission_is_not_refunded_even_once_the_key_has_a_slot() {
    let (limiter, _) = keyed_within(32 * KIB, gcra("1/hour", 10_000));
    let homeless = limiter.flood();
    let [before, after] = [1, 1].map(|cost| limiter.spend(&homeless, cost));
    let left = limiter.left(&homeless);
    assert!(!limiter.refund(before));
    limiter.set_override(&homeless, quota(gcra("1/hour", 10_000)), None).unwrap();
    assert!(!limiter.refund(after));
    assert_eq!(limiter.left(&homeless), left);
}

#[test]
fn an_unkeyed_limiter_refunds_until_it_is_reset() {
    for algorithm in each("5/min") {
        let limiter = UnkeyedLimiter::with_clock(algorithm, ManualClock::new());
        let [first, second] =
            [2, 3].map(|cost| limiter.request(cost).check_refundable().1.unwrap());
        assert!(limiter.refund(first));
        assert_eq!(limiter.check_n(0).remaining(), 2);
        limiter.reset();
        assert!(limiter.check_n(5).is_allowed());
        assert!(!limiter.refund(second));
    }
}

#[test]
fn refunds_follow_the_callers_time() {
    let keyed = Limiter::with_clock(gcra("1/s", 5), CallerTime);
    let unkeyed = UnkeyedLimiter::with_clock(gcra("1/s", 5), CallerTime);
    for (now, is_refunded) in [(seconds(4), true), (seconds(5), false)] {
        let (_, receipt) = keyed.request_at("alice", 5, START).check_refundable();
        assert_eq!(keyed.refund_at(receipt.unwrap(), now), is_refunded);
        let (_, receipt) = unkeyed.request_at(5, START).check_refundable();
        assert_eq!(unkeyed.refund_at(receipt.unwrap(), now), is_refunded);
        keyed.reset("alice");
        unkeyed.reset();
    }
}

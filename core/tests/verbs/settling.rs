//! Costs that are known only afterwards.

use std::time::Duration;

use ratecore::{AnyAlgorithm, Denial, Override};

use crate::common::{MINUTE, SECOND, YEAR, gcra, log, refill_time, window};
use crate::one_key::both;
use crate::{each, each_pair, fixed, quota, seconds};

#[test]
fn a_bucket_repays_an_underestimate_before_it_admits_again() {
    for (key, _) in both(gcra("6000/min", 6_000)) {
        assert_eq!(key.settle(key.spend(1_000), 6_500), 0);
        let denied = key.check(1);
        assert_eq!(
            (denied.remaining(), denied.retry_after()),
            (0, Some(Duration::from_millis(5_010)))
        );
    }
}

#[test]
fn settling_returns_or_charges_the_difference() {
    for (key, _) in each("6000/min").flat_map(both) {
        for (cost, returned, left) in [(900, 100, 5_100), (1_000, 0, 4_100), (1_500, 0, 2_600)] {
            assert_eq!((key.settle(key.spend(1_000), cost), key.left()), (returned, left));
        }
    }
}

#[test]
fn only_what_has_not_refilled_comes_back() {
    for (key, clock) in both(gcra("1/s", 10)) {
        let receipt = key.spend(10);
        clock.set(seconds(7));
        assert_eq!((key.settle(receipt, 2), key.left()), (3, 10));
    }
}

#[test]
fn a_window_stays_full_until_the_charged_permits_age_out() {
    let windows: [AnyAlgorithm; 3] =
        [log("10/min").into(), window("10/min", 2).into(), window("10/min", 60).into()];
    for (key, clock) in windows.into_iter().flat_map(both) {
        key.spend(10);
        clock.set(seconds(30));
        assert_eq!(key.charge(4).remaining(), 0);
        clock.set(MINUTE);
        assert_eq!((key.left(), key.charge(1_000).remaining()), (6, 0));
        assert_eq!(key.check(1).retry_after(), Some(MINUTE));
    }
}

#[test]
fn a_fixed_window_starts_afresh_whatever_was_charged() {
    for (key, clock) in both(fixed("10/min")) {
        assert_eq!(key.charge(1_000).reset_after(), MINUTE);
        clock.set(MINUTE);
        assert_eq!((key.settle(key.spend(10), 7), key.left()), (3, 3));
    }
}

#[test]
fn refunds_pay_off_what_was_charged_beyond_the_limit_first() {
    for (key, _) in each("10/min").flat_map(both) {
        let [first, second] = [4, 6].map(|cost| key.spend(cost));
        let _ = key.charge(7);
        assert_eq!((key.settle(first, 0), key.left()), (4, 0));
        assert_eq!((key.settle(second, 0), key.left()), (6, 3));
    }
}

#[test]
fn the_largest_charges_do_not_wrap_round() {
    for (key, clock) in each("10/min").flat_map(both) {
        let receipt = key.spend(10);
        let _ = [key.charge(u64::MAX), key.charge(u64::MAX)];
        key.settle(receipt, 0);
        clock.set(SECOND);
        assert_eq!(key.check(1).denial(), Some(Denial::Later));
        key.reset();
        assert_eq!(key.left(), 10);
    }
}

#[test]
fn a_lower_quota_cuts_a_debt_off_at_one_refill() {
    for (from, to) in each_pair("10/min", "5/min") {
        for (key, _) in both(from) {
            let _ = key.charge(1_000);
            key.set_quota(to);
            assert_eq!(key.check(5).retry_after(), Some(refill_time(to)));
        }
    }
}

#[test]
fn a_blocked_key_is_charged_and_an_unlimited_one_is_not() {
    for (key, _) in each("10/min").flat_map(both) {
        for (treatment, cost) in [(Override::Blocked, 3), (Override::Unlimited, 5)] {
            key.set_override(treatment, Some(YEAR));
            let _ = key.charge(cost);
        }
        assert!(key.remove_override());
        assert_eq!(key.left(), 7);
    }
}

#[test]
fn a_void_receipt_still_charges_what_it_was_short() {
    for (key, _) in each("10/min").flat_map(both) {
        let receipt = key.spend(2);
        key.reset();
        key.set_override(quota(log("20/min")), None);
        assert_eq!((key.settle(receipt, 5), key.left()), (0, 17));
    }
}

//! Permits in flight come back only by their receipts, so no verb may strand one.

use ratecore::InFlight;

use crate::common::{HOUR, gcra};
use crate::one_key::both;
use crate::{ALICE, Spending, keyed};

fn at_once(limit: u64) -> InFlight {
    InFlight::new(limit).unwrap()
}

#[test]
fn permits_are_released_under_any_later_limit() {
    for (key, _) in both(at_once(5)) {
        let [first, second] = [2, 3].map(|cost| key.spend(cost));
        key.set_quota(at_once(2));
        assert_eq!((key.settle(first, 0), key.left()), (2, 0));
        key.set_quota(at_once(5));
        assert_eq!((key.settle(second, 0), key.left()), (3, 5));
    }
}

#[test]
fn a_visit_to_a_rate_strands_no_permit() {
    for (key, _) in both(at_once(5)) {
        let receipt = key.spend(2);
        key.set_quota(gcra("5/hour", 5));
        key.spend(3);
        key.settle(receipt, 0);
        key.set_quota(at_once(5));
        assert_eq!(key.left(), 5);
    }
}

#[test]
fn a_charge_beyond_the_limit_does_not_keep_the_key_for_ever() {
    let (limiter, clock) = keyed(at_once(5));
    let receipt = limiter.spend(ALICE, 5);
    let _ = limiter.charge(ALICE, 1);
    assert!(limiter.refund(receipt));
    clock.advance(HOUR);
    assert_eq!(limiter.stats().live_keys, 0);
}

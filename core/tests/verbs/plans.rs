//! A quota that comes with the call.

use ratecore::{AnyAlgorithm, CallerTime, Limiter, Override, check_all};

use crate::common::{HOUR, MINUTE, SECOND, START, count_allowed, gcra, log};
use crate::{ALICE, BOB, Spending, each_pair, fixed, keyed, quota, seconds};

#[test]
fn every_verb_goes_by_the_plan() {
    for (usual, plan) in each_pair("5/min", "20/min") {
        let (limiter, _) = keyed(usual);
        let under = limiter.under(&plan);
        assert_eq!([under.peek(ALICE), under.check(ALICE)].map(|it| it.remaining()), [19, 19]);
        assert_eq!(under.check_n(ALICE, 2).remaining(), 17);
        assert_eq!(under.charge(ALICE, 3).remaining(), 14);

        let mut decisions = Vec::new();
        under.check_batch([(ALICE, 1), (BOB, 6)], &mut decisions);
        assert!(decisions.iter().map(|decision| decision.remaining()).eq([13, 14]));
        let outcome = check_all([ALICE, BOB].map(|key| under.request(key, 2)));
        assert_eq!((outcome.binding, outcome.decision.remaining()), (Some(0), 11));

        for (cost, returned, left) in [(0, 4, 11), (1, 3, 10), (6, 0, 4)] {
            let receipt = under.request(ALICE, 4).check_refundable().1.unwrap();
            assert_eq!(limiter.settle(receipt, cost), returned);
            assert_eq!(under.check_n(ALICE, 0).remaining(), left);
        }
        limiter.pause(ALICE, SECOND).unwrap();
        limiter.reset(ALICE);
        assert_eq!(under.check_n(ALICE, 20).retry_after(), Some(SECOND));
        assert_eq!(limiter.stats().overrides, 0);
    }
}

#[test]
fn plans_follow_the_callers_time() {
    let (limiter, plan) = (Limiter::with_clock(gcra("1/min", 1), CallerTime), gcra("1/s", 10));
    let (under, mut decisions) = (limiter.under(&plan), Vec::new());
    assert_eq!(under.charge_at(ALICE, 12, START).remaining(), 0);
    assert_eq!(under.peek_at(ALICE, START).retry_after(), Some(seconds(3)));
    assert_eq!(under.check_at(ALICE, seconds(4)).remaining(), 1);
    under.check_batch_at([(ALICE, 1)], &mut decisions, seconds(5));
    assert_eq!(decisions[0].remaining(), 1);
    let receipt = under.request_at(ALICE, 2, seconds(6)).check_refundable().1.unwrap();
    assert_eq!(limiter.settle_at(receipt, 1, seconds(6)), 1);
    assert_eq!(under.check_n_at(ALICE, 0, seconds(6)).remaining(), 1);
}

#[test]
fn usage_carries_from_plan_to_plan_and_none_refills_it() {
    for (usual, plan) in each_pair("5/min", "20/min") {
        let (limiter, _) = keyed(usual);
        limiter.spend(ALICE, 3);
        let passes = |plan| count_allowed((0..30).map(|_| limiter.under(plan).check(ALICE)));
        assert_eq!([Some(&plan), None, Some(&plan), None].map(passes), [17, 0, 0, 0]);
    }
}

#[test]
fn an_override_comes_before_a_plan_and_ends_into_it() {
    for (usual, plan) in each_pair("5/hour", "20/hour") {
        let (limiter, clock) = keyed(usual);
        limiter.set_override(ALICE, quota(log("9/hour")), Some(SECOND)).unwrap();
        limiter.set_override(BOB, Override::Blocked, Some(SECOND)).unwrap();
        let under = limiter.under(&plan);
        assert_eq!(under.check_n(ALICE, 8).remaining(), 1);
        assert_eq!([ALICE, BOB].map(|key| under.check_n(key, 12).retry_after()), [Some(SECOND); 2]);
        clock.advance(SECOND);
        assert_eq!([ALICE, BOB].map(|key| under.check_n(key, 12).remaining()), [0, 8]);
    }
}

#[test]
fn a_key_under_a_plan_is_left_alone_by_a_new_quota() {
    for (usual, plan) in each_pair("5/min", "20/min") {
        let (limiter, _) = keyed(usual);
        let receipt = limiter.under(&plan).request(ALICE, 12).check_refundable().1.unwrap();
        limiter.set_quota(log("1/day").into()).unwrap();
        assert_eq!(limiter.settle(receipt, 2), 10);
        assert_eq!(limiter.under(&plan).check(ALICE).remaining(), 17);
    }
}

#[test]
fn a_refund_that_finds_an_override_ended_takes_the_key_back_to_its_plan() {
    let (limiter, clock) = keyed(fixed("1/day"));
    let plan = AnyAlgorithm::from(fixed("20/min"));
    let receipt = limiter.under(&plan).request(ALICE, 12).check_refundable().1.unwrap();
    limiter.set_override(ALICE, quota(plan), Some(SECOND)).unwrap();
    clock.advance(SECOND);
    assert_eq!(limiter.settle(receipt, 0), 12);
}

#[test]
fn a_late_settlement_is_charged_under_its_own_plan_only_if_the_key_is_idle() {
    let [first, second]: [AnyAlgorithm; 2] = [gcra("1/s", 10), gcra("1/min", 10)].map(Into::into);
    for (pause, shrinks, left) in [(SECOND, false, 4), (HOUR, false, 10), (HOUR, true, 10)] {
        let (limiter, clock) = keyed(log("1/day"));
        let receipt = limiter.under(&first).request(ALICE, 1).check_refundable().1.unwrap();
        assert!(limiter.under(&second).check(ALICE).is_allowed());
        clock.advance(pause);
        if shrinks {
            limiter.shrink();
        }
        limiter.settle(receipt, 6);
        clock.advance(MINUTE);
        assert_eq!(limiter.under(&second).check_n(ALICE, 0).remaining(), left);
    }
}

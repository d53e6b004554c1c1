//! Looking at a key without spending, and forgetting what it spent.

use ratecore::{CallerTime, Limiter, ManualClock, UnkeyedLimiter};

use crate::common::gcra;
use crate::{ALICE, BOB, KIB, Spending, each, each_pair, keyed, keyed_within, quota, seconds};

#[test]
fn a_peek_gives_the_decision_of_the_next_check() {
    for algorithm in each("5/min") {
        let (limiter, clock) = keyed(algorithm);
        let unkeyed = UnkeyedLimiter::with_clock(algorithm, &clock);
        for cost in (0..100).map(|step| step % 7) {
            let peeks = [limiter.request(ALICE, cost).peek(), unkeyed.request(cost).peek()];
            assert_eq!(peeks, [limiter.check_n(ALICE, cost), unkeyed.check_n(cost)]);
            assert_eq!([limiter.peek(BOB), unkeyed.peek()], [limiter.check(BOB), unkeyed.check()]);
            clock.advance(seconds(7));
        }
    }
}

#[test]
fn a_peek_spends_nothing() {
    for algorithm in each("5/min") {
        let (limiter, _) = keyed(algorithm);
        limiter.spend(ALICE, 4);
        assert!((0..10).all(|_| limiter.peek(ALICE).is_allowed()));
        assert_eq!(limiter.left(ALICE), 1);
    }
}

#[test]
fn neither_a_peek_nor_a_reset_creates_the_key() {
    for algorithm in each("5/min") {
        let (limiter, _) = keyed(algorithm);
        let empty = limiter.stats();
        assert_eq!(limiter.peek(ALICE).remaining(), 4);
        limiter.reset(BOB);
        assert_eq!(limiter.stats(), empty);
    }
}

#[test]
fn a_peek_past_the_budget_is_marked_and_not_counted() {
    let (limiter, _) = keyed_within(32 * KIB, gcra("5/min", 5));
    let homeless = limiter.flood();
    let before = limiter.stats();
    assert!(limiter.peek(&homeless).is_overflow());
    assert_eq!(limiter.stats(), before);
}

#[test]
fn a_reset_makes_one_key_fresh() {
    for algorithm in each("5/min") {
        let (limiter, clock) = keyed(algorithm);
        for cost in [2, 3] {
            limiter.spend(ALICE, cost);
            limiter.spend(BOB, cost);
            clock.advance(seconds(2));
        }
        limiter.reset(ALICE);
        assert_eq!(limiter.check(ALICE), limiter.check(&3_u64));
        assert_eq!(limiter.left(BOB), 0);
    }
}

#[test]
fn a_reset_makes_an_unkeyed_limiter_fresh() {
    for algorithm in each("5/min") {
        let limiter = UnkeyedLimiter::with_clock(algorithm, ManualClock::new());
        let first = limiter.check_n(5);
        limiter.reset();
        assert_eq!(limiter.check_n(5), first);
    }
}

#[test]
fn a_reset_keeps_an_override() {
    for (plain, plan) in each_pair("5/min", "9/min") {
        let (limiter, _) = keyed(plain);
        limiter.set_override(ALICE, quota(plan), None).unwrap();
        limiter.spend(ALICE, 9);
        limiter.reset(ALICE);
        assert_eq!(limiter.left(ALICE), 9);
    }
}

#[test]
fn a_reset_just_after_an_override_ends_leaves_nothing_to_carry_over() {
    for (plain, plan) in each_pair("5/min", "9/min") {
        let (limiter, clock) = keyed(plain);
        limiter.set_override(ALICE, quota(plan), Some(seconds(1))).unwrap();
        limiter.spend(ALICE, 9);
        clock.advance(seconds(2));
        limiter.reset(ALICE);
        assert_eq!(limiter.left(ALICE), 5);
    }
}

#[test]
fn a_peek_at_the_callers_time_gives_the_decision_of_the_check_then() {
    let keyed = Limiter::with_clock(gcra("5/min", 2), CallerTime);
    let unkeyed = UnkeyedLimiter::with_clock(gcra("5/min", 2), CallerTime);
    let admitted = (0..10).map(|step| seconds(5 * step)).filter(|&now| {
        let peeks = [keyed.peek_at(ALICE, now), unkeyed.peek_at(now)];
        assert_eq!(peeks, [keyed.check_at(ALICE, now), unkeyed.check_at(now)]);
        peeks[0].is_allowed()
    });
    assert_eq!(admitted.count(), 5);
}

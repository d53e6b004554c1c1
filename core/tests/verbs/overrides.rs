//! A different quota for chosen keys.

use ratecore::{CallerTime, Denial, Limiter, NoRoom, Override};

use crate::common::{HOUR, MINUTE, NANOSECOND, SECOND, START, count_allowed, gcra, log};
use crate::{ALICE, BOB, KIB, Spending, each, each_pair, keyed, keyed_within, quota, seconds};

#[test]
fn an_override_grants_only_the_difference_and_only_to_its_key() {
    for (plain, plan) in each_pair("60/min", "70/min") {
        let (limiter, _) = keyed(plain);
        limiter.spend(ALICE, 60);
        limiter.set_override(ALICE, quota(plan), None).unwrap();
        let passes = |key| count_allowed((0..100).map(|_| limiter.check(key)));
        assert_eq!([passes(ALICE), passes(BOB)], [10, 60]);
    }
}

#[test]
fn usage_carries_through_a_second_override_and_its_removal() {
    for (plain, plan) in each_pair("5/min", "9/min") {
        let (limiter, _) = keyed(plain);
        limiter.set_override(ALICE, quota(plan), None).unwrap();
        limiter.spend(ALICE, 3);
        limiter.set_override(ALICE, quota(log("20/min")), None).unwrap();
        assert_eq!((limiter.left(ALICE), limiter.stats().overrides), (17, 1));
        assert!(limiter.remove_override(ALICE));
        assert_eq!((limiter.left(ALICE), limiter.stats().overrides), (2, 0));
        assert!(!limiter.remove_override(ALICE) && !limiter.remove_override(BOB));
    }
}

#[test]
fn an_override_ends_on_time_and_its_usage_carries_over() {
    for (plain, plan) in each_pair("5/hour", "9/hour") {
        let (limiter, clock) = keyed(plain);
        limiter.set_override(ALICE, quota(plan), Some(SECOND)).unwrap();
        limiter.spend(ALICE, 3);
        clock.set(SECOND - NANOSECOND);
        assert_eq!(limiter.left(ALICE), 6);
        clock.set(SECOND);
        assert_eq!(limiter.left(ALICE), 2);
        assert!(!limiter.remove_override(ALICE));
    }
}

#[test]
fn usage_refills_from_the_end_of_an_override_however_late_that_is_noticed() {
    let (limiter, clock) = keyed(gcra("1/s", 5));
    limiter.set_override(ALICE, quota(log("5/day")), Some(MINUTE)).unwrap();
    limiter.spend(ALICE, 5);
    clock.set(MINUTE + seconds(3));
    assert_eq!(limiter.left(ALICE), 3);
}

#[test]
fn an_unlimited_key_passes_everything_and_is_charged_nothing() {
    for algorithm in each("5/min") {
        let (limiter, _) = keyed(algorithm);
        limiter.spend(ALICE, 2);
        limiter.set_override(ALICE, Override::Unlimited, None).unwrap();
        assert_eq!(count_allowed([1, 5, u64::MAX].map(|cost| limiter.check_n(ALICE, cost))), 3);
        assert_eq!(limiter.check(ALICE).limit(), u64::MAX);
        assert!(limiter.remove_override(ALICE));
        assert_eq!(limiter.left(ALICE), 3);
    }
}

#[test]
fn a_blocked_key_is_told_when_the_block_ends_if_it_does() {
    for algorithm in each("5/min") {
        let (limiter, _) = keyed(algorithm);
        limiter.set_override(ALICE, Override::Blocked, None).unwrap();
        limiter.set_override(BOB, Override::Blocked, Some(HOUR)).unwrap();
        assert_eq!(limiter.check(ALICE).denial(), Some(Denial::Never));
        assert_eq!(limiter.check(BOB).retry_after(), Some(HOUR));
        assert_eq!(limiter.check_n(BOB, 6).denial(), Some(Denial::Never));
    }
}

#[test]
fn a_wait_that_spans_the_end_of_an_override_is_still_the_shortest() {
    let pairs = each_pair("5/min", "2/hour").chain(each_pair("5/hour", "9/min"));
    for (plain, plan) in pairs {
        let (limiter, clock) = keyed(plain);
        limiter.set_override(ALICE, quota(plan), Some(SECOND)).unwrap();
        limiter.spend(ALICE, limiter.left(ALICE));
        clock.advance(limiter.check_n(ALICE, 4).retry_after().unwrap() - NANOSECOND);
        assert!(!limiter.check_n(ALICE, 4).is_allowed());
        clock.advance(NANOSECOND);
        limiter.spend(ALICE, 4);
    }
}

#[test]
fn overrides_follow_the_callers_time() {
    let limiter = Limiter::with_clock(gcra("1/s", 1), CallerTime);
    for key in ["alice", "bob"] {
        limiter.set_override_at(key, Override::Blocked, Some(MINUTE), HOUR).unwrap();
    }
    limiter.set_override_at("carol", Override::Blocked, Some(START), START).unwrap();
    assert_eq!(limiter.check_at("alice", HOUR).retry_after(), Some(MINUTE));
    assert!(limiter.remove_override_at("alice", HOUR));
    assert!(!limiter.remove_override_at("bob", HOUR + MINUTE));
    assert!(limiter.check_at("carol", START).is_allowed());
}

#[test]
fn any_number_of_overrides_can_each_have_their_own_quota() {
    const KEYS: u64 = 200_000;
    let (limiter, _) = keyed(gcra("1/hour", 1));
    let set = |key| limiter.set_override(&key, quota(gcra("1/hour", 2 + key)), None);
    (0..KEYS).try_for_each(set).unwrap();
    assert!((0..KEYS).all(|key| limiter.check(&key).remaining() == 1 + key));
    assert_eq!(limiter.stats().overrides as u64, KEYS);
}

#[test]
fn overrides_survive_a_flood_and_can_be_set_during_one() {
    for algorithm in each("5/hour") {
        let (limiter, clock) = keyed_within(256 * KIB, algorithm);
        limiter.set_override(ALICE, quota(gcra("9/hour", 9)), None).unwrap();
        let homeless = limiter.flood();
        limiter.set_override(&homeless, Override::Unlimited, None).unwrap();
        limiter.set_override(BOB, Override::Blocked, None).unwrap();

        // Every key is idle by then, so the next flood sweeps all that it may.
        clock.advance(2 * HOUR);
        assert!(count_allowed((100..20_000_u64).map(|key| limiter.check(&key))) > 448);
        assert_eq!([ALICE, BOB, &homeless].map(|key| limiter.left(key)), [9, 0, u64::MAX]);
        assert!(limiter.stats().bytes <= 256 * KIB);
    }
}

#[test]
fn ended_overrides_make_room_in_a_budget_that_they_had_filled() {
    for budget in [64, 200, 1_000] {
        let (limiter, clock) = keyed_within(budget * KIB, gcra("5/min", 5));
        let block = |key: u64| limiter.set_override(&key, Override::Blocked, Some(MINUTE));
        let refused = (0..).find(|&key| block(key).is_err()).unwrap();
        assert!(refused >= 64, "only {refused} fit {budget} KiB");
        assert_eq!(block(refused), Err(NoRoom::Memory));
        assert!(limiter.check(&refused).is_allowed());

        clock.advance(HOUR);
        assert_eq!((refused..refused + refused / 2).try_for_each(block), Ok(()), "{budget} KiB");
    }
}

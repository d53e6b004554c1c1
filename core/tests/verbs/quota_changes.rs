//! A new quota for a whole live limiter.

use ratecore::{CallerTime, Denial, Limiter, NoRoom, Override};

use crate::common::{DAY, MINUTE, Name, START, gcra, log, refill_time, seeded, window};
use crate::{ALICE, BOB, KIB, Spending, each_pair, keyed, keyed_within, quota, seconds};

#[test]
fn raising_the_rate_keeps_what_was_spent() {
    let (limiter, _) = keyed(gcra("10/20s", 16));
    limiter.spend(ALICE, 3);
    limiter.set_quota(gcra("1000/20s", 16).into()).unwrap();
    let decision = limiter.check(ALICE);
    assert_eq!((decision.is_allowed(), decision.remaining()), (true, 12));
}

#[test]
fn lowering_the_limit_locks_a_key_out_for_one_refill_at_most() {
    for (from, to) in each_pair("2000/day", "200/day") {
        let (limiter, clock) = keyed(from);
        limiter.spend(ALICE, 300);
        limiter.set_quota(to).unwrap();

        let denied = limiter.check(ALICE);
        let wait = denied.retry_after().unwrap();
        assert_eq!(denied.remaining(), 0);
        // Only a strict window holds a permit for longer than its period.
        assert!(!wait.is_zero() && wait <= refill_time(to).max(DAY), "{denied:?}");
        clock.advance(wait);
        limiter.spend(ALICE, 1);
    }
}

#[test]
fn usage_carries_over_for_keys_of_every_length_in_every_shard() {
    let names = || (0..5_000).map(Name::of_any_length);
    // Every seventh pair still has each algorithm on both sides.
    for (from, to) in each_pair("5/min", "9/min").step_by(7) {
        let limiter = Limiter::with_options(from, CallerTime, seeded());
        let cost = |name: Name| u64::from(name.id % 5);
        assert!(names().all(|name| name.check_n_at(&limiter, cost(name), START).is_allowed()));
        limiter.set_quota_at(to, START).unwrap();
        for name in names() {
            assert_eq!(name.check_n_at(&limiter, 0, START).remaining(), 9 - cost(name));
        }
    }
}

#[test]
fn keys_that_arrive_later_get_the_new_quota() {
    for (from, to) in each_pair("5/min", "9/min") {
        let (limiter, _) = keyed(from);
        limiter.set_quota(to).unwrap();
        // Enough to split the first shard.
        for remaining in [5, 1] {
            assert!((0..1_000_u64).all(|key| limiter.check_n(&key, 4).remaining() == remaining));
        }
    }
}

#[test]
fn changing_back_and_forth_mints_nothing() {
    for (first, other) in each_pair("5/min", "9/min") {
        let (limiter, _) = keyed(first);
        limiter.spend(ALICE, 3);
        for (to, left) in [(other, 6), (log("7/min").into(), 4), (first, 2)].repeat(3) {
            limiter.set_quota(to).unwrap();
            assert_eq!(limiter.left(ALICE), left);
        }
    }
}

#[test]
fn frequent_changes_do_not_stop_the_refill() {
    let (limiter, clock) = keyed(gcra("1/min", 1));
    limiter.spend(ALICE, 1);
    for second in 1..=60 {
        assert!(!limiter.peek(ALICE).is_allowed());
        clock.set(seconds(second));
        limiter.set_quota(gcra("1/min", 1 + second % 2).into()).unwrap();
        limiter.set_quota(gcra("1/min", 1).into()).unwrap();
    }
    limiter.spend(ALICE, 1);
}

#[test]
fn permits_keep_their_age_between_windows() {
    let (limiter, clock) = keyed(log("5/min"));
    limiter.spend(ALICE, 2);
    clock.set(seconds(30));
    limiter.spend(ALICE, 3);
    limiter.set_quota(window("6/min", 60).into()).unwrap();
    for (now, left) in [(seconds(59), 1), (MINUTE, 3), (seconds(90), 6)] {
        clock.set(now);
        assert_eq!(limiter.left(ALICE), left);
    }
}

#[test]
fn a_quota_of_zero_stops_everyone() {
    for (from, to) in each_pair("5/min", "0/min") {
        let (limiter, _) = keyed(from);
        limiter.spend(ALICE, 1);
        limiter.set_quota(to).unwrap();
        assert_eq!([ALICE, BOB].map(|key| limiter.check(key).denial()), [Some(Denial::Never); 2]);
    }
}

#[test]
fn an_override_outlasts_a_change_and_ends_into_the_new_quota() {
    for (from, to) in each_pair("5/min", "9/min") {
        let (limiter, _) = keyed(from);
        limiter.spend(BOB, 2);
        limiter.set_override(ALICE, quota(log("20/min")), None).unwrap();
        limiter.set_override(BOB, Override::Blocked, None).unwrap();
        limiter.spend(ALICE, 7);
        limiter.set_quota(to).unwrap();
        assert_eq!([ALICE, BOB].map(|key| limiter.left(key)), [13, 0]);
        assert!(limiter.remove_override(ALICE) && limiter.remove_override(BOB));
        assert_eq!([ALICE, BOB].map(|key| limiter.left(key)), [2, 7]);
    }
}

#[test]
fn overflow_cells_carry_their_usage_over_too() {
    let (limiter, _) = keyed_within(32 * KIB, gcra("5/hour", 5));
    let homeless = limiter.flood();
    limiter.set_quota(gcra("7/day", 7).into()).unwrap();
    assert_eq!(limiter.left(&homeless), 2);
}

#[test]
fn a_quota_whose_counters_do_not_fit_is_refused_and_the_old_one_stays() {
    let (limiter, _) = keyed_within(32 * KIB, gcra("5/hour", 5));
    limiter.spend(ALICE, 2);
    limiter.flood();
    assert_eq!(limiter.set_quota(window("9/hour", 60).into()), Err(NoRoom::Memory));
    assert_eq!(limiter.left(ALICE), 3);
}

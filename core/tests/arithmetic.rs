//! GCRA's figures at the edges, keyed and unkeyed.

mod common;

use std::time::Duration;

use common::{HOUR, MINUTE, NANOSECOND, SECOND, YEAR, count_allowed, gcra, seeded};
use ratecore::{CallerTime, Decision, Denial, Gcra, Limiter, Rate, UnkeyedLimiter};

const START: Duration = Duration::ZERO;

/// Decides `(cost, time)` on one key, and insists that an unkeyed limiter says the same.
fn one_key(gcra: Gcra) -> impl Fn(u64, Duration) -> Decision {
    let keyed = Limiter::<String, _, _>::with_options(gcra, CallerTime, seeded());
    let unkeyed = UnkeyedLimiter::with_clock(gcra, CallerTime);
    move |cost, at| {
        let decision = keyed.check_at("alice", cost, at);
        assert_eq!(decision, unkeyed.check_at(cost, at));
        decision
    }
}

#[test]
fn a_decision_reports_the_standing_that_it_leaves() {
    let check = one_key(gcra("10/s", 5));
    let ms = Duration::from_millis;
    for (at, cost, denial, remaining, retry_after, reset_after) in [
        (0, 2, None, 3, None, 200),
        (0, 3, None, 0, None, 500),
        (30, 1, Some(Denial::Later), 0, Some(70), 470),
        (250, 4, Some(Denial::Later), 2, Some(150), 250),
        (250, 0, None, 2, None, 250),
        (250, 6, Some(Denial::Never), 2, None, 250),
        (400, 4, None, 0, None, 500),
        (9_000, 1, None, 4, None, 100),
    ] {
        let decision = check(cost, ms(at));
        assert_eq!(
            (decision.denial(), decision.remaining(), decision.limit()),
            (denial, remaining, 5),
            "cost {cost} at {at} ms"
        );
        assert_eq!(
            (decision.retry_after(), decision.reset_after()),
            (retry_after.map(ms), ms(reset_after)),
            "cost {cost} at {at} ms"
        );
    }
}

#[test]
fn idle_time_restores_the_burst_and_no_more() {
    let check = one_key(gcra("5/s", 5));
    assert_eq!(count_allowed((0..5).map(|_| check(1, START))), 5);
    assert_eq!(count_allowed((0..6).map(|_| check(1, 2 * SECOND))), 5);
}

#[test]
fn an_interval_is_not_rounded_to_whole_nanoseconds() {
    let check = one_key(gcra("600_000_000/s", 1_000_000));
    assert!(check(1_000_000, START).is_allowed());
    assert_eq!(check(0, Duration::from_millis(1)).remaining(), 600_000);
}

#[test]
fn a_burst_that_takes_centuries_to_refill_is_exact_or_refused() {
    let once_a_century = Rate::new(1, 100 * YEAR).unwrap();

    let check = one_key(Gcra::new(once_a_century, 5).unwrap());
    assert_eq!(count_allowed((0..12).map(|_| check(1, START))), 5);

    let error = Gcra::new(once_a_century, 7).unwrap_err().to_string();
    assert!(error.contains("a burst of 7"), "{error}");
}

#[test]
fn a_cost_above_the_burst_is_never_possible_and_charges_nothing() {
    let check = one_key(gcra("10/min", 10));
    assert!(check(5, START).is_allowed());
    for cost in [11, 100, u64::MAX] {
        let decision = check(cost, START);
        assert_eq!((decision.denial(), decision.retry_after()), (Some(Denial::Never), None));
    }
    assert!(check(5, START).is_allowed());
}

#[test]
fn a_zero_rate_denies_for_good() {
    let check = one_key(gcra("0/min", 10));
    for at in [START, MINUTE, YEAR] {
        let decision = check(1, at);
        assert_eq!((decision.denial(), decision.remaining()), (Some(Denial::Never), 0));
    }
}

#[test]
fn retry_after_is_the_shortest_wait() {
    for rate in ["1/s", "3/s", "7/min", "11/day", "600_000_000/s", "10_000_000_000/s"] {
        let check = one_key(gcra(rate, 100));
        let mut now = HOUR;
        assert!(check(100, now).is_allowed());
        for cost in 20..=90 {
            now += check(cost, now).retry_after().unwrap();
            assert!(!check(cost, now - NANOSECOND).is_allowed(), "{rate}, cost {cost}");
            assert!(check(cost, now).is_allowed(), "{rate}, cost {cost}");
        }
    }
}

#[test]
fn a_fractional_interval_does_not_drift() {
    let check = one_key(gcra("3/s", 2));
    let mut now = START;
    assert!(check(2, now).is_allowed());
    for _ in 0..30_000 {
        now += check(1, now).retry_after().unwrap();
        assert!(check(1, now).is_allowed());
    }
    assert_eq!(now, 10_000 * SECOND);
}

#[test]
fn a_clock_that_jumps_back_and_forth_admits_no_more_than_a_frozen_one() {
    let check = one_key(gcra("5/s", 5));
    let times = [10 * SECOND, 8 * SECOND].into_iter().cycle().take(40);
    assert_eq!(count_allowed(times.map(|at| check(1, at))), 5);
}

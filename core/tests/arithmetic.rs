//! Figures at the edges, keyed and unkeyed: GCRA's, and those that every algorithm shares.

mod common;

use std::time::Duration;

use common::Answer::{Never, Pass, Wait};
use common::{
    HOUR, MINUTE, NANOSECOND, SECOND, START, YEAR, assert_timeline, count_allowed, every_algorithm,
    gcra, one_key,
};
use ratecore::{Denial, Gcra, Rate};

#[test]
fn a_decision_reports_the_standing_that_it_leaves() {
    assert_timeline(
        gcra("10/s", 5),
        &[
            (0, 2, Pass, 3, 200),
            (0, 3, Pass, 0, 500),
            (30, 1, Wait(70), 0, 470),
            (250, 4, Wait(150), 2, 250),
            (250, 0, Pass, 2, 250),
            (250, 6, Never, 2, 250),
            (400, 4, Pass, 0, 500),
            (9_000, 1, Pass, 4, 100),
        ],
    );
}

#[test]
fn idle_time_restores_the_limit_and_no_more() {
    for algorithm in every_algorithm("5/s") {
        let check = one_key(algorithm);
        assert_eq!(count_allowed((0..5).map(|_| check(1, START))), 5, "{algorithm:?}");
        assert_eq!(count_allowed((0..6).map(|_| check(1, 2 * SECOND))), 5, "{algorithm:?}");
    }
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
fn a_cost_above_the_limit_is_never_possible_and_charges_nothing() {
    for algorithm in every_algorithm("10/min") {
        let check = one_key(algorithm);
        assert!(check(5, START).is_allowed(), "{algorithm:?}");
        for cost in [11, 100, u64::MAX] {
            let decision = check(cost, START);
            assert_eq!(
                (decision.denial(), decision.retry_after()),
                (Some(Denial::Never), None),
                "{algorithm:?}"
            );
        }
        assert!(check(5, START).is_allowed(), "{algorithm:?}");
    }
}

#[test]
fn a_zero_rate_denies_for_good() {
    for algorithm in every_algorithm("0/min").into_iter().chain([gcra("0/min", 10).into()]) {
        let check = one_key(algorithm);
        for at in [START, MINUTE, YEAR] {
            let decision = check(1, at);
            assert_eq!(
                (decision.denial(), decision.remaining()),
                (Some(Denial::Never), 0),
                "{algorithm:?}"
            );
        }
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
    for algorithm in every_algorithm("5/s") {
        let check = one_key(algorithm);
        let times = [10 * SECOND, 8 * SECOND].into_iter().cycle().take(40);
        assert_eq!(count_allowed(times.map(|at| check(1, at))), 5, "{algorithm:?}");
    }
}

//! When permits return to the token bucket, the windows and the log.

mod common;

use std::time::Duration;

use common::Answer::{Never, Pass, Wait};
use common::{
    DAY, HOUR, MINUTE, NANOSECOND, SECOND, START, assert_timeline, count_allowed, log, one_key,
    rate, window,
};
use ratecore::{AnyAlgorithm, FixedWindow, SlidingWindow, TokenBucket};

#[test]
fn a_token_bucket_refills_in_steps() {
    assert_timeline(
        TokenBucket::new(rate("2/s"), 5).unwrap(),
        &[
            (400, 5, Pass, 0, 2_600),
            (999, 1, Wait(1), 0, 2_001),
            (1_000, 3, Wait(1_000), 2, 2_000),
            (1_000, 6, Never, 2, 2_000),
            (2_500, 3, Pass, 1, 1_500),
            (60_000, 0, Pass, 5, 0),
        ],
    );
}

#[test]
fn a_smooth_token_bucket_refills_a_permit_at_a_time() {
    assert_timeline(
        TokenBucket::smooth(rate("2/s"), 5).unwrap(),
        &[(400, 5, Pass, 0, 2_500), (899, 1, Wait(1), 0, 2_001), (900, 1, Pass, 0, 2_500)],
    );
}

#[test]
fn an_idle_token_bucket_holds_only_its_burst() {
    let check = one_key(TokenBucket::new(rate("10/5s"), 10).unwrap());
    assert!(check(1, START).is_allowed());
    assert_eq!(count_allowed((0..20).map(|call| check(1, MINUTE + call * SECOND / 200))), 10);
}

#[test]
fn a_fixed_window_waits_only_for_its_end() {
    assert_timeline(
        FixedWindow::new(rate("10/min")).unwrap(),
        &[
            (0, 10, Pass, 0, 60_000),
            (45_000, 1, Wait(15_000), 0, 15_000),
            (119_999, 10, Pass, 0, 1),
            (120_000, 10, Pass, 0, 60_000),
        ],
    );
}

#[test]
fn a_sliding_window_returns_each_segment_a_period_after_its_start() {
    // In one word, summarised by one, and too wide even for that.
    for unit in [1, 1_000, u64::MAX / 5] {
        assert_timeline(
            window(&format!("{}/min", 5 * unit), 4),
            &[
                (14_000, 2 * unit, Pass, 3 * unit, 46_000),
                (15_000, unit, Pass, 2 * unit, 60_000),
                (50_000, 2 * unit, Pass, 0, 55_000),
                (50_000, 2 * unit, Wait(10_000), 0, 55_000),
                (50_000, 2 * unit + 1, Wait(25_000), 0, 55_000),
                (60_000, 4 * unit, Wait(45_000), 2 * unit, 45_000),
                (60_000, 2 * unit, Pass, 0, 60_000),
            ],
        );
    }
}

#[test]
fn a_strict_window_holds_permits_for_one_more_segment() {
    assert_timeline(
        SlidingWindow::strict(rate("5/min"), 4).unwrap(),
        &[
            (14_000, 5, Pass, 0, 61_000),
            (60_000, 1, Wait(15_000), 0, 15_000),
            (75_000, 5, Pass, 0, 75_000),
        ],
    );
}

#[test]
fn uneven_segments_add_up_to_the_period() {
    let check = one_key(window("1/s", 60));
    assert_eq!(count_allowed((0..1_000).map(|second| check(1, second * SECOND))), 1_000);
}

#[test]
fn an_uneven_segment_starts_at_the_next_whole_nanosecond() {
    let check = one_key(window("1/s", 3));
    assert!(check(1, SECOND / 2).is_allowed());
    let returns = Duration::new(1, 333_333_334);
    assert_eq!(check(1, returns - NANOSECOND).retry_after(), Some(NANOSECOND));
    assert!(check(1, returns).is_allowed());
}

#[test]
fn a_log_counts_each_permit_for_exactly_one_period() {
    assert_timeline(
        log("5/min"),
        &[
            (1_234, 2, Pass, 3, 60_000),
            (20_000, 3, Pass, 0, 60_000),
            (61_233, 1, Wait(1), 0, 18_767),
            (61_234, 3, Wait(18_766), 2, 18_766),
            (61_234, 2, Pass, 0, 60_000),
        ],
    );
}

#[test]
fn an_offset_turns_a_daily_budget_at_midnight_utc() {
    // 2024-02-29 at 21:30 UTC.
    let since_epoch = Duration::from_secs(1_709_242_200);
    let (daily, midnight) = (rate("1000/day"), 2 * HOUR + 30 * MINUTE);
    let algorithms: [AnyAlgorithm; 3] = [
        FixedWindow::new(daily).unwrap().with_offset(since_epoch).into(),
        TokenBucket::new(daily, 1_000).unwrap().with_offset(since_epoch).into(),
        SlidingWindow::new(daily, 1).unwrap().with_offset(since_epoch).into(),
    ];
    for algorithm in algorithms {
        let check = one_key(algorithm);
        assert_eq!(check(1_000, START).reset_after(), midnight);
        assert_eq!(check(1, midnight - NANOSECOND).retry_after(), Some(NANOSECOND));
        assert!(check(1_000, midnight).is_allowed());
        assert_eq!(check(1, midnight).retry_after(), Some(DAY));
    }
}

#[test]
fn a_later_offset_replaces_an_earlier_one() {
    let hourly = FixedWindow::new(rate("1/hour")).unwrap();
    assert_eq!(hourly.with_offset(Duration::MAX).with_offset(MINUTE), hourly.with_offset(MINUTE));
}

//! The largest and smallest quotas, over the longest times.

mod common;

use std::time::Duration;

use common::{
    DAY, NANOSECOND, SECOND, START, YEAR, count_allowed, every_algorithm, gcra, log, one_key, rate,
    window,
};
use ratecore::{Algorithm, AnyAlgorithm, FixedWindow, SlidingLog, SlidingWindow, TokenBucket};

#[test]
fn buckets_keep_their_rate_for_fifty_years() {
    for text in ["1/365days", "11/day", "7/s", "999_999_999/s", "10_000_000_000/s"] {
        let (rate, count) = (rate(text), rate(text).count());
        let buckets: [AnyAlgorithm; 2] =
            [gcra(text, 2 * count).into(), TokenBucket::new(rate, 2 * count).unwrap().into()];
        for check in buckets.map(one_key) {
            for start in [START, 50 * 365 * DAY - rate.period()] {
                assert_eq!(check(2 * count, start).remaining(), 0, "{text}");
                assert_eq!(check(count, start).retry_after(), Some(rate.period()), "{text}");
                assert!(check(count, start + rate.period()).is_allowed(), "{text}");
            }
        }
    }
}

#[test]
fn fifty_years_of_refills_add_up_without_drift() {
    for per_second in [3, 600_000_000, 1_000_000_001] {
        let (text, total) = (format!("{per_second}/s"), per_second * 50 * YEAR.as_secs());
        let buckets: [AnyAlgorithm; 2] = [
            gcra(&text, total + 1).into(),
            TokenBucket::new(rate(&text), total + 1).unwrap().into(),
        ];
        for check in buckets.map(one_key) {
            assert!(check(total + 1, START).is_allowed());
            assert_eq!(check(total, 50 * YEAR - NANOSECOND).retry_after(), Some(NANOSECOND));
            assert_eq!(check(0, 50 * YEAR).remaining(), total, "{text}");
        }
    }
}

#[test]
fn costs_can_be_bytes() {
    let terabyte = 1 << 40;
    let text = format!("{terabyte}/day");
    let algorithms: [AnyAlgorithm; 4] = [
        gcra(&text, terabyte).into(),
        TokenBucket::new(rate(&text), terabyte).unwrap().into(),
        FixedWindow::new(rate(&text)).unwrap().into(),
        window(&text, 24).into(),
    ];
    for check in algorithms.map(one_key) {
        assert_eq!(check(terabyte - 1, START).remaining(), 1);
        assert!(!check(2, START).is_allowed());
        assert!(check(terabyte, DAY).is_allowed());
    }
}

#[test]
fn a_window_takes_any_limit_in_any_number_of_segments() {
    for limit in [1, 1_000_000, u64::MAX] {
        for segments in 1..=SlidingWindow::MAX_SEGMENTS {
            let check = one_key(window(&format!("{limit}/s"), segments));
            for start in [START, 50 * YEAR - SECOND] {
                assert!(check(limit, start).is_allowed(), "{limit} in {segments}");
                assert_eq!(check(1, start).retry_after(), Some(SECOND), "{limit} in {segments}");
            }
        }
    }
}

#[test]
fn the_longest_log_remembers_every_admission() {
    let limit = SlidingLog::MAX_LIMIT;
    let check = one_key(log(&format!("{limit}/s")));
    for start in [START, SECOND, 2 * SECOND] {
        let times = (0..limit).map(|call| start + Duration::from_micros(call));
        let exact = times.map(|at| check(1, at)).filter(|decision| !decision.is_overflow());
        assert_eq!(count_allowed(exact), limit);
        let wait = check(1_001, start + SECOND - NANOSECOND).retry_after();
        assert_eq!(wait, Some(Duration::from_micros(1_000) + NANOSECOND));
    }
}

/// A segment number that wrapped would make one of these idle times look like none.
#[test]
fn a_key_comes_back_fresh_after_any_idle_time() {
    let idle_times = (1..=40).map(|bits| Duration::from_millis(1 << bits));
    for idle in idle_times.chain([50 * YEAR, Duration::MAX]) {
        for algorithm in every_algorithm("3/ms") {
            let check = one_key(algorithm);
            assert!(check(algorithm.limit(), START).is_allowed());
            assert_eq!(count_allowed((0..5).map(|_| check(1, idle))), 3, "{idle:?}, {algorithm:?}");
        }
    }
}

#[test]
fn the_end_of_time_does_not_wrap_round() {
    for algorithm in every_algorithm("3/s") {
        let check = one_key(algorithm);
        let allowed_at = |time| count_allowed((0..5).map(|_| check(1, time)));
        let allowed = [Duration::MAX, Duration::MAX, SECOND].map(allowed_at);
        assert_eq!(allowed, [3, 0, 0], "{algorithm:?}");
    }
}

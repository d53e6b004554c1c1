//! A quota that cannot be enforced is refused when built, in words that name the value.

use std::fmt::Debug;

use ratecore_algorithms::{
    ConfigError, FixedWindow, Gcra, Rate, SlidingLog, SlidingWindow, TokenBucket,
};

use crate::rate;

#[track_caller]
fn assert_refused(outcome: Result<impl Debug, ConfigError>, words: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

/// Every bucket refuses this quota.
#[track_caller]
fn assert_buckets_refuse(rate: Rate, burst: u64, words: &str) {
    assert_refused(Gcra::new(rate, burst), words);
    assert_refused(TokenBucket::new(rate, burst), words);
    assert_refused(TokenBucket::smooth(rate, burst), words);
}

#[test]
fn a_burst_of_zero_is_refused() {
    assert_buckets_refuse(rate("5/min"), 0, "a burst of 0 at 5/min");
}

#[test]
fn a_burst_too_large_to_count_is_refused() {
    assert_buckets_refuse(rate("5/min"), u64::MAX, "a burst of 18446744073709551615 at 5/min");
}

#[test]
fn a_rate_too_fast_to_count_for_fifty_years_is_refused() {
    for count in [12_000_000_000, u64::MAX] {
        let (rate, words) = (Rate::per_second(count), format!("50 years at {count}/s"));
        assert_buckets_refuse(rate, count, &words);
        assert_refused(FixedWindow::new(rate), &words);
    }
}

#[test]
fn a_period_too_long_to_count_is_refused() {
    let (rate, words) = (rate("1/200_000days"), "1/200000day");
    assert_buckets_refuse(rate, 1, words);
    assert_refused(FixedWindow::new(rate), words);
    assert_refused(SlidingWindow::new(rate, 4), words);
    assert_refused(SlidingLog::new(rate), words);
}

#[test]
fn a_window_has_from_1_to_128_segments() {
    for build in [SlidingWindow::new, SlidingWindow::strict] {
        for segments in [0, 129, u32::MAX] {
            let words = format!("{segments} segments; use 1 to 128");
            assert_refused(build(rate("5/min"), segments), &words);
        }
    }
}

#[test]
fn a_segment_is_at_least_a_nanosecond() {
    for build in [SlidingWindow::new, SlidingWindow::strict] {
        assert!(build(rate("5/100ns"), 100).is_ok());
        assert_refused(build(rate("5/100ns"), 101), "101 segments of 5/100ns");
    }
}

#[test]
fn a_log_that_is_too_long_points_to_the_strict_window() {
    assert!(SlidingLog::new(Rate::per_hour(SlidingLog::MAX_LIMIT)).is_ok());
    let rate = Rate::per_hour(SlidingLog::MAX_LIMIT + 1);
    for words in ["up to 65535", "65536/h", "strict sliding window"] {
        assert_refused(SlidingLog::new(rate), words);
    }
    assert!(SlidingWindow::strict(rate, SlidingWindow::MAX_SEGMENTS).is_ok());
}

#[test]
fn unwrapping_a_refusal_shows_its_message() {
    let error = Gcra::new(rate("5/min"), 0).unwrap_err();
    assert_eq!(format!("{error:?}"), format!("ConfigError({error})"));
}

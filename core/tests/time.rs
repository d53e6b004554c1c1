//! Where a limiter's time comes from, and what happens when it misbehaves.

mod common;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use common::{HOUR, MINUTE, NANOSECOND, SECOND, SHARD_KEYS, count_allowed, gcra, log, seeded};
use ratecore::{CallerTime, Limiter, ManualClock, UnkeyedLimiter};

#[test]
fn one_manual_clock_drives_several_limiters() {
    let clock = Arc::new(ManualClock::new());
    let keyed = Limiter::with_clock(gcra("1/min", 1), Arc::clone(&clock));
    let unkeyed = UnkeyedLimiter::with_clock(gcra("1/min", 1), &*clock);
    let waits = || [keyed.check("alice"), unkeyed.check()].map(|decision| decision.retry_after());

    assert_eq!(waits(), [None; 2]);
    clock.advance(45 * SECOND);
    assert_eq!(waits(), [Some(15 * SECOND); 2]);
    clock.set(MINUTE - NANOSECOND);
    assert_eq!(waits(), [Some(NANOSECOND); 2]);
    clock.advance(NANOSECOND);
    assert_eq!(waits(), [None; 2]);
}

#[test]
fn the_system_clock_keeps_pace_with_real_time() {
    let limiter = Limiter::new(gcra("1/hour", 1));
    let outer = Instant::now();
    assert!(limiter.check("alice").is_allowed());
    let inner = Instant::now();
    while inner.elapsed() < Duration::from_millis(5) {}
    let at_least = inner.elapsed();
    let measured = HOUR - limiter.check("alice").retry_after().unwrap();
    let at_most = outer.elapsed();

    // A tenth either way leaves room for the calibration of a cycle counter.
    let expected = at_least * 9 / 10..at_most * 11 / 10;
    assert!(expected.contains(&measured), "{measured:?} is outside {expected:?}");
}

#[test]
fn a_clock_that_steps_back_restores_nothing() {
    let clock = ManualClock::new();
    let limiter = Limiter::with_options(gcra("1/min", 3), &clock, seeded());
    let allowed_at = |time| {
        clock.set(time);
        count_allowed((0..5).map(|_| limiter.check("alice")))
    };
    assert_eq!([HOUR, MINUTE, HOUR, HOUR + MINUTE].map(allowed_at), [3, 0, 0, 1]);
}

#[test]
fn a_late_sweep_gives_an_earlier_call_nothing() {
    for spent in [1, SHARD_KEYS, 20 * SHARD_KEYS] {
        let limiter = Limiter::with_options(gcra("1/min", 1), CallerTime, seeded());
        let allowed_at =
            |keys: Range<u64>, time| count_allowed(keys.map(|key| limiter.check_at(&key, time)));
        assert_eq!(allowed_at(0..spent, Duration::ZERO), spent);

        // Enough new keys to sweep every shard, and then to split it.
        assert_eq!(allowed_at(spent..spent + 50_000, HOUR), 50_000);
        assert_eq!(limiter.stats().keys, 50_000, "the first keys are forgotten");

        assert_eq!(allowed_at(0..spent, 30 * SECOND), 0);
        assert_eq!(allowed_at(0..spent, HOUR), spent);
    }
}

#[test]
fn a_sweep_keeps_a_key_until_its_last_nanosecond() {
    let limiter = Limiter::with_options(gcra("1/min", 1), CallerTime, seeded());
    assert!(limiter.check_at(&0_u64, Duration::ZERO).is_allowed());

    let almost = MINUTE - NANOSECOND;
    assert_eq!(count_allowed((1..=50_000_u64).map(|key| limiter.check_at(&key, almost))), 50_000);
    assert_eq!(limiter.check_at(&0_u64, almost).retry_after(), Some(NANOSECOND));
}

#[test]
fn an_earlier_time_gains_nothing_from_a_neighbour_turning_a_shared_cell() {
    const LOG_SHARD_KEYS: u64 = 210;
    let options = seeded().memory_budget(32 << 10).unwrap();
    let limiter = Limiter::with_options(log("1000/min"), CallerTime, options);
    // This budget has one shard. Keys that stay live fill it, so that all others are on its cells.
    for filler in 1_000..1_000 + LOG_SHARD_KEYS {
        assert!(!limiter.check_at(&filler, HOUR).is_overflow());
    }
    let first = limiter.check_n_at(&0_u64, 1_000, Duration::ZERO);
    assert!(first.is_allowed() && first.is_overflow());
    for neighbour in 1..500_u64 {
        assert!(limiter.check_at(&neighbour, Duration::from_secs(60)).is_overflow());
    }
    let early = limiter.check_at(&0_u64, Duration::from_secs(56));
    assert_eq!(early.retry_after(), Some(Duration::from_secs(4)));
}

//! What each set of features offers, used as firmware would. CI runs this without `std`.

#![no_std]

use core::future::ready;
use core::pin::pin;
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use ratecore::{
    Algorithm, ConfigError, Decision, FixedWindow, Gcra, ManualClock, Rate, SlidingWindow,
    TokenBucket, UnkeyedLimiter, check_all,
};

const LIMIT: u64 = 128;
const RATE: Rate = Rate::per_minute(LIMIT);

fn assert_spends_and_refills(clock: &ManualClock, check_n: impl Fn(u64) -> Decision) {
    for _ in 0..3 {
        assert_eq!(check_n(LIMIT - 1).remaining(), 1);
        assert!(check_n(1).is_allowed());
        clock.advance(check_n(LIMIT).retry_after().unwrap() - Duration::from_nanos(1));
        assert!(!check_n(LIMIT).is_allowed());
        clock.advance(Duration::from_nanos(1));
    }
}

fn assert_has_every_unkeyed_verb(algorithm: impl Algorithm) {
    let clock = ManualClock::new();
    let [one, other] = [(); 2].map(|()| UnkeyedLimiter::with_clock(algorithm, &clock));
    assert_eq!(one.peek().remaining(), LIMIT - 1);

    let (_, receipt) = one.request(LIMIT).check_refundable();
    let both = || check_all((other.request(LIMIT), one.request(1))).decision.is_allowed();
    assert!(!both());
    assert!(one.refund(receipt.unwrap()));
    assert!(both());

    one.reset();
    assert!(one.check_n(LIMIT).is_allowed());

    let sleep = |duration| {
        clock.advance(duration);
        ready(())
    };
    let waiting = pin!(other.request(LIMIT).wait_async(None, sleep));
    let decision = waiting.poll(&mut Context::from_waker(Waker::noop()));
    assert_eq!(decision.map(|decision| decision.is_allowed()), Poll::Ready(true));
    assert!(!other.check().is_allowed());
}

fn assert_limits(algorithm: impl Algorithm) {
    assert_has_every_unkeyed_verb(algorithm);

    let clock = ManualClock::new();
    let unkeyed = UnkeyedLimiter::with_clock(algorithm, &clock);
    assert_spends_and_refills(&clock, |cost| unkeyed.check_n(cost));

    #[cfg(feature = "alloc")]
    {
        let options = ratecore::Options::with_seed([7; 32]);
        let keyed = ratecore::Limiter::with_options(algorithm, &clock, options);
        // Enough keys to fill a shard.
        for key in 0..1_000_u64 {
            assert_spends_and_refills(&clock, |cost| keyed.check_n(&key, cost));
        }
    }
}

#[test]
fn the_buckets_and_windows_need_no_feature() -> Result<(), ConfigError> {
    assert_limits(Gcra::new(RATE, LIMIT)?);
    assert_limits(TokenBucket::new(RATE, LIMIT)?);
    assert_limits(TokenBucket::smooth(RATE, LIMIT)?);
    assert_limits(FixedWindow::new(RATE)?);
    for segments in [2, SlidingWindow::MAX_SEGMENTS] {
        assert_limits(SlidingWindow::new(RATE, segments)?);
        assert_limits(SlidingWindow::strict(RATE, segments)?);
    }
    Ok(())
}

#[cfg(feature = "alloc")]
#[test]
fn the_log_and_a_choice_at_run_time_need_only_alloc() -> Result<(), ConfigError> {
    let log = ratecore::SlidingLog::new(RATE)?;
    assert_limits(log);
    assert_limits(ratecore::AnyAlgorithm::from(log));
    Ok(())
}

/// Without `alloc`, this fills every lot that the limiter holds inline.
#[test]
fn the_widest_window_is_exact_with_permits_in_every_segment() -> Result<(), ConfigError> {
    let segments = SlidingWindow::MAX_SEGMENTS;
    let outstanding = u64::from(segments) + 1;
    let window = SlidingWindow::strict(Rate::per_minute(outstanding), segments)?;
    let (clock, segment) = (ManualClock::new(), Duration::from_secs(60) / segments);
    let limiter = UnkeyedLimiter::with_clock(window, &clock);

    let heap = allocation_counter::measure(|| {
        for spent in 1..=3 * outstanding {
            let left = outstanding.saturating_sub(spent);
            assert_eq!(limiter.check(), Decision::new(outstanding, left, segment * (segments + 1)));
            clock.advance(segment);
        }
    });
    assert!(cfg!(feature = "alloc") || heap.count_total == 0, "{heap:?}");
    Ok(())
}

//! What each set of features offers, used as firmware would. CI runs this without `std`.

#![no_std]

use core::future::{pending, ready};
use core::pin::pin;
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use ratecore::{
    Algorithm, Clock, ConfigError, Decision, FixedWindow, Gcra, ManualClock, Rate, SlidingWindow,
    TokenBucket, UnkeyedLimiter, check_all, wait_all_async,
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

/// Polls by hand, with timers that never fire: after the first, each waiter goes on only because
/// the one before it has left.
fn assert_queues(algorithm: impl Algorithm) {
    let (clock, context) = (ManualClock::new(), &mut Context::from_waker(Waker::noop()));
    let [one, other] = [(); 2].map(|()| UnkeyedLimiter::with_clock(algorithm, &clock));
    let never = |_| pending::<()>();
    assert!(one.check_n(LIMIT).is_allowed());

    let mut first = pin!(one.request(1).wait_async(None, never));
    let mut last = pin!(one.request(2).wait_async(None, never));
    let mut both = pin!(wait_all_async((one.request(3), other.request(1)), None, never));
    {
        let cancelled = pin!(one.request(LIMIT).wait_async(None, never));
        assert!(first.as_mut().poll(context).is_pending() && cancelled.poll(context).is_pending());
        assert!(both.as_mut().poll(context).is_pending());
        assert!(last.as_mut().poll(context).is_pending());
    }
    one.reset();
    assert!(!one.check().is_allowed());
    assert!(last.as_mut().poll(context).is_pending());
    assert_eq!(first.poll(context).map(|it| it.remaining()), Poll::Ready(LIMIT - 1));
    assert_eq!(both.poll(context).map(|it| it.decision.remaining()), Poll::Ready(LIMIT - 4));
    assert_eq!(last.poll(context).map(|it| it.remaining()), Poll::Ready(LIMIT - 6));
    assert!(one.check().is_allowed());

    let sleep = |duration| {
        clock.advance(duration);
        ready(())
    };
    let large = pin!(other.request(3 * LIMIT).wait_in_instalments_async(None, sleep));
    assert_eq!(large.poll(context).map(|it| it.is_allowed()), Poll::Ready(true));
    assert!(Duration::from_nanos(clock.now()) > 2 * RATE.period());
}

fn assert_limits(algorithm: impl Algorithm) {
    assert_has_every_unkeyed_verb(algorithm);
    assert_queues(algorithm);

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

#[cfg(not(feature = "alloc"))]
#[test]
fn without_an_allocator_a_queue_holds_sixteen() -> Result<(), ConfigError> {
    let limiter = UnkeyedLimiter::with_clock(Gcra::new(RATE, 1)?, ManualClock::new());
    let context = &mut Context::from_waker(Waker::noop());
    let join = || limiter.request(1).wait_async(None, |_| pending::<()>());
    assert!(limiter.check().is_allowed());

    let heap = allocation_counter::measure(|| {
        // Each waiter is pinned in a frame of its own.
        fn fill<F: Future<Output = Decision>>(
            join: impl Fn() -> F,
            context: &mut Context,
        ) -> usize {
            let mut waiter = pin!(join());
            let Poll::Ready(refusal) = waiter.as_mut().poll(context) else {
                return 1 + fill(join, context);
            };
            assert_eq!(refusal.denial(), Some(ratecore::Denial::QueueFull));
            0
        }
        assert_eq!([fill(join, context), fill(join, context)], [ratecore::MAX_WAITERS; 2]);
    });
    assert_eq!((heap.count_total, ratecore::MAX_WAITERS), (0, 16));
    Ok(())
}

//! Threads that block, on the real clock. A lost wake-up would leave one asleep for an hour.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Instant;

use ratecore::{
    Clock, InFlight, InFlightLimiter, Limiter, ManualClock, Override, UnkeyedLimiter, wait_all,
    wait_all_async,
};

use crate::common::{SECOND, count_allowed, every_algorithm, gcra, log, race, refill_time, seeded};
use crate::subject::ALICE;
use crate::{ms, seconds};

#[test]
fn blocked_threads_all_pass_and_none_early() {
    for algorithm in every_algorithm("10/10ms") {
        let start = Instant::now();
        let (keyed, unkeyed) = (Limiter::new(algorithm), UnkeyedLimiter::new(algorithm));
        let served = race(6, |thread| {
            count_allowed((0..15).map(|_| match thread {
                0 | 1 => keyed.request(ALICE, 1).wait(None),
                2 => unkeyed.request(2).wait_in_instalments(None),
                _ => wait_all((unkeyed.request(1), keyed.request(ALICE, 1)), None).decision,
            }))
        });
        assert_eq!(served, 90);
        // Each limit has given 75 permits, of which it had 10 to begin with.
        assert!(start.elapsed() >= ms(64), "{algorithm:?}");
    }
}

#[test]
fn a_change_unparks_a_blocked_thread() {
    for algorithm in every_algorithm("1/h") {
        let limiter = Limiter::new(algorithm);
        for change in 0..4 {
            limiter.reset(ALICE);
            let (_, receipt) = limiter.request(ALICE, 1).check_refundable();
            let alone = limiter.peek(ALICE).retry_after();
            thread::scope(|scope| {
                let waiter = scope.spawn(|| limiter.request(ALICE, 1).wait(None));
                while limiter.peek(ALICE).retry_after() <= alone {
                    thread::yield_now();
                }
                match change {
                    0 => limiter.reset(ALICE),
                    1 => limiter.set_override(ALICE, Override::Unlimited, None).unwrap(),
                    2 => limiter.set_quota(gcra("1000/s", 1).into()).unwrap(),
                    _ => {
                        limiter.refund(receipt.unwrap());
                    }
                }
                assert!(waiter.join().unwrap().is_allowed());
            });
            limiter.remove_override(ALICE);
            limiter.set_quota(algorithm).unwrap();
        }
    }
}

#[test]
fn threads_never_hold_more_than_the_limit_and_leak_nothing() {
    let (places, held) = (InFlightLimiter::new(InFlight::new(2).unwrap()), AtomicU64::new(0));
    race(5, |thread| {
        for round in 0..2_000 {
            let timeout = (thread == 0).then_some(ms(round % 2));
            let Ok(_permit) = places.request(ALICE, 1).wait(timeout) else { continue };
            assert!(held.fetch_add(1, SeqCst) < 2);
            if round % 64 == 0 {
                places.set_limit(InFlight::new(1 + round / 64 % 2).unwrap()).unwrap();
                thread::yield_now();
            }
            held.fetch_sub(1, SeqCst);
        }
        0
    });
    let _all = places.request(ALICE, 2).acquire().unwrap();
    let start = Instant::now();
    assert!(places.request(ALICE, 1).wait(Some(ms(20))).is_err());
    assert!((ms(19)..seconds(10)).contains(&start.elapsed()));
}

#[test]
fn a_blocking_wait_sleeps_on_the_limiters_clock() {
    for algorithm in every_algorithm("1/min") {
        let clock = ManualClock::new();
        let limiter = Limiter::with_options(algorithm, &clock, seeded());
        assert!(limiter.check(ALICE).is_allowed());
        assert!(!limiter.request(ALICE, 1).wait(Some(SECOND)).is_allowed());
        assert_eq!(clock.now(), 0);
        assert!(limiter.request(ALICE, 1).wait(None).is_allowed());
        assert_eq!(u128::from(clock.now()), refill_time(algorithm).as_nanos());
    }
}

#[test]
fn every_kind_of_wait_can_be_spawned() {
    fn spawn(_: impl Future + Send + 'static) {}

    let (keyed, unkeyed) =
        (Arc::new(Limiter::new(log("1/s"))), UnkeyedLimiter::new(gcra("1/s", 1)));
    let (places, key) = (InFlightLimiter::new(InFlight::new(1).unwrap()), String::from("alice"));
    spawn(async move {
        let (key, sleep) = (key.as_str(), |_| ready(()));
        let (_, receipt) = keyed.request(key, 1).check_refundable();
        let _ = keyed.request(key, 1).wait_async(None, sleep).await;
        let _ = unkeyed.request(1).wait_async(None, sleep).await;
        let _ = keyed.request(key, 9).wait_in_instalments_async(None, sleep).await;
        let _permit = places.request(key, 1).wait_async(None, sleep).await;
        let mut place = places.request(key, 1);
        let requests = (vec![keyed.request(key, 1)], Some(unkeyed.request(1)), &mut place);
        let _ = wait_all_async(requests, None, sleep).await;
        receipt.map(|receipt| keyed.refund(receipt))
    });
}

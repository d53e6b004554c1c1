//! A waiter takes or gives up its place while a check spends.

use std::cell::Cell;
use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use ratecore_loom_tests::{Keyed, LIMIT, LaggingClock, PERIOD, explore, gcra, keyed_on, race};

const KEY: u64 = 1;
const INTERVAL: Duration = Duration::from_secs(PERIOD.as_secs() / LIMIT);

type Clocked = Keyed<u64, LaggingClock>;

/// A key with one permit left.
fn nearly_spent() -> Arc<Clocked> {
    let limiter = keyed_on(gcra(), LaggingClock::default());
    assert!(limiter.check_n(&KEY, LIMIT - 1).is_allowed());
    limiter
}

/// Queues for two permits and then cancels. Returns its own wait, and that of a request behind it.
fn queue_and_cancel(limiter: &Clocked) -> (Duration, Duration) {
    let slept = Cell::new(Duration::ZERO);
    let sleep = |duration| {
        slept.set(duration);
        pending::<()>()
    };
    let mut waiter = pin!(limiter.request(&KEY, 2).wait_async(None, sleep));
    assert!(waiter.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    (slept.get(), limiter.peek(&KEY).retry_after().unwrap())
}

#[test]
fn a_permit_goes_to_a_waiter_or_a_check_and_never_both() {
    let results = explore(|| {
        let limiter = nearly_spent();

        let ((wait, next_wait), decision) = race(&limiter, queue_and_cancel, |l| l.check(&KEY));

        assert_eq!(next_wait, wait + INTERVAL);
        assert_eq!(limiter.check_n(&KEY, 0).remaining(), u64::from(!decision.is_allowed()));
        (wait, decision.is_allowed())
    });
    // The check comes while the waiter is queued, after it has left, or before it.
    assert_eq!(
        Vec::from_iter(results),
        [(INTERVAL, false), (INTERVAL, true), (2 * INTERVAL, true)]
    );
}

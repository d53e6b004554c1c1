//! Waiting for permits, on a manual clock and with futures that are polled by hand.

use std::cell::RefCell;
use std::future::{poll_fn, ready};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use ratecore::{
    AnyAlgorithm, Clock, ClockedTarget, Decision, Denial, Limiter, ManualClock, Override, Request,
    TokenBucket, UnkeyedLimiter,
};

use crate::common::{HOUR, MINUTE, NANOSECOND, SECOND, gcra, log, rate, refill_time, window};
use crate::{ALICE, Keyed, Spending, each, fixed, keyed, quota, seconds};

/// A request that is waiting, on a timer that follows a manual clock.
struct Waiter<'a> {
    future: Pin<Box<dyn Future<Output = Decision> + 'a>>,
    sleeps: Rc<RefCell<Vec<Duration>>>,
}

impl<'a> Waiter<'a> {
    fn new(
        request: Request<'a, impl ClockedTarget<'a> + 'a>,
        timeout: Option<Duration>,
        clock: &'a ManualClock,
    ) -> Self {
        let sleeps = Rc::new(RefCell::new(Vec::new()));
        let noted = Rc::clone(&sleeps);
        let sleep = move |duration| {
            noted.borrow_mut().push(duration);
            let end = now(clock) + duration;
            poll_fn(move |_| if now(clock) < end { Poll::Pending } else { Poll::Ready(()) })
        };
        Self { future: Box::pin(request.wait_async(timeout, sleep)), sleeps }
    }

    fn poll(&mut self) -> Poll<Decision> {
        self.future.as_mut().poll(&mut Context::from_waker(Waker::noop()))
    }

    fn is_admitted(&mut self) -> bool {
        matches!(self.poll(), Poll::Ready(decision) if decision.is_allowed())
    }
}

fn now(clock: &ManualClock) -> Duration {
    Duration::from_nanos(clock.now())
}

/// A key that has just spent everything.
struct Queue {
    limiter: Keyed,
    clock: Arc<ManualClock>,
}

impl Queue {
    fn new(algorithm: impl Into<AnyAlgorithm>) -> Self {
        let (limiter, clock) = keyed(algorithm);
        limiter.spend(ALICE, limiter.left(ALICE));
        Self { limiter, clock }
    }

    fn waiter(&self, cost: u64, timeout: Option<Duration>) -> Waiter<'_> {
        Waiter::new(self.limiter.request(ALICE, cost), timeout, &self.clock)
    }

    #[track_caller]
    fn join(&self, cost: u64) -> Waiter<'_> {
        let mut waiter = self.waiter(cost, None);
        assert!(waiter.poll().is_pending());
        waiter
    }

    /// The wait that a newcomer is told.
    fn wait(&self) -> Option<Duration> {
        self.limiter.peek(ALICE).retry_after()
    }

    /// Insists that `waiter` is admitted at `due` and no sooner, after a single sleep.
    #[track_caller]
    fn assert_released(&self, mut waiter: Waiter<'_>, due: Duration) {
        self.clock.set(due - NANOSECOND);
        assert!(waiter.poll().is_pending());
        self.clock.set(due);
        assert!(waiter.is_admitted());
        assert_eq!(waiter.sleeps.borrow().len(), 1);
    }
}

/// Each algorithm that keeps a queue, with one permit a second.
fn queueing() -> [AnyAlgorithm; 4] {
    let [stepped, smooth] = [TokenBucket::new, TokenBucket::smooth].map(|new| new(rate("1/s"), 1));
    [gcra("1/s", 1).into(), stepped.unwrap().into(), smooth.unwrap().into(), fixed("1/s").into()]
}

#[test]
fn waiters_are_released_in_order_after_one_sleep_each() {
    for queue in queueing().map(Queue::new) {
        for (waiter, due) in [1; 5].map(|cost| queue.join(cost)).into_iter().zip(1..) {
            queue.assert_released(waiter, seconds(due));
        }
        assert_eq!(queue.wait(), Some(SECOND));
    }
}

#[test]
fn small_requests_do_not_starve_a_large_one() {
    for queue in [Queue::new(gcra("1/s", 5)), Queue::new(TokenBucket::new(rate("1/s"), 5).unwrap())]
    {
        let [large, small] = [5, 1].map(|cost| queue.join(cost));
        for second in 1..5 {
            queue.clock.set(seconds(second));
            assert!(!queue.limiter.check(ALICE).is_allowed());
        }
        queue.assert_released(large, seconds(5));
        queue.assert_released(small, seconds(6));
    }
}

#[test]
fn what_can_pass_now_or_never_does_not_sleep() {
    for algorithm in each("5/min") {
        let queue = Queue::new(algorithm);
        queue.limiter.reset(ALICE);
        assert!(queue.waiter(5, Some(Duration::ZERO)).is_admitted());
        let denial = queue.waiter(6, None).poll().map(|decision| decision.denial());
        assert_eq!(denial, Poll::Ready(Some(Denial::Never)));
    }
}

#[test]
fn a_timeout_that_is_too_short_is_denied_at_once_and_takes_no_place() {
    for algorithm in each("1/min") {
        let (queue, due) = (Queue::new(algorithm), refill_time(algorithm));
        let denial = queue.limiter.peek(ALICE);
        assert_eq!(queue.waiter(1, Some(due - NANOSECOND)).poll(), Poll::Ready(denial));

        let mut just_in_time = queue.waiter(1, Some(due));
        assert!(just_in_time.poll().is_pending());
        queue.assert_released(just_in_time, due);
    }
}

#[test]
fn cancelling_the_first_waiter_lets_no_two_share_a_time() {
    for queue in queueing().map(Queue::new) {
        let [first, second, third] = [1; 3].map(|cost| queue.join(cost));
        drop(first);
        for (waiter, due) in [second, third, queue.join(1)].into_iter().zip(2..) {
            queue.assert_released(waiter, seconds(due));
        }
    }
}

#[test]
fn cancelling_from_the_back_gives_each_place_back() {
    for queue in queueing().map(Queue::new) {
        for (waiter, wait) in [1; 3].map(|cost| queue.join(cost)).into_iter().rev().zip([3, 2, 1]) {
            drop(waiter);
            assert_eq!(queue.wait(), Some(seconds(wait)));
        }
    }
}

#[test]
fn a_waiter_that_is_cancelled_once_due_gives_back_only_what_time_has_not() {
    for algorithm in queueing() {
        for (cancelled_at, is_taken_first, left) in [(1, false, 1), (2, false, 1), (2, true, 0)] {
            let queue = Queue::new(algorithm);
            let waiter = queue.join(1);
            queue.clock.set(seconds(cancelled_at));
            assert!(!is_taken_first || queue.limiter.check(ALICE).is_allowed());
            drop(waiter);
            assert_eq!(queue.limiter.left(ALICE), left);
        }
    }
}

#[test]
fn a_waiter_that_is_cancelled_after_a_reset_undoes_nobody_elses_place() {
    let queue = Queue::new(gcra("1/s", 1));
    let before = queue.join(1);
    queue.limiter.reset(ALICE);
    queue.limiter.spend(ALICE, 1);
    let _after = queue.join(1);
    drop(before);
    assert_eq!(queue.wait(), Some(seconds(2)));
}

#[test]
fn a_refund_opens_no_gap_in_a_queue() {
    let queue = Queue::new(gcra("1/s", 1));
    queue.limiter.reset(ALICE);
    let receipt = queue.limiter.spend(ALICE, 1);
    let _waiter = queue.join(1);
    assert!(!queue.limiter.refund(receipt));
    assert_eq!(queue.wait(), Some(seconds(2)));
}

#[test]
fn a_waiter_keeps_its_time_and_its_permit_through_a_change() {
    let queue = Queue::new(gcra("1/s", 1));
    let waiter = queue.join(1);
    queue.limiter.set_quota(gcra("1/min", 1).into()).unwrap();
    assert_eq!(queue.wait(), Some(2 * MINUTE));
    queue.assert_released(waiter, SECOND);
}

#[test]
fn a_waiter_follows_its_keys_override() {
    let queue = Queue::new(gcra("1/min", 1));
    queue.limiter.set_override(ALICE, quota(gcra("1/s", 1)), None).unwrap();
    queue.assert_released(queue.join(1), SECOND);
    queue.limiter.set_override(ALICE, Override::Blocked, Some(HOUR)).unwrap();
    queue.assert_released(queue.join(1), SECOND + HOUR);
}

#[test]
fn a_sliding_waiter_that_is_overtaken_waits_again_until_its_timeout() {
    for queue in [Queue::new(log("1/s")), Queue::new(window("1/s", 2))] {
        let (mut patient, mut hurried) = (queue.join(1), queue.waiter(1, Some(SECOND)));
        assert!(hurried.poll().is_pending());
        queue.clock.set(SECOND);
        queue.limiter.spend(ALICE, 1);
        assert_eq!(hurried.poll().map(|denial| denial.retry_after()), Poll::Ready(Some(SECOND)));
        assert!(patient.poll().is_pending());
        queue.clock.set(seconds(2));
        assert!(patient.is_admitted());
        assert_eq!(*patient.sleeps.borrow(), [SECOND; 2]);
    }
}

#[test]
fn a_timer_that_fires_early_releases_nobody_early() {
    for algorithm in each("1/min") {
        let Queue { limiter, clock } = Queue::new(algorithm);
        let hasty = |duration: Duration| {
            clock.advance(duration.min(seconds(7)));
            ready(())
        };
        let future = Box::pin(limiter.request(ALICE, 1).wait_async(None, hasty));
        assert!(Waiter { future, sleeps: Rc::default() }.is_admitted());
        assert_eq!(now(&clock), refill_time(algorithm));
    }
}

#[test]
fn an_unkeyed_limiter_queues_and_cancels_too() {
    let clock = ManualClock::new();
    let limiter = UnkeyedLimiter::with_clock(gcra("1/s", 1), &clock);
    let mut waiters = [1; 3].map(|cost| Waiter::new(limiter.request(cost), None, &clock));
    assert_eq!(waiters.each_mut().map(Waiter::is_admitted), [true, false, false]);
    assert_eq!(limiter.peek().retry_after(), Some(seconds(3)));
    drop(waiters);
    assert_eq!(limiter.peek().retry_after(), Some(seconds(2)));
}

#[test]
fn a_blocking_wait_sleeps_on_the_limiters_clock() {
    for algorithm in each("1/min") {
        let Queue { limiter, clock } = Queue::new(algorithm);
        assert!(!limiter.request(ALICE, 1).wait(Some(SECOND)).is_allowed());
        assert_eq!(now(&clock), Duration::ZERO);
        assert!(limiter.request(ALICE, 1).wait(None).is_allowed());
        assert_eq!((now(&clock), limiter.left(ALICE)), (refill_time(algorithm), 0));
    }
}

#[test]
fn a_task_that_waits_or_holds_a_receipt_can_be_spawned() {
    fn spawn(_: impl Future + Send + 'static) {}

    let (keyed, unkeyed) = (Limiter::new(log("1/s")), UnkeyedLimiter::new(gcra("1/s", 1)));
    let (keyed, key) = (Arc::new(keyed), String::from("alice"));
    spawn(async move {
        let (_, receipt) = keyed.request(key.as_str(), 1).check_refundable();
        let _ = keyed.request(key.as_str(), 1).wait_async(None, |_| ready(())).await;
        let _ = unkeyed.request(1).wait_async(None, |_| ready(())).await;
        receipt.map(|receipt| keyed.refund(receipt))
    });
}

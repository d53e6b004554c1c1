//! Waiters are served in turn, and nothing overtakes them.

use std::future::{poll_fn, ready};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use ratecore::{AnyAlgorithm, Denial, Limiter, ManualClock, UnkeyedLimiter};

use crate::common::{every_algorithm, gcra, refill_time, seeded};
use crate::subject::{ALICE, BOB, Kind, admissions, each, each_spent, ideal_times};
use crate::{ms, seconds};

#[test]
fn each_waiter_passes_at_the_first_instant_of_its_turn() {
    let costs = [1, 5, 2, 2, 4, 1, 1, 3, 5, 5, 1];
    for limit in each_spent("5/s") {
        let waiters = costs.map(|cost| limit.wait(cost, None));
        limit.executor.run();
        assert_eq!(admissions(&waiters), ideal_times(limit.algorithm, &costs));
    }
}

#[test]
fn what_can_pass_now_or_never_does_not_sleep() {
    for limit in each("5/min") {
        assert_eq!(limit.wait(5, Some(ms(0))).admitted_at(), Some(ms(0)));
        assert_eq!(limit.executor.sleeps(), 0);
        let _ahead = limit.queue(2);
        assert_eq!(limit.wait(0, None).admitted_at(), Some(ms(0)));
        assert_eq!(limit.wait(6, None).take().denial(), Some(Denial::Never));
    }
}

#[test]
fn no_kind_of_check_overtakes_a_waiter() {
    for limit in each("5/min") {
        let other = limit.beside(gcra("1/s", 1));
        assert!(limit.check(2).is_allowed());
        let large = limit.wait(5, None);
        assert_eq!(limit.check(1).denial(), Some(Denial::Later));
        assert!(!limit.peek(1).is_allowed() && limit.spend(1).is_none());
        assert!(!other.check_with(&limit).decision.is_allowed());
        assert_eq!(limit.wait(1, Some(ms(0))).refused_at(), Some(ms(0)));
        if let Kind::Keyed(limiter) = &limit.kind {
            let mut decisions = Vec::new();
            limiter.check_batch([(ALICE, 1), (BOB, 1)], &mut decisions);
            assert!(decisions.iter().map(|it| it.is_allowed()).eq([false, true]));
        }
        assert_eq!((limit.left(), other.left()), (3, 1));

        limit.executor.cancel(&large);
        assert!(other.check_with(&limit).decision.is_allowed());
    }
}

#[test]
fn a_head_that_is_due_and_has_not_run_is_not_overtaken() {
    for limit in each_spent("5/s") {
        let head = limit.wait(1, None);
        limit.executor.clock.advance(seconds(9));
        assert!(limit.check(1).retry_after().is_some_and(|wait| !wait.is_zero()));
        limit.executor.settle();
        assert_eq!((head.admitted_at(), limit.check(1).remaining()), (Some(seconds(9)), 3));
    }
}

#[test]
fn a_check_behind_waiters_passes_when_it_was_told_to_retry() {
    for (limit, waiters) in [1, 4, 5, 12].into_iter().flat_map(|it| each_spent("5/s").zip([it; 16]))
    {
        let _waiters = limit.queue(waiters);
        let due = limit.check(1).retry_after().unwrap();
        assert_eq!(due, ideal_times(limit.algorithm, &[1; 13])[waiters]);
        limit.executor.run_until(due);
        assert!(limit.check(1).is_allowed());
    }
}

#[test]
fn a_queue_outlasts_tidying_and_holds_up_no_other_key() {
    for limit in each_spent("1/s") {
        let Kind::Keyed(limiter) = &limit.kind else { continue };
        let waiter = limit.wait(1, None);
        limit.executor.clock.advance(seconds(3_600));
        assert!((2..3_000_u64).all(|key| limiter.check(&key).is_allowed()));
        limit.executor.clock.advance(seconds(3_600));
        limiter.shrink();
        assert!(!limit.check(1).is_allowed());
        limit.executor.settle();
        assert!(waiter.admitted_at().is_some());

        limit.executor.clock.advance(seconds(3_600));
        assert_eq!(limiter.stats().live_keys, 0);
    }
}

#[test]
fn a_waiter_is_held_to_its_plan() {
    for limit in each_spent("1/min") {
        let Kind::Keyed(limiter) = limit.kind.clone() else { continue };
        let plan = AnyAlgorithm::from(gcra("1/s", 1));
        let waiters = [(); 3].map(|()| {
            let (limiter, sleep) = (Rc::clone(&limiter), limit.executor.sleep());
            limit.executor.spawn(async move {
                limiter.under(&plan).request(ALICE, 1).wait_async(None, sleep).await
            })
        });
        limit.executor.run();
        assert_eq!(admissions(&waiters), [1, 2, 3].map(seconds));
    }
}

#[test]
fn a_timer_that_fires_early_releases_nobody_early() {
    for algorithm in every_algorithm("1/min") {
        let clock = ManualClock::new();
        let limiter = Limiter::with_options(algorithm, &clock, seeded());
        assert!(limiter.check(ALICE).is_allowed());
        let hasty = |duration: std::time::Duration| {
            clock.advance(duration.min(seconds(7)));
            ready(())
        };
        let waiting = std::pin::pin!(limiter.request(ALICE, 1).wait_async(None, hasty));
        let decision = waiting.poll(&mut Context::from_waker(Waker::noop()));
        assert_eq!(decision.map(|it| it.is_allowed()), Poll::Ready(true));
        assert_eq!(u128::from(ratecore::Clock::now(&clock)), refill_time(algorithm).as_nanos());
    }
}

#[test]
fn a_waker_may_use_the_limiter_when_it_is_dropped() {
    /// Stands for a task whose last reference is its waker, and which holds another waiter.
    struct Task(Arc<UnkeyedLimiter<ratecore::Gcra, ManualClock>>);

    impl Wake for Task {
        fn wake(self: Arc<Self>) {}
    }

    impl Drop for Task {
        fn drop(&mut self) {
            assert!(!self.0.check().is_allowed());
        }
    }

    let limiter = Arc::new(UnkeyedLimiter::with_clock(gcra("1/s", 1), ManualClock::new()));
    assert!(limiter.check().is_allowed());
    let never = |_| poll_fn(|_| Poll::<()>::Pending);
    let mut waiting = Box::pin(limiter.request(1).wait_async(None, never));
    for _ in 0..2 {
        let waker = Waker::from(Arc::new(Task(Arc::clone(&limiter))));
        assert!(waiting.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    }
}

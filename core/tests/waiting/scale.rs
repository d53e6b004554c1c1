//! Long queues: their limit, and the work that they take.

use std::future::pending;
use std::task::{Context, Poll, Waker};

use ratecore::{Denial, FixedWindow, MAX_WAITERS, ManualClock, UnkeyedLimiter};

use crate::common::{gcra, rate};
use crate::subject::{Subject, admissions, both_kinds, each_spent};

fn assert_linear(limit: &Subject, waiters: usize, each: u64) {
    let (polls, sleeps) = (limit.executor.polls.get(), limit.executor.sleeps());
    assert!(polls <= each * waiters as u64, "{polls} polls");
    assert!(sleeps <= (each - 2) * waiters as u64, "{sleeps} sleeps");
}

#[test]
fn a_waiter_is_polled_three_times_at_most_however_long_the_queue() {
    let long = both_kinds([gcra("10/s", 10)]).map(|limit| (limit.spent(), 100_000));
    for (limit, count) in each_spent("10/s").zip([3_000; 16]).chain(long) {
        let waiters = limit.queue(count);
        limit.executor.run();
        assert!(admissions(&waiters).is_sorted());
        assert_linear(&limit, count, 3);
    }
}

#[test]
fn cancelling_wakes_one_waiter_at_most() {
    for limit in both_kinds([gcra("1/s", 1)]).map(Subject::spent) {
        for waiter in &limit.queue(20_000) {
            limit.executor.cancel(waiter);
            limit.executor.settle();
        }
        assert_linear(&limit, 20_000, 3);
    }
}

#[test]
fn two_limits_that_refuse_by_turns_do_not_move_the_queue_back_and_forth() {
    for pace in both_kinds([gcra("20/s", 1)]) {
        let window = pace.beside(FixedWindow::new(rate("10/s")).unwrap());
        let join = |index: usize| {
            // Each has a limit of its own as well.
            let own = Subject::new(&pace.executor, gcra("1/s", 1).into(), false);
            let limits = [(&pace, 1), (&window, 1), (&own, 1)];
            Subject::wait_all(&limits[..2 + index % 2], None)
        };
        let waiters = Vec::from_iter((0..3_000).map(join));
        pace.executor.run();
        assert!(admissions(&waiters).is_sorted());
        assert_linear(&pace, 3_000, 4);
    }
}

#[test]
fn a_full_queue_refuses_until_someone_leaves() {
    let limiter = UnkeyedLimiter::with_clock(gcra("1/s", 1), ManualClock::new());
    assert!(limiter.check().is_allowed());
    let context = &mut Context::from_waker(Waker::noop());
    let join = || Box::pin(limiter.request(1).wait_async(None, |_| pending::<()>()));
    let mut waiters = Vec::from_iter((0..MAX_WAITERS).map(|_| join()));
    assert!(waiters.iter_mut().all(|waiter| waiter.as_mut().poll(context).is_pending()));

    let Poll::Ready(refusal) = join().as_mut().poll(context) else { panic!("it has joined") };
    assert_eq!(refusal.denial(), Some(Denial::QueueFull));
    assert_eq!(refusal.retry_after(), limiter.peek().retry_after());
    waiters.pop();
    assert!(join().as_mut().poll(context).is_pending());
}

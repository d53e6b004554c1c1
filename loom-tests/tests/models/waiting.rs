//! A waiter joins a queue while something happens that should wake it.

use std::sync::Arc;

use ratecore::{AnyAlgorithm, Decision, UnkeyedLimiter};
use ratecore_loom_tests::{
    Keyed, LIMIT, LaggingClock, Task, explore_within, gcra, gcra_of, keyed_on, never, race, shapes,
};

const KEY: u64 = 1;

type Clocked = Arc<Keyed<u64, LaggingClock>>;
type Unkeyed = Arc<UnkeyedLimiter<AnyAlgorithm, LaggingClock>>;

fn wait(limiter: &Clocked, cost: u64) -> Task<Decision> {
    let limiter = Arc::clone(limiter);
    Task::start(async move { limiter.request(&KEY, cost).wait_async(None, never).await })
}

fn wait_unkeyed(limiter: &Unkeyed, cost: u64) -> Task<Decision> {
    let limiter = Arc::clone(limiter);
    Task::start(async move { limiter.request(cost).wait_async(None, never).await })
}

/// Insists that `waiter` passes, and says whether it had to be woken for that.
fn passes(waiter: Task<Decision>) -> bool {
    let was_waiting = waiter.is_waiting();
    assert!(waiter.finish().is_allowed());
    was_waiting
}

#[test]
fn a_refund_reaches_a_waiter_that_is_joining() {
    for algorithm in shapes() {
        let slept = explore_within(2, move || {
            let limiter = Arc::new(keyed_on(algorithm, LaggingClock::default()));
            let receipt = limiter.request(&KEY, LIMIT).check_refundable().1.unwrap();

            let (waiter, _) = race(&limiter, |l| wait(l, 1), |l| l.refund(receipt));

            let slept = passes(waiter);
            assert_eq!(limiter.check(&KEY).remaining(), LIMIT - 2);
            slept
        });
        assert_eq!(Vec::from_iter(slept), [false, true]);
    }
}

#[test]
fn a_refund_reaches_a_waiter_that_is_joining_an_unkeyed_queue() {
    let slept = explore_within(2, || {
        let limiter =
            Arc::new(Arc::new(UnkeyedLimiter::with_clock(gcra(), LaggingClock::default())));
        let receipt = limiter.request(LIMIT).check_refundable().1.unwrap();

        let (waiter, _) = race(&limiter, |l| wait_unkeyed(l, 1), |l| l.refund(receipt));

        passes(waiter)
    });
    assert_eq!(Vec::from_iter(slept), [false, true]);
}

#[test]
fn a_higher_quota_reaches_a_waiter_that_is_joining() {
    let slept = explore_within(2, || {
        let limiter = Arc::new(keyed_on(gcra(), LaggingClock::default()));
        assert!(limiter.check_n(&KEY, LIMIT).is_allowed());

        let (waiter, ()) =
            race(&limiter, |l| wait(l, 1), |l| l.set_quota(gcra_of(LIMIT + 1)).unwrap());

        passes(waiter)
    });
    assert_eq!(Vec::from_iter(slept), [false, true]);
}

#[test]
fn a_head_that_leaves_wakes_a_waiter_that_is_joining() {
    let slept = explore_within(2, || {
        let limiter = Arc::new(keyed_on(gcra(), LaggingClock::default()));
        assert!(limiter.check(&KEY).is_allowed());
        let head = wait(&limiter, LIMIT);

        let (next, ()) = race(&limiter, |l| wait(l, 1), |_| drop(head));

        let slept = passes(next);
        assert!(limiter.check(&KEY).is_allowed());
        slept
    });
    assert_eq!(Vec::from_iter(slept), [false, true]);
}

/// The one clears the key's mark while the other sets it.
#[test]
fn a_queue_stays_marked_when_its_last_waiter_leaves_as_another_joins() {
    explore_within(2, || {
        let limiter = Arc::new(keyed_on(gcra(), LaggingClock::default()));
        let receipt = limiter.request(&KEY, 1).check_refundable().1.unwrap();
        let head = wait(&limiter, LIMIT);

        let (mut next, ()) = race(&limiter, |l| wait(l, LIMIT), |_| drop(head));

        next.resume();
        assert!(!limiter.check(&KEY).is_allowed(), "a check overtook the waiter");
        limiter.refund(receipt);
        assert!(passes(next));
    });
}

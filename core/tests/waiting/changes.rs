//! Whatever changes a key's standing reaches its queue at once.

use ratecore::{Denial, Override};

use crate::common::{HOUR, SECOND};
use crate::subject::{Subject, admissions, each, each_spent};
use crate::{ms, seconds};

/// Insists that two waiters pass the moment that `change` is made.
fn assert_releases(limit: &Subject, change: impl FnOnce()) {
    let waiters = limit.queue(2);
    limit.executor.run_until(ms(1));
    change();
    limit.executor.settle();
    assert_eq!(admissions(&waiters), [ms(1); 2]);
}

#[test]
fn a_refund_releases_waiters() {
    for limit in each("5/h") {
        let [first, second] = [3, 2].map(|cost| limit.spend(cost).unwrap());
        assert_releases(&limit, || limit.refund(first));
        // A receipt holds while others queue.
        let third = limit.wait(2, None);
        limit.refund(second);
        limit.executor.settle();
        assert_eq!(third.admitted_at(), Some(ms(1)));
    }
}

#[test]
fn a_reset_releases_waiters() {
    for limit in each_spent("5/h") {
        assert_releases(&limit, || limit.reset());
    }
}

#[test]
fn a_higher_quota_or_an_override_releases_waiters() {
    let changes: [fn(&Subject); 3] = [
        |limit| limit.set_quota(limit.at_rate("5/h", "7/h")),
        |limit| limit.set_override(Override::Quota(limit.at_rate("5/h", "7/h")), None),
        |limit| limit.set_override(Override::Unlimited, Some(SECOND)),
    ];
    for change in changes {
        for limit in each_spent("5/h") {
            assert_releases(&limit, || change(&limit));
        }
    }
}

#[test]
fn lifting_a_block_releases_waiters() {
    for limit in each("5/h") {
        limit.set_override(Override::Blocked, Some(HOUR));
        assert_releases(&limit, || limit.remove_override());
    }
}

#[test]
fn a_block_for_good_sends_every_waiter_away() {
    for limit in each_spent("5/h") {
        let waiters = limit.queue(20);
        limit.set_override(Override::Blocked, None);
        limit.executor.settle();
        assert!(waiters.iter().all(|waiter| waiter.take().denial() == Some(Denial::Never)));
    }
}

#[test]
fn a_limit_below_the_heads_cost_sends_only_the_head_away() {
    for limit in each("5/h") {
        assert!(limit.check(1).is_allowed());
        let [large, small] = [5, 1].map(|cost| limit.wait(cost, None));
        limit.set_quota(limit.at_rate("5/h", "3/h"));
        limit.executor.settle();
        assert_eq!(large.take().denial(), Some(Denial::Never));
        assert_eq!(small.admitted_at(), Some(ms(0)));
    }
}

#[test]
fn a_pause_holds_those_already_queued_and_a_shorter_one_changes_nothing() {
    for limit in each_spent("5/s") {
        let (hurried, waiters) = (limit.wait(1, Some(seconds(29))), limit.queue(5));
        limit.pause(seconds(30));
        limit.pause(SECOND);
        limit.executor.run();
        assert_eq!(hurried.refused_at(), Some(ms(0)));
        assert_eq!(admissions(&waiters), [seconds(30); 5]);
    }
}

#[test]
fn waiters_go_on_under_the_usual_quota_when_an_override_ends() {
    for limit in each("5/s") {
        limit.set_override(Override::Quota(limit.at_rate("5/s", "1/h")), Some(seconds(10)));
        let waiters = Vec::from_iter((0..4).map(|_| limit.wait(1, Some(seconds(11)))));
        limit.executor.run();
        assert_eq!(admissions(&waiters), [0, 10, 10, 10].map(seconds));
    }
}

#[test]
fn a_charge_passes_the_queue_and_delays_it() {
    for limit in each("5/s") {
        let alone = limit.beside(limit.algorithm);
        assert!(limit.check(1).is_allowed() && alone.check(1).is_allowed());
        let waiter = limit.wait(5, None);
        limit.executor.run_until(ms(100));
        limit.charge(4);
        alone.charge(4);
        let due = ms(100) + alone.peek(5).retry_after().unwrap();
        limit.executor.run();
        assert_eq!(waiter.admitted_at(), Some(due));
    }
}

#[test]
fn a_detour_through_a_lower_quota_admits_no_more_than_the_higher_one() {
    for limit in each_spent("6/s") {
        limit.set_override(Override::Quota(limit.at_rate("6/s", "4/s")), Some(ms(251)));
        let waiters = limit.queue(2);
        limit.executor.run();
        assert!(admissions(&waiters)[1] >= SECOND / 3);
    }
}

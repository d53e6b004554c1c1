//! Costs above the limit.

use ratecore::{Denial, Override, TokenBucket};

use crate::common::{NANOSECOND, SECOND, gcra, rate};
use crate::subject::{admissions, both_kinds, each, each_spent, ideal_times};
use crate::{ms, seconds};

#[test]
fn instalments_take_as_long_as_single_permits_would() {
    for cost in [1, 6, 7, 8, 30, 100] {
        for limit in each_spent("7/s") {
            let (large, next) = (limit.instalments(cost as u64, None), limit.wait(1, None));
            limit.executor.run();
            let ideal = ideal_times(limit.algorithm, &[1; 101]);
            assert_eq!(admissions(&[large, next]), ideal[cost - 1..=cost]);
        }
    }
}

#[test]
fn what_is_left_of_a_window_is_used() {
    for limit in each("10/s") {
        assert!(limit.check(7).is_allowed());
        let due = ideal_times(limit.algorithm, &[1; 20])[19];
        let large = limit.instalments(23, Some(due));
        limit.executor.run();
        assert_eq!(large.admitted_at(), Some(due));
    }
}

#[test]
fn late_timers_cost_none_of_the_rate() {
    for limit in both_kinds([gcra("1000/s", 100)]) {
        let large = limit.instalments(10_100, None);
        while let Some(due) = limit.executor.next_timer() {
            limit.executor.clock.set(due + ms(40));
            limit.executor.settle();
        }
        assert!(large.admitted_at().is_some_and(|at| at >= seconds(10) && at <= ms(10_040)));
    }
}

#[test]
fn a_timeout_counts_the_whole_cost_and_the_queue() {
    for limit in each_spent("10/s") {
        let _ahead = limit.queue(5);
        let due = ideal_times(limit.algorithm, &[1; 50])[49];
        let refused = limit.instalments(45, Some(due - NANOSECOND));
        assert_eq!(refused.take().retry_after(), Some(due));
        let served = limit.instalments(45, Some(due));
        limit.executor.run();
        assert_eq!(served.admitted_at(), Some(due));
    }
}

#[test]
fn what_was_paid_comes_back_on_a_drop() {
    let stepped = TokenBucket::new(rate("3/s"), 10).unwrap();
    for stop in [0, 700, 1_200, 3_400].map(ms) {
        for limit in each("10/s").chain(both_kinds([stepped])) {
            let large = limit.instalments(1_000, None);
            limit.executor.run_until(stop);
            assert!(!limit.check(1).is_allowed());
            limit.executor.cancel(&large);
            assert!(limit.check(10).is_allowed(), "at {stop:?}");
        }
    }
}

#[test]
fn a_pause_past_the_timeout_ends_it_with_a_refund() {
    for limit in each("10/min") {
        let large = limit.instalments(20, Some(seconds(100)));
        limit.pause(seconds(101));
        limit.executor.settle();
        assert_eq!(large.refused_at(), Some(ms(0)));
    }
    for limit in each("10/min") {
        let large = limit.instalments(20, None);
        limit.set_override(Override::Blocked, None);
        limit.executor.settle();
        limit.remove_override();
        assert_eq!((large.take().denial(), limit.left()), (Some(Denial::Never), 10));
    }
}

#[test]
fn the_parts_follow_a_change_of_limit() {
    for limit in each("100/s") {
        let large = limit.instalments(120, None);
        limit.set_quota(limit.at_rate("100/s", "4/s"));
        limit.executor.run();
        assert!(large.admitted_at().is_some_and(|at| at >= 4 * SECOND && at < 7 * SECOND));
    }
}

#[test]
fn a_limit_of_zero_refuses_at_once() {
    for limit in each("0/s") {
        assert_eq!(limit.instalments(5, None).take().denial(), Some(Denial::Never));
        assert_eq!(limit.instalments(0, None).admitted_at(), Some(ms(0)));
    }
}

//! A timeout refuses at once a place that cannot be reached, and never one that can.

use std::time::Duration;

use ratecore::{Algorithm, Override, TokenBucket};

use crate::common::{NANOSECOND, SECOND, every_algorithm, gcra, rate};
use crate::subject::{admissions, both_kinds, each, each_spent, ideal_times};
use crate::{ms, seconds};

#[test]
fn the_estimate_is_exact_for_every_place_in_a_queue() {
    let uneven = [
        gcra("7/s", 3).into(),
        TokenBucket::new(rate("3/s"), 7).unwrap().into(),
        TokenBucket::new(rate("7/s"), 3).unwrap().into(),
    ];
    for limit in both_kinds(every_algorithm("5/s").into_iter().chain(uneven)) {
        // Permits of different ages come back at different times.
        for tick in 0..limit.algorithm.limit() {
            limit.executor.run_until(ms(130 * tick));
            assert!(limit.check(1).is_allowed());
        }
        let (now, mut waiters) = (limit.executor.now(), Vec::new());
        let mut promised = Vec::new();
        for _ in 0..23 {
            let wait = limit.peek(1).wait().unwrap();
            if let Some(too_short) = wait.checked_sub(NANOSECOND) {
                assert_eq!(limit.wait(1, Some(too_short)).take().retry_after(), Some(wait));
            }
            waiters.push(limit.wait(1, Some(wait + NANOSECOND)));
            promised.push(now + wait);
        }
        limit.executor.run();
        assert_eq!(admissions(&waiters), promised);
    }
}

#[test]
fn a_timeout_that_ends_as_the_turn_comes_is_enough() {
    for limit in each_spent("5/s") {
        let ideal = ideal_times(limit.algorithm, &[1; 12]);
        let waiters = Vec::from_iter(ideal.iter().map(|&due| limit.wait(1, Some(due))));
        limit.executor.run();
        assert_eq!(admissions(&waiters), ideal);
    }
}

#[test]
fn a_reachable_place_is_accepted_whatever_the_costs_ahead() {
    let costs = [3, 3, 1, 5, 4, 2, 2, 2, 5, 1];
    for limit in each_spent("5/s") {
        let ideal = ideal_times(limit.algorithm, &costs);
        let join = |(cost, &due)| limit.wait(cost, Some(due + NANOSECOND));
        let waiters = Vec::from_iter(costs.into_iter().zip(&ideal).map(join));
        limit.executor.run();
        assert_eq!(admissions(&waiters), ideal);
    }
}

#[test]
fn a_timeout_of_zero_is_told_what_a_check_is() {
    for limit in each_spent("1/s") {
        let _ahead = limit.queue(3);
        assert_eq!(limit.wait(1, Some(ms(0))).take(), limit.peek(1));
    }
}

#[test]
fn a_waiter_that_is_held_up_leaves_at_its_timeout() {
    for limit in each_spent("1/s") {
        let [head, hurried, last] = [None, Some(seconds(5)), None].map(|it| limit.wait(1, it));
        limit.pause(seconds(60));
        limit.executor.run();
        assert!(hurried.refused_at().is_some_and(|at| at <= seconds(5)));
        assert_eq!(head.admitted_at(), Some(seconds(60)));
        assert!(last.admitted_at().is_some_and(|at| at < seconds(62)));
    }
}

#[test]
fn a_paused_key_without_a_limit_has_room_for_its_whole_queue() {
    for limit in each("1/h") {
        limit.set_override(Override::Unlimited, None);
        limit.pause(SECOND);
        let waiters = Vec::from_iter((0..10).map(|_| limit.wait(1, Some(seconds(2)))));
        limit.executor.run();
        assert_eq!(admissions(&waiters), [SECOND; 10]);
    }
}

#[test]
fn the_longest_timeout_overflows_no_timer() {
    for limit in each_spent("1/s") {
        limit.executor.run_until(NANOSECOND);
        let waiters = [(); 2].map(|()| limit.wait(1, Some(Duration::MAX)));
        limit.executor.run();
        admissions(&waiters);
    }
}

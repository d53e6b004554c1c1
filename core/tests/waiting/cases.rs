//! The ways in which waiting has gone wrong for users of other limiters.

use ratecore::{AnyAlgorithm, FixedWindow, Override, TokenBucket};

use crate::common::{HOUR, SECOND, gcra, log, rate, refill_time};
use crate::subject::{Subject, admissions, both_kinds, each, each_spent, ideal_times};
use crate::{most_within, ms, seconds};

#[test]
fn callers_that_time_out_waste_no_permits() {
    for limit in each_spent("10/s") {
        let mut callers = Vec::new();
        for tick in 0..1_200_usize {
            limit.executor.run_until(ms(50) * tick as u32);
            if let Some(expired) = tick.checked_sub(40) {
                limit.executor.cancel(&callers[expired]);
            }
            callers.push(limit.wait(1, None));
        }
        limit.executor.run_until(seconds(60));
        let served = callers.iter().filter_map(|caller| caller.admitted_at()).count();
        let ideal = ideal_times(limit.algorithm, &[1; 700]);
        assert_eq!(served, ideal.partition_point(|&at| at <= seconds(60)));
        // A strict window of seven segments holds each permit a seventh longer.
        assert!((520..=600).contains(&served), "{served}");
    }
}

#[test]
fn aborted_waiters_leave_nothing_behind() {
    for limit in each_spent("1/s") {
        let before = limit.peek(1);
        limit.queue(1_000).iter().for_each(|waiter| limit.executor.cancel(waiter));
        assert_eq!(limit.peek(1), before);
        assert_eq!(before.retry_after(), Some(refill_time(limit.algorithm)));
    }
}

#[test]
fn a_cancelled_head_lets_no_two_share_a_time() {
    for limit in each_spent("1/s") {
        let mut waiters = limit.queue(3);
        limit.executor.cancel(&waiters.remove(0));
        waiters.push(limit.wait(1, None));
        limit.executor.run();
        assert_eq!(admissions(&waiters), ideal_times(limit.algorithm, &[1; 3]));
    }
}

#[test]
fn a_stall_releases_no_crowd() {
    let bucket = TokenBucket::smooth(rate("10/s"), 1).unwrap();
    let bounded: [AnyAlgorithm; 3] = [gcra("10/s", 1).into(), bucket.into(), log("10/s").into()];
    for limit in both_kinds(bounded) {
        let waiters = limit.queue(50);
        limit.executor.clock.advance(seconds(3));
        limit.executor.run();
        assert_eq!(most_within(&admissions(&waiters), SECOND), 10);
    }
    for limit in each_spent("10/s") {
        let waiters = limit.queue(50);
        limit.executor.clock.advance(seconds(3));
        limit.executor.settle();
        assert_eq!(waiters.iter().filter_map(|waiter| waiter.admitted_at()).count(), 10);
    }
}

#[test]
fn a_raised_quota_serves_the_queue_within_a_second() {
    for limit in each_spent("1/min") {
        let waiters = limit.queue(5);
        limit.set_quota(limit.at_rate("1/min", "100/s"));
        limit.executor.run_until(SECOND);
        admissions(&waiters);
    }
}

#[test]
fn a_block_holds_the_queue_which_then_goes_on() {
    for limit in each_spent("10/s") {
        let waiters = limit.queue(600);
        limit.executor.run_until(ms(1_550));
        limit.set_override(Override::Blocked, Some(seconds(2)));
        limit.executor.run();
        let times = admissions(&waiters);
        assert_eq!(times.iter().find(|&&at| at > ms(1_550)), Some(&ms(3_550)));
        assert!(times.is_sorted());
    }
}

#[test]
fn small_calls_do_not_starve_a_large_waiter() {
    for (limit, do_they_wait) in
        [true, false].into_iter().flat_map(|it| each("100/s").zip([it; 16]))
    {
        let mut large = None;
        for tick in 0..250 {
            limit.executor.run_until(ms(20) * tick);
            if tick == 95 {
                large = Some((limit.peek(60).wait().unwrap(), limit.wait(60, None)));
            }
            let _ = limit.wait(1, if do_they_wait { None } else { Some(ms(0)) });
        }
        let (wait, large) = large.unwrap();
        assert_eq!(large.admitted_at(), Some(ms(1_900) + wait));
    }
}

#[test]
fn a_pace_and_an_hourly_limit_both_hold_as_the_hour_turns() {
    for pace in both_kinds([AnyAlgorithm::from(gcra("10/s", 1)), log("10/s").into()]) {
        let hourly = pace.beside(FixedWindow::new(rate("1000/h")).unwrap());
        let join = |_| Subject::wait_all(&[(&pace, 1), (&hourly, 1)], None);
        let waiters = Vec::from_iter((0..1_500).map(join));
        pace.executor.run();
        let times = admissions(&waiters);
        assert!(times.is_sorted());
        assert_eq!(most_within(&times, SECOND), 10);
        assert!(times[999] < seconds(100) && times[1_499] < HOUR + seconds(50));
        assert_eq!(times[1_000], HOUR);
    }
}

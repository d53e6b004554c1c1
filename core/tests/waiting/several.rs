//! Waiting for several limits at once.

use ratecore::{Denial, FixedWindow};

use crate::common::{SECOND, gcra, rate};
use crate::subject::{Subject, admissions, both_kinds, each, each_spent, ideal_times};
use crate::{ms, seconds};

#[test]
fn nothing_is_spent_until_all_pass_or_if_the_waiter_leaves() {
    for slow in each_spent("1/min") {
        let other = slow.beside(FixedWindow::new(rate("5/day")).unwrap());
        let both = |timeout| Subject::wait_all(&[(&other, 1), (&slow, 1)], timeout);
        assert_eq!(both(Some(SECOND)).refused_at(), Some(ms(0)));
        let [cancelled, served] = [both(None), both(None)];
        slow.executor.run_until(seconds(20));
        slow.executor.cancel(&cancelled);
        assert_eq!(other.left(), 5);
        slow.executor.run();
        assert_eq!(admissions(&[served]), ideal_times(slow.algorithm, &[1]));
        assert_eq!(other.left(), 4);

        let never = Subject::wait_all(&[(&slow, 1), (&other, 6)], None);
        assert_eq!(never.take().denial(), Some(Denial::Never));
    }
}

#[test]
fn a_caller_stuck_on_its_own_limit_does_not_hold_up_a_shared_one() {
    for own in each_spent("1/h") {
        let shared = own.beside(gcra("10/s", 1));
        let _stuck = [(); 5].map(|()| Subject::wait_all(&[(&shared, 1), (&own, 1)], None));
        let others = shared.queue(3);
        own.executor.run_until(SECOND);
        assert_eq!(admissions(&others), [0, 100, 200].map(ms));
        assert!(shared.check(1).is_allowed());
    }
}

/// Alice's calls line up at the shared limit while it is the one that refuses.
fn backlog_at(shared: &Subject, own: &Subject) -> Vec<crate::executor::Task<ratecore::Decision>> {
    shared.pause(seconds(5));
    (0..50).map(|_| Subject::wait_all(&[(shared, 1), (own, 1)], None)).collect()
}

#[test]
fn a_backlog_that_outruns_its_own_limit_makes_way_for_waiters_behind_it() {
    for own in each("1/s") {
        let shared = own.beside(gcra("10/s", 1));
        let (backlog, bob) = (backlog_at(&shared, &own), shared.wait(1, None));
        own.executor.run();
        assert_eq!(bob.admitted_at(), Some(ms(5_100)));
        assert!(admissions(&backlog).is_sorted());
    }
}

#[test]
fn a_backlog_that_outruns_its_own_limit_makes_way_for_newcomers() {
    for shared in both_kinds([gcra("10/s", 1)]) {
        let own = shared.beside(gcra("1/s", 1));
        let backlog = backlog_at(&shared, &own);
        shared.executor.run_until(ms(7_300));
        assert!(shared.check(1).is_allowed());
        let bob = shared.wait(1, Some(ms(150)));
        shared.executor.run();
        assert_eq!(bob.admitted_at(), Some(ms(7_400)));
        assert_eq!(admissions(&backlog), Vec::from_iter((5..55).map(seconds)));
    }
}

#[test]
fn a_waiter_for_two_busy_limits_does_not_starve() {
    for (one, is_queued) in [true, false].into_iter().flat_map(|it| each_spent("1/s").zip([it; 16]))
    {
        let other = one.beside(gcra("1/s", 1));
        // The two never have a permit at the same time.
        one.executor.run_until(ms(400));
        assert!(other.check(1).is_allowed());
        let both = Subject::wait_all(&[(&one, 1), (&other, 1)], None);
        let _rivals = is_queued.then(|| (one.queue(20), other.queue(20)));
        for tick in 5..60 {
            one.executor.run_until(ms(100) * tick);
            let _ = (one.check(1), other.check(1));
        }
        assert!(both.admitted_at().is_some());
    }
}

#[test]
fn waiters_that_name_limits_in_any_order_all_pass() {
    for a in each_spent("3/s") {
        let (b, c) = (a.beside(gcra("4/s", 2)), a.beside(FixedWindow::new(rate("5/2s")).unwrap()));
        let pairs = [(&a, &b), (&b, &c), (&c, &a), (&b, &a), (&a, &c), (&c, &b)];
        let join =
            |(index, (one, other))| Subject::wait_all(&[(one, 1), (other, index % 2 + 1)], None);
        let waiters = Vec::from_iter((0..60_u64).zip(pairs.into_iter().cycle()).map(join));
        a.executor.run();
        admissions(&waiters);
    }
}

#[test]
fn a_key_that_is_named_twice_waits_for_the_sum() {
    for limit in each_spent("5/s") {
        let twice = [(); 2].map(|()| Subject::wait_all(&[(&limit, 2), (&limit, 3)], None));
        let ideal = ideal_times(limit.algorithm, &[5, 5, 1]);
        assert_eq!(limit.peek(1).retry_after(), Some(ideal[2]));
        // Enough for one of the two must not set it spinning.
        limit.executor.run_until(ms(700));
        limit.pause(ms(0));
        limit.executor.run();
        assert_eq!(admissions(&twice), ideal[..2]);

        let too_much = Subject::wait_all(&[(&limit, 3), (&limit, 3)], None);
        assert_eq!(too_much.take().denial(), Some(Denial::Never));
    }
}

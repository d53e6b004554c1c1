//! Streams that are held to a limit.

use std::cell::RefCell;
use std::future::ready;
use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use ratecore::{Denial, Limiter, Refused, UnkeyedLimiter};

use crate::common::{gcra, log};
use crate::executor::Task;
use crate::subject::{ALICE, Kind, Subject, each, each_spent, ideal_times};
use crate::{ms, seconds};

type Seen = Rc<RefCell<Vec<(Duration, Result<u64, Refused<u64>>)>>>;

/// Reads a stream whose items are their own costs, and notes when each came.
fn read(limit: &Subject, costs: &[u64]) -> (Task<()>, Seen) {
    let (kind, executor, seen) = (limit.kind.clone(), Rc::clone(&limit.executor), Seen::default());
    let (items, noted) = (stream::iter(costs.to_vec()), Rc::clone(&seen));
    let task = limit.executor.spawn(async move {
        let note = |item| {
            noted.borrow_mut().push((executor.now(), item));
            ready(())
        };
        let sleep = executor.sleep();
        match &kind {
            Kind::Keyed(it) => {
                it.throttle(items, |&cost| (ALICE, cost), sleep).for_each(note).await;
            }
            Kind::Unkeyed(it) => it.throttle(items, |&cost| cost, sleep).for_each(note).await,
        }
    });
    (task, seen)
}

#[test]
fn each_item_comes_once_its_cost_is_paid_however_large() {
    for limit in each_spent("5/s") {
        let (task, seen) = read(&limit, &[1, 0, 4, 17, 3]);
        limit.executor.run();
        let ideal = ideal_times(limit.algorithm, &[1; 25]);
        let expected = [(1, 1), (1, 0), (5, 4), (22, 17), (25, 3)];
        assert_eq!(*seen.borrow(), expected.map(|(paid, item)| (ideal[paid - 1], Ok(item))));
        assert_eq!(task.ended_at(), Some(ideal[24]));
    }
}

#[test]
fn an_item_that_can_never_pass_is_handed_back_and_the_stream_goes_on() {
    for limit in each("0/s") {
        let seen = read(&limit, &[3, 0]).1.take();
        let [(_, Err(refused)), (_, Ok(0))] = &seen[..] else { panic!("{seen:?}") };
        assert_eq!((refused.item, refused.decision.denial()), (3, Some(Denial::Never)));
    }
}

#[test]
fn dropping_a_stream_refunds_the_item_under_way() {
    for limit in each("5/h") {
        let (task, _) = read(&limit, &[2, 100]);
        limit.executor.cancel(&task);
        assert_eq!(limit.check(1).remaining(), 2);
    }
}

#[test]
fn each_item_is_charged_to_its_own_key() {
    let limit = Subject::new(&Rc::default(), gcra("1/s", 1).into(), true);
    let (Kind::Keyed(limiter), executor) = (limit.kind.clone(), Rc::clone(&limit.executor)) else {
        unreachable!()
    };
    let task = limit.executor.spawn(async move {
        let items =
            limiter.throttle(stream::iter([1_u64, 2, 1, 3]), |&key| (key, 1), executor.sleep());
        items.map(|_| executor.now()).collect::<Vec<_>>().await
    });
    limit.executor.run();
    assert_eq!(task.take(), [ms(0), ms(0), seconds(1), seconds(1)]);
}

#[test]
fn a_task_that_reads_one_can_be_spawned() {
    fn spawn(_: impl Future + Send + 'static) {}

    let (keyed, unkeyed) = (Limiter::new(log("1/s")), UnkeyedLimiter::new(gcra("1/s", 1)));
    let tenant = String::from("acme");
    spawn(async move {
        let (lines, sleep) = (|| stream::iter([String::from("a")]), |_| ready(()));
        keyed.throttle(lines(), |line| (line.clone(), 1), sleep).count().await;
        keyed.throttle(lines(), |_| (tenant.as_str(), 1), sleep).count().await;
        unkeyed.throttle(lines(), |line| line.len() as u64, sleep).count().await
    });
}

//! Limits on the permits that a key holds at once.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ratecore::{
    Decision, Denial, Gcra, InFlight, InFlightLimiter, ManualClock, Options, Permit,
    UnkeyedLimiter, check_all, wait_all_async,
};

use crate::common::{DAY, SECOND, gcra, seeded};
use crate::executor::{Executor, Task};
use crate::subject::{ALICE, BOB};
use crate::{ms, seconds};

type Places = Rc<InFlightLimiter<u64, Arc<ManualClock>>>;
type Pace = Rc<UnkeyedLimiter<Gcra, Arc<ManualClock>>>;

fn at_most(limit: u64) -> InFlight {
    InFlight::new(limit).unwrap()
}

fn places_with(executor: &Executor, limit: u64, options: Options) -> Places {
    Rc::new(InFlightLimiter::with_options(at_most(limit), Arc::clone(&executor.clock), options))
}

fn places(limit: u64) -> (Places, Executor) {
    let executor = Executor::default();
    (places_with(&executor, limit, seeded()), executor)
}

fn pace(executor: &Executor, rate: &str) -> Pace {
    Rc::new(UnkeyedLimiter::with_clock(gcra(rate, 1), Arc::clone(&executor.clock)))
}

fn left(places: &Places, key: &u64) -> u64 {
    places.request(key, 0).peek().remaining()
}

fn wait(
    (places, executor): (&Places, &Executor),
    cost: u64,
    timeout: Option<Duration>,
) -> Task<Result<Permit<'static>, Decision>> {
    let (places, sleep) = (Rc::clone(places), executor.sleep());
    executor.spawn(async move {
        places.request(ALICE, cost).wait_async(timeout, sleep).await.map(Permit::into_owned)
    })
}

/// Waits for a place at each of `places` and for the pace, and works for a while. Gives the time
/// at which it began.
fn work(
    executor: &Executor,
    (places, key): (&[&Places], u64),
    pace: Option<&Pace>,
    duration: Duration,
) -> Task<Duration> {
    let (places, pace) = (Vec::from_iter(places.iter().copied().cloned()), pace.cloned());
    let (sleep, clock) = (executor.sleep(), Arc::clone(&executor.clock));
    executor.spawn(async move {
        let mut held = Vec::from_iter(places.iter().map(|places| places.request(&key, 1)));
        let requests = (pace.as_ref().map(|pace| pace.request(1)), &mut held);
        assert!(wait_all_async(requests, None, &sleep).await.decision.is_allowed());
        let began = Duration::from_nanos(ratecore::Clock::now(&clock));
        sleep(duration).await;
        began
    })
}

#[test]
fn a_permit_comes_back_when_it_is_dropped_and_not_with_time() {
    let (places, executor) = places(3);
    let (one, two) = (places.acquire(ALICE).unwrap(), places.request(ALICE, 2).acquire().unwrap());
    executor.clock.advance(400 * DAY);
    assert_eq!(places.acquire(ALICE).unwrap_err().denial(), Some(Denial::Busy));
    assert_eq!(places.request(BOB, 4).acquire().unwrap_err().denial(), Some(Denial::Never));
    assert_eq!(left(&places, BOB), 3);

    let two = two.into_owned();
    drop((one, places.request(ALICE, 0).acquire().unwrap()));
    assert_eq!(left(&places, ALICE), 1);
    drop(two);
    assert_eq!(left(&places, ALICE), 3);

    let outlives_its_limiter = places.acquire(ALICE).unwrap().into_owned();
    drop(places);
    drop(outlives_its_limiter);
}

#[test]
fn check_all_takes_a_place_only_with_the_rest() {
    let (places, executor) = places(2);
    let pace = pace(&executor, "1/s");
    let mut place = places.request(ALICE, 1);
    assert!(check_all((&mut place, pace.request(1))).decision.is_allowed());
    assert_eq!(left(&places, ALICE), 1);
    // Checking the same request again gives back what it held.
    assert_eq!(check_all((&mut place, pace.request(1))).binding, Some(1));
    assert!(place.permit().is_none());
    assert_eq!(left(&places, ALICE), 2);

    let mut twice = [places.request(ALICE, 1), places.request(ALICE, 2)];
    assert_eq!(check_all(&mut twice).decision.denial(), Some(Denial::Never));
    assert!(check_all(places.request(ALICE, 2)).decision.is_allowed());
    assert_eq!(left(&places, ALICE), 2);

    executor.clock.advance(SECOND);
    let _all = places.request(ALICE, 2).acquire().unwrap();
    let outcome = check_all((pace.request(1), places.request(ALICE, 1)));
    assert_eq!(outcome.decision.denial(), Some(Denial::Busy));
    assert!(pace.check().is_allowed());
}

#[test]
fn waiters_get_permits_in_turn_as_they_come_back() {
    let (places, executor) = places(2);
    let [one, other] = [(); 2].map(|()| places.acquire(ALICE).unwrap());
    let [cancelled, large, small] = [1, 2, 1].map(|cost| wait((&places, &executor), cost, None));
    drop(one);
    executor.cancel(&cancelled);
    executor.run_until(ms(10));
    assert_eq!(places.acquire(ALICE).unwrap_err().denial(), Some(Denial::Busy));
    drop(other);
    executor.run_until(ms(20));
    assert_eq!((large.ended_at(), small.ended_at()), (Some(ms(10)), None));
    drop(large.take().unwrap());
    executor.settle();
    drop(small.take().unwrap());
    assert_eq!(left(&places, ALICE), 2);
}

#[test]
fn a_waiter_sits_out_its_timeout_unless_it_can_never_pass() {
    let (places, executor) = places(1);
    let _held = places.acquire(ALICE).unwrap();
    let waiters = [(1, 2_500), (1, 10), (1, 0), (2, 10)]
        .map(|(cost, timeout)| wait((&places, &executor), cost, Some(ms(timeout))));
    executor.run();
    assert_eq!(waiters.each_ref().map(|it| it.ended_at().unwrap()), [2_500, 10, 0, 0].map(ms));
    let denials = waiters.map(|waiter| waiter.take().unwrap_err().denial().unwrap());
    assert_eq!(denials, [Denial::Busy, Denial::Busy, Denial::Busy, Denial::Never]);
}

#[test]
fn what_a_key_holds_carries_over_between_plans_and_limits() {
    let (places, executor) = places(2);
    let (pro, free) = (at_most(5), at_most(1));
    let mut held = Vec::from_iter((0..2).map(|_| places.acquire(ALICE).unwrap()));
    held.extend((0..3).map(|_| places.request_under(&pro, ALICE, 1).acquire().unwrap()));
    assert!(places.request_under(&pro, ALICE, 1).acquire().is_err());
    assert!(places.request_under(&free, ALICE, 1).acquire().is_err());
    assert_eq!(places.request_under(&pro, ALICE, 0).peek().remaining(), 0);

    places.set_limit(at_most(3)).unwrap();
    let waiters = [(); 2].map(|()| wait((&places, &executor), 1, None));
    held.truncate(3);
    executor.settle();
    assert_eq!(waiters[0].ended_at(), None);
    places.set_limit(at_most(4)).unwrap();
    executor.settle();
    assert_eq!(waiters.each_ref().map(Task::ended_at), [Some(ms(0)), None]);

    places.set_limit(at_most(0)).unwrap();
    executor.settle();
    assert_eq!(waiters[1].take().unwrap_err().denial(), Some(Denial::Never));
    places.set_limit(at_most(2)).unwrap();
    drop((held, waiters[0].take()));
    assert_eq!(left(&places, ALICE), 2);
}

#[test]
fn a_key_that_holds_permits_survives_floods_and_tidying() {
    let executor = Executor::default();
    let places = places_with(&executor, 1, seeded().memory_budget(128 << 10).unwrap());
    let pro = at_most(2);
    let held = (places.acquire(ALICE).unwrap(), places.request_under(&pro, BOB, 2).acquire());
    for round in 1..4 {
        let keys = round * 100_000..round * 100_000 + 30_000_u64;
        let flood = Vec::from_iter(keys.map(|key| places.acquire(&key)));
        let refusals = Vec::from_iter(flood.iter().filter_map(|it| it.as_ref().err()));
        assert!((1..29_000).contains(&refusals.len()), "{} refused", refusals.len());
        assert!(refusals.iter().all(|it| it.is_overflow() && it.denial() == Some(Denial::Busy)));
        assert!(places.acquire(ALICE).is_err());
        assert!(places.request_under(&pro, BOB, 1).acquire().is_err());
        drop(flood);
        executor.clock.advance(DAY);
    }
    drop(held);
    assert_eq!((left(&places, ALICE), left(&places, BOB)), (1, 1));
}

#[test]
fn a_waiter_is_served_while_the_budget_is_full() {
    let executor = Executor::default();
    let places = places_with(&executor, 1, seeded().memory_budget(32 << 10).unwrap());
    let held = places.acquire(ALICE).unwrap();
    let _flood = Vec::from_iter((2..10_000_u64).map(|key| places.acquire(&key)));
    let waiter = wait((&places, &executor), 1, None);
    drop(held);
    executor.run_until(SECOND);
    drop(waiter.take().unwrap());
    assert!(places.acquire(ALICE).is_ok());
}

#[test]
fn keys_that_hold_nothing_are_dropped() {
    let (places, executor) = places(1);
    (0..50_000_u64).for_each(|key| drop(places.acquire(&key).unwrap()));
    for _ in 0..5_000 {
        executor.clock.advance(seconds(60));
        drop(places.acquire(ALICE).unwrap());
    }
    assert!(places.stats().keys <= 1, "{:?}", places.stats());
}

#[test]
fn a_pace_and_a_limit_in_flight_both_hold_and_wake_ups_stay_linear() {
    let (places, executor) = places(4);
    let pace = pace(&executor, "10/s");
    // Now one limit binds and now the other.
    let duration = |index: u64| ms(if index % 16 < 8 { 900 } else { 50 });
    let start = |index| work(&executor, (&[&places], 1), Some(&pace), duration(index));
    let calls = Vec::from_iter((0..2_000).map(start));
    executor.run();
    let (mut ends, mut earliest) = ([ms(0); 4], ms(0));
    for (index, call) in (0..).zip(&calls) {
        let free = ends.iter_mut().min().unwrap();
        let began = earliest.max(*free);
        assert_eq!(call.take(), began, "call {index}");
        (*free, earliest) = (began + duration(index), began + ms(100));
    }
    assert!(executor.polls.get() < 8 * 2_000, "{}", executor.polls.get());
    assert_eq!(left(&places, ALICE), 4);
}

#[test]
fn a_caller_with_too_much_in_flight_does_not_hold_up_a_shared_pace() {
    let (places, executor) = places(1);
    let pace = pace(&executor, "10/s");
    pace.pause(seconds(5));
    let start = |key| work(&executor, (&[&places], key), Some(&pace), seconds(60));
    let (_backlog, bob) = ([1; 20].map(start), start(2));
    executor.run();
    assert_eq!(bob.take(), ms(5_100));
}

#[test]
fn a_waiter_for_two_busy_places_does_not_starve() {
    let (one, executor) = places(1);
    let other = places_with(&executor, 1, seeded());
    // The two are never free at the same time.
    let _first =
        [(&one, 300), (&other, 150)].map(|(it, time)| work(&executor, (&[it], 1), None, ms(time)));
    let both = work(&executor, (&[&one, &other], 1), None, ms(1));
    for _ in 0..50 {
        let _rivals = [&one, &other].map(|it| work(&executor, (&[it], 1), None, ms(300)));
    }
    executor.run();
    assert!(both.take() < seconds(2));
}

//! A permit in flight is taken or given back while something else moves its key.

use std::sync::Arc;

use loom::cell::Cell;
use ratecore::{Decision, InFlight, InFlightLimiter, Options, Permit};
use ratecore_loom_tests::{LATER, LaggingClock, Task, explore, explore_within, never, race};

const KEY: u64 = 1;
const IDLE: u64 = 2;
const NEWCOMER: u64 = 3;

type Places = Arc<InFlightLimiter<u64, LaggingClock>>;

fn at_most(limit: u64) -> InFlight {
    InFlight::new(limit).unwrap()
}

fn places(limit: u64, clock: &LaggingClock) -> Arc<Places> {
    let options = Options::with_seed([7; 32]);
    Arc::new(Arc::new(InFlightLimiter::with_options(at_most(limit), clock.clone(), options)))
}

fn hold(places: &Places, key: u64) -> Permit<'static> {
    places.acquire(&key).unwrap().into_owned()
}

fn left(places: &Places) -> u64 {
    places.request(&KEY, 0).peek().remaining()
}

fn wait(places: &Places) -> Task<Result<Permit<'static>, Decision>> {
    let places = Arc::clone(places);
    Task::start(async move {
        places.request(&KEY, 1).wait_async(None, never).await.map(Permit::into_owned)
    })
}

#[test]
fn a_permit_that_is_taken_during_a_sweep_still_counts() {
    explore_within(2, || {
        let clock = LaggingClock::default();
        let places = places(1, &clock);
        drop([KEY, IDLE].map(|key| hold(&places, key)));
        clock.set(LATER);

        let (permit, _other) = race(&places, |p| hold(p, KEY), |p| hold(p, NEWCOMER));

        assert_eq!((left(&places), places.stats().keys), (0, 2));
        drop(permit);
        assert_eq!(left(&places), 1);
    });
}

#[test]
fn a_permit_that_is_dropped_during_a_sweep_comes_back() {
    explore_within(2, || {
        let clock = LaggingClock::default();
        let places = places(2, &clock);
        let [dropped, _kept, idle] = [KEY, KEY, IDLE].map(|key| hold(&places, key));
        drop(idle);
        clock.set(LATER);

        let _other = race(&places, |_| drop(dropped), |p| hold(p, NEWCOMER));

        assert_eq!((left(&places), places.stats().keys), (1, 2));
    });
}

#[test]
fn a_permit_that_is_dropped_as_its_key_changes_plan_comes_back() {
    explore_within(2, || {
        let places = places(2, &LaggingClock::default());
        let permit = hold(&places, KEY);

        let ((), other) = race(
            &places,
            |_| drop(permit),
            |p| p.request_under(&at_most(3), &KEY, 1).acquire().unwrap().into_owned(),
        );

        assert_eq!(left(&places), 1);
        drop(other);
        assert_eq!(left(&places), 2);
    });
}

#[test]
fn a_permit_that_is_taken_and_dropped_as_the_limit_changes_comes_back() {
    explore_within(2, || {
        let places = places(2, &LaggingClock::default());
        let _kept = hold(&places, KEY);

        race(&places, |p| drop(hold(p, KEY)), |p| p.set_limit(at_most(3)).unwrap());

        assert_eq!(left(&places), 2);
    });
}

#[test]
fn a_release_reaches_a_waiter_that_is_joining() {
    let slept = explore_within(2, || {
        let places = places(1, &LaggingClock::default());
        let permit = hold(&places, KEY);

        let (waiter, ()) = race(&places, wait, |_| drop(permit));

        let slept = waiter.is_waiting();
        drop(waiter.finish().unwrap());
        assert_eq!(left(&places), 1);
        slept
    });
    assert_eq!(Vec::from_iter(slept), [false, true]);
}

#[test]
fn a_waiter_that_is_cancelled_passes_a_release_on() {
    for has_next in [false, true] {
        explore_within(2, move || {
            let places = places(1, &LaggingClock::default());
            let (permit, head) = (hold(&places, KEY), wait(&places));
            let next = has_next.then(|| wait(&places));

            race(&places, |_| drop(permit), |_| drop(head));

            drop(next.map(|next| next.finish().unwrap()));
            assert!(places.acquire(&KEY).is_ok());
        });
    }
}

/// loom fails a model in which two accesses to a cell are not ordered.
#[test]
fn a_permit_publishes_its_holders_work_to_the_next() {
    let served = explore(|| {
        let places = places(1, &LaggingClock::default());
        drop(hold(&places, KEY));
        let shared = Arc::new((places, Cell::new(0)));
        let work = |(places, count): &(Arc<Places>, Cell<u32>)| {
            if let Ok(_permit) = places.acquire(&KEY) {
                count.set(count.get() + 1);
            }
        };

        race(&shared, work, work);

        shared.1.get()
    });
    assert_eq!(Vec::from_iter(served), [1, 2]);
}

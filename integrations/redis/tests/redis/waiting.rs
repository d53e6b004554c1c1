//! Waiting for permits that instances share.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use ratecore::{Gcra, Rate};
use ratecore_redis::{block_on, wait_all};
use ratecore_redis_servers::Server;

use crate::support::{Limiter, PATIENCE, open, permits, shared, standing, until};

fn paced(server: &Server, per_second: u64) -> Limiter {
    open(&server.url()).limiter("api", Gcra::new(Rate::per_second(per_second), 1).unwrap().into())
}

#[tokio::test]
async fn the_waiters_of_one_instance_are_served_in_order_and_at_the_rate() {
    let Some(server) = Server::start() else { return };
    let (limiter, served, start) = (paced(&server, 20), Mutex::new(Vec::new()), Instant::now());
    join_all((0..10).map(async |waiter| {
        let decision = limiter.request("alice", 1).wait_async(None, tokio::time::sleep).await;
        assert!(decision.is_allowed() && !decision.is_fallback());
        served.lock().unwrap().push(waiter);
    }))
    .await;
    assert_eq!(*served.lock().unwrap(), Vec::from_iter(0..10));
    assert!(start.elapsed() >= Duration::from_millis(440), "{:?}", start.elapsed());
}

#[test]
fn many_instances_with_many_waiters_do_not_poll_in_a_crowd() {
    const INSTANCES: u64 = 8;
    const WAITERS: u64 = 10;

    let Some(server) = Server::start() else { return };
    let instances = Vec::from_iter((0..INSTANCES).map(|_| paced(&server, 50)));
    let before = server.script_calls();
    thread::scope(|scope| {
        for limiter in instances.iter().flat_map(|limiter| [limiter; WAITERS as usize]) {
            scope.spawn(|| assert!(limiter.request("alice", 1).wait(Some(PATIENCE)).is_allowed()));
        }
    });
    // If each instance asked for each permit, that would be eight calls.
    let calls = (server.script_calls() - before) as f64 / (INSTANCES * WAITERS) as f64;
    assert!(calls < 5.0, "{calls} calls for each permit");
}

#[test]
fn a_wait_that_cannot_end_in_time_is_refused_and_spends_nothing() {
    let Some(server) = Server::start() else { return };
    let store = open(&server.url());
    let (scarce, ample): (Limiter, Limiter) =
        (store.limiter("scarce", permits(1)), store.limiter("ample", permits(9)));
    assert!(shared(scarce.check("alice")).is_allowed());

    let outcome = wait_all([ample.request("alice", 1), scarce.request("alice", 1)], Some(PATIENCE));
    assert_eq!((outcome.decision.is_allowed(), outcome.binding), (false, Some(1)));
    assert_eq!(standing(&ample, "alice").remaining(), 9);
}

#[test]
fn another_instances_reset_reaches_a_waiter() {
    let Some(server) = Server::start() else { return };
    let [limiter, other]: [Limiter; 2] =
        [(); 2].map(|()| open(&server.url()).limiter("api", permits(1)));
    assert!(shared(other.check("alice")).is_allowed());

    let before = server.script_calls();
    let waiter = thread::spawn(move || limiter.request("alice", 1).wait(None));
    until("the waiter has asked", || server.script_calls() > before);
    block_on(other.reset("alice")).unwrap();
    until("the waiter is served", || waiter.is_finished());
    assert!(waiter.join().unwrap().is_allowed());
}

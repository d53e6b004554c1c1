//! After a short outage, Redis has counted what was admitted: no more and no less.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use ratecore::{ManualClock, Rate};
use ratecore_redis::{OnOutage, Store, block_on};
use ratecore_redis_servers::{Cluster, Server, unused_url};

use crate::support::{
    Limiter, SHORT_TIMEOUT, alone, gcra, open, open_impatient, open_on, permits, run, shared,
    standing, standing_once_back, until,
};

const OUTAGE: Duration = Duration::from_millis(1_500);

#[test]
fn checks_during_a_pause_are_counted_once_if_admitted() {
    assert_counted_exactly(OnOutage::default());
}

#[test]
fn checks_during_a_pause_are_not_counted_if_denied() {
    assert_counted_exactly(OnOutage::DenyAll);
}

/// The script turns away most calls that reach it late. Under an injected clock it runs them all, as
/// if only their replies had been held up.
fn assert_counted_exactly(on_outage: OnOutage) {
    const QUOTA: u64 = 10_000;

    let Some(server) = Server::start() else { return };
    let (url, clock) = (server.url(), Arc::new(ManualClock::new()));
    let injected = Store::builder(&url).timeout(SHORT_TIMEOUT).clock(Arc::clone(&clock));
    let cases = [
        ("real", open_impatient(&url), open(&url)),
        ("injected", injected.open().unwrap(), open_on(&clock, &url)),
    ];
    let cases = cases.map(|(name, store, other)| -> [Limiter; 2] {
        [store, other].map(|store| store.limiter_with(name, permits(QUOTA), on_outage.clone()))
    });

    server.pause();
    let admitted = thread::scope(|scope| {
        let callers = cases
            .each_ref()
            .map(|[limiter, _]| [(); 3].map(|()| scope.spawn(|| admitted_alone(limiter, "alice"))));
        callers.map(|callers| callers.map(|caller| caller.join().unwrap()).iter().sum::<u64>())
    });
    server.resume();

    for ([limiter, other], admitted) in cases.iter().zip(admitted) {
        assert_eq!(admitted == 0, matches!(on_outage, OnOutage::DenyAll));
        // Once this has an answer, the server has run the calls that waited for it.
        let _ = standing_once_back(limiter, "alice");
        until("Redis has the count", || standing(other, "alice").remaining() == QUOTA - admitted);
        thread::sleep(SHORT_TIMEOUT);
        assert_eq!(standing(other, "alice").remaining(), QUOTA - admitted);
    }
}

#[test]
fn a_stalled_server_keeps_nobody_waiting() {
    let Some(server) = Server::start() else { return };
    let limiter: Limiter = open_impatient(&server.url()).limiter("api", permits(100));
    server.pause();
    let start = Instant::now();
    (0..50).for_each(|_| _ = alone(limiter.check("alice")));
    assert!(start.elapsed() < 20 * SHORT_TIMEOUT);
}

#[test]
fn a_connection_that_was_closed_while_idle_costs_no_request() {
    let Some(server) = Server::start() else { return };
    let limiter: Limiter = open(&server.url()).limiter_with("api", permits(2), OnOutage::DenyAll);
    for remaining in (0..2).rev() {
        run::<()>(&server, "CLIENT KILL TYPE normal");
        let decision = shared(limiter.check("alice"));
        assert_eq!((decision.is_allowed(), decision.remaining()), (true, remaining));
        // A connection that closes under a call is another matter, so let the survey finish.
        until("the connection is idle", || {
            let clients: String = run(&server, "CLIENT LIST");
            let is_idle = |it: &str| !it.contains(" idle=0 ") && !it.contains(" idle=1 ");
            remaining == 0 || clients.lines().any(|it| it.contains("cmd=eval") && is_idle(it))
        });
    }
}

#[test]
fn a_pause_gives_each_instance_only_what_was_left() {
    let Some(server) = Server::start() else { return };
    assert_bounded(&server.url(), || server.pause(), || server.resume());
}

#[test]
fn a_full_memory_gives_each_instance_only_what_was_left() {
    let Some(server) = Server::start() else { return };
    let limit = |bytes| run::<()>(&server, &format!("CONFIG SET maxmemory {bytes}"));
    assert_bounded(&server.url(), || limit(1), || limit(0));
}

#[test]
fn a_read_only_server_gives_each_instance_only_what_was_left() {
    let Some(server) = Server::start() else { return };
    let nobody = unused_url().replace("redis://", "").replace(':', " ");
    let follow = |primary| run::<()>(&server, &format!("REPLICAOF {primary}"));
    assert_bounded(&server.url(), || follow(&*nobody), || follow("NO ONE"));
}

#[test]
fn a_paused_cluster_gives_each_instance_only_what_was_left() {
    let Some(cluster) = Cluster::start(3, 0) else { return };
    let nodes = || cluster.nodes().iter();
    assert_bounded(
        &cluster.url(),
        || nodes().for_each(Server::pause),
        || nodes().for_each(Server::resume),
    );
}

/// Three instances have seen 90 of 100 an hour spent. A permit comes back only after 36 s.
fn assert_bounded(url: &str, disturb: impl Fn(), mend: impl Fn()) {
    let limiter = |store: Store| -> Limiter { store.limiter("api", gcra(Rate::per_hour(100))) };
    let (other, instances) = (limiter(open(url)), [(); 3].map(|()| limiter(open_impatient(url))));
    assert!(shared(other.check_n("alice", 90)).is_allowed());
    for instance in &instances {
        // An instance whose estimate of the time trails the other's sees 9 for a moment.
        until("it has seen them", || standing_once_back(instance, "alice").remaining() == 10);
    }

    disturb();
    let admitted = thread::scope(|scope| {
        let callers = instances.each_ref().map(|it| scope.spawn(|| admitted_alone(it, "alice")));
        callers.map(|caller| caller.join().unwrap())
    });
    mend();
    assert_eq!(admitted, [10; 3]);

    // 120 permits take 72 minutes to come back.
    let permits_in_use = || standing_once_back(&other, "alice").reset_after().as_secs() / 36 + 1;
    until("Redis has counted them", || permits_in_use() >= 120);
    thread::sleep(SHORT_TIMEOUT);
    assert_eq!(permits_in_use(), 120);
    assert!(!shared(other.check("alice")).is_allowed());
}

/// Checks `key` throughout an outage, and at least 20 times.
fn admitted_alone(limiter: &Limiter, key: &str) -> u64 {
    let start = Instant::now();
    let checks = (0..).take_while(|&count| count < 20 || start.elapsed() < OUTAGE).map(|_| {
        thread::sleep(Duration::from_millis(5));
        block_on(limiter.check(key))
    });
    checks.filter(|it| it.is_allowed()).inspect(|it| assert!(it.is_fallback())).count() as u64
}

//! Instances that are far from the server, and callers that hang up.

use std::pin::pin;
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use futures_util::future::join_all;
use ratecore::Override;
use ratecore_redis::{block_on, check_all};
use ratecore_redis_servers::{Cluster, Server};

use crate::support::proxy::Proxy;
use crate::support::{Limiter, open, permits, shared, standing, until};

#[test]
fn four_distant_instances_admit_exactly_the_quota_of_one_key() {
    let Some(server) = Server::start() else { return };
    let admitted = thread::scope(|scope| {
        let instances = [5, 10, 15, 20].map(|delay| {
            let proxy = Proxy::start(&server, Duration::from_millis(delay));
            scope.spawn(move || {
                let limiter: Limiter = open(proxy.url()).limiter("api", permits(600));
                let wave = |_| block_on(join_all((0..10).map(|_| limiter.check("alice"))));
                let decisions = Vec::from_iter((0..25).flat_map(wave));
                assert!(decisions.iter().all(|decision| !decision.is_fallback()));
                decisions.iter().filter(|decision| decision.is_allowed()).count()
            })
        });
        instances.map(|instance| instance.join().unwrap()).iter().sum::<usize>()
    });
    assert_eq!(admitted, 600);
}

/// The distant instance's time trails the server's, and so the near one's first charge.
#[test]
fn a_distant_instance_gets_the_last_permit_of_a_burst() {
    let Some(server) = Server::start() else { return };
    let proxy = Proxy::start(&server, Duration::from_millis(20));
    let [near, distant]: [Limiter; 2] =
        [&server.url(), proxy.url()].map(|url| open(url).limiter("api", permits(3)));

    assert!(shared(near.check("alice")).is_allowed());
    assert_eq!(shared(distant.check("alice")).remaining(), 1);
    assert!(shared(near.check_n("bob", 2)).is_allowed());
    assert!(shared(distant.check("bob")).is_allowed());
    assert!(!shared(distant.check("bob")).is_allowed());
}

#[test]
fn a_refused_caller_who_hangs_up_leaves_no_charge_on_one_server() {
    let Some(server) = Server::start() else { return };
    hang_up_while_refused(&server.url());
}

#[test]
fn a_refused_caller_who_hangs_up_leaves_no_charge_on_a_cluster() {
    let Some(cluster) = Cluster::start(3, 0) else { return };
    hang_up_while_refused(&cluster.url());
}

fn hang_up_while_refused(url: &str) {
    // Without a cache no denial is known beforehand, so each request reaches Redis.
    let store = crate::support::patient(url).cache_budget(0).open().unwrap();
    let (pace, daily): (Limiter, Limiter) =
        (store.limiter("pace", permits(1)), store.limiter("daily", permits(1_000)));
    assert!(shared(pace.check("spent")).is_allowed());
    block_on(pace.set_override("blocked", Override::Blocked, None)).unwrap();

    for (turn, address) in (0..400).zip(["spent", "blocked"].into_iter().cycle()) {
        let mut request = pin!(check_all([daily.request("all", 1), pace.request(address, 1)]));
        let _ = request.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        // Hang up before the request is sent, while it is under way, and after its reply.
        thread::sleep(Duration::from_micros(turn % 20 * 25));
    }
    until("the daily budget is whole", || standing(&daily, "all").remaining() == 1_000);
}

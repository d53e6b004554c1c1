//! The round trips that an instance saves, and what that costs in freshness.

use std::thread;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use ratecore_redis::block_on;
use ratecore_redis_servers::Server;

use crate::support::proxy::Proxy;
use crate::support::{DENIAL_TRUSTED_FOR, Limiter, open, patient, permits, run, shared};

#[test]
fn an_uncontended_check_takes_one_round_trip() {
    let Some(server) = Server::start() else { return };
    let limiter: Limiter = open(&server.url()).limiter("api", permits(100));
    (0..100).for_each(|_| assert!(shared(limiter.check("alice")).is_allowed()));
    // A write is sent again if the machine stalls under it.
    assert!((100..105).contains(&server.script_calls()), "{}", server.script_calls());
}

#[test]
fn concurrent_checks_of_a_key_share_round_trips_and_keep_their_order() {
    let Some(server) = Server::start() else { return };
    let proxy = Proxy::start(&server, Duration::from_millis(20));
    let limiter: Limiter = open(proxy.url()).limiter("api", permits(500));

    let decisions = block_on(join_all((0..500).map(|_| limiter.check("alice"))));
    assert!(decisions.iter().all(|decision| decision.is_allowed() && !decision.is_fallback()));
    assert!(decisions.iter().map(|decision| decision.remaining()).eq((0..500).rev()));
    assert!(server.script_calls() <= 25, "{}", server.script_calls());
}

#[test]
fn concurrent_checks_of_many_keys_share_script_calls_and_not_their_failures() {
    let Some(server) = Server::start() else { return };
    let limiter: Limiter = open(&server.url()).limiter("api", permits(2));
    assert!(shared(limiter.check("500")).is_allowed());
    let name = server.keys().remove(0);
    run::<()>(&server, &format!("DEL {name}"));
    run::<()>(&server, &format!("RPUSH {name} junk"));

    let decisions = block_on(join_all((0..1_000).map(|key| limiter.check(&key.to_string()))));
    for (key, decision) in decisions.iter().enumerate() {
        // The one that is decided alone goes on from the permit that it was seen to spend.
        let expected = if key == 500 { (0, true) } else { (1, false) };
        assert_eq!((decision.remaining(), decision.is_fallback()), expected, "{key}");
    }
    assert!(server.script_calls() < 1_000, "{}", server.script_calls());
}

#[test]
fn an_exhausted_key_is_asked_about_only_when_its_denial_runs_out() {
    let Some(server) = Server::start() else { return };
    let limiter: Limiter = open(&server.url()).limiter("api", permits(1));
    let start = Instant::now();
    let admitted = (0..10_000).filter(|_| shared(limiter.check("alice")).is_allowed()).count();
    let renewals = start.elapsed().div_duration_f64(DENIAL_TRUSTED_FOR) as u64;
    assert_eq!(admitted, 1);
    assert!(server.script_calls() <= 2 + renewals, "{}", server.script_calls());
}

#[test]
fn another_instances_reset_is_seen_once_a_denial_runs_out() {
    let Some(server) = Server::start() else { return };
    let [limiter, other]: [Limiter; 2] =
        [(); 2].map(|()| open(&server.url()).limiter("api", permits(1)));
    let _ = shared(limiter.check("alice"));
    assert!(!shared(limiter.check("alice")).is_allowed());

    block_on(other.reset("alice")).unwrap();
    thread::sleep(DENIAL_TRUSTED_FOR);
    assert!(shared(limiter.check("alice")).is_allowed());
}

#[test]
fn an_instance_sees_its_own_refund_without_waiting_for_it() {
    let Some(server) = Server::start() else { return };
    let limiter: Limiter = open(&server.url()).limiter("api", permits(1));
    for _ in 0..50 {
        let (decision, receipt) = block_on(limiter.request("alice", 1).check_refundable());
        assert!(decision.is_allowed() && !decision.is_fallback());
        drop(receipt.unwrap().refund());
    }
}

#[test]
fn an_instance_without_a_cache_is_still_exact() {
    let Some(server) = Server::start() else { return };
    let store = patient(&server.url()).cache_budget(0).open().unwrap();
    let limiter: Limiter = store.limiter("api", permits(5));
    assert_eq!((0..9).filter(|_| shared(limiter.check("alice")).is_allowed()).count(), 5);
}

//! Redis keeps a key for as long as it matters, and not much longer.

use std::time::Duration;

use ratecore::{Override, Rate};
use ratecore_redis::block_on;
use ratecore_redis_servers::Server;

use crate::support::{Limiter, algorithms, gcra, only_name, open, permits, run, shared, until};

const NEVER: i64 = -1;

#[test]
fn idle_keys_expire_and_can_be_used_again() {
    let Some(server) = Server::start() else { return };
    let store = open(&server.url());
    let quotas = algorithms("5/120ms".parse().unwrap());
    let limiters: [Limiter; 6] = quotas.map(|(name, quota)| store.limiter(name, quota));
    let spend_all = || limiters.iter().all(|it| shared(it.check_n("alice", 5)).is_allowed());

    assert!(spend_all());
    until("the keys have expired", || server.keys().is_empty());
    assert!(spend_all());
}

#[test]
fn a_key_lasts_until_its_permits_are_back() {
    let Some(server) = Server::start() else { return };
    let limiter: Limiter = open(&server.url()).limiter("api", gcra(Rate::per_hour(6)));
    let _ = shared(limiter.check_n("alice", 2));
    assert_lasts_about(&server, 1_200);
}

#[test]
fn a_key_lasts_as_long_as_its_override() {
    let Some(server) = Server::start() else { return };
    let limiter: Limiter = open(&server.url()).limiter("api", gcra(Rate::per_hour(6)));
    let block = |duration| block_on(limiter.set_override("alice", Override::Blocked, duration));
    let _ = shared(limiter.check("alice"));

    block(Some(Duration::from_secs(7_200))).unwrap();
    assert_lasts_about(&server, 7_200);

    block(None).unwrap();
    assert_eq!(seconds_left(&server), NEVER);

    assert_eq!(block_on(limiter.remove_override("alice")), Ok(true));
    assert_lasts_about(&server, 600);
}

#[test]
fn a_permanent_override_outlasts_charges_and_resets() {
    let Some(server) = Server::start() else { return };
    let limiter: Limiter = open(&server.url()).limiter("api", permits(5));
    block_on(limiter.set_override("alice", Override::Quota(permits(9)), None)).unwrap();
    assert_eq!(shared(limiter.check("alice")).remaining(), 8);
    assert_eq!(seconds_left(&server), NEVER);

    block_on(limiter.reset("alice")).unwrap();
    assert_eq!(seconds_left(&server), NEVER);
}

#[test]
fn what_spends_nothing_stores_nothing() {
    let Some(server) = Server::start() else { return };
    let limiter: Limiter = open(&server.url()).limiter("api", permits(5));
    assert!(shared(limiter.peek("peeked")).is_allowed());
    assert!(shared(limiter.check_n("free", 0)).is_allowed());
    assert!(!shared(limiter.check_n("denied", 6)).is_allowed());
    block_on(limiter.reset("reset")).unwrap();
    assert_eq!(block_on(limiter.remove_override("plain")), Ok(false));
    assert_eq!(server.keys(), [""; 0]);
}

fn seconds_left(server: &Server) -> i64 {
    run(server, &format!("TTL {}", only_name(server)))
}

#[track_caller]
fn assert_lasts_about(server: &Server, seconds: i64) {
    let left = seconds_left(server);
    assert!((seconds - 20..=seconds + 2).contains(&left), "{left} s are left");
}

//! A store finds the primary through sentinels, and follows it.

use ratecore_redis::OnOutage;
use ratecore_redis_servers::{Server, unused_url};

use crate::errors::{PASSWORD, assert_bad_setting, assert_refused};
use crate::support::{
    Limiter, alone, assert_written_back, open, patient, permits, run, shared, until,
};

#[test]
fn a_replica_takes_over_from_a_dead_primary() {
    let Some([mut primary, replica, sentinel]) = monitored_pair() else { return };
    let limiter: Limiter = open(&url(&sentinel, "main")).limiter("api", permits(5));
    assert_eq!(shared(limiter.check("alice")).remaining(), 4);
    until("the replica has the key", || replica.keys().iter().any(|key| key.contains(":api:")));

    run::<()>(&sentinel, "SENTINEL SET main down-after-milliseconds 1500");
    primary.kill();
    assert!(alone(limiter.check("alice")).is_allowed());
    assert_written_back(&limiter, "alice", 3);
}

#[test]
fn a_primary_that_still_takes_writes_is_left_once_it_is_replaced() {
    let Some([_primary, replica, sentinel]) = monitored_pair() else { return };
    let store = open(&url(&sentinel, "main"));
    let limiter: Limiter = store.limiter_with("api", permits(5), OnOutage::DenyAll);
    assert_eq!(shared(limiter.check("alice")).remaining(), 4);
    until("the replica has the key", || replica.keys().iter().any(|key| key.contains(":api:")));

    // The old primary is told nothing, as if the sentinel could not reach it.
    run::<()>(&replica, "REPLICAOF NO ONE");
    run::<()>(&sentinel, "SENTINEL REMOVE main");
    run::<()>(&sentinel, &format!("SENTINEL MONITOR main 127.0.0.1 {} 1", replica.port()));
    until("the new primary is used", || {
        assert_eq!(shared(limiter.check_n("alice", 0)).remaining(), 4);
        replica.script_calls() != 0
    });
}

#[test]
fn a_url_has_several_sentinels_a_database_and_two_passwords() {
    let Some(primary) = Server::start_with(&["--requirepass", "a/b"]) else { return };
    let Some(sentinel) = Server::start_sentinel("main", &primary) else { return };
    run::<()>(&sentinel, &format!("ACL SETUSER default >{PASSWORD}+&"));
    let hosts = format!("{},127.0.0.1:{}", unused_url().replace("redis://", ""), sentinel.port());
    let options = format!("sentinel_password={PASSWORD}+%26");
    let store = open(&format!("redis+sentinel://:a%2Fb@{hosts}/main/2?{options}"));
    let limiter: Limiter = store.limiter("api", permits(5));

    assert_eq!(shared(limiter.check("alice")).remaining(), 4);
    assert!(run::<String>(&primary, "INFO keyspace").contains("db2:keys=1,"));
    assert!(!format!("{store:?}").contains(PASSWORD));
    assert_refused(&url(&sentinel, "main"), "auth");
}

#[test]
fn a_wrong_name_or_kind_of_server_is_an_error() {
    let Some(primary) = Server::start() else { return };
    let Some(sentinel) = Server::start_sentinel("main", &primary) else { return };
    assert_bad_setting(patient(&url(&sentinel, "other")), "no primary of that name");
    assert_bad_setting(patient(&url(&primary, "main")), "not a sentinel");
    assert_bad_setting(patient(&sentinel.url()), "redis+sentinel://");
    assert_bad_setting(patient(&url(&sentinel, "main")).other_node(&primary.url()), "one URL");
}

#[test]
fn a_malformed_url_is_shown_the_form_that_works() {
    let address = unused_url().replace("redis://", "");
    for rest in [
        format!(":{PASSWORD}@{address}"),
        format!(":{PASSWORD}@/main"),
        format!(":{PASSWORD}@{address},/main"),
        format!(":{PASSWORD}@{address}/main/first"),
        format!("{address}/{PASSWORD}@{address}/main"),
        format!("{address}/main?password={PASSWORD}"),
    ] {
        assert_bad_setting(patient(&format!("redis+sentinel://{rest}")), "/name[/database]");
    }
}

#[test]
fn a_store_opens_while_the_sentinels_are_down() {
    let url = format!("{}/main", unused_url().replace("redis:", "redis+sentinel:"));
    let limiter: Limiter = open(&url).limiter("api", permits(5));
    assert!(alone(limiter.check("alice")).is_allowed());
}

/// A primary, its replica, and a sentinel that knows both.
fn monitored_pair() -> Option<[Server; 3]> {
    let primary = Server::start_with(&["--repl-diskless-sync-delay", "0"])?;
    let replica = Server::start_with(&["--replicaof", "127.0.0.1", &primary.port().to_string()])?;
    until("the replica has synced", || {
        run::<String>(&primary, "INFO replication").contains("state=online")
    });
    let sentinel = Server::start_sentinel("main", &primary)?;
    until("the sentinel has heard from the replica", || {
        let replicas: Vec<Vec<String>> = run(&sentinel, "SENTINEL REPLICAS main");
        replicas.concat().windows(2).any(|field| field == ["master-link-status", "ok"])
    });
    Some([primary, replica, sentinel])
}

fn url(sentinel: &Server, name: &str) -> String {
    format!("redis+sentinel://127.0.0.1:{}/{name}", sentinel.port())
}

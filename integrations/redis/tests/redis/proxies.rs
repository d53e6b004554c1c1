//! One address, with something other than one up-to-date primary behind it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join_all;
use ratecore_redis::{OnOutage, block_on};
use ratecore_redis_servers::Server;

use crate::errors::assert_bad_setting;
use crate::support::gateway::{self, Fate};
use crate::support::{Limiter, alone, open, patient, permits, shared, standing_once_back};

#[test]
fn keys_are_exact_behind_a_proxy_that_looks_like_one_server() {
    assert_exact_on_three(|words, first| match &*words[0] {
        "CLUSTER" | "TIME" | "INFO" => Fate::Forward(first),
        _ => Fate::Error("ERR unknown command"),
    });
}

#[test]
fn keys_are_exact_behind_a_proxy_that_hangs_up_on_all_but_scripts() {
    assert_exact_on_three(|_, _| Fate::HangUp);
}

fn assert_exact_on_three(otherwise: fn(&[String], u16) -> Fate) {
    let Some(servers) = three_servers() else { return };
    let ports = Vec::from_iter(servers.iter().map(Server::port));
    let url = gateway::start(move |_, words| {
        by_first_key(words, &ports).unwrap_or_else(|| otherwise(words, ports[0]))
    });
    assert_eq!(admitted_of_30_keys(&open(&url).limiter("api", permits(10))), 300);
    assert_eq!(servers.iter().map(|server| server.keys().len()).sum::<usize>(), 30);
}

#[test]
fn a_proxy_that_comes_back_with_more_servers_is_found_out() {
    let Some(servers) = three_servers() else { return };
    let ports = Vec::from_iter(servers.iter().map(Server::port));
    let url = gateway::start(move |connection, words| match connection {
        0 if words.iter().any(|word| word.contains(":restart:")) => Fate::HangUp,
        0 => Fate::Forward(ports[0]),
        _ => by_first_key(words, &ports).unwrap_or(Fate::HangUp),
    });
    let store = open(&url);
    let restart: Limiter = store.limiter_with("restart", permits(1), OnOutage::DenyAll);
    let _ = alone(restart.check("alice"));
    let _ = standing_once_back(&restart, "alice");
    assert_eq!(admitted_of_30_keys(&store.limiter("api", permits(10))), 300);
}

#[test]
fn keys_share_script_calls_behind_a_proxy_with_one_server() {
    let Some(server) = Server::start() else { return };
    let (port, most_keys) = (server.port(), Arc::new(AtomicUsize::new(0)));
    let seen = Arc::clone(&most_keys);
    let url = gateway::start(move |_, words| {
        if words[0] == "EVALSHA" {
            seen.fetch_max(words[2].parse().unwrap(), Relaxed);
        }
        by_first_key(words, &[port]).unwrap_or(Fate::HangUp)
    });
    let limiter: Limiter = open(&url).limiter("api", permits(10));
    assert_eq!(server.keys(), [""; 0]);
    let both = [limiter.request("alice", 1), limiter.request("bob", 1)];
    assert!(shared(async { ratecore_redis::check_all(both).await.decision }).is_allowed());
    assert_eq!(most_keys.load(Relaxed), 2);
}

#[test]
fn a_primary_that_has_become_a_replica_is_left_for_a_new_connection() {
    for error in [
        "READONLY You can't write against a read only replica.",
        "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.",
        "ERR Error running script (call to f_0): @user_script:9: @user_script: 9: -READONLY You \
         can't write against a read only replica.",
    ] {
        let Some(server) = Server::start() else { return };
        let port = server.port();
        let url = gateway::start(move |connection, words| match (connection, &*words[0]) {
            (0, "EVALSHA") => Fate::Error(error),
            _ => Fate::Forward(port),
        });
        let limiter: Limiter = open(&url).limiter_with("api", permits(5), OnOutage::DenyAll);
        let _ = alone(limiter.check("alice"));
        assert_eq!(standing_once_back(&limiter, "alice").remaining(), 5, "{error}");
    }
}

#[test]
fn a_server_whose_scripts_cannot_write_after_reading_the_time_is_too_old() {
    let Some(server) = Server::start() else { return };
    let port = server.port();
    let url = gateway::start(move |_, words| match words.get(1) {
        Some(script) if script.len() < 100 && script.contains("'SET'") => Fate::Error(
            "ERR Error running script (call to f_0): @user_script:1: @user_script: 1: Write \
             commands not allowed after non deterministic commands.",
        ),
        _ => Fate::Forward(port),
    });
    assert_bad_setting(patient(&url), "Redis 5 or later");
}

fn three_servers() -> Option<Vec<Server>> {
    (0..3).map(|_| Server::start()).collect()
}

/// As Envoy and twemproxy do, it pays no heed to a script's other keys.
fn by_first_key(words: &[String], ports: &[u16]) -> Option<Fate> {
    let key = words.get(3).filter(|_| words[0].starts_with("EVAL") && words[2] != "0")?;
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    Some(Fate::Forward(ports[hasher.finish() as usize % ports.len()]))
}

/// Each round starts on another key, so that a batch would too.
fn admitted_of_30_keys(limiter: &Limiter) -> usize {
    let rounds = (0..30).flat_map(|round| {
        block_on(join_all((0..30).map(|key| limiter.check(&((key + round) % 30).to_string()))))
    });
    rounds.inspect(|it| assert!(!it.is_fallback())).filter(|it| it.is_allowed()).count()
}

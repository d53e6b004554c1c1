//! The names and values that Redis holds.

use std::sync::Arc;
use std::time::Duration;

use ratecore::{Decision, ManualClock, Override, Rate};
use ratecore_redis::{OnOutage, Store, block_on};
use ratecore_redis_servers::Server;
use redis::Commands;

use crate::support::{
    Limiter, algorithms, alone, only_name, open, open_on, patient, permits, run, shared,
};

/// Each line is a key's name and its value in hex. Never edit one: servers hold such values.
const FORMAT_1: &str = include_str!("format_1.txt");

/// Under 10 a minute, `alice` spent 6 at 1 s and 2 at 20 s. This is her next check, at 30 s.
#[test]
fn usage_stored_in_format_1_still_opens() {
    let Some(server) = Server::start() else { return };
    let store = restore_format_1(&server);
    let expected = [(5, 25), (1, 30), (1, 30), (1, 60), (1, 60), (1, 60)];
    for ((name, quota), (left, full_in)) in
        algorithms(Rate::per_minute(10)).into_iter().zip(expected)
    {
        let limiter: Limiter = store.limiter(name, quota);
        assert_eq!(shared(limiter.peek("alice")), allowed(10, left, full_in), "{name}");
    }

    // Only a denial shows when the first 6 come back.
    let waits = algorithms(Rate::per_minute(10)).map(|(name, quota)| {
        let limiter: Limiter = store.limiter(name, quota);
        shared(limiter.check_n("alice", 8)).retry_after()
    });
    assert_eq!(waits, [7, 30, 30, 30, 31, 31].map(|wait| Some(Duration::from_secs(wait))));
}

/// Each was set at 0 s, the block for ten minutes and the others for good.
#[test]
fn overrides_stored_in_format_1_still_open() {
    let Some(server) = Server::start() else { return };
    let limiter: Limiter = restore_format_1(&server).limiter("overrides", permits(10));
    assert_eq!(shared(limiter.check("30 a minute")), allowed(30, 29, 2));
    assert_eq!(shared(limiter.check("unlimited")), allowed(u64::MAX, u64::MAX, 0));
    assert_eq!(shared(limiter.check("blocked")).retry_after(), Some(Duration::from_secs(570)));
}

/// Returns a store whose time is 30 s.
fn restore_format_1(server: &Server) -> Store {
    for (name, hex) in FORMAT_1.lines().map(|line| line.split_once(' ').unwrap()) {
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        let value: Vec<_> = (0..hex.len()).step_by(2).map(byte).collect();
        let () = server.connection().set(name, value).unwrap();
    }
    let clock = Arc::new(ManualClock::new());
    let store = open_on(&clock, &server.url());
    clock.set(Duration::from_secs(30));
    store
}

fn allowed(limit: u64, remaining: u64, seconds_until_full: u64) -> Decision {
    Decision::new(limit, remaining, Duration::from_secs(seconds_until_full))
}

#[test]
fn a_name_is_the_prefix_the_version_the_limit_and_a_digest() {
    let Some(server) = Server::start() else { return };
    let store = patient(&server.url()).prefix("shop:eu").open().unwrap();
    let limiter: Limiter = store.limiter("/users/{id}", permits(5));
    let _ = shared(limiter.check("alice"));

    let name = only_name(&server);
    let digest = name.strip_prefix("shop:eu:v1:/users/_id_:").expect(&name);
    assert!(digest.len() == 32 && digest.chars().all(|it| it.is_ascii_hexdigit()), "{name}");
}

#[test]
fn prefixes_limits_and_databases_keep_usage_apart() {
    let Some(server) = Server::start() else { return };
    let places = [(0, "a", "{x}"), (0, "a", "_x_"), (0, "b", "{x}"), (1, "a", "{x}")];
    for (database, prefix, name) in places {
        let store = patient(&format!("{}/{database}", server.url())).prefix(prefix).open().unwrap();
        let limiter: Limiter = store.limiter(name, permits(1));
        assert!(shared(limiter.check("alice")).is_allowed(), "{database} {prefix} {name}");
    }
}

#[test]
fn no_name_or_value_has_the_text_of_a_key() {
    const TOKEN: &str = "s3cr3t";

    let Some(server) = Server::start() else { return };
    let store = open(&server.url());
    for (name, quota) in algorithms(Rate::per_day(5)) {
        let limiter: Limiter = store.limiter(name, quota);
        let _ = shared(limiter.check(TOKEN));
        block_on(limiter.set_override(TOKEN, Override::Blocked, None)).unwrap();
    }
    let names = server.keys();
    assert_eq!(names.len(), 6);
    for name in names {
        let value: Vec<u8> = run(&server, &format!("GET {name}"));
        assert!(!name.contains(TOKEN) && !String::from_utf8_lossy(&value).contains(TOKEN));
    }
}

#[test]
fn a_foreign_value_gives_a_fallback_and_is_left_untouched() {
    let Some(server) = Server::start() else { return };
    // An instance that counted would write that back whenever the key is free.
    let limiter: Limiter =
        open(&server.url()).limiter_with("api", permits(100), OnOutage::AdmitAll);
    let _ = shared(limiter.check("alice"));
    let name = only_name(&server);
    let dump = || run::<Vec<u8>>(&server, &format!("DUMP {name}"));

    for junk in ["SET @ short", "SET @ long-enough-to-have-a-header", "RPUSH @ item", "HSET @ a b"]
    {
        run::<()>(&server, &format!("DEL {name}"));
        run::<()>(&server, &junk.replace('@', &name));
        let before = dump();
        assert!(alone(limiter.check("alice")).is_allowed(), "{junk}");
        assert!(block_on(limiter.set_override("alice", Override::Blocked, None)).is_err());
        assert_eq!(dump(), before, "{junk}");
        assert!(shared(limiter.check("bob")).is_allowed(), "{junk}");
    }
}

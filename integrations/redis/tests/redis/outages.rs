//! While a server is dead or frozen, an instance decides alone, says so, and comes back by itself.

use std::time::{Duration, Instant};

use metrics_exporter_prometheus::PrometheusBuilder;
use ratecore::Override;
use ratecore_redis::{Error, OnOutage, Store, block_on};
use ratecore_redis_servers::{Server, unused_url};

use crate::support::load::Load;
use crate::support::log::Log;
use crate::support::{
    Limiter, SHORT_TIMEOUT, alone, assert_written_back, open, open_impatient, permits, run, shared,
    standing, standing_once_back, until,
};

/// For the scheduler of a busy machine. With the timeout, it is less than a connection may take.
const SLACK: Duration = Duration::from_millis(600);

#[test]
fn callers_ride_out_a_crash() {
    ride_out(Server::kill, Server::restart);
}

#[test]
fn callers_ride_out_a_freeze() {
    ride_out(|server| server.pause(), |server| server.resume());
}

fn ride_out(disturb: fn(&mut Server), mend: fn(&mut Server)) {
    let Some(mut server) = Server::start() else { return };
    let limiter: Limiter = open_impatient(&server.url()).limiter("api", permits(100_000));
    let load = Load::start(&limiter);
    let mut longest_recovery = Duration::ZERO;
    load.await_shared_decisions();
    for _ in 0..2 {
        disturb(&mut server);
        load.await_fallbacks();
        mend(&mut server);
        let mended = Instant::now();
        load.await_shared_decisions();
        longest_recovery = longest_recovery.max(mended.elapsed());
    }
    let longest_wait = load.stop();
    println!("longest wait {longest_wait:?}, longest recovery {longest_recovery:?}");
    assert!(longest_wait < SHORT_TIMEOUT + SLACK);

    let other: Limiter = open(&server.url()).limiter("api", permits(100_000));
    let _ = shared(other.check_n("new", 99_999));
    assert_eq!(standing_once_back(&limiter, "new").remaining(), 1);
}

#[test]
fn a_flushed_script_is_loaded_again_without_a_fallback() {
    let Some(server) = Server::start() else { return };
    let limiter: Limiter = open(&server.url()).limiter("api", permits(5));
    for remaining in [4, 3, 2] {
        run::<()>(&server, "SCRIPT FLUSH");
        assert_eq!(shared(limiter.check("alice")).remaining(), remaining);
    }
}

#[test]
fn a_store_opens_while_the_server_is_down_and_connects_later() {
    let Some(mut server) = Server::start() else { return };
    server.kill();
    let limiter: Limiter = open(&server.url()).limiter("api", permits(5));
    assert!(alone(limiter.check("alice")).is_allowed());

    server.restart();
    assert_written_back(&limiter, "alice", 4);
}

#[test]
fn a_store_opens_while_the_server_is_frozen() {
    let Some(server) = Server::start() else { return };
    server.pause();
    let limiter: Limiter = open_impatient(&server.url()).limiter("api", permits(5));
    assert!(alone(limiter.check("alice")).is_allowed());

    server.resume();
    assert_written_back(&limiter, "alice", 4);
}

#[test]
fn a_store_opens_while_the_server_has_too_many_clients() {
    let Some(server) = Server::start_with(&["--requirepass", "secret"]) else { return };
    let mut only_client = server.connection();
    let mut admit =
        |clients| redis::cmd("CONFIG").arg(("SET", "maxclients", clients)).exec(&mut only_client);
    admit(1).unwrap();
    let url = server.url().replace("://", "://:secret@");
    let limiter: Limiter = open(&url).limiter("api", permits(5));
    assert!(alone(limiter.check("alice")).is_allowed());

    admit(10).unwrap();
    assert_written_back(&limiter, "alice", 4);
}

#[test]
fn a_server_out_of_memory_is_an_outage_until_it_has_room() {
    let Some(server) = Server::start_with(&["--maxmemory", "1"]) else { return };
    let limiter: Limiter = open(&server.url()).limiter("api", permits(5));
    assert!(alone(limiter.check("alice")).is_allowed());

    run::<()>(&server, "CONFIG SET maxmemory 0");
    assert_written_back(&limiter, "alice", 4);
    assert_eq!(shared(limiter.check("alice")).remaining(), 3);
}

#[test]
fn alone_an_instance_enforces_the_whole_quota() {
    let limiter: Limiter = unreachable_store().limiter("api", permits(5));
    let admitted = |key| (0..9).filter(|_| alone(limiter.check(key)).is_allowed()).count();
    assert_eq!([admitted("alice"), admitted("bob")], [5, 5]);
}

#[test]
fn alone_an_instance_still_refunds_and_resets() {
    let limiter: Limiter = unreachable_store().limiter("api", permits(5));
    let _ = alone(limiter.check("alice"));
    let (_, receipt) = block_on(limiter.request("alice", 3).check_refundable());
    assert!(block_on(receipt.unwrap().refund()));
    assert_eq!(alone(limiter.check_n("alice", 0)).remaining(), 4);

    assert!(matches!(block_on(limiter.reset("alice")), Err(Error::Unavailable(_))));
    assert_eq!(alone(limiter.check_n("alice", 0)).remaining(), 5);
}

#[test]
fn admit_all_passes_more_than_the_quota() {
    let limiter: Limiter = unreachable_store().limiter_with("api", permits(1), OnOutage::AdmitAll);
    assert!((0..5).all(|_| alone(limiter.check("alice")).is_allowed()));
}

#[test]
fn deny_all_asks_for_a_retry_in_a_second() {
    let limiter: Limiter = unreachable_store().limiter_with("api", permits(5), OnOutage::DenyAll);
    assert_eq!(alone(limiter.check("alice")).retry_after(), Some(Duration::from_secs(1)));
    assert!(alone(limiter.check_n("alice", 0)).is_allowed());
}

#[test]
fn what_was_last_seen_of_a_key_holds_in_an_outage() {
    let Some(mut server) = Server::start() else { return };
    let [limiter, other]: [Limiter; 2] =
        [(); 2].map(|()| open(&server.url()).limiter("api", permits(3)));
    let _ = shared(other.check_n("spent", 3));
    block_on(other.set_override("blocked", Override::Blocked, None)).unwrap();
    block_on(other.set_override("raised", Override::Quota(permits(6)), None)).unwrap();
    block_on(other.set_override("unlimited", Override::Unlimited, None)).unwrap();
    let expected = [("spent", 0), ("blocked", 0), ("raised", 6), ("unlimited", 9), ("plain", 3)];
    for (key, _) in expected {
        let _ = standing(&limiter, key);
    }

    server.kill();
    for (key, count) in expected {
        until("the state is no longer recent", || block_on(limiter.peek(key)).is_fallback());
        let admitted = (0..9).filter(|_| alone(limiter.check(key)).is_allowed());
        assert_eq!(admitted.count(), count, "{key}");
    }
}

#[test]
fn every_fallback_is_counted() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let limiter: Limiter = unreachable_store().limiter("api", permits(2));
    metrics::with_local_recorder(&recorder, || {
        assert_eq!((0..3).filter(|_| alone(limiter.check("alice")).is_allowed()).count(), 2);
    });
    let report = recorder.handle().render();
    assert!(report.contains("ratecore_fallback_decisions_total{limit=\"api\"} 3\n"), "{report}");
}

#[test]
fn an_outage_is_logged_once_and_so_is_its_end() {
    let log = Log::capture();
    let Some(mut server) = Server::start() else { return };
    let address = format!("127.0.0.1:{}", server.port());
    let limiter: Limiter = open(&server.url()).limiter("logged", permits(5));

    server.kill();
    assert!((0..3).all(|_| alone(limiter.check("alice")).is_allowed()));
    assert_eq!(log.lines_with(&["WARN", "deciding without Redis", "logged", &address]), 1);
    assert_ne!(log.lines_with(&["WARN", "no connection to Redis", &address]), 0);

    server.restart();
    let _ = standing_once_back(&limiter, "alice");
    assert_eq!(log.lines_with(&["INFO", "Redis is back", &address]), 1);
}

fn unreachable_store() -> Store {
    open(&unused_url())
}

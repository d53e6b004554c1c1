//! Two instances of an application on one Redis, and what they do without it.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use ratecore_redis_servers::{Server, unused_url};
use ratecore_tower::policy::config::{Config, Override};
use ratecore_tower::{Policies, RateLimitLayer};
use tower::limit::ConcurrencyLimit;
use tower::{Layer, Service, ServiceExt};

use crate::deployment::Get;
use crate::harness::{Call, Demo, HOUR, MINUTE, config, held_for, only_policy, seconds_in};
use crate::{logs, tenant_api, throttle};

const THREE_A_MINUTE: &str = "rate = '3/min'\nkey = 'user'";
const BLOCKS: &str = "[block]\nafter = '2/min'\nduration = '1h'";
const ALICE: [(&str, &str); 1] = [("user", "alice")];

fn shared(file: &str, url: &str, settings: &str) -> Config {
    config(&format!("{file}\n[store]\nurl = '{url}'\ntimeout = '10s'\n{settings}"))
}

async fn pair(file: &str, server: &Server) -> [Demo; 2] {
    let config = shared(file, &server.url(), "");
    [Demo::start_with(&config, &[]).await, Demo::start_with(&config, &[]).await]
}

fn alice(demo: &Demo) -> Call {
    demo.call("/").with("user", "alice")
}

/// A denial is repeated without asking Redis for 100 ms.
async fn outlast_local_denials() {
    tokio::time::sleep(Duration::from_millis(110)).await;
}

#[tokio::test]
async fn the_tenant_api_counts_across_instances() {
    let Some(server) = Server::start() else { return };
    let demos = pair(tenant_api::FILE, &server).await;
    for (route, limit) in [("POST /api/notes", 2), ("POST /api/auth/login", 5)] {
        let [one, other] =
            demos.each_ref().map(|demo| demo.call(route).with("tenant", "acme").with("user", "1"));
        one.gets(200, 1).await;
        let reply = other.admits(limit - 1).await;
        assert_eq!((reply.retry_after(), reply.figures()), (Some(60), Some([limit, 0, 60])));
        one.admits(0).await;
        one.with("user", "2").admits(limit).await;
    }
}

#[tokio::test]
async fn the_throttles_log_is_exact_across_instances() {
    let Some(server) = Server::start() else { return };
    let demos = pair(throttle::FILE, &server).await;
    for second in 0..10 {
        alice(&demos[second % 2]).gets(200, 12).await;
        demos.iter().for_each(|demo| demo.advance(1));
    }
    assert_eq!(alice(&demos[0]).admits(0).await.retry_after(), Some(50));
    demos[1].advance(50);
    alice(&demos[1]).admits(12).await;
}

#[tokio::test]
async fn failed_logins_add_up_across_instances_and_successes_do_not() {
    let Some(server) = Server::start() else { return };
    let demos = pair(throttle::FILE, &server).await;
    let [one, other] =
        demos.each_ref().map(|demo| demo.call("POST /api/auth/login").with("username", "alice"));
    one.with("status", "401").gets(401, 4).await;
    other.gets(200, 10).await;
    other.with("status", "401").gets(401, 1).await;
    assert_eq!(one.admits(0).await.retry_after(), Some(15 * MINUTE));

    demos[1].policies.reset("login.lockout", &[("username", "Alice")]).unwrap();
    outlast_local_denials().await;
    one.gets(200, 1).await;
}

/// A release that named them otherwise would forget what is stored.
#[tokio::test]
async fn a_callers_key_has_the_name_that_format_1_gives_it() {
    let Some(server) = Server::start() else { return };
    let demo = Demo::start_with(&shared(throttle::FILE, &server.url(), ""), &[]).await;
    alice(&demo).gets(200, 1).await;
    demo.call("POST /api/auth/login").with("username", "Alice").gets(200, 1).await;
    assert_eq!(
        server.keys(),
        [
            "ratecore:v1:api.user:64e932b47a9cc8561e627cbadaa4dcf0",
            "ratecore:v1:login.lockout/pending:ae1ffe9a1720697daec652e420a8d8c3",
            "ratecore:v1:login.lockout:61e34efe314af2aa7ba7ee3e1bbb3a86",
            "ratecore:v1:login:2509c0e8b88c25467b4491c9bf14d1a0",
        ]
    );
}

#[tokio::test]
async fn an_override_reaches_every_instance_and_gives_way_to_the_files() {
    let Some(server) = Server::start() else { return };
    let in_file = "[[override]]\nlimit = 'only'\nkey = { user = 'alice' }\nrate = '5/min'";
    let [one, other] = pair(&(only_policy(THREE_A_MINUTE) + in_file), &server).await;
    alice(&one).admits(5).await;

    let raise = Override {
        limit: "only".into(),
        key: [("user".into(), "alice".into())].into(),
        rate: "8/min".parse().unwrap(),
        until: Some(seconds_in(HOUR)),
        ..Override::default()
    };
    one.policies.set_override(&raise).unwrap();
    alice(&other).admits(3).await;
    other.advance(HOUR);
    alice(&other).admits(5).await;

    one.advance(HOUR);
    one.policies.set_override(&Override { until: None, ..raise }).unwrap();
    alice(&one).gets(200, 1).await;
    assert!(other.policies.remove_override("only", &ALICE).unwrap());
    assert_eq!(alice(&one).admits(0).await.figures(), Some([5, 0, 61]));
}

#[tokio::test]
async fn strikes_on_any_instance_block_an_address_on_all() {
    let Some(server) = Server::start() else { return };
    let [one, other] = pair(&(only_policy(THREE_A_MINUTE) + BLOCKS), &server).await;
    assert_eq!(alice(&one).admits(3).await.retry_after(), Some(held_for(MINUTE)));
    assert_eq!(alice(&other).admits(0).await.retry_after(), Some(HOUR));
    let bob = one.call("/").with("user", "bob");
    assert_eq!(bob.admits(0).await.retry_after(), Some(HOUR));

    one.policies.unblock([127, 0, 0, 1].into()).unwrap();
    bob.admits(3).await;
}

#[tokio::test]
async fn a_reload_keeps_shared_usage_and_cannot_move_the_store() {
    let Some(server) = Server::start() else { return };
    let [one, other] = pair(&only_policy(THREE_A_MINUTE), &server).await;
    alice(&other).admits(3).await;
    let raised = only_policy("rate = '5/min'\nkey = 'user'");
    one.policies.reload(&shared(&raised, &server.url(), "")).unwrap();
    alice(&one).admits(2).await;
    alice(&other).admits(0).await;

    let error = one.policies.reload(&config(&raised)).unwrap_err().to_string();
    assert!(error.contains("the store cannot change without a restart"), "{error}");
}

/// Earlier releases kept a log for a limit that named no algorithm.
#[tokio::test]
async fn usage_stored_as_a_log_carries_over_to_the_default_with_its_age() {
    let Some(server) = Server::start() else { return };
    let start = async |settings: &str| {
        Demo::start_with(&shared(&only_policy(settings), &server.url(), ""), &[]).await
    };
    let old = start("rate = '5/min'\nkey = 'user'\nalgorithm = 'sliding-log'").await;
    alice(&old).gets(200, 2).await;
    old.advance(20);
    alice(&old).gets(200, 1).await;

    let new = start("rate = '5/min'\nkey = 'user'").await;
    new.advance(30);
    assert_eq!(alice(&new).admits(2).await.retry_after(), Some(held_for(MINUTE) - 30));
    // An instance that is not upgraded yet still sees what the others spent.
    old.advance(10);
    alice(&old).admits(0).await;

    new.advance(held_for(MINUTE) - 30);
    assert_eq!(alice(&new).admits(2).await.retry_after(), Some(20));
    new.advance(20);
    assert_eq!(alice(&new).admits(1).await.retry_after(), Some(10));
}

#[tokio::test]
async fn without_redis_an_instance_starts_and_does_as_configured() {
    let file = only_policy(THREE_A_MINUTE) + BLOCKS;
    let start =
        async |settings| Demo::start_with(&shared(&file, &unused_url(), settings), &[]).await;

    let limiting = start("").await;
    assert_eq!(alice(&limiting).admits(3).await.retry_after(), Some(held_for(MINUTE)));
    // A rejection that is made without Redis is no strike, so no block lengthens the wait.
    for _ in 0..5 {
        assert_eq!(alice(&limiting).admits(0).await.retry_after(), Some(held_for(MINUTE)));
    }
    assert!(logs::take().contains("deciding without Redis"));
    let error = limiting.policies.reset("only", &ALICE).unwrap_err().to_string();
    assert!(error.starts_with("reset: Redis is unavailable"), "{error}");

    alice(&start("on_outage = 'admit-all'").await).gets(200, 10).await;
    let denying = start("on_outage = 'Deny All'").await;
    for _ in 0..5 {
        assert_eq!(alice(&denying).admits(0).await.retry_after(), Some(1));
    }
}

#[tokio::test]
async fn a_paused_server_costs_a_request_one_timeout_at_most() {
    let Some(server) = Server::start() else { return };
    let store = format!("\n[store]\nurl = '{}'\ntimeout = '1s'", server.url());
    let limits =
        only_policy("rate = '0/min'\nkey = 'user'\nlimit.b = { rate = '9/h', key = 'ip' }");
    let demo = Demo::start(&(limits + BLOCKS + &store)).await;
    server.pause();
    let start = Instant::now();
    alice(&demo).admits(0).await;
    assert!((1_000..1_900).contains(&start.elapsed().as_millis()), "{:?}", start.elapsed());
}

#[tokio::test]
async fn the_service_that_was_found_ready_is_the_one_called() {
    let policies = Policies::new(&shared(&only_policy(THREE_A_MINUTE), &unused_url(), "")).unwrap();
    let answer = tower::service_fn(async |request: http::Request<()>| {
        let status = request.extensions().get::<ratecore_tower::Status>().ok_or("no status")?;
        assert!(status.decision.is_fallback());
        Ok::<_, &str>(http::Response::new(()))
    });
    // This one panics if it is called before it is ready.
    let mut service = RateLimitLayer::new(policies).layer(ConcurrencyLimit::new(answer, 1));
    for expected in [200, 200, 200, 429, 429] {
        let mut request = http::Request::new(());
        request.extensions_mut().insert(SocketAddr::from(([192, 0, 2, 1], 80)));
        assert_eq!(service.ready().await.unwrap().call(request).await.unwrap().status(), expected);
    }
}

#[test]
fn a_bad_store_is_named_with_its_line_and_without_its_password() {
    let Some(server) = Server::start_with(&["--requirepass", "right"]) else { return };
    let wrong = format!("url = 'redis://:hunter2@127.0.0.1:{}'", server.port());
    for (settings, cause) in [
        (wrong.as_str(), "WRONGPASS"),
        ("url = 'http://:hunter2@127.0.0.1'", "a URL is like redis://"),
        ("prefix = 'a'", "a store needs a URL"),
        (&format!("{wrong}\ntimeout = '2 min'"), "a timeout is 1 ms to a minute"),
    ] {
        let config = config(&format!("[store]\n{settings}\n[policy.only]\n{THREE_A_MINUTE}"));
        let error = format!("{} {config:?}", Policies::new(&config).unwrap_err());
        assert!(error.starts_with("configuration, line 1: store: "), "{error}");
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_variable_selects_the_store_and_a_blocking_check_uses_it() {
    let Some(server) = Server::start() else { return };
    let variables = [("RATECORE_STORE_URL", format!(" \"{}\" ", server.url()))];
    let config = config(&(only_policy(THREE_A_MINUTE) + "[store]\ntimeout = '10s'"));
    let config = config.with_environment(variables).unwrap();
    let admits = |_: &u8| Policies::new(&config).unwrap().check(&Get("/", 1)).rejection().is_none();
    assert_eq!((0..5).filter(admits).count(), 3);
}

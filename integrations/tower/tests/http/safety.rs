//! Policies as people write them, in memory and through Redis.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use metrics_exporter_prometheus::PrometheusBuilder;
use ratecore_tower::policy::Config;
use ratecore_tower::{Policies, RateLimitLayer};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::harness::{
    Clock, Demo, HOUR, TRUST_LOOPBACK, config, in_both_stores, only_policy, policies, serve,
};
use crate::logs;

const BLOCKS: &str = "[block]\nafter = '3/min'\nduration = '1h'\n";

fn refusals(demo: &Demo) -> Vec<(String, u64)> {
    let all = demo.policies.most_refused().into_values().flatten();
    all.map(|it| (format!("{}: {}", it.limit, it.caller), it.count)).collect()
}

#[tokio::test]
async fn a_trial_runs_beside_whatever_is_enforced_without_it() {
    let file = "fallback = 'all'
        policy.all = { rate = '10/min', key = 'user' }
        policy.api = { rate = '6/min', key = 'user', routes = '/api/{*rest}' }
        policy.new = { rate = '2/min', key = 'user', routes = ['/a', '/api/x', '/api/{*rest}'], dry_run = true }
        policy.lone.routes = '/lone'
        policy.lone.limit.only = { rate = '1/min', key = 'user', dry_run = true }";
    in_both_stores(file, async |file| {
        let demo = Demo::start_with(&config(file), &["/attached=new"]).await;
        let routes = [("/a", 10), ("/api/x", 6), ("/api/y", 6), ("/lone", 10), ("/attached", 10)];
        for (path, enforced) in routes {
            let reply = demo.call(path).with("user", path).admits(enforced).await;
            assert_eq!(reply.figures().map(|[limit, ..]| limit), Some(enforced));
        }
        let refused = refusals(&demo);
        for expected in
            [("new: user /a", 9), ("new: user /api/y", 5), ("lone.only: user /lone", 10)]
        {
            assert!(refused.contains(&(expected.0.into(), expected.1)), "{refused:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn one_limit_of_a_policy_can_be_a_trial() {
    let file = only_policy(
        "rate = '5/min'\nkey = 'user'\nlimit.new = { rate = '2/h', key = 'user', dry_run = true }",
    );
    in_both_stores(&file, async |file| {
        let demo = Demo::start(file).await;
        demo.call("/").with("user", "a").admits(5).await;
        let expected = [("only.new: user a".into(), 3), ("only: user a".into(), 1)];
        assert_eq!(refusals(&demo), expected);
        assert_eq!(
            logs::take().matches(r#"outcome="dry_run" policy="only" limit="only.new""#).count(),
            3
        );
    })
    .await;
}

#[tokio::test]
async fn a_route_limits_what_it_plainly_means() {
    let routes =
        ["ANY /login", "all /signup", "/files/{path:path}", "/docs/{path...}", "/ids/{id:int}"];
    let file = format!("policy.only = {{ rate = '1/min', key = 'user', routes = {routes:?} }}");
    in_both_stores(&file, async |file| {
        let demo = Demo::start(file).await;
        for line in ["PUT /login", "POST /signup", "/files/a/b", "/docs/a/b", "/ids/7"] {
            demo.call(line).with("user", line).admits(1).await;
        }
    })
    .await;
}

#[test]
fn a_mistyped_route_or_rate_is_an_error_that_shows_the_right_form() {
    let error = |settings: String| {
        let config = only_policy(&format!("key = 'ip'\n{settings}")).parse::<Config>();
        config.and_then(|config| Policies::new(&config)).expect_err(&settings).to_string()
    };
    for (route, advice) in [
        ("POTS /login", "POST /login"),
        ("GET,POST /login", "POST /login"),
        ("/login,/signup", r#"["/login", "/signup"]"#),
        ("/login|/signup", r#"["/login", "/signup"]"#),
        ("/users/[id]", "{name}"),
        ("/docs/[...slug]", "{*rest}"),
        ("/users/{id?}", "{name}"),
        ("/users/(.+)", "{name}"),
        ("/login$", "{name}"),
    ] {
        let message = error(format!("rate = '1/s'\nroutes = '{route}'"));
        assert!(message.contains(advice), "{message}");
    }
    for rates in ["'1 per hour; 10 per day'", "'100/day,30/second'", "['1/s', '9/min']"] {
        assert!(error(format!("rate = {rates}")).contains("two limits or more; write rate ="));
    }
}

#[test]
fn a_secret_in_any_field_is_never_printed() {
    let base =
        "[policy.api]\nrate = '1/s'\nkey = ['user', 'client', 'app:key', 'header:k', 'query:k']";
    let in_override =
        |key: &str| format!("{base}\n[[override]]\nlimit = 'api'\nrate = 'blocked'\nkey.{key} = @");
    let in_limit = |field| format!("{base}\nlimit.b = {{ rate = '1/s', key = 'ip', {field} = @ }}");
    let at_top =
        ["fallback", "exempt", "store", "dry_run", "state", "block.after", "block.duration"];
    let in_tables =
        ["store.timeout", "store.memory", "store.on_outage", "store.ca_file", "client_ip.header"];
    let top_level =
        at_top.iter().chain(&in_tables).chain(&["client_ip.trusted_proxies", "response.body"]);
    let files = (top_level.map(|field| format!("{field} = @\n{base}")))
        .chain(["ip", "user", "client", "'app:key'", "'header:k'", "'query:k'"].map(in_override))
        .chain(
            ["algorithm", "calendar", "env", "memory", "when", "when.plan", "plans.pro"]
                .map(in_limit),
        )
        .chain(["routes", "challenge_below"].map(|field| format!("{base}\n{field} = @")))
        .chain(
            ["policy.a = { rate = @ }", "policy.a = { rate = '1/s', key = @ }", "@ = 1"]
                .map(String::from),
        )
        .chain([format!("{base}\n[[override]]\nlimit = @\nrate = 'blocked'\nkey.user = 'a'")]);
    for file in files {
        for (secret, telltale) in [
            ("redis://default:hunter2@127.0.0.1:1", "hunter2"),
            ("rediss://a-user-with-a-long-name:hunter2 hunter2@127.0.0.1:1/0", "hunter2"),
            ("admin:hunter2@127.0.0.1", "hunter2"),
            ("Bearer hunter2", "hunter2"),
            ("key_live_4eC39HqLyjWDarjtT1zdp7dc", "4eC39Hq"),
        ] {
            let config = file.replace('@', &format!("'{secret}'")).parse::<Config>();
            let policies = config.as_ref().ok().map(Policies::new);
            let table = policies.as_ref().and_then(|it| it.as_ref().ok()).map(ToString::to_string);
            let printed = format!("{config:?}\n{config:#?}\n{policies:?}\n{table:?}");
            assert!(!printed.contains(telltale), "{file}\n{printed}");
        }
    }
}

#[tokio::test]
async fn every_spelling_of_a_caller_is_one_key() {
    let file =
        only_policy("rate = '1/min'\nkey = ['username', 'header:authorization', 'query:api_key']");
    in_both_stores(&(file + TRUST_LOOPBACK), async |file| {
        let demo = Demo::start(file).await;
        let call = demo.call("/");
        let nat64 = ["64:ff9b::192.0.2.1", "192.0.2.1", "64:ff9b:1::192.0.2.1", "::192.0.2.1"];
        let tunnels = ["::ffff:0:198.51.100.9", "2002:c633:6409:7::1", "2001:0:1:2:3:4:39cc:9bf6"];
        let spellings = [
            Vec::from_iter(["admin", "ａｄｍｉｎ", "ADMIN"].map(|it| call.with("username", it))),
            Vec::from_iter(["jos\u{e9}", "JOSE\u{301}"].map(|it| call.with("username", it))),
            Vec::from_iter(
                ["Bearer t", "bearer t", "BEARER  t"].map(|it| call.header("authorization", it)),
            ),
            vec![call.header("authorization", "Bearer T")],
            Vec::from_iter(["/?api_key=a+b", "/?x=1&api%5Fkey=%61%20b"].map(|it| demo.call(it))),
            Vec::from_iter(nat64.map(|it| call.ip(it))),
            Vec::from_iter(tunnels.map(|it| call.ip(it))),
            vec![call.clone(), demo.call("/?api_key=decoy&api_key=real")],
        ];
        for calls in spellings {
            calls[0].gets(200, 1).await;
            for call in calls {
                call.gets(429, 1).await;
            }
        }
        let told = format!("{}{:?}", logs::take(), refusals(&demo));
        assert!(told.contains("query:api_key #") && !told.contains("a+b") && !told.contains("a b"));
    })
    .await;
}

const LOCKOUT: &str = "rate = '5/15min'\nkey = 'username'\ncount = 'failures'";

#[tokio::test]
async fn a_backends_outage_locks_nobody_out() {
    in_both_stores(&only_policy(LOCKOUT), async |file| {
        let demo = Demo::start(file).await;
        let login = demo.call("/").with("username", "alice");
        for status in [503, 500, 429] {
            login.with("status", &status.to_string()).gets(status, 6).await;
        }
        login.with("status", "401").gets(401, 5).await;
        assert_eq!(login.admits(0).await.retry_after(), Some(915));
    })
    .await;
}

#[tokio::test]
async fn correct_logins_at_once_are_told_to_wait_a_second() {
    in_both_stores(&(only_policy(&LOCKOUT.replace("username", "ip")) + BLOCKS), async |file| {
        let gate = Arc::new(Semaphore::new(0));
        let mut clients = Vec::new();
        let mut instance = policies(&config(file), Clock::default());
        for _ in 0..2 {
            let gate = Arc::clone(&gate);
            let app = Router::new().fallback(async move || drop(gate.acquire().await));
            clients.push(serve(app.layer(RateLimitLayer::new(instance.clone()))).await);
            if instance.is_shared() {
                instance = policies(&config(file), Clock::default());
            }
        }
        let mut logins = JoinSet::new();
        for client in clients.iter().cycle().take(20) {
            let call = client.call("/");
            logins.spawn(async move { call.send().await });
        }
        for _ in 0..15 {
            let reply = logins.join_next().await.unwrap().unwrap();
            assert_eq!((reply.status, reply.retry_after()), (429, Some(1)));
        }
        gate.add_permits(1);
        assert!(logins.join_all().await.iter().all(|reply| reply.status == 200));
        tokio::time::sleep(Duration::from_millis(110)).await;
        clients[0].call("/").gets(200, 1).await;
    })
    .await;
}

#[tokio::test]
async fn preflights_are_exempt_unless_a_route_names_them() {
    let file = "exempt = 'OPTIONS /{*rest}'
        policy.api = { rate = '2/min', key = 'ip', routes = ['/api/{*rest}', 'OPTIONS /dav/{*rest}'] }";
    in_both_stores(file, async |file| {
        let demo = Demo::start(file).await;
        demo.call("OPTIONS /api/notes").gets(200, 5).await;
        demo.call("OPTIONS /dav/a").gets(200, 1).await;
        demo.call("/api/notes").admits(1).await;
    })
    .await;
}

#[tokio::test]
async fn a_flood_of_rejections_is_counted_rather_than_logged() {
    in_both_stores(&only_policy("rate = '0/min'\nkey = 'ip'"), async |file| {
        let demo = Demo::start(file).await;
        demo.call("/").gets(429, 120).await;
        assert_eq!(logs::take().lines().count(), 20);
        demo.advance(1);
        demo.call("/").gets(429, 1).await;
        assert!(logs::take().contains("unlogged=100"));
    })
    .await;
}

#[tokio::test]
async fn an_unlisted_proxy_is_named_once_and_never_blocked() {
    in_both_stores(&(only_policy("rate = '1/min'\nkey = 'user'") + BLOCKS), async |file| {
        let demo = Demo::start(file).await;
        let proxied = demo.call("/").ip("203.0.113.9");
        proxied.with("user", "pest").admits(1).await;
        proxied.with("user", "pest").gets(429, 10).await;
        proxied.with("user", "alice").gets(200, 1).await;
        assert_eq!(logs::take().matches("client_ip.trusted_proxies").count(), 1);
    })
    .await;
}

#[tokio::test]
async fn a_budget_that_others_spent_earns_no_strikes() {
    for (key, is_blocked) in [("all", false), ("tenant", false), ("tenant+user", true)] {
        let file = only_policy(&format!("rate = '1/min'\nkey = '{key}'")) + BLOCKS;
        in_both_stores(&file, async |file| {
            let demo = Demo::start(file).await;
            let call = demo.call("/").with("tenant", "acme").with("user", "a");
            call.admits(1).await;
            call.gets(429, 5).await;
            assert_eq!(call.send().await.retry_after() == Some(HOUR), is_blocked);
        })
        .await;
    }
}

#[tokio::test]
async fn an_overflow_is_named_once_and_a_reload_can_make_room() {
    let file = |memory| only_policy(&format!("rate = '50/min'\nkey = 'user'\nmemory = '{memory}'"));
    let demo = Demo::start(&file("32KiB")).await;
    let crowd = async |name| {
        for number in 0..150 {
            demo.call("/").with("user", &format!("{name}{number}")).send().await;
        }
        demo.policies.stats()["only"].overflow_decisions
    };
    let overflows = crowd("a").await;
    assert!(overflows > 50);
    assert_eq!(logs::take().matches("`memory` is spent").count(), 1);

    demo.policies.reload(&config(&file("1MiB"))).unwrap();
    assert_eq!(demo.call("/").with("user", "a0").send().await.figures().unwrap()[1], 48);
    demo.advance(120);
    assert_eq!(crowd("b").await, overflows);
}

#[tokio::test]
async fn counters_come_back_after_an_exporters_idle_timeout() {
    let idle = Some(Duration::from_millis(1));
    let recorder = PrometheusBuilder::new().idle_timeout(metrics_util::MetricKindMask::ALL, idle);
    let recorder = recorder.build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    in_both_stores(&only_policy("rate = '9/min'\nkey = 'ip'"), async |file| {
        let demo = Demo::start(file).await;
        let is_counted = || recorder.handle().render().contains(r#"outcome="admitted"} 1"#);
        for _ in 0..2 {
            demo.call("/").gets(200, 1).await;
            assert!(is_counted());
            tokio::time::sleep(Duration::from_millis(20)).await;
            assert!(!is_counted());
        }
        demo.policies.record_gauges();
        let budget = r#"ratecore_memory_budget_bytes{limit="only"} 268435456"#;
        assert!(recorder.handle().render().contains(budget));
    })
    .await;
}

#[tokio::test]
async fn each_kind_of_grpc_is_rejected_in_its_own_content_type() {
    in_both_stores(&only_policy("rate = '0/min'\nkey = 'ip'"), async |file| {
        let demo = Demo::start(file).await;
        for kind in ["grpc", "grpc+json", "grpc-web", "grpc-web+proto", "grpc-web-text"] {
            let kind = format!("application/{kind}");
            let reply = demo.call("POST /a.B/C").header("content-type", &kind).send().await;
            assert_eq!((reply.status, &reply.headers["grpc-status"]), (200, &8.into()));
            assert_eq!(reply.headers["content-type"], kind);
        }
        demo.call("POST /").header("content-type", "application/grpcish").gets(429, 1).await;
    })
    .await;
}

/// Never edit these files.
#[tokio::test]
async fn the_first_releases_examples_still_limit() {
    for (file, line, limit) in [
        (include_str!("released/saas.toml"), "/anything", 60),
        (include_str!("released/tenant-api.toml"), "POST /api/notes", 2),
        (include_str!("released/throttle.toml"), "/anything", 30),
    ] {
        Demo::start(file).await.call(line).admits(limit).await;
    }
}

//! Which requests are one caller, and what the headers tell it.

use std::time::Duration;

use axum::extract::{Path, Request};
use axum::routing::get;
use axum::{Router, middleware};
use ratecore_tower::Identity;

use crate::harness::{Call, Demo, START, TRUST_LOOPBACK, layer, only_policy, serve};
use crate::logs;

async fn once_per(key: &str) -> Call {
    let file = only_policy(&format!("rate = '1/min'\nkey = {key}")) + TRUST_LOOPBACK;
    Demo::start(&file).await.call("/")
}

#[tokio::test]
async fn the_parts_of_a_key_cannot_run_together() {
    let call = once_per("'tenant+user'").await;
    call.with("tenant", "a:b").with("user", "c").admits(1).await;
    call.with("tenant", "a").with("user", "b:c").admits(1).await;
}

#[tokio::test]
async fn user_1_is_not_client_1() {
    let call = once_per("['user', 'client']").await;
    call.with("user", "1").admits(1).await;
    call.with("client", "1").admits(1).await;
}

#[tokio::test]
async fn a_mapped_address_is_its_ipv4_address() {
    let call = once_per("'ip'").await;
    call.ip("192.0.2.1").admits(1).await;
    call.ip("::ffff:192.0.2.1").admits(0).await;
    call.ip("::ffff:192.0.2.2").admits(1).await;
}

#[tokio::test]
async fn an_ipv6_prefix_is_one_caller() {
    let call = once_per("'ip'").await;
    call.ip("2001:db8::1").admits(1).await;
    for host in 0..20 {
        call.ip(&format!("2001:db8:0:0:{host}::ffff")).admits(0).await;
    }
    call.ip("2001:db8:0:1::1").admits(1).await;
}

#[tokio::test]
async fn an_untrusted_peer_cannot_choose_its_address() {
    for proxies in ["", "[client_ip]\ntrusted_proxies = '198.51.100.0/24'"] {
        let file = only_policy("rate = '1/min'\nkey = 'ip'") + proxies;
        let call = Demo::start(&file).await.call("/");
        call.ip("192.0.2.1").admits(1).await;
        call.ip("192.0.2.2").admits(0).await;
    }
}

#[tokio::test]
async fn the_address_that_a_trusted_proxy_appended_is_the_key() {
    let call = once_per("'ip'").await;
    call.ip("203.0.113.1, 192.0.2.1").admits(1).await;
    call.ip("203.0.113.2, nonsense, 192.0.2.1").admits(0).await;
    let mut two_lines = call.ip("203.0.113.3");
    two_lines.request.headers_mut().append("x-forwarded-for", "192.0.2.1".parse().unwrap());
    two_lines.admits(0).await;
    call.ip("192.0.2.1, 192.0.2.2").admits(1).await;
}

#[tokio::test]
async fn a_username_is_one_key_in_any_case_or_spacing() {
    // HTTP trims a header's value, so the hint comes in the path.
    let identify = async |Path(username): Path<String>, mut request: Request| {
        request.extensions_mut().insert(Identity::default().username(username));
        request
    };
    let app = Router::new()
        .route("/login/{username}", get(async || "ok"))
        .layer(layer(&only_policy("rate = '1/min'\nkey = 'ip+username'")))
        .layer(middleware::map_request(identify));
    let client = serve(app).await;
    for (username, admitted) in [("Alice", 1), ("alice", 0), ("%20alice%20", 0), ("bob", 1)] {
        client.call(&format!("/login/{username}")).admits(admitted).await;
    }
}

#[tokio::test]
async fn a_wait_under_a_second_is_one_second() {
    let file = only_policy("rate = '5/s'\nalgorithm = 'gcra'\nburst = 1\nkey = 'ip'");
    assert_eq!(Demo::start(&file).await.call("/").admits(1).await.retry_after(), Some(1));
}

#[tokio::test]
async fn headers_describe_the_binding_limit() {
    for (own, other) in [(5, 60), (60, 5)] {
        let limits = format!(
            "rate = '{own}/min'\nkey = 'ip'\nlimit.b = {{ rate = '{other}/min', key = 'ip' }}"
        );
        let call = Demo::start(&only_policy(&limits)).await.call("/");
        assert_eq!(call.send().await.figures(), Some([5, 4, 61]));
        assert_eq!(call.admits(4).await.figures(), Some([5, 0, 61]));
    }
}

#[tokio::test]
async fn reset_can_be_in_unix_seconds() {
    let file = only_policy("rate = '5/min'\nkey = 'ip'") + "[response]\nreset = 'unix'";
    let demo = Demo::start(&file).await;
    demo.advance(7);
    assert_eq!(demo.call("/").send().await.figures(), Some([5, 4, START + 68]));
}

#[tokio::test]
async fn obeying_retry_after_passes_on_the_first_retry() {
    for algorithm in
        ["gcra", "token-bucket", "fixed-window", "sliding-window", "strict-window", "sliding-log"]
    {
        let extra = match algorithm {
            "gcra" | "token-bucket" => "burst = 7",
            "sliding-window" | "strict-window" => "segments = 4",
            _ => "",
        };
        let limits = format!(
            "rate = '7/min'\nkey = 'ip'\nalgorithm = '{algorithm}'\n{extra}
             limit.slow = {{ rate = '20/7min', key = 'ip' }}"
        );
        let demo = Demo::start(&only_policy(&limits)).await;
        let call = demo.call("/");
        let mut retries = 0;
        for _ in 0..60 {
            demo.clock.advance(Duration::from_millis(337));
            if let Some(wait) = call.send().await.retry_after() {
                demo.advance(wait);
                assert_eq!(call.send().await.status, 200, "{algorithm}, after {wait} s");
                retries += 1;
            }
        }
        assert!(retries > 1, "{algorithm}");
    }
}

#[tokio::test]
async fn a_dry_run_logs_but_admits() {
    let demo = Demo::start(&only_policy("rate = '1/min'\nkey = 'ip'\ndry_run = true")).await;
    demo.call("/").gets(200, 3).await;
    assert_eq!(logs::take().matches(r#"outcome="dry_run""#).count(), 2);
}

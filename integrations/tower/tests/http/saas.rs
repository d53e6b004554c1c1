//! The multi-tenant service, from its shipped file.

use metrics_exporter_prometheus::PrometheusBuilder;
use ratecore_tower::policy::config::Override;
use serde_json::json;

use crate::harness::{DAY, Demo, HOUR, MINUTE, config, held_for, seconds_in};
use crate::logs;

const FILE: &str = include_str!("../../examples/policies/saas.toml");
const LOGIN: &str = "POST /api/auth/login";
const OTHER_IP: &str = "192.0.2.200";

#[tokio::test]
async fn each_route_shares_its_policys_limit_for_a_period_and_a_segment() {
    let auth =
        [LOGIN, "POST /api/auth/password-reset", "POST /api/auth/mfa", "POST /api/auth/token"];
    let rows: [(&[&str], u64, u64); 11] = [
        (&["/", "/api/anything", "GET /api/auth/login"], 60, MINUTE),
        (&auth, 5, MINUTE),
        (&["/api/ai/summarize", "POST /api/ai/a/b"], 60, MINUTE),
        (&["POST /api/admin/chat"], 30, MINUTE),
        (&["POST /api/marketing/chat"], 15, MINUTE),
        (&["POST /api/webhooks/erp/t", "POST /api/telemetry/t"], 120, MINUTE),
        (&["POST /api/telemetry"], 120, MINUTE),
        (&["/api/occupant/tickets"], 20, HOUR),
        (&["POST /api/checkout", "POST /api/saml/acs", "POST /api/sandbox"], 5, HOUR),
        (&["POST /api/import"], 6, MINUTE),
        (&["POST /api/privacy/export"], 5, DAY),
    ];
    for (routes, limit, period) in rows {
        let demo = Demo::start(FILE).await;
        assert_eq!(demo.call(routes[0]).admits(limit).await.retry_after(), Some(held_for(period)));
        demo.advance(held_for(period) - 1);
        for route in routes {
            assert_eq!(demo.call(route).admits(0).await.retry_after(), Some(1), "{route}");
        }
        demo.advance(1);
        demo.call(routes[0]).admits(limit).await;
    }
}

#[tokio::test]
async fn a_caller_is_the_first_key_that_it_has() {
    let rows: [(&str, &[&str], u64); 4] = [
        ("/api/anything", &["tenant", "user"], 600),
        ("/api/ai/summarize", &["tenant"], 60),
        ("/api/admin/chat", &["user", "tenant"], 30),
        ("POST /api/import", &["user"], 6),
    ];
    for (route, chain, limit) in rows {
        let demo = Demo::start(FILE).await;
        for (at, key) in chain.iter().enumerate() {
            let caller = |rest| {
                let later = chain[at + 1..].iter();
                later.fold(demo.call(route).with(key, "1"), |call, key| call.with(key, rest))
            };
            caller("a").admits(limit).await;
            caller("b").ip(OTHER_IP).admits(0).await;
            caller("a").with(key, "2").gets(200, 1).await;
        }
        demo.call(route).gets(200, 1).await;
    }
}

#[tokio::test]
async fn limits_by_address_ignore_who_is_signed_in() {
    let demo = Demo::start(FILE).await;
    for (route, limit) in [
        ("/api/marketing/chat", 15),
        ("/api/occupant/tickets", 20),
        ("/api/checkout", 5),
        ("/api/privacy/export", 5),
    ] {
        let call = demo.call(route);
        call.admits(limit).await;
        call.with("tenant", "t").with("user", "u").admits(0).await;
        call.ip(OTHER_IP).admits(limit).await;
    }
}

#[tokio::test]
async fn a_named_policy_replaces_the_fallback() {
    let demo = Demo::start(FILE).await;
    demo.call("/api/telemetry/t").admits(120).await;
    demo.call("/").admits(60).await;
    demo.call("/").ip(OTHER_IP).admits(60).await;
    demo.call("/api/checkout").admits(5).await;
}

#[tokio::test]
async fn a_login_is_counted_by_address_and_username_together() {
    let login = Demo::start(FILE).await.call(LOGIN);
    login.with("username", "alice").admits(5).await;
    login.with("username", "bob").admits(5).await;
    login.with("username", "alice").ip(OTHER_IP).admits(5).await;
}

#[tokio::test]
async fn invented_usernames_meet_the_limit_by_address() {
    let login = Demo::start(FILE).await.call(LOGIN);
    for nth in 0..50 {
        login.with("username", &format!("u{nth}")).gets(if nth < 20 { 200 } else { 429 }, 1).await;
    }
}

#[tokio::test]
async fn a_token_is_one_caller_from_any_address() {
    let demo = Demo::start(FILE).await;
    demo.call("/api/webhooks/erp/one").admits(120).await;
    demo.call("/api/webhooks/erp/one").ip(OTHER_IP).admits(0).await;
    demo.call("/api/webhooks/erp/two").admits(120).await;
}

#[tokio::test]
async fn invented_tokens_meet_the_limit_by_address() {
    let demo = Demo::start(FILE).await;
    for nth in 0..600 {
        demo.call(&format!("/api/webhooks/erp/{nth}")).gets(200, 1).await;
    }
    demo.call("/api/webhooks/erp/fresh").admits(0).await;
}

#[tokio::test]
async fn public_chat_has_one_daily_budget_for_everyone() {
    let demo = Demo::start(FILE).await;
    let chat = demo.call("/api/marketing/chat");
    for caller in 0..500 {
        chat.ip(&format!("2001:db8:{caller}::1")).gets(200, 10).await;
    }
    let until_midnight = 12 * HOUR;
    assert_eq!(chat.admits(0).await.retry_after(), Some(until_midnight));
    demo.advance(until_midnight);
    chat.admits(15).await;
}

#[tokio::test]
async fn a_fingerprint_is_address_user_agent_and_tls() {
    let demo = Demo::start(FILE).await;
    let device = demo.call("/api/marketing/chat").header("user-agent", "a").with("tls", "a");
    for _ in 0..10 {
        device.gets(200, 10).await;
        demo.advance(held_for(MINUTE));
    }
    device.admits(0).await;
    for other in [device.ip(OTHER_IP), device.header("user-agent", "b"), device.with("tls", "b")] {
        other.gets(200, 1).await;
    }
}

#[tokio::test]
async fn only_the_exact_stripe_path_is_exempt() {
    let demo = Demo::start(FILE).await;
    let stripe = demo.call("POST /api/webhooks/stripe");
    stripe.gets(200, 700).await;
    assert_eq!(stripe.send().await.figures(), None);
    demo.call("/").admits(60).await;
    for path in
        ["/api/webhooks/stripe/../../x", "/x/../api/webhooks/stripe", "/api/webhooks/stripes"]
    {
        demo.call(path).admits(0).await;
    }
}

#[tokio::test]
async fn another_spelling_does_not_dodge_a_policy() {
    let demo = Demo::start(FILE).await;
    demo.call("/api/checkout").admits(5).await;
    for path in [
        "/API/Checkout",
        "/api/checkout/",
        "//api//checkout",
        "/api/%63heckout",
        "/api/x/../checkout",
        "/api/checkout?x=1",
    ] {
        demo.call(path).admits(0).await;
    }
}

#[tokio::test]
async fn every_response_has_figures_and_a_rejection_says_when() {
    let demo = Demo::start(FILE).await;
    let call = demo.call("/api/admin/chat");
    let first = call.send().await;
    assert_eq!((first.figures(), first.retry_after()), (Some([30, 29, 61]), None));
    assert_eq!(call.with("status", "500").send().await.figures(), Some([30, 28, 61]));
    call.gets(200, 28).await;
    demo.advance(18);

    let rejection = call.admits(0).await;
    assert_eq!((rejection.figures(), rejection.retry_after()), (Some([30, 0, 43]), Some(43)));
    assert_eq!(rejection.headers["content-type"], "application/json");
    assert_eq!(rejection.body, r#"{"error":"rate-limited","retryAfterSeconds":43}"#);
}

#[tokio::test]
async fn a_rejection_is_logged_once_with_its_caller() {
    let import = Demo::start(FILE).await.call("POST /api/import");
    import.with("tenant", "globex").with("user", "7").ip("192.0.2.1").admits(6).await;
    let log = logs::take();
    assert_eq!(log.lines().count(), 1, "{log}");
    for part in [
        "WARN",
        r#"path="/api/import""#,
        r#"method="POST""#,
        r#"tenant="globex""#,
        r#"user="7""#,
        "ip=192.0.2.1",
    ] {
        assert!(log.contains(part), "{part} is not in {log}");
    }
}

#[tokio::test]
async fn a_url_token_never_reaches_the_log() {
    let demo = Demo::start(FILE).await;
    demo.call("/api/webhooks/erp/s3cret").admits(120).await;
    demo.call("/API//telemetry/s3cret/?token=s3cret").admits(0).await;
    // A mistyped URL comes under the fallback, but still holds the token.
    demo.call("/api/webhooks/erp/s3cret/extra").admits(60).await;
    let log = logs::take();
    assert!(log.contains("/api/webhooks/erp/{token}") && !log.contains("s3cret"), "{log}");
}

#[tokio::test]
async fn a_variable_overrides_any_limit() {
    let variables =
        [("RATECORE_RATE_GLOBAL_ANONYMOUS", "2/min"), ("RATECORE_RATE_AUTH_STRICT", "1/min")];
    let demo = Demo::start_with(&config(FILE).with_environment(variables).unwrap(), &[]).await;
    demo.call("/").admits(2).await;
    demo.call(LOGIN).admits(1).await;
}

#[tokio::test]
async fn a_tenants_higher_cap_in_the_file_expires_by_itself() {
    let demo = Demo::start(FILE).await;
    let acme = demo.call("/").with("tenant", "acme");
    acme.admits(3000).await;
    demo.advance(12 * HOUR);
    acme.admits(600).await;
}

#[tokio::test]
async fn a_higher_cap_set_at_run_time_keeps_usage_and_expires() {
    let demo = Demo::start(FILE).await;
    let globex = demo.call("/api/ai/summarize").with("tenant", "globex");
    globex.admits(60).await;
    let raise = Override {
        limit: "ai-copilot".into(),
        key: [("tenant".into(), "globex".into())].into(),
        rate: "100/min".parse().unwrap(),
        until: Some(seconds_in(HOUR)),
        ..Override::default()
    };
    demo.policies.set_override(&raise).unwrap();
    globex.admits(40).await;
    globex.with("tenant", "initech").admits(60).await;
    demo.advance(HOUR);
    globex.admits(60).await;
}

#[tokio::test]
async fn an_address_that_keeps_hitting_its_cap_is_blocked() {
    let demo = Demo::start(FILE).await;
    let (checkout, elsewhere) = (demo.call("/api/checkout"), demo.call("/"));
    checkout.gets(200, 5).await;
    checkout.gets(429, 99).await;
    demo.advance(10 * MINUTE);
    checkout.gets(429, 99).await;
    elsewhere.gets(200, 1).await;

    checkout.gets(429, 1).await;
    assert_eq!(elsewhere.admits(0).await.retry_after(), Some(HOUR));
    elsewhere.ip(OTHER_IP).gets(200, 1).await;
    demo.call("/api/webhooks/stripe").gets(200, 1).await;
    demo.advance(HOUR);
    elsewhere.gets(200, 1).await;
}

#[tokio::test]
async fn figures_are_counted_per_policy_and_never_per_caller() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let demo = Demo::start(FILE).await;
    demo.call("POST /api/import").with("user", "alice").admits(6).await;
    demo.call("/").gets(200, 2).await;
    let text = recorder.handle().render();
    for line in [
        r#"ratecore_requests_total{policy="bulk-import",outcome="admitted"} 6"#,
        r#"ratecore_requests_total{policy="bulk-import",outcome="rejected"} 1"#,
        r#"ratecore_requests_total{policy="global",outcome="admitted"} 2"#,
    ] {
        assert!(text.lines().any(|found| found == line), "{line} is not in {text}");
    }
}

#[tokio::test]
async fn the_table_shows_the_limits_in_force() {
    let demo = Demo::start(FILE).await;
    let has_row = |cells: &[&str]| {
        demo.policies.to_string().lines().any(|row| cells.iter().all(|cell| row.contains(cell)))
    };
    assert!(has_row(&["auth-strict", LOGIN, "5/min", "ip+username"]), "{}", demo.policies);
    assert!(has_row(&["/api/webhooks/stripe", "unlimited"]));
    assert!(has_row(&["tenant acme", "override"]));
    demo.advance(12 * HOUR);
    assert!(!has_row(&["tenant acme"]));
}

#[tokio::test]
async fn the_application_is_told_when_to_show_a_captcha() {
    let login = Demo::start(FILE).await.call(LOGIN);
    for body in ["ok\n", "ok\n", "ok, after a CAPTCHA\n"] {
        assert_eq!(login.send().await.body, body);
    }
}

#[tokio::test]
async fn a_country_can_have_a_zero_quota() {
    let checkout = Demo::start(FILE).await.call("/api/checkout");
    let rejection = checkout.with("country", "AQ").admits(0).await;
    assert_eq!(rejection.retry_after(), None);
    assert_eq!(rejection.json(), json!({ "error": "rate-limited", "retryAfterSeconds": null }));
    checkout.with("country", "NZ").admits(5).await;
}

#[tokio::test]
async fn a_reload_keeps_usage_and_a_bad_one_changes_nothing() {
    let demo = Demo::start(FILE).await;
    let import = demo.call("POST /api/import");
    import.gets(200, 4).await;
    demo.policies.reload(&config(&FILE.replace("\"6/min\"", "\"9/min\""))).unwrap();
    demo.policies.reload(&config(&FILE.replace("\"global\"", "\"missing\""))).unwrap_err();
    import.admits(5).await;
}

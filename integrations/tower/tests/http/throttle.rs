//! The Django-style throttle, from its shipped file.

use std::time::Duration;

use crate::harness::{Demo, HOUR, MINUTE, TRUST_LOOPBACK, config};

pub(crate) const FILE: &str = include_str!("../../examples/policies/throttle.toml");
const LOGIN: &str = "POST /api/auth/login";

async fn start_behind_a_proxy() -> Demo {
    Demo::start(&[FILE, TRUST_LOOPBACK].concat()).await
}

#[tokio::test]
async fn addresses_and_users_have_independent_buckets() {
    let call = start_behind_a_proxy().await.call("/api/items");
    call.admits(30).await;
    call.with("user", "alice").admits(120).await;
    call.with("user", "alice").ip("192.0.2.1").admits(0).await;
    call.with("user", "bob").admits(120).await;
    call.ip("192.0.2.1").admits(30).await;
}

#[tokio::test]
async fn a_minutes_worth_in_ten_seconds_is_refused_for_the_next_fifty() {
    let demo = Demo::start(FILE).await;
    let call = demo.call("/api/items").with("user", "alice");
    for _ in 0..10 {
        call.gets(200, 12).await;
        demo.advance(1);
    }
    for left in (1..=50).rev() {
        assert_eq!(call.admits(0).await.retry_after(), Some(left));
        demo.advance(1);
    }
    call.admits(12).await;
}

#[tokio::test]
async fn retry_after_is_positive_to_the_last_nanosecond() {
    let demo = Demo::start(FILE).await;
    demo.call("/").admits(30).await;
    demo.clock.advance(Duration::from_secs(MINUTE) - Duration::from_nanos(1));
    assert_eq!(demo.call("/").admits(0).await.retry_after(), Some(1));
}

#[tokio::test]
async fn variables_override_the_rates() {
    let variables = [("THROTTLE_ANON", "1000/min"), ("THROTTLE_USER", "1000/min")];
    let demo = Demo::start_with(&config(FILE).with_environment(variables).unwrap(), &[]).await;
    demo.call("/").admits(1000).await;
    demo.call("/").with("user", "alice").admits(1000).await;
}

#[test]
fn a_malformed_variable_is_named_with_its_cause() {
    let error = config(FILE).with_environment([("THROTTLE_USER", "1/hamster")]).unwrap_err();
    let message = error.to_string();
    assert!(message.contains("THROTTLE_USER") && message.contains("hamster"), "{message}");
}

#[tokio::test]
async fn failed_logins_lock_the_account_even_for_the_right_password() {
    let demo = start_behind_a_proxy().await;
    let right = demo.call(LOGIN).with("username", "alice");
    right.with("status", "401").gets(401, 5).await;
    assert_eq!(right.admits(0).await.retry_after(), Some(15 * MINUTE));
    right.ip("192.0.2.1").admits(0).await;
    right.with("username", "bob").gets(200, 1).await;
    demo.advance(15 * MINUTE);
    right.gets(200, 1).await;
}

#[tokio::test]
async fn successful_logins_neither_count_nor_clear_failures() {
    let right = Demo::start(FILE).await.call(LOGIN).with("username", "alice");
    let wrong = right.with("status", "401");
    wrong.gets(401, 4).await;
    right.gets(200, 20).await;
    wrong.gets(401, 1).await;
    right.admits(0).await;
}

#[tokio::test]
async fn an_operator_can_unlock_an_account() {
    let demo = Demo::start(FILE).await;
    let right = demo.call(LOGIN).with("username", "alice");
    right.with("status", "401").gets(401, 5).await;
    demo.policies.reset("login.lockout", &[("username", "Alice")]).unwrap();
    right.gets(200, 1).await;
}

#[tokio::test]
async fn sign_up_has_a_budget_of_its_own() {
    let demo = Demo::start(FILE).await;
    assert_eq!(demo.call("POST /api/auth/signup").admits(5).await.retry_after(), Some(HOUR));
    demo.call("/").admits(30).await;
}

#[tokio::test]
async fn only_a_signed_in_premium_user_has_the_higher_rate() {
    let premium = Demo::start(FILE).await.call("/").with("plan", "premium");
    premium.with("user", "alice").admits(600).await;
    premium.admits(30).await;
}

#[tokio::test]
async fn only_the_service_identity_may_burst_on_the_webhook() {
    let demo = Demo::start(FILE).await;
    let webhook = demo.call("POST /api/webhooks/invoice");
    webhook.with("client", "billing").admits(300).await;
    demo.advance(1);
    webhook.with("client", "billing").admits(2).await;
    webhook.with("client", "other").admits(120).await;
    webhook.admits(30).await;
}

//! The tenant-and-caller API, from its shipped file.

use serde_json::json;

use crate::harness::{Call, Demo, MINUTE, config};

pub(crate) const FILE: &str = include_str!("../../examples/policies/tenant-api.toml");
const NOTES: &str = "POST /api/notes";
const LOGIN: &str = "POST /api/auth/login";
const INTERNAL: &str = "/internal/jobs";

async fn start() -> Demo {
    Demo::start_with(&config(FILE), &["/internal=fixedPolicy"]).await
}

fn as_user(demo: &Demo, route: &str) -> Call {
    demo.call(route).with("tenant", "acme").with("user", "1")
}

#[tokio::test]
async fn a_caller_is_a_tenant_with_a_user_or_else_a_client() {
    let demo = start().await;
    for (route, limit) in [(NOTES, 2), (LOGIN, 5), (INTERNAL, 10)] {
        let user = as_user(&demo, route);
        user.admits(limit).await;
        user.with("client", "9").admits(0).await;
        user.with("user", "2").admits(limit).await;
        user.with("tenant", "globex").admits(limit).await;
        demo.call(route).with("tenant", "acme").with("client", "1").admits(limit).await;
        // A request with no key is counted by its address.
        demo.call(route).admits(limit).await;
    }
}

#[tokio::test]
async fn the_bucket_gains_two_at_once_and_holds_no_more() {
    let demo = start().await;
    let notes = as_user(&demo, NOTES);
    assert_eq!(notes.admits(2).await.retry_after(), Some(MINUTE));
    demo.advance(59);
    assert_eq!(notes.admits(0).await.retry_after(), Some(1));
    demo.advance(1);
    notes.admits(2).await;
    demo.advance(10 * MINUTE);
    notes.admits(2).await;
}

#[tokio::test]
async fn the_sliding_window_frees_a_segment_at_a_time() {
    let demo = start().await;
    let login = as_user(&demo, LOGIN);
    login.gets(200, 3).await;
    demo.advance(20);
    assert_eq!(login.admits(2).await.retry_after(), Some(40));
    demo.advance(40);
    assert_eq!(login.admits(3).await.retry_after(), Some(15));
    demo.advance(15);
    login.admits(2).await;
}

#[tokio::test]
async fn the_fixed_window_frees_everything_at_once() {
    let demo = start().await;
    let internal = as_user(&demo, INTERNAL);
    internal.gets(200, 1).await;
    demo.advance(50);
    assert_eq!(internal.admits(9).await.retry_after(), Some(10));
    demo.advance(10);
    internal.admits(10).await;
}

#[tokio::test]
async fn other_routes_and_methods_are_unlimited() {
    let demo = start().await;
    for route in ["GET /api/notes", "POST /api/other"] {
        as_user(&demo, route).gets(200, 30).await;
    }
}

#[tokio::test]
async fn a_rejection_is_a_problem_document() {
    let notes = as_user(&start().await, NOTES);
    assert_eq!(notes.send().await.figures(), None);
    let rejection = notes.admits(1).await;
    assert_eq!((rejection.figures(), rejection.retry_after()), (Some([2, 0, 60]), Some(60)));
    assert_eq!(rejection.headers["content-type"], "application/problem+json");
    let problem = json!({
        "type": "https://example.com/problems/rate-limit",
        "title": "Too Many Requests",
        "status": 429,
        "detail": "Rate limit exceeded.",
        "errorCode": "RateLimit.Exceeded",
        "retryAfter": 60,
    });
    assert_eq!(rejection.json(), problem);
}

#[tokio::test]
async fn the_tenants_plan_chooses_the_limit() {
    let notes = as_user(&start().await, NOTES);
    notes.with("plan", "business").admits(20).await;
    notes.with("tenant", "globex").with("plan", "free").admits(2).await;
}

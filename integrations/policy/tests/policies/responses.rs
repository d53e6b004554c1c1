//! Headers and bodies.

use std::time::Duration;

use ratecore_policy::Header::{self, Limit, Remaining, Reset, RetryAfter};
use serde_json::{Value, json};

use crate::support::{App, START, api, call};

fn headers(app: &App) -> Vec<(Header, u64)> {
    app.check(&call("/")).headers().collect()
}

fn rejection(app: &App) -> (&'static str, Value) {
    let verdict = app.check(&call("/"));
    let rejection = verdict.rejection().unwrap();
    (rejection.content_type(), serde_json::from_str(&rejection.body()).unwrap())
}

#[test]
fn figures_are_the_binding_limits_rounded_up() {
    let app = App::new(&api("rate = '9/h'\nkey = 'ip'\nlimit.b = { rate = '1/min', key = 'ip' }"));
    assert_eq!(headers(&app), [(Limit, 1), (Remaining, 0), (Reset, 61)]);
    app.clock.advance(Duration::from_millis(60_999));
    assert_eq!(headers(&app), [(Limit, 1), (Remaining, 0), (Reset, 1), (RetryAfter, 1)]);
    let body = json!({ "error": "rate-limited", "retryAfterSeconds": 1 });
    assert_eq!(rejection(&app), ("application/json", body));
}

#[test]
fn headers_can_be_kept_for_rejections_and_reset_given_in_unix_time() {
    let app = App::new(&api("rate = '1/min'\nkey = 'ip'
        [response]\nheaders = 'rejections'\nreset = 'unix'"));
    assert_eq!(headers(&app), []);
    app.wait(10);
    assert_eq!(headers(&app), [(Limit, 1), (Remaining, 0), (Reset, START + 61), (RetryAfter, 51)]);
}

#[test]
fn a_problem_under_a_zero_rate_names_no_wait() {
    let app = App::new(&api("rate = '0/min'\nkey = 'ip'
        [response]\nbody = 'problem'\nproblem_type = 'urn:\"x'"));
    assert!(headers(&app).iter().all(|&(header, _)| header != RetryAfter));
    let body = json!({
        "type": "urn:\"x", "title": "Too Many Requests", "status": 429,
        "detail": "Rate limit exceeded.", "errorCode": "RateLimit.Exceeded", "retryAfter": null,
    });
    assert_eq!(rejection(&app), ("application/problem+json", body));
}

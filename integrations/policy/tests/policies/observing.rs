//! Logs and metrics.

use std::io;
use std::sync::{Arc, LazyLock};

use metrics_exporter_prometheus::PrometheusBuilder;
use tracing::Dispatch;
use tracing::subscriber::NoSubscriber;

use crate::support::{App, Call, api, assert_mentions, call};

const FILE: &str = "
fallback = 'shut'
block = { after = '2/min', duration = '1h' }
policy.shut.limit.all = { rate = '0/min', key = 'ip' }
policy.hook = { rate = '1/min', key = 'path:token', routes = 'POST /in/hook/{token}' }
policy.trial = { rate = '0/min', key = 'ip', routes = '/trial', dry_run = true }
";

/// What is logged for the last of `count` such requests.
fn logged(request: &Call, count: usize) -> String {
    // With just one subscriber alive, tracing lets any other thread turn a call site off for all.
    static SECOND: LazyLock<Dispatch> = LazyLock::new(|| Dispatch::new(NoSubscriber::new()));
    LazyLock::force(&SECOND);

    let app = App::new(FILE);
    (1..count).for_each(|_| drop(app.check(request)));
    let (mut reader, writer) = io::pipe().unwrap();
    let subscriber = tracing_subscriber::fmt().without_time().with_writer(Arc::new(writer));
    tracing::subscriber::with_default(subscriber.finish(), || drop(app.check(request)));
    io::read_to_string(&mut reader).unwrap()
}

#[test]
fn a_rejection_is_a_warning_that_says_who_and_what() {
    let request = call("PUT /a").with("tenant", "t").with("user", "u").with("client", "c");
    let expected = concat!(
        r#"WARN ratecore: rate limit exceeded outcome="rejected" policy="shut" limit="shut.all" "#,
        r#"method="PUT" path="/a" tenant="t" user="u" client="c" ip=192.0.2.1"#,
    );
    assert_eq!(logged(&request, 1).trim(), expected);
    assert_mentions(logged(&request, 3), &[r#"outcome="blocked""#]);
    assert_mentions(logged(&call("/trial"), 1), &[r#"outcome="dry_run""#]);
    assert_eq!(logged(&call("POST /in/hook/a"), 1), "");
}

#[test]
fn a_token_in_the_path_is_never_logged() {
    assert_mentions(logged(&call("POST /in/hook/s3cret"), 2), &[r#"path="/in/hook/{token}""#]);
    for line in [
        "GET /in/hook/s3cret",
        "POST //IN/%68ook/s3cret/",
        "POST /in/hook/s3cret/more",
        "POST /in/hook/s3cret/../..",
        "POST /x/../in/hook/s3cret",
        "POST /in%2Fhook%2Fs3cret",
        "POST /in/./hook/s3cret/..",
        "POST /in%2Fhook/s3cret/../../x",
    ] {
        let log = logged(&call(line), 2);
        assert!(log.contains("path=") && !log.contains("s3cret"), "{line}: {log}");
    }
}

#[test]
fn a_callers_text_is_escaped_and_cut() {
    let log =
        logged(&call("/a\r\nb").with("user", "\u{1b}[2J\n").with("tenant", &"é".repeat(999)), 1);
    assert!(!log.trim_end().contains(char::is_control), "{log:?}");
    assert_eq!(log.matches('é').count(), 256);
}

#[test]
fn outcomes_are_counted_by_policy_across_a_reload() {
    let (app, recorder) = (App::new(FILE), PrometheusBuilder::new().build_recorder());
    metrics::with_local_recorder(&recorder, || {
        for _ in 0..4 {
            drop(app.check(&call("POST /in/hook/s3cret")));
            drop(app.check(&call("/trial").by("192.0.2.2")));
            app.reload(FILE).unwrap();
        }
    });
    let text = recorder.handle().render();
    assert_mentions(
        &text,
        &[
            r#"ratecore_requests_total{policy="hook",outcome="admitted"} 1"#,
            r#"ratecore_requests_total{policy="hook",outcome="rejected"} 1"#,
            r#"ratecore_requests_total{policy="hook",outcome="blocked"} 2"#,
            r#"ratecore_requests_total{policy="trial",outcome="dry_run"} 4"#,
            r#"ratecore_overflow_decisions_total{policy="hook"} 0"#,
        ],
    );
    assert!(!text.contains("s3cret") && !text.contains("192.0.2.1"));
}

#[test]
fn a_budget_that_is_too_small_shows_in_the_metrics() {
    let app = App::new(&api("rate = '1/min'\nkey = 'user'\nmemory = '1MiB'"));
    let recorder = PrometheusBuilder::new().build_recorder();
    let overflows = |user: u32| {
        let verdict = app.check(&call("/").with("user", &user.to_string()));
        verdict.status().unwrap().decision.is_overflow()
    };
    assert!(metrics::with_local_recorder(&recorder, || (0..100_000).any(overflows)));
    let expected = r#"ratecore_overflow_decisions_total{policy="api"} 1"#;
    assert_mentions(recorder.handle().render(), &[expected]);
}

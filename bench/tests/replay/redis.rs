//! What `--redis` prints and refuses. Its decisions are checked against the recorded traces.

use crate::command::replay_text;

const TRACE: &str = "t_ns,key\n0,alice\n0,alice\n0,bob\n";

fn options(url: &str) -> String {
    format!("--rate 1/h --burst 1 --redis {url}")
}

#[track_caller]
fn assert_refused(url: &str, reason: &str) {
    let output = replay_text(TRACE, &options(url));
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && output.stdout.is_empty(), "{output:?}");
    assert!(error.contains(reason), "{error}");
}

#[cfg(not(feature = "redis"))]
#[test]
fn the_missing_feature_is_named() {
    assert_refused("unused", "--features redis");
}

#[cfg(feature = "redis")]
#[test]
fn a_fallback_is_an_error() {
    assert_refused(&ratecore_redis_servers::unused_url(), "Redis did not decide");
}

#[cfg(feature = "redis")]
#[test]
fn runs_on_one_server_do_not_meet() {
    let Some(server) = ratecore_redis_servers::Server::start() else { return };
    for _ in 0..2 {
        let summary = crate::command::printed(replay_text(TRACE, &options(&server.url())));
        let totals = "admitted  2\ndenied    1\nkeys      2 seen, 1 limited\n";
        assert!(summary.contains(totals), "{summary}");
    }
}

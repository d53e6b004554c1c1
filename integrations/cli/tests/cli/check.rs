//! `ratecore check`.

use std::net::TcpListener;
use std::process::Output;

use crate::command::{assert_contains, assert_refused, printed, ratecore, saved};

const CONFIG: &str = "
fallback = 'site'
exempt = '/health'
policy.site = { rate = '60/min', key = ['user', 'ip'] }
policy.api = { routes = '/api/{*rest}', rate = '9/min', key = 'tenant', when = { plan = 'pro' } }
policy.new = { routes = 'POST /api/new', rate = '1/min', key = 'ip', dry_run = true }
";

fn check(config: &str, request: &str) -> Output {
    let config = saved(config);
    ratecore(&format!("check {} {request}", config.path().display())).output().unwrap()
}

#[test]
fn it_touches_no_store_and_no_state_file() {
    let (listener, folder) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
    let store = format!("store.url = 'redis://{}'{CONFIG}", listener.local_addr().unwrap());
    assert_contains(&printed(check(&store, "")), "shared through Redis");
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());

    let state = format!("state.file = '{}'{CONFIG}", folder.path().join("usage").display());
    assert_contains(&printed(check(&state, "")), "saved in");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn it_validates_them_all_the_same() {
    assert_refused(check(&format!("store.url = 'http://a'{CONFIG}"), ""), "line 1: store");
    assert_refused(
        check(&format!("state = {{ file = 'a', interval = '0s' }}{CONFIG}"), ""),
        "above zero",
    );
    assert_refused(check(&CONFIG.replace("9/min", "9/hamster"), ""), "line 5");
}

#[test]
fn it_says_what_applies_and_why() {
    for (request, lines) in [
        ("GET /health", "The route \"/health\" is exempt.\nNothing limits this request.\n"),
        (
            "GET /a user=al",
            "So the fallback site takes over.\n  site: 60/min strict-window, 60 segments, by user\n",
        ),
        ("GET /api/a?b plan=Pro tenant=t", "policy api is the most specific match.\n  api: 9/min"),
        ("GET /api/a", "so the fallback site takes over.\n  site: 60/min"),
        ("GET /api/a", "  api: does not apply; it applies when plan is pro\n"),
        ("post /api/new", "  new (a trial, on \"POST /api/new\"): 1/min"),
        ("GET /api/../a", "both readings count"),
    ] {
        assert_contains(&printed(check(CONFIG, request)), lines);
    }
}

#[test]
fn exit_codes_follow_convention() {
    let code = |arguments| ratecore(arguments).output().unwrap().status.code().unwrap();
    assert_eq!(
        ["--help", "--version", "check absent.toml", "check", "guess"].map(code),
        [0, 0, 1, 2, 2]
    );
}

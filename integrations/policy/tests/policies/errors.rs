//! A bad configuration is refused with its place and the cause.

use ratecore_policy::config::{Config, Policy};
use ratecore_policy::{Error, Policies};

use crate::support::{App, api, assert_mentions};

fn error(text: &str) -> Error {
    text.parse().and_then(|config| App::start(&config)).err().expect(text)
}

#[test]
fn a_bad_setting_is_named_by_line_and_cause() {
    let deep = format!("routes = '{}'", "/a".repeat(17));
    let long = format!("routes = '/{}'", "a".repeat(97));
    let name = format!("[policy.{}]", "a".repeat(49));
    // The fault is on the last line of each.
    for (lines, cause) in [
        ("rat = 1", "unknown field `rat`"),
        ("limit.b = { rate = '1/s', key = 'ip', brust = 1 }", "brust"),
        ("limit.b = { rate = '1/fortnight', key = 'ip' }", "fortnight"),
        ("limit.b = { key = 'ip' }", "needs a rate"),
        ("limit.b = { rate = '1/s' }", "needs a key"),
        ("[policy.b]\nrate = '1/s'\nkey = 'usr'", "usr"),
        ("[policy.b]\nrate = '1/s'\nkey = ['ip', 'user']", "never used"),
        ("[policy.b]\nrate = '1/s'\nkey = 'ip+user+tenant+client+plan'", "more than 4"),
        ("limit.b = { rate = '1/s', key = 'ip', algorithm = 'gcra' }", "needs `burst`"),
        ("limit.b = { rate = '1/s', key = 'ip', burst = 2 }", "need an `algorithm`"),
        ("[policy.b]", "1 to 8 limits"),
        (&name, "1 to 48"),
        ("algorithm = 'leaky'", "choose from gcra"),
        ("when = 'admin'", "a condition is"),
        ("when = { ip = '10.0.0.0/33' }", "10.0.0.0/33"),
        ("memory = 'lots'", "lots"),
        ("routes = 'login'", "POST /login"),
        ("routes = '/users/:id'", "{name}"),
        ("routes = '/{*a}/b'", "must come last"),
        ("routes = ['/a/{x}',\n'/A/{y}/']", "the same requests"),
        (&deep, "over 16"),
        (&long, "over 96"),
        ("[client_ip]\nheader = 'X-Real-IP'", "trusted_proxies"),
        ("[client_ip]\nipv6_prefix = 129", "ipv6_prefix"),
        ("[response]\nproblem_type = 'x'", "body = \"problem\""),
        ("[block]\nafter = '1/s'\nduration = 'soon'", "soon"),
        ("[[override]]\nuntil = 2030-01-01", "offset"),
        ("rate = '2/s'", "duplicate"),
    ] {
        let text = api(&format!("rate = '1/s'\nkey = 'ip'\n{lines}"));
        assert_mentions(error(&text), &[&format!("line {}:", text.lines().count()), cause]);
    }
}

#[test]
fn a_window_that_slides_by_default_cannot_turn_at_midnight() {
    for rate in ["5/day", "1500/day"] {
        let text = api(&format!("rate = '{rate}'\nkey = 'ip'\nalign = 'utc'"));
        assert_mentions(error(&text), &["line 2:", "slides", r#"algorithm = "fixed-window""#]);
    }
}

#[test]
fn a_name_must_exist() {
    let file = api("rate = '1/s'\nkey = 'ip'");
    assert_mentions(error(&file.replace("'api'", "'apj'")), &["line 1:", "apj", "choose from api"]);
    assert_mentions(error(&file.replace("'ip'", "'path:id'")), &["line 2:", "{id}"]);
    let wrong_key = file + "[[override]]\nlimit = 'api'\nkey.user = 'a'\nrate = 'blocked'";
    assert_mentions(error(&wrong_key), &["line 5:", "user", "choose from ip"]);
}

#[test]
fn a_policy_has_only_so_many_limits() {
    let file = |count, kind| {
        let limit = |at| format!("limit.{at} = {{ rate = '1/s', key = 'ip', count = '{kind}' }}\n");
        api(&(0..count).map(limit).collect::<String>())
    };
    for (most, kind) in [(8, "requests"), (2, "failures")] {
        App::new(&file(most, kind));
        assert_mentions(error(&file(most + 1, kind)), &[&format!("{most} limits")]);
    }
}

#[test]
fn a_message_is_one_line() {
    let message = error(r#""a\nb\u001b" = 1"#).to_string();
    assert!(!message.contains(char::is_control), "{message:?}");
}

#[test]
fn the_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("limits.toml");
    assert_mentions(Policies::load(&path).unwrap_err(), &["limits.toml"]);
    std::fs::write(&path, "").unwrap();
    assert_mentions(Policies::load(&path).unwrap_err(), &["limits.toml", "no policy"]);
    // As Notepad saves it.
    let text = format!("\u{feff}{}", api("rate = '1/s'\nkey = 'usr'").replace('\n', "\r\n"));
    std::fs::write(&path, text).unwrap();
    assert_mentions(Policies::load(&path).unwrap_err(), &["limits.toml, line 4:", "usr"]);
}

#[test]
fn in_code_the_setting_is_named() {
    let config =
        Config { policies: [("api".into(), Policy::default())].into(), ..Config::default() };
    assert_mentions(Policies::new(&config).unwrap_err(), &["policy.api: "]);
}

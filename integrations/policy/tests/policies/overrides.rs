//! Exceptions for single callers.

use std::time::{Duration, UNIX_EPOCH};

use ratecore_policy::config::Override;

use crate::support::{App, Call, PLENTY, START, api, assert_mentions, call};

const LIMIT: &str = "rate = '2/h'\nkey = 'tenant'";

fn file(limit: &str, settings: &str) -> String {
    api(&format!("{limit}\n[[override]]\nlimit = 'api'\nkey.tenant = 'acme'\n{settings}"))
}

fn acme() -> Call {
    call("/").with("tenant", "acme")
}

fn set(app: &App, rate: &str, seconds: Option<u64>) {
    let settings = Override {
        limit: "api".into(),
        key: [("tenant".into(), "acme".into())].into(),
        rate: rate.parse().unwrap(),
        until: seconds.map(|seconds| UNIX_EPOCH + Duration::from_secs(START + seconds)),
        ..Override::default()
    };
    app.policies.set_override(&settings).unwrap();
}

#[test]
fn an_override_is_for_one_caller() {
    for (rate, expected) in [("5/h", 5), ("2000/h", PLENTY), ("unlimited", PLENTY), ("blocked", 0)]
    {
        let app = App::new(&file(LIMIT, &format!("rate = '{rate}'")));
        assert_eq!(app.drain(&acme()), expected, "{rate}");
        assert_eq!(app.drain(&call("/").with("tenant", "other")), 2);
    }
}

#[test]
fn usage_carries_in_and_out() {
    let app = App::new(&api(LIMIT));
    assert_eq!(app.drain(&acme()), 2);
    set(&app, "5/h", Some(60));
    assert_eq!(app.drain(&acme()), 3);
    app.wait(60);
    assert_eq!(app.drain(&acme()), 0);
}

#[test]
fn an_override_ends_by_itself() {
    let app = App::new(&file(LIMIT, "rate = 'blocked'\nuntil = 2030-01-02T00:01:00+01:00"));
    app.wait(59);
    assert_eq!(app.drain(&acme()), 0);
    assert_mentions(app.table(), &["tenant acme", "until 2030-01-01T23:01:00Z"]);
    app.wait(1);
    assert_eq!(app.drain(&acme()), 2);
    assert!(!app.table().contains("acme"));
}

#[test]
fn a_burst_scales_unless_it_is_given() {
    let bucket = format!("{LIMIT}\nalgorithm = 'gcra'\nburst = 3");
    assert_eq!(App::new(&file(&bucket, "rate = '8/h'")).drain(&acme()), 12);
    assert_eq!(App::new(&file(&bucket, "rate = '8/h'\nburst = 5")).drain(&acme()), 5);
}

#[test]
fn every_kind_of_key_can_be_named() {
    let app = App::new(&api("routes = '/{id}'\nrate = '9/h'\nkey = 'ip+username+path:id+header:a'
        [[override]]\nlimit = 'api'\nrate = 'blocked'
        key = { 'header:a' = 1, 'path:id' = '5%', username = 'Ada', ip = '2001:db8::1' }"));
    let caller = call("/5%25").by("2001:db8::2").with("username", "ADA").with_header("a", "1");
    assert!(!app.admits(&caller));
}

#[test]
fn one_set_at_run_time_wins_until_it_is_removed() {
    let file = file(LIMIT, "rate = 'blocked'");
    let app = App::new(&file);
    set(&app, "unlimited", None);
    for text in [&file, &api(LIMIT), &file] {
        app.reload(text).unwrap();
        assert!(app.admits(&acme()));
    }
    let remove = || app.policies.remove_override("api", &[("tenant", "acme")]).unwrap();
    assert_eq!([remove(), remove()], [true, false]);
    assert!(!app.admits(&acme()));
}

#[test]
fn the_files_override_returns_at_the_reload_after_its_replacement_ends() {
    let file = file(LIMIT, "rate = 'blocked'");
    let app = App::new(&file);
    set(&app, "unlimited", Some(60));
    app.wait(60);
    assert!(app.admits(&acme()) && !app.table().contains("acme"));
    app.reload(&file).unwrap();
    assert!(!app.admits(&acme()));
    assert_mentions(app.table(), &["acme"]);
}

#[test]
fn one_taken_out_of_the_file_ends_at_the_reload() {
    let app = App::new(&file(LIMIT, "rate = 'blocked'"));
    app.reload(&api(LIMIT)).unwrap();
    assert_eq!(app.drain(&acme()), 2);
}

//! Which policy a request comes under, however its path is spelled.

use crate::support::{App, assert_mentions, call};

const FILE: &str = "
fallback = 'other'
exempt = ['/health', 'GET /static/{*rest}', '/users/ping']
[policy]
other = { rate = '90/min', key = 'ip' }
login = { rate = '50/min', key = 'ip', routes = ['POST /auth/login', '/café'] }
me = { rate = '50/min', key = 'ip', routes = 'GET /users/me' }
user = { rate = '50/min', key = 'ip', routes = ['/users/{id}', '/users/{id}/posts'] }
users = { rate = '50/min', key = 'ip', routes = '/users/{*rest}' }
";

#[track_caller]
fn assert_under(policy: &str, lines: &[&str]) {
    for line in lines {
        assert_eq!(App::new(FILE).policy(&call(line)), policy, "{line}");
    }
}

#[test]
fn the_most_specific_route_wins() {
    assert_under("me", &["/users/me", "HEAD /users/me"]);
    assert_under("user", &["/users/7", "/users/m", "/users/men", "/users/a.b-c", "PUT /users/me"]);
    assert_under("user", &["/users/me/posts"]);
    assert_under("users", &["/users", "/users/", "/users/me/x", "/users/7/posts/1"]);
    assert_under("other", &["/", "", "OPTIONS *", "/usersx", "/auth/login", "POST /auth/login/x"]);
}

#[test]
fn spelling_does_not_dodge_a_policy() {
    assert_under("login", &["post /auth/login", "POST /AUTH/Login", "POST /auth/login/"]);
    assert_under("login", &["POST //auth///login//", "POST /%61uth/%4Cogin", "/caf%c3%A9"]);
}

#[test]
fn dots_and_disguised_slashes_do_not_dodge_a_policy() {
    assert_under("login", &["POST /auth/./login", "POST /x/../auth/login", "POST /../auth/login"]);
    assert_under("login", &["POST /x/%2e%2E/auth/login", "POST /auth/login/x/.%2e"]);
    assert_under("login", &["POST /auth%2Flogin", "POST /auth%5clogin", "POST /auth\\login"]);
}

#[test]
fn length_and_depth_do_not_dodge_a_policy() {
    let (long, down, up) = ("X".repeat(9_000), "/x".repeat(40), "/..".repeat(40));
    assert_under("login", &[&format!("POST {down}{up}/auth/login")]);
    assert_under("login", &[&format!("POST /{long}/../auth{}login", "/".repeat(9_000))]);
    assert_under("user", &[&format!("/users/{long}")]);
    assert_under("users", &[&format!("/Users{down}")]);
}

#[test]
fn a_path_with_two_readings_is_charged_to_both() {
    let app = App::new(FILE);
    assert_eq!(app.drain(&call("POST /users/../auth/login")), 50);
    assert!(!app.admits(&call("POST /auth/login")));
    assert!(!app.admits(&call("/users")));
    assert_eq!(app.drain(&call("/")), 90);
}

#[test]
fn two_readings_under_one_policy_are_charged_once() {
    assert_eq!(App::new(FILE).drain(&call("/users/a/./b")), 50);
}

#[test]
fn only_the_exact_spelling_is_exempt() {
    assert_under("none", &["/health", "POST /health", "/static", "/static/A/b.css", "/users/ping"]);
    assert_under("other", &["/Health", "/%68ealth", "//health", "/health/x", "POST /static/a"]);
    assert_under("other", &["HEALTH", "/x/../health", "/health/.", "/static/../admin"]);
    assert_under("other", &["/static/%2e%2e/admin", "/static/..%2Fadmin", "/static/..\\admin"]);
    assert_under("user", &["/users/PING"]);
    assert_under("me", &["/static/../users/me"]);
}

#[test]
fn the_frameworks_route_settles_the_reading_unless_it_is_a_catch_all() {
    let app = App::new(FILE);
    for (path, route, policy) in [
        ("/users/..%2Fhealth", "/users/{id}", "user"),
        ("/users/me", "/users/{id}", "me"),
        ("/rewritten", "/users/me", "me"),
        ("/health", "/health", "none"),
        ("/static/../users/me", "/static/{*file}", "me"),
    ] {
        assert_eq!(app.policy(&call(path).matched_as(route)), policy, "{path}");
    }
}

#[test]
fn a_policy_attached_in_code_replaces_the_routes() {
    let app = App::new(FILE);
    let login = app.policies.attach("login").unwrap();
    assert_eq!(app.policy(&call("/users/me").under(login)), "login");
    assert_mentions(app.policies.attach("logon").unwrap_err(), &["logon", "login"]);
}

#[test]
fn without_a_fallback_other_routes_are_unlimited() {
    let app = App::new("policy.a = { routes = '/a', rate = '0/s', key = 'ip' }");
    assert_eq!(app.outcome(&call("/b")), None);
    assert!(!app.admits(&call("/b/../a")));
}

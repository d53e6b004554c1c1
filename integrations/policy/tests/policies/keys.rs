//! Who counts as one caller, and which limits apply to it.

use crate::support::{App, Call, api, call};

/// Whether the two requests use up the same allowance.
fn share(settings: &str, first: Call, second: Call) -> bool {
    let app = App::new(&api(&format!("rate = '1/min'\n{settings}")));
    assert!(app.admits(&first));
    !app.admits(&second)
}

fn with(attribute: &'static str, value: &str) -> Call {
    call("/").with(attribute, value)
}

#[test]
fn the_first_key_that_is_present_counts() {
    let key = "key = ['tenant', 'user', 'client']";
    assert!(share(key, with("tenant", "a").with("user", "1"), with("tenant", "a").by("::1")));
    assert!(share(key, with("tenant", " ").with("user", "1"), with("user", "1").by("::1")));
    assert!(!share(key, with("user", "1"), with("client", "1")));
    assert!(!share(key, with("user", "192.0.2.1"), call("/")));
}

#[test]
fn a_request_with_none_of_the_keys_is_counted_by_its_address() {
    assert!(share("key = 'tenant+user'", call("/"), with("user", "1")));
    assert!(!share("key = 'tenant+user'", call("/"), call("/").by("192.0.2.2")));
}

#[test]
fn joined_values_do_not_run_together() {
    let caller = |tenant, user| with("tenant", tenant).with("user", user);
    assert!(share("key = 'tenant+user'", caller("a", "b"), caller("a", "b").by("::1")));
    assert!(!share("key = 'tenant+user'", caller("ab", "c"), caller("a", "bc")));
}

#[test]
fn all_is_one_budget() {
    assert!(share("key = 'all'", with("user", "1"), call("/").by("::1")));
}

#[test]
fn only_a_username_ignores_case_and_spaces() {
    let variant = with("username", " STRASSE ").by("::1");
    assert!(share("key = 'username'", with("username", "straße"), variant));
    assert!(!share("key = 'user'", with("user", "a"), with("user", "A")));
}

#[test]
fn a_fingerprint_takes_a_headers_first_value() {
    let key = "key = 'ip+header:User-Agent+app:tls'";
    let device = |agent, tls| with("tls", tls).with_header("user-agent", agent);
    assert!(share(key, device("a", "1"), device("a", "1").with_header("user-agent", "b")));
    assert!(!share(key, device("a", "1"), device("b", "1")));
    assert!(!share(key, device("a", "1"), device("a", "2")));
}

#[test]
fn a_path_parameter_is_decoded_and_keeps_its_case() {
    let key = "key = 'path:token'\nroutes = '/hook/{token}'";
    assert!(share(key, call("/hook/ab"), call("//HOOK/%61b/").by("::1")));
    assert!(!share(key, call("/hook/ab"), call("/hook/Ab")));
}

#[test]
fn an_ipv6_client_is_its_prefix() {
    let by = |peer| call("/").by(peer);
    assert!(share("key = 'ip'", by("2001:db8::1"), by("2001:db8::2")));
    assert!(share("key = 'ip'", by("192.0.2.9"), by("::ffff:192.0.2.9")));
    assert!(!share("key = 'ip'", by("2001:db8::1"), by("2001:db8:0:1::1")));
    let wide = "key = 'ip'\n[client_ip]\nipv6_prefix = 48";
    assert!(share(wide, by("2001:db8::1"), by("2001:db8:0:1::1")));
}

#[test]
fn only_a_trusted_proxys_header_is_believed() {
    let trusted = "trusted_proxies = '10.0.0.0/8'";
    for (settings, header, value, is_believed) in [
        ("", "x-forwarded-for", "192.0.2.1", false),
        ("trusted_proxies = '10.9.9.9'", "x-forwarded-for", "192.0.2.1", false),
        (trusted, "x-forwarded-for", "198.51.100.1, 192.0.2.1, 10.0.0.2", true),
        (trusted, "x-real-ip", "192.0.2.1", false),
        ("hops = 1", "x-forwarded-for", "198.51.100.1, 192.0.2.1", true),
        ("hops = 1\nheader = 'Forwarded'", "forwarded", "for=192.0.2.1", true),
        ("hops = 1\nheader = 'X-Real-IP'", "x-real-ip", "192.0.2.1", true),
    ] {
        let settings = format!("key = 'ip'\n[client_ip]\n{settings}");
        let proxied = call("/").by("10.0.0.1").with_header(header, value);
        assert_eq!(share(&settings, call("/"), proxied), is_believed, "{settings}");
    }
}

#[test]
fn when_and_unless_are_opposites() {
    let both = "{ plan = ['pro', 'max'], 'app:country' = 'NZ' }";
    for (condition, request, holds) in [
        ("'authenticated'", with("client", "1"), true),
        ("'authenticated'", with("user", ""), false),
        ("'anonymous'", with("username", "ada"), true),
        ("'anonymous'", with("tenant", "a"), false),
        (both, with("plan", "MAX").with("country", "nz"), true),
        (both, with("plan", "pro"), false),
        ("{ ip = '192.0.2.0/24' }", call("/"), true),
        ("{ ip = '192.0.2.0/24' }", call("/").by("192.0.3.1"), false),
        ("{ ip = '2001:db8::7' }", call("/").by("2001:db8::7"), true),
    ] {
        for (word, applies) in [("when", holds), ("unless", !holds)] {
            let app = App::new(&api(&format!("rate = '0/s'\nkey = 'all'\n{word} = {condition}")));
            assert_eq!(!app.admits(&request), applies, "{word} {condition}");
        }
    }
}

#[test]
fn the_fallback_takes_a_request_that_conditions_leave_out() {
    let app = App::new(&api("rate = '1/min'\nkey = 'ip'
        [policy.members]\nroutes = '/'\nrate = '9/min'\nkey = 'user'\nwhen = 'authenticated'"));
    assert_eq!(app.drain(&with("user", "1")), 9);
    assert_eq!(app.drain(&call("/")), 1);
}

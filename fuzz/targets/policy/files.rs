//! The input as a policy file.

#![no_main]

mod support;

use libfuzzer_sys::fuzz_target;
use ratecore_policy::{Config, Error};

use crate::support::{Call, Frozen, decide, start};

const RUNNING: &str = "fallback = 'a'\npolicy.a = { rate = '1/min', key = 'ip' }";

fuzz_target!(|text: &str| {
    match text.parse::<Config>() {
        Err(error) => assert_is_helpful(&error, text),
        Ok(config) => {
            match start(&config) {
                Ok(policies) => assert_reloading_is_invisible(&policies, &config),
                Err(error) => assert_is_helpful(&error, text),
            }
            assert_replaces_all_or_nothing(&config);
        }
    }
});

/// The message is one line, and points into the file unless the file has no policy.
fn assert_is_helpful(error: &Error, text: &str) {
    let message = error.to_string();
    assert!(!message.contains(char::is_control), "{message:?}");
    match message.strip_prefix("configuration, line ").and_then(|rest| rest.split_once(':')) {
        Some((line, _)) => assert!((1..=text.split('\n').count()).contains(&line.parse().unwrap())),
        None => assert!(message.contains("there is no policy"), "{message}"),
    }
}

fn assert_reloading_is_invisible(policies: &Frozen, config: &Config) {
    let reloaded = start(config).unwrap();
    let routes = config.policies.values().flat_map(|policy| &policy.routes);
    for route in routes.map(String::as_str).chain(["/"]).take(4) {
        let line = if route.starts_with('/') { format!("GET {route} 1") } else { route.into() };
        for _ in 0..3 {
            let call = Call::new(&line);
            assert_eq!(decide(policies, &call), decide(&reloaded, &call), "{line}");
        }
        reloaded.reload(config).unwrap();
    }
    assert_eq!(policies.to_string(), reloaded.to_string());
}

fn assert_replaces_all_or_nothing(config: &Config) {
    let running = start(&RUNNING.parse().unwrap()).unwrap();
    let before = running.to_string();
    let expected = match running.reload(config) {
        Ok(()) => start(config).unwrap().to_string(),
        Err(_) => before,
    };
    assert_eq!(running.to_string(), expected);
}

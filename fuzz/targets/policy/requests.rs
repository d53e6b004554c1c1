//! Each line of the input as a request, against a naive model of routing and counting.

#![no_main]

mod support;

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use ratecore_policy::{Config, Outcome, Request};

use crate::support::{Call, decide, start};

const COUNT: usize = 2;
const FILE: &str = "
fallback = 'other'
exempt = '/a/open/{*rest}'
[policy]
login = { rate = '2/min', key = 'user', routes = 'POST /a/login' }
item = { rate = '2/min', key = 'user', routes = ['/a/{id}', '/{any}/{id}/b'] }
tree = { rate = '2/min', key = 'user', routes = '/a/{*rest}' }
other = { rate = '2/min', key = 'user' }
";

static CONFIG: LazyLock<Config> = LazyLock::new(|| FILE.parse().unwrap());

fuzz_target!(|text: &str| {
    let policies = start(&CONFIG).unwrap();
    let mut used = HashMap::new();
    for line in text.lines() {
        let call = Call::new(line);
        let (status, expected) = (decide(&policies, &call), policies_of(&call));
        assert_eq!(status.is_none(), expected.is_empty(), "{line:?}");
        let Some(status) = status else { continue };
        assert!(expected.contains(status.policy.as_str()), "{line:?}: {status:?}");

        let user = call.identity().unwrap().get("user").map(str::to_owned);
        let keys: Vec<_> = expected.into_iter().map(|policy| (policy, user.clone())).collect();
        let has_room = keys.iter().all(|key| used.get(key) != Some(&COUNT));
        assert_eq!(status.outcome == Outcome::Admitted, has_room, "{line:?}");
        if has_room {
            keys.into_iter().for_each(|key| *used.entry(key).or_insert(0) += 1);
        }
    }
});

/// The policies that the request must be charged to.
fn policies_of(call: &Call<'_>) -> BTreeSet<&'static str> {
    let literal = segments(call.path);
    let divided = call.path.to_ascii_lowercase().replace("%2f", "/").replace("%5c", "/");
    let mut resolved = Vec::new();
    for segment in segments(&divided.replace('\\', "/")) {
        match &segment[..] {
            b"." => {}
            b".." => drop(resolved.pop()),
            _ => resolved.push(segment),
        }
    }
    let is_open = call.path == "/a/open" || call.path.starts_with("/a/open/");
    if is_open && literal == resolved {
        return BTreeSet::new();
    }
    [literal, resolved].iter().map(|reading| policy_of(call.method(), reading)).collect()
}

fn policy_of(method: &str, segments: &[Vec<u8>]) -> &'static str {
    match segments.iter().map(Vec::as_slice).collect::<Vec<_>>()[..] {
        [b"a", b"login"] if method.eq_ignore_ascii_case("POST") => "login",
        [b"a", _] => "item",
        [b"a", ..] => "tree",
        [_, _, b"b"] => "item",
        _ => "other",
    }
}

fn segments(path: &str) -> Vec<Vec<u8>> {
    path.split('/').filter(|segment| !segment.is_empty()).map(decoded).collect()
}

fn decoded(segment: &str) -> Vec<u8> {
    let (mut bytes, mut rest) = (Vec::new(), segment.as_bytes());
    let digit = |at: Option<&u8>| char::from(*at?).to_digit(16);
    while let [first, after @ ..] = rest {
        let (byte, length) = match (first, digit(after.first()), digit(after.get(1))) {
            (b'%', Some(high), Some(low)) => ((high * 16 + low) as u8, 3),
            _ => (*first, 1),
        };
        bytes.push(byte.to_ascii_lowercase());
        rest = &rest[length..];
    }
    bytes
}

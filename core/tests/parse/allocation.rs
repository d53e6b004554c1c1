//! Parsing, printing and refusing all stay off the heap.

use std::fmt::Display;
use std::hint::black_box;
use std::io::Write;

use ratecore::parse::ProxyHeader::{Forwarded, SingleValue, XForwardedFor};
use ratecore::parse::{self, Ipv6Prefix, PartitionKey};

use crate::{PROXY, behind_proxies, ip};

#[track_caller]
fn assert_allocates_nothing(work: impl FnOnce()) {
    assert_eq!(allocation_counter::measure(work).count_total, 0);
}

fn print(outcome: Result<impl Display, impl Display>) {
    let mut buffer = &mut [0; 128][..];
    match outcome {
        Ok(value) => write!(buffer, "{value}").unwrap(),
        Err(error) => write!(buffer, "{error}").unwrap(),
    }
}

#[test]
fn addresses() {
    let long = "1".repeat(1 << 20);
    assert_allocates_nothing(|| {
        for text in ["192.0.2.1", r#""[fe80::1%eth0]:443""#, "unknown", "192.0.2.1:x", &long] {
            print(parse::address(black_box(text)));
        }
        print(Ipv6Prefix::new(129).map(|prefix| prefix.key(ip(PROXY))));
    });
}

#[test]
fn headers() {
    for (header, entry) in
        [(XForwardedFor, "10.0.0.2"), (Forwarded, r#"for="10.0.0.2""#), (SingleValue, "10.0.0.2")]
    {
        let line = [entry; 1_000].join(", ");
        assert_allocates_nothing(|| {
            assert_eq!(behind_proxies(header).key(ip(PROXY), [&line, &line]), ip("10.0.0.2"));
        });
    }
}

#[test]
fn partitions() {
    assert_allocates_nothing(|| {
        for text in ["acme:alice", "a%3Ab:é", "a", "a:b:c", "a:%"] {
            print(PartitionKey::parse(black_box(text)));
        }
    });
}

#[cfg(feature = "alloc")]
#[test]
fn checking_a_known_partition() {
    let limiter = crate::limiting::one_permit_each();
    for text in ["a%3Ab:c".to_owned(), "%3A".repeat(300) + ":c"] {
        let is_allowed = || limiter.check(&PartitionKey::parse(&text).unwrap()).is_allowed();
        assert!(is_allowed());
        assert_allocates_nothing(|| assert!(!is_allowed()));
    }
}

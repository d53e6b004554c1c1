//! Each line of the input as an address, as a partition key, and as a key in a real limiter.

#![no_main]

use std::fmt::Debug;
use std::hash::Hash;
use std::net::{IpAddr, SocketAddr};

use hashbrown::HashSet;
use libfuzzer_sys::fuzz_target;
use ratecore::parse::{self, Ipv6Prefix, PartitionKey};
use ratecore::{Gcra, Key, Limiter, ManualClock, Options, Rate};

fuzz_target!(|input: &[u8]| {
    let lines = || input.split(|&byte| byte == b'\n');
    let text = String::from_utf8_lossy(input);
    let addresses = || lines().filter_map(|line| parse::address(line).ok());
    let partitions = || text.lines().filter_map(|line| PartitionKey::parse(line).ok());
    let pairs = || text.lines().zip(text.lines().skip(1));

    text.lines().for_each(assert_agrees_with_std);
    addresses().for_each(assert_every_form_reads_back);
    addresses().for_each(|address| assert_prefix_is_kept(address, (input.len() % 129) as u8));
    partitions().for_each(assert_round_trips);
    pairs().for_each(assert_is_the_key_of_its_tuple);

    let cuts = |at| input.split_at(at);
    assert_meet_only_if_equal(addresses(), |&address| address);
    assert_meet_only_if_equal(text.lines(), |&line| line);
    assert_meet_only_if_equal(lines().chain((0..=input.len()).map(|at| cuts(at).0)), |&key| key);
    assert_meet_only_if_equal((0..=input.len()).map(cuts), |&halves| halves);
    assert_meet_only_if_equal(pairs(), |&pair| pair);
    assert_meet_only_if_equal(lines().map(|line| (line.first(), line.get(1..))), |&parts| parts);
    assert_meet_only_if_equal(partitions(), |key| {
        [key.tenant(), key.caller()].map(|part| part.bytes().collect::<Vec<_>>())
    });
});

fn assert_agrees_with_std(text: &str) {
    let expected = text.parse().or_else(|_| text.parse().map(|socket: SocketAddr| socket.ip()));
    // Zeros can pad a port to any length, and std has no limit.
    if let (Ok(expected), ..=255) = (expected, text.len()) {
        assert_eq!(parse::address(text), Ok(IpAddr::to_canonical(&expected)), "{text:?}");
    }
}

fn assert_every_form_reads_back(address: IpAddr) {
    let socket = SocketAddr::new(address, 443);
    let v6 = match address {
        IpAddr::V4(address) => address.to_ipv6_mapped(),
        IpAddr::V6(address) => address,
    };
    for form in [
        format!("{address}"),
        format!("{socket}"),
        format!(" \"{socket}\"\t"),
        format!("{v6}%eth0"),
        format!("[{v6}]"),
        format!("[{v6}%25eth0]:_hidden"),
    ] {
        assert_eq!(parse::address(&form), Ok(address), "{form:?}");
    }
}

fn assert_prefix_is_kept(address: IpAddr, bits: u8) {
    match (address, Ipv6Prefix::new(bits).unwrap().key(address)) {
        (IpAddr::V6(address), IpAddr::V6(key)) => {
            let (address, key, bits) = (address.to_bits(), key.to_bits(), u32::from(bits));
            assert!((address ^ key).leading_zeros() >= bits && key.trailing_zeros() >= 128 - bits);
        }
        (IpAddr::V6(address), IpAddr::V4(key)) => {
            let carried = match address.octets() {
                [0x20, 0x02, a, b, c, d, ..] => [a, b, c, d],
                [0x20, 0x01, 0, 0, .., a, b, c, d] => [!a, !b, !c, !d],
                [0, 0, 0, 0, 0, 0, 0, 0, .., a, b, c, d]
                | [0, 0x64, 0xff, 0x9b, .., a, b, c, d] => [a, b, c, d],
                _ => panic!("{address} carries no IPv4 client"),
            };
            assert_eq!(key.octets(), carried);
        }
        (_, key) => assert_eq!(key, address),
    }
}

fn assert_round_trips(key: PartitionKey<'_>) {
    let printed = key.to_string();
    assert!(printed.bytes().all(|byte| byte.is_ascii_graphic()), "{printed:?}");
    assert_eq!(PartitionKey::parse(&printed), Ok(key));
}

fn assert_is_the_key_of_its_tuple((tenant, caller): (&str, &str)) {
    let printed = PartitionKey::new(tenant, caller).to_string();
    let parsed = PartitionKey::parse(&printed).unwrap();
    assert!(parsed.tenant() == tenant && parsed.caller() == caller, "{printed:?}");

    let limiter = one_permit_each();
    assert!(limiter.check(&(tenant, caller)).is_allowed());
    assert!(!limiter.check(&parsed).is_allowed(), "{printed:?} is not its tuple");
}

/// A key has its one permit exactly when no earlier key had the same `identity`.
fn assert_meet_only_if_equal<K: Key + Debug, I: Hash + Eq>(
    keys: impl Iterator<Item = K>,
    identity: impl Fn(&K) -> I,
) {
    let (limiter, mut seen) = (one_permit_each(), HashSet::new());
    for key in keys {
        assert_eq!(limiter.check(&key).is_allowed(), seen.insert(identity(&key)), "{key:?}");
    }
    assert_eq!(limiter.stats().keys, seen.len());
}

fn one_permit_each<K>() -> Limiter<K, Gcra, ManualClock> {
    let quota = Gcra::new(Rate::per_hour(1), 1).unwrap();
    Limiter::with_options(quota, ManualClock::new(), Options::with_seed([7; 32]))
}

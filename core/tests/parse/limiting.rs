//! Parsed keys in a real limiter.

use ratecore::parse::PartitionKey;
use ratecore::parse::ProxyHeader::XForwardedFor;
use ratecore::{Gcra, Limiter, ManualClock, Options, Rate};

use crate::{PROXY, behind_proxies, ip};

pub(crate) fn one_permit_each<K>() -> Limiter<K, Gcra, ManualClock> {
    let quota = Gcra::new(Rate::per_hour(1), 1).unwrap();
    Limiter::with_options(quota, ManualClock::new(), Options::with_seed([7; 32]))
}

#[test]
fn a_client_has_one_quota_however_it_appears() {
    let (limiter, client_ip) = (one_permit_each(), behind_proxies(XForwardedFor));
    for (peer, header, is_new) in [
        ("192.0.2.1", "", true),
        ("::ffff:192.0.2.1", "", false),
        ("::ffff:192.0.2.2", "", true),
        ("192.0.2.1", "198.51.100.1", false),
        (PROXY, "198.51.100.1, 198.51.100.2, 192.0.2.1", false),
        (PROXY, "198.51.100.1", true),
        ("2001:db8::1", "", true),
        ("2001:db8::ffff:ffff:ffff:ffff", "", false),
        (PROXY, "[2001:db8::2]:443", false),
        ("2001:db8:0:1::1", "", true),
    ] {
        let key = client_ip.key(ip(peer), [header]);
        assert_eq!(limiter.check(&key).is_allowed(), is_new, "{header:?} from {peer}");
    }
}

#[test]
fn distinct_partitions_have_their_own_quotas() {
    let limiter = one_permit_each();
    for text in ["a%3Ab:c", "a:b%3Ac", "a%253Ab:c", "user:1", "client:1", "ab:", "a:b", ":ab"] {
        assert!(limiter.check(&PartitionKey::parse(text).unwrap()).is_allowed(), "{text}");
    }
}

#[test]
fn a_partition_of_any_length_is_the_key_of_its_tuple() {
    let limiter = one_permit_each();
    for tenant in (0..300).map(|length| ":".repeat(length)) {
        let key = PartitionKey::new(&tenant, "a");
        assert!(limiter.check(&(tenant.as_str(), "a")).is_allowed(), "{key}");
        assert!(!limiter.check(&key).is_allowed(), "{key}");
        assert!(!limiter.check(&PartitionKey::parse(&key.to_string()).unwrap()).is_allowed());
    }
}

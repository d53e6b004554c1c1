//! Keys as applications have them: patterned, of uneven length, or made of parts.

use std::collections::HashSet;
use std::iter;
use std::net::{IpAddr, Ipv6Addr};

use fastrand::Rng;

use super::{DOCUMENTATION_PREFIX, integer};

pub(crate) const HOSTS_PER_SUBNET: u32 = 100;
const MAX_LEN: usize = 2_000;

const NAMES: [&str; 12] = [
    "li",
    "ana",
    "omar",
    "priya",
    "garcia",
    "j.smith",
    "kowalski",
    "wei.zhang",
    "m_okonkwo",
    "sarah.oconnor",
    "accounts-payable",
    "alexandra.papadopoulos",
];

const DOMAINS: [&str; 6] = [
    "x.example",
    "example.com",
    "example.org",
    "mail.example.net",
    "cs.university.example",
    "northern-logistics.example.com",
];

fn rng_of(id: u32) -> Rng {
    Rng::with_seed(integer(id))
}

fn pick(words: &[&'static str], rng: &mut Rng) -> &'static str {
    words[rng.usize(..words.len())]
}

/// Consecutive hosts in consecutive /64 subnets.
pub(crate) fn ipv6(id: u32) -> IpAddr {
    let (subnet, host) = (u128::from(id / HOSTS_PER_SUBNET), u128::from(id % HOSTS_PER_SUBNET));
    Ipv6Addr::from_bits(DOCUMENTATION_PREFIX | (subnet << 64) | (host + 1)).into()
}

/// A random UUID, of version 4.
pub(crate) fn uuid(id: u32) -> u128 {
    const FIXED_BITS: u128 = 0xf000_c000 << 48;
    const VERSION_AND_VARIANT: u128 = 0x4000_8000 << 48;
    rng_of(id).u128(..) & !FIXED_BITS | VERSION_AND_VARIANT
}

pub(crate) fn uuid_text(id: u32) -> String {
    let hex = format!("{:032x}", uuid(id));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

pub(crate) fn email(id: u32) -> String {
    let rng = &mut rng_of(id);
    format!("{}{id}@{}", pick(&NAMES, rng), pick(&DOMAINS, rng))
}

/// One of a hundred tenants, by name, and one of its users.
pub(crate) fn named_pair(id: u32) -> (String, u64) {
    let (tenant, user) = numbered_pair(id);
    (format!("{}-{tenant}", pick(&NAMES, &mut rng_of(tenant))), user)
}

/// One of a hundred tenants, and one of its users.
pub(crate) fn numbered_pair(id: u32) -> (u32, u64) {
    (id % 100, u64::from(id / 100))
}

/// Every length from 1 to 2,000 is as likely.
pub(crate) fn uniform_len(rng: &mut Rng) -> usize {
    rng.usize(1..=MAX_LEN)
}

/// Every doubling from 1 to 2,000 is as likely.
pub(crate) fn log_uniform_len(rng: &mut Rng) -> usize {
    ((MAX_LEN + 1) as f64).powf(rng.f64()) as usize
}

/// `count` distinct strings. Repeats are drawn again, so one-byte keys, of which there are only
/// 62, can fall short of their share.
pub(crate) fn mixed_lengths(count: u32, len: fn(&mut Rng) -> usize) -> Vec<String> {
    let mut rng = Rng::with_seed(0);
    let draw = || (0..len(&mut rng)).map(|_| rng.alphanumeric()).collect::<String>();
    let mut seen = HashSet::new();
    iter::repeat_with(draw).filter(|key| seen.insert(key.clone())).take(count as usize).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uuid_has_the_standard_form() {
        let text = uuid_text(7);
        assert!(text.split('-').map(str::len).eq([8, 4, 4, 4, 12]), "{text}");
        assert!(text[14..].starts_with('4') && text[19..].starts_with(['8', '9', 'a', 'b']));
    }

    #[test]
    fn mixed_lengths_span_their_range() {
        for (len, medians) in
            [(uniform_len as fn(&mut _) -> _, 900..1_100), (log_uniform_len, 35..70)]
        {
            let mut lens: Vec<_> = mixed_lengths(1_000, len).iter().map(String::len).collect();
            lens.sort_unstable();
            assert!((1..20).contains(&lens[0]) && (1_900..=MAX_LEN).contains(&lens[999]));
            assert!(medians.contains(&lens[500]), "{}", lens[500]);
        }
    }
}

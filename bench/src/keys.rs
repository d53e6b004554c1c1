//! Generated keys. Each generator gives distinct keys for distinct ids.

pub(crate) mod untuned;

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The type and size of a workload's keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KeyKind {
    Integer,
    Address,
    ShortString,
    LongString,
}

impl KeyKind {
    pub(crate) const ALL: [Self; 4] =
        [Self::Integer, Self::Address, Self::ShortString, Self::LongString];
}

impl fmt::Display for KeyKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Integer => "u64",
            Self::Address => "ip",
            Self::ShortString => "str20",
            Self::LongString => "str73",
        })
    }
}

/// Evaluates `$body` with `$key` bound to the generator for `$kind`.
///
/// A macro, because the generators return different types and a closure cannot be generic.
macro_rules! with_generator {
    ($kind:expr, |$key:ident| $body:expr) => {{
        use $crate::keys::{self, KeyKind};
        match $kind {
            KeyKind::Integer => {
                let $key = keys::integer;
                $body
            }
            KeyKind::Address => {
                let $key = keys::address;
                $body
            }
            KeyKind::ShortString => {
                let $key = keys::short_string;
                $body
            }
            KeyKind::LongString => {
                let $key = keys::long_string;
                $body
            }
        }
    }};
}
pub(crate) use with_generator;

/// Multiplying by an odd number scatters ids without making any two equal.
const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;

const DOCUMENTATION_PREFIX: u128 = 0x2001_0db8 << 96;

pub(crate) fn integer(id: u32) -> u64 {
    (u64::from(id) + 1).wrapping_mul(SCATTER)
}

/// Three IPv4 addresses to each IPv6 one, as a public server sees both.
pub(crate) fn address(id: u32) -> IpAddr {
    let bits = integer(id);
    if id % 4 == 3 {
        Ipv6Addr::from_bits(DOCUMENTATION_PREFIX | (u128::from(bits) << 32) | 1).into()
    } else {
        Ipv4Addr::from_bits(bits as u32).into()
    }
}

pub(crate) fn short_string(id: u32) -> String {
    format!("key-{:016x}", integer(id))
}

pub(crate) fn long_string(id: u32) -> String {
    const PREFIX: &str = "/v1/organizations/acme-corporation/projects/billing/keys/";
    format!("{PREFIX}{:016x}", integer(id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_are_as_long_as_their_rows_say() {
        for id in [0, 1, u32::MAX] {
            assert_eq!(short_string(id).len(), 20);
            assert_eq!(long_string(id).len(), 73);
        }
    }
}

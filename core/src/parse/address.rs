//! One address, as proxies write it.

use core::fmt;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::Ipv6Net;

/// Well above the longest address with a zone, a port and quotes.
const MAX_LEN: usize = 255;

/// Reads an address with or without a port, brackets, quotes, a zone and surrounding spaces.
/// An IPv4-mapped address comes back as IPv4.
///
/// Without brackets, what can be the last group of an IPv6 address is not taken for a port.
///
/// ```
/// use core::net::IpAddr;
/// use ratecore::parse;
///
/// assert_eq!(parse::address("192.0.2.1:443")?, IpAddr::from([192, 0, 2, 1]));
/// assert_eq!(parse::address(r#""[::ffff:192.0.2.1]:443""#)?, IpAddr::from([192, 0, 2, 1]));
/// assert!(parse::address("unknown").is_err());
/// # Ok::<(), parse::AddressError>(())
/// ```
///
/// # Errors
///
/// If the text is anything else, or is over 255 bytes.
pub fn address(text: impl AsRef<[u8]>) -> Result<IpAddr, AddressError> {
    let text = text.as_ref().trim_ascii();
    dotted_quad(text).map_or_else(|| any_form(text), |address| Ok(address.into()))
}

/// What nearly every proxy writes. The standard parser takes several times as long over it.
#[inline]
fn dotted_quad(text: &[u8]) -> Option<Ipv4Addr> {
    fn octet(text: &[u8]) -> Option<(u8, &[u8])> {
        let digit = |byte: &u8| u16::from(byte - b'0');
        let (value, rest) = match text {
            [a @ b'1'..=b'2', b @ b'0'..=b'9', c @ b'0'..=b'9', rest @ ..] => {
                (100 * digit(a) + 10 * digit(b) + digit(c), rest)
            }
            [a @ b'1'..=b'9', b @ b'0'..=b'9', rest @ ..] => (10 * digit(a) + digit(b), rest),
            [a @ b'0'..=b'9', rest @ ..] => (digit(a), rest),
            _ => return None,
        };
        Some((value.try_into().ok()?, rest))
    }
    let (a, rest) = octet(text)?;
    let (b, rest) = octet(rest.strip_prefix(b".")?)?;
    let (c, rest) = octet(rest.strip_prefix(b".")?)?;
    let (d, rest) = octet(rest.strip_prefix(b".")?)?;
    rest.is_empty().then_some(Ipv4Addr::new(a, b, c, d))
}

fn any_form(text: &[u8]) -> Result<IpAddr, AddressError> {
    if text.len() > MAX_LEN {
        return Err(AddressError::TooLong);
    }
    let text = str::from_utf8(text).map_err(|_| AddressError::NotAnAddress)?;
    let text = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text);
    let address = host(text).map_or_else(|| host_and_port(text), Ok)?;
    Ok(address.to_canonical())
}

fn host_and_port(text: &str) -> Result<IpAddr, AddressError> {
    let (before, port) = text.rsplit_once(':').ok_or(AddressError::NotAnAddress)?;
    let address = host(before).ok_or(AddressError::NotAnAddress)?;
    if is_port(port) { Ok(address) } else { Err(AddressError::BadPort) }
}

fn is_port(text: &str) -> bool {
    // RFC 7239 lets a proxy hide the port behind a name that starts with an underscore.
    match text.strip_prefix('_') {
        Some(name) => is_made_of(name, |c| c.is_ascii_alphanumeric() || "._-".contains(c)),
        None => is_made_of(text, |c| c.is_ascii_digit()) && text.parse::<u16>().is_ok(),
    }
}

fn host(text: &str) -> Option<IpAddr> {
    let text = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    match text.split_once('%') {
        Some((address, zone)) if is_zone(zone) => address.parse().ok().map(IpAddr::V6),
        _ => text.parse().ok(),
    }
}

/// Interfaces have all sorts of names, but a zone must not swallow a port or the next entry.
fn is_zone(text: &str) -> bool {
    is_made_of(text, |c| !c.is_control() && !r#":[]",;"#.contains(c))
}

fn is_made_of(text: &str, is_allowed: impl Fn(char) -> bool) -> bool {
    !text.is_empty() && text.chars().all(is_allowed)
}

/// Why a text is not an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AddressError {
    /// It has no IPv4 or IPv6 address.
    NotAnAddress,
    /// What follows the address is not a port.
    BadPort,
    /// It is over 255 bytes.
    TooLong,
}

impl fmt::Display for AddressError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotAnAddress => "not an IP address such as 192.0.2.1 or [2001:db8::1]:443",
            Self::BadPort => "the port after the IP address is not a number up to 65535",
            Self::TooLong => "over 255 bytes, which is too long for an IP address",
        })
    }
}

impl core::error::Error for AddressError {}

/// How many leading bits of an IPv6 address name one client. The default is 64, since one
/// subscriber usually holds at least a /64.
///
/// ```
/// use ratecore::parse::{self, Ipv6Prefix};
///
/// let key = Ipv6Prefix::new(48)?.key(parse::address("2001:db8:1:2::3")?);
/// assert_eq!(key, parse::address("2001:db8:1::")?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ipv6Prefix {
    mask: Ipv6Addr,
}

impl Ipv6Prefix {
    /// A prefix of `bits`. 128 keeps every address apart.
    ///
    /// # Errors
    ///
    /// If `bits` is over 128.
    pub fn new(bits: u8) -> Result<Self, PrefixTooLong> {
        let network = Ipv6Net::new(Ipv6Addr::UNSPECIFIED, bits).map_err(|_| PrefixTooLong(bits))?;
        Ok(Self { mask: network.netmask() })
    }

    /// The key for `address`: all of an IPv4 address, or an IPv6 address's prefix.
    ///
    /// An IPv6 address that stands for an IPv4 client is that client: mapped, translated,
    /// compatible, NAT64, 6to4 or Teredo.
    #[inline]
    pub fn key(self, address: IpAddr) -> IpAddr {
        match address {
            IpAddr::V6(address) => {
                ipv4_client(address).map_or((address & self.mask).into(), Into::into)
            }
            address => address,
        }
    }
}

#[inline]
fn ipv4_client(address: Ipv6Addr) -> Option<Ipv4Addr> {
    let bits = address.to_bits();
    let client = match address.segments() {
        // RFC 4291 and RFC 2765.
        [0, 0, 0, 0, 0, 0xffff, ..]
        | [0, 0, 0, 0, 0xffff, 0, ..]
        | [0, 0, 0, 0, 0, 0, 0x100..=0xffff, _] => bits,
        // RFC 6052 and RFC 8215.
        [0x64, 0xff9b, 0, 0, 0, 0, ..] | [0x64, 0xff9b, 1, _, 0, 0, ..] => bits,
        // RFC 3056.
        [0x2002, ..] => bits >> 80,
        // RFC 4380.
        [0x2001, 0, ..] => !bits,
        _ => return None,
    };
    Some(Ipv4Addr::from_bits(client as u32))
}

impl Default for Ipv6Prefix {
    fn default() -> Self {
        Self { mask: Ipv6Addr::from_bits(u128::MAX << 64) }
    }
}

/// An IPv6 prefix of over 128 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PrefixTooLong(u8);

impl fmt::Display for PrefixTooLong {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an IPv6 prefix has at most 128 bits, not {}", self.0)
    }
}

impl core::error::Error for PrefixTooLong {}

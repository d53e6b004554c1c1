//! Which address is the client's.

use core::net::IpAddr;

use ipnet::IpNet;

use super::{Ipv6Prefix, address, forwarded};

/// The syntax of the one header in which proxies name the client.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProxyHeader {
    /// A list of addresses to which each proxy appends.
    #[default]
    XForwardedFor,
    /// RFC 7239's list of elements, each with a `for` parameter.
    Forwarded,
    /// One address that the nearest proxy sets, as in `X-Real-IP` or `CF-Connecting-IP`.
    SingleValue,
}

/// Finds a client's address from the connection's peer and one header.
///
/// It walks the header from the right, and only as far as trusted proxies wrote it. What a client
/// put to the left is never read, provided that each of those proxies adds an entry. If the
/// client's entry is not an address, the proxy that wrote it counts as the client, so a request
/// always has a key.
///
/// ```
/// use ratecore::parse::{self, ClientIp, IpNet};
///
/// let proxies: [IpNet; 1] = ["10.0.0.0/8".parse()?];
/// let client_ip = ClientIp::behind(proxies);
///
/// let header = ["1.1.1.1, 203.0.113.9", "10.0.0.7"];
/// assert_eq!(client_ip.key(parse::address("10.0.0.1")?, header), parse::address("203.0.113.9")?);
/// assert_eq!(client_ip.key(parse::address("192.0.2.1")?, header), parse::address("192.0.2.1")?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct ClientIp<R = [IpNet; 0]> {
    trust: Trust<R>,
    header: ProxyHeader,
    prefix: Ipv6Prefix,
}

#[derive(Clone, Debug)]
enum Trust<R> {
    Ranges(R),
    Hops(usize),
}

impl<R: AsRef<[IpNet]>> ClientIp<R> {
    /// Trusts the proxies in these ranges. With none, the header is ignored.
    ///
    /// Any host in them can name whichever client it likes, so they should hold only proxies.
    pub fn behind(trusted_proxies: R) -> Self {
        Self::trusting(Trust::Ranges(trusted_proxies))
    }

    /// Trusts the nearest `hops` proxies, wherever they are. This is safe only if no client can
    /// connect without passing through all of them.
    ///
    /// ```
    /// use ratecore::parse::{self, ClientIp};
    ///
    /// let client_ip: ClientIp = ClientIp::behind_hops(2);
    /// let key = client_ip.key(parse::address("10.0.0.1")?, ["1.1.1.1, 203.0.113.9, unknown"]);
    /// assert_eq!(key, parse::address("203.0.113.9")?);
    /// # Ok::<(), parse::AddressError>(())
    /// ```
    pub fn behind_hops(hops: usize) -> Self {
        Self::trusting(Trust::Hops(hops))
    }

    fn trusting(trust: Trust<R>) -> Self {
        Self { trust, header: ProxyHeader::default(), prefix: Ipv6Prefix::default() }
    }

    /// Sets the header's syntax. The default is `X-Forwarded-For`'s.
    #[must_use]
    pub fn with_header(self, header: ProxyHeader) -> Self {
        Self { header, ..self }
    }

    /// Sets how much of an IPv6 address [`key`](Self::key) keeps.
    #[must_use]
    pub fn with_ipv6_prefix(self, prefix: Ipv6Prefix) -> Self {
        Self { prefix, ..self }
    }

    /// What to limit the client by: its [`address`](Self::address), cut to the IPv6 prefix.
    pub fn key<'a, L: AsRef<[u8]> + ?Sized + 'a>(
        &self,
        peer: IpAddr,
        lines: impl IntoIterator<Item = &'a L, IntoIter: DoubleEndedIterator>,
    ) -> IpAddr {
        self.prefix.key(self.address(peer, lines))
    }

    /// The client's whole address. `lines` are the header's values, in the order received.
    pub fn address<'a, L: AsRef<[u8]> + ?Sized + 'a>(
        &self,
        peer: IpAddr,
        lines: impl IntoIterator<Item = &'a L, IntoIter: DoubleEndedIterator>,
    ) -> IpAddr {
        let lines = lines.into_iter().rev().map(AsRef::as_ref);
        let is_entry = |entry: &&[u8]| !entry.trim_ascii().is_empty();
        let list = |line: &'a [u8]| line.rsplit(|&byte| byte == b',');
        match self.header {
            ProxyHeader::XForwardedFor => self.walk(peer, lines.flat_map(list).filter(is_entry)),
            ProxyHeader::SingleValue => self.walk(peer, lines.flat_map(list).take(1)),
            ProxyHeader::Forwarded => {
                let elements =
                    lines.flat_map(|line| forwarded::rsplit(line, b',')).filter(is_entry);
                self.walk(peer, elements.map(|element| forwarded::client(element).unwrap_or(b"")))
            }
        }
    }

    fn walk<'a>(&self, peer: IpAddr, entries: impl Iterator<Item = &'a [u8]>) -> IpAddr {
        let mut addresses = entries.map(|entry| address(entry).ok());
        let mut client = peer.to_canonical();
        match &self.trust {
            // A count needs no address to go on, so it passes a proxy that is `unknown` or hidden.
            Trust::Hops(hops) => addresses.take(*hops).flatten().last().unwrap_or(client),
            Trust::Ranges(ranges) => {
                while ranges.as_ref().iter().any(|range| contains(range, client))
                    && let Some(Some(earlier)) = addresses.next()
                {
                    client = earlier;
                }
                client
            }
        }
    }
}

fn contains(range: &IpNet, address: IpAddr) -> bool {
    match (range, address) {
        // A range of IPv4 addresses may itself be written in mapped form.
        (IpNet::V6(range), IpAddr::V4(address)) => {
            range.prefix_len() >= 96 && range.contains(&address.to_ipv6_mapped())
        }
        _ => range.contains(&address),
    }
}

/// Trusts no proxy, so the peer is the client.
impl<R: AsRef<[IpNet]>> Default for ClientIp<R> {
    fn default() -> Self {
        Self::behind_hops(0)
    }
}

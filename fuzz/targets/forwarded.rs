//! The input as a whole proxy header, and as the part of one that a client wrote.

#![no_main]

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use libfuzzer_sys::fuzz_target;
use ratecore::parse::ProxyHeader::{Forwarded, SingleValue, XForwardedFor};
use ratecore::parse::{self, ClientIp, IpNet, ProxyHeader};

const PROXY: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 0, 0, 1));
const PROXIES: IpNet = IpNet::new_assert(PROXY, 8);
const CLIENTS: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::new(203, 0, 113, 9)),
    IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 1, 2, 3, 4, 5, 6)),
];

fuzz_target!(|input: &[u8]| {
    let lines: Vec<_> = input.split(|&byte| byte == b'\n').collect();
    assert_a_list_is_walked_from_the_right(&lines);
    for header in [XForwardedFor, Forwarded, SingleValue] {
        for client in CLIENTS {
            assert_eq!(by_range(header).address(client, &lines), client);
            assert_eq!(by_hops(header, 0).address(client, &lines), client);
            assert_the_client_cannot_choose(header, client, &lines);
        }
    }
});

fn by_range(header: ProxyHeader) -> ClientIp<[IpNet; 1]> {
    ClientIp::behind([PROXIES]).with_header(header)
}

fn by_hops(header: ProxyHeader, hops: usize) -> ClientIp {
    ClientIp::behind_hops(hops).with_header(header)
}

/// The reference reads from the left, and both list syntaxes must agree with it.
fn assert_a_list_is_walked_from_the_right(lines: &[&[u8]]) {
    let list = lines.join(&b',');
    let entries = list.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
    let entries = entries.filter(|entry| !entry.is_empty());
    let mut route: Vec<_> = entries.map(|entry| parse::address(entry).ok()).collect();
    let elements: Vec<_> = route.iter().map(|&address| element(address, &list)).collect();
    let elements = elements.join(&b',');
    route.push(Some(PROXY));

    let first_known = |from: usize| route[from..].iter().find_map(|&address| address);
    let is_stranger = |address: &Option<_>| !address.is_some_and(|ip| PROXIES.contains(&ip));
    let last_stranger = route.iter().rposition(is_stranger).unwrap_or(0);
    for (header, lines) in [(XForwardedFor, lines), (Forwarded, &[&elements[..]])] {
        assert_eq!(Some(by_range(header).address(PROXY, lines)), first_known(last_stranger));
        for hops in 1..4 {
            let expected = first_known(route.len().saturating_sub(hops + 1));
            assert_eq!(Some(by_hops(header, hops).address(PROXY, lines)), expected);
        }
    }
}

/// Two proxies append to what the client sent, on its last line or on a new one.
fn assert_the_client_cannot_choose(header: ProxyHeader, client: IpAddr, sent: &[&[u8]]) {
    let (last, earlier) = sent.split_last().unwrap();
    let appended = match header {
        XForwardedFor => format!("{client}, {PROXY}").into_bytes(),
        Forwarded => [client, PROXY].map(|address| element(Some(address), last)).join(&b','),
        _ => client.to_string().into_bytes(),
    };
    let extended = [last, &appended[..]].join(&b',');
    for lines in [[earlier, &[&extended]].concat(), [sent, &[&appended]].concat()] {
        assert_eq!(by_range(header).address(PROXY, &lines), client, "{header:?}");
        assert_eq!(by_hops(header, 2).address(PROXY, &lines), client, "{header:?}");
    }
}

/// An RFC 7239 element, in which a proxy quotes some of the client's own text on both sides.
fn element(address: Option<IpAddr>, text: &[u8]) -> Vec<u8> {
    let node = address.map_or("unknown".to_owned(), |ip| SocketAddr::new(ip, 443).to_string());
    let mut quoted = Vec::new();
    for &byte in text.iter().take(64) {
        quoted.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
        quoted.push(byte);
    }
    [b"host=\"", &quoted[..], b"\";for=\"", node.as_bytes(), b"\";note=\"", &quoted, b"\""].concat()
}

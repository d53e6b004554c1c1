//! Keys from text. These tests also run without std and without `alloc`.

mod addresses;
mod allocation;
mod clients;
mod forwarded;
#[cfg(feature = "alloc")]
mod limiting;
mod partitions;

use std::net::IpAddr;

use ratecore::parse::{ClientIp, IpNet, ProxyHeader};

const CLIENT: &str = "203.0.113.9";
const PROXY: &str = "10.0.0.1";

/// Reads a plain address without the code under test.
fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn behind(range: &str) -> ClientIp<[IpNet; 1]> {
    ClientIp::behind([range.parse().unwrap()])
}

fn behind_proxies(header: ProxyHeader) -> ClientIp<[IpNet; 1]> {
    behind("10.0.0.0/8").with_header(header)
}

/// Each row is the header's lines as they arrive from [`PROXY`], and the client's address.
#[track_caller]
fn assert_clients(client_ip: &ClientIp<impl AsRef<[IpNet]>>, rows: &[(&[&str], &str)]) {
    for &(lines, client) in rows {
        assert_eq!(client_ip.address(ip(PROXY), lines), ip(client), "{lines:?}");
    }
}

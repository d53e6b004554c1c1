//! Whose word is taken for the client's address.

use ratecore::parse::ProxyHeader::{Forwarded, SingleValue, XForwardedFor};
use ratecore::parse::{ClientIp, Ipv6Prefix};

use crate::{CLIENT, PROXY, assert_clients, behind, behind_proxies, ip};

#[test]
fn the_header_is_ignored_unless_the_peer_is_trusted() {
    for (header, line) in
        [(XForwardedFor, CLIENT), (Forwarded, "for=203.0.113.9"), (SingleValue, CLIENT)]
    {
        let ignored = [(&[line][..], PROXY)];
        assert_clients(&behind("10.0.0.2/32").with_header(header), &ignored);
        assert_clients(&ClientIp::behind([]).with_header(header), &ignored);
        assert_clients(&<ClientIp>::default().with_header(header), &ignored);
        assert_clients(&behind_proxies(header), &[(&[line], CLIENT)]);
    }
}

#[test]
fn the_walk_ends_at_the_first_address_outside_the_ranges() {
    assert_clients(
        &behind_proxies(XForwardedFor),
        &[
            (&["192.0.2.1, 192.0.2.2, 203.0.113.9"], CLIENT),
            (&["192.0.2.1, 10.0.0.9, 203.0.113.9:443,10.0.0.3,\t10.0.0.2"], CLIENT),
            (&["192.0.2.1", "203.0.113.9, 10.0.0.3", "10.0.0.2"], CLIENT),
            (&["203.0.113.9, , 10.0.0.2,", ""], CLIENT),
            (&["[2001:db8::1]:443, ::ffff:10.0.0.2"], "2001:db8::1"),
            (&["10.0.0.3, 10.0.0.2"], "10.0.0.3"),
        ],
    );
}

#[test]
fn a_proxy_that_names_no_address_is_the_client() {
    assert_clients(
        &behind_proxies(XForwardedFor),
        &[
            (&[], PROXY),
            (&[" , "], PROXY),
            (&["192.0.2.1, unknown"], PROXY),
            (&["192.0.2.1, unknown, 10.0.0.2"], "10.0.0.2"),
        ],
    );
}

#[test]
fn hops_are_counted_whatever_their_addresses() {
    assert_clients(
        &<ClientIp>::behind_hops(2),
        &[
            (&["192.0.2.1, 203.0.113.9, 198.51.100.1"], CLIENT),
            (&["192.0.2.1, 203.0.113.9", "198.51.100.1"], CLIENT),
            (&["192.0.2.1, 203.0.113.9, unix:"], CLIENT),
            (&["192.0.2.1, unknown, 198.51.100.1"], "198.51.100.1"),
            (&["192.0.2.1, unknown, unknown"], PROXY),
            (&[CLIENT], CLIENT),
            (&[], PROXY),
        ],
    );
}

#[test]
fn a_single_value_is_the_last_one_and_is_not_walked() {
    let rows: &[(&[&str], &str)] = &[
        (&[" 203.0.113.9:443 "], CLIENT),
        (&["192.0.2.1", CLIENT], CLIENT),
        (&["192.0.2.1, 203.0.113.9"], CLIENT),
        (&["192.0.2.1, 10.0.0.2"], "10.0.0.2"),
        (&["192.0.2.1", ""], PROXY),
        (&["unknown"], PROXY),
        (&[], PROXY),
    ];
    assert_clients(&behind_proxies(SingleValue), rows);
    assert_clients(&<ClientIp>::behind_hops(2).with_header(SingleValue), rows);
}

#[test]
fn mapped_peers_and_ranges_count_as_ipv4() {
    for (range, peer, client) in [
        ("10.0.0.0/8", "::ffff:10.0.0.1", CLIENT),
        ("::ffff:10.0.0.0/104", PROXY, CLIENT),
        ("::ffff:0:0/96", PROXY, CLIENT),
        ("::ffff:10.0.0.0/104", "::ffff:192.0.2.1", "192.0.2.1"),
        ("::/0", PROXY, PROXY),
        ("0.0.0.0/0", "fd00::1", "fd00::1"),
        ("fd00::/8", "fd00::1", CLIENT),
    ] {
        assert_eq!(behind(range).address(ip(peer), [CLIENT]), ip(client), "{peer} in {range}");
    }
}

#[test]
fn the_prefix_cuts_the_key_but_does_not_widen_trust() {
    let client_ip = behind("fd00::1/128");
    let header = ["2001:db8:1:2::3"];
    assert_eq!(client_ip.key(ip("fd00::1"), header), ip("2001:db8:1:2::"));
    assert_eq!(client_ip.key(ip("fd00::2"), header), ip("fd00::"));

    let by_site = client_ip.with_ipv6_prefix(Ipv6Prefix::new(48).unwrap());
    assert_eq!(by_site.key(ip("fd00::1"), header), ip("2001:db8:1::"));
}

#[test]
fn nothing_to_the_left_changes_the_key() {
    let long = ["\"", ",", "a", "10.0.0.2,"].map(|piece| piece.repeat(1 << 18));
    let short: [&[u8]; 9] = [
        b"",
        b"192.0.2.1",
        b"for=192.0.2.1",
        b"\"",
        b"\\",
        b"for=192.0.2.1;host=\"",
        b"for=192.0.2.1;host=\"\\",
        b"fe80::1%",
        b"\xff\0",
    ];
    for (header, appended) in [
        (XForwardedFor, "203.0.113.9, 10.0.0.2"),
        (Forwarded, r#"for="203.0.113.9:443";host="a", for=10.0.0.2"#),
        (SingleValue, CLIENT),
    ] {
        let by_hops = <ClientIp>::behind_hops(2).with_header(header);
        for sent in short.into_iter().chain(long.iter().map(String::as_bytes)) {
            let two_lines = [sent, appended.as_bytes()];
            for lines in [&two_lines[..], &[&two_lines.join(&b',')]] {
                assert_eq!(behind_proxies(header).key(ip(PROXY), lines), ip(CLIENT));
                assert_eq!(by_hops.key(ip(PROXY), lines), ip(CLIENT));
            }
        }
    }
}

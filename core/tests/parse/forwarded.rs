//! The syntax of RFC 7239.

use ratecore::parse::ClientIp;
use ratecore::parse::ProxyHeader::Forwarded;

use crate::{CLIENT, PROXY, assert_clients, behind_proxies};

#[test]
fn the_for_parameter_is_found_in_any_place_and_case() {
    assert_clients(
        &behind_proxies(Forwarded),
        &[
            (&["for=203.0.113.9;proto=http;by=192.0.2.1"], CLIENT),
            (&["by=192.0.2.1;FOR=203.0.113.9"], CLIENT),
            (&[";proto=https; for=203.0.113.9 ;;"], CLIENT),
            (&["for=203.0.113.9;xfor=192.0.2.1;fork=192.0.2.1"], CLIENT),
            (&[r#"for="203.0.113.9:_hidden""#], CLIENT),
            (&[r#"For="[2001:db8:cafe::17]:4711""#], "2001:db8:cafe::17"),
        ],
    );
}

#[test]
fn elements_are_walked_across_lines() {
    assert_clients(
        &behind_proxies(Forwarded),
        &[
            (&["for=192.0.2.1, for=203.0.113.9,for=10.0.0.2"], CLIENT),
            (&["for=192.0.2.1", "for=203.0.113.9, ,", "", "for=10.0.0.2"], CLIENT),
        ],
    );
}

#[test]
fn separators_in_quotes_separate_nothing() {
    for host in [
        r#""""#,
        r#""a,for=192.0.2.1""#,
        r#""a;for=192.0.2.1""#,
        r#""\",for=192.0.2.1;a=\"""#,
        r#""a,\\""#,
        r#""\\\",for=192.0.2.1""#,
    ] {
        let before = format!("for=192.0.2.2, host={host};for={CLIENT}");
        let after = format!("for=192.0.2.2, for={CLIENT};host={host}");
        assert_clients(&behind_proxies(Forwarded), &[(&[&before], CLIENT), (&[&after], CLIENT)]);
    }
}

#[test]
fn an_element_without_one_address_ends_a_walk_through_ranges_but_is_one_hop() {
    let by_hops = <ClientIp>::behind_hops(2).with_header(Forwarded);
    for element in [
        "for=unknown",
        r#"for="_hidden""#,
        "for=",
        "for",
        "proto=https",
        "for=10.0.0.2;for=10.0.0.3",
    ] {
        let line = format!("for=192.0.2.1, for={CLIENT}, {element}");
        assert_clients(&behind_proxies(Forwarded), &[(&[&line], PROXY)]);
        assert_clients(&by_hops, &[(&[&line], CLIENT)]);
    }
}

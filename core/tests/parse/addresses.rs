//! One address in each of its forms, and its prefix.

use ratecore::parse::{self, AddressError, Ipv6Prefix};

use crate::ip;

#[track_caller]
fn assert_all_read_as(expected: Result<&str, AddressError>, texts: &[&str]) {
    for text in texts {
        assert_eq!(parse::address(text), expected.map(ip), "{text:?}");
    }
}

#[test]
fn every_form_of_an_ipv4_address() {
    assert_all_read_as(
        Ok("192.0.2.1"),
        &[
            "192.0.2.1",
            "192.0.2.1:0",
            "192.0.2.1:65535",
            "192.0.2.1:_hidden.port-1",
            "[192.0.2.1]:443",
            r#""192.0.2.1""#,
            r#""192.0.2.1:443""#,
            " \t192.0.2.1\r\n",
        ],
    );
}

#[test]
fn every_form_of_an_ipv6_address() {
    assert_all_read_as(
        Ok("fe80::a"),
        &[
            "fe80::a",
            "FE80:0000:0:0:0:0:0:A",
            "[fe80::a]",
            "[fe80::a]:443",
            "[fe80::a]:_hidden",
            r#""[fe80::a]:443""#,
            "fe80::a%3",
            "fe80::a%eth0.100",
            "fe80::a%eth0:443",
            "[fe80::a%25eth0]",
            "[fe80::a%Ethernet 2]:443",
        ],
    );
}

#[test]
fn only_a_mapped_address_becomes_ipv4() {
    assert_all_read_as(
        Ok("192.0.2.1"),
        &["::ffff:192.0.2.1", "::FFFF:c000:201", "[::ffff:192.0.2.1]:443", "::ffff:192.0.2.1:443"],
    );
    assert_all_read_as(Ok("::c000:201"), &["::192.0.2.1"]);
}

#[test]
fn without_brackets_a_port_is_only_what_cannot_be_a_group() {
    assert_all_read_as(Ok("2001:db8::1:443"), &["2001:db8::1:443"]);
    assert_all_read_as(Ok("2001:db8::1"), &["2001:db8::1:54321", "2001:db8:0:0:0:0:0:1:443"]);
}

#[test]
fn other_text_is_not_an_address() {
    assert_all_read_as(
        Err(AddressError::NotAnAddress),
        &[
            "",
            "\"",
            "\"\"",
            "[]",
            "unknown",
            "_hidden",
            "unix:",
            "example.com:443",
            "192.0.2",
            "192.0.2.256",
            "192.0.2.01",
            "0xc0000201",
            "192.0.2.1/32",
            "192.0.2.1%eth0",
            "192.0.2.1, 192.0.2.2",
            "\"192.0.2.1",
            "[2001:db8::1",
            "2001:db8::1]",
            "fe80::1%",
        ],
    );
    assert_eq!(parse::address(b"192.0.2.1\xff"), Err(AddressError::NotAnAddress));
}

#[test]
fn a_port_is_a_number_or_a_hidden_name() {
    for port in ["", "65536", "+80", "-1", " 80", "http", "_", "_a b", "_a,192.0.2.2"] {
        let texts = ["192.0.2.1", "[::1]", "fe80::1%eth0"].map(|host| format!("{host}:{port}"));
        assert_all_read_as(Err(AddressError::BadPort), &texts.each_ref().map(String::as_str));
    }
}

#[test]
fn a_zone_swallows_nothing() {
    for text in ["fe80::1%a, 192.0.2.1", "fe80::1%a;by=b", "fe80::1%a]", "fe80::1%a\"", "::1%a\nb"]
    {
        assert!(parse::address(text).is_err(), "{text:?}");
    }
}

#[test]
fn an_address_is_at_most_255_bytes() {
    assert_all_read_as(Ok("fe80::1"), &[&format!("{:z<255}", "fe80::1%")]);
    assert_all_read_as(Err(AddressError::TooLong), &[&format!("{:z<256}", "fe80::1%")]);
}

#[test]
fn a_prefix_keeps_its_leading_bits() {
    let address = ip("2001:db8:1:ffff:ffff::1");
    for (bits, key) in [
        (0, "::"),
        (48, "2001:db8:1::"),
        (57, "2001:db8:1:ff80::"),
        (64, "2001:db8:1:ffff::"),
        (128, "2001:db8:1:ffff:ffff::1"),
    ] {
        assert_eq!(Ipv6Prefix::new(bits).unwrap().key(address), ip(key), "/{bits}");
    }
    assert_eq!(Ipv6Prefix::new(64), Ok(Ipv6Prefix::default()));
    assert!(Ipv6Prefix::new(129).unwrap_err().to_string().contains("129"));
}

#[test]
fn no_prefix_cuts_an_ipv4_address() {
    for prefix in (0..=128).map(|bits| Ipv6Prefix::new(bits).unwrap()) {
        assert_eq!(prefix.key(ip("192.0.2.1")), ip("192.0.2.1"));
        assert_eq!(prefix.key(ip("::ffff:192.0.2.1")), ip("192.0.2.1"));
    }
}

#[test]
fn dotted_numbers_read_as_the_standard_library_reads_them() {
    let parts =
        ["", "0", "00", "01", "9", "10", "99", "100", "199", "255", "256", "300", "1000", "x"];
    for (first, last) in parts.into_iter().flat_map(|first| parts.map(|last| (first, last))) {
        for middle in ["1", "1.2", "1.2.3", "099.2", "255.256", "."] {
            let text = format!("{first}.{middle}.{last}");
            assert_eq!(parse::address(&text).ok(), text.parse().ok(), "{text:?}");
        }
    }
}

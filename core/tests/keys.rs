//! Equal keys share a quota, and different keys never do.

mod common;

use std::fmt::Debug;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use common::{gcra, seeded};
use ratecore::{Encoder, Gcra, Key, Limiter, ManualClock};

fn one_permit_each<K>() -> Limiter<K, Gcra, ManualClock> {
    Limiter::with_options(gcra("1/hour", 1), ManualClock::new(), seeded())
}

/// Each key passes once, whatever the others have spent, and is then remembered.
#[track_caller]
fn assert_distinct<K: Key + Debug>(keys: &[K]) {
    let limiter = one_permit_each();
    for key in keys {
        assert!(limiter.check(key).is_allowed(), "{key:?} was taken for an earlier key");
    }
    for key in keys {
        assert!(!limiter.check(key).is_allowed(), "{key:?} was forgotten");
    }
    assert_eq!(limiter.stats().keys, keys.len());
}

#[test]
fn every_bit_of_an_integer_counts() {
    macro_rules! check {
        ($($integer:ty),*) => {$(
            let bits = (0..<$integer>::BITS).map(|bit| 1 << bit);
            assert_distinct::<$integer>(&bits.chain([0, !0]).collect::<Vec<_>>());
        )*};
    }
    check!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);
}

#[test]
fn every_bit_of_an_address_counts() {
    let v4: Vec<_> = (0..32).map(|bit| 1 << bit).chain([0]).map(Ipv4Addr::from_bits).collect();
    let v6: Vec<_> = (0..128).map(|bit| 1 << bit).chain([0]).map(Ipv6Addr::from_bits).collect();
    assert_distinct(&v4);
    assert_distinct(&v6);

    let both = v4.into_iter().map(IpAddr::V4).chain(v6.into_iter().map(IpAddr::V6));
    assert_distinct(&both.collect::<Vec<_>>());
}

#[test]
fn every_byte_of_a_string_of_any_length_counts() {
    let mut keys = Vec::new();
    for length in 0..=300 {
        keys.push("a".repeat(length));
        keys.extend((0..length).map(|at| "a".repeat(at) + "b" + &"a".repeat(length - at - 1)));
    }
    assert_distinct(&keys);
}

#[test]
fn bytes_that_look_like_padding_or_a_length_count() {
    let mut keys = vec![Vec::new()];
    for zeros in 0..=130 {
        keys.extend((0..=u8::MAX).map(|last| [vec![0; zeros], vec![last]].concat()));
    }
    assert_distinct(&keys);
}

#[test]
fn text_is_not_normalised() {
    assert_distinct(&["alice", "Alice", " alice", "alice\0", "", "\u{e9}", "e\u{301}"]);
}

#[test]
fn the_parts_of_a_tuple_keep_their_bounds() {
    assert_distinct(&[("a:b", "c"), ("a", "b:c"), ("c", "a:b"), ("a\0", "b"), ("a", "\0b")]);
    assert_distinct(&[("user", 1_u64), ("client", 1), ("user", 2)]);
    assert_distinct(&[(1_u8, 0_u16, "a"), (0, 1, "a"), (0, 256, "a"), (1, 0, "")]);

    for length in [1, 7, 8, 16, 120, 300] {
        let text = "\0".repeat(length);
        assert_distinct(&(0..=length).map(|at| text.split_at(at)).collect::<Vec<_>>());
    }
}

#[test]
fn borrowed_and_owned_forms_are_one_key() {
    for length in [0, 5, 20, 73, 300] {
        let text = "k".repeat(length);

        let by_text = one_permit_each::<String>();
        assert!(by_text.check(text.as_str()).is_allowed());
        assert!(!by_text.check(&text).is_allowed());

        let by_bytes = one_permit_each::<Vec<u8>>();
        assert!(by_bytes.check(text.as_bytes()).is_allowed());
        assert!(!by_bytes.check(&text.as_bytes().to_vec()).is_allowed());

        let by_pair = one_permit_each::<(String, String)>();
        assert!(by_pair.check(&(text.as_str(), "/login")).is_allowed());
        assert!(!by_pair.check(&(text, "/login".to_owned())).is_allowed());
    }
}

#[test]
fn a_type_of_the_users_own_is_a_key() {
    #[derive(Debug)]
    struct Account {
        tenant: String,
        user: u32,
    }

    impl Key for Account {
        type Owned = Self;

        fn encode(&self, out: &mut impl Encoder) {
            self.tenant.encode(out);
            self.user.encode(out);
        }
    }

    let long = "t".repeat(200);
    let accounts = [("acme", 1), ("acme", 2), ("acm", 1), ("", 1), (&long, 1), (&long, 2)];
    assert_distinct(&accounts.map(|(tenant, user)| Account { tenant: tenant.to_owned(), user }));
}

#[test]
fn an_encoding_counts_by_its_bytes_and_not_by_the_pieces_that_they_come_in() {
    #[derive(Debug)]
    struct Pieces<'a>(&'a [u8], usize);

    impl Key for Pieces<'_> {
        type Owned = Pieces<'static>;

        fn encode(&self, out: &mut impl Encoder) {
            (self.0.len() as u16).encode(out);
            self.0.chunks(self.1).for_each(|piece| out.write(piece));
        }
    }

    for length in (1..=130).chain(250..=260) {
        let original: Vec<u8> = (0..length).map(|at| (at * 37 + 200) as u8).collect();
        let limiter = one_permit_each();
        assert!(limiter.check(&Pieces(&original, length)).is_allowed());
        for size in 1..=19 {
            assert!(!limiter.check(&Pieces(&original, size)).is_allowed(), "{length} by {size}");
        }
        for at in 0..length {
            let mut changed = original.clone();
            changed[at] ^= 1 << (at % 8);
            assert!(limiter.check(&Pieces(&changed, 1 + at % 19)).is_allowed(), "{length} at {at}");
        }
    }
}

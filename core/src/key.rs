//! What can be a key.

mod digest;
mod fields;
mod packing;

use alloc::borrow::{Cow, ToOwned};
use alloc::boxed::Box;
use alloc::rc::Rc;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use core::num::NonZero;

pub(crate) use self::digest::DigestKey;
pub(crate) use self::packing::{MAX_WIDTH, PackedKey, Visitor, WIDTHS};

/// A value that a limiter can count by. It is borrowed, and checking it allocates nothing.
///
/// Strings, bytes, integers, characters, addresses, `Option`s and tuples of keys are keys, and so are
/// `Uuid` and `Bytes` behind their features. Keys are compared whole, except that an encoding over 119
/// bytes is replaced by its secretly keyed 128-bit digest.
///
/// An integer literal needs its suffix, as in `&42_u64`. A socket address includes its port, so limit
/// a client by `address.ip()`.
///
/// For your own struct or enum, [`impl_key!`](crate::impl_key) takes one line. To write it out, encode
/// each field in turn, after the variant if it is an enum.
///
/// ```
/// use ratecore::{Encoder, Gcra, Key, Limiter};
///
/// enum Caller<'a> {
///     User(&'a str),
///     Client(&'a str),
/// }
///
/// impl Key for Caller<'_> {
///     type Owned = Caller<'static>;
///
///     fn encode(&self, out: &mut impl Encoder) {
///         match self {
///             Self::User(id) => (0_u8, id).encode(out),
///             Self::Client(id) => (1_u8, id).encode(out),
///         }
///     }
/// }
///
/// let limiter = Limiter::new(Gcra::new("1/h".parse()?, 1)?);
/// assert!(limiter.check(&Caller::User("1")).is_allowed());
/// assert!(limiter.check(&Caller::Client("1")).is_allowed());
/// # Ok::<(), ratecore::ConfigError>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a limiter's key",
    note = "keys are strings, bytes, integers, addresses, and options and tuples of keys",
    note = "for your own type, write `ratecore::impl_key!(struct Name {{ field, other }});` or `ratecore::impl_key!(enum Name {{ Variant(field), Other }});`",
    note = "`Uuid` and `Bytes` need ratecore's `uuid` and `bytes` features"
)]
pub trait Key {
    /// The type that names the limiter: `String` for every kind of string. It is never stored.
    ///
    /// For your own type, use that type with `'static` for its lifetimes.
    type Owned: 'static;

    /// Writes bytes that no other key of this type writes, or begins with.
    fn encode(&self, out: &mut impl Encoder);

    /// Lets built-in keys skip the encoder. Other crates cannot name its types, so they cannot call
    /// or replace it.
    #[inline(always)]
    fn pack<V: Visitor>(&self, digest_key: &DigestKey, visitor: V) -> V::Output {
        packing::encoded(self, digest_key, visitor)
    }
}

/// A key that a limiter of `K` takes. Every [`Key`] is one, for its [`Owned`](Key::Owned) type.
///
/// ```compile_fail,E0277
/// # use ratecore::{Gcra, Limiter};
/// fn admits(limiter: &Limiter<std::sync::Arc<str>, Gcra>) -> bool {
///     limiter.check("alice").is_allowed() // This needs a `Limiter<String, Gcra>`.
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a key for a limiter of `{K}`",
    note = "name a limiter by the plain owned form of its keys: `Limiter<String, _>` takes `&str`, `Arc<str>` and every other string, and `Limiter<Vec<u8>, _>` any bytes",
    note = "an integer literal needs its suffix, as in `&42_u64`",
    note = "to make your own type a key, write `ratecore::impl_key!(struct Name {{ field, other }});`, or the same with `enum`"
)]
pub trait KeyFor<K>: Key {}

#[diagnostic::do_not_recommend]
impl<K, Q: Key<Owned: Same<K>> + ?Sized> KeyFor<K> for Q {}

/// Equality of types as a bound. Where `Owned = K` fails, the compiler shows no advice.
pub trait Same<T> {}

impl<T> Same<T> for T {}

/// Receives a key's bytes. They are the same on every platform.
pub trait Encoder {
    /// Appends `bytes` as they are, with nothing to mark where they end.
    fn write(&mut self, bytes: &[u8]);
}

impl Encoder for Vec<u8> {
    fn write(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

#[inline]
pub(crate) fn encode_len(len: usize, out: &mut impl Encoder) {
    match u8::try_from(len) {
        Ok(short) if short < u8::MAX => short.encode(out),
        _ => (u8::MAX, len).encode(out),
    }
}

impl Key for [u8] {
    type Owned = Vec<u8>;

    #[inline]
    fn encode(&self, out: &mut impl Encoder) {
        encode_len(self.len(), out);
        out.write(self);
    }

    #[inline(always)]
    fn pack<V: Visitor>(&self, digest_key: &DigestKey, visitor: V) -> V::Output {
        packing::bytes(self, digest_key, visitor)
    }
}

/// Implements [`Key`] by way of another key.
macro_rules! key_by {
    ($([$($generics:tt)*] $key:ty => $owned:ty, |$this:ident| $inner:expr;)*) => {$(
        impl<$($generics)*> Key for $key {
            type Owned = $owned;

            #[inline]
            fn encode(&self, out: &mut impl Encoder) {
                let $this = self;
                Key::encode($inner, out);
            }

            #[inline(always)]
            fn pack<V: Visitor>(&self, digest_key: &DigestKey, visitor: V) -> V::Output {
                let $this = self;
                Key::pack($inner, digest_key, visitor)
            }
        }
    )*};
}

key_by! {
    [] str => String, |text| text.as_bytes();
    [] String => String, |text| text.as_bytes();
    [] Vec<u8> => Vec<u8>, |bytes| bytes.as_slice();
    [const N: usize] [u8; N] => Vec<u8>, |bytes| bytes.as_slice();
    [K: Key + ?Sized] &K => K::Owned, |key| &**key;
    [K: Key + ?Sized] Box<K> => K::Owned, |key| &**key;
    [K: Key + ?Sized] Arc<K> => K::Owned, |key| &**key;
    [K: Key + ?Sized] Rc<K> => K::Owned, |key| &**key;
    [K: Key + ToOwned + ?Sized] Cow<'_, K> => <K as Key>::Owned, |key| &**key;
    [] bool => Self, |flag| &u8::from(*flag);
    [] usize => Self, |number| &(*number as u64);
    [] isize => Self, |number| &(*number as i64);
    [] Ipv4Addr => Self, |address| &address.to_bits();
    [] Ipv6Addr => Self, |address| &address.to_bits();
    [] SocketAddr => Self, |address| &(address.ip(), address.port());
    [] SocketAddrV4 => Self, |address| &(address.ip(), address.port());
    [] SocketAddrV6 => Self, |address| &(address.ip(), address.port());
    [] char => Self, |letter| &u32::from(*letter);
    [] () => Self, |_unit| &0_u8;
}

#[cfg(feature = "bytes")]
key_by! {
    [] bytes::Bytes => Vec<u8>, |bytes| &bytes[..];
}

#[cfg(feature = "uuid")]
key_by! {
    [] uuid::Uuid => Self, |id| &id.as_u128();
}

macro_rules! non_zero_keys {
    ($($integer:ty),*) => {
        key_by! { $([] NonZero<$integer> => Self, |number| &number.get();)* }
    };
}

non_zero_keys!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

macro_rules! integer_keys {
    ($($integer:ty),* => |$number:ident| $words:expr) => {$(
        impl Key for $integer {
            type Owned = Self;

            #[inline]
            fn encode(&self, out: &mut impl Encoder) {
                out.write(&self.to_le_bytes());
            }

            #[inline(always)]
            fn pack<V: Visitor>(&self, _: &DigestKey, visitor: V) -> V::Output {
                let $number = *self;
                visitor.visit($words)
            }
        }
    )*};
}

integer_keys!(u8, u16, u32, u64, i8, i16, i32, i64 => |number| [number as u64]);
integer_keys!(u128, i128 => |number| [number as u64, (number >> 64) as u64]);

/// An IPv4-mapped IPv6 address is the same key as the IPv4 address.
impl Key for IpAddr {
    type Owned = Self;

    #[inline(always)]
    fn encode(&self, out: &mut impl Encoder) {
        match self.to_canonical() {
            Self::V4(address) => (4_u8, address).encode(out),
            Self::V6(address) => (6_u8, address).encode(out),
        }
    }

    /// The two families differ in width, so they need no tag.
    #[inline(always)]
    fn pack<V: Visitor>(&self, digest_key: &DigestKey, visitor: V) -> V::Output {
        match self.to_canonical() {
            Self::V4(address) => address.pack(digest_key, visitor),
            Self::V6(address) => address.pack(digest_key, visitor),
        }
    }
}

impl<K: Key> Key for Option<K> {
    type Owned = Option<K::Owned>;

    #[inline]
    fn encode(&self, out: &mut impl Encoder) {
        self.is_some().encode(out);
        if let Some(key) = self {
            key.encode(out);
        }
    }
}

macro_rules! tuple_keys {
    ($(($($field:tt $key:ident),*))*) => {$(
        impl<$($key: Key),*> Key for ($($key,)*) {
            type Owned = ($($key::Owned,)*);

            #[inline]
            fn encode(&self, out: &mut impl Encoder) {
                $(self.$field.encode(out);)*
            }
        }
    )*};
}

tuple_keys! {
    (0 A, 1 B)
    (0 A, 1 B, 2 C)
    (0 A, 1 B, 2 C, 3 D)
    (0 A, 1 B, 2 C, 3 D, 4 E)
}

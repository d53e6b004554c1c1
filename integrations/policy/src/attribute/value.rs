//! An attribute's value, and which spellings of it are the same.
//!
//! Redis keys are digests of what [`Value::encode`] writes, so that is part of its stored format.

use std::net::IpAddr;

use percent_encoding::{percent_decode, percent_decode_str};
use ratecore::{Encoder, Key};
use unicode_normalization::UnicodeNormalization;

/// As they are usually spelled. Any other scheme gets a capital and then small letters.
const SCHEMES: [&str; 8] =
    ["ApiKey", "Api-Key", "AWS4-HMAC-SHA256", "DPoP", "HMAC", "JWT", "OAuth", "SSWS"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Value<'a> {
    Ip(IpAddr),
    Exact(&'a [u8]),
    /// Letter case and Unicode's compatible forms do not matter.
    Caseless(&'a str),
    PercentEncoded(&'a str),
    /// Percent-encoded, with `+` for a space.
    FormEncoded(&'a str),
    /// A scheme in any letter case, and what follows its spaces.
    Credentials(&'a [u8], &'a [u8]),
}

impl<'a> Value<'a> {
    pub(crate) fn of_header(name: &str, value: &'a [u8]) -> Self {
        let has_scheme = matches!(name, "authorization" | "proxy-authorization");
        match value.iter().position(u8::is_ascii_whitespace).filter(|_| has_scheme) {
            Some(end) => Self::Credentials(&value[..end], value[end..].trim_ascii_start()),
            None => Self::Exact(value),
        }
    }

    /// Frameworks differ in which of two values they take. So a parameter that has two counts as
    /// absent, or a decoy could stand in for the one that the application uses.
    pub(crate) fn in_query(query: &'a str, name: &str) -> Option<Self> {
        let is_named =
            |given| percent_decode_str(given).map(|it| it.to_ascii_lowercase()).eq(name.bytes());
        let pairs = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let mut values = pairs.filter(|(given, _)| is_named(given)).map(|(_, value)| value);
        let first = values.next().filter(|value| !value.is_empty())?;
        values.all(|other| other == first).then_some(Self::FormEncoded(first))
    }

    #[inline(always)]
    pub(crate) fn encode(self, out: &mut impl Encoder) {
        match self {
            Self::Ip(address) => address.encode(out),
            Self::Exact(bytes) => bytes.encode(out),
            _ => self.encode_normal_form(out),
        }
    }

    #[inline(never)]
    fn encode_normal_form(self, out: &mut impl Encoder) {
        let mut length = 0_usize;
        match self {
            Self::Caseless(_) => {}
            Self::Credentials(scheme, rest) => {
                // The length as `[u8]` writes it, so that the usual spelling keeps its key.
                match u8::try_from(scheme.len() + 1 + rest.len()) {
                    Ok(short) if short < u8::MAX => short.encode(out),
                    _ => (u8::MAX, scheme.len() + 1 + rest.len()).encode(out),
                }
            }
            _ => {
                self.normal_form(&mut |bytes| length += bytes.len());
                length.encode(out);
            }
        }
        self.normal_form(&mut |bytes| out.write(bytes));
        if let Self::Caseless(_) = self {
            // UTF-8 never has this byte.
            out.write(&[0xff]);
        }
    }

    /// Gives `write` the bytes that every spelling of the value has in common.
    pub(crate) fn normal_form(self, write: &mut impl FnMut(&[u8])) {
        match self {
            Self::Ip(address) => write(address.to_string().as_bytes()),
            Self::Exact(bytes) => write(bytes),
            Self::Caseless(text) if text.is_ascii() => {
                text.bytes().for_each(|byte| write(&[byte.to_ascii_lowercase()]));
            }
            // Through upper case, so that "ß" meets "ss" and "ς" meets "σ".
            Self::Caseless(text) => {
                (text.nfkc().flat_map(char::to_uppercase).flat_map(char::to_lowercase))
                    .for_each(|letter| write(letter.encode_utf8(&mut [0; 4]).as_bytes()));
            }
            Self::PercentEncoded(text) => percent_decode_str(text).for_each(|byte| write(&[byte])),
            Self::FormEncoded(text) => {
                for (position, word) in text.as_bytes().split(|&byte| byte == b'+').enumerate() {
                    write(if position == 0 { b"" } else { b" " });
                    percent_decode(word).for_each(|byte| write(&[byte]));
                }
            }
            Self::Credentials(scheme, rest) => {
                match SCHEMES.iter().find(|usual| usual.as_bytes().eq_ignore_ascii_case(scheme)) {
                    Some(usual) => write(usual.as_bytes()),
                    None => scheme.iter().enumerate().for_each(|(position, byte)| match position {
                        0 => write(&[byte.to_ascii_uppercase()]),
                        _ => write(&[byte.to_ascii_lowercase()]),
                    }),
                }
                write(b" ");
                write(rest);
            }
        }
    }

    /// Whether its normal form is `wanted`, in any ASCII letter case.
    pub(crate) fn is(self, wanted: &[u8]) -> bool {
        let mut rest = Some(wanted);
        self.normal_form(&mut |bytes| {
            let (start, after) = rest.and_then(|rest| rest.split_at_checked(bytes.len())).unzip();
            rest = after.filter(|_| start.is_some_and(|start| start.eq_ignore_ascii_case(bytes)));
        });
        rest == Some(&[])
    }
}

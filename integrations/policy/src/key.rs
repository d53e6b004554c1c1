//! From a request to the key that a limit counts it by.

use std::fmt;
use std::net::IpAddr;

use arrayvec::ArrayVec;
use percent_encoding::percent_decode_str;
use ratecore::{Encoder, Key};

use crate::Request;
use crate::attribute::{Attribute, Facts, Value};

const MAX_ATTRIBUTES: usize = 4;

/// Attributes that make a key together. With none, all callers share one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Combination {
    /// Sorted, so that the order in which they were written does not matter.
    pub(crate) attributes: Vec<Attribute>,
    /// Starts each key, so that user `1` is not client `1`, under this configuration or the next.
    label: String,
}

impl Combination {
    pub(crate) fn new(mut attributes: Vec<Attribute>) -> Self {
        attributes.sort();
        attributes.dedup();
        let names: Vec<_> = attributes.iter().map(Attribute::to_string).collect();
        let label = if names.is_empty() { "all".into() } else { names.join("+") };
        Self { attributes, label }
    }

    fn parse(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("all") {
            return Ok(Self::new(Vec::new()));
        }
        let combination = Self::new(text.split('+').map(str::parse).collect::<Result<_, _>>()?);
        if combination.attributes.len() > MAX_ATTRIBUTES {
            return Err(format!("{text:?} joins more than {MAX_ATTRIBUTES} attributes"));
        }
        Ok(combination)
    }

    /// The key, if `value` has every attribute.
    #[inline]
    pub(crate) fn caller<'a>(
        &'a self,
        mut value: impl FnMut(&Attribute) -> Option<Value<'a>>,
    ) -> Option<Caller<'a>> {
        let mut values = ArrayVec::new();
        for attribute in &self.attributes {
            values.try_push(value(attribute)?).ok()?;
        }
        Some(Caller { label: &self.label, values })
    }

    fn is_always_present(&self) -> bool {
        self.attributes.iter().all(|attribute| *attribute == Attribute::Ip)
    }
}

impl fmt::Display for Combination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}

/// Combinations to try in turn. The last is one that every request has.
#[derive(Clone, Debug)]
pub(crate) struct Chain(pub(crate) Vec<Combination>);

impl Chain {
    pub(crate) fn parse(texts: &[String]) -> Result<Self, String> {
        let mut chain =
            texts.iter().map(|text| Combination::parse(text)).collect::<Result<Vec<_>, _>>()?;
        match chain.iter().position(Combination::is_always_present) {
            None if chain.is_empty() => {
                return Err(r#"a limit needs a key, such as key = ["user", "ip"]"#.into());
            }
            None => chain.push(Combination::new(vec![Attribute::Ip])),
            Some(at) if at + 1 < chain.len() => {
                return Err(format!(
                    "every request has {0}, so {1} after it is never used; put {0} last, or join them as \"{0}+{1}\"",
                    chain[at],
                    chain[at + 1],
                ));
            }
            Some(_) => {}
        }
        Ok(Self(chain))
    }

    #[inline]
    pub(crate) fn caller<'a>(&'a self, facts: &Facts<'a, impl Request>) -> Caller<'a> {
        let found = self
            .0
            .iter()
            .find_map(|combination| combination.caller(|attribute| facts.get(attribute)));
        found.unwrap_or_default()
    }
}

#[derive(Default, PartialEq)]
pub(crate) struct Caller<'a> {
    label: &'a str,
    values: ArrayVec<Value<'a>, MAX_ATTRIBUTES>,
}

impl Key for Caller<'_> {
    type Owned = Caller<'static>;

    #[inline]
    fn encode(&self, out: &mut impl Encoder) {
        self.label.encode(out);
        for value in &self.values {
            match *value {
                Value::Ip(address) => IpAddr::encode(&address, out),
                Value::Exact(bytes) => bytes.encode(out),
                Value::Caseless(text) => {
                    // Through upper case, so that "ß" meets "ss" and "ς" meets "σ".
                    for letter in
                        text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
                    {
                        out.write(letter.encode_utf8(&mut [0; 4]).as_bytes());
                    }
                    // UTF-8 never has this byte.
                    out.write(&[0xff]);
                }
                Value::PercentEncoded(text) => {
                    percent_decode_str(text).count().encode(out);
                    percent_decode_str(text).for_each(|byte| out.write(&[byte]));
                }
            }
        }
    }
}

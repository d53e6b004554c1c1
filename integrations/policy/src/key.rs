//! From a request to the key that a limit counts it by.

use std::fmt::{self, Write};
use std::hash::{BuildHasher, Hasher, RandomState};
use std::sync::LazyLock;

use arrayvec::ArrayVec;
use ratecore::{Encoder, Key};

use crate::attribute::{Attribute, Value, Values};

const MAX_ATTRIBUTES: usize = 4;
/// Callers choose their values, so only so many bytes of each are shown.
const MAX_SHOWN: usize = 64;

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

    /// Whether others can spend what a caller with this key has.
    pub(crate) fn is_shared(&self) -> bool {
        !self.attributes.iter().any(Attribute::is_personal)
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.label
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

/// Combinations to try in turn.
#[derive(Clone, Debug)]
pub(crate) struct KeyChain {
    preferred: Vec<Combination>,
    /// One that every request has.
    last: Combination,
    is_last_written: bool,
}

impl KeyChain {
    pub(crate) fn parse(texts: &[String]) -> Result<Self, String> {
        let mut chain =
            texts.iter().map(|text| Combination::parse(text)).collect::<Result<Vec<_>, _>>()?;
        let is_last_written = chain.iter().any(Combination::is_always_present);
        let last = match chain.iter().position(Combination::is_always_present) {
            None if chain.is_empty() => {
                return Err(r#"a limit needs a key, such as key = ["user", "ip"]"#.into());
            }
            None => Combination::new(vec![Attribute::Ip]),
            Some(at) if at + 1 < chain.len() => {
                return Err(format!(
                    "every request has {0}, so {1} after it is never used; put {0} last, or join them as \"{0}+{1}\"",
                    chain[at],
                    chain[at + 1],
                ));
            }
            Some(at) => chain.remove(at),
        };
        Ok(Self { preferred: chain, last, is_last_written })
    }

    /// The key of the first combination that `values` has whole.
    #[inline(always)]
    pub(crate) fn caller<'a, V: Values>(&'a self, values: &'a V) -> Caller<'a, V> {
        for combination in &self.preferred {
            if combination.attributes.iter().all(|name| values.get(name).is_some()) {
                return Caller { combination, values };
            }
        }
        Caller { combination: &self.last, values }
    }

    pub(crate) fn combinations(&self) -> impl Iterator<Item = &Combination> {
        self.preferred.iter().chain([&self.last])
    }

    /// Those that the configuration names, without the address that stands in for them.
    pub(crate) fn written(&self) -> impl Iterator<Item = &Combination> {
        self.preferred.iter().chain(self.is_last_written.then_some(&self.last))
    }
}

/// A key, which is read from where its values are rather than gathered first.
pub(crate) struct Caller<'a, V> {
    pub(crate) combination: &'a Combination,
    pub(crate) values: &'a V,
}

/// Names the limiters of every kind of [`Caller`].
pub(crate) enum AnyCaller {}

impl<V: Values> Caller<'_, V> {
    pub(crate) fn is(&self, other: &Self) -> bool {
        let mut attributes = self.combination.attributes.iter();
        self.combination == other.combination
            && attributes.all(|name| self.values.get(name) == other.values.get(name))
    }
}

/// Redis keys are digests of these bytes, so they are part of its stored format.
impl<V: Values> Key for Caller<'_, V> {
    type Owned = AnyCaller;

    #[inline(always)]
    fn encode(&self, out: &mut impl Encoder) {
        self.combination.label.encode(out);
        for attribute in &self.combination.attributes {
            if let Some(value) = self.values.get(attribute) {
                value.encode(out);
            }
        }
    }
}

/// Shows a secret as a short digest, which differs from one process to the next.
impl<V: Values> fmt::Display for Caller<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        static DIGESTS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        if self.combination.attributes.is_empty() {
            return f.write_str("all");
        }
        for (position, attribute) in self.combination.attributes.iter().enumerate() {
            write!(f, "{}{attribute} ", if position == 0 { "" } else { ", " })?;
            let (mut digest, mut text) = (DIGESTS.build_hasher(), ArrayVec::<u8, MAX_SHOWN>::new());
            let value = match self.values.get(attribute) {
                Some(Value::Ip(address)) => {
                    address.fmt(f)?;
                    continue;
                }
                value => value.unwrap_or(Value::Exact(&[])),
            };
            value.normal_form(&mut |bytes| match attribute.may_be_secret() {
                true => digest.write(bytes),
                false => text.extend(bytes.iter().take(text.remaining_capacity()).copied()),
            });
            let text = String::from_utf8_lossy(&text);
            if attribute.may_be_secret() {
                write!(f, "#{:08x}", digest.finish() as u32)?;
            } else {
                text.escape_debug().try_for_each(|letter| f.write_char(letter))?;
            }
        }
        Ok(())
    }
}

//! Single values, as people type them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use jiff::{Span, SpanRelativeTo, Timestamp};
use ratecore::parse::{self, IpNet};
use ratecore::{ConfigError, Rate, Zone};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Value;

use crate::error::unknown;

/// Defines an enum that is written as one of some words, in any case, with `-`, `_` or spaces.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident, $what:literal { $($(#[$each:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$each])* $variant,)*
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => $word,)* })
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                let text = String::deserialize(input)?;
                match text.trim().to_ascii_lowercase().replace(['_', ' '], "-").as_str() {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(D::Error::custom(unknown($what, &text, [$($word),*]))),
                }
            }
        }
    };
}

choice! {
    /// One of ratecore's algorithms.
    AlgorithmName, "algorithm" {
        /// [`ratecore::Gcra`].
        Gcra = "gcra",
        /// [`ratecore::TokenBucket`], refilled in steps.
        TokenBucket = "token-bucket",
        /// [`ratecore::FixedWindow`].
        FixedWindow = "fixed-window",
        /// [`ratecore::SlidingWindow::new`].
        SlidingWindow = "sliding-window",
        /// [`ratecore::SlidingWindow::strict`].
        StrictWindow = "strict-window",
        /// [`ratecore::SlidingLog`].
        #[default]
        SlidingLog = "sliding-log",
    }
}

choice! {
    /// Where windows and refill steps start.
    Alignment, "alignment" {
        /// When the limit was first loaded.
        #[default]
        Start = "start",
        /// At the Unix epoch, so that a day turns at midnight UTC.
        Utc = "utc",
    }
}

choice! {
    /// Which requests count against a limit.
    Count, "way to count" {
        /// Every admitted one.
        #[default]
        Requests = "requests",
        /// Every admitted one that does not go on to succeed.
        Failures = "failures",
        /// Every admitted one, at the cost that the application gives for it.
        Cost = "cost",
    }
}

choice! {
    /// A rejection's body.
    Body, "body" {
        /// `{"error":"rate-limited","retryAfterSeconds":N}`.
        #[default]
        Simple = "simple",
        /// An RFC 9457 problem.
        Problem = "problem",
    }
}

choice! {
    /// Which responses have `X-RateLimit-*` headers.
    Headers, "choice of headers" {
        /// Every response that a limit applied to.
        #[default]
        Always = "always",
        /// Only rejections.
        Rejections = "rejections",
    }
}

choice! {
    /// What `X-RateLimit-Reset` counts from.
    Reset, "form of reset" {
        /// Now.
        #[default]
        Seconds = "seconds",
        /// The Unix epoch.
        Unix = "unix",
    }
}

choice! {
    /// A version of the IETF's draft on `RateLimit` header fields.
    IetfDraft, "draft" {
        /// `RateLimit: "api";r=50;t=30`.
        #[default]
        Draft11 = "draft-11",
        /// `RateLimit: "api";a=50;w=30`.
        Draft12 = "draft-12",
    }
}

choice! {
    /// What to do while a shared store does not answer.
    OnOutage, "way to meet an outage" {
        /// Each instance enforces the whole quota by itself.
        #[default]
        Limit = "limit",
        /// Every request passes.
        AdmitAll = "admit-all",
        /// Every request that has a limit is told to try again in a second.
        DenyAll = "deny-all",
    }
}

/// What an override gives a caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Treatment {
    /// This rate, under the limit's algorithm.
    Rate(Rate),
    /// No limit.
    Unlimited,
    /// No requests.
    #[default]
    Blocked,
}

impl FromStr for Treatment {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        match text.trim().to_ascii_lowercase().as_str() {
            "unlimited" => Ok(Self::Unlimited),
            "blocked" => Ok(Self::Blocked),
            _ => Rate::parse_calendar(text).map(Self::Rate),
        }
    }
}

impl fmt::Display for Treatment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rate(rate) => rate.fmt(f),
            Self::Unlimited => f.write_str("unlimited"),
            Self::Blocked => f.write_str("blocked"),
        }
    }
}

/// A test of a request. Every part of it must hold.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Condition {
    /// Whether the request has a tenant, a user or a client.
    pub authenticated: Option<bool>,
    /// For each attribute, the values that it may have, in any letter case.
    pub attributes: BTreeMap<String, Vec<String>>,
}

/// Leaves out the values, which may be secrets.
impl fmt::Debug for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Condition");
        fields.field("authenticated", &self.authenticated);
        fields.field("attributes", &self.attributes.keys()).finish_non_exhaustive()
    }
}

impl<'de> Deserialize<'de> for Condition {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let only =
            |authenticated| Ok(Self { authenticated: Some(authenticated), ..Self::default() });
        match Value::deserialize(input)? {
            Value::String(word) if word.trim().eq_ignore_ascii_case("authenticated") => only(true),
            Value::String(word) if word.trim().eq_ignore_ascii_case("anonymous") => only(false),
            Value::Table(table) if !table.is_empty() => {
                let mut condition = Self::default();
                for (name, value) in table {
                    match (name.as_str(), value) {
                        ("authenticated", Value::Boolean(flag)) => {
                            condition.authenticated = Some(flag);
                        }
                        (_, value) => drop(condition.attributes.insert(name, one_or_many(value)?)),
                    }
                }
                Ok(condition)
            }
            _ => Err(D::Error::custom(
                r#"a condition is "authenticated", "anonymous", or a table such as { plan = "pro" }"#,
            )),
        }
    }
}

fn text<E: Error>(value: Value) -> Result<String, E> {
    match value {
        Value::String(text) => Ok(text),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Datetime(instant) => Ok(instant.to_string()),
        other => {
            Err(E::custom(format!("expected text in quotes, but found a {}", other.type_str())))
        }
    }
}

fn read_text<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    text(Value::deserialize(input)?)
}

fn one_or_many<E: Error>(value: Value) -> Result<Vec<String>, E> {
    match value {
        Value::Array(values) => values.into_iter().map(text).collect(),
        value => Ok(vec![text(value)?]),
    }
}

pub(super) fn list<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    one_or_many(Value::deserialize(input)?)
}

pub(super) fn texts<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    toml::Table::deserialize(input)?
        .into_iter()
        .map(|(name, value)| Ok((name, text(value)?)))
        .collect()
}

pub(super) fn treatments<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<BTreeMap<String, Treatment>, D::Error> {
    let parse =
        |(name, text): (String, String)| Ok((name, text.parse().map_err(D::Error::custom)?));
    texts(input)?.into_iter().map(parse).collect()
}

pub(super) fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err = ConfigError>>(
    input: D,
) -> Result<T, D::Error> {
    read_text(input)?.parse().map_err(D::Error::custom)
}

pub(super) fn rate<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Rate>, D::Error> {
    let text = match Value::deserialize(input)? {
        list @ Value::Array(_) => one_or_many(list)?.join(";"),
        value => text(value)?,
    };
    one_rate(&text).map(Some).map_err(D::Error::custom)
}

/// Other limiters take several rates in one text, so that gets an error of its own.
pub(super) fn one_rate(text: &str) -> Result<Rate, String> {
    let parts = text.split([',', ';', '|', '&']).flat_map(|part| part.split(" and "));
    match Vec::from_iter(parts.filter_map(|part| Rate::parse_calendar(part).ok()))[..] {
        [first, second, ..] => Err(format!(
            "these are two limits or more; write rate = \"{first}\", and in the same policy \
             limit.second = {{ rate = \"{second}\", key = ... }}"
        )),
        _ => Rate::parse_calendar(text).map_err(|cause| cause.to_string()),
    }
}

pub(super) fn zone<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Zone>, D::Error> {
    parsed(input).map(Some)
}

fn invalid<E: Error>(text: &str, wanted: &str) -> E {
    E::custom(format!("{text:?} is not {wanted}"))
}

pub(crate) fn network(text: &str) -> Result<IpNet, String> {
    let network = text.trim().parse().or_else(|_| parse::address(text).map(IpNet::from));
    network.map_err(|_| format!(r#"{text:?} is not an address or a range such as "10.0.0.0/8""#))
}

pub(super) fn networks<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<IpNet>, D::Error> {
    list(input)?.iter().map(|text| network(text).map_err(D::Error::custom)).collect()
}

pub(super) fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    let text = read_text(input)?;
    let span = text.trim().to_ascii_lowercase().parse::<Span>();
    let duration = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let duration = duration.ok().and_then(|duration| Duration::try_from(duration).ok());
    duration.ok_or_else(|| invalid(&text, r#"a duration such as "15min", "1h" or "7 days""#))
}

pub(super) fn some_duration<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<Duration>, D::Error> {
    duration(input).map(Some)
}

pub(super) fn bytes<'de, D: Deserializer<'de>>(input: D) -> Result<Option<usize>, D::Error> {
    let text = read_text(input)?;
    let size =
        text.trim().parse::<bytesize::ByteSize>().ok().and_then(|size| size.0.try_into().ok());
    size.map(Some).ok_or_else(|| invalid(&text, r#"a size such as "64MiB""#))
}

pub(super) fn instant<'de, D: Deserializer<'de>>(input: D) -> Result<Option<SystemTime>, D::Error> {
    let text = read_text(input)?;
    let instant = text
        .trim()
        .parse::<Timestamp>()
        .ok()
        .and_then(|instant| SystemTime::try_from(instant).ok());
    instant
        .map(Some)
        .ok_or_else(|| invalid(&text, "a date, time and offset such as 2030-01-31T18:00:00Z"))
}

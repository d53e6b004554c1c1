//! Rates and zones as text, and decisions as their figures, for serde.

use core::fmt;
use core::time::Duration;

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{ConfigError, Decision, Denial, Rate, Zone};

struct Parsed<T>(&'static str, fn(&str) -> Result<T, ConfigError>);

impl<T> Visitor<'_> for Parsed<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        self.1(text).map_err(E::custom)
    }
}

macro_rules! as_text {
    ($($name:ident: $example:literal, $parse:expr;)*) => {$(
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
                output.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                input.deserialize_str(Parsed($example, $parse))
            }
        }
    )*};
}

as_text! {
    Rate: "a rate such as 30/min", Rate::parse_calendar;
    Zone: "a time zone such as UTC", str::parse;
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Decision")]
struct Figures {
    denial: Option<Denial>,
    limit: u64,
    remaining: u64,
    retry_after: Option<Duration>,
    reset_after: Duration,
    overflow: bool,
    fallback: bool,
}

impl Serialize for Decision {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        let figures = Figures {
            denial: self.denial(),
            limit: self.limit(),
            remaining: self.remaining(),
            retry_after: self.retry_after(),
            reset_after: self.reset_after(),
            overflow: self.is_overflow(),
            fallback: self.is_fallback(),
        };
        figures.serialize(output)
    }
}

impl<'de> Deserialize<'de> for Decision {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let figures = Figures::deserialize(input)?;
        let standing = Self::new(figures.limit, figures.remaining, figures.reset_after);
        let decision = match (figures.denial, figures.retry_after) {
            (None, _) => standing,
            (Some(denial), Some(wait)) => standing.denied_as(denial, wait),
            (Some(_), None) => standing.denied(None),
        };
        Ok(decision.with_overflow(figures.overflow).with_fallback(figures.fallback))
    }
}

//! Quotas as the settings that they are built from, for serde. Reading one validates it.

use core::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::description::Description;
use super::{Any, AnyAlgorithm, FixedWindow, Gcra, SlidingLog, SlidingWindow, TokenBucket, Window};
use crate::algorithm::Sealed;
use crate::grid::Spacing;
use crate::{CalendarWindow, ConfigError, InFlight, Rate, Zone};

fn offset_of(quota: &impl Sealed) -> Duration {
    let nanos =
        quota.engine().grid().map_or_else(|it| it.anchor.start.max(0) as u64, |it| it.offset);
    Duration::from_nanos(nanos)
}

/// For each quota: its settings, how to read each from `$quota`, and how to build it from them.
macro_rules! settings {
    ($($name:ident as $settings:ident, |$quota:ident| {
        $($(#[$attribute:meta])* $field:ident: $type:ty = $value:expr,)*
    } => $build:expr;)*) => {$(
        #[derive(Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        struct $settings {
            $($(#[$attribute])* $field: $type,)*
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
                let $quota = self;
                $settings { $($field: $value,)* }.serialize(output)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                let $settings { $($field,)* } = $settings::deserialize(input)?;
                let built: Result<Self, ConfigError> = $build;
                built.map_err(D::Error::custom)
            }
        }
    )*};
}

settings! {
    Gcra as GcraSettings, |gcra| {
        rate: Rate = gcra.rate(),
        burst: u64 = gcra.burst(),
    } => Gcra::new(rate, burst);

    TokenBucket as TokenBucketSettings, |bucket| {
        rate: Rate = bucket.rate(),
        burst: u64 = bucket.burst(),
        #[serde(default)]
        smooth: bool = bucket.0.grid.spacing.marks != 1,
        #[serde(default)]
        offset: Duration = offset_of(bucket),
    } => (if smooth { TokenBucket::smooth } else { TokenBucket::new })(rate, burst)
        .map(|bucket| bucket.with_offset(offset));

    FixedWindow as FixedWindowSettings, |window| {
        rate: Rate = window.rate(),
        #[serde(default)]
        offset: Duration = offset_of(window),
    } => FixedWindow::new(rate).map(|window| window.with_offset(offset));

    SlidingWindow as SlidingWindowSettings, |window| {
        rate: Rate = window.rate(),
        segments: u32 = window.segments(),
        #[serde(default)]
        strict: bool = Description::of(window.engine()).is_strict,
        #[serde(default)]
        offset: Duration = offset_of(window),
    } => (if strict { SlidingWindow::strict } else { SlidingWindow::new })(rate, segments)
        .map(|window| window.with_offset(offset));

    SlidingLog as SlidingLogSettings, |log| {
        rate: Rate = log.rate(),
    } => SlidingLog::new(rate);

    InFlight as InFlightSettings, |in_flight| {
        limit: u64 = in_flight.limit,
    } => InFlight::new(limit);

    CalendarWindow as CalendarWindowSettings, |window| {
        rate: Rate = window.rate(),
        zone: Zone = window.turns.zone,
        turning_day: Option<u8> = Some(window.turns.day).filter(|&day| day != 1),
        #[serde(default)]
        offset: Duration = offset_of(window),
    } => CalendarWindow::new(rate, zone)
        .and_then(|window| turning_day.map_or(Ok(window), |day| window.turning_on(day)))
        .map(|window| window.with_offset(offset));
}

/// An [`AnyAlgorithm`], as one of the others under its name.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Named {
    Gcra(Gcra),
    TokenBucket(TokenBucket),
    FixedWindow(FixedWindow),
    SlidingWindow(SlidingWindow),
    SlidingLog(SlidingLog),
    InFlight(InFlight),
    CalendarWindow(CalendarWindow),
}

impl Serialize for AnyAlgorithm {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        let named = match self.0 {
            Any::Bucket(bucket) if bucket.is_window => Named::FixedWindow(FixedWindow(bucket)),
            Any::Bucket(bucket) if bucket.grid.spacing.marks == 1 => {
                Named::TokenBucket(TokenBucket(bucket))
            }
            Any::Bucket(bucket) => Named::Gcra(Gcra(bucket)),
            Any::PackedWindow(window) => {
                Named::SlidingWindow(SlidingWindow(Window::PackedWindow(window)))
            }
            Any::Ledger(log) if log.grid.spacing == Spacing::NANOSECOND => {
                Named::SlidingLog(SlidingLog(log))
            }
            Any::Ledger(window) => Named::SlidingWindow(SlidingWindow(Window::Wide(window))),
            Any::InFlight(in_flight) => Named::InFlight(in_flight),
            Any::Calendar(window) => Named::CalendarWindow(window),
        };
        named.serialize(output)
    }
}

impl<'de> Deserialize<'de> for AnyAlgorithm {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(match Named::deserialize(input)? {
            Named::Gcra(quota) => quota.into(),
            Named::TokenBucket(quota) => quota.into(),
            Named::FixedWindow(quota) => quota.into(),
            Named::SlidingWindow(quota) => quota.into(),
            Named::SlidingLog(quota) => quota.into(),
            Named::InFlight(quota) => quota.into(),
            Named::CalendarWindow(quota) => quota.into(),
        })
    }
}

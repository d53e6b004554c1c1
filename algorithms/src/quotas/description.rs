//! Reading a quota back as the rate and burst that it was built from.

use core::fmt;

use super::{AnyAlgorithm, FixedWindow, Gcra, SlidingLog, SlidingWindow, TokenBucket};
use crate::Rate;
use crate::algorithm::{Engine, Sealed};
use crate::bucket::Bucket;
use crate::grid::Spacing;
use crate::ledger::Ledger;
use crate::packed::PackedWindow;

/// A quota's settings. The engines keep only what they work out from these.
pub(super) struct Description {
    name: &'static str,
    /// Zero for a limit on permits in flight.
    rate: Rate,
    burst: Option<u64>,
    segments: Option<u64>,
    pub(super) is_strict: bool,
}

impl Description {
    pub(super) fn of(engine: Engine<'_>) -> Self {
        let plain = |name, rate| Self { name, rate, burst: None, segments: None, is_strict: false };
        match engine {
            Engine::Smooth(bucket) | Engine::Bucket(bucket) => {
                let Bucket { grid, limit, per_permit, per_mark, is_window, .. } = *bucket;
                let count = if limit == 0 { 0 } else { grid.spacing.marks / per_permit * per_mark };
                let rate = Rate::per_nanos(count, grid.spacing.period);
                let name = if grid.spacing.marks == 1 { "TokenBucket" } else { "Gcra" };
                match is_window {
                    true => plain("FixedWindow", rate),
                    false => Self { burst: Some(limit), ..plain(name, rate) },
                }
            }
            Engine::Ledger(log) if log.grid.spacing == Spacing::NANOSECOND => {
                plain("SlidingLog", Rate::per_nanos(log.limit, log.span))
            }
            Engine::PackedWindow(&PackedWindow { grid, limit, span, .. })
            | Engine::Ledger(&Ledger { grid, limit, span, .. }) => Self {
                segments: Some(grid.spacing.marks),
                is_strict: span > grid.spacing.marks,
                ..plain("SlidingWindow", Rate::per_nanos(limit, grid.spacing.period))
            },
            Engine::Calendar(window) => plain("CalendarWindow", window.rate()),
            Engine::InFlight(_) => plain("InFlight", Rate::per_second(0)),
        }
    }

    fn debug(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct(name);
        fields.field("rate", &format_args!("{}", self.rate));
        if let Some(burst) = self.burst {
            fields.field("burst", &burst);
        }
        if let Some(segments) = self.segments {
            fields.field("segments", &segments).field("strict", &self.is_strict);
        }
        fields.finish()
    }
}

macro_rules! described {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        impl $name {
            $(#[$doc])*
            pub fn rate(&self) -> Rate {
                Description::of(self.engine()).rate
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                Description::of(self.engine()).debug(stringify!($name), f)
            }
        }
    )*};
}

described! {
    /// The sustained rate.
    Gcra;
    /// The sustained rate. A bucket that refills in steps gains no more than its burst at each.
    TokenBucket;
    /// The count in each window, and the window's length.
    FixedWindow;
    /// The count in the window, and the window's length.
    SlidingWindow;
    /// The count in any span of the period.
    SlidingLog;
}

impl Gcra {
    /// The most that a key can spend at once.
    pub fn burst(&self) -> u64 {
        self.0.limit
    }
}

impl TokenBucket {
    /// The permits that the bucket holds.
    pub fn burst(&self) -> u64 {
        self.0.limit
    }
}

impl SlidingWindow {
    /// The segments in one period.
    pub fn segments(&self) -> u32 {
        Description::of(self.engine()).segments.map_or(1, |segments| segments as u32)
    }
}

impl AnyAlgorithm {
    /// The sustained rate. A limit on permits in flight has none.
    pub fn rate(&self) -> Option<Rate> {
        let has_rate = !matches!(self.engine(), Engine::InFlight(_));
        has_rate.then(|| Description::of(self.engine()).rate)
    }

    /// What it holds, if it is GCRA or a token bucket.
    pub fn burst(&self) -> Option<u64> {
        Description::of(self.engine()).burst
    }
}

impl fmt::Debug for AnyAlgorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = Description::of(self.engine());
        match self.engine() {
            Engine::InFlight(in_flight) => in_flight.fmt(f),
            Engine::Calendar(window) => window.fmt(f),
            _ => settings.debug(settings.name, f),
        }
    }
}

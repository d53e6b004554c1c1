//! From a limit's settings to its algorithm.

use std::fmt;
use std::time::Duration;

use ratecore::{
    AnyAlgorithm, CalendarWindow, Decision, FixedWindow, Gcra, Rate, SlidingLog, SlidingWindow,
    TokenBucket, Zone,
};

use crate::config::{self, AlgorithmName, Alignment};

/// A strict window holds a permit for up to a segment too long. With this many, a steady caller
/// still gets 60/61 of the rate, which is over 98%.
const DEFAULT_SEGMENTS: u32 = 60;

/// Everything that decides a limit's arithmetic.
#[derive(Clone, Copy)]
pub(crate) struct Quota {
    pub(crate) rate: Rate,
    algorithm: Option<AlgorithmName>,
    burst: Option<u64>,
    segments: Option<u32>,
    align: Alignment,
    calendar: Option<Zone>,
    anniversary: Option<u8>,
}

impl Quota {
    pub(crate) fn new(rate: Rate, settings: &config::Limit) -> Self {
        let &config::Limit { algorithm, burst, segments, align, calendar, anniversary, .. } =
            settings;
        Self { rate, algorithm, burst, segments, align, calendar, anniversary }
    }

    /// The same algorithm at another rate. A bucket keeps the time that it takes to refill.
    pub(crate) fn under(&self, Plan { rate, burst, anniversary }: Plan) -> Self {
        let per_second = |rate: Rate| rate.count() as f64 / rate.period().as_secs_f64();
        let scaled = |burst: u64| match self.rate.count() {
            0 => burst.max(1),
            _ => ((burst as f64 * per_second(rate) / per_second(self.rate)).round() as u64).max(1),
        };
        let is_monthly = rate == Rate::per_month(rate.count());
        Self {
            rate,
            algorithm: self.calendar.map(|_| AlgorithmName::FixedWindow).or(self.algorithm),
            burst: burst.or(self.burst.map(scaled)),
            // A throttle of so many a minute has no calendar to follow.
            calendar: self.calendar.filter(|&zone| CalendarWindow::new(rate, zone).is_ok()),
            anniversary: anniversary.or(self.anniversary.filter(|_| is_monthly)),
            ..*self
        }
    }

    /// The seconds in which a caller gets all of its permits back, rounded up, unless that varies.
    pub(crate) fn window_seconds(&self) -> Option<u64> {
        let (count, period) = (self.rate.count(), self.rate.period());
        let nanos = period.as_nanos().checked_mul(self.burst.unwrap_or(count).into())?;
        let seconds = nanos.checked_div(count.into())?.div_ceil(1_000_000_000);
        seconds.try_into().ok().filter(|_| !self.rate.needs_calendar())
    }

    /// The algorithm and its segments, with the defaults filled in.
    fn kind(&self) -> (AlgorithmName, Option<u32>) {
        match self.algorithm {
            Some(algorithm) => (algorithm, self.segments),
            None if self.calendar.is_some() => (AlgorithmName::FixedWindow, self.segments),
            None if self.fits_only_a_log() => (AlgorithmName::SlidingLog, self.segments),
            None => (AlgorithmName::StrictWindow, self.segments.or(Some(DEFAULT_SEGMENTS))),
        }
    }

    /// As when the period is too short to divide into the default segments.
    fn fits_only_a_log(&self) -> bool {
        SlidingWindow::strict(self.rate, DEFAULT_SEGMENTS).is_err()
            && SlidingLog::new(self.rate).is_ok()
    }

    /// `started` is the limiter's start in Unix time.
    pub(crate) fn build(&self, started: Duration) -> Result<AnyAlgorithm, String> {
        use AlgorithmName as Name;

        if let Some(zone) = self.calendar {
            return self.on_calendar(zone);
        }
        if self.rate.needs_calendar() || self.anniversary.is_some() {
            return Err(r#"months and years need a calendar on the limit, as in rate = "1000/month" with calendar = "Europe/Berlin" or "UTC""#.into());
        }
        let offset = if self.align == Alignment::Utc { started } else { Duration::ZERO };
        let (rate, (name, segments)) = (self.rate, self.kind());
        let window = |window: SlidingWindow| window.with_offset(offset).into();
        let built = match (name, self.burst, segments) {
            _ if self.algorithm.is_none() && (self.burst.is_some() || self.segments.is_some()) => {
                return Err(
                    "`burst` and `segments` need an `algorithm`, such as gcra or sliding-window"
                        .into(),
                );
            }
            _ if self.algorithm.is_none() && self.align == Alignment::Utc => {
                return Err(
                    "without an `algorithm` the window slides, so it never turns at a set \
                    time such as midnight; for that, write calendar = \"UTC\", or add algorithm = \"fixed-window\""
                        .into(),
                );
            }
            (Name::Gcra | Name::SlidingLog, ..) if self.align == Alignment::Utc => {
                return Err(format!(
                    "{name} has no windows to align; try algorithm = \"fixed-window\""
                ));
            }
            (Name::Gcra, Some(burst), None) => Gcra::new(rate, burst).map(Into::into),
            (Name::TokenBucket, Some(burst), None) => {
                TokenBucket::new(rate, burst).map(|bucket| bucket.with_offset(offset).into())
            }
            (Name::FixedWindow, None, None) => {
                FixedWindow::new(rate).map(|fixed| fixed.with_offset(offset).into())
            }
            (Name::SlidingWindow, None, Some(segments)) => {
                SlidingWindow::new(rate, segments).map(window)
            }
            (Name::StrictWindow, None, Some(segments)) => {
                SlidingWindow::strict(rate, segments).map(window)
            }
            (Name::SlidingLog, None, None) => SlidingLog::new(rate).map(Into::into),
            (Name::Gcra | Name::TokenBucket, ..) => {
                return Err(format!("{name} needs `burst`, and takes no `segments`"));
            }
            (Name::SlidingWindow | Name::StrictWindow, ..) => {
                return Err(format!("{name} needs `segments`, and takes no `burst`"));
            }
            _ => return Err(format!("{name} takes neither `burst` nor `segments`")),
        };
        built.map_err(|cause| cause.to_string())
    }

    fn on_calendar(&self, zone: Zone) -> Result<AnyAlgorithm, String> {
        let is_fixed = self.kind() == (AlgorithmName::FixedWindow, None) && self.burst.is_none();
        if !is_fixed || self.align == Alignment::Utc {
            return Err(
                "a calendar makes a fixed window, so it takes no other `algorithm`, and no \
                `burst`, `segments` or `align`"
                    .into(),
            );
        }
        let window = CalendarWindow::new(self.rate, zone)
            .and_then(|window| self.anniversary.map_or(Ok(window), |day| window.turning_on(day)));
        window.map(Into::into).map_err(|cause| cause.to_string())
    }
}

/// A count that no caller reaches, and that nobody would write.
const BOUNDLESS: u64 = 4_000_000_007;

/// A quota that never denies, and remembers a request for 20 to 30 seconds.
pub(crate) fn boundless() -> Result<AnyAlgorithm, String> {
    let window =
        Rate::new(BOUNDLESS, Duration::from_secs(30)).and_then(|it| SlidingWindow::new(it, 3));
    window.map(Into::into).map_err(|cause| cause.to_string())
}

/// A decision as callers should see it, who have no limit if theirs is [`boundless`].
pub(crate) fn as_told(decision: Decision) -> Decision {
    match decision.limit() == BOUNDLESS && decision.is_allowed() {
        true => Decision::unlimited().with_fallback(decision.is_fallback()),
        false => decision,
    }
}

/// What one caller has in place of a limit's own rate.
#[derive(Clone, Copy)]
pub(crate) struct Plan {
    pub(crate) rate: Rate,
    pub(crate) burst: Option<u64>,
    pub(crate) anniversary: Option<u8>,
}

impl fmt::Display for Quota {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (algorithm, segments) = self.kind();
        write!(f, "{} {algorithm}", self.rate)?;
        self.burst.iter().try_for_each(|burst| write!(f, ", burst {burst}"))?;
        segments.iter().try_for_each(|segments| write!(f, ", {segments} segments"))?;
        self.calendar.iter().try_for_each(|zone| write!(f, ", calendar of {zone}"))?;
        self.anniversary.iter().try_for_each(|day| write!(f, ", turns on day {day}"))?;
        if self.align == Alignment::Utc { f.write_str(", UTC") } else { Ok(()) }
    }
}

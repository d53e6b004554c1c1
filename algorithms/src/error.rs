//! Why a rate or a quota was refused.

use core::fmt;

use crate::Rate;
use crate::maxima::{MAX_CALENDAR_LIMIT, MAX_IN_FLIGHT, MAX_LOG_LIMIT, MAX_SEGMENTS};

/// A rate or quota that cannot be used. The message names the value and the cause.
///
/// ```
/// let error = "10/60".parse::<ratecore_algorithms::Rate>().unwrap_err();
/// assert_eq!(
///     error.to_string(),
///     r#"invalid rate "10/60": the period has no unit; add one, as in "10/60s""#,
/// );
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ConfigError(Cause);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    Text(Excerpt, Flaw),
    Period(core::time::Duration),
    Unrepresentable(Rate),
    ZeroBurst(Rate),
    BurstTooLarge(Rate, u64),
    Segments(u32),
    SegmentsTooShort(Rate, u32),
    LogTooLong(Rate),
    TooManyInFlight(u64),
    NeedsCalendar(Rate),
    NotOnCalendar(Rate),
    CalendarCount(Rate),
    TurningDay(u8, Rate),
    Zone(Excerpt),
}

/// What is wrong with the text of a rate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flaw {
    NoCount,
    Negative,
    Comma,
    Fraction,
    CountTooLarge,
    NoSeparator,
    NoPeriod,
    NoUnit,
    UnknownUnit,
    CalendarUnit,
    UnitOrder,
    ZeroPeriod,
    PeriodTooLong,
}

impl Flaw {
    /// The cause, and a rate that avoids it.
    fn advice(self) -> (&'static str, &'static str) {
        match self {
            Self::NoCount => ("it does not start with a count; put one first", "30/min"),
            Self::Negative => ("a number is negative; drop the sign", "1/min"),
            Self::Comma => ("a comma is ambiguous; group digits with \"_\"", "1_000/min"),
            Self::Fraction => ("a number is not whole; scale both sides", "3/2min"),
            Self::CountTooLarge => ("the count is over 64 bits; use a smaller one", "1000/s"),
            Self::NoSeparator => {
                ("the count is not followed by \"/\" or \"per\"; add one", "30/min")
            }
            Self::NoPeriod => ("the period is missing; add one", "30/min"),
            Self::NoUnit => ("the period has no unit; add one", "10/60s"),
            Self::UnknownUnit => {
                ("the unit is unknown; use ns, us, ms, s, min, h, day or week", "30/min")
            }
            Self::CalendarUnit => (
                "months and years vary in length; follow a calendar for one of them, or write the days",
                "5/30days",
            ),
            Self::UnitOrder => {
                ("the period's units must go from long to short; order them", "1/1h30m")
            }
            Self::ZeroPeriod => ("the period is zero; use a longer one", "5/1s"),
            Self::PeriodTooLong => ("the period is over 584 years; use a shorter one", "1/365days"),
        }
    }
}

impl From<Cause> for ConfigError {
    fn from(cause: Cause) -> Self {
        Self(cause)
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Cause::Text(text, flaw) => {
                let (advice, example) = flaw.advice();
                write!(f, "invalid rate {text}: {advice}, as in {example:?}")
            }
            Cause::Period(period) => {
                write!(f, "a period of {period:?} is not between 1 ns and 584 years")
            }
            Cause::Unrepresentable(rate) => write!(
                f,
                "50 years at {rate} cannot be counted in 64 bits; \
                 stay between 1/365days and 10_000_000_000/s, or count in larger units"
            ),
            Cause::Segments(segments) => write!(
                f,
                "a sliding window cannot have {segments} segments; use 1 to {MAX_SEGMENTS}"
            ),
            Cause::SegmentsTooShort(rate, segments) => write!(
                f,
                "{segments} segments of {rate} would be shorter than 1 ns each; use fewer"
            ),
            Cause::LogTooLong(rate) => write!(
                f,
                "a sliding log counts up to {MAX_LOG_LIMIT} permits, and {rate} is more; \
                 a strict sliding window keeps the same bound at any limit"
            ),
            Cause::TooManyInFlight(limit) => {
                write!(f, "a limit of {limit} in flight is too large; the most is {MAX_IN_FLIGHT}")
            }
            Cause::NeedsCalendar(rate) => write!(
                f,
                "the period of {rate} varies in length; use a CalendarWindow, or write the days, \
                 as in \"{}/30days\"",
                rate.count()
            ),
            Cause::NotOnCalendar(rate) => write!(
                f,
                "{rate} does not follow a calendar; count per hour, day, week, month or year"
            ),
            Cause::CalendarCount(rate) => write!(
                f,
                "a calendar counts up to {MAX_CALENDAR_LIMIT} permits, and {rate} is more; count in larger units"
            ),
            Cause::TurningDay(day, rate) => write!(
                f,
                "{rate} cannot turn on day {day}; only a month has a day to turn on, from 1 to 31"
            ),
            Cause::Zone(name) if cfg!(feature = "zones") => write!(
                f,
                "unknown time zone {name}; use \"UTC\" or an IANA name, as in \"Europe/Berlin\""
            ),
            Cause::Zone(name) => {
                write!(f, "the time zone {name} is not \"UTC\", so it needs the `zones` feature")
            }
            Cause::ZeroBurst(rate) => write!(
                f,
                "a burst of 0 at {rate} admits nothing; use at least 1, or a rate of 0 to deny all"
            ),
            Cause::BurstTooLarge(rate, burst) => write!(
                f,
                "a burst of {burst} at {rate} takes too long to refill to count in 64 bits; \
                 lower the burst"
            ),
        }
    }
}

/// Shows the message, since `main` and `unwrap` print this form.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ConfigError({self})")
    }
}

impl core::error::Error for ConfigError {}

/// The start of a text, kept without an allocator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Excerpt {
    bytes: [u8; Self::CAPACITY],
    len: u8,
    cut: bool,
}

impl Excerpt {
    const CAPACITY: usize = 40;

    pub(crate) fn new(text: &str) -> Self {
        let mut bytes = [0; Self::CAPACITY];
        let len = text.len().min(Self::CAPACITY);
        bytes[..len].copy_from_slice(&text.as_bytes()[..len]);
        Self { bytes, len: len as u8, cut: len < text.len() }
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The cut may have split the last character.
        let whole = self.bytes[..self.len.into()].utf8_chunks().next();
        let text = whole.map_or("", |chunk| chunk.valid());
        write!(f, "{text:?}{}", if self.cut { "..." } else { "" })
    }
}

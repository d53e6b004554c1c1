//! A count per period.

mod text;

use core::time::Duration;

use crate::error::Cause;
use crate::{ConfigError, Nanos};

const SECOND: Nanos = 1_000_000_000;
const MINUTE: Nanos = 60 * SECOND;
const HOUR: Nanos = 60 * MINUTE;
const DAY: Nanos = 24 * HOUR;
const WEEK: Nanos = 7 * DAY;
/// The averages of the Gregorian calendar.
const MONTH: Nanos = YEAR / 12;
const YEAR: Nanos = 31_556_952 * SECOND;

/// A count of permits per period, such as 30 per minute.
///
/// `60/min` and `1/s` are different rates: windows and stepped buckets use the period itself.
///
/// # Text
///
/// A count, then `/` or `per`, then a period. The period is a unit (`ns`, `us`, `ms`, `s`, `min`,
/// `h`, `day`, `week`, or their usual spellings) or amounts of units from long to short. Letter
/// case and spaces between the parts do not matter, and `_` may group digits. Months and years
/// need a calendar, so only [`parse_calendar`](Self::parse_calendar) reads them.
///
/// ```
/// use ratecore_algorithms::Rate;
///
/// assert_eq!("30 per minute".parse(), Ok(Rate::per_minute(30)));
/// assert_eq!("1_000/1h30m".parse::<Rate>()?.to_string(), "1000/90min");
/// # Ok::<(), ratecore_algorithms::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rate {
    count: u64,
    period: Nanos,
    /// Whether the period is a month or a year, and so only an average.
    varies: bool,
}

impl Rate {
    /// `count` permits in each `period`.
    ///
    /// # Errors
    ///
    /// If the period is zero or over 584 years.
    pub fn new(count: u64, period: Duration) -> Result<Self, ConfigError> {
        match Nanos::try_from(period.as_nanos()) {
            Ok(period @ 1..) => Ok(Self { count, period, varies: false }),
            _ => Err(Cause::Period(period).into()),
        }
    }

    /// `period` must not be zero.
    pub(crate) const fn per_nanos(count: u64, period: Nanos) -> Self {
        Self { count, period, varies: false }
    }

    /// `count` permits a second.
    pub const fn per_second(count: u64) -> Self {
        Self { count, period: SECOND, varies: false }
    }

    /// `count` permits a minute.
    pub const fn per_minute(count: u64) -> Self {
        Self { count, period: MINUTE, varies: false }
    }

    /// `count` permits an hour.
    pub const fn per_hour(count: u64) -> Self {
        Self { count, period: HOUR, varies: false }
    }

    /// `count` permits in 24 hours.
    pub const fn per_day(count: u64) -> Self {
        Self { count, period: DAY, varies: false }
    }

    /// `count` permits in seven days.
    pub const fn per_week(count: u64) -> Self {
        Self { count, period: WEEK, varies: false }
    }

    /// `count` permits a month, for a [`CalendarWindow`](crate::CalendarWindow).
    pub const fn per_month(count: u64) -> Self {
        Self { count, period: MONTH, varies: true }
    }

    /// `count` permits a year, for a [`CalendarWindow`](crate::CalendarWindow).
    pub const fn per_year(count: u64) -> Self {
        Self { count, period: YEAR, varies: true }
    }

    /// Whether the period is a month or a year, which only a calendar can count.
    pub const fn needs_calendar(self) -> bool {
        self.varies
    }

    /// The permits in one period.
    pub const fn count(self) -> u64 {
        self.count
    }

    /// The length of one period, which for a month or a year is the average.
    pub const fn period(self) -> Duration {
        Duration::from_nanos(self.period)
    }

    /// The period, for an algorithm that needs all of them to be equally long.
    pub(crate) fn fixed_period(self) -> Result<Nanos, Cause> {
        if self.varies { Err(Cause::NeedsCalendar(self)) } else { Ok(self.period) }
    }
}

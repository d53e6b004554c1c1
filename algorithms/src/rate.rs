//! A count per period.

mod text;

use core::time::Duration;

use crate::error::Cause;
use crate::{ConfigError, Nanos};

const SECOND: Nanos = 1_000_000_000;
const MINUTE: Nanos = 60 * SECOND;
const HOUR: Nanos = 60 * MINUTE;
const DAY: Nanos = 24 * HOUR;

/// A count of permits per period, such as 30 per minute.
///
/// `60/min` and `1/s` are different rates: windows and stepped buckets use the period itself.
///
/// # Text
///
/// A count, then `/` or `per`, then a period. The period is a unit (`ns`, `us`, `ms`, `s`, `min`,
/// `h`, `day`, `week`, or their usual spellings) or amounts of units from long to short. Letter
/// case and spaces between the parts do not matter, and `_` may group digits.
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
}

impl Rate {
    /// `count` permits in each `period`.
    ///
    /// # Errors
    ///
    /// If the period is zero or over 584 years.
    pub fn new(count: u64, period: Duration) -> Result<Self, ConfigError> {
        match Nanos::try_from(period.as_nanos()) {
            Ok(period @ 1..) => Ok(Self { count, period }),
            _ => Err(Cause::Period(period).into()),
        }
    }

    /// `count` permits a second.
    pub const fn per_second(count: u64) -> Self {
        Self { count, period: SECOND }
    }

    /// `count` permits a minute.
    pub const fn per_minute(count: u64) -> Self {
        Self { count, period: MINUTE }
    }

    /// `count` permits an hour.
    pub const fn per_hour(count: u64) -> Self {
        Self { count, period: HOUR }
    }

    /// `count` permits in 24 hours.
    pub const fn per_day(count: u64) -> Self {
        Self { count, period: DAY }
    }

    /// The permits in one period.
    pub const fn count(self) -> u64 {
        self.count
    }

    /// The length of one period.
    pub const fn period(self) -> Duration {
        Duration::from_nanos(self.period)
    }

    pub(crate) const fn period_nanos(self) -> Nanos {
        self.period
    }
}

//! When a calendar's hours, days, weeks, months and years turn.

use super::Zone;
use crate::{Nanos, Rate};

/// Every zone's clock has been a whole number of these from UTC since 1980.
pub(crate) const QUARTER_HOUR: Nanos = QUARTER_HOUR_SECONDS * 1_000_000_000;
const QUARTER_HOUR_SECONDS: u64 = 900;

const HOUR: i64 = 3_600;
const DAY: i64 = 24 * HOUR;

/// The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Hour = 0,
    Day = 1,
    Week = 2,
    Month = 3,
    Year = 4,
}

impl Unit {
    pub(super) const ALL: [Self; 5] = [Self::Hour, Self::Day, Self::Week, Self::Month, Self::Year];

    pub(super) fn of(rate: Rate) -> Option<Self> {
        Self::ALL.into_iter().find(|unit| unit.rate(rate.count()) == rate)
    }

    pub(super) fn rate(self, count: u64) -> Rate {
        match self {
            Self::Hour => Rate::per_hour(count),
            Self::Day => Rate::per_day(count),
            Self::Week => Rate::per_week(count),
            Self::Month => Rate::per_month(count),
            Self::Year => Rate::per_year(count),
        }
    }
}

/// The instants at which a window turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Turns {
    pub(super) unit: Unit,
    /// The day on which a month turns.
    pub(crate) day: u8,
    pub(crate) zone: Zone,
}

impl Turns {
    pub(super) fn is_sound(self) -> bool {
        self.day == 1 || self.unit == Unit::Month && (1..=31).contains(&self.day)
    }

    /// The first turn after a Unix time, in quarter hours.
    #[inline(never)]
    pub(super) fn after(self, unix_time: Nanos) -> u64 {
        let now = (unix_time / 1_000_000_000) as i64;
        let local = now + self.zone.offset_at(now);
        let turn = if self.unit == Unit::Hour {
            now + HOUR - local.rem_euclid(HOUR)
        } else {
            // Where clocks go back across midnight, the next date may have begun already.
            let first = self.next_date(local.div_euclid(DAY));
            let starts = [first, self.next_date(first)].into_iter();
            let mut starts = starts.map(|date| self.zone.first_shows(date * DAY));
            starts.find(|&start| start > now).unwrap_or(now + DAY)
        };
        (turn as u64).div_ceil(QUARTER_HOUR_SECONDS)
    }

    /// The first date after `today` on which a window starts. Both count days from 1970.
    fn next_date(self, today: i64) -> i64 {
        /// 1 January 1970 was a Thursday.
        const SINCE_MONDAY: i64 = 3;
        let (months, day) = match self.unit {
            Unit::Hour | Unit::Day => return today + 1,
            Unit::Week => return today + 7 - (today + SINCE_MONDAY).rem_euclid(7),
            Unit::Month => (1, i64::from(self.day)),
            Unit::Year => (12, 1),
        };
        let turn_in = |month| (first_of(month) + day - 1).min(first_of(month + 1) - 1);
        // 4,800 months have 146,097 days, and no month starts more than a few days off that average.
        let mut month = (today * 4_800 / 146_097 - 1).div_euclid(months) * months;
        while turn_in(month) <= today {
            month += months;
        }
        turn_in(month)
    }
}

/// The days from 1970 to the first of a month, which counts from January 1970.
fn first_of(month: i64) -> i64 {
    // In a year that starts in March, the leap day comes last.
    let since_march = month + 1970 * 12 - 2;
    let (year, month) = (since_march / 12, since_march % 12);
    year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 - 719_468
}

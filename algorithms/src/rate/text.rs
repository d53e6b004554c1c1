//! Rates as people type them.

use core::fmt;
use core::str::FromStr;

use super::{DAY, HOUR, MINUTE, MONTH, Rate, SECOND, WEEK, YEAR};
use crate::error::{Cause, Excerpt, Flaw};
use crate::{ConfigError, Nanos};

/// From long to short. The first spelling is the one that is printed.
const UNITS: [(Nanos, &[&str]); 8] = [
    (WEEK, &["week", "weeks", "w", "wk", "wks"]),
    (DAY, &["day", "days", "d"]),
    (HOUR, &["h", "hr", "hrs", "hour", "hours"]),
    (MINUTE, &["min", "mins", "m", "minute", "minutes"]),
    (SECOND, &["s", "sec", "secs", "second", "seconds"]),
    (1_000_000, &["ms", "msec", "millis", "millisecond", "milliseconds"]),
    (1_000, &["us", "µs", "μs", "usec", "micros", "microsecond", "microseconds"]),
    (1, &["ns", "nsec", "nanos", "nanosecond", "nanoseconds"]),
];
const CALENDAR_UNITS: [(Nanos, &[&str]); 2] =
    [(YEAR, &["year", "years", "y", "yr", "yrs"]), (MONTH, &["month", "months", "mo", "mon"])];
/// What may stand between the count and the separator, as in nginx's `30r/m`.
const NOUNS: &[&str] = &["r", "req", "reqs", "request", "requests"];

impl FromStr for Rate {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        match Self::parse_calendar(text)? {
            rate if rate.varies => Err(Cause::Text(Excerpt::new(text), Flaw::CalendarUnit).into()),
            rate => Ok(rate),
        }
    }
}

impl Rate {
    /// Reads a rate for a [`CalendarWindow`](crate::CalendarWindow), whose period may also be one
    /// month or one year.
    ///
    /// ```
    /// use ratecore_algorithms::Rate;
    ///
    /// assert_eq!(Rate::parse_calendar("1000 per month"), Ok(Rate::per_month(1_000)));
    /// ```
    ///
    /// # Errors
    ///
    /// If `text` is no rate.
    pub fn parse_calendar(text: &str) -> Result<Self, ConfigError> {
        let mut scanner = Scanner(text.trim_start_matches('\u{feff}').trim());
        scanner.rate().map_err(|flaw| Cause::Text(Excerpt::new(text), flaw).into())
    }
}

/// Prints a form that parses to the same rate.
impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [longer @ .., nanosecond] = UNITS;
        let mut units = CALENDAR_UNITS.into_iter().filter(|_| self.varies).chain(longer);
        let whole = units.find(|(unit, _)| self.period.is_multiple_of(*unit));
        let (unit, names) = whole.unwrap_or(nanosecond);
        match self.period / unit {
            1 => write!(f, "{}/{}", self.count, names[0]),
            amount => write!(f, "{}/{amount}{}", self.count, names[0]),
        }
    }
}

/// The text that is still to be read, without leading white space.
#[derive(Clone, Copy)]
struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    fn rate(&mut self) -> Result<Rate, Flaw> {
        let count = self.number(Flaw::CountTooLarge)?.ok_or(Flaw::NoCount)?;
        self.skip_word(NOUNS);
        match self.0.strip_prefix('/') {
            Some(rest) => self.0 = rest.trim_start(),
            None if self.skip_word(&["per"]) => {}
            None if self.0.is_empty() => return Err(Flaw::NoPeriod),
            None => return Err(Flaw::NoSeparator),
        }
        match self.month_or_year() {
            Some(period) => Ok(Rate { count, period, varies: true }),
            None => Ok(Rate { count, period: self.period()?, varies: false }),
        }
    }

    /// The period, if all that is left is one month or one year.
    fn month_or_year(mut self) -> Option<Nanos> {
        self.number(Flaw::PeriodTooLong).ok().filter(|amount| amount.unwrap_or(1) == 1)?;
        let (period, _) = CALENDAR_UNITS.into_iter().find(|(_, names)| self.skip_word(names))?;
        self.0.is_empty().then_some(period)
    }

    fn period(&mut self) -> Result<Nanos, Flaw> {
        if self.0.is_empty() {
            return Err(Flaw::NoPeriod);
        }
        let mut period: Nanos = 0;
        let mut longer_unit = None;
        while !self.0.is_empty() {
            let amount = self.number(Flaw::PeriodTooLong)?;
            let unit = self.unit()?;
            // Only the first unit may stand bare: "1/m s" is not 61 seconds.
            let amount = amount.or(longer_unit.is_none().then_some(1)).ok_or(Flaw::UnknownUnit)?;
            if longer_unit.replace(unit).is_some_and(|longer| longer <= unit) {
                return Err(Flaw::UnitOrder);
            }
            let sum = amount.checked_mul(unit).and_then(|part| part.checked_add(period));
            period = sum.ok_or(Flaw::PeriodTooLong)?;
        }
        if period == 0 { Err(Flaw::ZeroPeriod) } else { Ok(period) }
    }

    fn unit(&mut self) -> Result<Nanos, Flaw> {
        match UNITS.iter().find(|(_, names)| self.skip_word(names)) {
            Some((unit, _)) => Ok(*unit),
            None if self.0.is_empty() => Err(Flaw::NoUnit),
            None if CALENDAR_UNITS.iter().any(|(_, names)| self.skip_word(names)) => {
                Err(Flaw::CalendarUnit)
            }
            None => Err(Flaw::UnknownUnit),
        }
    }

    fn number(&mut self, too_large: Flaw) -> Result<Option<u64>, Flaw> {
        let starts_with_digit = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
        let digits = if starts_with_digit(self.0) {
            self.take_while(|c| c.is_ascii_digit() || c == '_')
        } else {
            ""
        };
        let before_digit = |sign| self.0.strip_prefix(sign).is_some_and(starts_with_digit);
        if before_digit(',') {
            Err(Flaw::Comma)
        } else if before_digit('.') {
            Err(Flaw::Fraction)
        } else if digits.is_empty() {
            if before_digit('-') { Err(Flaw::Negative) } else { Ok(None) }
        } else {
            let append = |sum: u64, digit: u32| sum.checked_mul(10)?.checked_add(digit.into());
            let value = digits.chars().filter_map(|c| c.to_digit(10)).try_fold(0, append);
            value.map(Some).ok_or(too_large)
        }
    }

    /// Consumes the next word if it is one of `words`.
    fn skip_word(&mut self, words: &[&str]) -> bool {
        let mut after = *self;
        let next = after.take_while(char::is_alphabetic);
        let found = words.iter().any(|word| word.eq_ignore_ascii_case(next));
        if found {
            *self = after;
        }
        found
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.find(|c| !wanted(c)).unwrap_or(self.0.len()));
        self.0 = rest.trim_start();
        taken
    }
}

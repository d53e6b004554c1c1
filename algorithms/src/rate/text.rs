//! Rates as people type them.

use core::fmt;
use core::str::FromStr;

use super::{DAY, HOUR, MINUTE, Rate, SECOND};
use crate::error::{Cause, Excerpt, Flaw};
use crate::{ConfigError, Nanos};

/// From long to short. The first spelling is the one that is printed.
const UNITS: [(Nanos, &[&str]); 8] = [
    (7 * DAY, &["week", "weeks", "w", "wk", "wks"]),
    (DAY, &["day", "days", "d"]),
    (HOUR, &["h", "hr", "hrs", "hour", "hours"]),
    (MINUTE, &["min", "mins", "m", "minute", "minutes"]),
    (SECOND, &["s", "sec", "secs", "second", "seconds"]),
    (1_000_000, &["ms", "msec", "millis", "millisecond", "milliseconds"]),
    (1_000, &["us", "µs", "μs", "usec", "micros", "microsecond", "microseconds"]),
    (1, &["ns", "nsec", "nanos", "nanosecond", "nanoseconds"]),
];
const CALENDAR_UNITS: &[&str] =
    &["mo", "mon", "month", "months", "y", "yr", "yrs", "year", "years"];
/// What may stand between the count and the separator, as in nginx's `30r/m`.
const NOUNS: &[&str] = &["r", "req", "reqs", "request", "requests"];

impl FromStr for Rate {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let mut scanner = Scanner(text.trim_start_matches('\u{feff}').trim());
        scanner.rate().map_err(|flaw| Cause::Text(Excerpt::new(text), flaw).into())
    }
}

/// Prints a form that parses to the same rate.
impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [longer @ .., nanosecond] = UNITS;
        let whole = longer.into_iter().find(|(unit, _)| self.period.is_multiple_of(*unit));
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
        Ok(Rate { count, period: self.period()? })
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
            None if self.skip_word(CALENDAR_UNITS) => Err(Flaw::CalendarUnit),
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

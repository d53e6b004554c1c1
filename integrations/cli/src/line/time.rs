//! The times in logs, as nanoseconds since 1970.

use std::ops::{Range, RangeInclusive};

use anyhow::{Result, bail};
use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{Timestamp, fmt::strtime};

use super::fields::{Field, Fields};
use super::{Fault, cut};

const SECOND: u64 = 1_000_000_000;

/// From 1990 to 2100, in seconds. No number is such a date in two units.
const DATES: Range<u64> = 631_152_000..4_102_444_800;

/// Each unit in which logs count Unix time, and its nanoseconds.
const UNITS: [(&str, u64); 4] =
    [("seconds", SECOND), ("milliseconds", 1_000_000), ("microseconds", 1_000), ("nanoseconds", 1)];

/// Whether `time` is a date, and not the time since a trace began.
pub(crate) fn is_date(time: u64) -> bool {
    DATES.contains(&(time / SECOND))
}

/// Refuses a `t_ns` column whose `times` are plainly dates in another unit: as nanoseconds, they
/// would be a brief trace that starts long after its own zero.
pub(crate) fn check_nanoseconds(times: RangeInclusive<u64>) -> Result<()> {
    let (first, span) = (*times.start(), times.end() - times.start());
    for (unit, nanos) in &UNITS[..3] {
        let is_round = first.is_multiple_of(SECOND / nanos * SECOND);
        if is_date(first.saturating_mul(*nanos)) && !is_round && (1..first / 50).contains(&span) {
            bail!(
                "t_ns holds Unix time in {unit}, not nanoseconds: it starts at {first}; rename the \
                 column to `time`, whose unit is worked out, or if they are nanoseconds, start them at 0"
            );
        }
    }
    Ok(())
}

/// Remembers the last day that it read in the common format, which nearly all lines share.
#[derive(Default)]
pub(super) struct TimeReader {
    /// The text of its date and its zone, and its start.
    last: Option<([u8; 12], [u8; 6], u64)>,
}

impl TimeReader {
    #[inline]
    pub(super) fn of(&mut self, fields: &mut Fields<'_>) -> Result<u64, Fault> {
        if let Some(text) = fields.take(Field::Nanoseconds) {
            let fault = |_| format!("t_ns {} is not a whole number", cut(&text)).into();
            return text.parse().map_err(fault);
        }
        let (time, date) = (fields.take(Field::Time), fields.take(Field::Date));
        let text = time.as_ref().or(date.as_ref()).ok_or("it has no time")?;
        let together = || any_form(&format!("{} {}", date.as_ref()?, time.as_ref()?));
        self.read(text).or_else(together).filter(|&time| is_date(time)).ok_or_else(|| {
            let forms = "2027-01-31T18:00:00Z, 31/Jan/2027:18:00:00 +0000 or Unix time";
            format!("the time {} is not like {forms}", cut(text)).into()
        })
    }

    #[inline]
    fn read(&mut self, text: &str) -> Option<u64> {
        let Some((date, since_midnight, zone)) = common_parts(text.as_bytes()) else {
            return any_form(text);
        };
        let midnight = match self.last {
            Some((known, known_zone, midnight)) if (known, known_zone) == (date, zone) => midnight,
            _ => any_form(text)?.checked_sub(since_midnight)?,
        };
        self.last = Some((date, zone, midnight));
        midnight.checked_add(since_midnight)
    }
}

/// Of `31/Jan/2027:18:00:00 +0000`, the date, the time of day in nanoseconds, and the zone.
#[inline]
fn common_parts(text: &[u8]) -> Option<([u8; 12], u64, [u8; 6])> {
    let (date @ [_, _, b'/', .., b':'], rest) = text.split_first_chunk::<12>()? else {
        return None;
    };
    let (&[h, hh, b':', m, mm, b':', s, ss], zone) = rest.split_first_chunk()? else { return None };
    let number = |tens: u8, ones: u8, bound| {
        let number = char::from(tens).to_digit(10)? * 10 + char::from(ones).to_digit(10)?;
        (number < bound).then_some(u64::from(number))
    };
    let seconds = number(h, hh, 24)? * 3_600 + number(m, mm, 60)? * 60 + number(s, ss, 60)?;
    Some((*date, seconds * SECOND, zone.try_into().ok()?))
}

/// A time without a zone is in UTC. A date without a time of day is refused.
#[inline(never)]
fn any_form(text: &str) -> Option<u64> {
    let text = text.trim_matches(['[', ']']).trim_end_matches(" UTC");
    let common = || strtime::parse("%d/%b/%Y:%H:%M:%S%.f %z", text).ok()?.to_timestamp().ok();
    let spaced = || strtime::parse("%Y-%m-%d %H:%M:%S%.f %z", text).ok()?.to_timestamp().ok();
    let in_utc = || Offset::UTC.to_timestamp(text.replace('/', "-").parse::<DateTime>().ok()?).ok();
    let timestamp = match text.contains(':') {
        false => return unix(text),
        true if text.as_bytes().get(2) == Some(&b'/') => common()?,
        true => text.parse::<Timestamp>().ok().or_else(spaced).or_else(in_utc)?,
    };
    timestamp.as_nanosecond().try_into().ok()
}

/// The size of the number gives its unit.
fn unix(text: &str) -> Option<u64> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    let whole: u64 = whole.parse().ok()?;
    let (_, nanos) = UNITS.into_iter().find(|&(_, nanos)| is_date(whole.saturating_mul(nanos)))?;
    let (mut time, mut worth) = (whole * nanos, nanos);
    for digit in fraction.chars() {
        worth /= 10;
        time += u64::from(digit.to_digit(10)?) * worth;
    }
    Some(time)
}

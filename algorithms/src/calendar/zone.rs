//! Time zones, each as a number that every process derives from its name.

use core::fmt;
use core::str::FromStr;

use crate::ConfigError;
use crate::error::{Cause, Excerpt};

/// A time zone: UTC, or with the `zones` feature one of the IANA database.
///
/// The system's copy of that database is used where there is one, and otherwise a built-in copy. A
/// zone is read once, and kept as long as the process runs.
///
/// ```
/// use ratecore_algorithms::Zone;
///
/// assert_eq!("utc".parse(), Ok(Zone::UTC));
/// # #[cfg(feature = "zones")]
/// assert_eq!(" europe/berlin".parse::<Zone>()?.to_string(), "Europe/Berlin");
/// # Ok::<(), ratecore_algorithms::ConfigError>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Zone(pub(super) u64);

impl Zone {
    /// Coordinated Universal Time.
    pub const UTC: Self = Self(0);

    /// The zone with this number, if this build knows it.
    pub(super) fn find(number: u64) -> Option<Self> {
        (number == Self::UTC.0 || named::load_number(number)).then_some(Self(number))
    }

    /// The seconds by which its clocks are ahead of UTC at a Unix time.
    pub(super) fn offset_at(self, unix_seconds: i64) -> i64 {
        named::offset_at(self.0, unix_seconds).unwrap_or(0)
    }

    /// The Unix time at which its clocks first show this many seconds since 1970, or more.
    pub(super) fn first_shows(self, local_seconds: i64) -> i64 {
        named::first_shows(self.0, local_seconds).unwrap_or(local_seconds)
    }
}

impl FromStr for Zone {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        match text.trim() {
            name if name.eq_ignore_ascii_case("UTC") => Ok(Self::UTC),
            name => named::load(name).map(Self).ok_or(Cause::Zone(Excerpt::new(text)).into()),
        }
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(named::name(self.0).unwrap_or("UTC"))
    }
}

impl fmt::Debug for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Zone({self})")
    }
}

#[cfg(feature = "zones")]
mod named {
    use std::sync::OnceLock;

    use jiff::Timestamp;
    use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

    use crate::grid::scramble;

    /// The database has about 600 names.
    const PLACES: usize = 1_024;

    /// The zones that have been read, placed by their number. Each place is written once, so
    /// reading one takes no lock.
    static ZONES: [OnceLock<(u64, TimeZone)>; PLACES] = [const { OnceLock::new() }; PLACES];

    /// It is stored, so it must never change.
    fn number_of(name: &str) -> u64 {
        name.bytes().fold(0, |sum, byte| scramble(sum ^ u64::from(byte.to_ascii_lowercase()))) | 1
    }

    fn places(number: u64) -> impl Iterator<Item = &'static OnceLock<(u64, TimeZone)>> {
        let (before, from) = ZONES.split_at((number >> 1) as usize % PLACES);
        from.iter().chain(before)
    }

    fn get(number: u64) -> Option<&'static TimeZone> {
        let (_, zone) = places(number).map_while(OnceLock::get).find(|(it, _)| *it == number)?;
        Some(zone)
    }

    pub(super) fn load(name: &str) -> Option<u64> {
        let zone = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown())?;
        let number = number_of(name);
        let is_own = |place: &OnceLock<_>| place.get_or_init(|| (number, zone.clone())).0 == number;
        places(number).any(is_own).then_some(number)
    }

    pub(super) fn load_number(number: u64) -> bool {
        let name = || jiff::tz::db().available().find(|name| number_of(name.as_str()) == number);
        get(number).is_some() || name().and_then(|name| load(name.as_str())).is_some()
    }

    pub(super) fn name(number: u64) -> Option<&'static str> {
        get(number)?.iana_name()
    }

    pub(super) fn offset_at(number: u64, unix_seconds: i64) -> Option<i64> {
        Some(get(number)?.to_offset(Timestamp::from_second(unix_seconds).ok()?).seconds().into())
    }

    pub(super) fn first_shows(number: u64, local_seconds: i64) -> Option<i64> {
        let zone = get(number)?;
        let local = Offset::UTC.to_datetime(Timestamp::from_second(local_seconds).ok()?);
        let under = |offset: Offset| local_seconds - i64::from(offset.seconds());
        Some(match zone.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Fold { before: offset, .. } => under(offset),
            // The clocks jump past it, at the first change after they would have shown it too soon.
            AmbiguousOffset::Gap { after, .. } => {
                let too_soon = Timestamp::from_second(under(after)).ok()?;
                zone.following(too_soon).next()?.timestamp().as_second()
            }
        })
    }
}

#[cfg(not(feature = "zones"))]
mod named {
    pub(super) use self::offset_at as first_shows;

    pub(super) fn load(_: &str) -> Option<u64> {
        None
    }

    pub(super) fn load_number(_: u64) -> bool {
        false
    }

    pub(super) fn name(_: u64) -> Option<&'static str> {
        None
    }

    pub(super) fn offset_at(_: u64, _: i64) -> Option<i64> {
        None
    }
}

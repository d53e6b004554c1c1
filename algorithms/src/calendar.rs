//! A fixed window that follows the calendar.
//!
//! ```text
//! | when the key's window ends, in quarter hours of Unix time | permits spent in it |
//! ```
//!
//! The word names its own end. So only a key's first request in a window needs the calendar, and a
//! word means the same in every process.

mod turns;
mod zone;

use core::time::Duration;

pub(crate) use self::turns::QUARTER_HOUR;
use self::turns::{Turns, Unit};
pub use self::zone::Zone;
use crate::decision::{Reading, Scale, nanos};
use crate::error::Cause;
use crate::grid::{Spacing, scramble};
use crate::maxima::{CALENDAR_COUNT_BITS, MAX_CALENDAR_LIMIT};
use crate::words::{CALENDAR_WINDOW, EngineWords};
use crate::{ConfigError, Decision, MAX_WORD, Nanos, Rate, Refund, Step};

pub(crate) const COUNT_BITS: u32 = CALENDAR_COUNT_BITS;
const COUNT_MASK: u64 = (1 << COUNT_BITS) - 1;

/// The calendar stands still from the start of 2200, so that the end of a window fits its bits.
const HORIZON: Nanos = 7_258_118_400 * 1_000_000_000;

/// How a store's timeline lies on the wall clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WallAnchor {
    /// The Unix time at the timeline's zero, in nanoseconds.
    pub start: i64,
    /// The wall clock has shown this Unix time before, so no window that had ended by then reopens.
    pub latest: Nanos,
}

/// The rate's count in each hour, day, week, month or year of a time zone's calendar.
///
/// Weeks start on Monday. Days are as long as daylight saving makes them, and an hour that is
/// repeated is a window of its own.
///
/// ```
/// use ratecore_algorithms::{Algorithm, CalendarWindow, Rate, Zone};
///
/// let daily = CalendarWindow::new("1000/day".parse()?, Zone::UTC)?;
/// let billed_on_the_15th = CalendarWindow::new(Rate::per_month(50_000), Zone::UTC)?.turning_on(15)?;
/// assert_eq!((daily.limit(), billed_on_the_15th.limit()), (1_000, 50_000));
/// # Ok::<(), ratecore_algorithms::ConfigError>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CalendarWindow {
    pub(crate) id: u64,
    pub(crate) limit: u64,
    pub(crate) turns: Turns,
    pub(crate) anchor: WallAnchor,
}

impl core::fmt::Debug for CalendarWindow {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("CalendarWindow")
            .field("rate", &format_args!("{}", self.rate()))
            .field("zone", &self.turns.zone)
            .field("turning_day", &self.turns.day)
            .finish()
    }
}

impl CalendarWindow {
    /// The largest count, which is over two million million.
    pub const MAX_LIMIT: u64 = MAX_CALENDAR_LIMIT;

    /// Windows that turn when the rate's period does in `zone`.
    ///
    /// # Errors
    ///
    /// If the period is not one hour, day, week, month or year, or the count is over
    /// [`MAX_LIMIT`](Self::MAX_LIMIT).
    pub fn new(rate: Rate, zone: Zone) -> Result<Self, ConfigError> {
        let unit = Unit::of(rate).ok_or(Cause::NotOnCalendar(rate))?;
        Ok(Self::of(rate.count(), Turns { unit, day: 1, zone })
            .ok_or(Cause::CalendarCount(rate))?)
    }

    /// Turns a monthly window on this day of the month, or on the last of a shorter month.
    ///
    /// # Errors
    ///
    /// If the window is not monthly, or `day` is not from 1 to 31.
    pub fn turning_on(self, day: u8) -> Result<Self, ConfigError> {
        let window = Self::of(self.limit, Turns { day, ..self.turns });
        let window = window.filter(|_| self.turns.unit == Unit::Month);
        Ok(Self { anchor: self.anchor, ..window.ok_or(Cause::TurningDay(day, self.rate()))? })
    }

    /// Gives the Unix time at the start of a limiter whose callers pass the time. Without it, they
    /// must pass Unix time. A limiter with a clock asks that instead.
    #[must_use]
    pub fn with_offset(self, unix_time: Duration) -> Self {
        let start = nanos(unix_time).min(HORIZON) as i64;
        Self { anchor: WallAnchor { start, latest: 0 }, ..self }
    }

    /// The count and the unit of the calendar.
    pub fn rate(&self) -> Rate {
        self.turns.unit.rate(self.limit)
    }

    fn of(limit: u64, turns: Turns) -> Option<Self> {
        let parts = [CALENDAR_WINDOW, limit, turns.unit as u64, turns.day.into(), turns.zone.0];
        let id = parts.into_iter().fold(0, |id, word| scramble(id ^ word));
        (limit <= Self::MAX_LIMIT && turns.is_sound()).then_some(Self {
            id,
            limit,
            turns,
            anchor: WallAnchor::default(),
        })
    }

    #[inline(always)]
    fn unix_time(&self, now: Nanos) -> Nanos {
        now.saturating_add_signed(self.anchor.start).min(HORIZON)
    }

    /// The Unix time by which windows have ended.
    #[inline(always)]
    fn date(&self, now: Nanos) -> Nanos {
        self.unix_time(now).max(self.anchor.latest.min(HORIZON))
    }

    /// The word of a key that has spent nothing of the window that `now` is in.
    pub(crate) fn floor(&self, now: Nanos) -> u64 {
        self.turns.after(self.date(now)) << COUNT_BITS
    }

    #[inline(always)]
    pub(crate) fn step(&self, word: u64, now: Nanos, cost: u64) -> Step {
        let current = match (word >> COUNT_BITS) * QUARTER_HOUR > self.date(now) {
            true => word,
            false if cost == 0 => 0,
            false => self.floor(now),
        };
        let (end, spent) = (current >> COUNT_BITS, current & COUNT_MASK);
        let scale = Scale::whole(self.limit, Spacing { marks: 1, period: QUARTER_HOUR });
        let (place, left) = (self.unix_time(now), self.limit.saturating_sub(spent));
        if cost != 0 && cost <= left {
            let reading = Reading { scale, place, left: left - cost, full_at: end };
            return Step::new(current + cost, Decision::allowed(reading));
        }
        let reading = Reading { scale, place, left, full_at: if spent == 0 { 0 } else { end } };
        let step = Step::unspent(word, reading, cost, 0, || end);
        let ends_soon = end * QUARTER_HOUR <= place + Step::NARROW;
        Step { is_narrow: ends_soon && !step.decision.is_allowed(), ..step }
    }

    pub(crate) fn spent(&self, word: u64, now: Nanos) -> u64 {
        if word > self.idle_ceiling(now) { word & COUNT_MASK } else { 0 }
    }

    #[inline]
    pub(crate) fn idle_ceiling(&self, now: Nanos) -> u64 {
        (self.date(now) / QUARTER_HOUR) << COUNT_BITS | COUNT_MASK
    }

    pub(crate) fn idle_at(&self, word: u64) -> Nanos {
        match (word >> COUNT_BITS) * QUARTER_HOUR {
            end if end <= self.anchor.latest => 0,
            end => end.saturating_add_signed(self.anchor.start.saturating_neg()),
        }
    }

    /// Whether a window that ends at the quarter hour `end` is still open.
    pub(crate) fn is_open(&self, end: u64, now: Nanos) -> bool {
        end > self.date(now) / QUARTER_HOUR
    }

    pub(crate) fn refund(&self, word: u64, refund: &Refund, now: Nanos) -> (u64, u64) {
        let is_same_window = word >> COUNT_BITS == refund.ticket.full_at;
        let permits = if is_same_window { self.spent(word, now).min(refund.permits) } else { 0 };
        (word - permits, permits)
    }

    /// When the window has turned `times` after `now`, or a time before that if it is far off.
    pub(crate) fn turned_at(&self, now: Nanos, times: u64) -> Nanos {
        const MOST: u64 = 100;
        (0..times.min(MOST)).fold(now, |now, _| self.idle_at(self.floor(now)))
    }

    pub(crate) fn is_sound(&self, word: u64) -> bool {
        word | COUNT_MASK < MAX_WORD && word & COUNT_MASK <= self.limit
    }

    /// The numbers of [`AnyAlgorithm::to_parameters`](crate::AnyAlgorithm::to_parameters).
    pub(crate) fn to_parameters(self) -> [u64; 6] {
        let (Turns { unit, day, zone }, start) = (self.turns, self.anchor.start.max(0) as u64);
        [CALENDAR_WINDOW, zone.0, unit as u64, start, self.limit, day.into()]
    }

    pub(crate) fn from_parameters([_, zone, unit, start, limit, day]: [u64; 6]) -> Option<Self> {
        let (unit, zone) = (*Unit::ALL.get(usize::try_from(unit).ok()?)?, Zone::find(zone)?);
        let window = Self::of(limit, Turns { unit, day: day.try_into().ok()?, zone })?;
        Some(window.with_offset(Duration::from_nanos(start)))
    }

    pub(crate) fn engine_words(self) -> EngineWords {
        let Self { id, limit, turns: Turns { unit, day, zone }, anchor } = self;
        let (start, latest) = (anchor.start as u64, anchor.latest);
        ([id, zone.0, unit as u64, day.into(), start, latest, 0, 0, 0, 0], [limit, 0, 0, 0])
    }

    #[inline(always)]
    pub(crate) fn from_engine_words(words: EngineWords) -> Self {
        let ([id, zone, unit, day, start, latest, ..], [limit, ..]) = words;
        let unit = Unit::ALL[unit as usize % Unit::ALL.len()];
        let turns = Turns { unit, day: day as u8, zone: Zone(zone) };
        Self { id, limit, turns, anchor: WallAnchor { start: start as i64, latest } }
    }
}

//! The time of one call, since its limiter's start.

use core::time::Duration;

use super::wall::start_of;
use super::{Clock, TimeSource, Wall};
use crate::Nanos;

pub trait Time: Copy {
    /// Whether [`ordered`](Self::ordered) can be later than [`quick`](Self::quick).
    const CAN_LAG: bool;

    fn quick(self) -> Nanos;

    fn ordered(self) -> Nanos;

    #[inline(always)]
    fn read(self, is_ordered: bool) -> Nanos {
        if is_ordered { self.ordered() } else { self.quick() }
    }

    /// A quick reading. On the system clock, `reading` lets several limiters share one.
    #[inline(always)]
    fn shared(self, _reading: &mut Option<Nanos>) -> Nanos {
        self.quick()
    }

    /// The clock's date and time, if there is a clock.
    fn unix_time(self) -> Option<Duration> {
        None
    }

    /// Blocks on the clock, if there is one.
    #[cfg(feature = "std")]
    fn sleep(self, _duration: Duration) {}
}

/// A clock, and where the limiter's time lies on it.
pub struct Timeline<C> {
    clock: C,
    /// No time passes before this reading.
    first_reading: Nanos,
    /// The reading at the limiter's start. It wraps if a restored limiter is older than the clock.
    origin: Nanos,
}

impl<C: TimeSource> Timeline<C> {
    pub(crate) fn start(clock: C) -> Self {
        let origin = clock.reading().unwrap_or(0);
        Self { first_reading: origin, origin, clock }
    }

    /// The time, unless only callers know it.
    #[cfg(feature = "alloc")]
    pub(crate) fn now(&self) -> Option<Nanos> {
        self.clock.reading().map(|reading| self.since_start(reading))
    }

    /// The clock's date and time, unless only callers know the time.
    #[cfg(feature = "std")]
    pub(crate) fn date(&self) -> Option<Duration> {
        self.clock.date()
    }

    /// How to go on from a limiter whose time was `saved` at the Unix time `saved_at`.
    #[cfg(feature = "std")]
    pub(crate) fn resumption(&self, saved: Nanos, saved_at: Option<Nanos>) -> Option<Resumption> {
        let (reading, date) = (self.clock.reading()?, nanos(self.clock.date()?));
        let now = saved.saturating_add(saved_at.map_or(0, |then| date.saturating_sub(then)));
        let jump = i128::from(now) - i128::from(self.since_start(reading));
        Some(Resumption { reading, date, now, jump })
    }

    #[cfg(feature = "std")]
    pub(crate) fn resume(&mut self, Resumption { reading, now, .. }: Resumption) {
        (self.first_reading, self.origin) = (reading, reading.wrapping_sub(now));
    }

    /// Where a timeline that has just started lies on the wall clock.
    pub(crate) fn wall(&self) -> Wall {
        Wall::new(self.clock.date().map(|date| start_of(nanos(date), 0)))
    }

    #[inline(always)]
    fn since_start(&self, reading: Nanos) -> Nanos {
        // A branch that is never taken is cheaper than `max`.
        if reading < self.first_reading {
            return before_the_start(self.first_reading.wrapping_sub(self.origin));
        }
        reading.wrapping_sub(self.origin)
    }
}

/// One instant, as a clock's reading and date, and as the time of a limiter that is being restored.
#[cfg(feature = "std")]
#[derive(Clone, Copy)]
pub(crate) struct Resumption {
    reading: Nanos,
    date: Nanos,
    pub(crate) now: Nanos,
    /// How much later that is than the limiter's time so far.
    pub(crate) jump: i128,
}

#[cfg(feature = "std")]
impl Resumption {
    /// `latest` is the latest Unix time that the saved limiter had seen.
    pub(crate) fn wall(&self, latest: Nanos) -> Wall {
        let was_set_back = self.date < latest;
        Wall::of(Some(start_of(self.date, self.now)), if was_set_back { latest } else { 0 })
    }
}

#[cold]
#[inline(never)]
fn before_the_start(first: Nanos) -> Nanos {
    first
}

impl<C: Clock> Time for &Timeline<C> {
    const CAN_LAG: bool = true;

    #[inline(always)]
    fn quick(self) -> Nanos {
        self.since_start(self.clock.now())
    }

    #[inline]
    fn ordered(self) -> Nanos {
        self.since_start(self.clock.now_ordered())
    }

    #[inline(always)]
    fn shared(self, reading: &mut Option<Nanos>) -> Nanos {
        if !self.clock.is_system() {
            return self.quick();
        }
        let now = match *reading {
            Some(now) => now,
            None => *reading.insert(self.clock.now()),
        };
        self.since_start(now)
    }

    fn unix_time(self) -> Option<Duration> {
        Some(self.clock.unix_time())
    }

    #[cfg(feature = "std")]
    fn sleep(self, duration: Duration) {
        self.clock.sleep(duration);
    }
}

/// The caller's own time.
impl Time for Nanos {
    const CAN_LAG: bool = false;

    #[inline(always)]
    fn quick(self) -> Nanos {
        self
    }

    #[inline(always)]
    fn ordered(self) -> Nanos {
        self
    }
}

/// A time whose quick reading has been taken.
#[cfg(feature = "alloc")]
#[derive(Clone, Copy)]
pub(crate) struct ReadAlready<T>(pub(crate) Nanos, pub(crate) T);

#[cfg(feature = "alloc")]
impl<T: Time> Time for ReadAlready<T> {
    const CAN_LAG: bool = T::CAN_LAG;

    #[inline(always)]
    fn quick(self) -> Nanos {
        self.0
    }

    #[inline(always)]
    fn ordered(self) -> Nanos {
        self.1.ordered()
    }

    fn unix_time(self) -> Option<Duration> {
        self.1.unix_time()
    }
}

#[inline]
pub(crate) fn nanos(duration: Duration) -> Nanos {
    Nanos::try_from(duration.as_nanos()).unwrap_or(Nanos::MAX)
}

/// When something ends that starts at `now`. Without a duration, that is never.
pub(crate) fn end_of(duration: Option<Duration>, now: Nanos) -> Nanos {
    duration.map_or(Nanos::MAX, |duration| now.saturating_add(nanos(duration)))
}

//! The time of one call, since its limiter's start.

use core::time::Duration;

use super::{Clock, TimeSource};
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

    /// Blocks on the clock, if there is one.
    #[cfg(feature = "std")]
    fn sleep(self, _duration: Duration) {}
}

/// A clock, and its reading at the limiter's start.
pub struct Timeline<C> {
    clock: C,
    origin: Nanos,
}

impl<C: TimeSource> Timeline<C> {
    pub(crate) fn start(clock: C) -> Self {
        Self { origin: clock.reading().unwrap_or(0), clock }
    }

    /// The time, unless only callers know it.
    #[cfg(feature = "alloc")]
    pub(crate) fn now(&self) -> Option<Nanos> {
        self.clock.reading().map(|reading| self.since_start(reading))
    }

    #[inline(always)]
    fn since_start(&self, reading: Nanos) -> Nanos {
        // A branch that is never taken is cheaper than saturating.
        reading.checked_sub(self.origin).unwrap_or_else(before_the_start)
    }
}

#[cold]
#[inline(never)]
fn before_the_start() -> Nanos {
    0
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
}

#[inline]
pub(crate) fn nanos(duration: Duration) -> Nanos {
    Nanos::try_from(duration.as_nanos()).unwrap_or(Nanos::MAX)
}

/// When something ends that starts at `now`. Without a duration, that is never.
pub(crate) fn end_of(duration: Option<Duration>, now: Nanos) -> Nanos {
    duration.map_or(Nanos::MAX, |duration| now.saturating_add(nanos(duration)))
}

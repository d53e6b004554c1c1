//! A clock with the date and time: the system's, or those that a test or a replay starts from.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ratecore::{Clock, Nanos, SystemClock};

#[derive(Clone)]
pub(crate) struct WallClock<C> {
    clock: C,
    /// A reading of the clock and the Unix time then, unless the system's date is used.
    anchor: Option<(Nanos, Duration)>,
}

impl WallClock<SystemClock> {
    pub(crate) fn system() -> Self {
        Self { clock: SystemClock::new(), anchor: None }
    }
}

impl<C: Clock> WallClock<C> {
    /// One that starts at `now`, and follows `clock`.
    pub(crate) fn following(clock: C, now: SystemTime) -> Self {
        let anchor = Some((clock.now(), now.duration_since(UNIX_EPOCH).unwrap_or_default()));
        Self { clock, anchor }
    }

    /// The Unix time, if it is not the system's.
    pub(crate) fn injected(&self) -> Option<Duration> {
        let (reading, then) = self.anchor?;
        Some(then + Duration::from_nanos(self.clock.now().saturating_sub(reading)))
    }
}

impl<C: Clock> Clock for WallClock<C> {
    #[inline(always)]
    fn now(&self) -> Nanos {
        self.clock.now()
    }

    #[inline]
    fn now_ordered(&self) -> Nanos {
        self.clock.now_ordered()
    }

    fn unix_time(&self) -> Duration {
        self.injected().unwrap_or_else(|| self.clock.unix_time())
    }

    #[inline(always)]
    fn is_system(&self) -> bool {
        self.clock.is_system()
    }
}

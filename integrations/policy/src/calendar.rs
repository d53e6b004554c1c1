//! The date and time, from the system or from a clock that a test moves.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ratecore::{Clock, Nanos, SystemClock};

pub(crate) struct Calendar<C> {
    pub(crate) clock: C,
    /// A reading of the clock and the Unix time then, unless the system's calendar is used.
    anchor: Option<(Nanos, Duration)>,
}

impl Calendar<SystemClock> {
    pub(crate) fn system() -> Self {
        Self { clock: SystemClock::new(), anchor: None }
    }
}

impl<C: Clock> Calendar<C> {
    /// One that starts at `now`, and follows `clock`.
    pub(crate) fn following(clock: C, now: SystemTime) -> Self {
        let anchor = Some((clock.now(), now.duration_since(UNIX_EPOCH).unwrap_or_default()));
        Self { clock, anchor }
    }

    pub(crate) fn unix_time(&self) -> Duration {
        match self.anchor {
            Some((reading, then)) => {
                then + Duration::from_nanos(self.clock.now().saturating_sub(reading))
            }
            None => UNIX_EPOCH.elapsed().unwrap_or_default(),
        }
    }

    /// The Unix time, if it is not the system's.
    pub(crate) fn injected(&self) -> Option<Duration> {
        self.anchor.map(|_| self.unix_time())
    }
}

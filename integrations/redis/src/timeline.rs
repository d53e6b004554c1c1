//! The store's time: nanoseconds since [`EPOCH`] on a server's clock.
//!
//! An instance keeps a steady local time, and learns from each reply how far a server is from it.

use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use ratecore::{Clock, Nanos};

/// The Unix time from which every instance lays out its windows: the start of 2026, UTC.
///
/// Pass it to an algorithm's `with_offset` to lay them from the Unix epoch instead.
pub const EPOCH: Duration = Duration::from_secs(1_767_225_600);

#[derive(Clone)]
pub(crate) enum StoreTime {
    /// The calendar is read once, so that local windows turn about when shared ones do.
    Local { start: Instant, at_start: Nanos },
    /// Stands for the servers' clocks too.
    Injected(Arc<dyn Clock + Send + Sync>),
}

impl StoreTime {
    pub(crate) fn local() -> Self {
        let unix_time = UNIX_EPOCH.elapsed().unwrap_or_default();
        Self::Local { start: Instant::now(), at_start: nanos(unix_time.saturating_sub(EPOCH)) }
    }

    pub(crate) fn now(&self) -> Nanos {
        match self {
            Self::Local { start, at_start } => at_start.saturating_add(nanos(start.elapsed())),
            Self::Injected(clock) => clock.now(),
        }
    }

    pub(crate) fn is_injected(&self) -> bool {
        matches!(self, Self::Injected(_))
    }

    /// The latest time that a server's clock can have had when it read `unix_micros`. It is zero if
    /// the servers' clocks have no say.
    pub(crate) fn end_of_micro(&self, unix_micros: u64) -> Nanos {
        if self.is_injected() { 0 } else { since_epoch(unix_micros).saturating_add(999) }
    }

    /// Improves `offset` with a server's time, which it read between `sent` and now.
    ///
    /// The result errs on the slow side, since the script refuses a time ahead of its own.
    pub(crate) fn sample(
        &self,
        offset: Option<ClockOffset>,
        sent: Nanos,
        unix_micros: u64,
    ) -> ClockOffset {
        if self.is_injected() {
            return ClockOffset::default();
        }
        let server = since_epoch(unix_micros);
        let over = |local: Nanos| ClockOffset(server.wrapping_sub(local) as i64);
        let (least, most) = (over(self.now()), over(sent));
        offset.filter(|offset| (least..=most).contains(offset)).unwrap_or(least)
    }
}

/// The nanoseconds by which a server's clock is ahead of the local time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ClockOffset(i64);

impl ClockOffset {
    /// The server's time at a local one. The end of time stays the end.
    pub(crate) fn shift(self, local: Nanos) -> Nanos {
        if local == Nanos::MAX { local } else { local.saturating_add_signed(self.0) }
    }
}

fn since_epoch(unix_micros: u64) -> Nanos {
    nanos(Duration::from_micros(unix_micros).saturating_sub(EPOCH))
}

pub(crate) fn nanos(duration: Duration) -> Nanos {
    Nanos::try_from(duration.as_nanos()).unwrap_or(Nanos::MAX)
}

/// When something that starts `now` ends.
pub(crate) fn end_of(duration: Option<Duration>, now: Nanos) -> Nanos {
    duration.map_or(Nanos::MAX, |duration| now.saturating_add(nanos(duration)))
}

//! Where a limiter's timeline lies on the wall clock, for quotas that follow a calendar.
//!
//! The two run at one pace, so they part only when the wall clock is set or the machine sleeps. A
//! limiter compares them about once a second.

use ratecore_algorithms::WallAnchor;

use super::{Time, nanos};
use crate::sync::{PlainAtomicU64, Relaxed};
use crate::{Algorithm, Nanos};

/// A smaller difference is put down to reading the two clocks one after the other.
const TOLERANCE: i64 = 1_000_000;

/// Stands for the start where callers pass the time. Each quota's own offset then has the say.
const UNKNOWN: i64 = i64::MIN;

/// The fields of a [`WallAnchor`]. Each is usable with any value of the other, so they order nothing.
pub(crate) struct Wall {
    start: PlainAtomicU64,
    latest: PlainAtomicU64,
}

impl Wall {
    pub(crate) fn new(start: Option<i64>) -> Self {
        Self::of(start, 0)
    }

    pub(super) fn of(start: Option<i64>, latest: Nanos) -> Self {
        let start = PlainAtomicU64::new(start.unwrap_or(UNKNOWN) as u64);
        Self { start, latest: PlainAtomicU64::new(latest) }
    }

    #[inline(always)]
    fn start(&self) -> Option<i64> {
        Some(self.start.load(Relaxed) as i64).filter(|&start| start != UNKNOWN)
    }

    #[inline]
    pub(crate) fn anchor(&self) -> Option<WallAnchor> {
        Some(WallAnchor { start: self.start()?, latest: self.latest.load(Relaxed) })
    }

    /// `quota`, ready to be given times of this limiter.
    #[cfg(feature = "alloc")]
    #[inline]
    pub(crate) fn anchored(&self, quota: impl Algorithm) -> crate::AnyAlgorithm {
        match quota.wall_anchor().and_then(|_| self.anchor()) {
            Some(anchor) => quota.into().anchored(anchor),
            None => quota.into(),
        }
    }

    /// The time to give `quota` for it to decide as it would if it were [anchored](Self::anchored).
    /// A check then need not copy its quota to anchor it.
    #[inline(always)]
    pub(crate) fn time_for(&self, quota: &impl Algorithm, now: Nanos) -> Nanos {
        let shift = quota.wall_anchor().and_then(|own| Some(self.start()?.wrapping_sub(own.start)));
        shift.map_or(now, |shift| now.saturating_add_signed(shift))
    }

    /// Follows the wall clock if it has been set. `now` was read just before the call.
    #[cold]
    pub(crate) fn follow(&self, now: Nanos, time: impl Time) {
        let (Some(start), Some(unix_time)) = (self.start(), time.unix_time()) else { return };
        let start_if_read_at = |now| start_of(nanos(unix_time), now);
        // A thread may have stalled between the readings, so the true start lies between two.
        let most = start_if_read_at(now);
        if most.abs_diff(start) <= TOLERANCE as u64 {
            return;
        }
        let least = start_if_read_at(time.ordered());
        if start < least.saturating_sub(TOLERANCE) || start > most {
            self.latest.fetch_max(now.saturating_add_signed(start), Relaxed);
            self.start.store(least as u64, Relaxed);
        }
    }

    /// The latest Unix time that the wall clock has shown by `now`.
    #[cfg(feature = "std")]
    pub(crate) fn latest(&self, now: Nanos) -> Option<Nanos> {
        self.anchor().map(|anchor| now.saturating_add_signed(anchor.start).max(anchor.latest))
    }
}

impl Clone for Wall {
    fn clone(&self) -> Self {
        Self::of(self.start(), self.latest.load(Relaxed))
    }
}

/// The Unix time at which a timeline began that reads `now` at `unix_time`.
pub(super) fn start_of(unix_time: Nanos, now: Nanos) -> i64 {
    (i128::from(unix_time) - i128::from(now)).clamp((UNKNOWN + 1).into(), i64::MAX.into()) as i64
}

//! The arithmetic of every bucket.
//!
//! Units accrue as the grid's marks pass. The word is the total that must have accrued for the
//! bucket to be full again, so what a key owes is the word less what has accrued by now.

use crate::decision::{Meter, Reading};
use crate::error::Cause;
use crate::grid::{Grid, Spacing};
use crate::{ConfigError, Decision, MAX_WORD, Nanos, Rate, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bucket {
    grid: Grid,
    pub(crate) limit: u64,
    per_permit: u64,
    per_mark: u64,
    /// `limit` in units.
    capacity: u64,
}

impl Bucket {
    /// A bucket that refills continuously.
    ///
    /// A unit is the longest tick, of at most 1 ns, that divides the interval between permits.
    /// The interval is never rounded, so the rate cannot drift.
    pub(crate) fn smooth(rate: Rate, burst: u64) -> Result<Self, ConfigError> {
        let period = rate.period_nanos();
        let count = rate.count().max(1);
        let ticks = period.div_ceil(count);
        let marks = ticks.checked_mul(count).ok_or(Cause::RateTooHigh(rate))?;
        Self::new(rate, burst, Spacing { marks, period }, ticks, 1)
    }

    fn new(
        rate: Rate,
        burst: u64,
        spacing: Spacing,
        per_permit: u64,
        per_mark: u64,
    ) -> Result<Self, ConfigError> {
        let limit = match (rate.count(), burst) {
            (0, _) => 0,
            (_, 0) => return Err(Cause::ZeroBurst(rate).into()),
            _ => burst,
        };
        let grid_below = |ceiling: u64| Grid::new(spacing, ceiling / per_mark);
        grid_below(MAX_WORD - per_mark.min(MAX_WORD)).ok_or(Cause::RateTooHigh(rate))?;
        let too_large = Cause::BurstTooLarge(rate, burst);
        let capacity = limit.checked_mul(per_permit).ok_or(too_large)?;
        let grid = MAX_WORD.checked_sub(capacity).and_then(grid_below).ok_or(too_large)?;
        Ok(Self { grid, limit, per_permit, per_mark, capacity })
    }

    #[inline(always)]
    fn accrued(&self, place: Nanos) -> u64 {
        self.grid.mark(place) * self.per_mark
    }

    #[inline(always)]
    pub(crate) fn step(&self, word: u64, now: Nanos, cost: u64) -> Step {
        let place = self.grid.place(now);
        let accrued = self.accrued(place);
        let full_at = word.max(accrued);
        let meter = Meter {
            limit: self.limit,
            per_permit: self.per_permit,
            per_mark: self.per_mark,
            spacing: self.grid.spacing,
        };
        // What a key has left is the distance from its word up to here.
        let empty_at = accrued + self.capacity;
        let reading =
            |full_at| Reading { meter, place, left: empty_at.saturating_sub(full_at), full_at };
        if cost > self.limit {
            return Step { word, decision: Decision::never(reading(full_at)) };
        }
        if cost == 0 {
            return Step { word, decision: Decision::allowed(reading(full_at)) };
        }
        let units = cost * self.per_permit;
        if full_at <= empty_at - units {
            let word = full_at + units;
            Step { word, decision: Decision::allowed(reading(word)) }
        } else {
            let retry_at = word - (self.capacity - units);
            Step { word, decision: Decision::later(reading(word), retry_at) }
        }
    }

    #[inline]
    pub(crate) fn idle_ceiling(&self, now: Nanos) -> u64 {
        self.accrued(self.grid.place(now))
    }

    pub(crate) fn idle_at(&self, word: u64) -> Nanos {
        self.grid.reaches(word.div_ceil(self.per_mark))
    }
}

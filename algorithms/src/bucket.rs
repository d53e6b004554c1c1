//! The arithmetic of every bucket.
//!
//! Units accrue as the grid's marks pass. The word is the total that must have accrued for the
//! bucket to be full again, so what a key owes is the word less what has accrued by now.

use crate::decision::{Reading, Scale};
use crate::error::Cause;
use crate::grid::{Grid, Position, Spacing};
use crate::words::EngineWords;
use crate::{ConfigError, Decision, MAX_WORD, Nanos, Rate, Refund, Step, Ticket};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bucket {
    pub(crate) grid: Grid,
    pub(crate) limit: u64,
    pub(crate) per_permit: u64,
    pub(crate) per_mark: u64,
    /// `limit` in units.
    pub(crate) capacity: u64,
    /// A fixed window starts afresh, where a bucket would go on repaying a debt.
    pub(crate) is_window: bool,
}

impl Bucket {
    /// A bucket that refills continuously.
    ///
    /// A unit is the longest tick, of at most 1 ns, that divides the interval between permits.
    /// The interval is never rounded, so the rate cannot drift.
    pub(crate) fn smooth(rate: Rate, burst: u64) -> Result<Self, ConfigError> {
        let period = rate.fixed_period()?;
        let count = rate.count().max(1);
        let ticks = period.div_ceil(count);
        let marks = ticks.checked_mul(count).ok_or(Cause::Unrepresentable(rate))?;
        Self::new(rate, burst, Spacing { marks, period }, (ticks, 1), false)
    }

    /// A bucket that gains the rate's count at the start of each period.
    pub(crate) fn stepped(rate: Rate, burst: u64) -> Result<Self, ConfigError> {
        let spacing = Spacing { marks: 1, period: rate.fixed_period()? };
        Self::new(rate, burst, spacing, (1, rate.count().min(burst).max(1)), false)
    }

    pub(crate) fn fixed_window(rate: Rate) -> Result<Self, ConfigError> {
        let spacing = Spacing { marks: 1, period: rate.fixed_period()? };
        Self::new(rate, rate.count(), spacing, (1, rate.count().max(1)), true)
    }

    pub(crate) fn new(
        rate: Rate,
        burst: u64,
        spacing: Spacing,
        (per_permit, per_mark): (u64, u64),
        is_window: bool,
    ) -> Result<Self, ConfigError> {
        let limit = match (rate.count(), burst) {
            (0, _) => 0,
            (_, 0) => return Err(Cause::ZeroBurst(rate).into()),
            _ => burst,
        };
        let quota = [u64::from(is_window), limit, per_permit, per_mark];
        let grid_below = |ceiling: u64| Grid::new(spacing, ceiling / per_mark, quota);
        let smallest = MAX_WORD.checked_sub(per_mark.max(per_permit));
        smallest.and_then(grid_below).ok_or(Cause::Unrepresentable(rate))?;
        let too_large = Cause::BurstTooLarge(rate, burst);
        let capacity = limit.checked_mul(per_permit).ok_or(too_large)?;
        let grid = MAX_WORD.checked_sub(capacity).and_then(grid_below).ok_or(too_large)?;
        Ok(Self { grid, limit, per_permit, per_mark, capacity, is_window })
    }

    #[inline(always)]
    pub(crate) fn is_smooth(&self) -> bool {
        self.per_mark == 1
    }

    /// `SMOOTH` promises that a mark is one unit, and its absence that a permit is. One of them
    /// always holds, and knowing which saves a multiplication.
    #[inline(always)]
    pub(crate) fn step<const SMOOTH: bool>(&self, word: u64, now: Nanos, cost: u64) -> Step {
        let (per_mark, per_permit) = if SMOOTH { (1, self.per_permit) } else { (self.per_mark, 1) };
        let Position { place, mark, mark_soon } =
            if SMOOTH { self.grid.locate(now) } else { self.grid.locate_coarse(now) };
        let accrued = mark * per_mark;
        let Self { limit, capacity, .. } = *self;
        let reading = |full_at: u64| Reading {
            scale: Scale { limit, per_permit, per_mark, spacing: self.grid.spacing },
            place,
            left: (accrued + capacity).saturating_sub(full_at),
            full_at,
        };
        let units = cost.saturating_mul(per_permit);
        // The most that the key may owe beforehand.
        let Some(allowance) = capacity.checked_sub(units) else {
            return Step::new(word, Decision::never(reading(word.max(accrued))));
        };
        if cost == 0 {
            Step::new(word, Decision::allowed(reading(word.max(accrued))))
        } else if word <= accrued + allowance {
            let word = word.max(accrued) + units;
            Step::new(word, Decision::allowed(reading(word)))
        } else {
            let retry_at = word - allowance;
            let decision = Decision::later(reading(word), retry_at);
            Step { is_narrow: retry_at <= mark_soon * per_mark, ..Step::new(word, decision) }
        }
    }

    #[inline]
    pub(crate) fn idle_ceiling(&self, now: Nanos) -> u64 {
        self.grid.locate(now).mark * self.per_mark
    }

    pub(crate) fn idle_at(&self, word: u64) -> Nanos {
        self.grid.reaches(word.div_ceil(self.per_mark))
    }

    /// Takes out the last `permits` of `ticket`, as far as they have surely not accrued again.
    ///
    /// Spending is a queue that accrual serves in order. The ticket's units ended at its word, less
    /// whatever has been taken out ahead of them since. And however the queue has changed, no more
    /// of them have been served than has accrued since they joined it.
    #[inline]
    pub(crate) fn refund(&self, word: u64, refund: &Refund, now: Nanos) -> (u64, u64) {
        let Refund { ticket, permits, taken_out } = *refund;
        let accrued = self.idle_ceiling(now);
        let by_place = ticket.full_at.saturating_sub(taken_out).saturating_sub(accrued);
        let most = permits.saturating_mul(self.per_permit).min(word.saturating_sub(accrued));
        let units = by_place.max(self.unserved(&ticket, accrued)).min(most);
        (word - units, units)
    }

    /// The units of `ticket` that are left if all that has accrued since went to them.
    #[inline]
    pub(crate) fn unserved(&self, ticket: &Ticket, accrued: u64) -> u64 {
        let served = (accrued + self.capacity).saturating_sub(ticket.empty_at);
        ticket.cost.saturating_mul(self.per_permit).saturating_sub(served)
    }

    /// The units that a key owes at `now`. A debt makes them more than the capacity.
    pub(crate) fn owed(&self, word: u64, now: Nanos) -> u64 {
        word.saturating_sub(self.idle_ceiling(now))
    }

    /// The word of a key that owes `units` at `now`.
    pub(crate) fn owing(&self, units: u64, now: Nanos) -> u64 {
        self.idle_ceiling(now).saturating_add(units).min(MAX_WORD)
    }

    /// The word of a key that owes what `word` does under `from`, up to the capacity. Parts of a
    /// permit carry over too, or frequent changes would stop the refill.
    pub(crate) fn carried(&self, from: &Self, word: u64, now: Nanos) -> u64 {
        let units = u128::from(from.owed(word, now)) * u128::from(self.per_permit);
        self.owing(units.div_ceil(from.per_permit.into()).min(self.capacity.into()) as u64, now)
    }

    pub(crate) fn to_words(self) -> EngineWords {
        (self.grid.to_words(), [self.limit, self.per_permit, self.per_mark, self.capacity])
    }

    #[inline(always)]
    pub(crate) fn from_words(words: EngineWords, is_window: bool) -> Self {
        let (grid, [limit, per_permit, per_mark, capacity]) = words;
        Self { grid: Grid::from_words(grid), limit, per_permit, per_mark, capacity, is_window }
    }
}

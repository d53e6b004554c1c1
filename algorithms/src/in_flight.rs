//! A limit on the permits that a key holds at once.
//!
//! ```text
//! | permits held | the second in which one was last taken |
//! ```
//!
//! The second lets a store tell a regular caller from one that has left. Any key that holds a
//! permit has a larger word than one that does not, so it never counts as idle.

use core::time::Duration;

use crate::error::Cause;
use crate::grid::{Grid, Spacing};
use crate::maxima::MAX_IN_FLIGHT;
use crate::words::{EngineWords, IN_FLIGHT};
use crate::{ConfigError, Decision, Denial, Nanos, Step};

const SECOND_BITS: u32 = 32;
const SECOND: Spacing = Spacing { marks: 1, period: 1_000_000_000 };

/// How many permits a key may hold at once. They come back only when they are given back, so this
/// is the quota for an `InFlightLimiter`, whose permits do that when they are dropped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct InFlight {
    pub(crate) grid: Grid,
    pub(crate) limit: u64,
}

impl core::fmt::Debug for InFlight {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("InFlight").field("limit", &self.limit).finish()
    }
}

impl InFlight {
    /// The largest limit.
    pub const MAX_LIMIT: u64 = MAX_IN_FLIGHT;

    /// What a caller that finds no permit is told to wait.
    pub const RETRY_AFTER: Duration = Duration::from_secs(1);

    /// A limit of zero denies everything.
    ///
    /// # Errors
    ///
    /// If `limit` is over [`MAX_LIMIT`](Self::MAX_LIMIT).
    pub fn new(limit: u64) -> Result<Self, ConfigError> {
        let grid = Grid::new(SECOND, u32::MAX.into(), [IN_FLIGHT, limit, 0, 0]);
        let grid =
            grid.filter(|_| limit <= Self::MAX_LIMIT).ok_or(Cause::TooManyInFlight(limit))?;
        Ok(Self { grid, limit })
    }

    /// The word after `permits` have been given back, under any limit.
    #[inline(always)]
    pub fn release(word: u64, permits: u64) -> u64 {
        word - (permits.min(Self::held(word)) << SECOND_BITS)
    }

    #[inline(always)]
    pub(crate) fn held(word: u64) -> u64 {
        word >> SECOND_BITS
    }

    #[inline(always)]
    pub(crate) fn decide(&self, word: u64, now: Nanos, cost: u64) -> Step {
        let left = self.limit.saturating_sub(Self::held(word));
        let standing = |left| Decision::new(self.limit, left, Duration::ZERO);
        if cost == 0 {
            Step::new(word, standing(left))
        } else if cost <= left {
            let word = (Self::held(word) + cost) << SECOND_BITS | self.second(now);
            Step::new(word, standing(left - cost))
        } else {
            let denial = if cost > self.limit { Denial::Never } else { Denial::Busy };
            Step::new(word, standing(left).denied_as(denial, Self::RETRY_AFTER))
        }
    }

    #[inline(always)]
    pub(crate) fn second(&self, now: Nanos) -> u64 {
        self.grid.locate_coarse(now).mark
    }

    pub(crate) fn unused_since(&self, word: u64) -> Nanos {
        if Self::held(word) == 0 { self.grid.reaches(word) } else { Nanos::MAX }
    }

    pub(crate) fn engine_words(&self) -> EngineWords {
        (self.grid.to_words(), [self.limit, 0, 0, 0])
    }

    #[inline(always)]
    pub(crate) fn from_engine_words((grid, [limit, ..]): EngineWords) -> Self {
        Self { grid: Grid::from_words(grid), limit }
    }
}

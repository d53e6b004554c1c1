//! Evenly spaced marks on the timeline: GCRA's ticks, a bucket's refills, a window's segments.

use core::time::Duration;

use crate::words::GridWords;

/// Nanoseconds on a limiter's timeline.
pub type Nanos = u64;

/// Every grid counts exactly for at least this long: 50 years of 365.25 days.
const MIN_UPTIME: Nanos = 50 * 31_557_600 * 1_000_000_000;

/// See [`Step::NARROW`](crate::Step::NARROW).
pub(crate) const NARROW: Nanos = 10_000;

/// `marks` marks in every `period` nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Spacing {
    pub(crate) marks: u64,
    pub(crate) period: Nanos,
}

impl Spacing {
    pub(crate) const NANOSECOND: Self = Self { marks: 1, period: 1 };

    /// Offsets that differ by this are alike. No offset matters to marks within a nanosecond.
    fn cycle(self) -> Nanos {
        if self.marks < self.period { self.period } else { 1 }
    }

    /// The first whole nanosecond at or after `mark`.
    #[inline]
    pub(crate) fn instant(self, mark: u64) -> u128 {
        if self.marks == self.period {
            return mark.into();
        }
        match mark.checked_mul(self.period) {
            // Stay in 64 bits where possible, since dividing 128 calls a slow library routine.
            Some(product) => product.div_ceil(self.marks).into(),
            None => (u128::from(mark) * u128::from(self.period)).div_ceil(self.marks.into()),
        }
    }
}

/// An instant on a grid. What a caller does not use is never computed, once inlined.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    /// The instant on the grid's own timeline, which [`Spacing::instant`] also uses.
    pub(crate) place: Nanos,
    /// The latest mark at or before it.
    pub(crate) mark: u64,
    /// The latest mark [`NARROW`] later, or now and then the one after.
    pub(crate) mark_soon: u64,
}

/// Finds the latest mark at an instant, exactly and without dividing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Grid {
    pub(crate) spacing: Spacing,
    /// Marks per nanosecond are `whole + fraction / 2^128`, rounded up. Over 2^64 ns the excess
    /// stays below `1 / period`, the least by which an instant can fall short of a mark.
    whole: u64,
    fraction: [u64; 2],
    /// How far into its period the grid was at the limiter's start.
    pub(crate) offset: Nanos,
    /// Time stands still from here, so that marks never wrap.
    horizon: Nanos,
    /// Before this, an instant is its own place and mark. Zero unless marks are nanoseconds.
    identity_until: Nanos,
    /// The horizon if marks are further apart than nanoseconds, and zero otherwise.
    coarse_until: Nanos,
    /// A hash of the whole quota that the grid belongs to.
    pub(crate) id: u64,
}

impl Grid {
    /// Returns `None` if the grid would pass `max_mark` within [`MIN_UPTIME`] at some offset.
    /// `quota` is whatever else sets its quota apart from others.
    pub(crate) fn new(spacing: Spacing, max_mark: u64, quota: [u64; 4]) -> Option<Self> {
        let period = u128::from(spacing.period);
        let shifted = u128::from(spacing.marks % spacing.period) << 64;
        let high = shifted / period;
        let low = ((shifted % period) << 64).div_ceil(period);
        // One mark is kept back for `mark_soon`.
        let horizon = spacing.instant(max_mark).checked_sub(1)?;
        let horizon = Nanos::try_from(horizon).unwrap_or(Nanos::MAX).saturating_sub(NARROW);
        (horizon.saturating_sub(spacing.cycle() - 1) >= MIN_UPTIME).then_some(Self {
            spacing,
            whole: spacing.marks / spacing.period,
            fraction: [high as u64, low as u64],
            offset: 0,
            horizon,
            identity_until: if spacing.marks == spacing.period { horizon } else { 0 },
            coarse_until: if spacing.marks < spacing.period { horizon } else { 0 },
            id: (quota.into_iter().chain([spacing.marks, spacing.period]))
                .fold(0, |id, word| scramble(id ^ word)),
        })
    }

    /// The grid that at time zero has already run for `offset`.
    pub(crate) fn with_offset(self, offset: Duration) -> Self {
        let offset = (offset.as_nanos() % u128::from(self.spacing.cycle())) as Nanos;
        let horizon = self.horizon + self.offset - offset;
        let coarse_until = if self.coarse_until == 0 { 0 } else { horizon };
        let id = self.id ^ scramble(self.offset) ^ scramble(offset);
        Self { offset, horizon, coarse_until, id, ..self }
    }

    /// Where `now` falls.
    #[inline(always)]
    pub(crate) fn locate(&self, now: Nanos) -> Position {
        if now < self.identity_until {
            return Position { place: now, mark: now, mark_soon: now + NARROW };
        }
        self.scale(now.min(self.horizon) + self.offset, self.whole)
    }

    /// [`locate`](Self::locate), in fewer steps if marks are further apart than nanoseconds.
    #[inline(always)]
    pub(crate) fn locate_coarse(&self, now: Nanos) -> Position {
        if now < self.coarse_until {
            self.scale(now + self.offset, 0)
        } else {
            rarely();
            self.locate(now)
        }
    }

    #[inline(always)]
    fn scale(&self, place: Nanos, whole: u64) -> Position {
        let [high, low] = self.fraction;
        let product = |half: u64, place: Nanos| u128::from(half) * u128::from(place);
        let mut scaled = product(high, place);
        // The low half adds less than `place`, so it matters only this close to a mark.
        if (scaled as u64).checked_add(place).is_none() {
            rarely();
            scaled += product(low, place) >> 64;
        }
        let soon = place + NARROW;
        Position {
            place,
            mark: place * whole + (scaled >> 64) as u64,
            mark_soon: soon * whole + (product(high + 1, soon) >> 64) as u64,
        }
    }

    pub(crate) fn to_words(self) -> GridWords {
        let Self { spacing: Spacing { marks, period }, fraction: [high, low], .. } = self;
        let Self { id, whole, offset, horizon, identity_until, coarse_until, .. } = self;
        [id, marks, period, whole, high, low, offset, horizon, identity_until, coarse_until]
    }

    #[inline(always)]
    pub(crate) fn from_words(words: GridWords) -> Self {
        let [id, marks, period, whole, high, low, offset, horizon, identity_until, coarse_until] =
            words;
        let (spacing, fraction) = (Spacing { marks, period }, [high, low]);
        Self { spacing, whole, fraction, offset, horizon, identity_until, coarse_until, id }
    }

    /// Whether both have their marks at the same instants.
    #[cfg(feature = "alloc")]
    pub(crate) fn is_aligned_with(&self, other: &Self) -> bool {
        (self.spacing, self.offset) == (other.spacing, other.offset)
    }

    /// The last instant before the mark after `mark`.
    pub(crate) fn end_of(&self, mark: u64) -> Nanos {
        self.reaches(mark + 1).saturating_sub(1)
    }

    /// The first instant on the limiter's timeline at which `mark` has been reached.
    pub(crate) fn reaches(&self, mark: u64) -> Nanos {
        let instant = self.spacing.instant(mark).saturating_sub(self.offset.into());
        Nanos::try_from(instant).unwrap_or(Nanos::MAX)
    }
}

/// The step of `SplitMix64`, which gives every word a different and unrelated one.
pub(crate) fn scramble(word: u64) -> u64 {
    let word = word.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ word >> 31
}

/// Tells the optimiser that a branch is seldom taken.
#[cold]
#[inline]
fn rarely() {}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn any_magnitude() -> impl Strategy<Value = u64> {
        (any::<u64>(), 0..64_u32).prop_map(|(bits, shift)| (bits >> shift).max(1))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 20_000,
            rng_seed: RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn marks_equal_long_division(
            marks in any_magnitude(),
            period in any_magnitude(),
            mark in any_magnitude(),
        ) {
            let Some(grid) = Grid::new(Spacing { marks, period }, u64::MAX, [0; 4]) else {
                let end = u128::from(MIN_UPTIME + NARROW) + u128::from(period);
                let last_mark = end.saturating_mul(marks.into()) / u128::from(period);
                prop_assert!(end.max(last_mark) >= u64::MAX.into());
                return Ok(());
            };
            let boundary = grid.reaches(mark);
            for now in [boundary - 1, boundary, Nanos::MAX] {
                let Position { place, mark, mark_soon } = grid.locate(now);
                prop_assert_eq!(grid.locate_coarse(now).mark, mark);
                prop_assert!(mark_soon >= grid.locate(now.saturating_add(NARROW)).mark);
                let exact = u128::from(place) * u128::from(marks) / u128::from(period);
                prop_assert_eq!(u128::from(mark), exact);
            }
        }
    }
}

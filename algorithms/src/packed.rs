//! A sliding window whose counters fit one word.
//!
//! ```text
//! | expiry of the newest segment | sum of all segments | ... | sum of 2 newest | newest |
//! ```
//!
//! The counters are running sums, so turning the window is one shift and spending is one add.

use crate::bits::low_bits;
use crate::decision::{Reading, Scale};
use crate::grid::{Grid, Position, Spacing};
use crate::step::Spending;
use crate::words::{EngineWords, PACKED_WINDOW};
use crate::{Decision, MAX_WORD, Nanos, Refund, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PackedWindow {
    pub(crate) grid: Grid,
    pub(crate) limit: u64,
    /// The segments for which a permit counts.
    pub(crate) span: u64,
    counter_bits: u32,
    /// The bits of all counters together.
    shift: u32,
    mask: u64,
    /// One in each counter.
    ones: u64,
}

impl PackedWindow {
    /// Returns `None` if the counters leave too few bits for the segment's number.
    pub(crate) fn new(spacing: Spacing, span: u32, limit: u64) -> Option<Self> {
        let counter_bits = limit.max(1).ilog2() + 1;
        let shift = span * counter_bits;
        let max_mark = MAX_WORD.checked_shr(shift)?.checked_sub(u64::from(span) + 1)?;
        let grid = Grid::new(spacing, max_mark, [PACKED_WINDOW, limit, span.into(), 0])?;
        let ones = (0..span).map(|counter| 1 << (counter * counter_bits)).sum();
        Some(Self {
            grid,
            limit,
            span: span.into(),
            counter_bits,
            shift,
            mask: low_bits(shift),
            ones,
        })
    }

    /// The expiry of permits spent at `mark`, and the counters once the window has turned to it.
    /// The window never turns back.
    #[inline(always)]
    fn turn(&self, word: u64, mark: u64) -> (u64, u64) {
        let newest = word >> self.shift;
        let expiry = newest.max(mark + self.span);
        let turns = (expiry - newest).min(self.span) as u32;
        (expiry, word << (turns * self.counter_bits) & self.mask)
    }

    /// From the newest segment's counter to the sum of all.
    #[inline(always)]
    fn sums(&self, counters: u64) -> impl Iterator<Item = u64> {
        let bits = self.counter_bits;
        (0..self.span as u32).map(move |counter| counters >> (counter * bits) & low_bits(bits))
    }

    #[inline(always)]
    pub(crate) fn step(&self, word: u64, now: Nanos, cost: u64) -> Step {
        let Position { place, mark, mark_soon } = self.grid.locate_coarse(now);
        let (expiry, counters) = self.turn(word, mark);
        let left = self.limit - (counters >> (self.shift - self.counter_bits));
        let scale = Scale::whole(self.limit, self.grid.spacing);
        if cost != 0 && cost <= left {
            let reading = Reading { scale, place, left: left - cost, full_at: expiry };
            let word = (expiry << self.shift | counters) + cost * self.ones;
            return Step::new(word, Decision::allowed(reading));
        }
        let falls_to = |level| {
            expiry - self.span + self.sums(counters).filter(|&sum| sum > level).count() as u64
        };
        let reading = Reading { scale, place, left, full_at: falls_to(0) };
        let step = Step::unspent(word, reading, cost, mark_soon, || falls_to(self.limit - cost));
        // Any denial just before a segment starts counts as narrow, which spares working out its wait.
        Step { is_narrow: mark_soon != mark && !step.decision.is_allowed(), ..step }
    }

    #[inline]
    pub(crate) fn idle_ceiling(&self, now: Nanos) -> u64 {
        self.grid.locate(now).mark << self.shift | self.mask
    }

    pub(crate) fn idle_at(&self, word: u64) -> Nanos {
        self.grid.reaches(word >> self.shift)
    }

    pub(crate) fn refund(&self, word: u64, refund: &Refund, now: Nanos) -> (u64, u64) {
        let (expiry, counters) = self.turn(word, self.grid.locate(now).mark);
        let Some(age) = expiry.checked_sub(refund.ticket.full_at).filter(|&age| age < self.span)
        else {
            return (word, 0);
        };
        let permits = self.spent(counters, age).min(refund.permits);
        let older_sums = self.ones << (age as u32 * self.counter_bits) & self.mask;
        ((expiry << self.shift | counters) - permits * older_sums, permits)
    }

    /// Whether the sums rise and stay within the limit, and the word has room for them to.
    pub(crate) fn is_sound(&self, word: u64) -> bool {
        word | self.mask < MAX_WORD && self.sums(word & self.mask).chain([self.limit]).is_sorted()
    }

    /// The permits of the segment that is `age` before the newest.
    fn spent(&self, counters: u64, age: u64) -> u64 {
        let sum = |count: u64| self.sums(counters).take(count as usize).last().unwrap_or(0);
        sum(age + 1) - sum(age)
    }

    /// What still counts at `now`, oldest first.
    pub(crate) fn spending(&self, word: u64, now: Nanos) -> impl Iterator<Item = Spending> + Clone {
        let (expiry, counters) = self.turn(word, self.grid.locate(now).mark);
        (0..self.span).rev().map(move |age| Spending {
            by: self.grid.end_of((expiry - self.span).saturating_sub(age)),
            permits: self.spent(counters, age),
        })
    }

    pub(crate) fn to_words(self) -> EngineWords {
        let bits = u64::from(self.shift) << 32 | u64::from(self.counter_bits);
        (self.grid.to_words(), [self.limit, self.span, bits, self.ones])
    }

    #[inline(always)]
    pub(crate) fn from_words((grid, [limit, span, bits, ones]): EngineWords) -> Self {
        let (shift, counter_bits) = ((bits >> 32) as u32, bits as u32);
        Self {
            grid: Grid::from_words(grid),
            limit,
            span,
            counter_bits,
            shift,
            mask: low_bits(shift % u64::BITS),
            ones,
        }
    }
}

//! A window that outgrows one word: the sliding log, and a wide sliding window.
//!
//! The log is a window whose segments are one nanosecond long. The top of the word holds the expiry
//! of the newest segment, which is as far as the window has turned. The permits are in [`Lots`],
//! or, for a window of few enough segments, in the counters of a [`Ring`].

mod ring;

use self::ring::Ring;
use crate::bits::low_bits;
use crate::decision::{Reading, Scale};
use crate::grid::{Grid, Position, Spacing};
use crate::maxima::MAX_LOG_LIMIT;
use crate::step::Spending;
use crate::words::{EngineWords, WINDOW_WITH_HISTORY};
use crate::{Decision, History, Lots, MAX_WORD, Nanos, Refund, Shape, Step, Storage};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ledger {
    pub(crate) grid: Grid,
    pub(crate) limit: u64,
    /// The marks for which a permit counts.
    pub(crate) span: u64,
    /// The bits of the word below the expiry.
    pub(crate) shift: u8,
    pub(crate) ring: Ring,
}

impl Ledger {
    /// Returns `None` if even the marks alone would not fit a word.
    pub(crate) fn new(spacing: Spacing, span: u64, limit: u64) -> Option<Self> {
        let bits = |value: u64| u64::BITS - value.leading_zeros();
        let layout = |shift: u32| {
            let max_mark = MAX_WORD.checked_shr(shift)?.checked_sub(span)?.checked_sub(1)?;
            let grid = Grid::new(spacing, max_mark, [WINDOW_WITH_HISTORY, limit, span, 0])?;
            let ring = Ring::new(span, bits(limit), shift != 0);
            (ring.exists() || limit <= MAX_LOG_LIMIT).then_some(Self {
                grid,
                limit,
                span,
                shift: shift as u8,
                ring,
            })
        };
        // Stored words depend on this width, which is why it is more than the ring's total needs.
        layout(bits(limit) + bits(span - 1)).or_else(|| layout(0))
    }

    #[inline(always)]
    pub(crate) fn shape(&self) -> Shape {
        match self.ring.exists() {
            true => Shape::Counters(self.ring.words()),
            false => Shape::Log { span: self.span },
        }
    }

    #[inline]
    pub(crate) fn max_lots(&self) -> usize {
        usize::try_from(self.limit.min(self.span).max(1)).unwrap_or(usize::MAX)
    }

    #[inline(always)]
    pub(crate) fn reading(&self, place: Nanos, used: u64, full_at: u64) -> Reading {
        let scale = Scale::whole(self.limit, self.grid.spacing);
        Reading { scale, place, left: self.limit.saturating_sub(used), full_at }
    }

    /// The latest mark that the window has seen. It never turns back.
    #[inline(always)]
    pub(crate) fn turned_to(&self, word: u64, mark: u64) -> u64 {
        (mark + self.span).max(word >> self.shift) - self.span
    }

    #[inline(always)]
    pub(crate) fn consult(&self, word: u64, lots: &impl Lots, now: Nanos, cost: u64) -> Step {
        let Position { place, mark, mark_soon } = self.grid.locate(now);
        let mark = self.turned_to(word, mark);
        let used = lots.permits() - lots.returned_by(mark);
        if cost != 0 && cost <= self.limit.saturating_sub(used) {
            let reading = self.reading(place, used + cost, mark + self.span);
            return Step::new(word, Decision::allowed(reading));
        }
        let reading = self.reading(place, used, if used == 0 { 0 } else { lots.last_expiry() });
        let retry_at = || lots.expiry_of(lots.permits() - (self.limit - cost));
        Step::unspent(word, reading, cost, mark_soon, retry_at)
    }

    #[inline(always)]
    pub(crate) fn lots_needed(
        &self,
        word: u64,
        history: &History<impl Storage>,
        now: Nanos,
    ) -> usize {
        let mark = self.turned_to(word, self.grid.locate(now).mark);
        let adds_lot = history.len() == 0 || history.last_expiry() != mark + self.span;
        history.len() - history.expired(mark) + usize::from(adds_lot)
    }

    #[inline(always)]
    pub(crate) fn charge(&self, word: u64, lots: &mut impl Lots, now: Nanos, cost: u64) -> u64 {
        let mark = self.turned_to(word, self.grid.locate(now).mark);
        lots.drop_returned(mark);
        if cost != 0 {
            lots.add(mark + self.span, cost);
        }
        (mark + self.span) << self.shift
    }

    #[inline]
    pub(crate) fn idle_ceiling(&self, now: Nanos) -> u64 {
        self.grid.locate(now).mark << self.shift | low_bits(self.shift.into())
    }

    pub(crate) fn idle_at(&self, word: u64) -> Nanos {
        self.grid.reaches(word >> self.shift)
    }

    /// Returns the permits taken out.
    pub(crate) fn refund(&self, lots: &mut impl Lots, refund: &Refund, now: Nanos) -> u64 {
        let expiry = refund.ticket.full_at;
        if expiry <= self.grid.locate(now).mark { 0 } else { lots.take_out(expiry, refund.permits) }
    }

    /// What still counts at `now`, oldest first.
    pub(crate) fn spending(
        &self,
        word: u64,
        history: &History<impl Storage>,
        now: Nanos,
    ) -> impl Iterator<Item = Spending> + Clone {
        let mark = self.turned_to(word, self.grid.locate(now).mark);
        history.lots().skip(history.expired(mark)).map(move |(expiry, permits)| Spending {
            by: self.grid.end_of(expiry.saturating_sub(self.span)),
            permits,
        })
    }

    pub(crate) fn to_words(self) -> EngineWords {
        let [sizes, total_mask] = self.ring.to_words();
        (
            self.grid.to_words(),
            [self.limit, self.span, sizes << 8 | u64::from(self.shift), total_mask],
        )
    }

    #[inline(always)]
    pub(crate) fn from_words((grid, [limit, span, sizes, total_mask]): EngineWords) -> Self {
        let ring = Ring::from_words([sizes >> 8, total_mask]);
        Self { grid: Grid::from_words(grid), limit, span, shift: sizes as u8, ring }
    }
}

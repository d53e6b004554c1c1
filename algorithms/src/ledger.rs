//! A window that keeps a [`History`]: the sliding log, and a sliding window too wide for one word.
//!
//! The log is a window whose segments are one nanosecond long. The word summarises the history, so
//! that most requests within a segment need nothing else:
//!
//! ```text
//! | expiry of the newest lot | how much sooner the oldest expires | permits in use |
//! ```
//!
//! Such requests raise only the word's count, and the surplus belongs to the newest lot. A count of
//! zero means that the word has no summary. Where the bits are too few for one, it never has.

use crate::carry::Spending;
use crate::decision::{Meter, Reading};
use crate::grid::{Grid, Position, Spacing};
use crate::packed::low_bits;
use crate::words::EngineWords;
use crate::{Decision, History, MAX_WORD, Nanos, Step, Storage, Ticket};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ledger {
    pub(crate) grid: Grid,
    pub(crate) limit: u64,
    /// The marks for which a permit counts.
    pub(crate) span: u64,
    count_bits: u32,
    /// The bits of the whole summary.
    shift: u32,
}

impl Ledger {
    /// Returns `None` if even the marks alone would not fit a word.
    pub(crate) fn new(spacing: Spacing, span: u64, limit: u64) -> Option<Self> {
        let bits = |value: u64| u64::BITS - value.leading_zeros();
        let layout = |count_bits, shift| {
            let max_mark = MAX_WORD.checked_shr(shift)?.checked_sub(span)?.checked_sub(1)?;
            Some(Self { grid: Grid::new(spacing, max_mark)?, limit, span, count_bits, shift })
        };
        layout(bits(limit), bits(limit) + bits(span - 1)).or_else(|| layout(0, 0))
    }

    #[inline]
    pub(crate) fn max_lots(&self) -> usize {
        usize::try_from(self.limit.min(self.span).max(1)).unwrap_or(usize::MAX)
    }

    #[inline(always)]
    pub(crate) fn has_summary(&self) -> bool {
        self.count_bits != 0
    }

    #[inline(always)]
    fn reading(&self, place: Nanos, used: u64, full_at: u64) -> Reading {
        let meter = Meter::whole(self.limit, self.grid.spacing);
        Reading { meter, place, left: self.limit - used, full_at }
    }

    #[inline(always)]
    pub(crate) fn step(&self, word: u64, now: Nanos, cost: u64) -> Option<Step> {
        let Position { place, mark, mark_soon } = self.grid.locate_coarse(now);
        let used = word & low_bits(self.count_bits);
        let newest = word >> self.shift;
        let oldest = newest - ((word & low_bits(self.shift)) >> self.count_bits);
        if used == 0 || oldest <= mark {
            return None;
        }
        let left = self.limit - used;
        if cost != 0 && cost <= left {
            let decision = Decision::allowed(self.reading(place, used + cost, newest));
            return (mark + self.span <= newest).then_some(Step::new(word + cost, decision));
        }
        // All that is known of the oldest lot is that it has a permit, or is the only lot.
        let is_known = cost <= left + 1 || oldest == newest || cost > self.limit;
        let reading = self.reading(place, used, newest);
        is_known.then(|| Step::unspent(word, reading, cost, mark_soon, || oldest))
    }

    /// The expiry of permits spent at `mark`. The window never turns back.
    #[inline]
    fn expiry(&self, word: u64, mark: u64) -> u64 {
        (mark + self.span).max(word >> self.shift)
    }

    /// The permits that the word has counted and the history has not.
    #[inline]
    fn surplus(&self, word: u64, history: &History<impl Storage>) -> u64 {
        match word & low_bits(self.count_bits) {
            0 => 0,
            counted => counted.saturating_sub(history.permits()),
        }
    }

    #[inline(always)]
    pub(crate) fn consult(
        &self,
        word: u64,
        history: &History<impl Storage>,
        now: Nanos,
        cost: u64,
    ) -> Step {
        let Position { place, mark, mark_soon } = self.grid.locate(now);
        let expiry = self.expiry(word, mark);
        let expired = history.expired(expiry - self.span);
        let total = history.permits() + self.surplus(word, history);
        let (used, full_at) = match history.newest() {
            Some(newest) if expired < history.len() => {
                (total - history.permits_in(expired), newest.expiry)
            }
            _ => (0, 0),
        };
        if cost != 0 && cost <= self.limit - used {
            return Step::new(word, Decision::allowed(self.reading(place, used + cost, expiry)));
        }
        Step::unspent(word, self.reading(place, used, full_at), cost, mark_soon, || {
            let must_return = total - (self.limit - cost);
            if must_return == 1 {
                return history.oldest_expiry();
            }
            let last = history.partition_point(|index| history.permits_in(index + 1) < must_return);
            // Past the end, the surplus makes up the difference.
            history.lot(last.min(history.len() - 1)).expiry
        })
    }

    #[inline(always)]
    pub(crate) fn lots_needed(
        &self,
        word: u64,
        history: &History<impl Storage>,
        now: Nanos,
    ) -> usize {
        let expiry = self.expiry(word, self.grid.locate(now).mark);
        let adds_lot = history.newest().is_none_or(|newest| newest.expiry != expiry);
        history.len() - history.expired(expiry - self.span) + usize::from(adds_lot)
    }

    #[inline(always)]
    pub(crate) fn charge(
        &self,
        word: u64,
        history: &mut History<impl Storage>,
        now: Nanos,
        cost: u64,
    ) -> u64 {
        let expiry = self.expiry(word, self.grid.locate(now).mark);
        self.catch_up(word, history);
        history.drop_oldest(history.expired(expiry - self.span));
        history.add(expiry, cost);
        self.summary(expiry, history)
    }

    #[inline]
    fn catch_up(&self, word: u64, history: &mut History<impl Storage>) {
        let surplus = self.surplus(word, history);
        if surplus != 0 {
            history.add(word >> self.shift, surplus);
        }
    }

    /// The word for a window that has turned as far as `expiry`.
    #[inline]
    fn summary(&self, expiry: u64, history: &History<impl Storage>) -> u64 {
        let is_current = history.newest().is_some_and(|newest| newest.expiry == expiry);
        if !self.has_summary() || !is_current || history.is_blurred() {
            return expiry << self.shift;
        }
        let lead = expiry - history.oldest_expiry();
        expiry << self.shift | lead << self.count_bits | history.permits()
    }

    #[inline]
    pub(crate) fn idle_ceiling(&self, now: Nanos) -> u64 {
        self.grid.locate(now).mark << self.shift | low_bits(self.shift)
    }

    pub(crate) fn idle_at(&self, word: u64) -> Nanos {
        self.grid.reaches(word >> self.shift)
    }

    pub(crate) fn refund(
        &self,
        word: u64,
        history: &mut History<impl Storage>,
        ticket: &Ticket,
        now: Nanos,
    ) -> (u64, u64) {
        if ticket.full_at <= self.grid.locate(now).mark {
            return (word, 0);
        }
        self.catch_up(word, history);
        let permits = history.take_out(ticket.full_at, ticket.cost);
        (self.summary(word >> self.shift, history), permits)
    }

    /// What still counts at `now`, oldest first.
    pub(crate) fn spending(
        &self,
        word: u64,
        history: &History<impl Storage>,
        now: Nanos,
    ) -> impl Iterator<Item = Spending> + Clone {
        let expired = history.expired(self.expiry(word, self.grid.locate(now).mark) - self.span);
        (expired..history.len()).map(move |index| {
            let surplus = if index + 1 == history.len() { self.surplus(word, history) } else { 0 };
            Spending {
                by: self.grid.end_of(history.lot(index).expiry - self.span),
                permits: history.permits_of(index) + surplus,
            }
        })
    }

    pub(crate) fn to_words(self) -> EngineWords {
        (self.grid.to_words(), [self.limit, self.span, self.count_bits.into(), self.shift.into()])
    }

    #[inline(always)]
    pub(crate) fn from_words((grid, [limit, span, count_bits, shift]): EngineWords) -> Self {
        let (count_bits, shift) = (count_bits as u32, shift as u32);
        Self { grid: Grid::from_words(grid), limit, span, count_bits, shift }
    }
}

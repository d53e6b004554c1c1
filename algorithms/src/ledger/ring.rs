//! A wide sliding window in a fixed number of words.
//!
//! ```text
//! word:     | expiry of the newest segment | total |
//! counters: | lane | lane | lane | lane | lane | ...
//! ```
//!
//! The total is a wrapping count of all permits spent. The lane for a mark holds the total as it
//! stood after the segment that expires at that mark, so the permits in use are the total less one
//! lane. Spending within a segment changes only the word. Opening a segment, a [`Turn`], also copies
//! the total into the lanes that the window has passed.
//!
//! The ring has enough spare lanes for a turn to write whole words. Where the word has no room for
//! the total, that follows the lanes.

use super::Ledger;
use crate::counters::{Counters, Sizes, Turn};
use crate::grid::Position;
use crate::maxima::MAX_SEGMENTS;
use crate::{Decision, Nanos, Refund, Step};

/// The layout of a window's counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ring {
    sizes: Sizes,
    total_mask: u64,
}

impl Ring {
    pub(crate) fn new(span: u64, limit_bits: u32, is_total_in_word: bool) -> Self {
        if span > u64::from(MAX_SEGMENTS) + 1 {
            return Self::default();
        }
        let lane_bits = limit_bits.next_power_of_two().max(16);
        let lanes = u64::from(u64::BITS / lane_bits);
        let ring_words = (span + lanes - 1).div_ceil(lanes).next_power_of_two() as u16;
        let sizes = Sizes { ring_words, lane_log: lane_bits.ilog2() as u8, is_total_in_word };
        Self { sizes, total_mask: u64::MAX.checked_shr(u64::BITS - limit_bits).unwrap_or(0) }
    }

    #[inline(always)]
    pub(crate) fn exists(&self) -> bool {
        self.sizes.ring_words != 0
    }

    #[inline(always)]
    pub(crate) fn is_total_in_word(&self) -> bool {
        self.sizes.is_total_in_word
    }

    #[inline(always)]
    pub(crate) fn words(&self) -> usize {
        usize::from(self.sizes.ring_words) + usize::from(!self.is_total_in_word())
    }

    /// Where the lane for `mark` starts, in bits.
    #[inline(always)]
    fn place(&self, mark: u64) -> usize {
        (mark << self.sizes.lane_log) as usize & (usize::from(self.sizes.ring_words) * 64 - 1)
    }

    #[inline(always)]
    pub(crate) fn total(&self, word: u64, counters: &impl Counters) -> u64 {
        let holder = match self.is_total_in_word() {
            true => word,
            false => counters.get(self.sizes.ring_words.into()),
        };
        holder & self.total_mask
    }

    /// The permits that expire after `mark`, which must be one of the ring's.
    #[inline(always)]
    pub(crate) fn spent_after(&self, mark: u64, total: u64, counters: &impl Counters) -> u64 {
        let place = self.place(mark);
        total.wrapping_sub(counters.get(place / 64) >> (place % 64)) & self.total_mask
    }

    pub(crate) fn set_lane(&self, mark: u64, total: u64, counters: &mut impl Counters) {
        let (index, shift) = (self.place(mark) / 64, self.place(mark) % 64);
        let others = counters.get(index) & !(self.total_mask << shift);
        counters.set(index, others | (total & self.total_mask) << shift);
    }

    /// Puts a new total where it belongs. Returns what the word holds of it.
    pub(crate) fn set_total(&self, total: u64, counters: &mut impl Counters) -> u64 {
        if self.is_total_in_word() {
            return total & self.total_mask;
        }
        counters.set(self.sizes.ring_words.into(), total);
        0
    }

    pub(crate) fn to_words(self) -> [u64; 2] {
        let Sizes { ring_words, lane_log, is_total_in_word } = self.sizes;
        let sizes =
            u64::from(ring_words) << 16 | u64::from(lane_log) << 8 | u64::from(is_total_in_word);
        [sizes, self.total_mask]
    }

    #[inline(always)]
    pub(crate) fn from_words([sizes, total_mask]: [u64; 2]) -> Self {
        let (ring_words, lane_log) = ((sizes >> 16) as u16, (sizes >> 8) as u8);
        Self { sizes: Sizes { ring_words, lane_log, is_total_in_word: sizes & 1 != 0 }, total_mask }
    }
}

impl Ledger {
    #[inline(always)]
    pub(crate) fn step(&self, word: u64, counters: &impl Counters, now: Nanos, cost: u64) -> Step {
        let Position { place, mark, mark_soon } = self.grid.locate_coarse(now);
        let (ring, newest) = (&self.ring, word >> self.shift);
        let expiry = newest.max(mark + self.span);
        let mark = expiry - self.span;
        let total = ring.total(word, counters);
        let in_lanes = ring.spent_after(mark, total, counters);
        let used = if mark < newest { in_lanes } else { 0 };

        if cost != 0 && cost <= self.limit.saturating_sub(used) {
            let decision = Decision::allowed(self.reading(place, used + cost, expiry));
            let raised = total.wrapping_add(cost) & ring.total_mask;
            let in_word = if ring.is_total_in_word() { raised } else { 0 };
            let first = newest.max(mark);
            let turn = (expiry != newest || !ring.is_total_in_word()).then_some(Turn {
                total,
                start: ring.place(first) as u16,
                bits: ((expiry - first) << ring.sizes.lane_log) as u16,
                sizes: ring.sizes,
                cost,
            });
            return Step { turn, ..Step::new(expiry << self.shift | in_word, decision) };
        }
        let falls_to = |level| {
            first_mark(mark + 1, newest, |mark| ring.spent_after(mark, total, counters) <= level)
        };
        let reading = self.reading(place, used, if used == 0 { 0 } else { falls_to(0) });
        Step::unspent(word, reading, cost, mark_soon, || falls_to(self.limit - cost))
    }

    /// Returns the new word, and the permits taken out.
    pub(crate) fn refund_counted(
        &self,
        word: u64,
        counters: &mut impl Counters,
        refund: &Refund,
        now: Nanos,
    ) -> (u64, u64) {
        let (ring, newest, expiry) = (&self.ring, word >> self.shift, refund.ticket.full_at);
        if expiry <= self.turned_to(word, self.grid.locate(now).mark) || expiry > newest {
            return (word, 0);
        }
        let total = ring.total(word, counters);
        let later = if expiry == newest { 0 } else { ring.spent_after(expiry, total, counters) };
        let permits = (ring.spent_after(expiry - 1, total, counters) - later).min(refund.permits);
        if expiry == newest {
            let total = total.wrapping_sub(permits) & ring.total_mask;
            return (newest << self.shift | ring.set_total(total, counters), permits);
        }
        // Lowering the total and the newer lanes would do as well, but then a later admission could
        // bring back a word that a stalled thread had read beside the old, higher lanes.
        for mark in newest - self.span..expiry {
            let lane = total.wrapping_sub(ring.spent_after(mark, total, counters));
            ring.set_lane(mark, lane.wrapping_add(permits), counters);
        }
        (word, permits)
    }
}

/// The first mark from `low` that `is_enough`, or `high` if there is none before that.
#[inline(always)]
fn first_mark(mut low: u64, mut high: u64, is_enough: impl Fn(u64) -> bool) -> u64 {
    // After a burst it is the last, and under steady traffic the first.
    if low >= high || !is_enough(high - 1) {
        return high;
    }
    let mut probe = low;
    while low < high {
        if is_enough(probe) {
            high = probe;
        } else {
            low = probe + 1;
        }
        probe = low.midpoint(high);
    }
    low
}

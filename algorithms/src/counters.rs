//! A wide window's counters, as a store sees them.

use crate::bits::low_bits;

/// The words that hold a window's counters. A fresh key's may have any value.
///
/// A read that races with a [`Turn`] gives a wrong step but never a panic, so a store can step
/// first, and then see whether the word has changed.
pub trait Counters {
    /// The word at `index`.
    fn get(&self, index: usize) -> u64;

    /// Replaces the word at `index`.
    fn set(&mut self, index: usize, value: u64);
}

/// What opening a segment writes to a window's [`Counters`].
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    /// The total before the admission.
    pub(crate) total: u64,
    pub(crate) cost: u64,
    /// Where the first lane starts, in bits from the start of the ring.
    pub(crate) start: u16,
    /// How many bits of lanes are to hold the total.
    pub(crate) bits: u16,
    pub(crate) sizes: Sizes,
}

impl Turn {
    /// Writes it. Nothing else may change the key's state meanwhile.
    #[inline(always)]
    pub fn apply(&self, counters: &mut impl Counters) {
        let Self { total, cost, start, bits, sizes } = *self;
        let (start, words) = (usize::from(start), usize::from(sizes.ring_words));
        if bits != 0 {
            let lanes = total.wrapping_mul(ONES[usize::from(sizes.lane_log) % ONES.len()]);
            let (first, kept) = (start / 64, low_bits(start as u32 % 64));
            counters.set(first, counters.get(first) & kept | lanes & !kept);
            for index in first + 1..(start + usize::from(bits)).div_ceil(64) {
                counters.set(index & (words - 1), lanes);
            }
        }
        if !sizes.is_total_in_word {
            counters.set(words, total.wrapping_add(cost));
        }
    }
}

/// A word with one in each lane, by the logarithm of the lanes' bits.
const ONES: [u64; 8] = [0, 0, 0, 0, 0x0001_0001_0001_0001, 0x0000_0001_0000_0001, 1, 0];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sizes {
    /// A power of two, or zero if there is no ring.
    pub(crate) ring_words: u16,
    /// A lane has 2 to this power of bits.
    pub(crate) lane_log: u8,
    pub(crate) is_total_in_word: bool,
}

//! A shard: a fixed-size hash map that is read without a lock.
//!
//! ```text
//! head:  generation | one tag byte per slot | lock
//! words: overflow cells | state, key.. | state, key.. | ...
//! hash:  63..57 tag | 56..48 home slot | 31..0 directory
//! ```
//!
//! Within one generation a slot is filled at most once and never emptied. So a reader that sees the
//! same generation before and after has seen a whole key and a state that is that key's.
//!
//! States are stored XOR the generation, which is a secret pseudo-random word. So a swap prepared
//! in one generation fails in any other, even on a slot whose new tenant has an equal state.

use core::{ptr, slice};

use super::writer::{Books, Histories};
use crate::raw::{self, Parts};
use crate::sync::{Acquire, AtomicU64, Mutex, Relaxed};
use crate::update::Seen;

/// Slots whose tags share a word and are probed together.
pub(super) const LANES: usize = if cfg!(ratecore_loom) { 2 } else { 8 };
pub(super) const GROUPS: usize = if cfg!(ratecore_loom) { 2 } else { 64 };
pub(super) const SLOTS: usize = LANES * GROUPS;
pub(super) const MAX_KEYS: usize = if cfg!(ratecore_loom) { 2 } else { SLOTS / 8 * 7 };
/// Overrides may go past [`MAX_KEYS`], so that a flood cannot keep them out.
pub(super) const MAX_KEYS_WITH_OVERRIDES: usize = SLOTS - 1;
pub(super) const CELLS: usize = if cfg!(ratecore_loom) { 1 } else { 16 };
/// Under loom all keys have one tag and one home, so that any two can be mistaken for each other.
const PLACING_BITS: u64 = if cfg!(ratecore_loom) { 0 } else { u64::MAX };

/// Set in the generation while a writer moves slots.
pub(super) const REBUILDING: u64 = 1;
/// Set in the generation if the shard is under a quota that replaced the table's first.
pub(super) const OTHER_QUOTA: u64 = 2;
/// Which of the two places holds that quota.
pub(super) const SECOND_BANK: u64 = 4;
pub(super) const QUOTA_BITS: u64 = OTHER_QUOTA | SECOND_BANK;

const LOW_BITS: u64 = 0x0101_0101_0101_0101 >> (64 - 8 * LANES);
/// A tag has its high bit set, and an empty lane is zero.
const HIGH_BITS: u64 = LOW_BITS << 7;

/// The lock comes last, to keep its traffic off the generation's cache line.
#[repr(C)]
pub(super) struct Head {
    pub(super) generation: AtomicU64,
    pub(super) tags: [AtomicU64; GROUPS],
    pub(super) books: Mutex<Books>,
}

impl Head {
    /// Whether what has been loaded with Acquire since `generation` was read belongs to it.
    #[inline(always)]
    pub(super) fn is_at(&self, generation: u64) -> bool {
        self.generation.load(Relaxed) == generation
    }

    pub(super) fn new(generation: u64, histories: Histories) -> Self {
        Self {
            generation: AtomicU64::new(generation),
            tags: core::array::from_fn(|_| AtomicU64::new(0)),
            books: Mutex::new(Books::new(histories)),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Shard<'a> {
    pub(super) head: &'a Head,
    pub(super) words: &'a [AtomicU64],
    /// Words in each key.
    pub(super) width: usize,
}

#[inline(always)]
pub(super) fn tag(hash: u64) -> u64 {
    (hash & PLACING_BITS) >> 57 | 0x80
}

#[inline(always)]
pub(super) fn home(hash: u64) -> usize {
    ((hash & PLACING_BITS) >> 48) as usize % SLOTS
}

/// Where the words of slot `index` start. `SLOTS` gives the size of a whole shard.
#[inline(always)]
pub(super) fn offset(index: usize, width: usize) -> usize {
    CELLS + index * (1 + width)
}

/// The lanes whose high bit is set in a word.
struct Lanes(u64);

impl Iterator for Lanes {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let lane = (self.0 != 0).then_some(self.0.trailing_zeros() as usize / 8)?;
        self.0 &= self.0 - 1;
        Some(lane)
    }
}

impl<'a> Shard<'a> {
    #[inline(always)]
    pub(super) fn new(parts: Parts<'a, Head>, width: usize) -> Self {
        Self { head: parts.head, words: parts.items, width }
    }

    pub(super) fn is(self, other: Self) -> bool {
        ptr::eq(self.head, other.head)
    }

    pub(super) fn has_slots(self) -> bool {
        self.words.len() > CELLS
    }

    /// A slot's state and key.
    #[inline(always)]
    pub(super) fn slot(self, index: usize) -> (&'a AtomicU64, &'a [AtomicU64]) {
        let words = self.slot_words(index);
        (&words[0], &words[1..])
    }

    #[inline(always)]
    pub(super) fn slot_words(self, index: usize) -> &'a [AtomicU64] {
        let start = offset(index, self.width);
        &self.words[start..start + 1 + self.width]
    }

    /// `key`'s slot, or `None` if the key is absent or the generation changed meanwhile. The mask
    /// is the generation, and the word means nothing if that is [`REBUILDING`].
    #[inline(always)]
    pub(super) fn look(self, key: &[u64], hash: u64) -> Option<Seen<'a>> {
        // Most keys are at or near home, so this overlaps the slot's cache miss with the tags'.
        self.prefetch_home(hash);
        // One length check here stands for those in `slot`.
        let shard = Self { words: self.words.get(..offset(SLOTS, self.width))?, ..self };
        // Acquire pairs with the Release that ends a rebuild, which publishes the moved slots.
        let generation = self.head.generation.load(Acquire);
        let (cell, _) = shard.slot(shard.find(key, hash)?);
        // This load and those in `find` pair with a rebuild's Release stores. Whoever sees one of
        // those also sees the generation that the rebuild changed first.
        let word = cell.load(Acquire) ^ generation;
        self.head.is_at(generation).then_some(Seen { cell, mask: generation, word })
    }

    /// The slot that holds `key`. The answer is sure only under the lock.
    #[inline(always)]
    pub(super) fn find(self, key: &[u64], hash: u64) -> Option<usize> {
        let first = home(hash) / LANES;
        let mut group = first;
        loop {
            // Acquire pairs with the Release in `Writer::set_tag`, which publishes the slot.
            let tags = self.head.tags[group].load(Acquire);
            // Flags each equal tag, and now and then a neighbour, but never an empty lane.
            let difference = tags ^ (tag(hash) * LOW_BITS);
            for lane in Lanes(difference.wrapping_sub(LOW_BITS) & !difference & HIGH_BITS) {
                let index = group * LANES + lane;
                let stored = self.slot(index).1.iter().map(|word| word.load(Acquire));
                if stored.zip(key).all(|(stored, &wanted)| stored == wanted) {
                    return Some(index);
                }
            }
            group = (group + 1) % GROUPS;
            if tags & HIGH_BITS != HIGH_BITS || group == first {
                return None;
            }
        }
    }

    /// The empty slot where `find` will reach `hash` soonest. A shard is never wholly full.
    #[inline]
    pub(super) fn vacancy(self, hash: u64) -> usize {
        let (mut group, lane) = (home(hash) / LANES, home(hash) % LANES);
        loop {
            let empty = !self.head.tags[group].load(Relaxed) & HIGH_BITS;
            if let Some(distance) = Lanes(empty.rotate_right(8 * lane as u32)).next() {
                return group * LANES + (lane + distance) % 8;
            }
            group = (group + 1) % GROUPS;
        }
    }

    #[inline(always)]
    pub(super) fn prefetch_vacancy(self, hash: u64) {
        if !cfg!(ratecore_loom) {
            raw::prefetch(self.words, offset(self.vacancy(hash), self.width));
        }
    }

    /// Whether [`look`](Self::look) prefetches slot `index` for `hash`.
    #[inline]
    pub(super) fn is_near_home(self, index: usize, hash: u64) -> bool {
        (index ^ home(hash)) < if self.width > 1 { 1 } else { LANES }
    }

    /// Starts fetching all that [`look`](Self::look) is likely to read.
    #[inline(always)]
    pub(super) fn prefetch(self, hash: u64) {
        raw::prefetch(slice::from_ref(&self.head.generation), 0);
        raw::prefetch(&self.head.tags, home(hash) / LANES);
        self.prefetch_home(hash);
    }

    #[inline(always)]
    fn prefetch_home(self, hash: u64) {
        let start = offset(home(hash), self.width);
        raw::prefetch(self.words, start);
        // The slot's end, or for the narrowest keys the other cache line of their group.
        raw::prefetch(
            self.words,
            if self.width > 1 { start + self.width } else { offset(home(hash) ^ 4, 1) },
        );
    }

    /// The slots in use.
    pub(super) fn occupied(self) -> SlotList {
        let (mut slots, mut len) = ([0; SLOTS], 0);
        for (group, tags) in self.head.tags.iter().enumerate() {
            let tags = tags.load(Relaxed);
            for lane in 0..LANES {
                slots[len % SLOTS] = (group * LANES + lane) as u16;
                len += (tags >> (8 * lane + 7) & 1) as usize;
            }
        }
        SlotList { slots, len }
    }
}

/// Slot numbers, gathered without a branch on whether each is wanted.
pub(super) struct SlotList {
    slots: [u16; SLOTS],
    len: usize,
}

impl SlotList {
    pub(super) const EMPTY: Self = Self { slots: [0; SLOTS], len: 0 };

    #[inline]
    pub(super) fn push_if(&mut self, wanted: bool, index: usize) {
        self.slots[self.len % SLOTS] = index as u16;
        self.len += usize::from(wanted);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = usize> {
        self.slots[..self.len].iter().map(|&index| usize::from(index) % SLOTS)
    }
}

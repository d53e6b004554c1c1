//! A shard: a hash map in one block, which is read without a lock.
//!
//! ```text
//! head:  generation | quota | quota's id
//! words: one tag byte per slot | word, key.., side.. | word, key.., side.. | ...
//! hash:  63..57 tag | 56..25 home slot | low bits: directory
//! ```
//!
//! Within one generation a slot is filled at most once and never emptied. So a reader that sees the
//! same open generation before and after has seen a whole key and a word that is that key's. The
//! generation also names the shard's layout, in case the block has passed to another key width.
//!
//! Words are stored XOR the generation, most of which is secret and pseudo-random. So a swap that
//! was prepared in one generation fails in any other, even on a new tenant with an equal state.

use ratecore_algorithms::MAX_WORD;

use super::pool::{BLOCK_WORDS, Block};
use super::{Hashed, Node};
use crate::key::WIDTHS;
use crate::raw::{self, HEAD_WORDS};
use crate::state::{FROZEN, Seen, Side};
use crate::sync::{Acquire, AtomicU64, Relaxed};

/// Slots whose tags share a word and are probed together.
pub(super) const LANES: usize = if cfg!(ratecore_loom) { 2 } else { 8 };
/// The slots of a width's first shard, whose block is cut short after them.
pub(super) const FIRST_SLOTS: usize = if cfg!(ratecore_loom) { 1 } else { 4 };
/// A state with more side words than this is kept in a record.
pub(super) const MAX_SIDE: usize = if cfg!(ratecore_loom) { 8 } else { 65 };
/// Under loom all keys have one tag and one home, so that any two can be mistaken for each other.
const PLACING_BITS: u64 = if cfg!(ratecore_loom) { 0 } else { u64::MAX };

pub(crate) type Head = [AtomicU64; HEAD_WORDS];

pub(super) const GENERATION: usize = 0;
pub(super) const QUOTA: usize = 1;
pub(super) const QUOTA_ID: usize = 2;

/// Clear in the generation while a writer moves slots, and while the block is no shard.
pub(super) const OPEN: u64 = 1;
/// Set in the generation if the shard's quota is not the limiter's first.
pub(super) const OTHER_QUOTA: u64 = 2;
const DIRECTORY_SHIFT: u32 = 2;
const SIDE_SHIFT: u32 = 5;
/// The bits of the generation that are not secret.
pub(super) const KNOWN_BITS: u64 = (1 << 12) - 1;

const LOW_BITS: u64 = 0x0101_0101_0101_0101 >> (64 - 8 * LANES);
/// A tag has its high bit set, and an empty lane is zero.
pub(super) const HIGH_BITS: u64 = LOW_BITS << 7;

/// Where things are in a shard.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Layout {
    /// Words in each key.
    pub(super) width: usize,
    /// Words beside each state.
    pub(crate) side: usize,
    pub(super) groups: usize,
}

impl Layout {
    #[inline(always)]
    pub(crate) const fn new(width: usize, side: usize) -> Self {
        let group_words = (1 + LANES * (1 + width + side)) as u32;
        // Slots start at a cache line, which takes up to 7 words more.
        let groups = if cfg!(ratecore_loom) { 2 } else { (BLOCK_WORDS as u32 - 7) / group_words };
        Self { width, side, groups: groups as usize }
    }

    /// The layout for states that need `side` words.
    pub(crate) const fn for_side(width: usize, side: usize) -> Self {
        Self::new(width, if side <= MAX_SIDE { side } else { 0 })
    }

    /// The layout that `block` has, if it is a shard for this width.
    #[inline]
    pub(super) fn of(block: Block<'_>, width: usize) -> Self {
        let side = (block.head()[GENERATION].load(Relaxed) & KNOWN_BITS) >> SIDE_SHIFT;
        Self::new(width, side as usize)
    }

    /// The same, with a `width` that the optimiser can see.
    #[inline(always)]
    pub(crate) fn with_width(self, width: usize) -> Self {
        Self { width, ..self }
    }

    #[inline(always)]
    pub(crate) fn directory_of(width: usize) -> usize {
        WIDTHS.iter().filter(|&&narrower| narrower < width).count()
    }

    #[inline(always)]
    pub(super) fn directory(self) -> usize {
        Self::directory_of(self.width)
    }

    /// The known bits of an open generation under the first quota.
    #[inline(always)]
    pub(super) fn bits(self) -> u64 {
        OPEN | (self.directory() as u64) << DIRECTORY_SHIFT | (self.side as u64) << SIDE_SHIFT
    }

    #[inline(always)]
    pub(super) fn stride(self) -> usize {
        1 + self.width + self.side
    }

    /// Where the words of slot `index` start.
    #[inline(always)]
    pub(super) fn offset(self, index: usize) -> usize {
        ((self.groups + LANES - 1) & !(LANES - 1)) + index * self.stride()
    }

    pub(super) fn slots(self) -> usize {
        self.groups * LANES
    }

    /// The keys that fill a whole block.
    #[inline]
    pub(super) fn capacity(self) -> usize {
        if cfg!(ratecore_loom) { 2 } else { self.groups * 7 }
    }

    #[inline(always)]
    pub(super) fn home(self, hash: u64) -> usize {
        ((u64::from(((hash & PLACING_BITS) >> 25) as u32) * (self.groups * LANES) as u64) >> 32)
            as usize
    }

    #[inline(always)]
    pub(super) fn next_group(self, group: usize) -> usize {
        if group + 1 >= self.groups { 0 } else { group + 1 }
    }
}

#[inline(always)]
pub(super) fn tag(hash: u64) -> u64 {
    (hash & PLACING_BITS) >> 57 | 0x80
}

/// The lanes whose high bit is set in a word.
pub(super) struct Lanes(pub(super) u64);

impl Iterator for Lanes {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let lane = (self.0 != 0).then_some(self.0.trailing_zeros() as usize / 8)?;
        self.0 &= self.0 - 1;
        Some(lane)
    }
}

/// A key's slot, as it was just loaded. Its mask is the shard's generation.
#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    pub(crate) head: &'a Head,
    pub(crate) seen: Seen<'a>,
}

impl Slot<'_> {
    /// Whether it holds a state under the limiter's first quota.
    #[inline(always)]
    pub(crate) fn is_plain(self) -> bool {
        self.seen.mask & OTHER_QUOTA == 0 && self.seen.word <= MAX_WORD
    }

    /// Whether all that has been loaded with Acquire since the slot was belongs to its generation.
    #[inline(always)]
    pub(crate) fn is_current(self) -> bool {
        self.head[GENERATION].load(Relaxed) == self.seen.mask
    }

    /// Where the shard's quota is, unless it is the limiter's first.
    #[inline(always)]
    pub(crate) fn quota(self) -> Option<Node> {
        Node::from_word(self.head[QUOTA].load(Acquire))
    }

    #[inline(always)]
    pub(crate) fn quota_id(self) -> u64 {
        self.head[QUOTA_ID].load(Acquire)
    }

    /// The record that the slot points to in place of a state.
    #[inline(always)]
    pub(crate) fn record(self) -> Option<Node> {
        record_in(self.seen.word)
    }
}

#[inline(always)]
pub(super) fn record_in(word: u64) -> Option<Node> {
    if (MAX_WORD + 2..FROZEN).contains(&word) {
        Node::from_word(word - (MAX_WORD + 1))
    } else {
        None
    }
}

pub(super) fn pointer_to(record: Node) -> u64 {
    MAX_WORD + 1 + Node::to_word(Some(record))
}

/// A block, read as a shard with this layout. If it has another, what is read is wrong but harmless.
#[derive(Clone, Copy)]
pub(crate) struct Shard<'a> {
    pub(super) block: Block<'a>,
    pub(super) layout: Layout,
}

impl<'a> Shard<'a> {
    /// A slot's word, key and side words.
    #[inline(always)]
    pub(super) fn slot(self, index: usize) -> Option<(&'a AtomicU64, &'a [AtomicU64], Side<'a>)> {
        let at = |index| {
            let start = self.layout.offset(index);
            self.block.words.get(start..start + self.layout.stride())
        };
        // A first shard has every tag, but its groups share one short row of slots.
        let (cell, rest) = at(index).or_else(|| at(index % FIRST_SLOTS))?.split_first()?;
        let (key, side) = rest.split_at_checked(self.layout.width)?;
        Some((cell, key, Side(side)))
    }

    /// `key`'s slot. `None` if the key is absent, or the shard is closed, has another layout or
    /// changed its generation meanwhile.
    #[inline(always)]
    pub(crate) fn look(self, key: Hashed<'_>) -> Option<Slot<'a>> {
        // Most keys are at or near home, so this overlaps the slot's cache miss with the tags'.
        self.prefetch_home(key.hash);
        let head = self.block.head();
        // Acquire pairs with the Release in `Writer::open`, which publishes the moved slots.
        let generation = head[GENERATION].load(Acquire);
        if (generation ^ self.layout.bits()) & KNOWN_BITS & !OTHER_QUOTA != 0 {
            return None;
        }
        let (cell, side) = self.find(key)?;
        // This load and those in `find` pair with a writer's Release stores. Whoever sees one of
        // those also sees that the writer closed the generation first.
        Some(Slot { head, seen: Seen::load(cell, generation, side) })
            .filter(|slot| slot.is_current())
    }

    /// The word and side words of `key`'s slot. The answer is sure only under the lock.
    #[inline(always)]
    pub(super) fn find(self, key: Hashed<'_>) -> Option<(&'a AtomicU64, Side<'a>)> {
        let first = self.layout.home(key.hash) / LANES;
        let mut group = first;
        loop {
            // Acquire pairs with the Release in `Writer::occupy`, which publishes the slot.
            let tags = self.block.words.get(group)?.load(Acquire);
            // Flags each equal tag, and now and then a neighbour, but never an empty lane.
            let difference = tags ^ (tag(key.hash) * LOW_BITS);
            for lane in Lanes(difference.wrapping_sub(LOW_BITS) & !difference & HIGH_BITS) {
                let (cell, stored, side) = self.slot(group * LANES + lane)?;
                let stored = stored.iter().map(|word| word.load(Acquire));
                if stored.zip(key.words).all(|(stored, &wanted)| stored == wanted) {
                    return Some((cell, side));
                }
            }
            group = self.layout.next_group(group);
            if tags & HIGH_BITS != HIGH_BITS || group == first {
                return None;
            }
        }
    }

    /// Whether the shard is open with this layout, under the limiter's first quota.
    #[inline(always)]
    pub(super) fn is_plain(self) -> bool {
        self.block.head()[GENERATION].load(Relaxed) & KNOWN_BITS == self.layout.bits()
    }

    /// Starts fetching all that [`look`](Self::look) is likely to read.
    #[inline(always)]
    pub(crate) fn prefetch(self, hash: u64) {
        raw::prefetch(self.block.words, self.layout.home(hash) / LANES);
        self.prefetch_home(hash);
    }

    #[inline(always)]
    fn prefetch_home(self, hash: u64) {
        let (layout, words) = (self.layout, self.block.words);
        let home = layout.home(hash);
        raw::prefetch(words, layout.offset(home));
        // The slot's end, or for the narrowest slots the other cache line of their group.
        let is_narrowest = layout.stride() == 2;
        raw::prefetch(
            words,
            if is_narrowest { layout.offset(home ^ 4) } else { layout.offset(home + 1) - 1 },
        );
    }
}

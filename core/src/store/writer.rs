//! Changes to a shard, under its lock.
//!
//! Readers go on meanwhile. Every store to a block is a Release, and pairs with the Acquire loads
//! in [`Shard::look`].

use super::overflow::Overflow;
use super::pool::BLOCK_WORDS;
use super::shard::{
    FIRST_SLOTS, GENERATION, HIGH_BITS, KNOWN_BITS, LANES, Lanes, OPEN, OTHER_QUOTA, QUOTA,
    QUOTA_ID, tag,
};
use super::{Hashed, Layout, Node, Secrets, Shard, Slot};
use crate::Nanos;
use crate::raw;
use crate::state::{Seen, Side};
use crate::sync::{AtomicU64, BriefGuard, BriefLock, Relaxed, Release};

/// What only the lock's holder needs to know of a shard.
#[derive(Default)]
#[repr(C)]
pub(crate) struct ShardMeta {
    pub(super) keys: usize,
    /// Some key without a slot may have been busy until then, and there is no record of it.
    pub(super) forgotten_until: Nanos,
    /// The block's number.
    pub(super) number: u32,
    /// How many low bits all of the shard's hashes share.
    pub(super) depth: u32,
    /// A shard that is full and cannot split is not worth sweeping before this.
    pub(super) next_sweep: Nanos,
    /// How many generations the block has had, as any shard.
    generations: u64,
    pub(super) overflow: Overflow,
}

impl ShardMeta {
    pub(super) fn for_block(number: u32) -> BriefLock<Self> {
        BriefLock::new(Self { number, ..Self::default() })
    }
}

pub(crate) struct Writer<'a> {
    pub(super) shard: Shard<'a>,
    pub(super) meta: BriefGuard<'a, ShardMeta>,
    /// The generation as readers see it when the shard is open.
    mask: u64,
}

impl<'a> Writer<'a> {
    #[inline(always)]
    pub(super) fn new(shard: Shard<'a>, meta: BriefGuard<'a, ShardMeta>) -> Self {
        Self { shard, meta, mask: shard.block.head()[GENERATION].load(Relaxed) }
    }

    /// Whether it is the block without words, which stands in until a width has a shard.
    pub(super) fn is_stub(&self) -> bool {
        self.shard.block.words.is_empty()
    }

    #[inline(always)]
    pub(super) fn is_whole_block(&self) -> bool {
        self.shard.block.words.len() == BLOCK_WORDS
    }

    /// The keys that fill it.
    #[inline(always)]
    pub(super) fn capacity(&self) -> usize {
        match self.shard.block.words.len() {
            BLOCK_WORDS => self.shard.layout.capacity(),
            0 => 0,
            _ => FIRST_SLOTS,
        }
    }

    #[inline(always)]
    pub(super) fn has_room(&self) -> bool {
        self.meta.keys < self.capacity()
    }

    /// Whether one more key fits at all. An override may go past the capacity, so that a flood
    /// cannot keep it out.
    pub(super) fn has_any_room(&self) -> bool {
        self.has_room() || self.is_whole_block() && self.meta.keys < self.shard.layout.slots() - 1
    }

    /// The first hash of the next shard. With their bits reversed, a shard's hashes are one range.
    pub(super) fn hash_after(&self, hash: u64) -> Option<u64> {
        (hash.reverse_bits() | u64::MAX >> self.meta.depth).checked_add(1).map(u64::reverse_bits)
    }

    pub(super) fn quota(&self) -> Option<Node> {
        Node::from_word(self.shard.block.head()[QUOTA].load(Relaxed))
    }

    pub(super) fn quota_id(&self) -> u64 {
        self.shard.block.head()[QUOTA_ID].load(Relaxed)
    }

    /// The shard must be closed.
    pub(super) fn set_quota(&mut self, quota: Option<Node>, id: u64) {
        self.shard.block.head()[QUOTA].store(Node::to_word(quota), Release);
        self.shard.block.head()[QUOTA_ID].store(id, Release);
    }

    /// Each slot in use, and its key.
    #[inline(always)]
    pub(super) fn slots(&self) -> impl Iterator<Item = (Slot<'a>, &'a [AtomicU64])> + use<'a> {
        let (shard, mask) = (self.shard, self.mask);
        let mut groups = shard.block.words.iter().take(shard.layout.groups).enumerate();
        let (mut group, mut lanes) = (0, Lanes(0));
        // `flat_map` would say the same, but is not inlined, and so loses the layout's constants.
        core::iter::from_fn(
            #[inline(always)]
            move || loop {
                if let Some(lane) = lanes.next() {
                    let (cell, key, side) = shard.slot(group * LANES + lane)?;
                    let seen = Seen::load(cell, mask, side);
                    return Some((Slot { head: shard.block.head(), seen }, key));
                }
                let (next, tags) = groups.next()?;
                (group, lanes) = (next, Lanes(tags.load(Relaxed) & HIGH_BITS));
            },
        )
    }

    /// The empty slot where a search will reach `hash` soonest. There must be one.
    #[inline(always)]
    pub(super) fn vacancy(&self, hash: u64) -> usize {
        let (layout, tags) = (self.shard.layout, self.shard.block.words);
        let (mut group, lane) = (layout.home(hash) / LANES, layout.home(hash) % LANES);
        if !self.is_whole_block() {
            return group * LANES + self.meta.keys;
        }
        loop {
            let empty = !tags[group].load(Relaxed) & HIGH_BITS;
            if let Some(distance) = Lanes(empty.rotate_right(8 * lane as u32)).next() {
                let index = group * LANES + (lane + distance) % 8;
                raw::prefetch(tags, layout.offset(index));
                return index;
            }
            group = layout.next_group(group);
        }
    }

    /// The side words of a slot, which may be written before it is occupied.
    #[inline(always)]
    pub(super) fn side(&self, index: usize) -> Side<'a> {
        self.shard.slot(index).map(|(.., side)| side).unwrap_or_default()
    }

    /// Gives a [vacancy](Self::vacancy) to `key`.
    #[inline(always)]
    pub(super) fn occupy(&mut self, index: usize, key: Hashed<'_>, word: u64) {
        let Some((cell, stored, _)) = self.shard.slot(index) else { return };
        for (stored, &word) in stored.iter().zip(key.words) {
            stored.store(word, Release);
        }
        cell.store(word ^ self.mask, Release);
        let tags = &self.shard.block.words[index / LANES];
        tags.store(tags.load(Relaxed) | tag(key.hash) << (8 * (index % LANES)), Release);
        self.meta.keys += 1;
    }

    /// Sends readers to the lock. Relaxed: each later store to the block publishes it.
    pub(super) fn close(&mut self) {
        self.shard.block.head()[GENERATION].store(self.mask & !OPEN, Relaxed);
    }

    /// Empties a closed shard, for its next generation.
    #[inline(always)]
    pub(super) fn clear(&mut self, layout: Layout, secrets: &Secrets) {
        self.meta.generations += 1;
        let secret = secrets.hash(&[self.meta.number.into(), self.meta.generations]);
        let quota = if self.quota().is_some() { OTHER_QUOTA } else { 0 };
        (self.mask, self.shard.layout) = (secret & !KNOWN_BITS | layout.bits() | quota, layout);
        self.shard.block.words[..layout.groups].iter().for_each(|tags| tags.store(0, Release));
        self.meta.keys = 0;
    }

    /// Release pairs with the first load in `Shard::look`, and publishes the generation's slots.
    pub(super) fn open(&mut self) {
        self.shard.block.head()[GENERATION].store(self.mask, Release);
    }
}

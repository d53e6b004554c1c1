//! A key's sliding log: four side words, and a chain of nodes for all but its oldest lot.
//!
//! ```text
//! side:  oldest expiry | newest expiry | head, tail and three counts
//! node:  next node | entries, packed without gaps
//! entry: permits less one | how much later it expires than the lot before
//! ```
//!
//! An entry takes as many bits as the quota needs, and at most 56 unless its period is over two
//! years. A lot with more permits than that leaves room for takes several entries.

use ratecore_algorithms::{Counters, Lots};

use super::pool::{Pool, Priority};
use super::slabs::Size;
use super::{Node, Store};
use crate::raw;
use crate::state::Side;
use crate::sync::{AtomicU64, Relaxed, Release};

pub(super) const SIDE_WORDS: usize = 4;

const NODE_WORDS: usize = 16;
const NODE_BITS: u32 = (NODE_WORDS as u32 - 1) * 64;
const ENTRY_BITS: u32 = 56;

/// Short of memory, a log keeps one lot for each of this many parts of its period.
pub(super) const COARSE_LOTS: u64 = 60;

/// A place in the chain.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct ChainPosition {
    node: Option<Node>,
    bit: u32,
}

impl ChainPosition {
    const BITS: u32 = Node::BITS + 10;

    #[inline(always)]
    fn from_bits(bits: u64) -> Self {
        Self { node: Node::from_word(bits), bit: (bits >> Node::BITS) as u32 % (1 << 10) }
    }

    #[inline(always)]
    fn to_bits(self) -> u64 {
        Node::to_word(self.node) | u64::from(self.bit) << Node::BITS
    }
}

/// How entries are packed, and where their nodes are.
#[derive(Clone, Copy)]
struct Chain<'a> {
    pool: &'a Pool,
    gap_bits: u32,
    entry_bits: u32,
}

impl<'a> Chain<'a> {
    #[inline(always)]
    fn words(self, node: Option<Node>) -> &'a [AtomicU64] {
        node.map_or(&[], |node| self.pool.words(node))
    }

    #[inline(always)]
    fn next(self, node: Option<Node>) -> Option<Node> {
        Node::from_word(self.words(node).first()?.load(Relaxed))
    }

    fn link(self, node: Option<Node>, next: Option<Node>) {
        if let Some(link) = self.words(node).first() {
            link.store(Node::to_word(next), Release);
        }
    }

    #[inline(always)]
    fn is_past_end(self, place: ChainPosition) -> bool {
        place.bit + self.entry_bits > NODE_BITS
    }

    /// The two words that hold the entry at `bit`. They are the same one at the end of a node.
    #[inline(always)]
    fn pair(words: &[AtomicU64], bit: u32) -> [&AtomicU64; 2] {
        let index = 1 + bit as usize / 64;
        [&words[index], &words[(index + 1).min(NODE_WORDS - 1)]]
    }

    /// The gap and the permits of the entry at `place`, which then moves past it.
    #[inline(always)]
    fn read(self, place: &mut ChainPosition) -> (u64, u64) {
        if self.is_past_end(*place) {
            *place = ChainPosition { node: self.next(place.node), bit: 0 };
        }
        let [low, high] = Self::pair(self.words(place.node), place.bit);
        let both = u128::from(high.load(Relaxed)) << 64 | u128::from(low.load(Relaxed));
        let entry = (both >> (place.bit % 64)) as u64 & low_bits(self.entry_bits);
        place.bit += self.entry_bits;
        (entry & low_bits(self.gap_bits), (entry >> 1 >> (self.gap_bits - 1)) + 1)
    }

    /// Writes an entry where there is room for one, and moves past it.
    #[inline(always)]
    fn write(self, place: &mut ChainPosition, gap: u64, permits: u64) {
        let entry = gap | (permits - 1) << 1 << (self.gap_bits - 1);
        let [entry, mask] =
            [entry, low_bits(self.entry_bits)].map(|bits| u128::from(bits) << (place.bit % 64));
        let [low, high] = Self::pair(self.words(place.node), place.bit);
        low.store(low.load(Relaxed) & !(mask as u64) | entry as u64, Release);
        high.store(high.load(Relaxed) & !((mask >> 64) as u64) | (entry >> 64) as u64, Release);
        place.bit += self.entry_bits;
    }

    /// Frees `node` and all that follow it, and says how many they were.
    fn free_from(self, mut node: Option<Node>) -> usize {
        let mut freed = 0;
        while let Some(this) = node {
            node = self.next(node);
            self.pool.free_node(this);
            freed += 1;
        }
        freed
    }
}

/// `count` is from 1 to 64.
#[inline(always)]
fn low_bits(count: u32) -> u64 {
    u64::MAX >> (64 - count)
}

/// A log whose key is frozen. Changes reach the side words when it is [saved](Self::save).
pub(crate) struct Log<'a> {
    chain: Chain<'a>,
    side: Side<'a>,
    span: u64,
    oldest_expiry: u64,
    oldest_permits: u64,
    newest_expiry: u64,
    permits: u64,
    /// How many of the oldest permits may be held too long, for lack of memory.
    coarse_permits: u64,
    /// The first entry, and the place after the last. One spare node may follow the tail's.
    head: ChainPosition,
    tail: ChainPosition,
    uses_reserve: bool,
}

impl Store {
    /// An empty log that will be saved to `side`, for a quota of this limit and span.
    #[inline(always)]
    pub(crate) fn new_log<'a>(&'a self, side: Side<'a>, limit: u64, span: u64) -> Log<'a> {
        let bits = |most: u64| u64::BITS - most.leading_zeros();
        let gap_bits = bits(span | 1);
        let entry_bits = (gap_bits + bits(limit.saturating_sub(1))).min(ENTRY_BITS).max(gap_bits);
        Log {
            chain: Chain { pool: &self.pool, gap_bits, entry_bits },
            side,
            span,
            oldest_expiry: 0,
            oldest_permits: 0,
            newest_expiry: 0,
            permits: 0,
            coarse_permits: 0,
            head: ChainPosition::default(),
            tail: ChainPosition::default(),
            uses_reserve: false,
        }
    }

    /// The log that was saved to `side`.
    #[inline(always)]
    pub(crate) fn open_log<'a>(&'a self, side: Side<'a>, limit: u64, span: u64) -> Log<'a> {
        let [oldest_expiry, newest_expiry, first, second] = [0, 1, 2, 3].map(|at| side.get(at));
        let count = |word: u64| word >> ChainPosition::BITS & 0xffff;
        Log {
            oldest_expiry,
            newest_expiry,
            head: ChainPosition::from_bits(first),
            tail: ChainPosition::from_bits(second),
            oldest_permits: count(first),
            permits: count(second),
            coarse_permits: first >> 56 << 8 | second >> 56,
            ..self.new_log(side, limit, span)
        }
    }
}

impl<'a> Log<'a> {
    #[inline(always)]
    pub(crate) fn save(&mut self) {
        let join = |place: ChainPosition, count: u64, byte: u64| {
            place.to_bits() | count << ChainPosition::BITS | byte << 56
        };
        self.side.set(0, self.oldest_expiry);
        self.side.set(1, self.newest_expiry);
        self.side.set(2, join(self.head, self.oldest_permits, self.coarse_permits >> 8));
        self.side.set(3, join(self.tail, self.permits, self.coarse_permits & 0xff));
    }

    /// Starts fetching what an admission reads and writes, so that the two misses overlap.
    #[inline(always)]
    pub(crate) fn prefetch(&self, now: u64, limit: u64) {
        // A full log denies without reading its nodes, so there is nothing to fetch.
        if self.permits == limit && now < self.oldest_expiry {
            return;
        }
        for place in [self.head, self.tail] {
            raw::prefetch(self.chain.words(place.node), 1 + place.bit as usize / 64);
        }
    }

    #[inline(always)]
    pub(crate) fn is_coarse(&self) -> bool {
        self.coarse_permits != 0
    }

    pub(super) fn has_nodes(&self) -> bool {
        self.head.node.is_some()
    }

    /// Each lot's expiry and permits, oldest first. Several in a row may have the same expiry.
    #[inline(always)]
    pub(super) fn lots(&self) -> impl Iterator<Item = (u64, u64)> + Clone + use<'a> {
        let (chain, mut place, tail, mut expiry) =
            (self.chain, self.head, self.tail, self.oldest_expiry);
        let oldest = (self.permits != 0).then_some((expiry, self.oldest_permits));
        oldest.into_iter().chain(core::iter::from_fn(move || {
            let (gap, permits) = (place != tail).then(|| chain.read(&mut place))?;
            expiry += gap;
            Some((expiry, permits))
        }))
    }

    /// Forgets every lot, and says how many nodes that freed.
    pub(super) fn clear(&mut self) -> usize {
        let freed = self.chain.free_from(self.head.node);
        (self.permits, self.coarse_permits, self.head, self.tail) = Default::default();
        freed
    }

    /// Merges the lots into sixtieths of the period, if that would free nodes. Returns how many
    /// entries it went through.
    pub(super) fn coarsen(&mut self) -> usize {
        if self.is_long() { self.round_up(self.span.div_ceil(COARSE_LOTS)) } else { 0 }
    }

    /// Lets it have nodes as a short log does, because it has just given up its own.
    pub(super) fn use_reserve(&mut self) {
        self.uses_reserve = true;
    }

    /// Whether it has more nodes than a coarse log needs.
    fn is_long(&self) -> bool {
        // The first and last nodes may be nearly empty, and there may be a spare.
        let enough = COARSE_LOTS as usize / (NODE_BITS / self.chain.entry_bits) as usize + 4;
        let mut nodes = core::iter::successors(self.head.node, |&it| self.chain.next(Some(it)));
        nodes.nth(enough).is_some()
    }

    /// Moves the nodes to lower slabs where there is room. Returns how many it has, and moved.
    pub(super) fn move_down(&mut self) -> (usize, usize) {
        let (mut previous, mut next, mut counts) = (None, self.head.node, (0, 0));
        while let Some(node) = next {
            let moved = Some(self.chain.pool.move_down(node));
            counts = (counts.0 + 1, counts.1 + usize::from(moved != next));
            for end in [&mut self.head, &mut self.tail].into_iter().filter(|end| end.node == next) {
                end.node = moved;
            }
            self.chain.link(previous, moved);
            (previous, next) = (moved, self.chain.next(moved));
        }
        counts
    }

    fn round_up(&mut self, step: u64) -> usize {
        let newest = self.newest_expiry;
        self.coarse_permits = self.permits;
        self.rewrite(|expiry, permits| {
            (expiry.checked_next_multiple_of(step).unwrap_or(newest).min(newest), permits)
        })
    }

    /// Replaces each lot with what `change` makes of it, in place. It may neither add permits nor
    /// change their order, so the writing never overtakes the reading. Returns the entries read.
    fn rewrite(&mut self, mut change: impl FnMut(u64, u64) -> (u64, u64)) -> usize {
        let (lots, mut read) = (self.lots().map(|(at, permits)| change(at, permits)), 0);
        let mut lots = lots.inspect(|_| read += 1).filter(|&(_, permits)| permits != 0).peekable();
        (self.permits, self.tail) = (0, self.head);
        while let Some((expiry, mut permits)) = lots.next() {
            while let Some((_, more)) = lots.next_if(|&(next, _)| next == expiry) {
                permits += more;
            }
            self.add(expiry, permits);
        }
        self.coarse_permits = self.coarse_permits.min(self.permits);
        self.free_spares();
        read
    }

    fn free_spares(&mut self) {
        self.chain.free_from(self.chain.next(self.tail.node));
        self.chain.link(self.tail.node, None);
    }

    /// The reserve is for short logs. A long one can make room by getting coarser.
    fn take_node(&self) -> Option<Node> {
        let take = |priority| self.chain.pool.take_node(Size::movable(NODE_WORDS), priority);
        if self.uses_reserve {
            take(Priority::ShortLog)
        } else if !self.has_nodes() {
            take(Priority::FirstNode)
        } else {
            take(Priority::Newcomer)
                .or_else(|| (!self.is_long()).then(|| take(Priority::ShortLog))?)
        }
    }

    /// Moves the tail to a node with room. Returns `None` if there is no memory for one.
    #[inline(never)]
    fn extend(&mut self) -> Option<()> {
        let node = self.chain.next(self.tail.node).or_else(|| {
            let node = Some(self.take_node()?);
            self.chain.link(node, None);
            self.chain.link(self.tail.node, node);
            node
        })?;
        self.tail = ChainPosition { node: Some(node), bit: 0 };
        if self.head.node.is_none() {
            self.head = self.tail;
        }
        Some(())
    }

    #[inline(always)]
    fn has_room(&mut self) -> bool {
        self.tail.node.is_some() && !self.chain.is_past_end(self.tail) || self.extend().is_some()
    }

    /// Makes the log ever coarser until it has room. Failing that, it is one lot, which it holds
    /// until `expiry`.
    #[cold]
    fn make_do(&mut self, expiry: u64) -> bool {
        let mut step = self.span.div_ceil(COARSE_LOTS);
        while self.head != self.tail {
            self.round_up(step);
            self.use_reserve();
            if self.has_room() {
                return true;
            }
            step = step.saturating_mul(2);
        }
        (self.oldest_expiry, self.newest_expiry) = (expiry, expiry);
        self.coarse_permits = self.permits;
        false
    }

    /// Keeps a node that the head has left as the spare, unless there is one.
    #[inline(never)]
    fn recycle(&mut self, node: Option<Node>) {
        self.chain.link(node, None);
        match self.chain.next(self.tail.node) {
            None => self.chain.link(self.tail.node, node),
            Some(_) => _ = self.chain.free_from(node),
        }
    }

    /// With no entries left, it keeps one node and starts that afresh.
    #[inline(never)]
    fn rewind(&mut self) {
        self.head.bit = 0;
        self.tail = self.head;
        self.free_spares();
    }
}

impl Lots for Log<'_> {
    #[inline(always)]
    fn permits(&self) -> u64 {
        self.permits
    }

    #[inline(always)]
    fn last_expiry(&self) -> u64 {
        self.newest_expiry
    }

    #[inline(always)]
    fn returned_by(&self, mark: u64) -> u64 {
        if mark >= self.newest_expiry {
            return self.permits;
        }
        self.lots().take_while(|&(expiry, _)| expiry <= mark).map(|(_, permits)| permits).sum()
    }

    #[inline(always)]
    fn expiry_of(&self, mut permits: u64) -> u64 {
        let last = self.lots().find(|&(_, in_lot)| {
            permits = permits.saturating_sub(in_lot);
            permits == 0
        });
        last.map_or(self.newest_expiry, |(expiry, _)| expiry)
    }

    #[inline(always)]
    fn drop_returned(&mut self, mark: u64) {
        if mark >= self.newest_expiry {
            (self.permits, self.coarse_permits) = (0, 0);
            if self.tail.bit != 0 {
                self.rewind();
            }
            return;
        }
        while self.permits != 0 && self.oldest_expiry <= mark {
            self.permits -= self.oldest_permits;
            self.coarse_permits = self.coarse_permits.saturating_sub(self.oldest_permits);
            let node = self.head.node;
            let (gap, permits) = self.chain.read(&mut self.head);
            (self.oldest_expiry, self.oldest_permits) = (self.oldest_expiry + gap, permits);
            if self.head.node != node {
                self.recycle(node);
            }
        }
    }

    #[inline(always)]
    fn add(&mut self, expiry: u64, mut permits: u64) {
        if self.permits == 0 {
            (self.oldest_expiry, self.oldest_permits) = (expiry, 0);
        }
        while permits != 0 {
            let joins_oldest = self.head == self.tail && self.oldest_expiry == expiry;
            let added = if joins_oldest || !self.has_room() && !self.make_do(expiry) {
                self.oldest_permits += permits;
                permits
            } else {
                let fitting = permits.min(1 << (self.chain.entry_bits - self.chain.gap_bits));
                self.chain.write(&mut self.tail, expiry - self.newest_expiry, fitting);
                fitting
            };
            self.newest_expiry = expiry;
            self.permits += added;
            permits -= added;
        }
    }

    fn take_out(&mut self, expiry: u64, permits: u64) -> u64 {
        let mut wanted = permits;
        self.rewrite(|at, held| {
            let taken = if at == expiry { held.min(wanted) } else { 0 };
            wanted -= taken;
            (at, held - taken)
        });
        permits - wanted
    }
}

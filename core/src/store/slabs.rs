//! Nodes: the small runs of words that hold logs, records and quotas.
//!
//! A slab is a block that is cut into nodes of one size. Nodes come from the lowest slab with room,
//! and tidying moves them down, so that higher slabs empty and go back to the pool.

use alloc::vec::Vec;
use core::num::NonZeroU32;

use super::bit_set::BitSet;
use super::pool::{BLOCK_WORDS, Pool, Priority, Stock};
use crate::sync::{AtomicU64, Relaxed, Release};

/// Nodes start at, and take, multiples of this many words.
const UNIT: usize = 4;
const UNIT_BITS: u32 = 9;

/// About how many words the first slabs for each size have, to keep a small limiter small.
const SMALL_SLABS: [usize; 2] = [96, 192];

/// What the lists for one size take besides their share of each block's cost.
const CLASS_BYTES: usize = size_of::<Class>() + 96;

/// Where a node is: its block's number, and its place in that block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Node(NonZeroU32);

impl Node {
    pub(super) const BITS: u32 = 30;

    /// The node that the low bits of `word` name.
    #[inline(always)]
    pub(super) fn from_word(word: u64) -> Option<Self> {
        NonZeroU32::new(word as u32 & ((1 << Self::BITS) - 1)).map(Self)
    }

    #[inline(always)]
    pub(super) fn to_word(node: Option<Self>) -> u64 {
        node.map_or(0, |node| node.0.get().into())
    }

    #[inline(always)]
    fn block(self) -> u32 {
        self.0.get() >> UNIT_BITS
    }

    #[inline(always)]
    fn start(self) -> usize {
        (self.0.get() as usize % (1 << UNIT_BITS)) * UNIT
    }
}

/// A kind of node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Size {
    words: usize,
    /// Only a node with one owner can be moved. Others have slabs of their own, so as to pin few.
    is_movable: bool,
}

impl Size {
    pub(super) const fn movable(words: usize) -> Self {
        Self { words: words.next_multiple_of(UNIT), is_movable: true }
    }

    pub(super) const fn pinned(words: usize) -> Self {
        Self { is_movable: false, ..Self::movable(words) }
    }
}

#[derive(Default)]
pub(super) struct Slabs {
    classes: Vec<Class>,
    /// By block number.
    slabs: Vec<Slab>,
}

/// The slabs for one size.
struct Class {
    size: Size,
    with_room: BitSet,
    capacity: usize,
    used: usize,
    /// Its small slabs, and how many nodes they have. They never go back to the pool.
    small: [Option<NonZeroU32>; SMALL_SLABS.len()],
    small_capacity: u16,
}

#[derive(Clone, Copy, Default)]
struct Slab {
    /// The first of the nodes that were given back. Each one's first word names the next.
    returned: Option<Node>,
    /// How many nodes have ever been handed out.
    cut: u16,
    used: u16,
    capacity: u16,
    class: u16,
}

impl Slabs {
    /// The words in nodes that are in use.
    pub(super) fn words_in_use(&self) -> usize {
        self.classes.iter().map(|class| class.used * class.size.words).sum()
    }

    /// Whether moving nodes would free over one in `ratio` of the slabs of some size.
    pub(super) fn is_wasteful(&self, ratio: usize) -> bool {
        self.classes.iter().any(|class| class.waste(ratio) != 0)
    }

    /// The words of spare nodes beyond what [`is_wasteful`](Self::is_wasteful) puts up with.
    pub(super) fn wasted_words(&self, ratio: usize) -> usize {
        self.classes.iter().map(|class| class.waste(ratio) * class.size.words).sum()
    }
}

impl Class {
    fn spare(&self) -> usize {
        self.capacity - self.used
    }

    fn waste(&self, ratio: usize) -> usize {
        // Moving nodes down leaves at most one slab partly full, besides the small slabs.
        let left_by_a_lap = BLOCK_WORDS / self.size.words + usize::from(self.small_capacity);
        let tolerated = left_by_a_lap.max(self.capacity / ratio);
        if self.size.is_movable { self.spare().saturating_sub(tolerated) } else { 0 }
    }
}

impl Pool {
    /// The words from `node` to the end of its block. Any node gives some words, or none.
    #[inline(always)]
    pub(super) fn words(&self, node: Node) -> &[AtomicU64] {
        self.try_words(node).unwrap_or_default()
    }

    /// The same for a node that may be stale, and so lie outside its block.
    #[inline(always)]
    pub(super) fn try_words(&self, node: Node) -> Option<&[AtomicU64]> {
        self.arena.block(node.block()).words.get(node.start()..)
    }

    /// A node whose words may have any value.
    pub(super) fn take_node(&self, size: Size, priority: Priority) -> Option<Node> {
        let stock = &mut *self.stock.lock();
        let class = match stock.slabs.classes.iter().position(|class| class.size == size) {
            Some(class) => class,
            None => Self::add_class(stock, size)?,
        };
        // The nodes of a slab that came out of a reserve are part of that reserve.
        let owed = stock.blocks_in_use().saturating_sub(stock.allowance(priority));
        if owed != 0 && stock.slabs.classes[class].spare() <= owed * (BLOCK_WORDS / size.words) {
            self.tidy_at.store(0, Relaxed);
            return None;
        }
        let number = stock.slabs.classes[class].with_room.lowest();
        let number = number.or_else(|| self.add_slab(stock, class, priority))?;
        self.cut_node(&mut stock.slabs, number)
    }

    pub(super) fn free_node(&self, node: Node) {
        self.return_node(&mut self.stock.lock(), node);
    }

    /// Copies `node` to a lower slab if one has room, and frees it. Returns where it now is.
    pub(super) fn move_down(&self, node: Node) -> Node {
        let stock = &mut *self.stock.lock();
        let class = usize::from(stock.slabs.slabs[node.block() as usize].class);
        let Class { size, with_room, .. } = &mut stock.slabs.classes[class];
        let (words, lower) = (size.words, with_room.lowest().filter(|&it| it < node.block()));
        let Some(moved) = lower.and_then(|number| self.cut_node(&mut stock.slabs, number)) else {
            return node;
        };
        for (to, from) in self.words(moved).iter().zip(&self.words(node)[..words]) {
            to.store(from.load(Relaxed), Release);
        }
        self.return_node(stock, node);
        moved
    }

    fn add_class(stock: &mut Stock, size: Size) -> Option<usize> {
        stock.slabs.classes.try_reserve_exact(1).ok()?;
        stock.pay(CLASS_BYTES, || Some(()))?;
        let classes = &mut stock.slabs.classes;
        classes.push(Class {
            size,
            with_room: BitSet::default(),
            capacity: 0,
            used: 0,
            small: [None; SMALL_SLABS.len()],
            small_capacity: 0,
        });
        Some(classes.len() - 1)
    }

    fn add_slab(&self, stock: &mut Stock, class: usize, priority: Priority) -> Option<u32> {
        // A small block cannot be given back, so nothing may fail after it. Either kind of block is
        // one that exists, or the next.
        let (Slabs { classes, slabs }, numbers) = (&mut stock.slabs, stock.numbers + 1);
        let Class { size, small, ref mut with_room, .. } = classes[class];
        with_room.reserve(numbers)?;
        slabs.try_reserve((numbers as usize).saturating_sub(slabs.len())).ok()?;

        let is_named = |number: u32| number < 1 << (Node::BITS - UNIT_BITS);
        let index = small.iter().position(Option::is_none);
        let small = index
            .filter(|_| is_named(stock.numbers) && !cfg!(ratecore_loom))
            .and_then(|index| self.take_small_slab(stock, size, index));
        let (number, words) =
            small.or_else(|| Some((self.take_block(stock, priority)?, BLOCK_WORDS)))?;
        if !is_named(number) {
            stock.give_back(number);
            return None;
        }
        let Slabs { classes, slabs } = &mut stock.slabs;
        slabs.resize(slabs.len().max(number as usize + 1), Slab::default());
        let capacity = (words / size.words) as u16;
        slabs[number as usize] = Slab { capacity, class: class as u16, ..Slab::default() };
        if let Some(index) = index.filter(|_| words != BLOCK_WORDS) {
            classes[class].small[index] = NonZeroU32::new(number);
            classes[class].small_capacity += capacity;
        }
        classes[class].with_room.insert(number);
        classes[class].capacity += usize::from(capacity);
        Some(number)
    }

    /// A block for a class's small slab at `index`, and how many words it has.
    fn take_small_slab(&self, stock: &mut Stock, size: Size, index: usize) -> Option<(u32, usize)> {
        let words = SMALL_SLABS[index].next_multiple_of(size.words);
        if !stock.has_room_outside_blocks() {
            // Take over an empty small slab of another node size, or a past flood's sizes would
            // keep them all.
            let adopted = self.take_empty_small_slab(&mut stock.slabs, size, words);
            if adopted.is_some() || index != 0 {
                return adopted;
            }
        }
        Some((self.take_small_block(stock, words)?, words))
    }

    /// Takes from its class the empty small slab that is nearest to `words` and holds this size.
    fn take_empty_small_slab(
        &self,
        slabs: &mut Slabs,
        size: Size,
        words: usize,
    ) -> Option<(u32, usize)> {
        let Slabs { classes, slabs } = slabs;
        let all = classes.iter().flat_map(|class| class.small).flatten().map(NonZeroU32::get);
        let (number, words) = all
            .map(|number| (number, self.arena.block(number).words.len()))
            .filter(|&(number, len)| slabs[number as usize].used == 0 && len >= size.words)
            .min_by_key(|&(_, len)| len.abs_diff(words))?;
        let Slab { class, capacity, .. } = slabs[number as usize];
        let class = &mut classes[usize::from(class)];
        class.small = class.small.map(|it| it.filter(|it| it.get() != number));
        class.with_room.remove(number);
        class.capacity -= usize::from(capacity);
        class.small_capacity -= capacity;
        Some((number, words))
    }

    fn cut_node(&self, Slabs { classes, slabs }: &mut Slabs, number: u32) -> Option<Node> {
        let slab = &mut slabs[number as usize];
        let class = &mut classes[usize::from(slab.class)];
        let node = match slab.returned {
            Some(node) => {
                slab.returned = Node::from_word(self.words(node)[0].load(Relaxed));
                node
            }
            None => {
                let unit = usize::from(slab.cut) * class.size.words / UNIT;
                slab.cut += 1;
                Node::from_word(u64::from(number) << UNIT_BITS | unit as u64)?
            }
        };
        slab.used += 1;
        class.used += 1;
        if slab.used == slab.capacity {
            class.with_room.remove(number);
        }
        Some(node)
    }

    fn return_node(&self, stock: &mut Stock, node: Node) {
        let number = node.block();
        let slab = &mut stock.slabs.slabs[number as usize];
        let class = &mut stock.slabs.classes[usize::from(slab.class)];
        self.words(node)[0].store(Node::to_word(slab.returned.replace(node)), Release);
        slab.used -= 1;
        class.used -= 1;
        class.with_room.insert(number);
        if slab.used == 0 && self.arena.block(number).words.len() == BLOCK_WORDS {
            class.with_room.remove(number);
            class.capacity -= usize::from(slab.capacity);
            stock.give_back(number);
        }
    }
}

//! A store's memory, within its budget.
//!
//! Nearly all of it is blocks of one size, so whatever one use gives up can serve any other. Blocks
//! are handed out lowest first, which leaves runs of free ones whose pages the system can have back.
//! A part of the budget is kept for what is not such a block: directories, and the small first
//! blocks that keep a small limiter small.

use super::bit_set::BitSet;
use super::slabs::Slabs;
use super::writer::ShardMeta;
use crate::Nanos;
use crate::key::WIDTHS;
use crate::raw;
use crate::sync::{AtomicU64, BriefLock, Mutex, Relaxed};

pub(super) type Arena = raw::Arena<BriefLock<ShardMeta>, { WIDTHS.len() }>;
pub(super) type Block<'a> = raw::Block<'a, BriefLock<ShardMeta>>;

/// With its header a block is an odd number of cache lines, so that the heads of shards, which
/// every check reads, do not all compete for the same few places in the processor's caches.
pub(super) const BLOCK_WORDS: usize = if cfg!(ratecore_loom) { 64 } else { 1504 };

/// A chunk is a sixteenth of what the pool already has, up to this many blocks.
const MAX_CHUNK: usize = 32;

/// The pool's own lists take less than this for each block.
const BOOKKEEPING: usize = 40;

/// What a block costs at most.
pub(super) const BLOCK_COST: usize = Arena::chunk_bytes(1, BLOCK_WORDS) + BOOKKEEPING;

/// Who wants memory. Each leaves some blocks to those after it.
#[derive(Clone, Copy)]
pub(crate) enum Priority {
    /// A key that has no slot yet, or a long log, which can get coarser instead.
    Newcomer,
    /// A log that has no node yet. A flood has many, and they must not starve the logs before them.
    FirstNode,
    /// A log that would hold permits over a sixtieth of its period too long without it.
    ShortLog,
    /// A change to a key that cannot be made at all without it.
    Change,
}

pub(super) struct Pool {
    pub(super) arena: Arena,
    /// When the store should next be tidied. The pool brings it forward when memory is short.
    pub(super) tidy_at: AtomicU64,
    pub(super) stock: Mutex<Stock>,
}

pub(super) struct Stock {
    pub(super) budget: usize,
    /// The bytes taken from the allocator.
    spent: usize,
    /// The most blocks of the full size, and how many there are.
    max_blocks: usize,
    blocks: usize,
    /// No block's number is as high as this.
    pub(super) numbers: u32,
    /// How many blocks anyone may bring into use, because many of those in use hold idle keys.
    loan: usize,
    /// The small block that each key width began with.
    pub(super) first_blocks: [Option<u32>; WIDTHS.len()],
    free: BitSet,
    /// The free blocks that have not been discarded.
    resident: BitSet,
    /// The free blocks that have.
    discarded: BitSet,
    pub(super) slabs: Slabs,
}

impl Stock {
    pub(super) fn blocks_in_use(&self) -> usize {
        self.blocks - self.free.len()
    }

    /// How many blocks may be in use for `priority` to get another.
    pub(super) fn allowance(&self, priority: Priority) -> usize {
        let reserve = match priority {
            Priority::Newcomer => self.max_blocks / 16,
            Priority::FirstNode => self.max_blocks * 3 / 64,
            Priority::ShortLog => self.max_blocks / 32,
            Priority::Change => 0,
        };
        (self.max_blocks - reserve).max(self.loan)
    }

    /// Lets anyone reuse what is freed of `blocks`. Otherwise, after a flood that took the reserves
    /// too, newcomers would overflow until all of those had been won back.
    pub(super) fn lend(&mut self, blocks: usize) {
        self.loan = self.loan.max(blocks);
    }

    pub(super) fn end_loan(&mut self) {
        self.loan = 0;
    }

    /// From this many blocks on, idle keys get no grace, and logs may get coarser.
    pub(super) fn tight_at(&self) -> usize {
        self.max_blocks - self.max_blocks / 8
    }

    pub(super) fn is_over_budget(&self) -> bool {
        self.bytes() > self.budget
    }

    pub(super) fn is_tight(&self) -> bool {
        self.blocks_in_use() >= self.tight_at()
    }

    /// Whether half of what is kept for other things than blocks of the full size is left.
    pub(super) fn has_room_outside_blocks(&self) -> bool {
        self.bytes_outside_blocks() < (self.budget - self.max_blocks * BLOCK_COST) / 2
    }

    /// Whether use has gone on growing since memory became tight.
    pub(super) fn is_pressed(&self) -> bool {
        self.blocks_in_use() > self.tight_at() + self.max_blocks / 64
    }

    /// About the bytes that are not in blocks of the full size.
    pub(super) fn bytes_outside_blocks(&self) -> usize {
        self.spent.saturating_sub(self.blocks * BLOCK_COST)
    }

    /// The bytes taken from the allocator, less those given back to the system.
    pub(super) fn bytes(&self) -> usize {
        self.spent - self.discarded.len() * Arena::block_bytes(BLOCK_WORDS)
    }

    /// Blocks beyond a lower budget stay allocated, but are not used again once they are free.
    pub(super) fn set_budget(&mut self, budget: usize) {
        let kept = (budget / 16).max((budget / 2).min(32 << 10));
        (self.budget, self.max_blocks, self.loan) = (budget, (budget - kept) / BLOCK_COST, 0);
    }

    /// The bytes that the budget has left.
    fn unspent(&self) -> usize {
        let surplus = self.blocks.saturating_sub(self.max_blocks) * BLOCK_COST;
        self.budget.saturating_sub(self.spent.saturating_sub(surplus))
    }

    /// Calls `allocate` if the budget has `bytes` left, and charges them if that succeeds.
    pub(super) fn pay<T>(
        &mut self,
        bytes: usize,
        allocate: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        (bytes <= self.unspent()).then(allocate)?.inspect(|_| self.spent += bytes)
    }

    pub(super) fn repay(&mut self, bytes: usize) {
        self.spent -= bytes;
    }

    /// The block must no longer read as an open shard.
    pub(super) fn give_back(&mut self, number: u32) {
        self.free.insert(number);
        self.resident.insert(number);
    }
}

impl Pool {
    pub(super) fn new(budget: usize) -> Self {
        let mut stock = Stock {
            budget: 0,
            spent: Arena::EMPTY_BYTES,
            max_blocks: 0,
            blocks: 0,
            numbers: 1,
            loan: 0,
            first_blocks: [None; WIDTHS.len()],
            free: BitSet::default(),
            resident: BitSet::default(),
            discarded: BitSet::default(),
            slabs: Slabs::default(),
        };
        stock.set_budget(budget);
        // Under loom, checks never tidy by themselves. A model that needs a sweep asks for one.
        let tidy_at = AtomicU64::new(if cfg!(ratecore_loom) { Nanos::MAX } else { 0 });
        Self { arena: Arena::new(ShardMeta::for_block), tidy_at, stock: Mutex::new(stock) }
    }

    /// A block of [`BLOCK_WORDS`], whose words may have any value.
    pub(super) fn take_block(&self, stock: &mut Stock, priority: Priority) -> Option<u32> {
        if stock.is_tight() {
            self.tidy_at.store(0, Relaxed);
        }
        if stock.blocks_in_use() >= stock.allowance(priority) {
            return None;
        }
        let number = stock.free.lowest().or_else(|| self.grow(stock))?;
        for set in [&mut stock.free, &mut stock.resident, &mut stock.discarded] {
            set.remove(number);
        }
        self.arena.restore(number);
        Some(number)
    }

    /// A block of another size, which is never given back.
    pub(super) fn take_small_block(&self, stock: &mut Stock, words: usize) -> Option<u32> {
        let bytes = Arena::chunk_bytes(1, words) + BOOKKEEPING;
        let numbers = stock.pay(bytes, || self.arena.grow(1, words, ShardMeta::for_block))?;
        stock.numbers = numbers.end;
        self.arena.restore(numbers.start);
        Some(numbers.start)
    }

    /// The same, for the first shard of a key width.
    pub(super) fn take_first_block(
        &self,
        stock: &mut Stock,
        directory: usize,
        words: usize,
    ) -> Option<u32> {
        stock.first_blocks[directory] = self.take_small_block(stock, words);
        stock.first_blocks[directory]
    }

    /// Adds free blocks, and returns the first.
    fn grow(&self, stock: &mut Stock) -> Option<u32> {
        let affordable =
            stock.max_blocks.saturating_sub(stock.blocks).min(stock.unspent() / BLOCK_COST);
        let blocks = (stock.blocks / 16).clamp(1, MAX_CHUNK).min(affordable).max(1);
        let bytes = Arena::chunk_bytes(blocks, BLOCK_WORDS) + blocks * BOOKKEEPING;
        let grow = || self.arena.grow(blocks as u32, BLOCK_WORDS, ShardMeta::for_block);
        // A new chunk cannot be freed again, so everything that can fail is allocated before it.
        for set in [&mut stock.free, &mut stock.resident, &mut stock.discarded] {
            set.reserve(stock.numbers.checked_add(blocks as u32)?)?;
        }
        let numbers = stock.pay(bytes, grow)?;
        (stock.blocks, stock.numbers) = (stock.blocks + blocks, numbers.end);
        numbers.clone().for_each(|number| stock.free.insert(number));
        Some(numbers.start)
    }

    /// Lets `directory` tell hashes apart by `depth` bits.
    pub(super) fn deepen(&self, stock: &mut Stock, directory: usize, depth: u32) -> Option<()> {
        let bytes = self.arena.bytes_to_deepen(directory, depth);
        stock.pay(bytes, || self.arena.deepen(directory, depth))
    }

    /// Gives the system the pages of one run of free blocks. Returns how many blocks that added, or
    /// `None` if there was none to give.
    pub(super) fn discard_some(&self) -> Option<usize> {
        let stock = &mut *self.stock.lock();
        let number = stock.resident.highest().filter(|_| Arena::CAN_DISCARD)?;
        let before = stock.resident.len();
        for number in self.arena.discard(number, |number| stock.free.contains(number)) {
            stock.resident.remove(number);
            stock.discarded.insert(number);
        }
        Some(before - stock.resident.len())
    }
}

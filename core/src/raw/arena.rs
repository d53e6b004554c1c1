//! Numbered blocks of atomic words, and the directories that find them without a lock.
//!
//! An arena frees nothing until it is dropped, and a block is atomic words for all of its life. That
//! is why readers need no guard: whatever a block has since been used for, reading it is sound.

use alloc::alloc::{Layout, alloc_zeroed, dealloc, handle_alloc_error};
use alloc::vec::Vec;
use core::ops::Range;
use core::ptr::{self, NonNull};
use core::slice;
use core::sync::atomic::{self as constant, AtomicUsize};

use super::pages;
use crate::sync::{Acquire, AtomicPtr, AtomicU64, Mutex, Relaxed, Release};

/// The words at the start of every block that can be read without a bounds check.
pub(crate) const HEAD_WORDS: usize = 3;

const LINE: usize = 64;

/// The start of a block. Its words follow.
///
/// `len` and `meta` each have one value for good, or else zero while the block's pages are
/// discarded. They order nothing, so they do not come from the loom shim.
#[repr(C, align(64))]
struct BlockHeader<M> {
    head: [AtomicU64; HEAD_WORDS],
    len: AtomicUsize,
    meta: constant::AtomicPtr<M>,
}

/// A borrowed block.
pub(crate) struct Block<'a, M> {
    header: &'a BlockHeader<M>,
    /// Empty if the block's pages were discarded when it was borrowed.
    pub(crate) words: &'a [AtomicU64],
}

impl<M> Clone for Block<'_, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M> Copy for Block<'_, M> {}

impl<'a, M> Block<'a, M> {
    /// # Safety
    ///
    /// `start` must be the start of a block whose arena outlives `'a`.
    #[inline(always)]
    unsafe fn at(start: *const BlockHeader<M>) -> Self {
        // SAFETY: The chunk is alive and initialised, and `len` is never more than the block has.
        unsafe {
            let header = &*start;
            let words = slice::from_raw_parts(start.add(1).cast(), header.len.load(Relaxed));
            Self { header, words }
        }
    }

    #[inline(always)]
    pub(crate) fn head(self) -> &'a [AtomicU64; HEAD_WORDS] {
        &self.header.head
    }

    /// What the arena keeps beside the block, unless the block's pages are discarded.
    #[inline(always)]
    pub(crate) fn meta(self) -> Option<&'a M> {
        // SAFETY: It is null or points into the chunk's `metas`, which live as long as the block.
        unsafe { self.header.meta.load(Relaxed).as_ref() }
    }

    #[inline(always)]
    pub(crate) fn is(self, other: Self) -> bool {
        ptr::eq(self.header, other.header)
    }
}

/// Blocks of one size with consecutive numbers, in one allocation.
struct Chunk<M> {
    allocation: NonNull<u8>,
    layout: Layout,
    first_number: u32,
    words: usize,
    /// One for each block. It is never pushed to, so they do not move.
    metas: Vec<M>,
}

// SAFETY: A chunk owns its allocation as a `Box` would, and that holds only atomics.
unsafe impl<M: Send> Send for Chunk<M> {}

impl<M> Chunk<M> {
    const fn stride(words: usize) -> usize {
        (size_of::<BlockHeader<M>>() + words * size_of::<AtomicU64>()).next_multiple_of(LINE)
    }

    fn new(numbers: Range<u32>, words: usize, meta: impl FnMut(u32) -> M) -> Option<Self> {
        let mut metas = Vec::new();
        metas.try_reserve_exact(numbers.len()).ok()?;
        metas.extend(numbers.clone().map(meta));
        // Asking for the alignment would make the allocator write the zeros, and so touch each page.
        // The models' allocator knows a chunk by its alignment.
        let align = if cfg!(ratecore_loom) { LINE } else { 1 };
        let layout =
            Layout::from_size_align(numbers.len() * Self::stride(words) + LINE, align).ok()?;
        // SAFETY: The layout is not empty.
        let allocation = NonNull::new(unsafe { alloc_zeroed(layout) })?;
        let chunk = Self { allocation, layout, first_number: numbers.start, words, metas };
        // Zeros are valid atomics, except for loom's.
        #[cfg(ratecore_loom)]
        for start in numbers.map(|number| chunk.start(number)) {
            // SAFETY: Each place is within the block, aligned, and not yet shared.
            unsafe {
                (&raw mut (*start).head).write(core::array::from_fn(|_| AtomicU64::new(0)));
                (0..words).for_each(|at| start.add(1).cast::<AtomicU64>().add(at).write(0.into()));
            }
        }
        Some(chunk)
    }

    fn numbers(&self) -> Range<u32> {
        self.first_number..self.first_number + self.metas.len() as u32
    }

    /// Where a block starts. The number after the last gives where that one ends.
    fn start(&self, number: u32) -> *mut BlockHeader<M> {
        let first = self.allocation.as_ptr().map_addr(|address| address.next_multiple_of(LINE));
        let index = (number.saturating_sub(self.first_number) as usize).min(self.metas.len());
        first.wrapping_add(index * Self::stride(self.words)).cast()
    }
}

impl<M> Drop for Chunk<M> {
    fn drop(&mut self) {
        // SAFETY: The allocation is this chunk's, with this layout, and nothing borrows it now.
        unsafe { dealloc(self.allocation.as_ptr(), self.layout) };
    }
}

type DirectoryEntry<M> = AtomicPtr<BlockHeader<M>>;

/// Finds a block by the low bits of a number.
///
/// It points to one of its [`Levels`]. Level `n` is a mask of `n` bits, and then an entry for each
/// value of those bits. Every entry of every level is the start of a block.
struct Directory<M>(AtomicPtr<DirectoryEntry<M>>);

struct Levels<M> {
    /// None of these is ever resized or dropped before the arena.
    levels: Vec<Vec<DirectoryEntry<M>>>,
    current: usize,
}

impl<M> Directory<M> {
    #[inline(always)]
    fn get(&self, bits: usize) -> *const BlockHeader<M> {
        // Acquire pairs with the Release in `Levels::switch_to`, which publishes the entries.
        let level = self.0.load(Acquire);
        // SAFETY: The level lives as long as the index, and its mask keeps `bits` within it.
        unsafe {
            let mask = (*level).load(Relaxed).addr();
            // Acquire pairs with the Release in `Levels::set`, which publishes the block's contents.
            (*level.add(1 + (bits & mask))).load(Acquire)
        }
    }
}

impl<M> Levels<M> {
    const fn bytes(depth: usize) -> usize {
        size_of::<DirectoryEntry<M>>() * (1 + (1 << depth)) + size_of::<Vec<DirectoryEntry<M>>>()
    }

    /// Adds the next level, with every entry at `block`.
    fn add(&mut self, block: *mut BlockHeader<M>) -> Option<()> {
        let (len, mut level) = (1_usize.checked_shl(self.levels.len() as u32)?, Vec::new());
        level.try_reserve_exact(1 + len).ok()?;
        self.levels.try_reserve_exact(1).ok()?;
        level.push(AtomicPtr::new(ptr::without_provenance_mut(len - 1)));
        level.extend((0..len).map(|_| AtomicPtr::new(block)));
        self.levels.push(level);
        Some(())
    }

    fn entries(&self, depth: usize) -> &[DirectoryEntry<M>] {
        &self.levels[depth][1..]
    }

    fn switch_to(&mut self, depth: usize, index: &Directory<M>) {
        let sources = self.entries(self.current).iter().cycle();
        for (entry, source) in self.entries(depth).iter().zip(sources) {
            // Release, as a reader from when this level was last in use may still be on it.
            entry.store(source.load(Relaxed), Release);
        }
        self.current = depth;
        index.0.store(self.levels[depth].as_ptr().cast_mut(), Release);
    }

    /// Sends every number that shares `depth` low bits with `bits` to `block`. Returns how many
    /// entries that took.
    fn set(
        &mut self,
        index: &Directory<M>,
        bits: usize,
        depth: usize,
        block: *mut BlockHeader<M>,
    ) -> usize {
        if depth > self.current {
            self.switch_to(depth, index);
        }
        let entries = self.entries(self.current).iter();
        let entries = entries.skip(bits & ((1 << depth) - 1)).step_by(1 << depth);
        entries.map(|entry| entry.store(block, Release)).count()
    }
}

/// Blocks that each have an `M` beside them, and `N` directories from hashes to blocks.
///
/// Block zero has no words, and every directory starts by sending all hashes there.
pub(crate) struct Arena<M, const N: usize> {
    directories: [Directory<M>; N],
    by_number: Directory<M>,
    owned: Mutex<Owned<M, N>>,
    /// Readers share an `M` between threads, which the mutex alone would not require.
    metas: core::marker::PhantomData<M>,
}

struct Owned<M, const N: usize> {
    chunks: Vec<Chunk<M>>,
    directories: [Levels<M>; N],
    by_number: Levels<M>,
}

impl<M, const N: usize> Owned<M, N> {
    fn chunk(&self, number: u32) -> Option<&Chunk<M>> {
        self.chunks.get(self.chunks.partition_point(|chunk| chunk.numbers().end <= number))
    }
}

impl<M, const N: usize> Arena<M, N> {
    /// Whether [`discard`](Self::discard) does anything on this platform.
    pub(crate) const CAN_DISCARD: bool = pages::CAN_DISCARD;

    /// The most heap that a new arena takes.
    pub(crate) const EMPTY_BYTES: usize =
        Self::chunk_bytes(1, 0) + 2 * size_of::<Chunk<M>>() + (N + 1) * Levels::<M>::bytes(0);

    /// The most heap that a chunk takes, with its share of the indexes of blocks and chunks.
    pub(crate) const fn chunk_bytes(blocks: usize, words: usize) -> usize {
        let each = Chunk::<M>::stride(words) + size_of::<M>() + 4 * size_of::<DirectoryEntry<M>>();
        blocks * each + LINE + 3 * size_of::<Chunk<M>>()
    }

    /// The part of that which [`discard`](Self::discard) can give back, for each block.
    pub(crate) const fn block_bytes(words: usize) -> usize {
        Chunk::<M>::stride(words)
    }

    pub(crate) fn new(meta: impl FnMut(u32) -> M) -> Self {
        let no_room = || -> ! { handle_alloc_error(Layout::new::<BlockHeader<M>>()) };
        let chunk = Chunk::new(0..1, 0, meta).unwrap_or_else(|| no_room());
        let levels = || {
            let mut levels = Levels { levels: Vec::new(), current: 0 };
            levels.add(chunk.start(0)).unwrap_or_else(|| no_room());
            levels
        };
        let index =
            |levels: &Levels<M>| Directory(AtomicPtr::new(levels.levels[0].as_ptr().cast_mut()));
        let (directories, by_number) = (core::array::from_fn(|_| levels()), levels());
        let arena = Self {
            directories: directories.each_ref().map(index),
            by_number: index(&by_number),
            owned: Mutex::new(Owned { chunks: alloc::vec![chunk], directories, by_number }),
            metas: core::marker::PhantomData,
        };
        arena.restore(0);
        arena
    }

    /// The block that `directory` has for `hash`, or had a moment ago.
    #[inline(always)]
    pub(crate) fn route(&self, directory: usize, hash: u64) -> Block<'_, M> {
        // SAFETY: Every entry is the start of one of this arena's blocks.
        unsafe { Block::at(self.directories[directory].get(hash as usize)) }
    }

    /// A number that no block has gives some other block.
    #[inline(always)]
    pub(crate) fn block(&self, number: u32) -> Block<'_, M> {
        // SAFETY: Every entry is the start of one of this arena's blocks.
        unsafe { Block::at(self.by_number.get(number as usize)) }
    }

    /// Adds blocks of zeros, each of which must be [restored](Self::restore) before use. Returns
    /// their numbers, or `None` if the allocator has no room.
    pub(crate) fn grow(
        &self,
        blocks: u32,
        words: usize,
        meta: impl FnMut(u32) -> M,
    ) -> Option<Range<u32>> {
        let Owned { chunks, by_number, .. } = &mut *self.owned.lock();
        let first = chunks.last()?.numbers().end;
        let numbers = first..first.checked_add(blocks)?;
        let depth = numbers.end.checked_next_power_of_two()?.ilog2() as usize;
        while by_number.levels.len() <= depth {
            by_number.add(chunks[0].start(0))?;
        }
        // Doubling would be a good part of a small arena.
        if chunks.len() < 8 { chunks.try_reserve_exact(1) } else { chunks.try_reserve(1) }.ok()?;
        let chunk = Chunk::new(numbers.clone(), words, meta)?;
        for number in numbers.clone() {
            by_number.set(&self.by_number, number as usize, depth, chunk.start(number));
        }
        chunks.push(chunk);
        Some(numbers)
    }

    /// Readies a block that is new or was discarded.
    pub(crate) fn restore(&self, number: u32) {
        if let Some(chunk) = self.owned.lock().chunk(number) {
            let meta = chunk.metas.as_ptr().wrapping_add((number - chunk.first_number) as usize);
            // SAFETY: The chunk holds this number, so that is the start of a live block.
            let header = unsafe { &*chunk.start(number) };
            header.len.store(chunk.words, Relaxed);
            header.meta.store(meta.cast_mut(), Relaxed);
        }
    }

    /// Gives the system the pages of the longest run of blocks around `number` that are all
    /// `is_free`, and returns the run. Any of their words may become zero.
    pub(crate) fn discard(&self, number: u32, is_free: impl Fn(u32) -> bool) -> Range<u32> {
        let owned = self.owned.lock();
        let Some(chunk) = owned.chunk(number) else { return number..number };
        let Range { start, end } = chunk.numbers();
        let start = (start..number).rfind(|&it| !is_free(it)).map_or(start, |used| used + 1);
        let end = (number..end).find(|&it| !is_free(it)).unwrap_or(end);
        // SAFETY: These are whole blocks of one chunk, and a header of zeros is an empty block.
        unsafe { pages::discard(chunk.start(start).cast()..chunk.start(end).cast()) };
        start..end
    }

    /// The bytes that `directory` must allocate to tell hashes apart by `depth` bits, if it does
    /// so by one fewer.
    pub(crate) fn bytes_to_deepen(&self, directory: usize, depth: u32) -> usize {
        let has_level = self.owned.lock().directories[directory].levels.len() > depth as usize;
        if has_level { 0 } else { Levels::<M>::bytes(depth as usize) }
    }

    /// Allocates those bytes. Returns `None` if the allocator has no room.
    pub(crate) fn deepen(&self, directory: usize, depth: u32) -> Option<()> {
        let Owned { chunks, directories, .. } = &mut *self.owned.lock();
        while directories[directory].levels.len() <= depth as usize {
            directories[directory].add(chunks[0].start(0))?;
        }
        Some(())
    }

    /// Sends every hash that shares `depth` low bits with `hash` to block `number`. The directory
    /// must have been [deepened](Self::deepen) that far. Returns how many entries it wrote.
    pub(crate) fn publish(&self, directory: usize, hash: u64, depth: u32, number: u32) -> usize {
        let (index, block) = (&self.directories[directory], self.by_number.get(number as usize));
        let levels = &mut self.owned.lock().directories[directory];
        levels.set(index, hash as usize, depth as usize, block.cast_mut())
    }

    /// Goes back to the smallest level that tells the directory's blocks apart. Returns how many
    /// entries it may have read.
    pub(crate) fn flatten(&self, directory: usize) -> usize {
        let levels = &mut self.owned.lock().directories[directory];
        let entries = levels.entries(levels.current);
        let read = entries.len();
        let repeats = |depth: &usize| {
            let (low, high) = entries[..2 << depth].split_at(1 << depth);
            low.iter().zip(high).all(|(low, high)| low.load(Relaxed) == high.load(Relaxed))
        };
        if let Some(depth) = (0..levels.current).rev().take_while(repeats).last() {
            levels.switch_to(depth, &self.directories[directory]);
        }
        read
    }
}

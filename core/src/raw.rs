//! All of the crate's unsafe code: blocks behind thin pointers, the directory that owns them, and
//! a few processor instructions.
//!
//! A directory frees nothing until it is dropped. That one rule is why readers need no guard.

mod processor;

use alloc::alloc::{Layout, alloc, dealloc, handle_alloc_error};
use core::marker::PhantomData;
use core::ptr::NonNull;
use core::{mem, slice};

use crossbeam_utils::CachePadded;

pub(crate) use self::processor::*;
use crate::sync::{Acquire, AtomicPtr, AtomicU64, Mutex, Relaxed, Release};

/// The start of an allocation. `len` items follow it.
#[repr(C)]
struct Prefix<H, T> {
    padded: CachePadded<Fields<H, T>>,
    items: [T; 0],
}

#[repr(C)]
struct Fields<H, T> {
    len: usize,
    head: H,
    /// The block that its owner took before this one.
    older: Option<Block<H, T>>,
}

/// A head and a run of items in one allocation, so that reaching both takes one pointer.
pub(crate) struct Block<H, T = AtomicU64>(NonNull<Prefix<H, T>>, PhantomData<(H, T)>);

// SAFETY: A block owns its head and items as a `Box` would.
unsafe impl<H: Send, T: Send> Send for Block<H, T> {}

/// A borrowed block.
pub(crate) struct Parts<'a, H, T = AtomicU64> {
    pub(crate) head: &'a H,
    pub(crate) items: &'a [T],
}

impl<H, T> Block<H, T> {
    /// The bytes that a block of `len` items takes.
    pub(crate) const fn size(len: usize) -> usize {
        size_of::<Prefix<H, T>>().saturating_add(len.saturating_mul(size_of::<T>()))
    }

    fn layout(len: usize) -> Option<Layout> {
        Layout::from_size_align(Self::size(len), align_of::<Prefix<H, T>>()).ok()
    }

    /// Returns `None` if the allocator has no room.
    pub(crate) fn new(head: H, len: usize, mut item: impl FnMut(usize) -> T) -> Option<Self> {
        // SAFETY: The layout is not empty: it holds `len`.
        let start = NonNull::new(unsafe { alloc(Self::layout(len)?) })?.cast::<Prefix<H, T>>();
        let padded = CachePadded::new(Fields { len, head, older: None });
        // SAFETY: The allocation is aligned for a prefix, and has room for it and `len` items.
        // `items` aligns the prefix's end for them.
        unsafe {
            start.write(Prefix { padded, items: [] });
            for index in 0..len {
                start.add(1).cast::<T>().add(index).write(item(index));
            }
        }
        Some(Self(start, PhantomData))
    }

    pub(crate) fn parts(&self) -> Parts<'_, H, T> {
        // SAFETY: The block is borrowed for as long as the parts are.
        unsafe { Self::borrow(self.0.as_ptr()) }
    }

    /// # Safety
    ///
    /// `start` must come from a block that outlives `'a`, and that is not given to
    /// [`push`](Self::push) meanwhile.
    #[inline(always)]
    unsafe fn borrow<'a>(start: *const Prefix<H, T>) -> Parts<'a, H, T> {
        // SAFETY: `new` initialised all of it, and the caller vouches that it is alive and shared.
        unsafe {
            let fields = &*(*start).padded;
            let items = slice::from_raw_parts(start.add(1).cast(), fields.len);
            Parts { head: &fields.head, items }
        }
    }

    /// Makes `newer` the first block of the chain that starts at `self`. Nothing moves or is freed.
    fn push(&mut self, newer: Self) {
        let older = mem::replace(self, newer);
        // SAFETY: `newer` was passed by value, so nothing else refers to it yet.
        unsafe { self.0.as_mut() }.padded.older = Some(older);
    }
}

impl<H, T> Drop for Block<H, T> {
    fn drop(&mut self) {
        // SAFETY: This block owns the allocation and the chain behind it, and nothing borrows them.
        // The layout is the one that `new` used.
        unsafe {
            // A loop, since recursion through a long chain would overflow the stack.
            let mut older = self.0.as_mut().padded.older.take();
            while let Some(mut block) = older {
                older = block.0.as_mut().padded.older.take();
            }
            let len = self.0.as_ref().padded.len;
            NonNull::slice_from_raw_parts(self.0.add(1).cast::<T>(), len).drop_in_place();
            self.0.drop_in_place();
            dealloc(self.0.as_ptr().cast(), Self::layout(len).unwrap_unchecked());
        }
    }
}

type Entry<H> = AtomicPtr<Prefix<H, AtomicU64>>;
/// A power of two of entries.
type Index<H> = Block<(), Entry<H>>;

/// Finds a block by the low bits of a hash, without a lock.
pub(crate) struct Directory<H> {
    /// The newest of `owned.indexes`. Every entry of every index points into `owned.blocks`.
    index: AtomicPtr<Prefix<(), Entry<H>>>,
    owned: Mutex<Owned<H>>,
    /// `get` shares heads between threads, which the mutex alone would not require.
    heads: PhantomData<H>,
}

struct Owned<H> {
    indexes: Index<H>,
    blocks: Block<H>,
}

impl<H> Directory<H> {
    /// The bytes that a new directory takes.
    pub(crate) const fn size(words: usize) -> usize {
        Index::<H>::size(1) + Block::<H>::size(words)
    }

    /// A directory with one block of zeroed `words` for all hashes.
    pub(crate) fn new(head: H, words: usize) -> Self {
        let owned = Block::new(head, words, |_| AtomicU64::new(0)).and_then(|blocks| {
            let indexes = Index::new((), 1, |_| AtomicPtr::new(blocks.0.as_ptr()))?;
            Some(Owned { indexes, blocks })
        });
        let owned = owned.unwrap_or_else(|| handle_alloc_error(Layout::new::<H>()));
        let index = AtomicPtr::new(owned.indexes.0.as_ptr());
        Self { index, owned: Mutex::new(owned), heads: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn get(&self, hash: u64) -> Parts<'_, H> {
        // SAFETY: Both pointers lead into `owned`, which only grows while `self` is borrowed, and
        // were stored after `push`. An index is never empty, so the masked hash is within it.
        unsafe {
            // Acquire pairs with the Release in `deepen`, which publishes the index's entries.
            let entries = Index::borrow(self.index.load(Acquire)).items;
            let entry = entries.get_unchecked(hash as usize & (entries.len() - 1));
            // Acquire pairs with the Release in `publish`, which publishes the block's contents.
            Block::borrow(entry.load(Acquire))
        }
    }

    /// Makes the directory tell hashes apart by `depth` bits. If that takes a larger index, `pay`
    /// is given its size and a function that builds it.
    pub(crate) fn deepen(
        &self,
        depth: u32,
        pay: impl FnOnce(usize, &mut dyn FnMut() -> Option<()>) -> Option<()>,
    ) -> Option<()> {
        let len = 1_usize.checked_shl(depth)?;
        let indexes = &mut self.owned.lock().indexes;
        if len <= indexes.parts().items.len() {
            return Some(());
        }
        pay(Index::<H>::size(len), &mut || {
            let old = indexes.parts().items;
            // Relaxed: entries change only under the lock that is held here.
            let copy = |at: usize| AtomicPtr::new(old[at & (old.len() - 1)].load(Relaxed));
            indexes.push(Index::new((), len, copy)?);
            self.index.store(indexes.0.as_ptr(), Release);
            Some(())
        })
    }

    /// Sends every hash that shares `depth` low bits with `hash` to `block`.
    pub(crate) fn publish(&self, block: Block<H>, hash: u64, depth: u32) {
        let mut owned = self.owned.lock();
        owned.blocks.push(block);
        let step = 1 << depth;
        let entries = owned.indexes.parts().items;
        for entry in entries.iter().skip(hash as usize & (step - 1)).step_by(step) {
            entry.store(owned.blocks.0.as_ptr(), Release);
        }
    }
}

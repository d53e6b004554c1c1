//! A global allocator that counts the bytes each thread holds.
//!
//! Timed runs share it, so it must not tax whichever contender allocates most. Hence a plain
//! thread-local count instead of atomics, and every method forwarded: the default `realloc` and
//! `alloc_zeroed` copy and clear memory that the system allocator would only remap.

#![expect(unsafe_code, reason = "`GlobalAlloc` is an unsafe trait")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

thread_local! {
    static HELD: Cell<isize> = const { Cell::new(0) };
}

/// The bytes this thread has requested, less those it has freed.
pub(crate) fn held_bytes() -> isize {
    HELD.get()
}

fn count(freed: usize, requested: usize) {
    let change = requested.wrapping_sub(freed).cast_signed();
    HELD.set(HELD.get().wrapping_add(change));
}

struct Counting;

// SAFETY: every call goes to `System` unchanged. `HELD` has a constant initialiser and no
// destructor, so counting neither allocates nor panics.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(0, layout.size());
        // SAFETY: the caller upholds the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(0, layout.size());
        // SAFETY: the caller upholds the same contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        count(layout.size(), new_size);
        // SAFETY: the caller upholds the same contract, and `block` came from `System`.
        unsafe { System.realloc(block, layout, new_size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(layout.size(), 0);
        // SAFETY: the caller upholds the same contract, and `block` came from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[test]
    fn follows_a_block_as_it_grows_and_is_freed() {
        let before = held_bytes();
        let mut block = black_box(vec![0_u8; 100]);
        assert_eq!(held_bytes() - before, 100);
        block.reserve_exact(900);
        assert_eq!(held_bytes() - before, 1000);
        drop(black_box(block));
        assert_eq!(held_bytes(), before);
    }
}

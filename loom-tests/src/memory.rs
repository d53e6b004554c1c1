//! An allocator that refuses new blocks on demand. Filling even the least budget would take a
//! hundred keys in every schedule.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr;

/// Blocks are aligned to cache lines. loom's own allocations, which must not
/// fail, are not.
const CACHE_LINE: usize = 64;

thread_local! {
    /// All threads of a model share one system thread, so this covers one test and no other.
    static IS_REFUSING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `action` while no table can grow.
pub fn without_memory<T>(action: impl FnOnce() -> T) -> T {
    IS_REFUSING.set(true);
    let result = action();
    IS_REFUSING.set(false);
    result
}

struct Refusing;

#[global_allocator]
static ALLOCATOR: Refusing = Refusing;

// SAFETY: Every block comes from `System` and goes back to it, and any allocation may fail.
unsafe impl GlobalAlloc for Refusing {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() >= CACHE_LINE && IS_REFUSING.get() {
            return ptr::null_mut();
        }
        // SAFETY: The caller vouches for the layout.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: The caller vouches that `alloc` gave out this block, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

//! Giving pages back to the operating system, while their addresses stay readable.

use core::ops::Range;

/// Whether [`discard`] does anything here.
pub(super) const CAN_DISCARD: bool = system::IS_SUPPORTED && !cfg!(ratecore_loom);

/// Lets the system take the whole pages within `bytes`. Until it is next written, each of their
/// bytes reads as it did or as zero.
///
/// # Safety
///
/// `bytes` must lie in one live allocation, and hold only atomics for which zero is a valid value.
pub(super) unsafe fn discard(bytes: Range<*mut u8>) {
    let page = system::page_size();
    let start = bytes.start.map_addr(|address| address.next_multiple_of(page));
    let len = (bytes.end.addr() / page * page).saturating_sub(start.addr());
    if CAN_DISCARD && len != 0 {
        // SAFETY: The pages are within `bytes`, for which the caller vouches.
        unsafe { system::discard(start, len) };
    }
}

#[cfg(all(feature = "std", any(target_os = "linux", target_os = "android", target_os = "macos")))]
mod system {
    pub(super) const IS_SUPPORTED: bool = true;

    pub(super) fn page_size() -> usize {
        // SAFETY: It only reads a setting.
        usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).unwrap_or(1 << 16)
    }

    pub(super) unsafe fn discard(start: *mut u8, len: usize) {
        // Linux's `MADV_FREE` would leave the pages counted as resident until memory is short.
        let advice = if cfg!(target_os = "macos") { libc::MADV_FREE } else { libc::MADV_DONTNEED };
        // SAFETY: The caller vouches for the pages. If the call fails, they stay as they are.
        unsafe { libc::madvise(start.cast(), len, advice) };
    }
}

#[cfg(all(feature = "std", windows))]
mod system {
    pub(super) const IS_SUPPORTED: bool = true;

    pub(super) fn page_size() -> usize {
        4096
    }

    pub(super) unsafe fn discard(start: *mut u8, len: usize) {
        const MEM_RESET: u32 = 0x8_0000;
        const PAGE_READWRITE: u32 = 4;
        #[link(name = "kernel32")]
        unsafe extern "system" {
            fn VirtualAlloc(start: *mut u8, len: usize, kind: u32, protection: u32) -> *mut u8;
        }
        // SAFETY: The caller vouches for the pages, and resetting leaves them committed.
        unsafe { VirtualAlloc(start, len, MEM_RESET, PAGE_READWRITE) };
    }
}

#[cfg(not(all(
    feature = "std",
    any(target_os = "linux", target_os = "android", target_os = "macos", windows)
)))]
mod system {
    pub(super) const IS_SUPPORTED: bool = false;

    pub(super) fn page_size() -> usize {
        1
    }

    pub(super) unsafe fn discard(_: *mut u8, _: usize) {}
}

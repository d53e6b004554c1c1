//! Processor instructions that have no safe form.

#[cfg(all(feature = "std", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) use self::counter::{finish_loads, has_invariant_counter, read_counter};

/// Starts fetching `items[index]`. Any index will do.
#[inline(always)]
pub(crate) fn prefetch<T>(items: &[T], index: usize) {
    let address = items.as_ptr().wrapping_add(index);
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    // SAFETY: The target has the instruction, and it neither faults nor reads.
    unsafe {
        use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    let _ = address;
}

#[cfg(all(feature = "std", target_arch = "x86_64"))]
mod counter {
    use core::arch::x86_64::{__cpuid, _mm_lfence, _rdtsc};

    #[inline(always)]
    pub(crate) fn read_counter() -> u64 {
        // SAFETY: Every x86-64 processor has the instruction, and it touches no memory.
        unsafe { _rdtsc() }
    }

    /// Holds back a following counter read until earlier loads are done.
    #[inline]
    pub(crate) fn finish_loads() {
        // SAFETY: Every x86-64 processor has the instruction, and it only orders others.
        unsafe { _mm_lfence() }
    }

    /// Whether the processor says that its counter keeps one pace in every power state.
    #[allow(unused_unsafe, reason = "`__cpuid` is safe in newer Rust than `rust-version`")]
    pub(crate) fn has_invariant_counter() -> bool {
        const POWER_MANAGEMENT: u32 = 0x8000_0007;
        // SAFETY: Every x86-64 processor has the instruction, and it touches no memory.
        let leaf = |number| unsafe { __cpuid(number) };
        leaf(0x8000_0000).eax >= POWER_MANAGEMENT && leaf(POWER_MANAGEMENT).edx & 1 << 8 != 0
    }
}

#[cfg(all(feature = "std", target_arch = "aarch64"))]
mod counter {
    use core::arch::asm;

    #[inline(always)]
    pub(crate) fn read_counter() -> u64 {
        let count;
        // SAFETY: It only copies a register. The clock calls it where the system allows that.
        unsafe { asm!("mrs {}, cntvct_el0", out(reg) count, options(nostack, preserves_flags)) };
        count
    }

    /// Holds back a following counter read until earlier loads are done.
    #[inline]
    pub(crate) fn finish_loads() {
        // SAFETY: Both instructions only order others.
        unsafe { asm!("dsb ishld", "isb", options(nostack, preserves_flags)) };
    }

    /// The architecture requires it.
    pub(crate) fn has_invariant_counter() -> bool {
        true
    }
}

//! Masks.

#[inline(always)]
pub(crate) fn low_bits(count: u32) -> u64 {
    (1 << count) - 1
}

//! An algorithm as plain words, for a store that must publish one through atomics.

/// Enough for the largest engine and a tag.
pub const WORDS: usize = 14;

pub(crate) type GridWords = [u64; 9];
pub(crate) type EngineWords = (GridWords, [u64; 4]);

#[inline(always)]
pub(crate) fn join(tag: u64, (grid, own): EngineWords) -> [u64; WORDS] {
    let mut words = [tag; WORDS];
    words[1..10].copy_from_slice(&grid);
    words[10..].copy_from_slice(&own);
    words
}

#[inline(always)]
pub(crate) fn split([tag, grid @ .., a, b, c, d]: [u64; WORDS]) -> (u64, EngineWords) {
    (tag, (grid, [a, b, c, d]))
}

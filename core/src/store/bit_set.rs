//! A set of block numbers that finds its lowest quickly.

use alloc::vec::Vec;

#[derive(Default)]
pub(super) struct BitSet {
    words: Vec<u64>,
    /// No earlier word has a bit set.
    first_used: usize,
    len: usize,
}

impl BitSet {
    /// Makes room for the numbers below `end`. Returns `None` if the allocator has none.
    pub(super) fn reserve(&mut self, end: u32) -> Option<()> {
        let words = self.words.len().max((end as usize).div_ceil(64));
        self.words.try_reserve(words - self.words.len()).ok()?;
        self.words.resize(words, 0);
        Some(())
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn contains(&self, number: u32) -> bool {
        self.words.get(number as usize / 64).is_some_and(|word| word >> (number % 64) & 1 != 0)
    }

    /// There must be [room](Self::reserve) for it.
    pub(super) fn insert(&mut self, number: u32) {
        self.len += usize::from(!self.contains(number));
        self.words[number as usize / 64] |= 1 << (number % 64);
        self.first_used = self.first_used.min(number as usize / 64);
    }

    pub(super) fn remove(&mut self, number: u32) {
        if self.contains(number) {
            self.words[number as usize / 64] &= !(1 << (number % 64));
            self.len -= 1;
        }
    }

    pub(super) fn lowest(&mut self) -> Option<u32> {
        let rest = self.words.get(self.first_used..).filter(|_| self.len != 0)?;
        self.first_used += rest.iter().position(|&word| word != 0)?;
        Some(self.first_used as u32 * 64 + self.words[self.first_used].trailing_zeros())
    }

    pub(super) fn highest(&self) -> Option<u32> {
        let index = self.words.iter().rposition(|&word| word != 0)?;
        Some(index as u32 * 64 + self.words[index].ilog2())
    }
}

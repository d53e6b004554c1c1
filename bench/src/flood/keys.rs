//! Keys that never repeat, made a batch at a time so that making them is not timed.

use std::slice::ChunksExact;

const BATCH_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Keys {
    issued: u32,
    buffer: Vec<u8>,
}

impl Keys {
    /// Up to `most` new keys of `len` bytes, and at least one.
    pub(super) fn batch(&mut self, len: usize, most: u32) -> ChunksExact<'_, u8> {
        let count = (BATCH_BYTES / len).min(most as usize).max(1);
        self.buffer.clear();
        self.buffer.resize(count * len, 0);
        for key in self.buffer.chunks_exact_mut(len) {
            key[..4].copy_from_slice(&self.issued.to_le_bytes());
            self.issued += 1;
        }
        self.buffer.chunks_exact(len)
    }

    pub(super) fn one(&mut self, len: usize) -> Vec<u8> {
        self.batch(len, 1).flatten().copied().collect()
    }
}

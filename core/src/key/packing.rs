//! From a key's bytes to the words that a slot stores.
//!
//! Bytes take the narrowest of [`WIDTHS`] that leaves one byte spare, and the top byte of the last
//! word holds their length. Words overlap rather than being padded, so packing is a few loads.

use core::hash::Hasher;

use siphasher::sip128::{Hasher128, SipHasher13};

use super::{Encoder, Key};

/// The sizes of a stored key, in words.
pub(crate) const WIDTHS: [usize; 7] = [1, 2, 3, 5, 7, 10, MAX_WIDTH];
pub(crate) const MAX_WIDTH: usize = 15;
const MAX_LEN: usize = MAX_WIDTH * 8 - 1;

/// Takes a packed key. The width is a constant, so each one gets straight-line code.
pub trait Visitor {
    type Output;

    fn visit<const WIDTH: usize>(self, key: [u64; WIDTH]) -> Self::Output;
}

/// A packed key of any width, for what is not on a hot path.
#[derive(Clone, Copy, Default)]
pub(crate) struct Packed {
    words: [u64; MAX_WIDTH],
    width: usize,
}

impl Packed {
    pub(crate) fn new(key: &(impl Key + ?Sized), digest_key: &DigestKey) -> Self {
        key.pack(digest_key, Self::default())
    }

    pub(crate) fn words(&self) -> &[u64] {
        &self.words[..self.width]
    }
}

impl Visitor for Packed {
    type Output = Self;

    #[inline(always)]
    fn visit<const WIDTH: usize>(mut self, key: [u64; WIDTH]) -> Self {
        self.words[..WIDTH].copy_from_slice(&key);
        Self { width: WIDTH, ..self }
    }
}

/// The secret behind the digests of long keys.
pub struct DigestKey(pub(crate) [u64; 2]);

impl DigestKey {
    fn hasher(&self) -> SipHasher13 {
        SipHasher13::new_with_keys(self.0[0], self.0[1])
    }

    #[inline(never)]
    fn digest(&self, bytes: &[u8]) -> [u64; 3] {
        let mut hasher = self.hasher();
        hasher.write(bytes);
        finish(&hasher)
    }
}

/// The last word claims a length that no packed key has.
fn finish(hasher: &SipHasher13) -> [u64; 3] {
    let digest = hasher.finish128();
    [digest.h1, digest.h2, u64::MAX]
}

#[inline(always)]
pub(super) fn bytes<V: Visitor>(bytes: &[u8], digest_key: &DigestKey, visitor: V) -> V::Output {
    let three_words = match bytes.len() {
        0..8 => return visitor.visit([short(bytes)]),
        8..16 => return visitor.visit(words::<2>(bytes)),
        16..24 => words::<3>(bytes),
        24..40 => return visitor.visit(words::<5>(bytes)),
        40..56 => return visitor.visit(words::<7>(bytes)),
        56..80 => return visitor.visit(words::<10>(bytes)),
        80..=MAX_LEN => return visitor.visit(words::<MAX_WIDTH>(bytes)),
        _ => digest_key.digest(bytes),
    };
    visitor.visit(three_words)
}

#[inline(always)]
fn short(bytes: &[u8]) -> u64 {
    let len = bytes.len();
    let content = match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(&first), Some(&last)) => {
            let [first, last] = [first, last].map(|half| u64::from(u32::from_le_bytes(half)));
            first | (last >> 8) << 32
        }
        _ => bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    content | (len as u64) << 56
}

/// Packs at least 8 bytes, and fewer than `8 * WIDTH`.
#[inline(always)]
fn words<const WIDTH: usize>(bytes: &[u8]) -> [u64; WIDTH] {
    let load = |at: usize| bytes[at..].first_chunk().map_or(0, |&word| u64::from_le_bytes(word));
    let last = bytes.len() - 8;
    let mut words = [load(last) >> 8 | (bytes.len() as u64) << 56; WIDTH];
    for (index, word) in words[..WIDTH - 1].iter_mut().enumerate() {
        *word = load(last.min(8 * index));
    }
    words
}

#[inline(always)]
pub(super) fn encoded<V: Visitor>(
    key: &(impl Key + ?Sized),
    digest_key: &DigestKey,
    visitor: V,
) -> V::Output {
    let mut buffer = Buffer { bytes: [0; MAX_LEN], len: 0 };
    key.encode(&mut buffer);
    match buffer.bytes.get(..buffer.len) {
        Some(encoding) => bytes(encoding, digest_key, visitor),
        None => {
            let mut digest = Digest(digest_key.hasher());
            key.encode(&mut digest);
            visitor.visit(finish(&digest.0))
        }
    }
}

/// Keeps an encoding that fits a slot, and only measures a longer one.
struct Buffer {
    bytes: [u8; MAX_LEN],
    len: usize,
}

impl Encoder for Buffer {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) {
        let end = self.len.saturating_add(bytes.len());
        if let Some(room) = self.bytes.get_mut(self.len..end) {
            room.copy_from_slice(bytes);
        }
        self.len = end;
    }
}

struct Digest(SipHasher13);

impl Encoder for Digest {
    fn write(&mut self, bytes: &[u8]) {
        self.0.write(bytes);
    }
}

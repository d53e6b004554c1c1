//! From a key's bytes to the words that a slot stores.
//!
//! Bytes take the narrowest of [`WIDTHS`] that leaves one byte spare, and the top byte of the last
//! word holds their length. Words overlap rather than being padded, so packing is a few loads.

use super::{DigestKey, Encoder, Key};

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
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PackedKey {
    words: [u64; MAX_WIDTH],
    width: usize,
}

impl PackedKey {
    #[inline(always)]
    pub(crate) fn new(key: &(impl Key + ?Sized), digest_key: &DigestKey) -> Self {
        key.pack(digest_key, Self::default())
    }

    pub(crate) fn from_words(key: &[u64]) -> Self {
        let mut packed = Self { width: key.len(), ..Self::default() };
        packed.words[..key.len()].copy_from_slice(key);
        packed
    }

    /// Hands `visitor` the words, as the key itself would.
    #[inline(always)]
    pub(crate) fn visit<V: Visitor>(&self, visitor: V) -> V::Output {
        fn first<const WIDTH: usize>(words: &[u64; MAX_WIDTH]) -> [u64; WIDTH] {
            core::array::from_fn(|index| words[index])
        }
        match self.width {
            1 => visitor.visit(first::<1>(&self.words)),
            2 => visitor.visit(first::<2>(&self.words)),
            3 => visitor.visit(first::<3>(&self.words)),
            5 => visitor.visit(first::<5>(&self.words)),
            7 => visitor.visit(first::<7>(&self.words)),
            10 => visitor.visit(first::<10>(&self.words)),
            _ => visitor.visit(self.words),
        }
    }

    #[inline]
    pub(crate) fn words(&self) -> &[u64] {
        &self.words[..self.width]
    }
}

impl Visitor for PackedKey {
    type Output = Self;

    #[inline(always)]
    fn visit<const WIDTH: usize>(mut self, key: [u64; WIDTH]) -> Self {
        self.words[..WIDTH].copy_from_slice(&key);
        Self { width: WIDTH, ..self }
    }
}

/// A key's bytes, wherever they are.
trait KeyBytes {
    fn len(&self) -> usize;

    /// `WIDTH` is the narrowest that fits.
    fn words<const WIDTH: usize>(&mut self) -> [u64; WIDTH];
}

#[inline(always)]
fn pack<V: Visitor>(
    source: &mut impl KeyBytes,
    digest: impl FnOnce(usize) -> [u64; 3],
    visitor: V,
) -> V::Output {
    let three_words = match source.len() {
        0..8 => return visitor.visit(source.words::<1>()),
        8..16 => return visitor.visit(source.words::<2>()),
        16..24 => source.words::<3>(),
        24..40 => return visitor.visit(source.words::<5>()),
        40..56 => return visitor.visit(source.words::<7>()),
        56..80 => return visitor.visit(source.words::<10>()),
        80..=MAX_LEN => return visitor.visit(source.words::<MAX_WIDTH>()),
        len => digest(len),
    };
    visitor.visit(three_words)
}

#[inline(always)]
pub(super) fn bytes<V: Visitor>(bytes: &[u8], digest_key: &DigestKey, visitor: V) -> V::Output {
    pack(&mut { bytes }, |_| digest_key.of_bytes(bytes), visitor)
}

impl KeyBytes for &[u8] {
    #[inline(always)]
    fn len(&self) -> usize {
        <[u8]>::len(self)
    }

    #[inline(always)]
    fn words<const WIDTH: usize>(&mut self) -> [u64; WIDTH] {
        if WIDTH == 1 { [short(self) | (self.len() as u64) << 56; WIDTH] } else { words(self) }
    }
}

/// Fewer than 8 bytes, as a little-endian number.
#[inline(always)]
fn short(bytes: &[u8]) -> u64 {
    let len = bytes.len();
    if let (Some(&first), Some(&last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let [first, last] = [first, last].map(|half| u64::from(u32::from_le_bytes(half)));
        return first | last << (8 * (len - 4));
    }
    let place = |at: usize| bytes.get(at).map_or(0, |&byte| u64::from(byte) << (8 * at));
    place(0) | place(1) | place(2)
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
    let mut buffer = Buffer { words: [0; MAX_WIDTH + 1], partial: 0, len: 0 };
    key.encode(&mut buffer);
    pack(&mut buffer, |len| digest_key.of_encoding(key, len), visitor)
}

/// Keeps an encoding that fits a slot, and only measures a longer one.
///
/// It stores whole words. Reading back a word that was stored in pieces would stall.
struct Buffer {
    words: [u64; MAX_WIDTH + 1],
    /// The bytes after the last whole word.
    partial: u64,
    len: usize,
}

impl Buffer {
    /// Appends the low `count` bytes of `word`, whose others are zero.
    #[inline(always)]
    fn push(&mut self, word: u64, count: usize) {
        let taken = self.len % 8;
        let merged = self.partial | word << (8 * taken);
        self.words[self.len / 8 % self.words.len()] = merged;
        self.partial = if taken + count < 8 { merged } else { word >> 1 >> (63 - 8 * taken) };
        self.len += count;
    }
}

impl KeyBytes for Buffer {
    #[inline(always)]
    fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    fn words<const WIDTH: usize>(&mut self) -> [u64; WIDTH] {
        self.push(0, 0);
        let mut words: [u64; WIDTH] = core::array::from_fn(|index| self.words[index]);
        words[WIDTH - 1] |= (self.len as u64) << 56;
        words
    }
}

impl Encoder for Buffer {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) {
        let end = self.len.saturating_add(bytes.len());
        if end > MAX_LEN {
            self.len = end;
            return;
        }
        let (whole, rest) = bytes.as_chunks();
        for &word in whole {
            self.push(u64::from_le_bytes(word), 8);
        }
        let rest_word = match bytes.last_chunk() {
            Some(&last) => u64::from_le_bytes(last) >> 1 >> (63 - 8 * rest.len()),
            None => short(bytes),
        };
        self.push(rest_word, rest.len());
    }
}

//! The bytes of saved usage, in frames that are each checked before any of it is believed.
//!
//! ```text
//! stream: "ratecore" | version: 4 | frame | frame | ...
//! frame:  length: 4 | up to 64 KiB | checksum: 8
//! ```
//!
//! A *word* is 8 bytes, and a *number* is LEB128. All are little-endian, and may cross frames. Each
//! checksum is a `HighwayHash` keyed by the one before, so frames cannot be lost or reordered.

use alloc::vec::Vec;
use std::io::{self, Read, Write};

use highway::{HighwayHash, HighwayHasher, Key};

use super::RestoreError;

const MAGIC: [u8; 8] = *b"ratecore";
pub(super) const VERSION: u32 = 1;
const MAX_FRAME: usize = 64 << 10;

fn checksum(previous: u64, frame: &[u8]) -> u64 {
    HighwayHasher::new(Key([previous, 0, 0, 0])).hash64(frame)
}

pub(super) struct FrameWriter<W> {
    out: W,
    pending: Vec<u8>,
    checksum: u64,
}

impl<W: Write> FrameWriter<W> {
    pub(super) fn start(mut out: W) -> io::Result<Self> {
        out.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        Ok(Self { out, pending: Vec::new(), checksum: 0 })
    }

    #[inline]
    pub(super) fn numbers(&mut self, numbers: impl IntoIterator<Item = u64>) {
        for mut number in numbers {
            while number >= 0x80 {
                self.pending.push(number as u8 | 0x80);
                number >>= 7;
            }
            self.pending.push(number as u8);
        }
    }

    #[inline]
    pub(super) fn words(&mut self, words: &[u64]) {
        self.pending.extend(words.iter().flat_map(|word| word.to_le_bytes()));
    }

    #[inline]
    pub(super) fn write_full_frames(&mut self) -> io::Result<()> {
        match self.pending.len() / MAX_FRAME {
            0 => Ok(()),
            frames => self.write(frames * MAX_FRAME),
        }
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.write(self.pending.len())?;
        self.out.flush()
    }

    fn write(&mut self, bytes: usize) -> io::Result<()> {
        for frame in self.pending[..bytes].chunks(MAX_FRAME) {
            self.checksum = checksum(self.checksum, frame);
            self.out.write_all(&(frame.len() as u32).to_le_bytes())?;
            self.out.write_all(frame)?;
            self.out.write_all(&self.checksum.to_le_bytes())?;
        }
        self.pending.drain(..bytes);
        Ok(())
    }
}

/// It never reads past the last frame, so more can follow in the same stream.
pub(super) struct FrameReader<R> {
    input: R,
    frame: Vec<u8>,
    read: usize,
    checksum: u64,
}

impl<R: Read> FrameReader<R> {
    pub(super) fn start(mut input: R) -> Result<Self, RestoreError> {
        let mut magic = Vec::new();
        input.by_ref().take(MAGIC.len() as u64).read_to_end(&mut magic)?;
        if !MAGIC.starts_with(&magic) {
            return Err(RestoreError::NotSavedUsage);
        }
        match u32::from_le_bytes(read_array(&mut input)?) {
            VERSION => Ok(Self { input, frame: Vec::new(), read: 0, checksum: 0 }),
            0 => Err(RestoreError::Damaged),
            newer => Err(RestoreError::Newer(newer)),
        }
    }

    #[inline]
    pub(super) fn numbers<const N: usize>(&mut self) -> Result<[u64; N], RestoreError> {
        let mut numbers = [0; N];
        for number in &mut numbers {
            for shift in (0..).step_by(7) {
                let byte = self.byte()?;
                *number |=
                    u64::from(byte & 0x7f).checked_shl(shift).ok_or(RestoreError::Damaged)?;
                if byte < 0x80 {
                    break;
                }
            }
        }
        Ok(numbers)
    }

    #[inline]
    pub(super) fn words(&mut self, words: &mut [u64]) -> Result<(), RestoreError> {
        for word in words {
            let mut bytes = [0; 8];
            match self.frame[self.read..].first_chunk() {
                Some(whole) => (bytes, self.read) = (*whole, self.read + bytes.len()),
                None => bytes.iter_mut().try_for_each(|it| self.byte().map(|byte| *it = byte))?,
            }
            *word = u64::from_le_bytes(bytes);
        }
        Ok(())
    }

    pub(super) fn finish(&self) -> Result<(), RestoreError> {
        if self.read == self.frame.len() { Ok(()) } else { Err(RestoreError::Damaged) }
    }

    #[inline]
    fn byte(&mut self) -> Result<u8, RestoreError> {
        if self.read == self.frame.len() {
            self.next_frame()?;
        }
        self.read += 1;
        Ok(self.frame[self.read - 1])
    }

    #[cold]
    fn next_frame(&mut self) -> Result<(), RestoreError> {
        let length = u32::from_le_bytes(read_array(&mut self.input)?) as usize;
        if !(1..=MAX_FRAME).contains(&length) {
            return Err(RestoreError::Damaged);
        }
        self.frame.resize(length, 0);
        self.input.read_exact(&mut self.frame)?;
        (self.read, self.checksum) = (0, checksum(self.checksum, &self.frame));
        let is_whole = u64::from_le_bytes(read_array(&mut self.input)?) == self.checksum;
        if is_whole { Ok(()) } else { Err(RestoreError::Damaged) }
    }
}

fn read_array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

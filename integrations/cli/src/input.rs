//! A file or standard input, gzipped or not, as chunks of whole lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use indicatif::ProgressBar;

/// Small enough for a core's cache. A longer line is cut into pieces, each of them a bad line.
const CHUNK: usize = 512 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub(crate) struct Input {
    pub(crate) name: String,
    reader: Box<dyn Read + Send>,
    /// What has been read and not yet handed out.
    pending: Vec<u8>,
    next_line: u64,
}

impl Input {
    /// `-` is standard input. `progress` counts the bytes as they are stored.
    pub(crate) fn open(path: &Path, progress: &ProgressBar) -> Result<Self> {
        let is_standard = path == Path::new("-");
        let name = if is_standard { "standard input".into() } else { path.display().to_string() };
        let open = || -> io::Result<Self> {
            let raw: Box<dyn Read + Send> =
                if is_standard { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
            let mut raw = BufReader::new(progress.wrap_read(raw));
            let bytes: Box<dyn Read + Send> = match raw.fill_buf()?.starts_with(&GZIP_MAGIC) {
                true => Box::new(MultiGzDecoder::new(raw)),
                false => Box::new(raw),
            };
            let text =
                DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
            let (mut reader, mut pending) = (Box::new(text), Vec::new());
            fill(&mut reader, &mut pending)?;
            Ok(Self { name: name.clone(), reader, pending, next_line: 1 })
        };
        open().with_context(|| format!("cannot read {name}"))
    }

    /// The start of the text, until the first chunk is taken.
    pub(crate) fn head(&self) -> &[u8] {
        &self.pending
    }

    /// Replaces `chunk` with the next lines, and gives the number of the first. `None` at the end.
    pub(crate) fn next_chunk(&mut self, chunk: &mut Vec<u8>) -> Result<Option<u64>> {
        chunk.clear();
        chunk.append(&mut self.pending);
        fill(&mut self.reader, chunk).with_context(|| format!("cannot read {}", self.name))?;
        let (line_end, first_line) = (line_end_of(chunk), self.next_line);
        if let Some(last) = memchr::memrchr(line_end, chunk).filter(|_| chunk.len() == CHUNK) {
            self.pending.extend(chunk.drain(last + 1..));
        }
        self.next_line += memchr::memchr_iter(line_end, chunk).count() as u64;
        Ok((!chunk.is_empty()).then_some(first_line))
    }

    pub(crate) fn into_bytes(mut self) -> Result<Vec<u8>> {
        self.reader.read_to_end(&mut self.pending)?;
        Ok(self.pending)
    }
}

fn fill(reader: &mut impl Read, buffer: &mut Vec<u8>) -> io::Result<usize> {
    buffer.reserve_exact(CHUNK - buffer.len());
    reader.take((CHUNK - buffer.len()) as u64).read_to_end(buffer)
}

fn line_end_of(text: &[u8]) -> u8 {
    if memchr::memchr(b'\n', text).is_some() { b'\n' } else { b'\r' }
}

/// The lines of `text`, without the space around them, or the zeros that a crash leaves in a file.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = &str> {
    let ends = memchr::memchr_iter(line_end_of(text.as_bytes()), text.as_bytes());
    ends.chain([text.len()]).scan(0, |start, end| {
        let line = text.get(std::mem::replace(start, end + 1)..end)?;
        Some(line.trim_matches([' ', '\r', '\0', '\u{feff}']))
    })
}

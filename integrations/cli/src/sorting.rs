//! Puts the requests of logs in time order, in memory that follows their disorder.
//!
//! Each chunk of a log is parsed and sorted by itself, on any core, and goes to a temporary file as a
//! *run*. The runs are then merged. One is loaded only when the merge reaches its first request, so
//! memory holds just the runs that overlap, in whatever order the logs came.

mod survey;

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::{mem, thread};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tempfile::SpooledTempFile;

pub(crate) use self::survey::{BadLine, Survey};
use crate::input::{Input, lines};
use crate::line::{FieldNames, Format, LogEntry, Parser};

/// Runs stay in memory up to this many bytes.
const SPOOL_IN_MEMORY: usize = 4 << 20;
const MAX_THREADS: usize = 8;
const NO_SPACE: &str =
    "cannot keep the requests in a temporary file; set TMPDIR to a folder with room";

/// Orders requests: by time, then by log, and then by the first line of their run.
type SortKey = (u64, usize, u64);

/// The requests of one chunk in time order, each as its time and an [`LogEntry`].
struct Run {
    first: SortKey,
    bytes: Range<u64>,
}

pub(crate) struct Sorter {
    spool: SpooledTempFile,
    runs: Vec<Run>,
    logs: usize,
    pub(crate) survey: Survey,
}

impl Sorter {
    pub(crate) fn new(names: &FieldNames) -> Self {
        let spool = tempfile::spooled_tempfile(SPOOL_IN_MEMORY);
        Self { spool, runs: Vec::new(), logs: 0, survey: Survey::new(names) }
    }

    /// Reads all of a log.
    pub(crate) fn add(&mut self, input: Input, format: &Format, names: &FieldNames) -> Result<()> {
        let (log, name) = (self.logs, input.name.clone());
        self.logs += 1;
        let (input, this) = (Mutex::new(input), Mutex::new(self));
        let work = || {
            let (mut chunk, mut parser) = (Vec::new(), Parser::new(format, names));
            let mut sorter = ChunkSorter::default();
            loop {
                let Some(line) = input.lock().next_chunk(&mut chunk)? else { return Ok(()) };
                let mut survey = Survey::new(names);
                sorter.sort(&chunk, (log, &name, line), &mut parser, &mut survey)?;
                this.lock().keep(&sorter.sorted, (survey.first, log, line), survey)?;
            }
        };
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        thread::scope(|scope| {
            let workers = Vec::from_iter((0..threads).map(|_| scope.spawn(work)));
            workers.into_iter().try_for_each(|worker| -> Result<()> {
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })
    }

    fn keep(&mut self, run: &[u8], first: SortKey, survey: Survey) -> Result<()> {
        self.survey.merge(survey);
        if !run.is_empty() {
            let start = self.runs.last().map_or(0, |run| run.bytes.end);
            self.spool.write_all(run).context(NO_SPACE)?;
            self.runs.push(Run { first, bytes: start..start + run.len() as u64 });
        }
        Ok(())
    }

    /// Shows `visit` every request with its time. Those of one time come in the order of the logs.
    pub(crate) fn replay(
        &mut self,
        mut visit: impl FnMut(u64, &LogEntry<&str>) -> Result<()>,
    ) -> Result<()> {
        self.runs.sort_by_key(|run| run.first);
        let (mut waiting, mut open) = (self.runs.iter().peekable(), BinaryHeap::<Cursor>::new());
        loop {
            let is_due = |run: &&Run| open.peek().is_none_or(|cursor| run.first < cursor.next);
            if let Some(run) = waiting.next_if(is_due) {
                let mut bytes = vec![0; (run.bytes.end - run.bytes.start) as usize];
                self.spool.seek(SeekFrom::Start(run.bytes.start))?;
                self.spool.read_exact(&mut bytes)?;
                open.push(Cursor { next: run.first, bytes, at: size_of::<u64>() });
                continue;
            }
            let Some(mut cursor) = open.peek_mut() else { return Ok(()) };
            let Cursor { next: (time, ..), bytes, at } = &mut *cursor;
            let (entry, rest) = postcard::take_from_bytes(&bytes[*at..])?;
            visit(*time, &entry)?;
            match rest.split_first_chunk() {
                Some((next, rest)) => {
                    (*time, *at) = (u64::from_le_bytes(*next), bytes.len() - rest.len());
                }
                None => drop(PeekMut::pop(cursor)),
            }
        }
    }
}

/// Keeps its buffers from one chunk to the next.
#[derive(Default)]
struct ChunkSorter {
    encoded: Vec<u8>,
    /// Each request's time, and its place in `encoded`.
    index: Vec<(u64, Range<usize>)>,
    sorted: Vec<u8>,
}

impl ChunkSorter {
    fn sort(
        &mut self,
        chunk: &[u8],
        (log, name, first_line): (usize, &str, u64),
        parser: &mut Parser<'_>,
        survey: &mut Survey,
    ) -> Result<()> {
        let Self { encoded, index, sorted } = self;
        // The first is much faster, and nearly always enough.
        let text =
            str::from_utf8(chunk).map_or_else(|_| String::from_utf8_lossy(chunk), Into::into);
        for (number, line) in (first_line..).zip(lines(&text)) {
            match parser.parse(line, number) {
                Ok(None) => {}
                Ok(Some((time, entry))) => {
                    survey.count(time, &entry);
                    let start = encoded.len();
                    *encoded = postcard::to_extend(&entry, mem::take(encoded))?;
                    index.push((time, start..encoded.len()));
                }
                Err(cause) => survey.count_bad(log, name, number, cause),
            }
        }
        index.sort_by_key(|&(time, _)| time);
        sorted.clear();
        for (time, entry) in index.drain(..) {
            sorted.extend(time.to_le_bytes());
            sorted.extend_from_slice(&encoded[entry]);
        }
        encoded.clear();
        Ok(())
    }
}

/// A run that is being merged. The heap gives the one whose next request is earliest.
#[derive(PartialEq, Eq)]
struct Cursor {
    next: SortKey,
    bytes: Vec<u8>,
    /// Where the next request's entry starts.
    at: usize,
}

impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> Ordering {
        other.next.cmp(&self.next)
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

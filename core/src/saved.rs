//! Saved usage, format 1: what a limiter writes so that another process can go on from it.
//!
//! ```text
//! header:  is keyed | time | has date | date | latest date | if keyed, digest key, hash key and size | quota
//! entry:   1, width, count | key, word | key, word | ...
//!      or  2, width | key | account
//! end:     0
//! ```
//!
//! [`frames`] cuts these bytes up and guards them, and [`account`] says what an account is made of.
//! Saved usage must open in every later release, so a change here needs a new version. That goes for
//! the packing of keys and their digests too.

mod account;
mod error;
mod frames;

use alloc::vec::Vec;
use core::time::Duration;
use std::io::{self, Read, Write};

use ratecore_algorithms::{Account, FRESH, History, Lot, Usage};

use self::account::Quotas;
pub use self::error::RestoreError;
use self::frames::{FrameReader, FrameWriter};
use crate::clock::{Resumption, Timeline, Wall, nanos};
use crate::key::{DigestKey, WIDTHS};
use crate::store::LoadedAccount;
use crate::{Algorithm, AnyAlgorithm, Nanos, TimeSource};

const END: u64 = 0;
const WORDS: u64 = 1;
const ACCOUNT: u64 = 2;

/// Two offsets that were each taken from the wall clock differ by less than this.
const SAME_OFFSET: Nanos = 1_000_000_000;

/// What a limiter has read back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Restored {
    /// The keys that go on exactly as they were.
    pub keys: usize,
    /// The keys that the memory budget had no room for. Their usage went to overflow cells, and their
    /// overrides are lost.
    pub overflowed: usize,
    /// The overrides that were ended, because their quota is not of the limiter's type.
    pub ended_overrides: usize,
}

/// The limiter as a whole, when saving began.
pub(crate) struct Header {
    pub(crate) now: Nanos,
    /// The Unix time then, unless callers pass the time, and the latest that it had ever been.
    date: Option<Nanos>,
    latest_date: Nanos,
    /// `None` for an unkeyed limiter.
    pub(crate) table: Option<TableHeader>,
    quota: AnyAlgorithm,
}

#[derive(Clone, Copy)]
pub(crate) struct TableHeader {
    pub(crate) digest_key: DigestKey,
    /// The keys are saved in the order of their hashes under this.
    pub(crate) hash_key: [u64; 4],
    /// About how much memory the table took.
    pub(crate) bytes: u64,
}

/// What is known of a key.
#[expect(clippy::large_enum_variant, reason = "a box would allocate for each key")]
pub(crate) enum State {
    /// A word under the limiter's quota, which is all of its account.
    Word(u64),
    Account(LoadedAccount),
}

impl Header {
    pub(crate) fn new(
        (now, date): (Nanos, Option<Duration>),
        wall: &Wall,
        table: Option<TableHeader>,
        quota: AnyAlgorithm,
    ) -> Self {
        let (date, latest_date) = (date.map(nanos), wall.latest(now).unwrap_or(0));
        Self { now, date, latest_date, table, quota }
    }
}

pub(crate) struct Saver<W> {
    out: FrameWriter<W>,
    quota: AnyAlgorithm,
}

impl<W: Write> Saver<W> {
    pub(crate) fn start(out: W, header: &Header) -> io::Result<Self> {
        let mut out = FrameWriter::start(out)?;
        let Header { now, date, latest_date, table, quota } = header;
        out.numbers([table.is_some().into(), *now]);
        out.numbers([date.is_some().into(), date.unwrap_or(0), *latest_date]);
        if let Some(TableHeader { digest_key, hash_key, bytes }) = table {
            out.words(&[&digest_key.0[..], hash_key, &[*bytes]].concat());
        }
        out.numbers(quota.to_parameters());
        Ok(Self { out, quota: *quota })
    }

    /// `rows` has each key's `width` words and then its state, under the header's quota.
    pub(crate) fn words(&mut self, width: usize, rows: &[u64]) -> io::Result<()> {
        if !rows.is_empty() {
            self.out.numbers([WORDS, width as u64, (rows.len() / (width + 1)) as u64]);
            self.out.words(rows);
        }
        self.out.write_full_frames()
    }

    pub(crate) fn account(&mut self, key: &[u64], account: &LoadedAccount) -> io::Result<()> {
        self.out.numbers([ACCOUNT, key.len() as u64]);
        self.out.words(key);
        account::write(&mut self.out, account, &self.quota);
        self.out.write_full_frames()
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.out.numbers([END]);
        self.out.finish()
    }
}

/// Reads accounts, and makes them fit a limiter whose quotas are `A`s.
pub(crate) struct Loader<R, A> {
    input: FrameReader<R>,
    pub(crate) header: Header,
    quotas: Quotas,
    /// The limiter's quota, on the timeline that it takes over.
    pub(crate) quota: A,
    pub(crate) now: Nanos,
    pub(crate) wall: Wall,
    /// How its clock goes on from the saved time, unless callers pass the time.
    pub(crate) resumption: Option<Resumption>,
    pub(crate) restored: Restored,
    /// The width and the number of the keys that are left of an entry of words.
    rows: (usize, u64),
}

impl<R: Read, A: Algorithm> Loader<R, A> {
    /// `callers_time` is used if the limiter has no clock.
    pub(crate) fn start(
        input: R,
        (quota, is_keyed): (A, bool),
        timeline: &Timeline<impl TimeSource>,
        callers_time: Nanos,
    ) -> Result<Self, RestoreError> {
        let mut input = FrameReader::start(input)?;
        let [was_keyed, now, has_date, date, latest_date] = input.numbers()?;
        let date = (has_date != 0).then_some(date);
        if was_keyed != u64::from(is_keyed) {
            return Err(RestoreError::OtherKind);
        }
        let mut words = [0; 11];
        input.words(if is_keyed { &mut words } else { &mut [] })?;
        let [digest_key @ .., a, b, c, d, bytes] = words;
        let table =
            TableHeader { digest_key: DigestKey(digest_key), hash_key: [a, b, c, d], bytes };
        let (table, saved) = (is_keyed.then_some(table), input.numbers()?);
        let saved = AnyAlgorithm::from_parameters(saved).ok_or(RestoreError::UnknownQuota)?;
        let header = Header { now, date, latest_date, table, quota: saved };

        let resumption = timeline.resumption(now, date);
        let wall = resumption.map_or_else(|| Wall::new(None), |it| it.wall(latest_date));
        Ok(Self {
            quotas: Quotas::new(saved, &wall),
            quota: resumption.and_then(|it| moved(quota, &saved, it.jump)).unwrap_or(quota),
            now: resumption.map_or(callers_time, |it| it.now),
            restored: Restored::default(),
            rows: (0, 0),
            input,
            header,
            wall,
            resumption,
        })
    }

    /// Reads the next key to `key`, which an unkeyed limiter's leaves empty.
    #[inline]
    pub(crate) fn next(&mut self, key: &mut Vec<u64>) -> Result<Option<State>, RestoreError> {
        let mut is_whole_account = false;
        while self.rows.1 == 0 {
            self.rows = match self.input.numbers()? {
                [END] => return self.input.finish().map(|()| None),
                [WORDS] => (self.width()?, self.input.numbers::<1>()?[0]),
                [ACCOUNT] => {
                    is_whole_account = true;
                    (self.width()?, 1)
                }
                _ => return Err(RestoreError::Damaged),
            };
        }
        self.rows.1 -= 1;
        key.resize(self.rows.0, 0);
        self.input.words(key)?;
        let mut account = if is_whole_account {
            account::read(&mut self.input, &mut self.quotas)?
        } else {
            let (mut word, saved) = ([0], &self.quotas.own);
            self.input.words(&mut word)?;
            if saved.id() == self.quota.id() && saved.refills() && saved.is_sound(word[0]) {
                return Ok(Some(State::Word(word[0])));
            }
            Account::new(usage_of_word(*saved, word[0])?)
        };
        self.fit(&mut account);
        Ok(Some(State::Account(account)))
    }

    fn width(&mut self) -> Result<usize, RestoreError> {
        let [width] = self.input.numbers()?;
        let widths: &[usize] = if self.header.table.is_some() { &WIDTHS } else { &[0] };
        widths.iter().copied().find(|&it| it as u64 == width).ok_or(RestoreError::Damaged)
    }

    /// Changes the quota as `set_quota` would have, and leaves no quota of another type in force.
    #[inline]
    fn fit(&mut self, account: &mut LoadedAccount) {
        let (saved_id, in_force) = (self.header.quota.id(), account.usage.quota.id());
        if in_force == saved_id && saved_id == self.quota.id() {
            return;
        }
        let (from, to) = (self.quotas.own, self.wall.anchored(self.quota));
        let is_foreign = A::from_any(account.usage.quota).is_none();
        if is_foreign && account.terms.has_own_quota() {
            self.restored.ended_overrides += usize::from(account.remove_override(&from, self.now));
        }
        let has_other_quota = match account.terms.has_own_quota() {
            true => self.now < account.terms.until,
            false => account.usage.quota.id() != saved_id,
        };
        if !has_other_quota && saved_id != to.id() {
            account.meet(&from, self.now);
        }
        if !has_other_quota && saved_id != to.id() || is_foreign {
            account.meet(&to, self.now);
        }
    }
}

fn usage_of_word(quota: AnyAlgorithm, word: u64) -> Result<Usage<Vec<Lot>>, RestoreError> {
    // No release would ever come for permits that were in flight.
    let word = if quota.refills() { word } else { FRESH };
    let usage = quota.is_sound(word).then(|| Usage { quota, word, history: History::default() });
    usage.ok_or(RestoreError::Damaged)
}

/// `quota` with its grid where it now lies, for a limiter whose time is about to `jump` ahead.
///
/// A quota without an offset, or with the `saved` one's, takes over the saved grid instead. So does
/// one whose offset turns out to name that grid, as when both came from the wall clock.
fn moved<A: Algorithm>(quota: A, saved: &AnyAlgorithm, jump: i128) -> Option<A> {
    let [kind, marks, period, offset, limit, scale] = quota.into().to_parameters();
    let [_, _, saved_period, saved_offset, ..] = saved.to_parameters();
    if quota.wall_anchor().is_some() || offset == 0 || offset == saved_offset {
        return None;
    }
    let offset = (i128::from(offset) - jump).rem_euclid(period.into()) as Nanos;
    let apart = offset.abs_diff(saved_offset);
    let is_same = period == saved_period && apart.min(period - apart) < SAME_OFFSET;
    let offset = if is_same { saved_offset } else { offset };
    A::from_any(AnyAlgorithm::from_parameters([kind, marks, period, offset, limit, scale])?)
}

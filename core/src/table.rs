//! The keyed table: for each key width, a directory of small shards that split as they fill.
//!
//! - [`shard`] is the layout of a shard and how it is read without a lock.
//! - [`writer`] changes one under its lock.
//! - [`locked`] decides what the lock-free path cannot.
//! - [`growth`] finds room for a new key or a longer history.

// Under loom a shard has one overflow cell, and no table counts as small.
#![cfg_attr(ratecore_loom, allow(clippy::modulo_one, clippy::absurd_extreme_comparisons))]

mod budget;
mod growth;
mod hashing;
mod locked;
mod shard;
mod writer;

use alloc::vec;

use ratecore_algorithms::History;

use self::budget::Budget;
use self::hashing::Secrets;
use self::shard::{CELLS, Head, Shard};
use self::writer::Writer;
use crate::clock::Time;
use crate::key::{DigestKey, WIDTHS};
use crate::lots::Lots;
use crate::raw::Directory;
use crate::sync::AtomicU64;
use crate::update::{self, Doubt};
use crate::{Algorithm, Decision, Options};

/// What a keyed limiter holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Keys in the table, including idle ones whose room has not been needed yet.
    pub keys: usize,
    /// Heap memory in use.
    pub bytes: usize,
    /// Decisions so far for which [`Decision::is_overflow`] was true.
    pub overflow_decisions: u64,
}

pub(crate) struct Table<A> {
    algorithm: A,
    secrets: Secrets,
    directories: [Directory<Head>; WIDTHS.len()],
    budget: Budget,
    /// Which shards to search next for idle histories.
    reclaim_cursor: AtomicU64,
}

/// Marks a branch as seldom taken. Marking the function it calls would optimise that for size.
#[cold]
#[inline]
fn rarely() {}

/// Where a key of this many words is in [`WIDTHS`].
#[inline(always)]
fn class_of(width: usize) -> usize {
    WIDTHS.iter().filter(|&&narrower| narrower < width).count()
}

impl<A: Algorithm> Table<A> {
    pub(crate) fn new(algorithm: A, options: &Options) -> Self {
        // Each directory starts with a shard that has overflow cells but no slots, so that an
        // unused width costs little and a key has somewhere to go even if nothing can be allocated.
        let cells = if algorithm.max_lots() == 0 { 0 } else { CELLS };
        let directories = WIDTHS
            .map(|_| Directory::new(Head::new(vec![History::default(); cells].into()), CELLS));
        let each = Directory::<Head>::size(CELLS) + cells * size_of::<History<Lots>>();
        Self {
            algorithm,
            secrets: Secrets::new(&options.seed),
            directories,
            budget: Budget::new(options.budget, WIDTHS.len() * each),
            reclaim_cursor: AtomicU64::new(0),
        }
    }

    pub(crate) fn algorithm(&self) -> &A {
        &self.algorithm
    }

    #[inline(always)]
    pub(crate) fn digest_key(&self) -> &DigestKey {
        &self.secrets.digest_key
    }

    #[inline(always)]
    fn shard(&self, width: usize, hash: u64) -> Shard<'_> {
        Shard::new(self.directories[class_of(width)].get(hash), width)
    }

    #[inline(always)]
    pub(crate) fn check<const WIDTH: usize>(
        &self,
        key: [u64; WIDTH],
        cost: u64,
        time: impl Time,
    ) -> Decision {
        let hash = self.secrets.hash(&key);
        let seen =
            if self.algorithm.can_step() { self.shard(WIDTH, hash).look(&key, hash) } else { None };
        let doubt = match update::attempt(seen, &self.algorithm, cost, time) {
            Ok(decision) => return decision,
            Err(doubt) => doubt,
        };
        rarely();
        // The copy keeps the key in registers on the path above.
        self.check_slowly(doubt, &{ key }, hash, cost, time)
    }

    #[inline(never)]
    fn check_slowly<const WIDTH: usize>(
        &self,
        doubt: Doubt,
        key: &[u64; WIDTH],
        hash: u64,
        cost: u64,
        time: impl Time,
    ) -> Decision {
        let look = || self.shard(WIDTH, hash).look(key, hash);
        update::settle(doubt, look, &self.algorithm, cost, time)
            .unwrap_or_else(|| self.check_locked(key, hash, cost, time))
    }

    /// Locks the shard that owns `hash`.
    #[inline(always)]
    fn lock(&self, width: usize, hash: u64) -> Writer<'_> {
        loop {
            let writer = Writer::lock(self.shard(width, hash));
            // A split may have given the hash away while this thread waited.
            if writer.shard.is(self.shard(width, hash)) {
                return writer;
            }
        }
    }

    /// Locks each shard in turn. Splits meanwhile make it neither miss nor repeat any hash.
    fn for_each_shard(&self, mut visit: impl FnMut(&mut Writer<'_>)) {
        for width in WIDTHS {
            // With their bits reversed, a shard's hashes are one range, and a split halves it.
            let mut next = Some(0_u64);
            while let Some(start) = next {
                let mut writer = self.lock(width, start.reverse_bits());
                visit(&mut writer);
                next = (start | u64::MAX >> writer.books.depth).checked_add(1);
            }
        }
    }

    pub(crate) fn stats(&self) -> Stats {
        let mut stats = Stats::default();
        self.for_each_shard(|writer| {
            stats.keys += writer.books.keys;
            stats.overflow_decisions += writer.books.overflow_decisions;
        });
        Stats { bytes: self.budget.spent(), ..stats }
    }
}

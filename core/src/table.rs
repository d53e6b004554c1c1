//! The keyed table: for each key width, a directory of small shards that split as they fill.
//!
//! - [`shard`] is the layout of a shard and how it is read without a lock.
//! - [`writer`] changes one under its lock.
//! - [`growth`] finds room for a new key.

mod budget;
mod growth;
mod hashing;
mod shard;
mod writer;

use self::budget::Budget;
use self::hashing::Secrets;
use self::shard::{CELLS, Head, Shard};
use self::writer::Writer;
use crate::clock::Time;
use crate::key::{DigestKey, WIDTHS};
use crate::raw::Directory;
use crate::update::{self, Doubt};
use crate::{Algorithm, Decision, Nanos, Options};
use core::time::Duration;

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
}

/// Where a key of this many words is in [`WIDTHS`].
#[inline(always)]
fn class_of(width: usize) -> usize {
    WIDTHS.iter().filter(|&&narrower| narrower < width).count()
}

impl<A: Algorithm> Table<A> {
    pub(crate) fn new(algorithm: A, options: &Options) -> Self {
        // Each directory starts with a shard that has overflow cells but no slots, so that an
        // unused width costs little and a key has somewhere to go even if nothing can be allocated.
        let directories = WIDTHS.map(|_| Directory::new(Head::default(), CELLS));
        let fixed = WIDTHS.len() * Directory::<Head>::size(CELLS);
        let budget = Budget::new(options.budget, fixed);
        Self { algorithm, secrets: Secrets::new(&options.seed), directories, budget }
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
        let doubt = match self.shard(WIDTH, hash).look(&key, hash) {
            Some(seen) => match update::attempt(seen, &self.algorithm, cost, time) {
                Ok(decision) => return decision,
                Err(doubt) => Some(doubt),
            },
            None => None,
        };
        // The copy keeps the key in registers on the path above.
        self.check_slowly(doubt, &{ key }, hash, cost, time)
    }

    #[cold]
    #[inline(never)]
    fn check_slowly<const WIDTH: usize>(
        &self,
        mut doubt: Option<Doubt>,
        key: &[u64; WIDTH],
        hash: u64,
        cost: u64,
        time: impl Time,
    ) -> Decision {
        loop {
            let look = || self.shard(WIDTH, hash).look(key, hash);
            let settle = |doubt| update::settle(doubt, look, &self.algorithm, cost, time);
            if let Some(decision) = doubt.take().and_then(settle) {
                return decision;
            }
            // Unlocking will wait for a new slot's cache line, so send for it first.
            self.shard(WIDTH, hash).prefetch_vacancy(hash);
            let writer = self.lock(WIDTH, hash);
            if writer.shard.find(key, hash).is_some() {
                doubt = Some(Doubt::Narrow);
            } else if let Some(decision) = self.check_newcomer(writer, key, hash, cost, time) {
                return decision;
            }
        }
    }

    /// Decides for a key that has no slot. Returns `None` after making room, since the key may
    /// then belong to another shard.
    #[inline(always)]
    fn check_newcomer(
        &self,
        mut writer: Writer<'_>,
        key: &[u64],
        hash: u64,
        cost: u64,
        time: impl Time,
    ) -> Option<Decision> {
        // The key may have spent on its overflow cell while there was no room, so it starts there.
        let inherited = writer.cell(hash);
        let mut now = time.quick();
        let mut step = self.algorithm.step(inherited, now, cost);
        if now < writer.books.forgotten_until || step.is_narrow {
            now = time.ordered();
            step = self.algorithm.step(inherited, now, cost);
        }
        let mut overflow = inherited > self.algorithm.idle_ceiling(now);
        if step.word != inherited {
            if now < writer.books.forgotten_until {
                return Some(self.too_early(writer.books.forgotten_until - now));
            } else if writer.has_room() {
                writer.insert(key, hash, step.word);
            } else if self.make_room(&mut writer, hash, now) {
                return None;
            } else {
                writer.set_cell(hash, step.word);
                overflow = true;
            }
        }
        writer.books.overflow_decisions += u64::from(overflow);
        Some(step.decision.with_overflow(overflow))
    }

    /// The answer to a call from a time when a key that has since been dropped was still busy.
    #[cold]
    fn too_early(&self, by: Nanos) -> Decision {
        let wait = Duration::from_nanos(by);
        Decision::new(self.algorithm.limit(), 0, wait).denied(Some(wait))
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

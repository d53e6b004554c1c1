//! The keyed table: for each key width, a directory of small shards that split as they fill.
//!
//! - [`shard`] is the layout of a shard and how it is read without a lock.
//! - [`writer`] changes one under its lock.
//! - [`locked`] decides what the lock-free path cannot.
//! - [`growth`] finds room for a new key or a longer history.
//! - [`rules`] holds quotas other than the first, and [`changes`] moves keys between them.

// Under loom a shard has one overflow cell, and no table counts as small.
#![cfg_attr(ratecore_loom, allow(clippy::modulo_one, clippy::absurd_extreme_comparisons))]

mod batch;
mod budget;
mod changes;
mod growth;
mod hashing;
mod locked;
mod rules;
mod shard;
mod writer;

use alloc::boxed::Box;
use alloc::vec;

use ratecore_algorithms::{History, MAX_WORD, Step};

use self::budget::Budget;
pub use self::changes::{NoRoom, Override};
use self::hashing::Secrets;
use self::rules::Rules;
use self::shard::{CELLS, Head, OTHER_QUOTA, REBUILDING, Shard};
use self::writer::Writer;
use crate::clock::Time;
use crate::entry::{Journal, Stamp};
use crate::key::{DigestKey, Visitor, WIDTHS};
use crate::lots::Lots;
use crate::raw::Directory;
use crate::request::Issuer;
use crate::sync::{Acquire, AtomicU64};
use crate::update::{self, Ask, Doubt, Seen, apart};
use crate::{Algorithm, AnyAlgorithm, Decision, Key, Nanos, Options};

const JOURNALS: usize = if cfg!(ratecore_loom) { 1 } else { 256 };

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
    /// Keys with an override, including ended ones that have not been cleared away yet.
    pub overrides: usize,
}

pub(crate) struct Table<A> {
    /// The quota that the table was built with. It never changes, so the plain check reads it freely.
    algorithm: A,
    secrets: Secrets,
    directories: [Directory<Head>; WIDTHS.len()],
    budget: Budget,
    /// Which shards to search next for idle histories.
    reclaim_cursor: AtomicU64,
    rules: Rules,
    journals: Box<[Journal; JOURNALS]>,
    pub(crate) issuer: Issuer,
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

/// Whether a slot holds a state under the table's first quota, and not a marker.
#[inline(always)]
fn is_plain(slot: Seen<'_>) -> bool {
    slot.mask & (REBUILDING | OTHER_QUOTA) == 0 && slot.word <= MAX_WORD
}

impl<A: Algorithm> Table<A> {
    pub(crate) fn new(algorithm: A, options: &Options) -> Self {
        // Each directory starts with a shard that has overflow cells but no slots, so that an
        // unused width costs little and a key has somewhere to go even if nothing can be allocated.
        let cells = if algorithm.max_lots() == 0 { 0 } else { CELLS };
        let directories = WIDTHS
            .map(|_| Directory::new(Head::new(0, vec![History::default(); cells].into()), CELLS));
        let each = Directory::<Head>::size(CELLS) + cells * size_of::<History<Lots>>();
        Self {
            algorithm,
            secrets: Secrets::new(&options.seed),
            directories,
            budget: Budget::new(
                options.budget,
                WIDTHS.len() * each + Rules::SIZE + size_of::<[Journal; JOURNALS]>(),
            ),
            reclaim_cursor: AtomicU64::new(0),
            rules: Rules::new(),
            journals: Box::new(core::array::from_fn(|_| Journal::default())),
            issuer: Issuer::new(),
        }
    }

    #[inline(always)]
    fn hash(&self, key: &[u64]) -> u64 {
        self.secrets.hash(key)
    }

    #[inline(always)]
    fn journal(&self, hash: u64) -> &Journal {
        &self.journals[(hash >> 32) as usize % JOURNALS]
    }

    /// The stamp for a check that is about to be made. An override whose time is up ends first, or
    /// the check would end it and so void its own receipt.
    pub(crate) fn stamp_for_check(&self, key: &[u64], time: impl Time) -> Stamp {
        let hash = self.hash(key);
        let rule =
            self.shard(key.len(), hash).look(key, hash).and_then(|slot| self.rules.resolve(slot));
        if rule.is_some_and(|(_, rule)| rule.until != Nanos::MAX && rule.until <= time.quick()) {
            self.with_entry(key, time, |_| ());
        }
        self.stamp(hash)
    }

    #[inline(always)]
    fn stamp(&self, hash: u64) -> Stamp {
        // Acquire pairs with the Release that ends `set_quota`, and publishes the converted shards.
        self.journal(hash).stamp(self.rules.changes.load(Acquire))
    }

    #[inline(always)]
    pub(crate) fn digest_key(&self) -> &DigestKey {
        &self.secrets.digest_key
    }

    #[inline(always)]
    fn shard(&self, width: usize, hash: u64) -> Shard<'_> {
        Shard::new(self.directories[class_of(width)].get(hash), width)
    }

    /// `key`'s slot, unless it is absent or no quota so far can be decided from a word alone.
    #[inline(always)]
    fn look(&self, key: &[u64], hash: u64) -> Option<(Shard<'_>, Seen<'_>)> {
        if !self.algorithm.can_step() && !self.rules.are_used() {
            return None;
        }
        let shard = self.shard(key.len(), hash);
        Some((shard, shard.look(key, hash)?))
    }

    #[inline(always)]
    pub(crate) fn plan(
        &self,
        key: &[u64],
        cost: u64,
        now: Nanos,
    ) -> Option<(Seen<'_>, Step, Stamp)> {
        let hash = self.hash(key);
        let (_, seen) = self.look(key, hash).filter(|&(_, slot)| is_plain(slot))?;
        Some((seen, self.algorithm.step(seen.word, now, cost)?, self.stamp(hash)))
    }

    /// `hash` is the key's, if the caller has it already.
    #[inline(always)]
    pub(crate) fn decide_key(
        &self,
        key: &(impl Key + ?Sized),
        hash: Option<u64>,
        ask: Ask,
        time: impl Time,
    ) -> Decision {
        key.pack(self.digest_key(), Decide { table: self, hash, ask, time })
    }

    #[inline(always)]
    fn decide<const WIDTH: usize>(
        &self,
        key: [u64; WIDTH],
        hash: u64,
        ask: Ask,
        time: impl Time,
    ) -> Decision {
        // Copying the key for the calls below keeps it in registers until then.
        let doubt = match self.look(&key, hash) {
            Some((_, slot)) if is_plain(slot) => {
                match update::attempt(slot, &self.algorithm, ask, time, false) {
                    Ok(decision) => return decision,
                    Err(doubt) => doubt,
                }
            }
            Some((shard, Seen { cell, mask, word })) => {
                rarely();
                return apart(&self.decide_unusual(
                    (shard.head, cell),
                    (mask, word),
                    &{ key },
                    ask,
                    time,
                ));
            }
            None => Doubt::NeedsLock,
        };
        rarely();
        apart(&match doubt {
            Doubt::NeedsLock => self.decide_locked(&{ key }, hash, ask, time),
            _ => self.decide_again(doubt, &{ key }, hash, ask, time),
        })
    }

    /// Takes the slot in pairs, which travel in registers. A `Seen` would be stored on every check.
    #[inline(never)]
    fn decide_unusual<const WIDTH: usize>(
        &self,
        (head, cell): (&Head, &AtomicU64),
        (mask, word): (u64, u64),
        key: &[u64; WIDTH],
        ask: Ask,
        time: impl Time,
    ) -> Decision {
        match self.attempt_by_rule(head, Seen { cell, mask, word }, ask, time, false) {
            Ok(decision) => decision,
            Err(doubt) => self.decide_again(doubt, key, self.hash(key), ask, time),
        }
    }

    #[inline(never)]
    fn decide_again<const WIDTH: usize>(
        &self,
        doubt: Doubt,
        key: &[u64; WIDTH],
        hash: u64,
        ask: Ask,
        time: impl Time,
    ) -> Decision {
        let attempt = |is_ordered| match self.look(key, hash).ok_or(Doubt::NeedsLock)? {
            (_, slot) if is_plain(slot) => {
                update::attempt(slot, &self.algorithm, ask, time, is_ordered)
            }
            (shard, slot) => self.attempt_by_rule(shard.head, slot, ask, time, is_ordered),
        };
        update::settle(doubt, attempt).unwrap_or_else(|| self.decide_locked(key, hash, ask, time))
    }

    /// One try without the lock, for a slot that is not plain.
    #[inline(always)]
    fn attempt_by_rule<T: Time>(
        &self,
        head: &Head,
        slot: Seen<'_>,
        ask: Ask,
        time: T,
        is_ordered: bool,
    ) -> Result<Decision, Doubt> {
        let (seen, rule) = self.rules.resolve(slot).ok_or(Doubt::NeedsLock)?;
        let is_whole =
            slot.mask & REBUILDING == 0 && head.is_at(slot.mask) && seen.word <= MAX_WORD;
        let now = time.read(is_ordered);
        if !is_whole || now >= rule.until {
            return Err(Doubt::NeedsLock);
        }
        let decision = match rule.verdict(ask.cost) {
            Some(decision) => decision,
            None => {
                let step = AnyAlgorithm::step_from_words(rule.words, seen.word, now, ask.cost);
                update::commit(seen, step, ask, T::CAN_LAG && !is_ordered)?
            }
        };
        if rule.ends_before_retry(&decision, now) { Err(Doubt::NeedsLock) } else { Ok(decision) }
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
    fn for_each_shard<'a>(&'a self, mut visit: impl FnMut(&mut Writer<'a>)) {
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
            stats.overrides += usize::from(writer.books.overrides);
            stats.overflow_decisions += writer.books.overflow_decisions;
        });
        Stats { bytes: self.budget.spent(), ..stats }
    }
}

struct Decide<'a, A, T> {
    table: &'a Table<A>,
    hash: Option<u64>,
    ask: Ask,
    time: T,
}

impl<A: Algorithm, T: Time> Visitor for Decide<'_, A, T> {
    type Output = Decision;

    #[inline(always)]
    fn visit<const WIDTH: usize>(self, key: [u64; WIDTH]) -> Decision {
        let hash = match self.hash {
            Some(hash) => hash,
            None => self.table.hash(&key),
        };
        self.table.decide(key, hash, self.ask, self.time)
    }
}

//! Quotas other than the one that a table was built with, readable without a lock.
//!
//! A shard's generation names the bank that holds its quota. A key with an override has a pointer
//! to a record in place of its state, and the record holds the state and the quota:
//!
//! ```text
//! | state XOR salt | salt and kind | end | algorithm.. |
//! ```
//!
//! A bank or record is written only after every shard that used it has left that generation. The
//! stores are Releases and the loads Acquires, so the recheck that vouches for a slot vouches for
//! these too, and they can be reused at once.

use core::time::Duration;

use ratecore_algorithms::MAX_WORD;

use super::budget::{Budget, HISTORIES};
use super::hashing::Secrets;
use super::shard::{OTHER_QUOTA, SECOND_BANK};
use crate::raw::{Block, Directory};
use crate::sync::{Acquire, AtomicU64, Mutex, Relaxed, Release};
use crate::update::{self, Seen};
use crate::{AnyAlgorithm, Decision, Nanos};

pub(super) const MAX_OVERRIDES: usize = 1 << 17;
const RECORDS_PER_BLOCK: usize = if cfg!(ratecore_loom) { 1 } else { 64 };
const WORDS: usize = AnyAlgorithm::WORDS;
const KIND_BITS: u64 = 3;

type Stored = [AtomicU64; WORDS];
type Record = [AtomicU64; 3 + WORDS];

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Limited,
    Unlimited,
    Blocked,
}

/// How one key is treated.
#[derive(Clone, Copy)]
pub(super) struct Rule {
    /// The quota that the state is kept under, even while it is not enforced.
    pub(super) words: [u64; WORDS],
    pub(super) kind: Kind,
    pub(super) until: Nanos,
}

impl Rule {
    #[inline(always)]
    pub(super) fn permanent(words: [u64; WORDS]) -> Self {
        Self { words, kind: Kind::Limited, until: Nanos::MAX }
    }

    pub(super) fn algorithm(&self) -> AnyAlgorithm {
        AnyAlgorithm::from_words(self.words)
    }

    /// The decision, if it does not depend on the state.
    #[inline(always)]
    pub(super) fn verdict(&self, cost: u64) -> Option<Decision> {
        let nothing_left = || Decision::new(0, 0, Duration::ZERO);
        match self.kind {
            Kind::Limited => None,
            Kind::Unlimited => Some(Decision::unlimited()),
            Kind::Blocked if cost == 0 => Some(nothing_left()),
            Kind::Blocked => Some(nothing_left().denied(None)),
        }
    }

    /// Whether a denial's wait depends on the quota that follows this rule.
    #[inline(always)]
    pub(super) fn ends_before_retry(&self, decision: &Decision, now: Nanos) -> bool {
        #[inline(never)]
        fn outlasts(denial: Decision, left: Nanos) -> bool {
            denial.retry_after().is_none_or(|wait| wait >= Duration::from_nanos(left))
        }
        !decision.is_allowed()
            && self.until != Nanos::MAX
            && outlasts(update::apart(decision), self.until - now)
    }
}

/// The word in a slot whose key has an override.
#[derive(Clone, Copy)]
pub(super) struct Pointer(usize);

impl Pointer {
    #[inline(always)]
    pub(super) fn from_word(word: u64) -> Option<Self> {
        let index = word.wrapping_sub(MAX_WORD + 1);
        (index < MAX_OVERRIDES as u64).then_some(Self(index as usize))
    }

    pub(super) fn word(self) -> u64 {
        MAX_WORD + 1 + self.0 as u64
    }
}

pub(super) struct Rules {
    banks: [Stored; 2],
    records: Directory<()>,
    stock: Mutex<Stock>,
    /// Counts the starts and ends of quota changes.
    pub(super) changes: AtomicU64,
    /// Held while a quota or override is set, so that those come one at a time.
    pub(super) setter: Mutex<Setter>,
}

#[derive(Default)]
pub(super) struct Setter {
    /// Which quota the shards are under.
    pub(super) quota_bits: u64,
    /// Ended overrides are looked for when this many records are in use.
    pub(super) next_purge: usize,
}

#[derive(Default)]
struct Stock {
    /// The first of a chain of free records, linked through their end times.
    free: Option<Pointer>,
    made: usize,
    in_use: usize,
}

impl Rules {
    /// The heap bytes of a new one.
    pub(super) const SIZE: usize = Directory::<()>::size(0);

    pub(super) fn new() -> Self {
        Self {
            banks: [(); 2].map(|()| core::array::from_fn(|_| AtomicU64::new(0))),
            records: Directory::new((), 0),
            stock: Mutex::new(Stock::default()),
            changes: AtomicU64::new(0),
            setter: Mutex::new(Setter::default()),
        }
    }

    /// A hint that some shard may be under another quota.
    #[inline(always)]
    pub(super) fn are_used(&self) -> bool {
        self.changes.load(Relaxed) != 0
    }

    /// The quota of a shard in `generation`, unless that is the table's first.
    pub(super) fn quota(&self, generation: u64) -> Option<AnyAlgorithm> {
        self.bank(generation).map(load).map(AnyAlgorithm::from_words)
    }

    #[inline(always)]
    fn bank(&self, generation: u64) -> Option<&Stored> {
        (generation & OTHER_QUOTA != 0)
            .then_some(&self.banks[usize::from(generation & SECOND_BANK != 0)])
    }

    /// Puts `algorithm` in the bank that shards under `quota_bits` do not use, and names it.
    pub(super) fn fill_other_bank(&self, quota_bits: u64, algorithm: AnyAlgorithm) -> u64 {
        let bank = !quota_bits & SECOND_BANK;
        store(&self.banks[usize::from(bank != 0)], algorithm.to_words());
        OTHER_QUOTA | bank
    }

    /// The state and rule behind a slot. `None` if it is frozen or under the table's first quota.
    #[inline(always)]
    pub(super) fn resolve<'a>(&'a self, slot: Seen<'a>) -> Option<(Seen<'a>, Rule)> {
        let (seen, kind, until, stored) = match Pointer::from_word(slot.word) {
            None => (slot, Kind::Limited, Nanos::MAX, self.bank(slot.mask)?),
            Some(pointer) => {
                let [cell, salt, until, stored @ ..] = self.record(pointer)?;
                let mask = salt.load(Acquire);
                let kind = match mask & KIND_BITS {
                    0 => Kind::Limited,
                    1 => Kind::Unlimited,
                    _ => Kind::Blocked,
                };
                (
                    Seen { cell, mask, word: cell.load(Acquire) ^ mask },
                    kind,
                    until.load(Acquire),
                    stored,
                )
            }
        };
        Some((seen, Rule { words: load(stored), kind, until }))
    }

    /// A new salt fails any swap that was prepared for the record's last use.
    pub(super) fn write(&self, pointer: Pointer, rule: &Rule, word: u64, secrets: &Secrets) {
        if let Some([cell, salt, until, algorithm @ ..]) = self.record(pointer) {
            let mask =
                secrets.hash(&[salt.load(Relaxed), pointer.word()]) & !KIND_BITS | rule.kind as u64;
            salt.store(mask, Release);
            until.store(rule.until, Release);
            store(algorithm, rule.words);
            cell.store(word ^ mask, Release);
        }
    }

    #[inline(always)]
    fn record(&self, Pointer(index): Pointer) -> Option<&Record> {
        let block = self.records.get((index / RECORDS_PER_BLOCK) as u64);
        block.items.get(index % RECORDS_PER_BLOCK * (3 + WORDS)..)?.first_chunk()
    }

    pub(super) fn in_use(&self) -> usize {
        self.stock.lock().in_use
    }

    pub(super) fn take(&self, budget: &Budget) -> Option<Pointer> {
        let mut stock = self.stock.lock();
        let pointer = match stock.free {
            Some(pointer) => {
                stock.free = Pointer::from_word(self.record(pointer)?[2].load(Relaxed));
                pointer
            }
            None => {
                if stock.made.is_multiple_of(RECORDS_PER_BLOCK) {
                    self.add_block(stock.made, budget)?;
                }
                stock.made += 1;
                Pointer(stock.made - 1)
            }
        };
        stock.in_use += 1;
        Some(pointer)
    }

    pub(super) fn give_back(&self, pointer: Pointer) {
        let mut stock = self.stock.lock();
        if let Some([_, _, next, ..]) = self.record(pointer) {
            next.store(stock.free.replace(pointer).map_or(0, Pointer::word), Release);
            stock.in_use -= 1;
        }
    }

    fn add_block(&self, first: usize, budget: &Budget) -> Option<()> {
        let number = Some(first / RECORDS_PER_BLOCK).filter(|_| first < MAX_OVERRIDES)?;
        let depth = usize::BITS - number.leading_zeros();
        self.records.deepen(depth, |bytes, build| budget.pay(HISTORIES, bytes, build))?;
        let words = RECORDS_PER_BLOCK * (3 + WORDS);
        let build = || Block::new((), words, |_| AtomicU64::new(0));
        let block = budget.pay(HISTORIES, Block::<()>::size(words), build)?;
        self.records.publish(block, number as u64, depth);
        Some(())
    }
}

#[inline(always)]
fn load(stored: &Stored) -> [u64; WORDS] {
    let mut words = [0; WORDS];
    for (word, stored) in words.iter_mut().zip(stored) {
        *word = stored.load(Acquire);
    }
    words
}

/// Skips the words that stay, which leaves few enough torn reads for loom to try them all.
fn store(stored: &Stored, words: [u64; WORDS]) {
    for (stored, word) in stored.iter().zip(words) {
        // Relaxed: a lock has passed from the last writer to this one.
        if stored.load(Relaxed) != word {
            stored.store(word, Release);
        }
    }
}

//! Changes to a shard, under its lock.
//!
//! Readers go on meanwhile. Every store to a tag, key or state is a Release, and pairs with the
//! Acquire loads in [`Shard::look`].

use ratecore_algorithms::FRESH;

use super::hashing::Secrets;
use super::shard::{CELLS, LANES, MAX_KEYS, REBUILDING, SLOTS, Shard, home, tag};
use crate::Nanos;
use crate::key::MAX_WIDTH;
use crate::sync::{MutexGuard, Relaxed, Release};

/// No state has this value, so swapping it in fails every swap that is under way.
const FROZEN: u64 = u64::MAX;

/// What only the lock's holder needs to know of a shard.
#[derive(Default)]
pub(super) struct Books {
    pub(super) keys: usize,
    /// How many low bits all of the shard's hashes share.
    pub(super) depth: u32,
    rebuilds: u64,
    /// A shard that is full and cannot split is not worth sweeping before this.
    pub(super) next_sweep: Nanos,
    /// Some key that has been dropped was busy until then.
    pub(super) forgotten_until: Nanos,
    pub(super) overflow_decisions: u64,
}

pub(super) struct Writer<'a> {
    pub(super) shard: Shard<'a>,
    pub(super) books: MutexGuard<'a, Books>,
}

/// A key and its state, out of their slot.
struct Tenant {
    key: [u64; MAX_WIDTH],
    word: u64,
}

impl<'a> Writer<'a> {
    #[inline]
    pub(super) fn lock(shard: Shard<'a>) -> Self {
        Self { shard, books: shard.head.books.lock() }
    }

    #[inline]
    pub(super) fn has_room(&self) -> bool {
        self.books.keys < MAX_KEYS && self.shard.has_slots()
    }

    /// The state of the overflow cell for `hash`. Cells are used only under the lock.
    #[inline]
    pub(super) fn cell(&self, hash: u64) -> u64 {
        self.shard.words[home(hash) % CELLS].load(Relaxed)
    }

    #[inline]
    pub(super) fn set_cell(&mut self, hash: u64, word: u64) {
        self.shard.words[home(hash) % CELLS].store(word, Relaxed);
    }

    /// Takes on what `parent` remembers of keys that have no slot.
    pub(super) fn inherit(&mut self, parent: &Writer<'_>) {
        self.books.depth = parent.books.depth;
        self.books.forgotten_until = parent.books.forgotten_until;
        for (cell, source) in self.shard.words.iter().zip(&parent.shard.words[..CELLS]) {
            cell.store(source.load(Relaxed), Relaxed);
        }
    }

    /// Every key's state, as it was a moment ago.
    pub(super) fn states(&self) -> impl Iterator<Item = u64> + 'a {
        let (shard, mask) = (self.shard, self.generation());
        shard.occupied().map(move |index| shard.slot(index).0.load(Relaxed) ^ mask)
    }

    #[inline]
    pub(super) fn insert(&mut self, key: &[u64], hash: u64, word: u64) {
        self.fill(self.shard.vacancy(hash), key, hash, word ^ self.generation());
        self.books.keys += 1;
    }

    /// Drops the keys whose states are at most `idle_ceiling`, and returns the largest such state.
    /// With a `sibling`, moves there the keys whose hash has the bit at this shard's depth set.
    pub(super) fn rebuild(
        &mut self,
        secrets: &Secrets,
        idle_ceiling: u64,
        mut sibling: Option<&mut Writer<'_>>,
    ) -> u64 {
        let (shard, width) = (self.shard, self.shard.width);
        let old = self.generation();
        self.books.rebuilds += 1;
        let new = secrets.hash(&[old, self.books.rebuilds]) & !REBUILDING;
        // Relaxed: each Release store below publishes it.
        shard.head.generation.store(old | REBUILDING, Relaxed);

        let mut largest_dropped = FRESH;
        let mut misplaced = [false; SLOTS];
        let mut tenant = Tenant { key: [0; MAX_WIDTH], word: FRESH };
        for index in shard.occupied() {
            let (state, _) = shard.slot(index);
            // A swap, so that a check which lands just before it is kept and a later one fails.
            let word = state.swap(FROZEN ^ old, Release) ^ old;
            if word <= idle_ceiling {
                largest_dropped = largest_dropped.max(word);
                self.remove(index);
                continue;
            }
            self.read(index, &mut tenant);
            let hash = secrets.hash(&tenant.key[..width]);
            if let Some(sibling) = sibling.as_mut().filter(|_| hash >> self.books.depth & 1 == 1) {
                sibling.insert(&tenant.key[..width], hash, word);
                self.remove(index);
                continue;
            }
            state.store(word ^ new, Release);
            if index != home(hash) {
                misplaced[index] = true;
                self.set_tag(index, 0);
            }
        }
        self.reseat(secrets, &mut misplaced);
        // Release pairs with the first load in `Shard::look`, and publishes all of the above.
        shard.head.generation.store(new, Release);
        largest_dropped
    }

    /// Moves each untagged tenant in `misplaced` as near to home as the gaps now allow.
    fn reseat(&mut self, secrets: &Secrets, misplaced: &mut [bool; SLOTS]) {
        let width = self.shard.width;
        let mut tenants = [(); 2].map(|()| Tenant { key: [0; MAX_WIDTH], word: FRESH });
        let [mut moving, mut evicted] = tenants.each_mut();
        for start in 0..SLOTS {
            let mut is_moving = core::mem::take(&mut misplaced[start]);
            if is_moving {
                self.read(start, moving);
            }
            while is_moving {
                let hash = secrets.hash(&moving.key[..width]);
                let index = self.shard.vacancy(hash);
                is_moving = core::mem::take(&mut misplaced[index]);
                if is_moving {
                    self.read(index, evicted);
                }
                self.fill(index, &moving.key[..width], hash, moving.word);
                core::mem::swap(&mut moving, &mut evicted);
            }
        }
    }

    #[inline]
    fn generation(&self) -> u64 {
        self.shard.head.generation.load(Relaxed)
    }

    #[inline]
    fn read(&self, index: usize, tenant: &mut Tenant) {
        let (state, key) = self.shard.slot(index);
        tenant.word = state.load(Relaxed);
        for (word, stored) in tenant.key.iter_mut().zip(key) {
            *word = stored.load(Relaxed);
        }
    }

    #[inline]
    fn fill(&mut self, index: usize, key: &[u64], hash: u64, masked_word: u64) {
        let (state, stored) = self.shard.slot(index);
        for (stored, &word) in stored.iter().zip(key) {
            stored.store(word, Release);
        }
        state.store(masked_word, Release);
        self.set_tag(index, tag(hash));
    }

    #[inline]
    fn remove(&mut self, index: usize) {
        self.set_tag(index, 0);
        self.books.keys -= 1;
    }

    #[inline]
    fn set_tag(&mut self, index: usize, tag: u64) {
        let (tags, shift) = (&self.shard.head.tags[index / LANES], 8 * (index % LANES));
        tags.store(tags.load(Relaxed) & !(0xff << shift) | tag << shift, Release);
    }
}

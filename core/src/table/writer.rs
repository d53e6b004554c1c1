//! Changes to a shard, under its lock.
//!
//! Readers go on meanwhile. Every store to a tag, key or state is a Release, and pairs with the
//! Acquire loads in [`Shard::look`].

use alloc::boxed::Box;
use core::mem;

use ratecore_algorithms::{FRESH, History, MAX_WORD};

use super::hashing::Secrets;
use super::shard::{
    CELLS, LANES, MAX_KEYS, QUOTA_BITS, REBUILDING, SLOTS, Shard, SlotList, home, tag,
};
use crate::Nanos;
use crate::key::MAX_WIDTH;
use crate::lots::{self, Lots};
use crate::raw;
use crate::sync::{MutexGuard, Relaxed, Release};
use crate::update::Seen;

/// One for each overflow cell and then each slot, or none if the algorithm keeps no history.
pub(super) type Histories = Box<[History<Lots>]>;

/// What only the lock's holder needs to know of a shard.
#[derive(Default)]
pub(super) struct Books {
    pub(super) keys: usize,
    /// How many low bits all of the shard's hashes share.
    pub(super) depth: u32,
    pub(super) overrides: u16,
    /// Whether any overflow cell has been used. Until then, new keys skip that cache line.
    has_overflowed: bool,
    rebuilds: u64,
    /// A shard that is full and cannot split is not worth sweeping before this.
    pub(super) next_sweep: Nanos,
    /// Some key without a slot may have been busy until then, and there is no record of it.
    pub(super) forgotten_until: Nanos,
    pub(super) overflow_decisions: u64,
    /// A shard is not worth searching for idle histories before this.
    pub(super) next_reclaim: Nanos,
    pub(super) histories: Histories,
}

impl Books {
    pub(super) fn new(histories: Histories) -> Self {
        Self { histories, ..Self::default() }
    }
}

/// What a rebuild dropped.
pub(super) struct Dropped {
    pub(super) largest_word: u64,
    pub(super) history_bytes: usize,
}

pub(super) struct Writer<'a> {
    pub(super) shard: Shard<'a>,
    pub(super) books: MutexGuard<'a, Books>,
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

    #[inline(always)]
    pub(super) fn look(&self, index: usize) -> Seen<'a> {
        Seen::load(self.shard.slot(index).0, self.generation())
    }

    #[inline(always)]
    pub(super) fn history(&mut self, index: usize) -> Option<&mut History<Lots>> {
        self.books.histories.get_mut(CELLS + index)
    }

    /// Overlaps the history's cache miss with the slot's, for a key that is at home.
    #[inline(always)]
    pub(super) fn prefetch_history(&self, hash: u64) {
        raw::prefetch(&self.books.histories, CELLS + home(hash));
        raw::prefetch(&self.books.histories, CELLS + home(hash) + 1);
    }

    /// The state of the overflow cell for `hash`. Cells are used only under the lock, and their
    /// histories never grow, so copying one allocates nothing.
    #[inline(always)]
    pub(super) fn cell(&self, hash: u64) -> (u64, History<Lots>) {
        if !self.books.has_overflowed {
            return (FRESH, History::default());
        }
        let cell = home(hash) % CELLS;
        let history = self.books.histories.get(cell).cloned().unwrap_or_default();
        (self.shard.words[cell].load(Relaxed), history)
    }

    #[inline]
    pub(super) fn set_cell(&mut self, hash: u64, word: u64, history: History<Lots>) {
        let cell = home(hash) % CELLS;
        self.books.has_overflowed = true;
        self.shard.words[cell].store(word, Relaxed);
        if let Some(stored) = self.books.histories.get_mut(cell) {
            *stored = history;
        }
    }

    /// Takes on what `parent` remembers of keys that have no slot.
    pub(super) fn inherit(&mut self, parent: &Writer<'_>) {
        self.books.depth = parent.books.depth;
        self.books.has_overflowed = parent.books.has_overflowed;
        self.books.forgotten_until = parent.books.forgotten_until;
        for (cell, source) in self.shard.words.iter().zip(&parent.shard.words[..CELLS]) {
            cell.store(source.load(Relaxed), Relaxed);
        }
        for (cell, source) in
            self.books.histories.iter_mut().zip(&parent.books.histories).take(CELLS)
        {
            cell.clone_from(source);
        }
    }

    /// Every key's state, as it was a moment ago.
    pub(super) fn states<'b>(&self, buffer: &'b mut [u64; SLOTS]) -> &'b mut [u64] {
        for (state, index) in buffer.iter_mut().zip(self.shard.occupied().iter()) {
            *state = self.look(index).word;
        }
        &mut buffer[..self.books.keys]
    }

    #[inline(always)]
    pub(super) fn insert(
        &mut self,
        key: &[u64],
        hash: u64,
        word: u64,
        history: History<Lots>,
    ) -> usize {
        let index = self.shard.vacancy(hash);
        let (state, stored) = self.shard.slot(index);
        for (stored, &word) in stored.iter().zip(key) {
            stored.store(word, Release);
        }
        state.store(word ^ self.generation(), Release);
        self.set_tag(index, tag(hash));
        self.books.keys += 1;
        self.books.overrides += u16::from(word > MAX_WORD);
        if let Some(stored) = self.history(index) {
            *stored = history;
        }
        index
    }

    /// Drops the keys whose states are at most `idle_ceiling`.
    /// With a `sibling`, moves there the keys whose hash has the bit at this shard's depth set.
    pub(super) fn rebuild(
        &mut self,
        secrets: &Secrets,
        idle_ceiling: u64,
        sibling: Option<&mut Writer<'_>>,
    ) -> Dropped {
        // One-word keys get a copy without loops, as they have no other work to hide this behind.
        match self.shard.width {
            1 => self.rebuild_as(1, secrets, idle_ceiling, sibling),
            width => self.rebuild_as(width, secrets, idle_ceiling, sibling),
        }
    }

    #[inline(always)]
    fn rebuild_as(
        &mut self,
        width: usize,
        secrets: &Secrets,
        idle_ceiling: u64,
        sibling: Option<&mut Writer<'_>>,
    ) -> Dropped {
        self.shard.width = width;
        let shard = self.shard;
        // Sorting the slots into lists first keeps coin-toss branches out of every loop.
        let [mut idle, mut leaving, mut away] = [const { SlotList::EMPTY }; 3];
        let mut hashes = [0; SLOTS];
        let mut key = [0; MAX_WIDTH];
        let leaving_bit = u64::from(sibling.is_some()) << self.books.depth;
        let new = self.remask(
            secrets,
            self.generation(),
            #[inline(always)]
            |writer, index, word| {
                let hash = secrets.hash(writer.key(index, &mut key));
                hashes[index] = hash;
                let (is_live, stays) = (word > idle_ceiling, hash & leaving_bit == 0);
                idle.push_if(!is_live, index);
                leaving.push_if(is_live & !stays, index);
                away.push_if(is_live & stays & !shard.is_near_home(index, hash), index);
                word
            },
        );
        let word = |index| shard.slot(index).0.load(Relaxed) ^ new;
        let dropped = Dropped {
            largest_word: idle.iter().map(word).max().unwrap_or(FRESH),
            history_bytes: idle
                .iter()
                .map(|index| lots::heap_bytes(self.remove(index).capacity()))
                .sum(),
        };
        if let Some(sibling) = sibling {
            sibling.shard.width = width;
            for index in leaving.iter() {
                let history = self.remove(index);
                self.books.overrides -= u16::from(word(index) > MAX_WORD);
                sibling.insert(self.key(index, &mut key), hashes[index], word(index), history);
            }
        }
        self.reseat(&away, &mut hashes);
        self.open(new);
        dropped
    }

    /// Starts a generation under the quota that `quota_bits` name, with each word as `convert`
    /// makes it while the slot is frozen.
    pub(super) fn restate(
        &mut self,
        secrets: &Secrets,
        quota_bits: u64,
        convert: impl FnMut(&mut Self, usize, u64) -> u64,
    ) {
        let generation = self.remask(secrets, quota_bits, convert);
        self.open(generation);
        // These were worked out from states that may now be idle sooner.
        (self.books.next_sweep, self.books.next_reclaim) = (0, 0);
    }

    /// Closes the shard to readers, and returns the generation that its words are now masked for.
    #[inline(always)]
    fn remask(
        &mut self,
        secrets: &Secrets,
        quota_bits: u64,
        mut convert: impl FnMut(&mut Self, usize, u64) -> u64,
    ) -> u64 {
        let (shard, old) = (self.shard, self.generation());
        self.books.rebuilds += 1;
        let secret = secrets.hash(&[old, self.books.rebuilds]);
        let new = secret & !(REBUILDING | QUOTA_BITS) | quota_bits & QUOTA_BITS;
        // Relaxed: each Release store to a slot publishes it.
        shard.head.generation.store(old | REBUILDING, Relaxed);
        for index in shard.occupied().iter() {
            let seen = Seen { cell: shard.slot(index).0, mask: old, word: FRESH };
            let word = convert(self, index, seen.freeze());
            Seen { mask: new, ..seen }.thaw(word);
        }
        new
    }

    /// Release pairs with the first load in `Shard::look`, and publishes the generation's slots.
    fn open(&mut self, generation: u64) {
        self.shard.head.generation.store(generation, Release);
    }

    /// Gives each overflow cell the state that `convert` makes of its own.
    pub(super) fn convert_cells(
        &mut self,
        mut convert: impl FnMut(u64, &mut History<Lots>) -> u64,
    ) {
        for (index, cell) in self.shard.words[..CELLS].iter().enumerate() {
            let mut unused = History::default();
            let history = self.books.histories.get_mut(index).unwrap_or(&mut unused);
            cell.store(convert(cell.load(Relaxed), history), Relaxed);
        }
    }

    /// Moves each of these keys as near to home as the gaps now allow.
    fn reseat(&mut self, away: &SlotList, hashes: &mut [u64; SLOTS]) {
        let mut unseated = [false; SLOTS];
        for index in away.iter() {
            unseated[index] = true;
            self.set_tag(index, 0);
        }
        for index in away.iter() {
            // A key that is bound for another unseated key's slot trades places with it.
            while unseated[index] {
                let target = self.shard.vacancy(hashes[index]);
                self.exchange(index, target);
                self.set_tag(target, tag(hashes[index]));
                hashes[index] = hashes[target];
                unseated[index] = unseated[target];
                unseated[target] = false;
            }
        }
    }

    #[inline]
    fn exchange(&mut self, first: usize, second: usize) {
        if !self.books.histories.is_empty() {
            self.books.histories.swap(CELLS + first, CELLS + second);
        }
        for (first, second) in
            self.shard.slot_words(first).iter().zip(self.shard.slot_words(second))
        {
            let word = first.load(Relaxed);
            first.store(second.load(Relaxed), Release);
            second.store(word, Release);
        }
    }

    #[inline(always)]
    pub(super) fn generation(&self) -> u64 {
        self.shard.head.generation.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn key<'b>(&self, index: usize, buffer: &'b mut [u64; MAX_WIDTH]) -> &'b [u64] {
        for (word, stored) in buffer.iter_mut().zip(self.shard.slot(index).1) {
            *word = stored.load(Relaxed);
        }
        &buffer[..self.shard.width]
    }

    #[inline]
    fn remove(&mut self, index: usize) -> History<Lots> {
        self.set_tag(index, 0);
        self.books.keys -= 1;
        self.history(index).map(mem::take).unwrap_or_default()
    }

    #[inline]
    fn set_tag(&mut self, index: usize, tag: u64) {
        let (tags, shift) = (&self.shard.head.tags[index / LANES], 8 * (index % LANES));
        tags.store(tags.load(Relaxed) & !(0xff << shift) | tag << shift, Release);
    }
}

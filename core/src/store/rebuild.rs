//! Moving a shard's keys: to drop the idle ones, to split it, or to merge it with its sibling.
//!
//! Each of these closes the shard, freezes its keys, copies those that stay to the stack, and puts
//! them back in a new generation.

use ratecore_algorithms::{FRESH, MAX_WORD};

use super::accounts::Held;
use super::pool::{BLOCK_WORDS, Priority};
use super::shard::FIRST_SLOTS;
use super::writer::Writer;
use super::{Layout, Record, Shard, Slot, Store, side_words};
use crate::state::{Frozen, Side};
use crate::sync::{AtomicU64, Relaxed, Release};
use crate::{Algorithm, AnyAlgorithm, Nanos};

/// Under a generous quota keys go idle between their calls. A table of less than 2^this shards
/// keeps them for [`GRACE`], so that regular callers stay on the lock-free path.
const SMALL_DEPTH: u32 = if cfg!(ratecore_loom) { 0 } else { 7 };
const GRACE: Nanos = 1_000_000_000;

/// The hash bits above these pick the slot and the tag.
const MAX_DEPTH: u32 = 30;

/// How much more work one call may do for the table, in steps of about 10 ns.
pub(super) struct Effort(pub(super) usize);

impl Effort {
    /// A check can spend three of these: in its own shard, to find memory, and to tidy.
    pub(super) const ONE_CALL: Self = Self(20_000);
    /// Following a chain misses the cache at each node.
    pub(super) const PER_NODE: usize = 10;

    pub(super) fn spend(&mut self, steps: usize) {
        self.0 = self.0.saturating_sub(steps);
    }

    pub(super) fn is_spent(&self) -> bool {
        self.0 == 0
    }
}

/// Tells which of a shard's keys have been idle since some instant.
pub(super) struct IdleTest {
    pub(super) quota: AnyAlgorithm,
    since: Nanos,
    ceiling: u64,
}

/// Copies of slots, each as its word, its key and its side words.
pub(super) struct Moving {
    words: [u64; BLOCK_WORDS],
    layout: Layout,
    keys: usize,
}

impl Moving {
    pub(super) fn new(layout: Layout) -> Self {
        Self { words: [0; BLOCK_WORDS], layout, keys: 0 }
    }

    /// Takes the state of a frozen slot, which stays frozen.
    #[inline(always)]
    pub(super) fn take(&mut self, slot: Frozen<'_>, key: &[AtomicU64]) {
        let copy = &mut self.words[self.keys * self.layout.stride()..][..self.layout.stride()];
        let (head, side) = copy.split_at_mut(1 + self.layout.width);
        head[0] = slot.0.word;
        head[1..].iter_mut().zip(key).for_each(|(to, from)| *to = from.load(Relaxed));
        side.iter_mut().zip(slot.0.side.0).for_each(|(to, from)| *to = from.load(Relaxed));
        self.keys += 1;
        slot.abandon();
    }
}

impl Store {
    pub(super) fn idle_test(&self, writer: &Writer<'_>, since: Nanos) -> IdleTest {
        let quota = self.quota(writer.quota());
        IdleTest { quota, since, ceiling: quota.idle_ceiling(since) }
    }

    /// Whether the key in `slot` was idle a moment ago.
    #[inline(always)]
    pub(super) fn seems_idle(&self, slot: Slot<'_>, test: &IdleTest) -> bool {
        slot.seen.word <= test.ceiling
            || slot.seen.word > MAX_WORD
                && self.current_record(slot).is_some_and(|(record, quota)| {
                    Self::busy_until(&record, &quota, record.seen.word, test).is_some()
                })
    }

    /// The record that `slot` points to and its quota, unless that is being replaced.
    pub(super) fn current_record<'a>(
        &'a self,
        slot: Slot<'a>,
    ) -> Option<(Record<'a>, AnyAlgorithm)> {
        let record = self.record(slot.record()?)?;
        let quota = self.quota_in(record.quota)?;
        record.is_current(slot).then_some((record, quota))
    }

    /// When the key of a record with this word became idle, if it passes `test`.
    fn busy_until(
        record: &Record<'_>,
        quota: &AnyAlgorithm,
        word: u64,
        test: &IdleTest,
    ) -> Option<Nanos> {
        let (terms, refunds) = (record.terms(), record.load_refunds());
        let notes_end = terms.until.max(terms.paused_until).max(refunds.matters_until);
        if record.is_queued() || notes_end > test.since || word > quota.idle_ceiling(test.since) {
            return None;
        }
        let mut idle_at = quota.idle_at(word);
        if terms.has_own_quota() && idle_at.max(refunds.matters_until) > terms.until {
            // The key's usage moved to the usual quota when its override ended, so it may still
            // count there.
            idle_at = idle_at.max(test.quota.refilled_at(terms.until));
        }
        Some(idle_at.max(notes_end)).filter(|&time| time <= test.since)
    }

    /// Frees a key if it passes `test`, and then says when it became idle.
    pub(super) fn drop_if_idle(
        &self,
        held: &mut Held<'_>,
        test: &IdleTest,
        effort: &mut Effort,
    ) -> Option<Nanos> {
        let busy_until = match &held.record {
            Some((_, record, state)) => {
                Self::busy_until(record, &self.quota(Some(record.quota)), state.0.word, test)?
            }
            None if held.slot.0.word <= test.ceiling => test.quota.idle_at(held.slot.0.word),
            None => return None,
        };
        effort.spend(Effort::PER_NODE * self.empty(held, &test.quota));
        Some(busy_until)
    }

    /// Closes a shard, and moves out the keys that do not pass `test`. Idle keys that hold nodes
    /// stay too, once the effort is spent.
    pub(super) fn drain(
        &self,
        writer: &mut Writer<'_>,
        moving: &mut Moving,
        test: &IdleTest,
        effort: &mut Effort,
    ) {
        // Slots of two words get their own copy of this code without loops, whose cost would show
        // there.
        if writer.shard.layout == Layout::new(1, 0) {
            (writer.shard.layout, moving.layout) = (Layout::new(1, 0), Layout::new(1, 0));
            self.drain_inline(writer, moving, test, effort);
        } else {
            self.drain_inline(writer, moving, test, effort);
        }
    }

    #[inline(always)]
    fn drain_inline(
        &self,
        writer: &mut Writer<'_>,
        moving: &mut Moving,
        test: &IdleTest,
        effort: &mut Effort,
    ) {
        writer.close();
        let has_nodes = matches!(test.quota.shape(), ratecore_algorithms::Shape::Log { .. });
        let (mut largest_dropped, mut busy_until) = (FRESH, 0);
        for (slot, key) in writer.slots() {
            let slot = slot.seen.seize();
            let word = slot.0.word;
            if word > test.ceiling && word <= MAX_WORD {
                moving.take(slot, key);
            } else if word <= MAX_WORD && !has_nodes {
                largest_dropped = largest_dropped.max(word);
                slot.abandon();
            } else if effort.is_spent() {
                moving.take(slot, key);
            } else {
                let mut held = self.hold(slot);
                let dropped = self.drop_if_idle(&mut held, test, effort);
                let slot = held.into_slot();
                busy_until = busy_until.max(dropped.unwrap_or(0));
                if dropped.is_some() { slot.abandon() } else { moving.take(slot, key) }
            }
        }
        effort.spend(writer.meta.keys);
        let busy_until = busy_until.max(test.quota.idle_at(largest_dropped));
        writer.meta.forgotten_until = writer.meta.forgotten_until.max(busy_until);
    }

    /// Puts `moving` in the first of `writers`, or, if there are two, in the one that the hash's
    /// bit at `depth` picks. Opens them.
    pub(super) fn refill(&self, writers: &mut [&mut Writer<'_>], moving: &Moving, depth: u32) {
        // This is when a shard takes up the layout that its quota wants.
        let wanted = self.layout_for(writers[0], &self.quota(writers[0].quota()));
        let fits = writers[0].is_whole_block() && moving.keys <= wanted.capacity();
        let layout = if fits { wanted } else { moving.layout };
        const NARROWEST: Layout = Layout::new(1, 0);
        if (layout, moving.layout) == (NARROWEST, NARROWEST) {
            self.refill_inline(writers, moving, (NARROWEST, NARROWEST), depth);
        } else {
            self.refill_inline(writers, moving, (moving.layout, layout), depth);
        }
    }

    #[inline(always)]
    fn refill_inline(
        &self,
        writers: &mut [&mut Writer<'_>],
        moving: &Moving,
        (from, to): (Layout, Layout),
        depth: u32,
    ) {
        writers.iter_mut().for_each(|writer| writer.clear(to, &self.secrets));
        for copy in moving.words.chunks_exact(from.stride()).take(moving.keys) {
            let (key, side) = copy[1..].split_at(from.width);
            let key = self.hashed(key);
            let writer = &mut *writers[(key.hash >> depth) as usize & (writers.len() - 1)];
            writer.shard.layout = to;
            let index = writer.vacancy(key.hash);
            let Side(cells) = writer.side(index);
            cells.iter().zip(side).for_each(|(cell, &word)| cell.store(word, Release));
            writer.occupy(index, key, copy[0]);
        }
        writers.iter_mut().for_each(|writer| writer.open());
    }

    pub(super) fn layout_for(&self, writer: &Writer<'_>, quota: &AnyAlgorithm) -> Layout {
        Layout::for_side(writer.shard.layout.width, side_words(quota))
    }

    /// Drops the keys that pass `test`.
    pub(super) fn sweep(&self, writer: &mut Writer<'_>, test: &IdleTest, effort: &mut Effort) {
        let mut moving = Moving::new(writer.shard.layout);
        self.drain(writer, &mut moving, test, effort);
        self.refill(&mut [writer], &moving, 0);
    }

    /// Finds room in a full shard. Returns whether anything changed, after which the lock may no
    /// longer be the one for `hash`.
    #[inline(never)]
    pub(super) fn make_room<'a>(&'a self, writer: &mut Writer<'a>, hash: u64, now: Nanos) -> bool {
        let may_sweep = now >= writer.meta.next_sweep && !writer.is_stub();
        let sweeps = |writer: &mut Writer<'_>, test: &IdleTest, share: usize| {
            let idle = || writer.slots().filter(|&(slot, _)| self.seems_idle(slot, test)).count();
            // A sweep that dropped fewer idle keys would leave the shard to fill up again at once.
            let is_worthwhile = may_sweep && idle() >= writer.meta.keys.div_ceil(share);
            is_worthwhile.then(|| self.sweep(writer, test, &mut { Effort::ONE_CALL })).is_some()
        };
        let grace = if writer.meta.depth < SMALL_DEPTH { GRACE } else { 0 };
        let long_idle = self.idle_test(writer, now.saturating_sub(grace));
        if sweeps(writer, &long_idle, 4)
            || self.grow(writer, hash, &long_idle).is_some()
            || sweeps(writer, &self.idle_test(writer, now), 8)
        {
            return true;
        }
        if may_sweep {
            let refill = long_idle.quota.refilled_at(now).saturating_sub(now);
            writer.meta.next_sweep = now.saturating_add((refill / 64).min(GRACE));
        }
        false
    }

    /// Splits a shard, or gives a width the next larger size of shard. Drops the keys that pass
    /// `test` on the way. The lock is then the one for the lower half, or for no hash.
    pub(super) fn grow<'a>(
        &'a self,
        writer: &mut Writer<'a>,
        hash: u64,
        test: &IdleTest,
    ) -> Option<()> {
        let (directory, depth) = (writer.shard.layout.directory(), writer.meta.depth);
        let is_split = writer.is_whole_block();
        let layout = match writer.is_stub() {
            true => self.layout_for(writer, &test.quota),
            false => writer.shard.layout,
        };
        let number = {
            let stock = &mut *self.pool.stock.lock();
            if is_split {
                (depth < MAX_DEPTH).then(|| self.pool.deepen(stock, directory, depth + 1))??;
            }
            match writer.is_stub() {
                true => self.pool.take_first_block(stock, directory, layout.offset(FIRST_SLOTS))?,
                false => self.pool.take_block(stock, Priority::Newcomer)?,
            }
        };
        let block = self.pool.arena.block(number);
        let mut new = Writer::new(Shard { block, layout }, block.meta()?.lock());
        new.set_quota(writer.quota(), writer.quota_id());
        if is_split || writer.is_stub() {
            self.retain_quota(writer.quota());
        }

        let mut moving = Moving::new(layout);
        if !writer.is_stub() {
            self.drain(writer, &mut moving, test, &mut { Effort::ONE_CALL });
        }
        writer.meta.depth += u32::from(is_split);
        writer.meta.next_sweep = 0;
        (new.meta.depth, new.meta.next_sweep) = (writer.meta.depth, 0);
        new.meta.forgotten_until = writer.meta.forgotten_until;
        new.meta.overflow.clone_from(&writer.meta.overflow);
        match is_split {
            true => self.refill(&mut [writer, &mut new], &moving, depth),
            false => self.refill(&mut [&mut new], &moving, depth),
        }
        // Until this is done, a moved key misses, waits for the lock, and then finds the new shard.
        self.pool.arena.publish(directory, hash | 1 << depth, new.meta.depth, number);
        Some(())
    }

    /// Merges a shard with its sibling if their keys are at most `quarters` of one shard's capacity.
    /// `writer` is then the merged shard's.
    pub(super) fn merge<'a>(
        &'a self,
        writer: &mut Writer<'a>,
        hash: u64,
        (quarters, now): (usize, Nanos),
        effort: &mut Effort,
    ) -> Option<()> {
        let (layout, depth) = (writer.shard.layout, writer.meta.depth.checked_sub(1)?);
        let most = layout.capacity() * quarters / 4;
        let route = || self.pool.arena.route(layout.directory(), hash ^ 1 << depth);
        let block = Some(route()).filter(|_| writer.meta.keys <= most)?;
        // Waiting for it could deadlock with a thread that holds it and wants this one.
        let meta = block.meta()?.try_lock()?;
        let block = Some(route()).filter(|owner| owner.is(block))?;
        let mut other = Writer::new(Shard { block, layout: Layout::of(block, layout.width) }, meta);
        let is_alike = (other.meta.depth, other.quota_id()) == (depth + 1, writer.quota_id());
        if !is_alike || other.shard.layout != layout || writer.meta.keys + other.meta.keys > most {
            return None;
        }
        if other.meta.number < writer.meta.number {
            core::mem::swap(writer, &mut other);
        }

        let (mut moving, keep_all) = (Moving::new(layout), self.idle_test(writer, 0));
        for shard in [&mut *writer, &mut other] {
            self.drain(shard, &mut moving, &keep_all, effort);
        }
        (writer.meta.depth, writer.meta.next_sweep) = (depth, 0);
        writer.meta.forgotten_until = writer.meta.forgotten_until.max(other.meta.forgotten_until);
        if other.meta.overflow.until != 0 || writer.meta.overflow.until != 0 {
            // The merged shard drops what its overflow cells held until `ended`, and must remember
            // that.
            let ended = now.min(other.meta.overflow.until.max(writer.meta.overflow.until));
            writer.meta.forgotten_until = writer.meta.forgotten_until.max(ended);
        }
        writer.meta.overflow.merge(&other.meta.overflow, now);
        self.refill(&mut [writer], &moving, 0);
        effort.spend(
            self.pool.arena.publish(layout.directory(), hash, depth, writer.meta.number) / 4,
        );

        self.release_quota(other.quota());
        let number = other.meta.number;
        drop(other);
        self.pool.stock.lock().give_back(number);
        Some(())
    }
}

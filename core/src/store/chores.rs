//! What tidying does to one shard: sweeping out its idle keys, and repacking its keys' nodes.

use ratecore_algorithms::{Lots, Shape};

use super::accounts::Held;
use super::log::COARSE_LOTS;
use super::pool::BLOCK_WORDS;
use super::rebuild::{Effort, Moving};
use super::shard::{FIRST_SLOTS, pointer_to};
use super::writer::Writer;
use super::{Layout, Log, Shard, Slot, Store, side_words};
use crate::state::Side;
use crate::{Algorithm, AnyAlgorithm, Nanos};

/// The effort of fetching a shard that is not in the cache.
const PER_SHARD: usize = 100;

/// How hard a sweep looks for memory.
#[derive(Clone, Copy)]
pub(super) struct Sweep {
    pub(super) now: Nanos,
    /// Keys are dropped if they have been idle since this.
    pub(super) idle_since: Nanos,
    /// Siblings merge if their keys fill at most this many quarters of one.
    pub(super) quarters: usize,
    /// Whether idle keys are dropped even where that frees nothing.
    pub(super) drops_all: bool,
    /// Whether a width with very few keys gives up its last block.
    pub(super) is_tight: bool,
}

/// What a sweep found.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gain {
    /// Too little to be worth hurrying for.
    Little,
    Some,
    /// Most of a shard's keys were idle, so those of its neighbours will be too.
    Plenty,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Repack {
    /// Moves nodes to lower slabs, so that the higher ones empty.
    Move,
    /// Makes long logs coarser.
    Coarsen,
}

impl Store {
    /// Drops a shard's idle keys and merges it, where that frees memory.
    pub(super) fn sweep_shard<'a>(
        &'a self,
        writer: &mut Writer<'a>,
        hash: u64,
        sweep: Sweep,
        effort: &mut Effort,
    ) -> Gain {
        let mut gain = self.sweep_keys(writer, sweep, effort);
        while self.merge(writer, hash, (sweep.quarters, sweep.now), effort).is_some() {
            effort.spend(PER_SHARD + 2 * writer.meta.keys);
            gain = gain.max(Gain::Some);
            if effort.is_spent() {
                break;
            }
            // The sibling may have brought idle keys, and a cursor will now step over it.
            gain = gain.max(self.sweep_keys(writer, sweep, effort));
        }
        if sweep.is_tight && self.return_to_first_block(writer, effort).is_some() {
            gain = gain.max(Gain::Some);
        }
        gain
    }

    fn sweep_keys(&self, writer: &mut Writer<'_>, sweep: Sweep, effort: &mut Effort) -> Gain {
        let test = self.idle_test(writer, sweep.idle_since);
        let (mut idle, mut records, mut frees_nodes, mut has_outdated) = (0, 0, false, false);
        for (slot, _) in writer.slots() {
            records += usize::from(slot.record().is_some());
            if self.seems_idle(slot, &test) {
                idle += 1;
                frees_nodes = frees_nodes || self.may_have_nodes(slot, &test.quota);
            } else {
                has_outdated = has_outdated || self.is_outdated(slot, &test.quota, sweep.now);
            }
        }
        let (keys, capacity) = (writer.meta.keys, writer.capacity());
        effort.spend(if writer.is_whole_block() { PER_SHARD } else { 10 } + keys / 2 + 6 * records);

        // Emptying slots gains nothing unless the shard can then merge. Of two that can, one has
        // at most half of their keys.
        let (live, most) = (keys - idle, capacity * sweep.quarters / 4);
        let may_free_block = match writer.meta.depth {
            0 => sweep.is_tight && writer.is_whole_block() && live <= FIRST_SLOTS,
            _ => 2 * live <= most || live <= most && 8 * idle >= keys,
        };
        let mut gain = Gain::Little;
        if idle != 0 && (frees_nodes || may_free_block || sweep.drops_all) {
            let before = self.node_words();
            self.sweep(writer, &test, effort);
            effort.spend(PER_SHARD + 2 * live);
            let freed = before.saturating_sub(self.node_words());
            if 4 * idle >= capacity || 4 * freed >= BLOCK_WORDS {
                gain = if 2 * idle > keys { Gain::Plenty } else { Gain::Some };
            }
        }
        if has_outdated && !effort.is_spent() {
            let before = self.node_words();
            self.renew_records(writer, sweep.now, effort);
            effort.spend(PER_SHARD + 3 * keys);
            if self.node_words() < before {
                gain = gain.max(Gain::Some);
            }
        }
        gain
    }

    /// Frees a width's only block, if its keys fit the small one that it began with. `writer` is
    /// then that one's.
    fn return_to_first_block<'a>(
        &'a self,
        writer: &mut Writer<'a>,
        effort: &mut Effort,
    ) -> Option<()> {
        if writer.meta.depth != 0 || !writer.is_whole_block() || writer.meta.keys > FIRST_SLOTS {
            return None;
        }
        let directory = writer.shard.layout.directory();
        let block = self.pool.arena.block(self.pool.stock.lock().first_blocks[directory]?);
        let layout = Layout::of(block, writer.shard.layout.width);
        if layout != writer.shard.layout && writer.meta.keys != 0 {
            return None;
        }
        let mut first = Writer::new(Shard { block, layout }, block.meta()?.try_lock()?);
        first.set_quota(writer.quota(), writer.quota_id());
        let mut moving = Moving::new(layout);
        self.drain(writer, &mut moving, &self.idle_test(writer, 0), effort);
        first.meta.next_sweep = 0;
        first.meta.forgotten_until = writer.meta.forgotten_until;
        first.meta.overflow.clone_from(&writer.meta.overflow);
        self.refill(&mut [&mut first], &moving, 0);
        effort.spend(self.pool.arena.publish(directory, 0, 0, first.meta.number) / 4);

        let number = core::mem::replace(writer, first).meta.number;
        self.pool.stock.lock().give_back(number);
        Some(())
    }

    pub(super) fn node_words(&self) -> usize {
        self.pool.stock.lock().slabs.words_in_use()
    }

    /// The log in a slot, if it has nodes. Only a hint, since the key is not frozen.
    fn log_with_nodes<'a>(&'a self, slot: Slot<'a>, quota: &AnyAlgorithm) -> Option<Log<'a>> {
        self.log_in(slot.seen.side, quota).filter(Log::has_nodes)
    }

    fn log_in<'a>(&'a self, side: Side<'a>, quota: &AnyAlgorithm) -> Option<Log<'a>> {
        match quota.shape() {
            Shape::Log { span } if side_words(quota) <= side.0.len() => {
                Some(self.open_log(side, quota.limit(), span))
            }
            _ => None,
        }
    }

    /// Only a hint, since the key is not frozen.
    pub(super) fn may_have_nodes(&self, slot: Slot<'_>, quota: &AnyAlgorithm) -> bool {
        slot.record().is_some() || self.log_with_nodes(slot, quota).is_some()
    }

    /// Whether a key has a record that it no longer needs all of.
    fn is_outdated(&self, slot: Slot<'_>, quota: &AnyAlgorithm, now: Nanos) -> bool {
        self.current_record(slot).is_some_and(|(record, own)| {
            let terms = record.terms();
            let notes_end = record.load_refunds().matters_until.max(terms.paused_until);
            let could_be_plain = terms.treatment.is_none()
                && !record.has_notes()
                && !record.is_queued()
                && own.id() == quota.id()
                && side_words(quota) <= slot.seen.side.0.len();
            let has_yet_to_end = terms.has_own_quota() && terms.until <= now;
            could_be_plain
                || record.has_notes() && notes_end <= now && !has_yet_to_end
                || terms.treatment.is_some() && !terms.has_own_quota() && terms.until <= now
        })
    }

    /// Stores each outdated record afresh, in the slot itself if it fits there.
    pub(super) fn renew_records(&self, writer: &mut Writer<'_>, now: Nanos, effort: &mut Effort) {
        let (quota, mut moving) = (self.quota(writer.quota()), Moving::new(writer.shard.layout));
        writer.close();
        for (slot, key) in writer.slots() {
            let is_due = !effort.is_spent() && self.is_outdated(slot, &quota, now);
            let mut held = self.hold(slot.seen.seize());
            if is_due {
                let (mut account, is_queued) = self.load(&held, &quota);
                account.prune(now);
                effort.spend(40 + account.usage.history.lots().len());
                // Without room for the smaller record, the key keeps the one that it has.
                let _ = self.store(&mut held, &quota, (&account, is_queued), Some(&quota));
            }
            moving.take(held.into_slot(), key);
        }
        self.refill(&mut [writer], &moving, 0);
    }

    /// Repacks a shard's keys after the first `done`. If the effort runs out, returns how many are
    /// done by then.
    pub(super) fn repack_shard(
        &self,
        writer: &Writer<'_>,
        (repack, done): (Repack, usize),
        effort: &mut Effort,
    ) -> Option<usize> {
        let quota = self.quota(writer.quota());
        effort.spend(if writer.is_whole_block() { PER_SHARD } else { 10 } + writer.meta.keys / 2);
        for (index, (slot, _)) in writer.slots().enumerate().skip(done) {
            let is_long = |log: Log<'_>| log.permits() > COARSE_LOTS;
            let is_due = match repack {
                Repack::Move => self.may_have_nodes(slot, &quota),
                Repack::Coarsen if slot.record().is_some() => true,
                Repack::Coarsen => self.log_with_nodes(slot, &quota).is_some_and(is_long),
            };
            if is_due {
                self.repack_key(self.hold(slot.seen.seize()), &quota, repack, effort);
                if effort.is_spent() {
                    return Some(index + 1);
                }
            }
        }
        None
    }

    fn repack_key(
        &self,
        mut held: Held<'_>,
        quota: &AnyAlgorithm,
        repack: Repack,
        effort: &mut Effort,
    ) {
        let mut repack_log = |side, quota: &AnyAlgorithm| {
            effort.spend(Effort::PER_NODE);
            let Some(mut log) = self.log_in(side, quota) else { return };
            let entries = if repack == Repack::Coarsen { log.coarsen() } else { 0 };
            // This also counts the nodes that `coarsen` walked through if it did nothing.
            let (nodes, moved) = log.move_down();
            log.save();
            effort.spend(2 * entries + Effort::PER_NODE * (nodes + moved));
        };
        let Some((node, record, state)) = held.record.take() else {
            return repack_log(held.slot.0.side, quota);
        };
        repack_log(record.seen.side, &self.quota(Some(record.quota)));
        if repack == Repack::Move {
            self.set_aside_states(&record).for_each(|(side, quota)| repack_log(side, &quota));
            effort.spend(Effort::PER_NODE);
            let moved = self.move_record_down(node, &record, state.0.word);
            if moved != node {
                state.abandon();
                held.slot.0.word = pointer_to(moved);
            }
        }
    }
}

//! Giving back what idle keys held, a little at a time, within ordinary checks.
//!
//! A cursor for each key width goes round the shards. About once a second some check moves each a
//! few shards on, and while that finds memory to free, checks do so more often and for longer.
//! When memory is short, so does every check that needs a block.

use ratecore_algorithms::Shape;

use super::accounts::Held;
use super::pool::{BLOCK_WORDS, Priority};
use super::rebuild::{Effort, Moving};
use super::shard::pointer_to;
use super::writer::Writer;
use super::{Layout, Log, Slot, Store, side_words};
use crate::key::WIDTHS;
use crate::sync::Relaxed;
use crate::{Algorithm, AnyAlgorithm, Nanos};

const MILLISECOND: Nanos = 1_000_000;

/// The time until the next tidying, after one that found something and one that did not.
const SOON: Nanos = 5 * MILLISECOND;
const LATER: Nanos = 1_000 * MILLISECOND;

/// Unless memory is short, a key is kept for this long after it is idle, as it may be a regular.
const GRACE: Nanos = 10_000 * MILLISECOND;

/// How many shards of each width must have nothing to give for a tidying to stop.
const SAMPLE: usize = 16;

#[derive(Default)]
pub(super) struct Tidier {
    /// For each width, the next hash to sweep, and the next to make coarser.
    cursors: [[u64; WIDTHS.len()]; 2],
    /// The latest time that the store was given.
    pub(super) latest: Nanos,
    /// When memory was last looked for in vain.
    fruitless_at: Option<Nanos>,
}

/// What one tidying does to each shard.
#[derive(Clone, Copy)]
struct Chores {
    now: Nanos,
    /// Keys are dropped if they have been idle since this.
    idle_since: Nanos,
    /// Siblings merge if their keys fill at most this many quarters of one.
    quarters: usize,
    moves_nodes: bool,
    coarsens: bool,
}

impl Store {
    /// When the next check should call [`tidy`](Self::tidy).
    #[inline(always)]
    pub(crate) fn tidy_at(&self) -> Nanos {
        self.pool.tidy_at.load(Relaxed)
    }

    /// The caller must hold no lock and have no key frozen.
    #[cold]
    pub(crate) fn tidy(&self, now: Nanos) {
        let resume_at = |pause| {
            let next = if cfg!(ratecore_loom) { Nanos::MAX } else { now.saturating_add(pause) };
            self.pool.tidy_at.store(next, Relaxed);
        };
        resume_at(SOON);
        let Some(mut tidier) = self.tidier.try_lock() else { return };
        tidier.latest = now;
        if self.pool.stock.lock().is_tight() {
            self.relieve(&mut tidier, now);
            return;
        }
        let (mut effort, mut has_gained) = (Effort::ONE_CALL, false);
        while !effort.is_spent() && self.discard(&mut effort) {
            has_gained = true;
        }
        let chores = self.chores(now, GRACE, false);
        while !effort.is_spent() && self.sample(&mut tidier, chores, &mut effort) {
            has_gained = true;
        }
        if !has_gained && !effort.is_spent() {
            resume_at(LATER);
        }
    }

    /// Frees all that it can at once.
    pub(crate) fn shrink(&self, now: Nanos) {
        let mut effort = Effort(usize::MAX);
        // Nodes can move down only into room that the first pass has made.
        for moves_nodes in [false, true] {
            let chores = Chores { moves_nodes, ..self.chores(now, 0, false) };
            self.for_each_shard(|writer, hash| _ = self.visit(writer, hash, chores, &mut effort));
        }
        (0..WIDTHS.len()).for_each(|directory| self.pool.arena.flatten(directory));
        while self.discard(&mut effort) {}
        self.note_time(now);
    }

    pub(crate) fn note_time(&self, now: Nanos) {
        if let Some(mut tidier) = self.tidier.try_lock() {
            tidier.latest = tidier.latest.max(now);
        }
    }

    /// Whether [`reclaim`](Self::reclaim) would try. It may be called under a shard's lock.
    pub(super) fn is_worth_reclaiming(&self, now: Nanos) -> bool {
        self.tidier.try_lock().is_none_or(|tidier| !tidier.has_just_failed(now))
    }

    /// Looks for memory on behalf of a call that has found none, and says if it found any. The
    /// caller must hold no lock and have no key frozen.
    #[cold]
    pub(super) fn reclaim(&self, now: Nanos) -> bool {
        self.relieve(&mut self.tidier.lock(), now)
    }

    /// Frees about a block's worth: from idle keys if it can, and else from the precision of logs.
    fn relieve(&self, tidier: &mut Tidier, now: Nanos) -> bool {
        if tidier.has_just_failed(now) {
            return false;
        }
        let in_use = || {
            let stock = self.pool.stock.lock();
            (stock.blocks_in_use(), stock.slabs.words_in_use())
        };
        let (before, mut effort, mut has_gained) = (in_use(), Effort::ONE_CALL, false);
        let has_freed_a_block = || {
            let stock = self.pool.stock.lock();
            stock.blocks_in_use() < before.0.min(stock.allowance(Priority::Newcomer))
        };
        let chores = self.chores(now, 0, true);
        while !effort.is_spent() && !has_freed_a_block() && self.sample(tidier, chores, &mut effort)
        {
            has_gained = true;
        }
        let (blocks, words) = in_use();
        let is_short = blocks >= before.0 && words + BLOCK_WORDS > before.1 && words != 0;
        if is_short && !chores.moves_nodes && self.pool.stock.lock().is_tight() {
            has_gained |= self.sample(tidier, Chores { coarsens: true, ..chores }, &mut effort);
        }
        tidier.fruitless_at = (!has_gained).then_some(now);
        has_gained
    }

    fn chores(&self, now: Nanos, grace: Nanos, is_tight: bool) -> Chores {
        Chores {
            now,
            idle_since: now.saturating_sub(grace),
            quarters: if is_tight { 3 } else { 2 },
            moves_nodes: self.pool.stock.lock().slabs.is_wasteful(if is_tight { 32 } else { 4 }),
            coarsens: false,
        }
    }

    /// Gives the system some free pages, and says if there were any.
    fn discard(&self, effort: &mut Effort) -> bool {
        self.pool.discard_some().map(|blocks| effort.spend(200 + 100 * blocks)).is_some()
    }

    /// Visits the next few shards of each width, and says whether that gained anything.
    fn sample(&self, tidier: &mut Tidier, chores: Chores, effort: &mut Effort) -> bool {
        let mut has_gained = false;
        for (width, cursor) in
            WIDTHS.into_iter().zip(&mut tidier.cursors[usize::from(chores.coarsens)])
        {
            let mut first = None;
            for _ in 0..SAMPLE {
                let mut writer = self.lock(width, *cursor);
                let number = writer.meta.number;
                if effort.is_spent() || first.replace(first.unwrap_or(number)) == Some(number) {
                    break;
                }
                let has_changed = self.visit(&mut writer, *cursor, chores, effort);
                has_gained |= has_changed;
                // A shard that used up the effort may have more to give.
                if !(has_changed && effort.is_spent()) {
                    *cursor = writer.hash_after(*cursor).unwrap_or(0);
                }
                if *cursor == 0 {
                    self.pool.arena.flatten(Layout::directory_of(width));
                }
            }
        }
        has_gained
    }

    /// Does the chores in one shard, and says whether that gained anything.
    fn visit<'a>(
        &'a self,
        writer: &mut Writer<'a>,
        hash: u64,
        chores: Chores,
        effort: &mut Effort,
    ) -> bool {
        let test = self.idle_test(writer, chores.idle_since);
        let (mut idle, mut idle_with_nodes, mut outdated) = (0, 0, 0);
        for (slot, _) in writer.slots() {
            let is_idle = self.seems_idle(slot, &test);
            idle += usize::from(is_idle);
            if slot.record().is_some() || side_words(&test.quota) != 0 {
                effort.spend(2);
                idle_with_nodes += usize::from(is_idle && self.may_have_nodes(slot, &test.quota));
                outdated +=
                    usize::from(!is_idle && self.is_outdated(slot, &test.quota, chores.now));
            }
        }
        let keys = writer.meta.keys;
        effort.spend(10 + keys / 4);

        // Emptying slots gains nothing unless the shard can then merge.
        let may_merge =
            writer.meta.depth != 0 && keys - idle <= writer.capacity() * chores.quarters / 4;
        let mut has_gained = idle_with_nodes != 0 || idle != 0 && may_merge || outdated != 0;
        if outdated != 0 {
            self.renew_records(writer, chores.now, effort);
        }
        if has_gained && idle != 0 {
            self.sweep(writer, &test, effort);
        }
        if chores.moves_nodes || chores.coarsens {
            for (slot, _) in
                writer.slots().filter(|&(slot, _)| self.may_have_nodes(slot, &test.quota))
            {
                if !effort.is_spent() {
                    has_gained |=
                        self.repack(self.hold(slot.seen.seize()), &test.quota, chores, effort);
                }
            }
        }
        while self.merge(writer, hash, (chores.quarters, chores.now), effort).is_some() {
            has_gained = true;
        }
        has_gained
    }

    /// A hint, since the key is not frozen.
    fn may_have_nodes(&self, slot: Slot<'_>, quota: &AnyAlgorithm) -> bool {
        match quota.shape() {
            _ if slot.record().is_some() => true,
            Shape::Log { span } if side_words(quota) <= slot.seen.side.0.len() => {
                self.open_log(slot.seen.side, quota.limit(), span).has_nodes()
            }
            _ => false,
        }
    }

    /// Whether a key has a record that it no longer needs all of.
    fn is_outdated(&self, slot: Slot<'_>, quota: &AnyAlgorithm, now: Nanos) -> bool {
        self.current_record(slot).is_some_and(|(record, own)| {
            let terms = record.terms;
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

    /// Makes a key's log coarser, or moves its nodes down. Returns whether anything changed.
    fn repack(
        &self,
        mut held: Held<'_>,
        quota: &AnyAlgorithm,
        chores: Chores,
        effort: &mut Effort,
    ) -> bool {
        let (quota, side) = match &held.record {
            Some((_, record, _)) => (self.quota(Some(record.quota)), record.seen.side),
            None => (*quota, held.slot.0.side),
        };
        let mut has_changed = false;
        if let Shape::Log { span } = quota.shape() {
            let mut log: Log<'_> = self.open_log(side, quota.limit(), span);
            let entries = if chores.coarsens { log.coarsen() } else { 0 };
            let (nodes, moved) =
                if chores.moves_nodes || entries != 0 { log.move_down() } else { (1, 0) };
            log.save();
            effort.spend(entries + Effort::PER_NODE * (nodes + moved));
            has_changed = entries + moved != 0;
        }
        if let Some((node, record, state)) = held.record.take().filter(|_| chores.moves_nodes) {
            effort.spend(2 * Effort::PER_NODE);
            let moved = self.move_record_down(node, &record, state.0.word);
            if moved != node {
                state.abandon();
                (held.slot.0.word, has_changed) = (pointer_to(moved), true);
            }
        }
        has_changed
    }
}

impl Tidier {
    fn has_just_failed(&self, now: Nanos) -> bool {
        self.fruitless_at.is_some_and(|then| then.abs_diff(now) < MILLISECOND)
    }
}

//! Giving back what idle keys held, a little at a time, within ordinary checks.
//!
//! A cursor for each key width goes round the shards. About once a second some check moves each a
//! few shards on, and while that finds memory to free, checks do so more often and for longer.
//! When memory is short, so does every check that needs a block.
//!
//! Nodes do not know their owners, so emptying slabs takes a whole lap of the table. That has a
//! cursor of its own, and so has making logs coarser.

use super::Store;
use super::chores::{Gain, Repack, Sweep};
use super::pool::{BLOCK_WORDS, Priority};
use super::rebuild::Effort;
use crate::Nanos;
use crate::key::WIDTHS;
use crate::sync::Relaxed;

const MILLISECOND: Nanos = 1_000_000;
/// Far from both the start and the end of time, where clocks can stand still.
pub(super) const NO_TIME: Nanos = Nanos::MAX / 2;

/// The time until the next tidying, after one that found something and one that did not.
const SOON: Nanos = 5 * MILLISECOND;
const LATER: Nanos = 1_000 * MILLISECOND;

/// Unless memory is short, a key is kept for this long after it is idle, as it may be a regular.
const GRACE: Nanos = 60_000 * MILLISECOND;

/// How many shards in a row must have little to give for a tidying to leave their width.
const SAMPLE: usize = 16;

/// Nodes are moved once one in this many of some size is spare, usually and when memory is short.
const WASTE: usize = 4;
pub(super) const TIGHT_WASTE: usize = 32;

#[derive(Default)]
pub(super) struct Tidier {
    /// For each width, the next hash to sweep.
    cursors: [u64; WIDTHS.len()],
    /// The width to sweep next. They take turns, so that a costly one cannot starve the others.
    turn: usize,
    /// The next key whose nodes to move, and the next to make coarser.
    laps: [LapPosition; 2],
    /// The latest time that the store was given.
    pub(super) latest: Nanos,
}

/// A key in a lap of all the shards.
#[derive(Clone, Copy, Default)]
struct LapPosition {
    directory: usize,
    hash: u64,
    /// One shard of long logs can take many calls.
    keys_done: usize,
}

/// What a search for memory came to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Relief {
    None,
    Done,
    /// There is more to be had, and slabs empty only as a lap ends.
    UnderWay,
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
        let mut effort = Effort::ONE_CALL;
        tidier.latest = now;
        if self.pool.stock.lock().is_tight() {
            // After the budget has been lowered, free blocks beyond it must go back to the system.
            while self.pool.stock.lock().is_over_budget()
                && !effort.is_spent()
                && self.discard(&mut effort)
            {}
            let relief = self.relieve(&mut tidier, now, &mut effort);
            // Every check tidies until this round of the shards is done, before new keys take the
            // last blocks.
            if relief == Relief::UnderWay && self.pool.stock.lock().is_pressed() {
                resume_at(0);
            }
            return;
        }
        self.pool.stock.lock().end_loan();
        let mut has_discarded = false;
        while !effort.is_spent() && self.discard(&mut effort) {
            has_discarded = true;
        }
        let idle_since = now.saturating_sub(GRACE);
        let sweep = Sweep { now, idle_since, quarters: 2, drops_all: false, is_tight: false };
        let gain = self.sweep_some(&mut tidier, sweep, &mut effort);
        let is_wasteful = self.is_wasteful(WASTE);
        if is_wasteful {
            self.repack_some(&mut tidier, Repack::Move, &mut effort);
        } else if !has_discarded && gain == Gain::Little {
            resume_at(LATER);
        }
    }

    /// Frees all that it can at once.
    pub(crate) fn shrink(&self, now: Nanos) {
        let mut effort = Effort(usize::MAX);
        let is_tight = self.pool.stock.lock().is_tight();
        let sweep = Sweep { now, idle_since: now, quarters: 3, drops_all: true, is_tight };
        self.for_each_shard(|writer, hash| _ = self.sweep_shard(writer, hash, sweep, &mut effort));
        // Nodes can move down only into room that the first pass has made.
        self.for_each_shard(|writer, _| {
            self.repack_shard(writer, (Repack::Move, 0), &mut effort);
        });
        (0..WIDTHS.len()).for_each(|directory| _ = self.pool.arena.flatten(directory));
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
        self.fruitless_at.load(Relaxed).abs_diff(now) >= MILLISECOND
    }

    /// Looks for memory on behalf of a call that has found none, and says if it found any. The
    /// caller must hold no lock and have no key frozen.
    #[cold]
    pub(super) fn reclaim(&self, now: Nanos, effort: &mut Effort) -> bool {
        self.relieve(&mut self.tidier.lock(), now, effort) != Relief::None
    }

    /// Frees memory: from idle keys if it can, then from gaps in slabs, and else from the
    /// precision of logs.
    fn relieve(&self, tidier: &mut Tidier, now: Nanos, effort: &mut Effort) -> Relief {
        if !self.is_worth_reclaiming(now) {
            return Relief::None;
        }
        let (blocks, words, is_out) = {
            let stock = self.pool.stock.lock();
            let blocks = stock.blocks_in_use();
            (blocks, stock.slabs.words_in_use(), blocks >= stock.allowance(Priority::Newcomer))
        };
        // Siblings merge whenever their keys fit one shard, as they would in a table that was built
        // now.
        let sweep = Sweep { now, idle_since: now, quarters: 4, drops_all: false, is_tight: true };
        let gain = self.sweep_some(tidier, sweep, effort);
        let is_enough = {
            let mut stock = self.pool.stock.lock();
            match gain {
                Gain::Plenty => stock.lend(blocks),
                Gain::Some => {}
                Gain::Little => stock.end_loan(),
            }
            gain == Gain::Plenty || stock.blocks_in_use() < blocks || !stock.is_tight()
        };
        let mut relief = match gain {
            Gain::Little => Relief::None,
            Gain::Some => Relief::Done,
            Gain::Plenty => Relief::UnderWay,
        };
        let swept_words = self.node_words();
        if !is_enough && swept_words != 0 {
            if !self.is_wasteful(TIGHT_WASTE) && swept_words + BLOCK_WORDS > words {
                self.repack_some(tidier, Repack::Coarsen, effort);
                if self.node_words() < swept_words {
                    relief = Relief::UnderWay;
                }
            }
            if self.is_wasteful(TIGHT_WASTE) {
                self.repack_some(tidier, Repack::Move, effort);
                relief = Relief::UnderWay;
            }
        }
        // While there is memory, each new block sets off a short search, and together they cover
        // all shards.
        let is_fruitless = relief == Relief::None && is_out;
        self.fruitless_at.store(if is_fruitless { now } else { NO_TIME }, Relaxed);
        relief
    }

    fn is_wasteful(&self, ratio: usize) -> bool {
        self.pool.stock.lock().slabs.is_wasteful(ratio)
    }

    /// Gives the system some free pages, and says if there were any.
    fn discard(&self, effort: &mut Effort) -> bool {
        self.pool.discard_some().map(|blocks| effort.spend(300 + 150 * blocks)).is_some()
    }

    /// Sweeps the next shards of each width, until they have little to give. Unless it finds
    /// plenty, it leaves half of the effort for repacking.
    fn sweep_some(&self, tidier: &mut Tidier, sweep: Sweep, effort: &mut Effort) -> Gain {
        // Keys are spread evenly, so two shards show whether a routine sweep is worth going on with.
        let first_sample = if sweep.is_tight { SAMPLE } else { 2 };
        let (mut best, mut to_visit, half) =
            (Gain::Little, [first_sample; WIDTHS.len()], effort.0 / 2);
        while effort.0 > if best == Gain::Plenty { 0 } else { half } {
            let mut turns = (tidier.turn..WIDTHS.len()).chain(0..tidier.turn);
            let Some(directory) = turns.find(|&it| to_visit[it] != 0) else { break };
            let cursor = &mut tidier.cursors[directory];
            let mut writer = self.lock(WIDTHS[directory], *cursor);
            let gain = self.sweep_shard(&mut writer, *cursor, sweep, effort);
            best = best.max(gain);

            let sample = if gain == Gain::Little { to_visit[directory] - 1 } else { SAMPLE };
            let other_shards = (2 << writer.meta.depth.min(SAMPLE.ilog2())) - 2;
            to_visit[directory] = sample.min(other_shards);
            tidier.turn = (directory + usize::from(gain != Gain::Plenty)) % WIDTHS.len();
            // A shard that used up the effort may have more to give.
            if gain == Gain::Little || !effort.is_spent() {
                *cursor = writer.hash_after(*cursor).unwrap_or(0);
                drop(writer);
                if *cursor == 0 {
                    effort.spend(self.pool.arena.flatten(directory) / 8);
                }
            }
        }
        best
    }

    /// Goes on with a lap, for about one lap at most.
    fn repack_some(&self, tidier: &mut Tidier, repack: Repack, effort: &mut Effort) {
        let (place, mut widths_done) = (&mut tidier.laps[repack as usize], 0);
        while !effort.is_spent() && widths_done <= WIDTHS.len() {
            let writer = self.lock(WIDTHS[place.directory], place.hash);
            let stopped_at = self.repack_shard(&writer, (repack, place.keys_done), effort);
            *place = match (stopped_at, writer.hash_after(place.hash)) {
                (Some(keys_done), _) => LapPosition { keys_done, ..*place },
                (None, Some(hash)) => LapPosition { hash, keys_done: 0, ..*place },
                (None, None) => {
                    widths_done += 1;
                    LapPosition {
                        directory: (place.directory + 1) % WIDTHS.len(),
                        ..LapPosition::default()
                    }
                }
            };
            // No log loses its precision while there is room to be had by moving nodes.
            if repack == Repack::Coarsen && self.is_wasteful(TIGHT_WASTE) {
                break;
            }
        }
    }
}

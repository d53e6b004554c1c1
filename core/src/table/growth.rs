//! Finding room: a full shard sweeps its idle keys or else splits, and a full history grows.

use ratecore_algorithms::{FRESH, History};

use super::budget::HISTORIES;
use super::shard::{CELLS, Head, MAX_KEYS, QUOTA_BITS, SLOTS, Shard, offset};
use super::writer::Writer;
use super::{Table, class_of};
use crate::key::WIDTHS;
use crate::lots::{self, Lots};
use crate::raw::Block;
use crate::sync::{AtomicU64, Relaxed};
use crate::{Algorithm, Nanos};

/// With fewer idle keys than this a shard would soon be full again, so it splits if it can.
const PLENTY: usize = MAX_KEYS.div_ceil(4);

/// Under a generous quota keys go idle between their calls. A table of less than 2^this shards
/// keeps them for [`GRACE`], so that regular callers stay on the lock-free path.
const SMALL_DEPTH: u32 = if cfg!(ratecore_loom) { 0 } else { 7 };
const GRACE: Nanos = 1_000_000_000;

/// Shards of each width that one check may sweep for the sake of a history.
const RECLAIM_BATCH: u64 = 8;
const RECLAIM_PAUSE: Nanos = 1_000_000;

/// The hash bits above these pick the slot and the tag.
const MAX_DEPTH: u32 = 32;

impl<A: Algorithm> Table<A> {
    /// Returns whether anything changed. If not, the shard is full of live keys and cannot grow.
    #[inline]
    pub(super) fn make_room(&self, writer: &mut Writer<'_>, hash: u64, now: Nanos) -> bool {
        if !writer.shard.has_slots() {
            self.add_slots(writer).is_some()
        } else {
            now >= writer.books.next_sweep && self.sweep_or_split(writer, hash, now)
        }
    }

    #[inline(never)]
    fn sweep_or_split(&self, writer: &mut Writer<'_>, hash: u64, now: Nanos) -> bool {
        let mut buffer = [FRESH; SLOTS];
        let states = writer.states(&mut buffer);
        let grace = if writer.books.depth < SMALL_DEPTH { GRACE } else { 0 };
        let long_idle = self.quota(writer).idle_ceiling(now.saturating_sub(grace));
        if states.iter().filter(|&&state| state <= long_idle).count() >= PLENTY {
            self.rebuild(writer, long_idle, None);
            return true;
        }
        if self.split(writer, hash, long_idle).is_some() {
            return true;
        }
        self.sweep(writer, states, now).map_err(|when| writer.books.next_sweep = when).is_ok()
    }

    /// Drops the idle keys if they are an eighth of `states`. With fewer, a sweep costs too much
    /// for what it frees, and the error is the time when there may be enough.
    fn sweep(&self, writer: &mut Writer<'_>, states: &mut [u64], now: Nanos) -> Result<(), Nanos> {
        let (_, &mut last_needed, _) = states.select_nth_unstable(states.len().div_ceil(8) - 1);
        let idle = self.quota(writer).idle_ceiling(now);
        if last_needed > idle {
            return Err(self.quota(writer).idle_at(last_needed));
        }
        self.rebuild(writer, idle, None);
        Ok(())
    }

    fn rebuild(
        &self,
        writer: &mut Writer<'_>,
        idle_ceiling: u64,
        sibling: Option<&mut Writer<'_>>,
    ) {
        let dropped = writer.rebuild(&self.secrets, idle_ceiling, sibling);
        let busy_until = self.quota(writer).idle_at(dropped.largest_word);
        writer.books.forgotten_until = writer.books.forgotten_until.max(busy_until);
        if dropped.history_bytes != 0 {
            self.budget.release(HISTORIES, dropped.history_bytes);
        }
    }

    #[inline(never)]
    pub(super) fn grow_history(&self, history: &mut History<Lots>, capacity: usize) -> Option<()> {
        let old_capacity = history.capacity();
        self.budget
            .pay(HISTORIES, lots::heap_bytes(capacity), || lots::resize(history, capacity))?;
        self.release_history(old_capacity);
        Some(())
    }

    /// Sweeps the next few shards, full or not, for the histories that their idle keys hold.
    #[cold]
    pub(super) fn reclaim_histories(&self, now: Nanos) {
        let first = self.reclaim_cursor.fetch_add(RECLAIM_BATCH, Relaxed);
        for width in WIDTHS.into_iter().filter(|&width| self.shard(width, 0).has_slots()) {
            for hash in (0..RECLAIM_BATCH).map(|next| first.wrapping_add(next)) {
                self.reclaim(&mut self.lock(width, hash), now);
            }
        }
    }

    /// Sweeps a shard for its idle histories if that is due, and says whether it was.
    #[inline(never)]
    pub(super) fn reclaim(&self, writer: &mut Writer<'_>, now: Nanos) -> bool {
        let is_due = now >= writer.books.next_reclaim;
        if is_due {
            let mut buffer = [FRESH; SLOTS];
            let states = writer.states(&mut buffer);
            let swept = if states.is_empty() { Ok(()) } else { self.sweep(writer, states, now) };
            writer.books.next_reclaim = swept.err().unwrap_or(now.saturating_add(RECLAIM_PAUSE));
        }
        is_due
    }

    fn split(&self, writer: &mut Writer<'_>, hash: u64, idle_ceiling: u64) -> Option<()> {
        let (width, depth) = (writer.shard.width, writer.books.depth);
        let class = class_of(width);
        if depth == MAX_DEPTH {
            return None;
        }
        let directory = &self.directories[class];
        directory.deepen(depth + 1, |bytes, build| self.budget.pay(class, bytes, build))?;
        let block = self.allocate(writer)?;
        {
            let mut sibling = Writer::lock(Shard::new(block.parts(), width));
            self.rebuild(writer, idle_ceiling, Some(&mut sibling));
            writer.books.depth += 1;
            sibling.inherit(writer);
        }
        // Until this is done, a moved key misses, waits for the lock, and then finds the sibling.
        directory.publish(block, hash | 1 << depth, depth + 1);
        Some(())
    }

    /// Replaces a directory's first shard, which has only overflow cells.
    #[inline(never)]
    fn add_slots(&self, writer: &mut Writer<'_>) -> Option<()> {
        let width = writer.shard.width;
        let block = self.allocate(writer)?;
        {
            let mut heir = Writer::lock(Shard::new(block.parts(), width));
            heir.inherit(writer);
            heir.books.overflow_decisions = writer.books.overflow_decisions;
        }
        self.directories[class_of(width)].publish(block, 0, 0);
        Some(())
    }

    /// An empty shard under the same quota as `parent`.
    fn allocate(&self, parent: &Writer<'_>) -> Option<Block<Head>> {
        let width = parent.shard.width;
        let words = offset(SLOTS, width);
        let histories = if parent.books.histories.is_empty() { 0 } else { CELLS + SLOTS };
        let bytes = Block::<Head>::size(words) + histories * size_of::<History<Lots>>();
        self.budget.pay(class_of(width), bytes, || {
            let head = Head::new(parent.generation() & QUOTA_BITS, lots::try_defaults(histories)?);
            Block::new(head, words, |_| AtomicU64::new(0))
        })
    }

    /// Readies a shard for a quota that keeps histories.
    pub(super) fn add_histories(&self, writer: &mut Writer<'_>) -> Option<()> {
        if writer.books.histories.is_empty() {
            let len = if writer.shard.has_slots() { CELLS + SLOTS } else { CELLS };
            let (account, bytes) = (class_of(writer.shard.width), len * size_of::<History<Lots>>());
            writer.books.histories = self.budget.pay(account, bytes, || lots::try_defaults(len))?;
        }
        Some(())
    }
}

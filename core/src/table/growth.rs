//! Finding room in a full shard: sweep its idle keys, or else split it.

use super::shard::{Head, MAX_KEYS, SLOTS, Shard, offset};
use super::writer::Writer;
use super::{Table, class_of};
use crate::raw::Block;
use crate::sync::AtomicU64;
use crate::{Algorithm, Nanos};

/// With fewer idle keys than this a shard would soon be full again, so it splits if it can.
const PLENTY: usize = MAX_KEYS.div_ceil(4);
/// With fewer than this a sweep costs too much for each slot that it frees.
const ENOUGH: usize = MAX_KEYS.div_ceil(8);

/// Under a generous quota keys go idle between their calls. A table of less than 2^this shards
/// keeps them for [`GRACE`], so that regular callers stay on the lock-free path.
const SMALL_DEPTH: u32 = if cfg!(ratecore_loom) { 0 } else { 7 };
const GRACE: Nanos = 1_000_000_000;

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
        let mut states = writer.states();
        let grace = if writer.books.depth < SMALL_DEPTH { GRACE } else { 0 };
        let long_idle = self.algorithm.idle_ceiling(now.saturating_sub(grace));
        if states.iter().filter(|&&state| state <= long_idle).count() >= PLENTY {
            self.rebuild(writer, long_idle, None);
            return true;
        }
        if self.split(writer, hash, long_idle).is_some() {
            return true;
        }
        let (_, &mut last_needed, _) = states.select_nth_unstable(ENOUGH - 1);
        let idle = self.algorithm.idle_ceiling(now);
        if last_needed > idle {
            writer.books.next_sweep = self.algorithm.idle_at(last_needed);
            return false;
        }
        self.rebuild(writer, idle, None);
        true
    }

    fn rebuild(
        &self,
        writer: &mut Writer<'_>,
        idle_ceiling: u64,
        sibling: Option<&mut Writer<'_>>,
    ) {
        let dropped = writer.rebuild(&self.secrets, idle_ceiling, sibling);
        let books = &mut writer.books;
        books.forgotten_until = books.forgotten_until.max(self.algorithm.idle_at(dropped));
    }

    fn split(&self, writer: &mut Writer<'_>, hash: u64, idle_ceiling: u64) -> Option<()> {
        let (width, depth) = (writer.shard.width, writer.books.depth);
        let class = class_of(width);
        if depth == MAX_DEPTH {
            return None;
        }
        let directory = &self.directories[class];
        directory.deepen(depth + 1, |bytes, build| self.budget.pay(class, bytes, build))?;
        let block = self.allocate(width)?;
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
        let block = self.allocate(width)?;
        {
            let mut heir = Writer::lock(Shard::new(block.parts(), width));
            heir.inherit(writer);
            heir.books.overflow_decisions = writer.books.overflow_decisions;
        }
        self.directories[class_of(width)].publish(block, 0, 0);
        Some(())
    }

    fn allocate(&self, width: usize) -> Option<Block<Head>> {
        let words = offset(SLOTS, width);
        self.budget.pay(class_of(width), Block::<Head>::size(words), || {
            Block::new(Head::default(), words, |_| AtomicU64::new(0))
        })
    }
}

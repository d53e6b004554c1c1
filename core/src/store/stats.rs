//! Counting what a store holds.

use super::Store;
use super::pool::BLOCK_WORDS;
use super::shard::FIRST_SLOTS;
use super::tidy::TIGHT_WASTE;
use crate::Nanos;
use crate::sync::Relaxed;

/// The words of the smallest record.
const LEAST_NODE: usize = 4;

/// What a keyed limiter holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Stats {
    /// Keys in the table, including idle ones that have not been dropped yet.
    pub keys: usize,
    /// Keys that have permits in use, an override or waiters.
    pub live_keys: usize,
    /// Heap memory in use, less what has been given back to the operating system.
    pub bytes: usize,
    /// The memory budget.
    pub budget: usize,
    /// An estimate of how much of the budget the live keys need. It reaches the budget before the
    /// first overflow, and does not count the keys that have overflowed, so it stops a little above.
    ///
    /// Alert at a share of the budget, such as a half: a table's shards fill up together, and it
    /// then doubles as its keys grow by a fifth. Idle logs may count until they are dropped.
    pub needed_bytes: usize,
    /// Decisions so far for which [`Decision::is_overflow`](crate::Decision::is_overflow) was true.
    pub overflow_decisions: u64,
    /// Keys with an override that has not ended.
    pub overrides: usize,
}

impl Store {
    /// Without `now`, it goes by the latest time that the store has noted.
    pub(crate) fn stats(&self, now: Option<Nanos>) -> Stats {
        let now = now.unwrap_or_else(|| self.tidier.lock().latest);
        let (mut stats, mut spare_words) = (Stats::default(), 0);
        let (mut live_with_nodes, mut idle_with_nodes) = (0, 0);
        self.for_each_shard(|writer, _| {
            let (test, mut live) = (self.idle_test(writer, now), 0);
            for (slot, _) in writer.slots() {
                let is_live = !self.seems_idle(slot, &test);
                live += usize::from(is_live);
                if self.may_have_nodes(slot, &test.quota) {
                    *(if is_live { &mut live_with_nodes } else { &mut idle_with_nodes }) += 1;
                }
                let treatment =
                    self.current_record(slot).and_then(|(it, _)| it.terms().treatment_at(now));
                stats.overrides += usize::from(treatment.is_some());
            }
            stats.keys += writer.meta.keys;
            stats.live_keys += live;
            if writer.is_whole_block() && (writer.meta.depth != 0 || live <= FIRST_SLOTS) {
                // Shards that are under three eighths full can merge.
                let needed = BLOCK_WORDS * live * 8 / (3 * writer.capacity());
                spare_words += BLOCK_WORDS.saturating_sub(needed);
            }
        });
        let stock = self.pool.stock.lock();
        // Measuring each idle log would take too long, so they count as the least that they can be.
        let node_words = stock.slabs.words_in_use();
        let idle_words =
            if live_with_nodes == 0 { node_words } else { idle_with_nodes * LEAST_NODE };
        spare_words += idle_words.min(node_words) + stock.slabs.wasted_words(TIGHT_WASTE);
        let words = (stock.blocks_in_use() * BLOCK_WORDS).saturating_sub(spare_words);
        // Logs may get coarser once memory is tight. The margin is for shards that cannot merge
        // because their siblings are fuller.
        let exact_words = stock.tight_at() as u128 * (BLOCK_WORDS - BLOCK_WORDS / 32) as u128;
        let needed = stock.budget as u128 * words as u128 / exact_words.max(1);
        Stats {
            bytes: stock.bytes(),
            budget: stock.budget,
            needed_bytes: needed.try_into().unwrap_or(usize::MAX).max(stock.bytes_outside_blocks()),
            overflow_decisions: self.overflow_decisions.load(Relaxed),
            ..stats
        }
    }
}

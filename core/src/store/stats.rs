//! Counting what a store holds.

use super::Store;
use super::pool::BLOCK_WORDS;
use crate::Nanos;
use crate::sync::Relaxed;

/// What a keyed limiter holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
    /// An estimate of how much of the budget the live keys need. No decision is an overflow while
    /// this stays under the budget, so alert at a share of that, such as a half: a table's shards
    /// fill up together, and it then doubles as its keys grow by a fifth.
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
        let (mut stats, mut shard_words) = (Stats::default(), 0);
        self.for_each_shard(|writer, _| {
            let (test, mut live) = (self.idle_test(writer, now), 0);
            for (slot, _) in writer.slots() {
                live += usize::from(!self.seems_idle(slot, &test));
                let treatment =
                    self.current_record(slot).and_then(|(it, _)| it.terms.treatment_at(now));
                stats.overrides += usize::from(treatment.is_some());
            }
            stats.keys += writer.meta.keys;
            stats.live_keys += live;
            if writer.is_whole_block() {
                // Shards that are under three eighths full can merge.
                shard_words += (BLOCK_WORDS * live * 8 / (3 * writer.capacity())).min(BLOCK_WORDS);
            }
        });
        let stock = self.pool.stock.lock();
        let share = |whole: usize, part: usize, of: usize| {
            (whole as u128 * part as u128 / of.max(1) as u128).try_into().unwrap_or(usize::MAX)
        };
        let words = shard_words + share(stock.slabs.words_in_use(), stats.live_keys, stats.keys);
        // Logs may get coarser once memory is tight, and slabs then waste up to a thirty-second.
        let exact_words = stock.tight_at().saturating_mul(BLOCK_WORDS - BLOCK_WORDS / 32);
        Stats {
            bytes: stock.bytes(),
            budget: stock.budget,
            needed_bytes: share(stock.budget, words, exact_words),
            overflow_decisions: self.overflow_decisions.load(Relaxed),
            ..stats
        }
    }
}

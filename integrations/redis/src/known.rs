//! The last state seen of each key: its override, the ground for a local denial, and where to go on
//! from in an outage.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use ratecore_algorithms::{Account, Lot, Usage};

use crate::format::{Id, Stored};
use crate::timeline::ClockOffset;

/// How long a state that Redis confirmed is ground enough for a denial.
const TRUSTED_FOR: Duration = Duration::from_millis(100);
/// What the cache and the allocator add to an entry, roughly.
const OVERHEAD: usize = 128;
const STRIPES: usize = 64;

pub(crate) struct Known {
    pub(crate) stored: Stored,
    /// Of the server that has the key.
    pub(crate) offset: ClockOffset,
    /// When the command that confirmed it was sent.
    pub(crate) confirmed: Instant,
    /// Whether the limiter that decides in an outage has started from it.
    pub(crate) has_seeded: AtomicBool,
}

#[derive(Clone)]
struct Bytes;

impl Weighter<Id, Arc<Known>> for Bytes {
    fn weight(&self, _: &Id, known: &Arc<Known>) -> u64 {
        let lots = |usage: &Usage<Vec<Lot>>| usage.history.capacity() * size_of::<Lot>();
        let Account { usage, set_aside, .. } = &known.stored.account;
        let set_aside: usize = set_aside.iter().map(|it| size_of_val(it) + lots(&it.usage)).sum();
        (OVERHEAD + size_of::<Known>() + lots(usage) + set_aside) as u64
    }
}

pub(crate) struct Memory {
    cache: Cache<Id, Arc<Known>, Bytes>,
    /// Calls under way that may lift a denial, counted by a few bits of their key.
    amendments: [AtomicU32; STRIPES],
}

impl Memory {
    pub(crate) fn new(budget: usize) -> Self {
        let entries = budget / (OVERHEAD + size_of::<Known>());
        Self {
            cache: Cache::with_weighter(entries, budget as u64, Bytes),
            amendments: std::array::from_fn(|_| AtomicU32::new(0)),
        }
    }

    pub(crate) fn last_seen(&self, id: Id) -> Option<Arc<Known>> {
        self.cache.get(&id)
    }

    /// The last state seen, if it is whole and recent, and this instance is not about to change it.
    pub(crate) fn trusted(&self, id: Id, now: Instant) -> Option<Arc<Known>> {
        // Acquire, with the Release in `Amendment::drop`: the amended state is in the cache.
        let is_settled = self.stripe(id).load(Acquire) == 0;
        self.last_seen(id).filter(|known| {
            is_settled && known.stored.is_whole && now < known.confirmed + TRUSTED_FOR
        })
    }

    pub(crate) fn remember(&self, id: Id, known: Arc<Known>) {
        self.cache.insert(id, known);
    }

    pub(crate) fn forget(&self, id: Id) {
        self.cache.remove(&id);
    }

    pub(crate) fn amend(self: &Arc<Self>, id: Id) -> Amendment {
        self.stripe(id).fetch_add(1, Relaxed);
        Amendment(Arc::clone(self), id)
    }

    fn stripe(&self, id: Id) -> &AtomicU32 {
        &self.amendments[id.0 as usize % STRIPES]
    }
}

/// While this lives, checks of its key queue behind it rather than being denied locally.
pub(crate) struct Amendment(Arc<Memory>, Id);

impl Drop for Amendment {
    fn drop(&mut self) {
        self.0.stripe(self.1).fetch_sub(1, Release);
    }
}

//! The last state seen of each key: the next guess, and the ground for a local denial.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use ratecore_algorithms::Lot;

use crate::format::{Checksum, Id};
use crate::record::Record;
use crate::timeline::Lead;

/// How long a state that Redis confirmed is ground enough for a denial.
const TRUSTED_FOR: Duration = Duration::from_millis(100);
/// What the cache and the allocator add to an entry, roughly.
const OVERHEAD: usize = 128;
const STRIPES: usize = 64;

pub(crate) struct Known {
    pub(crate) record: Record,
    /// `None` if Redis had no value.
    pub(crate) checksum: Option<Checksum>,
    /// Of the server that has the key.
    pub(crate) lead: Lead,
    /// When the command that confirmed it was sent.
    pub(crate) confirmed: Instant,
}

#[derive(Clone)]
struct Bytes;

impl Weighter<Id, Arc<Known>> for Bytes {
    fn weight(&self, _: &Id, known: &Arc<Known>) -> u64 {
        let lots = known.record.tally.as_ref().map_or(0, |tally| tally.history.capacity());
        (OVERHEAD + size_of::<Known>() + lots * size_of::<Lot>()) as u64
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

    /// The last state seen, if it is recent and this instance is not about to change it.
    pub(crate) fn trusted(&self, id: Id, now: Instant) -> Option<Arc<Known>> {
        // Acquire, with the Release in `Amendment::drop`: the amended state is in the cache.
        let is_settled = self.stripe(id).load(Acquire) == 0;
        self.last_seen(id).filter(|known| is_settled && now < known.confirmed + TRUSTED_FOR)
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

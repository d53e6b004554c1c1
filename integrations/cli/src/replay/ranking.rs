//! The callers with the most requests of some kind, in bounded memory.

use std::cmp::Reverse;

use hashbrown::HashMap;

use super::report::{Ranked, RankedCaller};

/// Past this many, the half with the fewest requests is forgotten.
const MAX_CALLERS: usize = 100_000;
const SHOWN: usize = 10;

/// A limit's position, and a caller's id under it.
pub(super) type CallerId = (usize, u64);

#[derive(Default)]
pub(super) struct Ranking {
    callers: HashMap<CallerId, RankedCaller>,
    requests: u64,
    has_forgotten: bool,
}

impl Ranking {
    /// `describe` is called only for a caller that is new.
    #[inline]
    pub(super) fn count(&mut self, id: CallerId, describe: impl FnOnce() -> RankedCaller) {
        if self.callers.len() >= MAX_CALLERS {
            let mut counts = Vec::from_iter(self.callers.values().map(|caller| caller.requests));
            let median = *counts.select_nth_unstable(MAX_CALLERS / 2).1;
            self.callers.retain(|_, caller| caller.requests > median);
            self.has_forgotten = true;
        }
        self.requests += 1;
        let new = || RankedCaller { requests: 0, ..describe() };
        self.callers.entry(id).or_insert_with(new).requests += 1;
    }

    /// The caller that was counted last is always there.
    pub(super) fn get(&self, id: CallerId) -> &RankedCaller {
        &self.callers[&id]
    }

    pub(super) fn finish(self) -> Ranked {
        let callers = if self.has_forgotten { MAX_CALLERS } else { self.callers.len() };
        let mut most = Vec::from_iter(self.callers.into_values());
        most.sort_by_cached_key(|it| (Reverse(it.requests), it.limit, it.caller.clone()));
        most.truncate(SHOWN);
        Ranked { requests: self.requests, callers, is_lower_bound: self.has_forgotten, most }
    }
}

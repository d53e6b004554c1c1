//! ratecore, asked about many keys at a time.

use anyhow::Result;
use ratecore::{Decision, Gcra, Limiter};

use super::ratecore::gcra;
use super::{MapKey, Setup, Subject};
use crate::stopwatch::Stopwatch;

const BATCH_LEN: usize = 32;

pub(super) fn keyed<K: MapKey>(setup: &Setup) -> Result<Box<dyn Subject<K>>> {
    Ok(Box::new(Batched(Limiter::new(gcra(setup.quota)?))))
}

struct Batched<K>(Limiter<K, Gcra>);

impl<K: MapKey> Batched<K> {
    fn admitted_of(&self, batch: &[K], decisions: &mut Vec<Decision>) -> usize {
        decisions.clear();
        self.0.check_batch(batch.iter().map(|key| (key, 1)), decisions);
        decisions.iter().filter(|decision| decision.is_allowed()).count()
    }
}

impl<K: MapKey> Subject<K> for Batched<K> {
    fn admits(&self, key: &K) -> bool {
        self.admits_n(key, 1)
    }

    fn admits_n(&self, key: &K, cost: u32) -> bool {
        self.0.admits_n(key, cost)
    }

    fn stored_keys(&self) -> Option<usize> {
        self.0.stored_keys()
    }

    fn count_admitted(&self, requests: &[K]) -> usize {
        let decisions = &mut Vec::with_capacity(BATCH_LEN);
        requests.chunks(BATCH_LEN).map(|batch| self.admitted_of(batch, decisions)).sum()
    }

    fn time_each(&self, requests: &[K], stopwatch: &mut Stopwatch) -> usize {
        let decisions = &mut Vec::with_capacity(BATCH_LEN);
        let timed = |batch| stopwatch.time(|| self.admitted_of(batch, decisions));
        requests.chunks(BATCH_LEN).map(timed).sum()
    }
}

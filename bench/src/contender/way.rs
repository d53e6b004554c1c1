//! A keyed GCRA limiter of ratecore's, with something else in place of its plain check.

use anyhow::Result;
use ratecore::{Gcra, Limiter};

use super::ratecore::gcra;
use super::{MapKey, Setup, Subject};
use crate::quota::Quota;

/// How a way to ask differs from a plain check. The methods stand in for those of [`Subject`].
pub(super) trait Way<K: MapKey>: Sync + 'static {
    fn prepare(&self, _limiter: &Limiter<K, Gcra>, _keys: &[K]) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn admits(&self, limiter: &Limiter<K, Gcra>, key: &K) -> bool {
        limiter.admits(key)
    }

    fn count_admitted(&self, limiter: &Limiter<K, Gcra>, requests: &[K]) -> usize {
        requests.iter().filter(|key| self.admits(limiter, key)).count()
    }
}

/// A limiter that is loaded like the baseline, and then asked in another way.
pub(super) struct Asked<K, W> {
    limiter: Limiter<K, Gcra>,
    way: W,
}

impl<K: MapKey, W: Way<K>> Asked<K, W> {
    pub(super) fn boxed(quota: Quota, way: W) -> Result<Box<dyn Subject<K>>> {
        Ok(Box::new(Self { limiter: Limiter::new(gcra(quota)?), way }))
    }
}

impl<K: MapKey, W: Way<K>> Subject<K> for Asked<K, W> {
    #[inline(always)]
    fn admits(&self, key: &K) -> bool {
        self.way.admits(&self.limiter, key)
    }

    fn admits_n(&self, key: &K, cost: u32) -> bool {
        self.limiter.admits_n(key, cost)
    }

    fn prepare(&self, keys: &[K]) -> Result<()> {
        self.way.prepare(&self.limiter, keys)
    }

    fn stored_keys(&self) -> Option<usize> {
        self.limiter.stored_keys()
    }

    fn count_admitted(&self, requests: &[K]) -> usize {
        self.way.count_admitted(&self.limiter, requests)
    }
}

pub(super) fn borrowing(setup: &Setup) -> Result<Box<dyn Subject<(String, u64)>>> {
    Asked::boxed(setup.quota, Borrowing)
}

struct Borrowing;

impl Way<(String, u64)> for Borrowing {
    #[inline(always)]
    fn admits(&self, limiter: &Limiter<(String, u64), Gcra>, (name, id): &(String, u64)) -> bool {
        limiter.check(&(name.as_str(), *id)).is_allowed()
    }
}

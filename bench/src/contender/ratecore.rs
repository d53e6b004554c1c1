//! ratecore, through its public API.

use anyhow::Result;
use ratecore::{Gcra, Limiter, Options, Rate, SystemClock, UnkeyedLimiter};

use super::{Key, Setup, Subject};
use crate::quota::{Algorithm, Quota};

pub(super) fn keyed<K: Key>(setup: &Setup) -> Result<Box<dyn Subject<K>>> {
    let mut options = Options::new();
    if setup.unbounded_memory {
        options = options.memory_budget(usize::MAX)?;
    }
    Ok(match setup.quota.algorithm {
        Algorithm::Gcra => {
            Box::new(Limiter::with_options(gcra(&setup.quota)?, SystemClock::new(), options))
        }
    })
}

pub(super) fn unkeyed(setup: &Setup) -> Result<Box<dyn Subject<()>>> {
    Ok(match setup.quota.algorithm {
        Algorithm::Gcra => Box::new(UnkeyedLimiter::new(gcra(&setup.quota)?)),
    })
}

fn gcra(quota: &Quota) -> Result<Gcra> {
    let rate = Rate::new(quota.count.into(), quota.period)?;
    Ok(Gcra::new(rate, quota.burst.into())?)
}

impl<K: Key, A: ratecore::Algorithm> Subject<K> for Limiter<K, A> {
    #[inline(always)]
    fn admits(&self, key: &K) -> bool {
        self.check(key).is_allowed()
    }

    fn admits_n(&self, key: &K, cost: u32) -> bool {
        self.check_n(key, cost.into()).is_allowed()
    }

    fn stored_keys(&self) -> Option<usize> {
        Some(self.stats().keys)
    }
}

impl<A: ratecore::Algorithm> Subject<()> for UnkeyedLimiter<A> {
    #[inline(always)]
    fn admits(&self, (): &()) -> bool {
        self.check().is_allowed()
    }

    fn admits_n(&self, (): &(), cost: u32) -> bool {
        self.check_n(cost.into()).is_allowed()
    }
}

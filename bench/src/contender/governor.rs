//! governor, on its default store and clock.

use std::hash::BuildHasher;
use std::num::NonZeroU32;

use anyhow::{Context, Result};
use governor::clock::DefaultClock;
use governor::state::keyed::DashMapStateStore;
use governor::{DefaultDirectRateLimiter, RateLimiter};

use super::{MapKey, Setup, Subject};
use crate::quota::{Algorithm, Quota};

type Keyed<K, S> = RateLimiter<K, DashMapStateStore<K, S>, DefaultClock>;

pub(super) fn keyed<K, S>(setup: &Setup) -> Result<Box<dyn Subject<K>>>
where
    K: MapKey,
    S: BuildHasher + Clone + Default + Send + Sync + 'static,
{
    let quota = translate(&setup.quota)?;
    Ok(Box::new(Keyed::dashmap_with_hasher(quota, S::default())))
}

pub(super) fn unkeyed(setup: &Setup) -> Result<Box<dyn Subject<()>>> {
    Ok(Box::new(RateLimiter::direct(translate(&setup.quota)?)))
}

pub(super) fn translate(quota: &Quota) -> Result<governor::Quota> {
    quota
        .period
        .checked_div(quota.count)
        .and_then(governor::Quota::with_period)
        .zip(NonZeroU32::new(quota.burst))
        .filter(|_| quota.algorithm == Algorithm::Gcra)
        .map(|(rate, burst)| rate.allow_burst(burst))
        .with_context(|| format!("governor cannot express {quota:?}"))
}

impl<K: MapKey, S: BuildHasher + Clone + Send + Sync> Subject<K> for Keyed<K, S> {
    #[inline(always)]
    fn admits(&self, key: &K) -> bool {
        self.check_key(key).is_ok()
    }

    fn admits_n(&self, key: &K, cost: u32) -> bool {
        NonZeroU32::new(cost).is_none_or(|cost| self.check_key_n(key, cost) == Ok(Ok(())))
    }

    fn stored_keys(&self) -> Option<usize> {
        Some(self.len())
    }
}

impl Subject<()> for DefaultDirectRateLimiter {
    #[inline(always)]
    fn admits(&self, (): &()) -> bool {
        self.check().is_ok()
    }

    fn admits_n(&self, (): &(), cost: u32) -> bool {
        NonZeroU32::new(cost).is_none_or(|cost| self.check_n(cost) == Ok(Ok(())))
    }
}

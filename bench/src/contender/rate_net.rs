//! rate-net, on its default clock and shard count.

use std::net::IpAddr;

use anyhow::Result;
use rate_net::{DEFAULT_MAX_KEYS, Decision, DirectLimiter, Eviction, RateLimiter};

use super::{Setup, Subject};
use crate::quota::{Algorithm, Quota};

/// A key that can be checked without allocating.
pub(crate) trait Key {
    fn check_n(&self, limiter: &RateLimiter, cost: u32) -> Decision;
}

impl Key for u64 {
    #[inline]
    fn check_n(&self, limiter: &RateLimiter, cost: u32) -> Decision {
        limiter.check_n(*self, cost)
    }
}

impl Key for IpAddr {
    #[inline]
    fn check_n(&self, limiter: &RateLimiter, cost: u32) -> Decision {
        limiter.check_n(*self, cost)
    }
}

impl Key for String {
    #[inline]
    fn check_n(&self, limiter: &RateLimiter, cost: u32) -> Decision {
        limiter.check_n_bytes(self, cost)
    }
}

pub(super) fn keyed<K: Key>(setup: &Setup) -> Result<Box<dyn Subject<K>>> {
    let (quota, algorithm) = translate(&setup.quota)?;
    let mut limiter = RateLimiter::with_quota(quota).with_algorithm(algorithm);
    let keys = setup.keys as usize;
    if !default_cap_holds(keys, limiter.shards()) {
        limiter = limiter.with_eviction(Eviction::default().with_capacity(2 * keys));
    }
    Ok(Box::new(limiter))
}

pub(super) fn unkeyed(setup: &Setup) -> Result<Box<dyn Subject<()>>> {
    let (quota, algorithm) = translate(&setup.quota)?;
    let limiter = DirectLimiter::with_quota(quota).with_algorithm(algorithm);
    Ok(Box::new(limiter))
}

/// The cap is split evenly between shards, so allow for one six standard deviations over its share.
fn default_cap_holds(keys: usize, shards: usize) -> bool {
    let share = keys / shards;
    share + 6 * share.isqrt() <= DEFAULT_MAX_KEYS / shards
}

fn translate(quota: &Quota) -> Result<(rate_net::Quota, rate_net::Algorithm)> {
    let nearest = match quota.algorithm {
        // Its leaky bucket is implemented as GCRA.
        Algorithm::Gcra => rate_net::Algorithm::LeakyBucket,
    };
    let rate = rate_net::Quota::rate(quota.count, quota.period)?;
    Ok((rate.with_burst(quota.burst), nearest))
}

impl<K: Key> Subject<K> for RateLimiter {
    #[inline(always)]
    fn admits(&self, key: &K) -> bool {
        self.admits_n(key, 1)
    }

    #[inline]
    fn admits_n(&self, key: &K, cost: u32) -> bool {
        key.check_n(self, cost).is_allow()
    }

    fn stored_keys(&self) -> Option<usize> {
        Some(self.tracked_keys())
    }
}

impl Subject<()> for DirectLimiter {
    #[inline(always)]
    fn admits(&self, (): &()) -> bool {
        self.check().is_allow()
    }

    fn admits_n(&self, (): &(), cost: u32) -> bool {
        self.check_n(cost).is_allow()
    }
}

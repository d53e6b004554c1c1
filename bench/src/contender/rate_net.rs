//! rate-net, on its default clock and shard count.

use std::cell::Cell;
use std::hint::black_box;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::Result;
use clock_lib::{Clock, Monotonic, SystemClock, Wall};
use rate_net::{DEFAULT_MAX_KEYS, Decision, DirectLimiter, Eviction, RateLimiter};

use super::{Setup, Subject};
use crate::quota::{Algorithm, Quota};
use crate::stream::StreamClock;

/// A key that can be checked without allocating.
pub(crate) trait Key {
    fn check_n(&self, limiter: &RateLimiter<impl Clock + Clone>, cost: u32) -> Decision;
}

impl Key for u64 {
    #[inline]
    fn check_n(&self, limiter: &RateLimiter<impl Clock + Clone>, cost: u32) -> Decision {
        limiter.check_n(*self, cost)
    }
}

impl Key for IpAddr {
    #[inline]
    fn check_n(&self, limiter: &RateLimiter<impl Clock + Clone>, cost: u32) -> Decision {
        limiter.check_n(*self, cost)
    }
}

impl Key for String {
    #[inline]
    fn check_n(&self, limiter: &RateLimiter<impl Clock + Clone>, cost: u32) -> Decision {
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
    Ok(match &setup.clock {
        Some(stream) => Box::new(limiter.with_clock(PacedClock(Arc::clone(stream)))),
        None => Box::new(limiter),
    })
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
        Algorithm::TokenBucket => rate_net::Algorithm::TokenBucket,
        Algorithm::FixedWindow => rate_net::Algorithm::FixedWindow,
        // It has no segments, and weighs the previous window instead.
        Algorithm::SlidingWindow { .. } | Algorithm::StrictWindow { .. } => {
            rate_net::Algorithm::SlidingWindowCounter
        }
        Algorithm::SlidingLog => rate_net::Algorithm::SlidingWindowLog,
    };
    let rate = rate_net::Quota::rate(quota.count, quota.period)?;
    Ok((rate.with_burst(quota.burst), nearest))
}

/// Tells the stream's time, at the price of the default clock.
#[derive(Clone)]
struct PacedClock(Arc<StreamClock>);

impl Clock for PacedClock {
    #[inline(always)]
    fn now(&self) -> Monotonic {
        static ORIGIN: LazyLock<Monotonic> = LazyLock::new(|| SystemClock::new().now());
        thread_local! {
            /// Converting the time on every check would charge rate-net for the benchmark's work.
            static LATEST: Cell<Option<(u64, Monotonic)>> = const { Cell::new(None) };
        }

        black_box(SystemClock::new().now());
        let nanos = self.0.now();
        match LATEST.get() {
            Some((converted, instant)) if converted == nanos => instant,
            _ => {
                let instant = *ORIGIN + Duration::from_nanos(nanos);
                LATEST.set(Some((nanos, instant)));
                instant
            }
        }
    }

    fn wall(&self) -> Wall {
        SystemClock::new().wall()
    }
}

impl<K: Key, C: Clock + Clone> Subject<K> for RateLimiter<C> {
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

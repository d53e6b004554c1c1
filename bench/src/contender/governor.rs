//! governor, on its default store and clock.

use std::hash::BuildHasher;
use std::hint::black_box;
use std::num::NonZeroU32;
use std::sync::Arc;

use anyhow::{Context, Result};
use governor::clock::{Clock, DefaultClock};
use governor::middleware::NoOpMiddleware;
use governor::nanos::Nanos;
use governor::state::keyed::DashMapStateStore;
use governor::{DefaultDirectRateLimiter, RateLimiter};

use super::{MapKey, Setup, Subject};
use crate::quota::{Algorithm, Quota};
use crate::stream::StreamClock;

type Keyed<K, S, C = DefaultClock> =
    RateLimiter<K, DashMapStateStore<K, S>, C, NoOpMiddleware<<C as Clock>::Instant>>;

pub(super) fn keyed<K, S>(setup: &Setup) -> Result<Box<dyn Subject<K>>>
where
    K: MapKey,
    S: BuildHasher + Clone + Default + Send + Sync + 'static,
{
    let quota = translate(&setup.quota)?;
    Ok(Box::new(Keyed::<K, S>::dashmap_with_hasher(quota, S::default())))
}

/// Like [`keyed`], on the stream's time.
pub(super) fn paced<K, S>(setup: &Setup) -> Result<Box<dyn Subject<K>>>
where
    K: MapKey,
    S: BuildHasher + Clone + Default + Send + Sync + 'static,
{
    let stream = setup.clock.clone().context("the stream has no clock")?;
    let clock = PacedClock { real: quanta::Clock::new(), stream, zero: black_box(0) };
    let store = DashMapStateStore::default();
    Ok(Box::new(Keyed::<K, S, _>::new(translate(&setup.quota)?, store, clock)))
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

/// Tells the stream's time, at the price of the default clock.
struct PacedClock {
    real: quanta::Clock,
    stream: Arc<StreamClock>,
    /// Masks the real reading, so that a check waits for it as ratecore's does.
    zero: u64,
}

impl Clock for PacedClock {
    type Instant = Nanos;

    #[inline]
    fn now(&self) -> Nanos {
        let reading = self.real.delta_as_nanos(0, self.real.raw());
        Nanos::new(reading & self.zero | self.stream.now())
    }
}

impl<K, S, C> Subject<K> for Keyed<K, S, C>
where
    K: MapKey,
    S: BuildHasher + Clone + Send + Sync,
    C: Clock + Sync,
{
    #[inline(always)]
    fn admits(&self, key: &K) -> bool {
        self.check_key(key).is_ok()
    }

    fn admits_n(&self, key: &K, cost: u32) -> bool {
        NonZeroU32::new(cost).is_none_or(|cost| matches!(self.check_key_n(key, cost), Ok(Ok(()))))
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

//! Callers that read all that a decision tells, as one that writes response headers would.

use std::hash::BuildHasher;
use std::hint::black_box;
use std::num::NonZeroU32;

use anyhow::Result;
use governor::clock::{Clock, DefaultClock};
use governor::middleware::{StateInformationMiddleware, StateSnapshot};
use governor::state::keyed::DashMapStateStore;
use governor::state::{InMemoryState, NotKeyed};
use governor::{NotUntil, RateLimiter};
use ratecore::{Decision, Gcra, Limiter, UnkeyedLimiter};

use super::governor::translate;
use super::ratecore::gcra;
use super::way::{Asked, Way};
use super::{Setup, Subject};

type Informed<K, S> = RateLimiter<K, S, DefaultClock, StateInformationMiddleware>;
type Answer = Result<StateSnapshot, NotUntil<<DefaultClock as Clock>::Instant>>;

pub(super) fn ratecore_keyed(setup: &Setup) -> Result<Box<dyn Subject<u64>>> {
    Asked::boxed(setup.quota, Reading)
}

pub(super) fn ratecore_unkeyed(setup: &Setup) -> Result<Box<dyn Subject<()>>> {
    Ok(Box::new(ReadingUnkeyed(UnkeyedLimiter::new(gcra(setup.quota)?))))
}

pub(super) fn governor_keyed<S>(setup: &Setup) -> Result<Box<dyn Subject<u64>>>
where
    S: BuildHasher + Clone + Default + Send + Sync + 'static,
{
    let limiter = RateLimiter::dashmap_with_hasher(translate(&setup.quota)?, S::default());
    Ok(Box::new(limiter.with_middleware::<StateInformationMiddleware>()))
}

pub(super) fn governor_unkeyed(setup: &Setup) -> Result<Box<dyn Subject<()>>> {
    let limiter = RateLimiter::direct(translate(&setup.quota)?);
    Ok(Box::new(limiter.with_middleware::<StateInformationMiddleware>()))
}

#[inline(always)]
fn read_decision(decision: Decision) -> bool {
    black_box((decision.limit(), decision.remaining()));
    black_box((decision.retry_after(), decision.reset_after()));
    decision.is_allowed()
}

#[inline(always)]
fn read_answer(answer: Answer, clock: &DefaultClock) -> bool {
    match answer {
        Ok(state) => {
            black_box((state.quota(), state.remaining_burst_capacity()));
            true
        }
        Err(denial) => {
            black_box((denial.quota(), denial.wait_time_from(clock.now())));
            false
        }
    }
}

struct Reading;

impl Way<u64> for Reading {
    #[inline(always)]
    fn admits(&self, limiter: &Limiter<u64, Gcra>, key: &u64) -> bool {
        read_decision(limiter.check(key))
    }
}

struct ReadingUnkeyed(UnkeyedLimiter<Gcra>);

impl Subject<()> for ReadingUnkeyed {
    #[inline(always)]
    fn admits(&self, (): &()) -> bool {
        read_decision(self.0.check())
    }

    fn admits_n(&self, (): &(), cost: u32) -> bool {
        self.0.admits_n(&(), cost)
    }
}

impl<S> Subject<u64> for Informed<u64, DashMapStateStore<u64, S>>
where
    S: BuildHasher + Clone + Send + Sync,
{
    #[inline(always)]
    fn admits(&self, key: &u64) -> bool {
        read_answer(self.check_key(key), self.clock())
    }

    fn admits_n(&self, key: &u64, cost: u32) -> bool {
        NonZeroU32::new(cost).is_none_or(|cost| matches!(self.check_key_n(key, cost), Ok(Ok(_))))
    }

    fn stored_keys(&self) -> Option<usize> {
        Some(self.len())
    }
}

impl Subject<()> for Informed<NotKeyed, InMemoryState> {
    #[inline(always)]
    fn admits(&self, (): &()) -> bool {
        read_answer(self.check(), self.clock())
    }

    fn admits_n(&self, (): &(), cost: u32) -> bool {
        NonZeroU32::new(cost).is_none_or(|cost| matches!(self.check_n(cost), Ok(Ok(_))))
    }
}

//! ratecore's verbs for managing a limiter. A call counts as admitted if it had its effect.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use ratecore::{Gcra, Override};

use super::Setup;
use super::ratecore::gcra;
use super::way::Way;
use crate::quota::Quota;

type Limiter = ratecore::Limiter<u64, Gcra>;

/// A check, so that there is usage to forget, and a reset.
pub(super) struct Reset;

impl Way<u64> for Reset {
    fn prepare(&self, limiter: &Limiter, keys: &[u64]) -> Result<()> {
        keys.iter().for_each(|key| limiter.reset(key));
        Ok(())
    }

    fn admits(&self, limiter: &Limiter, key: &u64) -> bool {
        let decision = limiter.check(key);
        limiter.reset(key);
        decision.remaining() + 1 == decision.limit()
    }
}

pub(super) struct SetOverride(pub(super) Gcra);

impl Way<u64> for SetOverride {
    fn admits(&self, limiter: &Limiter, key: &u64) -> bool {
        limiter.set_override(key, Override::Quota(self.0), None).is_ok()
    }
}

/// Sets an override, so that there is one to remove.
pub(super) struct RemoveOverride(pub(super) SetOverride);

impl Way<u64> for RemoveOverride {
    fn admits(&self, limiter: &Limiter, key: &u64) -> bool {
        self.0.admits(limiter, key) && limiter.remove_override(key)
    }
}

/// A verb that deals with every key at once.
pub(super) trait Sweep: Sync + 'static {
    /// Makes the call numbered `turn`, and says if it had its effect, as far as `key` shows.
    fn succeeds(&self, limiter: &Limiter, turn: usize, key: &u64) -> bool;
}

/// Sweeps once in as many requests as there are keys, so that the time per request is per key.
pub(super) struct WholeTable<S> {
    sweep: S,
    keys: usize,
    requests: AtomicUsize,
}

impl<S> WholeTable<S> {
    pub(super) fn new(setup: &Setup, sweep: S) -> Self {
        Self { sweep, keys: setup.keys as usize, requests: AtomicUsize::new(0) }
    }
}

impl<S: Sweep> Way<u64> for WholeTable<S> {
    fn count_admitted(&self, limiter: &Limiter, requests: &[u64]) -> usize {
        let start = self.requests.fetch_add(requests.len(), Relaxed);
        let turns = start.div_ceil(self.keys)..(start + requests.len()).div_ceil(self.keys);
        let failed =
            turns.zip(requests).any(|(turn, key)| !self.sweep.succeeds(limiter, turn, key));
        if failed { 0 } else { requests.len() }
    }
}

/// Two quotas by turns, so that every call is a change.
pub(super) struct SetQuota(pub(super) [Quota; 2]);

impl Sweep for SetQuota {
    fn succeeds(&self, limiter: &Limiter, turn: usize, key: &u64) -> bool {
        let quota = self.0[turn % 2];
        gcra(quota).is_ok_and(|gcra| limiter.set_quota(gcra).is_ok())
            && limiter.peek(key).limit() == u64::from(quota.burst)
    }
}

/// Expects this many keys.
pub(super) struct ReadStats(pub(super) u32);

impl Sweep for ReadStats {
    fn succeeds(&self, limiter: &Limiter, _turn: usize, _key: &u64) -> bool {
        limiter.stats().keys == self.0 as usize
    }
}

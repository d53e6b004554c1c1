//! Decides a trace through Redis.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use ratecore::{AnyAlgorithm, Decision, ManualClock, Stats};
use ratecore_redis::{Limiter, Store, block_on};

use super::Decider;
use crate::trace::Request;

/// A slow answer is of more use to a replay than a fallback.
const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct SharedLimiter {
    limiter: Limiter<String, AnyAlgorithm>,
    clock: Arc<ManualClock>,
}

impl SharedLimiter {
    pub(super) fn open(url: &str, algorithm: AnyAlgorithm) -> Result<Self> {
        let clock = Arc::new(ManualClock::new());
        // Every trace starts at time zero, so no run may find what another has left.
        let prefix = format!("ratecore-replay-{:016x}", fastrand::u64(..));
        let store = Store::builder(url)
            .prefix(&prefix)
            .timeout(TIMEOUT)
            .clock(Arc::clone(&clock))
            .open()?;
        Ok(Self { limiter: store.limiter("trace", algorithm), clock })
    }
}

impl Decider for SharedLimiter {
    fn decide(&self, Request { at, key, cost }: &Request) -> Result<Decision> {
        self.clock.set(*at);
        let decision = block_on(self.limiter.check_n(key.as_str(), *cost));
        ensure!(
            !decision.is_fallback(),
            "Redis did not decide the request for {key:?} at t_ns {}; is the server up?",
            at.as_nanos(),
        );
        Ok(decision)
    }

    fn table_stats(&self) -> Option<Stats> {
        None
    }
}

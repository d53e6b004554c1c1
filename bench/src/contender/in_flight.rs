//! Limits on permits in flight. Each call takes a permit and drops it.

use std::hint::black_box;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use ratecore::{InFlight, InFlightLimiter};

use super::Subject;

/// No run has this many threads, so every call finds a permit.
const LIMIT: u32 = 64;

pub(super) fn ratecore() -> Result<Box<dyn Subject<u64>>> {
    let limiter = InFlightLimiter::new(InFlight::new(LIMIT.into())?);
    // A key used in a limiter's first second looks long idle, and would not be kept.
    thread::sleep(Duration::from_secs(1));
    Ok(Box::new(limiter))
}

impl Subject<u64> for InFlightLimiter<u64> {
    #[inline(always)]
    fn admits(&self, key: &u64) -> bool {
        self.acquire(key).inspect(|permit| _ = black_box(permit)).is_ok()
    }

    fn admits_n(&self, key: &u64, _cost: u32) -> bool {
        self.admits(key)
    }

    /// Only a key that holds a permit is sure to stay while the table grows.
    fn prepare(&self, keys: &[u64]) -> Result<()> {
        let permits = Vec::from_iter(keys.iter().map(|key| self.acquire(key)));
        ensure!(permits.iter().all(Result::is_ok), "denied a new key");
        Ok(())
    }

    fn stored_keys(&self) -> Option<usize> {
        Some(self.stats().keys)
    }
}

#[cfg(feature = "waiting")]
pub(super) mod semaphores {
    use std::sync::Arc;

    use dashmap::DashMap;
    use tokio::sync::Semaphore;

    use super::{LIMIT, Subject, black_box};

    #[derive(Default)]
    pub(crate) struct Semaphores(DashMap<u64, Arc<Semaphore>, ahash::RandomState>);

    impl Subject<u64> for Semaphores {
        /// The permit is an owned one, so that the map's shard is not locked while it is held.
        #[inline(always)]
        fn admits(&self, key: &u64) -> bool {
            let Some(semaphore) = self.0.get(key).map(|entry| Arc::clone(&entry)) else {
                return false;
            };
            semaphore.try_acquire_owned().inspect(|permit| _ = black_box(permit)).is_ok()
        }

        fn admits_n(&self, key: &u64, _cost: u32) -> bool {
            self.0.entry(*key).or_insert_with(|| Arc::new(Semaphore::new(LIMIT as usize)));
            self.admits(key)
        }

        fn stored_keys(&self) -> Option<usize> {
            Some(self.0.len())
        }
    }
}

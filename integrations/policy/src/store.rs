//! The Redis store that a configuration names.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use ratecore::{Algorithm, ManualClock, Options};
use ratecore_redis::{EPOCH, Limiter, block_on};

use crate::Error;
use crate::config::{self, OnOutage, Place};

#[derive(Clone)]
pub(crate) struct Store {
    redis: ratecore_redis::Store,
    on_outage: OnOutage,
    /// Follows the policies' own clock, if they were given one.
    clock: Option<Arc<ManualClock>>,
}

impl Store {
    /// `injected` is the Unix time, if that is not to come from Redis.
    pub(crate) fn open(
        settings: &config::Store,
        injected: Option<Duration>,
        place: &Place<'_>,
    ) -> Result<Self, Error> {
        let (url, other_nodes) = settings.url.split_first().ok_or_else(|| {
            place.error(r#"a store needs a URL: url = "redis://host:6379", or RATECORE_STORE_URL"#)
        })?;
        let mut builder = ratecore_redis::Store::builder(url);
        builder = other_nodes.iter().fold(builder, |builder, url| builder.other_node(url));
        if let Some(prefix) = &settings.prefix {
            builder = builder.prefix(prefix.trim());
        }
        if let Some(timeout) = settings.timeout {
            builder = builder.timeout(timeout);
        }
        if let Some(bytes) = settings.memory {
            builder = builder.cache_budget(bytes);
        }
        if let Some(path) = &settings.ca_file {
            let unreadable = |cause| place.at("ca_file").error(format!("{path:?}: {cause}"));
            builder = builder.root_certificates(fs::read(path).map_err(unreadable)?);
        }
        let mut clock = None;
        if let Some(unix_time) = injected {
            let too_early = || place.error("with a store, a clock cannot start before 2026");
            let manual = clock.insert(Arc::new(ManualClock::new()));
            manual.set(unix_time.checked_sub(EPOCH).ok_or_else(too_early)?);
            builder = builder.clock(Arc::clone(manual));
        }
        let redis = builder.open().map_err(|cause| place.error(cause))?;
        Ok(Self { redis, on_outage: settings.on_outage, clock })
    }

    /// Call it before each use of the store.
    pub(crate) fn keep_time(&self, unix_time: impl FnOnce() -> Duration) {
        if let Some(clock) = &self.clock {
            clock.set(unix_time().saturating_sub(EPOCH));
        }
    }

    pub(crate) fn limiter<K, A: Algorithm>(
        &self,
        name: &str,
        algorithm: A,
        options: Options,
        on_outage: fn(OnOutage) -> OnOutage,
    ) -> Limiter<K, A> {
        let on_outage = match on_outage(self.on_outage) {
            OnOutage::Limit => ratecore_redis::OnOutage::Limit(options),
            OnOutage::AdmitAll => ratecore_redis::OnOutage::AdmitAll,
            OnOutage::DenyAll => ratecore_redis::OnOutage::DenyAll,
        };
        self.redis.limiter_with(name, algorithm, on_outage)
    }
}

/// Blocks until Redis confirms a change, or the timeout passes.
pub(crate) fn wait_for<T>(
    action: &str,
    change: impl Future<Output = Result<T, ratecore_redis::Error>>,
) -> Result<T, Error> {
    block_on(change).map_err(|cause| Error::new(action, cause))
}

//! The Redis store that a configuration names.

mod inquiry;
mod worker;

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use ratecore::{Algorithm, Clock, Decision, ManualClock, Options};
use ratecore_redis::{Builder, EPOCH};
pub(crate) use ratecore_redis::{Limiter, Receipt, Request, block_on};

use self::inquiry::Inquiry;
use self::worker::{SeenThrough, Worker};
use super::Peek;
use crate::compile::Rules;
use crate::config::{self, OnOutage, SettingPath};
use crate::wall_clock::WallClock;
use crate::{Error, Verdict};

const DEFAULT_TIMEOUT: Duration = Duration::from_millis(100);

pub(crate) struct Store {
    redis: ratecore_redis::Store,
    on_outage: OnOutage,
    /// The longest that a request waits, however many round trips it takes.
    timeout: Duration,
    worker: Worker,
    /// Follows the policies' own clock, if they were given one.
    clock: Option<Arc<ManualClock>>,
}

impl Store {
    /// `injected` is the Unix time, if that is not to come from Redis.
    pub(crate) fn open(
        settings: &config::Store,
        injected: Option<Duration>,
        place: &SettingPath<'_>,
    ) -> Result<Self, Error> {
        let mut builder = builder(settings, place)?;
        let timeout = settings.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let mut clock = None;
        if let Some(unix_time) = injected {
            let too_early = || place.error("with a store, a clock cannot start before 2026");
            let manual = clock.insert(Arc::new(ManualClock::new()));
            manual.set(unix_time.checked_sub(EPOCH).ok_or_else(too_early)?);
            builder = builder.clock(Arc::clone(manual));
        }
        let redis = builder.open().map_err(|cause| place.error(cause))?;
        let worker = Worker::start()
            .map_err(|cause| place.error(format!("no thread for the store: {cause}")))?;
        Ok(Self { redis, on_outage: settings.on_outage, timeout, worker, clock })
    }

    /// Checks `settings` without connecting.
    pub(crate) fn validate(settings: &config::Store, place: &SettingPath<'_>) -> Result<(), Error> {
        builder(settings, place)?.validate().map_err(|cause| place.error(cause))
    }

    /// Call it before each use of the store.
    pub(crate) fn keep_time(&self, unix_time: impl FnOnce() -> Duration) {
        if let Some(clock) = &self.clock {
            clock.set(unix_time().saturating_sub(EPOCH));
        }
    }

    /// Blocks for up to the timeout.
    pub(crate) fn check<C: Clock>(
        &self,
        rules: Arc<Rules<C>>,
        request: &impl crate::Request,
        clock: &WallClock<C>,
    ) -> Verdict<C> {
        block_on(Inquiry::new(self, rules, request, clock).verdict(clock))
    }

    /// The check goes on if the future is dropped, so hanging up does not dodge a strike.
    pub(crate) fn check_async<C: Clock + Send + Sync + 'static>(
        &self,
        rules: Arc<Rules<C>>,
        request: &impl crate::Request,
        clock: Arc<WallClock<C>>,
    ) -> SeenThrough<Verdict<C>> {
        let inquiry = Inquiry::new(self, rules, request, &clock);
        self.worker.see_through(async move { inquiry.verdict(&clock).await })
    }

    /// The Unix time from which every instance lays its windows.
    pub(super) fn epoch(&self) -> Duration {
        EPOCH
    }

    pub(super) fn limiter<K, A: Algorithm>(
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

fn builder(settings: &config::Store, place: &SettingPath<'_>) -> Result<Builder, Error> {
    let (url, other_nodes) = settings.url.split_first().ok_or_else(|| {
        place.error(r#"a store needs a URL: url = "redis://host:6379", or RATECORE_STORE_URL"#)
    })?;
    let timeout = settings.timeout.unwrap_or(DEFAULT_TIMEOUT);
    let mut builder = ratecore_redis::Store::builder(url).timeout(timeout);
    builder = other_nodes.iter().fold(builder, |builder, url| builder.other_node(url));
    if let Some(prefix) = &settings.prefix {
        builder = builder.prefix(prefix.trim());
    }
    if let Some(bytes) = settings.memory {
        builder = builder.cache_budget(bytes);
    }
    if let Some(path) = &settings.ca_file {
        let unreadable = |cause| place.at("ca_file").error(format!("{path:?}: {cause}"));
        builder = builder.root_certificates(fs::read(path).map_err(unreadable)?);
    }
    Ok(builder)
}

/// All in one round trip.
pub(crate) async fn answer_all(peeks: Vec<Peek>) -> Vec<Decision> {
    async fn answer(peek: Peek) -> Decision {
        match peek {
            Peek::Local(decision) => decision,
            Peek::Shared(request) => request.peek().await,
        }
    }
    join_all(peeks.into_iter().map(answer)).await
}

/// Settling starts at once. Its future would only say how it went.
pub(super) fn settle(receipt: Receipt, cost: u64) {
    drop(receipt.settle(cost));
}

/// Blocks until Redis confirms a change, or the timeout passes.
pub(super) fn wait_for<T>(
    action: &str,
    change: impl Future<Output = Result<T, ratecore_redis::Error>>,
) -> Result<T, Error> {
    block_on(change).map_err(|cause| Error::new(action, cause))
}

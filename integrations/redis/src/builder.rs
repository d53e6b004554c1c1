//! Opening a store, and checking its settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use ratecore::Clock;

use crate::endpoint::Deployment;
use crate::settings::Settings;
use crate::timeline::StoreTime;
use crate::{Error, Store, url};

const MAX_TIMEOUT: Duration = Duration::from_secs(60);

/// The settings of a [`Store`], from [`Store::builder`].
///
/// ```no_run
/// use std::time::Duration;
/// use ratecore_redis::Store;
///
/// let store = Store::builder("redis://127.0.0.1:7000")
///     .other_node("redis://127.0.0.1:7001")
///     .prefix("shop")
///     .timeout(Duration::from_millis(50))
///     .open()?;
/// # Ok::<(), ratecore_redis::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "a builder does nothing until it is opened"]
pub struct Builder {
    urls: Vec<String>,
    prefix: String,
    timeout: Duration,
    cache_budget: usize,
    root_certificates: Option<Vec<u8>>,
    timeline: StoreTime,
}

impl Store {
    /// Opens the store at `url` with the default settings. One node's URL is enough for a cluster.
    ///
    /// # Errors
    ///
    /// As for [`Builder::open`].
    pub fn open(url: &str) -> Result<Self, Error> {
        Self::builder(url).open()
    }

    /// Starts on the settings for `redis://[[user]:password@]host[:port][/database]`, or
    /// `rediss://` for TLS. For Sentinel it is
    /// `redis+sentinel://[[user]:password@]host[:port][,host[:port]]/name[/database]`, with the
    /// sentinels' own credentials in `?sentinel_username=` and `&sentinel_password=`.
    pub fn builder(url: &str) -> Builder {
        Builder::new(url)
    }
}

impl Builder {
    fn new(url: &str) -> Self {
        Self {
            urls: vec![url.into()],
            prefix: "ratecore".into(),
            timeout: Duration::from_millis(100),
            cache_budget: 64 << 20,
            root_certificates: None,
            timeline: StoreTime::local(),
        }
    }

    /// Names another node of the same cluster, in case the first is down at start-up.
    pub fn other_node(mut self, url: &str) -> Self {
        self.urls.push(url.into());
        self
    }

    /// Sets what the name of every key starts with, `ratecore` by default.
    pub fn prefix(self, prefix: &str) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Sets the longest that a call waits for Redis, 100 ms by default. Allow for several round trips.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets about how many bytes of recently seen state the instance keeps, 64 MiB by default. A
    /// key that is in use but not among them costs one more round trip.
    pub fn cache_budget(self, bytes: usize) -> Self {
        Self { cache_budget: bytes, ..self }
    }

    /// Trusts these PEM certificates for TLS, instead of the system's.
    pub fn root_certificates(self, pem: Vec<u8>) -> Self {
        Self { root_certificates: Some(pem), ..self }
    }

    /// For tests: takes the time since [`EPOCH`](crate::EPOCH) from `clock` instead of from Redis.
    /// Timeouts stay on real time.
    pub fn clock(self, clock: impl Clock + Send + Sync + 'static) -> Self {
        Self { timeline: StoreTime::Injected(Arc::new(clock)), ..self }
    }

    /// Starts the store, and blocks for its first attempt to connect.
    ///
    /// # Errors
    ///
    /// If a setting is wrong, or the server refuses the credentials or the database, is a replica,
    /// is older than Redis 5, or has a certificate that is not trusted. Not if it is down.
    pub fn open(self) -> Result<Store, Error> {
        Store::start(self.settings()?)
    }

    /// Checks the settings as [`open`](Self::open) does, without connecting.
    ///
    /// # Errors
    ///
    /// If a setting is wrong.
    pub fn validate(self) -> Result<(), Error> {
        self.settings().map(drop)
    }

    fn settings(self) -> Result<Settings, Error> {
        let Self { urls, prefix, timeout, cache_budget, root_certificates, timeline } = self;
        if prefix.is_empty() || prefix.contains(['{', '}']) {
            let cause =
                "it cannot be empty, and braces would put every key on one node of a cluster";
            return Err(Error::Setting(format!("{prefix:?} is no prefix: {cause}")));
        }
        if !(Duration::from_millis(1)..=MAX_TIMEOUT).contains(&timeout) {
            return Err(Error::Setting(format!("a timeout is 1 ms to a minute, not {timeout:?}")));
        }
        let servers = urls.iter().map(|it| url::parse(it.trim(), root_certificates.as_deref()));
        let servers: Vec<_> = servers.collect::<Result<_, _>>()?;
        if servers.len() > 1 && servers.iter().any(|it| matches!(it, Deployment::Monitored(_))) {
            let form = "redis+sentinel://host:port,host:port/name";
            return Err(Error::Setting(format!("sentinels go in one URL, by itself: {form}")));
        }
        Ok(Settings { servers, prefix, timeout, cache_budget, timeline })
    }
}

/// Leaves out the URLs, which may have passwords.
impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("prefix", &self.prefix).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use ratecore::{Gcra, Rate};
    use ratecore_redis_servers::Server;

    use super::*;
    use crate::block_on;
    use crate::timeline::nanos;

    /// It is here because no public setting puts an instance's calendar out.
    #[test]
    fn instances_whose_calendars_are_minutes_apart_agree() {
        const MINUTE: Duration = Duration::from_secs(60);

        let Some(server) = Server::start() else { return };
        let (now, skew) = (StoreTime::local().now(), nanos(30 * MINUTE));
        // The last calendar was never set.
        for (spent, at_start) in (1..).zip([now, now + skew, now - skew, 0]) {
            let timeline = StoreTime::Local { start: Instant::now(), at_start };
            let builder = Builder { timeline, ..Builder::new(&server.url()) };
            let store = builder.timeout(MINUTE).open().unwrap();
            let limiter = store.limiter("api", Gcra::new(Rate::per_hour(6), 6).unwrap());

            let decision = block_on(limiter.check("alice"));
            assert_eq!(
                (decision.remaining(), decision.is_fallback()),
                (6 - u64::from(spent), false)
            );
            assert!(decision.reset_after().abs_diff(spent * 10 * MINUTE) < MINUTE, "{decision:?}");
        }
    }
}

//! A store's settings, and their checks.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use ratecore::Clock;
use redis::io::tcp::TcpSettings;
use redis::{ConnectionInfo, IntoConnectionInfo};

use crate::timeline::Timeline;
use crate::{Error, Store};

const URL_FORM: &str = "redis://[[user]:password@]host[:port][/database]";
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
    timeline: Timeline,
}

/// What the store's thread needs to reach the servers.
#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) servers: Vec<ConnectionInfo>,
    pub(crate) prefix: String,
    pub(crate) timeout: Duration,
    pub(crate) cache_budget: usize,
    pub(crate) timeline: Timeline,
}

impl Builder {
    pub(crate) fn new(url: &str) -> Self {
        Self {
            urls: vec![url.into()],
            prefix: "ratecore".into(),
            timeout: Duration::from_millis(100),
            cache_budget: 64 << 20,
            root_certificates: None,
            timeline: Timeline::local(),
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
        Self { timeline: Timeline::Injected(Arc::new(clock)), ..self }
    }

    /// Starts the store, and blocks for its first attempt to connect.
    ///
    /// # Errors
    ///
    /// If a setting is wrong, the server refuses the credentials or the database, or its
    /// certificate is not trusted, but not if it is down.
    pub fn open(self) -> Result<Store, Error> {
        let Self { urls, prefix, timeout, cache_budget, root_certificates, timeline } = self;
        if prefix.is_empty() || prefix.contains(['{', '}']) {
            let cause =
                "it cannot be empty, and braces would put every key on one node of a cluster";
            return Err(Error::Setting(format!("{prefix:?} is no prefix: {cause}")));
        }
        if !(Duration::from_millis(1)..=MAX_TIMEOUT).contains(&timeout) {
            return Err(Error::Setting(format!("a timeout is 1 ms to a minute, not {timeout:?}")));
        }
        let servers = urls.iter().map(|url| server(url.trim(), root_certificates.as_deref()));
        let servers = servers.collect::<Result<_, _>>()?;
        Store::start(Settings { servers, prefix, timeout, cache_budget, timeline })
    }
}

/// Leaves out the URLs, which may have passwords.
impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("prefix", &self.prefix).finish_non_exhaustive()
    }
}

fn server(url: &str, root_certificates: Option<&[u8]>) -> Result<ConnectionInfo, Error> {
    let malformed = |cause: &dyn fmt::Display| {
        let hint = "with any of `/?#%` in the password percent-encoded";
        Error::Setting(format!("{cause}; a URL is like {URL_FORM}, {hint}"))
    };
    let parsed = redis::parse_redis_url(url);
    let is_tls = parsed.as_ref().is_some_and(|url| matches!(url.scheme(), "rediss" | "valkeys"));
    // The user would pass for the host, and the start of the password for its port.
    let cuts_password = parsed.is_some_and(|url| {
        url.has_host() && url.query().into_iter().chain(url.fragment()).any(|it| it.contains('@'))
    });
    if cuts_password {
        return Err(malformed(&"there is an `@` after the host"));
    }
    if root_certificates.is_some() && !is_tls {
        return Err(Error::Setting("root certificates need a rediss:// URL".into()));
    }
    if is_tls && cfg!(not(feature = "tls")) {
        return Err(Error::Setting("a rediss:// URL needs the `tls` feature of ratecore-redis, or `redis-tls` of the crates above it".into()));
    }
    let info = url.into_connection_info().map_err(|cause| malformed(&cause))?;
    if info.redis_settings().db() < 0 {
        return Err(malformed(&"the database's number is negative"));
    }
    #[cfg(feature = "tls")]
    let info = if is_tls { secured(info, root_certificates)? } else { info };
    Ok(info.set_tcp_settings(TcpSettings::default().set_nodelay(true)))
}

#[cfg(feature = "tls")]
fn secured(
    info: ConnectionInfo,
    root_certificates: Option<&[u8]>,
) -> Result<ConnectionInfo, Error> {
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;

    if root_certificates.is_some_and(|pem| CertificateDer::pem_slice_iter(pem).next().is_none()) {
        return Err(Error::Setting("the root certificates have no PEM certificate in them".into()));
    }
    // Without a default, rustls panics in a program that has two providers. One already set stays.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let root_cert = root_certificates.map(<[u8]>::to_vec);
    let certificates = redis::TlsCertificates { client_tls: None, root_cert };
    let client = redis::Client::build_with_tls(info, certificates)
        .map_err(|cause| Error::Setting(format!("the root certificates: {cause}")))?;
    Ok(client.get_connection_info().clone())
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
        let (now, skew) = (Timeline::local().now(), nanos(30 * MINUTE));
        // The last calendar was never set.
        for (spent, at_start) in (1..).zip([now, now + skew, now - skew, 0]) {
            let timeline = Timeline::Local { start: Instant::now(), at_start };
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

//! Back-off for clients.

use std::time::{Duration, SystemTime};

use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, Request, Response, StatusCode};
use tokio::time::{Sleep, sleep};
use tower::retry::Policy;

/// A policy for [`tower::retry`] that tries a 429 again, and nothing else.
///
/// Each wait is the server's `Retry-After` or the back-off, whichever is longer, plus a random part
/// of the back-off. The back-off doubles each time. If the server asks for more than the cap, the
/// 429 is returned at once.
///
/// ```
/// use std::time::Duration;
/// use ratecore_tower::RetryRateLimited;
/// use tower::retry::RetryLayer;
///
/// let layer = RetryLayer::new(RetryRateLimited::default().max_wait(Duration::from_secs(10)));
/// ```
#[derive(Clone, Debug)]
pub struct RetryRateLimited {
    retries: u32,
    backoff: Duration,
    max_wait: Duration,
}

/// Two retries, a first back-off of half a second, and a cap of a minute.
impl Default for RetryRateLimited {
    fn default() -> Self {
        Self { retries: 2, backoff: Duration::from_millis(500), max_wait: Duration::from_secs(60) }
    }
}

impl RetryRateLimited {
    /// Sets how many times a request is sent again.
    #[must_use]
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Sets the first back-off.
    #[must_use]
    pub fn backoff(self, backoff: Duration) -> Self {
        Self { backoff, ..self }
    }

    /// Sets the cap on each wait.
    #[must_use]
    pub fn max_wait(self, max_wait: Duration) -> Self {
        Self { max_wait, ..self }
    }
}

impl<In: Clone, Out, E> Policy<Request<In>, Response<Out>, E> for RetryRateLimited {
    type Future = Sleep;

    fn retry(
        &mut self,
        _: &mut Request<In>,
        result: &mut Result<Response<Out>, E>,
    ) -> Option<Sleep> {
        let response = result
            .as_ref()
            .ok()
            .filter(|response| response.status() == StatusCode::TOO_MANY_REQUESTS)?;
        let asked = retry_after(response.headers()).unwrap_or_default();
        self.retries = self.retries.checked_sub(1).filter(|_| asked <= self.max_wait)?;
        let jitter = self.backoff / 1024 * fastrand::u32(..1024);
        let wait = asked.max(self.backoff).saturating_add(jitter).min(self.max_wait);
        self.backoff = self.backoff.saturating_mul(2);
        Some(sleep(wait))
    }

    fn clone_request(&mut self, request: &Request<In>) -> Option<Request<In>> {
        (self.retries != 0).then(|| request.clone())
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    match text(RETRY_AFTER)?.parse() {
        // Fractions are not in the standard, but some servers send them.
        Ok(seconds @ 0.0..) => Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        // The server's own date spares comparing two machines' clocks.
        _ => date(RETRY_AFTER)?.duration_since(date(DATE).unwrap_or_else(SystemTime::now)).ok(),
    }
}

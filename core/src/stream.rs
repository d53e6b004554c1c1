//! Streams that are held to a limit.

use core::fmt;
use core::time::Duration;

use futures_util::{Stream, StreamExt};

use crate::{Algorithm, Clock, ClockedTarget, Decision, Request, UnkeyedLimiter};
#[cfg(feature = "alloc")]
use crate::{KeyFor, Limiter};

impl<A: Algorithm, C: Clock> UnkeyedLimiter<A, C> {
    /// Yields each of `items` once its `cost` has been admitted, with any runtime's timer as `sleep`.
    ///
    /// Each item waits in turn with the limiter's other callers, and a cost above the limit is paid
    /// [in instalments](Request::wait_in_instalments_async). An item that no wait would help is
    /// yielded as [`Refused`], and the stream goes on.
    pub fn throttle<S: Stream, F: Future>(
        &self,
        items: S,
        mut cost: impl FnMut(&S::Item) -> u64,
        sleep: impl FnMut(Duration) -> F + Clone,
    ) -> impl Stream<Item = Result<S::Item, Refused<S::Item>>> {
        items.then(move |item| {
            let (cost, sleep) = (cost(&item), sleep.clone());
            async move { pay(self.request(cost), item, sleep).await }
        })
    }
}

#[cfg(feature = "alloc")]
impl<K, A: Algorithm, C: Clock> Limiter<K, A, C> {
    /// [`UnkeyedLimiter::throttle`], with a key and a cost for each item. Items keep their order,
    /// so one that waits holds up those of other keys.
    pub fn throttle<S: Stream, Q: KeyFor<K>, F: Future>(
        &self,
        items: S,
        mut key_and_cost: impl FnMut(&S::Item) -> (Q, u64),
        sleep: impl FnMut(Duration) -> F + Clone,
    ) -> impl Stream<Item = Result<S::Item, Refused<S::Item>>> {
        items.then(move |item| {
            let ((key, cost), sleep) = (key_and_cost(&item), sleep.clone());
            async move { pay(self.request(&key, cost), item, sleep).await }
        })
    }
}

async fn pay<'a, T, F: Future>(
    request: Request<'a, impl ClockedTarget<'a>>,
    item: T,
    sleep: impl FnMut(Duration) -> F,
) -> Result<T, Refused<T>> {
    let decision = request.wait_in_instalments_async(None, sleep).await;
    if decision.is_allowed() { Ok(item) } else { Err(Refused { item, decision }) }
}

/// An item of a throttled stream that cannot pass: its key is blocked for good, its limit is zero,
/// or its queue is full. Nothing was charged for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refused<T> {
    /// The item.
    pub item: T,
    /// The denial.
    pub decision: Decision,
}

impl<T> fmt::Display for Refused<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.decision.retry_after() {
            Some(_) => "too many callers are waiting for the item's rate limit",
            None => "the item's rate limit admits nothing",
        })
    }
}

impl<T: fmt::Debug> core::error::Error for Refused<T> {}

//! Waiting for shared permits.
//!
//! An instance keeps a queue for each key, and only the waiter who has the turn asks Redis. Between
//! instances there is no order. One whose waiter keeps losing a permit to others asks less often,
//! so that together they ask about twice for each permit, however many they are.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::{Either, OptionFuture, pending, select};
use ratecore::{Decision, Denial, MAX_WAITERS};

use crate::format::Id;
use crate::limit::Limit;
use crate::queues::WaitQueue;
use crate::{Outcome, Request, block_on, check_all};

/// Another instance's refund or change reaches a waiter within this time.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// The most instances that a waiter supposes to be waiting too.
const MAX_CROWD: f64 = 64.0;

/// A place in a queue, which dropping it gives up.
struct QueuePlace {
    limit: Arc<Limit>,
    id: Id,
    cost: u64,
    queue: Arc<WaitQueue>,
}

impl QueuePlace {
    fn take(&Request { ref limit, id, cost, .. }: &Request) -> Option<Self> {
        let mut queues = limit.queues.by_key.lock();
        let queue = Arc::clone(queues.entry(id).or_default());
        limit.queues.len.store(queues.len(), Relaxed);
        (queue.waiters.load(Relaxed) < MAX_WAITERS).then(|| {
            queue.waiters.fetch_add(1, Relaxed);
            queue.permits.fetch_add(cost, Relaxed);
            Self { limit: Arc::clone(limit), id, cost, queue }
        })
    }
}

impl Drop for QueuePlace {
    fn drop(&mut self) {
        let mut queues = self.limit.queues.by_key.lock();
        self.queue.permits.fetch_sub(self.cost, Relaxed);
        if self.queue.waiters.fetch_sub(1, Relaxed) == 1 {
            queues.remove(&self.id);
            self.limit.queues.len.store(queues.len(), Relaxed);
        }
    }
}

impl Request {
    /// Blocks until the request is admitted. See [`wait_async`](Self::wait_async).
    pub fn wait(self, timeout: Option<Duration>) -> Decision {
        wait_all([self], timeout).decision
    }

    /// Waits until the request is admitted, with any runtime's timer as `sleep`.
    ///
    /// It does what [`ratecore::Request::wait_async`] does, except that the order holds only among
    /// the callers of one instance.
    pub async fn wait_async<F: Future>(
        self,
        timeout: Option<Duration>,
        sleep: impl FnMut(Duration) -> F,
    ) -> Decision {
        wait_all_async([self], timeout, sleep).await.decision
    }
}

/// Blocks until all of `requests` are admitted at once. See [`wait_all_async`].
pub fn wait_all(requests: impl IntoIterator<Item = Request>, timeout: Option<Duration>) -> Outcome {
    let requests = Vec::from_iter(requests);
    let store = requests.first().map(|request| request.limit.store.clone());
    let sleep = |duration| OptionFuture::from(store.as_ref().map(|store| store.sleep(duration)));
    block_on(wait_all_async(requests, timeout, sleep))
}

/// Waits until all of `requests` are admitted at once. It queues for whichever limit refuses it.
pub fn wait_all_async<F: Future>(
    requests: impl IntoIterator<Item = Request>,
    timeout: Option<Duration>,
    sleep: impl FnMut(Duration) -> F,
) -> impl Future<Output = Outcome> {
    wait_together(requests.into_iter().collect(), timeout, sleep)
}

async fn wait_together<F: Future>(
    mut requests: Vec<Request>,
    timeout: Option<Duration>,
    mut sleep: impl FnMut(Duration) -> F,
) -> Outcome {
    let Some(limit) = requests.first().map(|request| Arc::clone(&request.limit)) else {
        return check_all(requests).await;
    };
    let start = limit.now();
    let left = || {
        timeout.map(|it| it.saturating_sub(Duration::from_nanos(limit.now().saturating_sub(start))))
    };
    let wait_for = |outcome: &Outcome| {
        let wait =
            outcome.decision.retry_after().filter(|&wait| left().is_none_or(|left| wait <= left));
        wait.zip(outcome.binding)
    };
    let mut outcome = check_all(requests.clone()).await;
    while let Some((wait, position)) = wait_for(&outcome) {
        let Some(place) = QueuePlace::take(&requests[position]) else {
            outcome.decision = outcome.decision.denied_as(Denial::QueueFull, wait);
            break;
        };
        let (mut crowd, mut slept) = match place.queue.turn.try_lock() {
            Ok(turn) => (turn, None),
            Err(_) => {
                let deadline =
                    left().map_or(Either::Right(pending()), |left| Either::Left(sleep(left)));
                let Either::Left((turn, _)) =
                    select(pin!(place.queue.turn.lock()), pin!(deadline)).await
                else {
                    break;
                };
                (turn, Some(false))
            }
        };
        // Having waited its turn, it does not go to the back of another limit's queue.
        requests.iter_mut().for_each(|request| request.has_the_turn = true);
        loop {
            if let Some(has_slept_it_out) = slept {
                outcome = check_all(requests.clone()).await;
                *crowd = match outcome.decision.is_allowed() {
                    true => *crowd * 0.75,
                    false if has_slept_it_out => (*crowd * 1.5 + 1.0).min(MAX_CROWD),
                    false => *crowd,
                };
            }
            let Some((wait, _)) = wait_for(&outcome).filter(|&(_, binding)| binding == position)
            else {
                break;
            };
            let spread = wait.min(LONGEST_SLEEP).mul_f64(*crowd * fastrand::f64());
            let nap = (wait + spread).min(LONGEST_SLEEP).min(left().unwrap_or(Duration::MAX));
            let timer = pin!(sleep(nap));
            let is_woken = matches!(
                select(pin!(place.queue.changed.notified()), timer).await,
                Either::Left(_)
            );
            slept = Some(!is_woken && nap >= wait);
        }
        requests.iter_mut().for_each(|request| request.has_the_turn = false);
    }
    outcome
}

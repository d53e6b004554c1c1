//! Waiting for permits, on a thread or in a task.

use core::future::poll_fn;
use core::pin::pin;
use core::task::Poll;
use core::time::Duration;

use super::waiter::{Next, Wait, Waiter};
use super::{ClockedTarget, Outcome, Request, Requests, check_all};
use crate::Decision;
use crate::state::Ask;

impl<'a, T: ClockedTarget<'a>> Request<'a, T> {
    /// Blocks until the request is admitted. It is [`wait_async`](Self::wait_async) with the
    /// clock's own `sleep`.
    ///
    /// ```
    /// use core::time::Duration;
    /// use ratecore::{Gcra, UnkeyedLimiter};
    ///
    /// let pace = UnkeyedLimiter::new(Gcra::new("1000/s".parse()?, 1)?);
    /// for _ in 0..3 {
    ///     assert!(pace.request(1).wait(Some(Duration::from_secs(1))).is_allowed());
    /// }
    /// # Ok::<(), ratecore::ConfigError>(())
    /// ```
    #[cfg(feature = "std")]
    #[inline]
    pub fn wait(self, timeout: Option<Duration>) -> Decision {
        let decision = self.target.decide(Ask::check(self.cost)).decision;
        if decision.is_allowed() {
            return decision;
        }
        block_on_thread(Waiter::new(Self::new(self.target, self.cost), timeout)).decision
    }

    /// Waits until the request is admitted, with any runtime's timer as `sleep`, such as
    /// `tokio::time::sleep`.
    ///
    /// A key's waiters are served in the order in which they were first polled, and no check
    /// overtakes them. Each is admitted by an ordinary check, so until then it has spent nothing,
    /// and dropping the future costs nobody anything.
    ///
    /// It returns a denial as soon as it knows that its turn will not come within `timeout`, or
    /// ever, and at once if [`MAX_WAITERS`](crate::MAX_WAITERS) are waiting already. It
    /// counts on those ahead of it staying.
    #[inline]
    pub async fn wait_async<F: Future>(
        self,
        timeout: Option<Duration>,
        sleep: impl FnMut(Duration) -> F,
    ) -> Decision {
        let decision = self.target.decide(Ask::check(self.cost)).decision;
        if decision.is_allowed() {
            return decision;
        }
        await_in_task(Waiter::new(self, timeout), sleep).await.decision
    }
}

/// Blocks until all of `requests` are admitted at once. See [`wait_all_async`].
///
/// ```
/// use ratecore::{FixedWindow, Gcra, UnkeyedLimiter, wait_all};
///
/// let pace = UnkeyedLimiter::new(Gcra::new("1000/s".parse()?, 1)?);
/// let hourly = UnkeyedLimiter::new(FixedWindow::new("1000/h".parse()?)?);
/// for _ in 0..3 {
///     assert!(wait_all((pace.request(1), hourly.request(1)), None).decision.is_allowed());
/// }
/// assert_eq!(hourly.check_n(0).remaining(), 997);
/// # Ok::<(), ratecore::ConfigError>(())
/// ```
#[cfg(feature = "std")]
pub fn wait_all(mut requests: impl Requests, timeout: Option<Duration>) -> Outcome {
    let outcome = check_all(&mut requests);
    if outcome.decision.is_allowed() {
        return outcome;
    }
    block_on_thread(Waiter::new(requests, timeout))
}

/// Waits until all of `requests` are admitted at once, as [`Request::wait_async`] does for one.
///
/// It queues for whichever limit refuses it, so a caller that is over its own limit does not hold
/// up others at a limit that they share. The first request's clock times `timeout`.
pub async fn wait_all_async<F: Future>(
    mut requests: impl Requests,
    timeout: Option<Duration>,
    sleep: impl FnMut(Duration) -> F,
) -> Outcome {
    let outcome = check_all(&mut requests);
    if outcome.decision.is_allowed() {
        return outcome;
    }
    await_in_task(Waiter::new(requests, timeout), sleep).await
}

pub(super) async fn await_in_task<F: Future>(
    mut wait: impl Wait,
    mut sleep: impl FnMut(Duration) -> F,
) -> Outcome {
    loop {
        let mut timer = pin!(match wait.next() {
            Next::Done(outcome) => return outcome,
            Next::Sleep { at_most, .. } => at_most.map(&mut sleep),
        });
        poll_fn(|context| {
            let is_over = wait.waiter().is_woken(context.waker())
                || timer.as_mut().as_pin_mut().is_some_and(|timer| timer.poll(context).is_ready());
            if is_over { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

#[cfg(feature = "std")]
#[cold]
pub(super) fn block_on_thread(mut wait: impl Wait) -> Outcome {
    use alloc::sync::Arc;
    use core::task::Waker;
    use std::thread::{self, Thread};

    struct Unpark(Thread);

    impl alloc::task::Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        match wait.next() {
            Next::Done(outcome) => return outcome,
            _ if wait.waiter().is_woken(&waker) => {}
            Next::Sleep { at_most: Some(duration), on_clock_of: Some(position) } => {
                wait.waiter().sleep_on_clock_of(position, duration);
            }
            Next::Sleep { at_most: Some(duration), .. } => thread::park_timeout(duration),
            Next::Sleep { at_most: None, .. } => thread::park(),
        }
    }
}

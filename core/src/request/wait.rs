//! Waiting for permits.
//!
//! A bucket needs no queue for this. A waiter charges its cost at the future time when it passes,
//! which makes everyone after it wait longer, and then sleeps until that time.

use core::time::Duration;

use super::{ClockedTarget, Request};
use crate::clock::{Time, nanos};
use crate::entry::Reservation;
use crate::update::Ask;
use crate::{Decision, Nanos};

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
    pub fn wait(self, timeout: Option<Duration>) -> Decision {
        use core::task::{Context, Poll, Waker};

        let clock = &self.target.time().clock;
        let sleep = |duration| async move { crate::Clock::sleep(clock, duration) };
        let mut waiting = core::pin::pin!(self.wait_async(timeout, sleep));
        loop {
            if let Poll::Ready(decision) =
                waiting.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                return decision;
            }
        }
    }

    /// Waits until the request is admitted, with any runtime's timer as `sleep`, such as
    /// `tokio::time::sleep`.
    ///
    /// It returns a denial as soon as it knows that the permits will not be there within
    /// `timeout`, or ever.
    ///
    /// With GCRA, the token bucket and the fixed window, waiters are served in the order in which
    /// they were first polled, and each sleeps once. Dropping the future gives its permits back if
    /// nobody is queued behind it. With the sliding algorithms a waiter checks again after each
    /// wait, so others may overtake it.
    pub async fn wait_async<F: Future>(
        self,
        timeout: Option<Duration>,
        mut sleep: impl FnMut(Duration) -> F,
    ) -> Decision {
        let (target, cost) = (&self.target, self.cost);
        let mut decision = target.decide(Ask::check(cost));
        if decision.is_allowed() {
            return decision;
        }
        let start = target.time().ordered();
        let deadline = timeout.map_or(Nanos::MAX, |timeout| start.saturating_add(nanos(timeout)));
        loop {
            let left = Duration::from_nanos(deadline.saturating_sub(target.time().ordered()));
            let Some(wait) = decision.retry_after().filter(|&wait| wait <= left) else {
                return decision;
            };
            let reservation =
                target.with_entry(|entry| entry.reserve(cost, deadline, target.time()));
            let Some(Some(reservation)) = reservation else {
                sleep(wait).await;
                decision = target.decide(Ask::check(cost));
                continue;
            };
            let place =
                Place { target, reservation: &reservation, lifetime: core::marker::PhantomData };
            // A timer may run a little ahead of the limiter's clock.
            while let wait @ 1.. = reservation.due.saturating_sub(target.time().ordered()) {
                sleep(Duration::from_nanos(wait)).await;
            }
            core::mem::forget(place);
            return reservation.decision;
        }
    }
}

/// Cancels a reservation when dropped.
struct Place<'a, 'b, T: ClockedTarget<'a>> {
    target: &'b T,
    reservation: &'b Reservation,
    lifetime: core::marker::PhantomData<&'a ()>,
}

impl<'a, T: ClockedTarget<'a>> Drop for Place<'a, '_, T> {
    fn drop(&mut self) {
        self.target.with_entry(|entry| entry.cancel(self.reservation, self.target.time()));
    }
}

//! Waiting for a cost that may be above the limit, a part at a time.

use core::time::Duration;

use ratecore_algorithms::Admission;

use super::wait::await_in_task;
use super::waiter::{Next, Wait, Waiter};
use super::{ClockedTarget, Outcome, Request};
use crate::state::Ask;
use crate::{Decision, Denial};

impl<'a, T: ClockedTarget<'a>> Request<'a, T> {
    /// Blocks until the whole cost has been admitted. See
    /// [`wait_in_instalments_async`](Self::wait_in_instalments_async).
    ///
    /// ```
    /// use ratecore::{Clock, Gcra, ManualClock, UnkeyedLimiter};
    ///
    /// let clock = ManualClock::new(); // sleeping advances it
    /// let bytes = UnkeyedLimiter::with_clock(Gcra::new("1000/s".parse()?, 100)?, &clock);
    /// assert!(bytes.request(2_100).wait_in_instalments(None).is_allowed());
    /// assert_eq!(clock.now(), 2_000_000_000);
    /// # Ok::<(), ratecore::ConfigError>(())
    /// ```
    #[cfg(feature = "std")]
    pub fn wait_in_instalments(self, timeout: Option<Duration>) -> Decision {
        match Instalments::unless_admitted(self, timeout) {
            Ok(instalments) => super::wait::block_on_thread(instalments).decision,
            Err(admission) => admission,
        }
    }

    /// Waits as [`wait_async`](Self::wait_async) does, but for a cost of any size, such as the bytes
    /// of a file. It keeps its place while it spends the cost a part at a time, and gives the last
    /// part's decision. If it gives up or is dropped, the parts are refunded.
    pub async fn wait_in_instalments_async<F: Future>(
        self,
        timeout: Option<Duration>,
        sleep: impl FnMut(Duration) -> F,
    ) -> Decision {
        let instalments = match Instalments::unless_admitted(self, timeout) {
            Ok(instalments) => instalments,
            Err(admission) => return admission,
        };
        await_in_task(instalments, sleep).await.decision
    }
}

struct Instalments<'a, T: ClockedTarget<'a>> {
    waiter: Waiter<Request<'a, T>>,
    owed: u64,
    /// Each part after the first is at least half of the limit, so all but the latest three have
    /// refilled.
    latest: [Option<(Admission, u64)>; 3],
}

impl<'a, T: ClockedTarget<'a>> Instalments<'a, T> {
    fn unless_admitted(
        request: Request<'a, T>,
        timeout: Option<Duration>,
    ) -> Result<Self, Decision> {
        let (owed, decision) =
            (request.cost, request.target.decide(Ask::check(request.cost)).decision);
        if decision.is_allowed() {
            return Err(decision);
        }
        Ok(Self { waiter: Waiter::new(request, timeout), owed, latest: [None; 3] })
    }

    /// Half of the limit lets the other half refill while a timer is late. It takes more if that
    /// is there. The first part is whatever is there, which a window would otherwise let lapse.
    fn next_part(&self) -> u64 {
        let standing = self.waiter.requests.target.decide(Ask::peek(0)).decision;
        let is_first = self.latest[0].is_none() && standing.remaining() != 0;
        let least = if is_first { 1 } else { standing.limit().div_ceil(2) };
        least.max(standing.remaining()).clamp(1, self.owed)
    }

    /// Joins the queue for all that is owed. Returns a denial if that cannot be served in time.
    fn join(&mut self, part: u64) -> Option<Decision> {
        let has_room = self.waiter.join(0, self.owed);
        let left = self.waiter.times().1;
        self.waiter.look_ahead(left == Some(Duration::ZERO));
        let request = &self.waiter.requests;
        let ask = Ask::peek(part).behind(request.ahead.saturating_add(self.owed - part));
        let estimate = request.target.decide(ask).decision;
        let wait = estimate.retry_after().unwrap_or_default();
        match has_room {
            true => left.is_some_and(|left| wait > left).then_some(estimate),
            false => Some(estimate.denied_as(Denial::QueueFull, wait)),
        }
    }
}

impl<'a, T: ClockedTarget<'a>> Wait for Instalments<'a, T> {
    type Requests = Request<'a, T>;

    fn next(&mut self) -> Next {
        loop {
            let part = self.next_part();
            if let Some(decision) = self.join(part) {
                return Next::Done(Outcome { decision, binding: Some(0) });
            }
            self.waiter.requests.cost = part;
            let next = self.waiter.next();
            let Request { is_charged: true, admission, .. } = self.waiter.requests else {
                let is_never = matches!(next, Next::Done(it) if it.decision.wait().is_none());
                if is_never && self.next_part() < part {
                    // The limit was lowered after the part was chosen.
                    continue;
                }
                return next;
            };
            self.owed -= part;
            if self.owed == 0 {
                return next;
            }
            self.latest.rotate_right(1);
            self.latest[0] = admission.map(|admission| (admission, part));
        }
    }

    fn waiter(&mut self) -> &mut Waiter<Self::Requests> {
        &mut self.waiter
    }
}

impl<'a, T: ClockedTarget<'a>> Drop for Instalments<'a, T> {
    fn drop(&mut self) {
        for (admission, part) in self.latest.iter().flatten().filter(|_| self.owed != 0) {
            self.waiter.requests.target.refund(admission, *part);
        }
    }
}

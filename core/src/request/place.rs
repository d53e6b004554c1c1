//! One request's place in its key's queue.

use core::task::Waker;
#[cfg(feature = "std")]
use core::time::Duration;

use super::requests::Visit;
use super::{Request, Requests, Target};
use crate::Nanos;
use crate::clock::Time;
use crate::queue::{Fingerprint, Limits, Queue, QueueNumber};
use crate::state::Ask;

/// A request of any type, as a waiter sees it.
pub(super) trait Place {
    fn cost(&self) -> u64;

    fn fingerprint(&self) -> Fingerprint;

    fn now(&self) -> Nanos;

    #[cfg(feature = "std")]
    fn sleep(&self, duration: Duration);

    fn is_queued(&self) -> bool;

    /// Whether nobody went before it when it last looked ahead.
    fn is_head(&self) -> bool;

    /// Finds out who goes before it, for its next check.
    fn look_ahead(&mut self, number: QueueNumber, limits: &Limits, is_late: bool);

    /// Returns false if the queue is full.
    fn join(&mut self, number: QueueNumber, cost: u64, limits: &Limits) -> bool;

    fn leave(&mut self, number: QueueNumber);

    /// Stops holding up others while it waits for another `limit`.
    fn give_way(&mut self, number: QueueNumber, limit: Fingerprint);

    /// Makes others wait for it again, if it is still in the queue.
    fn stand_in_line(&mut self, number: QueueNumber);

    /// Whether it has been woken since it looked ahead. If not, `waker` will be.
    fn is_woken(&self, number: QueueNumber, waker: &Waker) -> bool;
}

/// Shows `visit` each of `requests`, with its position.
pub(super) fn for_each(requests: &mut impl Requests, visit: impl FnMut(usize, &mut dyn Place)) {
    struct Each<F>(F);

    impl<F: FnMut(usize, &mut dyn Place)> Visit for Each<F> {
        fn request<'a, T: Target<'a>>(&mut self, position: usize, request: &mut Request<'a, T>) {
            self.0(position, request);
        }
    }

    requests.visit(&mut Each(visit), &mut 0);
}

impl<'a, T: Target<'a>> Place for Request<'a, T> {
    fn cost(&self) -> u64 {
        self.cost
    }

    fn fingerprint(&self) -> Fingerprint {
        self.target.fingerprint()
    }

    fn now(&self) -> Nanos {
        self.target.time().ordered()
    }

    #[cfg(feature = "std")]
    fn sleep(&self, duration: Duration) {
        self.target.time().sleep(duration);
    }

    fn is_queued(&self) -> bool {
        self.is_queued
    }

    fn is_head(&self) -> bool {
        self.ahead == 0
    }

    fn look_ahead(&mut self, number: QueueNumber, limits: &Limits, is_late: bool) {
        self.ahead = self.target.with_queue(|queue| queue.look_ahead(number, limits, is_late));
        if is_late && self.is_queued && self.ahead != 0 {
            // There may be permits for this waiter already, if the executor has yet to run those
            // ahead of it.
            let left = self.target.decide(Ask::peek(0)).decision.remaining();
            if self.target.with_queue(|queue| queue.has_enough_for(number, left)) {
                self.ahead = 0;
            }
        }
    }

    fn join(&mut self, number: QueueNumber, cost: u64, limits: &Limits) -> bool {
        let join =
            |queue: &mut Queue| Some((queue.join(number, cost, limits)?, queue.is_first(number)));
        let Some((wakers, is_head)) = self.target.with_queue(join) else { return false };
        // Whoever joined as the head has marked the queue before anyone else can be the head.
        if is_head && !self.is_queued {
            self.target.mark_queue();
        }
        self.is_queued = true;
        wakers.wake();
        true
    }

    fn leave(&mut self, number: QueueNumber) {
        self.ahead = Ask::WHOLE_QUEUE;
        if self.is_queued {
            self.is_queued = false;
            let (wakers, is_empty) =
                self.target.with_queue(|queue| (queue.leave(number), queue.is_empty()));
            if is_empty {
                self.target.mark_queue();
            }
            wakers.wake();
        }
    }

    fn give_way(&mut self, number: QueueNumber, limit: Fingerprint) {
        if self.is_queued && !self.target.with_queue(|queue| queue.stand_aside(number, limit)) {
            self.leave(number);
        }
    }

    fn stand_in_line(&mut self, number: QueueNumber) {
        if self.is_queued {
            self.target.with_queue(|queue| queue.stand_in_line(number));
        }
    }

    fn is_woken(&self, number: QueueNumber, waker: &Waker) -> bool {
        self.is_queued && {
            let (is_woken, wakers) = self.target.with_queue(|queue| queue.is_woken(number, waker));
            wakers.wake();
            is_woken
        }
    }
}

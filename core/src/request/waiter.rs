//! One caller's way through the queues. It never sleeps itself, so threads and tasks share it.
//!
//! A waiter joins the queue of whichever limit refuses it, and spends by an ordinary check once
//! nobody is before it. It has one ticket for all queues, so the oldest waiter is first in each
//! that it joins, and no two can wait for each other.

use core::sync::atomic::Ordering::Relaxed;
use core::task::Waker;
use core::time::Duration;

#[cfg(target_has_atomic = "64")]
use core::sync::atomic::AtomicU64;
#[cfg(not(target_has_atomic = "64"))]
use portable_atomic::AtomicU64;

use super::requests::Visit;
use super::{Outcome, Request, Requests, Target, check_all};
use crate::clock::Time;
use crate::queue::Ticket;
use crate::state::Ask;
use crate::{Denial, Nanos};

/// What a waiter does next.
pub(super) enum Next {
    Done(Outcome),
    /// Sleeps until it is woken, or for at most this long. Only the head of a queue waits on its
    /// limiter's clock, at this position.
    Sleep {
        at_most: Option<Duration>,
        #[cfg_attr(not(feature = "std"), expect(dead_code, reason = "only threads need it"))]
        on_clock_of: Option<usize>,
    },
}

/// Something to wait for. Dropping it leaves its queues.
pub(super) trait Wait {
    type Requests: Requests;

    fn next(&mut self) -> Next;

    fn waiter(&mut self) -> &mut Waiter<Self::Requests>;
}

pub(super) struct Waiter<R: Requests> {
    pub(super) requests: R,
    ticket: Ticket,
    /// When it began, on the first request's clock.
    start: Nanos,
    timeout: Option<Duration>,
}

impl<R: Requests> Waiter<R> {
    pub(super) fn new(requests: R, timeout: Option<Duration>) -> Self {
        // Not through the loom shim, whose atomics cannot be static. It orders nothing.
        static NEXT_TICKET: AtomicU64 = AtomicU64::new(0);
        const { assert!(R::HAVE_CLOCKS, "a limiter on `CallerTime` has no clock to wait on") };
        let mut waiter =
            Self { requests, ticket: NEXT_TICKET.fetch_add(1, Relaxed), start: 0, timeout };
        waiter.start = waiter.each(ReadClock(None)).0.unwrap_or(0);
        waiter
    }

    fn each<V: Visit>(&mut self, mut visitor: V) -> V {
        self.requests.visit(&mut visitor, &mut 0);
        visitor
    }

    /// How long it has waited, and how long it still may.
    pub(super) fn times(&mut self) -> (Duration, Option<Duration>) {
        let now = self.each(ReadClock(None)).0.unwrap_or(0);
        let waited = Duration::from_nanos(now.saturating_sub(self.start));
        (waited, self.timeout.map(|timeout| timeout.saturating_sub(waited)))
    }

    /// Takes a place in the queue of the request at `position`, for `cost` or else the request's.
    /// Returns false if the queue is full.
    pub(super) fn join(&mut self, position: usize, cost: Option<u64>) -> bool {
        self.each(Join { ticket: self.ticket, position, cost, has_room: true }).has_room
    }

    /// Whether it has been woken since it last checked. If not, `waker` will be.
    pub(super) fn is_woken(&mut self, waker: &Waker) -> bool {
        self.each(Listen { ticket: self.ticket, waker, is_woken: false }).is_woken
    }

    #[cfg(feature = "std")]
    pub(super) fn sleep_on_clock_of(&mut self, position: usize, duration: Duration) {
        self.each(Sleep { position, duration });
    }

    /// Finds out who is before it in each queue.
    pub(super) fn look_ahead(&mut self, is_late: bool) {
        self.each(LookAhead { ticket: self.ticket, is_late });
    }
}

impl<R: Requests> Wait for Waiter<R> {
    type Requests = R;

    fn next(&mut self) -> Next {
        loop {
            let (waited, left) = self.times();
            let is_late = left == Some(Duration::ZERO);
            self.look_ahead(is_late);
            let mut outcome = check_all(&mut self.requests);
            let (Some(wait), Some(position)) = (outcome.decision.retry_after(), outcome.binding)
            else {
                return Next::Done(outcome);
            };
            // Nothing says when a permit in flight will be given back.
            let wait = Some(wait).filter(|_| outcome.decision.denial() != Some(Denial::Busy));
            if is_late || wait.zip(left).is_some_and(|(wait, left)| wait > left) {
                return Next::Done(outcome);
            }
            let place = self.each(Place { position, ..Place::default() });
            if !place.is_queued {
                if !self.join(position, None) {
                    let wait = outcome.decision.retry_after().unwrap_or_default();
                    outcome.decision = outcome.decision.denied_as(Denial::QueueFull, wait);
                    return Next::Done(outcome);
                }
                // What happened before the queue was marked woke nobody, so check again.
                continue;
            }
            // Places in other queues keep those limits' permits for it, but hold up their other
            // waiters. It keeps them for as long again as it has waited, so it cannot starve.
            let keeps_others = place.has_others && wait.is_some_and(|wait| wait <= waited);
            if place.has_others && !keeps_others {
                self.each(Leave { ticket: self.ticket, except: Some(position) });
            }
            let timer = if place.is_head {
                outcome.decision.retry_after()
            } else {
                wait.filter(|_| keeps_others)
            };
            let at_most = [timer, left].into_iter().flatten().min();
            return Next::Sleep {
                at_most,
                on_clock_of: wait.and(place.is_head.then_some(position)),
            };
        }
    }

    fn waiter(&mut self) -> &mut Self {
        self
    }
}

impl<R: Requests> Drop for Waiter<R> {
    fn drop(&mut self) {
        self.each(Leave { ticket: self.ticket, except: None });
    }
}

struct ReadClock(Option<Nanos>);

impl Visit for ReadClock {
    fn request<'a, T: Target<'a>>(&mut self, _: usize, request: &mut Request<'a, T>) {
        self.0.get_or_insert_with(|| request.target.time().ordered());
    }
}

struct LookAhead {
    ticket: Ticket,
    /// A waiter that is about to give up needs to know only whether it is first.
    is_late: bool,
}

impl Visit for LookAhead {
    fn request<'a, T: Target<'a>>(&mut self, _: usize, request: &mut Request<'a, T>) {
        request.ahead = request.target.with_queue(|queue| {
            queue.forget_wakes(self.ticket);
            match self.is_late && !queue.is_first(self.ticket) {
                true => queue.permits().saturating_sub(request.cost).max(1),
                false => queue.permits_before(self.ticket),
            }
        });
    }
}

/// Where a waiter stands in the queue of the request at `position`.
#[derive(Default)]
struct Place {
    position: usize,
    is_queued: bool,
    is_head: bool,
    has_others: bool,
}

impl Visit for Place {
    fn request<'a, T: Target<'a>>(&mut self, position: usize, request: &mut Request<'a, T>) {
        if position == self.position {
            (self.is_queued, self.is_head) = (request.is_queued, request.ahead == 0);
        } else {
            self.has_others |= request.is_queued;
        }
    }
}

struct Join {
    ticket: Ticket,
    position: usize,
    cost: Option<u64>,
    has_room: bool,
}

impl Visit for Join {
    fn request<'a, T: Target<'a>>(&mut self, position: usize, request: &mut Request<'a, T>) {
        if position == self.position {
            let cost = self.cost.unwrap_or(request.cost);
            let is_head;
            (self.has_room, is_head) = request
                .target
                .with_queue(|queue| (queue.join(self.ticket, cost), queue.is_first(self.ticket)));
            // Whoever joined as the head has marked the queue before anyone else can be the head.
            if self.has_room && is_head && !request.is_queued {
                request.target.mark_queue();
            }
            request.is_queued = self.has_room;
        }
    }
}

struct Leave {
    ticket: Ticket,
    except: Option<usize>,
}

impl Visit for Leave {
    fn request<'a, T: Target<'a>>(&mut self, position: usize, request: &mut Request<'a, T>) {
        request.ahead = Ask::WHOLE_QUEUE;
        if request.is_queued && self.except != Some(position) {
            request.is_queued = false;
            let (next, is_empty) =
                request.target.with_queue(|queue| (queue.leave(self.ticket), queue.is_empty()));
            if is_empty {
                request.target.mark_queue();
            }
            next.into_iter().for_each(Waker::wake);
        }
    }
}

struct Listen<'w> {
    ticket: Ticket,
    waker: &'w Waker,
    is_woken: bool,
}

impl Visit for Listen<'_> {
    fn request<'a, T: Target<'a>>(&mut self, _: usize, request: &mut Request<'a, T>) {
        if request.is_queued {
            self.is_woken |=
                request.target.with_queue(|queue| queue.is_woken(self.ticket, self.waker));
        }
    }
}

#[cfg(feature = "std")]
struct Sleep {
    position: usize,
    duration: Duration,
}

#[cfg(feature = "std")]
impl Visit for Sleep {
    fn request<'a, T: Target<'a>>(&mut self, position: usize, request: &mut Request<'a, T>) {
        if position == self.position {
            request.target.time().sleep(self.duration);
        }
    }
}

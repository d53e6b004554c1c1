//! One caller's way through the queues. It never sleeps itself, so threads and tasks share it.
//!
//! A waiter joins the queue of whichever limit refuses it, and spends by an ordinary check once
//! nobody is before it. It has one number for all queues, so the oldest waiter is first in each
//! that it joins, and no two can wait for each other.
//!
//! When another limit refuses it, its place in the first queue would hold up those behind it. It
//! keeps that place for no longer than it has spent at the head of queues so far. That is next to
//! nothing the first time, and grows whenever it is sent back, so it cannot starve.

use core::mem;
use core::sync::atomic::Ordering::Relaxed;
use core::task::Waker;
use core::time::Duration;

#[cfg(target_has_atomic = "64")]
use core::sync::atomic::AtomicU64;
#[cfg(not(target_has_atomic = "64"))]
use portable_atomic::AtomicU64;

use super::place;
use super::several::add_up_repeats;
use super::{Outcome, Requests, check_all};
use crate::queue::{Fingerprint, Limits, QueueNumber};
use crate::{Denial, Nanos};

/// Some timers panic on a duration that their clock cannot add.
const LONGEST_SLEEP: Duration = Duration::from_secs(365 * 86_400);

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
    number: QueueNumber,
    limits: Limits,
    /// Whether two of its requests may be for one key.
    may_repeat: bool,
    /// When it began, on the first request's clock. The times below count from then.
    start: Nanos,
    timeout: Option<Duration>,
    /// The limit that refused it last, and until when it may keep its places at the others.
    binding: Option<(Fingerprint, Duration)>,
    /// How long it has slept at the head of a queue, and since when if it is doing so now.
    time_as_head: Duration,
    head_since: Option<Duration>,
}

/// Where a waiter stands at the limit that refuses it.
#[derive(Default)]
struct QueuePosition {
    limit: Fingerprint,
    /// The first of its requests for that limit, which queues for them all.
    position: usize,
    cost: u64,
    is_queued: bool,
    is_head: bool,
    is_queued_elsewhere: bool,
}

impl<R: Requests> Waiter<R> {
    pub(super) fn new(mut requests: R, timeout: Option<Duration>) -> Self {
        // Not through the loom shim, whose atomics cannot be static. It orders nothing.
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
        const { assert!(R::HAVE_CLOCKS, "a limiter on `CallerTime` has no clock to wait on") };
        let (mut limits, mut bits, mut may_repeat) = (Limits::default(), 0_u64, false);
        place::for_each(&mut requests, |_, place| {
            let limit = place.fingerprint();
            limits.add(limit);
            may_repeat |= bits & 1 << (limit % 64) != 0;
            bits |= 1 << (limit % 64);
        });
        Self {
            start: read_clock(&mut requests),
            requests,
            number: NEXT_NUMBER.fetch_add(1, Relaxed),
            limits,
            may_repeat,
            timeout,
            binding: None,
            time_as_head: Duration::ZERO,
            head_since: None,
        }
    }

    /// How long it has waited, and how long it still may.
    pub(super) fn times(&mut self) -> (Duration, Option<Duration>) {
        let waited =
            Duration::from_nanos(read_clock(&mut self.requests).saturating_sub(self.start));
        (waited, self.timeout.map(|timeout| timeout.saturating_sub(waited)))
    }

    /// Takes a place for `cost` in the queue of the request at `position`. Returns false if the
    /// queue is full.
    pub(super) fn join(&mut self, position: usize, cost: u64) -> bool {
        let mut has_room = true;
        place::for_each(&mut self.requests, |at, place| {
            has_room &= at != position || place.join(self.number, cost, &self.limits);
        });
        has_room
    }

    /// Whether it has been woken since it last checked. If not, `waker` will be.
    pub(super) fn is_woken(&mut self, waker: &Waker) -> bool {
        let mut is_woken = false;
        place::for_each(&mut self.requests, |_, it| is_woken |= it.is_woken(self.number, waker));
        is_woken
    }

    #[cfg(feature = "std")]
    pub(super) fn sleep_on_clock_of(&mut self, position: usize, duration: Duration) {
        place::for_each(&mut self.requests, |at, place| {
            if at == position {
                place.sleep(duration);
            }
        });
    }

    /// Finds out who is before it in each queue.
    pub(super) fn look_ahead(&mut self, is_late: bool) {
        place::for_each(&mut self.requests, |_, place| {
            place.look_ahead(self.number, &self.limits, is_late);
        });
    }

    fn check(&mut self) -> Outcome {
        if self.may_repeat {
            // `check_all` would charge a key's first request and refund it, which wakes this waiter.
            let outcome = add_up_repeats(&mut self.requests, Outcome::NONE);
            if !outcome.decision.is_allowed() {
                return outcome;
            }
        }
        check_all(&mut self.requests)
    }

    fn standing_at(&mut self, position: usize) -> QueuePosition {
        let mut standing = QueuePosition::default();
        place::for_each(&mut self.requests, |at, place| {
            if at == position {
                standing.limit = place.fingerprint();
            }
        });
        let mut is_found = false;
        place::for_each(&mut self.requests, |at, place| {
            if at != position && !(self.may_repeat && place.fingerprint() == standing.limit) {
                standing.is_queued_elsewhere |= place.is_queued();
                return;
            }
            standing.cost = standing.cost.saturating_add(place.cost());
            if !mem::replace(&mut is_found, true) {
                (standing.position, standing.is_queued) = (at, place.is_queued());
                standing.is_head = place.is_head();
            }
        });
        standing
    }

    /// Keeps or gives up its places at the limits that do not refuse it. If it keeps them, it
    /// returns when to think again. `wait` is the refusal's, if that is known.
    fn settle_other_places(
        &mut self,
        standing: &QueuePosition,
        waited: Duration,
        wait: Option<Duration>,
    ) -> Option<Duration> {
        let until = match self.binding {
            Some((limit, until)) if limit == standing.limit => until,
            _ => waited.saturating_add(self.time_as_head),
        };
        let earlier = self.binding.replace((standing.limit, until));
        if !standing.is_queued_elsewhere && earlier.is_none_or(|(it, _)| it == standing.limit) {
            return None;
        }
        let allowance = until.saturating_sub(waited);
        let keeps_for =
            Some(wait.unwrap_or(allowance)).filter(|&it| it <= allowance && !it.is_zero());
        place::for_each(&mut self.requests, |at, place| {
            match at == standing.position || keeps_for.is_some() {
                true => place.stand_in_line(self.number),
                false => place.give_way(self.number, standing.limit),
            }
        });
        keeps_for
    }
}

impl<R: Requests> Wait for Waiter<R> {
    type Requests = R;

    fn next(&mut self) -> Next {
        let mut has_just_joined = false;
        loop {
            let (waited, left) = self.times();
            self.time_as_head += waited.saturating_sub(self.head_since.take().unwrap_or(waited));
            let is_late = left == Some(Duration::ZERO);
            self.look_ahead(is_late);
            let mut outcome = self.check();
            let (Some(retry_after), Some(position)) =
                (outcome.decision.retry_after(), outcome.binding)
            else {
                return Next::Done(outcome);
            };
            let standing = self.standing_at(position);
            // Nothing says when a permit in flight will be given back.
            let wait =
                Some(retry_after).filter(|_| outcome.decision.denial() != Some(Denial::Busy));
            // Waiters that stood aside count again once it has joined, but they are about to leave.
            let is_settled = !has_just_joined || standing.is_head || !standing.is_queued;
            if is_late || is_settled && wait.zip(left).is_some_and(|(wait, left)| wait > left) {
                return Next::Done(outcome);
            }
            if !standing.is_queued {
                if !self.join(standing.position, standing.cost) {
                    outcome.decision = outcome.decision.denied_as(Denial::QueueFull, retry_after);
                    return Next::Done(outcome);
                }
                // What happened before the queue was marked woke nobody, so check again.
                has_just_joined = true;
                continue;
            }
            let keeps_for = self.settle_other_places(&standing, waited, wait);
            self.head_since = standing.is_head.then_some(waited);
            // The head of a queue for permits in flight has a timer too, in case there was no
            // memory to mark the queue.
            let timers = [standing.is_head.then_some(retry_after), keeps_for, left];
            return Next::Sleep {
                at_most: timers.into_iter().flatten().min().map(|it| it.min(LONGEST_SLEEP)),
                on_clock_of: wait.and(standing.is_head.then_some(position)),
            };
        }
    }

    fn waiter(&mut self) -> &mut Self {
        self
    }
}

impl<R: Requests> Drop for Waiter<R> {
    fn drop(&mut self) {
        place::for_each(&mut self.requests, |_, place| place.leave(self.number));
    }
}

fn read_clock(requests: &mut impl Requests) -> Nanos {
    let mut now = None;
    place::for_each(requests, |_, place| _ = now.get_or_insert_with(|| place.now()));
    now.unwrap_or(0)
}

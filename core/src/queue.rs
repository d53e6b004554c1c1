//! The waiters for one key, in the order of their tickets.
//!
//! Only the head of a queue spends, and only it sleeps on the clock. It is woken early by whatever
//! may let it pass sooner, and when it leaves it wakes the next.

#[cfg(feature = "alloc")]
mod keyed;
#[cfg(not(feature = "alloc"))]
mod short_map;

#[cfg(feature = "alloc")]
use alloc::collections::BTreeMap as Map;
use core::task::Waker;
use core::time::Duration;

use ratecore_algorithms::{Account, InFlight, Room};

#[cfg(feature = "alloc")]
pub(crate) use self::keyed::Queues;
#[cfg(not(feature = "alloc"))]
use self::short_map::ShortMap as Map;
use crate::clock::nanos;
use crate::{Algorithm, Decision, Denial, Nanos};

/// The most callers that can wait for one key. Without the `alloc` feature it is 16.
pub const MAX_WAITERS: usize = if cfg!(feature = "alloc") { 1 << 20 } else { 16 };

/// What a caller behind waiters is told to wait at least, however many permits there are.
const LEAST_WAIT: Duration = Duration::from_millis(1);

/// A waiter's place in every queue that it joins. Lower ones go first.
pub type Ticket = u64;

#[derive(Default)]
pub struct Queue {
    waiters: Map<Ticket, Waiter>,
    /// The sum of their costs.
    permits: u128,
}

struct Waiter {
    cost: u64,
    /// Whether it has been woken since it last looked at the limiter.
    is_woken: bool,
    waker: Option<Waker>,
}

impl Queue {
    pub(crate) fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    /// The permits that all of its waiters want.
    pub(crate) fn permits(&self) -> u64 {
        saturate(self.permits)
    }

    /// Whether nobody in it goes before `ticket`.
    pub(crate) fn is_first(&self, ticket: Ticket) -> bool {
        self.waiters.iter().next().is_none_or(|(&head, _)| ticket <= head)
    }

    /// The permits that the waiters before `ticket` want. It is quick near either end.
    pub(crate) fn permits_before(&self, ticket: Ticket) -> u64 {
        let (mut waiters, mut before, mut rest) = (self.waiters.iter(), 0, 0);
        loop {
            match waiters.next() {
                Some((&at, waiter)) if at < ticket => before += u128::from(waiter.cost),
                _ => return saturate(before),
            }
            match waiters.next_back() {
                Some((&at, waiter)) if at >= ticket => rest += u128::from(waiter.cost),
                _ => return saturate(self.permits - rest),
            }
        }
    }

    /// Adds a waiter, or changes its cost. Returns false if the queue is full.
    pub(crate) fn join(&mut self, ticket: Ticket, cost: u64) -> bool {
        let earlier = self.waiters.remove(&ticket);
        self.permits -= earlier.map_or(0, |waiter| waiter.cost.into());
        let has_room = self.waiters.len() < MAX_WAITERS;
        if has_room {
            self.waiters.insert(ticket, Waiter { cost, is_woken: false, waker: None });
            self.permits += u128::from(cost);
        }
        has_room
    }

    /// Returns the waker of whoever is then the head instead.
    #[must_use]
    pub(crate) fn leave(&mut self, ticket: Ticket) -> Option<Waker> {
        let was_head = self.is_first(ticket);
        self.permits -= u128::from(self.waiters.remove(&ticket)?.cost);
        was_head.then(|| self.wake_head()).flatten()
    }

    /// Returns the head's waker, to be woken once the queue is unlocked.
    #[must_use]
    pub(crate) fn wake_head(&mut self) -> Option<Waker> {
        let (_, head) = self.waiters.iter_mut().next()?;
        head.is_woken = true;
        head.waker.take()
    }

    /// Notes that a waiter is about to look at the limiter.
    pub(crate) fn forget_wakes(&mut self, ticket: Ticket) {
        if let Some(waiter) = self.waiters.get_mut(&ticket) {
            waiter.is_woken = false;
        }
    }

    /// Says whether a waiter has been woken since then. If not, `waker` will be.
    pub(crate) fn is_woken(&mut self, ticket: Ticket, waker: &Waker) -> bool {
        self.waiters.get_mut(&ticket).is_some_and(|waiter| {
            if !waiter.is_woken && !waiter.waker.as_ref().is_some_and(|it| it.will_wake(waker)) {
                waiter.waker = Some(waker.clone());
            }
            waiter.is_woken
        })
    }
}

fn saturate(permits: u128) -> u64 {
    permits.try_into().unwrap_or(u64::MAX)
}

/// The decision for a request that would get `alone`, but comes after waiters who want `ahead`
/// permits. Its wait is the least in which they and it can all be served.
pub(crate) fn behind_waiters(
    account: &Account<impl Room>,
    alone: Decision,
    (ahead, cost): (u64, u64),
    now: Nanos,
) -> Decision {
    let (quota, terms) = (&account.usage.quota, &account.terms);
    let Some(own_wait) = alone.wait().filter(|_| alone != Decision::unlimited()) else {
        return alone;
    };
    let nothing_left = Decision::new(alone.limit(), 0, alone.reset_after());
    if !quota.refills() {
        return nothing_left.denied_as(Denial::Busy, InFlight::RETRY_AFTER);
    }
    let ready_at = |cost| now.saturating_add(account.consult(now, cost).wait().map_or(0, nanos));
    let mut served_at = quota.earliest_for(ahead.saturating_add(cost), ready_at);
    if terms.has_own_quota() {
        // The quota that follows may be faster.
        served_at = served_at.min(terms.until);
    }
    let wait = Duration::from_nanos(served_at.saturating_sub(now));
    nothing_left.denied(Some(wait.max(own_wait).max(LEAST_WAIT)))
}

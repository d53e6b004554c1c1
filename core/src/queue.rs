//! The waiters for one key, in the order of their numbers.
//!
//! Only the head of a queue spends, and only it sleeps on the clock. It is woken early by whatever
//! may let it pass sooner, and when it leaves it wakes the next.

mod estimate;
#[cfg(feature = "alloc")]
mod keyed;
mod limits;
#[cfg(not(feature = "alloc"))]
mod short_map;

#[cfg(feature = "alloc")]
use alloc::collections::BTreeMap as Map;
use core::mem;
use core::task::Waker;

pub(crate) use self::estimate::behind_waiters;
#[cfg(feature = "alloc")]
pub(crate) use self::keyed::Queues;
pub(crate) use self::limits::{Fingerprint, Limits};
#[cfg(not(feature = "alloc"))]
use self::short_map::ShortMap as Map;

/// The most callers that can wait for one key. Without the `alloc` feature it is 16.
pub const MAX_WAITERS: usize = if cfg!(feature = "alloc") { 1 << 20 } else { 16 };

/// A waiter's place in every queue that it joins. Lower ones go first.
pub type QueueNumber = u64;

#[derive(Default)]
pub struct Queue {
    waiters: Map<QueueNumber, QueueEntry>,
    /// The sum of their costs.
    permits: u128,
    /// The limits that every waiter needs, of all who have joined since the queue was empty.
    common: Limits,
    /// One of those, which the head is waiting for elsewhere. Nobody in the queue can pass until
    /// then, so callers that do not need that limit may go by.
    aside_for: Option<Fingerprint>,
}

struct QueueEntry {
    cost: u64,
    /// Whether it has been woken since it last looked at the limiter.
    is_woken: bool,
    waker: Option<Waker>,
}

/// Wakers that have left a queue. Waking or dropping one can run any code, so that is put off until
/// the queue is unlocked.
#[derive(Default)]
#[must_use]
pub(crate) struct Wakers {
    due: Option<Waker>,
    unwanted: Option<Waker>,
}

impl Wakers {
    pub(crate) fn wake(self) {
        drop(self.unwanted);
        self.due.into_iter().for_each(Waker::wake);
    }
}

impl Queue {
    pub(crate) fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    /// The permits that go before a caller that is not waiting.
    pub(crate) fn permits(&self) -> u64 {
        if self.aside_for.is_some() { 0 } else { saturate(self.permits) }
    }

    /// Whether nobody in it goes before `number`.
    pub(crate) fn is_first(&self, number: QueueNumber) -> bool {
        self.waiters.iter().next().is_none_or(|(&head, _)| number <= head)
    }

    /// Notes that a waiter is about to look at the limiter, and gives the permits that go before it.
    /// One that `is_late` is about to give up, so unless it is first it counts everyone else.
    pub(crate) fn look_ahead(
        &mut self,
        number: QueueNumber,
        limits: &Limits,
        is_late: bool,
    ) -> u64 {
        let own = self.waiters.get_mut(&number).map_or(0, |waiter| {
            waiter.is_woken = false;
            waiter.cost
        });
        if self.is_first(number) || self.aside_for.is_some_and(|limit| !limits.contains(limit)) {
            return 0;
        }
        saturate(if is_late { self.permits - u128::from(own) } else { self.permits_before(number) })
    }

    /// Whether `number` is in the queue, and `permits` are enough for it and all before it.
    pub(crate) fn has_enough_for(&self, number: QueueNumber, mut permits: u64) -> bool {
        for (&at, waiter) in self.waiters.iter() {
            match permits.checked_sub(waiter.cost) {
                Some(left) if at < number => permits = left,
                left => return at == number && left.is_some(),
            }
        }
        false
    }

    /// It counts from both ends, so it is quick near either.
    fn permits_before(&self, number: QueueNumber) -> u128 {
        let (mut waiters, mut before, mut rest) = (self.waiters.iter(), 0, 0);
        loop {
            match waiters.next() {
                Some((&at, waiter)) if at < number => before += u128::from(waiter.cost),
                _ => return before,
            }
            match waiters.next_back() {
                Some((&at, waiter)) if at >= number => rest += u128::from(waiter.cost),
                _ => return self.permits - rest,
            }
        }
    }

    /// Adds a waiter that needs `limits`, or changes its cost. Returns `None` if the queue is full.
    pub(crate) fn join(
        &mut self,
        number: QueueNumber,
        cost: u64,
        limits: &Limits,
    ) -> Option<Wakers> {
        if let Some(waiter) = self.waiters.get_mut(&number) {
            self.permits -= u128::from(mem::replace(&mut waiter.cost, cost));
        } else if self.waiters.len() < MAX_WAITERS {
            self.common = if self.is_empty() { *limits } else { self.common.shared_with(limits) };
            self.waiters.insert(number, QueueEntry { cost, is_woken: false, waker: None });
        } else {
            return None;
        }
        self.permits += u128::from(cost);
        let is_first = self.is_first(number);
        // Waiters that stood aside must make way for one that does not share their reason.
        let ended = self.aside_for.take_if(|&mut limit| is_first || !limits.contains(limit));
        Some(Wakers { due: ended.and_then(|_| self.wake_head()), unwanted: None })
    }

    /// Takes a waiter out, and wakes the next if it was the head.
    pub(crate) fn leave(&mut self, number: QueueNumber) -> Wakers {
        let was_head = self.is_first(number);
        let Some(waiter) = self.waiters.remove(&number) else { return Wakers::default() };
        self.permits -= u128::from(waiter.cost);
        self.aside_for.take_if(|_| was_head);
        Wakers { due: was_head.then(|| self.wake_head()).flatten(), unwanted: waiter.waker }
    }

    /// Lets callers go by while the head waits for another `limit`, if every waiter needs that too.
    /// Otherwise each would be woken in turn, only to follow it there. Says whether it did.
    pub(crate) fn stand_aside(&mut self, number: QueueNumber, limit: Fingerprint) -> bool {
        let can = self.is_first(number) && self.waiters.len() > 1 && self.common.contains(limit);
        if can {
            self.aside_for = Some(limit);
        }
        can
    }

    /// Undoes [`stand_aside`](Self::stand_aside).
    pub(crate) fn stand_in_line(&mut self, number: QueueNumber) {
        if self.is_first(number) {
            self.aside_for = None;
        }
    }

    /// Returns the head's waker, to be woken once the queue is unlocked.
    #[must_use]
    pub(crate) fn wake_head(&mut self) -> Option<Waker> {
        let (_, head) = self.waiters.iter_mut().next()?;
        head.is_woken = true;
        head.waker.take()
    }

    /// Says whether a waiter has been woken since it last looked ahead. If not, `waker` will be.
    pub(crate) fn is_woken(&mut self, number: QueueNumber, waker: &Waker) -> (bool, Wakers) {
        let mut wakers = Wakers::default();
        let is_woken = self.waiters.get_mut(&number).is_some_and(|waiter| {
            if !waiter.is_woken && !waiter.waker.as_ref().is_some_and(|it| it.will_wake(waker)) {
                wakers.unwanted = waiter.waker.replace(waker.clone());
            }
            waiter.is_woken
        });
        (is_woken, wakers)
    }
}

fn saturate(permits: u128) -> u64 {
    permits.try_into().unwrap_or(u64::MAX)
}

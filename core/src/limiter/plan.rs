//! The verbs that take a key to a quota, for a quota that comes with the call.

use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use super::target::KeyTarget;
use crate::clock::{Time, nanos};
use crate::state::Ask;
use crate::{
    Algorithm, CallerTime, Clock, ClockedTarget, Decision, Key, KeyFor, Limiter, Request,
    SystemClock, Target, TimeSource,
};

/// A limiter with a plan in place of its own quota. [`Limiter::under`] makes one.
///
/// Each verb does what the limiter's of the same name does. The others need no plan: a receipt
/// knows its own, and a key keeps its plan through a reset or a pause.
pub struct UnderPlan<'a, K, A, C = SystemClock> {
    pub(super) limiter: &'a Limiter<K, A, C>,
    pub(super) plan: Option<&'a A>,
}

impl<'a, K, A: Algorithm, C: TimeSource> UnderPlan<'a, K, A, C> {
    #[inline(always)]
    fn decide(self, key: &(impl Key + ?Sized), ask: Ask, time: impl Time) -> Decision {
        self.limiter.table.decide((key, None), ask, self.plan, time).decision
    }

    #[inline(always)]
    fn target<Q: ?Sized, T>(self, key: &'a Q, time: T) -> KeyTarget<'a, A, Q, T> {
        let table = &self.limiter.table;
        KeyTarget { table, key, plan: self.plan, time, voidings: table.store.voidings() }
    }

    fn charge_by(self, key: &(impl Key + ?Sized), cost: u64, time: impl Time) -> Decision {
        // If the key has the permits, an ordinary check spends them, ahead of any waiters.
        let decision = self.decide(key, Ask::check(cost).behind(0), time);
        if decision.is_allowed() {
            return decision;
        }
        let plan = self.limiter.table.store.anchored(self.plan);
        self.limiter.with_key(key, time, |store, key, now| {
            store.charge(key, (plan.as_ref(), true), cost, now)
        })
    }
}

impl<'a, K, A: Algorithm, C: Clock> UnderPlan<'a, K, A, C> {
    /// [`Limiter::check`] under the plan.
    #[inline(always)]
    pub fn check<Q: KeyFor<K> + ?Sized>(self, key: &Q) -> Decision {
        self.check_n(key, 1)
    }

    /// [`Limiter::check_n`] under the plan.
    #[inline(always)]
    pub fn check_n<Q: KeyFor<K> + ?Sized>(self, key: &Q, cost: u64) -> Decision {
        self.decide(key, Ask::check(cost), &self.limiter.timeline)
    }

    /// [`Limiter::peek`] under the plan.
    #[inline(always)]
    pub fn peek<Q: KeyFor<K> + ?Sized>(self, key: &Q) -> Decision {
        self.decide(key, Ask::peek(1), &self.limiter.timeline)
    }

    /// [`Limiter::check_batch`] with every key under the plan.
    pub fn check_batch<'k, Q: KeyFor<K> + ?Sized + 'k>(
        self,
        requests: impl IntoIterator<Item = (&'k Q, u64)>,
        decisions: &mut Vec<Decision>,
    ) {
        let Limiter { table, timeline, .. } = self.limiter;
        table.check_batch(requests.into_iter(), self.plan, timeline, decisions);
    }

    /// [`Limiter::request`] under the plan.
    #[inline(always)]
    pub fn request<Q: KeyFor<K> + ?Sized>(
        self,
        key: &'a Q,
        cost: u64,
    ) -> Request<'a, impl ClockedTarget<'a> + use<'a, K, A, C, Q>> {
        Request::new(self.target(key, &self.limiter.timeline), cost)
    }

    /// [`Limiter::charge`] under the plan.
    pub fn charge<Q: KeyFor<K> + ?Sized>(self, key: &Q, cost: u64) -> Decision {
        self.charge_by(key, cost, &self.limiter.timeline)
    }
}

/// The same verbs, at `now` since the limiter's start.
impl<'a, K, A: Algorithm> UnderPlan<'a, K, A, CallerTime> {
    /// [`check`](Self::check) at `now`.
    #[inline(always)]
    pub fn check_at<Q: KeyFor<K> + ?Sized>(self, key: &Q, now: Duration) -> Decision {
        self.check_n_at(key, 1, now)
    }

    /// [`check_n`](Self::check_n) at `now`.
    #[inline(always)]
    pub fn check_n_at<Q: KeyFor<K> + ?Sized>(self, key: &Q, cost: u64, now: Duration) -> Decision {
        self.decide(key, Ask::check(cost), nanos(now))
    }

    /// [`peek`](Self::peek) at `now`.
    #[inline(always)]
    pub fn peek_at<Q: KeyFor<K> + ?Sized>(self, key: &Q, now: Duration) -> Decision {
        self.decide(key, Ask::peek(1), nanos(now))
    }

    /// [`check_batch`](Self::check_batch) at `now`.
    pub fn check_batch_at<'k, Q: KeyFor<K> + ?Sized + 'k>(
        self,
        requests: impl IntoIterator<Item = (&'k Q, u64)>,
        decisions: &mut Vec<Decision>,
        now: Duration,
    ) {
        self.limiter.table.check_batch(requests.into_iter(), self.plan, nanos(now), decisions);
    }

    /// [`request`](Self::request) at `now`.
    #[inline(always)]
    pub fn request_at<Q: KeyFor<K> + ?Sized>(
        self,
        key: &'a Q,
        cost: u64,
        now: Duration,
    ) -> Request<'a, impl Target<'a> + use<'a, K, A, Q>> {
        Request::new(self.target(key, nanos(now)), cost)
    }

    /// [`charge`](Self::charge) at `now`.
    pub fn charge_at<Q: KeyFor<K> + ?Sized>(self, key: &Q, cost: u64, now: Duration) -> Decision {
        self.charge_by(key, cost, nanos(now))
    }
}

impl<K, A, C> Clone for UnderPlan<'_, K, A, C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, A, C> Copy for UnderPlan<'_, K, A, C> {}

impl<K, A: fmt::Debug, C> fmt::Debug for UnderPlan<'_, K, A, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UnderPlan").field("plan", &self.plan).finish_non_exhaustive()
    }
}

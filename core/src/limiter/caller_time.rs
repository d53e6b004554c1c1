//! The keyed limiter's verbs for callers that pass the time.

use alloc::vec::Vec;
use core::time::Duration;

use crate::clock::nanos;
use crate::{
    Algorithm, CallerTime, Decision, KeyFor, Limiter, NoRoom, Override, Receipt, Request, Target,
};

/// The same verbs, at `now` since the limiter's start.
impl<K, A: Algorithm> Limiter<K, A, CallerTime> {
    /// [`check`](Self::check) at `now`.
    ///
    /// A time earlier than one already given never gains permits, but may be denied.
    ///
    /// ```
    /// use core::time::Duration;
    /// use ratecore::{CallerTime, Gcra, Limiter};
    ///
    /// let limiter = Limiter::with_clock(Gcra::new("1/min".parse()?, 1)?, CallerTime);
    /// assert!(limiter.check_at("alice", Duration::ZERO).is_allowed());
    ///
    /// let decision = limiter.check_at("alice", Duration::from_secs(45));
    /// assert_eq!(decision.retry_after(), Some(Duration::from_secs(15)));
    /// # Ok::<(), ratecore::ConfigError>(())
    /// ```
    #[inline(always)]
    pub fn check_at<Q: KeyFor<K> + ?Sized>(&self, key: &Q, now: Duration) -> Decision {
        self.check_n_at(key, 1, now)
    }

    /// [`check_n`](Self::check_n) at `now`.
    #[inline(always)]
    pub fn check_n_at<Q: KeyFor<K> + ?Sized>(&self, key: &Q, cost: u64, now: Duration) -> Decision {
        self.under(None).check_n_at(key, cost, now)
    }

    /// [`peek`](Self::peek) at `now`.
    #[inline(always)]
    pub fn peek_at<Q: KeyFor<K> + ?Sized>(&self, key: &Q, now: Duration) -> Decision {
        self.request_at(key, 1, now).peek()
    }

    /// [`check_batch`](Self::check_batch) at `now`.
    pub fn check_batch_at<'k, Q: KeyFor<K> + ?Sized + 'k>(
        &self,
        requests: impl IntoIterator<Item = (&'k Q, u64)>,
        decisions: &mut Vec<Decision>,
        now: Duration,
    ) {
        self.under(None).check_batch_at(requests, decisions, now);
    }

    /// [`request`](Self::request) at `now`.
    #[inline(always)]
    pub fn request_at<'a, Q: KeyFor<K> + ?Sized>(
        &'a self,
        key: &'a Q,
        cost: u64,
        now: Duration,
    ) -> Request<'a, impl Target<'a> + use<'a, K, A, Q>> {
        self.under(None).request_at(key, cost, now)
    }

    /// [`refund`](Self::refund) at `now`, which must not be before the key's latest check.
    pub fn refund_at(&self, receipt: Receipt, now: Duration) -> bool {
        self.settle_at(receipt, 0, now) != 0
    }

    /// [`settle`](Self::settle) at `now`, which must not be before the key's latest check.
    pub fn settle_at(&self, receipt: Receipt, cost: u64, now: Duration) -> u64 {
        self.settle_by(&receipt, cost, nanos(now))
    }

    /// [`charge`](Self::charge) at `now`, which must not be before the key's latest check.
    pub fn charge_at<Q: KeyFor<K> + ?Sized>(&self, key: &Q, cost: u64, now: Duration) -> Decision {
        self.under(None).charge_at(key, cost, now)
    }

    /// [`set_quota`](Self::set_quota) at `now`, which must not be before the latest check.
    ///
    /// # Errors
    ///
    /// As for [`set_quota`](Self::set_quota).
    pub fn set_quota_at(&self, algorithm: A, now: Duration) -> Result<(), NoRoom> {
        self.set_quota_by(algorithm, nanos(now))
    }

    /// [`set_override`](Self::set_override) at `now`.
    ///
    /// # Errors
    ///
    /// As for [`set_override`](Self::set_override).
    pub fn set_override_at<Q: KeyFor<K> + ?Sized>(
        &self,
        key: &Q,
        treatment: Override<A>,
        duration: Option<Duration>,
        now: Duration,
    ) -> Result<(), NoRoom> {
        self.set_override_by(key, treatment, duration, nanos(now))
    }

    /// [`remove_override`](Self::remove_override) at `now`.
    pub fn remove_override_at<Q: KeyFor<K> + ?Sized>(&self, key: &Q, now: Duration) -> bool {
        self.with_key(key, nanos(now), |store, key, now| store.remove_override(key, now))
    }

    /// [`pause`](Self::pause) from `now`.
    ///
    /// # Errors
    ///
    /// As for [`pause`](Self::pause).
    pub fn pause_at<Q: KeyFor<K> + ?Sized>(
        &self,
        key: &Q,
        duration: Duration,
        now: Duration,
    ) -> Result<(), NoRoom> {
        self.with_key(key, nanos(now), |store, key, now| store.pause(key, duration, now))
    }

    /// [`shrink`](Self::shrink) at `now`.
    pub fn shrink_at(&self, now: Duration) {
        self.table.store.shrink(nanos(now));
    }
}

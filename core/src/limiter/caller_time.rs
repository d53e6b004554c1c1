//! The keyed limiter's verbs for callers that pass the time.

use alloc::vec::Vec;
use core::time::Duration;

use crate::clock::nanos;
use crate::request::Account;
use crate::update::Ask;
use crate::{
    Algorithm, CallerTime, Decision, Key, Limiter, NoRoom, Override, Receipt, Request, Target,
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
    pub fn check_at<Q: Key<Owned = K> + ?Sized>(&self, key: &Q, now: Duration) -> Decision {
        self.check_n_at(key, 1, now)
    }

    /// [`check_n`](Self::check_n) at `now`.
    #[inline(always)]
    pub fn check_n_at<Q: Key<Owned = K> + ?Sized>(
        &self,
        key: &Q,
        cost: u64,
        now: Duration,
    ) -> Decision {
        self.account(key, nanos(now)).decide(Ask::check(cost))
    }

    /// [`peek`](Self::peek) at `now`.
    #[inline(always)]
    pub fn peek_at<Q: Key<Owned = K> + ?Sized>(&self, key: &Q, now: Duration) -> Decision {
        self.request_at(key, 1, now).peek()
    }

    /// [`check_batch`](Self::check_batch) at `now`.
    pub fn check_batch_at<'k, Q: Key<Owned = K> + ?Sized + 'k>(
        &self,
        requests: impl IntoIterator<Item = (&'k Q, u64)>,
        decisions: &mut Vec<Decision>,
        now: Duration,
    ) {
        self.table.check_batch(requests.into_iter(), nanos(now), decisions);
    }

    /// [`request`](Self::request) at `now`.
    #[inline(always)]
    pub fn request_at<'a, Q: Key<Owned = K> + ?Sized>(
        &'a self,
        key: &'a Q,
        cost: u64,
        now: Duration,
    ) -> Request<'a, impl Target<'a> + use<'a, K, A, Q>> {
        Request::new(self.account(key, nanos(now)), cost)
    }

    /// [`refund`](Self::refund) at `now`, which must not be before the key's latest check.
    pub fn refund_at(&self, receipt: Receipt, now: Duration) -> bool {
        self.redeem(receipt, nanos(now))
    }

    /// [`set_quota`](Self::set_quota) at `now`, which must not be before the latest check.
    ///
    /// # Errors
    ///
    /// As for [`set_quota`](Self::set_quota).
    pub fn set_quota_at(&self, algorithm: A, now: Duration) -> Result<(), NoRoom> {
        self.table.set_quota(algorithm.into(), nanos(now))
    }

    /// [`set_override`](Self::set_override) at `now`.
    ///
    /// # Errors
    ///
    /// As for [`set_override`](Self::set_override).
    pub fn set_override_at<Q: Key<Owned = K> + ?Sized>(
        &self,
        key: &Q,
        treatment: Override<A>,
        duration: Option<Duration>,
        now: Duration,
    ) -> Result<(), NoRoom> {
        self.table.set_override(self.pack(key).words(), treatment, duration, nanos(now))
    }

    /// [`remove_override`](Self::remove_override) at `now`.
    pub fn remove_override_at<Q: Key<Owned = K> + ?Sized>(&self, key: &Q, now: Duration) -> bool {
        self.table.remove_override(self.pack(key).words(), nanos(now))
    }
}

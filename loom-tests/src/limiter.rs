//! Building a keyed limiter, and the requests that models make of it.

use std::sync::Arc;
use std::time::Duration;

use ratecore::{AnyAlgorithm, CallerTime, Key, Limiter, Options, Receipt, TimeSource};

/// The limiter that models share between threads.
pub type Keyed<K = u64, C = CallerTime> = Limiter<K, AnyAlgorithm, C>;

/// An empty limiter whose callers pass the time.
pub fn keyed<K>(algorithm: AnyAlgorithm) -> Arc<Keyed<K>> {
    keyed_on(algorithm, CallerTime)
}

/// An empty limiter on `clock`. The seed is fixed, since loom replays each model many times.
pub fn keyed_on<K, C: TimeSource>(algorithm: AnyAlgorithm, clock: C) -> Arc<Keyed<K, C>> {
    Arc::new(Limiter::with_options(algorithm, clock, Options::with_seed([7; 32])))
}

/// Requests, in the terms that models assert in.
pub trait Requests<K> {
    /// Whether `key` is given one permit.
    fn admits(&self, key: K, now: Duration) -> bool;

    /// Spends permits that `key` must have.
    fn spend(&self, key: K, cost: u64, now: Duration);

    /// Spends permits that `key` must have, so that they can be refunded.
    fn receipt(&self, key: K, cost: u64, now: Duration) -> Receipt;

    /// The permits that `key` has. Asking spends nothing, and gives it no slot.
    fn left(&self, key: K, now: Duration) -> u64;
}

impl<K: Key<Owned = K>> Requests<K> for Keyed<K> {
    fn admits(&self, key: K, now: Duration) -> bool {
        self.check_at(&key, now).is_allowed()
    }

    #[track_caller]
    fn spend(&self, key: K, cost: u64, now: Duration) {
        let decision = self.check_n_at(&key, cost, now);
        assert!(decision.is_allowed(), "denied within the quota: {decision:?}");
    }

    #[track_caller]
    fn receipt(&self, key: K, cost: u64, now: Duration) -> Receipt {
        self.request_at(&key, cost, now).check_refundable().1.expect("denied within the quota")
    }

    fn left(&self, key: K, now: Duration) -> u64 {
        self.check_n_at(&key, 0, now).remaining()
    }
}

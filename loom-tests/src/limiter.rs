//! Building a keyed limiter, and the requests that models make of it.

use std::sync::Arc;
use std::time::Duration;

use ratecore::{AnyAlgorithm, CallerTime, Encoder, Key, Limiter, Options, Receipt, TimeSource};

use crate::{START, without_memory};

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

/// A limiter in which each of `keys` has spent one permit at [`START`].
pub fn holding(algorithm: AnyAlgorithm, keys: &[u64]) -> Arc<Keyed> {
    let limiter = keyed(algorithm);
    for &key in keys {
        limiter.spend(key, 1, START);
    }
    limiter
}

/// A key of two words for a limiter of `u64` keys. Its first word is its number.
#[derive(Debug)]
pub struct Wide(pub u64);

impl Key for Wide {
    type Owned = u64;

    fn encode(&self, out: &mut impl Encoder) {
        out.write(&self.0.to_le_bytes());
        out.write(&[0]);
    }
}

/// Whether the pool has had a block back. It finds out by taking that block for [`Wide`] keys.
pub fn has_free_block(limiter: &Keyed, now: Duration) -> bool {
    assert!(limiter.check_at(&Wide(0), now).is_allowed());
    !without_memory(|| limiter.check_at(&Wide(1), now)).is_overflow()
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

//! Proof of an admission.

use core::fmt;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ratecore_algorithms::Admission;

#[cfg(feature = "alloc")]
use crate::{AnyAlgorithm, key::PackedKey};

/// The right to refund or settle one admission, once. Dropping it keeps the permits spent.
///
/// It borrows nothing, so it can be held while the request is served. It can be neither used twice
/// nor copied:
///
/// ```compile_fail,E0382
/// fn twice(limiter: &ratecore::UnkeyedLimiter<ratecore::Gcra>, receipt: ratecore::Receipt) {
///     limiter.refund(receipt);
///     limiter.refund(receipt);
/// }
/// ```
///
/// ```compile_fail,E0277
/// fn copy(receipt: &ratecore::Receipt) -> ratecore::Receipt {
///     Clone::clone(receipt)
/// }
/// ```
pub struct Receipt {
    pub(crate) payer: Payer,
    pub(crate) cost: u64,
    /// `None` if there is nothing to give back.
    pub(crate) admission: Option<Admission>,
}

/// Leaves out the key, which may be a secret.
impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").finish_non_exhaustive()
    }
}

/// Whose permits an admission took.
pub struct Payer {
    pub(crate) limiter: LimiterId,
    #[cfg(feature = "alloc")]
    pub(crate) key: Option<KeyedPayer>,
}

#[cfg(feature = "alloc")]
pub(crate) struct KeyedPayer {
    pub(crate) key: PackedKey,
    pub(crate) plan: Option<AnyAlgorithm>,
    /// How often the limiter had voided all of its receipts.
    pub(crate) voidings: u64,
}

impl Payer {
    pub(super) fn is(&self, other: &Self) -> bool {
        #[cfg(feature = "alloc")]
        if self.key.as_ref().map(|it| &it.key) != other.key.as_ref().map(|it| &it.key) {
            return false;
        }
        self.limiter == other.limiter
    }
}

/// Tells limiters apart, as an address cannot once they have moved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct LimiterId(usize);

impl LimiterId {
    pub(crate) fn new() -> Self {
        // Not through the loom shim, whose atomics cannot be static. It orders nothing.
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }

    /// Different for each limiter, and for each hash of a key within it.
    pub(crate) fn fingerprint(self, key_hash: u64) -> u64 {
        key_hash.wrapping_add(self.0 as u64)
    }

    /// One bit of a word, which different limiters seldom share.
    #[inline(always)]
    pub(super) fn bit(self) -> u64 {
        1 << (self.0 % 64)
    }
}

//! Proof of an admission.

use core::fmt;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::entry::Charge;
#[cfg(feature = "alloc")]
use crate::key::Packed;

/// The right to refund one admission, once. Dropping it keeps the permits spent.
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
    pub(super) payer: Payer,
    pub(super) charge: Option<Charge>,
}

impl Receipt {
    /// What to give back and to whom, if `issuer` made this receipt.
    pub(crate) fn redeem(self, issuer: Issuer) -> Option<(Payer, Charge)> {
        let charge = self.charge.filter(|_| self.payer.issuer == issuer)?;
        Some((self.payer, charge))
    }
}

/// Leaves out the key, which may be a secret.
impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").finish_non_exhaustive()
    }
}

pub struct Payer {
    pub(crate) issuer: Issuer,
    #[cfg(feature = "alloc")]
    pub(crate) key: Packed,
}

/// Tells limiters apart, as an address cannot once they have moved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Issuer(usize);

impl Issuer {
    pub(crate) fn new() -> Self {
        // Not through the loom shim, whose atomics cannot be static. It orders nothing.
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

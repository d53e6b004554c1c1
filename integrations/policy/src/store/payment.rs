//! What an admitted request has paid, where that is not the end of it.

use std::sync::Arc;

use ratecore::{Clock, Receipt};
use smallvec::SmallVec;

use super::redis;
use crate::limit::{Limit, LimitKind, LimitState};

/// The right to correct what one limit charged.
#[allow(clippy::large_enum_variant, reason = "only without Redis, and a box would allocate")]
pub(crate) enum Payment<C> {
    /// The function settles it, which a `Drop` for any `C` could not otherwise do.
    Local(Arc<LimitState<C>>, Receipt, fn(&LimitState<C>, Receipt, u64)),
    #[cfg_attr(not(feature = "redis"), expect(dead_code))]
    Shared(redis::Receipt),
}

impl<C: Clock> Payment<C> {
    pub(super) fn local(limit: &Limit<C>, receipt: Receipt) -> Self {
        let settle = |it: &LimitState<C>, receipt, cost| _ = it.usage.local.settle(receipt, cost);
        Self::Local(Arc::clone(&limit.state), receipt, settle)
    }
}

impl<C> Payment<C> {
    /// A shared store finishes this by itself, so nothing waits for it.
    pub(crate) fn settle(self, cost: u64) {
        match self {
            Self::Local(state, receipt, settle) => settle(&state, receipt, cost),
            Self::Shared(receipt) => redis::settle(receipt, cost),
        }
    }
}

/// When it is dropped, the request is no longer pending or in flight. The rest stays charged.
pub(crate) struct Payments<C>(SmallVec<[(LimitKind, Payment<C>); 2]>);

impl<C> Payments<C> {
    #[inline(always)]
    pub(crate) fn none() -> Self {
        Self(SmallVec::new())
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(crate) fn has(&self, wanted: LimitKind) -> bool {
        self.0.iter().any(|&(kind, _)| kind == wanted)
    }

    /// Keeps what was paid to a limit of this `kind`, unless that is final.
    #[inline]
    pub(crate) fn keep(&mut self, kind: LimitKind, payment: impl FnOnce() -> Option<Payment<C>>) {
        if kind != LimitKind::Requests {
            self.0.extend(payment().map(|payment| (kind, payment)));
        }
    }

    pub(crate) fn append(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }

    pub(crate) fn take(&mut self, wanted: LimitKind) -> impl Iterator<Item = Payment<C>> {
        std::iter::from_fn(move || {
            let position = self.0.iter().position(|&(kind, _)| kind == wanted)?;
            Some(self.0.swap_remove(position).1)
        })
    }

    /// Gives back what was paid to limits of these kinds, in that order.
    pub(crate) fn refund(&mut self, kinds: &[LimitKind]) {
        kinds.iter().for_each(|&kind| self.take(kind).for_each(|payment| payment.settle(0)));
    }
}

impl<C> Drop for Payments<C> {
    #[inline]
    fn drop(&mut self) {
        if !self.is_empty() {
            self.refund(&[LimitKind::Pending, LimitKind::InFlight]);
        }
    }
}

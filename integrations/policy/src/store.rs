//! Where usage is kept: in this process, or in a store that instances share.
//!
//! Nothing outside this module knows whether the crate was built with Redis. A store only answers
//! what [`check`](crate::check) asks, which decides what the answers mean.

pub(crate) mod memory;
#[cfg_attr(not(feature = "redis"), path = "store/no_redis.rs")]
mod redis;
mod usage;

use std::sync::Arc;

use ratecore::{Clock, Receipt};

pub(crate) use self::redis::Store;
pub(crate) use self::usage::{Backend, Usage, options, same_memory};
use crate::limit::Ledger;

/// The right to take back what one limit charged.
#[allow(clippy::large_enum_variant, reason = "only without Redis, and a box would allocate")]
pub(crate) enum Payment<C> {
    Local(Arc<Ledger<C>>, Receipt),
    Shared(redis::Receipt),
}

impl<C> From<redis::Receipt> for Payment<C> {
    fn from(receipt: redis::Receipt) -> Self {
        Self::Shared(receipt)
    }
}

impl<C: Clock> Payment<C> {
    /// A shared store finishes the refund by itself, so nothing waits for it.
    pub(crate) fn refund(self) {
        match self {
            Self::Local(ledger, receipt) => drop(ledger.usage.local.refund(receipt)),
            Self::Shared(receipt) => redis::refund(receipt),
        }
    }
}

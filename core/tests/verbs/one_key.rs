//! One key of a keyed limiter, and an unkeyed limiter, behind the same verbs.

use std::sync::Arc;
use std::time::Duration;

use ratecore::{AnyAlgorithm, Decision, ManualClock, Override, Receipt, UnkeyedLimiter, check_all};

use crate::{ALICE, Keyed, keyed};

pub(crate) enum OneKey {
    Keyed(Box<Keyed>),
    Unkeyed(Box<UnkeyedLimiter<AnyAlgorithm, Arc<ManualClock>>>),
}

/// One of each, on a clock of its own.
pub(crate) fn both(algorithm: impl Into<AnyAlgorithm>) -> [(OneKey, Arc<ManualClock>); 2] {
    let algorithm = algorithm.into();
    let ((limiter, clock), other_clock) = (keyed(algorithm), Arc::new(ManualClock::new()));
    let unkeyed = UnkeyedLimiter::with_clock(algorithm, Arc::clone(&other_clock));
    [(OneKey::Keyed(limiter.into()), clock), (OneKey::Unkeyed(unkeyed.into()), other_clock)]
}

/// Calls a method on either limiter, with a key first where `key` says so.
macro_rules! call {
    ($one:expr, $verb:ident(key $(, $argument:expr)*) $($rest:tt)*) => {
        match $one {
            OneKey::Keyed(limiter) => limiter.$verb(ALICE $(, $argument)*) $($rest)*,
            OneKey::Unkeyed(limiter) => limiter.$verb($($argument),*) $($rest)*,
        }
    };
}

impl OneKey {
    pub(crate) fn check(&self, cost: u64) -> Decision {
        call!(self, check_n(key, cost))
    }

    pub(crate) fn left(&self) -> u64 {
        self.check(0).remaining()
    }

    #[track_caller]
    pub(crate) fn spend(&self, cost: u64) -> Receipt {
        call!(self, request(key, cost).check_refundable()).1.unwrap()
    }

    pub(crate) fn charge(&self, cost: u64) -> Decision {
        call!(self, charge(key, cost))
    }

    pub(crate) fn reset(&self) {
        call!(self, reset(key));
    }

    pub(crate) fn remove_override(&self) -> bool {
        call!(self, remove_override(key))
    }

    /// Names the key once for each cost.
    pub(crate) fn check_all(&self, costs: [u64; 2]) -> Decision {
        match self {
            Self::Keyed(limiter) => check_all(costs.map(|cost| limiter.request(ALICE, cost))),
            Self::Unkeyed(limiter) => check_all(costs.map(|cost| limiter.request(cost))),
        }
        .decision
    }

    pub(crate) fn settle(&self, receipt: Receipt, cost: u64) -> u64 {
        match self {
            Self::Keyed(limiter) => limiter.settle(receipt, cost),
            Self::Unkeyed(limiter) => limiter.settle(receipt, cost),
        }
    }

    pub(crate) fn set_quota(&self, quota: impl Into<AnyAlgorithm>) {
        match self {
            Self::Keyed(limiter) => limiter.set_quota(quota.into()).unwrap(),
            Self::Unkeyed(limiter) => limiter.set_quota(quota.into()),
        }
    }

    pub(crate) fn set_override(&self, to: Override<AnyAlgorithm>, lasts: Option<Duration>) {
        match self {
            Self::Keyed(limiter) => limiter.set_override(ALICE, to, lasts).unwrap(),
            Self::Unkeyed(limiter) => limiter.set_override(to, lasts),
        }
    }

    pub(crate) fn pause(&self, duration: Duration) {
        match self {
            Self::Keyed(limiter) => limiter.pause(ALICE, duration).unwrap(),
            Self::Unkeyed(limiter) => limiter.pause(duration),
        }
    }
}

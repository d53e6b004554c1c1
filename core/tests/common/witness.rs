//! A key whose every decision is compared with that of a limiter which it has to itself.

use std::time::Duration;

use ratecore::{AnyAlgorithm, CallerTime, Decision, UnkeyedLimiter};

use super::Name;

pub(crate) struct Witness {
    pub(crate) name: Name,
    alone: UnkeyedLimiter<AnyAlgorithm, CallerTime>,
    is_exact: bool,
}

impl Witness {
    pub(crate) fn new(algorithm: AnyAlgorithm, name: Name) -> Self {
        Self { name, alone: UnkeyedLimiter::with_clock(algorithm, CallerTime), is_exact: true }
    }

    /// Decisions must be exact until one reports overflow, and within the quota even then.
    #[track_caller]
    pub(crate) fn judge(&mut self, decision: Decision, cost: u64, at: Duration) {
        let Self { name, alone, is_exact } = self;
        *is_exact &= !decision.is_overflow();
        if *is_exact {
            assert_eq!(decision, alone.check_n_at(cost, at), "{name:?} at {at:?}, {alone:?}");
        } else if decision.is_allowed() {
            assert!(alone.check_n_at(cost, at).is_allowed(), "{name:?} at {at:?}, {alone:?}");
        }
    }

    pub(crate) fn is_idle(&self, at: Duration) -> bool {
        self.alone.check_n_at(0, at).reset_after().is_zero()
    }

    pub(crate) fn is_exact(&self) -> bool {
        self.is_exact
    }
}

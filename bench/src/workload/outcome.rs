//! The answers that a workload's requests get.

use crate::quota::Quota;

/// It does not depend on how fast a contender runs, so each run knows exactly how many requests it
/// must admit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Admitted,
    Denied,
    /// The hundred busiest keys are over their limit: about a third of Zipf traffic.
    Mixed,
}

impl Outcome {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Admitted => "admitted",
            Self::Denied => "denied",
            Self::Mixed => "mixed",
        }
    }

    pub(super) fn quota(self) -> Quota {
        match self {
            Self::Admitted => Quota::DEEP,
            Self::Denied | Self::Mixed => Quota::SLOW,
        }
    }

    /// Whether threads must write the same state. A denial need not write at all.
    pub(super) fn contends(self, keys: u32) -> bool {
        keys == 1 && self == Self::Admitted
    }

    pub(super) fn exhausted_keys(self, keys: u32) -> u32 {
        match self {
            Self::Admitted => 0,
            Self::Denied => keys,
            Self::Mixed => 100,
        }
    }
}

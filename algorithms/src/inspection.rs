//! What a limiter holds for one key.

use core::time::Duration;

use crate::{Account, AnyAlgorithm, Decision, Nanos, Override, Room};

/// A key's standing and its override, read without changing either.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Inspection {
    /// Its figures under the quota or plan that it was last met under. It is never a denial.
    pub standing: Decision,
    /// The override that is in force.
    pub treatment: Option<Override<AnyAlgorithm>>,
    /// The time until that override ends, if it does.
    pub ends_after: Option<Duration>,
}

/// For a key with this standing and no override.
impl From<Decision> for Inspection {
    fn from(standing: Decision) -> Self {
        Self { standing, treatment: None, ends_after: None }
    }
}

impl<S: Room + Clone> Account<S> {
    /// The account as it stands at `now`.
    pub fn inspect(&self, now: Nanos) -> Inspection {
        let (treatment, until) = (self.terms.treatment_at(now), self.terms.until);
        let ends = treatment.is_some() && until != Nanos::MAX;
        Inspection {
            standing: self.consult(now, 0),
            treatment: treatment.map(|treatment| treatment.map(|()| self.usage.quota)),
            ends_after: ends.then(|| Duration::from_nanos(until - now)),
        }
    }
}

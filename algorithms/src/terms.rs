//! Overrides and pauses: how a key is treated, whatever it has spent.

use core::time::Duration;

use crate::{Decision, Nanos};

/// How to treat one key instead of by its limiter's quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub enum Override<A> {
    /// A quota of its own.
    Quota(A),
    /// Admit everything, and count nothing. Decisions report a limit of `u64::MAX`.
    Unlimited,
    /// Deny everything.
    Blocked,
}

impl<A> Override<A> {
    /// The same treatment with its quota converted, as into an [`AnyAlgorithm`](crate::AnyAlgorithm).
    pub fn map<B>(self, convert: impl FnOnce(A) -> B) -> Override<B> {
        match self {
            Self::Quota(quota) => Override::Quota(convert(quota)),
            Self::Unlimited => Override::Unlimited,
            Self::Blocked => Override::Blocked,
        }
    }
}

/// A key's override and its pause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    /// The override. Its quota, if it has one, is the one that the key's usage is counted in.
    pub treatment: Option<Override<()>>,
    /// When the override ends. `Nanos::MAX` is never.
    pub until: Nanos,
    /// Nothing passes before this.
    pub paused_until: Nanos,
}

/// Their positions are stored.
const TREATMENTS: [Option<Override<()>>; 4] =
    [None, Some(Override::Quota(())), Some(Override::Unlimited), Some(Override::Blocked)];

impl Terms {
    /// The terms in a form that can be stored: 0 to 3 for no override, a quota, unlimited or
    /// blocked, and then the two times.
    pub fn to_numbers(&self) -> [u64; 3] {
        let treatment = TREATMENTS.iter().position(|&it| it == self.treatment).unwrap_or(0);
        [treatment as u64, self.until, self.paused_until]
    }

    /// The terms that gave these [numbers](Self::to_numbers), or `None` if they make none.
    pub fn from_numbers([treatment, until, paused_until]: [u64; 3]) -> Option<Self> {
        let treatment = *TREATMENTS.get(usize::try_from(treatment).ok()?)?;
        Some(Self { treatment, until: treatment.map_or(0, |_| until), paused_until })
    }

    /// The override that is in force at `now`.
    #[inline(always)]
    pub fn treatment_at(&self, now: Nanos) -> Option<Override<()>> {
        self.treatment.filter(|_| now < self.until)
    }

    /// Whether the key's usage is counted in an override's quota, even one that has ended.
    #[inline(always)]
    pub fn has_own_quota(&self) -> bool {
        self.treatment == Some(Override::Quota(()))
    }

    /// When a block and a pause are both over.
    #[inline(always)]
    pub fn opens_at(&self) -> Nanos {
        let is_blocked = self.treatment == Some(Override::Blocked);
        self.paused_until.max(if is_blocked { self.until } else { 0 })
    }

    /// The decision, unless the key's usage has the say at `now`. For a denial's wait, `consult`
    /// gives the usage's decision at a later time.
    #[inline(always)]
    pub fn decide(
        &self,
        now: Nanos,
        cost: u64,
        consult: impl FnOnce(Nanos) -> Decision,
    ) -> Option<Decision> {
        let is_unlimited = |at| self.treatment_at(at) == Some(Override::Unlimited);
        let opens_at = self.opens_at();
        if now >= opens_at {
            return is_unlimited(now).then(Decision::unlimited);
        }
        let nothing_left = Decision::new(0, 0, Duration::ZERO);
        if cost == 0 {
            return Some(nothing_left);
        }
        let wait_then = match opens_at {
            Nanos::MAX => None,
            _ if is_unlimited(opens_at) => Some(Duration::ZERO),
            _ => consult(opens_at).wait(),
        };
        let closed_for = Duration::from_nanos(opens_at - now);
        Some(nothing_left.denied(wait_then.map(|wait| wait.saturating_add(closed_for))))
    }

    /// Whether `decision` is a denial whose wait depends on the quota that follows the override's.
    #[inline(always)]
    pub fn ends_before_retry(&self, decision: &Decision, now: Nanos) -> bool {
        let left = || Duration::from_nanos(self.until.saturating_sub(now));
        !decision.is_allowed()
            && self.until != Nanos::MAX
            && self.has_own_quota()
            && decision.retry_after().is_none_or(|wait| wait >= left())
    }

    /// Forgets a pause, a block or an unlimited spell that is over.
    pub(crate) fn expire(&mut self, now: Nanos) {
        if self.paused_until <= now {
            self.paused_until = 0;
        }
        if self.until <= now && !self.has_own_quota() {
            (self.treatment, self.until) = (None, 0);
        }
    }
}

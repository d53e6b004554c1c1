//! What the asking instance has been told of a key, and what each verb does to the key's account.
//! Nothing here does any I/O.

use std::time::Duration;

use ratecore::{Algorithm, AnyAlgorithm, Decision, Inspection, Nanos, Override};
use ratecore_algorithms::{Admission, Terms};

use crate::format::{Stored, StoredAccount, StoredFormat, is_refundable_in_place};
use crate::timeline::{ClockOffset, end_of};

pub(crate) type Treatment = Override<AnyAlgorithm>;

/// An override that one instance alone applies.
#[derive(Clone, Copy)]
pub(crate) struct LocalOverride {
    pub(crate) treatment: Treatment,
    pub(crate) until: Nanos,
}

/// How the asking instance treats a key that has no shared override.
#[derive(Clone, Copy)]
pub(crate) struct KeyRules {
    /// The request's plan, or else the limiter's quota.
    pub(crate) quota: AnyAlgorithm,
    pub(crate) local: Option<LocalOverride>,
}

/// An admission, and the era of the value that it was charged to.
#[derive(Clone, Copy)]
pub(crate) struct SharedAdmission {
    pub(crate) admission: Admission,
    pub(crate) quota: AnyAlgorithm,
    pub(crate) era: [u8; 4],
}

#[derive(Clone)]
pub(crate) enum Verb {
    Check(u64),
    Peek(u64),
    Inspect,
    /// Unless the key `arrives` with this call, it stays under the plan that it was last met under.
    Charge {
        cost: u64,
        arrives: bool,
    },
    Refund(Box<SharedAdmission>, u64),
    Reset,
    Pause(Duration),
    SetOverride(Box<Treatment>, Option<Duration>),
    RemoveOverride,
}

impl Verb {
    pub(crate) fn is_question(&self) -> bool {
        matches!(self, Self::Check(_) | Self::Peek(_))
    }

    /// Whether it reads the value and then replaces it, so that later calls must wait their turn.
    pub(crate) fn is_amendment(&self) -> bool {
        match self {
            Self::Check(_) | Self::Peek(_) | Self::Inspect | Self::Charge { .. } => false,
            Self::Refund(admitted, _) => !is_refundable_in_place(&admitted.quota),
            Self::Reset | Self::Pause(_) | Self::SetOverride(..) | Self::RemoveOverride => true,
        }
    }
}

/// What a verb did.
#[derive(Clone, Copy, Default)]
pub(crate) struct Effect {
    pub(crate) decision: Option<Decision>,
    pub(crate) admitted: Option<SharedAdmission>,
    pub(crate) inspection: Option<Inspection>,
    /// The permits that a refund returned, or one if an override was removed.
    pub(crate) returned: u64,
    pub(crate) has_changed: bool,
}

impl KeyRules {
    /// The same, on a server's time.
    pub(crate) fn shifted(mut self, offset: ClockOffset) -> Self {
        self.local.iter_mut().for_each(|local| local.until = offset.shift(local.until));
        self
    }

    fn local_at(&self, now: Nanos) -> Option<&LocalOverride> {
        self.local.as_ref().filter(|local| now < local.until)
    }

    /// The quota that applies at `now` unless a shared override has one.
    pub(crate) fn usual(&self, now: Nanos) -> &AnyAlgorithm {
        match self.local_at(now) {
            Some(LocalOverride { treatment: Override::Quota(quota), .. }) => quota,
            _ => &self.quota,
        }
    }

    /// The `shared` terms, with the local override if they have none in force.
    pub(crate) fn terms(&self, shared: Terms, now: Nanos) -> Terms {
        match self.local_at(now).filter(|_| shared.treatment_at(now).is_none()) {
            Some(&LocalOverride { treatment, until }) => {
                Terms { treatment: Some(treatment.map(|_| ())), until, ..shared }
            }
            None => shared,
        }
    }

    /// Whether the account's usage is under the quota that is in force.
    pub(crate) fn is_met(&self, account: &StoredAccount, now: Nanos) -> bool {
        match account.terms.has_own_quota() {
            true => now < account.terms.until,
            false => account.usage.quota.id() == self.usual(now).id(),
        }
    }

    /// Brings the usage under the quota that `verb` needs. Returns whether that must be stored.
    pub(crate) fn meet(&self, stored: &mut Stored, verb: &Verb, now: Nanos) -> bool {
        let arrives = verb.is_question() || matches!(verb, Verb::Charge { arrives: true, .. });
        let (terms, is_old) = (stored.account.terms, stored.origin == StoredFormat::Format1);
        let is_completion =
            matches!(verb, Verb::Charge { .. }) && stored.account.usage.in_use(now) == 0;
        if !arrives && !is_completion && !terms.has_own_quota() {
            return is_old;
        }
        let has_moved = stored.change(|account| {
            // Usage leaves a local override when that ends, however late this is noticed.
            let ended_at = self.local.as_ref().and_then(|local| match &local.treatment {
                Override::Quota(quota) if quota.id() == account.usage.quota.id() => {
                    Some(local.until)
                }
                _ => None,
            });
            let is_older = |end| account.usage.idle_at() <= account.usage.quota.refilled_at(end);
            let ended_at =
                ended_at.filter(|&end| end <= now && is_older(end) && !terms.has_own_quota());
            ended_at.is_some_and(|until| account.meet(&self.quota, until))
                | account.meet(self.usual(now), now)
        });
        // Terms that have run out are dropped, which changes the value's tag.
        let has_new_tag = has_moved || stored.account.terms != terms;
        stored.origin != StoredFormat::Absent && (has_new_tag || is_old)
    }

    /// The decision that a check would give, once the account has been met.
    pub(crate) fn decide(&self, account: &StoredAccount, now: Nanos, cost: u64) -> Decision {
        let terms = self.terms(account.terms, now);
        if terms == account.terms {
            return account.decide(self.usual(terms.until.max(now)), now, cost);
        }
        let mut account = account.clone();
        account.terms = terms;
        account.decide(&self.quota, now, cost)
    }

    fn inspect(&self, mut account: StoredAccount, now: Nanos) -> Inspection {
        account.meet_again(self.usual(now), now);
        if let (None, Some(local)) = (account.terms.treatment_at(now), self.local_at(now)) {
            account.set_override(local.treatment, &self.quota, (now, local.until));
        }
        account.inspect(now)
    }

    /// Applies `verb` to an account that has been met.
    pub(crate) fn apply(&self, verb: &Verb, stored: &mut Stored, now: Nanos) -> Effect {
        let (era, has_voided) = (stored.era(), stored.has_voided());
        let is_counted =
            self.terms(stored.account.terms, now).treatment_at(now) != Some(Override::Unlimited);
        let mut effect = Effect::default();
        stored.change(|account| {
            let before = (account.terms, account.usage.quota.id());
            match *verb {
                Verb::Peek(cost) => effect.decision = Some(self.decide(account, now, cost)),
                Verb::Inspect => effect.inspection = Some(self.inspect(account.clone(), now)),
                Verb::Check(cost) => {
                    let decision = *effect.decision.insert(self.decide(account, now, cost));
                    let spends = decision.is_allowed() && is_counted;
                    let admission = spends.then(|| account.spend(&decision, now, cost)).flatten();
                    let quota = account.usage.quota;
                    effect.admitted =
                        admission.map(|admission| SharedAdmission { admission, quota, era });
                    effect.has_changed = admission.is_some();
                }
                Verb::Charge { cost, .. } => {
                    effect.has_changed = is_counted && cost != 0;
                    account.charge(now, if is_counted { cost } else { 0 });
                    effect.decision = Some(self.decide(account, now, 0));
                }
                Verb::Refund(ref admitted, permits) if admitted.era == era && !has_voided => {
                    effect.returned = account.refund(&admitted.admission, permits, now);
                    effect.has_changed = effect.returned != 0;
                }
                Verb::Refund(..) => {}
                Verb::Reset => {
                    effect.has_changed =
                        account.usage.idle_at() > now || !account.set_aside.is_empty();
                    account.reset();
                }
                Verb::Pause(duration) => account.pause(end_of(Some(duration), now)),
                Verb::SetOverride(ref treatment, duration) => {
                    account.set_override(
                        **treatment,
                        self.usual(now),
                        (now, end_of(duration, now)),
                    );
                }
                Verb::RemoveOverride => {
                    effect.returned = account.remove_override(self.usual(now), now).into();
                }
            }
            effect.has_changed |= before != (account.terms, account.usage.quota.id());
        });
        effect
    }
}

//! Deciding without Redis.

use std::time::Duration;

use hashbrown::HashMap;
use parking_lot::Mutex;
use ratecore::{
    Algorithm, AnyAlgorithm, CallerTime, Decision, Limiter, Options, Override, Receipt,
};

use crate::format::Id;
use crate::known::Known;
use crate::record::{Record, Terms, nothing_left};
use crate::timeline::{Lead, Timeline};

/// The wait that [`OnOutage::DenyAll`] asks for.
const TRY_AGAIN: Duration = Duration::from_secs(1);

/// What a limiter does while Redis does not answer. Its decisions then report
/// [`is_fallback`](Decision::is_fallback).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum OnOutage {
    /// Each instance enforces the whole quota by itself, within this memory budget. The default.
    Limit(Options),
    /// Every request passes.
    AdmitAll,
    /// Every request is told to try again in a second.
    DenyAll,
}

impl Default for OnOutage {
    fn default() -> Self {
        Self::Limit(Options::new())
    }
}

pub(crate) enum Fallback {
    /// The lock keeps the times in order, and the overrides in step.
    Limit(Box<Mutex<Local>>),
    AdmitAll,
    DenyAll,
}

pub(crate) struct Local {
    limiter: Limiter<u128, AnyAlgorithm, CallerTime>,
    timeline: Timeline,
    quota: AnyAlgorithm,
    /// The overrides that `limiter` has been given.
    overrides: HashMap<Id, AnyAlgorithm>,
}

/// A check or a peek that Redis did not answer.
pub(crate) struct Question<'a> {
    pub(crate) id: Id,
    pub(crate) cost: u64,
    pub(crate) spends: bool,
    pub(crate) terms: Terms,
    pub(crate) last_seen: Option<&'a Known>,
}

impl Fallback {
    pub(crate) fn new(on_outage: OnOutage, quota: AnyAlgorithm, timeline: Timeline) -> Self {
        match on_outage {
            OnOutage::Limit(options) => {
                let limiter = Limiter::with_options(quota, CallerTime, options);
                let local = Local { limiter, timeline, quota, overrides: HashMap::new() };
                Self::Limit(Box::new(Mutex::new(local)))
            }
            OnOutage::AdmitAll => Self::AdmitAll,
            OnOutage::DenyAll => Self::DenyAll,
        }
    }

    pub(crate) fn decide(&self, question: &Question<'_>) -> (Decision, Option<Receipt>) {
        let spent = nothing_left(question.terms.quota.limit());
        let (decision, receipt) = match self {
            Self::Limit(local) => local.lock().decide(question),
            Self::AdmitAll => (Decision::unlimited(), None),
            Self::DenyAll if question.cost == 0 => (spent, None),
            Self::DenyAll => (spent.denied(Some(TRY_AGAIN)), None),
        };
        (decision.with_fallback(true), receipt)
    }

    pub(crate) fn refund(&self, receipt: Receipt) -> bool {
        let Self::Limit(local) = self else { return false };
        let local = local.lock();
        local.limiter.refund_at(receipt, Duration::from_nanos(local.timeline.now()))
    }

    pub(crate) fn reset(&self, id: Id) {
        if let Self::Limit(local) = self {
            local.lock().limiter.reset(&id.0);
        }
    }
}

impl Local {
    /// What was last seen of the key still holds: its override, and any denial.
    fn decide(&mut self, question: &Question<'_>) -> (Decision, Option<Receipt>) {
        let Question { id, cost, spends, terms, last_seen } = *question;
        let (now, absent) = (self.timeline.now(), Record::default());
        let (record, lead) =
            last_seen.map_or((&absent, Lead::default()), |known| (&known.record, known.lead));
        let (shared_terms, shared_now) = (terms.shifted(lead), lead.shift(now));
        let shared = record.decide(&shared_terms, shared_now, cost);
        let quota = match record.rule(&shared_terms, shared_now).treatment {
            Override::Quota(quota) if shared.is_allowed() => quota,
            _ => return (shared, None),
        };
        let now = Duration::from_nanos(now);
        self.follow(id, terms.quota, quota, now);
        let request = self.limiter.request_at(&id.0, cost, now);
        if spends { request.check_refundable() } else { (request.peek(), None) }
    }

    /// Brings the limiter in line with the limit's quota and the key's. Without room for one of
    /// them, the old one stays until there is.
    fn follow(&mut self, id: Id, general: AnyAlgorithm, own: AnyAlgorithm, now: Duration) {
        if self.quota != general && self.limiter.set_quota_at(general, now).is_ok() {
            self.quota = general;
        }
        if own == general {
            if self.overrides.remove(&id).is_some() {
                self.limiter.remove_override_at(&id.0, now);
            }
        } else if self.overrides.get(&id) != Some(&own)
            && self.limiter.set_override_at(&id.0, Override::Quota(own), None, now).is_ok()
        {
            self.overrides.insert(id, own);
        }
    }
}

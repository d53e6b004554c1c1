//! Deciding without Redis.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hashbrown::HashMap;
use parking_lot::Mutex;
use ratecore::{
    Algorithm, AnyAlgorithm, BudgetTooSmall, CallerTime, Decision, Limiter, Options, Override,
};

use crate::format::{Id, Stored};
use crate::known::Known;
use crate::rules::{KeyRules, Verb};
use crate::timeline::StoreTime;

/// The most keys of one limit whose admissions are kept to be written back, at about 40 MB.
const MAX_OWING: usize = 100_000;

/// The wait that [`OnOutage::DenyAll`] asks for.
const TRY_AGAIN: Duration = Duration::from_secs(1);

/// What a limiter does while Redis does not answer. Its decisions then report
/// [`is_fallback`](Decision::is_fallback).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum OnOutage {
    /// Each instance goes on by itself from the usage that it last saw, within this memory budget,
    /// and writes back what it admitted once Redis answers. The default.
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
    Limit(Box<Local>),
    AdmitAll,
    DenyAll,
}

pub(crate) struct Local {
    limiter: Limiter<u128, AnyAlgorithm, CallerTime>,
    timeline: StoreTime,
    /// Its lock also keeps the limiter's times in order.
    debts: Mutex<Debts>,
    /// A hint that there are some, which spares other checks the lock.
    has_debts: AtomicBool,
}

#[derive(Default)]
struct Debts {
    by_key: HashMap<Id, Owed>,
    is_being_written: bool,
}

/// What this instance admitted for a key that Redis has not counted.
#[derive(Clone, Copy)]
pub(crate) struct Owed {
    pub(crate) permits: u64,
    pub(crate) quota: AnyAlgorithm,
}

/// The right to settle an admission that was made without Redis.
pub(crate) struct LocalReceipt {
    receipt: ratecore::Receipt,
    quota: AnyAlgorithm,
}

impl Fallback {
    pub(crate) fn new(on_outage: OnOutage, quota: AnyAlgorithm, timeline: StoreTime) -> Self {
        match on_outage {
            OnOutage::Limit(options) => {
                let limiter = Limiter::with_options(quota, CallerTime, options);
                let (debts, has_debts) = Default::default();
                Self::Limit(Box::new(Local { limiter, timeline, debts, has_debts }))
            }
            OnOutage::AdmitAll => Self::AdmitAll,
            OnOutage::DenyAll => Self::DenyAll,
        }
    }

    fn local(&self) -> Option<&Local> {
        if let Self::Limit(local) = self { Some(local) } else { None }
    }

    /// Decides a check, a peek or a charge.
    pub(crate) fn decide(
        &self,
        id: Id,
        rules: KeyRules,
        verb: &Verb,
        last_seen: Option<&Known>,
    ) -> (Decision, Option<LocalReceipt>) {
        let spent = Decision::new(rules.quota.limit(), 0, Duration::ZERO);
        let (decision, receipt) = match (self, verb) {
            (Self::Limit(local), _) => local.decide(id, rules, verb, last_seen),
            (Self::AdmitAll, _) => (Decision::unlimited(), None),
            (Self::DenyAll, Verb::Check(1..) | Verb::Peek(1..)) => {
                (spent.denied(Some(TRY_AGAIN)), None)
            }
            (Self::DenyAll, _) => (spent, None),
        };
        (decision.with_fallback(true), receipt)
    }

    /// Corrects an admission of `estimate` to `cost`, and says how many permits came back.
    pub(crate) fn settle(
        &self,
        id: Id,
        LocalReceipt { receipt, quota }: LocalReceipt,
        (estimate, cost): (u64, u64),
    ) -> u64 {
        let Some(local) = self.local() else { return 0 };
        let mut debts = local.debts.lock();
        let returned = local.limiter.settle_at(receipt, cost, local.now());
        if let Some(owed) = debts.by_key.get_mut(&id) {
            owed.permits = owed.permits.saturating_sub(returned);
        }
        local.owe(&mut debts, id, Owed { permits: cost.saturating_sub(estimate), quota });
        returned
    }

    pub(crate) fn set_memory_budget(&self, bytes: usize) -> Result<(), BudgetTooSmall> {
        self.local().map_or(Ok(()), |local| local.limiter.set_memory_budget(bytes))
    }

    pub(crate) fn reset(&self, id: Id) {
        if let Some(local) = self.local() {
            local.debts.lock().by_key.remove(&id);
            local.limiter.reset(&id.0);
        }
    }

    pub(crate) fn owe(&self, id: Id, owed: Owed) {
        self.local().inspect(|local| local.owe(&mut local.debts.lock(), id, owed));
    }

    /// What must be written back for a key: what was admitted, as far as it has not come back.
    pub(crate) fn take_owed(&self, id: Id) -> Option<Owed> {
        let local = self.local().filter(|local| local.has_debts.load(Relaxed))?;
        let mut debts = local.debts.lock();
        let Owed { permits, quota } = debts.by_key.remove(&id)?;
        let standing = local.limiter.under(&quota).check_n_at(&id.0, 0, local.now());
        let permits = permits.min(standing.limit() - standing.remaining());
        (permits != 0).then_some(Owed { permits, quota })
    }

    /// Says whether the caller is now the one that writes debts back.
    pub(crate) fn start_writing_back(&self) -> bool {
        self.local().is_some_and(|local| {
            let mut debts = local.debts.lock();
            let starts = !debts.by_key.is_empty() && !debts.is_being_written;
            debts.is_being_written |= starts;
            starts
        })
    }

    /// Up to `most` keys for which something is owed. With none, the caller stops writing back.
    pub(crate) fn owing(&self, most: usize) -> Option<Vec<Id>> {
        let local = self.local()?;
        let mut debts = local.debts.lock();
        if debts.by_key.is_empty() {
            *debts = Debts::default();
            local.has_debts.store(false, Relaxed);
            return None;
        }
        // Starting anywhere keeps one key that cannot be written from holding up the rest.
        let start = fastrand::usize(..debts.by_key.len().saturating_sub(most) + 1);
        Some(debts.by_key.keys().skip(start).take(most).copied().collect())
    }
}

impl Local {
    fn now(&self) -> Duration {
        Duration::from_nanos(self.timeline.now())
    }

    fn owe(&self, debts: &mut Debts, id: Id, owed: Owed) {
        let before = debts.by_key.get(&id).map(|owed| owed.permits);
        if owed.permits != 0 && (before.is_some() || debts.by_key.len() < MAX_OWING) {
            let permits = owed.permits.saturating_add(before.unwrap_or(0));
            debts.by_key.insert(id, Owed { permits, ..owed });
            self.has_debts.store(true, Relaxed);
        }
    }

    /// It goes on from what was last seen of the key: its override, any denial, and its usage.
    fn decide(
        &self,
        id: Id,
        rules: KeyRules,
        verb: &Verb,
        last_seen: Option<&Known>,
    ) -> (Decision, Option<LocalReceipt>) {
        let (mut debts, now) = (self.debts.lock(), self.now());
        let offset = last_seen.map(|known| known.offset).unwrap_or_default();
        let (rules, at) = (rules.shifted(offset), offset.shift(now.as_nanos() as u64));
        let mut stored =
            last_seen.map_or_else(|| Stored::absent(*rules.usual(at)), |it| it.stored.clone());
        rules.meet(&mut stored, verb, at);
        let (account, quota) = (&stored.account, stored.account.usage.quota);
        let (Verb::Check(cost) | Verb::Peek(cost) | Verb::Charge { cost, .. }) = *verb else {
            return (Decision::unlimited(), None);
        };
        let as_seen = rules.decide(account, at, if verb.is_question() { cost } else { 0 });
        let is_unlimited =
            rules.terms(account.terms, at).treatment_at(at) == Some(Override::Unlimited);
        if !as_seen.is_allowed() || is_unlimited {
            return (as_seen, None);
        }

        let limiter = self.limiter.under(&quota);
        if last_seen.is_some_and(|known| !known.has_seeded.swap(true, Relaxed)) {
            let owed = debts.by_key.get(&id).map_or(0, |owed| owed.permits);
            self.limiter.reset(&id.0);
            let in_use = account.usage.in_use(at).saturating_add(owed);
            let _ = limiter.charge_at(&id.0, in_use.min(quota.limit()), now);
        }
        let (decision, receipt) = match verb {
            Verb::Check(_) => limiter.request_at(&id.0, cost, now).check_refundable(),
            Verb::Peek(_) => return (limiter.request_at(&id.0, cost, now).peek(), None),
            _ => (limiter.charge_at(&id.0, cost, now), None),
        };
        if decision.is_allowed() {
            self.owe(&mut debts, id, Owed { permits: cost, quota });
        }
        (decision, receipt.map(|receipt| LocalReceipt { receipt, quota }))
    }
}

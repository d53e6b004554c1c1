//! Checks of a key that has a record, or whose shard has left the limiter's first quota.
//!
//! These take no lock either. Everything is loaded first, and believed only once the slot has
//! turned out not to have changed meanwhile.

use ratecore_algorithms::{History, Refunds, Shape, Terms};

use super::{Call, Care, Table};
use crate::clock::Time;
use crate::request::Prepared;
use crate::state::{Answer, Ask, FROZEN, Retry, Seen};
use crate::store::{Record, Slot};
use crate::{Algorithm, Decision, Nanos, Override};

/// A key's state, with the quota that it is counted in.
pub(super) struct Found<'a, A> {
    pub(super) seen: Seen<'a>,
    pub(super) quota: A,
    pub(super) record: Option<Record<'a>>,
    /// Whether that quota is the one that applies when no override does.
    is_usual: bool,
}

impl<A> Found<'_, A> {
    #[inline(always)]
    fn terms(&self) -> Terms {
        self.record.map(|record| record.terms).unwrap_or_default()
    }

    #[inline(always)]
    pub(super) fn refunds(&self) -> Refunds {
        self.record.map(|record| record.refunds).unwrap_or_default()
    }

    #[inline(always)]
    pub(super) fn is_queued(&self) -> bool {
        self.record.is_some_and(|record| record.is_queued())
    }

    /// Whether the state is counted in the quota that is in force at `now`.
    #[inline(always)]
    fn is_in_force(&self, now: Nanos) -> bool {
        let terms = self.terms();
        if terms.has_own_quota() { now < terms.until } else { self.is_usual }
    }
}

impl<A: Algorithm> Table<A> {
    #[inline(always)]
    pub(super) fn find<'a>(
        &'a self,
        slot: Slot<'a>,
        plan: Option<&A>,
    ) -> Result<Found<'a, A>, Retry> {
        let Some(node) = slot.record() else {
            let quota = match slot.quota() {
                Some(node) => self.store.quota_in::<A>(node).ok_or(Retry::Frozen)?,
                None => self.first,
            };
            if !slot.is_current() || slot.seen.word == FROZEN {
                return Err(Retry::Frozen);
            }
            let is_usual = plan.is_none_or(|plan| plan.id() == quota.id());
            return Ok(Found { seen: slot.seen, quota, record: None, is_usual });
        };
        let record = self.store.record(node).ok_or(Retry::Frozen)?;
        let quota: A = match plan {
            // The caller's own copy spares loading the shared one.
            Some(plan) if self.store.quota_id_in(record.quota) == Some(plan.id()) => *plan,
            _ => self.store.quota_in(record.quota).ok_or(Retry::Frozen)?,
        };
        let is_usual = quota.id() == plan.map_or_else(|| slot.quota_id(), A::id);
        if !record.is_current(slot) || record.seen.word == FROZEN {
            return Err(Retry::Frozen);
        }
        Ok(Found { seen: record.seen, quota, record: Some(record), is_usual })
    }

    #[inline(always)]
    pub(super) fn attempt_found(
        &self,
        slot: Slot<'_>,
        call: Call<'_, A, impl Time>,
        care: Care,
    ) -> Result<Answer, Retry> {
        Ok(self.attempt_found_apart(Slot { ..slot }, Call { ..call }, care)?.copied())
    }

    #[inline(never)]
    fn attempt_found_apart<T: Time>(
        &self,
        slot: Slot<'_>,
        Call { ask, plan, time }: Call<'_, A, T>,
        care: Care,
    ) -> Result<Answer, Retry> {
        let found = self.find(slot, plan)?;
        let (terms, now) = (found.terms(), self.read_clock(time, care)?);
        if !found.is_in_force(now) || found.is_queued() && ask.yields_to_queue() {
            return Err(Retry::Account);
        }
        if now < terms.opens_at() || terms.treatment == Some(Override::Unlimited) {
            let mut is_whole = true;
            let decision = terms.decide(now, ask.cost, |at| {
                let later = self.consult(&found, ask.cost, at);
                is_whole = later.is_ok();
                later.unwrap_or_else(|_| Decision::unlimited())
            });
            match decision {
                Some(_) if !is_whole => return Err(Retry::Raced),
                Some(decision) if terms.ends_before_retry(&decision, now) => {
                    return Err(Retry::Account);
                }
                Some(decision) => return Ok(decision.into()),
                None => {}
            }
        }
        let reading = (now, T::CAN_LAG && !care.is_ordered);
        let decision = self.attempt_at(found.seen, &found.quota, ask, reading)?;
        match terms.ends_before_retry(&decision, now) {
            true => Err(Retry::Account),
            false => Ok(Answer::new(decision, &found.quota, &found.refunds(), ask)),
        }
    }

    /// What the key's usage alone would say at a later time.
    #[inline(always)]
    fn consult(&self, found: &Found<'_, A>, cost: u64, at: Nanos) -> Result<Decision, Retry> {
        let Found { seen, quota, .. } = found;
        if quota.shape() == Shape::Word || seen.word <= quota.idle_ceiling(at) {
            // An idle state has no lots that count, so a log need not be frozen to be read.
            return Ok(quota.consult(seen.word, &History::new([]), at, cost).decision);
        }
        self.attempt_at(*seen, quota, Ask::peek(cost), (at, false))
    }

    #[inline(never)]
    pub(super) fn prepare_found<'a>(
        &'a self,
        slot: Slot<'a>,
        cost: u64,
        plan: Option<&A>,
        now: Nanos,
    ) -> Option<Prepared<'a>> {
        let found = self.find(slot, plan).ok()?;
        let terms = found.terms();
        let is_counted = now >= terms.opens_at() && terms.treatment != Some(Override::Unlimited);
        let is_simple = is_counted && found.is_in_force(now) && !found.is_queued();
        is_simple.then(|| Prepared::new(found.seen, &found.quota, &found.refunds(), cost, now))?
    }
}

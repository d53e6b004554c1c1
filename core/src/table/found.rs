//! Checks of a key that has a record, or whose shard has left the limiter's first quota.
//!
//! These take no lock either. Everything is loaded first, and believed only once the slot has
//! turned out not to have changed meanwhile.

use ratecore_algorithms::{History, Refunds, Shape, Terms};

use super::{Care, Table, rarely};
use crate::clock::{Time, Wall};
use crate::state::{Answer, Ask, FROZEN, Retry, Seen, Side};
use crate::store::{Head, Node, Record, Slot};
use crate::sync::AtomicU64;
use crate::{Algorithm, Decision, Nanos, Override};

/// A key's state, with the quota that it is counted in.
pub(super) struct Found<'a, 'q, A> {
    pub(super) seen: Seen<'a>,
    pub(super) quota: &'q A,
    pub(super) record: Option<Record<'a>>,
    /// The default, unless they were asked for.
    pub(super) refunds: Refunds,
    /// That quota is in force before this time.
    in_force_until: Nanos,
}

impl<A> Found<'_, '_, A> {
    #[inline(always)]
    fn terms(&self) -> Terms {
        self.record.map(|record| record.terms()).unwrap_or_default()
    }

    #[inline(always)]
    pub(super) fn is_queued(&self) -> bool {
        self.record.is_some_and(|record| record.is_queued())
    }

    /// Whether the state and its quota alone decide at `now`.
    #[inline(always)]
    pub(super) fn is_simple(&self, now: Nanos) -> bool {
        now < self.in_force_until && self.record.is_none_or(|record| record.is_simple())
    }
}

impl<A: Algorithm> Found<'_, '_, A> {
    /// What the key's usage alone would say at a later time, if its word is enough to tell.
    #[inline(always)]
    fn consult_word(&self, cost: u64, at: Nanos, wall: &Wall) -> Option<Decision> {
        let (Self { seen, quota, .. }, at) = (self, wall.time_for(self.quota, at));
        // An idle state has no lots that count, so a log need not be frozen to be read.
        (quota.shape() == Shape::Word || seen.word <= quota.idle_ceiling(at))
            .then(|| quota.consult(seen.word, &History::new([]), at, cost).decision)
    }

    /// The decision for a key that is blocked at `now`, if it needs nothing but the key's word.
    #[inline(always)]
    fn while_blocked(&self, now: Nanos, cost: u64, wall: &Wall) -> Option<Decision> {
        let until = self.record?.blocked_until()?;
        let terms = Terms { treatment: Some(Override::Blocked), until, paused_until: 0 };
        let later = self.consult_word(cost, until, wall)?;
        terms.decide(now, cost, |_| later)
    }
}

impl<A: Algorithm> Table<A> {
    /// A quota that is neither at hand nor pinned is copied to `spare`. Without one, that is
    /// [`Retry::Account`].
    #[inline(always)]
    pub(super) fn find<'a, 'q>(
        &'a self,
        slot: Slot<'a>,
        plan: Option<&'q A>,
        wants_refunds: bool,
        spare: Option<&'q mut Option<A>>,
    ) -> Result<Found<'a, 'q, A>, Retry>
    where
        'a: 'q,
    {
        let for_ever = |is_usual| if is_usual { Nanos::MAX } else { 0 };
        let Some(node) = slot.record() else {
            let quota = match slot.quota() {
                Some(node) => self.shared_quota(node, spare)?,
                None => &self.first,
            };
            if !slot.is_current() || slot.seen.word == FROZEN {
                return Err(Retry::Frozen);
            }
            let in_force_until = for_ever(plan.is_none_or(|plan| plan.id() == quota.id()));
            let refunds = Refunds::default();
            return Ok(Found { seen: slot.seen, quota, record: None, refunds, in_force_until });
        };
        let record = self.store.record(node).ok_or(Retry::Frozen)?;
        let (quota, in_force_until) = if let Some(until) = record.own_quota_until() {
            (self.shared_quota(record.quota, spare)?, until)
        } else {
            let id = record.quota_id().or_else(|| self.store.quota_id_in(record.quota));
            let id = id.ok_or(Retry::Frozen)?;
            let at_hand = plan.unwrap_or(&self.first);
            let quota =
                if id == at_hand.id() { at_hand } else { self.shared_quota(record.quota, spare)? };
            (quota, for_ever(id == plan.map_or_else(|| slot.quota_id(), A::id)))
        };
        let refunds = if wants_refunds { record.load_refunds() } else { Refunds::default() };
        if !record.is_current(slot) || record.seen.word == FROZEN {
            return Err(Retry::Frozen);
        }
        Ok(Found { seen: record.seen, quota, record: Some(record), refunds, in_force_until })
    }

    #[inline(always)]
    fn shared_quota<'q>(
        &'q self,
        node: Node,
        spare: Option<&'q mut Option<A>>,
    ) -> Result<&'q A, Retry> {
        if let Some(quota) = self.pinned.get(node) {
            return Ok(quota);
        }
        let spare = spare.ok_or(Retry::Account)?;
        Ok(spare.insert(self.store.quota_in(node).ok_or(Retry::Frozen)?))
    }

    /// One try at any key that has a slot.
    #[inline(always)]
    pub(super) fn attempt_found<T: Time>(
        &self,
        slot: Slot<'_>,
        ask: Ask,
        plan: Option<&A>,
        time: T,
        care: Care,
    ) -> Result<Answer, Retry> {
        if let Ok(found) = self.find(slot, plan, ask.wants_admission(), None) {
            let now = self.read_clock(time, care)?;
            if now >= found.in_force_until {
                return Err(Retry::Account);
            }
            if found.record.is_none_or(|record| record.is_simple()) {
                let reading = (now, T::CAN_LAG && !care.is_ordered);
                let decision = self.attempt(found.seen, found.quota, ask, reading)?;
                if decision.is_allowed() || found.in_force_until == Nanos::MAX {
                    return Ok(Answer::new(decision, found.quota, &found.refunds, ask));
                }
            } else if let Some(decision) = found.while_blocked(now, ask.cost, &self.store.wall) {
                return Ok(decision.into());
            }
        }
        rarely();
        let Slot { head, seen: Seen { cell, mask, word, side } } = slot;
        Ok(self
            .attempt_by_terms((head, cell), (mask, word), side, ask, (plan, time), care)?
            .copied())
    }

    /// The same where the key's terms or waiters may have a say, or its quota is not pinned.
    /// It takes the slot in pairs, which travel in registers.
    #[inline(never)]
    fn attempt_by_terms<T: Time>(
        &self,
        (head, cell): (&Head, &AtomicU64),
        (mask, word): (u64, u64),
        side: Side<'_>,
        ask: Ask,
        (plan, time): (Option<&A>, T),
        care: Care,
    ) -> Result<Answer, Retry> {
        let slot = Slot { head, seen: Seen { cell, mask, word, side } };
        let mut spare = None;
        let found = self.find(slot, plan, ask.wants_admission(), Some(&mut spare))?;
        let now = self.read_clock(time, care)?;
        let reading = (now, T::CAN_LAG && !care.is_ordered);
        // If this is read from a record that has since gone, the attempt fails anyway.
        let catch_up_at = found.record.map_or(Nanos::MAX, |record| record.catch_up_at());
        if now >= found.in_force_until.min(catch_up_at)
            || found.is_queued() && ask.yields_to_queue()
        {
            return Err(Retry::Account);
        }
        let (terms, mut is_whole) = (found.terms(), true);
        let by_terms = terms.decide(now, ask.cost, |at| {
            let later = self.consult(&found, ask.cost, at);
            is_whole = later.is_ok();
            later.unwrap_or(Decision::unlimited())
        });
        let answer = match by_terms {
            Some(_) if !is_whole => return Err(Retry::Raced),
            Some(decision) => decision.into(),
            None => {
                let (Seen { cell, mask, word, side }, quota) = (found.seen, found.quota);
                let decision = match found.record.as_ref().and_then(Record::uncounted) {
                    None => self.attempt(found.seen, quota, ask, reading),
                    count => self.attempt_frozen(
                        (cell, mask),
                        (word, quota),
                        (side, count),
                        ask,
                        reading,
                    ),
                }?;
                Answer::new(decision, quota, &found.refunds, ask)
            }
        };
        if terms.ends_before_retry(&answer.decision, now) {
            Err(Retry::Account)
        } else {
            Ok(answer)
        }
    }

    /// What the key's usage alone would say at a later time.
    #[inline(always)]
    fn consult(&self, found: &Found<'_, '_, A>, cost: u64, at: Nanos) -> Result<Decision, Retry> {
        match found.consult_word(cost, at, &self.store.wall) {
            Some(decision) => Ok(decision),
            None => self.attempt(found.seen, found.quota, Ask::peek(cost), (at, false)),
        }
    }
}

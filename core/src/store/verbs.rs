//! The verbs that work on a key's whole account.

use core::time::Duration;

use ratecore_algorithms::Admission;

use super::accounts::{Entry, IfAbsent};
use super::{Hashed, NoRoom, Now, Store};
use crate::clock::end_of;
use crate::queue::{Queue, behind_waiters};
use crate::state::{Answer, Ask};
use crate::{Algorithm, AnyAlgorithm, Decision, Inspection, Override};

/// What a key is told to wait if there is no memory to move it to the quota that now applies.
const RETRY_WITHOUT_ROOM: Duration = Duration::from_secs(1);

/// Some of an admission's permits, to be returned.
#[derive(Clone, Copy)]
pub(crate) struct PartToRefund<'a> {
    pub(crate) admission: &'a Admission,
    pub(crate) permits: u64,
    /// [`Store::voidings`] before the admission.
    pub(crate) voidings: u64,
}

impl Store {
    /// Ask this after loading the key's state, so that a state that follows a voiding is not missed.
    #[inline(always)]
    pub(crate) fn has_voided(&self, to_refund: PartToRefund<'_>, quota: &impl Algorithm) -> bool {
        // A receipt for permits in flight is never void, since only it can return them.
        to_refund.voidings != self.voidings() && quota.refills()
    }

    /// Decides for a key that has a slot. Returns `None` if it has lost that meanwhile.
    pub(crate) fn decide_by_account(
        &self,
        key: Hashed<'_>,
        plan: Option<&AnyAlgorithm>,
        ask: Ask,
        now: Now<'_>,
    ) -> Option<Answer> {
        let (mut answer, mut wakes_head) = (None, false);
        let stored = self.update(key, IfAbsent::Skip, now, &mut |entry| {
            let Entry { account, is_queued, quota, now } = entry;
            let usual = plan.unwrap_or(quota);
            let has_changed = account.meet(usual, *now);
            let mut decision = account.decide(usual, *now, ask.cost);
            if *is_queued && ask.yields_to_queue() {
                let ahead = ask.ahead_in(|| self.queues.with(key.words, |queue| queue.permits()));
                decision = behind_waiters(account, decision, (ahead, ask.cost), *now);
                // Waking the head would have it move the key back, if its own plan differs.
                wakes_head = has_changed && plan.is_none();
            }
            let spent = ask.spends(&decision).then(|| account.spend(&decision, *now, ask.cost));
            answer = Some(Answer { decision, admission: spent.flatten() });
            has_changed || spent.flatten().is_some()
        });
        if wakes_head {
            self.queues.wake(key.words);
        }
        if stored.is_err() && self.look(key).is_none() {
            return None;
        }
        answer.map(|answer| match stored {
            Ok(()) => answer,
            Err(_) if ask.cost == 0 || !answer.decision.is_allowed() => answer.decision.into(),
            Err(_) => {
                let unspent = Decision::new(answer.decision.limit(), 0, RETRY_WITHOUT_ROOM);
                let denial = unspent.denied(Some(RETRY_WITHOUT_ROOM)).with_overflow(true);
                self.count_overflow(denial, ask).into()
            }
        })
    }

    pub(crate) fn refund_by_account(
        &self,
        key: Hashed<'_>,
        plan: Option<&AnyAlgorithm>,
        to_refund: PartToRefund<'_>,
        now: Now<'_>,
    ) -> u64 {
        let mut returned = 0;
        let stored =
            self.change(key, IfAbsent::Skip, now, |Entry { account, quota, now, .. }| {
                let usual = plan.unwrap_or(quota);
                let has_ended = account.terms.has_own_quota() && account.meet(usual, *now);
                let is_void = self.has_voided(to_refund, &account.usage.quota);
                returned = if is_void {
                    0
                } else {
                    account.refund(to_refund.admission, to_refund.permits, *now)
                };
                has_ended || returned != 0
            });
        stored.map_or(0, |()| returned)
    }

    /// Spends `cost` whether or not the key has it, and gives the key's standing afterwards. Unless
    /// the key `arrives` with this call, a busy key stays under the plan that it was last met under.
    pub(crate) fn charge(
        &self,
        key: Hashed<'_>,
        (plan, arrives): (Option<&AnyAlgorithm>, bool),
        cost: u64,
        now: Now<'_>,
    ) -> Decision {
        let (mut standing, mut in_force) = (Decision::unlimited(), None);
        let stored = self.update(key, IfAbsent::Add(plan), now, &mut |entry| {
            let Entry { account, quota, now, .. } = entry;
            let usual = plan.unwrap_or(quota);
            let has_changed = match arrives {
                true => account.meet(usual, *now),
                false => account.meet_again(usual, *now),
            };
            account.charge(*now, cost);
            (standing, in_force) = (account.consult(*now, 0), Some(account.usage.quota));
            has_changed || cost != 0
        });
        match in_force.filter(|_| stored.is_err()) {
            None => standing,
            Some(quota) => {
                self.charge_without_room(key, &quota, cost, now);
                self.count_overflow(standing.with_overflow(true), Ask::check(cost))
            }
        }
    }

    /// Takes what a known key has left, which needs no memory, or else charges the key's cell.
    fn charge_without_room(&self, key: Hashed<'_>, quota: &AnyAlgorithm, cost: u64, now: Now<'_>) {
        let mut is_known = false;
        let stored =
            self.update(key, IfAbsent::Skip, now, &mut |Entry { account, now, .. }| {
                account.usage.spend_up_to(*now, cost);
                is_known = true;
                true
            });
        if stored.is_err() || !is_known {
            self.charge_cell(key, quota, cost.min(quota.limit()), now());
        }
    }

    /// `None` if the key has no slot.
    pub(crate) fn inspect(&self, key: Hashed<'_>, now: Now<'_>) -> Option<Inspection> {
        let mut found = None;
        let _ = self.update(key, IfAbsent::Skip, now, &mut |entry| {
            entry.account.meet_again(&entry.quota, entry.now);
            found = Some(entry.account.inspect(entry.now));
            false
        });
        found
    }

    pub(crate) fn reset(&self, key: Hashed<'_>) {
        // A reset needs no clock reading: it clears the usage whether or not an override has ended.
        let _ = self.change(key, IfAbsent::Skip, &|| 0, |entry| {
            entry.account.reset();
            true
        });
    }

    pub(crate) fn pause(
        &self,
        key: Hashed<'_>,
        duration: Duration,
        now: Now<'_>,
    ) -> Result<(), NoRoom> {
        self.change(key, IfAbsent::Add(None), now, |Entry { account, now, .. }| {
            let (before, until) = (account.terms, end_of(Some(duration), *now));
            account.pause(until);
            until > *now && account.terms != before
        })
    }

    pub(crate) fn set_override(
        &self,
        key: Hashed<'_>,
        treatment: Override<AnyAlgorithm>,
        duration: Option<Duration>,
        now: Now<'_>,
    ) -> Result<(), NoRoom> {
        self.change(key, IfAbsent::Add(None), now, |Entry { account, quota, now, .. }| {
            self.note_time(*now);
            let before = (account.terms, account.usage.quota.id());
            account.set_override(treatment, quota, (*now, end_of(duration, *now)));
            (account.terms, account.usage.quota.id()) != before
        })
    }

    pub(crate) fn remove_override(&self, key: Hashed<'_>, now: Now<'_>) -> bool {
        let mut was_in_force = false;
        let stored =
            self.change(key, IfAbsent::Skip, now, |Entry { account, quota, now, .. }| {
                was_in_force = account.remove_override(quota, *now);
                was_in_force
            });
        if stored.is_err() {
            // Ending the override in place needs no memory. Its usage carries over at the key's
            // next call.
            let _ = self.change(key, IfAbsent::Skip, now, |Entry { account, now, .. }| {
                account.terms.until = account.terms.until.min(*now);
                true
            });
        }
        was_in_force
    }

    /// Makes checks of `key` give way to its queue, or stops that if the queue is empty.
    pub(crate) fn mark_queue(&self, key: Hashed<'_>, plan: Option<&AnyAlgorithm>, now: Now<'_>) {
        // Without room for the mark, waiters still keep their order and their timers.
        let _ = self.update(key, IfAbsent::Add(plan), now, &mut |entry| {
            let is_queued = !self.queues.with(key.words, |queue| Queue::is_empty(queue));
            core::mem::replace(&mut entry.is_queued, is_queued) != is_queued
        });
    }

    /// [`update`](Self::update) with a verb that may let the key's first waiter pass sooner, or
    /// tell it that it cannot pass in time.
    fn change(
        &self,
        key: Hashed<'_>,
        if_absent: IfAbsent<'_>,
        now: Now<'_>,
        mut verb: impl FnMut(&mut Entry) -> bool,
    ) -> Result<(), NoRoom> {
        let mut is_queued = false;
        let stored = self.update(key, if_absent, now, &mut |entry| {
            is_queued = entry.is_queued;
            verb(entry)
        });
        if is_queued {
            self.queues.wake(key.words);
        }
        stored
    }
}

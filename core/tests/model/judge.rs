//! Does each verb to a limiter and to a map of accounts, which judge every answer.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use ratecore::{Decision, Outcome, Override, Receipt};

use crate::account::{Account, Spent};
use crate::algorithm::is_same;
use crate::reference::{Quota, Time};
use crate::subject::{Call, Change, Subject};

/// A limiter may merge more usages than this that a key has set aside, at the key's expense.
const MAX_SET_ASIDE: usize = 8;

pub(crate) struct Judge {
    pub(crate) subject: Box<dyn Subject>,
    pub(crate) accounts: BTreeMap<usize, Account>,
    /// On a small budget, or once time has gone back, the promise is only "never more".
    pub(crate) is_exact: bool,
    /// The last call that was told to wait, at the time when it is due.
    pub(crate) waiting: Option<Call>,
    has_room: bool,
    quota: Quota,
    /// What calls come with.
    plan: Option<Quota>,
}

/// A receipt, and what the accounts know of it.
pub(crate) struct Claim {
    receipt: Receipt,
    pub(crate) call: Call,
    plan: Option<Quota>,
    spent: Option<Spent>,
}

impl Judge {
    pub(crate) fn new(subject: Box<dyn Subject>, quota: Quota, has_room: bool) -> Self {
        let (accounts, is_exact) = (BTreeMap::new(), has_room);
        Self { subject, accounts, is_exact, has_room, waiting: None, quota, plan: None }
    }

    /// The account as it stands at `now`, before a call takes it to any other plan.
    pub(crate) fn preview(&self, key: usize, now: Time) -> Account {
        let mut account = self.accounts.get(&key).cloned().unwrap_or(Account::new(self.usual()));
        account.expire(self.usual(), self.plan.is_some(), now);
        account
    }

    /// The account as a call will find it at `now`.
    pub(crate) fn preview_call(&self, key: usize, now: Time) -> Account {
        let mut account = self.preview(key, now);
        account.follow(self.usual(), now);
        account
    }

    /// Whether a call would take the key to another plan.
    pub(crate) fn would_move(&self, key: usize) -> bool {
        let moves = |it: &Account| !it.has_own_quota() && !is_same(it.quota(), self.usual());
        self.accounts.get(&key).is_some_and(moves)
    }

    pub(crate) fn set_plan(&mut self, plan: Option<Quota>) {
        if self.subject.set_plan(plan) {
            self.plan = plan;
        }
    }

    pub(crate) fn check(&mut self, call: Call) {
        self.assess(call, &self.subject.check(call));
    }

    pub(crate) fn peek(&mut self, call: Call) -> Decision {
        let (before, keys) = (self.meet(call.key, call.at).clone(), self.subject.keys());
        let decision = self.subject.peek(call);
        self.assess(call, &decision);
        self.accounts.insert(call.key, before);
        assert!(self.subject.keys() <= keys, "a peek made a key");
        decision
    }

    pub(crate) fn check_batch(&mut self, calls: &[Call]) {
        let decisions = self.subject.check_batch(calls);
        assert_eq!(decisions.len(), calls.len());
        for (&call, decision) in calls.iter().zip(&decisions) {
            self.assess(call, decision);
        }
    }

    pub(crate) fn check_refundable(&mut self, call: Call) -> Option<Claim> {
        let (decision, receipt) = self.subject.check_refundable(call);
        assert_eq!(receipt.is_some(), decision.is_allowed());
        let spent = self.assess(call, &decision);
        Some(Claim { receipt: receipt?, call, plan: self.plan, spent })
    }

    /// Each call stands for the sum of its key's costs so far.
    pub(crate) fn check_all(&mut self, calls: &[Call]) -> Vec<Claim> {
        let sum = |index: usize| {
            let mut same_key = calls[..=index].iter().filter(|call| call.key == calls[index].key);
            same_key.try_fold(0_u64, |sum, call| sum.checked_add(call.cost))
        };
        let Some(sums) = (0..calls.len()).map(sum).collect::<Option<Vec<_>>>() else {
            return Vec::new();
        };
        let summed = calls.iter().zip(&sums).map(|(&call, &cost)| Call { cost, ..call });
        let alone: Vec<_> = summed.map(|call| self.peek(call)).collect();
        let has_repeats = calls.iter().zip(sums).any(|(call, sum)| call.cost != sum);

        let (outcome, receipts) = self.subject.check_all(calls);
        let is_allowed = outcome.decision.is_allowed();
        assert!(receipts.iter().all(|receipt| receipt.is_some() == is_allowed));
        if self.is_exact {
            assert_binds(&outcome, &alone, has_repeats);
        }
        let mut claims = Vec::new();
        for (&call, receipt) in calls.iter().zip(receipts) {
            let (plan, account) = (self.plan, self.meet(call.key, call.at));
            let Some(receipt) = receipt else {
                // What had been charged was refunded.
                account.refunds += u32::from(has_repeats);
                continue;
            };
            claims.push(Claim { receipt, call, plan, spent: account.admit(call.at, call.cost) });
        }
        claims
    }

    pub(crate) fn charge(&mut self, call @ Call { key, cost, at }: Call) {
        let account = self.meet(key, at);
        let cost = if account.can_bear(at, cost) { cost } else { 0 };
        self.record_charge(key, cost, at);
        self.assess(Call { cost: 0, ..call }, &self.subject.charge(Call { cost, ..call }));
    }

    pub(crate) fn settle(&mut self, claim: Claim, cost: u64, now: Time) {
        let plan = self.plan;
        self.set_plan(claim.plan);
        match claim.call.cost.checked_sub(cost) {
            Some(permits) => self.settle_lower(claim, permits, now),
            None => self.settle_higher(claim, cost, now),
        }
        self.set_plan(plan);
    }

    fn settle_lower(&mut self, Claim { receipt, call, spent, .. }: Claim, permits: u64, now: Time) {
        let returned = self.subject.settle(call.key, receipt, call.cost - permits, now);
        let Some(spent) = spent.filter(|_| permits != 0) else { return assert_eq!(returned, 0) };
        let (is_exact, account) = (self.is_exact, self.account(call.key, now));
        let due = account.due(&spent, permits, now);
        let is_right = if is_exact { due.contains(&returned) } else { returned <= permits };
        assert!(is_right, "{call:?} got {returned} back at {now}, not {due:?}");
        if returned != 0 && due != (0..=0) {
            account.refund(&spent, (permits, returned), now);
        }
    }

    /// An idle key goes back to the receipt's plan, and a busy one stays where it is.
    fn settle_higher(&mut self, Claim { receipt, call, .. }: Claim, cost: u64, now: Time) {
        let (key, extra) = (call.key, cost - call.cost);
        let account = self.preview(key, now);
        if account.most.is_idle(now) && !account.least.is_idle(now) || !self.is_exact {
            // A check decides it.
            self.check(Call { key, cost: 0, at: now });
        }
        let is_idle = self.preview(key, now).least.is_idle(now);
        let account = if is_idle { self.preview_call(key, now) } else { self.preview(key, now) };
        if account.can_bear(now, extra) {
            assert_eq!(self.subject.settle(key, receipt, cost, now), 0);
            self.accounts.insert(key, account);
            self.record_charge(key, extra, now);
        }
    }

    /// Without memory for a debt, a key may lose no more than it has left.
    fn record_charge(&mut self, key: usize, cost: u64, now: Time) {
        let (has_room, account) = (self.has_room, self.stored(key));
        let left = account.least.model.available(now);
        account.charge(now, if has_room { cost } else { cost.min(left) });
    }

    /// A reset is not told the time, so it ends no override.
    pub(crate) fn reset(&mut self, key: usize) {
        self.subject.reset(key);
        self.stored(key).reset();
    }

    pub(crate) fn pause(&mut self, key: usize, lasts: Time, now: Time) {
        if self.is_made(Some(self.subject.pause(key, lasts, now))) {
            let account = self.stored(key);
            account.paused_until = account.paused_until.max(now + lasts);
            account.is_plain = false;
        }
    }

    /// Keys that are counted in the old quota follow at once, whatever plan brought them there.
    pub(crate) fn set_quota(&mut self, quota: Quota, now: Time) {
        if self.is_made(self.subject.set_quota(quota, now)) && !is_same(quota, self.quota) {
            for account in self.accounts.values_mut() {
                account.may_miss_changes |= !self.has_room && !account.is_plain;
                account.expire(self.quota, false, now);
                if is_same(account.quota(), self.quota) {
                    account.follow(quota, now);
                    if !self.has_room {
                        // With no room to set it aside, usage is kept only for the whole shard.
                        account.most.set_aside.clear();
                    }
                }
            }
            self.quota = quota;
        }
    }

    /// These two come with no plan, so an override that they end goes into the limiter's quota.
    pub(crate) fn set_override(
        &mut self,
        key: usize,
        to: Override<Quota>,
        lasts: Option<Time>,
        now: Time,
    ) {
        if self.is_made(self.subject.set_override(key, to, lasts, now)) {
            let (usual, account) = (self.quota, self.stored(key));
            account.expire(usual, false, now);
            account.set_override(to, lasts.map(|lasts| now + lasts), usual, now);
        }
    }

    pub(crate) fn remove_override(&mut self, key: usize, now: Time) {
        let had_one = self.preview(key, now).treatment.is_some();
        assert_eq!(self.subject.remove_override(key, now), had_one);
        if had_one {
            let usual = self.quota;
            self.stored(key).end_override(usual, now);
        }
    }

    fn is_made(&self, change: Change) -> bool {
        let is_refused = change.is_some_and(|result| result.is_err());
        assert!(!(self.is_exact && is_refused), "{change:?} with memory to spare");
        change == Some(Ok(()))
    }

    /// Judges a decision, and records what it admitted.
    fn assess(
        &mut self,
        call @ Call { key, cost, at }: Call,
        decision: &Decision,
    ) -> Option<Spent> {
        if let Some(wait) = decision.retry_after() {
            self.waiting = Some(Call { at: at + wait.as_nanos(), ..call });
        }
        self.stored(key).may_miss_changes |= decision.is_overflow();
        let account = self.meet(key, at);
        let spent = if decision.is_allowed() { account.admit(at, cost) } else { None };
        if self.is_exact {
            assert!(!decision.is_overflow(), "key {key} overflowed with memory to spare");
            self.accounts[&key].assert_figures(at, cost, decision, self.usual());
        }
        spent
    }

    fn usual(&self) -> Quota {
        self.plan.unwrap_or(self.quota)
    }

    /// The account once a call has brought it under the quota that is in force.
    fn meet(&mut self, key: usize, now: Time) -> &mut Account {
        let usual = self.usual();
        self.stored(key).may_miss_changes |= !self.has_room && self.would_move(key);
        self.account(key, now).follow(usual, now);
        self.stored(key)
    }

    /// The account once an override whose time is up has ended.
    fn account(&mut self, key: usize, now: Time) -> &mut Account {
        let (usual, is_plan) = (self.usual(), self.plan.is_some());
        self.stored(key).expire(usual, is_plan, now);
        self.stored(key)
    }

    fn stored(&mut self, key: usize) -> &mut Account {
        let usual = self.usual();
        let account = self.accounts.entry(key).or_insert_with(|| Account::new(usual));
        self.is_exact &= account.least.set_aside.len() < MAX_SET_ASIDE;
        account
    }
}

/// The binding limit is the first with the longest wait, or else with the fewest permits left.
/// Where a key that is named twice passes, any of those with the fewest left will do.
fn assert_binds(outcome: &Outcome, alone: &[Decision], has_repeats: bool) {
    let slack = |decision: &Decision| {
        if decision.is_allowed() {
            (Reverse(Duration::ZERO), decision.remaining())
        } else {
            (Reverse(decision.retry_after().unwrap_or(Duration::MAX)), 0)
        }
    };
    let first = (0..alone.len()).min_by_key(|&index| slack(&alone[index]));
    let Some((first, binding)) = first.zip(outcome.binding) else {
        return assert!(first == outcome.binding && outcome.decision.is_allowed());
    };
    assert_eq!(outcome.decision, alone[binding], "of {alone:?}");
    let is_tie = slack(&alone[binding]) == slack(&alone[first]);
    let may_differ = has_repeats && outcome.decision.is_allowed();
    assert!(binding == first || is_tie && may_differ, "{binding} binds, of {alone:?}");
}

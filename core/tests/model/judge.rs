//! Does each verb to a limiter and to a map of accounts, which judge every answer.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ratecore::{AnyAlgorithm, Decision, Outcome, Override, Receipt};

use crate::account::Account;
use crate::algorithm::build_as;
use crate::reference::{Quota, Time};
use crate::subject::{Call, Change, Subject};

pub(crate) struct Judge {
    pub(crate) subject: Box<dyn Subject>,
    pub(crate) accounts: BTreeMap<usize, Account>,
    /// On a small budget, or once time has gone back, the promise is only "never more".
    pub(crate) is_exact: bool,
    /// The last call that was told to wait, at the time when it is due.
    pub(crate) waiting: Option<Call>,
    quota: Quota,
    journal: Journal,
}

/// Counts what may cost a receipt. Any two keys may share a journal, so all of them count.
#[derive(Clone, Copy, Default)]
struct Journal {
    voidings: u32,
    refunds: u32,
}

/// A receipt, and what the accounts know of it.
pub(crate) struct Claim {
    receipt: Receipt,
    key: usize,
    spend: Option<usize>,
    epoch: u32,
    journal: Journal,
}

impl Judge {
    pub(crate) fn new(subject: Box<dyn Subject>, quota: Quota, is_exact: bool) -> Self {
        let (accounts, journal) = Default::default();
        Self { subject, accounts, is_exact, waiting: None, quota, journal }
    }

    /// The account as the limiter will find it at `now`, which this does not disturb.
    pub(crate) fn preview(&self, key: usize, now: Time) -> Account {
        let mut account = self.accounts.get(&key).cloned().unwrap_or(Account::new(self.quota));
        account.expire(self.quota, now);
        account
    }

    pub(crate) fn check(&mut self, call: Call) {
        self.assess(call, &self.subject.check(call));
    }

    pub(crate) fn peek(&mut self, call: Call) -> Decision {
        let (before, keys) = (self.account(call.key, call.at).clone(), self.subject.keys());
        let decision = self.subject.peek(call);
        self.assess(call, &decision);
        self.accounts.insert(call.key, before);
        assert_eq!(self.subject.keys(), keys, "a peek made or dropped a key");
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
        let spend = self.assess(call, &decision);
        Some(self.claim(receipt?, call.key, spend))
    }

    pub(crate) fn check_all(&mut self, calls: &[Call]) -> Vec<Claim> {
        let alone: Vec<_> = calls.iter().map(|&call| self.peek(call)).collect();
        let (outcome, receipts) = self.subject.check_all(calls);
        let is_allowed = outcome.decision.is_allowed();
        assert!(receipts.iter().all(|receipt| receipt.is_some() == is_allowed));
        let each_fits = alone.iter().all(Decision::is_allowed);
        let keys: BTreeSet<_> = calls.iter().map(|call| call.key).collect();
        if self.is_exact && (!each_fits || keys.len() == calls.len()) {
            assert_binds(&outcome, &alone);
        }
        if is_allowed {
            let spends = self.charge_in_turn(calls, &outcome);
            let charged = receipts.into_iter().flatten().zip(calls).zip(spends);
            return charged
                .map(|((receipt, call), spend)| self.claim(receipt, call.key, spend))
                .collect();
        }
        if each_fits {
            // A key that is named twice ran out, and what had been charged was refunded.
            let before: Vec<_> =
                keys.iter().map(|&key| (key, self.accounts[&key].clone())).collect();
            self.charge_in_turn(&calls[..=outcome.binding.unwrap()], &outcome);
            self.accounts.extend(before);
            self.journal.refunds += 1;
        }
        Vec::new()
    }

    fn charge_in_turn(&mut self, calls: &[Call], outcome: &Outcome) -> Vec<Option<usize>> {
        let charge = |(index, &call): (usize, &Call)| {
            if Some(index) == outcome.binding {
                self.assess(call, &outcome.decision)
            } else {
                self.account(call.key, call.at).admit(call.at, call.cost)
            }
        };
        calls.iter().enumerate().map(charge).collect()
    }

    pub(crate) fn refund(
        &mut self,
        Claim { receipt, key, spend, epoch, journal }: Claim,
        now: Time,
    ) {
        let gave = self.subject.refund(key, receipt, now);
        let account = self.preview(key, now);
        let Some(spend) = spend.filter(|_| account.epoch == epoch) else {
            // The refund may have ended an override, and so voided the neighbours' receipts.
            self.journal.voidings += 1;
            return assert!(!gave, "a void or empty receipt of key {key} was honoured at {now}");
        };
        let is_contested = self.journal.refunds != journal.refunds;
        if gave {
            assert!(!self.is_exact || account.may_refund(spend, now), "key {key} refunded twice");
            self.account(key, now).refund(spend, now, is_contested);
            self.journal.refunds += 1;
        } else if self.is_exact && self.journal.voidings == journal.voidings {
            assert!(!account.must_refund(spend, now, is_contested), "key {key} got no refund");
        }
    }

    /// A reset is not told the time, so it ends no override.
    pub(crate) fn reset(&mut self, key: usize) {
        self.subject.reset(key);
        self.account(key, 0).reset();
        self.journal.voidings += 1;
    }

    pub(crate) fn set_quota(&mut self, quota: Quota, now: Time) {
        let is_same = build_as::<AnyAlgorithm>(quota) == build_as(self.quota);
        if self.is_made(self.subject.set_quota(quota, now)) && !is_same {
            for account in self.accounts.values_mut() {
                account.expire(self.quota, now);
                account.set_quota(quota, now);
            }
            self.quota = quota;
        }
    }

    pub(crate) fn set_override(
        &mut self,
        key: usize,
        to: Override<Quota>,
        lasts: Option<Time>,
        now: Time,
    ) {
        let Some(result) = self.subject.set_override(key, to, lasts, now) else { return };
        let is_made = self.is_made(Some(result));
        let account = self.account(key, now);
        if is_made {
            account.set_override(to, lasts.map(|lasts| now + lasts), now);
        }
        self.journal.voidings += 1;
    }

    pub(crate) fn remove_override(&mut self, key: usize, now: Time) {
        let had_one = self.account(key, now).treatment.is_some();
        assert_eq!(self.subject.remove_override(key, now), had_one);
        if had_one {
            let usual = self.quota;
            self.account(key, now).end_override(usual, now);
            self.journal.voidings += 1;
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
    ) -> Option<usize> {
        if let Some(wait) = decision.retry_after() {
            self.waiting = Some(Call { at: at + wait.as_nanos(), ..call });
        }
        let (is_exact, usual) = (self.is_exact, self.quota);
        let account = self.account(key, at);
        let spend = if decision.is_allowed() { account.admit(at, cost) } else { None };
        if is_exact {
            assert!(!decision.is_overflow(), "key {key} overflowed with memory to spare");
            account.assert_figures(at, cost, decision, usual);
        }
        spend
    }

    fn claim(&self, receipt: Receipt, key: usize, spend: Option<usize>) -> Claim {
        Claim { receipt, key, spend, epoch: self.accounts[&key].epoch, journal: self.journal }
    }

    /// An override ends when its key is next seen, which is when its neighbours' receipts suffer.
    fn account(&mut self, key: usize, now: Time) -> &mut Account {
        let account = self.accounts.entry(key).or_insert_with(|| Account::new(self.quota));
        self.journal.voidings += u32::from(account.expire(self.quota, now));
        account
    }
}

/// The binding limit is the first with the longest wait, or else with the fewest permits left.
fn assert_binds(outcome: &Outcome, alone: &[Decision]) {
    let slack = |decision: &Decision| {
        if decision.is_allowed() {
            (Reverse(Duration::ZERO), decision.remaining())
        } else {
            (Reverse(decision.retry_after().unwrap_or(Duration::MAX)), 0)
        }
    };
    let binding = (0..alone.len()).min_by_key(|&index| slack(&alone[index]));
    assert_eq!(outcome.binding, binding, "of {alone:?}");
    match binding {
        Some(index) => assert_eq!(outcome.decision, alone[index]),
        None => assert!(outcome.decision.is_allowed()),
    }
}

//! One key under every verb: its override, and the least and the most that it may have.
//!
//! The two models are the same until a refund or a change allows more than one result.

use std::ops::RangeInclusive;

use ratecore::{Decision, Override};

use crate::amendments::Favour;
use crate::reference::{Model, Outlook, Quota, Time};

#[derive(Clone, Debug)]
pub(crate) struct Account {
    least: Model,
    pub(crate) most: Model,
    pub(crate) treatment: Option<Override<Quota>>,
    /// When the override ends.
    pub(crate) until: Option<Time>,
    /// Counts the resets and changes, each of which voids the key's receipts.
    pub(crate) epoch: u32,
}

impl Account {
    pub(crate) fn new(quota: Quota) -> Self {
        let model = Model::new(quota);
        Self { least: model.clone(), most: model, treatment: None, until: None, epoch: 0 }
    }

    pub(crate) fn limit(&self) -> u64 {
        self.fixed_allowance().unwrap_or_else(|| self.most.quota.limit())
    }

    pub(crate) fn available(&self, now: Time) -> RangeInclusive<u64> {
        match self.fixed_allowance() {
            Some(permits) => permits..=permits,
            None => self.least.available(now)..=self.most.most_available(now),
        }
    }

    fn fixed_allowance(&self) -> Option<u64> {
        match self.treatment? {
            Override::Quota(_) => None,
            Override::Unlimited => Some(u64::MAX),
            Override::Blocked => Some(0),
        }
    }

    /// Panics if `cost` is more than the key can have. Returns the spend, if there is one.
    pub(crate) fn admit(&mut self, now: Time, cost: u64) -> Option<usize> {
        let most = *self.available(now).end();
        assert!(cost <= most, "cost {cost} at {now} passed with {most} available");
        (cost != 0 && self.fixed_allowance().is_none()).then(|| {
            self.least.spend(now, cost);
            self.most.spend(now, cost);
            self.most.spends.len() - 1
        })
    }

    /// Panics unless every figure in `decision` is right. `usual` follows the override.
    pub(crate) fn assert_figures(&self, now: Time, cost: u64, decision: &Decision, usual: Quota) {
        let outlook = Outlook { now, limit: self.limit(), available: &|at| self.available(at) };
        outlook.assert_standing(decision);
        let outlasts =
            |until| decision.retry_after().is_none_or(|wait| now + wait.as_nanos() >= until);
        match self.until.filter(|&until| !decision.is_allowed() && outlasts(until)) {
            None => outlook.assert_denial(cost, decision),
            Some(until) => {
                assert!(outlook.may_deny(cost, until - 1), "passes before {until}: {decision:?}");
                let mut after = self.clone();
                after.end_override(usual, until);
                let available = &|at| if at < until { self } else { &after }.available(at);
                Outlook { now, limit: after.limit(), available }.assert_denial(cost, decision);
            }
        }
    }

    /// Whether a refund may find anything to give back.
    pub(crate) fn may_refund(&self, spend: usize, now: Time) -> bool {
        self.least.outstanding(spend, now) != 0
    }

    /// Whether a refund has to give something back.
    pub(crate) fn must_refund(&self, spend: usize, now: Time, is_contested: bool) -> bool {
        let Self { most, .. } = self;
        most.outstanding(spend, now + most.quota.rounding()) != 0
            && most.spends[spend].parts > self.most_withheld(spend, now, is_contested)
    }

    /// A refund is contested if others have refunded since its admission.
    pub(crate) fn refund(&mut self, spend: usize, now: Time, is_contested: bool) {
        self.least.refund(spend, now, self.most_withheld(spend, now, is_contested));
        self.most.refund(spend, now, 0);
    }

    fn most_withheld(&self, spend: usize, now: Time, is_contested: bool) -> u128 {
        if is_contested { self.least.most_withheld(spend, now) } else { 0 }
    }

    pub(crate) fn reset(&mut self) {
        self.least.spends.clear();
        self.most.spends.clear();
        self.epoch += 1;
    }

    pub(crate) fn set_quota(&mut self, quota: Quota, now: Time) {
        if self.treatment.is_none() {
            self.carry(quota, now);
        }
        self.epoch += 1;
    }

    /// While a key is unlimited or blocked, its usage goes on returning under the quota that it had.
    pub(crate) fn set_override(&mut self, to: Override<Quota>, until: Option<Time>, now: Time) {
        if let Override::Quota(quota) = to {
            self.carry(quota, now);
        }
        (self.treatment, self.until) = (Some(to), until);
        self.epoch += 1;
    }

    pub(crate) fn end_override(&mut self, usual: Quota, now: Time) {
        (self.treatment, self.until) = (None, None);
        self.set_quota(usual, now);
    }

    /// Ends the override if its time is up, and says whether it was.
    pub(crate) fn expire(&mut self, usual: Quota, now: Time) -> bool {
        let ended = self.until.filter(|&until| until <= now);
        ended.inspect(|&until| self.end_override(usual, until)).is_some()
    }

    fn carry(&mut self, to: Quota, now: Time) {
        self.least = self.least.carried(to, now, Favour::Limiter);
        self.most = self.most.carried(to, now, Favour::Key);
    }
}

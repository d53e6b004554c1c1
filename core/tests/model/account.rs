//! One key under every verb: its terms, and the least and the most that it may have.
//!
//! The two are the same until a refund or a change allows more than one result.

use std::ops::RangeInclusive;
use std::rc::Rc;

use ratecore::{Decision, Override};

use crate::algorithm::is_same;
use crate::amendments::{Favour, keeps_ages};
use crate::estimate::Estimate;
use crate::reference::{Model, Outlook, Quota, Time, UPTIME};

#[derive(Clone, Debug)]
pub(crate) struct Account {
    pub(crate) least: Estimate,
    pub(crate) most: Estimate,
    pub(crate) treatment: Option<Override<Quota>>,
    /// When the override ends.
    pub(crate) until: Option<Time>,
    pub(crate) paused_until: Time,
    /// Whether a change may miss the key for lack of memory. It is then limited by its old quota
    /// until it is met with memory to spare, or if it has no slot, until its cell is free.
    pub(crate) may_miss_changes: bool,
    /// Whether it has only ever been checked, so that a new quota needs no memory for it.
    pub(crate) is_plain: bool,
    /// What `least` was before each change of quota.
    before_changes: Vec<Rc<Model>>,
    /// The spends of `most` that the last change brought along.
    carried: usize,
    /// The spends of `least` up to the last that may have taken a window over its limit.
    overdrawn: usize,
    /// Counts the resets, and the changes that surely lost usage.
    voidings: u32,
    pub(crate) refunds: u32,
}

/// An admission that spent something, and how far its account had come by then.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spent {
    quota: Quota,
    at: Time,
    /// Its place among the spends of `least` and of `most`.
    places: (usize, usize),
    changes: usize,
    voidings: u32,
    refunds: u32,
}

/// Standing.
impl Account {
    pub(crate) fn new(quota: Quota) -> Self {
        Self {
            least: Estimate::new(quota, Favour::Limiter),
            most: Estimate::new(quota, Favour::Key),
            treatment: None,
            until: None,
            paused_until: 0,
            may_miss_changes: false,
            is_plain: true,
            before_changes: Vec::new(),
            carried: 0,
            overdrawn: 0,
            voidings: 0,
            refunds: 0,
        }
    }

    /// The quota that the usage is counted in.
    pub(crate) fn quota(&self) -> Quota {
        self.most.model.quota
    }

    pub(crate) fn has_own_quota(&self) -> bool {
        matches!(self.treatment, Some(Override::Quota(_)))
    }

    /// The limit once any pause is over.
    pub(crate) fn limit(&self) -> u64 {
        self.fixed_allowance().unwrap_or_else(|| self.quota().limit())
    }

    pub(crate) fn available(&self, now: Time) -> RangeInclusive<u64> {
        match self.fixed_allowance() {
            _ if now < self.paused_until => 0..=0,
            Some(permits) => permits..=permits,
            None => self.least.model.available(now)..=self.most.model.most_available(now),
        }
    }

    fn fixed_allowance(&self) -> Option<u64> {
        match self.treatment? {
            Override::Quota(_) => None,
            Override::Unlimited => Some(u64::MAX),
            Override::Blocked => Some(0),
        }
    }

    /// Panics unless every figure in `decision` is right. `usual` follows the override.
    pub(crate) fn assert_figures(&self, now: Time, cost: u64, decision: &Decision, usual: Quota) {
        let outlook = Outlook { now, limit: self.limit(), available: &|at| self.available(at) };
        match now < self.paused_until {
            true => Outlook { limit: 0, available: &|_| 0..=0, now }.assert_standing(decision),
            false => outlook.assert_standing(decision),
        }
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
}

/// Spending and refunds.
impl Account {
    /// Panics if `cost` is more than the key can have.
    pub(crate) fn admit(&mut self, now: Time, cost: u64) -> Option<Spent> {
        let most = *self.available(now).end();
        assert!(cost <= most, "cost {cost} at {now} passed with {most} available");
        self.spend(now, cost)
    }

    pub(crate) fn charge(&mut self, now: Time, cost: u64) {
        self.is_plain = false;
        let is_over = keeps_ages(&self.quota()) && cost > self.least.model.available(now);
        if self.spend(now, cost).is_some() && is_over {
            self.overdrawn = self.least.model.spends.len();
        }
    }

    fn spend(&mut self, now: Time, cost: u64) -> Option<Spent> {
        (cost != 0 && self.treatment != Some(Override::Unlimited)).then(|| {
            let places = (self.least.model.spends.len(), self.most.model.spends.len());
            self.least.spend(now, cost);
            self.most.spend(now, cost);
            let Self { voidings, refunds, .. } = *self;
            let changes = self.before_changes.len();
            Spent { quota: self.quota(), at: now, places, changes, voidings, refunds }
        })
    }

    /// Whether a limiter promises to count a charge exactly: it fits 64 bits, and a bucket repays
    /// the debt within the uptime.
    pub(crate) fn can_bear(&self, now: Time, cost: u64) -> bool {
        let (quota, in_use) = (self.quota(), self.least.model.usage(now, Favour::Limiter));
        let room = match quota.still_counts(now, now) {
            Some(_) => u64::MAX.into(),
            None => (u128::from(quota.limit()) * quota.parts())
                .saturating_add(quota.refill(now, UPTIME)),
        };
        u128::from(cost) * quota.parts() <= room.saturating_sub(in_use)
    }

    /// How many of `permits` a refund gives back.
    pub(crate) fn due(&self, spent: &Spent, permits: u64, now: Time) -> RangeInclusive<u64> {
        if spent.voidings != self.voidings || !is_same(spent.quota, self.quota()) {
            return 0..=0;
        }
        let (quota, most) = (spent.quota, &self.most.model);
        let whole = |parts: u128| parts.div_ceil(quota.parts()).min(permits.into()) as u64;
        // Back under its quota after losing nothing, a receipt may hold.
        if let Some(least) = self.before_changes.get(spent.changes) {
            return 0..=whole(least.outstanding(spent.places.0, now));
        }
        let surely = (most.outstanding(spent.places.1, now + quota.rounding()))
            .min(most.spends[spent.places.1].parts.saturating_sub(self.most_withheld(spent, now)));
        whole(surely)..=whole(self.least.model.outstanding(spent.places.0, now))
    }

    /// Records a refund of up to `permits`, of which the limiter says that it `returned` some.
    pub(crate) fn refund(&mut self, spent: &Spent, (permits, returned): (u64, u64), now: Time) {
        let parts = |permits| u128::from(permits) * spent.quota.parts();
        if spent.changes == self.before_changes.len() {
            let withheld = self.most_withheld(spent, now);
            self.least.model.refund(spent.places.0, now, parts(permits), withheld);
            self.most.model.refund(spent.places.1, now, parts(permits), 0);
        } else {
            let (most, mut left) = (&mut self.most.model, parts(returned));
            for spend in (0..self.carried).rev() {
                if !keeps_ages(&most.quota)
                    || most.dated(most.spends[spend].at) == most.dated(spent.at)
                {
                    left -= most.refund(spend, now, left, 0);
                }
            }
        }
        self.is_plain = false;
        self.refunds += 1;
    }

    fn most_withheld(&self, spent: &Spent, now: Time) -> u128 {
        if spent.places.0 < self.overdrawn {
            // It may all go to pay off the overdraft, which is older.
            u128::MAX
        } else if spent.refunds != self.refunds {
            self.least.model.most_withheld(spent.places.0, now)
        } else {
            0
        }
    }

    pub(crate) fn reset(&mut self) {
        self.least.clear();
        self.most.clear();
        (self.carried, self.overdrawn) = (0, 0);
        self.is_plain = false;
        self.voidings += 1;
    }
}

/// Changes.
impl Account {
    /// Counts the usage in `to`, unless the key has a quota of its own.
    pub(crate) fn follow(&mut self, to: Quota, now: Time) {
        if !self.has_own_quota() {
            self.carry(to, now);
        }
    }

    pub(crate) fn set_override(
        &mut self,
        to: Override<Quota>,
        until: Option<Time>,
        usual: Quota,
        now: Time,
    ) {
        match to {
            _ if until == Some(now) => return self.end_override(usual, now),
            Override::Quota(quota) => self.carry(quota, now),
            _ => self.end_override(usual, now),
        }
        self.is_plain = false;
        (self.treatment, self.until) = (Some(to), until);
    }

    pub(crate) fn end_override(&mut self, usual: Quota, now: Time) {
        if self.has_own_quota() {
            self.carry(usual, now);
        }
        (self.treatment, self.until) = (None, None);
    }

    /// Ends the override if its time is up. A limiter that is not told of a key's plan may have
    /// dropped the key by then, if it was idle under its override.
    pub(crate) fn expire(&mut self, usual: Quota, is_plan: bool, now: Time) {
        let Some(until) = self.until.filter(|&until| until <= now) else { return };
        let may_be_gone = is_plan && self.has_own_quota() && self.most.is_wholly_idle(now);
        self.end_override(usual, until);
        if may_be_gone {
            self.most.model.spends.iter_mut().for_each(|spend| spend.parts = 0);
            self.most.set_aside.clear();
        }
    }

    fn carry(&mut self, to: Quota, now: Time) {
        if !is_same(self.quota(), to) {
            self.before_changes.push(Rc::new(self.least.model.clone()));
            self.least.change(to, now);
            self.is_plain = false;
            if self.may_miss_changes {
                self.most.clear();
            }
            self.voidings += u32::from(self.most.change(to, now));
            (self.carried, self.overdrawn) = (self.most.model.spends.len(), 0);
        }
    }
}

//! Moving an account from one quota to another, so that no change refills it.
//!
//! A lower limit or a faster refill would forget some of a key's usage. That usage is then set
//! aside until it is idle. At each later change the key is left with no more than if it had gone
//! straight to the new quota from any usage that it has set aside.

use alloc::vec::Vec;
use core::cmp::Reverse;
use core::time::Duration;
use core::{iter, mem};

use crate::algorithm::{Engine, Sealed};
use crate::carry::{Spending, keeps_ages, replay};
use crate::{
    Account, Algorithm, AnyAlgorithm, Decision, FRESH, History, Nanos, Override, Refunds, Room,
    Usage,
};

/// A usage as it stood when its key left its quota.
#[derive(Clone, Debug)]
pub struct SetAside<S> {
    /// The usage.
    pub usage: Usage<S>,
    /// When the key left.
    pub at: Nanos,
}

/// In each of these, `usual` is the quota that the key has when no override applies: the plan that
/// came with the request, or else the limiter's.
impl<S: Room + Clone> Account<S> {
    /// Brings the usage under the quota that is in force at `now`. Call it before any verb that
    /// spends. Returns whether the quota or the override changed.
    pub fn meet(&mut self, usual: &AnyAlgorithm, now: Nanos) -> bool {
        let has_changed = match self.terms.has_own_quota() {
            true if now < self.terms.until => false,
            true => {
                self.end_override(usual, self.terms.until);
                true
            }
            false => self.change_quota(usual, now),
        };
        self.prune(now);
        has_changed
    }

    /// The decision that a check would give, once the account has been [met](Self::meet). A wait
    /// that outlasts an override takes in the quota that follows.
    pub fn decide(&self, usual: &AnyAlgorithm, now: Nanos, cost: u64) -> Decision {
        let decision = self.consult(now, cost);
        if !self.terms.ends_before_retry(&decision, now) {
            return decision;
        }
        let (mut after, until) = (self.clone(), self.terms.until);
        after.end_override(usual, until);
        let left = Duration::from_nanos(until.saturating_sub(now));
        decision.denied(after.consult(until, cost).wait().map(|wait| wait.saturating_add(left)))
    }

    /// Treats the key as `treatment` says from `now` to `until`.
    pub fn set_override(
        &mut self,
        treatment: Override<AnyAlgorithm>,
        usual: &AnyAlgorithm,
        (now, until): (Nanos, Nanos),
    ) {
        let is_replacing_quota = now < self.terms.until && matches!(treatment, Override::Quota(_));
        if self.terms.has_own_quota() && !is_replacing_quota {
            self.end_override(usual, self.terms.until.min(now));
        }
        if let Override::Quota(quota) = &treatment {
            self.change_quota(quota, now);
        }
        (self.terms.treatment, self.terms.until) = (Some(treatment.map(|_| ())), until);
        self.prune(now);
    }

    /// Ends the key's override, and says if one was in force.
    pub fn remove_override(&mut self, usual: &AnyAlgorithm, now: Nanos) -> bool {
        let was_in_force = self.terms.treatment_at(now).is_some();
        self.terms.until = self.terms.until.min(now);
        if self.terms.has_own_quota() {
            self.end_override(usual, self.terms.until);
        }
        self.prune(now);
        was_in_force
    }

    fn end_override(&mut self, usual: &AnyAlgorithm, at: Nanos) {
        (self.terms.treatment, self.terms.until) = (None, 0);
        self.change_quota(usual, at);
    }

    /// Returns whether the quota differs.
    fn change_quota(&mut self, to: &AnyAlgorithm, now: Nanos) -> bool {
        if self.usage.quota.id() == to.id() {
            return false;
        }
        self.set_aside.retain(|earlier| earlier.usage.idle_at() > now);
        let left = SetAside { usage: mem::replace(&mut self.usage, Usage::fresh(*to)), at: now };
        self.usage = strictest(self.set_aside.iter().chain(iter::once(&left)), to);
        self.set_aside.retain(|earlier| earlier.usage.quota.id() != to.id());

        let is_idle = left.usage.idle_at() <= now;
        let has_overdraft = self.refunds.overdraft != 0 && now < self.refunds.overdraft_until;
        let is_lost = !is_idle && (has_overdraft || !keeps_all_of(to, &left.usage, now));
        // What bears on refunds is in the old quota's units, so it cannot carry over.
        if is_lost || !is_idle && self.refunds != Refunds::default() {
            self.refunds.void(left.usage.idle_at());
        }
        if is_lost {
            self.set_aside.push(left);
        }
        true
    }
}

/// The least usage under `to` that covers each of `sources`, had the key gone there directly.
fn strictest<'a, S: Room + 'a>(
    sources: impl Iterator<Item = &'a SetAside<S>>,
    to: &AnyAlgorithm,
) -> Usage<S> {
    if keeps_ages(to) {
        let spending = envelope(sources.map(|it| it.usage.standing().spending(it.at).collect()));
        let mut history = History::new(S::for_lots(spending.len().min(to.max_lots())));
        let word = replay(spending.into_iter(), to, &mut history);
        return Usage { quota: *to, word, history };
    }
    let word = sources.map(|SetAside { usage, at }| match usage.quota.id() == to.id() {
        // Carrying would cut a debt off at the limit.
        true => usage.word,
        false => usage.standing().carry(to, &mut History::new([]), *at),
    });
    Usage { word: word.max().unwrap_or(FRESH), ..Usage::fresh(*to) }
}

/// The least spending that has, from any instant on, as many permits as each of `sources` has.
/// All are oldest first.
fn envelope(sources: impl Iterator<Item = Vec<Spending>>) -> Vec<Spending> {
    let mut levels = Vec::new();
    for source in sources {
        levels.extend(source.into_iter().rev().scan(0_u64, |since, Spending { by, permits }| {
            *since = since.saturating_add(permits);
            Some(Spending { by, permits: *since })
        }));
    }
    levels.sort_by_key(|level| Reverse(level.by));
    let mut covered = 0;
    levels.retain_mut(|level| {
        level.permits = level.permits.saturating_sub(covered);
        covered += level.permits;
        level.permits != 0
    });
    levels.reverse();
    levels
}

/// Whether `to` holds all of `usage` for at least as long as its own quota would.
fn keeps_all_of(to: &AnyAlgorithm, usage: &Usage<impl Room>, now: Nanos) -> bool {
    let is_aligned = usage.quota.engine().grid().is_aligned_with(to.engine().grid());
    let span = |engine| match engine {
        Engine::Packed(packed) => Some(packed.span),
        Engine::Ledger(ledger) => Some(ledger.span),
        _ => None,
    };
    let is_no_faster = match (usage.quota.engine(), to.engine()) {
        (Engine::InFlight(_), Engine::InFlight(_)) => return true,
        (Engine::Smooth(from) | Engine::Bucket(from), Engine::Smooth(to) | Engine::Bucket(to)) => {
            let is_one_step = from.per_permit == 1 && from.owed(usage.word, now) <= from.per_mark;
            let has_no_larger_steps =
                to.per_permit >= from.per_permit && (to.per_mark <= from.per_mark || is_one_step);
            is_aligned && has_no_larger_steps
        }
        (from, to) => is_aligned && span(from).zip(span(to)).is_some_and(|(from, to)| to >= from),
    };
    is_no_faster && usage.in_use(now) <= to.limit()
}

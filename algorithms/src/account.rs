//! All that is known of one key, and what each verb does to it.

use core::iter;

use crate::algorithm::{Engine, Sealed};
use crate::carry::{keeps_ages, replay};
use crate::step::Spending;
use crate::{
    Admission, Algorithm, AnyAlgorithm, Decision, FRESH, History, Nanos, Override, Refunds, Room,
    Standing, Terms,
};

/// What a key has spent, with the quota that it is counted in.
#[derive(Clone, Debug)]
pub struct Usage<S> {
    /// The quota.
    pub quota: AnyAlgorithm,
    /// The state's word.
    pub word: u64,
    /// The state's history, which is empty if the word is enough.
    pub history: History<S>,
}

impl<S: Room> Usage<S> {
    /// Nothing spent.
    pub fn fresh(quota: AnyAlgorithm) -> Self {
        Self { quota, word: FRESH, history: History::default() }
    }

    /// When all of it has come back.
    pub fn idle_at(&self) -> Nanos {
        self.quota.idle_at(self.word)
    }

    /// The permits that have not come back at `now`, with a part of one counted whole.
    pub fn in_use(&self, now: Nanos) -> u64 {
        self.standing().in_use(now)
    }

    /// Spends as much of `cost` as the quota has left. Nothing is owed for the rest.
    pub fn spend_up_to(&mut self, now: Nanos, cost: u64) {
        let cost = cost.min(self.consult(now, 0).remaining());
        if cost != 0 {
            self.spend(now, cost);
        }
    }

    pub(crate) fn standing(&self) -> Standing<'_, AnyAlgorithm, S> {
        Standing { algorithm: &self.quota, word: self.word, history: &self.history }
    }

    pub(crate) fn consult(&self, now: Nanos, cost: u64) -> Decision {
        let step = self.quota.consult(self.word, &self.history, now, cost);
        step.decision.with_overflow(self.history.is_blurred())
    }

    /// Counts `cost` as spent at `now`, as far as the limit has room. A window makes room by
    /// forgetting its oldest permits.
    #[cfg(feature = "alloc")]
    pub(crate) fn count(&mut self, now: Nanos, cost: u64) {
        if keeps_ages(&self.quota) && !self.consult(now, cost).is_allowed() {
            self.overdraw(now, cost);
        } else {
            self.spend_up_to(now, cost);
        }
    }

    /// Spends a cost above zero that the quota allows.
    fn spend(&mut self, now: Nanos, cost: u64) {
        let needed = self.quota.lots_needed(self.word, &self.history, now);
        if needed > self.history.capacity() {
            self.resize_history(needed);
        }
        self.word = self.quota.charge(self.word, &mut self.history, now, cost);
        if needed.next_power_of_two() * 4 <= self.history.capacity() {
            self.resize_history(needed);
        }
    }

    fn resize_history(&mut self, lots: usize) {
        if S::GROWS {
            let lots = lots.next_power_of_two().min(self.quota.max_lots());
            let storage = S::for_lots(lots);
            if storage.as_ref().len() + 1 >= lots {
                self.history = self.history.copy_to(storage);
            }
        }
    }

    /// Spends a cost that the quota does not allow. A window counts only the newest permits that
    /// fit its limit. Returns how many it left out, and when those would have come back.
    fn overdraw(&mut self, now: Nanos, cost: u64) -> Option<(u64, Nanos)> {
        if let Some(bucket) = self.quota.engine().refilling_bucket() {
            let units = cost.saturating_mul(bucket.per_permit);
            self.word = bucket.owing(bucket.owed(self.word, now).saturating_add(units), now);
            return None;
        }
        let excess = cost - self.consult(now, 0).remaining();
        if !keeps_ages(&self.quota) {
            self.spend_up_to(now, cost);
            // An overdraft of permits in flight would never age out.
            return self.quota.refills().then(|| (excess, self.quota.refilled_at(now)));
        }
        let standing = self.standing();
        let spending =
            standing.spending(now).chain(iter::once(Spending { by: now, permits: cost }));
        let mut left_out = 0_u64;
        let last_left_out = spending.clone().find(|lot| {
            left_out = left_out.saturating_add(lot.permits);
            left_out >= excess
        });
        let lots = spending.clone().count().min(self.quota.max_lots());
        let mut history = History::new(S::for_lots(lots));
        let word = replay(spending, &self.quota, &mut history);
        // The window never turns back, even if the time has.
        (self.word, self.history) = (self.turned_no_less(word), history);
        Some((excess, self.quota.refilled_at(last_left_out?.by)))
    }

    fn turned_no_less(&self, word: u64) -> u64 {
        match self.quota.engine() {
            Engine::Ledger(_) => word.max(self.word),
            _ => word,
        }
    }
}

/// One key's usage, its terms, and what bears on its refunds. `S` is the storage for histories.
///
/// A store keeps these in any form that suits it, and loads one to apply a verb. With the `alloc`
/// feature, an account can also move from one quota to another.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Account<S> {
    /// What the key has spent under the quota that it was last met under.
    pub usage: Usage<S>,
    /// Usage under earlier quotas, which the present one would forget too soon.
    #[cfg(feature = "alloc")]
    pub set_aside: alloc::vec::Vec<crate::SetAside<S>>,
    /// The permits that the key has spent since, and that have yet to be added to those usages.
    ///
    /// A store may add to this itself, but must [prune](Self::prune) the account first from
    /// [`catch_up_at`](Self::catch_up_at) on.
    #[cfg(feature = "alloc")]
    pub uncounted: u64,
    /// Its override and its pause.
    pub terms: Terms,
    /// What its later refunds need to know of earlier ones, and of resets.
    pub refunds: Refunds,
}

impl<S: Room> Account<S> {
    /// An account with nothing but `usage`.
    pub fn new(usage: Usage<S>) -> Self {
        Self {
            usage,
            #[cfg(feature = "alloc")]
            set_aside: alloc::vec::Vec::new(),
            #[cfg(feature = "alloc")]
            uncounted: 0,
            terms: Terms::default(),
            refunds: Refunds::default(),
        }
    }

    /// Whether it has nothing but its usage.
    pub fn is_plain(&self) -> bool {
        // Setting a usage aside always voids its receipts, so that needs no test of its own.
        self.terms == Terms::default() && self.refunds == Refunds::default()
    }

    /// Forgets what no longer matters at `now`. No decision from then on changes.
    pub fn prune(&mut self, now: Nanos) {
        self.terms.expire(now);
        // An override ends as of its own time, however late that is noticed.
        let now = if self.terms.has_own_quota() { now.min(self.terms.until) } else { now };
        #[cfg(feature = "alloc")]
        self.catch_up(now);
        if self.refunds.matters_until <= now {
            self.refunds = Refunds::default();
        }
    }

    /// The decision that a check would give if the quota of the usage stays.
    pub fn consult(&self, now: Nanos, cost: u64) -> Decision {
        let consult = |at| self.usage.consult(at, cost);
        self.terms.decide(now, cost, consult).unwrap_or_else(|| consult(now))
    }

    /// Spends `cost`, which `decision` has just allowed. There is no admission to refund if nothing
    /// was spent.
    pub fn spend(&mut self, decision: &Decision, now: Nanos, cost: u64) -> Option<Admission> {
        (cost != 0 && self.is_counted(now)).then(|| {
            self.recount(now, |uncounted| uncounted.saturating_add(cost));
            self.usage.spend(now, cost);
            self.refunds.admission(&self.usage.quota, decision, cost)
        })
    }

    /// Spends `cost` whether or not the key has it. A bucket repays the debt before it admits
    /// again, and a window stays full until the permits age out.
    pub fn charge(&mut self, now: Nanos, cost: u64) {
        if cost == 0 || !self.is_counted(now) {
            return;
        }
        self.recount(now, |uncounted| uncounted.saturating_add(cost));
        if self.usage.consult(now, cost).is_allowed() {
            self.usage.spend(now, cost);
        } else if let Some((permits, until)) = self.usage.overdraw(now, cost) {
            self.refunds.add_overdraft(permits, until, now);
        }
    }

    /// Returns up to `permits` of `admission`, except any that have already refilled. Says how many
    /// came back.
    pub fn refund(&mut self, admission: &Admission, permits: u64, now: Nanos) -> u64 {
        let Usage { quota, word, history } = &mut self.usage;
        let apply = |refund: &crate::Refund| refund.apply(quota, *word, history, now);
        let (lowered, returned) =
            self.refunds.refund((quota, *word), (admission, permits), now, apply);
        *word = lowered;
        self.recount(now, |uncounted| uncounted.saturating_sub(returned));
        returned
    }

    /// Forgets all usage, and voids the receipts for it. The terms stay.
    pub fn reset(&mut self) {
        if self.usage.word != FRESH {
            self.refunds.void(self.usage.idle_at());
        }
        self.usage = Usage::fresh(self.usage.quota);
        #[cfg(feature = "alloc")]
        self.set_aside.clear();
        self.recount(0, |_| 0);
    }

    /// Tells each of its quotas that follows a calendar where the timeline now lies.
    pub fn anchor(&mut self, anchor: crate::WallAnchor) {
        self.usage.quota = self.usage.quota.anchored(anchor);
        #[cfg(feature = "alloc")]
        for earlier in &mut self.set_aside {
            earlier.usage.quota = earlier.usage.quota.anchored(anchor);
        }
    }

    /// Lets nothing pass before `until`. A longer pause stands.
    pub fn pause(&mut self, until: Nanos) {
        self.terms.paused_until = self.terms.paused_until.max(until);
    }

    #[cfg(not(feature = "alloc"))]
    fn recount(&mut self, _: Nanos, _: impl FnOnce(u64) -> u64) {}

    fn is_counted(&self, now: Nanos) -> bool {
        self.terms.treatment_at(now) != Some(Override::Unlimited)
    }
}

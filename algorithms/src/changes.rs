//! Moving an account from one quota to another, so that no change refills it.
//!
//! A lower limit or a faster refill would forget some of a key's usage. That usage is then set
//! aside until it is idle, and what the key spends meanwhile is added to it. At each later change
//! the key is left with no more than if it had gone straight to the new quota from any usage that
//! it has set aside.
//!
//! A quota that keeps all of a usage can stand in for it, which is what keeps their number small.

use alloc::vec::Vec;
use core::cmp::Reverse;
use core::time::Duration;
use core::{iter, mem};

use crate::algorithm::{Engine, Sealed};
use crate::bucket::Bucket;
use crate::carry::{keeps_ages, replay};
use crate::grid::Spacing;
use crate::step::Spending;
use crate::{
    Account, Algorithm, AnyAlgorithm, Decision, FRESH, History, Nanos, Override, Room, Usage,
};

/// Beyond this many, a usage that is set aside is merged with another if either can hold both.
const MANY_SET_ASIDE: usize = 8;

/// A usage under a quota that its key has left.
#[derive(Clone, Debug)]
pub struct SetAside<S> {
    /// The usage.
    pub usage: Usage<S>,
    /// When the key left, or when its spending elsewhere was last added.
    pub at: Nanos,
}

/// Spending is only counted as it happens, and is added to the usages that are set aside later on.
/// That keeps a check to one addition, which a Redis script can make too.
impl<S: Room> Account<S> {
    /// When the [uncounted](Self::uncounted) permits must be added, if no change of quota comes first.
    ///
    /// That is when a bucket that is larger than the present quota seems to have refilled. It may
    /// in truth still be repaying those permits, and would grant its burst again too soon.
    pub fn catch_up_at(&self) -> Nanos {
        let is_larger_bucket = |quota: &AnyAlgorithm| {
            quota.engine().refilling_bucket().is_some() && quota.limit() > self.usage.quota.limit()
        };
        let larger = self.set_aside.iter().filter(|it| is_larger_bucket(&it.usage.quota));
        larger.map(|it| it.usage.idle_at()).min().unwrap_or(Nanos::MAX)
    }

    /// When all that is set aside is surely idle, if the key spends nothing after catching up.
    pub fn set_aside_until(&self) -> Nanos {
        let due = self.catch_up_at();
        let until = |SetAside { usage, .. }: &SetAside<S>| match usage.idle_at() {
            idle_at if due <= idle_at => idle_at.max(usage.quota.refilled_at(due)),
            idle_at => idle_at,
        };
        self.set_aside.iter().map(until).max().unwrap_or(0)
    }

    pub(crate) fn recount(&mut self, now: Nanos, change: impl FnOnce(u64) -> u64) {
        self.catch_up(now);
        self.uncounted = if self.set_aside.is_empty() { 0 } else { change(self.uncounted) };
    }

    /// Catches up if that is due, and forgets the usages that are then idle.
    pub(crate) fn catch_up(&mut self, now: Nanos) {
        let due = self.catch_up_at();
        if due <= now {
            self.add_uncounted(due.saturating_sub(1));
        }
        self.set_aside.retain(|earlier| earlier.usage.idle_at() > now);
        if self.set_aside.is_empty() {
            self.uncounted = 0;
        } else if due <= now {
            self.refunds.keep_until(self.set_aside_until());
        }
    }

    /// Adds the uncounted permits, all of which were spent by `now`.
    fn add_uncounted(&mut self, now: Nanos) {
        let (permits, by) = (mem::take(&mut self.uncounted), now.min(self.usage.idle_at()));
        for SetAside { usage, at } in &mut self.set_aside {
            if permits != 0 && usage.idle_at() > now {
                *at = by.max(*at);
                usage.count(*at, permits);
            }
        }
    }
}

/// In each of these, `usual` is the quota that the key has when no override applies: the plan that
/// came with the request, or else the limiter's.
impl<S: Room + Clone> Account<S> {
    /// Brings the usage under the quota that is in force at `now`. Call it before any verb that
    /// spends. Returns whether there is a change to store.
    pub fn meet(&mut self, usual: &AnyAlgorithm, now: Nanos) -> bool {
        let catches_up = self.catch_up_at() <= now;
        let has_changed = match self.terms.has_own_quota() {
            true if now < self.terms.until => false,
            true => {
                self.end_override(usual, self.terms.until);
                true
            }
            false => self.change_quota(usual, now),
        };
        self.prune(now);
        has_changed || catches_up
    }

    /// [`meet`](Self::meet) for a verb that completes an earlier request, which came under `usual`.
    /// A key with permits in use stays under the plan that it has been met under since.
    pub fn meet_again(&mut self, usual: &AnyAlgorithm, now: Nanos) -> bool {
        // A store may have forgotten an idle key, so what quota that was under must not matter.
        (self.terms.has_own_quota() || self.usage.in_use(now) == 0) && self.meet(usual, now)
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
        if until <= now {
            self.remove_override(usual, now);
            return;
        }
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
        self.catch_up(now);
        self.add_uncounted(now);
        self.set_aside.retain(|earlier| earlier.usage.in_use(now) != 0);
        let left = SetAside { usage: mem::replace(&mut self.usage, Usage::fresh(*to)), at: now };
        self.usage = strictest(self.set_aside.iter().chain(iter::once(&left)), to);
        self.set_aside.retain(|it| it.usage.quota.id() != to.id() && !keeps_all_of(to, it));

        let is_idle = left.usage.in_use(now) == 0;
        let has_overdraft = self.refunds.overdraft != 0 && now < self.refunds.overdraft_until;
        let is_lost = !is_idle && (has_overdraft || !keeps_all_of(to, &left));
        // `Refunds` counts in the old quota's units, so it cannot carry over to the new one.
        if is_lost || now < self.refunds.matters_until {
            self.refunds.void(left.usage.idle_at());
        }
        if is_lost {
            self.put_aside(left);
        }
        if !self.set_aside.is_empty() {
            // A store keeps the key for as long as its refunds matter.
            self.refunds.keep_until(self.set_aside_until());
        }
        true
    }

    fn put_aside(&mut self, mut left: SetAside<S>) {
        let may_merge = self.set_aside.len() >= MANY_SET_ASIDE;
        let merger = self.set_aside.iter().enumerate().rev().filter(|_| may_merge).find_map(
            |(index, earlier)| {
                let pairs = [(earlier, &left), (&left, earlier)];
                let (host, _) = pairs
                    .into_iter()
                    .find(|(host, guest)| keeps_all_of(&host.usage.quota, guest))?;
                Some((index, strictest([earlier, &left].into_iter(), &host.usage.quota)))
            },
        );
        if let Some((index, usage)) = merger {
            self.set_aside.remove(index);
            left.usage = usage;
        }
        self.set_aside.push(left);
    }
}

/// The least usage under `to` that covers each of `sources`, had the key gone there directly.
fn strictest<'a, S: Room + 'a>(
    sources: impl Iterator<Item = &'a SetAside<S>>,
    to: &AnyAlgorithm,
) -> Usage<S> {
    // Only a release returns a permit in flight, and none would come for one that a rate admitted.
    let sources = sources.filter(|it| to.refills() || !it.usage.quota.refills());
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

/// Whether `to` holds all of a usage for at least as long as its own quota would.
fn keeps_all_of(to: &AnyAlgorithm, SetAside { usage, at }: &SetAside<impl Room>) -> bool {
    let is_aligned = match (usage.quota.engine().grid(), to.engine().grid()) {
        (Ok(from), Ok(to)) => from.is_aligned_with(to),
        (Err(from), Err(to)) => from.turns == to.turns,
        _ => false,
    };
    let span = |engine| match engine {
        Engine::PackedWindow(packed) => Some(packed.span),
        Engine::Ledger(ledger) => Some(ledger.span),
        _ => None,
    };
    let is_no_faster = match (usage.quota.engine(), to.engine()) {
        // Releases could not reach permits in flight that were set aside, so they never are.
        (Engine::InFlight(_), _) => return true,
        (Engine::Calendar(_), _) => is_aligned,
        (Engine::Smooth(from) | Engine::Bucket(from), Engine::Smooth(to) | Engine::Bucket(to)) => {
            let is_one_step = from.per_permit == 1 && from.capacity <= from.per_mark;
            let has_no_larger_steps =
                to.per_permit >= from.per_permit && (to.per_mark <= from.per_mark || is_one_step);
            is_aligned && has_no_larger_steps || has_no_shorter_interval(to, from)
        }
        (from, to) => is_aligned && span(from).zip(span(to)).is_some_and(|(from, to)| to >= from),
    };
    // Usage above either limit must be set aside, or changing back would forgive the excess.
    is_no_faster && usage.in_use(*at) <= to.limit().min(usage.quota.limit())
}

/// Whether both refill continuously, and `to` no faster. Their ticks may differ, by under 1 ns.
fn has_no_shorter_interval(to: &Bucket, from: &Bucket) -> bool {
    let rate = |bucket: &Bucket| {
        let Spacing { marks, period } = bucket.grid.spacing;
        (bucket.is_smooth() && marks >= period && marks.is_multiple_of(bucket.per_permit))
            .then(|| (u128::from(marks / bucket.per_permit), u128::from(period)))
    };
    rate(to).zip(rate(from)).is_some_and(|((to_count, to_period), (count, period))| {
        to_count * period <= count * to_period
    })
}

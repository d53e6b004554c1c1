//! Keys that have no slot. All of this runs under the shard's lock.

use core::time::Duration;

use ratecore_algorithms::{Account, FRESH, History, InFlight, Refunds, Shape, Usage};

use super::accounts::{AccountChange, Entry, IfAbsent, fits_slot};
use super::overflow::Hold;
use super::pool::Priority;
use super::rebuild::Effort;
use super::record::LoadedAccount;
use super::shard::pointer_to;
use super::writer::Writer;
use super::{Hashed, Layout, NoRoom, Now, Store, side_words};
use crate::clock::Time;
use crate::state::{Answer, Ask};
use crate::sync::Relaxed;
use crate::{Algorithm, AnyAlgorithm, Decision, Denial, Nanos};

impl Store {
    /// Admits a new key under the limiter's `first` quota, if its shard has `layout` and room, and
    /// remembers nothing that could be the key's. [`admit`](Self::admit) serves every other case,
    /// and every calendar.
    #[inline(always)]
    pub(crate) fn admit_quickly(
        &self,
        key: Hashed<'_>,
        (first, layout): (&impl Algorithm, Layout),
        ask: Ask,
        time: impl Time,
    ) -> Option<(Answer, Nanos)> {
        // A key of a shard with another layout comes here on every check, and must not lock.
        if !self.shard(layout, key.hash).is_plain() || first.wall_anchor().is_some() {
            return None;
        }
        let mut writer = self.lock_as(layout, key.hash);
        let is_simple = writer.shard.is_plain() && writer.has_room();
        if !is_simple || side_words(first) > layout.side || writer.shard.find(key).is_some() {
            return None;
        }
        let (index, now) = (writer.vacancy(key.hash), time.quick());
        let decision = first.consult(FRESH, &History::new([]), now, ask.cost).decision;
        let is_remembered = now < writer.meta.forgotten_until.max(writer.meta.overflow.until);
        if is_remembered || !ask.spends(&decision) {
            return (!is_remembered).then_some((decision.into(), now));
        }
        let mut side = writer.side(index);
        let word = match first.shape() {
            Shape::Log { span } => {
                let mut log = self.new_log(side, first.limit(), span);
                let word = first.charge(FRESH, &mut log, now, ask.cost);
                log.save();
                word
            }
            _ => {
                let step = first.step_with(FRESH, &side, now, ask.cost)?;
                if let Some(turn) = step.turn {
                    turn.apply(&mut side);
                }
                step.word
            }
        };
        writer.occupy(index, key, word);
        Some((Answer::new(decision, first, &Refunds::default(), ask), now))
    }

    /// Decides for a key under `plan`, or else the limiter's quota. Returns `None` if the key has
    /// a slot after all.
    pub(crate) fn admit(
        &self,
        key: Hashed<'_>,
        plan: Option<&AnyAlgorithm>,
        ask: Ask,
        now: Now<'_>,
    ) -> Option<Answer> {
        let mut effort = Effort::ONE_CALL;
        loop {
            let mut writer = self.lock(key.words.len(), key.hash);
            if writer.shard.find(key).is_some() {
                return None;
            }
            let now = now();
            let quota = plan.copied().unwrap_or_else(|| self.quota(writer.quota()));
            let mut account = Self::inherit(&writer, key, quota, now);
            let cell = *writer.meta.overflow.cell(key.hash);
            let is_inherited = cell.in_use(now) != 0;
            let decision = match is_inherited {
                true => cell.consult(&quota, now, ask.cost),
                false => account.consult(now, ask.cost),
            };
            let forgotten_until = writer.meta.forgotten_until;
            if now < forgotten_until && ask.cost != 0 && decision.is_allowed() {
                // A key that has since been dropped was still busy then, and this may be that key.
                let wait = Duration::from_nanos(forgotten_until - now);
                return Some(Decision::new(quota.limit(), 0, wait).denied(Some(wait)).into());
            }
            if !ask.spends(&decision) {
                return Some(self.count_overflow(decision, ask).into());
            }
            if !writer.has_room() && self.make_room(&mut writer, key.hash, now) {
                continue;
            }
            let decision = account.consult(now, ask.cost).with_overflow(is_inherited);
            let admission = account.spend(&decision, now, ask.cost).filter(|_| !is_inherited);
            if writer.has_room()
                && self.insert(&mut writer, key, (&account, false), Priority::Newcomer).is_ok()
            {
                return Some(Answer { decision: self.count_overflow(decision, ask), admission });
            }
            if !effort.is_spent() && self.is_worth_reclaiming(now) {
                drop(writer);
                // Each try uses up effort, so the loop ends even if other threads take all that it
                // frees.
                let has_gained = self.reclaim(now, &mut effort);
                effort.spend(if has_gained { Effort::ONE_CALL.0 / 8 } else { usize::MAX });
                continue;
            }
            let decision = match quota.refills() {
                true => {
                    Self::hold_in_cell(&mut writer, key, &quota, ask.cost, now);
                    cell.consult(&quota, now, ask.cost)
                }
                // A permit in flight cannot use an overflow cell, which would never learn of its
                // return.
                false => {
                    decision.denied_as(Denial::Busy, InFlight::RETRY_AFTER).with_overflow(true)
                }
            };
            return Some(self.count_overflow(decision, ask).into());
        }
    }

    /// Applies `verb` to a key that seemed to have no slot. Returns `None` if that must be tried again.
    pub(super) fn update_absent(
        &self,
        key: Hashed<'_>,
        if_absent: IfAbsent<'_>,
        now: Now<'_>,
        verb: AccountChange<'_>,
    ) -> Option<Result<(), NoRoom>> {
        let mut writer = self.lock(key.words.len(), key.hash);
        if writer.shard.find(key).is_some() {
            return None;
        }
        let IfAbsent::Add(plan) = if_absent else { return Some(Ok(())) };
        let (quota, now) = (self.quota(writer.quota()), now());
        if !writer.has_room() && self.make_room(&mut writer, key.hash, now) {
            return None;
        }
        let account = Self::inherit(&writer, key, *plan.unwrap_or(&quota), now);
        let mut entry = Entry { account, is_queued: false, quota, now };
        Some(match verb(&mut entry) {
            false => Ok(()),
            true if !writer.has_any_room() => Err(NoRoom::Memory),
            true => {
                self.insert(&mut writer, key, (&entry.account, entry.is_queued), Priority::Change)
            }
        })
    }

    /// Counts `cost` against a key for which there is no room.
    pub(crate) fn charge_cell(&self, key: Hashed<'_>, quota: &AnyAlgorithm, cost: u64, now: Nanos) {
        Self::hold_in_cell(&mut self.lock(key.words.len(), key.hash), key, quota, cost, now);
    }

    #[inline]
    pub(crate) fn count_overflow(&self, decision: Decision, ask: Ask) -> Decision {
        if decision.is_overflow() && !ask.is_peek() {
            self.overflow_decisions.fetch_add(1, Relaxed);
        }
        decision
    }

    /// A key may have spent on its overflow cell while there was no room, so it starts from there.
    fn inherit(
        writer: &Writer<'_>,
        key: Hashed<'_>,
        quota: AnyAlgorithm,
        now: Nanos,
    ) -> LoadedAccount {
        let mut usage = Usage::fresh(quota);
        usage.spend_up_to(now, writer.meta.overflow.cell(key.hash).in_use(now));
        Account::new(usage)
    }

    fn hold_in_cell(
        writer: &mut Writer<'_>,
        key: Hashed<'_>,
        quota: &AnyAlgorithm,
        cost: u64,
        now: Nanos,
    ) {
        let until = quota.refilled_at(now);
        writer.meta.overflow.cell_mut(key.hash, until).add(Hold { permits: cost, until }, now);
        // The cell may have dropped a hold that an earlier time would still have to count.
        writer.meta.forgotten_until = writer.meta.forgotten_until.max(now);
    }

    pub(super) fn insert(
        &self,
        writer: &mut Writer<'_>,
        key: Hashed<'_>,
        (account, is_queued): (&LoadedAccount, bool),
        priority: Priority,
    ) -> Result<(), NoRoom> {
        let index = writer.vacancy(key.hash);
        let side = writer.side(index);
        let word = if fits_slot(account, is_queued, &self.quota(writer.quota()), side) {
            self.write_usage(&account.usage, side)
        } else {
            let nodes = self.reserve_record(account, priority).ok_or(NoRoom::Memory)?;
            pointer_to(self.write_record(nodes, account, is_queued))
        };
        writer.occupy(index, key, word);
        Ok(())
    }
}

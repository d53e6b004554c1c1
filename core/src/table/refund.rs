//! Settling an admission, in place where that needs no new record.

use ratecore_algorithms::{Refund, Refunds, Shape};

use super::found::Found;
use super::{Look, Table};
use crate::clock::Time;
use crate::key::PackedKey;
use crate::state::{Ask, Retry, Seen};
use crate::store::{PartToRefund, Record, Slot};
use crate::sync::Backoff;
use crate::{Algorithm, AnyAlgorithm, Nanos};

impl<A: Algorithm> Table<A> {
    /// Spends `cost` if one try finds it there, and the key under its override or else `plan`.
    pub(crate) fn try_spend(
        &self,
        key: &PackedKey,
        plan: Option<&AnyAlgorithm>,
        cost: u64,
        time: impl Time,
    ) -> Option<()> {
        let (slot, mut spare) = (key.visit(Look { table: self, hash: None })?, None);
        let found = self.find(slot, None, false, Some(&mut spare)).ok()?;
        let now = time.quick();
        let has_ended = |it: Record<'_>| it.own_quota_until().is_some_and(|until| until <= now);
        if found.record.is_some_and(|record| !record.is_simple() || has_ended(record)) {
            return None;
        }
        let usual = plan.map_or_else(|| slot.quota_id(), Algorithm::id);
        if found.quota.id() != usual && found.record.is_none_or(|it| it.own_quota_until().is_none())
        {
            return None;
        }
        let decision =
            self.attempt(found.seen, found.quota, Ask::check(cost), (now, false)).ok()?;
        decision.is_allowed().then_some(())
    }

    /// Returns the permits of `to_refund`, which came under `plan`, and says how many came back.
    #[inline(never)]
    pub(crate) fn refund(
        &self,
        key: &PackedKey,
        plan: Option<&AnyAlgorithm>,
        to_refund: PartToRefund<'_>,
        time: impl Time,
    ) -> u64 {
        let slot = key.visit(Look { table: self, hash: None });
        let outcome =
            slot.ok_or(Retry::Absent).and_then(|slot| self.refund_slot(slot, to_refund, time));
        match outcome {
            Ok((returned, false)) => returned,
            outcome => self.finish_refund(key, plan, outcome, to_refund, time),
        }
    }

    #[inline(never)]
    fn finish_refund(
        &self,
        key: &PackedKey,
        plan: Option<&AnyAlgorithm>,
        mut outcome: Result<(u64, bool), Retry>,
        to_refund: PartToRefund<'_>,
        time: impl Time,
    ) -> u64 {
        let (key, backoff) = (self.store.hashed(key.words()), Backoff::new());
        loop {
            match outcome {
                Ok((returned, is_queued)) => {
                    if is_queued {
                        self.store.queues.wake(key.words);
                    }
                    return returned;
                }
                Err(Retry::Account) => {
                    return self.store.refund_by_account(key, plan, to_refund, &|| time.ordered());
                }
                Err(retry) => retry.stand_back(&backoff),
            }
            let slot = self.store.look(key).ok_or(Retry::Account);
            outcome = slot.and_then(|slot| self.refund_slot(slot, to_refund, time));
        }
    }

    /// Gives the permits that came back, and whether the key has waiters.
    #[inline(always)]
    fn refund_slot(
        &self,
        slot: Slot<'_>,
        to_refund: PartToRefund<'_>,
        time: impl Time,
    ) -> Result<(u64, bool), Retry> {
        let mut spare = None;
        let found = self.find(slot, None, false, Some(&mut spare))?;
        if self.store.has_voided(to_refund, found.quota) {
            return Ok((0, false));
        }
        let now = match to_refund.admission.is_latest(found.quota, found.seen.word) {
            _ if !found.quota.refills() => 0,
            true => time.quick(),
            // A reading that lags could give back permits that have refilled and been spent again.
            false => time.ordered(),
        };
        Ok((self.refund_found(&found, to_refund, now)?, found.is_queued()))
    }

    #[inline(always)]
    fn refund_found(
        &self,
        found: &Found<'_, '_, A>,
        to_refund: PartToRefund<'_>,
        now: Nanos,
    ) -> Result<u64, Retry> {
        let (Found { seen, record, .. }, quota) = (found, found.quota);
        let has_ended = |it: &Record<'_>| it.own_quota_until().is_some_and(|until| until <= now);
        if record.is_some_and(|it| has_ended(&it) || it.uncounted().is_some()) {
            return Err(Retry::Account);
        }
        let to_refund = (to_refund.admission, to_refund.permits);
        if quota.wall_anchor().is_some() && record.is_some_and(|record| record.has_notes()) {
            // The record's notes on refunds use the limiter's time, but a calendar's word uses Unix
            // time.
            return Err(Retry::Account);
        }
        let now = self.store.wall.time_for(quota, now);
        let notes = record.filter(|record| record.has_notes());
        if notes.is_none() && quota.shape() == Shape::Word {
            let mut refunds = Refunds::default();
            let apply = |refund: &Refund| self.take_out(refund, quota, *seen, now);
            let (word, returned) = refunds.refund((quota, seen.word), to_refund, now, apply);
            return match refunds == Refunds::default() {
                true => (word == seen.word || seen.replace(word))
                    .then_some(returned)
                    .ok_or(Retry::Raced),
                false => Err(Retry::Account),
            };
        }
        // A window that has no notes needs none for a refund.
        let mut state = seen.freeze().ok_or(Retry::Raced)?;
        let mut refunds = notes.map(|record| record.load_refunds()).unwrap_or_default();
        let apply = |refund: &Refund| self.take_out(refund, quota, *seen, now);
        let returned;
        (state.0.word, returned) = refunds.refund((quota, seen.word), to_refund, now, apply);
        notes.inspect(|record| record.store_refunds(&refunds));
        Ok(returned)
    }

    /// The state must be frozen, unless its word is all of it.
    #[inline(always)]
    fn take_out(&self, refund: &Refund, quota: &A, mut seen: Seen<'_>, now: Nanos) -> (u64, u64) {
        let Shape::Log { span } = quota.shape() else {
            return refund.apply_with(quota, seen.word, &mut seen.side, now);
        };
        let mut log = self.store.open_log(seen.side, quota.limit(), span);
        let outcome = refund.apply(quota, seen.word, &mut log, now);
        log.save();
        outcome
    }
}

//! Giving permits back, in place where that needs no new record.

use ratecore_algorithms::{Admission, Refund, Refunds, Shape};

use super::Table;
use super::found::Found;
use crate::clock::Time;
use crate::state::{Retry, Seen};
use crate::store::Hashed;
use crate::sync::Backoff;
use crate::{Algorithm, Nanos};

impl<A: Algorithm> Table<A> {
    /// Returns up to `permits` of `admission`, and says how many came back.
    #[inline]
    pub(crate) fn refund(&self, key: Hashed<'_>, claim: (&Admission, u64), time: impl Time) -> u64 {
        let (layout, backoff) = (self.layout(key.words.len()), Backoff::new());
        let mut slot = self.store.shard(layout, key.hash).look(key);
        loop {
            let found = slot.or_else(|| self.store.look(key)).ok_or(Retry::Account);
            let outcome = found.and_then(|slot| self.find(slot, None, false)).and_then(|found| {
                // A reading that lags would give back permits that have just refilled.
                let now = if found.quota.refills() { time.ordered() } else { 0 };
                Ok((self.refund_found(&found, claim, now)?, found.is_queued()))
            });
            match outcome {
                Ok((returned, is_queued)) => {
                    if is_queued {
                        self.store.queues.wake(key.words);
                    }
                    return returned;
                }
                Err(Retry::Account) => {
                    return self.store.refund_by_account(key, claim, &|| time.ordered());
                }
                Err(retry) => retry.stand_back(&backoff),
            }
            slot = None;
        }
    }

    #[inline(always)]
    fn refund_found(
        &self,
        found: &Found<'_, A>,
        claim: (&Admission, u64),
        now: Nanos,
    ) -> Result<u64, Retry> {
        let Found { seen, quota, record, .. } = found;
        if record.is_some_and(|it| it.terms.has_own_quota() && it.terms.until <= now) {
            return Err(Retry::Account);
        }
        let notes = record.filter(|record| record.has_notes());
        if notes.is_none() && quota.shape() == Shape::Word {
            let mut refunds = Refunds::default();
            let apply = |refund: &Refund| self.take_out(refund, quota, *seen, now);
            let (word, returned) = refunds.refund((quota, seen.word), claim, now, apply);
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
        (state.0.word, returned) = refunds.refund((quota, seen.word), claim, now, apply);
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

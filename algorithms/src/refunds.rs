//! Whether a receipt still holds, and how much it returns.

use crate::algorithm::Engine;
use crate::{Algorithm, Counters, Decision, InFlight, Lots, Nanos, Refund, Ticket};

/// What a refund needs to know of an admission.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Admission {
    pub(crate) ticket: Ticket,
    quota_id: u64,
    /// These two are the key's [`Refunds`] at the time.
    era: u64,
    pub(crate) taken_out: u64,
}

impl Admission {
    /// Whether it is known that a key whose state is `word` has spent nothing since.
    #[inline(always)]
    pub fn is_latest(&self, quota: &impl Algorithm, word: u64) -> bool {
        matches!(quota.engine(), Engine::Smooth(_) | Engine::Bucket(_))
            && word == self.ticket.full_at
    }
}

/// What has happened to one key that bears on its later refunds.
///
/// Most keys never need more than the default, and any key may go back to that at `matters_until`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Refunds {
    /// Differs after each voiding, and each time that the key leaves the default. It is odd if
    /// receipts from other eras are void.
    pub era: u64,
    /// A wrapping total of the units that refunds took from the middle of a bucket's queue.
    pub taken_out: u64,
    /// Permits that a window was charged beyond its limit. It has no room to count them, so
    /// refunds pay these off first.
    pub overdraft: u64,
    /// When the overdraft has aged out.
    pub overdraft_until: Nanos,
    /// No receipt that any of this could affect has anything to return after this time.
    pub matters_until: Nanos,
}

impl Refund {
    /// Returns the new word, and the units taken out of the state.
    #[inline]
    pub fn apply(
        &self,
        quota: &impl Algorithm,
        word: u64,
        lots: &mut impl Lots,
        now: Nanos,
    ) -> (u64, u64) {
        match quota.engine() {
            Engine::Ledger(ledger) => (word, ledger.refund(lots, self, now)),
            engine => self.apply_to_word(engine, word, now),
        }
    }

    /// [`apply`](Self::apply) for a state of any [`Shape`](crate::Shape) but a log's.
    #[inline]
    pub fn apply_with(
        &self,
        quota: &impl Algorithm,
        word: u64,
        counters: &mut impl Counters,
        now: Nanos,
    ) -> (u64, u64) {
        match quota.engine() {
            Engine::Ledger(ledger) => ledger.refund_counted(word, counters, self, now),
            engine => self.apply_to_word(engine, word, now),
        }
    }

    #[inline(always)]
    fn apply_to_word(&self, engine: Engine<'_>, word: u64, now: Nanos) -> (u64, u64) {
        match engine {
            Engine::Smooth(bucket) | Engine::Bucket(bucket) => bucket.refund(word, self, now),
            Engine::PackedWindow(packed) => packed.refund(word, self, now),
            Engine::InFlight(_) => (InFlight::release(word, self.permits), self.permits),
            Engine::Calendar(window) => window.refund(word, self, now),
            Engine::Ledger(_) => (word, 0),
        }
    }
}

impl Refunds {
    /// The record of `cost` permits that `quota` has just admitted with `decision`.
    #[inline(always)]
    pub fn admission(&self, quota: &impl Algorithm, decision: &Decision, cost: u64) -> Admission {
        let Self { era, taken_out, .. } = *self;
        Admission { ticket: Ticket::new(decision, cost), quota_id: quota.id(), era, taken_out }
    }

    /// Returns up to `permits` of `admission` to a key whose state under `quota` is `word`.
    /// `apply` takes them out of that state. The result is the new word, and the permits that came
    /// back, with a part of one counted whole.
    #[inline(always)]
    pub fn refund(
        &mut self,
        (quota, word): (&impl Algorithm, u64),
        (admission, permits): (&Admission, u64),
        now: Nanos,
        apply: impl FnOnce(&Refund) -> (u64, u64),
    ) -> (u64, u64) {
        let Admission { ticket, quota_id, era, taken_out } = *admission;
        let mut refund = Refund { ticket, permits: permits.min(ticket.cost), taken_out: 0 };
        if let Engine::InFlight(_) = quota.engine() {
            // Only a refund returns permits in flight, so their receipts are never void.
            return apply(&refund);
        }
        if quota_id != quota.id() || era != self.era && self.has_voided() {
            return (word, 0);
        }
        let Some(bucket) = quota.engine().refilling_bucket() else {
            let repaid = self.repay_overdraft(quota, &refund, now);
            refund.permits -= repaid;
            let (word, permits) = apply(&refund);
            return (word, permits + repaid);
        };
        refund.taken_out = self.taken_out.wrapping_sub(if era == self.era { taken_out } else { 0 });
        let (lowered, units) = apply(&refund);
        // Refunding the latest admission changes nothing for earlier receipts, so it needs no record.
        if units != 0 && ticket.full_at.checked_sub(refund.taken_out) != Some(word) {
            self.keep_until(quota.idle_at(word));
            self.taken_out = self.taken_out.wrapping_add(units);
        }
        (lowered, units.div_ceil(bucket.per_permit))
    }

    #[inline]
    fn repay_overdraft(&mut self, quota: &impl Algorithm, refund: &Refund, now: Nanos) -> u64 {
        let still_counts = || match quota.engine() {
            Engine::Smooth(_) | Engine::Bucket(_) => {
                refund.ticket.full_at > quota.idle_ceiling(now)
            }
            engine => match engine.grid() {
                Ok(grid) => refund.ticket.full_at > grid.locate(now).mark,
                Err(window) => window.is_open(refund.ticket.full_at, now),
            },
        };
        if now >= self.overdraft_until || !still_counts() {
            return 0;
        }
        let repaid = refund.permits.min(self.overdraft);
        self.overdraft -= repaid;
        repaid
    }

    pub(crate) fn add_overdraft(&mut self, permits: u64, until: Nanos, now: Nanos) {
        let before = if now < self.overdraft_until { self.overdraft } else { 0 };
        self.overdraft = before.saturating_add(permits);
        self.overdraft_until = self.overdraft_until.max(until);
        self.keep_until(until);
    }

    /// Voids the receipts for a usage that would have been idle at `idle_at`.
    pub(crate) fn void(&mut self, idle_at: Nanos) {
        self.keep_until(idle_at);
        // A step of a linear congruential generator, so that no earlier era comes round again.
        self.era = self.era.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(2) | 1;
        (self.overdraft, self.overdraft_until) = (0, 0);
    }

    #[inline]
    fn has_voided(&self) -> bool {
        self.era % 2 == 1
    }

    #[inline]
    pub(crate) fn keep_until(&mut self, time: Nanos) {
        if self.era == 0 {
            // No receipt of an earlier era is still refundable at this time, so the time makes a
            // new era.
            self.era = time.max(1) << 1;
        }
        self.matters_until = self.matters_until.max(time);
    }
}

//! A key's whole state, held under its lock, and what is done to it there besides checks.

use ratecore_algorithms::{FRESH, History, Storage, Ticket};

use crate::clock::{Time, nanos};
use crate::sync::{Acquire, AtomicU64, Release};
use crate::update::Seen;
use crate::{Algorithm, AnyAlgorithm, Decision, Nanos};

/// What has been done to some keys that bears on their receipts. A slot has no room for this, so
/// keys share journals, and a neighbour's entry can only make a refund smaller.
///
/// Entries are made with Release while the key is frozen, and stamps are taken with Acquire before
/// a check. So a check whose stamp includes an entry comes after what the entry records.
#[derive(Default)]
pub(crate) struct Journal {
    /// Rises by two with each reset or change of override.
    epoch: AtomicU64,
    taken_out: AtomicU64,
}

/// A journal's figures at one time.
#[derive(Clone, Copy)]
pub struct Stamp {
    /// Odd while the limiter's quota is changing.
    epoch: u64,
    taken_out: u64,
}

impl Journal {
    /// `changes` counts the starts and ends of the limiter's quota changes.
    #[inline(always)]
    pub(crate) fn stamp(&self, changes: u64) -> Stamp {
        let epoch = self.epoch.load(Acquire).wrapping_add(changes);
        Stamp { epoch, taken_out: self.taken_out.load(Acquire) }
    }

    pub(crate) fn void_receipts(&self) {
        self.epoch.fetch_add(2, Release);
    }
}

/// Permits that were charged and may be given back.
#[derive(Clone, Copy)]
pub struct Charge {
    pub(crate) ticket: Ticket,
    pub(crate) stamp: Stamp,
}

/// Permits that were charged ahead, for a waiter.
#[derive(Clone, Copy)]
pub(crate) struct Reservation {
    pub(crate) due: Nanos,
    pub(crate) decision: Decision,
    charge: Charge,
    before: u64,
    after: u64,
}

pub struct Entry<'a, S> {
    pub(crate) seen: Seen<'a>,
    pub(crate) history: &'a mut History<S>,
    /// `None` if the key is unlimited or blocked.
    pub(crate) algorithm: Option<AnyAlgorithm>,
    /// When that quota ends.
    pub(crate) until: Nanos,
    pub(crate) journal: &'a Journal,
    pub(crate) changes: u64,
}

impl<S: Storage> Entry<'_, S> {
    pub(crate) fn reset(self) {
        self.seen.freeze();
        self.history.clear();
        self.journal.void_receipts();
        self.seen.thaw(FRESH);
    }

    /// Returns whether anything came back.
    pub(crate) fn refund(mut self, charge: Charge, time: impl Time) -> bool {
        let word = self.seen.freeze();
        let refunded = self.take_out(word, charge, time.ordered());
        self.seen.thaw(refunded.unwrap_or(word));
        refunded.is_some()
    }

    /// Charges `cost` at the first time that it passes, if that is by `deadline`.
    pub(crate) fn reserve(
        self,
        cost: u64,
        deadline: Nanos,
        time: impl Time,
    ) -> Option<Reservation> {
        let algorithm = self.algorithm.filter(Algorithm::can_reserve)?;
        let before = self.seen.freeze();
        let now = time.ordered();
        let reservation = algorithm.step(before, now, cost).and_then(|first| {
            let due = now.checked_add(first.decision.retry_after().map_or(0, nanos))?;
            let step = algorithm.step(before, due, cost)?;
            let ticket = Ticket::new(&step.decision, cost);
            let charge = Charge { ticket, stamp: self.journal.stamp(self.changes) };
            let is_in_time = due <= deadline.max(now) && due < self.until;
            (step.decision.is_allowed() && is_in_time).then_some(Reservation {
                due,
                decision: step.decision,
                charge,
                before,
                after: step.word,
            })
        });
        self.seen.thaw(reservation.map_or(before, |reservation| reservation.after));
        reservation
    }

    /// Undoes the last reservation in the queue. One that has come due is an ordinary refund.
    pub(crate) fn cancel(mut self, reservation: &Reservation, time: impl Time) {
        let word = self.seen.freeze();
        let now = time.ordered();
        let is_last = now < reservation.due && word == reservation.after;
        let undone = if is_last && self.since(reservation.charge.stamp).is_some() {
            Some(reservation.before)
        } else {
            self.take_out(word, reservation.charge, now)
        };
        self.seen.thaw(undone.unwrap_or(word));
    }

    fn take_out(&mut self, word: u64, charge: Charge, now: Nanos) -> Option<u64> {
        let taken_out = self.since(charge.stamp)?;
        let (word, units) =
            self.algorithm?.refund(word, self.history, &charge.ticket, taken_out, now);
        self.journal.taken_out.fetch_add(units, Release);
        (units != 0).then_some(word)
    }

    /// The units that refunds have taken out since `stamp`, or `None` if it has been voided.
    fn since(&self, stamp: Stamp) -> Option<u64> {
        let current = self.journal.stamp(self.changes);
        let is_valid = current.epoch == stamp.epoch && stamp.epoch.is_multiple_of(2);
        is_valid.then(|| current.taken_out.wrapping_sub(stamp.taken_out))
    }
}

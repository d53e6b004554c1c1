//! What a key has spent, with the quota that it was spent under.

use ratecore::{Algorithm, AnyAlgorithm, Decision, Nanos};
use ratecore_algorithms::{FRESH, History, Lot, Standing, Ticket};

use crate::timeline::nanos;

#[derive(Clone)]
pub(crate) struct Tally {
    pub(crate) quota: AnyAlgorithm,
    /// Random, so that a reset, an expiry or a change of quota voids receipts.
    pub(crate) generation: u32,
    /// A wrapping total of the units that refunds have taken out.
    pub(crate) taken_out: u64,
    /// The time of the last charge or conversion.
    pub(crate) at: Nanos,
    pub(crate) word: u64,
    pub(crate) history: History<Vec<Lot>>,
}

/// What a refund needs to know of an admission.
#[derive(Clone, Copy)]
pub(crate) struct Charge {
    ticket: Ticket,
    generation: u32,
    taken_out: u64,
}

/// Storage for a history of this many lots.
pub(crate) fn room_for(lots: usize) -> Vec<Lot> {
    vec![Lot::default(); lots.saturating_sub(1)]
}

impl Tally {
    pub(crate) fn fresh(quota: AnyAlgorithm) -> Self {
        let (generation, history) = (fastrand::u32(..), History::default());
        Self { quota, generation, taken_out: 0, at: 0, word: FRESH, history }
    }

    pub(crate) fn consult(&self, now: Nanos, cost: u64) -> Decision {
        self.quota.consult(self.word, &self.history, now, cost).decision
    }

    /// Spends a cost above zero that [`consult`](Self::consult) has allowed with `decision`.
    pub(crate) fn charge(&mut self, decision: &Decision, now: Nanos, cost: u64) -> Charge {
        let needed = self.quota.lots_needed(self.word, &self.history, now);
        if needed > self.history.capacity() {
            self.history = self.history.copy_to(room_for(needed));
        }
        (self.word, self.at) = (self.quota.charge(self.word, &mut self.history, now, cost), now);
        let Self { generation, taken_out, .. } = *self;
        Charge { ticket: Ticket::new(decision, cost), generation, taken_out }
    }

    /// Returns whether anything came back.
    pub(crate) fn refund(&mut self, charge: &Charge, now: Nanos) -> bool {
        if charge.generation != self.generation {
            return false;
        }
        let since = self.taken_out.wrapping_sub(charge.taken_out);
        let (word, units) =
            self.quota.refund(self.word, &mut self.history, &charge.ticket, since, now);
        (self.word, self.taken_out) = (word, self.taken_out.wrapping_add(units));
        units != 0
    }

    /// The same usage at `at` under `quota`, up to its limit.
    pub(crate) fn carried(&self, quota: AnyAlgorithm, at: Nanos) -> Self {
        let standing = Standing { algorithm: &self.quota, word: self.word, history: &self.history };
        let mut history = History::new(room_for(standing.lots_needed(&quota, at)));
        let word = standing.carry(&quota, &mut history, at);
        Self { at, word, history, ..Self::fresh(quota) }
    }

    /// The first instant at which no more than `permits` are in use.
    pub(crate) fn falls_to(&self, permits: u64) -> Nanos {
        let wait = self.consult(self.at, self.quota.limit().saturating_sub(permits)).retry_after();
        self.at.saturating_add(wait.map_or(0, nanos))
    }

    pub(crate) fn idle_at(&self) -> Nanos {
        self.quota.idle_at(self.word)
    }
}

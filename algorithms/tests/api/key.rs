//! The simplest store: one key's state, driven as [`Algorithm`] tells a store to.

use ratecore_algorithms::{Algorithm, AnyAlgorithm, Decision, FRESH, History, Lot, Nanos, Step};

#[derive(Clone, Debug)]
pub(crate) struct Key {
    pub(crate) algorithm: AnyAlgorithm,
    pub(crate) word: u64,
    pub(crate) history: History<Vec<Lot>>,
    /// The history grows on demand, up to this many lots.
    room: usize,
}

impl Key {
    pub(crate) fn new(algorithm: impl Algorithm) -> Self {
        Self::with_room(algorithm, algorithm.max_lots())
    }

    pub(crate) fn with_room(algorithm: impl Algorithm, room: usize) -> Self {
        Self { algorithm: algorithm.into(), word: FRESH, history: History::default(), room }
    }

    pub(crate) fn step(&self, now: Nanos, cost: u64) -> Option<Step> {
        self.algorithm.step(self.word, now, cost)
    }

    pub(crate) fn consult(&self, now: Nanos, cost: u64) -> Step {
        self.algorithm.consult(self.word, &self.history, now, cost)
    }

    pub(crate) fn lots_needed(&self, now: Nanos) -> usize {
        self.algorithm.lots_needed(self.word, &self.history, now)
    }

    pub(crate) fn remaining(&self, now: Nanos) -> u64 {
        self.consult(now, 0).decision.remaining()
    }

    /// Decides from the word alone where that is enough.
    pub(crate) fn check(&mut self, now: Nanos, cost: u64) -> Decision {
        let Some(step) = self.step(now, cost) else { return self.check_by_history(now, cost) };
        self.word = step.word;
        step.decision
    }

    /// Decides without [`Algorithm::step`].
    pub(crate) fn check_by_history(&mut self, now: Nanos, cost: u64) -> Decision {
        let decision = self.consult(now, cost).decision;
        if decision.is_allowed() && cost != 0 {
            let lots = self.lots_needed(now).min(self.room);
            if lots > self.history.capacity() {
                self.move_history(lots);
            }
            self.word = self.algorithm.charge(self.word, &mut self.history, now, cost);
        }
        decision
    }

    #[track_caller]
    pub(crate) fn spend(&mut self, now: Nanos, cost: u64) {
        assert_eq!(self.check(now, cost).denial(), None, "cost {cost} at {now}");
    }

    pub(crate) fn move_history(&mut self, capacity: usize) {
        self.history = self.history.copy_to(vec![Lot::default(); capacity - 1]);
    }
}

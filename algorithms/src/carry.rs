//! Carries a key's usage from one quota to another.

use core::iter;

use crate::algorithm::Engine;
use crate::{Algorithm, FRESH, History, Nanos, Storage};

/// What a key owes, in units of which `per_permit` make a permit.
#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) spent: u64,
    /// What waiters have been promised beyond the limit.
    pub(crate) reserved: u64,
    pub(crate) per_permit: u64,
}

/// Permits that were spent at an instant or before it.
#[derive(Clone, Copy)]
pub(crate) struct Spending {
    pub(crate) by: Nanos,
    pub(crate) permits: u64,
}

/// A key's state, with the quota that it is kept under.
#[derive(Debug)]
pub struct Standing<'a, A, S> {
    /// The quota.
    pub algorithm: &'a A,
    /// The key's word.
    pub word: u64,
    /// The key's history.
    pub history: &'a History<S>,
}

impl<A: Algorithm, S: Storage> Standing<'_, A, S> {
    /// The most lots that [`carry`](Self::carry) adds to a history under `to`.
    pub fn lots_needed(&self, to: &impl Algorithm, now: Nanos) -> usize {
        let lots = match self.algorithm.engine() {
            Engine::Smooth(_) | Engine::Bucket(_) => 1,
            Engine::Packed(packed) => {
                packed.spending(self.word, now).filter(|lot| lot.permits != 0).count()
            }
            Engine::Ledger(ledger) => ledger.spending(self.word, self.history, now).count(),
        };
        lots.min(to.max_lots())
    }

    /// The word under `to` of a key that has used as much at `now`, or all of `to`'s limit if that
    /// is less. `history` must be empty, and receives the key's new history.
    ///
    /// Between sliding windows and logs, permits keep their age. Otherwise they count as spent now.
    pub fn carry(
        &self,
        to: &impl Algorithm,
        history: &mut History<impl Storage>,
        now: Nanos,
    ) -> u64 {
        match (self.algorithm.engine(), to.engine()) {
            (
                Engine::Smooth(from) | Engine::Bucket(from),
                Engine::Smooth(to) | Engine::Bucket(to),
            ) => to.owing(from.usage(self.word, now), now),
            (Engine::Smooth(from) | Engine::Bucket(from), _) => {
                let Usage { spent, reserved, per_permit } = from.usage(self.word, now);
                let permits = (spent + reserved).div_ceil(per_permit);
                replay(iter::once(Spending { by: now, permits }), to, history, now)
            }
            (Engine::Packed(from), _) => replay(from.spending(self.word, now), to, history, now),
            (Engine::Ledger(from), _) => {
                replay(from.spending(self.word, self.history, now), to, history, now)
            }
        }
    }
}

/// Charges the newest of `spending` that fits the limit.
fn replay(
    spending: impl Iterator<Item = Spending> + Clone,
    to: &impl Algorithm,
    history: &mut History<impl Storage>,
    now: Nanos,
) -> u64 {
    let keeps_age = matches!(to.engine(), Engine::Packed(_) | Engine::Ledger(_));
    let total: u64 = spending.clone().map(|lot| lot.permits).sum();
    let mut excess = total.saturating_sub(to.limit());
    spending.fold(FRESH, |word, Spending { by, permits }| {
        let kept = permits.saturating_sub(excess);
        excess -= permits - kept;
        let at = if keeps_age { by.min(now) } else { now };
        if kept == 0 { word } else { to.charge(word, history, at, kept) }
    })
}

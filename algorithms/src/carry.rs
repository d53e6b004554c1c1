//! Carries a key's usage from one quota to another.

use crate::algorithm::Engine;
use crate::step::Spending;
use crate::{Algorithm, FRESH, History, InFlight, Nanos, Storage};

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
        self.spending(now).count().min(to.max_lots())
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
            ) => to.carried(from, self.word, now),
            // Permits in flight are given back one by one, so none may be cut off at the limit.
            (Engine::InFlight(_), Engine::InFlight(_)) => self.word,
            _ if keeps_ages(to) => replay(self.spending(now), to, history),
            _ => to.charge(FRESH, history, now, self.in_use(now).min(to.limit())),
        }
    }

    /// The permits that have not come back at `now`, with a part of one counted whole.
    pub fn in_use(&self, now: Nanos) -> u64 {
        self.spending(now).map(|lot| lot.permits).sum()
    }

    /// What still counts at `now`, oldest first.
    pub(crate) fn spending(&self, now: Nanos) -> impl Iterator<Item = Spending> + Clone {
        let just_spent = |permits| Some(Spending { by: now, permits });
        let (undated, packed, ledger) = match self.algorithm.engine() {
            Engine::Smooth(bucket) | Engine::Bucket(bucket) => {
                (just_spent(bucket.owed(self.word, now).div_ceil(bucket.per_permit)), None, None)
            }
            Engine::InFlight(_) => (just_spent(InFlight::held(self.word)), None, None),
            Engine::Calendar(window) => (just_spent(window.spent(self.word, now)), None, None),
            Engine::PackedWindow(packed) => (None, Some(packed.spending(self.word, now)), None),
            Engine::Ledger(ledger) => {
                (None, None, Some(ledger.spending(self.word, self.history, now)))
            }
        };
        (undated
            .into_iter()
            .chain(packed.into_iter().flatten())
            .chain(ledger.into_iter().flatten()))
        .filter(|lot| lot.permits != 0)
        .map(move |lot| Spending { by: lot.by.min(now), ..lot })
    }
}

/// Whether the algorithm knows when each permit was spent.
pub(crate) fn keeps_ages(algorithm: &impl Algorithm) -> bool {
    matches!(algorithm.engine(), Engine::PackedWindow(_) | Engine::Ledger(_))
}

/// Charges the newest of `spending` that fits the limit to a fresh key.
pub(crate) fn replay(
    spending: impl Iterator<Item = Spending> + Clone,
    to: &impl Algorithm,
    history: &mut History<impl Storage>,
) -> u64 {
    let total: u128 = spending.clone().map(|lot| u128::from(lot.permits)).sum();
    let mut excess = total.saturating_sub(to.limit().into());
    spending.fold(FRESH, |word, Spending { by, permits }| {
        let kept = u128::from(permits).saturating_sub(excess) as u64;
        excess -= u128::from(permits - kept);
        if kept == 0 { word } else { to.charge(word, history, by, kept) }
    })
}

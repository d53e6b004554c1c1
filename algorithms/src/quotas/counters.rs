//! Moves a wide window's state between its counters and a history.

use super::AnyAlgorithm;
use crate::algorithm::{Engine, Sealed};
use crate::ledger::Ledger;
use crate::{Counters, History, Room, Storage};

/// For a quota whose [`Shape`](crate::Shape) is `Counters`: between those and a [`History`].
impl AnyAlgorithm {
    /// The word and history of the state that `word` and `counters` hold.
    pub fn read_counters<S: Room>(&self, word: u64, counters: &impl Counters) -> (u64, History<S>) {
        let Engine::Ledger(ledger @ Ledger { ring, .. }) = self.engine() else {
            return (word, History::default());
        };
        let (newest, total) = (word >> ledger.shift, ring.total(word, counters));
        let after = |mark| if mark == newest { 0 } else { ring.spent_after(mark, total, counters) };
        // A fresh key has no segment yet, and its lanes mean nothing.
        let expiries =
            newest.checked_sub(ledger.span).into_iter().flat_map(|mark| mark + 1..=newest);
        let in_use = newest.checked_sub(ledger.span).map_or(0, after);
        let lots = expiries
            .scan(in_use, |left, expiry| {
                let later = (*left != 0).then(|| after(expiry))?;
                Some((expiry, core::mem::replace(left, later) - later))
            })
            .filter(|&(_, permits)| permits != 0);
        (newest << ledger.shift, History::from_lots(S::for_lots(lots.clone().count()), lots))
    }

    /// Writes a state to `counters`, and returns the word that goes with them.
    pub fn write_counters(
        &self,
        word: u64,
        history: &History<impl Storage>,
        counters: &mut impl Counters,
    ) -> u64 {
        let Engine::Ledger(ledger @ Ledger { ring, .. }) = self.engine() else { return word };
        let newest = word >> ledger.shift;
        let (mut lots, mut total) = (history.lots().peekable(), 0_u64);
        for mark in newest.saturating_sub(ledger.span)..newest {
            while let Some((_, permits)) = lots.next_if(|&(expiry, _)| expiry <= mark) {
                total = total.wrapping_add(permits);
            }
            ring.set_lane(mark, total, counters);
        }
        newest << ledger.shift | ring.set_total(history.permits(), counters)
    }
}

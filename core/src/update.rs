//! The one way that a state word changes: look, decide, compare and swap.

use crate::clock::Time;
use crate::sync::{AtomicU64, Backoff, Relaxed};
use crate::{Algorithm, Decision};

/// A state word as it was just loaded. Read the clock after taking one, so that a thread that
/// stalls in between does not judge a newer state by an older time.
#[derive(Clone, Copy)]
pub(crate) struct Seen<'a> {
    pub(crate) cell: &'a AtomicU64,
    /// The cell holds the word XOR this.
    pub(crate) mask: u64,
    pub(crate) word: u64,
}

impl Seen<'_> {
    /// Relaxed, because a word publishes nothing but itself.
    #[inline(always)]
    fn replace(self, word: u64) -> bool {
        let (old, new) = (self.word ^ self.mask, word ^ self.mask);
        self.cell.compare_exchange(old, new, Relaxed, Relaxed).is_ok()
    }
}

/// Why an attempt gave no decision.
pub(crate) enum Doubt {
    /// Another thread changed the word first.
    Raced,
    /// The denial might come from a lagging clock reading.
    Narrow,
}

/// One try at a check, on a quick clock reading.
#[inline(always)]
pub(crate) fn attempt<A: Algorithm, T: Time>(
    seen: Seen<'_>,
    algorithm: &A,
    cost: u64,
    time: T,
) -> Result<Decision, Doubt> {
    let step = algorithm.step(seen.word, time.quick(), cost);
    if T::CAN_LAG && step.is_narrow {
        Err(Doubt::Narrow)
    } else if cost != 0 && step.decision.is_allowed() && !seen.replace(step.word) {
        Err(Doubt::Raced)
    } else {
        Ok(step.decision)
    }
}

/// Settles `doubt` by trying again until there is a decision, or `look` finds no state.
#[inline]
pub(crate) fn settle<'a, A: Algorithm>(
    mut doubt: Doubt,
    mut look: impl FnMut() -> Option<Seen<'a>>,
    algorithm: &A,
    cost: u64,
    time: impl Time,
) -> Option<Decision> {
    let backoff = Backoff::new();
    loop {
        let outcome = match doubt {
            Doubt::Raced => {
                // Standing back for a few cache-line transfers lets the winner run at full speed.
                for _ in 0..4 {
                    backoff.spin();
                }
                attempt(look()?, algorithm, cost, time)
            }
            Doubt::Narrow => {
                let seen = look()?;
                attempt(seen, algorithm, cost, time.ordered())
            }
        };
        match outcome {
            Ok(decision) => return Some(decision),
            Err(next) => doubt = next,
        }
    }
}

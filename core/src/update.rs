//! The one way that a state word changes: look, decide, compare and swap.

use crate::clock::Time;
use crate::sync::{AtomicU64, Backoff, Relaxed};
use crate::{Algorithm, Decision, Nanos};
use ratecore_algorithms::Step;

/// How far a quick clock reading is taken to lag, at most, behind a state loaded before it.
const MAX_LAG: Nanos = 10_000;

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
    let now = time.quick();
    let step = algorithm.step(seen.word, now, cost);
    if !step.decision.is_allowed() && is_narrow::<A, T>(algorithm, seen.word, now, cost) {
        return Err(Doubt::Narrow);
    }
    commit(seen, step)
}

/// Whether a denial at `now` has to be confirmed on an ordered reading.
#[inline(always)]
pub(crate) fn is_narrow<A: Algorithm, T: Time>(
    algorithm: &A,
    word: u64,
    now: Nanos,
    cost: u64,
) -> bool {
    T::CAN_LAG && algorithm.step(word, now.saturating_add(MAX_LAG), cost).decision.is_allowed()
}

#[inline(always)]
fn commit(seen: Seen<'_>, step: Step) -> Result<Decision, Doubt> {
    if step.word == seen.word || seen.replace(step.word) {
        Ok(step.decision)
    } else {
        Err(Doubt::Raced)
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
                backoff.spin();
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

//! The one way that a state word changes: look, decide, compare and swap.
//!
//! Where the word is not enough, the same three steps run under a lock, with the key's history.

use ratecore_algorithms::{History, MAX_WORD, Storage};

use crate::clock::Time;
use crate::sync::{AtomicU64, Backoff, Relaxed, Release};
use crate::{Algorithm, Decision, Nanos};

/// Stands in for a state while the lock's holder changes it. No state has this value, so it fails
/// every swap that is under way, and sends later checks to the lock.
pub(crate) const FROZEN: u64 = u64::MAX;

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

    /// Under the lock: replaces the word with what `change` makes of it, while no check can
    /// intervene. Returns false, without calling `change`, if a check got there first.
    #[inline(always)]
    pub(crate) fn rewrite(self, change: impl FnOnce(u64) -> u64) -> bool {
        let is_frozen = self.replace(FROZEN);
        if is_frozen {
            // Release, as every plain store to a slot is: see `Shard::look`.
            self.cell.store(change(self.word) ^ self.mask, Release);
        }
        is_frozen
    }
}

/// Why an attempt gave no decision.
#[derive(Clone, Copy)]
pub(crate) enum Doubt {
    /// Another thread changed the word first.
    Raced,
    /// The denial might come from a lagging clock reading.
    Narrow,
    /// The word is absent, frozen, or not the whole state.
    NeedsLock,
}

/// One try at a check, on a quick clock reading.
#[inline(always)]
pub(crate) fn attempt<A: Algorithm, T: Time>(
    seen: Option<Seen<'_>>,
    algorithm: &A,
    cost: u64,
    time: T,
) -> Result<Decision, Doubt> {
    let seen = seen.filter(|seen| seen.word <= MAX_WORD).ok_or(Doubt::NeedsLock)?;
    let step = algorithm.step(seen.word, time.quick(), cost).ok_or(Doubt::NeedsLock)?;
    if T::CAN_LAG && step.is_narrow {
        Err(Doubt::Narrow)
    } else if cost != 0 && step.decision.is_allowed() && !seen.replace(step.word) {
        Err(Doubt::Raced)
    } else {
        Ok(step.decision)
    }
}

/// Settles `doubt` by trying again. Returns `None` if that takes the lock.
#[inline(always)]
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
                attempt(look(), algorithm, cost, time)
            }
            Doubt::Narrow => {
                let seen = look();
                attempt(seen, algorithm, cost, time.ordered())
            }
            Doubt::NeedsLock => return None,
        };
        match outcome {
            Ok(decision) => return Some(decision),
            Err(next) => doubt = next,
        }
    }
}

/// Under the lock: decides from the whole state, and says at what time. Nothing is spent yet.
/// A reading earlier than `expected` is confirmed, as a narrow denial is.
#[inline(always)]
pub(crate) fn consult<T: Time>(
    word: u64,
    history: &History<impl Storage>,
    algorithm: &impl Algorithm,
    cost: u64,
    time: T,
    expected: Nanos,
) -> (Decision, Nanos) {
    let (mut now, mut may_lag) = (time.quick(), T::CAN_LAG);
    loop {
        let step = algorithm.consult(word, history, now, cost);
        if !(may_lag && (step.is_narrow || now < expected)) {
            return (step.decision, now);
        }
        (now, may_lag) = (time.ordered(), false);
    }
}

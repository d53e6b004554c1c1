//! The one way that a state word changes: look, decide, compare and swap.
//!
//! Where the word is not enough, the same three steps run under a lock, with the key's history.

use ratecore_algorithms::{History, MAX_WORD, Step, Storage};

use crate::clock::Time;
use crate::sync::{AtomicU64, Backoff, Relaxed, Release};
use crate::{Algorithm, Decision, Nanos};

/// Stands in for a state while the lock's holder changes it. No state has this value, so it fails
/// every swap that is under way, and sends later checks to the lock.
pub(crate) const FROZEN: u64 = u64::MAX;

/// What a caller wants to know.
#[derive(Clone, Copy)]
pub struct Ask {
    pub(crate) cost: u64,
    spends: bool,
}

impl Ask {
    #[inline(always)]
    pub(crate) fn check(cost: u64) -> Self {
        Self { cost, spends: cost != 0 }
    }

    #[inline(always)]
    pub(crate) fn peek(cost: u64) -> Self {
        Self { cost, spends: false }
    }

    /// Whether answering with `decision` changes the state.
    #[inline(always)]
    pub(crate) fn spends(self, decision: &Decision) -> bool {
        self.spends && decision.is_allowed()
    }

    #[cfg(feature = "alloc")]
    #[inline(always)]
    pub(crate) fn is_peek(self) -> bool {
        !self.spends && self.cost != 0
    }
}

/// A state word as it was just loaded. Read the clock after taking one, so that a thread that
/// stalls in between does not judge a newer state by an older time.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub(crate) cell: &'a AtomicU64,
    /// The cell holds the word XOR this.
    pub(crate) mask: u64,
    pub(crate) word: u64,
}

impl<'a> Seen<'a> {
    /// Relaxed: the caller holds the lock, or the cell is not in a table.
    #[inline(always)]
    pub(crate) fn load(cell: &'a AtomicU64, mask: u64) -> Self {
        Self { cell, mask, word: cell.load(Relaxed) ^ mask }
    }

    /// Under the lock: takes the word, so that a check which lands just before is kept and a later
    /// one fails. Release, like [`thaw`](Self::thaw).
    #[inline(always)]
    pub(crate) fn freeze(self) -> u64 {
        self.cell.swap(FROZEN ^ self.mask, Release) ^ self.mask
    }

    /// Release, as every store to a slot is: see `Shard::look`.
    #[inline(always)]
    pub(crate) fn thaw(self, word: u64) {
        self.cell.store(word ^ self.mask, Release);
    }

    /// Relaxed, because a word publishes nothing but itself.
    #[inline(always)]
    pub(crate) fn replace(self, word: u64) -> bool {
        let (old, new) = (self.word ^ self.mask, word ^ self.mask);
        self.cell.compare_exchange(old, new, Relaxed, Relaxed).is_ok()
    }

    /// Under the lock: replaces the word with what `change` makes of it, while no check can
    /// intervene. Returns false, without calling `change`, if a check got there first.
    #[inline(always)]
    pub(crate) fn rewrite(self, change: impl FnOnce(u64) -> u64) -> bool {
        let is_frozen = self.replace(FROZEN);
        if is_frozen {
            self.thaw(change(self.word));
        }
        is_frozen
    }
}

/// Why an attempt gave no decision.
#[derive(Clone, Copy)]
// A whole word, or results that share its place are copied a byte at a time.
#[repr(u64)]
pub(crate) enum Doubt {
    /// Another thread changed the word first.
    Raced,
    /// The denial might come from a lagging clock reading.
    Narrow,
    /// The word is absent, frozen, or not the whole state.
    NeedsLock,
}

/// One try at a decision. Unless `is_ordered`, it is on a quick clock reading.
#[inline(always)]
pub(crate) fn attempt<A: Algorithm, T: Time>(
    seen: Seen<'_>,
    algorithm: &A,
    ask: Ask,
    time: T,
    is_ordered: bool,
) -> Result<Decision, Doubt> {
    if seen.word > MAX_WORD {
        return Err(Doubt::NeedsLock);
    }
    let step = algorithm.step(seen.word, time.read(is_ordered), ask.cost);
    commit(seen, step, ask, T::CAN_LAG && !is_ordered)
}

/// Makes `step` take effect, unless it is a narrow denial on a reading that `may_lag`.
#[inline(always)]
pub(crate) fn commit(
    seen: Seen<'_>,
    step: Option<Step>,
    ask: Ask,
    may_lag: bool,
) -> Result<Decision, Doubt> {
    let step = step.ok_or(Doubt::NeedsLock)?;
    if may_lag && step.is_narrow {
        Err(Doubt::Narrow)
    } else if ask.spends(&step.decision) && !seen.replace(step.word) {
        Err(Doubt::Raced)
    } else {
        Ok(step.decision)
    }
}

/// Settles `doubt` with more attempts. Returns `None` if that takes the lock.
#[inline(always)]
pub(crate) fn settle(
    mut doubt: Doubt,
    mut attempt: impl FnMut(bool) -> Result<Decision, Doubt>,
) -> Option<Decision> {
    let backoff = Backoff::new();
    loop {
        match doubt {
            Doubt::NeedsLock => return None,
            // Standing back for a few cache-line transfers lets the winner run at full speed.
            Doubt::Raced => (0..4).for_each(|_| backoff.spin()),
            Doubt::Narrow => {}
        }
        match attempt(matches!(doubt, Doubt::Narrow)) {
            Ok(decision) => return Some(decision),
            Err(next) => doubt = next,
        }
    }
}

/// A copy of a decision that goes to or comes from a call. Without it, the decisions of the inline
/// paths beside that call would pass through memory too, and stall on being read back.
#[inline(always)]
pub(crate) fn apart(decision: &Decision) -> Decision {
    decision.with_overflow(decision.is_overflow())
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

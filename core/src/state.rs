//! The two ways in which a key's state changes.
//!
//! Most changes are one compare-and-swap of its word. One that also writes the words beside it
//! first swaps in [`FROZEN`], which keeps out other calls for that key alone, and ends by storing
//! the new word.

use ratecore_algorithms::{Admission, Counters, Refunds, Turn};

use crate::sync::{Acquire, AtomicU64, Backoff, Relaxed, Release};
use crate::{Algorithm, Decision, Nanos};

/// Stands in for a word while one thread has the state to itself. No state has this value, so it
/// fails every swap that is under way.
pub(crate) const FROZEN: u64 = u64::MAX;

/// What a caller wants to know. It is two words, so that it travels in registers.
#[derive(Clone, Copy)]
pub struct Ask {
    pub(crate) cost: u64,
    /// Two flags, and above them the permits that waiters who go first want.
    manner: u64,
}

const SPENDS: u64 = 1;
const WANTS_ADMISSION: u64 = 2;
const FLAG_BITS: u32 = 2;

impl Ask {
    /// Whoever is not waiting comes after all who are.
    pub(crate) const WHOLE_QUEUE: u64 = u64::MAX >> FLAG_BITS;

    #[inline(always)]
    pub(crate) fn peek(cost: u64) -> Self {
        Self { cost, manner: Self::WHOLE_QUEUE << FLAG_BITS }
    }

    #[inline(always)]
    pub(crate) fn check(cost: u64) -> Self {
        Self::peek(cost).with(SPENDS, cost != 0)
    }

    /// A check whose answer has an admission to refund.
    #[inline(always)]
    pub(crate) fn refundable(cost: u64) -> Self {
        Self::check(cost).with(WANTS_ADMISSION, true)
    }

    /// The same, after waiters who want `ahead` permits.
    #[inline(always)]
    pub(crate) fn behind(self, ahead: u64) -> Self {
        let flags = self.manner & (SPENDS | WANTS_ADMISSION);
        Self { manner: ahead.min(Self::WHOLE_QUEUE) << FLAG_BITS | flags, ..self }
    }

    /// Whether answering with `decision` changes the state.
    #[inline(always)]
    pub(crate) fn spends(self, decision: &Decision) -> bool {
        self.manner & SPENDS != 0 && decision.is_allowed()
    }

    #[inline(always)]
    pub(crate) fn wants_admission(self) -> bool {
        self.manner & WANTS_ADMISSION != 0
    }

    /// The permits that go first, in a queue whose waiters want `all` between them.
    pub(crate) fn ahead_in(self, all: impl FnOnce() -> u64) -> u64 {
        Some(self.manner >> FLAG_BITS)
            .filter(|&ahead| ahead != Self::WHOLE_QUEUE)
            .unwrap_or_else(all)
    }

    /// Whether it must give way if the key has waiters.
    #[inline(always)]
    pub(crate) fn yields_to_queue(self) -> bool {
        self.manner >> FLAG_BITS != 0 && self.cost != 0
    }

    #[cfg(feature = "alloc")]
    #[inline(always)]
    pub(crate) fn is_peek(self) -> bool {
        self.manner & SPENDS == 0 && self.cost != 0
    }

    #[inline(always)]
    fn with(self, flag: u64, is_set: bool) -> Self {
        Self { manner: self.manner | if is_set { flag } else { 0 }, ..self }
    }
}

/// A decision, and what there is to refund if it spent anything.
#[derive(Clone, Copy)]
pub struct Answer {
    pub(crate) decision: Decision,
    pub(crate) admission: Option<Admission>,
}

impl Answer {
    #[inline(always)]
    pub(crate) fn new(
        decision: Decision,
        quota: &impl Algorithm,
        refunds: &Refunds,
        ask: Ask,
    ) -> Self {
        let is_wanted = ask.wants_admission() && ask.spends(&decision);
        Self {
            decision,
            admission: is_wanted.then(|| refunds.admission(quota, &decision, ask.cost)),
        }
    }

    /// A copy of an answer that comes from a call. Without it, the answers of the inline paths
    /// beside that call would pass through memory too, and stall on being read back.
    #[inline(always)]
    pub(crate) fn copied(&self) -> Self {
        let decision = self.decision.with_overflow(self.decision.is_overflow());
        Self { decision, admission: self.admission }
    }
}

impl From<Decision> for Answer {
    #[inline(always)]
    fn from(decision: Decision) -> Self {
        Self { decision, admission: None }
    }
}

/// Why an attempt gave no decision.
#[derive(Clone, Copy, PartialEq, Eq)]
// With a one-byte tag, a `Result` that holds this would be copied a byte at a time.
#[repr(u64)]
pub(crate) enum Retry {
    /// Another thread changed the word first.
    Raced,
    /// The denial might come from a lagging clock reading.
    Narrow,
    /// Another thread has the state to itself.
    Frozen,
    /// The key's whole account must be loaded.
    Account,
    /// The table is due to be tidied.
    #[cfg(feature = "alloc")]
    Tidy,
    /// The key is not where the first quota's layout would put it.
    #[cfg(feature = "alloc")]
    Absent,
}

impl Retry {
    /// Gives the thread that is in the way time to finish.
    #[inline]
    pub(crate) fn stand_back(self, backoff: &Backoff) {
        match self {
            // Waiting for a few cache-line transfers lets the thread that won keep the line and go on.
            Self::Raced => (0..4).for_each(|_| backoff.spin()),
            Self::Frozen => backoff.snooze(),
            _ => {}
        }
    }
}

/// The words beside a state's own: a window's counters, or the ends of a log.
///
/// They are written only while the word is frozen. The stores are Releases and the loads Acquires,
/// so a reader that sees a new value also sees that the word has changed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Side<'a>(pub(crate) &'a [AtomicU64]);

impl Counters for Side<'_> {
    #[inline(always)]
    fn get(&self, index: usize) -> u64 {
        self.0[index].load(Acquire)
    }

    #[inline(always)]
    fn set(&mut self, index: usize, value: u64) {
        self.0[index].store(value, Release);
    }
}

/// A state as it was just loaded. Read the clock after taking one, so that a thread that stalls in
/// between does not judge a newer state by an older time.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub(crate) cell: &'a AtomicU64,
    /// The cell holds the word XOR this.
    pub(crate) mask: u64,
    pub(crate) word: u64,
    pub(crate) side: Side<'a>,
}

impl<'a> Seen<'a> {
    #[inline(always)]
    pub(crate) fn load(cell: &'a AtomicU64, mask: u64, side: Side<'a>) -> Self {
        // Acquire pairs with the Release that ends a freeze, which publishes the side words.
        Self { cell, mask, word: cell.load(Acquire) ^ mask, side }
    }

    #[inline(always)]
    pub(crate) fn is_unchanged(self) -> bool {
        self.cell.load(Relaxed) == self.word ^ self.mask
    }

    /// Relaxed, because a word that changes alone publishes nothing but itself.
    #[inline(always)]
    pub(crate) fn replace(self, word: u64) -> bool {
        let (old, new) = (self.word ^ self.mask, word ^ self.mask);
        self.cell.compare_exchange(old, new, Relaxed, Relaxed).is_ok()
    }

    /// Takes the state, unless its word has changed. That must not have been frozen when seen.
    #[inline(always)]
    pub(crate) fn freeze(self) -> Option<Frozen<'a>> {
        let (old, new) = (self.word ^ self.mask, FROZEN ^ self.mask);
        // Acquire, as in `load`: a log can change and leave the same word.
        self.cell.compare_exchange(old, new, Acquire, Relaxed).ok().map(|_| Frozen(self))
    }

    /// Takes the state, whatever it has become. The caller must know that it stays in this cell.
    #[inline]
    pub(crate) fn seize(mut self) -> Frozen<'a> {
        let backoff = Backoff::new();
        loop {
            if self.word == FROZEN {
                backoff.snooze();
            } else if let Some(frozen) = self.freeze() {
                return frozen;
            }
            self = Self::load(self.cell, self.mask, self.side);
        }
    }

    /// Stores a step's word and its turn, unless the word has changed.
    #[inline(always)]
    pub(crate) fn commit(self, word: u64, turn: Option<Turn>) -> bool {
        if turn.is_none() {
            return self.replace(word);
        }
        let Some(mut frozen) = self.freeze() else { return false };
        frozen.store(word, turn);
        true
    }

    /// One try at a decision under a `quota` that [can step](Algorithm::can_step). If `now` is a
    /// reading that `may_lag`, a narrow denial is not trusted.
    #[inline(always)]
    pub(crate) fn attempt<A: Algorithm>(
        self,
        quota: &A,
        ask: Ask,
        (now, may_lag): (Nanos, bool),
    ) -> Result<Decision, Retry> {
        let step = quota.step_with(self.word, &self.side, now, ask.cost).ok_or(Retry::Account)?;
        if may_lag && step.is_narrow {
            return Err(Retry::Narrow);
        }
        let holds = match ask.spends(&step.decision) {
            true => self.commit(step.word, step.turn),
            // The counters were read one at a time, and a turn may have come in between.
            false => quota.max_lots() == 0 || self.is_unchanged(),
        };
        if holds { Ok(step.decision) } else { Err(Retry::Raced) }
    }
}

/// A state that this thread has to itself. Dropping it stores the word as it then stands.
pub(crate) struct Frozen<'a>(pub(crate) Seen<'a>);

impl Frozen<'_> {
    #[inline(always)]
    pub(crate) fn store(&mut self, word: u64, turn: Option<Turn>) {
        if let Some(turn) = turn {
            turn.apply(&mut self.0.side);
        }
        self.0.word = word;
    }

    /// Leaves the cell frozen, because the state has moved elsewhere or is gone.
    #[inline(always)]
    pub(crate) fn abandon(self) {
        core::mem::forget(self);
    }
}

impl Drop for Frozen<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.cell.store(self.0.word ^ self.0.mask, Release);
    }
}

//! What the engines take and give.

use crate::counters::Turn;
use crate::decision::{Decision, Reading, Ticket};
use crate::grid::{NARROW, Nanos};

/// The state of a key that has spent nothing.
pub const FRESH: u64 = 0;

/// The largest state an algorithm produces. A store may use larger words as markers.
pub const MAX_WORD: u64 = u64::MAX - (1 << 30);

/// A decision, and the state that it leaves behind.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// The state to store. It is the old one unless something was spent.
    pub word: u64,
    /// What to tell the caller, once the state is stored.
    pub decision: Decision,
    /// Whether this is a denial that might not stand [`NARROW`](Self::NARROW) later.
    pub is_narrow: bool,
    /// What must be written to the key's counters together with the word, if anything.
    pub turn: Option<Turn>,
}

impl Step {
    /// A clock read that the processor ran early lags by less than this, so only a denial that
    /// ends this soon needs confirming.
    pub const NARROW: Nanos = NARROW;

    #[inline(always)]
    pub(crate) fn new(word: u64, decision: Decision) -> Self {
        Self { word, decision, is_narrow: false, turn: None }
    }

    /// A window's answer to a request that it does not charge.
    #[inline(always)]
    pub(crate) fn unspent(
        word: u64,
        reading: Reading,
        cost: u64,
        mark_soon: u64,
        retry_at: impl FnOnce() -> u64,
    ) -> Self {
        if cost == 0 {
            Self::new(word, Decision::allowed(reading))
        } else if cost > reading.scale.limit {
            Self::new(word, Decision::never(reading))
        } else {
            let retry_at = retry_at();
            let denial = Self::new(word, Decision::later(reading, retry_at));
            Self { is_narrow: retry_at <= mark_soon, ..denial }
        }
    }
}

/// What a key's state needs besides its word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Nothing.
    Word,
    /// This many words of [`Counters`](crate::Counters), or else [`Lots`](crate::Lots).
    Counters(usize),
    /// [`Lots`](crate::Lots) of up to 65,535 permits in all, whose expiries are less than `span` apart.
    Log {
        /// The marks for which a permit counts.
        span: u64,
    },
}

/// The last `permits` of an admission, on their way back.
#[derive(Clone, Copy, Debug)]
pub struct Refund {
    pub(crate) ticket: Ticket,
    pub(crate) permits: u64,
    /// At least the units that other refunds have taken out since the admission.
    pub(crate) taken_out: u64,
}

/// Permits that were spent at an instant or before it.
#[derive(Clone, Copy)]
pub(crate) struct Spending {
    pub(crate) by: Nanos,
    pub(crate) permits: u64,
}

//! What a store needs from an algorithm.

use core::fmt::Debug;

use crate::bucket::Bucket;
use crate::decision::Reading;
use crate::ledger::Ledger;
use crate::packed::Packed;
use crate::{AnyAlgorithm, Decision, History, Storage, Ticket};

/// Nanoseconds on a limiter's timeline.
pub type Nanos = u64;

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
}

impl Step {
    /// A clock read that the processor ran early lags by less than this, so only a denial that
    /// ends this soon needs confirming.
    pub const NARROW: Nanos = 10_000;

    #[inline(always)]
    pub(crate) fn new(word: u64, decision: Decision) -> Self {
        Self { word, decision, is_narrow: false }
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
        } else if cost > reading.meter.limit {
            Self::new(word, Decision::never(reading))
        } else {
            let retry_at = retry_at();
            Self {
                word,
                decision: Decision::later(reading, retry_at),
                is_narrow: retry_at <= mark_soon,
            }
        }
    }
}

/// The arithmetic behind an algorithm. For a concrete type, a match on it compiles to nothing.
#[derive(Debug)]
pub enum Engine<'a> {
    /// A bucket that gains one unit at each mark.
    Smooth(&'a Bucket),
    /// A bucket whose units are permits.
    Bucket(&'a Bucket),
    Packed(&'a Packed),
    Ledger(&'a Ledger),
}

impl<'a> Engine<'a> {
    #[inline(always)]
    pub(crate) fn of(bucket: &'a Bucket) -> Self {
        if bucket.is_smooth() { Self::Smooth(bucket) } else { Self::Bucket(bucket) }
    }
}

pub trait Sealed {
    fn engine(&self) -> Engine<'_>;
}

/// A quota and the arithmetic that enforces it.
///
/// The methods are for authors of stores; a limiter calls them for you. A key's state is a word,
/// which starts as [`FRESH`], and for some algorithms a [`History`]. To decide a request, call
/// [`consult`](Self::consult), and then [`charge`](Self::charge) if it is allowed.
/// [`step`](Self::step) does both at once where the word is enough.
pub trait Algorithm: Copy + Debug + Into<AnyAlgorithm> + Send + Sync + Sealed + 'static {
    /// Room for any history of this type that is small enough to need no allocator.
    type Inline: Storage + Default + Send;

    /// Whether [`Inline`](Self::Inline) is enough for every quota of this type.
    const FITS_INLINE: bool = true;

    /// The most that one key can spend at once.
    #[inline]
    fn limit(&self) -> u64 {
        match self.engine() {
            Engine::Smooth(bucket) | Engine::Bucket(bucket) => bucket.limit,
            Engine::Packed(packed) => packed.limit,
            Engine::Ledger(ledger) => ledger.limit,
        }
    }

    /// The most lots that a key's history holds. Zero if the word is the whole state.
    #[inline(always)]
    fn max_lots(&self) -> usize {
        match self.engine() {
            Engine::Ledger(ledger) => ledger.max_lots(),
            _ => 0,
        }
    }

    /// Whether [`step`](Self::step) ever answers.
    #[inline(always)]
    fn can_step(&self) -> bool {
        match self.engine() {
            Engine::Ledger(ledger) => ledger.has_summary(),
            _ => true,
        }
    }

    /// Decides a request for `cost` permits from the word alone, if that is enough.
    #[inline(always)]
    fn step(&self, word: u64, now: Nanos, cost: u64) -> Option<Step> {
        match self.engine() {
            Engine::Smooth(bucket) => Some(bucket.step::<true>(word, now, cost)),
            Engine::Bucket(bucket) => Some(bucket.step::<false>(word, now, cost)),
            Engine::Packed(packed) => Some(packed.step(word, now, cost)),
            Engine::Ledger(ledger) => ledger.step(word, now, cost),
        }
    }

    /// Decides a request, and changes nothing: the step's word is the old one.
    #[inline(always)]
    fn consult(&self, word: u64, history: &History<impl Storage>, now: Nanos, cost: u64) -> Step {
        let step = match self.engine() {
            Engine::Smooth(bucket) => bucket.step::<true>(word, now, cost),
            Engine::Bucket(bucket) => bucket.step::<false>(word, now, cost),
            Engine::Packed(packed) => packed.step(word, now, cost),
            Engine::Ledger(ledger) => ledger.consult(word, history, now, cost),
        };
        Step { word, ..step }
    }

    /// The lots that `history` must have room for if a charge at `now` is not to blur it.
    #[inline(always)]
    fn lots_needed(&self, word: u64, history: &History<impl Storage>, now: Nanos) -> usize {
        match self.engine() {
            Engine::Ledger(ledger) => ledger.lots_needed(word, history, now),
            _ => 0,
        }
    }

    /// Spends a cost above zero that [`consult`](Self::consult) has allowed. Returns the new word.
    #[inline(always)]
    fn charge(&self, word: u64, history: &mut History<impl Storage>, now: Nanos, cost: u64) -> u64 {
        match self.engine() {
            Engine::Ledger(ledger) => ledger.charge(word, history, now, cost),
            _ => self.step(word, now, cost).map_or(word, |step| step.word),
        }
    }

    /// Gives back the part of an admission that time has not. Returns the new word, and the units
    /// taken out of the old one.
    ///
    /// `taken_out` is at least the sum of those units over the key's refunds since the admission.
    /// The quota must not have changed meanwhile, nor the key been reset.
    fn refund(
        &self,
        word: u64,
        history: &mut History<impl Storage>,
        ticket: &Ticket,
        taken_out: u64,
        now: Nanos,
    ) -> (u64, u64) {
        match self.engine() {
            Engine::Smooth(bucket) | Engine::Bucket(bucket) => {
                let units = bucket.refundable(word, ticket, taken_out, now);
                (word - units, units)
            }
            Engine::Packed(packed) => packed.refund(word, ticket, now),
            Engine::Ledger(ledger) => ledger.refund(word, history, ticket, now),
        }
    }

    /// Whether a charge at a future time holds a waiter's place: it leaves the key owing more than
    /// its limit, and so denies everything until then.
    #[inline]
    fn can_reserve(&self) -> bool {
        matches!(self.engine(), Engine::Smooth(_) | Engine::Bucket(_))
    }

    /// The largest word that decides as [`FRESH`] does from `now` on, and so can be forgotten.
    #[inline]
    fn idle_ceiling(&self, now: Nanos) -> u64 {
        match self.engine() {
            Engine::Smooth(bucket) | Engine::Bucket(bucket) => bucket.idle_ceiling(now),
            Engine::Packed(packed) => packed.idle_ceiling(now),
            Engine::Ledger(ledger) => ledger.idle_ceiling(now),
        }
    }

    /// The first instant at which `word` is idle. It is never sooner for a larger word.
    fn idle_at(&self, word: u64) -> Nanos {
        match self.engine() {
            Engine::Smooth(bucket) | Engine::Bucket(bucket) => bucket.idle_at(word),
            Engine::Packed(packed) => packed.idle_at(word),
            Engine::Ledger(ledger) => ledger.idle_at(word),
        }
    }
}

//! What a store needs from an algorithm.

use core::fmt::Debug;

use crate::bucket::Bucket;
use crate::grid::Grid;
use crate::ledger::Ledger;
use crate::packed::PackedWindow;
use crate::words::{self, EngineKind, EngineWords, QUOTA_WORDS};
use crate::{
    AnyAlgorithm, CalendarWindow, Counters, FRESH, History, InFlight, Lots, Nanos, QuotaWords,
    Refund, Room, Shape, Step, Storage, Ticket, WallAnchor,
};

/// The arithmetic behind an algorithm. For a concrete type, a match on it compiles to nothing.
#[derive(Clone, Copy, Debug)]
pub enum Engine<'a> {
    /// A bucket that gains one unit at each mark.
    Smooth(&'a Bucket),
    /// A bucket whose units are permits.
    Bucket(&'a Bucket),
    PackedWindow(&'a PackedWindow),
    Ledger(&'a Ledger),
    InFlight(&'a InFlight),
    Calendar(&'a CalendarWindow),
}

impl<'a> Engine<'a> {
    #[inline(always)]
    pub(crate) fn of(bucket: &'a Bucket) -> Self {
        if bucket.is_smooth() { Self::Smooth(bucket) } else { Self::Bucket(bucket) }
    }

    /// Its evenly spaced marks, or else the calendar that it follows.
    #[inline(always)]
    pub(crate) fn grid(self) -> Result<&'a Grid, &'a CalendarWindow> {
        match self {
            Self::Smooth(Bucket { grid, .. })
            | Self::Bucket(Bucket { grid, .. })
            | Self::PackedWindow(PackedWindow { grid, .. })
            | Self::Ledger(Ledger { grid, .. })
            | Self::InFlight(InFlight { grid, .. }) => Ok(grid),
            Self::Calendar(window) => Err(window),
        }
    }

    /// The bucket, unless it stands for a fixed window.
    #[inline(always)]
    pub(crate) fn refilling_bucket(self) -> Option<&'a Bucket> {
        match self {
            Self::Smooth(bucket) | Self::Bucket(bucket) if !bucket.is_window => Some(bucket),
            _ => None,
        }
    }

    /// The most permits that can return at one instant, and the marks until as many can again.
    fn refill(self) -> (u64, u64) {
        match self {
            Self::Smooth(bucket) => (1, bucket.per_permit),
            Self::Bucket(bucket) => (bucket.per_mark, 1),
            Self::PackedWindow(packed) => (packed.limit, packed.span),
            Self::Ledger(ledger) => (ledger.limit, ledger.span),
            Self::InFlight(in_flight) => (in_flight.limit, 0),
            Self::Calendar(window) => (window.limit, 1),
        }
    }
}

fn words_of(engine: Engine<'_>) -> QuotaWords {
    let (kind, (grid, own)) = match engine {
        Engine::Smooth(bucket) | Engine::Bucket(bucket) => (
            if bucket.is_window { EngineKind::FixedWindow } else { EngineKind::Bucket },
            bucket.to_words(),
        ),
        Engine::PackedWindow(packed) => (EngineKind::PackedWindow, packed.to_words()),
        Engine::Ledger(ledger) => (EngineKind::Ledger, ledger.to_words()),
        Engine::InFlight(in_flight) => (EngineKind::InFlight, in_flight.engine_words()),
        Engine::Calendar(window) => (EngineKind::Calendar, window.engine_words()),
    };
    let mut words = [kind as u64; QUOTA_WORDS];
    words[..10].copy_from_slice(&grid);
    words[10..14].copy_from_slice(&own);
    words
}

pub trait Sealed {
    fn engine(&self) -> Engine<'_>;

    fn restore(kind: EngineKind, words: EngineWords) -> Self;
}

/// A quota and the arithmetic that enforces it.
///
/// The methods are for authors of stores; a limiter calls them for you. A key's state is a word,
/// which starts as [`FRESH`], and for some algorithms a [`History`]. To decide a request, call
/// [`consult`](Self::consult), and then [`charge`](Self::charge) if it is allowed.
/// [`step`](Self::step) does both at once where the word is enough. An [`Account`](crate::Account)
/// adds the rules for refunds, overrides and changes of quota.
pub trait Algorithm: Copy + Debug + Into<AnyAlgorithm> + Send + Sync + Sealed + 'static {
    /// Room for any history of this type that is small enough to need no allocator.
    type Inline: Room + Clone + Send;

    /// Whether [`Inline`](Self::Inline) is enough for every quota of this type.
    const FITS_INLINE: bool = true;

    /// Whether the word is the whole state for every quota of this type.
    const IS_ONE_WORD: bool = Self::FITS_INLINE && size_of::<Self::Inline>() == 0;

    /// The most that one key can spend at once.
    #[inline]
    fn limit(&self) -> u64 {
        match self.engine() {
            Engine::Smooth(bucket) | Engine::Bucket(bucket) => bucket.limit,
            Engine::PackedWindow(packed) => packed.limit,
            Engine::Ledger(ledger) => ledger.limit,
            Engine::InFlight(in_flight) => in_flight.limit,
            Engine::Calendar(window) => window.limit,
        }
    }

    /// A 64-bit hash of the quota, which stands for it where comparing the whole would be slow.
    #[inline(always)]
    fn id(&self) -> u64 {
        self.engine().grid().map_or_else(|window| window.id, |grid| grid.id)
    }

    /// Where the quota takes the timeline to lie on the wall clock, if it follows a calendar.
    #[inline(always)]
    fn wall_anchor(&self) -> Option<WallAnchor> {
        self.engine().grid().err().map(|window| window.anchor)
    }

    /// `quota`, if it is of this type.
    fn from_any(quota: AnyAlgorithm) -> Option<Self> {
        let own = Self::from_words(quota.to_words());
        let is_misread = matches!(own.engine(), Engine::Smooth(bucket) if !bucket.is_smooth());
        (own.into() == quota && !is_misread).then_some(own)
    }

    /// What a key's state needs besides its word.
    #[inline(always)]
    fn shape(&self) -> Shape {
        match self.engine() {
            Engine::Ledger(ledger) => ledger.shape(),
            _ => Shape::Word,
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

    /// Whether every admission changes the word, so that swapping it makes a step safe among
    /// threads. Otherwise a store must keep other callers out while it reads the state.
    #[inline(always)]
    fn can_step(&self) -> bool {
        match self.engine() {
            Engine::Ledger(ledger) => ledger.ring.is_total_in_word(),
            _ => true,
        }
    }

    /// Decides a request for `cost` permits from the word alone, if that is the whole state.
    #[inline(always)]
    fn step(&self, word: u64, now: Nanos, cost: u64) -> Option<Step> {
        match self.engine() {
            Engine::Smooth(bucket) => Some(bucket.step::<true>(word, now, cost)),
            Engine::Bucket(bucket) => Some(bucket.step::<false>(word, now, cost)),
            Engine::PackedWindow(packed) => Some(packed.step(word, now, cost)),
            Engine::InFlight(in_flight) => Some(in_flight.decide(word, now, cost)),
            Engine::Calendar(window) => Some(window.step(word, now, cost)),
            Engine::Ledger(_) => None,
        }
    }

    /// [`step`](Self::step) for a state that may have [`Counters`]. Returns `None` only for a log.
    #[inline(always)]
    fn step_with(
        &self,
        word: u64,
        counters: &impl Counters,
        now: Nanos,
        cost: u64,
    ) -> Option<Step> {
        match self.engine() {
            Engine::Ledger(ledger) => {
                ledger.ring.exists().then(|| ledger.step(word, counters, now, cost))
            }
            _ => self.step(word, now, cost),
        }
    }

    /// Decides a request, and changes nothing: the step's word is the old one.
    #[inline(always)]
    fn consult(&self, word: u64, lots: &impl Lots, now: Nanos, cost: u64) -> Step {
        let step = match self.engine() {
            Engine::Smooth(bucket) => bucket.step::<true>(word, now, cost),
            Engine::Bucket(bucket) => bucket.step::<false>(word, now, cost),
            Engine::PackedWindow(packed) => packed.step(word, now, cost),
            Engine::InFlight(in_flight) => in_flight.decide(word, now, cost),
            Engine::Calendar(window) => window.step(word, now, cost),
            Engine::Ledger(ledger) => ledger.consult(word, lots, now, cost),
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
    fn charge(&self, word: u64, lots: &mut impl Lots, now: Nanos, cost: u64) -> u64 {
        match self.engine() {
            Engine::Ledger(ledger) => ledger.charge(word, lots, now, cost),
            _ => self.step(word, now, cost).map_or(word, |step| step.word),
        }
    }

    /// Gives back an admission, except what has already refilled. Returns the new word, and the
    /// units taken out of the old one.
    ///
    /// `taken_out` is at least the sum of those units over the key's refunds since the admission.
    /// The quota must not have changed meanwhile, nor the key been reset.
    fn refund(
        &self,
        word: u64,
        lots: &mut impl Lots,
        ticket: &Ticket,
        taken_out: u64,
        now: Nanos,
    ) -> (u64, u64) {
        Refund { ticket: *ticket, permits: ticket.cost, taken_out }.apply(self, word, lots, now)
    }

    /// The largest word that decides as [`FRESH`] does from `now` on, and so can be forgotten.
    #[inline]
    fn idle_ceiling(&self, now: Nanos) -> u64 {
        match self.engine() {
            Engine::Smooth(bucket) | Engine::Bucket(bucket) => bucket.idle_ceiling(now),
            Engine::PackedWindow(packed) => packed.idle_ceiling(now),
            Engine::Ledger(ledger) => ledger.idle_ceiling(now),
            Engine::InFlight(in_flight) => in_flight.second(now),
            Engine::Calendar(window) => window.idle_ceiling(now),
        }
    }

    /// The first instant at which `word` is idle. It is never sooner for a larger word.
    fn idle_at(&self, word: u64) -> Nanos {
        match self.engine() {
            Engine::Smooth(bucket) | Engine::Bucket(bucket) => bucket.idle_at(word),
            Engine::PackedWindow(packed) => packed.idle_at(word),
            Engine::Ledger(ledger) => ledger.idle_at(word),
            Engine::InFlight(in_flight) => in_flight.unused_since(word),
            Engine::Calendar(window) => window.idle_at(word),
        }
    }

    /// Whether permits come back with time, as all do but those [in flight](InFlight).
    #[inline]
    fn refills(&self) -> bool {
        !matches!(self.engine(), Engine::InFlight(_))
    }

    /// When a key that spends its whole limit at `now` has all of it again.
    fn refilled_at(&self, now: Nanos) -> Nanos {
        let mut history = History::new([]);
        self.idle_at(self.charge(FRESH, &mut history, now, self.limit()))
    }

    /// The earliest time by which a key can have been admitted `total` permits, which may be more
    /// than its limit, as a queue's are. `ready_at` says when it can spend a cost within the limit.
    fn earliest_for(&self, total: u64, ready_at: impl FnOnce(u64) -> Nanos) -> Nanos {
        let (permits, marks) = self.engine().refill();
        let refills = total.saturating_sub(self.limit()).div_ceil(permits.max(1));
        let ready_at = ready_at(total.saturating_sub(refills.saturating_mul(permits)));
        let grid = match self.engine().grid() {
            Ok(grid) => grid,
            Err(window) => return window.turned_at(ready_at, refills),
        };
        let last = grid.locate(ready_at).mark.saturating_add(refills.saturating_mul(marks));
        if refills == 0 { ready_at } else { grid.reaches(last).max(ready_at) }
    }

    /// The quota as plain words, for a store that shares it between threads through atomics. The
    /// first word is its [`id`](Self::id). Unlike its parameters, these may differ between releases.
    fn to_words(&self) -> QuotaWords {
        words_of(self.engine())
    }

    /// Takes any words, but only those from [`to_words`](Self::to_words) of this type, or of an
    /// [`AnyAlgorithm`] that was made from it, give a usable quota.
    #[inline(always)]
    fn from_words(words: QuotaWords) -> Self {
        let (kind, words) = words::split(words);
        Self::restore(kind, words)
    }
}

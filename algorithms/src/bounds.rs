//! A check or a refund as plain numbers, for a store whose server applies it to the state.
//!
//! The server needs no arithmetic but comparing and adding. It returns the state that it found, and
//! the store gets the decision from that in the usual way.

use crate::algorithm::{Engine, Sealed};
use crate::calendar::{COUNT_BITS, QUARTER_HOUR};
use crate::ledger::Ledger;
use crate::{
    Admission, Algorithm, AnyAlgorithm, CalendarWindow, FRESH, History, MAX_WORD, Nanos, Room,
    Usage,
};

/// What spending a cost at one time does to a state.
///
/// Without a `span` the state is its word: if that is at most `ceiling`, it is raised to `floor`
/// and `amount` is added. With one it is lots: those that return by the mark `floor` are dropped,
/// and if the rest hold at most `ceiling`, `amount` is added, to return at `floor + span`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Bounds {
    /// The word, or the mark, up to which everything has returned.
    pub floor: u64,
    /// `None` if the cost can never pass.
    pub ceiling: Option<u64>,
    /// The ceiling for a charge that may run into debt, if the algorithm keeps debts in its word.
    pub debt_ceiling: Option<u64>,
    /// The cost in the state's units.
    pub amount: u64,
    /// The marks for which a permit counts.
    pub span: Option<u64>,
    /// The units by which the floor rises at each mark.
    pub per_mark: u64,
    /// The time between marks, in nanoseconds.
    pub mark_nanos: f64,
    /// The time since the floor's mark. It is negative if that is still to come.
    pub since_mark: f64,
}

/// What a refund may take out of a state.
///
/// From lots, it takes up to `most` out of the one that returns at `place`. From a word, it takes
/// how far `place` is above the floor, less whatever other refunds have taken since their total was
/// `taken_out`; but at least `least`, at most `most`, and never below the floor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields make sense only together")]
pub struct RefundBounds {
    pub place: u64,
    pub least: u64,
    pub most: u64,
    pub taken_out: u64,
}

impl CalendarWindow {
    /// Its marks are quarter hours, and the floor's is the last before the window ends.
    fn bounds(&self, now: Nanos, cost: u64) -> Bounds {
        let floor = self.floor(now);
        Bounds {
            floor,
            ceiling: self.limit.checked_sub(cost).map(|allowance| floor + allowance),
            debt_ceiling: None,
            amount: cost,
            span: None,
            per_mark: 1 << COUNT_BITS,
            mark_nanos: QUARTER_HOUR as f64,
            since_mark: QUARTER_HOUR as f64 - self.idle_at(floor).saturating_sub(now) as f64,
        }
    }
}

impl AnyAlgorithm {
    /// The quota that decides alike, and keeps even a one-word window's permits in lots.
    #[must_use]
    pub fn with_lots(self) -> Self {
        let Engine::PackedWindow(packed) = self.engine() else { return self };
        let Some(mut ledger) = Ledger::new(packed.grid.spacing, packed.span, packed.limit) else {
            return self;
        };
        ledger.grid = ledger.grid.with_offset(core::time::Duration::from_nanos(packed.grid.offset));
        Self::of(Engine::Ledger(&ledger))
    }

    /// `None` for a one-word window, which needs [`with_lots`](Self::with_lots), and for permits
    /// in flight.
    pub fn bounds(&self, now: Nanos, cost: u64) -> Option<Bounds> {
        let grid = match self.engine().grid() {
            Ok(grid) => grid,
            Err(window) => return Some(window.bounds(now, cost)),
        };
        let mark = grid.locate(now).mark;
        let window = Bounds {
            floor: mark,
            ceiling: self.limit().checked_sub(cost),
            debt_ceiling: None,
            amount: cost,
            span: None,
            per_mark: 1,
            mark_nanos: grid.spacing.period as f64 / grid.spacing.marks as f64,
            since_mark: now.saturating_sub(grid.reaches(mark)) as f64,
        };
        match self.engine() {
            Engine::Smooth(bucket) | Engine::Bucket(bucket) => {
                let (floor, amount) =
                    (mark * bucket.per_mark, cost.saturating_mul(bucket.per_permit));
                Some(Bounds {
                    floor,
                    ceiling: bucket.capacity.checked_sub(amount).map(|allowance| floor + allowance),
                    debt_ceiling: MAX_WORD
                        .checked_sub(amount)
                        .filter(|&it| !bucket.is_window && it >= floor),
                    amount,
                    per_mark: bucket.per_mark,
                    ..window
                })
            }
            Engine::Ledger(ledger) => Some(Bounds { span: Some(ledger.span), ..window }),
            Engine::PackedWindow(_) | Engine::InFlight(_) | Engine::Calendar(_) => None,
        }
    }

    /// For returning up to `permits` of `admission`, which was under this quota.
    pub fn refund_bounds(&self, admission: &Admission, permits: u64, now: Nanos) -> RefundBounds {
        let Admission { ticket, taken_out, .. } = *admission;
        let permits = permits.min(ticket.cost);
        let (least, most) = match self.engine() {
            Engine::Smooth(bucket) | Engine::Bucket(bucket) => (
                bucket.unserved(&ticket, self.idle_ceiling(now)),
                permits.saturating_mul(bucket.per_permit),
            ),
            Engine::Calendar(window) => {
                let due = if window.is_open(ticket.full_at, now) { permits } else { 0 };
                (due, due)
            }
            _ => (0, permits),
        };
        RefundBounds { place: ticket.full_at, least, most, taken_out }
    }

    /// Whether `word` is a whole state that this quota could have made.
    pub fn is_sound(&self, word: u64) -> bool {
        word <= MAX_WORD
            && match self.engine() {
                Engine::PackedWindow(packed) => packed.is_sound(word),
                Engine::Calendar(window) => window.is_sound(word),
                engine => !matches!(engine, Engine::Ledger(_)),
            }
    }

    /// The usage with these lots, each as its expiry and its permits, oldest first. Returns `None`
    /// if the quota keeps no lots, or could not have made these.
    pub fn usage_of_lots<S: Room>(
        &self,
        lots: impl Iterator<Item = (u64, u64)> + Clone,
    ) -> Option<Usage<S>> {
        let Engine::Ledger(ledger) = self.engine() else { return None };
        let (mut count, mut total, mut newest) = (0, 0_u64, 0);
        for (expiry, permits) in lots.clone() {
            let is_sound = permits != 0
                && expiry >= newest.max(ledger.span)
                && expiry < MAX_WORD >> ledger.shift;
            total = total.checked_add(permits).filter(|_| is_sound)?;
            (count, newest) = (count + 1, expiry);
        }
        let word = if count == 0 { FRESH } else { newest << ledger.shift };
        Some(Usage { quota: *self, word, history: History::from_lots(S::for_lots(count), lots) })
    }
}

impl<S> Usage<S> {
    /// Gives a usage [of lots](AnyAlgorithm::usage_of_lots) the `word` that it had. That is later
    /// than its newest lot if a newer one was refunded. Returns `None` if it cannot have had it.
    pub fn with_word(self, word: u64) -> Option<Self> {
        let Engine::Ledger(&Ledger { shift, span, .. }) = self.quota.engine() else { return None };
        let is_sound = word == FRESH || (span..MAX_WORD >> shift).contains(&(word >> shift));
        (is_sound && word >= self.word).then_some(Self { word: word >> shift << shift, ..self })
    }
}

//! The answer to a request.
//!
//! A decision holds the algorithm's raw units and divides only when asked, so a caller that wants
//! a yes or no pays for nothing else.

use core::fmt;
use core::time::Duration;

use crate::Nanos;
use crate::grid::Spacing;

/// Why a request was denied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Denial {
    /// The permits are spent. The same request passes after [`Decision::retry_after`].
    Later,
    /// The cost is above the limit, or the key is blocked for good, so no wait helps.
    Never,
    /// Too many permits are in flight. Nothing says when one will be given back, so
    /// [`Decision::retry_after`] only suggests a second.
    Busy,
    /// The caller could have waited, but the key's queue is at its limit.
    QueueFull,
}

/// How an algorithm's units turn into permits and time.
#[derive(Clone, Copy)]
pub(crate) struct Scale {
    pub(crate) limit: u64,
    pub(crate) per_permit: u64,
    pub(crate) per_mark: u64,
    pub(crate) spacing: Spacing,
}

impl Scale {
    /// For a window, which counts whole permits and whole marks.
    #[inline(always)]
    pub(crate) const fn whole(limit: u64, spacing: Spacing) -> Self {
        Self { limit, per_permit: 1, per_mark: 1, spacing }
    }
}

/// A key's standing, in its meter's units.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub(crate) scale: Scale,
    /// The time of the decision, on the grid's timeline.
    pub(crate) place: Nanos,
    pub(crate) left: u64,
    pub(crate) full_at: u64,
}

/// What [`Algorithm::refund`](crate::Algorithm::refund) needs to know of an admission.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub(crate) cost: u64,
    pub(crate) full_at: u64,
    /// For a bucket, the word that would have left it empty at the time.
    pub(crate) empty_at: u64,
}

impl Ticket {
    /// The ticket for `cost` permits that an algorithm admitted with `decision`.
    #[inline(always)]
    pub fn new(decision: &Decision, cost: u64) -> Self {
        let Reading { left, full_at, .. } = decision.reading;
        Self { cost, full_at, empty_at: full_at.wrapping_add(left) }
    }
}

/// Whether a request may go ahead, and the key's standing at that same instant.
///
/// ```
/// use core::time::Duration;
/// use ratecore_algorithms::{Decision, Denial};
///
/// let decision = Decision::new(10, 0, Duration::from_secs(60)).denied(Some(Duration::from_secs(6)));
/// assert_eq!(decision.denial(), Some(Denial::Later));
/// assert_eq!(decision.retry_after(), Some(Duration::from_secs(6)));
/// ```
#[derive(Clone, Copy)]
#[must_use = "a request is limited only if its decision is obeyed"]
pub struct Decision {
    reading: Reading,
    retry_at: u64,
    /// One whole word. Separate bytes would stall each copy of a decision that was just made.
    flags: u64,
}

const LATER: u64 = 1;
const NEVER: u64 = 2;
const OVERFLOW: u64 = 4;
const FALLBACK: u64 = 8;
/// This and the next are reasons for [`LATER`], and are set beside it.
const BUSY: u64 = 16;
const QUEUE_FULL: u64 = 32;

impl Decision {
    /// Whether the request may go ahead. If so, a check has charged its cost.
    #[inline]
    pub fn is_allowed(&self) -> bool {
        !self.has(LATER | NEVER)
    }

    /// Why the request was denied, if it was.
    #[inline]
    pub fn denial(&self) -> Option<Denial> {
        let reasons = [
            (QUEUE_FULL, Denial::QueueFull),
            (BUSY, Denial::Busy),
            (LATER, Denial::Later),
            (NEVER, Denial::Never),
        ];
        reasons.into_iter().find_map(|(flag, denial)| self.has(flag).then_some(denial))
    }

    /// The most that the key can spend at once: a bucket's burst or a window's limit.
    #[inline]
    pub fn limit(&self) -> u64 {
        self.reading.scale.limit
    }

    /// The whole permits that are left after this decision.
    #[inline]
    pub fn remaining(&self) -> u64 {
        self.reading.left / self.reading.scale.per_permit
    }

    /// The shortest wait after which the same request passes, if nothing else spends meanwhile.
    ///
    /// `None` if the request was allowed or can never be.
    #[inline]
    pub fn retry_after(&self) -> Option<Duration> {
        self.has(LATER).then(|| self.until(self.retry_at))
    }

    /// The time until the key has its whole limit again.
    #[inline]
    pub fn reset_after(&self) -> Duration {
        self.until(self.reading.full_at)
    }

    /// Whether the memory budget had a say: the key may have been charged for others' requests,
    /// or held longer than its own would warrant. It is never given more than its quota.
    #[inline]
    pub fn is_overflow(&self) -> bool {
        self.has(OVERFLOW)
    }

    /// Whether a shared store, such as Redis, did not answer, so this process decided alone.
    #[inline]
    pub fn is_fallback(&self) -> bool {
        self.has(FALLBACK)
    }

    #[inline(always)]
    fn has(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }

    #[inline(always)]
    fn with(self, flag: u64, is_set: bool) -> Self {
        Self { flags: self.flags & !flag | if is_set { flag } else { 0 }, ..self }
    }

    #[inline]
    fn until(&self, units: u64) -> Duration {
        let Reading { scale, place, .. } = self.reading;
        let mark = if scale.per_mark == 1 { units } else { units.div_ceil(scale.per_mark) };
        let wait = scale.spacing.instant(mark).saturating_sub(place.into());
        match u64::try_from(wait) {
            Ok(wait) => Duration::from_nanos(wait),
            Err(_) => {
                let seconds = u64::try_from(wait / 1_000_000_000).unwrap_or(u64::MAX);
                Duration::new(seconds, (wait % 1_000_000_000) as u32)
            }
        }
    }
}

/// For stores and frontends that answer without asking an algorithm.
impl Decision {
    /// An admission with these figures.
    #[inline]
    pub fn new(limit: u64, remaining: u64, reset_after: Duration) -> Self {
        let scale = Scale::whole(limit, Spacing::NANOSECOND);
        Self::allowed(Reading { scale, place: 0, left: remaining, full_at: nanos(reset_after) })
    }

    /// The admission of a key that nothing limits. Its limit is `u64::MAX`.
    #[inline]
    pub const fn unlimited() -> Self {
        let scale = Scale::whole(u64::MAX, Spacing::NANOSECOND);
        Self::allowed(Reading { scale, place: 0, left: u64::MAX, full_at: 0 })
    }

    /// The same figures as a denial: for `retry_after`, or for good if that is `None`.
    #[inline]
    pub fn denied(self, retry_after: Option<Duration>) -> Self {
        let reading = Self::new(self.limit(), self.remaining(), self.reset_after()).reading;
        match retry_after {
            Some(wait) => Self::later(reading, nanos(wait)),
            None => Self::never(reading),
        }
        .with(self.flags & (OVERFLOW | FALLBACK), true)
    }

    /// The same figures as a denial for this reason. `retry_after` applies unless that is `Never`.
    pub fn denied_as(self, denial: Denial, retry_after: Duration) -> Self {
        self.denied(Some(retry_after).filter(|_| denial != Denial::Never))
            .with(BUSY, denial == Denial::Busy)
            .with(QUEUE_FULL, denial == Denial::QueueFull)
    }

    /// How long until the request passes: zero if it has, and `None` if it never can.
    #[inline]
    pub fn wait(&self) -> Option<Duration> {
        if self.is_allowed() { Some(Duration::ZERO) } else { self.retry_after() }
    }

    /// Whether this binds a request more tightly than `other`, of another limit. A denial binds
    /// more than an admission, then the longer wait does, and then the fewer permits left.
    #[inline(always)]
    pub fn is_tighter_than(&self, other: &Self) -> bool {
        #[inline(never)]
        fn wait(denial: Decision) -> Duration {
            denial.retry_after().unwrap_or(Duration::MAX)
        }
        let scaled = |a: &Self, b: &Self| {
            u128::from(a.reading.left) * u128::from(b.reading.scale.per_permit)
        };
        match (self.is_allowed(), other.is_allowed()) {
            // Comparing the exact shares first spares most calls their divisions.
            (true, true) => {
                scaled(self, other) < scaled(other, self) && self.remaining() < other.remaining()
            }
            (false, false) => wait(self.with(0, false)) > wait(other.with(0, false)),
            (is_allowed, _) => !is_allowed,
        }
    }

    /// Sets what [`is_overflow`](Self::is_overflow) reports.
    #[inline]
    pub fn with_overflow(self, overflow: bool) -> Self {
        self.with(OVERFLOW, overflow)
    }

    /// Sets what [`is_fallback`](Self::is_fallback) reports.
    #[inline]
    pub fn with_fallback(self, fallback: bool) -> Self {
        self.with(FALLBACK, fallback)
    }

    #[inline(always)]
    pub(crate) const fn allowed(reading: Reading) -> Self {
        Self { reading, retry_at: 0, flags: 0 }
    }

    #[inline(always)]
    pub(crate) fn later(reading: Reading, retry_at: u64) -> Self {
        Self { reading, retry_at, flags: LATER }
    }

    #[inline(always)]
    pub(crate) fn never(reading: Reading) -> Self {
        Self { reading, retry_at: 0, flags: NEVER }
    }
}

#[inline]
pub(crate) fn nanos(duration: Duration) -> Nanos {
    Nanos::try_from(duration.as_nanos()).unwrap_or(Nanos::MAX)
}

/// Decisions are equal when they report the same, whichever algorithm made them.
impl PartialEq for Decision {
    fn eq(&self, other: &Self) -> bool {
        let figures = |d: &Self| (d.limit(), d.remaining(), d.retry_after(), d.reset_after());
        self.flags == other.flags && figures(self) == figures(other)
    }
}

impl Eq for Decision {}

impl fmt::Debug for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decision")
            .field("denial", &self.denial())
            .field("limit", &self.limit())
            .field("remaining", &self.remaining())
            .field("retry_after", &self.retry_after())
            .field("reset_after", &self.reset_after())
            .field("overflow", &self.is_overflow())
            .field("fallback", &self.is_fallback())
            .finish()
    }
}

//! The algorithms as users name them.

use core::time::Duration;

use crate::algorithm::{Engine, Sealed};
use crate::bucket::Bucket;
use crate::error::Cause;
use crate::grid::Spacing;
use crate::history::Lots;
use crate::ledger::Ledger;
use crate::packed::Packed;
use crate::words::{self, WORDS};
use crate::{Algorithm, ConfigError, Nanos, Rate, Step};

/// The generic cell rate algorithm: up to `burst` at once, then evenly spaced at the rate.
///
/// One period admits at most `burst + count - 1`.
///
/// ```
/// use ratecore_algorithms::{Algorithm, Gcra};
///
/// let gcra = Gcra::new("100/s".parse()?, 20)?;
/// assert_eq!(gcra.limit(), 20);
/// # Ok::<(), ratecore_algorithms::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gcra(Bucket);

impl Gcra {
    /// A rate of zero denies everything, whatever the burst.
    ///
    /// # Errors
    ///
    /// If the burst is zero, or 64 bits cannot hold 50 years of the rate and one burst.
    pub fn new(rate: Rate, burst: u64) -> Result<Self, ConfigError> {
        Bucket::smooth(rate, burst).map(Self)
    }
}

/// A bucket that holds `burst` permits, and gains the rate's count at once at each period.
///
/// One period admits at most `burst + min(count, burst)`.
///
/// ```
/// use ratecore_algorithms::{Algorithm, TokenBucket};
///
/// let bucket = TokenBucket::new("10/5s".parse()?, 30)?;
/// assert_eq!(bucket.limit(), 30);
/// # Ok::<(), ratecore_algorithms::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TokenBucket(Bucket);

impl TokenBucket {
    /// A bucket that refills in steps, on a grid from the limiter's start.
    ///
    /// # Errors
    ///
    /// As for [`Gcra::new`].
    pub fn new(rate: Rate, burst: u64) -> Result<Self, ConfigError> {
        Bucket::stepped(rate, burst).map(Self)
    }

    /// A bucket that refills one permit at a time, and so decides as [`Gcra`] does.
    ///
    /// # Errors
    ///
    /// As for [`Gcra::new`].
    pub fn smooth(rate: Rate, burst: u64) -> Result<Self, ConfigError> {
        Bucket::smooth(rate, burst).map(Self)
    }

    /// Shifts the refills, as [`FixedWindow::with_offset`] shifts windows.
    #[must_use]
    pub fn with_offset(mut self, offset: Duration) -> Self {
        self.0.grid = self.0.grid.with_offset(offset);
        self
    }
}

/// The rate's count in each window, with all of it back when the next window starts.
///
/// One period admits at most twice the count: a window's worth on each side of a boundary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FixedWindow(Bucket);

impl FixedWindow {
    /// Windows of the rate's period, on a grid from the limiter's start.
    ///
    /// # Errors
    ///
    /// If 64 bits cannot hold 50 years of the rate.
    pub fn new(rate: Rate) -> Result<Self, ConfigError> {
        Bucket::stepped(rate, rate.count()).map(Self)
    }

    /// Starts the grid `offset` before the limiter. The time since the Unix epoch turns a daily
    /// window at midnight UTC.
    ///
    /// ```
    /// use std::time::UNIX_EPOCH;
    /// use ratecore_algorithms::{Algorithm, FixedWindow};
    ///
    /// let daily = FixedWindow::new("1000/day".parse()?)?.with_offset(UNIX_EPOCH.elapsed()?);
    /// assert_eq!(daily.limit(), 1000);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn with_offset(mut self, offset: Duration) -> Self {
        self.0.grid = self.0.grid.with_offset(offset);
        self
    }
}

/// The rate's count in a window that moves a segment at a time.
///
/// ```
/// use ratecore_algorithms::{Algorithm, SlidingWindow};
///
/// let logins = SlidingWindow::new("5/min".parse()?, 4)?;
/// assert_eq!(logins.max_lots(), 0); // small enough for one word
/// # Ok::<(), ratecore_algorithms::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlidingWindow(Window);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Window {
    Packed(Packed),
    Wide(Ledger),
}

impl SlidingWindow {
    /// The most segments that a window can have.
    pub const MAX_SEGMENTS: u32 = 128;

    /// Permits spent in a segment return when the segment one period later starts.
    ///
    /// That can be up to a segment early, so one period admits at most twice the count.
    ///
    /// # Errors
    ///
    /// If `segments` is not from 1 to [`MAX_SEGMENTS`](Self::MAX_SEGMENTS), or a segment would be
    /// shorter than a nanosecond.
    pub fn new(rate: Rate, segments: u32) -> Result<Self, ConfigError> {
        Self::with_span(rate, segments, segments)
    }

    /// Permits return one segment later than with [`new`](Self::new), so no span of one period
    /// admits more than the count.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn strict(rate: Rate, segments: u32) -> Result<Self, ConfigError> {
        Self::with_span(rate, segments, segments.saturating_add(1))
    }

    fn with_span(rate: Rate, segments: u32, span: u32) -> Result<Self, ConfigError> {
        if !(1..=Self::MAX_SEGMENTS).contains(&segments) {
            return Err(Cause::Segments(segments).into());
        }
        let spacing = Spacing { marks: segments.into(), period: rate.period_nanos() };
        if spacing.period < spacing.marks {
            return Err(Cause::SegmentsTooShort(rate, segments).into());
        }
        let window = Packed::new(spacing, span, rate.count())
            .map(Window::Packed)
            .or_else(|| Ledger::new(spacing, span.into(), rate.count()).map(Window::Wide));
        Ok(Self(window.ok_or(Cause::Unrepresentable(rate))?))
    }

    /// Shifts the segments, as [`FixedWindow::with_offset`] shifts windows.
    #[must_use]
    pub fn with_offset(mut self, offset: Duration) -> Self {
        let (Window::Packed(Packed { grid, .. }) | Window::Wide(Ledger { grid, .. })) = &mut self.0;
        *grid = grid.with_offset(offset);
        self
    }
}

/// The rate's count in any span of one period: each permit counts for exactly that long.
///
/// A key takes 16 bytes for each admission that still counts.
///
/// ```
/// use ratecore_algorithms::SlidingLog;
///
/// assert!(SlidingLog::new("120/min".parse()?).is_ok());
/// assert!(SlidingLog::new("1_000_000/day".parse()?).is_err());
/// # Ok::<(), ratecore_algorithms::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlidingLog(Ledger);

impl SlidingLog {
    /// The largest count. [`SlidingWindow::strict`] keeps the same bound at any count.
    pub const MAX_LIMIT: u64 = u16::MAX as u64;

    /// A log of the rate's period.
    ///
    /// # Errors
    ///
    /// If the count is over [`MAX_LIMIT`](Self::MAX_LIMIT).
    pub fn new(rate: Rate) -> Result<Self, ConfigError> {
        if rate.count() > Self::MAX_LIMIT {
            return Err(Cause::LogTooLong(rate).into());
        }
        let ledger = Ledger::new(Spacing::NANOSECOND, rate.period_nanos(), rate.count());
        Ok(Self(ledger.ok_or(Cause::Unrepresentable(rate))?))
    }
}

/// Any of the five algorithms, for a limiter whose kind is chosen at run time.
///
/// ```
/// use ratecore_algorithms::{Algorithm, AnyAlgorithm, FixedWindow, SlidingLog};
///
/// let (name, rate) = ("sliding-log", "30/min".parse()?);
/// let algorithm: AnyAlgorithm = match name {
///     "sliding-log" => SlidingLog::new(rate)?.into(),
///     _ => FixedWindow::new(rate)?.into(),
/// };
/// assert_eq!(algorithm.limit(), 30);
/// # Ok::<(), ratecore_algorithms::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AnyAlgorithm(Any);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Any {
    Bucket(Bucket),
    Packed(Packed),
    Ledger(Ledger),
}

impl AnyAlgorithm {
    #[doc(hidden)]
    pub const WORDS: usize = WORDS;

    /// For `ratecore`'s table, which publishes quotas through atomics. The layout is not stable.
    #[doc(hidden)]
    pub fn to_words(self) -> [u64; WORDS] {
        match self.0 {
            Any::Bucket(bucket) => words::join(0, bucket.to_words()),
            Any::Packed(packed) => words::join(1, packed.to_words()),
            Any::Ledger(ledger) => words::join(2, ledger.to_words()),
        }
    }

    /// Takes any words, but only those from [`to_words`](Self::to_words) give a usable algorithm.
    #[doc(hidden)]
    #[inline(always)]
    pub fn from_words(words: [u64; WORDS]) -> Self {
        Self(match words::split(words) {
            (0, words) => Any::Bucket(Bucket::from_words(words)),
            (1, words) => Any::Packed(Packed::from_words(words)),
            (_, words) => Any::Ledger(Ledger::from_words(words)),
        })
    }

    /// [`Algorithm::step`] for [`from_words`](Self::from_words), without building it in memory.
    #[doc(hidden)]
    #[inline(always)]
    pub fn step_from_words(words: [u64; WORDS], word: u64, now: Nanos, cost: u64) -> Option<Step> {
        match words::split(words) {
            (0, words) => TokenBucket(Bucket::from_words(words)).step(word, now, cost),
            (1, words) => Some(Packed::from_words(words).step(word, now, cost)),
            (_, words) => Ledger::from_words(words).step(word, now, cost),
        }
    }

    pub(crate) fn of(engine: Engine<'_>) -> Self {
        Self(match engine {
            Engine::Smooth(bucket) | Engine::Bucket(bucket) => Any::Bucket(*bucket),
            Engine::Packed(packed) => Any::Packed(*packed),
            Engine::Ledger(ledger) => Any::Ledger(*ledger),
        })
    }
}

macro_rules! algorithms {
    ($($name:ident: $inline:ty, $fits:literal, |$inner:ident| $engine:expr;)*) => {$(
        impl Sealed for $name {
            #[inline(always)]
            fn engine(&self) -> Engine<'_> {
                let $inner = &self.0;
                $engine
            }
        }

        impl Algorithm for $name {
            type Inline = $inline;
            const FITS_INLINE: bool = $fits;
        }
    )*};
}

algorithms! {
    Gcra: Lots<0>, true, |bucket| Engine::Smooth(bucket);
    TokenBucket: Lots<0>, true, |bucket| Engine::of(bucket);
    FixedWindow: Lots<0>, true, |bucket| Engine::Bucket(bucket);
    SlidingLog: Lots<0>, false, |ledger| Engine::Ledger(ledger);
    SlidingWindow: Lots<{ SlidingWindow::MAX_SEGMENTS as usize }>, true, |window| match window {
        Window::Packed(packed) => Engine::Packed(packed),
        Window::Wide(ledger) => Engine::Ledger(ledger),
    };
    AnyAlgorithm: Lots<0>, false, |any| match any {
        Any::Bucket(bucket) => Engine::of(bucket),
        Any::Packed(packed) => Engine::Packed(packed),
        Any::Ledger(ledger) => Engine::Ledger(ledger),
    };
}

macro_rules! into_any {
    ($($name:ident),*) => {$(
        impl From<$name> for AnyAlgorithm {
            fn from(algorithm: $name) -> Self {
                Self::of(algorithm.engine())
            }
        }
    )*};
}

into_any!(Gcra, TokenBucket, FixedWindow, SlidingWindow, SlidingLog);

//! The algorithms as users name them.

mod counters;
mod description;
#[cfg(feature = "serde")]
mod serialized;

use core::time::Duration;

use crate::algorithm::{Engine, Sealed};
use crate::bucket::Bucket;
use crate::error::Cause;
use crate::grid::Spacing;
use crate::history::LotArray;
use crate::ledger::Ledger;
use crate::maxima::{MAX_LOG_LIMIT, MAX_SEGMENTS};
use crate::packed::PackedWindow;
use crate::words::{EngineKind, EngineWords};
use crate::{Algorithm, CalendarWindow, ConfigError, InFlight, Rate, WallAnchor};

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
#[derive(Clone, Copy, PartialEq, Eq)]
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
#[derive(Clone, Copy, PartialEq, Eq)]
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
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FixedWindow(Bucket);

impl FixedWindow {
    /// Windows of the rate's period, on a grid from the limiter's start.
    ///
    /// # Errors
    ///
    /// If 64 bits cannot hold 50 years of the rate.
    pub fn new(rate: Rate) -> Result<Self, ConfigError> {
        Bucket::fixed_window(rate).map(Self)
    }

    /// Starts the grid `offset` before the limiter. For windows that turn at a time of day, use a
    /// [`CalendarWindow`], which does not depend on when the limiter started.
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
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SlidingWindow(Window);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Window {
    PackedWindow(PackedWindow),
    Wide(Ledger),
}

impl SlidingWindow {
    /// The most segments that a window can have.
    pub const MAX_SEGMENTS: u32 = MAX_SEGMENTS;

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
        let spacing = Spacing { marks: segments.into(), period: rate.fixed_period()? };
        if spacing.period < spacing.marks {
            return Err(Cause::SegmentsTooShort(rate, segments).into());
        }
        let window = PackedWindow::new(spacing, span, rate.count())
            .map(Window::PackedWindow)
            .or_else(|| Ledger::new(spacing, span.into(), rate.count()).map(Window::Wide));
        Ok(Self(window.ok_or(Cause::Unrepresentable(rate))?))
    }

    /// Shifts the segments, as [`FixedWindow::with_offset`] shifts windows.
    #[must_use]
    pub fn with_offset(mut self, offset: Duration) -> Self {
        let (Window::PackedWindow(PackedWindow { grid, .. }) | Window::Wide(Ledger { grid, .. })) =
            &mut self.0;
        *grid = grid.with_offset(offset);
        self
    }
}

/// The rate's count in any span of one period: each permit counts for exactly that long.
///
/// A key takes up to 8 bytes for each admission that still counts.
///
/// ```
/// use ratecore_algorithms::SlidingLog;
///
/// assert!(SlidingLog::new("120/min".parse()?).is_ok());
/// assert!(SlidingLog::new("1_000_000/day".parse()?).is_err());
/// # Ok::<(), ratecore_algorithms::ConfigError>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SlidingLog(Ledger);

impl SlidingLog {
    /// The largest count. [`SlidingWindow::strict`] keeps the same bound at any count.
    pub const MAX_LIMIT: u64 = MAX_LOG_LIMIT;

    /// A log of the rate's period.
    ///
    /// # Errors
    ///
    /// If the count is over [`MAX_LIMIT`](Self::MAX_LIMIT).
    pub fn new(rate: Rate) -> Result<Self, ConfigError> {
        if rate.count() > Self::MAX_LIMIT {
            return Err(Cause::LogTooLong(rate).into());
        }
        let ledger = Ledger::new(Spacing::NANOSECOND, rate.fixed_period()?, rate.count());
        Ok(Self(ledger.ok_or(Cause::Unrepresentable(rate))?))
    }
}

/// Any of the algorithms, for a limiter whose kind is chosen at run time.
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
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct AnyAlgorithm(Any);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Any {
    Bucket(Bucket),
    PackedWindow(PackedWindow),
    Ledger(Ledger),
    InFlight(InFlight),
    Calendar(CalendarWindow),
}

impl AnyAlgorithm {
    #[inline(always)]
    pub(crate) fn of(engine: Engine<'_>) -> Self {
        Self(match engine {
            Engine::Smooth(bucket) | Engine::Bucket(bucket) => Any::Bucket(*bucket),
            Engine::PackedWindow(packed) => Any::PackedWindow(*packed),
            Engine::Ledger(ledger) => Any::Ledger(*ledger),
            Engine::InFlight(in_flight) => Any::InFlight(*in_flight),
            Engine::Calendar(window) => Any::Calendar(*window),
        })
    }

    /// The same quota for a store whose timeline lies at `anchor`. Only a calendar needs that.
    #[inline]
    #[must_use]
    pub fn anchored(mut self, anchor: WallAnchor) -> Self {
        if let Any::Calendar(window) = &mut self.0 {
            window.anchor = anchor;
        }
        self
    }
}

macro_rules! algorithms {
    ($(
        $name:ident: $inline:ty, $fits:literal,
        |$this:ident| $engine:expr,
        |$kind:pat_param, $words:ident| $restored:expr;
    )*) => {$(
        impl Sealed for $name {
            #[inline(always)]
            fn engine(&self) -> Engine<'_> {
                let $this = self;
                $engine
            }

            #[inline(always)]
            fn restore($kind: EngineKind, $words: EngineWords) -> Self {
                $restored
            }
        }

        impl Algorithm for $name {
            type Inline = $inline;
            const FITS_INLINE: bool = $fits;
        }
    )*};
}

algorithms! {
    Gcra: LotArray<0>, true,
        |this| Engine::Smooth(&this.0),
        |_, words| Self(Bucket::from_words(words, false));
    TokenBucket: LotArray<0>, true,
        |this| Engine::of(&this.0),
        |_, words| Self(Bucket::from_words(words, false));
    FixedWindow: LotArray<0>, true,
        |this| Engine::Bucket(&this.0),
        |_, words| Self(Bucket::from_words(words, true));
    SlidingLog: LotArray<0>, false,
        |this| Engine::Ledger(&this.0),
        |_, words| Self(Ledger::from_words(words));
    InFlight: LotArray<0>, true,
        |this| Engine::InFlight(this),
        |_, words| Self::from_engine_words(words);
    CalendarWindow: LotArray<0>, true,
        |this| Engine::Calendar(this),
        |_, words| Self::from_engine_words(words);
    SlidingWindow: LotArray<{ SlidingWindow::MAX_SEGMENTS as usize }>, true,
        |this| match &this.0 {
            Window::PackedWindow(packed) => Engine::PackedWindow(packed),
            Window::Wide(ledger) => Engine::Ledger(ledger),
        },
        |kind, words| Self(match kind {
            EngineKind::PackedWindow => Window::PackedWindow(PackedWindow::from_words(words)),
            _ => Window::Wide(Ledger::from_words(words)),
        });
    AnyAlgorithm: LotArray<0>, false,
        |this| match &this.0 {
            Any::Bucket(bucket) => Engine::of(bucket),
            Any::PackedWindow(packed) => Engine::PackedWindow(packed),
            Any::Ledger(ledger) => Engine::Ledger(ledger),
            Any::InFlight(in_flight) => Engine::InFlight(in_flight),
            Any::Calendar(window) => Engine::Calendar(window),
        },
        |kind, words| Self(match kind {
            EngineKind::Bucket => Any::Bucket(Bucket::from_words(words, false)),
            EngineKind::FixedWindow => Any::Bucket(Bucket::from_words(words, true)),
            EngineKind::PackedWindow => Any::PackedWindow(PackedWindow::from_words(words)),
            EngineKind::Ledger => Any::Ledger(Ledger::from_words(words)),
            EngineKind::InFlight => Any::InFlight(InFlight::from_engine_words(words)),
            EngineKind::Calendar => Any::Calendar(CalendarWindow::from_engine_words(words)),
        });
}

macro_rules! into_any {
    ($($name:ident),*) => {$(
        impl From<$name> for AnyAlgorithm {
            #[inline]
            fn from(algorithm: $name) -> Self {
                Self::of(algorithm.engine())
            }
        }
    )*};
}

into_any!(Gcra, TokenBucket, FixedWindow, SlidingWindow, SlidingLog, InFlight, CalendarWindow);

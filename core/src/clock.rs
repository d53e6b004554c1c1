//! Where a limiter's time comes from.

mod system;

use core::fmt;
use core::time::Duration;

pub use self::system::SystemClock;
use crate::Nanos;
use crate::sync::{AtomicU64, Relaxed};

/// A monotonic clock. A limiter counts from the reading that it takes when built.
///
/// A clock that steps back never makes a limiter admit more, but it may deny until the clock has
/// caught up.
///
/// ```
/// use ratecore::{Clock, Gcra, Nanos, UnkeyedLimiter};
///
/// struct Millis(fn() -> u64);
///
/// impl Clock for Millis {
///     fn now(&self) -> Nanos {
///         (self.0)() * 1_000_000
///     }
/// }
///
/// let limiter = UnkeyedLimiter::with_clock(Gcra::new("1/s".parse()?, 1)?, Millis(|| 7));
/// assert!(limiter.check().is_allowed());
/// # Ok::<(), ratecore::ConfigError>(())
/// ```
pub trait Clock {
    /// Nanoseconds since any fixed instant.
    fn now(&self) -> Nanos;

    /// Like [`now`](Self::now), but never taken ahead of the memory reads that precede the call.
    ///
    /// A limiter confirms a narrow denial with it. Override it only if `now` is a bare counter
    /// read, which the processor may run early.
    #[inline]
    fn now_ordered(&self) -> Nanos {
        self.now()
    }
}

macro_rules! forward_clock {
    ($pointer:ty) => {
        impl<C: Clock + ?Sized> Clock for $pointer {
            #[inline]
            fn now(&self) -> Nanos {
                C::now(self)
            }

            #[inline]
            fn now_ordered(&self) -> Nanos {
                C::now_ordered(self)
            }
        }
    };
}

forward_clock!(&C);
#[cfg(feature = "alloc")]
forward_clock!(alloc::sync::Arc<C>);

/// A clock that moves only when told to. Give a limiter a reference to it, or an `Arc`.
///
/// ```
/// use core::time::Duration;
/// use ratecore::{Gcra, ManualClock, UnkeyedLimiter};
///
/// let clock = ManualClock::new();
/// let limiter = UnkeyedLimiter::with_clock(Gcra::new("1/s".parse()?, 1)?, &clock);
/// assert!(limiter.check().is_allowed());
/// assert!(!limiter.check().is_allowed());
///
/// clock.advance(Duration::from_secs(1));
/// assert!(limiter.check().is_allowed());
/// # Ok::<(), ratecore::ConfigError>(())
/// ```
#[derive(Default)]
pub struct ManualClock(AtomicU64);

impl ManualClock {
    /// A clock that reads zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves the clock forward.
    pub fn advance(&self, by: Duration) {
        let _ = self.0.fetch_update(Relaxed, Relaxed, |now| Some(now.saturating_add(nanos(by))));
    }

    /// Moves the clock to this reading, forward or back.
    pub fn set(&self, to: Duration) {
        self.0.store(nanos(to), Relaxed);
    }
}

impl Clock for ManualClock {
    #[inline]
    fn now(&self) -> Nanos {
        self.0.load(Relaxed)
    }
}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ManualClock").field(&Duration::from_nanos(self.now())).finish()
    }
}

/// Stands in for the clock of a limiter whose callers pass the time, as a duration since its start.
///
/// Such a limiter has the `_at` methods and no others, so two timelines cannot be mixed.
#[derive(Clone, Copy, Debug, Default)]
pub struct CallerTime;

/// Any [`Clock`], or [`CallerTime`].
pub trait TimeSource: sealed::Origin {}

impl<T: sealed::Origin> TimeSource for T {}

mod sealed {
    use super::{CallerTime, Clock, Nanos};

    pub trait Origin {
        fn origin(&self) -> Nanos;
    }

    impl<C: Clock> Origin for C {
        fn origin(&self) -> Nanos {
            self.now_ordered()
        }
    }

    impl Origin for CallerTime {
        fn origin(&self) -> Nanos {
            0
        }
    }
}

/// The time of one call, since the limiter's start.
pub(crate) trait Time: Copy {
    /// Whether [`ordered`](Self::ordered) can be later than [`quick`](Self::quick).
    const CAN_LAG: bool;

    fn quick(self) -> Nanos;

    fn ordered(self) -> Nanos;
}

/// A clock, and its reading at the limiter's start.
#[derive(Debug)]
pub(crate) struct Timeline<C> {
    clock: C,
    origin: Nanos,
}

impl<C: TimeSource> Timeline<C> {
    pub(crate) fn start(clock: C) -> Self {
        Self { origin: clock.origin(), clock }
    }
}

impl<C: Clock> Time for &Timeline<C> {
    const CAN_LAG: bool = true;

    #[inline(always)]
    fn quick(self) -> Nanos {
        // A branch that is never taken is cheaper than saturating.
        self.clock.now().checked_sub(self.origin).unwrap_or_else(before_the_start)
    }

    #[inline]
    fn ordered(self) -> Nanos {
        self.clock.now_ordered().saturating_sub(self.origin)
    }
}

#[cold]
#[inline(never)]
fn before_the_start() -> Nanos {
    0
}

/// The caller's own time.
impl Time for Nanos {
    const CAN_LAG: bool = false;

    #[inline(always)]
    fn quick(self) -> Nanos {
        self
    }

    #[inline(always)]
    fn ordered(self) -> Nanos {
        self
    }
}

#[inline]
pub(crate) fn nanos(duration: Duration) -> Nanos {
    Nanos::try_from(duration.as_nanos()).unwrap_or(Nanos::MAX)
}

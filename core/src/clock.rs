//! Where a limiter's time comes from.

#[cfg(all(feature = "std", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) mod anchor;
#[cfg(all(feature = "std", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod calibration;
#[cfg(all(feature = "std", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod host;
mod system;
mod time;
mod wall;

use core::fmt;
use core::time::Duration;

pub use self::system::SystemClock;
#[cfg(feature = "alloc")]
pub(crate) use self::time::ReadAlready;
#[cfg(feature = "std")]
pub(crate) use self::time::Resumption;
pub(crate) use self::time::{Time, Timeline, end_of, nanos};
pub(crate) use self::wall::Wall;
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

    /// The date and time, for quotas that follow a calendar and for usage that is saved.
    ///
    /// By default it is the system's. Without `std`, it is [`now`](Self::now) counted from 1970.
    fn unix_time(&self) -> Duration {
        #[cfg(feature = "std")]
        return std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        #[cfg(not(feature = "std"))]
        Duration::from_nanos(self.now())
    }

    /// Blocks for about `duration` of this clock's time, or until the thread is unparked. That is
    /// how a refund or a change of quota reaches a thread that is waiting for permits.
    #[cfg(feature = "std")]
    fn sleep(&self, duration: Duration) {
        std::thread::park_timeout(duration);
    }

    /// Whether [`now`](Self::now) is [`SystemClock`]'s, so that several limiters can share one
    /// reading. Only a clock that wraps another needs to say so.
    #[inline(always)]
    fn is_system(&self) -> bool {
        false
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

            fn unix_time(&self) -> Duration {
                C::unix_time(self)
            }

            #[cfg(feature = "std")]
            fn sleep(&self, duration: Duration) {
                C::sleep(self, duration);
            }

            #[inline(always)]
            fn is_system(&self) -> bool {
                C::is_system(self)
            }
        }
    };
}

forward_clock!(&C);
#[cfg(feature = "alloc")]
forward_clock!(alloc::sync::Arc<C>);

/// A clock that moves only when told to. Give a limiter a reference to it, or an `Arc`. Its
/// reading is also its Unix time.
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

    fn unix_time(&self) -> Duration {
        Duration::from_nanos(self.now())
    }

    /// Advances the clock instead.
    #[cfg(feature = "std")]
    fn sleep(&self, duration: Duration) {
        self.advance(duration);
    }
}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ManualClock").field(&Duration::from_nanos(self.now())).finish()
    }
}

/// Stands in for the clock of a limiter whose callers pass the time, as a duration since its start.
///
/// Such a limiter has `_at` methods in place of those that read a clock, so two timelines cannot mix.
#[derive(Clone, Copy, Debug, Default)]
pub struct CallerTime;

/// Any [`Clock`], or [`CallerTime`].
pub trait TimeSource: sealed::Origin {}

impl<T: sealed::Origin> TimeSource for T {}

mod sealed {
    use super::{CallerTime, Clock, Duration, Nanos};

    pub trait Origin {
        /// `None` if only callers know the time.
        fn reading(&self) -> Option<Nanos>;

        fn date(&self) -> Option<Duration>;
    }

    impl<C: Clock> Origin for C {
        fn reading(&self) -> Option<Nanos> {
            Some(self.now_ordered())
        }

        fn date(&self) -> Option<Duration> {
            Some(self.unix_time())
        }
    }

    impl Origin for CallerTime {
        fn reading(&self) -> Option<Nanos> {
            None
        }

        fn date(&self) -> Option<Duration> {
            None
        }
    }
}

//! ratecore, through its public API.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use ratecore::{
    AnyAlgorithm, Clock, FixedWindow, Gcra, Limiter, Nanos, Options, Rate, SlidingLog,
    SlidingWindow, SystemClock, TokenBucket, UnkeyedLimiter,
};

use super::{Key, MapKey, Setup, Subject};
use crate::quota::{Algorithm, Quota};
use crate::stream::StreamClock;

/// Boxes what `$build` makes of the quota's algorithm, which has a type of its own in each arm.
macro_rules! with_algorithm {
    ($quota:expr, $build:expr) => {{
        let Quota { algorithm, count, period, burst } = $quota;
        let (rate, burst) = (Rate::new(count.into(), period)?, burst.into());
        match algorithm {
            Algorithm::Gcra => Box::new($build(Gcra::new(rate, burst)?)),
            Algorithm::TokenBucket => Box::new($build(TokenBucket::new(rate, burst)?)),
            Algorithm::FixedWindow => Box::new($build(FixedWindow::new(rate)?)),
            Algorithm::SlidingWindow { segments } => {
                Box::new($build(SlidingWindow::new(rate, segments)?))
            }
            Algorithm::StrictWindow { segments } => {
                Box::new($build(SlidingWindow::strict(rate, segments)?))
            }
            Algorithm::SlidingLog => Box::new($build(SlidingLog::new(rate)?)),
        }
    }};
}

pub(super) fn keyed<K: Key>(setup: &Setup) -> Result<Box<dyn Subject<K>>> {
    match &setup.clock {
        Some(stream) => keyed_on(PacedClock::new(Arc::clone(stream)), setup),
        None => keyed_on(SystemClock::new(), setup),
    }
}

fn keyed_on<K: Key>(
    clock: impl Clock + Sync + 'static,
    setup: &Setup,
) -> Result<Box<dyn Subject<K>>> {
    let mut options = Options::new();
    if setup.unbounded_memory {
        options = options.memory_budget(usize::MAX)?;
    }
    Ok(with_algorithm!(setup.quota, |algorithm| Limiter::with_options(algorithm, clock, options)))
}

pub(super) fn keyed_gcra<K: MapKey>(setup: &Setup) -> Result<Box<dyn Subject<K>>> {
    Ok(Box::new(Limiter::new(gcra(setup.quota)?)))
}

pub(super) fn keyed_on_os_clock(setup: &Setup) -> Result<Box<dyn Subject<u64>>> {
    Ok(Box::new(Limiter::with_clock(gcra(setup.quota)?, OsClock(Instant::now()))))
}

pub(super) fn keyed_any(setup: &Setup) -> Result<Box<dyn Subject<String>>> {
    Ok(Box::new(Limiter::new(AnyAlgorithm::from(gcra(setup.quota)?))))
}

pub(super) fn gcra(quota: Quota) -> Result<Gcra> {
    Ok(Gcra::new(Rate::new(quota.count.into(), quota.period)?, quota.burst.into())?)
}

pub(super) fn unkeyed(setup: &Setup) -> Result<Box<dyn Subject<()>>> {
    Ok(with_algorithm!(setup.quota, UnkeyedLimiter::new))
}

/// The operating system's clock, which the default one reads where it cannot use the counter.
struct OsClock(Instant);

impl Clock for OsClock {
    #[inline]
    fn now(&self) -> Nanos {
        self.0.elapsed().as_nanos() as Nanos
    }
}

/// Tells the stream's time, at the price of the default clock.
struct PacedClock {
    real: SystemClock,
    stream: Arc<StreamClock>,
    /// Masks the real reading. The compiler cannot see that, so a check still has to wait for it.
    zero: u64,
}

impl PacedClock {
    fn new(stream: Arc<StreamClock>) -> Self {
        Self { real: SystemClock::new(), stream, zero: black_box(0) }
    }

    #[inline(always)]
    fn replace(&self, reading: Nanos) -> Nanos {
        reading & self.zero | self.stream.now()
    }
}

impl Clock for PacedClock {
    #[inline(always)]
    fn now(&self) -> Nanos {
        self.replace(self.real.now())
    }

    #[inline]
    fn now_ordered(&self) -> Nanos {
        self.replace(self.real.now_ordered())
    }
}

impl<K: MapKey, A: ratecore::Algorithm, C: Clock + Sync> Subject<K> for Limiter<K, A, C> {
    #[inline(always)]
    fn admits(&self, key: &K) -> bool {
        self.check(key).is_allowed()
    }

    fn admits_n(&self, key: &K, cost: u32) -> bool {
        self.check_n(key, cost.into()).is_allowed()
    }

    fn stored_keys(&self) -> Option<usize> {
        Some(self.stats().keys)
    }
}

impl<A: ratecore::Algorithm> Subject<()> for UnkeyedLimiter<A> {
    #[inline(always)]
    fn admits(&self, (): &()) -> bool {
        self.check().is_allowed()
    }

    fn admits_n(&self, (): &(), cost: u32) -> bool {
        self.check_n(cost.into()).is_allowed()
    }
}

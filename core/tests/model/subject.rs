//! The limiters under test, behind one interface.

use std::sync::Arc;
use std::time::Duration;

use ratecore::{
    Algorithm, AnyAlgorithm, CallerTime, ConfigError, Decision, FixedWindow, Gcra, Limiter,
    ManualClock, Options, Rate, SlidingLog, SlidingWindow, TokenBucket, UnkeyedLimiter,
};

use crate::reference::{Kind, Quota, Time};

/// Scenarios follow the keys below this. Crowds use the rest.
pub(crate) const KEYS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub(crate) key: usize,
    pub(crate) cost: u64,
    pub(crate) at: Time,
}

pub(crate) trait Subject {
    fn check(&self, call: Call) -> Decision;

    /// The keys in the table, if there is one.
    fn keys(&self) -> Option<usize>;
}

impl<A: Algorithm> Subject for Limiter<u64, A, CallerTime> {
    fn check(&self, Call { key, cost, at }: Call) -> Decision {
        self.check_at(&(key as u64), cost, duration(at))
    }

    fn keys(&self) -> Option<usize> {
        Some(self.stats().keys)
    }
}

/// A limiter that reads a clock, and so confirms its narrow denials.
struct Clocked {
    limiter: Limiter<u64, AnyAlgorithm, Arc<ManualClock>>,
    clock: Arc<ManualClock>,
}

impl Subject for Clocked {
    fn check(&self, Call { key, cost, at }: Call) -> Decision {
        self.clock.set(duration(at));
        self.limiter.check_n(&(key as u64), cost)
    }

    fn keys(&self) -> Option<usize> {
        Some(self.limiter.stats().keys)
    }
}

impl<A: Algorithm> Subject for [UnkeyedLimiter<A, CallerTime>; KEYS] {
    fn check(&self, Call { key, cost, at }: Call) -> Decision {
        self[key].check_at(cost, duration(at))
    }

    fn keys(&self) -> Option<usize> {
        None
    }
}

/// Limiters that should all enforce one quota.
pub(crate) struct Subjects {
    pub(crate) keyed: Box<dyn Subject>,
    pub(crate) keyed_any: Box<dyn Subject>,
    pub(crate) unkeyed: Box<dyn Subject>,
}

impl Subjects {
    pub(crate) fn new(quota: Quota, options: Options) -> Result<Self, ConfigError> {
        let rate = Rate::new(quota.count, duration(quota.period))?;
        let offset = duration(quota.offset);
        Ok(match quota.kind {
            Kind::Gcra { burst } => Self::of(Gcra::new(rate, burst)?, options),
            Kind::SmoothBucket { burst } => Self::of(TokenBucket::smooth(rate, burst)?, options),
            Kind::SteppedBucket { burst } => {
                Self::of(TokenBucket::new(rate, burst)?.with_offset(offset), options)
            }
            Kind::FixedWindow => Self::of(FixedWindow::new(rate)?.with_offset(offset), options),
            Kind::SlidingWindow { segments, strict } => {
                let build = if strict { SlidingWindow::strict } else { SlidingWindow::new };
                Self::of(build(rate, segments)?.with_offset(offset), options)
            }
            Kind::SlidingLog => Self::of(SlidingLog::new(rate)?, options),
        })
    }

    fn of(algorithm: impl Algorithm, options: Options) -> Self {
        let clock = Arc::new(ManualClock::new());
        let limiter = Limiter::with_options(algorithm.into(), Arc::clone(&clock), options.clone());
        Self {
            keyed: Box::new(Limiter::with_options(algorithm, CallerTime, options)),
            keyed_any: Box::new(Clocked { limiter, clock }),
            unkeyed: Box::new(
                [(); KEYS].map(|()| UnkeyedLimiter::with_clock(algorithm, CallerTime)),
            ),
        }
    }

    pub(crate) fn all(&self) -> [&dyn Subject; 3] {
        [&*self.keyed, &*self.keyed_any, &*self.unkeyed]
    }
}

fn duration(time: Time) -> Duration {
    Duration::from_nanos(time.try_into().unwrap())
}

//! The limits that workloads run under, in terms that every contender can express.

use std::time::Duration;

/// An algorithm of ratecore's. Each peer runs its nearest one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Algorithm {
    Gcra,
    TokenBucket,
    FixedWindow,
    SlidingWindow { segments: u32 },
    StrictWindow { segments: u32 },
    SlidingLog,
}

/// `count` permits per `period`, at most `burst` at once. The peers count in `u32`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Quota {
    pub(crate) algorithm: Algorithm,
    pub(crate) count: u32,
    pub(crate) period: Duration,
    pub(crate) burst: u32,
}

impl Quota {
    const HOUR: Duration = Duration::from_secs(3600);

    /// A burst deep enough that a whole run on one key does not exhaust it.
    pub(crate) const DEEP: Self =
        Self { burst: 4_000_000_000, ..Self::new(Algorithm::Gcra, 36_000, Self::HOUR) };

    /// A refill slow enough that no permit returns during a run.
    pub(crate) const SLOW: Self =
        Self { burst: 100_000, ..Self::new(Algorithm::Gcra, 1, Self::HOUR) };

    /// A quota whose burst is its count.
    pub(crate) const fn new(algorithm: Algorithm, count: u32, period: Duration) -> Self {
        Self { algorithm, count, period, burst: count }
    }

    /// The same limit on GCRA at its fastest: with an interval of whole nanoseconds.
    pub(crate) fn baseline(self) -> Self {
        Self { algorithm: Algorithm::Gcra, period: self.period / self.count * self.count, ..self }
    }

    /// The cost that keeps a key from refilling, and so from being dropped, for an hour.
    pub(crate) fn cost_to_stay_live(&self) -> u32 {
        self.count
    }
}

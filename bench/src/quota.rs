//! The limits that workloads run under, in terms that every contender can express.

use std::fmt;
use std::time::Duration;

/// An algorithm of ratecore's. Each peer runs its nearest one.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Algorithm {
    Gcra,
}

impl Algorithm {
    pub(crate) const ALL: [Self; 1] = [Self::Gcra];
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gcra => "gcra",
        })
    }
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
    pub(crate) fn deep(algorithm: Algorithm) -> Self {
        Self { algorithm, count: 36_000, period: Self::HOUR, burst: 4_000_000_000 }
    }

    /// A refill slow enough that no permit returns during a run.
    pub(crate) fn slow(algorithm: Algorithm) -> Self {
        Self { algorithm, count: 1, period: Self::HOUR, burst: 100_000 }
    }

    /// The cost that keeps a key from refilling, and so from being dropped, for an hour.
    pub(crate) fn cost_to_stay_live(&self) -> u32 {
        self.count
    }
}

//! The algorithms as users name them.

use crate::algorithm::Sealed;
use crate::bucket::Bucket;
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

impl Sealed for Gcra {}

impl Algorithm for Gcra {
    #[inline]
    fn limit(&self) -> u64 {
        self.0.limit
    }

    #[inline(always)]
    fn step(&self, word: u64, now: Nanos, cost: u64) -> Step {
        self.0.step::<true>(word, now, cost)
    }

    #[inline]
    fn idle_ceiling(&self, now: Nanos) -> u64 {
        self.0.idle_ceiling(now)
    }

    fn idle_at(&self, word: u64) -> Nanos {
        self.0.idle_at(word)
    }
}

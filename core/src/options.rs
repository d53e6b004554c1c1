//! The settings of a keyed limiter's table.

use core::fmt;

/// A keyed limiter's memory budget and hash seed.
///
/// ```
/// use ratecore::{Gcra, Limiter, Options, SystemClock};
///
/// let options = Options::new().memory_budget(16 << 20)?;
/// let limiter = Limiter::with_options(Gcra::new("5/h".parse()?, 5)?, SystemClock::new(), options);
/// assert!(limiter.check("alice").is_allowed());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Options {
    pub(crate) budget: usize,
    pub(crate) seed: [u8; 32],
}

const DEFAULT_BUDGET: usize = 512 << 20;
const MIN_BUDGET: usize = 32 << 10;

impl Options {
    /// A budget of 512 MiB and a random seed.
    #[cfg(feature = "std")]
    pub fn new() -> Self {
        use std::hash::{BuildHasher, RandomState};

        let secret = RandomState::new();
        Self::with_seed(core::array::from_fn(|byte| secret.hash_one(byte) as u8))
    }

    /// A budget of 512 MiB and this seed.
    ///
    /// Keep the seed random and secret. Whoever knows it can craft keys that crowd one shard.
    pub fn with_seed(seed: [u8; 32]) -> Self {
        Self { budget: DEFAULT_BUDGET, seed }
    }

    /// Sets the most heap memory that the limiter takes, in bytes.
    ///
    /// When keys need more, logs get coarser, and then new keys share overflow cells. Known keys
    /// are limited as before. [`Stats`](crate::Stats) says how much of it they need.
    ///
    /// # Errors
    ///
    /// If `bytes` is under 32 KiB.
    pub fn memory_budget(self, bytes: usize) -> Result<Self, BudgetTooSmall> {
        if bytes < MIN_BUDGET {
            return Err(BudgetTooSmall(bytes));
        }
        Ok(Self { budget: bytes, ..self })
    }
}

#[cfg(feature = "std")]
impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

/// Leaves out the seed.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options").field("budget", &self.budget).finish_non_exhaustive()
    }
}

/// A memory budget that could not hold a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BudgetTooSmall(usize);

impl fmt::Display for BudgetTooSmall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a memory budget of {} bytes is too small; the least is {MIN_BUDGET}", self.0)
    }
}

impl core::error::Error for BudgetTooSmall {}

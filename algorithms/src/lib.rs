//! Exact rate limiting algorithms, as pure functions of state, time and cost.
//!
//! Most programs want `ratecore`, which re-exports this crate and adds atomic state, keys and
//! clocks. Use this one alone to keep the state somewhere else.
//!
//! ```
//! use ratecore_algorithms::{Algorithm, FRESH, Gcra};
//!
//! let gcra = Gcra::new("10/s".parse()?, 2)?;
//! let first = gcra.step(FRESH, 0, 2);
//! assert!(first.decision.is_allowed());
//!
//! let second = gcra.step(first.word, 0, 1);
//! assert_eq!(second.decision.retry_after().map(|wait| wait.as_millis()), Some(100));
//! # Ok::<(), ratecore_algorithms::ConfigError>(())
//! ```

#![no_std]
#![forbid(unsafe_code)]

mod algorithm;
mod bucket;
mod decision;
mod error;
mod grid;
mod quotas;
mod rate;

pub use algorithm::{Algorithm, FRESH, MAX_WORD, Nanos, Step};
pub use decision::{Decision, Denial};
pub use error::ConfigError;
pub use quotas::Gcra;
pub use rate::Rate;

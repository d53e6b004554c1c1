//! Exact rate limiting algorithms, as pure functions of state, time and cost.
//!
//! Most programs want `ratecore`, which re-exports the algorithms and adds atomic state, keys
//! and clocks. Use this one alone to keep the state somewhere else.
//!
//! ```
//! use ratecore_algorithms::{Algorithm, FRESH, History, Lot, SlidingLog};
//!
//! let log = SlidingLog::new("2/s".parse()?)?;
//! let (mut word, mut history) = (FRESH, History::new([Lot::default(); 1]));
//! assert!(log.consult(word, &history, 0, 2).decision.is_allowed());
//! word = log.charge(word, &mut history, 0, 2);
//!
//! let later = log.consult(word, &history, 900_000_000, 1).decision;
//! assert_eq!(later.retry_after().map(|wait| wait.as_millis()), Some(100));
//! # Ok::<(), ratecore_algorithms::ConfigError>(())
//! ```

#![no_std]
#![forbid(unsafe_code)]
// The sealed trait mentions the engines, so they are `pub` in private modules.
#![allow(unreachable_pub)]

mod algorithm;
mod bucket;
mod carry;
mod decision;
mod error;
mod grid;
mod history;
mod ledger;
mod packed;
mod parameters;
mod quotas;
mod rate;
mod words;

pub use algorithm::{Algorithm, FRESH, MAX_WORD, Nanos, Step};
pub use carry::Standing;
pub use decision::{Decision, Denial, Ticket};
pub use error::ConfigError;
pub use history::{History, Lot, Storage};
pub use quotas::{AnyAlgorithm, FixedWindow, Gcra, SlidingLog, SlidingWindow, TokenBucket};
pub use rate::Rate;

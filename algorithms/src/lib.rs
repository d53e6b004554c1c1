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

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(feature = "zones")]
extern crate std;

mod account;
mod algorithm;
mod bits;
mod bounds;
mod bucket;
mod calendar;
mod carry;
#[cfg(feature = "alloc")]
mod changes;
mod counters;
mod decision;
mod error;
mod grid;
mod history;
mod in_flight;
mod inspection;
mod ledger;
mod maxima;
mod packed;
mod parameters;
mod quotas;
mod rate;
mod refunds;
#[cfg(feature = "serde")]
mod serialized;
mod step;
mod terms;
mod words;

pub use account::{Account, Usage};
pub use algorithm::Algorithm;
pub use bounds::{Bounds, RefundBounds};
pub use calendar::{CalendarWindow, WallAnchor, Zone};
pub use carry::Standing;
#[cfg(feature = "alloc")]
pub use changes::SetAside;
pub use counters::{Counters, Turn};
pub use decision::{Decision, Denial, Ticket};
pub use error::ConfigError;
pub use grid::Nanos;
pub use history::{History, Lot, Lots, Room, Storage};
pub use in_flight::InFlight;
pub use inspection::Inspection;
pub use quotas::{AnyAlgorithm, FixedWindow, Gcra, SlidingLog, SlidingWindow, TokenBucket};
pub use rate::Rate;
pub use refunds::{Admission, Refunds};
pub use step::{FRESH, MAX_WORD, Refund, Shape, Step};
pub use terms::{Override, Terms};
pub use words::{QUOTA_WORDS, QuotaWords};

//! Measures ratecore against other rate limiters, and replays traces through it.
//!
//! [`workload`] defines the checks of known keys and [`growth`] the arrival of new ones. Both
//! [`compare`] and the criterion benches run those definitions on each [`contender`].

pub mod chart;
pub mod compare;
pub mod contender;
pub mod fixture;
pub mod flood;
pub mod growth;
pub mod picture;
#[cfg(feature = "redis")]
pub mod redis;
pub mod replay;
pub mod saving;
pub mod trace;
#[cfg(feature = "waiting")]
pub mod waiting;
pub mod workload;

mod heap;
mod keys;
mod quota;
mod stopwatch;
mod stream;
mod svg;

//! Measures ratecore against other rate limiters.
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
pub mod saving;
#[cfg(feature = "waiting")]
pub mod waiting;
pub mod workload;

mod heap;
mod keys;
mod quota;
mod stopwatch;
mod stream;
mod svg;

//! Set-up that the test files share.

#![allow(dead_code, reason = "each test file uses only some of it")]

use std::time::Duration;

use ratecore::{Decision, Gcra, Options};

pub(crate) const NANOSECOND: Duration = Duration::from_nanos(1);
pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const HOUR: Duration = Duration::from_secs(3_600);
pub(crate) const YEAR: Duration = Duration::from_secs(31_557_600);

/// The keys that a shard holds. One more makes it sweep or split.
pub(crate) const SHARD_KEYS: u64 = 448;

pub(crate) fn gcra(rate: &str, burst: u64) -> Gcra {
    Gcra::new(rate.parse().unwrap(), burst).unwrap()
}

/// A fixed hash seed, so that keys fall in the same shards on every run.
pub(crate) fn seeded() -> Options {
    Options::with_seed([7; 32])
}

pub(crate) fn count_allowed(decisions: impl IntoIterator<Item = Decision>) -> u64 {
    decisions.into_iter().map(|decision| u64::from(decision.is_allowed())).sum()
}

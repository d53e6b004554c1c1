//! The crate through its public API. One binary with no dependencies keeps mutation testing quick.

// The reference models know this crate's types by the name that re-exports them.
extern crate ratecore_algorithms as ratecore;

#[path = "../../../core/tests/model/reference.rs"]
mod reference;

mod key;
mod samples;
mod traffic;

mod decisions;
mod histories;
mod model;
mod quotas;
mod rates;
mod ring;
mod time;
mod words;

use ratecore_algorithms::{Nanos, Rate};

const SECOND: Nanos = 1_000_000_000;

fn rate(text: &str) -> Rate {
    text.parse().unwrap()
}

fn nanos(duration: std::time::Duration) -> Nanos {
    duration.as_nanos().try_into().unwrap()
}

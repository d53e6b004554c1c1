//! Waiting, and limits on permits in flight. All but `threads` run on a manual clock.

mod cases;
mod changes;
#[path = "../common/mod.rs"]
mod common;
mod executor;
mod in_flight;
mod instalments;
mod order;
mod property;
mod scale;
mod several;
#[cfg(feature = "stream")]
mod streams;
mod subject;
mod threads;
mod timeouts;

use std::time::Duration;

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// The most of `times` that lie less than `span` apart. They must be in order.
fn most_within(times: &[Duration], span: Duration) -> usize {
    let from = |first: usize| times.partition_point(|&time| time < times[first] + span) - first;
    (0..times.len()).map(from).max().unwrap_or(0)
}

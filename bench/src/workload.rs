//! Checks of keys that the limiter already knows: which keys, in what order, with what answer.

pub(crate) mod algorithms;
mod in_flight;
mod inputs;
#[cfg(feature = "http")]
mod layer;
pub(crate) mod opening;
mod outcome;
mod rivals;
#[cfg(feature = "http")]
mod routes;
mod verbs;

use std::path::PathBuf;

use anyhow::Result;

use self::algorithms::AlgorithmWorkload;
use self::in_flight::InFlightWorkload;
use self::inputs::InputWorkload;
use self::opening::OpeningWorkload;
use self::rivals::RivalWorkload;
use self::verbs::{CallerTimeWorkload, VerbWorkload};
use crate::contender::Contender;
use crate::fixture::Fixture;

/// The thread counts that most workloads run with, in ascending order.
pub const THREADS: [usize; 2] = [1, 2];

const FEW_KEYS: u32 = 10_000;
const MANY_KEYS: u32 = 1_000_000;

/// A table of `compare`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    /// GCRA beside other limiters.
    Rivals,
    /// The same on other inputs, and through other interfaces.
    Inputs,
    /// Percentiles of single calls.
    Latency,
    /// The other algorithms.
    Algorithms,
    /// The other verbs.
    Verbs,
    /// The tower layer and routing.
    Http,
}

/// A set of keys and a stream of requests for them, each costing one permit.
pub trait Workload {
    /// The name of the row with `threads` threads, such as `gcra/10k/u64/admitted/1t`.
    fn name(&self, threads: usize) -> String;

    /// How many separate limits there are.
    fn keys(&self) -> u32;

    /// The thread counts that get a row.
    fn threads(&self) -> &'static [usize] {
        &THREADS
    }

    /// Checks per thread in a round of `compare`: milliseconds of work even at the floor's speed.
    fn calls_per_round(&self) -> usize {
        750_000
    }

    /// The sides that run it.
    fn contenders(&self) -> Vec<Contender>;

    /// The table that shows it.
    fn section(&self) -> Section;

    /// Whether it counts towards its table's geometric means.
    fn is_in_means(&self) -> bool {
        false
    }

    /// Generates the keys and requests, which are the same on every call.
    fn fixture(&self) -> Box<dyn Fixture>;
}

/// Every workload, including some for each of the trace files in `recordings`.
///
/// # Errors
///
/// Fails if a trace cannot be read or has no requests.
pub fn all(recordings: &[PathBuf]) -> Result<Vec<Box<dyn Workload>>> {
    let workloads = boxed(RivalWorkload::all(recordings)?)
        .chain(boxed(AlgorithmWorkload::all()))
        .chain(boxed(OpeningWorkload::all()))
        .chain(boxed(VerbWorkload::all()))
        .chain(boxed(vec![CallerTimeWorkload]))
        .chain(boxed(vec![InFlightWorkload]))
        .chain(boxed(InputWorkload::all()));
    #[cfg(feature = "http")]
    let workloads = workloads
        .chain(boxed(layer::LayerWorkload::all()))
        .chain(boxed(vec![routes::RoutesWorkload]));
    Ok(workloads.collect())
}

fn boxed(workloads: Vec<impl Workload + 'static>) -> impl Iterator<Item = Box<dyn Workload>> {
    workloads.into_iter().map(|workload| Box::new(workload) as _)
}

fn abbreviate(count: u32) -> String {
    match count {
        ..1_000 => count.to_string(),
        1_000..1_000_000 => format!("{}k", count / 1_000),
        _ => format!("{}m", count / 1_000_000),
    }
}

/// Takes every contender through a short run of each row, which checks its answers.
#[cfg(test)]
fn rehearse(workload: &dyn Workload) -> Result<()> {
    use anyhow::Context;

    let fixture = workload.fixture();
    for contender in workload.contenders() {
        let context = |threads| format!("{}: {contender}", workload.name(threads));
        let mut runner = fixture.load(contender).with_context(|| context(1))?;
        for &threads in workload.threads() {
            if workload.section() == Section::Latency {
                let times = runner.time_each(threads, 3_000).with_context(|| context(threads))?;
                assert!(!times.is_empty(), "{}", context(threads));
            } else {
                runner.time(threads, 3_000).with_context(|| context(threads))?;
            }
        }
    }
    Ok(())
}

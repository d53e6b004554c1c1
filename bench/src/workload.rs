//! Checks of keys that the limiter already knows: which keys, in what order, with what answer.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::contender::{Contender, Setup};
use crate::fixture::{Fixture, Requests};
use crate::keys::{KeyKind, with_generator};
use crate::quota::{Algorithm, Quota};
use crate::{stream, trace};

/// The thread counts that every workload runs with, in ascending order.
pub const THREADS: [usize; 2] = [1, 2];

/// A set of keys and a stream of requests for them, each costing one permit.
#[derive(Clone, Debug)]
pub struct Workload {
    algorithm: Algorithm,
    traffic: Traffic,
    outcome: Outcome,
}

impl Workload {
    /// Every workload, including some for each of the trace files in `recordings`.
    ///
    /// # Errors
    ///
    /// Fails if a trace cannot be read or has no requests.
    pub fn all(recordings: &[PathBuf]) -> Result<Vec<Self>> {
        let mut traffic = Vec::new();
        for keys in [1, 10_000, 1_000_000] {
            traffic.extend(KeyKind::ALL.map(|kind| Traffic::Uniform(keys, kind)));
        }
        traffic.extend([
            Traffic::Uniform(10_000_000, KeyKind::Integer),
            Traffic::Zipf(1_000_000, KeyKind::Integer),
            Traffic::Zipf(1_000_000, KeyKind::ShortString),
        ]);
        for path in recordings {
            traffic.push(Traffic::Recorded(Rc::new(Recording::read(path)?)));
        }
        traffic.push(Traffic::Unkeyed);

        let mut workloads = Vec::new();
        for algorithm in Algorithm::ALL {
            for traffic in &traffic {
                workloads.extend(traffic.outcomes().iter().map(|&outcome| Self {
                    algorithm,
                    traffic: traffic.clone(),
                    outcome,
                }));
            }
        }
        Ok(workloads)
    }

    /// The name of the row with `threads` threads, such as `gcra/10k/u64/admitted/1t`.
    pub fn name(&self, threads: usize) -> String {
        let (traffic, outcome) = (self.traffic.name(), self.outcome.name());
        format!("{}/{traffic}/{outcome}/{threads}t", self.algorithm)
    }

    /// Whether the limiter has a table of keys.
    pub fn is_keyed(&self) -> bool {
        !matches!(self.traffic, Traffic::Unkeyed)
    }

    /// How many separate limits there are.
    pub fn keys(&self) -> u32 {
        match &self.traffic {
            Traffic::Uniform(keys, _) | Traffic::Zipf(keys, _) => *keys,
            Traffic::Recorded(recording) => recording.clients.len() as u32,
            Traffic::Unkeyed => 1,
        }
    }

    /// The sides that can run this workload.
    pub fn contenders(&self) -> Vec<Contender> {
        let mut contenders = Contender::value_variants().to_vec();
        contenders.retain(|&side| self.is_keyed() || side != Contender::GovernorAhash);
        contenders
    }

    /// Generates the keys and requests, which are the same on every call.
    pub fn fixture(&self) -> Box<dyn Fixture> {
        let keys = self.keys();
        let setup = Setup {
            quota: self.outcome.quota(self.algorithm),
            keys,
            // A denial need not write, so it gives the floor no reason to contend.
            contended: keys == 1 && self.outcome == Outcome::Admitted,
            unbounded_memory: false,
        };
        let exhausted = self.outcome.exhausted_keys(keys);
        let order = |rng: &mut _| match &self.traffic {
            Traffic::Uniform(..) | Traffic::Unkeyed => stream::uniform(keys, rng),
            Traffic::Zipf(..) => stream::zipf(keys, rng),
            Traffic::Recorded(recording) => stream::recorded(&recording.arrivals, keys, rng),
        };
        match &self.traffic {
            Traffic::Uniform(_, kind) | Traffic::Zipf(_, kind) => with_generator!(kind, |key| {
                let keys = (0..keys).map(key).collect();
                Requests::boxed(setup, Contender::keyed, keys, exhausted, order)
            }),
            Traffic::Recorded(recording) => {
                let keys = recording.clients.clone();
                Requests::boxed(setup, Contender::keyed, keys, exhausted, order)
            }
            Traffic::Unkeyed => {
                Requests::boxed(setup, Contender::unkeyed, vec![()], exhausted, order)
            }
        }
    }
}

#[derive(Clone, Debug)]
enum Traffic {
    Uniform(u32, KeyKind),
    Zipf(u32, KeyKind),
    Recorded(Rc<Recording>),
    Unkeyed,
}

impl Traffic {
    fn name(&self) -> String {
        match self {
            Self::Uniform(keys, kind) => format!("{}/{kind}", abbreviate(*keys)),
            Self::Zipf(keys, kind) => format!("zipf-{}/{kind}", abbreviate(*keys)),
            Self::Recorded(recording) => format!("traffic/{}", recording.name),
            Self::Unkeyed => "unkeyed".to_owned(),
        }
    }

    fn outcomes(&self) -> &'static [Outcome] {
        match self {
            Self::Zipf(..) => &[Outcome::Mixed],
            _ => &[Outcome::Admitted, Outcome::Denied],
        }
    }
}

fn abbreviate(count: u32) -> String {
    match count {
        ..1_000 => count.to_string(),
        1_000..1_000_000 => format!("{}k", count / 1_000),
        _ => format!("{}m", count / 1_000_000),
    }
}

/// The answers that requests get. They do not depend on how fast a contender runs, so each run
/// knows exactly how many it must admit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Admitted,
    Denied,
    /// The hundred busiest keys are over their limit: about a third of Zipf traffic.
    Mixed,
}

impl Outcome {
    fn name(self) -> &'static str {
        match self {
            Self::Admitted => "admitted",
            Self::Denied => "denied",
            Self::Mixed => "mixed",
        }
    }

    fn quota(self, algorithm: Algorithm) -> Quota {
        match self {
            Self::Admitted => Quota::deep(algorithm),
            Self::Denied | Self::Mixed => Quota::slow(algorithm),
        }
    }

    fn exhausted_keys(self, keys: u32) -> u32 {
        match self {
            Self::Admitted => 0,
            Self::Denied => keys,
            Self::Mixed => 100,
        }
    }
}

/// The keys of a trace and their order. Its times and costs are not used.
#[derive(Debug)]
struct Recording {
    name: String,
    clients: Vec<String>,
    /// An index into `clients` for each request.
    arrivals: Vec<u32>,
}

impl Recording {
    fn read(path: &Path) -> Result<Self> {
        let requests = trace::read(path)?;
        ensure!(!requests.is_empty(), "{} has no requests", path.display());

        let mut clients = Vec::new();
        let mut ids = BTreeMap::new();
        let arrivals = requests.into_iter().map(|request| {
            *ids.entry(request.key).or_insert_with_key(|key| {
                clients.push(key.clone());
                clients.len() as u32 - 1
            })
        });
        Ok(Self {
            name: path.file_stem().unwrap_or_default().display().to_string(),
            arrivals: arrivals.collect(),
            clients,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_contender_gives_the_expected_answers() -> Result<()> {
        let mut workloads = Workload::all(&[])?;
        workloads.retain(|workload| workload.keys() <= 10_000);
        workloads.push(Workload {
            algorithm: Algorithm::Gcra,
            traffic: Traffic::Zipf(1_000, KeyKind::Integer),
            outcome: Outcome::Mixed,
        });
        for workload in workloads {
            let fixture = workload.fixture();
            for contender in workload.contenders() {
                let mut runner = fixture.load(contender)?;
                for threads in THREADS {
                    runner.time(threads, 3_000)?;
                }
            }
        }
        Ok(())
    }
}

//! GCRA beside other limiters and the floor, over many kinds of traffic.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use super::outcome::Outcome;
use super::{Section, Workload, abbreviate};
use crate::contender::{Contender, Setup};
use crate::fixture::{Fixture, Requests};
use crate::keys::{KeyKind, with_generator};
use crate::stream;

#[derive(Clone, Debug)]
pub(super) struct RivalWorkload {
    traffic: Traffic,
    outcome: Outcome,
}

impl RivalWorkload {
    pub(super) fn all(recordings: &[PathBuf]) -> Result<Vec<Self>> {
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
        for traffic in traffic {
            let outcomes = traffic.outcomes().iter();
            workloads.extend(outcomes.map(|&outcome| Self { traffic: traffic.clone(), outcome }));
        }
        Ok(workloads)
    }

    fn is_keyed(&self) -> bool {
        !matches!(self.traffic, Traffic::Unkeyed)
    }
}

impl Workload for RivalWorkload {
    fn name(&self, threads: usize) -> String {
        format!("gcra/{}/{}/{threads}t", self.traffic.name(), self.outcome.name())
    }

    fn keys(&self) -> u32 {
        match &self.traffic {
            Traffic::Uniform(keys, _) | Traffic::Zipf(keys, _) => *keys,
            Traffic::Recorded(recording) => recording.clients.len() as u32,
            Traffic::Unkeyed => 1,
        }
    }

    fn contenders(&self) -> Vec<Contender> {
        let mut contenders = Contender::WITH_RIVALS.to_vec();
        contenders.retain(|&side| self.is_keyed() || side != Contender::GovernorAhash);
        contenders
    }

    fn section(&self) -> Section {
        Section::Rivals
    }

    fn is_in_means(&self) -> bool {
        self.is_keyed()
    }

    fn fixture(&self) -> Box<dyn Fixture> {
        let keys = self.keys();
        let setup = Setup {
            contended: self.outcome.contends(keys),
            ..Setup::new(self.outcome.quota(), keys)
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
        let mut csv = csv::Reader::from_path(path)?;
        let column = csv.headers()?.iter().position(|name| name == "key");
        let column = column.with_context(|| format!("{} has no key column", path.display()))?;
        let requests = csv.records().map(|row| Ok(row?[column].to_owned()));
        let requests = requests.collect::<Result<Vec<_>>>()?;
        ensure!(!requests.is_empty(), "{} has no requests", path.display());

        let mut clients = Vec::new();
        let mut ids = BTreeMap::new();
        let arrivals = requests.into_iter().map(|key| {
            *ids.entry(key).or_insert_with_key(|key| {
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
    use crate::workload::rehearse;

    #[test]
    fn every_contender_gives_the_expected_answers() -> Result<()> {
        let mut workloads = RivalWorkload::all(&[])?;
        workloads.retain(|workload| workload.keys() <= 10_000);
        workloads.push(RivalWorkload {
            traffic: Traffic::Zipf(1_000, KeyKind::Integer),
            outcome: Outcome::Mixed,
        });
        workloads.iter().try_for_each(|workload| rehearse(workload))
    }
}

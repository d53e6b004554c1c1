//! GCRA on keys, traffic and interfaces that the other tables leave out, by mean and by percentile.

#[cfg(feature = "http")]
mod http;
mod rows;

use anyhow::Result;
use fastrand::Rng;

use super::outcome::Outcome;
use super::{FEW_KEYS, Section, Workload, abbreviate};
use crate::contender::Contender::{self, Floor, Governor, GovernorAhash, Ratecore};
use crate::contender::{MapKey, Setup, Subject};
use crate::fixture::{Fixture, Requests};
use crate::quota::Quota;
use crate::stream;

/// Enough for two hundred calls beyond the 99.9th percentile.
const TIMED_CALLS: usize = 200_000;

type Build<K> = fn(Contender, &Setup) -> Result<Box<dyn Subject<K>>>;

#[derive(Clone, Copy)]
pub(super) struct InputWorkload {
    section: Section,
    label: &'static str,
    keys: u32,
    order: fn(u32, &mut Rng) -> Vec<u32>,
    outcome: Outcome,
    quota: Quota,
    threads: &'static [usize; 1],
    calls: usize,
    contenders: &'static [Contender],
    is_in_means: bool,
    fixture: fn(&Self) -> Box<dyn Fixture>,
}

impl InputWorkload {
    pub(super) fn all() -> Vec<Self> {
        let workloads = rows::means().into_iter().chain(rows::percentiles());
        #[cfg(feature = "http")]
        let workloads = workloads.chain(http::rows());
        workloads.collect()
    }

    /// One thread, admitted on any of a few keys, beside governor.
    const fn new(label: &'static str, fixture: fn(&Self) -> Box<dyn Fixture>) -> Self {
        Self {
            section: Section::Inputs,
            label,
            keys: FEW_KEYS,
            order: stream::uniform,
            outcome: Outcome::Admitted,
            quota: Quota::DEEP,
            threads: &[1],
            calls: 750_000,
            contenders: &[Ratecore, Governor, GovernorAhash, Floor],
            is_in_means: true,
            fixture,
        }
    }

    fn denied(self) -> Self {
        Self { outcome: Outcome::Denied, quota: Outcome::Denied.quota(), ..self }
    }

    /// The same requests, with each call timed.
    fn percentiles_of(self, contenders: &'static [Contender]) -> Self {
        let calls = self.calls.min(TIMED_CALLS);
        Self { section: Section::Latency, calls, contenders, is_in_means: false, ..self }
    }

    fn plain<K: MapKey>(&self, key: fn(u32) -> K) -> Box<dyn Fixture> {
        self.through(Contender::gcra, key)
    }

    fn through<K: Clone + Sync + 'static>(
        &self,
        build: Build<K>,
        key: fn(u32) -> K,
    ) -> Box<dyn Fixture> {
        self.on_keys(build, (0..self.keys).map(key).collect())
    }

    fn on_keys<K: Clone + Sync + 'static>(
        &self,
        build: Build<K>,
        keys: Vec<K>,
    ) -> Box<dyn Fixture> {
        let setup = Setup {
            threads: self.threads[0],
            contended: self.outcome.contends(self.keys),
            ..Setup::new(self.quota, self.keys)
        };
        let exhausted = self.outcome.exhausted_keys(self.keys);
        Requests::boxed(setup, build, keys, exhausted, |rng| (self.order)(self.keys, rng))
    }
}

impl Workload for InputWorkload {
    fn name(&self, threads: usize) -> String {
        let (label, keys) = (self.label, abbreviate(self.keys));
        match self.section {
            Section::Latency => format!("latency/{label}/{keys}/{threads}t"),
            _ => format!("input/{label}/{keys}/{}/{threads}t", self.outcome.name()),
        }
    }

    fn keys(&self) -> u32 {
        self.keys
    }

    fn threads(&self) -> &'static [usize] {
        self.threads
    }

    fn calls_per_round(&self) -> usize {
        self.calls
    }

    fn contenders(&self) -> Vec<Contender> {
        self.contenders.to_vec()
    }

    fn is_in_means(&self) -> bool {
        self.is_in_means
    }

    fn section(&self) -> Section {
        self.section
    }

    fn fixture(&self) -> Box<dyn Fixture> {
        (self.fixture)(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::rehearse;

    #[test]
    fn every_contender_gives_the_expected_answers() -> Result<()> {
        // A pass over few keys stands in for the stream, which is slow to copy.
        let order = |keys, _: &mut _| (0..keys).collect();
        InputWorkload::all().into_iter().try_for_each(|row| {
            rehearse(&InputWorkload { keys: row.keys.min(1_000), order, calls: 3_000, ..row })
        })
    }
}

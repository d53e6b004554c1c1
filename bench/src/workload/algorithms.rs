//! Each algorithm under a quota that real APIs use, beside ratecore's GCRA and rate-net.

use std::time::Duration;

use super::{FEW_KEYS, MANY_KEYS, Section, THREADS, Workload, abbreviate};
use crate::contender::Contender;
use crate::fixture::Fixture;
use crate::fixture::paced::{Pace, PacedRequests};
use crate::keys::{KeyKind, with_generator};
use crate::quota::{Algorithm, Quota};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

/// A quota, and its name in a table.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Case {
    pub(crate) name: &'static str,
    pub(crate) quota: Quota,
}

impl Case {
    pub(super) const fn new(name: &'static str, quota: Quota) -> Self {
        Self { name, quota }
    }
}

pub(crate) const ONE_WORD_WINDOW: Case =
    Case::new("one-word-window", Quota::new(Algorithm::SlidingWindow { segments: 4 }, 5, MINUTE));

pub(crate) const LOG: Case =
    Case::new("sliding-log", Quota::new(Algorithm::SlidingLog, 120, MINUTE));

const CASES: [Case; 6] = [
    Case::new(
        "token-bucket",
        Quota { burst: 100, ..Quota::new(Algorithm::TokenBucket, 20, SECOND) },
    ),
    Case::new("fixed-window", Quota::new(Algorithm::FixedWindow, 60, MINUTE)),
    ONE_WORD_WINDOW,
    Case::new("wide-window", Quota::new(Algorithm::SlidingWindow { segments: 10 }, 1_000, MINUTE)),
    LOG,
    // A permit every 33,333,333⅓ ns.
    Case::new("gcra-fractional", Quota::new(Algorithm::Gcra, 30, SECOND)),
];

#[derive(Clone, Copy, Debug)]
pub(super) struct AlgorithmWorkload {
    case: Case,
    keys: u32,
    kind: KeyKind,
    denied: bool,
    threads: &'static [usize],
}

impl AlgorithmWorkload {
    pub(super) fn all() -> Vec<Self> {
        let rows = |case| {
            let (keys, kind) = (FEW_KEYS, KeyKind::Integer);
            let plain = Self { case, keys, kind, denied: false, threads: &[1] };
            [
                Self { threads: &THREADS, ..plain },
                Self { denied: true, ..plain },
                Self { kind: KeyKind::ShortString, ..plain },
                Self { keys: MANY_KEYS, ..plain },
            ]
        };
        CASES.into_iter().flat_map(rows).collect()
    }

    fn has_few_keys(&self) -> bool {
        self.keys <= FEW_KEYS
    }

    fn pace(&self) -> Pace {
        let Quota { count, burst, .. } = self.case.quota;
        if self.has_few_keys() {
            // The warm-up spends a whole burst, so each timed admission needs a returned permit.
            let requests_per_period = count / 2;
            Pace { requests_per_period, warm_up_periods: burst.div_ceil(requests_per_period) }
        } else {
            // At half the quota a segment would outlast the run, and the logs would take gigabytes.
            Pace { requests_per_period: 2, warm_up_periods: 1 }
        }
    }
}

impl Workload for AlgorithmWorkload {
    fn name(&self, threads: usize) -> String {
        let outcome = if self.denied { "denied" } else { "admitted" };
        format!("{}/{}/{}/{outcome}/{threads}t", self.case.name, abbreviate(self.keys), self.kind)
    }

    fn keys(&self) -> u32 {
        self.keys
    }

    fn threads(&self) -> &'static [usize] {
        self.threads
    }

    fn contenders(&self) -> Vec<Contender> {
        match self.case.quota.algorithm {
            Algorithm::SlidingLog | Algorithm::Gcra => Contender::WITH_BASELINE.to_vec(),
            _ => vec![Contender::Ratecore, Contender::Baseline, Contender::RateNet],
        }
    }

    fn section(&self) -> Section {
        Section::Algorithms
    }

    fn fixture(&self) -> Box<dyn Fixture> {
        with_generator!(self.kind, |key| {
            let keys = (0..self.keys).map(key).collect();
            Box::new(PacedRequests::new(self.case.quota, keys, self.pace(), self.denied))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::rehearse;

    #[test]
    fn every_contender_gives_the_expected_answers() -> anyhow::Result<()> {
        let mut workloads = AlgorithmWorkload::all();
        workloads.retain(|row| row.has_few_keys() && row.kind == KeyKind::Integer);
        workloads
            .into_iter()
            .try_for_each(|row| rehearse(&AlgorithmWorkload { keys: 1_000, ..row }))
    }
}

//! The time that ratecore's tower layer adds to a request, beside `tower_governor`'s.

use super::outcome::Outcome;
use super::{FEW_KEYS, Target, Workload};
use crate::contender::layer::{self, Client, Source};
use crate::contender::policy::Algorithm;
use crate::contender::{Contender, Setup};
use crate::fixture::{Fixture, Requests};
use crate::quota::Quota;
use crate::{keys, stream};

/// The most time that ratecore's layer may add, as a multiple of what `tower_governor` adds.
pub(super) const OF_TOWER_GOVERNOR: f64 = 0.5;

#[derive(Clone, Copy, Debug)]
pub(super) struct LayerWorkload {
    algorithm: Algorithm,
    source: Source,
    outcome: Outcome,
}

impl LayerWorkload {
    pub(super) fn all() -> Vec<Self> {
        let mut workloads = Vec::new();
        for source in [Source::Peer, Source::ForwardedFor] {
            for outcome in [Outcome::Admitted, Outcome::Denied] {
                workloads.push(Self { algorithm: Algorithm::Gcra, source, outcome });
            }
        }
        workloads.push(Self { algorithm: Algorithm::Default, ..workloads[0] });
        workloads
    }

    fn quota(&self) -> Quota {
        let burst = match (self.outcome, self.algorithm) {
            // A layer spends one permit at a time, so a deep burst would take long to drain.
            (Outcome::Denied, _) => 10,
            // It lasts for some ninety rounds.
            (_, Algorithm::Default) => 1_000,
            (_, Algorithm::Gcra) => Quota::SLOW.burst,
        };
        Quota { burst, ..Quota::SLOW }
    }
}

impl Workload for LayerWorkload {
    fn name(&self, threads: usize) -> String {
        let algorithm = match self.algorithm {
            Algorithm::Gcra => "gcra",
            Algorithm::Default => "default",
        };
        let source = match self.source {
            Source::Peer => "peer",
            Source::ForwardedFor => "forwarded",
            Source::User => "user",
        };
        format!("http/{algorithm}/{source}/{}/{threads}t", self.outcome.name())
    }

    fn keys(&self) -> u32 {
        FEW_KEYS
    }

    fn threads(&self) -> &'static [usize] {
        &[1]
    }

    fn calls_per_round(&self) -> usize {
        100_000
    }

    fn contenders(&self) -> Vec<Contender> {
        vec![Contender::Ratecore, Contender::TowerGovernor, Contender::Floor]
    }

    fn target(&self) -> Target {
        Target::Layer((self.algorithm == Algorithm::Gcra).then_some(OF_TOWER_GOVERNOR))
    }

    fn fixture(&self) -> Box<dyn Fixture> {
        let Self { algorithm, source, outcome } = *self;
        let client = if source == Source::Peer { Client::direct } else { Client::forwarded };
        Requests::boxed(
            Setup::new(self.quota(), FEW_KEYS),
            move |contender, setup| layer::server(contender, setup.quota, source, algorithm),
            (0..FEW_KEYS).map(keys::address).map(client).collect(),
            outcome.exhausted_keys(FEW_KEYS),
            |rng| stream::uniform(FEW_KEYS, rng),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::rehearse;

    #[test]
    fn every_contender_gives_the_expected_answers() -> anyhow::Result<()> {
        LayerWorkload::all().iter().try_for_each(|row| rehearse(row))
    }
}

//! The time that ratecore's tower layer adds to a request, beside `tower_governor`'s.

use ratecore_tower::Identity;

use super::outcome::Outcome;
use super::{FEW_KEYS, Section, Workload};
use crate::contender::layer::{self, Client, Source};
use crate::contender::policy::Algorithm;
use crate::contender::{Contender, Setup};
use crate::fixture::{Fixture, Requests};
use crate::quota::Quota;
use crate::{keys, stream};

#[derive(Clone, Copy, Debug)]
pub(super) struct LayerWorkload {
    algorithm: Algorithm,
    source: Source,
    outcome: Outcome,
}

impl LayerWorkload {
    pub(super) fn all() -> Vec<Self> {
        let mut workloads = Vec::new();
        for algorithm in [Algorithm::Gcra, Algorithm::Default] {
            for source in [Source::Peer, Source::ForwardedFor, Source::User] {
                workloads.push(Self { algorithm, source, outcome: Outcome::Admitted });
            }
        }
        workloads.extend([0, 1].map(|row| Self { outcome: Outcome::Denied, ..workloads[row] }));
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
        let mut contenders = vec![Contender::Ratecore, Contender::TowerGovernor, Contender::Floor];
        contenders.extend((self.outcome == Outcome::Admitted).then_some(Contender::Headers));
        contenders
    }

    fn section(&self) -> Section {
        Section::Http
    }

    fn fixture(&self) -> Box<dyn Fixture> {
        let Self { algorithm, source, outcome } = *self;
        let client = |id| match source {
            Source::Peer => Client::direct(keys::address(id)),
            Source::ForwardedFor => Client::forwarded(keys::address(id)),
            Source::User => Client::signed_in(Identity::default().user(keys::short_string(id))),
        };
        Requests::boxed(
            Setup::new(self.quota(), FEW_KEYS),
            move |contender, setup| layer::server(contender, setup.quota, source, algorithm),
            (0..FEW_KEYS).map(client).collect(),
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

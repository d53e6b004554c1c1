//! Reduces a side's rounds to the figures that the tables show.

use std::time::Duration;

use super::backend::Usage;
use super::callers::Calls;
use super::row::Row;
use crate::compare::median;

/// One round, as the callers and the servers saw it.
pub(super) struct Round {
    pub(super) calls: Calls,
    pub(super) usage: Usage,
}

pub(super) struct Measured {
    pub(super) row: &'static Row,
    pub(super) ratecore: Figures,
    pub(super) baseline: Option<Figures>,
}

impl Measured {
    /// Ratecore's throughput divided by the baseline's.
    pub(super) fn ratio(&self) -> Option<f64> {
        Some(self.ratecore.per_second / self.baseline.as_ref()?.per_second)
    }
}

pub(super) struct Figures {
    pub(super) per_second: f64,
    /// For each decision.
    pub(super) round_trips: f64,
    /// For each decision.
    pub(super) server_cpu_micros: f64,
    /// The p50, p99 and p99.9 of all rounds together, so that no slow round is hidden.
    pub(super) latencies: [Duration; 3],
}

impl Figures {
    pub(super) fn of(rounds: &[Round]) -> Self {
        let per_decision = |total: fn(&Round) -> f64| {
            let mut figures: Vec<_> =
                rounds.iter().map(|round| total(round) / round.calls.count as f64).collect();
            figures.sort_by(f64::total_cmp);
            median(&figures)
        };
        let mut latencies: Vec<_> =
            rounds.iter().flat_map(|round| &round.calls.latencies).copied().collect();
        latencies.sort_unstable();
        let at_permille = |rank| latencies.get(latencies.len() * rank / 1_000).copied();
        Self {
            per_second: per_decision(|round| round.calls.elapsed.as_secs_f64()).recip(),
            round_trips: per_decision(|round| round.usage.script_calls as f64),
            server_cpu_micros: per_decision(|round| round.usage.cpu_seconds * 1e6),
            latencies: [500, 990, 999].map(|rank| at_permille(rank).unwrap_or_default()),
        }
    }
}

//! The columns and notes of each table.

use super::notes;
use super::row::Row;
use crate::contender::Contender::{
    self, Baseline, Floor, Governor, GovernorAhash, RateNet, Ratecore, Semaphores, TowerGovernor,
};
use crate::workload::Section;

pub(super) struct Layout {
    pub(super) section: Section,
    pub(super) contenders: &'static [Contender],
    pub(super) ratios: &'static [Ratio],
    pub(super) notes: &'static str,
}

impl Layout {
    /// In the order that they are printed.
    pub(super) const ALL: [Self; 6] = [
        Self {
            section: Section::Rivals,
            contenders: &Contender::WITH_RIVALS,
            ratios: &[Ratio::GOVERNOR, Ratio::AHASH, Ratio::RATE_NET],
            notes: notes::RIVALS,
        },
        Self {
            section: Section::Inputs,
            contenders: &[Ratecore, Governor, GovernorAhash, TowerGovernor, Floor],
            ratios: &[Ratio::GOVERNOR, Ratio::AHASH, Ratio::TOWER_GOVERNOR],
            notes: notes::INPUTS,
        },
        Self {
            section: Section::Latency,
            contenders: &[Ratecore, Governor, GovernorAhash, Floor],
            ratios: &[Ratio::GOVERNOR, Ratio::AHASH],
            notes: notes::LATENCY,
        },
        Self {
            section: Section::Algorithms,
            contenders: &Contender::WITH_BASELINE,
            ratios: &[Ratio::BASELINE, Ratio::AHASH, Ratio::RATE_NET],
            notes: notes::ALGORITHMS,
        },
        Self {
            section: Section::Verbs,
            contenders: &[Ratecore, Baseline, Governor, Semaphores, Floor],
            ratios: &[Ratio::BASELINE, Ratio::GOVERNOR, Ratio::SEMAPHORES, Ratio::FLOOR],
            notes: notes::VERBS,
        },
        Self {
            section: Section::Http,
            contenders: &[Ratecore, TowerGovernor, Baseline, Floor],
            ratios: &[Ratio::TOWER_GOVERNOR, Ratio::BASELINE],
            notes: notes::HTTP,
        },
    ];

    /// Whether rows have a target and a verdict.
    pub(super) fn judges(&self) -> bool {
        self.section != Section::Latency
    }
}

/// A column that relates ratecore's figure to a peer's.
pub(super) struct Ratio {
    pub(super) peer: Contender,
    pub(super) heading: &'static str,
}

impl Ratio {
    const AHASH: Self = Self { peer: GovernorAhash, heading: "vs ahash" };
    const BASELINE: Self = Self { peer: Baseline, heading: "of baseline" };
    const FLOOR: Self = Self { peer: Floor, heading: "of floor" };
    const GOVERNOR: Self = Self { peer: Governor, heading: "vs governor" };
    const RATE_NET: Self = Self { peer: RateNet, heading: "vs rate-net" };
    const SEMAPHORES: Self = Self { peer: Semaphores, heading: "vs semaphores" };
    const TOWER_GOVERNOR: Self = Self { peer: TowerGovernor, heading: "of tower-governor" };

    /// The lead over a rival limiter, or the cost over anything else.
    pub(super) fn of(&self, row: &Row) -> Option<f64> {
        let lead = row.lead_over(self.peer)?;
        let is_cost = matches!(self.peer, Baseline | Floor | TowerGovernor);
        Some(if is_cost { lead.recip() } else { lead })
    }
}

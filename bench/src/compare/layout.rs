//! The columns and notes of each table.

use super::notes;
use crate::contender::Contender::{
    self, Baseline, Floor, Governor, GovernorAhash, Headers, RateNet, Ratecore, Semaphores,
    TowerGovernor,
};
use crate::workload::Section;

pub(super) struct Layout {
    pub(super) section: Section,
    pub(super) contenders: &'static [Contender],
    /// Each gets a column of its figure divided by ratecore's.
    pub(super) peers: &'static [Contender],
    pub(super) notes: &'static str,
}

impl Layout {
    /// In the order that they are printed.
    pub(super) const ALL: [Self; 6] = [
        Self {
            section: Section::Rivals,
            contenders: &Contender::WITH_RIVALS,
            peers: &[Governor, GovernorAhash, RateNet],
            notes: notes::RIVALS,
        },
        Self {
            section: Section::Inputs,
            contenders: &[Ratecore, Governor, GovernorAhash, TowerGovernor, Floor],
            peers: &[Governor, GovernorAhash, TowerGovernor],
            notes: notes::INPUTS,
        },
        Self {
            section: Section::Latency,
            contenders: &[Ratecore, Governor, GovernorAhash, Floor],
            peers: &[Governor, GovernorAhash],
            notes: notes::LATENCY,
        },
        Self {
            section: Section::Algorithms,
            contenders: &Contender::WITH_BASELINE,
            peers: &[Baseline, GovernorAhash, RateNet],
            notes: notes::ALGORITHMS,
        },
        Self {
            section: Section::Verbs,
            contenders: &[Ratecore, Baseline, Governor, Semaphores, Floor],
            peers: &[Baseline, Governor, Semaphores, Floor],
            notes: notes::VERBS,
        },
        Self {
            section: Section::Http,
            contenders: &[Ratecore, TowerGovernor, Headers, Baseline, Floor],
            peers: &[TowerGovernor, Headers, Baseline],
            notes: notes::HTTP,
        },
    ];
}

//! A measured row.

use std::collections::BTreeMap;

use crate::contender::Contender;

/// A figure for each contender that ran. Less is better.
pub(super) type Figures = BTreeMap<Contender, f64>;

#[derive(Debug)]
pub(super) struct Row {
    pub(super) name: String,
    pub(super) unit: &'static str,
    /// Its thread count, if it is in its table's means.
    pub(super) mean_for: Option<usize>,
    pub(super) figures: Figures,
}

impl Row {
    /// The peer's figure divided by ratecore's, if both ran.
    pub(super) fn lead_over(&self, peer: Contender) -> Option<f64> {
        Some(self.figures.get(&peer)? / self.figures.get(&Contender::Ratecore)?)
    }
}

//! A measured row, and the target it is held to.

use std::collections::BTreeMap;
use std::fmt;

use crate::contender::Contender;
use crate::growth::{Growth, Metric};
use crate::keys::KeyKind;

/// What the geometric mean of the lead over governor with ahash must reach.
pub(super) const MEAN_LEAD_OVER_AHASH: f64 = 2.0;
const LEAD_OVER_GOVERNOR: f64 = 2.0;
const LEAD_OVER_AHASH: f64 = 1.5;
/// A row that takes at most this multiple of the floor's time has met any target.
const NEAR_FLOOR: f64 = 1.1;

/// A figure for each contender that ran. Less is better.
pub(super) type Figures = BTreeMap<Contender, f64>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Target {
    /// Well ahead of governor with either hasher, or else near the floor.
    KnownKey,
    /// Near the floor.
    Floor,
    /// Governor's figure is at least this multiple of ratecore's.
    Lead(f64),
    /// Ratecore's figure is at most this multiple of governor's.
    Within(f64),
}

impl Target {
    pub(super) fn for_growth(growth: &Growth) -> Self {
        match (growth.metric, growth.kind) {
            (Metric::NewKey, _) => Self::Lead(1.5),
            (Metric::Stall, _) => Self::Lead(50.0),
            (Metric::Heap, KeyKind::LongString) => Self::Within(1.5),
            (Metric::Heap, _) => Self::Within(1.1),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::KnownKey => write!(f, "{LEAD_OVER_GOVERNOR}x, {LEAD_OVER_AHASH}x"),
            Self::Floor => f.write_str("floor"),
            Self::Lead(factor) => write!(f, "{factor}x"),
            Self::Within(factor) => write!(f, "{:.2}x", factor.recip()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Met,
    AtFloor,
    Missed,
    /// It depends on a contender that did not run.
    Unknown,
}

impl From<Option<bool>> for Verdict {
    fn from(met: Option<bool>) -> Self {
        match met {
            Some(true) => Self::Met,
            Some(false) => Self::Missed,
            None => Self::Unknown,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Met => "yes",
            Self::AtFloor => "floor",
            Self::Missed => "NO",
            Self::Unknown => "?",
        })
    }
}

#[derive(Debug)]
pub(super) struct Row {
    pub(super) name: String,
    pub(super) unit: &'static str,
    pub(super) target: Target,
    pub(super) figures: Figures,
}

impl Row {
    /// The peer's figure divided by ratecore's, if both ran.
    pub(super) fn lead_over(&self, peer: Contender) -> Option<f64> {
        Some(self.figures.get(&peer)? / self.figures.get(&Contender::Ratecore)?)
    }

    pub(super) fn verdict(&self) -> Verdict {
        let leads = |peer, factor| self.lead_over(peer).map(|lead| lead >= factor);
        let near_floor = leads(Contender::Floor, NEAR_FLOOR.recip());
        match self.target {
            Target::Floor => near_floor.into(),
            Target::Lead(factor) => leads(Contender::Governor, factor).into(),
            Target::Within(factor) => leads(Contender::Governor, factor.recip()).into(),
            Target::KnownKey => match (
                leads(Contender::Governor, LEAD_OVER_GOVERNOR),
                leads(Contender::GovernorAhash, LEAD_OVER_AHASH),
                near_floor,
            ) {
                (Some(true), Some(true), _) => Verdict::Met,
                (_, _, Some(true)) => Verdict::AtFloor,
                (Some(false), _, Some(false)) | (_, Some(false), Some(false)) => Verdict::Missed,
                _ => Verdict::Unknown,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Contender::{Floor, Governor, GovernorAhash, Ratecore};
    use super::Target::{KnownKey, Lead, Within};
    use super::Verdict::{AtFloor, Met, Missed, Unknown};
    use super::*;

    /// The verdict when ratecore's figure is 10.
    fn verdict(target: Target, peers: &[(Contender, f64)]) -> Verdict {
        let row = Row {
            name: String::new(),
            unit: "ns",
            target,
            figures: peers.iter().copied().chain([(Ratecore, 10.0)]).collect(),
        };
        row.verdict()
    }

    #[test]
    fn a_known_key_needs_both_leads_or_the_floor() {
        for (shipped, ahash, floor, expected) in [
            (20.0, 15.0, 5.0, Met),
            (19.9, 15.0, 5.0, Missed),
            (20.0, 14.9, 5.0, Missed),
            (10.0, 10.0, 9.1, AtFloor),
            (10.0, 10.0, 9.0, Missed),
        ] {
            let peers = [(Governor, shipped), (GovernorAhash, ahash), (Floor, floor)];
            assert_eq!(verdict(KnownKey, &peers), expected, "{peers:?}");
        }
    }

    #[test]
    fn memory_may_exceed_governors_by_its_allowance() {
        assert_eq!(verdict(Within(1.1), &[(Governor, 9.1)]), Met);
        assert_eq!(verdict(Within(1.1), &[(Governor, 9.0)]), Missed);
    }

    #[test]
    fn nothing_is_claimed_about_a_peer_that_did_not_run() {
        assert_eq!(verdict(KnownKey, &[(Governor, 30.0), (Floor, 5.0)]), Unknown);
        assert_eq!(verdict(Lead(1.5), &[]), Unknown);
    }
}

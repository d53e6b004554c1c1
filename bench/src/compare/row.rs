//! A measured row, and whether it meets its target.

use std::collections::BTreeMap;
use std::fmt;

use crate::contender::Contender;
use crate::workload::{Bound, Goal, Target};

/// A row that takes at most this multiple of the floor's time has met any target.
const NEAR_FLOOR: f64 = 1.1;

/// A figure for each contender that ran. Less is better.
pub(super) type Figures = BTreeMap<Contender, f64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Met,
    AtFloor,
    Missed,
    /// It depends on a contender that did not run.
    Unknown,
    NoTarget,
}

impl Verdict {
    fn of_both(first: Option<bool>, second: Option<bool>) -> Self {
        match (first, second) {
            (Some(true), Some(true)) => Self::Met,
            (Some(false), _) | (_, Some(false)) => Self::Missed,
            _ => Self::Unknown,
        }
    }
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
            Self::NoTarget => "-",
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
        let leads = |peer, factor| self.leads(peer, factor);
        match self.target {
            Target::Floor | Target::Verb(Some(Bound::Floor)) => self.is_near_floor().into(),
            Target::Lead(factor) | Target::Verb(Some(Bound::OverGovernor(factor))) => {
                leads(Contender::Governor, factor).into()
            }
            Target::Verb(Some(Bound::OverSemaphores(factor))) => {
                leads(Contender::Semaphores, factor).into()
            }
            Target::Within(factor) => leads(Contender::Governor, factor.recip()).into(),
            Target::Verb(Some(Bound::OfBaseline(factor))) | Target::Routes(factor) => {
                leads(Contender::Baseline, factor.recip()).into()
            }
            Target::Layer(Some(factor)) => leads(Contender::TowerGovernor, factor.recip()).into(),
            Target::Verb(None) | Target::Layer(None) | Target::None => Verdict::NoTarget,
            Target::Baseline { within, lead_over_rate_net } => Verdict::of_both(
                within.map_or(Some(true), |factor| leads(Contender::Baseline, factor.recip())),
                lead_over_rate_net.map_or(Some(true), |factor| leads(Contender::RateNet, factor)),
            ),
            Target::Keyed => self.verdict_by(Goal::FULL),
            Target::Unkeyed => {
                self.or_near_floor(leads(Contender::Governor, Goal::FULL.over_governor).into())
            }
        }
    }

    /// The verdict on a keyed row.
    pub(super) fn verdict_by(&self, goal: Goal) -> Verdict {
        self.or_near_floor(Verdict::of_both(
            self.leads(Contender::Governor, goal.over_governor),
            self.leads(Contender::GovernorAhash, goal.over_ahash),
        ))
    }

    fn or_near_floor(&self, verdict: Verdict) -> Verdict {
        match (verdict, self.is_near_floor()) {
            (Verdict::Met, _) | (_, Some(false)) => verdict,
            (_, Some(true)) => Verdict::AtFloor,
            (_, None) => Verdict::Unknown,
        }
    }

    fn is_near_floor(&self) -> Option<bool> {
        self.leads(Contender::Floor, NEAR_FLOOR.recip())
    }

    fn leads(&self, peer: Contender, factor: f64) -> Option<bool> {
        Some(self.lead_over(peer)? >= factor)
    }
}

#[cfg(test)]
mod tests {
    use super::Contender::{Baseline, Floor, Governor, GovernorAhash, RateNet, Ratecore};
    use super::Target::{Keyed, Lead, Verb, Within};
    use super::Verdict::{AtFloor, Met, Missed, NoTarget, Unknown};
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
    fn a_keyed_row_needs_both_leads_or_the_floor() {
        for (shipped, ahash, floor, expected) in [
            (20.0, 20.0, 5.0, Met),
            (19.9, 20.0, 5.0, Missed),
            (20.0, 19.9, 5.0, Missed),
            (10.0, 10.0, 9.1, AtFloor),
            (10.0, 10.0, 9.0, Missed),
        ] {
            let peers = [(Governor, shipped), (GovernorAhash, ahash), (Floor, floor)];
            assert_eq!(verdict(Keyed, &peers), expected, "{peers:?}");
        }
    }

    #[test]
    fn memory_may_exceed_governors_by_its_allowance() {
        assert_eq!(verdict(Within(1.1), &[(Governor, 9.1)]), Met);
        assert_eq!(verdict(Within(1.1), &[(Governor, 9.0)]), Missed);
    }

    #[test]
    fn an_algorithm_must_keep_up_with_the_baseline_and_lead_rate_net() {
        let target = Target::Baseline { within: Some(1.25), lead_over_rate_net: Some(3.0) };
        assert_eq!(verdict(target, &[(Baseline, 8.0), (RateNet, 30.0)]), Met);
        assert_eq!(verdict(target, &[(Baseline, 7.9), (RateNet, 30.0)]), Missed);
        assert_eq!(verdict(target, &[(Baseline, 8.0), (RateNet, 29.9)]), Missed);
        assert_eq!(verdict(target, &[(Baseline, 8.0)]), Unknown);
    }

    #[test]
    fn a_verb_is_judged_by_its_bound_if_it_has_one() {
        for (bound, peer, met, missed) in [
            (Bound::OfBaseline(2.0), Baseline, 5.0, 4.9),
            (Bound::OverGovernor(2.5), Governor, 25.0, 24.9),
            (Bound::Floor, Floor, 9.1, 9.0),
        ] {
            assert_eq!(verdict(Verb(Some(bound)), &[(peer, met)]), Met, "{bound:?}");
            assert_eq!(verdict(Verb(Some(bound)), &[(peer, missed)]), Missed, "{bound:?}");
        }
        assert_eq!(verdict(Verb(None), &[(Baseline, 1.0)]), NoTarget);
    }

    #[test]
    fn nothing_is_claimed_about_a_peer_that_did_not_run() {
        assert_eq!(verdict(Keyed, &[(Governor, 30.0), (Floor, 5.0)]), Unknown);
        assert_eq!(verdict(Lead(1.5), &[]), Unknown);
    }
}

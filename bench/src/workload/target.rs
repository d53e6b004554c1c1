//! What a row must show.

use std::fmt;

pub(crate) const LEAD_OVER_GOVERNOR: f64 = 2.0;
pub(crate) const LEAD_OVER_AHASH: f64 = 1.5;

/// What ratecore's figure must reach, beside the other contenders' in the same run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// Well ahead of governor with either hasher, or else near the floor.
    KnownKey,
    /// Near the floor.
    Floor,
    /// Governor's figure is at least this multiple of ratecore's.
    Lead(f64),
    /// Ratecore's figure is at most this multiple of governor's.
    Within(f64),
    /// For rows that set one part of ratecore beside its plainest check.
    Baseline {
        /// Ratecore's figure is at most this multiple of the baseline's.
        within: Option<f64>,
        /// rate-net's figure is at least this multiple of ratecore's.
        lead_over_rate_net: Option<f64>,
    },
    /// For rows of a verb other than a plain check. One without a bound is only reported.
    Verb(Option<Bound>),
    /// The time that ratecore's layer adds to the floor's is at most this multiple of what
    /// `tower_governor` adds. A row without one is only reported.
    Layer(Option<f64>),
    /// A decision among many routes takes at most this multiple of the baseline's among few.
    Routes(f64),
}

/// What a verb's figure is held to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    /// It is at most this multiple of the baseline's.
    OfBaseline(f64),
    /// Governor's is at least this multiple of it.
    OverGovernor(f64),
    /// Near the floor.
    Floor,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::KnownKey => write!(f, "{LEAD_OVER_GOVERNOR}x, {LEAD_OVER_AHASH}x"),
            Self::Floor | Self::Verb(Some(Bound::Floor)) => f.write_str("floor"),
            Self::Lead(factor) | Self::Verb(Some(Bound::OverGovernor(factor))) => {
                write!(f, "{factor}x")
            }
            Self::Verb(Some(Bound::OfBaseline(factor)))
            | Self::Layer(Some(factor))
            | Self::Routes(factor) => write!(f, "{factor:.2}x"),
            Self::Verb(None) | Self::Layer(None) => f.write_str("-"),
            Self::Within(factor) => write!(f, "{:.2}x", factor.recip()),
            Self::Baseline { within, lead_over_rate_net } => {
                let within = within.map_or("-".into(), |factor| format!("{factor:.2}x"));
                let lead = lead_over_rate_net.map_or("-".into(), |factor| format!("{factor}x"));
                write!(f, "{within}, {lead}")
            }
        }
    }
}

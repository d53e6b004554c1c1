//! What a row must show.

use std::fmt;

/// The leads that keyed rows must have.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Goal {
    pub(crate) over_governor: f64,
    pub(crate) over_ahash: f64,
    /// For the geometric mean of a table's keyed rows.
    pub(crate) mean_over_ahash: f64,
}

impl Goal {
    /// What rows are judged by.
    pub(crate) const FULL: Self =
        Self { over_governor: 2.0, over_ahash: 2.0, mean_over_ahash: 3.0 };
    /// What must hold even where the full goal is missed.
    pub(crate) const BASIC: Self =
        Self { over_governor: 2.0, over_ahash: 1.5, mean_over_ahash: 2.0 };
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x, {}x", self.over_governor, self.over_ahash)
    }
}

/// A table of `compare`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    /// GCRA beside other limiters.
    Rivals,
    /// The same on other inputs, and through other interfaces.
    Inputs,
    /// Percentiles of single calls.
    Latency,
    /// The other algorithms.
    Algorithms,
    /// The other verbs.
    Verbs,
    /// The tower layer and routing.
    Http,
}

/// What ratecore's figure must reach, beside the other contenders' in the same run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// Well ahead of governor with either hasher, or else near the floor.
    Keyed,
    /// Well ahead of governor, or else near the floor.
    Unkeyed,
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
    /// The row is only reported.
    None,
}

impl Target {
    /// The table for a row with this target, unless its workload names another.
    pub fn section(self) -> Section {
        match self {
            Self::Keyed | Self::Floor | Self::Lead(_) | Self::Within(_) => Section::Rivals,
            Self::Unkeyed | Self::None => Section::Inputs,
            Self::Baseline { .. } => Section::Algorithms,
            Self::Verb(_) => Section::Verbs,
            Self::Layer(_) | Self::Routes(_) => Section::Http,
        }
    }
}

/// What a verb's figure is held to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    /// It is at most this multiple of the baseline's.
    OfBaseline(f64),
    /// Governor's is at least this multiple of it.
    OverGovernor(f64),
    /// The semaphores' is at least this multiple of it.
    OverSemaphores(f64),
    /// Near the floor.
    Floor,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Keyed => Goal::FULL.fmt(f),
            Self::Unkeyed => write!(f, "{}x", Goal::FULL.over_governor),
            Self::Floor | Self::Verb(Some(Bound::Floor)) => f.write_str("floor"),
            Self::Lead(factor)
            | Self::Verb(Some(Bound::OverGovernor(factor) | Bound::OverSemaphores(factor))) => {
                write!(f, "{factor}x")
            }
            Self::Verb(Some(Bound::OfBaseline(factor)))
            | Self::Layer(Some(factor))
            | Self::Routes(factor) => write!(f, "{factor:.2}x"),
            Self::Verb(None) | Self::Layer(None) | Self::None => f.write_str("-"),
            Self::Within(factor) => write!(f, "{:.2}x", factor.recip()),
            Self::Baseline { within, lead_over_rate_net } => {
                let within = within.map_or("-".into(), |factor| format!("{factor:.2}x"));
                let lead = lead_over_rate_net.map_or("-".into(), |factor| format!("{factor}x"));
                write!(f, "{within}, {lead}")
            }
        }
    }
}

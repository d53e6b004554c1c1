//! The limiters being measured, behind one interface.

mod floor;
mod governor;
#[cfg(feature = "http")]
pub(crate) mod layer;
#[cfg(feature = "http")]
pub(crate) mod policy;
mod rate_net;
mod ratecore;
mod verbs;

use std::fmt;
use std::hash::{Hash, RandomState};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;

use self::floor::{Floor, LoneCas};
pub(crate) use self::verbs::Verb;
use crate::quota::Quota;
use crate::stream::StreamClock;

/// One side of a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Contender {
    /// This project.
    Ratecore,
    /// This project's plainest check: GCRA, at the same rate and burst.
    Baseline,
    /// governor as shipped.
    Governor,
    /// governor with ahash in place of its default hasher.
    GovernorAhash,
    /// governor's tower layer, `tower_governor`.
    TowerGovernor,
    /// rate-net's nearest algorithm.
    RateNet,
    /// No limiter, only one compare-and-swap, and one clock read if ratecore needs one.
    Floor,
}

impl Contender {
    /// The sides of a comparison with other limiters.
    pub(crate) const WITH_RIVALS: [Self; 5] =
        [Self::Ratecore, Self::Governor, Self::GovernorAhash, Self::RateNet, Self::Floor];

    pub(crate) fn keyed<K: Key>(self, setup: &Setup) -> Result<Box<dyn Subject<K>>> {
        match self {
            Self::Ratecore => ratecore::keyed(setup),
            Self::Baseline => ratecore::keyed(&setup.baseline()),
            Self::Governor => governor::keyed::<K, RandomState>(setup),
            Self::GovernorAhash => governor::keyed::<K, ahash::RandomState>(setup),
            Self::TowerGovernor => bail!("a layer takes only HTTP requests"),
            Self::RateNet => rate_net::keyed(setup),
            Self::Floor => Ok(Box::new(Floor::new(setup))),
        }
    }

    pub(crate) fn unkeyed(self, setup: &Setup) -> Result<Box<dyn Subject<()>>> {
        match self {
            Self::Ratecore => ratecore::unkeyed(setup),
            Self::Baseline => ratecore::unkeyed(&setup.baseline()),
            Self::Governor => governor::unkeyed(setup),
            Self::GovernorAhash => bail!("an unkeyed limiter has no hasher to replace"),
            Self::TowerGovernor => bail!("a layer takes only HTTP requests"),
            Self::RateNet => rate_net::unkeyed(setup),
            Self::Floor => Ok(Box::new(Floor::new(setup))),
        }
    }

    /// Only ratecore uses the verb. The others make their plain check.
    pub(crate) fn with_verb<K: Key>(
        self,
        verb: Verb,
        setup: &Setup,
    ) -> Result<Box<dyn Subject<K>>> {
        match self {
            Self::Ratecore => verbs::keyed(verb, setup),
            _ => self.keyed(setup),
        }
    }

    /// An unkeyed limiter whose requests are their times.
    pub(crate) fn on_caller_time(self, setup: &Setup) -> Result<Box<dyn Subject<Duration>>> {
        match self {
            Self::Ratecore => verbs::on_caller_time(setup),
            Self::Floor => Ok(Box::new(LoneCas::default())),
            _ => bail!("only ratecore and the floor take the caller's time"),
        }
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// What a contender is told about the run ahead. No table is sized in advance.
#[derive(Clone, Debug)]
pub(crate) struct Setup {
    pub(crate) quota: Quota,
    /// How many keys it must be able to hold.
    pub(crate) keys: u32,
    /// Whether every thread has to write the same state.
    pub(crate) contended: bool,
    /// Whether the keys may need more memory than a default budget allows.
    pub(crate) unbounded_memory: bool,
    /// The time to decide by, if not the real one. Only keyed ratecore and rate-net take it.
    pub(crate) clock: Option<Arc<StreamClock>>,
}

impl Setup {
    pub(crate) fn new(quota: Quota, keys: u32) -> Self {
        Self { quota, keys, contended: false, unbounded_memory: false, clock: None }
    }

    fn baseline(&self) -> Self {
        Self { quota: self.quota.baseline(), ..self.clone() }
    }
}

/// A limiter under measurement.
pub(crate) trait Subject<K>: Sync {
    /// Asks for one permit.
    fn admits(&self, key: &K) -> bool;

    /// Asks for `cost` permits.
    fn admits_n(&self, key: &K, cost: u32) -> bool;

    /// Finishes setting up, once all of `keys` are stored.
    fn prepare(&self, _keys: &[K]) -> Result<()> {
        Ok(())
    }

    /// How many keys are stored, or `None` without a table.
    fn stored_keys(&self) -> Option<usize> {
        None
    }

    /// The timed loop. It is compiled afresh for each implementor, so a caller that holds a
    /// `dyn Subject` pays for one virtual call per slice, not one per request.
    fn count_admitted(&self, requests: &[K]) -> usize {
        requests.iter().filter(|key| self.admits(key)).count()
    }

    /// Fails if a key was dropped or turned away, since a smaller table is a faster one.
    fn ensure_stores(&self, keys: u32) -> Result<()> {
        if let Some(stored) = self.stored_keys() {
            ensure!(stored == keys as usize, "stores {stored} of {keys} keys");
        }
        Ok(())
    }
}

/// A key that every contender accepts, each in its cheapest form.
pub(crate) trait Key:
    ::ratecore::Key<Owned = Self> + rate_net::Key + Clone + Eq + Hash + Send + Sync + 'static
{
}

impl Key for u64 {}
impl Key for IpAddr {}
impl Key for String {}

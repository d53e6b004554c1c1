//! The limiters being measured, behind one interface.

mod admin;
mod batch;
mod fields;
mod floor;
mod governor;
mod in_flight;
#[cfg(feature = "http")]
pub(crate) mod layer;
#[cfg(feature = "http")]
pub(crate) mod policy;
mod rate_net;
mod ratecore;
mod verbs;
mod way;

use std::fmt;
use std::hash::{Hash, RandomState};
use std::hint::black_box;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;

pub(crate) use self::floor::Idle;
use self::floor::{Floor, LoneCas};
pub(crate) use self::verbs::Verb;
use crate::quota::Quota;
use crate::stopwatch::Stopwatch;
use crate::stream::StreamClock;
use crate::workload::THREADS;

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
    /// A layer that limits nothing, and only writes the three `X-RateLimit-*` headers.
    Headers,
    /// rate-net's nearest algorithm.
    RateNet,
    /// A `DashMap` of tokio's semaphores, with ahash.
    Semaphores,
    /// No limiter, only one compare-and-swap, and one clock read if ratecore needs one.
    Floor,
}

impl Contender {
    /// The sides of a comparison with other limiters.
    pub(crate) const WITH_RIVALS: [Self; 5] =
        [Self::Ratecore, Self::Governor, Self::GovernorAhash, Self::RateNet, Self::Floor];

    /// The sides of a comparison with both ratecore's GCRA and other limiters.
    pub(crate) const WITH_BASELINE: [Self; 4] =
        [Self::Ratecore, Self::Baseline, Self::GovernorAhash, Self::RateNet];

    pub(crate) fn keyed<K: Key>(self, setup: &Setup) -> Result<Box<dyn Subject<K>>> {
        match self {
            Self::Ratecore => ratecore::keyed(setup),
            Self::Baseline => ratecore::keyed(&setup.baseline()),
            Self::RateNet => rate_net::keyed(setup),
            // GCRA is all that governor has.
            Self::GovernorAhash if setup.clock.is_some() => {
                governor::paced::<K, ahash::RandomState>(&setup.baseline())
            }
            _ => self.gcra(setup),
        }
    }

    /// Like [`keyed`](Self::keyed) for GCRA alone, which compiles a tenth as much for each key type.
    pub(crate) fn gcra<K: MapKey>(self, setup: &Setup) -> Result<Box<dyn Subject<K>>> {
        match self {
            Self::Ratecore => ratecore::keyed_gcra(setup),
            Self::Baseline => ratecore::keyed_gcra(&setup.baseline()),
            Self::Governor => governor::keyed::<K, RandomState>(setup),
            Self::GovernorAhash => governor::keyed::<K, ahash::RandomState>(setup),
            Self::TowerGovernor | Self::Headers => bail!("a layer takes only HTTP requests"),
            Self::Semaphores => bail!("a semaphore limits no rate"),
            Self::RateNet => bail!("rate-net takes only some types of key"),
            Self::Floor => Ok(Box::new(Floor::new(setup))),
        }
    }

    pub(crate) fn unkeyed(self, setup: &Setup) -> Result<Box<dyn Subject<()>>> {
        match self {
            Self::Ratecore => ratecore::unkeyed(setup),
            Self::Baseline => ratecore::unkeyed(&setup.baseline()),
            Self::Governor => governor::unkeyed(setup),
            Self::GovernorAhash => bail!("an unkeyed limiter has no hasher to replace"),
            Self::TowerGovernor | Self::Headers => bail!("a layer takes only HTTP requests"),
            Self::Semaphores => bail!("a semaphore limits no rate"),
            Self::RateNet => rate_net::unkeyed(setup),
            Self::Floor => Ok(Box::new(Floor::new(setup))),
        }
    }

    /// Only ratecore uses the verb.
    pub(crate) fn with_verb(self, verb: Verb, setup: &Setup) -> Result<Box<dyn Subject<u64>>> {
        self.ratecore_or_plain(setup, |setup| verbs::keyed(verb, setup))
    }

    /// A limit on permits in flight. The baseline makes its plain check.
    pub(crate) fn in_flight(self, setup: &Setup) -> Result<Box<dyn Subject<u64>>> {
        match self {
            #[cfg(feature = "waiting")]
            Self::Semaphores => Ok(Box::new(in_flight::semaphores::Semaphores::default())),
            _ => self.ratecore_or_plain(setup, |_| in_flight::ratecore()),
        }
    }

    /// Only ratecore checks in batches.
    pub(crate) fn batched<K: MapKey>(self, setup: &Setup) -> Result<Box<dyn Subject<K>>> {
        self.ratecore_or_plain(setup, batch::keyed)
    }

    /// Only ratecore chooses its algorithm at run time.
    pub(crate) fn any_algorithm(self, setup: &Setup) -> Result<Box<dyn Subject<String>>> {
        self.ratecore_or_plain(setup, ratecore::keyed_any)
    }

    /// Only ratecore reads the operating system's clock. The others keep their default ones.
    pub(crate) fn on_os_clock(self, setup: &Setup) -> Result<Box<dyn Subject<u64>>> {
        self.ratecore_or_plain(setup, ratecore::keyed_on_os_clock)
    }

    /// Only ratecore borrows the parts of a pair. The others are lent one that is already owned.
    pub(crate) fn borrowing(self, setup: &Setup) -> Result<Box<dyn Subject<(String, u64)>>> {
        self.ratecore_or_plain(setup, way::borrowing)
    }

    /// A keyed limiter whose caller reads all that a decision tells.
    pub(crate) fn reading_fields(self, setup: &Setup) -> Result<Box<dyn Subject<u64>>> {
        match self {
            Self::Governor => fields::governor_keyed::<RandomState>(setup),
            Self::GovernorAhash => fields::governor_keyed::<ahash::RandomState>(setup),
            _ => self.ratecore_or_plain(setup, fields::ratecore_keyed),
        }
    }

    /// An unkeyed limiter whose caller reads all that a decision tells.
    pub(crate) fn reading_fields_unkeyed(self, setup: &Setup) -> Result<Box<dyn Subject<()>>> {
        match self {
            Self::Ratecore => fields::ratecore_unkeyed(setup),
            Self::Governor => fields::governor_unkeyed(setup),
            _ => self.unkeyed(setup),
        }
    }

    /// What `build` makes for ratecore. The others make their plain check.
    fn ratecore_or_plain<K: MapKey>(
        self,
        setup: &Setup,
        build: impl FnOnce(&Setup) -> Result<Box<dyn Subject<K>>>,
    ) -> Result<Box<dyn Subject<K>>> {
        if self == Self::Ratecore { build(setup) } else { self.gcra(setup) }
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
    /// The most threads that will call it at once.
    pub(crate) threads: usize,
    /// Whether every thread has to write the same state.
    pub(crate) contended: bool,
    /// Whether the keys may need more memory than a default budget allows.
    pub(crate) unbounded_memory: bool,
    /// The time to decide by, if not the real one. Only keyed ratecore, rate-net and governor
    /// with ahash take it.
    pub(crate) clock: Option<Arc<StreamClock>>,
}

impl Setup {
    pub(crate) fn new(quota: Quota, keys: u32) -> Self {
        let threads = THREADS[THREADS.len() - 1];
        Self { quota, keys, threads, contended: false, unbounded_memory: false, clock: None }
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

    /// Like [`count_admitted`](Self::count_admitted), but times each call by itself.
    fn time_each(&self, requests: &[K], stopwatch: &mut Stopwatch) -> usize {
        // Behind a pointer, no part of the check can be hoisted out of the timed span.
        let admits: fn(&Self, &K) -> bool = black_box(Self::admits);
        requests.iter().filter(|key| stopwatch.time(|| admits(self, key))).count()
    }

    /// Fails if a key was dropped or turned away, since a smaller table is a faster one.
    fn ensure_stores(&self, keys: u32) -> Result<()> {
        if let Some(stored) = self.stored_keys() {
            ensure!(stored == keys as usize, "stores {stored} of {keys} keys");
        }
        Ok(())
    }
}

/// A key that ratecore and governor accept.
pub(crate) trait MapKey:
    ::ratecore::Key<Owned = Self> + Clone + Eq + Hash + Send + Sync + 'static
{
}

impl<K: ::ratecore::Key<Owned = K> + Clone + Eq + Hash + Send + Sync + 'static> MapKey for K {}

/// A key that every contender accepts, each in its cheapest form.
pub(crate) trait Key: MapKey + rate_net::Key {}

impl Key for u64 {}
impl Key for IpAddr {}
impl Key for String {}

//! Blocks for repeat offenders.
//!
//! Attackers decide how many of these there are, so they live in budgeted limiters. Past the budget
//! a newcomer is not blocked, since a shared cell cannot tell it from its neighbours. The policies
//! still limit it.

use std::net::IpAddr;
use std::sync::Arc;

use ratecore::{Clock, Gcra, NoRoom, Rate, SlidingLog};

use crate::Error;
use crate::config::{self, SettingPath};
use crate::store::{Backend, StoredLimiter, lenient, options};

const DEFAULT_MEMORY: usize = 128 << 20;

pub(crate) struct Blocks<C> {
    pub(crate) settings: config::Block,
    strikes: SlidingLog,
    /// One permit, which takes the length of a block to come back.
    term: Gcra,
    /// For each of the two.
    memory: usize,
    records: Arc<Records<C>>,
}

/// The strikes and blocks themselves, which outlive a reload.
struct Records<C> {
    strikes: StoredLimiter<IpAddr, SlidingLog, C>,
    terms: StoredLimiter<IpAddr, Gcra, C>,
}

impl<C: Clock + Clone> Blocks<C> {
    pub(crate) fn new(
        settings: &config::Block,
        previous: Option<&Self>,
        backend: &Backend<'_, C>,
        place: &SettingPath<'_>,
    ) -> Result<Self, Error> {
        if settings.after.count() == 0 {
            return Err(place.at("after").error("a block needs at least one rejection"));
        }
        let strikes =
            SlidingLog::new(settings.after).map_err(|cause| place.at("after").error(cause))?;
        let term = Rate::new(1, settings.duration).and_then(|rate| Gcra::new(rate, 1));
        let term = term.map_err(|cause| place.at("duration").error(cause))?;
        let memory = settings.memory.unwrap_or(DEFAULT_MEMORY) / 2;
        let options = options(memory, place)?;
        let records = match previous {
            Some(previous) => Arc::clone(&previous.records),
            None => Arc::new(Records {
                strikes: backend.usage("block/strikes", strikes, options.clone(), lenient)?,
                terms: backend.usage("block/terms", term, options, lenient)?,
            }),
        };
        Ok(Self { settings: settings.clone(), strikes, term, memory, records })
    }
}

impl<C: Clock> Blocks<C> {
    /// Puts these settings into effect on a store that had others.
    pub(crate) fn activate(&self) -> Result<(), NoRoom> {
        self.records.strikes.configure(self.strikes, self.memory)?;
        self.records.terms.configure(self.term, self.memory)
    }

    pub(crate) fn lift(&self, ip: IpAddr) -> Result<(), Error> {
        self.records.terms.reset(&ip).and(self.records.strikes.reset(&ip))
    }
}

impl<C> Blocks<C> {
    /// Each address's recent rejections.
    pub(crate) fn strikes(&self) -> &StoredLimiter<IpAddr, SlidingLog, C> {
        &self.records.strikes
    }

    /// Denies an address for as long as it is blocked.
    #[inline]
    pub(crate) fn terms(&self) -> &StoredLimiter<IpAddr, Gcra, C> {
        &self.records.terms
    }
}

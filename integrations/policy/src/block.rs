//! Blocks for repeat offenders.
//!
//! Attackers decide how many of these there are, so they live in budgeted limiters. Past the budget
//! a newcomer is not blocked, since a shared cell cannot tell it from its neighbours. The policies
//! still limit it.

use std::net::IpAddr;
use std::sync::Arc;

use ratecore::{Clock, Gcra, NoRoom, Rate, SlidingLog};

use crate::Error;
use crate::config::{self, OnOutage, Place};
use crate::store::{Backend, Usage, options, same_memory};

const DEFAULT_MEMORY: usize = 128 << 20;

pub(crate) struct Blocks<C> {
    pub(crate) settings: config::Block,
    strikes: SlidingLog,
    /// One permit, which takes the length of a block to come back.
    term: Gcra,
    ledger: Arc<Ledger<C>>,
}

struct Ledger<C> {
    strikes: Usage<IpAddr, SlidingLog, C>,
    terms: Usage<IpAddr, Gcra, C>,
    memory: usize,
}

impl<C: Clock + Clone> Blocks<C> {
    pub(crate) fn new(
        settings: &config::Block,
        previous: Option<&Self>,
        backend: &Backend<'_, C>,
        place: &Place<'_>,
    ) -> Result<Self, Error> {
        if settings.after.count() == 0 {
            return Err(place.at("after").error("a block needs at least one rejection"));
        }
        let strikes =
            SlidingLog::new(settings.after).map_err(|cause| place.at("after").error(cause))?;
        let term = Rate::new(1, settings.duration).and_then(|rate| Gcra::new(rate, 1));
        let term = term.map_err(|cause| place.at("duration").error(cause))?;
        let memory = settings.memory.unwrap_or(DEFAULT_MEMORY);
        let ledger = match previous {
            Some(previous) => {
                same_memory(previous.ledger.memory, memory, place)?;
                Arc::clone(&previous.ledger)
            }
            None => Arc::new(Ledger {
                strikes: backend.usage(
                    "block/strikes",
                    strikes,
                    options(memory / 2, place)?,
                    lenient,
                )?,
                terms: backend.usage("block/terms", term, options(memory / 2, place)?, lenient)?,
                memory,
            }),
        };
        Ok(Self { settings: settings.clone(), strikes, term, ledger })
    }
}

impl<C: Clock> Blocks<C> {
    /// Puts these settings into effect on a store that had others.
    pub(crate) fn activate(&self) -> Result<(), NoRoom> {
        self.ledger.strikes.set_quota(self.strikes)?;
        self.ledger.terms.set_quota(self.term)
    }

    pub(crate) fn lift(&self, ip: IpAddr) -> Result<(), Error> {
        self.ledger.terms.reset(&ip).and(self.ledger.strikes.reset(&ip))
    }
}

impl<C> Blocks<C> {
    /// Each address's recent rejections.
    pub(crate) fn strikes(&self) -> &Usage<IpAddr, SlidingLog, C> {
        &self.ledger.strikes
    }

    /// Denies an address for as long as it is blocked.
    #[inline]
    pub(crate) fn terms(&self) -> &Usage<IpAddr, Gcra, C> {
        &self.ledger.terms
    }
}

/// In an outage, `deny-all` must not make every address look blocked.
fn lenient(on_outage: OnOutage) -> OnOutage {
    if on_outage == OnOutage::DenyAll { OnOutage::AdmitAll } else { on_outage }
}

//! Blocks for repeat offenders.
//!
//! Attackers decide how many of these there are, so they live in budgeted limiters. Past the budget
//! a newcomer is not blocked, since a shared cell cannot tell it from its neighbours. The policies
//! still limit it.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ratecore::{Clock, Decision, Gcra, NoRoom, Rate, SlidingLog};

use crate::Error;
use crate::config::{self, OnOutage, Place};
use crate::usage::{Backend, Usage, options, same_memory};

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
                ),
                terms: backend.usage("block/terms", term, options(memory / 2, place)?, lenient),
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

    /// The denial for an address that is blocked.
    #[inline]
    pub(crate) fn denial(&self, ip: IpAddr) -> Option<Decision> {
        let term = self.ledger.terms.local.peek(&ip);
        let wait = term.retry_after().filter(|_| !term.is_overflow())?;
        Some(blocked_for(wait))
    }

    /// Counts a rejection, and returns the denial if that starts a block.
    pub(crate) fn strike(&self, ip: IpAddr) -> Option<Decision> {
        let Ledger { strikes, terms, .. } = &*self.ledger;
        if !is_last(&strikes.local.check(&ip)) {
            return None;
        }
        strikes.local.reset(&ip);
        let _ = terms.local.check(&ip);
        self.denial(ip)
    }

    pub(crate) fn lift(&self, ip: IpAddr) -> Result<(), Error> {
        self.ledger.terms.reset(&ip).and(self.ledger.strikes.reset(&ip))
    }

    #[cfg(feature = "redis")]
    pub(crate) fn shared(&self, ip: IpAddr) -> Option<SharedBlocks> {
        let Ledger { strikes, terms, .. } = &*self.ledger;
        Some(SharedBlocks { strikes: strikes.shared.clone()?, terms: terms.shared.clone()?, ip })
    }
}

/// One address's strikes and term, in Redis.
#[cfg(feature = "redis")]
pub(crate) struct SharedBlocks {
    strikes: ratecore_redis::Limiter<IpAddr, SlidingLog>,
    terms: ratecore_redis::Limiter<IpAddr, Gcra>,
    ip: IpAddr,
}

#[cfg(feature = "redis")]
impl SharedBlocks {
    /// Denies while the address is blocked.
    pub(crate) fn guard(&self) -> ratecore_redis::Request {
        self.terms.request(&self.ip, 1).uncharged()
    }

    /// As [`Blocks::strike`], within the timeout of the request that began at `start`.
    pub(crate) async fn strike(self, start: std::time::Instant) -> Option<Decision> {
        let spend = |request: ratecore_redis::Request| request.timed_from(start).check_refundable();
        if !is_last(&spend(self.strikes.request(&self.ip, 1)).await.0) {
            return None;
        }
        drop(self.strikes.reset(&self.ip));
        let (term, _) = spend(self.terms.request(&self.ip, 1)).await;
        Some(blocked_for(term.reset_after()))
    }
}

/// Nobody is blocked for rejections that an outage caused.
fn lenient(on_outage: OnOutage) -> OnOutage {
    if on_outage == OnOutage::DenyAll { OnOutage::AdmitAll } else { on_outage }
}

fn is_last(strike: &Decision) -> bool {
    strike.remaining() == 0 && !strike.is_overflow()
}

pub(crate) fn blocked_for(wait: Duration) -> Decision {
    Decision::new(0, 0, wait).denied(Some(wait))
}

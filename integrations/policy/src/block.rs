//! Blocks for repeat offenders.
//!
//! Attackers decide how many of these there are, so they live in budgeted limiters. Past the budget
//! a newcomer is not blocked, since a shared cell cannot tell it from its neighbours. The policies
//! still limit it.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ratecore::{Clock, Decision, Gcra, Limiter, NoRoom, Rate, SlidingLog};

use crate::Error;
use crate::config::{self, Place};
use crate::limit::{DEFAULT_MEMORY, options, same_memory};

pub(crate) struct Blocks<C> {
    pub(crate) settings: config::Block,
    strikes: SlidingLog,
    /// One permit, which takes the length of a block to come back.
    term: Gcra,
    store: Arc<Store<C>>,
}

struct Store<C> {
    strikes: Limiter<IpAddr, SlidingLog, C>,
    terms: Limiter<IpAddr, Gcra, C>,
    memory: usize,
}

impl<C: Clock + Clone> Blocks<C> {
    pub(crate) fn new(
        settings: &config::Block,
        previous: Option<&Self>,
        clock: &C,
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
        let store = match previous {
            Some(previous) => {
                same_memory(previous.store.memory, memory, place)?;
                Arc::clone(&previous.store)
            }
            None => Arc::new(Store {
                strikes: Limiter::with_options(strikes, clock.clone(), options(memory / 2, place)?),
                terms: Limiter::with_options(term, clock.clone(), options(memory / 2, place)?),
                memory,
            }),
        };
        Ok(Self { settings: settings.clone(), strikes, term, store })
    }
}

impl<C: Clock> Blocks<C> {
    /// Puts these settings into effect on a store that had others.
    pub(crate) fn activate(&self) -> Result<(), NoRoom> {
        self.store.strikes.set_quota(self.strikes)?;
        self.store.terms.set_quota(self.term)
    }

    /// The denial for an address that is blocked.
    #[inline]
    pub(crate) fn denial(&self, ip: IpAddr) -> Option<Decision> {
        let term = self.store.terms.peek(&ip);
        let wait = term.retry_after().filter(|_| !term.is_overflow())?;
        Some(blocked_for(wait))
    }

    /// Counts a rejection, and returns the denial if that starts a block.
    pub(crate) fn strike(&self, ip: IpAddr) -> Option<Decision> {
        let strike = self.store.strikes.check(&ip);
        if strike.remaining() != 0 || strike.is_overflow() {
            return None;
        }
        self.store.strikes.reset(&ip);
        let _ = self.store.terms.check(&ip);
        self.denial(ip)
    }

    pub(crate) fn lift(&self, ip: IpAddr) {
        self.store.strikes.reset(&ip);
        self.store.terms.reset(&ip);
    }
}

fn blocked_for(wait: Duration) -> Decision {
    Decision::new(0, 0, wait).denied(Some(wait))
}

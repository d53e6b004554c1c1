//! One limiter's usage, and changes to it, wherever it is kept.

use std::io::{self, Write};
use std::time::Duration;

use ratecore::{
    Algorithm, Clock, Decision, Inspection, Key, Limiter, NoRoom, Options, Override, Stats,
};

use super::redis::{self, Store, wait_for};
use crate::Error;
use crate::config::{OnOutage, SettingPath};
use crate::state::Saved;
use crate::wall_clock::WallClock;

/// What every [`StoredLimiter`] of one set of policies is built on.
pub(crate) struct Backend<'a, C> {
    pub(crate) clock: &'a WallClock<C>,
    pub(crate) store: Option<&'a Store>,
    /// What the last process left, at start-up.
    pub(crate) saved: Option<&'a Saved>,
}

/// One limit's usage, which outlives a reload.
pub(crate) struct StoredLimiter<K, A, C> {
    pub(crate) name: String,
    /// Stays empty if there is a shared one.
    pub(super) local: Limiter<K, A, WallClock<C>>,
    pub(super) shared: Option<redis::Limiter<K, A>>,
}

pub(crate) fn options(memory: usize, place: &SettingPath<'_>) -> Result<Options, Error> {
    Options::new().memory_budget(memory).map_err(|cause| place.at("memory").error(cause))
}

/// For a limiter that only keeps records. In an outage, `deny-all` must not make every address look
/// blocked, or every attempt pending.
pub(crate) fn lenient(on_outage: OnOutage) -> OnOutage {
    if on_outage == OnOutage::DenyAll { OnOutage::AdmitAll } else { on_outage }
}

/// A key's standing, or the question that a store has yet to be asked.
pub(crate) enum Peek {
    Local(Decision),
    Shared(redis::Request),
}

impl<C: Clock + Clone> Backend<'_, C> {
    /// `on_outage` is given the store's choice, and may make another.
    pub(crate) fn usage<K, A: Algorithm>(
        &self,
        name: &str,
        algorithm: A,
        options: Options,
        on_outage: fn(OnOutage) -> OnOutage,
    ) -> Result<StoredLimiter<K, A, C>, Error> {
        // Requests in flight are each instance's own.
        let store = self.store.filter(|_| algorithm.refills());
        let shared = store.map(|it| it.limiter(name, algorithm, options.clone(), on_outage));
        let mut local = Limiter::with_options(algorithm, self.clock.clone(), options);
        self.saved.iter().try_for_each(|saved| saved.restore(name, &mut local))?;
        Ok(StoredLimiter { name: name.into(), local, shared })
    }

    /// The Unix time from which a limit that is new to this process lays its windows.
    pub(crate) fn start(&self, name: &str) -> Duration {
        let earlier = self.saved.and_then(|saved| saved.start_of(name));
        earlier.or(self.store.map(Store::epoch)).unwrap_or_else(|| self.clock.unix_time())
    }
}

impl<K, A: Algorithm, C: Clock> StoredLimiter<K, A, C> {
    /// [`options`] has already accepted `memory`.
    pub(crate) fn configure(&self, algorithm: A, memory: usize) -> Result<(), NoRoom> {
        let _ = self.local.set_memory_budget(memory);
        if let Some(shared) = &self.shared {
            let _ = shared.set_memory_budget(memory);
            shared.set_quota(algorithm);
            return Ok(());
        }
        self.local.set_quota(algorithm)
    }

    pub(crate) fn peek(&self, key: &impl Key<Owned = K>, plan: Option<&A>) -> Peek {
        match &self.shared {
            Some(shared) => Peek::Shared(shared.under(plan).request(key, 0)),
            None => Peek::Local(self.local.under(plan).check_n(key, 0)),
        }
    }

    pub(crate) fn inspect(&self, key: &impl Key<Owned = K>) -> Result<Inspection, Error> {
        match &self.shared {
            Some(shared) => wait_for("usage", shared.inspect(key)),
            None => Ok(self.local.inspect(key)),
        }
    }

    /// Sets an override for this instance alone.
    pub(crate) fn set_override(
        &self,
        key: &impl Key<Owned = K>,
        treatment: Override<A>,
        duration: Option<Duration>,
    ) -> Result<(), NoRoom> {
        if let Some(shared) = &self.shared {
            shared.set_local_override(key, treatment, duration);
            return Ok(());
        }
        self.local.set_override(key, treatment, duration)
    }

    pub(crate) fn remove_override(&self, key: &impl Key<Owned = K>) -> bool {
        if let Some(shared) = &self.shared {
            return shared.remove_local_override(key);
        }
        self.local.remove_override(key)
    }

    /// Sets an override for every instance. `None` if usage is not shared.
    pub(crate) fn set_shared_override(
        &self,
        key: &impl Key<Owned = K>,
        treatment: Override<A>,
        duration: Option<Duration>,
    ) -> Option<Result<(), Error>> {
        Some(wait_for("override", self.shared.as_ref()?.set_override(key, treatment, duration)))
    }

    /// Removes an override for every instance. `None` if usage is not shared.
    pub(crate) fn remove_shared_override(
        &self,
        key: &impl Key<Owned = K>,
    ) -> Option<Result<bool, Error>> {
        Some(wait_for("override", self.shared.as_ref()?.remove_override(key)))
    }

    pub(crate) fn save(&self, out: impl Write) -> io::Result<()> {
        self.local.save(out)
    }

    /// What it holds in this process.
    pub(crate) fn stats(&self) -> Stats {
        self.local.stats()
    }

    pub(crate) fn reset(&self, key: &impl Key<Owned = K>) -> Result<(), Error> {
        if let Some(shared) = &self.shared {
            return wait_for("reset", shared.reset(key));
        }
        self.local.reset(key);
        Ok(())
    }
}

//! The policies of a running application, and changes to them.

mod callers;
mod saving;
mod simulation;
mod watching;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;
use ratecore::{Clock, NoRoom, SystemClock};

use self::saving::StateSaver;
pub use self::simulation::{Applied, SimulatedLimit, Simulation};
pub use self::watching::Standing;
use crate::compile::{Compiler, Rules};
use crate::config::Config;
use crate::overrides::{CallerOverride, add_range, range_of};
use crate::state::{Saved, StateFile};
use crate::store::{Backend, Store, memory};
use crate::wall_clock::WallClock;
use crate::{Error, PolicyName, Request, Verdict, summary};

/// An application's policies, with their usage. Clones share both.
///
/// It prints as a table of the limits in force.
pub struct Policies<C = SystemClock>(Arc<Shared<C>>);

struct Shared<C> {
    rules: ArcSwap<Rules<C>>,
    clock: Arc<WallClock<C>>,
    /// `None` if usage is kept in this process.
    store: Option<Store>,
    /// Also makes changes come one at a time.
    changes: Arc<Mutex<Changes<C>>>,
    saver: Option<StateSaver<C>>,
}

/// Overrides by their subject.
type CallerOverrides<C> = BTreeMap<Vec<u8>, CallerOverride<C>>;

struct Changes<C> {
    rules: Arc<Rules<C>>,
    /// Counts the reloads and the changes to overrides.
    edition: u64,
    attached: BTreeSet<PolicyName>,
    configured: CallerOverrides<C>,
    /// These win over configured ones, and outlive a reload.
    at_run_time: CallerOverrides<C>,
}

impl Policies {
    /// The policies of a TOML file, with rates from the environment where it has them.
    ///
    /// # Errors
    ///
    /// If anything in the file or the environment is wrong.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::new(&Config::load(path)?)
    }

    /// The policies of `config`, on the system's clock.
    ///
    /// # Errors
    ///
    /// If a setting is missing, unknown, or at odds with another, or if the store refuses the
    /// credentials. A store that is down is no error. A `[state]` file that is damaged, or that
    /// another process is using, is one.
    pub fn new(config: &Config) -> Result<Self, Error> {
        let policies = Self::start(config, WallClock::system())?;
        if let Some((saver, state)) = policies.0.saver.as_ref().zip(config.state.as_ref()) {
            saver.start_timer(state.interval).map_err(|cause| Error::new("state", cause))?;
        }
        Ok(policies)
    }
}

impl<C: Clock + Clone> Policies<C> {
    /// The policies of `config` on another clock, such as an `Arc<ManualClock>`. The date and time
    /// start at `now`, and follow that clock. A store takes its time from there too, not from Redis.
    /// A `[state]` file is not saved at an interval, but only by [`save`](Self::save) and at the end.
    ///
    /// # Errors
    ///
    /// As for [`new`](Policies::new).
    pub fn with_clock(config: &Config, clock: C, now: SystemTime) -> Result<Self, Error> {
        Self::start(config, WallClock::following(clock, now))
    }

    fn start(config: &Config, clock: WallClock<C>) -> Result<Self, Error> {
        let (file, saved) = claim_state(config)?.unzip();
        let place = config.source.root().at("store");
        let open = |settings| Store::open(settings, clock.injected(), &place);
        let store = config.store.as_ref().map(open).transpose()?;
        Self::assemble(config, clock, store, (file, saved.flatten()))
    }

    fn assemble(
        config: &Config,
        clock: WallClock<C>,
        store: Option<Store>,
        (file, saved): (Option<StateFile>, Option<Saved>),
    ) -> Result<Self, Error> {
        let backend = Backend { clock: &clock, store: store.as_ref(), saved: saved.as_ref() };
        let (rules, configured) = compile(&Compiler { config, previous: None, backend })?;
        let (rules, now) = (Arc::new(rules), clock.unix_time());
        let mut changes = Changes {
            rules: Arc::clone(&rules),
            edition: 0,
            attached: BTreeSet::new(),
            configured,
            at_run_time: CallerOverrides::new(),
        };
        changes.take_up(saved.map(|saved| saved.index.overrides).unwrap_or_default(), now);
        activate(&rules, &changes.configured, &changes, now)
            .map_err(|cause| Error::new("override", cause))?;
        let changes = Arc::new(Mutex::new(changes));
        let saver = file.map(|file| StateSaver::new(file, Arc::clone(&changes)));
        let clock = Arc::new(clock);
        Ok(Self(Arc::new(Shared { rules: ArcSwap::new(rules), clock, store, changes, saver })))
    }

    /// Switches to `config` while requests go on. A limit that keeps its name keeps its usage.
    ///
    /// # Errors
    ///
    /// As for [`new`](Policies::new), or if `config` lacks a policy that is attached in code or
    /// changes the store or the state file. The old configuration then stays.
    pub fn reload(&self, config: &Config) -> Result<(), Error> {
        let Shared { rules: current, clock, store, changes, .. } = &*self.0;
        let mut changes = changes.lock();
        let old = Guard::into_inner(self.rules());
        let backend = Backend { clock, store: store.as_ref(), saved: None };
        let (rules, configured) = compile(&Compiler { config, previous: Some(&old), backend })?;
        if let Some(name) =
            changes.attached.iter().find(|name| rules.policy(name.as_str()).is_none())
        {
            let place = config.source.root().limit(name.as_str(), None);
            return Err(place.error("this policy is attached in code, so it cannot be removed"));
        }
        let now = clock.unix_time();
        let outcome = activate(&rules, &configured, &changes, now);
        let (kept, dropped) = match outcome {
            Ok(()) => {
                changes.at_run_time.retain(|_, caller_override| {
                    rules.limit(caller_override.limit.as_str()).is_some()
                        && !caller_override.has_ended(now)
                });
                (Arc::new(rules), std::mem::replace(&mut changes.configured, configured))
            }
            Err(_) => {
                // Going back needs no room that the old configuration did not have.
                let _ = activate(&old, &changes.configured, &changes, now);
                (old, configured)
            }
        };
        (changes.rules, changes.edition) = (Arc::clone(&kept), changes.edition + 1);
        current.store(kept);
        for (subject, caller_override) in dropped {
            if !changes.configured.contains_key(&subject) && !changes.is_in_force(&subject, now) {
                caller_override.remove();
            }
        }
        outcome.map_err(|cause| Error::new("reload", cause))
    }
}

impl<C: Clock> Policies<C> {
    /// Decides a request, charges it if it is admitted, and logs and counts the outcome.
    ///
    /// If usage [is shared](Self::is_shared), this blocks for up to the store's timeout, so async
    /// code calls [`check_async`](Self::check_async) instead.
    #[inline]
    pub fn check(&self, request: &impl Request) -> Verdict<C> {
        match &self.0.store {
            Some(store) => self.check_blocking(store, request),
            None => memory::check(&self.0.rules.load(), request, &self.0.clock),
        }
    }

    #[inline(never)]
    fn check_blocking(&self, store: &Store, request: &impl Request) -> Verdict<C> {
        store.check(Guard::into_inner(self.rules()), request, &self.0.clock)
    }

    /// [`check`](Self::check), as a future that borrows nothing and runs on any executor.
    ///
    /// Dropping the future does not call the check off. The request is still charged if it is
    /// admitted, and still counts towards a block if it is rejected.
    pub fn check_async(
        &self,
        request: &impl Request,
    ) -> Pin<Box<dyn Future<Output = Verdict<C>> + Send>>
    where
        C: Send + Sync + 'static,
    {
        let Some(store) = &self.0.store else {
            return Box::pin(std::future::ready(self.check(request)));
        };
        Box::pin(store.check_async(Guard::into_inner(self.rules()), request, self.0.clock.clone()))
    }

    /// Whether usage is kept in a store. No reload changes that.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.0.store.is_some()
    }

    /// A policy's name for [`Request::policy`]. No reload can remove the policy from then on.
    ///
    /// # Errors
    ///
    /// If there is no such policy.
    pub fn attach(&self, name: &str) -> Result<PolicyName, Error> {
        let mut changes = self.0.changes.lock();
        let rules = self.0.rules.load();
        let index = rules
            .policy(name)
            .ok_or_else(|| Error::new("attaching", rules.unknown_policy(name)))?;
        changes.attached.insert(rules.policies[index].name);
        Ok(rules.policies[index].name)
    }

    /// The rules in force, with their store ready for use.
    fn rules(&self) -> Guard<Arc<Rules<C>>> {
        let rules = self.0.rules.load();
        if let Some(store) = &self.0.store {
            store.keep_time(|| self.0.clock.unix_time());
        }
        rules
    }
}

impl<C: Clock> Changes<C> {
    fn is_in_force(&self, subject: &[u8], now: Duration) -> bool {
        self.at_run_time.get(subject).is_some_and(|caller_override| !caller_override.has_ended(now))
    }
}

fn claim_state(config: &Config) -> Result<Option<(StateFile, Option<Saved>)>, Error> {
    validate_state(config)?;
    let place = config.source.root().at("state").at("file");
    config.state.as_ref().map(|state| StateFile::claim(&state.file, &place)).transpose()
}

fn validate_state(config: &Config) -> Result<(), Error> {
    let Some(state) = &config.state else { return Ok(()) };
    let place = config.source.root().at("state");
    if config.store.is_some() {
        return Err(place.error("usage is already kept in the `[store]`; drop one of the two"));
    }
    if state.interval == Some(Duration::ZERO) {
        return Err(place.at("interval").error(r#"this must be above zero, such as "10s""#));
    }
    Ok(())
}

fn compile<C: Clock + Clone>(
    compiler: &Compiler<'_, C>,
) -> Result<(Rules<C>, CallerOverrides<C>), Error> {
    let (config, mut rules) = (compiler.config, compiler.rules()?);
    let mut caller_overrides = CallerOverrides::new();
    for (at, settings) in config.overrides.iter().enumerate() {
        let place = config.source.root().at("override").at(at);
        if let Some(range) = range_of(settings).filter(|_| settings.key.len() == 1) {
            add_range(&mut rules, range, settings).map_err(|cause| place.error(cause))?;
            continue;
        }
        let caller_override =
            CallerOverride::new(settings, &rules).map_err(|cause| place.error(cause))?;
        if caller_overrides.insert(caller_override.subject(), caller_override).is_some() {
            return Err(place.error("an earlier override is for the same caller and limit"));
        }
    }
    Ok((rules, caller_overrides))
}

/// Brings the limiters in line with `rules` and `configured`.
fn activate<C: Clock>(
    rules: &Rules<C>,
    configured: &CallerOverrides<C>,
    changes: &Changes<C>,
    now: Duration,
) -> Result<(), NoRoom> {
    rules.all_limits().try_for_each(|it| it.state.usage.configure(it.algorithm, it.memory))?;
    rules.blocks.iter().try_for_each(|blocks| blocks.activate())?;
    let mut unshadowed =
        configured.iter().filter(|(subject, _)| !changes.is_in_force(subject, now));
    unshadowed.try_for_each(|(_, caller_override)| caller_override.set(now))
}

impl<C> Clone for Policies<C> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<C: Clock> fmt::Display for Policies<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (changes, clock) = (self.0.changes.lock(), &self.0.clock);
        let configured = changes
            .configured
            .iter()
            .filter(|(subject, _)| !changes.at_run_time.contains_key(*subject));
        let caller_overrides =
            configured.chain(&changes.at_run_time).map(|(_, caller_override)| caller_override);
        let in_force = caller_overrides
            .filter(|caller_override| !caller_override.has_ended(clock.unix_time()));
        summary::write(f, &changes.rules, in_force.map(|it| &it.settings), clock.unix_time())
    }
}

impl<C> fmt::Debug for Policies<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.0.rules.load().policies.iter().map(|policy| policy.name.as_str()))
            .finish()
    }
}

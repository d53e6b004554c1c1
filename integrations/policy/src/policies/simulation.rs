//! Policies that decide recorded or imagined requests, away from any store or state file.

mod explanation;
mod limits;

use std::fmt;
use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::quality::FixedState;
use hashbrown::HashMap;
use ratecore::{Encoder, Key, ManualClock};

pub use self::limits::SimulatedLimit;
use super::{Policies, validate_state};
use crate::check::{Claim, Claims};
use crate::compile::Rules;
use crate::limit::{Limit, LimitKind};
use crate::store::Store;
use crate::store::memory::Check;
use crate::verdict::is_failure;
use crate::wall_clock::WallClock;
use crate::{Config, Error, Outcome, Request, Status};

type SimulatedClock = Arc<ManualClock>;

/// A configuration's policies on the time of the requests that you give them.
///
/// Usage is kept in memory, whatever `[store]` and `[state]` say. It prints as a table of the limits.
///
/// ```
/// use std::time::{Duration, UNIX_EPOCH};
/// use ratecore_policy::Simulation;
///
/// let config = r#"policy.api = { routes = "/api", rate = "1/min", key = "tenant" }"#.parse()?;
/// let simulation = Simulation::new(&config, UNIX_EPOCH, |attribute| attribute == "ip")?;
/// assert_eq!(simulation.limits()[0].missing, ["tenant"]);
/// # Ok::<(), ratecore_policy::Error>(())
/// ```
pub struct Simulation {
    policies: Policies<SimulatedClock>,
    rules: Arc<Rules<SimulatedClock>>,
    clock: SimulatedClock,
    limits: Vec<SimulatedLimit>,
    /// Each judged limit's position in `limits`, by the address of its interned name.
    positions: HashMap<usize, usize>,
}

/// One limit that a simulated request came under.
#[non_exhaustive]
pub struct Applied<'a> {
    /// Its position in [`Simulation::limits`].
    pub position: usize,
    /// The key that it counted the request by, such as `user alice`. A secret is a short digest.
    pub caller: &'a dyn fmt::Display,
    /// A hash of that key.
    pub caller_id: u64,
    /// What the request spends of the limit if it is admitted.
    pub cost: u64,
    /// Whether this limit refused the request, or as a trial would have.
    pub has_refused: bool,
}

impl Simulation {
    /// Validates `config`, and starts its limits at `start`.
    ///
    /// `is_known` says whether the requests can have an attribute, such as `tenant` or
    /// `header:user-agent`. It is also asked about `status` and `cost`. A limit that cannot be judged
    /// without an unknown one refuses nobody.
    ///
    /// # Errors
    ///
    /// If a setting is missing, unknown, or at odds with another.
    pub fn new(
        config: &Config,
        start: SystemTime,
        is_known: impl Fn(&str) -> bool,
    ) -> Result<Self, Error> {
        validate_state(config)?;
        let place = config.source.root().at("store");
        config.store.iter().try_for_each(|settings| Store::validate(settings, &place))?;
        let clock = SimulatedClock::default();
        let wall_clock = WallClock::following(Arc::clone(&clock), start);
        let policies = Policies::assemble(config, wall_clock, None, (None, None))?;
        let rules = policies.0.rules.load_full();
        let limits = limits::describe(&rules, &is_known);
        let judged = rules.limits().enumerate().filter(|&(at, _)| limits[at].is_judged);
        let positions = judged.map(|(position, limit)| (id_of(limit), position)).collect();
        Ok(Self { policies, rules, clock, limits, positions })
    }

    /// Every limit of the configuration.
    pub fn limits(&self) -> &[SimulatedLimit] {
        &self.limits
    }

    /// Decides a request that comes `at` that time after the start, and is answered with `status`
    /// if it is served. Then it shows `visit` each limit that applied.
    pub fn check(
        &self,
        request: &impl Request,
        (at, status): (Duration, u16),
        mut visit: impl FnMut(Applied<'_>),
    ) -> Option<Status> {
        self.clock.set(at);
        let (rules, clock) = (&*self.rules, &*self.policies.0.clock);
        let (facts, mut claims, mut trials) =
            (rules.clients.facts(request), Claims::new(), Claims::new());
        let check = Check { rules, facts: &facts, clock };
        rules.gather(&facts, &mut claims);
        self.keep_judged(&mut claims);
        let mut verdict = check.enforce(&claims);
        if rules.trial_routes.is_some() {
            rules.gather_trials(&facts, &mut trials);
            self.keep_judged(&mut trials);
            check.try_out(&mut trials, &mut verdict);
        }
        if !verdict.is_final() {
            verdict.answered(status);
        }
        let outcome = verdict.status?;
        for Claim { limit, route, .. } in claims.iter().chain(&trials) {
            let cost = match limit.kind {
                LimitKind::Pending => continue,
                LimitKind::Failures if !is_failure(status) => 0,
                _ => limit.cost_of(request),
            };
            let facts = facts.by(*route);
            let caller = limit.key.caller(&facts);
            let has_refused = match limit.is_trial {
                true => outcome.refused_by_trial == Some(limit.name),
                false => outcome.outcome == Outcome::Rejected && outcome.limit == limit.name,
            };
            let (position, caller_id) = (self.positions[&id_of(limit)], hash_of(&caller));
            visit(Applied { position, caller: &caller, caller_id, cost, has_refused });
        }
        Some(outcome)
    }

    #[inline]
    fn keep_judged(&self, claims: &mut Claims<'_, SimulatedClock>) {
        if self.positions.len() != self.limits.len() {
            claims.retain(|claim| self.positions.contains_key(&id_of(claim.limit)));
        }
    }
}

/// A limit's pending attempts have the same.
fn id_of<C>(limit: &Limit<C>) -> usize {
    limit.name.as_str().as_ptr().addr()
}

fn hash_of(key: &impl Key) -> u64 {
    struct Hashing<H>(H);

    impl<H: Hasher> Encoder for Hashing<H> {
        #[inline]
        fn write(&mut self, bytes: &[u8]) {
            self.0.write(bytes);
        }
    }

    let mut hashing = Hashing(FixedState::default().build_hasher());
    key.encode(&mut hashing);
    hashing.0.finish()
}

impl fmt::Display for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.policies, f)
    }
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Simulation").field(&self.policies).finish()
    }
}

impl fmt::Debug for Applied<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Applied").field("position", &self.position).finish_non_exhaustive()
    }
}

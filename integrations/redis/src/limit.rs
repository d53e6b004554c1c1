//! What all handles to one limit share in this instance.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use parking_lot::RwLock;
use ratecore::{AnyAlgorithm, Decision, Nanos};

use crate::fallback::{Fallback, LocalReceipt};
use crate::format::{Id, NAME_VERSION};
use crate::job::{Job, JobPart, Owner};
use crate::known::Amendment;
use crate::queues::WaitQueues;
use crate::rules::{Effect, KeyRules, LocalOverride, Treatment, Verb};
use crate::timeline::end_of;
use crate::{Error, OnOutage, Store};

const FALLBACKS: &str = "ratecore_fallback_decisions_total";

/// How often it tries to write back what it admitted in an outage, and for how many keys at once.
const WRITE_BACK_INTERVAL: Duration = Duration::from_millis(200);
const WRITE_BACK_KEYS: usize = 256;

pub(crate) struct Limit {
    pub(crate) store: Store,
    pub(crate) name: String,
    /// What the names of its keys start with.
    namespace: String,
    own: RwLock<OwnRules>,
    pub(crate) fallback: Fallback,
    pub(crate) queues: WaitQueues,
}

/// What this instance has been told, as opposed to what Redis holds. Times are local.
struct OwnRules {
    quota: AnyAlgorithm,
    overrides: HashMap<Id, LocalOverride>,
}

impl Owner for Limit {
    fn namespace(&self) -> &str {
        &self.namespace
    }

    fn begin_amendment(&self, id: Id) -> Amendment {
        self.store.0.memory.amend(id)
    }

    fn send(self: Arc<Self>, id: Id, rules: KeyRules, verb: Verb) {
        drop(self.submit(id, rules, verb));
    }
}

impl Limit {
    pub(crate) fn new(store: Store, name: &str, quota: AnyAlgorithm, on_outage: OnOutage) -> Self {
        let settings = &store.0.settings;
        // Braces would put every key on one node of a cluster. The digest tells names apart.
        let label = name.replace(['{', '}'], "_");
        Self {
            name: name.into(),
            namespace: format!("{}:{NAME_VERSION}:{label}:", settings.prefix),
            own: RwLock::new(OwnRules { quota, overrides: HashMap::new() }),
            fallback: Fallback::new(on_outage, quota, settings.timeline.clone()),
            queues: WaitQueues::default(),
            store,
        }
    }

    pub(crate) fn now(&self) -> Nanos {
        self.store.0.settings.timeline.now()
    }

    pub(crate) fn rules(&self, id: Id, plan: Option<&AnyAlgorithm>) -> KeyRules {
        let own = self.own.read();
        KeyRules { quota: *plan.unwrap_or(&own.quota), local: own.overrides.get(&id).copied() }
    }

    pub(crate) fn set_quota(&self, quota: AnyAlgorithm) {
        let (mut own, now) = (self.own.write(), self.now());
        // An override that has ended would date this change back to its own end.
        own.overrides.retain(|_, local| now < local.until);
        own.quota = quota;
        self.queues.wake_all();
    }

    pub(crate) fn set_local_override(
        &self,
        id: Id,
        treatment: Treatment,
        duration: Option<Duration>,
    ) {
        let (OwnRules { quota, overrides }, now) = (&mut *self.own.write(), self.now());
        // Clearing out only when the map would grow keeps the cost per override constant. One that
        // has ended still says when its usage carried over, until that has all come back.
        if overrides.len() == overrides.capacity() {
            overrides.retain(|_, it| {
                now < it.until || now < ratecore::Algorithm::refilled_at(quota, it.until)
            });
            overrides.reserve(overrides.len());
        }
        overrides.insert(id, LocalOverride { treatment, until: end_of(duration, now) });
        self.queues.wake(id);
    }

    pub(crate) fn remove_local_override(&self, id: Id) -> bool {
        let (mut own, now) = (self.own.write(), self.now());
        let in_force = own.overrides.get_mut(&id).filter(|local| now < local.until);
        let had_one = in_force.map(|local| local.until = now).is_some();
        self.queues.wake(id);
        had_one
    }

    /// Sends one change at once. Its answer comes within the timeout of each round trip.
    pub(crate) fn submit(
        self: &Arc<Self>,
        id: Id,
        rules: KeyRules,
        verb: Verb,
    ) -> impl Future<Output = Result<Effect, Error>> + Send + use<> {
        let part = JobPart { limit: self.clone(), id, verb, rules, seen: None };
        let (job, answer) = Job::new(vec![part], Instant::now() + self.store.0.settings.timeout);
        self.store.submit(job);
        self.queues.wake(id);
        async move {
            let outcome = answer.await.ok().and_then(|mut answer| answer.0.pop());
            outcome.map_or_else(|| Err(Error::timed_out()), |(_, effect)| effect)
        }
    }

    /// Sends a charge at once. If Redis does not confirm it, it is counted here and written back.
    pub(crate) fn charge(
        self: &Arc<Self>,
        (id, rules): (Id, KeyRules),
        cost: u64,
        arrives: bool,
    ) -> impl Future<Output = Decision> + Send + use<> {
        let (this, verb) = (Arc::clone(self), Verb::Charge { cost, arrives });
        let answer = self.submit(id, rules, verb.clone());
        let task = self.store.spawn(async move {
            match answer.await {
                Ok(effect) => effect.decision,
                Err(cause) => Some(this.fall_back(id, rules, &verb, &cause).0),
            }
        });
        async move { task.await.ok().flatten().unwrap_or(Decision::unlimited().with_fallback(true)) }
    }

    /// The denial that a recent state gives, if it gives one.
    pub(crate) fn known_denial(
        &self,
        id: Id,
        rules: &KeyRules,
        cost: u64,
        now: Instant,
    ) -> Option<Decision> {
        let known = self.store.0.memory.trusted(id, now)?;
        let (rules, account, at) =
            (rules.shifted(known.offset), &known.stored.account, known.offset.shift(self.now()));
        let decision = rules.is_met(account, at).then(|| rules.decide(account, at, cost))?;
        (!decision.is_allowed()).then_some(decision)
    }

    pub(crate) fn fall_back(
        self: &Arc<Self>,
        id: Id,
        rules: KeyRules,
        verb: &Verb,
        cause: &Error,
    ) -> (Decision, Option<LocalReceipt>) {
        if self.store.should_warn() {
            metrics::describe_counter!(FALLBACKS, "Decisions that were made without Redis");
            let (limit, cause) = (self.name.as_str(), cause.to_string());
            tracing::warn!(target: "ratecore", limit, cause, "deciding without Redis");
        }
        metrics::counter!(FALLBACKS, "limit" => self.name.clone()).increment(1);
        let last_seen = self.store.0.memory.last_seen(id);
        let outcome = self.fallback.decide(id, rules, verb, last_seen.as_deref());
        self.keep_writing_back();
        outcome
    }

    /// Starts a task that writes back what is owed, unless there is one or nothing is.
    pub(crate) fn keep_writing_back(self: &Arc<Self>) {
        if !self.fallback.start_writing_back() {
            return;
        }
        // The task must not keep the limit, and so the store, from being dropped.
        let limit = Arc::downgrade(self);
        self.store.spawn(async move {
            let mut is_answering = false;
            loop {
                if !is_answering {
                    tokio::time::sleep(WRITE_BACK_INTERVAL).await;
                }
                let Some(limit) = limit.upgrade() else { return };
                let Some(ids) =
                    limit.fallback.owing(if is_answering { WRITE_BACK_KEYS } else { 1 })
                else {
                    return;
                };
                let tasks = Vec::from_iter(ids.into_iter().filter_map(|id| limit.write_back(id)));
                is_answering = true;
                for task in tasks {
                    is_answering &= task.await.unwrap_or(false);
                }
            }
        });
    }

    /// Charges Redis what this instance admitted for a key without it. The task says if that worked.
    pub(crate) fn write_back(self: &Arc<Self>, id: Id) -> Option<tokio::task::JoinHandle<bool>> {
        let (this, owed) = (Arc::clone(self), self.fallback.take_owed(id)?);
        let verb = Verb::Charge { cost: owed.permits, arrives: false };
        let part = JobPart {
            limit: self.clone(),
            id,
            verb,
            rules: self.rules(id, Some(&owed.quota)),
            seen: None,
        };
        // It waits for a late reply, as sending it again would count the permits twice.
        let (job, answer) = Job::new(vec![part], Instant::now() + crate::job::PERSISTENCE);
        self.store.submit(job);
        Some(self.store.spawn(async move {
            let is_written =
                answer.await.is_ok_and(|answer| answer.0.iter().all(|(_, it)| it.is_ok()));
            if !is_written {
                this.fallback.owe(id, owed);
                this.keep_writing_back();
            }
            is_written
        }))
    }
}

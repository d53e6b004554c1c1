//! A limit for each key, shared between instances.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use parking_lot::RwLock;
use ratecore::{Algorithm, AnyAlgorithm, Decision, Key, Nanos, Override};

use crate::fallback::{Fallback, Question};
use crate::format::{Id, VERSION};
use crate::record::{Effect, Exception, Terms, Verb};
use crate::timeline::end_of;
use crate::{Error, OnOutage, Request, Store};

const FALLBACKS: &str = "ratecore_fallback_decisions_total";

/// A limit for each key, shared with every instance that uses the same store and name.
///
/// Its verbs are [`ratecore::Limiter`]'s as futures, less batches and waiting. A check starts when
/// it is first polled. A change starts at once, so its future is needed only to learn the outcome.
///
/// ```no_run
/// use std::time::Duration;
/// use ratecore::{Override, SlidingLog};
///
/// # async fn serve(store: ratecore_redis::Store) -> Result<(), Box<dyn std::error::Error>> {
/// let limiter = store.limiter("exports", SlidingLog::new("60/h".parse()?)?);
/// limiter.set_override("abuser", Override::Blocked, Some(Duration::from_secs(600))).await?;
/// assert!(!limiter.check("abuser").await.is_allowed());
/// # Ok(())
/// # }
/// ```
pub struct Limiter<K, A> {
    limit: Arc<Limit>,
    types: PhantomData<fn(K, A)>,
}

pub(crate) struct Limit {
    store: Store,
    name: String,
    namespace: Arc<str>,
    own: RwLock<OwnRules>,
    pub(crate) fallback: Fallback,
}

/// What this instance has been told, as opposed to what Redis holds. Times are local.
struct OwnRules {
    quota: AnyAlgorithm,
    exceptions: HashMap<Id, Exception>,
    since: Nanos,
}

impl<K, A: Algorithm> Limiter<K, A> {
    pub(crate) fn new(store: Store, name: &str, algorithm: A, on_outage: OnOutage) -> Self {
        let (settings, quota) = (&store.0.settings, algorithm.into());
        // Braces would put every key on one node of a cluster. The digest tells names apart.
        let label = name.replace(['{', '}'], "_");
        let since = settings.timeline.now();
        let limit = Limit {
            name: name.into(),
            namespace: format!("{}:{VERSION}:{label}:", settings.prefix).into(),
            own: RwLock::new(OwnRules { quota, exceptions: HashMap::new(), since }),
            fallback: Fallback::new(on_outage, quota, settings.timeline.clone()),
            store,
        };
        Self { limit: Arc::new(limit), types: PhantomData }
    }

    /// Spends one of `key`'s permits if it has one.
    pub fn check<Q: Key<Owned = K> + ?Sized>(
        &self,
        key: &Q,
    ) -> impl Future<Output = Decision> + Send + use<K, A, Q> {
        self.check_n(key, 1)
    }

    /// Spends `cost` of `key`'s permits if it has all of them, and none otherwise. A cost of zero
    /// always passes, and reports the key's standing.
    pub fn check_n<Q: Key<Owned = K> + ?Sized>(
        &self,
        key: &Q,
        cost: u64,
    ) -> impl Future<Output = Decision> + Send + use<K, A, Q> {
        let request = self.request(key, cost);
        async move { request.check_refundable().await.0 }
    }

    /// The decision that [`check`](Self::check) would give, without spending or creating the key.
    pub fn peek<Q: Key<Owned = K> + ?Sized>(
        &self,
        key: &Q,
    ) -> impl Future<Output = Decision> + Send + use<K, A, Q> {
        self.request(key, 1).peek()
    }

    /// A request for `cost` of `key`'s permits, to peek at, refund or combine with others.
    pub fn request<Q: Key<Owned = K> + ?Sized>(&self, key: &Q, cost: u64) -> Request {
        Request::new(Arc::clone(&self.limit), self.id(key), cost)
    }

    /// Forgets `key`'s usage, and voids its receipts. An override stays.
    ///
    /// # Errors
    ///
    /// If Redis does not confirm it. What this instance knew of the key is forgotten even so.
    pub fn reset<Q: Key<Owned = K> + ?Sized>(
        &self,
        key: &Q,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<K, A, Q> {
        let id = self.id(key);
        self.limit.fallback.reset(id);
        self.limit.store.0.memory.forget(id);
        let answer = self.limit.submit(id, Verb::Reset, Instant::now());
        async move { answer.await.map(drop) }
    }

    /// Has every instance treat `key` differently, for `duration` or until told otherwise. Usage
    /// carries over into the override and out of it.
    ///
    /// # Errors
    ///
    /// If Redis does not confirm it.
    pub fn set_override<Q: Key<Owned = K> + ?Sized>(
        &self,
        key: &Q,
        treatment: Override<A>,
        duration: Option<Duration>,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<K, A, Q> {
        let verb = Verb::SetOverride(treatment.map(Into::into), duration);
        let answer = self.limit.submit(self.id(key), verb, Instant::now());
        async move { answer.await.map(drop) }
    }

    /// Ends `key`'s override now, and says if it had one.
    ///
    /// # Errors
    ///
    /// If Redis does not confirm it.
    pub fn remove_override<Q: Key<Owned = K> + ?Sized>(
        &self,
        key: &Q,
    ) -> impl Future<Output = Result<bool, Error>> + Send + use<K, A, Q> {
        let answer = self.limit.submit(self.id(key), Verb::RemoveOverride, Instant::now());
        async move { Ok(answer.await?.has_changed) }
    }

    /// Changes the quota that this instance applies. What a key has used carries over.
    pub fn set_quota(&self, algorithm: A) {
        self.limit.change(|own, _| own.quota = algorithm.into());
    }

    /// An override that this instance alone applies, such as one from its configuration. Usage is
    /// still shared, and an override from [`set_override`](Self::set_override) comes first.
    pub fn set_local_override<Q: Key<Owned = K> + ?Sized>(
        &self,
        key: &Q,
        treatment: Override<A>,
        duration: Option<Duration>,
    ) {
        let (id, treatment) = (self.id(key), treatment.map(Into::into));
        self.limit.change(|own, now| {
            // Clearing out only when the map would grow keeps the cost per override constant.
            if own.exceptions.len() == own.exceptions.capacity() {
                own.exceptions.retain(|_, exception| now < exception.until);
                own.exceptions.reserve(own.exceptions.len());
            }
            own.exceptions.insert(id, Exception { treatment, until: end_of(duration, now) });
        });
    }

    /// Ends `key`'s local override now, and says if it had one.
    pub fn remove_local_override<Q: Key<Owned = K> + ?Sized>(&self, key: &Q) -> bool {
        let id = self.id(key);
        self.limit.change(|own, now| own.exceptions.remove(&id).is_some_and(|it| now < it.until))
    }

    fn id(&self, key: &(impl Key + ?Sized)) -> Id {
        Id::new(&self.limit.name, key)
    }
}

impl Limit {
    pub(crate) fn submit(
        &self,
        id: Id,
        verb: Verb,
        start: Instant,
    ) -> impl Future<Output = Result<Effect, Error>> + Send + use<> {
        self.store.submit((&self.namespace, id), verb, self.terms(id), start)
    }

    /// The denial that a recent state gives, if it gives one.
    pub(crate) fn known_denial(&self, id: Id, cost: u64, now: Instant) -> Option<Decision> {
        let known = self.store.0.memory.trusted(id, now)?;
        let at = known.lead.shift(self.store.0.settings.timeline.now());
        let decision = known.record.decide(&self.terms(id).shifted(known.lead), at, cost);
        (!decision.is_allowed()).then_some(decision)
    }

    pub(crate) fn fall_back(
        &self,
        (id, cost, spends): (Id, u64, bool),
        cause: &Error,
    ) -> (Decision, Option<ratecore::Receipt>) {
        if self.store.should_warn() {
            metrics::describe_counter!(FALLBACKS, "Decisions that were made without Redis");
            let (limit, cause) = (self.name.as_str(), cause.to_string());
            tracing::warn!(target: "ratecore", limit, cause, "deciding without Redis");
        }
        metrics::counter!(FALLBACKS, "limit" => self.name.clone()).increment(1);
        let last_seen = self.store.0.memory.last_seen(id);
        let (terms, last_seen) = (self.terms(id), last_seen.as_deref());
        self.fallback.decide(&Question { id, cost, spends, terms, last_seen })
    }

    fn terms(&self, id: Id) -> Terms {
        let own = self.own.read();
        Terms { quota: own.quota, exception: own.exceptions.get(&id).copied(), since: own.since }
    }

    fn change<R>(&self, change: impl FnOnce(&mut OwnRules, Nanos) -> R) -> R {
        let mut own = self.own.write();
        let now = self.store.0.settings.timeline.now();
        own.since = now;
        change(&mut own, now)
    }
}

impl<K, A> Clone for Limiter<K, A> {
    fn clone(&self) -> Self {
        Self { limit: Arc::clone(&self.limit), types: PhantomData }
    }
}

impl<K, A> fmt::Debug for Limiter<K, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter").field("name", &self.limit.name).finish_non_exhaustive()
    }
}

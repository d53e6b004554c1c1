//! A limit for each key, shared between instances.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use ratecore::{
    Algorithm, AnyAlgorithm, BudgetTooSmall, Decision, Inspection, Key, KeyFor, Override,
};
use ratecore_algorithms::WallAnchor;

use crate::format::Id;
use crate::limit::Limit;
use crate::rules::{Effect, Treatment, Verb};
use crate::{Error, OnOutage, Receipt, Request, Store};

/// A limit for each key, shared with every instance that uses the same store and name.
///
/// Its verbs are [`ratecore::Limiter`]'s as futures, less batches. A check starts when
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
    plan: Option<AnyAlgorithm>,
    types: PhantomData<fn(K, A)>,
}

impl Store {
    /// The limit called `name`, which every instance that uses that name shares. In an outage,
    /// each instance enforces it alone.
    pub fn limiter<K, A: Algorithm>(&self, name: &str, algorithm: A) -> Limiter<K, A> {
        self.limiter_with(name, algorithm, OnOutage::default())
    }

    /// A [`limiter`](Self::limiter) that does something else in an outage.
    pub fn limiter_with<K, A: Algorithm>(
        &self,
        name: &str,
        algorithm: A,
        on_outage: OnOutage,
    ) -> Limiter<K, A> {
        Limiter::new(self.clone(), name, algorithm, on_outage)
    }
}

impl<K, A: Algorithm> Limiter<K, A> {
    fn new(store: Store, name: &str, algorithm: A, on_outage: OnOutage) -> Self {
        let limit = Arc::new(Limit::new(store, name, as_stored(algorithm), on_outage));
        Self { limit, plan: None, types: PhantomData }
    }

    /// The limiter with `plan` in place of its own quota, for callers whose plan you have looked up.
    ///
    /// A key that arrives under another plan than before takes its usage along, and no change of
    /// plan refills it. An override still comes before a plan. `None` is the limiter's own quota.
    pub fn under<'a>(&self, plan: impl Into<Option<&'a A>>) -> Self {
        Self { plan: plan.into().copied().map(as_stored), ..self.clone() }
    }

    /// Spends one of `key`'s permits if it has one.
    pub fn check<Q: KeyFor<K> + ?Sized>(
        &self,
        key: &Q,
    ) -> impl Future<Output = Decision> + Send + use<K, A, Q> {
        self.check_n(key, 1)
    }

    /// Spends `cost` of `key`'s permits if it has all of them, and none otherwise. A cost of zero
    /// always passes, and reports the key's standing.
    pub fn check_n<Q: KeyFor<K> + ?Sized>(
        &self,
        key: &Q,
        cost: u64,
    ) -> impl Future<Output = Decision> + Send + use<K, A, Q> {
        let request = self.request(key, cost);
        async move { request.check_refundable().await.0 }
    }

    /// The decision that [`check`](Self::check) would give, without spending or creating the key.
    pub fn peek<Q: KeyFor<K> + ?Sized>(
        &self,
        key: &Q,
    ) -> impl Future<Output = Decision> + Send + use<K, A, Q> {
        self.request(key, 1).peek()
    }

    /// A request for `cost` of `key`'s permits, to peek at, refund or combine with others.
    pub fn request<Q: KeyFor<K> + ?Sized>(&self, key: &Q, cost: u64) -> Request {
        Request::new(Arc::clone(&self.limit), self.id(key), self.plan, cost)
    }

    /// [`Receipt::refund`], by the name that it has in one process.
    pub fn refund(&self, receipt: Receipt) -> impl Future<Output = bool> + Send + use<K, A> {
        receipt.refund()
    }

    /// [`Receipt::settle`], by the name that it has in one process.
    pub fn settle(
        &self,
        receipt: Receipt,
        cost: u64,
    ) -> impl Future<Output = u64> + Send + use<K, A> {
        receipt.settle(cost)
    }

    /// Spends `cost` for something that has already happened, whether or not `key` has it, and
    /// gives the key's standing afterwards.
    pub fn charge<Q: KeyFor<K> + ?Sized>(
        &self,
        key: &Q,
        cost: u64,
    ) -> impl Future<Output = Decision> + Send + use<K, A, Q> {
        let id = self.id(key);
        self.limit.charge((id, self.limit.rules(id, self.plan.as_ref())), cost, true)
    }

    /// `key`'s standing and its override, for whoever looks after callers. Unlike
    /// [`peek`](Self::peek), it leaves the key under the plan that it was last met under.
    ///
    /// # Errors
    ///
    /// If Redis does not answer.
    pub fn inspect<Q: KeyFor<K> + ?Sized>(
        &self,
        key: &Q,
    ) -> impl Future<Output = Result<Inspection, Error>> + Send + use<K, A, Q> {
        let answer = self.amend(self.id(key), Verb::Inspect);
        async move { answer.await?.inspection.ok_or_else(Error::timed_out) }
    }

    /// Lets nothing pass for `key` on any instance until `duration` is over. A longer pause stands.
    ///
    /// # Errors
    ///
    /// If Redis does not confirm it.
    pub fn pause<Q: KeyFor<K> + ?Sized>(
        &self,
        key: &Q,
        duration: Duration,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<K, A, Q> {
        let answer = self.amend(self.id(key), Verb::Pause(duration));
        async move { answer.await.map(drop) }
    }

    /// Forgets `key`'s usage, and voids its receipts. An override stays.
    ///
    /// # Errors
    ///
    /// If Redis does not confirm it. What this instance knew of the key is forgotten even so.
    pub fn reset<Q: KeyFor<K> + ?Sized>(
        &self,
        key: &Q,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<K, A, Q> {
        let id = self.id(key);
        self.limit.fallback.reset(id);
        self.limit.store.0.memory.forget(id);
        let answer = self.amend(id, Verb::Reset);
        async move { answer.await.map(drop) }
    }

    /// Has every instance treat `key` differently, for `duration` or until told otherwise. Usage
    /// carries over into the override and out of it.
    ///
    /// # Errors
    ///
    /// If Redis does not confirm it.
    pub fn set_override<Q: KeyFor<K> + ?Sized>(
        &self,
        key: &Q,
        treatment: Override<A>,
        duration: Option<Duration>,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<K, A, Q> {
        let verb = Verb::SetOverride(Box::new(stored_treatment(treatment)), duration);
        let answer = self.amend(self.id(key), verb);
        async move { answer.await.map(drop) }
    }

    /// Ends `key`'s override now, and says if it had one.
    ///
    /// # Errors
    ///
    /// If Redis does not confirm it.
    pub fn remove_override<Q: KeyFor<K> + ?Sized>(
        &self,
        key: &Q,
    ) -> impl Future<Output = Result<bool, Error>> + Send + use<K, A, Q> {
        let answer = self.amend(self.id(key), Verb::RemoveOverride);
        async move { Ok(answer.await?.returned != 0) }
    }

    /// Changes the quota that this instance applies. A key moves to it when it is next met, as to
    /// a plan.
    pub fn set_quota(&self, algorithm: A) {
        self.limit.set_quota(as_stored(algorithm));
    }

    /// An override that this instance alone applies, such as one from its configuration. Usage is
    /// still shared, and an override from [`set_override`](Self::set_override) comes first.
    pub fn set_local_override<Q: KeyFor<K> + ?Sized>(
        &self,
        key: &Q,
        treatment: Override<A>,
        duration: Option<Duration>,
    ) {
        self.limit.set_local_override(self.id(key), stored_treatment(treatment), duration);
    }

    /// Ends `key`'s local override now, and says if it had one.
    pub fn remove_local_override<Q: KeyFor<K> + ?Sized>(&self, key: &Q) -> bool {
        self.limit.remove_local_override(self.id(key))
    }

    /// Changes the memory budget of the limiter that decides in an outage, if there is one.
    ///
    /// # Errors
    ///
    /// As for [`ratecore::Limiter::set_memory_budget`].
    pub fn set_memory_budget(&self, bytes: usize) -> Result<(), BudgetTooSmall> {
        self.limit.fallback.set_memory_budget(bytes)
    }

    fn id(&self, key: &(impl Key + ?Sized)) -> Id {
        Id::new(&self.limit.name, key)
    }

    fn amend(
        &self,
        id: Id,
        verb: Verb,
    ) -> impl Future<Output = Result<Effect, Error>> + Send + use<K, A> {
        self.limit.submit(id, self.limit.rules(id, self.plan.as_ref()), verb)
    }
}

/// The script keeps every sliding window as lots, and a calendar follows the server's time.
fn as_stored(quota: impl Algorithm) -> AnyAlgorithm {
    quota
        .into()
        .with_lots()
        .anchored(WallAnchor { start: crate::EPOCH.as_nanos() as i64, latest: 0 })
}

fn stored_treatment(treatment: Override<impl Algorithm>) -> Treatment {
    treatment.map(as_stored)
}

impl<K, A> Clone for Limiter<K, A> {
    fn clone(&self) -> Self {
        Self { limit: Arc::clone(&self.limit), plan: self.plan, types: PhantomData }
    }
}

impl<K, A> fmt::Debug for Limiter<K, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter").field("name", &self.limit.name).finish_non_exhaustive()
    }
}

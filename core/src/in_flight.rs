//! A limit on how many permits each key holds at once.

use alloc::borrow::Cow;
use alloc::sync::Arc;
use core::fmt;
use core::marker::PhantomData;
use core::time::Duration;

use ratecore_algorithms::Admission;

use crate::clock::{Time, Timeline, Wall};
use crate::key::PackedKey;
use crate::limiter::KeyTarget;
use crate::request::{Collection, Visit};
use crate::store::PartToRefund;
use crate::sync::{Acquire, Release, fence};
use crate::table::Table;
use crate::{
    Clock, Decision, InFlight, Key, KeyFor, NoRoom, Options, Request, Stats, SystemClock,
    wait_all_async,
};

/// A limit on how many permits each key holds at once, such as its requests under way. A
/// [`Permit`] is given back when it is dropped.
///
/// Keys are kept as a [`Limiter`](crate::Limiter) keeps them, and one that holds a permit is never
/// dropped. Past the memory budget, a new key is refused.
///
/// ```
/// use ratecore::{Denial, InFlight, InFlightLimiter};
///
/// let exports = InFlightLimiter::new(InFlight::new(1)?);
/// let first = exports.acquire("alice");
/// assert!(first.is_ok());
/// assert_eq!(exports.acquire("alice").unwrap_err().denial(), Some(Denial::Busy));
///
/// drop(first);
/// assert!(exports.acquire("alice").is_ok());
/// # Ok::<(), ratecore::ConfigError>(())
/// ```
pub struct InFlightLimiter<K, C = SystemClock> {
    table: Arc<Table<InFlight>>,
    timeline: Timeline<C>,
    keys: PhantomData<fn(K)>,
}

#[cfg(feature = "std")]
impl<K> InFlightLimiter<K> {
    /// A limiter on the system clock, with the default [`Options`].
    pub fn new(limit: InFlight) -> Self {
        Self::with_options(limit, SystemClock::new(), Options::new())
    }
}

impl<K, C: Clock> InFlightLimiter<K, C> {
    /// A limiter with its own memory budget or seed. The clock times waits, and tells which keys
    /// have long been idle.
    pub fn with_options(limit: InFlight, clock: C, options: Options) -> Self {
        let table = Arc::new(Table::new(limit, &options, Wall::new(None)));
        Self { table, timeline: Timeline::start(clock), keys: PhantomData }
    }

    /// Takes one of `key`'s permits.
    ///
    /// # Errors
    ///
    /// The denial, if the key has none left.
    #[inline(always)]
    pub fn acquire<Q: KeyFor<K> + ?Sized>(&self, key: &Q) -> Result<Permit<'_>, Decision> {
        let mut request = self.target(key, 1, None);
        let decision = request.check();
        Permit::take(&self.table, &mut request).ok_or(decision)
    }

    /// A request for `cost` of `key`'s permits, to peek at, wait for or combine with others.
    ///
    /// ```
    /// use ratecore::{Gcra, InFlight, InFlightLimiter, Limiter, check_all};
    ///
    /// let pace = Limiter::new(Gcra::new("10/s".parse()?, 10)?);
    /// let at_once = InFlightLimiter::new(InFlight::new(4)?);
    ///
    /// let mut place = at_once.request("alice", 1);
    /// assert!(check_all((pace.request("alice", 1), &mut place)).decision.is_allowed());
    /// let permit = place.permit();
    /// assert_eq!(at_once.request("alice", 0).peek().remaining(), 3);
    /// # drop(permit);
    /// # Ok::<(), ratecore::ConfigError>(())
    /// ```
    #[inline(always)]
    pub fn request<'a, 'k, Q: KeyFor<K> + ?Sized>(
        &'a self,
        key: &'k Q,
        cost: u64,
    ) -> PermitRequest<'a, 'k, Q, C>
    where
        'a: 'k,
    {
        self.request_under(None, key, cost)
    }

    /// The same with `plan` in place of the limiter's own limit. What the key holds carries over.
    #[inline(always)]
    pub fn request_under<'a, 'k, Q: KeyFor<K> + ?Sized>(
        &'a self,
        plan: impl Into<Option<&'k InFlight>>,
        key: &'k Q,
        cost: u64,
    ) -> PermitRequest<'a, 'k, Q, C>
    where
        'a: 'k,
    {
        PermitRequest { table: &self.table, request: self.target(key, cost, plan.into()) }
    }

    /// Changes the limit. A key that holds more than that gets no permit until it holds fewer.
    ///
    /// # Errors
    ///
    /// If the memory budget has no room. The old limit then stays.
    pub fn set_limit(&self, limit: InFlight) -> Result<(), NoRoom> {
        self.table.store.set_quota(&limit.into(), &|| (&self.timeline).ordered())?;
        self.table.pin(&limit);
        Ok(())
    }

    /// Counts what the limiter holds, as [`Limiter::stats`](crate::Limiter::stats) does.
    pub fn stats(&self) -> Stats {
        self.table.store.stats(self.timeline.now())
    }

    #[inline(always)]
    fn target<'k, Q: Key + ?Sized>(
        &'k self,
        key: &'k Q,
        cost: u64,
        plan: Option<&'k InFlight>,
    ) -> KeyRequest<'k, Q, C> {
        let (table, time) = (&*self.table, &self.timeline);
        Request::new(KeyTarget { table, key, plan, time, voidings: 0 }, cost)
    }
}

impl<K, C> fmt::Debug for InFlightLimiter<K, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InFlightLimiter").finish_non_exhaustive()
    }
}

type KeyRequest<'k, Q, C> = Request<'k, KeyTarget<'k, InFlight, Q, &'k Timeline<C>>>;

/// A request for permits in flight. Pass it to [`check_all`](crate::check_all) by `&mut`: once
/// admitted, it holds the permits until it is dropped or made into a [`Permit`].
#[must_use = "a request does nothing until it is used"]
pub struct PermitRequest<'a, 'k, Q: Key + ?Sized, C: Clock> {
    table: &'a Arc<Table<InFlight>>,
    request: KeyRequest<'k, Q, C>,
}

impl<'a, Q: Key + ?Sized, C: Clock> PermitRequest<'a, '_, Q, C> {
    /// The decision that [`acquire`](Self::acquire) would give.
    pub fn peek(&self) -> Decision {
        self.request.peek()
    }

    /// Takes the permits now.
    ///
    /// # Errors
    ///
    /// The denial, if the key has too few left.
    #[inline]
    pub fn acquire(mut self) -> Result<Permit<'a>, Decision> {
        self.give_back();
        let decision = self.request.check();
        self.permit().ok_or(decision)
    }

    /// Blocks until it has the permits. See [`wait_async`](Self::wait_async).
    ///
    /// # Errors
    ///
    /// As for [`wait_async`](Self::wait_async).
    #[cfg(feature = "std")]
    pub fn wait(mut self, timeout: Option<Duration>) -> Result<Permit<'a>, Decision> {
        let decision = crate::wait_all(&mut self, timeout).decision;
        self.permit().ok_or(decision)
    }

    /// Waits in turn until it has the permits, as [`Request::wait_async`] does.
    ///
    /// # Errors
    ///
    /// The denial, once `timeout` is over, or at once if the cost is above the limit or the queue
    /// is full.
    pub async fn wait_async<F: Future>(
        mut self,
        timeout: Option<Duration>,
        sleep: impl FnMut(Duration) -> F,
    ) -> Result<Permit<'a>, Decision> {
        let decision = wait_all_async(&mut self, timeout, sleep).await.decision;
        self.permit().ok_or(decision)
    }

    /// The permit, if the request has been admitted. It no longer borrows the key.
    #[inline]
    pub fn permit(mut self) -> Option<Permit<'a>> {
        Permit::take(self.table, &mut self.request)
    }

    #[inline]
    fn give_back(&mut self) {
        drop(Permit::take(self.table, &mut self.request));
    }
}

impl<Q: Key + ?Sized, C: Clock> Collection for PermitRequest<'_, '_, Q, C> {
    const HAVE_CLOCKS: bool = true;

    #[inline(always)]
    fn visit<V: Visit>(&mut self, visitor: &mut V, position: &mut usize) {
        if V::STARTS_A_CHECK {
            self.give_back();
        }
        self.request.visit(visitor, position);
    }
}

impl<Q: Key + ?Sized, C: Clock> Drop for PermitRequest<'_, '_, Q, C> {
    #[inline]
    fn drop(&mut self) {
        self.give_back();
    }
}

impl<Q: Key + ?Sized, C: Clock> fmt::Debug for PermitRequest<'_, '_, Q, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PermitRequest").field(&self.request).finish()
    }
}

/// Permits in flight. Dropping it gives them back, and wakes the key's first waiter.
#[must_use = "dropping a permit gives it back at once"]
pub struct Permit<'a> {
    table: Cow<'a, Arc<Table<InFlight>>>,
    key: PackedKey,
    /// `None` if there is nothing to give back.
    held: Option<(Admission, u64)>,
}

impl<'a> Permit<'a> {
    #[inline(always)]
    fn take<Q: Key + ?Sized, C: Clock>(
        table: &'a Arc<Table<InFlight>>,
        request: &mut KeyRequest<'_, Q, C>,
    ) -> Option<Self> {
        let (target, held) = request.take_charge()?;
        // Pairs with the fence in `drop`, since the word itself changes with no ordering.
        fence(Acquire);
        Some(Self { table: Cow::Borrowed(table), key: target.packed(), held })
    }

    /// The same permit without a borrow, for a spawned task or a response's body.
    pub fn into_owned(mut self) -> Permit<'static> {
        Permit { table: Cow::Owned(Arc::clone(&self.table)), key: self.key, held: self.held.take() }
    }
}

impl Drop for Permit<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some((admission, permits)) = &self.held {
            // Publishes the work done under the permit to whoever takes it next.
            fence(Release);
            // Permits in flight do not refill, so the time plays no part.
            self.table.refund(
                &self.key,
                None,
                PartToRefund { admission, permits: *permits, voidings: 0 },
                0,
            );
        }
    }
}

/// Leaves out the key, which may be a secret.
impl fmt::Debug for Permit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").finish_non_exhaustive()
    }
}

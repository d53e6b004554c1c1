//! A limit for each key.

mod account;
mod caller_time;

use alloc::vec::Vec;
use core::fmt;
use core::marker::PhantomData;
use core::time::Duration;

use self::account::KeyAccount;
use crate::clock::{Time, Timeline};
use crate::key::Packed;
use crate::request::Account;
use crate::table::Table;
use crate::update::Ask;
use crate::{
    Algorithm, Clock, ClockedTarget, Decision, Key, NoRoom, Options, Override, Receipt, Request,
    Stats, SystemClock, TimeSource,
};

/// A limit for each key, shared between threads by reference.
///
/// `K` is the owned form of the keys, such as `String` for `&str`, and is inferred from use.
/// Checking a known key takes no lock and allocates nothing, unless the algorithm must turn to the
/// key's history, as a log does. Idle keys are dropped as new ones need the room, and memory stays
/// within [a budget](Options::memory_budget).
///
/// ```
/// use ratecore::{Gcra, Limiter};
///
/// struct Api {
///     logins: Limiter<(String, u64), Gcra>,
/// }
///
/// let api = Api { logins: Limiter::new(Gcra::new("5/min".parse()?, 1)?) };
/// assert!(api.logins.check(&("acme", 7_u64)).is_allowed());
/// assert!(!api.logins.check(&("acme", 7_u64)).is_allowed());
/// assert!(api.logins.check(&("acme", 8_u64)).is_allowed());
/// # Ok::<(), ratecore::ConfigError>(())
/// ```
pub struct Limiter<K, A, C = SystemClock> {
    table: Table<A>,
    timeline: Timeline<C>,
    keys: PhantomData<fn(K)>,
}

#[cfg(feature = "std")]
impl<K, A: Algorithm> Limiter<K, A> {
    /// A limiter on the system clock, with the default [`Options`].
    pub fn new(algorithm: A) -> Self {
        Self::with_clock(algorithm, SystemClock::new())
    }
}

impl<K, A: Algorithm, C: TimeSource> Limiter<K, A, C> {
    /// A limiter on any [`Clock`], or on [`CallerTime`](crate::CallerTime), with the default [`Options`].
    #[cfg(feature = "std")]
    pub fn with_clock(algorithm: A, clock: C) -> Self {
        Self::with_options(algorithm, clock, Options::new())
    }

    /// A limiter with its own memory budget or seed.
    pub fn with_options(algorithm: A, clock: C, options: Options) -> Self {
        let table = Table::new(algorithm, &options);
        Self { table, timeline: Timeline::start(clock), keys: PhantomData }
    }

    /// Counts what the limiter holds. It locks each shard in turn, so poll it, rather than call
    /// it on every request.
    pub fn stats(&self) -> Stats {
        self.table.stats()
    }

    /// Forgets `key`'s usage, and voids its receipts. An override stays.
    pub fn reset<Q: Key<Owned = K> + ?Sized>(&self, key: &Q) {
        // At time zero no override has ended, and one that has will carry over no usage.
        self.account(key, 0).with_entry(|entry| entry.reset());
    }

    #[inline(always)]
    fn account<'a, Q: ?Sized, T>(&'a self, key: &'a Q, time: T) -> KeyAccount<'a, A, Q, T> {
        KeyAccount { table: &self.table, key, time }
    }

    fn pack(&self, key: &(impl Key + ?Sized)) -> Packed {
        Packed::new(key, self.table.digest_key())
    }

    fn redeem(&self, receipt: Receipt, time: impl Time) -> bool {
        receipt.redeem(self.table.issuer).is_some_and(|(payer, charge)| {
            self.table.with_entry(payer.key.words(), time, |entry| entry.refund(charge, time))
                == Some(true)
        })
    }
}

impl<K, A: Algorithm, C: Clock> Limiter<K, A, C> {
    /// Spends one of `key`'s permits if it has one.
    #[inline(always)]
    pub fn check<Q: Key<Owned = K> + ?Sized>(&self, key: &Q) -> Decision {
        self.check_n(key, 1)
    }

    /// Spends `cost` of `key`'s permits if it has all of them, and none otherwise. A cost of zero
    /// always passes, and reports the key's standing.
    #[inline(always)]
    pub fn check_n<Q: Key<Owned = K> + ?Sized>(&self, key: &Q, cost: u64) -> Decision {
        self.account(key, &self.timeline).decide(Ask::check(cost))
    }

    /// The decision that [`check`](Self::check) would give, without spending or creating the key.
    #[inline(always)]
    pub fn peek<Q: Key<Owned = K> + ?Sized>(&self, key: &Q) -> Decision {
        self.request(key, 1).peek()
    }

    /// Checks each key for its cost, in order, and appends the decisions.
    ///
    /// It reads the clock once for every 32, and fetches their slots together, which pays most on
    /// tables that outgrow the processor's caches.
    ///
    /// ```
    /// use ratecore::{Gcra, Limiter};
    ///
    /// let limiter = Limiter::new(Gcra::new("1/min".parse()?, 1)?);
    /// let mut decisions = Vec::new();
    /// limiter.check_batch(["a", "b", "a"].map(|key| (key, 1)), &mut decisions);
    /// assert!(decisions.iter().map(|decision| decision.is_allowed()).eq([true, true, false]));
    /// # Ok::<(), ratecore::ConfigError>(())
    /// ```
    pub fn check_batch<'k, Q: Key<Owned = K> + ?Sized + 'k>(
        &self,
        requests: impl IntoIterator<Item = (&'k Q, u64)>,
        decisions: &mut Vec<Decision>,
    ) {
        self.table.check_batch(requests.into_iter(), &self.timeline, decisions);
    }

    /// A request for `cost` of `key`'s permits, to peek at, refund, wait for or combine with others.
    #[inline(always)]
    pub fn request<'a, Q: Key<Owned = K> + ?Sized>(
        &'a self,
        key: &'a Q,
        cost: u64,
    ) -> Request<'a, impl ClockedTarget<'a> + use<'a, K, A, C, Q>> {
        Request::new(self.account(key, &self.timeline), cost)
    }

    /// Gives back what time has not yet restored of an admission, and says if that was anything.
    ///
    /// It never creates permits. It gives nothing after a reset or a change of quota, while waiters
    /// are queued, or for an overflow decision or another limiter's receipt.
    pub fn refund(&self, receipt: Receipt) -> bool {
        self.redeem(receipt, &self.timeline)
    }

    /// Changes the quota of every key that has no override, a shard at a time while checks go on.
    ///
    /// What a key has used carries over, up to the new limit.
    ///
    /// ```
    /// use ratecore::{Limiter, SlidingLog};
    ///
    /// let limiter = Limiter::new(SlidingLog::new("60/min".parse()?)?);
    /// assert!(limiter.check_n("alice", 60).is_allowed());
    /// limiter.set_quota(SlidingLog::new("70/min".parse()?)?)?;
    /// assert_eq!(limiter.check("alice").remaining(), 9);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the new quota is the first to keep histories, and the budget has no room for them. The
    /// old quota then stays.
    pub fn set_quota(&self, algorithm: A) -> Result<(), NoRoom> {
        self.table.set_quota(algorithm.into(), &self.timeline)
    }

    /// Treats `key` differently from the others, for `duration` or until told otherwise.
    ///
    /// Usage carries over into the override and out of it, as for [`set_quota`](Self::set_quota).
    ///
    /// ```
    /// use core::time::Duration;
    /// use ratecore::{Gcra, Limiter, Override};
    ///
    /// let limiter = Limiter::new(Gcra::new("60/h".parse()?, 60)?);
    /// let launch_day = Override::Quota(Gcra::new("600/h".parse()?, 600)?);
    /// limiter.set_override("acme", launch_day, Some(Duration::from_secs(86_400)))?;
    /// limiter.set_override("abuser", Override::Blocked, None)?;
    ///
    /// assert_eq!(limiter.check("acme").limit(), 600);
    /// assert!(!limiter.check("abuser").is_allowed());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there are 131,072 overrides already, or the budget has no room. Nothing changes then.
    pub fn set_override<Q: Key<Owned = K> + ?Sized>(
        &self,
        key: &Q,
        treatment: Override<A>,
        duration: Option<Duration>,
    ) -> Result<(), NoRoom> {
        self.table.set_override(self.pack(key).words(), treatment, duration, &self.timeline)
    }

    /// Ends `key`'s override now, and says if it had one.
    pub fn remove_override<Q: Key<Owned = K> + ?Sized>(&self, key: &Q) -> bool {
        self.table.remove_override(self.pack(key).words(), &self.timeline)
    }
}

impl<K, A, C> fmt::Debug for Limiter<K, A, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter").finish_non_exhaustive()
    }
}

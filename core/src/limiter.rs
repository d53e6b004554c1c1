//! A limit for each key.

use core::fmt;
use core::marker::PhantomData;
use core::time::Duration;

use crate::clock::{Time, Timeline, nanos};
use crate::key::Visitor;
use crate::table::Table;
use crate::{Algorithm, CallerTime, Clock, Decision, Key, Options, Stats, SystemClock, TimeSource};

/// A limit for each key, shared between threads by reference.
///
/// `K` is the owned form of the keys, such as `String` for `&str`, and is inferred from use.
/// Checking a known key takes no lock and allocates nothing. Idle keys are dropped as new ones
/// need the room, and memory stays within [a budget](Options::memory_budget).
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
    /// A limiter on any [`Clock`], or on [`CallerTime`], with the default [`Options`].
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

    #[inline(always)]
    fn spend(&self, key: &(impl Key + ?Sized), cost: u64, time: impl Time) -> Decision {
        key.pack(self.table.digest_key(), Check { table: &self.table, cost, time })
    }
}

impl<K, A: Algorithm, C: Clock> Limiter<K, A, C> {
    /// Spends one of `key`'s permits if it has one.
    #[inline(always)]
    pub fn check<Q: Key<Owned = K> + ?Sized>(&self, key: &Q) -> Decision {
        self.spend(key, 1, &self.timeline)
    }

    /// Spends `cost` of `key`'s permits if it has all of them, and none otherwise.
    #[inline(always)]
    pub fn check_n<Q: Key<Owned = K> + ?Sized>(&self, key: &Q, cost: u64) -> Decision {
        self.spend(key, cost, &self.timeline)
    }
}

impl<K, A: Algorithm> Limiter<K, A, CallerTime> {
    /// [`check_n`](Self::check_n) at `now` since the limiter's start.
    ///
    /// A time earlier than one already given never gains permits, but may be denied.
    ///
    /// ```
    /// use core::time::Duration;
    /// use ratecore::{CallerTime, Gcra, Limiter};
    ///
    /// let limiter = Limiter::with_clock(Gcra::new("1/min".parse()?, 1)?, CallerTime);
    /// assert!(limiter.check_at("alice", 1, Duration::ZERO).is_allowed());
    ///
    /// let decision = limiter.check_at("alice", 1, Duration::from_secs(45));
    /// assert_eq!(decision.retry_after(), Some(Duration::from_secs(15)));
    /// # Ok::<(), ratecore::ConfigError>(())
    /// ```
    #[inline(always)]
    pub fn check_at<Q: Key<Owned = K> + ?Sized>(
        &self,
        key: &Q,
        cost: u64,
        now: Duration,
    ) -> Decision {
        self.spend(key, cost, nanos(now))
    }
}

impl<K, A: Algorithm, C> fmt::Debug for Limiter<K, A, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter").field("algorithm", self.table.algorithm()).finish_non_exhaustive()
    }
}

struct Check<'a, A, T> {
    table: &'a Table<A>,
    cost: u64,
    time: T,
}

impl<A: Algorithm, T: Time> Visitor for Check<'_, A, T> {
    type Output = Decision;

    #[inline(always)]
    fn visit<const WIDTH: usize>(self, key: [u64; WIDTH]) -> Decision {
        self.table.check(key, self.cost, self.time)
    }
}

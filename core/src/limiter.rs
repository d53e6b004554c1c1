//! A limit for each key.

mod caller_time;
mod plan;
#[cfg(feature = "std")]
mod saving;
mod target;

use alloc::vec::Vec;
use core::fmt;
use core::marker::PhantomData;
use core::time::Duration;

pub use self::plan::UnderPlan;
pub(crate) use self::target::KeyTarget;
use crate::clock::{Time, Timeline};
use crate::key::PackedKey;
use crate::store::{Hashed, Now, PartToRefund, Store};
use crate::table::Table;
use crate::{
    Algorithm, BudgetTooSmall, Clock, ClockedTarget, Decision, Inspection, Key, KeyFor, NoRoom,
    Options, Override, Receipt, Request, Stats, SystemClock, TimeSource,
};

/// A limit for each key, shared between threads by reference.
///
/// `K` is the owned form of the keys, such as `String` for `&str`, and is inferred from use.
/// Checking a known key takes no lock and allocates nothing, unless a log grows. Idle keys are
/// dropped as checks go on, and memory stays within [a budget](Options::memory_budget).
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
    /// For the table that takes this one's place when usage is restored.
    #[cfg_attr(not(feature = "std"), expect(dead_code))]
    seed: [u8; 32],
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
        let timeline = Timeline::start(clock);
        let table = Table::new(algorithm, &options, timeline.wall());
        Self { table, timeline, seed: options.seed, keys: PhantomData }
    }

    /// Counts what the limiter holds. It reads every key, a shard at a time, so poll it, rather
    /// than call it on every request.
    pub fn stats(&self) -> Stats {
        self.table.store.stats(self.timeline.now())
    }

    /// Changes the [memory budget](Options::memory_budget) while checks go on.
    ///
    /// No live key is forgotten. If they need more than a lower budget, new keys overflow until
    /// enough of the others are idle.
    ///
    /// # Errors
    ///
    /// If `bytes` is under 32 KiB.
    pub fn set_memory_budget(&self, bytes: usize) -> Result<(), BudgetTooSmall> {
        self.table.store.set_budget(Options::with_seed([0; 32]).memory_budget(bytes)?.budget);
        Ok(())
    }

    /// Forgets `key`'s usage, and voids its receipts. An override or a pause stays.
    pub fn reset<Q: KeyFor<K> + ?Sized>(&self, key: &Q) {
        self.with_key(key, 0, |store, key, _| store.reset(key));
    }

    /// The limiter with `plan` in place of its own quota, for callers whose plan you have looked up.
    ///
    /// A key that arrives under another plan than before takes its usage along, and no change of
    /// plan refills it. An override still comes before a plan. `None` is the limiter's own quota.
    ///
    /// ```
    /// use ratecore::{FixedWindow, Limiter};
    ///
    /// let limiter = Limiter::new(FixedWindow::new("100/day".parse()?)?);
    /// let pro = FixedWindow::new("10_000/day".parse()?)?;
    /// assert!(limiter.check_n("acme", 100).is_allowed());
    /// assert_eq!(limiter.under(&pro).check("acme").remaining(), 9_899);
    /// # Ok::<(), ratecore::ConfigError>(())
    /// ```
    #[inline(always)]
    pub fn under<'a>(&'a self, plan: impl Into<Option<&'a A>>) -> UnderPlan<'a, K, A, C> {
        UnderPlan { limiter: self, plan: plan.into() }
    }

    fn with_key<R>(
        &self,
        key: &(impl Key + ?Sized),
        time: impl Time,
        verb: impl FnOnce(&Store, Hashed<'_>, Now<'_>) -> R,
    ) -> R {
        let store = &self.table.store;
        verb(store, store.hashed(PackedKey::new(key, store.digest_key()).words()), &|| {
            time.ordered()
        })
    }

    fn set_quota_by(&self, algorithm: A, time: impl Time) -> Result<(), NoRoom> {
        self.table
            .store
            .set_quota(&self.table.store.wall.anchored(algorithm), &|| time.ordered())?;
        self.table.pin(&algorithm);
        Ok(())
    }

    fn set_override_by(
        &self,
        key: &(impl Key + ?Sized),
        treatment: Override<A>,
        duration: Option<Duration>,
        time: impl Time,
    ) -> Result<(), NoRoom> {
        let any = treatment.map(|quota| self.table.store.wall.anchored(quota));
        self.with_key(key, time, |store, key, now| store.set_override(key, any, duration, now))?;
        if let Override::Quota(quota) = &treatment {
            self.table.pin(quota);
        }
        Ok(())
    }

    #[inline]
    fn settle_by(&self, receipt: &Receipt, cost: u64, time: impl Time) -> u64 {
        let (table, payer) = (&self.table, &receipt.payer);
        let Some(payer) = payer.key.as_ref().filter(|_| payer.limiter == table.id) else {
            return 0;
        };
        let (plan, extra) =
            (table.store.anchored(payer.plan.as_ref()), cost.saturating_sub(receipt.cost));
        let plan = plan.as_ref();
        if extra != 0 && table.try_spend(&payer.key, plan, extra, time).is_none() {
            let key = table.store.hashed(payer.key.words());
            let _ = table.store.charge(key, (plan, false), extra, &|| time.ordered());
        }
        match &receipt.admission {
            Some(admission) if cost < receipt.cost => {
                let (permits, voidings) = (receipt.cost - cost, payer.voidings);
                table.refund(&payer.key, plan, PartToRefund { admission, permits, voidings }, time)
            }
            _ => 0,
        }
    }
}

impl<K, A: Algorithm, C: Clock> Limiter<K, A, C> {
    /// Spends one of `key`'s permits if it has one.
    #[inline(always)]
    pub fn check<Q: KeyFor<K> + ?Sized>(&self, key: &Q) -> Decision {
        self.check_n(key, 1)
    }

    /// Spends `cost` of `key`'s permits if it has all of them, and none otherwise. A cost of zero
    /// always passes, and reports the key's standing.
    #[inline(always)]
    pub fn check_n<Q: KeyFor<K> + ?Sized>(&self, key: &Q, cost: u64) -> Decision {
        self.under(None).check_n(key, cost)
    }

    /// The decision that [`check`](Self::check) would give, without spending or creating the key.
    #[inline(always)]
    pub fn peek<Q: KeyFor<K> + ?Sized>(&self, key: &Q) -> Decision {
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
    pub fn check_batch<'k, Q: KeyFor<K> + ?Sized + 'k>(
        &self,
        requests: impl IntoIterator<Item = (&'k Q, u64)>,
        decisions: &mut Vec<Decision>,
    ) {
        self.under(None).check_batch(requests, decisions);
    }

    /// A request for `cost` of `key`'s permits, to peek at, refund, wait for or combine with others.
    #[inline(always)]
    pub fn request<'a, Q: KeyFor<K> + ?Sized>(
        &'a self,
        key: &'a Q,
        cost: u64,
    ) -> Request<'a, impl ClockedTarget<'a> + use<'a, K, A, C, Q>> {
        self.under(None).request(key, cost)
    }

    /// Returns an admission's permits, except any that have already refilled, and says if there
    /// were any. It is [`settle`](Self::settle) for a cost of zero.
    #[inline]
    pub fn refund(&self, receipt: Receipt) -> bool {
        self.settle(receipt, 0) != 0
    }

    /// Corrects an admission to its real `cost`, and says how many permits came back.
    ///
    /// What the cost is over the estimate is [charged](Self::charge). What it is under is returned,
    /// unless it has already refilled, or the key has since been reset or moved to another quota.
    /// Another limiter's receipt does nothing.
    ///
    /// ```
    /// use ratecore::{FixedWindow, Limiter};
    ///
    /// let tokens = Limiter::new(FixedWindow::new("6000/day".parse()?)?);
    /// let (_, receipt) = tokens.request("acme", 1_000).check_refundable();
    /// assert_eq!(tokens.settle(receipt.ok_or("denied")?, 900), 100);
    /// assert_eq!(tokens.check_n("acme", 0).remaining(), 5_100);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn settle(&self, receipt: Receipt, cost: u64) -> u64 {
        self.settle_by(&receipt, cost, &self.timeline)
    }

    /// Spends `cost` for something that has already happened, whether or not `key` has it, and
    /// gives the key's standing afterwards.
    ///
    /// A bucket repays the debt before it admits again. A window stays full until those permits
    /// age out.
    pub fn charge<Q: KeyFor<K> + ?Sized>(&self, key: &Q, cost: u64) -> Decision {
        self.under(None).charge(key, cost)
    }

    /// Changes the quota of every key that has no override or plan, a shard at a time while checks
    /// go on.
    ///
    /// What a key has used carries over, up to the new limit. Going back to an earlier quota never
    /// leaves a key with more than if that had stayed.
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
    /// If the budget has no room for the wider slots that the new quota needs. The old quota then
    /// stays.
    pub fn set_quota(&self, algorithm: A) -> Result<(), NoRoom> {
        self.set_quota_by(algorithm, &self.timeline)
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
    /// If the budget has no room. Nothing changes then.
    pub fn set_override<Q: KeyFor<K> + ?Sized>(
        &self,
        key: &Q,
        treatment: Override<A>,
        duration: Option<Duration>,
    ) -> Result<(), NoRoom> {
        self.set_override_by(key, treatment, duration, &self.timeline)
    }

    /// Ends `key`'s override now, and says if it had one.
    pub fn remove_override<Q: KeyFor<K> + ?Sized>(&self, key: &Q) -> bool {
        self.with_key(key, &self.timeline, |store, key, now| store.remove_override(key, now))
    }

    /// `key`'s standing and its override, for whoever looks after callers. Unlike
    /// [`peek`](Self::peek), it leaves the key under the plan that it was last met under.
    pub fn inspect<Q: KeyFor<K> + ?Sized>(&self, key: &Q) -> Inspection {
        self.with_key(key, &self.timeline, |store, key, now| store.inspect(key, now))
            .unwrap_or_else(|| self.check_n(key, 0).into())
    }

    /// Lets nothing pass for `key`, waiters included, until `duration` is over, as when a server
    /// has answered with `Retry-After`. A longer pause stands, and so does the key's override.
    ///
    /// # Errors
    ///
    /// If the budget has no room.
    pub fn pause<Q: KeyFor<K> + ?Sized>(&self, key: &Q, duration: Duration) -> Result<(), NoRoom> {
        self.with_key(key, &self.timeline, |store, key, now| store.pause(key, duration, now))
    }

    /// Gives back now the memory that idle keys hold. Checks do the same by themselves, a
    /// little at a time.
    pub fn shrink(&self) {
        self.table.store.shrink((&self.timeline).ordered());
    }
}

impl<K, A, C> fmt::Debug for Limiter<K, A, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter").finish_non_exhaustive()
    }
}

//! The limiters under test, behind one interface.

use std::sync::Arc;
use std::time::Duration;

use ratecore::{
    Algorithm, AnyAlgorithm, CallerTime, ConfigError, Decision, Key, Limiter, ManualClock, NoRoom,
    Options, Outcome, Override, Receipt, Request, Target, UnderPlan, UnkeyedLimiter, check_all,
};

use crate::algorithm::{build, build_as};
use crate::reference::{Quota, Time};

/// Scenarios follow the keys below this. Crowds use the rest.
pub(crate) const KEYS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub(crate) key: usize,
    pub(crate) cost: u64,
    pub(crate) at: Time,
}

/// `None` if the limiter's type cannot hold the quota.
pub(crate) type Change = Option<Result<(), NoRoom>>;

/// Calls that are passed together have the same time. The defaults are for an unkeyed limiter.
pub(crate) trait Subject {
    fn check(&self, call: Call) -> Decision;

    fn peek(&self, call: Call) -> Decision;

    fn check_refundable(&self, call: Call) -> (Decision, Option<Receipt>);

    fn check_all(&self, calls: &[Call]) -> (Outcome, Vec<Option<Receipt>>);

    fn charge(&self, call: Call) -> Decision;

    fn settle(&self, key: usize, receipt: Receipt, cost: u64, at: Time) -> u64;

    fn reset(&self, key: usize);

    fn pause(&self, key: usize, lasts: Time, at: Time) -> Result<(), NoRoom>;

    fn set_quota(&self, quota: Quota, at: Time) -> Change;

    fn set_override(
        &self,
        key: usize,
        to: Override<Quota>,
        lasts: Option<Time>,
        at: Time,
    ) -> Change;

    fn remove_override(&self, key: usize, at: Time) -> bool;

    fn check_batch(&self, calls: &[Call]) -> Vec<Decision> {
        calls.iter().map(|&call| self.check(call)).collect()
    }

    /// Sends `plan` with the calls from now on, and says whether it can.
    fn set_plan(&mut self, plan: Option<Quota>) -> bool {
        plan.is_none()
    }

    /// The keys in the table, if there is one.
    fn keys(&self) -> Option<usize> {
        None
    }
}

/// A limiter that is told the time.
pub(crate) struct Keyed<K, A> {
    limiter: Limiter<K, A, CallerTime>,
    name: fn(usize) -> K,
    plan: Option<A>,
}

impl<K: Key<Owned = K>, A: Algorithm> Keyed<K, A> {
    pub(crate) fn new(algorithm: A, options: Options, name: fn(usize) -> K) -> Self {
        Self { limiter: Limiter::with_options(algorithm, CallerTime, options), name, plan: None }
    }

    fn names(&self, calls: &[Call]) -> Vec<K> {
        calls.iter().map(|call| (self.name)(call.key)).collect()
    }

    fn planned(&self) -> UnderPlan<'_, K, A, CallerTime> {
        self.limiter.under(self.plan.as_ref())
    }
}

impl<K: Key<Owned = K>, A: Algorithm> Subject for Keyed<K, A> {
    fn check(&self, Call { key, cost, at }: Call) -> Decision {
        self.planned().check_n_at(&(self.name)(key), cost, duration(at))
    }

    fn peek(&self, Call { key, cost, at }: Call) -> Decision {
        self.planned().request_at(&(self.name)(key), cost, duration(at)).peek()
    }

    fn check_refundable(&self, Call { key, cost, at }: Call) -> (Decision, Option<Receipt>) {
        self.planned().request_at(&(self.name)(key), cost, duration(at)).check_refundable()
    }

    fn check_all(&self, calls: &[Call]) -> (Outcome, Vec<Option<Receipt>>) {
        let names = self.names(calls);
        let named = names.iter().zip(calls);
        together(
            named.map(|(key, call)| self.planned().request_at(key, call.cost, duration(call.at))),
        )
    }

    fn charge(&self, Call { key, cost, at }: Call) -> Decision {
        self.planned().charge_at(&(self.name)(key), cost, duration(at))
    }

    fn settle(&self, _key: usize, receipt: Receipt, cost: u64, at: Time) -> u64 {
        self.limiter.settle_at(receipt, cost, duration(at))
    }

    fn pause(&self, key: usize, lasts: Time, at: Time) -> Result<(), NoRoom> {
        self.limiter.pause_at(&(self.name)(key), duration(lasts), duration(at))
    }

    fn set_plan(&mut self, plan: Option<Quota>) -> bool {
        replace_plan(&mut self.plan, plan)
    }

    fn reset(&self, key: usize) {
        self.limiter.reset(&(self.name)(key));
    }

    fn check_batch(&self, calls: &[Call]) -> Vec<Decision> {
        let (names, mut decisions) = (self.names(calls), Vec::new());
        let requests = names.iter().zip(calls.iter().map(|call| call.cost));
        let at = calls.first().map_or(0, |call| call.at);
        self.planned().check_batch_at(requests, &mut decisions, duration(at));
        decisions
    }

    fn set_quota(&self, quota: Quota, at: Time) -> Change {
        Some(self.limiter.set_quota_at(build_as(quota)?, duration(at)))
    }

    fn set_override(
        &self,
        key: usize,
        to: Override<Quota>,
        lasts: Option<Time>,
        at: Time,
    ) -> Change {
        let (key, lasts) = ((self.name)(key), lasts.map(duration));
        Some(self.limiter.set_override_at(&key, treatment(to)?, lasts, duration(at)))
    }

    fn remove_override(&self, key: usize, at: Time) -> bool {
        self.limiter.remove_override_at(&(self.name)(key), duration(at))
    }

    fn keys(&self) -> Option<usize> {
        Some(self.limiter.stats().keys)
    }
}

/// A limiter that reads a clock, and so confirms its narrow denials.
struct Clocked {
    limiter: Limiter<usize, AnyAlgorithm, Arc<ManualClock>>,
    clock: Arc<ManualClock>,
    plan: Option<AnyAlgorithm>,
}

impl Clocked {
    fn at(&self, at: Time) -> &Limiter<usize, AnyAlgorithm, Arc<ManualClock>> {
        self.clock.set(duration(at));
        &self.limiter
    }

    fn planned(&self, at: Time) -> UnderPlan<'_, usize, AnyAlgorithm, Arc<ManualClock>> {
        self.at(at).under(self.plan.as_ref())
    }
}

impl Subject for Clocked {
    fn check(&self, Call { key, cost, at }: Call) -> Decision {
        self.planned(at).check_n(&key, cost)
    }

    fn peek(&self, Call { key, cost, at }: Call) -> Decision {
        self.planned(at).request(&key, cost).peek()
    }

    fn check_refundable(&self, Call { key, cost, at }: Call) -> (Decision, Option<Receipt>) {
        self.planned(at).request(&key, cost).check_refundable()
    }

    fn check_all(&self, calls: &[Call]) -> (Outcome, Vec<Option<Receipt>>) {
        together(calls.iter().map(|call| self.planned(call.at).request(&call.key, call.cost)))
    }

    fn charge(&self, Call { key, cost, at }: Call) -> Decision {
        self.planned(at).charge(&key, cost)
    }

    fn settle(&self, _key: usize, receipt: Receipt, cost: u64, at: Time) -> u64 {
        self.at(at).settle(receipt, cost)
    }

    fn pause(&self, key: usize, lasts: Time, at: Time) -> Result<(), NoRoom> {
        self.at(at).pause(&key, duration(lasts))
    }

    fn set_plan(&mut self, plan: Option<Quota>) -> bool {
        replace_plan(&mut self.plan, plan)
    }

    fn reset(&self, key: usize) {
        self.limiter.reset(&key);
    }

    fn check_batch(&self, calls: &[Call]) -> Vec<Decision> {
        let mut decisions = Vec::new();
        let requests = calls.iter().map(|call| (&call.key, call.cost));
        self.planned(calls.first().map_or(0, |call| call.at)).check_batch(requests, &mut decisions);
        decisions
    }

    fn set_quota(&self, quota: Quota, at: Time) -> Change {
        Some(self.at(at).set_quota(build_as(quota)?))
    }

    fn set_override(
        &self,
        key: usize,
        to: Override<Quota>,
        lasts: Option<Time>,
        at: Time,
    ) -> Change {
        Some(self.at(at).set_override(&key, treatment(to)?, lasts.map(duration)))
    }

    fn remove_override(&self, key: usize, at: Time) -> bool {
        self.at(at).remove_override(&key)
    }

    fn keys(&self) -> Option<usize> {
        Some(self.limiter.stats().keys)
    }
}

impl<A: Algorithm> Subject for [UnkeyedLimiter<A, CallerTime>; KEYS] {
    fn check(&self, Call { key, cost, at }: Call) -> Decision {
        self[key].check_n_at(cost, duration(at))
    }

    fn peek(&self, Call { key, cost, at }: Call) -> Decision {
        self[key].request_at(cost, duration(at)).peek()
    }

    fn check_refundable(&self, Call { key, cost, at }: Call) -> (Decision, Option<Receipt>) {
        self[key].request_at(cost, duration(at)).check_refundable()
    }

    fn check_all(&self, calls: &[Call]) -> (Outcome, Vec<Option<Receipt>>) {
        together(calls.iter().map(|call| self[call.key].request_at(call.cost, duration(call.at))))
    }

    fn charge(&self, Call { key, cost, at }: Call) -> Decision {
        self[key].charge_at(cost, duration(at))
    }

    fn settle(&self, key: usize, receipt: Receipt, cost: u64, at: Time) -> u64 {
        self[key].settle_at(receipt, cost, duration(at))
    }

    fn pause(&self, key: usize, lasts: Time, at: Time) -> Result<(), NoRoom> {
        self[key].pause_at(duration(lasts), duration(at));
        Ok(())
    }

    fn set_quota(&self, quota: Quota, at: Time) -> Change {
        let quota = build_as(quota)?;
        for limiter in self {
            limiter.set_quota_at(quota, duration(at));
        }
        Some(Ok(()))
    }

    fn set_override(
        &self,
        key: usize,
        to: Override<Quota>,
        lasts: Option<Time>,
        at: Time,
    ) -> Change {
        self[key].set_override_at(treatment(to)?, lasts.map(duration), duration(at));
        Some(Ok(()))
    }

    fn remove_override(&self, key: usize, at: Time) -> bool {
        self[key].remove_override_at(duration(at))
    }

    fn reset(&self, key: usize) {
        self[key].reset();
    }
}

/// Limiters that should all enforce one quota.
pub(crate) struct Subjects {
    pub(crate) keyed: Box<dyn Subject>,
    pub(crate) keyed_any: Box<dyn Subject>,
    pub(crate) unkeyed: Box<dyn Subject>,
}

impl Subjects {
    pub(crate) fn new(quota: Quota, options: Options) -> Result<Self, ConfigError> {
        Ok(build(quota)?.subjects(options))
    }

    /// Limiters whose type can hold any other quota too.
    pub(crate) fn erased(quota: Quota, options: Options) -> Result<Self, ConfigError> {
        Ok(Self::of(build(quota)?.erased(), options))
    }

    pub(crate) fn of(algorithm: impl Algorithm, options: Options) -> Self {
        let clock = Arc::new(ManualClock::new());
        let clocked = Limiter::with_options(algorithm.into(), Arc::clone(&clock), options.clone());
        Self {
            keyed: Box::new(Keyed::new(algorithm, options, |key| key as u64)),
            keyed_any: Box::new(Clocked { limiter: clocked, clock, plan: None }),
            unkeyed: Box::new(
                [(); KEYS].map(|()| UnkeyedLimiter::with_clock(algorithm, CallerTime)),
            ),
        }
    }

    pub(crate) fn all(self) -> [Box<dyn Subject>; 3] {
        [self.keyed, self.keyed_any, self.unkeyed]
    }
}

fn together<'a>(
    requests: impl Iterator<Item = Request<'a, impl Target<'a>>>,
) -> (Outcome, Vec<Option<Receipt>>) {
    let mut requests: Vec<_> = requests.collect();
    (check_all(requests.as_mut_slice()), requests.into_iter().map(Request::receipt).collect())
}

fn replace_plan<A: Algorithm>(held: &mut Option<A>, plan: Option<Quota>) -> bool {
    let built = plan.and_then(build_as);
    let can_hold = built.is_some() == plan.is_some();
    if can_hold {
        *held = built;
    }
    can_hold
}

fn treatment<A: Algorithm>(treatment: Override<Quota>) -> Option<Override<A>> {
    Some(match treatment {
        Override::Quota(quota) => Override::Quota(build_as(quota)?),
        Override::Unlimited => Override::Unlimited,
        Override::Blocked => Override::Blocked,
    })
}

fn duration(time: Time) -> Duration {
    Duration::from_nanos(time.try_into().unwrap())
}

//! The limiters under test, behind one interface.

use std::sync::Arc;
use std::time::Duration;

use ratecore::{
    Algorithm, AnyAlgorithm, CallerTime, ConfigError, Decision, Key, Limiter, ManualClock, NoRoom,
    Options, Outcome, Override, Receipt, Request, Target, UnkeyedLimiter, check_all,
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

/// `None` if the limiter has no such verb, or its type cannot hold the quota.
pub(crate) type Change = Option<Result<(), NoRoom>>;

/// Calls that are passed together have the same time. The defaults are for an unkeyed limiter.
pub(crate) trait Subject {
    fn check(&self, call: Call) -> Decision;

    fn peek(&self, call: Call) -> Decision;

    fn check_refundable(&self, call: Call) -> (Decision, Option<Receipt>);

    fn check_all(&self, calls: &[Call]) -> (Outcome, Vec<Option<Receipt>>);

    fn refund(&self, key: usize, receipt: Receipt, at: Time) -> bool;

    fn reset(&self, key: usize);

    fn check_batch(&self, calls: &[Call]) -> Vec<Decision> {
        calls.iter().map(|&call| self.check(call)).collect()
    }

    fn set_quota(&self, _quota: Quota, _at: Time) -> Change {
        None
    }

    fn set_override(
        &self,
        _key: usize,
        _to: Override<Quota>,
        _lasts: Option<Time>,
        _at: Time,
    ) -> Change {
        None
    }

    fn remove_override(&self, _key: usize, _at: Time) -> bool {
        false
    }

    /// The keys in the table, if there is one.
    fn keys(&self) -> Option<usize> {
        None
    }
}

/// A limiter that is told the time.
pub(crate) struct Keyed<K, A> {
    pub(crate) limiter: Limiter<K, A, CallerTime>,
    pub(crate) name: fn(usize) -> K,
}

impl<K: Key<Owned = K>, A: Algorithm> Keyed<K, A> {
    fn names(&self, calls: &[Call]) -> Vec<K> {
        calls.iter().map(|call| (self.name)(call.key)).collect()
    }
}

impl<K: Key<Owned = K>, A: Algorithm> Subject for Keyed<K, A> {
    fn check(&self, Call { key, cost, at }: Call) -> Decision {
        self.limiter.check_n_at(&(self.name)(key), cost, duration(at))
    }

    fn peek(&self, Call { key, cost, at }: Call) -> Decision {
        self.limiter.request_at(&(self.name)(key), cost, duration(at)).peek()
    }

    fn check_refundable(&self, Call { key, cost, at }: Call) -> (Decision, Option<Receipt>) {
        self.limiter.request_at(&(self.name)(key), cost, duration(at)).check_refundable()
    }

    fn check_all(&self, calls: &[Call]) -> (Outcome, Vec<Option<Receipt>>) {
        let names = self.names(calls);
        let named = names.iter().zip(calls);
        together(
            named.map(|(key, call)| self.limiter.request_at(key, call.cost, duration(call.at))),
        )
    }

    fn refund(&self, _key: usize, receipt: Receipt, at: Time) -> bool {
        self.limiter.refund_at(receipt, duration(at))
    }

    fn reset(&self, key: usize) {
        self.limiter.reset(&(self.name)(key));
    }

    fn check_batch(&self, calls: &[Call]) -> Vec<Decision> {
        let (names, mut decisions) = (self.names(calls), Vec::new());
        let requests = names.iter().zip(calls.iter().map(|call| call.cost));
        let at = calls.first().map_or(0, |call| call.at);
        self.limiter.check_batch_at(requests, &mut decisions, duration(at));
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
}

impl Clocked {
    fn at(&self, at: Time) -> &Limiter<usize, AnyAlgorithm, Arc<ManualClock>> {
        self.clock.set(duration(at));
        &self.limiter
    }
}

impl Subject for Clocked {
    fn check(&self, Call { key, cost, at }: Call) -> Decision {
        self.at(at).check_n(&key, cost)
    }

    fn peek(&self, Call { key, cost, at }: Call) -> Decision {
        self.at(at).request(&key, cost).peek()
    }

    fn check_refundable(&self, Call { key, cost, at }: Call) -> (Decision, Option<Receipt>) {
        self.at(at).request(&key, cost).check_refundable()
    }

    fn check_all(&self, calls: &[Call]) -> (Outcome, Vec<Option<Receipt>>) {
        together(calls.iter().map(|call| self.at(call.at).request(&call.key, call.cost)))
    }

    fn refund(&self, _key: usize, receipt: Receipt, at: Time) -> bool {
        self.at(at).refund(receipt)
    }

    fn reset(&self, key: usize) {
        self.limiter.reset(&key);
    }

    fn check_batch(&self, calls: &[Call]) -> Vec<Decision> {
        let mut decisions = Vec::new();
        let requests = calls.iter().map(|call| (&call.key, call.cost));
        self.at(calls.first().map_or(0, |call| call.at)).check_batch(requests, &mut decisions);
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

    fn refund(&self, key: usize, receipt: Receipt, at: Time) -> bool {
        self[key].refund_at(receipt, duration(at))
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

    pub(crate) fn of(algorithm: impl Algorithm, options: Options) -> Self {
        let clock = Arc::new(ManualClock::new());
        let clocked = Limiter::with_options(algorithm.into(), Arc::clone(&clock), options.clone());
        let limiter = Limiter::with_options(algorithm, CallerTime, options);
        Self {
            keyed: Box::new(Keyed { limiter, name: |key| key as u64 }),
            keyed_any: Box::new(Clocked { limiter: clocked, clock }),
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

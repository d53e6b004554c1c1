//! One limit, keyed or unkeyed, on an executor's clock.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ratecore::{
    Algorithm, AnyAlgorithm, Decision, Limiter, ManualClock, Outcome, Override, Receipt,
    UnkeyedLimiter, check_all, wait_all_async,
};

use crate::common::{every_algorithm, seeded};
use crate::executor::{Executor, Task};

pub(crate) const ALICE: &u64 = &1;
pub(crate) const BOB: &u64 = &2;

#[derive(Clone)]
pub(crate) enum Kind {
    Keyed(Rc<Limiter<u64, AnyAlgorithm, Arc<ManualClock>>>),
    Unkeyed(Rc<UnkeyedLimiter<AnyAlgorithm, Arc<ManualClock>>>),
}

/// Calls a limiter's method, with the key if it takes one.
macro_rules! verb {
    ($kind:expr, $method:ident($($argument:expr),*) $($rest:tt)*) => {
        match &$kind {
            Kind::Keyed(limiter) => limiter.$method(ALICE, $($argument),*) $($rest)*,
            Kind::Unkeyed(limiter) => limiter.$method($($argument),*) $($rest)*,
        }
    };
}

/// A request of either kind, as two of which one is `None`.
macro_rules! request {
    ($kind:expr, $cost:expr) => {
        match &$kind {
            Kind::Keyed(limiter) => (Some(limiter.request(ALICE, $cost)), None),
            Kind::Unkeyed(limiter) => (None, Some(limiter.request($cost))),
        }
    };
}

pub(crate) struct Subject {
    pub(crate) executor: Rc<Executor>,
    pub(crate) algorithm: AnyAlgorithm,
    pub(crate) kind: Kind,
}

/// Each algorithm keyed and unkeyed. Each is printed, so a failure's output ends with its own.
pub(crate) fn both_kinds(
    algorithms: impl IntoIterator<Item = impl Into<AnyAlgorithm>>,
) -> impl Iterator<Item = Subject> {
    algorithms.into_iter().map(Into::into).flat_map(|algorithm| {
        [true, false].into_iter().map(move |is_keyed| {
            println!("keyed: {is_keyed}, {algorithm:?}");
            Subject::new(&Rc::default(), algorithm, is_keyed)
        })
    })
}

pub(crate) fn each(rate: &str) -> impl Iterator<Item = Subject> {
    both_kinds(every_algorithm(rate))
}

/// Every subject, with its whole limit just spent.
pub(crate) fn each_spent(rate: &str) -> impl Iterator<Item = Subject> {
    each(rate).map(Subject::spent)
}

impl Subject {
    pub(crate) fn new(executor: &Rc<Executor>, algorithm: AnyAlgorithm, is_keyed: bool) -> Self {
        let clock = Arc::clone(&executor.clock);
        let kind = match is_keyed {
            true => Kind::Keyed(Rc::new(Limiter::with_options(algorithm, clock, seeded()))),
            false => Kind::Unkeyed(Rc::new(UnkeyedLimiter::with_clock(algorithm, clock))),
        };
        Self { executor: Rc::clone(executor), algorithm, kind }
    }

    /// Another limit of the same kind, on the same executor.
    pub(crate) fn beside(&self, algorithm: impl Into<AnyAlgorithm>) -> Self {
        Self::new(&self.executor, algorithm.into(), matches!(self.kind, Kind::Keyed(_)))
    }

    pub(crate) fn spent(self) -> Self {
        assert!(self.check(self.algorithm.limit()).is_allowed());
        self
    }

    /// The same algorithm as this one at `from`, but at the rate `to`.
    pub(crate) fn at_rate(&self, from: &str, to: &str) -> AnyAlgorithm {
        let index = every_algorithm(from).iter().position(|it| *it == self.algorithm);
        every_algorithm(to)[index.unwrap()]
    }

    pub(crate) fn wait(&self, cost: u64, timeout: Option<Duration>) -> Task<Decision> {
        self.executor.spawn(self.waiting(cost, timeout))
    }

    pub(crate) fn waiting(
        &self,
        cost: u64,
        timeout: Option<Duration>,
    ) -> impl Future<Output = Decision> + use<> {
        let (kind, sleep) = (self.kind.clone(), self.executor.sleep());
        async move { verb!(kind, request(cost).wait_async(timeout, sleep).await) }
    }

    /// That many waiters for one permit each, without a timeout.
    pub(crate) fn queue(&self, count: usize) -> Vec<Task<Decision>> {
        (0..count).map(|_| self.wait(1, None)).collect()
    }

    pub(crate) fn instalments(&self, cost: u64, timeout: Option<Duration>) -> Task<Decision> {
        let (kind, sleep) = (self.kind.clone(), self.executor.sleep());
        self.executor.spawn(async move {
            verb!(kind, request(cost).wait_in_instalments_async(timeout, sleep).await)
        })
    }

    /// Waits for each of `limits` and its cost together.
    pub(crate) fn wait_all(limits: &[(&Self, u64)], timeout: Option<Duration>) -> Task<Decision> {
        let executor = &limits[0].0.executor;
        let limits = Vec::from_iter(limits.iter().map(|(it, cost)| (it.kind.clone(), *cost)));
        let sleep = executor.sleep();
        executor.spawn(async move {
            let requests = Vec::from_iter(limits.iter().map(|(kind, cost)| request!(*kind, *cost)));
            wait_all_async(requests, timeout, sleep).await.decision
        })
    }

    pub(crate) fn check_with(&self, other: &Self) -> Outcome {
        check_all((request!(self.kind, 1), request!(other.kind, 1)))
    }

    pub(crate) fn check(&self, cost: u64) -> Decision {
        verb!(self.kind, check_n(cost))
    }

    pub(crate) fn peek(&self, cost: u64) -> Decision {
        verb!(self.kind, request(cost).peek())
    }

    pub(crate) fn left(&self) -> u64 {
        self.check(0).remaining()
    }

    pub(crate) fn spend(&self, cost: u64) -> Option<Receipt> {
        verb!(self.kind, request(cost).check_refundable().1)
    }

    pub(crate) fn charge(&self, cost: u64) {
        let _ = verb!(self.kind, charge(cost));
    }

    pub(crate) fn reset(&self) {
        verb!(self.kind, reset());
    }

    pub(crate) fn remove_override(&self) {
        verb!(self.kind, remove_override());
    }

    pub(crate) fn refund(&self, receipt: Receipt) {
        match &self.kind {
            Kind::Keyed(limiter) => limiter.refund(receipt),
            Kind::Unkeyed(limiter) => limiter.refund(receipt),
        };
    }

    pub(crate) fn pause(&self, duration: Duration) {
        match &self.kind {
            Kind::Keyed(limiter) => limiter.pause(ALICE, duration).unwrap(),
            Kind::Unkeyed(limiter) => limiter.pause(duration),
        }
    }

    pub(crate) fn set_quota(&self, quota: AnyAlgorithm) {
        match &self.kind {
            Kind::Keyed(limiter) => limiter.set_quota(quota).unwrap(),
            Kind::Unkeyed(limiter) => limiter.set_quota(quota),
        }
    }

    pub(crate) fn set_override(&self, with: Override<AnyAlgorithm>, duration: Option<Duration>) {
        match &self.kind {
            Kind::Keyed(limiter) => limiter.set_override(ALICE, with, duration).unwrap(),
            Kind::Unkeyed(limiter) => limiter.set_override(with, duration),
        }
    }
}

/// When each of `tasks` was admitted, which all must have been.
#[track_caller]
pub(crate) fn admissions(tasks: &[Task<Decision>]) -> Vec<Duration> {
    let times = Vec::from_iter(tasks.iter().filter_map(Task::admitted_at));
    assert_eq!(times.len(), tasks.len(), "not all were admitted");
    times
}

/// When a caller that never idles would pass with each of `costs`, on a limit that starts spent.
pub(crate) fn ideal_times(algorithm: AnyAlgorithm, costs: &[u64]) -> Vec<Duration> {
    let alone = Subject::new(&Rc::default(), algorithm, false).spent();
    let pass = |&cost: &u64| {
        alone.executor.clock.advance(alone.peek(cost).wait().unwrap());
        assert!(alone.check(cost).is_allowed());
        alone.executor.now()
    };
    costs.iter().map(pass).collect()
}

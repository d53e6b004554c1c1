//! Everything besides a plain check: peeks, refunds, plans, several limits, changes and batches.

mod batches;
#[path = "../common/mod.rs"]
mod common;
mod detours;
mod footprint;
mod in_flight;
mod one_key;
mod overrides;
mod peek_and_reset;
mod plans;
mod quota_changes;
mod refunds;
mod settling;
mod several;
mod threads;

use std::sync::Arc;
use std::time::Duration;

use common::{every_algorithm, rate, seeded};
use ratecore::{AnyAlgorithm, FixedWindow, Limiter, ManualClock, Options, Override, Receipt};

const ALICE: &u64 = &1;
const BOB: &u64 = &2;
/// Keys from here on belong to nobody in particular.
const STRANGERS: u64 = 1 << 32;

const KIB: usize = 1024;

type Keyed = Limiter<u64, AnyAlgorithm, Arc<ManualClock>>;

fn keyed(algorithm: impl Into<AnyAlgorithm>) -> (Keyed, Arc<ManualClock>) {
    keyed_with(algorithm, seeded())
}

fn keyed_within(budget: usize, algorithm: impl Into<AnyAlgorithm>) -> (Keyed, Arc<ManualClock>) {
    keyed_with(algorithm, seeded().memory_budget(budget).unwrap())
}

fn keyed_with(algorithm: impl Into<AnyAlgorithm>, options: Options) -> (Keyed, Arc<ManualClock>) {
    let clock = Arc::new(ManualClock::new());
    (Limiter::with_options(algorithm.into(), Arc::clone(&clock), options), clock)
}

fn fixed(text: &str) -> FixedWindow {
    FixedWindow::new(rate(text)).unwrap()
}

fn quota(algorithm: impl Into<AnyAlgorithm>) -> Override<AnyAlgorithm> {
    Override::Quota(algorithm.into())
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Every algorithm. Each is printed, so a failed test's output ends with the one at fault.
fn each(text: &str) -> impl Iterator<Item = AnyAlgorithm> {
    every_algorithm(text).into_iter().inspect(|algorithm| println!("{algorithm:?}"))
}

/// Every algorithm at the first rate, with every algorithm at the second.
fn each_pair(from: &str, to: &str) -> impl Iterator<Item = (AnyAlgorithm, AnyAlgorithm)> {
    let to = every_algorithm(to);
    let pairs = every_algorithm(from).into_iter().flat_map(move |from| to.map(|to| (from, to)));
    pairs.inspect(|pair| println!("{pair:?}"))
}

/// Requests, in the terms that the tests assert in.
trait Spending {
    /// Spends permits that `key` must have.
    fn spend(&self, key: &u64, cost: u64) -> Receipt;

    fn left(&self, key: &u64) -> u64;

    /// Checks new keys until there is no room for more, and returns one that found none.
    fn flood(&self) -> u64;
}

impl Spending for Keyed {
    #[track_caller]
    fn spend(&self, key: &u64, cost: u64) -> Receipt {
        let (decision, receipt) = self.request(key, cost).check_refundable();
        assert!(decision.is_allowed(), "{decision:?}");
        receipt.unwrap()
    }

    fn left(&self, key: &u64) -> u64 {
        self.check_n(key, 0).remaining()
    }

    fn flood(&self) -> u64 {
        let keys = STRANGERS..STRANGERS + 20_000;
        keys.filter(|key| self.check(key).is_overflow()).max().unwrap()
    }
}

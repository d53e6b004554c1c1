//! A failed allocation counts as the budget being reached, whichever allocation it is.

#![expect(unsafe_code, reason = "`GlobalAlloc` is an unsafe trait")]

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ops::Range;
use std::ptr;

use common::witness::Witness;
use common::{ByBytes, Name, SECOND, SHARD_KEYS, every_algorithm, refill_time, seeded};
use ratecore::{AnyAlgorithm, CallerTime, UnkeyedLimiter};

#[global_allocator]
static ALLOCATOR: Faulty = Faulty;

thread_local! {
    static ACTIVE: Cell<Option<Outage>> = const { Cell::new(None) };
}

/// Numbers the allocations made under it, and fails some.
#[derive(Clone, Debug)]
struct Outage {
    failing: Range<usize>,
    requests: usize,
    held_bytes: isize,
}

impl Outage {
    fn new(failing: Range<usize>) -> Self {
        Self { failing, requests: 0, held_bytes: 0 }
    }

    fn none() -> Self {
        Self::new(usize::MAX..usize::MAX)
    }

    /// Only `call` is affected, so assertions can still allocate.
    fn during<T>(&mut self, call: impl FnOnce() -> T) -> T {
        ACTIVE.set(Some(self.clone()));
        let result = call();
        *self = ACTIVE.take().unwrap();
        result
    }

    fn grant(&mut self, bytes: usize) -> bool {
        let is_granted = !self.failing.contains(&self.requests);
        self.requests += 1;
        if is_granted {
            self.held_bytes += bytes.cast_signed();
        }
        is_granted
    }

    fn has_struck(&self) -> bool {
        self.requests > self.failing.start
    }
}

fn with_active<T>(update: impl FnOnce(&mut Outage) -> T) -> Option<T> {
    let mut outage = ACTIVE.take();
    let result = outage.as_mut().map(update);
    ACTIVE.set(outage);
    result
}

struct Faulty;

// SAFETY: a call either fails with null or goes to `System` unchanged. `ACTIVE` has a constant
// initialiser and no destructor, so using it neither allocates nor panics.
unsafe impl GlobalAlloc for Faulty {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if with_active(|outage| outage.grant(layout.size())) == Some(false) {
            return ptr::null_mut();
        }
        // SAFETY: the caller upholds the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        with_active(|outage| outage.held_bytes -= layout.size().cast_signed());
        // SAFETY: the caller upholds the same contract, and `block` came from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Runs `scenario` with each of its allocations failing in turn: alone, and with all that follow.
fn fail_each_allocation(scenario: impl Fn(AnyAlgorithm, &mut Outage)) {
    for algorithm in every_algorithm("20/min") {
        let mut healthy = Outage::none();
        scenario(algorithm, &mut healthy);
        for first in 0..healthy.requests {
            for end in [first + 1, usize::MAX] {
                let mut outage = Outage::new(first..end);
                scenario(algorithm, &mut outage);
                assert!(outage.has_struck(), "{outage:?}, {algorithm:?}");
            }
        }
    }
}

#[test]
fn a_keyed_limiter_keeps_to_the_quota_and_recovers() {
    const SECONDS: u32 = 30;
    // Enough of one length to split shards and deepen their directory twice.
    const CROWD: u32 = 3 * SHARD_KEYS as u32;

    fail_each_allocation(|algorithm, outage| {
        let mut building = Outage::none();
        let limiter = building.during(|| ByBytes::with_options(algorithm, CallerTime, seeded()));
        let crowd = |ids: Range<u32>| ids.map(|id| Witness::new(algorithm, Name { len: 7, id }));
        let check = |outage: &mut Outage, witness: &mut Witness, cost, at| {
            let decision = outage.during(|| witness.name.check_n_at(&limiter, cost, at));
            witness.judge(decision, cost, at);
            assert!(witness.is_exact() || outage.has_struck());
        };

        let mut regulars = [7, 119].map(|len| Witness::new(algorithm, Name { len, id: u32::MAX }));
        let mut arrivals = crowd(0..CROWD);
        for at in (0..SECONDS).map(|second| second * SECOND) {
            regulars.iter_mut().for_each(|regular| check(outage, regular, 1, at));
            for mut arrival in arrivals.by_ref().take(CROWD.div_ceil(SECONDS) as usize) {
                [15, 15].into_iter().for_each(|cost| check(outage, &mut arrival, cost, at));
            }
        }

        let mut recovery = Outage::none();
        let later = SECONDS * SECOND + refill_time(algorithm);
        for mut newcomer in crowd(CROWD..2 * CROWD) {
            check(&mut recovery, &mut newcomer, 1, later);
            assert!(newcomer.is_exact(), "{:?}, {outage:?}, {algorithm:?}", newcomer.name);
        }

        // The pool's lists are charged at the most that they take. A block that was charged and
        // never allocated would be 12 KiB.
        let charged = limiter.stats().bytes.cast_signed();
        let held = building.held_bytes + outage.held_bytes + recovery.held_bytes;
        let most = held + held / 64 + 4_096;
        assert!((held..most).contains(&charged), "{charged} for {held}, {outage:?}, {algorithm:?}");
    });
}

#[test]
fn an_unkeyed_limiter_keeps_to_the_quota() {
    fail_each_allocation(|algorithm, outage| {
        let limiter = UnkeyedLimiter::with_clock(algorithm, CallerTime);
        let mut witness = Witness::new(algorithm, Name::of_any_length(0));
        for at in (0..200).map(|second| second * SECOND) {
            witness.judge(outage.during(|| limiter.check_at(at)), 1, at);
            assert!(witness.is_exact() || outage.has_struck());
        }
    });
}

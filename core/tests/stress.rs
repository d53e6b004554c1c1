//! More threads than cores, on the real clock, so that checks are preempted at any point.

mod common;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use common::{Name, count_allowed, every_algorithm, race, refill_time, seeded};
use ratecore::{
    Algorithm, Clock, Decision, Limiter, ManualClock, Nanos, SystemClock, UnkeyedLimiter,
};

fn threads() -> usize {
    2 * thread::available_parallelism().map_or(0, usize::from).max(4)
}

#[test]
fn one_quota_is_shared_exactly() {
    const LIMIT: u64 = 20_000;
    // The first permit returns after more than four hours.
    for algorithm in every_algorithm(&format!("{LIMIT}/3650days")) {
        let (keyed, unkeyed) = (Limiter::new(algorithm), UnkeyedLimiter::new(algorithm));
        let drain = |check: &(dyn Fn() -> Decision + Sync)| {
            race(threads(), |_| count_allowed((0..LIMIT / 4).map(|_| check())))
        };
        assert_eq!(drain(&|| keyed.check("alice")), LIMIT, "{algorithm:?}");
        assert_eq!(drain(&|| unkeyed.check()), LIMIT, "{algorithm:?}");
    }
}

/// The real clock plus a lead, which lets keys go idle without a wait.
struct Hurried {
    real: SystemClock,
    lead: ManualClock,
}

impl Clock for Hurried {
    fn now(&self) -> Nanos {
        self.real.now() + self.lead.now()
    }

    fn now_ordered(&self) -> Nanos {
        self.real.now_ordered() + self.lead.now()
    }
}

#[test]
fn every_key_gets_exactly_its_quota_while_the_table_grows_and_sweeps() {
    const LIMIT: u64 = 3;
    for algorithm in every_algorithm(&format!("{LIMIT}/day")) {
        let clock = Hurried { real: SystemClock::new(), lead: ManualClock::new() };
        let limiter = Limiter::with_options(algorithm, &clock, seeded());
        // Each wave is larger than the last. Half of the last one returns, and half is swept.
        let waves = [0..2_000, 1_000..5_000, 3_000..9_000, 6_000..14_000, 10_000..20_000];
        for wave in waves {
            let keys: Vec<_> =
                wave.map(|id| (Name::of_any_length(id), AtomicU64::new(0))).collect();
            let spend = |(name, admitted): &(Name, AtomicU64)| {
                let decision = name.with_bytes(|key| limiter.check(key));
                admitted.fetch_add(decision.is_allowed().into(), Relaxed);
                u64::from(decision.is_overflow())
            };
            let overflowed = race(threads(), |thread| match thread % 2 {
                0 => keys.iter().map(spend).sum(),
                _ => keys.iter().rev().map(spend).sum(),
            });

            assert_eq!(overflowed, 0, "{algorithm:?}");
            for (name, admitted) in keys {
                assert_eq!(admitted.into_inner(), LIMIT, "{name:?}, {algorithm:?}");
            }
            clock.lead.advance(2 * refill_time(algorithm));
        }
        let stats = limiter.stats();
        assert!(stats.keys < 20_000, "nothing was swept: {stats:?}, {algorithm:?}");
    }
}

thread_local! {
    static LAST_READING: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// The real clock, which tells each thread when its last decision was made.
struct Observed(SystemClock);

fn observe(reading: Nanos) -> Nanos {
    LAST_READING.set(Duration::from_nanos(reading));
    reading
}

impl Clock for Observed {
    fn now(&self) -> Nanos {
        observe(self.0.now())
    }

    fn now_ordered(&self) -> Nanos {
        observe(self.0.now_ordered())
    }
}

/// Races requests for the whole limit. Each admission then holds it until a known instant, so the
/// decisions can be checked exactly, however the threads were scheduled.
fn assert_takes_turns(algorithm: impl Algorithm, take_all: impl Fn() -> Decision + Sync) {
    const TURNS: u64 = 100;
    let (turns, record) = (AtomicU64::new(0), Mutex::new((Vec::new(), BTreeSet::new())));
    race(threads(), |_| {
        let (mut held, mut retry_times) = (Vec::new(), BTreeSet::new());
        while turns.load(Relaxed) < TURNS {
            let (decision, now) = (take_all(), LAST_READING.get());
            if let Some(wait) = decision.retry_after() {
                retry_times.insert(now + wait);
            } else {
                held.push(now..now + decision.reset_after());
                turns.fetch_add(1, Relaxed);
            }
        }
        // Only now, since a lock in the loop would order the threads and hide their races.
        let mut record = record.lock().unwrap();
        record.0.append(&mut held);
        record.1.append(&mut retry_times);
        0
    });

    let (mut held, mut retry_times) = record.into_inner().unwrap();
    held.sort_by_key(|turn| turn.start);
    for (first, second) in held.iter().zip(held.iter().skip(1)) {
        assert!(first.end <= second.start, "{first:?} overlaps {second:?}, {algorithm:?}");
    }
    for turn in held {
        retry_times.remove(&turn.end);
    }
    assert_eq!(retry_times, BTreeSet::new(), "no admission explains these waits, {algorithm:?}");
}

#[test]
fn each_refill_is_spent_once_and_explains_every_denial() {
    let clock = Observed(SystemClock::new());
    for algorithm in every_algorithm("4/ms") {
        let keyed = Limiter::with_clock(algorithm, &clock);
        assert_takes_turns(algorithm, || keyed.check_n("alice", algorithm.limit()));
        let unkeyed = UnkeyedLimiter::with_clock(algorithm, &clock);
        assert_takes_turns(algorithm, || unkeyed.check_n(algorithm.limit()));
    }
}

//! Memory is small, counted truthfully, bounded, and reused without being asked.

mod cases;
#[path = "../common/mod.rs"]
mod common;
mod flood;
mod giving_back;
mod histories;
mod known_keys;
mod pressure;
mod recovery;

use std::net::IpAddr;

use allocation_counter::measure;
use common::{
    ByBytes, HOUR, KEY_LENGTHS, MINUTE, Name, SECOND, count_allowed, every_algorithm, gcra, seeded,
};
use ratecore::{CallerTime, Gcra, Limiter, ManualClock, UnkeyedLimiter};

const KIB: usize = 1024;

type ByName<'a> = Limiter<String, Gcra, &'a ManualClock>;
type ById<'a> = Limiter<u64, Gcra, &'a ManualClock>;

/// What `build` returns, and the heap that it holds.
fn with_heap<T>(build: impl FnOnce() -> T) -> (T, usize) {
    let mut built = None;
    let heap = measure(|| built = Some(build())).bytes_current;
    (built.unwrap(), heap.try_into().unwrap())
}

/// Distinct keys, from a few bytes to too long to be stored whole.
fn names(count: usize) -> Vec<String> {
    (0..count).map(|id| format!("{id:x>width$}", width = id % 200)).collect()
}

fn check_all(limiter: &ByName, names: &[String]) -> u64 {
    count_allowed(names.iter().map(|name| limiter.check(name.as_str())))
}

#[test]
fn three_keys_take_at_most_8_kib() {
    let one_width = KEY_LENGTHS.map(|len| [len; 3]);
    for algorithm in ["100/min", "50_000/day"].into_iter().flat_map(every_algorithm) {
        for lengths in one_width.into_iter().chain([[7, 15, 23], [7, 39, 120], [55, 79, 119]]) {
            let (_, heap) = with_heap(|| {
                let limiter = Box::new(ByBytes::with_options(algorithm, CallerTime, seeded()));
                for second in 0..30 {
                    for (id, len) in (0..).zip(lengths) {
                        assert!(
                            Name { len, id }.check_n_at(&limiter, 1, second * SECOND).is_allowed()
                        );
                    }
                }
                limiter
            });
            assert!(heap <= 8 * KIB, "{heap} bytes for {lengths:?}, {algorithm:?}");
        }
    }
}

#[test]
fn an_empty_limiter_takes_under_4_kib() {
    let (limiter, heap) = with_heap(|| Limiter::<String, _>::new(gcra("1/s", 1)));
    assert!(heap + size_of_val(&limiter) < 4 * KIB, "{heap} bytes on the heap");
    assert_eq!(limiter.stats().keys, 0);
}

#[test]
fn stats_cover_the_real_heap() {
    let clock = ManualClock::new();
    for count in [0, 1, 500, 5_000, 100_000] {
        let names = names(count);
        let (limiter, heap) = with_heap(|| {
            let limiter = ByName::with_options(gcra("1/hour", 1), &clock, seeded());
            check_all(&limiter, &names);
            limiter
        });
        let stats = limiter.stats();
        assert_eq!(stats.keys, count);
        assert!((heap..=heap + heap / 10 + 4 * KIB).contains(&stats.bytes), "{stats:?}, {heap}");
    }
}

#[test]
fn dropping_a_limiter_frees_everything() {
    let (clock, names) = (ManualClock::new(), names(20_000));
    let (allowed, heap) =
        with_heap(|| check_all(&ByName::with_options(gcra("1/s", 1), &clock, seeded()), &names));
    assert_eq!((allowed, heap), (20_000, 0));
}

#[test]
fn checking_a_known_key_allocates_nothing() {
    let quota = gcra("1/hour", 2);
    let (names, address) = (names(2_000), IpAddr::from([192, 0, 2, 1]));
    let by_name = Limiter::new(quota);
    let by_id = Limiter::new(quota);
    let by_address = Limiter::new(quota);
    let by_pair = Limiter::new(quota);
    let unkeyed = UnkeyedLimiter::new(quota);
    let check_every_key = || {
        let others = [
            by_id.check(&7_u64),
            by_address.check(&address),
            by_pair.check(&("alice", "/login")),
            unkeyed.check(),
        ];
        count_allowed(names.iter().map(|name| by_name.check(name.as_str())).chain(others))
    };
    assert_eq!(check_every_key(), 2_004);

    let allocations = measure(|| assert_eq!([check_every_key(), check_every_key()], [2_004, 0]));
    assert_eq!(allocations.count_total, 0);
}

#[test]
fn idle_keys_make_room_by_themselves() {
    let clock = ManualClock::new();
    let limiter = ById::with_options(gcra("1/min", 1), &clock, seeded());
    let visit = |wave: u64| {
        let keys = wave * 10_000..(wave + 1) * 10_000;
        assert_eq!(count_allowed(keys.map(|key| limiter.check(&key))), 10_000);
        clock.advance(2 * MINUTE);
        limiter.stats()
    };

    let first = visit(0);
    for wave in 1..50 {
        let stats = visit(wave);
        assert!(stats.keys <= 3 * first.keys, "wave {wave}: {stats:?}");
        assert!(stats.bytes <= 2 * first.bytes, "wave {wave}: {stats:?}, from {first:?}");
    }
}

#[test]
fn a_flood_neither_resets_a_key_nor_exceeds_the_budget() {
    let (clock, flood) = (ManualClock::new(), names(50_000));
    for budget in [32 * KIB, 100 * KIB, 1024 * KIB] {
        let options = seeded().memory_budget(budget).unwrap();
        let heap = measure(|| {
            let limiter = ByName::with_options(gcra("5/hour", 5), &clock, options);
            assert!(limiter.check_n("spent", 5).is_allowed());
            assert!(limiter.check("modest").is_allowed());

            check_all(&limiter, &flood);

            let spent = limiter.check("spent");
            assert_eq!((spent.retry_after(), spent.is_overflow()), (Some(12 * MINUTE), false));
            assert_eq!(count_allowed((0..5).map(|_| limiter.check("modest"))), 4);
            let stats = limiter.stats();
            assert!(stats.bytes <= budget && stats.overflow_decisions > 0, "{stats:?}");
        });
        assert!(heap.bytes_max <= budget as u64, "{heap:?} in a budget of {budget}");
    }
}

#[test]
fn keys_past_the_budget_are_counted_and_never_get_more_than_the_quota() {
    let clock = ManualClock::new();
    let options = seeded().memory_budget(32 * KIB).unwrap();
    let limiter = ById::with_options(gcra("2/hour", 2), &clock, options);

    let mut overflowed = 0;
    for key in 0..10_000_u64 {
        let decisions = [(); 3].map(|()| limiter.check(&key));
        let flagged = decisions.iter().filter(|decision| decision.is_overflow()).count() as u64;
        let allowed = count_allowed(decisions);
        assert!(allowed == 2 || (allowed < 2 && flagged > 0), "key {key}: {decisions:?}");
        overflowed += flagged;
    }
    assert!(overflowed > 20_000, "{overflowed}");
    assert_eq!(limiter.stats().overflow_decisions, overflowed);
}

#[test]
fn newcomers_get_their_own_state_again_once_a_flood_is_idle() {
    let clock = ManualClock::new();
    let options = seeded().memory_budget(32 * KIB).unwrap();
    let limiter = ById::with_options(gcra("1/min", 1), &clock, options);
    assert!(count_allowed((0..10_000_u64).map(|key| limiter.check(&key))) < 10_000);
    let during_flood = limiter.stats().overflow_decisions;

    clock.advance(HOUR);
    assert_eq!(count_allowed((10_000..10_200_u64).map(|key| limiter.check(&key))), 200);
    assert_eq!(limiter.stats().overflow_decisions, during_flood);
}

#[test]
fn a_budget_that_is_too_small_is_refused() {
    let error = seeded().memory_budget(1_000).unwrap_err().to_string();
    assert!(error.contains("1000"), "{error}");
}

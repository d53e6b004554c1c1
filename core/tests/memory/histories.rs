//! What the windows and the log keep beside the word.

use std::ops::Range;
use std::time::Duration;

use allocation_counter::measure;
use ratecore::{Algorithm, AnyAlgorithm, CallerTime, Limiter, Options, SlidingLog, UnkeyedLimiter};

use crate::common::{
    HOUR, MINUTE, NANOSECOND, SECOND, START, count_allowed, gcra, log, seeded, window,
};
use crate::{KIB, with_heap};

type AnyLimiter = Limiter<u64, AnyAlgorithm, CallerTime>;

/// Summarised in the word, too wide for that, and a log.
fn history_algorithms() -> [AnyAlgorithm; 3] {
    [
        window("1000/min", 60).into(),
        window("1_000_000_000_000/min", 128).into(),
        log("1000/min").into(),
    ]
}

/// Checks each key once a second, and counts what passes.
fn trickle(limiter: &AnyLimiter, keys: Range<u64>, start: Duration, seconds: u32) -> u64 {
    let check_all = |at| keys.clone().map(move |key| limiter.check_at(&key, at));
    count_allowed((0..seconds).flat_map(|second| check_all(start + second * SECOND)))
}

/// A limiter after a trickle, and the heap that it holds.
fn used(
    algorithm: impl Into<AnyAlgorithm>,
    options: Options,
    keys: u64,
    seconds: u32,
) -> (AnyLimiter, usize) {
    with_heap(|| {
        let limiter = AnyLimiter::with_options(algorithm.into(), CallerTime, options);
        trickle(&limiter, 0..keys, START, seconds);
        limiter
    })
}

#[test]
fn a_narrow_window_costs_no_more_than_gcra() {
    let (_, by_window) = used(window("5/min", 4), seeded(), 20_000, 5);
    let (_, by_gcra) = used(gcra("5/min", 5), seeded(), 20_000, 5);
    assert!(by_window <= by_gcra, "{by_window} bytes against {by_gcra}");
}

#[test]
fn a_log_grows_with_use_and_not_with_its_limit() {
    let heap = |limit, calls| used(log(&format!("{limit}/hour")), seeded(), 100, calls).1;
    for calls in [1, 10, 100] {
        // A higher limit only makes an entry a few bits wider.
        let (low, high) = (heap(1_000, calls), heap(SlidingLog::MAX_LIMIT, calls));
        assert!((low..=low + low / 6).contains(&high), "{low} and {high} bytes for {calls} calls");
    }
}

/// From 42 bits for the time alone, to the most that an entry takes.
#[test]
fn a_log_takes_at_most_8_bytes_for_each_further_entry() {
    const CALLS: u32 = 3_000;
    for quota in ["3000/hour", "3000/day", "65535/day"] {
        let limiter = AnyLimiter::with_options(log(quota).into(), CallerTime, seeded());
        // The pool grows in steps, and is full just before each. These are the entries and the
        // bytes at those moments.
        let (mut full_at, mut heap) = (Vec::new(), 0);
        for turn in 0..200 * CALLS {
            let (key, at) = (u64::from(turn / CALLS), turn * Duration::from_millis(1));
            let added = measure(|| assert!(limiter.check_at(&key, at).is_allowed())).bytes_current;
            full_at.extend((added > 100 * KIB as i64).then_some((i64::from(turn), heap)));
            heap += added;
        }
        let (first, last) = (full_at[0], full_at[full_at.len() - 1]);
        let each = (last.1 - first.1) as f64 / (last.0 - first.0) as f64;
        println!("{each:.2} bytes for each entry of {quota}");
        assert!((5.0..=8.0).contains(&each), "{each} bytes, {quota}");
    }
}

#[test]
fn a_log_shrinks_as_its_entries_expire() {
    let (limiter, _) = used(log("10_000/hour"), seeded(), 100, 3_600);
    let full = limiter.stats().needed_bytes;
    for quarters_left in [3, 2, 1, 0] {
        let at = 2 * HOUR - quarters_left * HOUR / 4;
        assert_eq!(trickle(&limiter, 0..100, at, 1), 100);
        let (stats, expected) = (limiter.stats(), full * quarters_left as usize / 4);
        assert_eq!(stats.live_keys, 100);
        assert!(stats.needed_bytes.abs_diff(expected) < full / 16, "{stats:?}, from {full}");
    }
}

/// Only a key that arrives in a nearly full shard is later reseated, so this follows every key.
#[test]
fn histories_follow_their_keys_as_the_table_grows() {
    for algorithm in history_algorithms() {
        let limiter = AnyLimiter::with_options(algorithm, CallerTime, seeded());
        let second_cost = |key: u64| 1 + key % 900;
        for key in 0..20_000 {
            let spends = [(1, START), (second_cost(key), MINUTE / 2)];
            assert_eq!(
                count_allowed(spends.map(|(cost, at)| limiter.check_n_at(&key, cost, at))),
                2
            );
        }
        for key in 0..20_000 {
            let remaining = limiter.check_n_at(&key, 0, MINUTE).remaining();
            assert_eq!(remaining, algorithm.limit() - second_cost(key), "key {key}");
        }
    }
}

#[test]
fn a_steady_key_stops_growing() {
    for algorithm in history_algorithms() {
        let (limiter, _) = used(algorithm, seeded(), 1, 60);
        let allocations = measure(|| assert_eq!(trickle(&limiter, 0..1, MINUTE, 3_600), 3_600));
        assert_eq!(allocations.count_total, 0, "{algorithm:?}");
    }
}

#[test]
fn stats_cover_the_real_heap() {
    for algorithm in history_algorithms() {
        for (keys, seconds) in [(0, 0), (1, 1), (1, 200), (5_000, 1), (5_000, 20)] {
            let (limiter, heap) = used(algorithm, seeded(), keys, seconds);
            let stats = limiter.stats();
            assert!(
                (heap..=heap + heap / 10 + 4 * KIB).contains(&stats.bytes),
                "{stats:?}, {heap}"
            );
        }
    }
}

#[test]
fn dropping_a_limiter_frees_its_histories() {
    for algorithm in history_algorithms() {
        assert_eq!(with_heap(|| drop(used(algorithm, seeded(), 2_000, 10))).1, 0);
    }
}

#[test]
fn histories_stay_within_the_budget() {
    for algorithm in history_algorithms() {
        for budget in [32 * KIB, 100 * KIB, 1024 * KIB] {
            let options = seeded().memory_budget(budget).unwrap();
            let heap = measure(|| {
                let stats = used(algorithm, options, 6_000, 40).0.stats();
                assert!(stats.bytes <= budget && stats.overflow_decisions > 0, "{stats:?}");
            });
            assert!(heap.bytes_max <= budget as u64, "{heap:?} in a budget of {budget}");
        }
    }
}

#[test]
fn idle_keys_give_their_histories_to_busy_ones() {
    for algorithm in history_algorithms() {
        // There is room for the histories of one wave, but not of two.
        let (limiter, _) = used(algorithm, seeded().memory_budget(200 * KIB).unwrap(), 0, 0);
        for wave in 0..10 {
            let keys = u64::from(wave) * 100..u64::from(wave + 1) * 100;
            assert_eq!(trickle(&limiter, keys, wave * HOUR, 50), 5_000);
            assert_eq!(limiter.stats().overflow_decisions, 0, "wave {wave}, {algorithm:?}");
        }
    }
}

#[test]
fn a_known_key_allocates_nothing_as_its_window_opens_segments() {
    let rates = ["1000/min", "65_535/min", "1_000_000_000_000/min"];
    for (text, segments) in rates.into_iter().flat_map(|it| [(it, 10), (it, 60), (it, 128)]) {
        let algorithm = window(text, segments);
        let limiter = Limiter::with_options(algorithm, CallerTime, seeded());
        let check = |at| limiter.check_at("alice", at);
        assert!(check(START).is_allowed());
        let times = (1..=400).map(|segment| (MINUTE / segments + NANOSECOND) * segment);
        let allocations = measure(|| assert_eq!(count_allowed(times.map(check)), 400));
        assert_eq!(allocations.count_total, 0, "{algorithm:?}");
    }
}

#[test]
fn a_wide_window_allocates_nothing_within_a_segment() {
    for algorithm in [window("1000/min", 10), window("1_000_000/min", 128)] {
        let keyed = Limiter::with_options(algorithm, CallerTime, seeded());
        let unkeyed = UnkeyedLimiter::with_clock(algorithm, CallerTime);
        let check = |cost, at| [keyed.check_n_at("alice", cost, at), unkeyed.check_n_at(cost, at)];
        for start in [START, MINUTE / 2, MINUTE] {
            assert_eq!(count_allowed(check(1, start)), 2);
            let times = (0..400).map(|ms| start + Duration::from_millis(ms));
            let allocations = measure(|| {
                assert_eq!(count_allowed(times.flat_map(|at| check(1, at))), 800);
                assert_eq!(count_allowed(check(algorithm.limit(), start)), 0);
            });
            assert_eq!(allocations.count_total, 0, "{algorithm:?}");
        }
    }
}

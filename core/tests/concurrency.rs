//! Threads that race are admitted exactly as often as the quota says.

mod common;

use std::sync::Barrier;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use common::{
    KEY_LENGTHS, MINUTE, Name, SECOND, SHARD_KEYS, count_allowed, every_algorithm, gcra, log, race,
    seeded, window,
};
use ratecore::{Algorithm, AnyAlgorithm, Limiter, ManualClock, Override, UnkeyedLimiter};

const MILLION: u64 = 1_000_000;

#[test]
fn twenty_threads_on_one_key_share_its_quota() {
    for algorithm in every_algorithm("500/hour") {
        let limiter = Limiter::with_options(algorithm, ManualClock::new(), seeded());
        let allowed = race(20, |_| count_allowed((0..50).map(|_| limiter.check("alice"))));
        assert_eq!(allowed, 500, "{algorithm:?}");
    }
}

#[test]
fn twenty_threads_share_an_unkeyed_quota() {
    for algorithm in every_algorithm("500/hour") {
        let limiter = UnkeyedLimiter::with_clock(algorithm, ManualClock::new());
        let allowed = race(20, |_| count_allowed((0..50).map(|_| limiter.check())));
        assert_eq!(allowed, 500, "{algorithm:?}");
    }
}

/// One thread turns the counters while the others go on spending from the word.
#[test]
fn a_wide_window_loses_no_permit_while_its_segments_turn() {
    for _ in 0..20 {
        let (clock, algorithm) = (ManualClock::new(), window("50_000/day", 128));
        let keyed = Limiter::with_options(algorithm, &clock, seeded());
        let unkeyed = UnkeyedLimiter::with_clock(algorithm, &clock);
        let allowed = race(3, |_| {
            count_allowed((0..20_000).flat_map(|_| {
                clock.advance(SECOND);
                [keyed.check("alice"), unkeyed.check()]
            }))
        });
        assert_eq!(allowed, 2 * 50_000);
    }
}

#[test]
fn threads_slower_than_the_rate_are_never_denied() {
    let quota = gcra("1_000_000_001/s", MILLION);
    let keyed = Limiter::new(quota);
    assert_eq!(race(2, |_| count_allowed((0..MILLION).map(|_| keyed.check(&1_u64)))), 2 * MILLION);
    let unkeyed = UnkeyedLimiter::new(quota);
    assert_eq!(race(2, |_| count_allowed((0..MILLION).map(|_| unkeyed.check()))), 2 * MILLION);
}

/// The thread that read the clock first may decide second, and find a state from its future.
#[test]
fn two_threads_that_meet_on_a_fresh_key_both_pass() {
    let limiter = Limiter::new(gcra("1/hour", 2));
    let regroup = Barrier::new(2);
    let allowed = race(2, |_| {
        count_allowed((0..MILLION).map(|key| {
            // Between these, the leader's slower inserts keep the follower at its heels.
            if key % 4_096 == 0 {
                regroup.wait();
            }
            limiter.check(&key)
        }))
    });
    assert_eq!(allowed, 2 * MILLION);
}

#[test]
fn an_idle_key_that_is_checked_during_a_sweep_passes_once() {
    for round in 0..300 {
        let clock = ManualClock::new();
        let limiter = Limiter::with_options(gcra("1/min", 1), &clock, seeded());
        let check_idle_keys = || count_allowed((0..SHARD_KEYS).map(|key| limiter.check(&key)));
        assert_eq!(check_idle_keys(), SHARD_KEYS);
        clock.advance(2 * MINUTE);

        let allowed = race(3, |thread| {
            if thread == round % 3 {
                assert!(
                    limiter.check(&SHARD_KEYS).is_allowed(),
                    "a new key, which forces the sweep"
                );
                0
            } else {
                check_idle_keys()
            }
        });
        assert_eq!(allowed, SHARD_KEYS, "round {round}");
        assert_eq!(check_idle_keys(), 0, "round {round}");
    }
}

#[test]
fn four_threads_on_a_million_keys_get_exactly_the_quota_while_the_table_grows() {
    let limiter = Limiter::with_options(gcra("3/hour", 3), ManualClock::new(), seeded());
    // Strides coprime to a million visit every key. Two threads collide; two cut across them.
    let strides = [1, 1, 7_919, MILLION - 1];
    let allowed = race(4, |thread| {
        count_allowed((0..MILLION).map(|step| limiter.check(&(step * strides[thread] % MILLION))))
    });

    assert_eq!(allowed, 3 * MILLION);
    assert_eq!(count_allowed((0..MILLION).map(|key| limiter.check(&key))), 0);
    let stats = limiter.stats();
    assert_eq!((stats.keys, stats.overflow_decisions), (1_000_000, 0));
}

#[test]
fn string_keys_of_mixed_lengths_get_exactly_the_quota_while_the_table_grows() {
    let limiter = Limiter::with_options(gcra("3/hour", 3), ManualClock::new(), seeded());
    let keys: Vec<_> = (0..50_000).map(|id| format!("{id:x>width$}", width = id % 150)).collect();
    let check_all = || count_allowed(keys.iter().map(|key| limiter.check(key.as_str())));
    assert_eq!(race(4, |_| check_all()), 150_000);
    assert_eq!(check_all(), 0);
}

/// Waves of one key width after another come and go, so that shards split and merge, nodes move,
/// and blocks are discarded and change their use. The budget has room for all that is live.
#[test]
fn live_keys_stay_exact_while_other_threads_flood_tidy_and_shrink() {
    const WAVES: u32 = 16;
    const LIVE_KEYS: u32 = 96;
    const STEP: Duration = Duration::from_micros(1);
    let quotas: [AnyAlgorithm; 3] =
        [gcra("1/day", 2_000).into(), window("2000/day", 60).into(), log("2000/day").into()];
    let brief = AnyAlgorithm::from(log("5/s"));

    for usual in quotas {
        let clock = ManualClock::new();
        let options = seeded().memory_budget(32 << 20).unwrap();
        let limiter = Limiter::<Vec<u8>, _, _>::with_options(usual, &clock, options);
        let live = |id| Name::of_any_length(u32::MAX - id);
        for id in (0..LIVE_KEYS).step_by(3) {
            let own = Override::Quota(quotas[id as usize / 3 % 3]);
            live(id).with_bytes(|key| limiter.set_override(key, own, None)).unwrap();
        }
        let spent = [(); LIVE_KEYS as usize].map(|()| AtomicUsize::new(0));
        let waves_done = AtomicUsize::new(0);

        let flood = |wave: u32| {
            let len = KEY_LENGTHS[wave as usize * 3 % KEY_LENGTHS.len()];
            for id in (0..4_000).flat_map(|id| [id + (wave << 16); 2]) {
                clock.advance(STEP);
                let decision = Name { len, id }.with_bytes(|key| limiter.under(&brief).check(key));
                assert!(decision.is_allowed() && !decision.is_overflow());
            }
            // Long enough for checks to drop the wave by themselves, if `shrink` does not.
            clock.advance(12 * SECOND);
        };
        // Each key has one caller, who therefore knows what it has left.
        let check_live = |id: u32| {
            let spent = &spent[id as usize];
            // Spending keeps pace with the waves, so that logs grow among the flood's nodes.
            let cost = usize::from(spent.load(SeqCst) < 100 * (1 + waves_done.load(SeqCst)));
            let left = usual.limit() - (spent.fetch_add(cost, SeqCst) + cost) as u64;
            let decision = live(id).with_bytes(|key| limiter.check_n(key, cost as u64));
            assert!(decision.is_allowed() && !decision.is_overflow(), "{id}: {decision:?}");
            assert_eq!(decision.remaining(), left, "key {id}, {usual:?}");
        };

        race(4, |thread| {
            // A thread that fails must not leave the others waiting for it.
            let _ending = Ending(&waves_done, WAVES as usize);
            let mut shrunk_at = 0;
            while let wave = waves_done.load(SeqCst)
                && wave < WAVES as usize
            {
                match thread {
                    0 => {
                        flood(wave as u32);
                        waves_done.fetch_add(1, SeqCst);
                    }
                    1 if wave >= shrunk_at + 2 => {
                        limiter.shrink();
                        shrunk_at = wave;
                    }
                    1 => std::thread::yield_now(),
                    _ => (thread as u32 % 2..LIVE_KEYS).step_by(2).for_each(check_live),
                }
            }
            0
        });
        (0..LIVE_KEYS).for_each(check_live);
        limiter.shrink();
        let stats = limiter.stats();
        assert_eq!((stats.keys, stats.overflow_decisions), (LIVE_KEYS as usize, 0));
    }
}

/// Raises a count to its end when dropped.
struct Ending<'a>(&'a AtomicUsize, usize);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.fetch_max(self.1, SeqCst);
    }
}

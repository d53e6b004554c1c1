//! What idle keys held goes back to the system, by itself or when asked.

use std::time::Duration;

use ratecore::{AnyAlgorithm, CallerTime, Limiter, Override};

use crate::common::{
    ByBytes, HOUR, MINUTE, Name, SECOND, START, every_algorithm, gcra, log, seeded,
};

const REGULARS: u32 = 16;
const MILLISECOND: Duration = Duration::from_millis(1);

/// A limiter that a crowd has just visited, some of it under a plan, and the bytes that it holds.
fn crowded(algorithm: AnyAlgorithm) -> (ByBytes, usize) {
    let limiter = ByBytes::with_options(algorithm, CallerTime, seeded());
    let plan = log("50/min").into();
    for id in 0..50_000 {
        let under = limiter.under((id >= REGULARS && id % 5 == 0).then_some(&plan));
        for at in [START, SECOND] {
            assert!(Name::of_any_length(id).with_bytes(|key| under.check_at(key, at)).is_allowed());
        }
    }
    let bytes = limiter.stats().bytes;
    (limiter, bytes)
}

#[test]
fn checks_of_known_keys_give_memory_back() {
    for algorithm in every_algorithm("1000/min") {
        let (limiter, peak) = crowded(algorithm);
        // The regulars never go idle, so none of these calls adds a key.
        for step in 0..30_000 {
            let (name, at) =
                (Name::of_any_length(step % REGULARS), SECOND + 5 * MILLISECOND * step);
            assert!(name.check_n_at(&limiter, 1, at).is_allowed());
        }
        let stats = limiter.stats();
        assert!(stats.bytes < peak / 10 && stats.keys < 2_500, "{stats:?}, {peak}, {algorithm:?}");
    }
}

#[test]
fn shrink_gives_memory_back_at_once_and_keeps_live_keys() {
    for algorithm in every_algorithm("1000/min") {
        let (limiter, peak) = crowded(algorithm);
        let regulars = || (0..REGULARS).map(Name::of_any_length);
        // These calls do a little tidying of their own, which is nowhere near enough.
        assert!(regulars().all(|name| name.check_n_at(&limiter, 1_000, HOUR).is_allowed()));
        assert!(limiter.stats().bytes > peak / 2);

        limiter.shrink_at(HOUR);
        let stats = limiter.stats();
        assert_eq!(stats.keys, REGULARS as usize);
        assert!(stats.bytes < peak / 10, "{stats:?}, from {peak}, {algorithm:?}");
        assert!(regulars().all(|name| name.check_n_at(&limiter, 0, HOUR).remaining() == 0));
    }
}

/// Records are the most costly keys to look at, and one tidying can look at only so many.
#[test]
fn live_keys_of_one_width_do_not_stop_another_from_being_tidied() {
    let limiter = ByBytes::with_options(gcra("1/min", 1).into(), CallerTime, seeded());
    for (len, id) in (0..20_000).flat_map(|id| [(7, id), (15, id)]) {
        let exempt = |key: &[u8]| limiter.set_override_at(key, Override::Unlimited, None, START);
        Name { len, id }.with_bytes(exempt).unwrap();
        let _ = Name { len: 119, id }.check_n_at(&limiter, 1, START);
    }
    for step in 0..1_000 {
        let _ = Name { len: 7, id: 0 }.check_n_at(&limiter, 1, 2 * MINUTE + 5 * MILLISECOND * step);
    }
    assert!(limiter.stats().keys < 41_000, "{:?}", limiter.stats());
}

#[test]
fn a_budget_can_be_raised_and_lowered_while_keys_are_live() {
    const MIB: usize = 1 << 20;
    let (quota, options) = (gcra("1/h", 1), seeded().memory_budget(MIB / 4).unwrap());
    let limiter = Limiter::with_options(quota, CallerTime, options);
    let exact = |keys: std::ops::Range<u64>, at| {
        keys.filter(|key| !limiter.check_at(key, at).is_overflow()).count()
    };
    limiter.set_memory_budget(16 * MIB).unwrap();
    assert_eq!(exact(0..200_000, START), 200_000);

    limiter.set_memory_budget(MIB).unwrap();
    assert!(exact(200_000..600_000, START) < 200_000);
    assert!((0..200_000_u64).all(|key| !limiter.check_at(&key, START).is_allowed()));
    for step in 0..1_000 {
        let _ = limiter.check_at(&0_u64, 2 * HOUR + step * SECOND / 10);
    }
    assert!(limiter.stats().bytes <= MIB, "{:?}", limiter.stats());
    assert_eq!(exact(0..10_000, 4 * HOUR), 10_000);
    assert!(limiter.set_memory_budget(1).is_err());
}

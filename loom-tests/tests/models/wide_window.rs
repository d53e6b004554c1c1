//! A wide window turns under the lock, while a check in the old segment swaps the word without it.

use std::sync::Arc;
use std::time::Duration;

use ratecore::{CallerTime, Decision, UnkeyedLimiter};
use ratecore_loom_tests::{
    LATER, LIMIT, PERIOD, Requests, START, explore, keyed, race, wide_window,
};

const NEXT_SEGMENT: Duration = Duration::from_secs(1);

/// Races a check in each segment, and says whether the one in the old segment came first.
fn race_to_turn(check: impl Fn(u64, Duration) -> Decision + 'static) -> bool {
    assert!(check(1, START).is_allowed());
    let check = Arc::new(check);

    let (old, new) = race(&check, |check| check(1, START), |check| check(1, NEXT_SEGMENT));

    assert!(old.is_allowed() && new.is_allowed());
    // A window never turns back, so the old segment takes no permit after the turn.
    let was_in_time = old.remaining() > new.remaining();
    let in_new_segment = if was_in_time { 1 } else { 2 };
    let held =
        [NEXT_SEGMENT, LATER, LATER + NEXT_SEGMENT].map(|now| LIMIT - check(0, now).remaining());
    assert_eq!(held, [3, in_new_segment, 0]);
    was_in_time
}

#[test]
fn a_keys_window_counts_each_permit_once_as_it_turns() {
    let orders = explore(|| {
        let limiter = keyed(wide_window());
        race_to_turn(move |cost, now| limiter.check_n_at("key", cost, now))
    });
    assert_eq!(Vec::from_iter(orders), [false, true]);
}

#[test]
fn an_unkeyed_window_counts_each_permit_once_as_it_turns() {
    let orders = explore(|| {
        let limiter = UnkeyedLimiter::with_clock(wide_window(), CallerTime);
        race_to_turn(move |cost, now| limiter.check_n_at(cost, now))
    });
    assert_eq!(Vec::from_iter(orders), [false, true]);
}

/// The turn stores a word under the new generation, which must not be read under the old one.
#[test]
fn a_turn_just_after_a_sweep_is_read_whole() {
    let [key, idle, newcomer] = [1_u64, 2, 3];
    let seen = explore(move || {
        let limiter = keyed(wide_window());
        limiter.spend(idle, 1, START);
        limiter.spend(key, 1, LATER);
        let turned = LATER + NEXT_SEGMENT;

        let (seen, ()) = race(
            &limiter,
            move |l| l.check_n_at(&key, 0, turned),
            |l| {
                l.spend(newcomer, 1, LATER);
                l.spend(key, 1, turned);
            },
        );

        assert_eq!(limiter.stats().keys, 2, "nothing was swept");
        (seen.remaining(), seen.reset_after())
    });
    assert_eq!(Vec::from_iter(seen), [(LIMIT - 2, PERIOD), (LIMIT - 1, PERIOD - NEXT_SEGMENT)]);
}

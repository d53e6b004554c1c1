//! A wide window turns with its word frozen, while another call reads its counters.

use std::sync::Arc;
use std::time::Duration;

use ratecore::{CallerTime, Decision, Override, UnkeyedLimiter};
use ratecore_loom_tests::{
    Keyed, LATER, LIMIT, NEXT_SEGMENT, PERIOD, Requests, START, explore, explore_atomic,
    explore_within, holding, keyed, race, wide_window, window_of,
};

const KEY: u64 = 1;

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
        race_to_turn(move |cost, now| limiter.check_n_at(&KEY, cost, now))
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
    let seen = explore_within(2, move || {
        let limiter = holding(wide_window(), &[idle, key]);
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

#[test]
fn two_checks_turn_a_window_once() {
    for window in [wide_window(), window_of(60)] {
        explore_atomic(3, move || {
            let limiter = holding(window, &[KEY]);

            let check = |l: &Keyed| l.check_at(&KEY, NEXT_SEGMENT).remaining();
            (race(&limiter, check, check), limiter.left(KEY, LATER))
        });
    }
}

/// The turn comes round the ring to the lane that the denial reads.
#[test]
fn a_denial_does_not_mix_a_word_with_the_counters_of_another() {
    explore_atomic(3, || {
        let limiter = keyed(wide_window());
        limiter.spend(KEY, LIMIT, START);

        let peek = |l: &Keyed| {
            let decision = l.peek_at(&KEY, START);
            (decision.remaining(), decision.retry_after())
        };
        race(&limiter, peek, |l| l.spend(KEY, 1, LATER))
    });
}

#[test]
fn a_turn_survives_a_sweep() {
    let [idle, newcomer] = [2, 3];
    explore_within(2, move || {
        let (limiter, turned) = (holding(wide_window(), &[idle, KEY]), LATER + NEXT_SEGMENT);
        limiter.spend(KEY, 1, LATER);

        race(&limiter, move |l| l.spend(KEY, 1, turned), |l| l.spend(newcomer, 1, LATER));

        assert_eq!([turned, LATER + PERIOD].map(|now| LIMIT - limiter.left(KEY, now)), [2, 1]);
        assert_eq!(limiter.stats().keys, 2, "nothing was swept");
    });
}

/// Counters that are written afresh count only the permits in use. So the word that the stalled
/// check has read can come back, with a full window beside it.
#[test]
fn a_check_does_not_outlast_counters_that_are_written_afresh() {
    explore_within(2, || {
        let limiter = keyed(wide_window());
        limiter.spend(KEY, LIMIT - 1, START);
        limiter.spend(KEY, 1, LATER);

        let (left, right) = race(
            &limiter,
            |l| l.admits(KEY, LATER),
            |l| {
                l.set_override_at(&KEY, Override::Blocked, None, LATER).unwrap();
                assert!(l.remove_override_at(&KEY, LATER));
                l.check_n_at(&KEY, LIMIT - 1, LATER).is_allowed()
            },
        );

        assert_ne!(left, right);
    });
}

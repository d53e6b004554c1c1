//! A refund freezes a key's word while something else changes it.

use std::time::Duration;

use ratecore_loom_tests::{
    LATER, LIMIT, LaggingClock, Requests, START, algorithms, explore, keyed, keyed_on, race,
    wide_window,
};

const KEY: u64 = 1;

#[test]
fn a_check_that_lands_just_before_a_refund_stays_charged() {
    for algorithm in algorithms() {
        let seen = explore(move || {
            let limiter = keyed(algorithm);
            let receipt = limiter.receipt(KEY, 2, START);

            let (decision, is_refunded) =
                race(&limiter, |l| l.check_at(&KEY, START), |l| l.refund_at(receipt, START));

            assert!(decision.is_allowed() && is_refunded);
            assert_eq!(limiter.left(KEY, START), LIMIT - 1);
            decision.remaining()
        });
        assert_eq!(Vec::from_iter(seen), [LIMIT - 3, LIMIT - 1]);
    }
}

#[test]
fn a_refund_takes_nothing_from_the_window_that_follows() {
    for algorithm in algorithms() {
        let refunded = explore(move || {
            let clock = LaggingClock::default();
            let limiter = keyed_on(algorithm, clock.clone());
            let (_, receipt) = limiter.request(&KEY, 1).check_refundable();

            let (is_refunded, decision) = race(
                &limiter,
                |l| l.refund(receipt.unwrap()),
                |l| {
                    clock.set(LATER);
                    l.check_n(&KEY, LIMIT)
                },
            );

            assert!(decision.is_allowed());
            assert_eq!(limiter.check_n(&KEY, 0).remaining(), 0);
            is_refunded
        });
        assert_eq!(Vec::from_iter(refunded), [false, true]);
    }
}

#[test]
fn a_refund_finds_its_segment_as_the_window_turns() {
    let next_segment = Duration::from_secs(1);
    let seen = explore(move || {
        let limiter = keyed(wide_window());
        limiter.spend(KEY, 1, START);
        // The word counts this permit, and the history does not yet.
        let receipt = limiter.receipt(KEY, 1, START);

        let (decision, is_refunded) = race(
            &limiter,
            move |l| l.check_at(&KEY, next_segment),
            |l| l.refund_at(receipt, next_segment),
        );

        assert!(is_refunded);
        assert_eq!([next_segment, LATER].map(|now| LIMIT - limiter.left(KEY, now)), [2, 1]);
        decision.remaining()
    });
    assert_eq!(Vec::from_iter(seen), [LIMIT - 3, LIMIT - 2]);
}

#[test]
fn a_refund_takes_nothing_from_what_is_spent_after_a_reset() {
    for algorithm in algorithms() {
        let refunded = explore(move || {
            let limiter = keyed(algorithm);
            let receipt = limiter.receipt(KEY, 1, START);

            let (is_refunded, ()) = race(
                &limiter,
                |l| l.refund_at(receipt, START),
                |l| {
                    l.reset(&KEY);
                    l.spend(KEY, LIMIT, START);
                },
            );

            assert_eq!(limiter.left(KEY, START), 0);
            is_refunded
        });
        assert_eq!(Vec::from_iter(refunded), [false, true]);
    }
}

#[test]
fn a_receipt_that_races_a_reset_is_void_if_its_charge_was_forgotten() {
    for algorithm in algorithms() {
        let results = explore(move || {
            let limiter = keyed(algorithm);
            limiter.spend(KEY, 1, START);

            let (receipt, ()) = race(&limiter, |l| l.receipt(KEY, 1, START), |l| l.reset(&KEY));

            let was_forgotten = limiter.left(KEY, START) == LIMIT;
            limiter.spend(KEY, 1, START);
            (was_forgotten, limiter.refund_at(receipt, START))
        });
        assert_eq!(Vec::from_iter(results), [(false, false), (false, true), (true, false)]);
    }
}

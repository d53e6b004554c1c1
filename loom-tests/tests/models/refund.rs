//! A refund or a settlement changes a key's state while something else does.

use ratecore_loom_tests::{
    LATER, LIMIT, LaggingClock, NEXT_SEGMENT, Requests, START, algorithms, explore, explore_atomic,
    explore_within, holding, keyed, keyed_on, race, shapes, wide_window,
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
    let seen = explore(move || {
        let limiter = keyed(wide_window());
        limiter.spend(KEY, 1, START);
        // The word counts this permit, and the lanes do not yet.
        let receipt = limiter.receipt(KEY, 1, START);

        let (decision, is_refunded) = race(
            &limiter,
            move |l| l.check_at(&KEY, NEXT_SEGMENT),
            |l| l.refund_at(receipt, NEXT_SEGMENT),
        );

        assert!(is_refunded);
        assert_eq!([NEXT_SEGMENT, LATER].map(|now| LIMIT - limiter.left(KEY, now)), [2, 1]);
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
        assert_eq!(Vec::from_iter(results), [(false, true), (true, false)]);
    }
}

/// Under a bucket, a refund from the middle of the queue moves the key to a record with notes.
#[test]
fn two_refunds_both_count() {
    for algorithm in shapes() {
        explore_within(2, move || {
            let limiter = keyed(algorithm);
            let [first, second, _] = [(); 3].map(|()| limiter.receipt(KEY, 1, START));

            let refunded =
                race(&limiter, |l| l.refund_at(first, START), |l| l.refund_at(second, START));

            assert_eq!((refunded, limiter.left(KEY, START)), ((true, true), 2));
        });
    }
}

/// The window has no room to count the overdraft, so the notes do, and refunds pay that off first.
#[test]
fn two_refunds_pay_off_an_overdraft_once() {
    explore_within(2, || {
        let limiter = keyed(wide_window());
        let [first, second, _] = [(); 3].map(|()| limiter.receipt(KEY, 1, START));
        let _ = limiter.charge_at(&KEY, 1, START);

        race(&limiter, |l| l.refund_at(first, START), |l| l.refund_at(second, START));

        assert_eq!(limiter.left(KEY, START), 1);
    });
}

#[test]
fn a_check_comes_before_or_after_a_settlement_that_charges() {
    for algorithm in shapes() {
        explore_atomic(2, move || {
            let limiter = keyed(algorithm);
            let receipt = limiter.receipt(KEY, 1, START);

            let (is_admitted, _) = race(
                &limiter,
                |l| l.admits(KEY, START),
                |l| l.settle_at(receipt, LIMIT + 1, START),
            );

            (is_admitted, limiter.peek_at(&KEY, START).retry_after())
        });
    }
}

#[test]
fn a_refund_follows_its_key_through_a_sweep() {
    let [idle, newcomer] = [2, 3];
    for algorithm in shapes() {
        explore_within(2, move || {
            let limiter = holding(algorithm, &[idle, KEY]);
            let receipt = limiter.receipt(KEY, 2, LATER);

            let (returned, ()) =
                race(&limiter, |l| l.settle_at(receipt, 1, LATER), |l| l.spend(newcomer, 2, LATER));

            assert_eq!(returned, 1);
            assert_eq!([KEY, newcomer].map(|key| limiter.left(key, LATER)), [LIMIT - 1, LIMIT - 2]);
        });
    }
}

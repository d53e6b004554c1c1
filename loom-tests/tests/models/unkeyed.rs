//! An unkeyed limiter's account takes over from its word, and hands the state back.

use std::sync::Arc;

use ratecore::{AnyAlgorithm, CallerTime, UnkeyedLimiter};
use ratecore_loom_tests::{
    LATER, LIMIT, NEXT_SEGMENT, START, algorithms, explore, explore_atomic, gcra_of, race,
    wide_window,
};

type Unkeyed = UnkeyedLimiter<AnyAlgorithm, CallerTime>;

/// A limiter that has spent `cost` at [`START`].
fn having_spent(algorithm: AnyAlgorithm, cost: u64) -> Arc<Unkeyed> {
    let limiter = UnkeyedLimiter::with_clock(algorithm, CallerTime);
    assert!(limiter.check_n_at(cost, START).is_allowed());
    Arc::new(limiter)
}

#[test]
fn a_charge_follows_the_state_into_the_account() {
    for algorithm in algorithms() {
        explore_atomic(3, move || {
            let limiter = having_spent(algorithm, 1);

            let (decision, ()) = race(
                &limiter,
                |l| l.check_at(NEXT_SEGMENT),
                |l| l.set_quota_at(gcra_of(5), NEXT_SEGMENT),
            );

            (decision.limit(), limiter.check_n_at(0, NEXT_SEGMENT).remaining())
        });
    }
}

#[test]
fn a_charge_follows_the_state_back_to_the_word() {
    for algorithm in algorithms() {
        explore_atomic(3, move || {
            let limiter = having_spent(algorithm, 1);
            limiter.pause_at(NEXT_SEGMENT, START);

            // The first finds the pause over, and a window can go back because it turns.
            let check = |l: &Unkeyed| l.check_at(NEXT_SEGMENT).remaining();
            (race(&limiter, check, check), limiter.check_n_at(0, LATER).remaining())
        });
    }
}

/// The account writes counters that differ from those that it took over.
#[test]
fn a_word_that_is_handed_back_is_read_with_its_own_counters() {
    explore_atomic(3, || {
        let limiter = having_spent(wide_window(), LIMIT - 1);
        assert!(limiter.check_at(NEXT_SEGMENT).is_allowed());
        limiter.pause_at(NEXT_SEGMENT, NEXT_SEGMENT);

        race(&limiter, |l| l.check_n_at(0, LATER).remaining(), |l| l.check_at(LATER).is_allowed())
    });
}

#[test]
fn a_check_comes_before_or_after_a_refund() {
    for algorithm in algorithms() {
        explore_atomic(3, move || {
            let limiter = having_spent(algorithm, 1);
            let (_, receipt) = limiter.request_at(1, START).check_refundable();

            let results = race(
                &limiter,
                |l| l.check_at(NEXT_SEGMENT).remaining(),
                |l| l.refund_at(receipt.unwrap(), NEXT_SEGMENT),
            );

            (results, limiter.check_n_at(0, NEXT_SEGMENT).remaining())
        });
    }
}

/// Handed back within its segment, a full window could have the word that a stalled check has read.
#[test]
fn a_check_does_not_outlast_counters_that_are_written_afresh() {
    explore(|| {
        let limiter = having_spent(wide_window(), LIMIT - 1);
        assert!(limiter.check_at(LATER).is_allowed());

        let (left, right) = race(
            &limiter,
            |l| l.check_at(LATER),
            |l| {
                assert!(!l.remove_override_at(LATER));
                l.check_n_at(LIMIT - 1, LATER)
            },
        );

        assert_ne!(left.is_allowed(), right.is_allowed());
    });
}

//! Checks bring their own quotas, and move a key from one to another.

use ratecore::{AnyAlgorithm, Gcra, Rate};
use ratecore_loom_tests::{
    Keyed, LIMIT, NEXT_SEGMENT, Requests, START, explore_atomic, explore_within, gcra, gcra_of,
    holding, keyed, race,
};

const KEY: u64 = 1;

/// Spends a permit under a plan of this `limit`, and says how many the key has then spent.
fn spend_under(limiter: &Keyed, limit: u64) -> u64 {
    limit - limiter.under(&gcra_of(limit)).check_at(&KEY, START).remaining()
}

#[test]
fn two_plans_on_one_key_lose_no_charge() {
    for keys in [&[][..], &[KEY]] {
        explore_atomic(2, move || {
            let limiter = holding(gcra(), keys);

            let spent = race(&limiter, |l| spend_under(l, 5), |l| spend_under(l, 6));

            (spent, spend_under(&limiter, 7))
        });
    }
}

#[test]
fn a_check_under_a_plan_follows_its_key_to_another() {
    // The limiter's own quota takes the key back to its slot.
    for other in [6, LIMIT] {
        explore_atomic(2, move || {
            let limiter = keyed(gcra());
            spend_under(&limiter, 5);

            let spent = race(&limiter, |l| spend_under(l, 5), |l| spend_under(l, other));

            (spent, spend_under(&limiter, 7))
        });
    }
}

#[test]
fn two_checks_under_a_faster_plan_both_count_at_home() {
    explore_within(2, || {
        let limiter = holding(gcra(), &[KEY]);
        let faster = AnyAlgorithm::from(Gcra::new(Rate::per_second(9), 9).unwrap());
        let spend = move |l: &Keyed| assert!(l.under(&faster).check_at(&KEY, START).is_allowed());
        let _ = limiter.under(&faster).peek_at(&KEY, START);

        race(&limiter, spend, spend);

        assert_eq!(limiter.left(KEY, NEXT_SEGMENT), LIMIT - 3);
    });
}

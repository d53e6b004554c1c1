//! Checks bring their own quotas, and move a key from one to another.

use ratecore_loom_tests::{
    Keyed, LIMIT, START, explore_atomic, gcra, gcra_of, holding, keyed, race,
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

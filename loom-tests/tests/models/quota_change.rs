//! A limiter's quota changes while a check reads it.

use ratecore::Decision;
use ratecore_loom_tests::{
    Keyed, LIMIT, Requests, START, algorithms, explore, explore_within, gcra, gcra_of, keyed, race,
};

const KEY: u64 = 1;

fn change(limiter: &Keyed, limit: u64) {
    limiter.set_quota_at(gcra_of(limit), START).unwrap();
}

fn check(limiter: &Keyed) -> Decision {
    limiter.check_at(&KEY, START)
}

#[test]
fn a_check_is_charged_once_under_the_old_quota_or_the_new() {
    for algorithm in algorithms() {
        let limits = explore(move || {
            let limiter = keyed(algorithm);
            limiter.spend(KEY, 1, START);

            let (decision, ()) = race(&limiter, check, |l| change(l, 5));

            assert_eq!(decision.remaining(), decision.limit() - 2);
            assert_eq!(limiter.left(KEY, START), 5 - 2);
            decision.limit()
        });
        assert_eq!(Vec::from_iter(limits), [LIMIT, 5]);
    }
}

/// The first key also replaces the shard that the change is looking for.
#[test]
fn a_change_does_not_miss_a_new_key() {
    let limits = explore(|| {
        let limiter = keyed(gcra());

        let (decision, ()) = race(&limiter, check, |l| change(l, 5));

        assert_eq!(limiter.left(KEY, START), 5 - 1);
        decision.limit()
    });
    assert_eq!(Vec::from_iter(limits), [LIMIT, 5]);
}

/// The second change overwrites the bank that the check may be halfway through. A check that spends
/// then loses its swap, but one that does not has only the generation to warn it.
#[test]
fn a_check_never_mixes_two_quotas_of_one_bank() {
    for cost in [0, 1] {
        let limits = explore_within(1, move || {
            let limiter = keyed(gcra());
            limiter.spend(KEY, 1, START);
            change(&limiter, 4);

            let (decision, ()) = race(
                &limiter,
                move |l| l.check_n_at(&KEY, cost, START),
                |l| {
                    change(l, 5);
                    change(l, 6);
                },
            );

            assert_eq!(decision.remaining(), decision.limit() - 1 - cost);
            assert_eq!(limiter.left(KEY, START), 6 - 1 - cost);
            decision.limit()
        });
        assert_eq!(Vec::from_iter(limits), [4, 5, 6]);
    }
}

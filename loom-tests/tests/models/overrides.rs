//! A key's state moves between its slot and an override's record while a check reads it.

use ratecore::Override;
use ratecore_loom_tests::{
    Keyed, LIMIT, Requests, START, Wide, algorithms, explore, explore_atomic, explore_within, gcra,
    gcra_of, holding, keyed, race, shapes,
};

const KEY: u64 = 1;
const HEIR: u64 = 2;

fn grant(limiter: &Keyed, key: u64, limit: u64) {
    limiter.set_override_at(&key, Override::Quota(gcra_of(limit)), None, START).unwrap();
}

/// Gives the models' quotas another user, so that a race reuses no node but a record's.
fn share_quotas(limiter: &Keyed) {
    for limit in [5, 6] {
        limiter
            .set_override_at(&Wide(limit), Override::Quota(gcra_of(limit)), None, START)
            .unwrap();
    }
}

/// Spends the key's second permit, and says under what limit.
fn spend_second(limiter: &Keyed) -> u64 {
    let decision = limiter.check_at(&KEY, START);
    assert_eq!(decision.remaining(), decision.limit() - 2);
    decision.limit()
}

#[test]
fn a_charge_follows_its_key_into_an_override() {
    for algorithm in algorithms() {
        let limits = explore(move || {
            let limiter = keyed(algorithm);
            limiter.spend(KEY, 1, START);

            let (limit, ()) = race(&limiter, spend_second, |l| grant(l, KEY, 5));

            assert_eq!(limiter.left(KEY, START), 5 - 2);
            limit
        });
        assert_eq!(Vec::from_iter(limits), [LIMIT, 5]);
    }
}

#[test]
fn a_check_never_mixes_an_override_with_its_replacement() {
    let limits = explore_within(2, || {
        let limiter = keyed(gcra());
        limiter.spend(KEY, 1, START);
        grant(&limiter, KEY, 5);

        let (limit, ()) = race(&limiter, spend_second, |l| grant(l, KEY, 6));

        assert_eq!(limiter.left(KEY, START), 6 - 2);
        limit
    });
    assert_eq!(Vec::from_iter(limits), [5, 6]);
}

#[test]
fn a_charge_follows_its_key_out_of_an_override() {
    for algorithm in shapes() {
        explore_atomic(2, move || {
            let limiter = holding(algorithm, &[KEY]);
            grant(&limiter, KEY, 5);

            let (limit, _) = race(&limiter, spend_second, |l| l.remove_override_at(&KEY, START));

            assert_eq!(limiter.left(KEY, START), LIMIT - 2);
            limit
        });
    }
}

/// The key's next record is in the same node, so the slot points there before and after.
#[test]
fn a_check_never_mixes_two_records_of_its_key_in_one_node() {
    let seen = explore_within(2, || {
        let limiter = holding(gcra(), &[KEY]);
        share_quotas(&limiter);
        grant(&limiter, KEY, 5);

        race(
            &limiter,
            |l| l.left(KEY, START),
            |l| {
                assert!(l.remove_override_at(&KEY, START));
                grant(l, KEY, 6);
            },
        )
        .0
    });
    assert_eq!(Vec::from_iter(seen), [LIMIT - 1, 5 - 1, 6 - 1]);
}

/// The heir's record is in the same node, and a reader that spends nothing has no swap to lose.
#[test]
fn a_check_does_not_read_the_next_key_to_use_a_record() {
    explore_atomic(2, || {
        let limiter = holding(gcra(), &[KEY]);
        limiter.spend(HEIR, LIMIT, START);
        share_quotas(&limiter);
        grant(&limiter, KEY, 5);

        race(
            &limiter,
            |l| l.left(KEY, START),
            |l| {
                assert!(l.remove_override_at(&KEY, START));
                grant(l, HEIR, 6);
            },
        )
    });
}

/// The heir has an equal quota and state, so only the record's mask tells them apart.
#[test]
fn a_charge_does_not_fall_on_the_next_key_to_use_a_record() {
    let limits = explore_within(2, || {
        let limiter = keyed(gcra());
        limiter.spend(KEY, 1, START);
        limiter.spend(HEIR, 1, START);
        share_quotas(&limiter);
        grant(&limiter, KEY, 5);
        let bytes = limiter.stats().bytes;

        let (limit, ()) = race(&limiter, spend_second, |l| {
            assert!(l.remove_override_at(&KEY, START));
            grant(l, HEIR, 5);
        });

        assert_eq!([KEY, HEIR].map(|key| limiter.left(key, START)), [LIMIT - 2, 5 - 1]);
        assert_eq!(limiter.stats().bytes, bytes, "the record was not reused");
        limit
    });
    assert_eq!(Vec::from_iter(limits), [LIMIT, 5]);
}

/// The key's quota loses its last user, and another takes its node.
#[test]
fn a_check_never_reads_the_next_quota_in_its_overrides_node() {
    explore_atomic(2, || {
        let limiter = holding(gcra(), &[KEY, HEIR]);
        grant(&limiter, KEY, 5);

        race(
            &limiter,
            |l| l.left(KEY, START),
            |l| {
                assert!(l.remove_override_at(&KEY, START));
                grant(l, HEIR, 7);
            },
        )
    });
}

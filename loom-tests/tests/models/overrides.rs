//! A key's state moves between its slot and an override's record while a check reads it.

use ratecore::Override;
use ratecore_loom_tests::{
    Keyed, LIMIT, Requests, START, algorithms, explore, explore_within, gcra, gcra_of, keyed, race,
};

const KEY: u64 = 1;
const HEIR: u64 = 2;

fn grant(limiter: &Keyed, key: u64, limit: u64) {
    limiter.set_override_at(&key, Override::Quota(gcra_of(limit)), None, START).unwrap();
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

/// The heir has an equal quota and state, so only the record's salt tells them apart.
#[test]
fn a_charge_does_not_fall_on_the_next_key_to_use_a_record() {
    let limits = explore_within(2, || {
        let limiter = keyed(gcra());
        limiter.spend(KEY, 1, START);
        limiter.spend(HEIR, 1, START);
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

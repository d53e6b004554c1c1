//! A slot changes hands while a check reads it.

use std::sync::Arc;

use ratecore::Key;
use ratecore_loom_tests::{
    Keyed, LATER, LIMIT, PERIOD, Requests, START, explore, explore_within, gcra, keyed, race,
};

/// A key of two words. A sweep moves such a key to the first slot if that is free.
const fn wide(low: u64, high: u64) -> u128 {
    (high as u128) << 64 | low as u128
}

/// A whole block with these keys in its first two slots, both idle [`LATER`]. A second key that
/// came only then would sweep the first shard instead.
fn full_shard<K: Key<Owned = K>>(keys: [K; 2]) -> Arc<Keyed<K>> {
    let limiter = keyed(gcra());
    keys.into_iter().for_each(|key| limiter.spend(key, 1, START));
    limiter
}

/// The sweep moves `key` up, and the newcomer takes its slot with an equal state.
#[test]
fn a_charge_follows_a_key_that_moves_within_its_shard() {
    let [idle, key, newcomer] = [1, 2, 3].map(|word| wide(word, word));
    explore(move || {
        let limiter = full_shard([idle, key]);
        limiter.spend(key, 1, LATER);

        race(&limiter, move |l| l.spend(key, 1, LATER), |l| l.spend(newcomer, 1, LATER));

        assert_eq!([key, newcomer].map(|key| limiter.left(key, LATER)), [LIMIT - 2, LIMIT - 1]);
        assert_eq!(limiter.stats().keys, 2, "nothing was swept");
    });
}

/// The slot still has the key's words and its old state when the key comes back to it.
#[test]
fn a_key_that_returns_to_its_slot_leaves_its_old_state_behind() {
    let [idle, key, newcomer] = [1_u64, 2, 3];
    explore(move || {
        let limiter = full_shard([idle, key]);

        race(
            &limiter,
            move |l| l.spend(key, 1, LATER),
            |l| {
                l.spend(newcomer, 1, LATER);
                l.spend(key, 1, LATER);
            },
        );

        assert_eq!(limiter.left(key, LATER), LIMIT - 2);
        assert_eq!(limiter.stats().keys, 2, "nothing was swept");
    });
}

/// The slot has the same key before and after, so only the generation shows that it had a lodger.
#[test]
fn a_key_that_returns_is_not_judged_by_the_tenant_in_between() {
    let [key, neighbour, lodger] = [1_u64, 2, 3];
    let last = LATER + PERIOD;
    let counts = explore_within(2, move || {
        let limiter = full_shard([key, neighbour]);
        limiter.spend(neighbour, LIMIT, LATER);

        let (seen, ()) = race(
            &limiter,
            move |l| l.left(key, last),
            |l| {
                l.spend(lodger, LIMIT, LATER);
                l.spend(key, 1, last);
            },
        );

        assert_eq!(limiter.stats().keys, 1, "the lodger was not swept");
        seen
    });
    assert_eq!(Vec::from_iter(counts), [LIMIT - 1, LIMIT]);
}

/// Half of `exhausted` and half of the next key in its slot spell a key that has spent nothing.
#[test]
fn a_torn_key_matches_nobody() {
    let (exhausted, successor, unrelated, torn) = (wide(1, 2), wide(3, 4), wide(5, 6), wide(1, 4));
    // The sweep swaps the idle key into that slot, and then the newcomer overwrites it.
    for (idle, newcomer) in [(successor, unrelated), (unrelated, successor)] {
        explore(move || {
            let limiter = full_shard([idle, exhausted]);
            limiter.spend(exhausted, LIMIT, LATER);

            let (seen, ()) =
                race(&limiter, move |l| l.left(torn, LATER), |l| l.spend(newcomer, 1, LATER));

            assert_eq!(seen, LIMIT);
            assert_eq!(limiter.stats().keys, 2, "nothing was swept");
        });
    }
}

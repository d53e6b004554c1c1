//! Two threads bring new keys.

use ratecore_loom_tests::{
    LATER, LIMIT, Requests, START, algorithms, explore, gcra, holding, keyed, race,
};

/// Equal to the words of a slot that has never been written.
const KEY: u64 = 0;
const OTHER: u64 = 1;

#[test]
fn a_key_inserted_twice_gets_one_slot() {
    for algorithm in algorithms() {
        explore(move || {
            // The sweep leaves a whole block with room, so that the race moves no key.
            let limiter = holding(algorithm, &[2, 3]);
            limiter.spend(OTHER, 1, LATER);

            race(&limiter, |l| l.spend(KEY, 1, LATER), |l| l.spend(KEY, 1, LATER));

            assert_eq!(limiter.left(KEY, LATER), LIMIT - 2);
            assert_eq!(limiter.stats().keys, 2);
        });
    }
}

#[test]
fn the_first_two_keys_make_one_shard() {
    for second in [KEY, OTHER] {
        explore(move || {
            let limiter = keyed(gcra());

            race(&limiter, |l| l.spend(KEY, 1, START), |l| l.spend(second, 1, START));

            let (keys, spent) = if second == KEY { (1, 2) } else { (2, 1) };
            assert_eq!([KEY, second].map(|key| limiter.left(key, START)), [LIMIT - spent; 2]);
            assert_eq!(limiter.stats().keys, keys);
        });
    }
}

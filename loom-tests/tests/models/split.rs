//! A shard that is full of live keys splits, and the directory grows.

use std::sync::Arc;

use ratecore_loom_tests::{
    Keyed, LIMIT, Requests, START, explore_within, gcra, halves, holding, race, shapes,
};

/// A [`race`] in which the table must grow.
fn race_to_split(limiter: &Arc<Keyed>, left: impl Fn(&Keyed) + 'static, right: impl Fn(&Keyed)) {
    let before = limiter.stats().bytes;
    race(limiter, left, right);
    assert!(limiter.stats().bytes > before, "no shard split");
}

#[test]
fn a_charge_survives_the_move_from_the_first_shard_to_a_whole_block() {
    let [key, newcomer] = [1, 2];
    for algorithm in shapes() {
        explore_within(2, move || {
            let limiter = holding(algorithm, &[key]);

            race_to_split(
                &limiter,
                move |l| l.spend(key, 1, START),
                |l| l.spend(newcomer, 1, START),
            );

            assert_eq!([key, newcomer].map(|key| limiter.left(key, START)), [LIMIT - 2, LIMIT - 1]);
        });
    }
}

#[test]
fn a_charge_survives_a_split() {
    for algorithm in shapes() {
        for ([key, newcomer, _], [other, ..]) in halves() {
            explore_within(1, move || {
                let limiter = holding(algorithm, &[other, key]);

                race_to_split(
                    &limiter,
                    move |l| l.spend(key, 1, START),
                    |l| l.spend(newcomer, 1, START),
                );

                let left = [key, other, newcomer].map(|key| limiter.left(key, START));
                assert_eq!(left, [LIMIT - 2, LIMIT - 1, LIMIT - 1]);
            });
        }
    }
}

#[test]
fn an_exhausted_key_stays_denied_during_a_split() {
    for ([key, newcomer, _], [other, ..]) in halves() {
        explore_within(2, move || {
            let limiter = holding(gcra(), &[other]);
            limiter.spend(key, LIMIT, START);

            race_to_split(
                &limiter,
                move |l| assert!(!l.admits(key, START)),
                |l| l.spend(newcomer, 1, START),
            );
        });
    }
}

/// The split leaves `key`'s slot to a newcomer with an equal state, which a stalled swap would fit.
#[test]
fn a_charge_misses_the_key_that_takes_its_slot() {
    for ([key, ..], [other, newcomer, _]) in halves() {
        explore_within(2, move || {
            let limiter = holding(gcra(), &[key, other]);

            race_to_split(
                &limiter,
                move |l| l.spend(key, 1, START),
                |l| l.spend(newcomer, 1, START),
            );

            let left = [key, newcomer].map(|key| limiter.left(key, START));
            assert_eq!(left, [LIMIT - 2, LIMIT - 1]);
        });
    }
}

#[test]
fn a_newcomer_that_waited_for_the_lock_follows_the_split() {
    for ([resident, newcomer, _], [other, ..]) in halves() {
        explore_within(2, move || {
            let limiter = holding(gcra(), &[resident, other]);

            let arrive = move |l: &Keyed| l.spend(newcomer, 1, START);
            race_to_split(&limiter, arrive, arrive);

            assert_eq!(limiter.left(newcomer, START), LIMIT - 2);
            assert_eq!(limiter.stats().keys, 3);
        });
    }
}

/// The first shard to split again needs more entries than the directory has.
#[test]
fn a_check_finds_its_shard_while_the_directory_grows() {
    for ([key, ..], [first, second, newcomer]) in halves() {
        explore_within(2, move || {
            let limiter = holding(gcra(), &[key, first, second]);

            race_to_split(
                &limiter,
                move |l| l.spend(key, 1, START),
                |l| l.spend(newcomer, 1, START),
            );

            assert_eq!(limiter.left(key, START), LIMIT - 2);
        });
    }
}

#[test]
fn two_shards_that_split_at_once_lose_no_key() {
    let [(one @ [a, b, left], other @ [c, d, right]), _] = halves();
    explore_within(2, move || {
        let limiter = holding(gcra(), &[a, c, b, d]);

        race_to_split(&limiter, move |l| l.spend(left, 1, START), |l| l.spend(right, 1, START));

        for key in one.into_iter().chain(other) {
            assert_eq!(limiter.left(key, START), LIMIT - 1);
        }
    });
}

#[test]
fn stats_count_each_key_once_during_a_split() {
    for ([resident, newcomer, _], [other, ..]) in halves() {
        let counts = explore_within(2, move || {
            let limiter = holding(gcra(), &[resident, other]);
            race(&limiter, |l| l.stats().keys, |l| l.spend(newcomer, 1, START)).0
        });
        assert_eq!(Vec::from_iter(counts), [2, 3]);
    }
}

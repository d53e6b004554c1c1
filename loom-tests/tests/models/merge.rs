//! Two shards merge, the directory shrinks, and the block that is left over finds another use.

use std::sync::Arc;

use ratecore::{AnyAlgorithm, Override};
use ratecore_loom_tests::{
    Keyed, LATER, LIMIT, Requests, START, Wide, explore_within, gcra, halves, has_free_block,
    holding, race, shapes,
};

/// Two shards, which can merge [`LATER`] because only `key` is live then.
fn two_shards(algorithm: AnyAlgorithm, [key, one, other]: [u64; 3]) -> Arc<Keyed> {
    let limiter = holding(algorithm, &[key, one, other]);
    limiter.spend(key, 1, LATER);
    limiter
}

/// A key alone in its shard and two in the sibling. Once it is the key's block that is freed.
fn siblings() -> [[u64; 3]; 2] {
    halves().map(|([key, ..], [one, other, _])| [key, one, other])
}

#[test]
fn a_charge_survives_a_merge() {
    for algorithm in shapes() {
        for keys @ [key, ..] in siblings() {
            explore_within(1, move || {
                let limiter = two_shards(algorithm, keys);

                race(&limiter, move |l| l.spend(key, 1, LATER), |l| l.shrink_at(LATER));

                assert_eq!(limiter.left(key, LATER), LIMIT - 2);
                assert!(has_free_block(&limiter, LATER), "no shards merged");
            });
        }
    }
}

#[test]
fn a_newcomer_that_waited_for_the_lock_follows_the_merge() {
    for ([key, ..], [one, other, newcomer]) in halves() {
        explore_within(1, move || {
            let limiter = two_shards(gcra(), [key, one, other]);

            race(&limiter, move |l| l.spend(newcomer, 1, LATER), |l| l.shrink_at(LATER));

            assert_eq!([key, newcomer].map(|key| limiter.left(key, LATER)), [LIMIT - 1; 2]);
            // If the newcomer came first, the shards merge only now that memory is short.
            assert!(has_free_block(&limiter, LATER), "no shards merged");
        });
    }
}

#[test]
fn a_caller_from_before_a_merge_gains_nothing_by_it() {
    for keys @ [_, exhausted, _] in siblings() {
        explore_within(1, move || {
            let limiter = two_shards(gcra(), keys);
            limiter.spend(exhausted, LIMIT - 1, START);

            race(&limiter, move |l| assert!(!l.admits(exhausted, START)), |l| l.shrink_at(LATER));

            assert!(has_free_block(&limiter, LATER), "no shards merged");
        });
    }
}

/// Each thread may hold one sibling's lock and want the other's.
#[test]
fn two_merges_at_once_do_not_deadlock() {
    for keys @ [key, ..] in siblings() {
        explore_within(2, move || {
            let limiter = two_shards(gcra(), keys);

            race(&limiter, |l| l.shrink_at(LATER), |l| l.shrink_at(LATER));

            assert_eq!(limiter.left(key, LATER), LIMIT - 1);
        });
    }
}

/// Three keys of one half need a second level, which goes when all but one of them do.
#[test]
fn a_check_finds_its_shard_while_the_directory_shrinks() {
    for ([key, ..], [first, second, survivor]) in halves() {
        explore_within(2, move || {
            let limiter = holding(gcra(), &[key, first, second, survivor]);
            limiter.spend(key, 1, LATER);
            limiter.spend(survivor, 1, LATER);

            race(&limiter, move |l| l.spend(key, 1, LATER), |l| l.shrink_at(LATER));

            assert_eq!([key, survivor].map(|key| limiter.left(key, LATER)), [LIMIT - 2, LIMIT - 1]);
            assert!(has_free_block(&limiter, LATER), "no shards merged");
        });
    }
}

/// Read as a narrower key, the block's first new tenant is the old one with nothing left.
#[test]
fn a_stale_reader_is_not_judged_by_a_key_of_another_width() {
    for keys @ [key, ..] in siblings() {
        explore_within(1, move || {
            let limiter = two_shards(gcra(), keys);
            assert!(limiter.check_n_at(&Wide(key), LIMIT, LATER).is_allowed());
            let bytes = limiter.stats().bytes;

            race(
                &limiter,
                move |l| l.spend(key, 1, LATER),
                |l| {
                    l.shrink_at(LATER);
                    assert!(l.check_at(&Wide(u64::MAX), LATER).is_allowed());
                },
            );

            assert_eq!(limiter.left(key, LATER), LIMIT - 2);
            assert_eq!(limiter.stats().bytes, bytes, "the block was not reused");
        });
    }
}

/// The override's quota is written over the block's tags and first slots.
#[test]
fn a_stale_reader_is_not_judged_by_a_slab() {
    for keys @ [key, ..] in siblings() {
        explore_within(1, move || {
            let limiter = two_shards(gcra(), keys);

            race(
                &limiter,
                move |l| l.spend(key, 1, LATER),
                |l| {
                    l.shrink_at(LATER);
                    l.set_override_at(&Wide(2), Override::Quota(gcra()), None, LATER).unwrap();
                },
            );

            assert_eq!(limiter.left(key, LATER), LIMIT - 2);
        });
    }
}

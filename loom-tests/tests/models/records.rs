//! A key's record is moved, dropped or rewritten while a check reads it.

use ratecore::Override;
use ratecore_loom_tests::{
    Keyed, LATER, LIMIT, NEXT_SEGMENT, Requests, START, Wide, explore_atomic, explore_within,
    holding, keyed, race, shapes, window_of, without_memory,
};

const KEY: u64 = 1;

#[test]
fn a_charge_follows_its_key_back_to_its_slot() {
    for algorithm in shapes() {
        explore_within(1, move || {
            let limiter = holding(algorithm, &[KEY]);
            limiter.pause_at(&KEY, NEXT_SEGMENT, START).unwrap();

            race(&limiter, |l| l.spend(KEY, 1, NEXT_SEGMENT), |l| l.shrink_at(NEXT_SEGMENT));

            assert_eq!(limiter.left(KEY, NEXT_SEGMENT), LIMIT - 2);
        });
    }
}

/// Three of these records fill a slab, so the key's is in the next until an idle key makes room.
#[test]
fn a_charge_follows_a_record_that_moves_down() {
    explore_within(2, || {
        let limiter = keyed(window_of(60));
        for (other, now) in [(0, LATER), (1, LATER), (2, START)] {
            assert!(limiter.check_at(&Wide(other), now).is_allowed());
        }
        limiter.spend(KEY, 1, LATER);

        race(&limiter, |l| l.spend(KEY, 1, LATER), |l| l.shrink_at(LATER));

        assert_eq!(limiter.left(KEY, LATER), LIMIT - 2);
        assert_eq!(limiter.stats().keys, 3, "nothing was swept");
    });
}

#[test]
fn a_key_that_wakes_as_its_record_is_dropped_keeps_its_charge() {
    explore_within(2, || {
        let limiter = holding(window_of(60), &[KEY]);

        race(&limiter, |l| l.spend(KEY, 1, LATER), |l| l.shrink_at(LATER));

        assert_eq!(limiter.left(KEY, LATER), LIMIT - 1);
    });
}

/// Three of these records fill a slab, so without memory the key's is rewritten where it is.
#[test]
fn a_check_comes_before_or_after_its_record_is_rewritten() {
    explore_atomic(2, || {
        let limiter = holding(window_of(60), &[KEY, 2, 3]);
        let block = |l: &Keyed| l.set_override_at(&KEY, Override::Blocked, None, START).unwrap();

        let (is_admitted, ()) =
            race(&limiter, |l| l.admits(KEY, START), |l| without_memory(|| block(l)));

        assert!(limiter.remove_override_at(&KEY, START));
        (is_admitted, limiter.left(KEY, START))
    });
}

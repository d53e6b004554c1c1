//! A key that finds no room spends on an overflow cell, and later takes that debt to a slot.

use std::sync::Arc;
use std::time::Duration;

use ratecore_loom_tests::{
    Keyed, LATER, LIMIT, NEXT_SEGMENT, PERIOD, Requests, START, algorithms, explore,
    explore_within, gcra, halves, holding, keyed, log, race, without_memory,
};

const KEY: u64 = 0;

/// Leaves `key` one permit, on its overflow cell.
fn overflow(limiter: &Keyed, key: u64, now: Duration) {
    let decision = without_memory(|| limiter.check_n_at(&key, LIMIT - 1, now));
    assert!(decision.is_allowed() && decision.is_overflow());
}

fn race_for_last_permit(limiter: &Arc<Keyed>, key: u64, now: Duration) {
    let (left, right) = race(limiter, move |l| l.admits(key, now), |l| l.admits(key, now));
    assert_ne!(left, right);
    assert_eq!(limiter.left(key, now), 0);
}

#[test]
fn one_thread_gets_a_cells_last_permit() {
    for algorithm in algorithms() {
        explore(move || {
            let limiter = keyed(algorithm);
            overflow(&limiter, KEY, START);

            without_memory(|| race_for_last_permit(&limiter, KEY, START));

            let stats = limiter.stats();
            assert_eq!((stats.keys, stats.overflow_decisions), (0, 4));
        });
    }
}

#[test]
fn a_slot_in_the_first_shard_inherits_the_cell() {
    for algorithm in algorithms() {
        explore(move || {
            let limiter = keyed(algorithm);
            overflow(&limiter, KEY, START);

            race_for_last_permit(&limiter, KEY, START);

            assert_eq!(limiter.stats().keys, 1, "the key got no slot");
        });
    }
}

#[test]
fn a_slot_freed_by_a_sweep_inherits_the_cell() {
    // Too soon for GCRA to give a permit back.
    let just_before = LATER - Duration::from_secs(1);
    explore(move || {
        let limiter = keyed(gcra());
        limiter.spend(KEY + 1, LIMIT, START);
        limiter.spend(KEY + 2, LIMIT, START);
        overflow(&limiter, KEY, just_before);

        race_for_last_permit(&limiter, KEY, LATER);

        assert_eq!(limiter.stats().keys, 1, "nothing was swept");
    });
}

#[test]
fn a_slot_made_by_a_split_inherits_the_cell() {
    // A shard that failed to split tries again once its keys would have been idle.
    let retry = PERIOD / LIMIT as u32;
    let just_before = retry - Duration::from_secs(1);
    for ([resident, key, _], [other, ..]) in halves() {
        explore_within(1, move || {
            let limiter = keyed(gcra());
            let spend_on_residents = |now| [resident, other].map(|key| limiter.spend(key, 1, now));
            spend_on_residents(START);
            overflow(&limiter, key, just_before);
            spend_on_residents(just_before);

            race_for_last_permit(&limiter, key, retry);

            assert_eq!(limiter.stats().keys, 3, "no shard split");
        });
    }
}

/// Looking for room for the plan's record sweeps the very key that needs it.
#[test]
fn a_key_that_is_swept_to_make_room_for_its_plan_is_still_charged() {
    explore(|| {
        let (limiter, plan, idle) = (holding(log(), &[KEY]), gcra(), LATER + PERIOD);
        limiter.spend(KEY, 1, NEXT_SEGMENT);

        assert!(without_memory(|| limiter.under(&plan).check_at(&KEY, idle)).is_allowed());

        assert_eq!(limiter.under(&plan).check_n_at(&KEY, 0, idle).remaining(), LIMIT - 1);
    });
}

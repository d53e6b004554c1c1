//! A log is read and changed with its word frozen, while its nodes are taken, freed or moved.

use std::time::Duration;

use ratecore::{Rate, SlidingLog};
use ratecore_loom_tests::{
    Keyed, LATER, LIMIT, Requests, START, explore_atomic, explore_within, has_free_block, holding,
    keyed, log, race,
};

const KEY: u64 = 1;

fn second(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Checks at one instant leave the word as it was, so only the freeze orders them.
#[test]
fn two_checks_at_one_instant_both_reach_the_log() {
    explore_atomic(3, || {
        let limiter = holding(log(), &[KEY]);

        let check = |l: &Keyed| l.check_at(&KEY, START).remaining();
        (race(&limiter, check, check), limiter.left(KEY, START))
    });
}

#[test]
fn two_checks_give_a_log_one_node() {
    explore_atomic(3, || {
        let limiter = holding(log(), &[KEY]);

        let check = |l: &Keyed| l.check_at(&KEY, second(1)).remaining();
        (race(&limiter, check, check), limiter.left(KEY, LATER))
    });
}

#[test]
fn a_log_that_wakes_as_its_node_is_freed_keeps_its_charge() {
    explore_within(2, || {
        let (limiter, idle) = (holding(log(), &[KEY]), LATER + second(1));
        limiter.spend(KEY, 1, second(1));

        race(&limiter, move |l| l.spend(KEY, 1, idle), |l| l.shrink_at(idle));

        assert_eq!(limiter.left(KEY, idle), LIMIT - 1);
    });
}

#[test]
fn a_charge_follows_a_node_that_moves_down() {
    const LOTS: u64 = 70;
    let (neighbour, now) = (2, LATER + second(1));
    explore_within(2, move || {
        let limiter = keyed(SlidingLog::new(Rate::per_minute(100)).unwrap().into());
        // The neighbour fills the first slab until its lots expire, so the key's node is in the next.
        (0..LOTS).for_each(|lot| limiter.spend(neighbour, 1, Duration::from_millis(lot)));
        limiter.spend(KEY, 1, second(2));
        limiter.spend(KEY, 1, second(3));
        limiter.spend(neighbour, 1, now);

        race(&limiter, move |l| l.spend(KEY, 1, now), |l| l.shrink_at(now));

        assert!(has_free_block(&limiter, now), "the node did not move");
        assert_eq!([1, 2, 3].map(|at| 100 - limiter.left(KEY, LATER + second(at))), [3, 2, 1]);
    });
}

//! A limiter's quota changes while a check reads it.

use ratecore::{Decision, FixedWindow, Override, Rate};
use ratecore_loom_tests::{
    Keyed, LIMIT, Requests, START, Wide, explore, explore_atomic, explore_within, gcra, gcra_of,
    halves, holding, keyed, log, race, shapes,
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
    for algorithm in shapes() {
        let limits = explore_within(2, move || {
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

/// A check that spends nothing has no swap to lose, and the two quotas count in different units.
#[test]
fn a_check_never_reads_an_old_state_under_a_new_quota() {
    explore_atomic(2, || {
        let limiter = keyed(gcra());
        let window = FixedWindow::new(Rate::per_minute(LIMIT)).unwrap();
        limiter.set_quota_at(window.into(), START).unwrap();
        limiter.spend(KEY, 1, START);

        race(&limiter, |l| l.check_n_at(&KEY, 0, START).reset_after(), |l| change(l, LIMIT))
    });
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

/// The keys cross over in records, and then go back to their slots.
#[test]
fn a_check_is_charged_once_as_its_slot_widens() {
    explore_within(1, || {
        let limiter = holding(gcra_of(5), &[KEY, 2]);

        let (decision, ()) = race(&limiter, check, |l| l.set_quota_at(log(), START).unwrap());

        assert_eq!(decision.remaining(), decision.limit() - 2);
        assert_eq!(limiter.left(KEY, START), LIMIT - 2);
    });
}

#[test]
fn a_change_does_not_miss_a_shard_that_splits() {
    for ([resident, newcomer, _], [other, ..]) in halves() {
        explore_within(2, move || {
            let limiter = holding(gcra(), &[resident, other]);

            race(&limiter, move |l| l.spend(newcomer, 1, START), |l| change(l, 5));

            assert_eq!([resident, newcomer, other].map(|key| limiter.left(key, START)), [5 - 1; 3]);
        });
    }
}

/// The check may be halfway through the node of the shard's quota when another key's override takes
/// it. A check that spends then loses its swap, but this one has only the generation to warn it.
#[test]
fn a_check_never_reads_the_next_quota_in_its_quotas_node() {
    explore_atomic(2, || {
        let limiter = holding(gcra(), &[KEY]);
        change(&limiter, 4);

        let (decision, ()) = race(
            &limiter,
            |l| l.check_n_at(&KEY, 0, START),
            |l| {
                change(l, LIMIT);
                l.set_override_at(&Wide(0), Override::Quota(gcra_of(6)), None, START).unwrap();
            },
        );

        (decision.limit(), decision.remaining())
    });
}

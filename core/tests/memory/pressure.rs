//! As memory runs short, `needed_bytes` warns first, then logs get coarser, and only then do
//! newcomers share cells.

use std::time::Duration;

use ratecore::{AnyAlgorithm, CallerTime, Decision};

use crate::KIB;
use crate::common::{ByBytes, HOUR, KEY_LENGTHS, MINUTE, Name, SECOND, START};
use crate::common::{every_algorithm, log, seeded};

const MICROSECOND: Duration = Duration::from_micros(1);

fn limiter(algorithm: impl Into<AnyAlgorithm>, budget: usize) -> ByBytes {
    ByBytes::with_options(algorithm.into(), CallerTime, seeded().memory_budget(budget).unwrap())
}

/// Logs of `entries` fill over half of the budget, and then one-call keys arrive until one of them
/// shares a cell.
fn crowd_out_logs(budget: usize, entries: u32) {
    let (limiter, keys) = (limiter(log("10_000/hour"), budget), (budget / 14) as u32 / entries);
    let (gap, name) = (50 * MINUTE / entries, |id| Name { len: 7, id });
    for (entry, id) in (0..entries).flat_map(|entry| (0..keys).map(move |id| (entry, id))) {
        assert!(!name(id).check_n_at(&limiter, 1, gap * entry).is_overflow());
    }
    let at = 50 * MINUTE;
    let fits = |&id: &u32| !name(id).check_n_at(&limiter, 1, at).is_overflow();
    println!("{} newcomers fitted {budget}", (keys..).take_while(fits).count());

    for id in 0..keys {
        assert!(name(id).check_n_at(&limiter, 0, at).is_overflow(), "log {id} of {keys} is exact");
        for entry in (0..entries).step_by(entries as usize / 20) {
            // This cost needs that entry, and all before it, to have expired.
            let cost = u64::from(10_000 - entries + entry + 1);
            let wait = name(id).check_n_at(&limiter, cost, at).retry_after().unwrap();
            let held = at + wait - gap * entry;
            assert!((HOUR..HOUR * 102 / 100).contains(&held), "{held:?} for entry {entry}");
        }
    }
}

#[test]
fn logs_get_under_2_percent_coarser_before_any_newcomer_shares_a_cell() {
    crowd_out_logs(256 * KIB, 300);
    crowd_out_logs(1024 * KIB, 1_000);
    crowd_out_logs(4096 * KIB, 5_000);
}

#[test]
#[ignore = "100 M calls; run it with --release"]
fn logs_get_coarser_before_any_newcomer_shares_a_cell_at_full_size() {
    crowd_out_logs(512 * KIB * KIB, 1_000);
    crowd_out_logs(512 * KIB * KIB, 9_000);
}

/// Follows a log of 1000/min that is called every 100 ms from before a flood until after it.
#[test]
fn a_known_log_holds_permits_under_2_percent_longer_in_a_flood_with_histories() {
    let (limiter, gap) = (limiter(log("1000/min"), 2048 * KIB), SECOND / 10);
    let (known, mut coarse) = (Name { len: 7, id: u32::MAX }, 0);
    for step in 0..1_500 {
        let at = gap * step;
        let decision = known.check_n_at(&limiter, 1, at);
        let (in_use, exact) = (1_000 - decision.remaining(), u64::from(step + 1).min(600));
        let most =
            if decision.is_overflow() { exact.max(u64::from(step + 1).min(611)) } else { exact };
        assert!(decision.is_allowed() && (exact..=most).contains(&in_use), "{at:?}: {decision:?}");
        coarse += u32::from(decision.is_overflow());
        for (id, call) in (30 * step..30 * (step + 1)).flat_map(|id| [(id, 0), (id, 1), (id, 2)]) {
            let _ = Name { len: 7, id }.check_n_at(&limiter, 1, at + MICROSECOND * call);
        }
    }
    assert!(coarse > 0, "the flood fitted the budget");
}

#[test]
fn a_key_with_one_call_stays_exact_when_it_comes_back_in_a_flood_of_such_keys() {
    let limiter = limiter(log("100/min"), 2048 * KIB);
    let check = |id, at| Name { len: 7, id }.check_n_at(&limiter, 1, at);
    assert!((0..50_000).filter(|&id| check(id, START).is_overflow()).count() > 10_000);
    for (second, id) in (1..10).flat_map(|second| (0..50).map(move |id| (second, id))) {
        assert_eq!(check(id, second * SECOND), Decision::new(100, 99 - u64::from(second), MINUTE));
    }
}

#[test]
fn needed_bytes_reach_the_budget_before_the_first_overflow_and_not_long_before() {
    let floods: [(&[usize], u32); 4] = [(&[7], 1), (&[119], 3), (&KEY_LENGTHS, 2), (&[15], 400)];
    for algorithm in every_algorithm("1000/day") {
        let is_log = algorithm == log("1000/day").into();
        for (lengths, calls) in floods.into_iter().filter(|&(_, calls)| is_log || calls < 10) {
            for budget in [32 * KIB, 200 * KIB, 1500 * KIB] {
                let limiter = limiter(algorithm, budget);
                let call = |limiter: &ByBytes, turn: u32| {
                    // Long logs take turns, since only a decision shows that one is coarse.
                    let id =
                        if calls < 10 { turn / calls } else { turn % (budget as u32 / 8 / calls) };
                    let name = Name { len: lengths[id as usize % lengths.len()], id };
                    name.check_n_at(limiter, 1, MICROSECOND * turn).is_overflow()
                };
                let exact = (0..).take_while(|&turn| !call(&limiter, turn)).count() as u32;

                // The seed is fixed, so a second run overflows at the same call.
                let (limiter, mut most) = (self::limiter(algorithm, budget), 0);
                for turn in 0..exact {
                    assert!(!call(&limiter, turn));
                    if (exact - 1 - turn).is_multiple_of(exact / 20 + 1) {
                        most = most.max(limiter.stats().needed_bytes);
                        let is_early = turn < exact / 3 && budget > 1024 * KIB;
                        assert!(!is_early || most < budget * 3 / 4, "{most} at {turn} of {exact}");
                    }
                }
                assert!(most >= budget, "{most} of {budget}, {lengths:?}, {calls}, {algorithm:?}");
            }
        }
    }
}

#[test]
fn idle_keys_are_not_needed_and_do_not_hide_a_few_long_logs() {
    let limiter = limiter(log("10_000/min"), 16 * KIB * KIB);
    let check = |id, at| assert!(Name { len: 7, id }.check_n_at(&limiter, 1, at).is_allowed());
    (0..50_000).for_each(|id| check(id, START));
    let crowd = limiter.stats().needed_bytes;
    (0..20 * 5_000).for_each(|turn| check(turn % 20, MINUTE + MICROSECOND * turn));
    let stats = limiter.stats();
    assert_eq!((stats.keys, stats.live_keys), (50_000, 20));
    assert!((20 * 5_000 * 6..crowd / 3).contains(&stats.needed_bytes), "{stats:?}, from {crowd}");
}

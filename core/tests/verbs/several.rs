//! Several limits in one call: all are charged, or none.

use ratecore::{Denial, Limiter, Outcome, UnkeyedLimiter, check_all};

use crate::common::{NANOSECOND, SECOND, gcra, log};
use crate::one_key::both;
use crate::{ALICE, BOB, KIB, Spending, each, each_pair, fixed, keyed, keyed_within, seconds};

fn verdict(outcome: Outcome) -> (bool, Option<usize>) {
    (outcome.decision.is_allowed(), outcome.binding)
}

#[test]
fn a_denial_by_one_limit_charges_no_other() {
    for (slow, fast) in each_pair("10/min", "1/s") {
        let ((a, _), (b, _)) = (keyed(slow), keyed(fast));
        let both = || check_all([a.request(ALICE, 1), b.request(ALICE, 1)]);
        assert_eq!([verdict(both()), verdict(both())], [(true, Some(1)), (false, Some(1))]);
        assert_eq!(a.left(ALICE), 9);
    }
}

#[test]
fn limits_may_differ_in_key_algorithm_and_clock() {
    let (pace, clock) = keyed(gcra("10/s", 10));
    let daily = Limiter::new(fixed("1000/day"));
    let everyone = UnkeyedLimiter::new(log("25/hour"));
    let check =
        || check_all((pace.request(ALICE, 5), daily.request("acme", 1), everyone.request(10)));

    assert_eq!([verdict(check()), verdict(check())], [(true, Some(0)); 2]);
    clock.advance(SECOND);
    assert_eq!(verdict(check()), (false, Some(2)));
    assert_eq!([pace.left(ALICE), daily.check_n("acme", 0).remaining()], [10, 998]);
}

#[test]
fn an_admission_reports_the_first_limit_with_the_fewest_left() {
    for algorithm in each("10/min") {
        let (limiter, _) = keyed(algorithm);
        // The keys are new in the first round and known in the second.
        for remaining in [6, 2] {
            let costs = [(&1_u64, 1), (&2, 4), (&3, 4), (&4, 0)];
            let outcome = check_all(costs.map(|(key, cost)| limiter.request(key, cost)));
            assert_eq!((outcome.binding, outcome.decision.remaining()), (Some(1), remaining));
        }
    }
}

#[test]
fn the_wait_is_the_shortest_that_satisfies_every_limit() {
    for (fast, slow) in each_pair("1/s", "1/min") {
        let (fast, clock) = keyed(fast);
        let slow = UnkeyedLimiter::with_clock(slow, &clock);
        let all = || check_all((fast.request(ALICE, 1), slow.request(1), fast.request(BOB, 1)));
        assert!(all().decision.is_allowed());

        let denied = all();
        assert_eq!((denied.binding, denied.decision), (Some(1), slow.peek()));
        clock.advance(denied.decision.retry_after().unwrap() - NANOSECOND);
        assert!(!all().decision.is_allowed());
        clock.advance(NANOSECOND);
        assert!(all().decision.is_allowed());
    }
}

#[test]
fn never_binds_before_any_wait() {
    let (limiter, _) = keyed(gcra("1/day", 1));
    limiter.spend(ALICE, 1);
    let outcome = check_all([(ALICE, 1), (BOB, 2), (ALICE, 1)].map(|(k, n)| limiter.request(k, n)));
    assert_eq!((outcome.binding, outcome.decision.denial()), (Some(1), Some(Denial::Never)));
}

/// Neither a new key nor a charge to an overflow cell could be undone.
#[test]
fn a_request_that_is_already_refused_writes_nothing() {
    let [(empty, _), (spent, _)] = [(); 2].map(|()| keyed(gcra("1/min", 1)));
    let (flooded, _) = keyed_within(32 * KIB, gcra("1/hour", 10_000));
    let homeless = flooded.flood();
    spent.spend(ALICE, 1);
    let state = || (empty.stats(), flooded.stats(), flooded.peek(&homeless));
    let before = state();

    let requests =
        [empty.request(ALICE, 1), flooded.request(&homeless, 1), spent.request(ALICE, 1)];
    assert_eq!(verdict(check_all(requests)), (false, Some(2)));
    assert_eq!(state(), before);
}

#[test]
fn a_key_that_is_named_twice_pays_twice_or_not_at_all() {
    for algorithm in each("5/min") {
        let (limiter, _) = keyed(algorithm);
        let twice = |cost| check_all([limiter.request(ALICE, cost), limiter.request(ALICE, cost)]);
        assert_eq!((verdict(twice(3)), limiter.left(ALICE)), ((false, Some(1)), 5));
        let outcome = twice(2);
        assert_eq!((verdict(outcome), outcome.decision.remaining()), ((true, Some(1)), 1));
        assert_eq!((verdict(twice(1)), limiter.left(ALICE)), ((false, Some(1)), 1));
    }
}

#[test]
fn a_key_that_is_named_twice_is_told_the_wait_for_the_sum() {
    for (key, _) in each("5/min").flat_map(both) {
        assert_eq!(key.check_all([3, 3]).denial(), Some(Denial::Never));
        for spent in [2, 3] {
            key.spend(spent);
            assert_eq!(key.check_all([2, 2]), key.check(4));
        }
    }
}

#[test]
fn absent_limits_keep_their_positions() {
    let (limiter, _) = keyed(log("1/min"));
    let optional = |keys: [Option<&'static u64>; 3]| {
        verdict(check_all(keys.map(|key| key.map(|key| limiter.request(key, 1)))))
    };
    assert_eq!(optional([None; 3]), (true, None));
    assert_eq!(optional([None, Some(ALICE), None]), (true, Some(1)));
    assert_eq!(optional([None, None, Some(ALICE)]), (false, Some(2)));
    assert_eq!(optional([Some(BOB), None, Some(BOB)]), (false, Some(2)));
}

#[test]
fn requests_that_are_lent_give_receipts_if_all_passed() {
    for algorithm in each("5/min") {
        let (limiter, clock) = keyed(algorithm);
        let everyone = UnkeyedLimiter::with_clock(algorithm, &clock);
        limiter.spend(ALICE, 1);
        clock.advance(seconds(1));
        for (cost, is_allowed) in [(5, true), (6, false)] {
            let mut users = Vec::from([ALICE, BOB].map(|key| limiter.request(key, 2)));
            let mut shared = everyone.request(cost);
            let outcome = check_all((users.as_mut_slice(), &mut shared));
            assert_eq!(outcome.decision.is_allowed(), is_allowed);

            let refunded = is_allowed.then_some(true);
            assert_eq!(shared.receipt().map(|receipt| everyone.refund(receipt)), refunded);
            for user in users {
                assert_eq!(user.receipt().map(|receipt| limiter.refund(receipt)), refunded);
            }
            let left = [limiter.left(ALICE), limiter.left(BOB), everyone.check_n(0).remaining()];
            assert_eq!(left, [4, 5, 5]);
        }
    }
}

#[test]
fn a_charge_that_was_undone_has_no_receipt() {
    let (limiter, _) = keyed(gcra("5/min", 5));
    let mut requests = [limiter.request(ALICE, 3), limiter.request(ALICE, 3)];
    assert!(!check_all(&mut requests).decision.is_allowed());
    assert!(requests.into_iter().all(|request| request.receipt().is_none()));
}

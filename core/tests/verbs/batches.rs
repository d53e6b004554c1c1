//! A batch gives the results of its checks in order.

use std::cell::Cell;
use std::time::Duration;

use ratecore::{AnyAlgorithm, CallerTime, Clock, Decision, Limiter, Nanos, Override};

use crate::common::{Name, SECOND, START, gcra, log, one_key, seeded};
use crate::{ALICE, each, keyed, quota, seconds};

/// Reads zero until it has been read `readings_left` times, and `later` from then on.
struct JumpingClock {
    readings_left: Cell<u64>,
    later: Duration,
}

impl JumpingClock {
    fn new(later: Duration) -> Self {
        Self { readings_left: Cell::new(u64::MAX), later }
    }
}

impl Clock for JumpingClock {
    fn now(&self) -> Nanos {
        let left = self.readings_left.get();
        self.readings_left.set(left.saturating_sub(1));
        if left == 0 { self.later.as_nanos().try_into().unwrap() } else { 0 }
    }
}

#[test]
fn a_batch_of_any_size_equals_its_checks_in_order() {
    for algorithm in each("5/min") {
        let [(batched, batched_clock), (single, single_clock)] = [algorithm; 2].map(keyed);
        for limiter in [&batched, &single] {
            limiter.set_override(&0_u64, quota(log("9/min")), Some(seconds(30))).unwrap();
            limiter.set_override(&1_u64, Override::Blocked, Some(seconds(50))).unwrap();
        }
        let (mut decisions, mut expected) = (Vec::new(), Vec::new());
        for len in [0, 1, 31, 32, 33, 64, 100, 3_000] {
            let requests = Vec::from_iter((0..len).map(|at: u64| (at % (len / 4 + 1), at % 7)));
            batched.check_batch(requests.iter().map(|(key, cost)| (key, *cost)), &mut decisions);
            expected.extend(requests.iter().map(|(key, cost)| single.check_n(key, *cost)));
            assert_eq!(decisions, expected);
            batched_clock.advance(seconds(11));
            single_clock.advance(seconds(11));
        }
    }
}

#[test]
fn a_batch_takes_keys_of_any_length_at_the_callers_time() {
    let names = Vec::from_iter((0..200).map(|at| Name::of_any_length(at % 50)));
    let keys = Vec::from_iter(names.iter().map(|name| name.with_bytes(<[u8]>::to_vec)));
    for algorithm in each("5/min") {
        let [batched, single] = [(); 2].map(|()| Limiter::with_clock(algorithm, CallerTime));
        for now in [START, seconds(45), seconds(70)] {
            let mut decisions = Vec::new();
            batched.check_batch_at(keys.iter().map(|key| (&key[..], 2)), &mut decisions, now);
            let expected =
                Vec::from_iter(names.iter().map(|name| name.check_n_at(&single, 2, now)));
            assert_eq!(decisions, expected);
        }
    }
}

#[test]
fn a_batch_of_known_keys_reads_the_clock_once() {
    let clock = JumpingClock::new(SECOND);
    let limiter = Limiter::with_options(gcra("5/min", 5), &clock, seeded());
    let keys = Vec::from_iter(0..32_u64);
    let batch = || limiter.check_batch(keys.iter().map(|key| (key, 1)), &mut Vec::new());
    batch();
    let before = clock.readings_left.get();
    batch();
    assert_eq!(before - clock.readings_left.get(), 1);
}

/// The decisions for `costs` on a key with one permit left, if the clock jumps after the batch has
/// first read it.
fn batch_across_jump(algorithm: AnyAlgorithm, costs: &[u64], later: Duration) -> Vec<Decision> {
    let clock = JumpingClock::new(later);
    let limiter = Limiter::with_options(algorithm, &clock, seeded());
    assert!(limiter.check_n(ALICE, 4).is_allowed());
    clock.readings_left.set(1);
    let mut decisions = Vec::new();
    limiter.check_batch(costs.iter().map(|&cost| (ALICE, cost)), &mut decisions);
    decisions
}

#[test]
fn a_keys_requests_stay_in_order_when_the_clock_jumps_during_a_batch() {
    let triples = (0..64).map(|bits| [0, 2, 4].map(|shift| [0, 1, 2, 5][bits >> shift & 3]));
    for algorithm in each("5/min") {
        for (costs, later) in triples.clone().flat_map(|c| [(c, seconds(15)), (c, seconds(200))]) {
            let in_order = |before_jump| {
                let check = one_key(algorithm);
                assert!(check(4, START).is_allowed());
                let time = |at| if at < before_jump { START } else { later };
                Vec::from_iter(costs.iter().enumerate().map(|(at, &cost)| check(cost, time(at))))
            };
            let decisions = batch_across_jump(algorithm, &costs, later);
            let is_in_order = (0..=costs.len()).any(|before| in_order(before) == decisions);
            assert!(is_in_order, "{costs:?} with a jump to {later:?}: {decisions:#?}");
        }
    }
}

#[test]
fn a_denial_on_a_reading_that_has_gone_stale_is_checked_again() {
    for algorithm in each("5/min") {
        let decisions = batch_across_jump(algorithm, &[1, 5, 1], seconds(200));
        assert!(decisions.iter().map(Decision::is_allowed).eq([true, true, false]));
    }
}

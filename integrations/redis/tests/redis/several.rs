//! Several limits on one request.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ratecore::{ManualClock, Rate};
use ratecore_redis::{Outcome, Request, block_on, check_all};
use ratecore_redis_servers::{Server, unused_url};

use crate::support::{
    Limiter, SHORT_TIMEOUT, gcra, open, open_impatient, open_on, permits, shared, standing,
};

#[test]
fn when_all_allow_each_is_charged_and_the_scarcest_binds() {
    let Some(server) = Server::start() else { return };
    let [wide, narrow] = limits(&server, ["10/min", "3/min"]);
    let outcome = check([wide.request("alice", 2), narrow.request("alice", 1)]);
    assert_eq!((outcome.binding, outcome.decision.remaining()), (Some(1), 2));
    assert_eq!(remaining([&wide, &narrow]), [8, 2]);

    assert!(outcome.receipts.into_iter().all(|receipt| block_on(receipt.unwrap().refund())));
    assert_eq!(remaining([&wide, &narrow]), [10, 3]);
}

#[test]
fn when_one_denies_none_is_charged() {
    let Some(server) = Server::start() else { return };
    let [wide, narrow] = limits(&server, ["10/min", "1/s"]);
    // Spent elsewhere, so that only Redis can tell, once the other has been charged.
    let [elsewhere] = limits(&server, ["1/s"]);
    let _ = shared(elsewhere.check("alice"));

    for _ in 0..2 {
        let outcome = check([wide.request("alice", 1), narrow.request("alice", 1)]);
        assert_eq!((outcome.binding, outcome.decision.is_allowed()), (Some(1), false));
        assert!(outcome.receipts.is_empty());
        assert_eq!(remaining([&wide, &narrow]), [10, 0]);
    }
}

#[test]
fn of_those_that_deny_the_longest_wait_binds() {
    let Some(server) = Server::start() else { return };
    let rates = ["1/s", "1/h", "1/min"];
    assert!(check(limits(&server, rates).map(|it| it.request("alice", 1))).decision.is_allowed());

    let outcome = check(limits(&server, rates).map(|limit| limit.request("alice", 1)));
    assert_eq!(outcome.binding, Some(1));
    assert_eq!(outcome.decision.retry_after(), Some(Duration::from_secs(3_600)));
}

#[test]
fn an_uncharged_limit_spends_nothing_but_can_deny() {
    let Some(server) = Server::start() else { return };
    let [charged, guard] = limits(&server, ["10/min", "1/min"]);
    let both = || check([charged.request("alice", 1), guard.request("alice", 1).uncharged()]);
    assert_eq!(both().binding, Some(0));
    assert_eq!(remaining([&charged, &guard]), [9, 1]);

    let _ = shared(guard.check("alice"));
    assert!(!both().decision.is_allowed());
    assert_eq!(remaining([&charged, &guard]), [9, 0]);
}

#[test]
fn one_key_named_twice_pays_for_both_or_neither() {
    let Some(server) = Server::start() else { return };
    let [limit] = limits(&server, ["5/min"]);
    let twice = |cost| check([cost; 2].map(|cost| limit.request("alice", cost))).decision;
    assert!(!twice(3).is_allowed());
    assert!(twice(2).is_allowed());
    assert_eq!(remaining([&limit]), [1]);
}

#[test]
fn no_limits_allow_everything() {
    let outcome = check([]);
    assert_eq!((outcome.binding, outcome.decision.is_allowed()), (None, true));
}

#[test]
fn the_outcome_is_a_fallback_if_any_limit_was() {
    let Some(server) = Server::start() else { return };
    let [binding] = limits(&server, ["2/min"]);
    let cut_off: Limiter = open(&unused_url()).limiter("api", permits(10));
    let outcome = block_on(check_all([binding.request("alice", 1), cut_off.request("alice", 1)]));
    assert_eq!((outcome.binding, outcome.decision.is_fallback()), (Some(0), true));
}

#[test]
fn the_limits_share_one_timeout() {
    let Some(server) = Server::start() else { return };
    // A store for each, since one that has timed out makes no further call wait.
    let limits: [Limiter; 6] =
        [(); 6].map(|()| open_impatient(&server.url()).limiter("api", permits(5)));
    server.pause();
    let start = Instant::now();
    let outcome = block_on(check_all(limits.iter().map(|it| it.request("alice", 1))));
    assert!(start.elapsed() < 4 * SHORT_TIMEOUT, "{:?}", start.elapsed());
    assert!(outcome.decision.is_allowed() && outcome.decision.is_fallback());
}

/// A new instance, whose time stands still. Each limit is named after its rate.
fn limits<const N: usize>(server: &Server, rates: [&str; N]) -> [Limiter; N] {
    let store = open_on(&Arc::new(ManualClock::new()), &server.url());
    rates.map(|rate| store.limiter(rate, gcra(rate.parse::<Rate>().unwrap())))
}

#[track_caller]
fn check<const N: usize>(requests: [Request; N]) -> Outcome {
    let outcome = block_on(check_all(requests));
    assert!(!outcome.decision.is_fallback());
    outcome
}

fn remaining<const N: usize>(limits: [&Limiter; N]) -> [u64; N] {
    limits.map(|limit| standing(limit, "alice").remaining())
}

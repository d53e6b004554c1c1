//! Replies that are lost, and instances that are far away.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use ratecore::{Gcra, Rate};
use ratecore_redis::{OnOutage, Store, block_on};
use ratecore_redis_servers::Server;

use crate::support::proxy::{Loss, Proxy};
use crate::support::{Limiter, alone, open, permits, shared, standing_once_back, until};

/// Silence takes this long to notice.
const TIMEOUT: Duration = Duration::from_millis(1_500);

#[test]
fn a_check_whose_reply_is_lost_is_charged_once_and_not_granted() {
    for_each_loss(|limiter, lose_next_reply| {
        let _ = shared(limiter.check("alice"));
        lose_next_reply();
        assert!(!alone(limiter.check("alice")).is_allowed());
        assert_eq!(standing_once_back(limiter, "alice").remaining(), 8);
    });
}

#[test]
fn a_refund_whose_reply_is_lost_is_made_once() {
    for_each_loss(|limiter, lose_next_reply| {
        let _ = shared(limiter.check_n("alice", 6));
        let (_, receipt) = block_on(limiter.request("alice", 2).check_refundable());
        lose_next_reply();
        assert!(!block_on(receipt.unwrap().refund()));
        assert_eq!(standing_once_back(limiter, "alice").remaining(), 4);
    });
}

/// Gives `test` a limit of ten, behind a proxy, that admits nothing on its own.
fn for_each_loss(test: fn(&Limiter, &dyn Fn())) {
    let Some(server) = Server::start() else { return };
    let proxy = Proxy::start(&server, Duration::ZERO);
    let store = Store::builder(proxy.url()).timeout(TIMEOUT).open().unwrap();
    let quota = Gcra::new(Rate::per_day(10), 10).unwrap().into();
    for loss in [Loss::HangUp, Loss::Silence] {
        let limiter = store.limiter_with(&format!("{loss:?}"), quota, OnOutage::DenyAll);
        test(&limiter, &|| proxy.lose_next_reply(loss));
    }
}

#[test]
fn a_distant_instance_needs_one_round_trip_for_a_key_that_a_near_one_keeps_busy() {
    const QUOTA: u64 = 1_000_000;
    const CHECKS: u64 = 20;

    let Some(server) = Server::start() else { return };
    let proxy = Proxy::start(&server, Duration::from_millis(3));
    let [near, distant]: [Limiter; 2] =
        [&server.url(), proxy.url()].map(|url| open(url).limiter("api", permits(QUOTA)));
    let is_over = AtomicBool::new(false);

    let has_turns = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                assert!(shared(near.check("hot")).is_allowed());
            }
        });
        until("the key is busy", || server.script_calls() > 100);
        let has_turns = (0..CHECKS).all(|_| !block_on(distant.check("hot")).is_fallback());
        is_over.store(true, Relaxed);
        has_turns
    });
    assert!(has_turns);
    // A call is sent again if the machine stalls under it.
    let tries = proxy.script_calls();
    assert!((CHECKS..CHECKS + 5).contains(&tries), "{tries} tries");
}

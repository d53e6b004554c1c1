//! Instances that have different quotas for one limit do not misread each other's state.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use ratecore::{AnyAlgorithm, Decision, ManualClock, Rate, UnkeyedLimiter};
use ratecore_redis_servers::Server;

use crate::support::{Limiter, algorithms, open_on, permits, shared, standing};

#[test]
fn two_quotas_admit_no_more_than_they_would_apart() {
    for_each_pair(|name, clock, [(old, old_quota), (new, new_quota)]| {
        let apart = [old_quota, new_quota].map(|it| UnkeyedLimiter::with_clock(it, clock));
        let (mut together, mut each) = (0, [0; 2]);
        for _ in 0..60 {
            clock.advance(Duration::from_secs(3));
            for _ in 0..3 {
                for (side, instance) in [old, new].into_iter().enumerate() {
                    together += u32::from(shared(instance.check("alice")).is_allowed());
                    each[side] += u32::from(apart[side].check().is_allowed());
                }
            }
            assert!(together <= each[0] + each[1], "{name}: {together} against {each:?}");
        }
        assert!(together >= each[0].min(each[1]) / 2, "{name}: only {together} against {each:?}");
    });
}

#[test]
fn a_wait_is_neither_too_short_nor_too_long() {
    const INSTANT: Duration = Duration::from_nanos(1);

    for_each_pair(|name, clock, instances| {
        let (mut rng, mut waits) = (Rng::with_seed(1), 0);
        for _ in 0..40 {
            clock.advance(Duration::from_millis(rng.u64(1..2_000)));
            let ((instance, _), cost) = (instances[rng.usize(..2)], rng.u64(1..=5));
            let Some(wait) = check_afresh(instance, cost).retry_after() else { continue };
            clock.advance(wait - INSTANT);
            assert!(!check_afresh(instance, cost).is_allowed(), "{name}: {wait:?} is too long");
            clock.advance(INSTANT);
            assert!(check_afresh(instance, cost).is_allowed(), "{name}: {wait:?} is too short");
            waits += 1;
        }
        assert_ne!(waits, 0, "{name}");
    });
}

#[test]
fn a_new_instance_counts_what_the_old_one_admitted() {
    let Some(server) = Server::start() else { return };
    let clock = Arc::new(ManualClock::new());
    let instance =
        |count| -> Limiter { open_on(&clock, &server.url()).limiter("api", permits(count)) };
    assert!(shared(instance(60).check_n("alice", 60)).is_allowed());
    assert_eq!(standing(&instance(70), "alice").remaining(), 10);
}

/// Pairs each algorithm at one rate with each at another.
fn for_each_pair(test: fn(&str, &ManualClock, [(&Limiter, AnyAlgorithm); 2])) {
    let Some(server) = Server::start() else { return };
    let clock = Arc::new(ManualClock::new());
    let [first, second] = [(); 2].map(|()| open_on(&clock, &server.url()));
    for (old_name, old) in algorithms(Rate::per_minute(20)) {
        for (new_name, new) in algorithms("5/40s".parse().unwrap()) {
            let name = format!("{old_name} to {new_name}");
            clock.set(Duration::ZERO);
            test(
                &name,
                &clock,
                [(&first.limiter(&name, old), old), (&second.limiter(&name, new), new)],
            );
        }
    }
}

/// Rules out a denial from memory, whose wait does not count the other instance's latest charges.
fn check_afresh(instance: &Limiter, cost: u64) -> Decision {
    let _ = standing(instance, "alice");
    shared(instance.check_n("alice", cost))
}

//! A thread's clock reading is older than the state that it goes on to see.

use std::sync::Arc;

use ratecore::{Decision, UnkeyedLimiter};
use ratecore_loom_tests::{LATER, LIMIT, LaggingClock, explore, gcra, keyed_on, race};

/// Races a lagging check for one permit against a punctual one for all the others. By the stale
/// reading, the punctual thread has left a little less than one.
fn race_for_whole_burst(clock: &LaggingClock, check: impl Fn(u64) -> Decision + 'static) -> bool {
    clock.set(LATER);

    let (punctual, lagging) =
        race(&Arc::new(check), |check| check(LIMIT - 1), |check| clock.lagging(|| check(1)));

    assert!(punctual.is_allowed() && lagging.is_allowed());
    clock.was_confirmed()
}

#[test]
fn a_stale_reading_does_not_deny_an_unkeyed_check() {
    let confirmed = explore(|| {
        let clock = LaggingClock::default();
        let limiter = UnkeyedLimiter::with_clock(gcra(), clock.clone());
        race_for_whole_burst(&clock, move |cost| limiter.check_n(cost))
    });
    assert!(confirmed.contains(&true));
}

#[test]
fn a_stale_reading_does_not_deny_a_known_key() {
    let confirmed = explore(|| {
        let clock = LaggingClock::default();
        let limiter = keyed_on(gcra(), clock.clone());
        assert!(limiter.check("key").is_allowed());
        race_for_whole_burst(&clock, move |cost| limiter.check_n("key", cost))
    });
    assert!(confirmed.contains(&true));
}

#[test]
fn a_stale_reading_does_not_deny_a_new_key() {
    let confirmed = explore(|| {
        let clock = LaggingClock::default();
        let limiter = keyed_on(gcra(), clock.clone());
        race_for_whole_burst(&clock, move |cost| limiter.check_n("key", cost))
    });
    assert!(confirmed.contains(&true));
}

/// By the stale reading the swept keys were still busy, and the newcomer might be one of them.
#[test]
fn a_stale_reading_does_not_deny_a_newcomer_after_a_sweep() {
    let confirmed = explore(|| {
        let clock = LaggingClock::default();
        let limiter = keyed_on(gcra(), clock.clone());
        for key in ["one", "two"] {
            assert!(limiter.check_n(key, LIMIT).is_allowed());
        }
        clock.set(LATER);

        let (punctual, lagging) =
            race(&limiter, |l| l.check("three"), |l| clock.lagging(|| l.check("four")));

        assert!(punctual.is_allowed() && lagging.is_allowed());
        clock.was_confirmed()
    });
    assert!(confirmed.contains(&true));
}

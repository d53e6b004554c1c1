//! The edges of the timeline: just before a retry, and long after the promised uptime.

use std::time::Duration;

use ratecore_algorithms::{Algorithm, Denial, FixedWindow, MAX_WORD, Nanos};

use crate::key::Key;
use crate::samples::samples;
use crate::{SECOND, nanos, rate};

#[test]
fn a_denial_is_narrow_in_the_last_ten_microseconds_of_its_wait() {
    for (quota, algorithm) in samples().filter(|(quota, _)| quota.count != 0) {
        let (mut key, limit) = (Key::new(algorithm), quota.limit());
        let full_at = SECOND + nanos(key.check(SECOND, limit).reset_after());
        // Narrowness is estimated to 64 bits, and may err by this much on the side of confirming.
        let slack = ((quota.period * (quota.period + u128::from(full_at))) >> 64) as Nanos + 1;
        for (wait, is_narrow) in [(10_001 + slack, false), (10_000, true), (1, true), (0, false)] {
            let now = full_at - wait;
            if now >= SECOND {
                for step in key.step(now, limit).into_iter().chain([key.consult(now, limit)]) {
                    assert_eq!(step.is_narrow, is_narrow, "{quota:?} with {wait} ns to wait");
                }
                assert!(!key.consult(now, 0).is_narrow, "{quota:?}");
            }
        }
    }
}

#[test]
fn time_stands_still_before_a_word_can_overflow() {
    for (quota, algorithm) in samples().filter(|(quota, _)| quota.count != 0) {
        let mut key = Key::new(algorithm);
        key.spend(Nanos::MAX - 1, algorithm.limit());
        assert!(key.word <= MAX_WORD, "{quota:?}");
        assert_eq!(key.check(Nanos::MAX, 1).denial(), Some(Denial::Later), "{quota:?}");
    }
}

#[test]
fn an_offset_brings_the_standstill_forward() {
    let window = FixedWindow::new(rate("5/min")).unwrap().with_offset(Duration::from_secs(50));
    let mut key = Key::new(window);
    key.spend(Nanos::MAX - 49 * SECOND, 5);
    assert_eq!(key.check(Nanos::MAX, 1).denial(), Some(Denial::Later));
}

#[test]
fn an_offset_replaces_the_one_before() {
    let window = FixedWindow::new(rate("5/min")).unwrap();
    let [first, second] = [7, 20].map(Duration::from_secs);
    assert_eq!(window.with_offset(first).with_offset(second), window.with_offset(second));
    assert_eq!(window.with_offset(first).with_offset(Duration::ZERO), window);
}

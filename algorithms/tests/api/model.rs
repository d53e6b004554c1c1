//! Every algorithm against its naive model.

use ratecore_algorithms::{Algorithm, Decision, Nanos};

use crate::key::Key;
use crate::reference::Model;
use crate::samples::samples;
use crate::traffic::Traffic;

/// Calls `request` again and again on each sample, with a key that has `room` for lots if given.
fn for_each_request(room: Option<usize>, request: impl Fn(&mut Traffic, &mut Key, &mut Model)) {
    for (quota, algorithm) in samples() {
        // Shown on failure, where the last line names the culprit.
        println!("{quota:?}");
        for mut traffic in Traffic::runs(quota) {
            let mut key = Key::with_room(algorithm, room.unwrap_or(algorithm.max_lots()));
            let mut model = Model::new(quota);
            for _ in 0..Traffic::REQUESTS {
                request(&mut traffic, &mut key, &mut model);
            }
        }
    }
}

fn assert_exact(check: fn(&mut Key, Nanos, u64) -> Decision) {
    for_each_request(None, |traffic, key, model| {
        let (now, cost) = traffic.next(key);
        let (word, consulted) = (key.word, key.consult(now, cost));
        let decision = check(key, now, cost);
        model.assert_exact(now.into(), cost, &decision);
        assert_eq!((consulted.word, consulted.decision), (word, decision));
        assert!(key.word == word || (decision.is_allowed() && cost != 0), "nothing was spent");
        assert!(!key.history.is_blurred());
    });
}

#[test]
fn every_figure_is_exact_when_the_word_is_asked_first() {
    assert_exact(Key::check);
}

#[test]
fn every_figure_is_exact_when_the_history_is_always_asked() {
    assert_exact(Key::check_by_history);
}

#[test]
fn a_clock_that_turns_back_admits_no_more() {
    for_each_request(None, |traffic, key, model| {
        traffic.falter();
        let (now, cost) = traffic.next(key);
        model.assert_no_more(now.into(), cost, &key.check(now, cost));
    });
}

#[test]
fn a_history_without_enough_room_admits_no_more() {
    for room in [1, 3] {
        for_each_request(Some(room), |traffic, key, model| {
            let (now, cost) = traffic.next(key);
            model.assert_no_more(now.into(), cost, &key.check(now, cost));
        });
    }
}

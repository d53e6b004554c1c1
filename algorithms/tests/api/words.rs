//! What a store can learn from a key's word alone.

use ratecore_algorithms::{
    Algorithm, AnyAlgorithm, FRESH, Gcra, MAX_WORD, SlidingLog, SlidingWindow,
};

use crate::key::Key;
use crate::samples::samples;
use crate::{SECOND, nanos, rate};

#[test]
fn a_store_has_a_billion_words_for_its_markers() {
    assert_eq!(u64::MAX - MAX_WORD, 1 << 30);
}

#[test]
fn a_word_is_idle_from_the_instant_that_its_key_is_full() {
    for (quota, algorithm) in samples().filter(|(quota, _)| quota.count != 0) {
        for (now, cost) in [(0, 1), (1_234 * SECOND + 5, quota.limit())] {
            let mut key = Key::new(algorithm);
            let full_at = now + nanos(key.check(now, cost).reset_after());
            assert_eq!(algorithm.idle_at(key.word), full_at, "{quota:?}");
            assert!(key.word > algorithm.idle_ceiling(full_at - 1), "{quota:?}");
            assert!(key.word <= algorithm.idle_ceiling(full_at), "{quota:?}");
        }
    }
}

#[test]
fn the_idle_ceiling_is_the_largest_idle_word() {
    for (quota, algorithm) in samples() {
        assert_eq!(algorithm.idle_at(FRESH), 0, "{quota:?}");
        for now in [0, 1, SECOND, 1_000_000 * SECOND + 7] {
            let ceiling = algorithm.idle_ceiling(now);
            assert!(algorithm.idle_at(ceiling) <= now, "{quota:?} at {now}");
            assert!(algorithm.idle_at(ceiling + 1) > now, "{quota:?} at {now}");
        }
    }
}

#[test]
fn an_algorithm_says_what_state_it_needs() {
    fn needs(algorithm: impl Algorithm) -> (bool, usize) {
        (algorithm.can_step(), algorithm.max_lots())
    }
    let window = |text, segments| SlidingWindow::new(rate(text), segments).unwrap();
    let log = |text| SlidingLog::new(rate(text)).unwrap();

    assert_eq!(needs(Gcra::new(rate("5/s"), 5).unwrap()), (true, 0));
    assert_eq!(needs(window("255/min", 4)), (true, 0));
    assert_eq!(needs(window("1000/min", 4)), (true, 4));
    assert_eq!(needs(window("5/min", 60)), (true, 5));
    assert_eq!(needs(window("33_554_431/min", 128)), (true, 128));
    assert_eq!(needs(window("33_554_432/min", 128)), (false, 128));
    assert_eq!(needs(log("5/min")), (false, 5));
    assert_eq!(needs(log("0/min")), (false, 1));
}

#[test]
fn a_quota_comes_back_from_its_words_and_has_an_id_of_its_own() {
    for (quota, algorithm) in samples() {
        assert_eq!(AnyAlgorithm::from_words(algorithm.to_words()), algorithm, "{quota:?}");
        for (_, other) in samples() {
            assert_eq!(algorithm.id() == other.id(), algorithm == other, "{quota:?}, {other:?}");
        }
    }
}

#[test]
fn a_quota_comes_back_from_its_parameters() {
    for (quota, algorithm) in samples() {
        let parameters = algorithm.to_parameters();
        assert_eq!(AnyAlgorithm::from_parameters(parameters), Some(algorithm), "{quota:?}");
    }
}

#[test]
fn any_parameters_make_the_quota_that_they_describe_or_none() {
    let extremes = [0, 1, 3, 64, SECOND, u64::MAX];
    let mut quotas = 0;
    for combination in 0..extremes.len().pow(5) {
        let pick = |place| extremes[combination / extremes.len().pow(place) % extremes.len()];
        for kind in 0..5 {
            let [marks, period, offset, limit, scale] = [0, 1, 2, 3, 4].map(pick);
            let parameters = [kind, marks, period, offset, limit, scale];
            if let Some(quota) = AnyAlgorithm::from_parameters(parameters) {
                assert_eq!(quota.limit(), limit, "{parameters:?}");
                quotas += 1;
            }
        }
    }
    assert!(quotas > 1_000, "{quotas}");
}

//! Decisions as values: built by hand, compared and printed.

use std::time::Duration;

use ratecore_algorithms::{Algorithm, Decision, Denial, FixedWindow, MAX_WORD, Nanos};

use crate::key::Key;
use crate::rate;

const RETRY: Duration = Duration::from_secs(6);
const RESET: Duration = Duration::from_secs(60);

fn allowed() -> Decision {
    Decision::new(10, 3, RESET)
}

#[test]
fn a_decision_reports_what_it_was_built_from() {
    for (decision, denial, retry_after) in [
        (allowed(), None, None),
        (allowed().denied(Some(RETRY)), Some(Denial::Later), Some(RETRY)),
        (allowed().denied(None), Some(Denial::Never), None),
    ] {
        assert_eq!((decision.limit(), decision.remaining()), (10, 3));
        assert_eq!((decision.retry_after(), decision.reset_after()), (retry_after, RESET));
        assert_eq!((decision.denial(), decision.is_allowed()), (denial, denial.is_none()));
        assert!(!decision.is_overflow());
    }
}

#[test]
fn a_denial_keeps_the_overflow_flag() {
    assert!(allowed().with_overflow(true).denied(None).is_overflow());
}

#[test]
fn a_wait_given_by_hand_saturates() {
    let decision = Decision::new(1, 0, Duration::MAX);
    assert_eq!(decision.reset_after(), Duration::from_nanos(Nanos::MAX));
}

#[test]
fn a_wait_can_be_longer_than_the_timeline() {
    let window = FixedWindow::new(rate("1/1s 1ns")).unwrap();
    let wait = |word| window.step(word, 0, 0).unwrap().decision.reset_after();
    assert_eq!(wait(100_000_000_007), Duration::new(100_000_000_107, 7));
    assert_eq!(wait(MAX_WORD).as_secs(), u64::MAX);
}

#[test]
fn decisions_are_equal_only_if_they_report_the_same() {
    let mut key = Key::new(FixedWindow::new(rate("10/min")).unwrap());
    assert_eq!(key.check(0, 7), allowed());

    let distinct = [
        allowed(),
        Decision::new(11, 3, RESET),
        Decision::new(10, 4, RESET),
        Decision::new(10, 3, RETRY),
        allowed().with_overflow(true),
        allowed().denied(None),
        allowed().denied(Some(RETRY)),
        allowed().denied(Some(RESET)),
    ];
    for (index, decision) in distinct.iter().enumerate() {
        assert!(!distinct[..index].contains(decision), "{decision:?}");
    }
}

#[test]
fn a_decision_prints_its_figures_rather_than_its_units() {
    assert_eq!(
        format!("{:?}", allowed().denied(Some(RETRY))),
        "Decision { denial: Some(Later), limit: 10, remaining: 3, retry_after: Some(6s), \
         reset_after: 60s, overflow: false, fallback: false }"
    );
}

//! The algorithms other than GCRA, on `u64` keys.

use ratecore::{
    Algorithm, AnyAlgorithm, CalendarWindow, FixedWindow, Rate, SlidingLog, SlidingWindow,
    TokenBucket, Zone,
};

use crate::workload::{AMPLE, Workload, gcra, ids};

pub fn token_bucket() -> Workload {
    Workload::admitting(TokenBucket::new(AMPLE, AMPLE.count()).unwrap(), ids())
}

pub fn fixed_window() -> Workload {
    Workload::admitting(FixedWindow::new(AMPLE).unwrap(), ids())
}

pub fn one_word_window() -> Workload {
    let window = SlidingWindow::new(AMPLE, 2).unwrap();
    assert_eq!(window.max_lots(), 0);
    Workload::admitting(window, ids())
}

/// One check in ten starts a segment.
pub fn wide_window() -> Workload {
    let window = SlidingWindow::new(Rate::per_minute(1_000), 60).unwrap();
    assert_ne!(window.max_lots(), 0);
    Workload::admitting(window, ids())
}

/// Each check adds one entry and drops another.
pub fn sliding_log() -> Workload {
    Workload::admitting(SlidingLog::new(AMPLE).unwrap(), ids())
}

pub fn any() -> Workload {
    Workload::admitting(AnyAlgorithm::from(gcra(AMPLE)), ids())
}

pub fn calendar_window() -> Workload {
    Workload::admitting(CalendarWindow::new(Rate::per_day(1_000), Zone::UTC).unwrap(), ids())
}

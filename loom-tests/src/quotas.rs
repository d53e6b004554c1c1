//! One small quota, under each algorithm.

use std::time::Duration;

use ratecore::{
    Algorithm, AnyAlgorithm, FixedWindow, Gcra, Rate, SlidingLog, SlidingWindow, TokenBucket,
};

/// The permits that a fresh key has.
pub const LIMIT: u64 = 3;
/// How long a key takes to get all of its permits back.
pub const PERIOD: Duration = RATE.period();
/// When a limiter is built.
pub const START: Duration = Duration::ZERO;
/// The first instant at which a key that was exhausted at [`START`] is idle.
pub const LATER: Duration = PERIOD;
/// When a [`wide_window`] first turns.
pub const NEXT_SEGMENT: Duration = Duration::from_secs(3);

const RATE: Rate = Rate::per_minute(LIMIT);

/// For models in which the algorithm plays no part.
pub fn gcra() -> AnyAlgorithm {
    gcra_of(LIMIT)
}

/// A quota to change to.
pub fn gcra_of(limit: u64) -> AnyAlgorithm {
    Gcra::new(RATE, limit).unwrap().into()
}

/// A sliding window whose counters are beside its word, in the slot.
pub fn wide_window() -> AnyAlgorithm {
    window_of(20)
}

/// A sliding window with counters. From 30 segments on, they need a record.
pub fn window_of(segments: u32) -> AnyAlgorithm {
    let window = SlidingWindow::new(RATE, segments).unwrap();
    assert_ne!(window.max_lots(), 0);
    window.into()
}

/// A sliding log. A key needs a node once it has spent at two times.
pub fn log() -> AnyAlgorithm {
    SlidingLog::new(RATE).unwrap().into()
}

fn packed_window() -> AnyAlgorithm {
    let window = SlidingWindow::new(RATE, 4).unwrap();
    assert_eq!(window.max_lots(), 0);
    window.into()
}

/// Every algorithm. Each prints its name, so a failed test's output ends with the one at fault.
pub fn algorithms() -> impl Iterator<Item = AnyAlgorithm> {
    announce([
        ("GCRA", gcra()),
        ("token bucket", TokenBucket::new(RATE, LIMIT).unwrap().into()),
        ("fixed window", FixedWindow::new(RATE).unwrap().into()),
        ("packed window", packed_window()),
        ("wide window", wide_window()),
        ("sliding log", log()),
    ])
}

/// One algorithm for each way of keeping a state: a word, counters and a log.
pub fn shapes() -> impl Iterator<Item = AnyAlgorithm> {
    announce([("GCRA", gcra()), ("wide window", wide_window()), ("sliding log", log())])
}

fn announce<const N: usize>(
    named: [(&str, AnyAlgorithm); N],
) -> impl Iterator<Item = AnyAlgorithm> {
    named.into_iter().map(|(name, algorithm)| {
        println!("{name}");
        algorithm
    })
}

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

const RATE: Rate = Rate::per_minute(LIMIT);

/// For models in which the algorithm plays no part.
pub fn gcra() -> AnyAlgorithm {
    gcra_of(LIMIT)
}

/// A quota to change to. Only the burst differs, since each word that does doubles the schedules.
pub fn gcra_of(limit: u64) -> AnyAlgorithm {
    Gcra::new(RATE, limit).unwrap().into()
}

/// A sliding window of one-second segments, which needs a history beside its word.
pub fn wide_window() -> AnyAlgorithm {
    let window = SlidingWindow::new(RATE, 60).unwrap();
    assert_ne!(window.max_lots(), 0);
    window.into()
}

fn packed_window() -> AnyAlgorithm {
    let window = SlidingWindow::new(RATE, 4).unwrap();
    assert_eq!(window.max_lots(), 0);
    window.into()
}

/// Every algorithm. Each prints its name, so a failed test's output ends with the one at fault.
pub fn algorithms() -> impl Iterator<Item = AnyAlgorithm> {
    let named = [
        ("GCRA", gcra()),
        ("token bucket", TokenBucket::new(RATE, LIMIT).unwrap().into()),
        ("fixed window", FixedWindow::new(RATE).unwrap().into()),
        ("packed window", packed_window()),
        ("wide window", wide_window()),
        ("sliding log", SlidingLog::new(RATE).unwrap().into()),
    ];
    named.into_iter().map(|(name, algorithm)| {
        println!("{name}");
        algorithm
    })
}

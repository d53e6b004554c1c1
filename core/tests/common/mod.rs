//! Set-up that the test files share.

#![allow(dead_code, reason = "each test file uses only some of it")]

use std::time::Duration;

use ratecore::{
    Algorithm, AnyAlgorithm, CallerTime, Decision, FixedWindow, Gcra, Limiter, Options, Rate,
    SlidingLog, SlidingWindow, TokenBucket, UnkeyedLimiter,
};

pub(crate) const START: Duration = Duration::ZERO;
pub(crate) const NANOSECOND: Duration = Duration::from_nanos(1);
pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const HOUR: Duration = Duration::from_secs(3_600);
pub(crate) const DAY: Duration = Duration::from_secs(86_400);
pub(crate) const YEAR: Duration = Duration::from_secs(31_557_600);

/// The keys that a shard holds. One more makes it sweep or split.
pub(crate) const SHARD_KEYS: u64 = 448;

pub(crate) fn rate(text: &str) -> Rate {
    text.parse().unwrap()
}

pub(crate) fn gcra(text: &str, burst: u64) -> Gcra {
    Gcra::new(rate(text), burst).unwrap()
}

pub(crate) fn window(text: &str, segments: u32) -> SlidingWindow {
    SlidingWindow::new(rate(text), segments).unwrap()
}

pub(crate) fn log(text: &str) -> SlidingLog {
    SlidingLog::new(rate(text)).unwrap()
}

/// Each algorithm and each layout of its state, with the rate's count as its limit.
pub(crate) fn every_algorithm(text: &str) -> [AnyAlgorithm; 8] {
    let (rate, burst) = (rate(text), rate(text).count());
    [
        gcra(text, burst).into(),
        TokenBucket::new(rate, burst).unwrap().into(),
        TokenBucket::smooth(rate, burst).unwrap().into(),
        FixedWindow::new(rate).unwrap().into(),
        window(text, 2).into(),
        window(text, 60).into(),
        SlidingWindow::strict(rate, 7).unwrap().into(),
        log(text).into(),
    ]
}

/// A fixed hash seed, so that keys fall in the same shards on every run.
pub(crate) fn seeded() -> Options {
    Options::with_seed([7; 32])
}

pub(crate) fn count_allowed(decisions: impl IntoIterator<Item = Decision>) -> u64 {
    decisions.into_iter().map(|decision| u64::from(decision.is_allowed())).sum()
}

/// Decides `(cost, time)` on one key, and insists that an unkeyed limiter says the same.
pub(crate) fn one_key(algorithm: impl Algorithm) -> impl Fn(u64, Duration) -> Decision {
    let keyed = Limiter::<String, _, _>::with_options(algorithm, CallerTime, seeded());
    let unkeyed = UnkeyedLimiter::with_clock(algorithm, CallerTime);
    move |cost, at| {
        let decision = keyed.check_at("alice", cost, at);
        assert_eq!(decision, unkeyed.check_at(cost, at));
        decision
    }
}

/// What a request is told. A wait is in milliseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Answer {
    Pass,
    Wait(u64),
    Never,
}

/// Each row is a time, a cost, the answer, what remains, and the time until reset, in milliseconds.
pub(crate) fn assert_timeline(algorithm: impl Algorithm, rows: &[(u64, u64, Answer, u64, u64)]) {
    let (check, ms) = (one_key(algorithm), Duration::from_millis);
    for &(at, cost, answer, remaining, reset_after) in rows {
        let standing = Decision::new(algorithm.limit(), remaining, ms(reset_after));
        let expected = match answer {
            Answer::Pass => standing,
            Answer::Wait(wait) => standing.denied(Some(ms(wait))),
            Answer::Never => standing.denied(None),
        };
        assert_eq!(check(cost, ms(at)), expected, "cost {cost} at {at} ms");
    }
}

//! Set-up that the test files share.

#![allow(dead_code, reason = "each test file uses only some of it")]

pub(crate) mod witness;

use std::sync::Barrier;
use std::thread;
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

/// The one-word keys that a shard holds. One more makes it sweep or split.
pub(crate) const SHARD_KEYS: u64 = 616;

/// A key length for each width of slot, and one that is stored as a digest.
pub(crate) const KEY_LENGTHS: [usize; 8] = [7, 15, 23, 39, 55, 79, 119, 120];

/// A key of `len` bytes, distinct for each `id`, that takes no heap.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Name {
    pub(crate) len: usize,
    pub(crate) id: u32,
}

impl Name {
    /// Takes each of [`KEY_LENGTHS`] in turn.
    pub(crate) fn of_any_length(id: u32) -> Self {
        Self { len: KEY_LENGTHS[id as usize % KEY_LENGTHS.len()], id }
    }

    pub(crate) fn with_bytes<T>(self, read: impl FnOnce(&[u8]) -> T) -> T {
        let mut bytes = [0; 128];
        bytes[..4].copy_from_slice(&self.id.to_le_bytes());
        read(&bytes[..self.len])
    }

    pub(crate) fn check_n_at(self, limiter: &ByBytes, cost: u64, at: Duration) -> Decision {
        self.with_bytes(|key| limiter.check_n_at(key, cost, at))
    }
}

pub(crate) type ByBytes = Limiter<Vec<u8>, AnyAlgorithm, CallerTime>;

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

/// The longest that a key takes to get its whole limit back.
pub(crate) fn refill_time(algorithm: AnyAlgorithm) -> Duration {
    one_key(algorithm)(algorithm.limit(), START).reset_after()
}

/// A fixed hash seed, so that keys fall in the same shards on every run.
pub(crate) fn seeded() -> Options {
    Options::with_seed([7; 32])
}

pub(crate) fn count_allowed(decisions: impl IntoIterator<Item = Decision>) -> u64 {
    decisions.into_iter().map(|decision| u64::from(decision.is_allowed())).sum()
}

/// Starts the threads together, gives each its number, and adds up what they return.
pub(crate) fn race(threads: usize, work: impl Fn(usize) -> u64 + Sync) -> u64 {
    let start = Barrier::new(threads);
    let run = |number| {
        start.wait();
        work(number)
    };
    thread::scope(|scope| {
        let racers: Vec<_> = (0..threads).map(|number| scope.spawn(move || run(number))).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).sum()
    })
}

/// Decides `(cost, time)` on one key, and insists that an unkeyed limiter says the same.
pub(crate) fn one_key(algorithm: impl Algorithm) -> impl Fn(u64, Duration) -> Decision {
    let keyed = Limiter::<String, _, _>::with_options(algorithm, CallerTime, seeded());
    let unkeyed = UnkeyedLimiter::with_clock(algorithm, CallerTime);
    move |cost, at| {
        let decision = keyed.check_n_at("alice", cost, at);
        assert_eq!(decision, unkeyed.check_n_at(cost, at));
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

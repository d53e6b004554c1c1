//! What the tests share.

pub(crate) mod gateway;
pub(crate) mod load;
pub(crate) mod log;
pub(crate) mod proxy;

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use ratecore::{
    AnyAlgorithm, Decision, FixedWindow, Gcra, ManualClock, Rate, SlidingLog, SlidingWindow,
    TokenBucket,
};
use ratecore_redis::{Builder, Store, block_on};
use ratecore_redis_servers::Server;
use redis::FromRedisValue;

pub(crate) type Limiter = ratecore_redis::Limiter<String, AnyAlgorithm>;

/// Long enough for a busy machine. Only a failing test waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(20);
/// For tests that wait for it to run out.
pub(crate) const SHORT_TIMEOUT: Duration = Duration::from_millis(300);
/// How long a store goes on denying a key without asking again.
pub(crate) const DENIAL_TRUSTED_FOR: Duration = Duration::from_millis(100);
/// So long that nothing is restored during a test.
const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// A store that does not mistake a busy machine for an outage.
pub(crate) fn patient(url: &str) -> Builder {
    Store::builder(url).timeout(PATIENCE)
}

pub(crate) fn open(url: &str) -> Store {
    patient(url).open().unwrap()
}

pub(crate) fn open_impatient(url: &str) -> Store {
    Store::builder(url).timeout(SHORT_TIMEOUT).open().unwrap()
}

pub(crate) fn open_on(clock: &Arc<ManualClock>, url: &str) -> Store {
    patient(url).clock(Arc::clone(clock)).open().unwrap()
}

pub(crate) fn per_year(count: u64) -> Rate {
    Rate::new(count, YEAR).unwrap()
}

/// A quota of `count` permits that do not come back.
pub(crate) fn permits(count: u64) -> AnyAlgorithm {
    gcra(per_year(count))
}

pub(crate) fn gcra(rate: Rate) -> AnyAlgorithm {
    Gcra::new(rate, rate.count()).unwrap().into()
}

/// Each algorithm at `rate`. A window of few segments fits one word, and one of many does not.
pub(crate) fn algorithms(rate: Rate) -> [(&'static str, AnyAlgorithm); 6] {
    [
        ("gcra", gcra(rate)),
        ("token-bucket", TokenBucket::new(rate, rate.count()).unwrap().into()),
        ("fixed-window", FixedWindow::new(rate).unwrap().into()),
        ("narrow-window", SlidingWindow::new(rate, 2).unwrap().into()),
        ("wide-window", SlidingWindow::new(rate, 60).unwrap().into()),
        ("sliding-log", SlidingLog::new(rate).unwrap().into()),
    ]
}

/// A decision that must have been made with Redis.
#[track_caller]
pub(crate) fn shared(decision: impl Future<Output = Decision>) -> Decision {
    let decision = block_on(decision);
    assert!(!decision.is_fallback(), "decided without Redis: {decision:?}");
    decision
}

/// A decision that must have been made without Redis.
#[track_caller]
pub(crate) fn alone(decision: impl Future<Output = Decision>) -> Decision {
    let decision = block_on(decision);
    assert!(decision.is_fallback(), "decided with Redis: {decision:?}");
    decision
}

/// The key's standing in Redis. A cost of zero is never denied, so never answered from memory.
#[track_caller]
pub(crate) fn standing(limiter: &Limiter, key: &str) -> Decision {
    shared(limiter.check_n(key, 0))
}

/// Waits until Redis answers for `key`, and returns its standing.
#[track_caller]
pub(crate) fn standing_once_back(limiter: &Limiter, key: &str) -> Decision {
    eventually("Redis answers", || {
        Some(block_on(limiter.check_n(key, 0))).filter(|decision| !decision.is_fallback())
    })
}

/// Waits until Redis has counted what was admitted without it, which must leave `remaining`.
#[track_caller]
pub(crate) fn assert_written_back(limiter: &Limiter, key: &str, remaining: u64) {
    until("it is written back", || standing_once_back(limiter, key).remaining() <= remaining);
    assert_eq!(standing_once_back(limiter, key).remaining(), remaining);
}

#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(Instant::now() < deadline, "waited {PATIENCE:?} until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub(crate) fn until(what: &str, mut is_done: impl FnMut() -> bool) {
    eventually(what, || is_done().then_some(()));
}

/// Runs a command whose arguments are separated by spaces.
#[track_caller]
pub(crate) fn run<T: FromRedisValue>(server: &Server, command: &str) -> T {
    let words: Vec<_> = command.split(' ').collect();
    redis::Cmd::new().arg(words).query(&mut server.connection()).unwrap()
}

#[track_caller]
pub(crate) fn only_name(server: &Server) -> String {
    let [name] = server.keys().try_into().unwrap();
    name
}

//! The least an exact limiter can do to admit a request: read the clock and update one word.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_utils::Backoff;

use super::{Setup, Subject};

thread_local! {
    static OWN_WORD: AtomicU64 = const { AtomicU64::new(0) };
}

/// Has a cache line to itself, so that writing it does not evict the clock.
#[repr(align(128))]
struct SharedWord(AtomicU64);

pub(super) struct Floor {
    clock: quanta::Clock,
    /// Present only where a limiter could not avoid contention either.
    shared: Option<Box<SharedWord>>,
}

impl Floor {
    pub(super) fn new(setup: &Setup) -> Self {
        Self {
            clock: quanta::Clock::new(),
            shared: setup.contended.then(|| Box::new(SharedWord(AtomicU64::new(0)))),
        }
    }
}

impl<K> Subject<K> for Floor {
    #[inline(always)]
    fn admits(&self, _key: &K) -> bool {
        let now = self.clock.raw();
        match &self.shared {
            Some(shared) => stamp_in_turn(&shared.0, now),
            None => OWN_WORD.with(|word| stamp(word, now)),
        }
    }

    fn admits_n(&self, key: &K, _cost: u32) -> bool {
        self.admits(key)
    }
}

/// The floor when the caller brings the time.
#[derive(Default)]
pub(super) struct LoneCas(AtomicU64);

impl Subject<Duration> for LoneCas {
    #[inline(always)]
    fn admits(&self, now: &Duration) -> bool {
        stamp(&self.0, now.as_secs())
    }

    fn admits_n(&self, now: &Duration, _cost: u32) -> bool {
        self.admits(now)
    }
}

/// Does nothing, so that timing it shows what the timing costs.
pub(crate) struct Idle;

impl Subject<()> for Idle {
    fn admits(&self, (): &()) -> bool {
        true
    }

    fn admits_n(&self, (): &(), _cost: u32) -> bool {
        true
    }
}

#[inline(always)]
fn stamp(word: &AtomicU64, now: u64) -> bool {
    word.fetch_update(Relaxed, Relaxed, |_| Some(now)).is_ok()
}

/// After a lost race it stands back as long as ratecore does, which lets the winner keep the cache line.
#[inline(always)]
fn stamp_in_turn(word: &AtomicU64, now: u64) -> bool {
    let backoff = Backoff::new();
    while word.compare_exchange(word.load(Relaxed), now, Relaxed, Relaxed).is_err() {
        (0..4).for_each(|_| backoff.spin());
    }
    true
}

//! Steady traffic from several threads, for a test to disturb.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ratecore_redis::block_on;

use super::{Limiter, until};

/// Two share a key, so that some calls queue behind others.
const KEYS: [&str; 4] = ["hot", "hot", "warm", "cool"];
/// Leaves the processor to the servers and the other tests.
const PAUSE: Duration = Duration::from_millis(1);

pub(crate) struct Load {
    seen: Arc<Mutex<Seen>>,
    is_over: Arc<AtomicBool>,
    callers: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Seen {
    shared: u64,
    fallbacks: u64,
    longest_wait: Duration,
}

impl Load {
    pub(crate) fn start(limiter: &Limiter) -> Self {
        let (seen, is_over) = (Arc::<Mutex<Seen>>::default(), Arc::<AtomicBool>::default());
        let callers = KEYS.map(|key| {
            let (limiter, seen, is_over) = (limiter.clone(), seen.clone(), is_over.clone());
            thread::spawn(move || {
                while !is_over.load(Relaxed) {
                    let start = Instant::now();
                    let is_fallback = block_on(limiter.check(key)).is_fallback();
                    let wait = start.elapsed();
                    seen.lock().unwrap().record(is_fallback, wait);
                    thread::sleep(PAUSE);
                }
            })
        });
        Self { seen, is_over, callers: callers.into() }
    }

    #[track_caller]
    pub(crate) fn await_shared_decisions(&self) {
        self.await_many("decisions are shared", |seen| seen.shared);
    }

    #[track_caller]
    pub(crate) fn await_fallbacks(&self) {
        self.await_many("decisions are fallbacks", |seen| seen.fallbacks);
    }

    /// Waits for far more than can have been under way already.
    #[track_caller]
    fn await_many(&self, what: &str, count: fn(&Seen) -> u64) {
        let so_far = || count(&self.seen.lock().unwrap());
        let goal = so_far() + 100;
        until(what, || so_far() >= goal);
    }

    /// Returns the longest that any caller waited.
    pub(crate) fn stop(mut self) -> Duration {
        self.is_over.store(true, Relaxed);
        self.callers.drain(..).for_each(|caller| caller.join().unwrap());
        self.seen.lock().unwrap().longest_wait
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.is_over.store(true, Relaxed);
    }
}

impl Seen {
    fn record(&mut self, is_fallback: bool, wait: Duration) {
        *(if is_fallback { &mut self.fallbacks } else { &mut self.shared }) += 1;
        self.longest_wait = self.longest_wait.max(wait);
    }
}

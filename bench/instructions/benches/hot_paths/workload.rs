//! The loop that is counted, and what keeps its count the same from run to run.

use std::hint::black_box;
use std::sync::LazyLock;
use std::time::Duration;

use ratecore::{Algorithm, Gcra, Key, Limiter, ManualClock, Options, Rate};

/// The calls in one run. The `run` script reads this line, to report instructions per call.
pub const CALLS: usize = 10_000;
/// The calls in one round, each on a key of its own, so that probe lengths average out.
pub const KEYS: usize = 1_000;
const ROUNDS: usize = CALLS / KEYS;

/// Time passes between rounds, so that buckets refill and windows slide.
const TICK: Duration = Duration::from_millis(100);
/// Twice the pace at which the rounds come.
pub const AMPLE: Rate = Rate::per_second(20);

/// Under valgrind the system's clock is a system call, and its readings would steer the branches.
pub fn clock() -> &'static ManualClock {
    static CLOCK: LazyLock<ManualClock> = LazyLock::new(ManualClock::new);
    &CLOCK
}

pub fn limiter<K, A: Algorithm>(algorithm: A) -> Limiter<K, A, &'static ManualClock> {
    Limiter::with_options(algorithm, clock(), Options::with_seed([7; 32]))
}

pub fn gcra(rate: Rate) -> Gcra {
    Gcra::new(rate, rate.count()).unwrap()
}

pub fn ids() -> impl Iterator<Item = u64> {
    0..KEYS as u64
}

/// Rounds of [`KEYS`] calls. The box hides a limiter's settings from the optimiser.
pub struct Workload(Box<dyn FnMut() -> usize>);

impl Workload {
    /// `round` returns how many of its calls had the outcome that it expects.
    ///
    /// One run's worth is played here, uncounted, so that keys are known and histories have grown.
    pub fn new(round: impl FnMut() -> usize + 'static) -> Self {
        let mut workload = Self(black_box(Box::new(round)));
        workload.play();
        workload
    }

    /// Each round makes `call` on every key. It returns whether the outcome was the expected one.
    pub fn for_each<K: 'static>(
        keys: impl Iterator<Item = K>,
        call: impl Fn(&K) -> bool + 'static,
    ) -> Self {
        let keys: Vec<_> = keys.collect();
        Self::new(move || keys.iter().filter(|key| call(key)).count())
    }

    /// Plain checks, all of which pass.
    pub fn admitting(
        algorithm: impl Algorithm,
        keys: impl Iterator<Item = impl Key + 'static>,
    ) -> Self {
        let limiter = limiter(algorithm);
        Self::for_each(keys, move |key| limiter.check(key).is_allowed())
    }

    pub fn run(&mut self) {
        assert_eq!(self.play(), CALLS, "calls with the expected outcome");
    }

    fn play(&mut self) -> usize {
        let mut as_expected = 0;
        for _ in 0..ROUNDS {
            clock().advance(TICK);
            as_expected += (self.0)();
        }
        as_expected
    }
}

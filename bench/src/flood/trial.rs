//! One flood of one limiter.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ratecore::{Algorithm, AnyAlgorithm, CallerTime, Limiter, Options, UnkeyedLimiter};

use super::keys::Keys;
use crate::heap;

type ByBytes = Limiter<Vec<u8>, AnyAlgorithm, CallerTime>;

/// The shortest key that is stored as a digest. It takes the same slot as any longer one.
const DIGESTED: usize = 120;
/// The smallest slot, so that the budget cannot hold more keys than it has of these.
const SLOT_BYTES: usize = 16;
/// The limiter with room starts afresh at this size, so that it suffers no more cache misses than
/// the flooded one.
const ROOMY_KEYS: usize = 100_000;
const NEWCOMERS_PER_LENGTH: usize = 10;

#[derive(Clone, Copy, Debug)]
pub(super) struct Flood {
    pub(super) algorithm: AnyAlgorithm,
    pub(super) budget: usize,
    pub(super) keys: u32,
    pub(super) key_bytes: usize,
    /// The simulated time over which the keys arrive.
    pub(super) duration: Duration,
}

#[derive(Default)]
pub(super) struct Report {
    /// The most that the limiter held between two batches.
    pub(super) peak_heap: usize,
    pub(super) overflowed: usize,
    pub(super) flooding: Duration,
    pub(super) inserting: Duration,
}

impl Flood {
    pub(super) fn run(&self) -> Result<Report> {
        let (limit, mut keys) = (self.algorithm.limit(), Keys::default());
        let mut target = Target::new(self.algorithm, self.budget)?;
        let mut report = Report::default();

        // One is exhausted by each admission, and the other builds up a history.
        let witnesses = [limit, 2].map(|cost| self.witness(keys.one(self.key_bytes), cost));
        let check_witnesses = |target: &mut Target, at| {
            witnesses.iter().try_for_each(|witness| witness.check(target, at))
        };
        check_witnesses(&mut target, Duration::ZERO)?;
        self.fill(&mut target, &mut keys)?;

        let (mut roomy, mut roomy_keys) = (self.roomy(), 0);
        let (mut sent, mut at) = (0, Duration::ZERO);
        while sent < self.keys {
            at = self.duration * sent / self.keys;
            // First, since a witness that has just gone idle may rightly lose its slot.
            check_witnesses(&mut target, at)?;

            let batch = keys.batch(self.key_bytes, self.keys - sent);
            sent += batch.len() as u32;
            let (time, overflowed) = target.with(|limiter| send(limiter, batch.clone(), limit, at));
            report.flooding += time;
            report.overflowed += overflowed;

            if roomy_keys >= ROOMY_KEYS {
                (roomy, roomy_keys) = (self.roomy(), 0);
            }
            roomy_keys += batch.len();
            report.inserting += send(&roomy, batch, limit, at).0;
        }
        check_witnesses(&mut target, at)?;

        self.check_newcomers(&mut target, &mut keys, at + self.refill_time())?;
        ensure!(target.peak_heap <= self.budget, "the heap reached {} bytes", target.peak_heap);
        Ok(Report { peak_heap: target.peak_heap, ..report })
    }

    /// Fills the table with keys that are quick to hash and take the same slots as the flood's.
    fn fill(&self, target: &mut Target, keys: &mut Keys) -> Result<()> {
        let (mut sent, mut overflowed) = (0, 0);
        while sent < self.budget / SLOT_BYTES {
            let batch = keys.batch(self.key_bytes.min(DIGESTED), u32::MAX);
            sent += batch.len();
            let limit = self.algorithm.limit();
            overflowed += target.with(|limiter| send(limiter, batch, limit, Duration::ZERO)).1;
        }
        ensure!(overflowed > 0, "{sent} keys fitted the budget");
        Ok(())
    }

    fn check_newcomers(&self, target: &mut Target, keys: &mut Keys, at: Duration) -> Result<()> {
        for len in (size_of::<u32>()..=DIGESTED).chain([self.key_bytes]) {
            for _ in 0..NEWCOMERS_PER_LENGTH {
                let newcomer = self.witness(keys.one(len), self.algorithm.limit());
                // An admission, and then a denial.
                newcomer.check(target, at)?;
                newcomer.check(target, at)?;
            }
        }
        Ok(())
    }

    fn refill_time(&self) -> Duration {
        self.alone().check_n_at(self.algorithm.limit(), Duration::ZERO).reset_after()
    }

    fn witness(&self, key: Vec<u8>, cost: u64) -> Witness {
        Witness { key, cost, alone: self.alone() }
    }

    fn alone(&self) -> UnkeyedLimiter<AnyAlgorithm, CallerTime> {
        UnkeyedLimiter::with_clock(self.algorithm, CallerTime)
    }

    fn roomy(&self) -> ByBytes {
        Limiter::with_clock(self.algorithm, CallerTime)
    }
}

/// Returns how long the checks took, and how many overflowed.
fn send<'a>(
    limiter: &ByBytes,
    keys: impl Iterator<Item = &'a [u8]>,
    cost: u64,
    at: Duration,
) -> (Duration, usize) {
    let start = Instant::now();
    let overflowed = keys.filter(|&key| limiter.check_n_at(key, cost, at).is_overflow()).count();
    (start.elapsed(), overflowed)
}

/// The flooded limiter, with its heap counted apart from the rest of the thread's.
struct Target {
    limiter: ByBytes,
    heap: usize,
    peak_heap: usize,
}

impl Target {
    fn new(algorithm: AnyAlgorithm, budget: usize) -> Result<Self> {
        let (options, before) = (Options::new().memory_budget(budget)?, heap::held_bytes());
        let limiter = Limiter::with_options(algorithm, CallerTime, options);
        let heap = heap::held_bytes().abs_diff(before);
        Ok(Self { limiter, heap, peak_heap: heap })
    }

    fn with<T>(&mut self, call: impl FnOnce(&ByBytes) -> T) -> T {
        let before = heap::held_bytes();
        let result = call(&self.limiter);
        self.heap = self.heap.strict_add_signed(heap::held_bytes() - before);
        self.peak_heap = self.peak_heap.max(self.heap);
        result
    }
}

/// A key that must be decided as if it had a limiter to itself.
struct Witness {
    key: Vec<u8>,
    cost: u64,
    alone: UnkeyedLimiter<AnyAlgorithm, CallerTime>,
}

impl Witness {
    fn check(&self, target: &mut Target, at: Duration) -> Result<()> {
        let decision = target.with(|limiter| limiter.check_n_at(&self.key[..], self.cost, at));
        let (expected, len) = (self.alone.check_n_at(self.cost, at), self.key.len());
        ensure!(decision == expected, "at {at:?} {len} bytes got {decision:?}, not {expected:?}");
        Ok(())
    }
}

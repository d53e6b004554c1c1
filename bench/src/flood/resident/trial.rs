//! One limiter, flooded to its budget and then lightly used.

use std::fs;
use std::mem;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ratecore::{Algorithm, AnyAlgorithm, CallerTime, Decision, Limiter, Options, UnkeyedLimiter};

/// The key lengths of each wave.
pub(super) type Waves = &'static [&'static [usize]];

/// Keys that take turns, so that a log's entries are not next to each other in time.
const BATCH: u32 = 1_000;
/// Short enough that no key of a wave is idle before the wave ends.
const FLOOD_GAP: Duration = Duration::from_micros(10);
const ENTRY_BYTES: usize = 8;
const LONGEST_KEY: usize = 119;

/// The ids below this are the regular keys.
const REGULARS: u32 = 1_000;
const REGULAR_LEN: usize = 7;
/// Each regular key calls once a second.
const LIGHT_GAP: Duration = Duration::from_millis(1);

const SLOW: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug)]
pub(super) struct Trial {
    pub(super) algorithm: AnyAlgorithm,
    pub(super) budget: usize,
    /// The calls that a key makes, until a wave has made enough for a log to fill the budget.
    pub(super) entries: u32,
    pub(super) waves: Waves,
    pub(super) light_seconds: u64,
}

pub(super) struct Report {
    pub(super) keys: u32,
    /// Resident bytes.
    pub(super) peak: usize,
    pub(super) afterwards: usize,
    /// How much light traffic it took to get under a tenth of the peak.
    pub(super) shrunk_after: Option<Duration>,
    pub(super) flood: Checks,
    pub(super) light: Checks,
}

#[derive(Default)]
pub(super) struct Checks {
    pub(super) longest: Duration,
    /// How many took longer than [`SLOW`].
    pub(super) slow: u32,
}

impl Trial {
    pub(super) fn run(&self) -> Result<Report> {
        let options = Options::new().memory_budget(self.budget)?;
        let limiter = Limiter::with_options(self.algorithm, CallerTime, options);
        let mut target = Target { limiter, now: Duration::ZERO, checks: Checks::default() };

        let mut next_id = REGULARS;
        for lengths in self.waves {
            target.call_regulars()?;
            next_id = self.wave(&mut target, next_id, lengths)?;
            target.now += self.refill_time();
        }
        let flood = mem::take(&mut target.checks);

        let mut shrunk_after = None;
        for second in 1..=self.light_seconds {
            target.call_regulars()?;
            if shrunk_after.is_none() && status_bytes("VmRSS")? < status_bytes("VmHWM")? / 10 {
                shrunk_after = Some(Duration::from_secs(second));
            }
        }
        let (peak, afterwards) = (status_bytes("VmHWM")?, status_bytes("VmRSS")?);
        let (keys, light) = (next_id - REGULARS, target.checks);
        Ok(Report { keys, peak, afterwards, shrunk_after, flood, light })
    }

    /// Sends keys from `first` on until most of a batch overflows. Returns the next unused id.
    fn wave(&self, target: &mut Target, first: u32, lengths: &[usize]) -> Result<u32> {
        let busy_keys = self.budget / (ENTRY_BYTES * self.entries as usize);
        let mut sent = 0;
        loop {
            // No key is smaller than an entry.
            ensure!(sent as usize <= self.budget / ENTRY_BYTES, "{sent} keys fitted the budget");
            let calls = if (sent as usize) < busy_keys { self.entries } else { 1 };
            let cost = self.algorithm.limit() / u64::from(calls);
            let mut overflowed = 0;
            for _ in 0..calls {
                for id in first + sent..first + sent + BATCH {
                    let len = lengths[id as usize % lengths.len()];
                    let decision = target.check(id, len, cost, FLOOD_GAP);
                    ensure!(
                        decision.is_allowed() || decision.is_overflow(),
                        "key {id} got {decision:?}"
                    );
                    overflowed += u32::from(decision.is_overflow());
                }
            }
            sent += BATCH;
            if overflowed > calls * BATCH / 2 {
                return Ok(first + sent);
            }
        }
    }

    /// The longest that a key can take, which for a window is from the start of a segment.
    fn refill_time(&self) -> Duration {
        let alone = UnkeyedLimiter::with_clock(self.algorithm, CallerTime);
        alone.check_n_at(self.algorithm.limit(), Duration::ZERO).reset_after()
    }
}

struct Target {
    limiter: Limiter<Vec<u8>, AnyAlgorithm, CallerTime>,
    now: Duration,
    checks: Checks,
}

impl Target {
    /// Times a check of the key of `len` bytes that `id` names, `gap` after the last check.
    fn check(&mut self, id: u32, len: usize, cost: u64, gap: Duration) -> Decision {
        let mut key = [0; LONGEST_KEY];
        key[..4].copy_from_slice(&id.to_le_bytes());
        self.now += gap;

        let start = Instant::now();
        let decision = self.limiter.check_n_at(&key[..len], cost, self.now);
        let time = start.elapsed();
        self.checks.longest = self.checks.longest.max(time);
        self.checks.slow += u32::from(time > SLOW);
        decision
    }

    fn call_regulars(&mut self) -> Result<()> {
        for id in 0..REGULARS {
            let decision = self.check(id, REGULAR_LEN, 1, LIGHT_GAP);
            let is_right = decision.is_allowed() && !decision.is_overflow();
            ensure!(is_right, "at {:?} regular key {id} got {decision:?}", self.now);
        }
        Ok(())
    }
}

/// A size that Linux reports for this process.
fn status_bytes(field: &str) -> Result<usize> {
    const PATH: &str = "/proc/self/status";

    let status = fs::read_to_string(PATH).with_context(|| format!("cannot read {PATH}"))?;
    let kib: Option<usize> = status.lines().find_map(|line| {
        line.strip_prefix(field)?.strip_prefix(':')?.strip_suffix("kB")?.trim().parse().ok()
    });
    Ok(kib.with_context(|| format!("{PATH} has no {field}"))? << 10)
}

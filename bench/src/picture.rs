//! Pictures the same traffic through each algorithm, for `docs/algorithms.md`.

mod svg;

use std::io::{self, Write};
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};
use ratecore::{
    Algorithm, CallerTime, ConfigError, FixedWindow, Gcra, Limiter, Rate, SlidingLog,
    SlidingWindow, TokenBucket,
};

const RATE: Rate = Rate::per_minute(10);
const PERIOD_SECONDS: u64 = RATE.period().as_secs();
const BURST: u64 = 10;
const SEGMENTS: u32 = 4;

/// The seconds at which the client asks. It starts just short of a boundary, where the algorithms
/// differ most.
const TRAFFIC: Range<u64> = 50..180;

/// Prints the picture as SVG.
///
/// # Errors
///
/// If it cannot be written.
pub fn run() -> Result<()> {
    write!(io::stdout(), "{}", svg::Picture(&lanes()?)).context("cannot write the picture")
}

fn lanes() -> Result<[Lane; 6], ConfigError> {
    let (burst, segments) = (&format!("burst {BURST}"), &format!("{SEGMENTS} segments"));
    let strict = &format!("{segments}, strict");
    Ok([
        Lane::record("GCRA", burst, Gcra::new(RATE, BURST)?),
        Lane::record("Token bucket", burst, TokenBucket::new(RATE, BURST)?),
        Lane::record("Fixed window", "", FixedWindow::new(RATE)?),
        Lane::record("Sliding window", segments, SlidingWindow::new(RATE, SEGMENTS)?),
        Lane::record("Sliding window", strict, SlidingWindow::strict(RATE, SEGMENTS)?),
        Lane::record("Sliding log", "", SlidingLog::new(RATE)?),
    ])
}

/// What one algorithm made of the traffic.
struct Lane {
    name: &'static str,
    settings: String,
    admitted: Vec<u64>,
    denied: Vec<u64>,
}

impl Lane {
    fn record(name: &'static str, settings: &str, algorithm: impl Algorithm) -> Self {
        let limiter = Limiter::with_clock(algorithm, CallerTime);
        let (admitted, denied) = TRAFFIC.partition(|&second| {
            limiter.check_at("client", Duration::from_secs(second)).is_allowed()
        });
        Self { name, settings: settings.to_owned(), admitted, denied }
    }

    /// The most admitted in any span of one period.
    fn peak(&self) -> usize {
        let admitted_from = |&start: &u64| {
            let span = start..start + PERIOD_SECONDS;
            self.admitted.iter().filter(|second| span.contains(second)).count()
        };
        self.admitted.iter().map(admitted_from).max().unwrap_or(0)
    }
}

//! Floods a small memory budget with new keys, checks what must survive, and times the calls.

mod keys;
mod resident;
mod trial;

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use ratecore::{
    AnyAlgorithm, ConfigError, FixedWindow, Gcra, Rate, SlidingLog, SlidingWindow, TokenBucket,
};

use self::trial::{Flood, Report};

const MIB: usize = 1 << 20;
const BUDGET: usize = 16 * MIB;
const RATE: Rate = Rate::per_minute(100);

/// The narrowest slot has the cheapest insert to be compared with.
const SHORT_KEY: usize = 7;
/// One ends before any of its keys is idle. In the other, shards sweep all the time.
const DURATIONS: [Duration; 2] = [Duration::from_secs(50), Duration::from_secs(50 * 60)];

const HEADING: &str = "\
| Algorithm | Keys | Key bytes | Lasts | Overflowed | Peak heap | Flood call | Insert | Ratio |
|---|--:|--:|--:|--:|--:|--:|--:|--:|";

const NOTES: &str = "
- In every row the heap stayed within 16 MiB, an exhausted key and a steady one were decided \
exactly, and so were newcomers of every length one refill time later.
- The quota is 100/min, on simulated time, and each key asks for all of it.
- The table is full before timing starts. Batches alternate with inserts of the same keys into a \
limiter that has room.";

/// The size of the floods.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Distinct short keys in each flood.
    #[arg(long, default_value_t = 50_000_000, value_parser = key_count())]
    keys: u32,
    /// Distinct keys of 1 MiB in each flood.
    #[arg(long, default_value_t = 1_000, value_parser = key_count())]
    huge_keys: u32,
    /// Instead, flood the default budget and measure resident memory, in the rows whose names
    /// contain FILTER. Linux only.
    #[arg(long, value_name = "FILTER", num_args = 0..=1, default_missing_value = "")]
    #[arg(conflicts_with_all = ["keys", "huge_keys"])]
    resident: Option<String>,
    /// Measure one row of `--resident` in this process.
    #[arg(long, hide = true)]
    resident_row: Option<String>,
}

/// Keys are numbered in 32 bits, which the flood shares with the trial's other keys.
fn key_count() -> impl clap::builder::TypedValueParser<Value = u32> {
    clap::value_parser!(u32).range(1..=4_000_000_000)
}

/// Prints a Markdown table with a row for each flood.
///
/// # Errors
///
/// If a limiter breaks a promise, or the table cannot be written.
pub fn run(args: &Args) -> Result<()> {
    if let Some(name) = &args.resident_row {
        return resident::print_row(name);
    }
    if let Some(filter) = &args.resident {
        return resident::print_table(filter);
    }
    let mut out = io::stdout();
    writeln!(out, "{HEADING}")?;
    for (name, algorithm) in algorithms()? {
        for (keys, key_bytes) in [(args.keys, SHORT_KEY), (args.huge_keys, MIB)] {
            for duration in DURATIONS {
                let flood = Flood { algorithm, budget: BUDGET, keys, key_bytes, duration };
                let report = flood.run().with_context(|| format!("{name}: {flood:?}"))?;
                writeln!(out, "{}", row(name, &flood, &report))?;
            }
        }
    }
    Ok(writeln!(out, "{NOTES}")?)
}

fn algorithms() -> Result<[(&'static str, AnyAlgorithm); 6], ConfigError> {
    Ok([
        ("gcra", Gcra::new(RATE, RATE.count())?.into()),
        ("token-bucket", TokenBucket::new(RATE, RATE.count())?.into()),
        ("fixed-window", FixedWindow::new(RATE)?.into()),
        ("one-word-window", SlidingWindow::new(RATE, 2)?.into()),
        ("wide-window", SlidingWindow::new(RATE, 60)?.into()),
        ("sliding-log", SlidingLog::new(RATE)?.into()),
    ])
}

fn row(name: &str, flood: &Flood, report: &Report) -> String {
    let Flood { keys, key_bytes, duration, .. } = *flood;
    let per_key = |total: f64| total / f64::from(keys);
    let overflowed = per_key(report.overflowed as f64) * 100.0;
    let heap = report.peak_heap as f64 / MIB as f64;
    let [call, insert] =
        [report.flooding, report.inserting].map(|time| per_key(time.as_nanos() as f64));
    format!(
        "| {name} | {keys} | {key_bytes} | {duration:?} | {overflowed:.0}% | {heap:.1} MiB \
         | {call:.1} ns | {insert:.1} ns | {:.2} |",
        call / insert
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_flood_passes_its_own_checks() -> Result<()> {
        let [(_, algorithm), ..] = algorithms()?;
        for (keys, key_bytes) in [(50_000, SHORT_KEY), (2, MIB)] {
            let flood =
                Flood { algorithm, budget: 4 * MIB, keys, key_bytes, duration: DURATIONS[0] };
            let report = flood.run()?;
            assert!(report.overflowed > 0 && report.peak_heap > flood.budget / 2);
        }
        Ok(())
    }
}

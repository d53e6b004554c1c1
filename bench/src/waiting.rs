//! The `waiting` command: callers that queue for one limit on the real clock, as a Markdown table.

mod side;
mod trial;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::runtime::Builder;

use self::side::Side;
use self::trial::Load;

/// Each rate a second, and the callers that compete for it.
const RATES: [(u32, u32); 3] = [(10, 20), (1_000, 200), (100_000, 2_000)];

const NOTES: &str = "\
- Each caller is a task that waits for a permit again and again, on a tokio runtime of two threads. \
The burst is 5 ms of the rate, or 1, and starts spent.
- In `timeout` rows each wait is under `tokio::time::timeout`, for half as long as a turn takes to \
come round, and a caller that is cancelled asks again.
- `share` is the permits admitted, of those that the rate allowed.
- `CPU` is the whole process's, so it includes the runtime and any timer thread.
- `longest wait` includes waits that were cancelled or still under way at the end.
- governor calls `until_ready`. leaky-bucket is fair, and refills a whole burst at a time, since \
shorter intervals cost it more of the rate.";

/// The options of `waiting`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Run only the rows whose names contain one of these, such as `1000/s` or `timeout`
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,

    /// How long each side runs in each row
    #[arg(long, value_name = "MS", default_value_t = 3_500)]
    #[arg(value_parser = clap::value_parser!(u64).range(1_500..=600_000))]
    millis: u64,
}

/// Measures the selected rows and prints the table.
///
/// # Errors
///
/// Fails if no row is selected, or a side admits too much, refuses a caller or is never cancelled.
pub fn run(args: &Args) -> Result<()> {
    let duration = Duration::from_millis(args.millis);
    let loads = RATES.into_iter().flat_map(|(rate, callers)| {
        [false, true].map(|cancels| Load { rate, callers, cancels, duration })
    });
    let is_selected = |load: &Load| {
        args.filters.is_empty() || args.filters.iter().any(|filter| load.name().contains(filter))
    };
    let loads = Vec::from_iter(loads.filter(is_selected));
    ensure!(!loads.is_empty(), "no row matches {:?}", args.filters);
    if cfg!(debug_assertions) {
        eprintln!("warning: timings from a debug build mean nothing; pass --release to cargo");
    }

    let runtime = Builder::new_multi_thread().worker_threads(2).enable_time().build()?;
    println!(
        "| row | callers | side | share | CPU ms | CPU µs a permit | longest wait ms | cancelled |"
    );
    println!("|---|--:|---|--:|--:|--:|--:|--:|");
    for load in loads {
        for side in Side::ALL {
            let (row, name) = (load.name(), side.name());
            let figures =
                runtime.block_on(side.run(load)).with_context(|| format!("{row}: {name}"))?;
            let cpu = figures.cpu.as_secs_f64();
            println!(
                "| {row} | {} | {name} | {:.1}% | {:.0} | {:.1} | {:.0} | {} |",
                load.callers,
                figures.share * 100.0,
                cpu * 1e3,
                cpu * 1e6 / figures.admitted as f64,
                figures.longest_wait.as_secs_f64() * 1e3,
                figures.cancelled,
            );
        }
    }
    println!("\n{NOTES}");
    Ok(())
}

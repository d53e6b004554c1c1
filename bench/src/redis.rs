//! The `redis` command: shared limits beside one Lua call per request, as a Markdown table.
//!
//! The two sides take turns on one server, so that a busy spell on the machine falls on both.

mod backend;
mod baseline;
mod callers;
mod client;
mod delay;
mod figures;
mod report;
mod row;

use std::io;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::runtime::Runtime;

use self::backend::Backend;
use self::client::Client;
use self::figures::{Figures, Measured, Round};
use self::row::{ROWS, Row};

const ROUND: Duration = Duration::from_secs(1);
const WARM_UP: Duration = Duration::from_millis(200);
/// Long enough that a busy machine shows as latency, and not as a failure.
const TIMEOUT: Duration = Duration::from_secs(5);

/// The options of `redis`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Run only the rows whose names contain one of these, such as `hot` or `cluster`
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,

    /// How many rounds to take each median over
    // Many more would use up the quotas that must admit everything.
    #[arg(long, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=30))]
    rounds: u64,
}

impl Args {
    fn selects(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }
}

/// Measures the selected rows and prints the table.
///
/// # Errors
///
/// Fails if no row is selected, no server is installed, or a side decides wrongly or falls back.
pub fn run(args: &Args) -> Result<()> {
    let rows: Vec<_> = ROWS.iter().filter(|row| args.selects(row.name)).collect();
    let names = ROWS.map(|row| row.name).join(", ");
    ensure!(!rows.is_empty(), "no row matches {:?}; the rows are {names}", args.filters);
    if cfg!(debug_assertions) {
        eprintln!("warning: timings from a debug build mean nothing; pass --release to cargo");
    }

    let runtime = Runtime::new()?;
    let mut measured = Vec::new();
    for row in rows {
        eprintln!("measuring {}", row.name);
        measured.push(runtime.block_on(measure(row, args.rounds)).context(row.name)?);
    }
    let workers = runtime.metrics().num_workers();
    Ok(report::print(&mut io::stdout().lock(), &measured, args.rounds, workers)?)
}

/// This runs on no worker, so it may block on the servers without holding up a caller.
async fn measure(row: &'static Row, rounds: u64) -> Result<Measured> {
    let backend = Backend::start(row.topology)?;
    let mut ratecore = Side::new("ratecore");
    let mut baseline = row.limits.gcra().map(|quota| (Side::new("the baseline"), quota));
    for _ in 0..row.instances {
        ratecore.instances.push(Client::ratecore(&backend, row.limits)?);
        if let Some((side, quota)) = &mut baseline {
            side.instances.push(Client::baseline(&backend, row.limits, *quota).await?);
        }
    }

    let mut sides = vec![ratecore];
    sides.extend(baseline.map(|(side, _)| side));
    for side in &sides {
        callers::prime(&side.instances, row).await.context(side.name)?;
        callers::drive(&side.instances, row.traffic, 0, WARM_UP).await.context(side.name)?;
    }
    for round in 1..=rounds {
        for side in &mut sides {
            side.run_round(&backend, row, round).await?;
        }
    }

    let figures = |side: &Side| Figures::of(&side.rounds);
    Ok(Measured { row, ratecore: figures(&sides[0]), baseline: sides.get(1).map(figures) })
}

struct Side {
    name: &'static str,
    instances: Vec<Client>,
    rounds: Vec<Round>,
}

impl Side {
    fn new(name: &'static str) -> Self {
        Self { name, instances: Vec::new(), rounds: Vec::new() }
    }

    async fn run_round(&mut self, backend: &Backend, row: &Row, round: u64) -> Result<()> {
        let before = backend.usage()?;
        let calls = callers::drive(&self.instances, row.traffic, round, ROUND).await;
        let calls = calls.context(self.name)?;
        self.rounds.push(Round { calls, usage: backend.usage()?.since(before) });
        Ok(())
    }
}

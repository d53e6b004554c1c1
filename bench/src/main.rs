//! The `ratecore-bench` command.

use std::process::ExitCode;

use clap::Parser;
use ratecore_bench::{chart, compare, flood, picture, saving};

/// Measures ratecore.
#[derive(Debug, Parser)]
enum Command {
    /// Draw some of the rows that `compare` printed as a bar chart, and print it as SVG.
    Chart(chart::Args),
    /// Measure ratecore beside other limiters, and print a Markdown table.
    Compare(compare::Args),
    /// Flood a small memory budget with new keys, and check what must survive it.
    Flood(flood::Args),
    /// Draw the same traffic through each algorithm, and print it as SVG.
    Picture,
    /// Measure limits shared through Redis beside a Lua script, on servers that it starts.
    #[cfg(feature = "redis")]
    Redis(ratecore_bench::redis::Args),
    /// Save a large table while checks go on, and restore it.
    Saving(saving::Args),
    /// Measure callers that wait for permits, beside governor and leaky-bucket.
    #[cfg(feature = "waiting")]
    Waiting(ratecore_bench::waiting::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Chart(args) => chart::run(&args),
        Command::Compare(args) => compare::run(&args),
        Command::Flood(args) => flood::run(&args),
        Command::Picture => picture::run(),
        #[cfg(feature = "redis")]
        Command::Redis(args) => ratecore_bench::redis::run(&args),
        Command::Saving(args) => saving::run(&args),
        #[cfg(feature = "waiting")]
        Command::Waiting(args) => ratecore_bench::waiting::run(&args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

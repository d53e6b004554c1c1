//! The `ratecore` command.

#![forbid(unsafe_code)]

mod callers;
mod check;
mod input;
mod line;
mod output;
mod quota;
mod replay;
mod request;
mod sorting;
mod trace;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use clap::Parser;

/// Checks a rate limit policy, tries it on real logs, and looks after callers.
#[derive(Debug, Parser)]
#[command(name = "ratecore", version)]
enum Command {
    /// Validate a policy file and print its limits, or those that one request comes under
    Check(check::Args),
    /// Run access logs through a policy file or one quota, on the logs' own time
    Replay(replay::Args),
    /// Show what a caller has left, in the file's Redis
    Usage(callers::Caller),
    /// Forget a caller's usage, in the file's Redis
    Reset(callers::Caller),
    /// List, set or end a caller's overrides, in the file's Redis
    Override(callers::OverrideArgs),
    /// Lift the block on an address, in the file's Redis
    Unblock(callers::UnblockArgs),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Check(args) => check::run(&args),
        Command::Replay(args) => replay::run(&args),
        Command::Usage(caller) => callers::usage(&caller),
        Command::Reset(caller) => callers::reset(&caller),
        Command::Override(args) => callers::change_override(&args),
        Command::Unblock(args) => callers::unblock(&args),
    };
    match outcome {
        Err(error) if !is_closed_pipe(&error) => {
            let lines = format!("{error:#}");
            eprintln!("error: {}", Vec::from_iter(lines.lines().map(output::escaped)).join("\n"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// A reader such as `head` has all that it wants.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

//! Runs a trace through the keyed limiter, on the trace's own time.

mod decisions;
mod quota;
mod sample;
mod summary;

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use ratecore::{AnyAlgorithm, CallerTime, Decision, Limiter};

use self::quota::QuotaFlags;
use self::summary::Summary;
use crate::trace::{self, Request};

/// What to replay, and under which quota.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A CSV trace with the header `t_ns,key` or `t_ns,key,cost` [default: a generated sample]
    file: Option<PathBuf>,

    #[command(flatten)]
    quota: QuotaFlags,

    /// Print every decision as CSV, in place of the summary
    #[arg(long)]
    decisions: bool,
}

/// Replays the trace and prints the result.
///
/// # Errors
///
/// If the quota is incomplete or invalid, the trace is bad, or the result cannot be written.
pub fn run(args: &Args) -> Result<()> {
    let quota = if args.file.is_some() { args.quota } else { args.quota.with_sample_defaults() };
    let limiter = TraceLimiter::with_clock(quota.build()?, CallerTime);
    let (source, requests) = match &args.file {
        Some(path) => (path.display().to_string(), trace::read(path)?),
        None => ("a generated sample".to_owned(), sample::requests()),
    };
    let heading = format!("Replaying {source} through {quota}\n");

    if args.decisions {
        if args.file.is_none() {
            print(io::stderr(), heading)?;
        }
        print(io::stdout(), decisions::to_csv(&limiter, &requests)?)?;
        print(io::stderr(), overflow_warning(&limiter).unwrap_or_default())
    } else {
        print(io::stdout(), format!("{heading}\n{}", Summary::measure(&limiter, &requests)))?;
        print(io::stdout(), overflow_warning(&limiter).unwrap_or_default())
    }
}

type TraceLimiter = Limiter<String, AnyAlgorithm, CallerTime>;

fn decide(limiter: &TraceLimiter, request: &Request) -> Decision {
    limiter.check_n_at(request.key.as_str(), request.cost, request.at)
}

fn overflow_warning(limiter: &TraceLimiter) -> Option<String> {
    let count = limiter.stats().overflow_decisions;
    (count > 0).then(|| {
        format!(
            "warning: the memory budget ran out, so {count} decisions were made on shared \
             overflow cells and may be stricter than the quota\n"
        )
    })
}

fn print(mut stream: impl Write, text: impl AsRef<[u8]>) -> Result<()> {
    match stream.write_all(text.as_ref()).and_then(|()| stream.flush()) {
        // A reader such as `head` has all that it wants.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the result"),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use ratecore::{Gcra, Options};

    use super::*;

    #[test]
    fn overflow_decisions_are_reported_with_their_count() -> Result<()> {
        let options = Options::new().memory_budget(32 * 1024)?;
        let limiter =
            TraceLimiter::with_options(Gcra::new("1/h".parse()?, 1)?.into(), CallerTime, options);
        assert_eq!(overflow_warning(&limiter), None);

        let overflowed = (0..10_000)
            .map(|id| Request { at: Duration::ZERO, key: id.to_string(), cost: 1 })
            .filter(|request| decide(&limiter, request).is_overflow())
            .count();

        let warning = overflow_warning(&limiter).context("10,000 keys cannot fit in 32 KiB")?;
        assert!(warning.contains(&format!(" {overflowed} decisions ")), "{warning}");
        Ok(())
    }
}

//! Runs a trace through one keyed limiter, on the trace's own time.

mod reading;
pub(crate) mod sample;
mod summary;

use std::time::Duration;

use anyhow::{Context, Result};
use ratecore::{AnyAlgorithm, CallerTime, Decision, Limiter};

use self::summary::Summary;
use crate::input::Input;
use crate::output::{DecisionWriter, escaped, print};
use crate::quota::QuotaFlags;

/// One row of a trace.
#[derive(Clone)]
struct TraceRow {
    /// The time since the limiter started.
    at: Duration,
    key: String,
    cost: u64,
}

/// Replays `input`, or else the sample, and prints a summary or else every decision.
pub(crate) fn run(input: Option<Input>, quota: QuotaFlags, prints_decisions: bool) -> Result<()> {
    let is_sample = input.is_none();
    let quota = if is_sample { quota.with_sample_defaults() } else { quota };
    let limiter = TraceLimiter::with_clock(quota.build()?, CallerTime);
    let (source, requests) = match input {
        Some(input) => {
            let name = input.name.clone();
            let requests = input.into_bytes().and_then(reading::read);
            (name.clone(), requests.with_context(|| format!("cannot read the trace {name}"))?)
        }
        None => ("a generated sample".to_owned(), sample::requests()),
    };
    let heading = format!("Replaying {} through {quota}\n", escaped(&source));
    if !prints_decisions {
        print(format!("{heading}\n{}", Summary::measure(&limiter, &requests)))?;
        return print(overflow_warning(&limiter).unwrap_or_default());
    }
    if is_sample {
        eprint!("{heading}");
    }
    let mut decisions = DecisionWriter::new()?;
    for request in &requests {
        decisions
            .write((request.at, &request.key, request.cost), Some(decide(&limiter, request)))?;
    }
    eprint!("{}", overflow_warning(&limiter).unwrap_or_default());
    decisions.finish()
}

type TraceLimiter = Limiter<String, AnyAlgorithm, CallerTime>;

fn decide(limiter: &TraceLimiter, request: &TraceRow) -> Decision {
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

#[cfg(test)]
mod tests {
    use ratecore::{Gcra, Options};

    use super::*;

    #[test]
    fn overflow_decisions_are_reported_with_their_count() -> Result<()> {
        let options = Options::new().memory_budget(32 * 1024)?;
        let limiter =
            TraceLimiter::with_options(Gcra::new("1/h".parse()?, 1)?.into(), CallerTime, options);
        assert_eq!(overflow_warning(&limiter), None);

        let overflowed = (0..10_000)
            .map(|id| TraceRow { at: Duration::ZERO, key: id.to_string(), cost: 1 })
            .filter(|request| decide(&limiter, request).is_overflow())
            .count();

        let warning = overflow_warning(&limiter).context("10,000 keys cannot fit in 32 KiB")?;
        assert!(warning.contains(&format!(" {overflowed} decisions ")), "{warning}");
        Ok(())
    }
}

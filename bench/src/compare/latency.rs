//! Reduces the times of single calls to percentiles, each of which gets a row.

use std::time::Duration;

use anyhow::{Result, ensure};

/// A name, and how many calls in a thousand take no longer.
const PERCENTILES: [(&str, usize); 3] = [("p50", 500), ("p99", 990), ("p99.9", 999)];

pub(super) fn row_names(workload: &str) -> [String; 3] {
    PERCENTILES.map(|(percentile, _)| format!("{workload}/{percentile}"))
}

/// In nanoseconds, by nearest rank.
pub(super) fn percentiles(mut times: Vec<Duration>) -> Result<[f64; 3]> {
    ensure!(!times.is_empty(), "no call was timed");
    Ok(PERCENTILES.map(|(_, per_thousand)| {
        let rank = (times.len() * per_thousand).div_ceil(1_000);
        times.select_nth_unstable(rank - 1).1.as_nanos() as f64
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() -> Result<()> {
        let times = (1..=1_000).rev().map(Duration::from_nanos).collect();
        assert_eq!(percentiles(times)?, [500.0, 990.0, 999.0]);
        Ok(())
    }
}

//! The totals of a replay, for a person to read.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use ratecore::Stats;

use super::{TraceLimiter, TraceRow, decide};

const MOST_LIMITED_SHOWN: usize = 10;

pub(super) struct Summary<'a> {
    total: KeyCounts,
    by_key: BTreeMap<&'a str, KeyCounts>,
    stats: Stats,
    elapsed: Duration,
}

#[derive(Clone, Copy, Default)]
struct KeyCounts {
    admitted: u64,
    denied: u64,
}

impl KeyCounts {
    fn add(&mut self, allowed: bool) {
        self.admitted += u64::from(allowed);
        self.denied += u64::from(!allowed);
    }
}

impl<'a> Summary<'a> {
    pub(super) fn measure(limiter: &TraceLimiter, requests: &'a [TraceRow]) -> Self {
        // Tallying costs more than deciding, so it waits until the clock has stopped.
        let start = Instant::now();
        let verdicts: Vec<_> =
            requests.iter().map(|request| decide(limiter, request).is_allowed()).collect();
        let elapsed = start.elapsed();

        let mut total = KeyCounts::default();
        let mut by_key = BTreeMap::<_, KeyCounts>::new();
        for (request, allowed) in requests.iter().zip(verdicts) {
            total.add(allowed);
            by_key.entry(request.key.as_str()).or_default().add(allowed);
        }
        Self { total, by_key, stats: limiter.stats(), elapsed }
    }

    /// The keys that were denied, most often first, and in key order among equals.
    fn limited_keys(&self) -> Vec<(&&str, &KeyCounts)> {
        let mut limited: Vec<_> =
            self.by_key.iter().filter(|(_, tally)| tally.denied > 0).collect();
        limited.sort_by_key(|(_, tally)| Reverse(tally.denied));
        limited
    }
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let KeyCounts { admitted, denied } = self.total;
        let requests = admitted + denied;
        let limited = self.limited_keys();

        writeln!(f, "requests  {requests}")?;
        writeln!(f, "admitted  {admitted}")?;
        writeln!(f, "denied    {denied}")?;
        let (seen, held) = (self.by_key.len(), self.stats.keys);
        writeln!(f, "keys      {seen} seen, {} limited, {held} held at the end", limited.len())?;
        writeln!(f, "memory    {} bytes", self.stats.bytes)?;
        if requests > 0 {
            let nanos = self.elapsed.as_nanos() as f64 / requests as f64;
            writeln!(f, "time      {nanos:.1} ns per decision")?;
        }

        if !limited.is_empty() {
            writeln!(f, "\nMost limited keys\n{:>8}  {:>8}  key", "denied", "admitted")?;
        }
        for (key, KeyCounts { admitted, denied }) in limited.into_iter().take(MOST_LIMITED_SHOWN) {
            // Keys come from strangers. Escaped, they cannot drive the terminal or forge a line.
            writeln!(f, "{denied:>8}  {admitted:>8}  {key:?}")?;
        }
        Ok(())
    }
}

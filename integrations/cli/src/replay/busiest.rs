//! How much each caller of one limit asked for in its busiest period.
//!
//! A period is 60 consecutive sixtieths of the limit's own, as under the default algorithm.

use std::collections::VecDeque;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use super::report::BusiestPeriods;

const SEGMENTS: u64 = 60;
/// Past this many callers, the percentiles come from an even sample of at least half as many.
const MAX_SAMPLE: usize = 200_000;

const BATCH: usize = 4_096;

/// Follows the callers of every limit, on a thread of its own. That is mostly a wait for memory,
/// as deciding is, so the two overlap well.
pub(super) struct Watcher {
    batch: Vec<Demand>,
    sender: SyncSender<Vec<Demand>>,
    thread: JoinHandle<Vec<Option<BusiestPeriods>>>,
}

/// What one request asked of one limit.
pub(super) struct Demand {
    pub(super) position: usize,
    pub(super) caller: u64,
    /// It never decreases.
    pub(super) time: u64,
    pub(super) cost: u64,
}

impl Watcher {
    /// `periods` has one for each limit's position.
    pub(super) fn start(periods: impl Iterator<Item = Duration>) -> Self {
        let mut limits = Vec::from_iter(periods.map(Busiest::new));
        let (sender, batches) = mpsc::sync_channel::<Vec<Demand>>(8);
        let thread = thread::spawn(move || {
            for Demand { position, caller, time, cost } in batches.into_iter().flatten() {
                limits[position].count(caller, time, cost);
            }
            limits.into_iter().map(Busiest::finish).collect()
        });
        Self { batch: Vec::new(), sender, thread }
    }

    #[inline]
    pub(super) fn count(&mut self, demand: Demand) {
        self.batch.push(demand);
        if self.batch.len() == BATCH {
            // If the thread has died, `finish` says why.
            let _ = self.sender.send(std::mem::replace(&mut self.batch, Vec::with_capacity(BATCH)));
        }
    }

    /// For each limit that had a caller.
    pub(super) fn finish(self) -> Vec<Option<BusiestPeriods>> {
        let _ = self.sender.send(self.batch);
        drop(self.sender);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// A caller with requests in the current period.
struct Live {
    in_period: u64,
    peak: u64,
    /// The number of its newest [`SegmentDemand`].
    newest: u64,
}

/// What one caller asked for in one segment.
struct SegmentDemand {
    segment: u64,
    caller: u64,
    cost: u64,
}

/// One limit's callers.
#[derive(Default)]
struct Busiest {
    period: u128,
    /// The current segment, and when it ends.
    segment: (u64, u64),
    /// The number of that segment's first demand.
    first_of_segment: u64,
    live: HashMap<u64, Live>,
    demands: VecDeque<SegmentDemand>,
    /// How many demands have left the front of the queue.
    expired: u64,
    /// The peaks of the callers whose id has at least `sample_bits` leading zeros.
    sample: HashMap<u64, u64>,
    sample_bits: u32,
    most: u64,
}

impl Busiest {
    fn new(period: Duration) -> Self {
        Self { period: period.as_nanos(), ..Self::default() }
    }

    #[inline]
    fn count(&mut self, caller: u64, time: u64, cost: u64) {
        if time >= self.segment.1 {
            self.advance(time);
        }
        let (segment, next) = (self.segment.0, self.expired + self.demands.len() as u64);
        let live = self.live.entry(caller).or_insert(Live { in_period: 0, peak: 0, newest: next });
        // A log may hold any cost, and sums must not wrap.
        let cost = cost.min(u64::MAX - live.in_period);
        live.in_period += cost;
        live.peak = live.peak.max(live.in_period);
        match self.demands.get_mut((live.newest - self.expired) as usize) {
            Some(newest) if live.newest >= self.first_of_segment => newest.cost += cost,
            _ => {
                live.newest = next;
                self.demands.push_back(SegmentDemand { segment, caller, cost });
            }
        }
    }

    fn advance(&mut self, time: u64) {
        let segment = u128::from(time) * u128::from(SEGMENTS) / self.period;
        let end = ((segment + 1) * self.period).div_ceil(SEGMENTS.into());
        let segment = u64::try_from(segment).unwrap_or(u64::MAX);
        self.segment = (segment, end.try_into().unwrap_or(u64::MAX));
        self.first_of_segment = self.expired + self.demands.len() as u64;
        self.expire(|demand| segment - demand.segment >= SEGMENTS);
    }

    fn expire(&mut self, is_old: impl Fn(&SegmentDemand) -> bool) {
        while let Some(&SegmentDemand { caller, cost, .. }) =
            self.demands.front().filter(|it| is_old(it))
        {
            if let Entry::Occupied(mut live) = self.live.entry(caller) {
                live.get_mut().in_period -= cost;
                if live.get().newest == self.expired {
                    let peak = live.remove().peak;
                    self.retire(caller, peak);
                }
            }
            self.demands.pop_front();
            self.expired += 1;
        }
    }

    fn retire(&mut self, caller: u64, peak: u64) {
        self.most = self.most.max(peak);
        if caller.leading_zeros() >= self.sample_bits {
            let known = self.sample.entry(caller).or_default();
            *known = peak.max(*known);
        }
        if self.sample.len() > MAX_SAMPLE {
            self.sample_bits += 1;
            self.sample.retain(|caller, _| caller.leading_zeros() >= self.sample_bits);
        }
    }

    /// `None` if it had no caller.
    fn finish(mut self) -> Option<BusiestPeriods> {
        self.expire(|_| true);
        let mut peaks = Vec::from_iter(self.sample.into_values());
        peaks.sort_unstable();
        let at =
            |per_mille: usize| peaks.get((peaks.len() * per_mille).div_ceil(1000).checked_sub(1)?);
        Some(BusiestPeriods {
            callers: (peaks.len() as u64) << self.sample_bits,
            is_sampled: self.sample_bits != 0,
            median: *at(500)?,
            p99: *at(990)?,
            p999: *at(999)?,
            most: self.most,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_callers_are_sampled_and_the_busiest_is_still_found() {
        let (mut busiest, mut rng) =
            (Busiest::new(Duration::from_secs(1)), fastrand::Rng::with_seed(1));
        for number in 0..1_000_000 {
            let cost = if number == 123_456 { 5_000 } else { 1 + number % 1_000 };
            busiest.count(rng.u64(..), number * 1_000_000, cost);
            assert!(busiest.live.len() <= 1_001 && busiest.sample.len() <= MAX_SAMPLE);
        }
        let found = busiest.finish().unwrap();
        assert!(found.is_sampled && found.callers.abs_diff(1_000_000) < 20_000);
        assert!(found.median.abs_diff(500) <= 10 && found.p99.abs_diff(990) <= 2);
        assert_eq!(found.most, 5_000);
    }
}

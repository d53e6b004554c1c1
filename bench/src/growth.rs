//! What it costs to take in keys that the limiter has not seen: time, pauses and memory.

mod full;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::contender::{Contender, Key, Setup, Subject};
use crate::heap;
use crate::keys::{KeyKind, with_generator};
use crate::quota::Quota;
use crate::workload::Section;
use crate::workload::algorithms::{Case, LOG, ONE_WORD_WINDOW};
use crate::workload::opening::{STRICT_60, WINDOW_12};

/// The smallest table whose memory is measured.
const FIRST_HEAP_SIZE: u32 = 100_000;
/// Bytes per key swing twofold as a table doubles, so any few sizes would favour one side.
const HEAP_SIZES: u32 = 200;
const LAST_HEAP_SIZE: u32 = 5_000_000;
/// Fewer, since each key makes up to 120 calls.
const LAST_FULL_HEAP_SIZE: u32 = 100_000;

/// What is observed while a limiter grows from empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    /// Mean nanoseconds per new key.
    NewKey,
    /// The longest single check, in milliseconds.
    Stall,
    /// Heap bytes per key, averaged over log-spaced sizes.
    Heap,
    /// The same, once each key has used every segment of its window or entry of its log.
    FullHeap,
}

/// A limiter filled with new keys by one thread. All of them stay live.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    /// What is observed.
    pub metric: Metric,
    /// How many keys the limiter ends with.
    pub keys: u32,
    kind: KeyKind,
    /// The algorithm to set beside the baseline, or `None` to set GCRA beside its rivals.
    case: Option<Case>,
}

impl Growth {
    /// Every growth workload.
    pub fn all() -> Vec<Self> {
        let plan: [(_, _, &[_]); 3] = [
            (Metric::NewKey, 1_000_000, &KeyKind::ALL),
            (Metric::Stall, 10_000_000, &[KeyKind::Integer]),
            (Metric::Heap, LAST_HEAP_SIZE, &KeyKind::ALL),
        ];
        let mut workloads = Vec::new();
        for (metric, keys, kinds) in plan {
            workloads.extend(kinds.iter().map(|&kind| Self { metric, keys, kind, case: None }));
        }
        workloads.push(Self {
            metric: Metric::Heap,
            keys: LAST_HEAP_SIZE,
            kind: KeyKind::Integer,
            case: Some(ONE_WORD_WINDOW),
        });
        workloads.extend([WINDOW_12.case, STRICT_60.case, LOG].map(|case| Self {
            metric: Metric::FullHeap,
            keys: LAST_FULL_HEAP_SIZE,
            kind: KeyKind::Integer,
            case: Some(case),
        }));
        workloads
    }

    /// The name of the row, such as `gcra/new/u64`.
    pub fn name(&self) -> String {
        let metric = match self.metric {
            Metric::NewKey => "new",
            Metric::Stall => "stall",
            Metric::Heap => "heap",
            Metric::FullHeap => "full-heap",
        };
        format!("{}/{metric}/{}", self.case.map_or("gcra", |case| case.name), self.kind)
    }

    /// The sides that run this workload. The longest workloads keep to a few.
    pub fn contenders(&self) -> Vec<Contender> {
        if self.metric == Metric::FullHeap {
            return Contender::WITH_BASELINE.to_vec();
        }
        if self.case.is_some() {
            return vec![Contender::Ratecore, Contender::Baseline];
        }
        let mut contenders = vec![Contender::Ratecore, Contender::Governor];
        if self.metric == Metric::NewKey {
            contenders.extend([Contender::GovernorAhash, Contender::RateNet]);
        }
        contenders
    }

    /// The table that shows it.
    pub fn section(&self) -> Section {
        if self.case.is_some() { Section::Algorithms } else { Section::Rivals }
    }

    /// Grows one limiter and returns the figure that [`Metric`] describes.
    ///
    /// # Errors
    ///
    /// Fails if the contender denies a new key or does not keep it.
    pub fn measure(&self, contender: Contender) -> Result<f64> {
        with_generator!(self.kind, |key| self.measure_with(contender, key))
    }

    fn measure_with<K: Key>(&self, contender: Contender, key: fn(u32) -> K) -> Result<f64> {
        let (keys, quota) = (self.keys, self.case.map_or(Quota::SLOW, |case| case.quota));
        if self.metric == Metric::FullHeap {
            return full::mean_bytes_per_key(contender, quota, keys, key);
        }
        let empty_heap = heap::held_bytes();
        let limiter = contender.keyed(&Setup {
            unbounded_memory: self.metric == Metric::Heap,
            // Under a real quota, keys stay live only while time stands still.
            clock: self.case.map(|_| Arc::default()),
            ..Setup::new(quota, keys)
        })?;
        let (figure, admitted) = match self.metric {
            Metric::NewKey => nanos_per_key(&*limiter, keys, key),
            Metric::Stall => longest_check_millis(&*limiter, keys, key),
            Metric::Heap | Metric::FullHeap => mean_bytes_per_key(&*limiter, keys, key, empty_heap),
        };
        ensure!(admitted == keys as usize, "admitted {admitted} of {keys} new keys");
        limiter.ensure_stores(keys)?;
        Ok(figure)
    }
}

/// A figure, and how many keys were admitted while it was taken.
type Observed = (f64, usize);

fn nanos_per_key<K>(limiter: &dyn Subject<K>, keys: u32, key: fn(u32) -> K) -> Observed {
    let requests: Vec<K> = (0..keys).map(key).collect();
    let start = Instant::now();
    let admitted = limiter.count_admitted(&requests);
    (start.elapsed().as_nanos() as f64 / f64::from(keys), admitted)
}

fn longest_check_millis<K>(limiter: &dyn Subject<K>, keys: u32, key: fn(u32) -> K) -> Observed {
    let (mut longest, mut admitted) = (Duration::ZERO, 0);
    for key in (0..keys).map(key) {
        let start = Instant::now();
        admitted += usize::from(limiter.admits(&key));
        longest = longest.max(start.elapsed());
    }
    (longest.as_secs_f64() * 1e3, admitted)
}

fn mean_bytes_per_key<K>(
    limiter: &dyn Subject<K>,
    keys: u32,
    key: fn(u32) -> K,
    empty_heap: isize,
) -> Observed {
    let (mut size, mut admitted, mut sum) = (0, 0, 0.0);
    for next_size in log_spaced(FIRST_HEAP_SIZE, keys, HEAP_SIZES) {
        let new_keys = (size..next_size).map(key);
        admitted += new_keys.filter(|key| limiter.admits(key)).count();
        size = next_size;
        sum += (heap::held_bytes() - empty_heap) as f64 / f64::from(size);
    }
    (sum / f64::from(HEAP_SIZES), admitted)
}

/// `count` sizes from `first` to `last` inclusive, each the same multiple of the one before.
fn log_spaced(first: u32, last: u32, count: u32) -> impl Iterator<Item = u32> {
    let (first, last, steps) = (f64::from(first), f64::from(last), f64::from(count - 1));
    (0..count).map(move |n| (first * (last / first).powf(f64::from(n) / steps)).round() as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn log_spaced_sizes_include_both_ends() {
        assert!(log_spaced(10, 10_000, 4).eq([10, 100, 1_000, 10_000]));
    }

    #[test]
    fn every_contender_keeps_every_new_key() -> Result<()> {
        for mut growth in Growth::all() {
            growth.keys = if growth.metric == Metric::FullHeap { 200 } else { FIRST_HEAP_SIZE };
            for contender in growth.contenders() {
                assert!(growth.measure(contender)? > 0.0);
            }
        }
        Ok(())
    }
}

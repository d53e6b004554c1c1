//! Runs a workload: lays out its requests, loads a limiter with its keys, and times the checks.

mod newcomers;
pub(crate) mod paced;

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{iter, panic, thread};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;

pub(crate) use self::newcomers::Newcomers;
use crate::contender::{Contender, Setup, Subject};
use crate::stopwatch::Stopwatch;

/// A workload's keys and requests, shared by all its contenders.
pub trait Fixture {
    /// Builds a limiter and inserts every key.
    ///
    /// # Errors
    ///
    /// Fails if the contender cannot run the workload, or does not keep every key.
    fn load(&self, contender: Contender) -> Result<Box<dyn Runner + '_>>;
}

/// A loaded limiter, and how far it has come through the requests.
pub trait Runner {
    /// Makes the next `calls` checks per thread on `threads` threads, and returns the time from
    /// their common start until the last is done.
    ///
    /// # Errors
    ///
    /// Fails if the limiter admits the wrong number of requests.
    fn time(&mut self, threads: usize, calls: usize) -> Result<Duration>;

    /// Like [`time`](Self::time), but returns the time of each call.
    ///
    /// # Errors
    ///
    /// Also fails if the workload has no use for single calls.
    fn time_each(&mut self, _threads: usize, _calls: usize) -> Result<Vec<Duration>> {
        bail!("its calls cannot be timed singly")
    }
}

type Build<K> = dyn Fn(Contender, &Setup) -> Result<Box<dyn Subject<K>>>;

pub(crate) struct Requests<K> {
    setup: Setup,
    build: Box<Build<K>>,
    keys: Vec<K>,
    /// Keys with an id below this have no permits left. The others never run out.
    exhausted: u32,
    /// One per thread, so that no thread follows in the warm tracks of another.
    streams: Vec<Stream<K>>,
}

impl<K: Clone + Sync + 'static> Requests<K> {
    pub(crate) fn boxed(
        setup: Setup,
        build: impl Fn(Contender, &Setup) -> Result<Box<dyn Subject<K>>> + 'static,
        keys: Vec<K>,
        exhausted: u32,
        order: impl Fn(&mut Rng) -> Vec<u32>,
    ) -> Box<dyn Fixture> {
        Box::new(Self::new(setup, Box::new(build), keys, exhausted, order))
    }

    /// Only as many of `keys` as `setup` says are known in advance.
    fn new(
        setup: Setup,
        build: Box<Build<K>>,
        mut keys: Vec<K>,
        exhausted: u32,
        order: impl Fn(&mut Rng) -> Vec<u32>,
    ) -> Self {
        let mut rng = Rng::with_seed(0);
        let streams =
            iter::repeat_with(|| Stream::new(&keys, order(&mut rng))).take(setup.threads).collect();
        keys.truncate(setup.keys as usize);
        Self { setup, build, keys, exhausted, streams }
    }
}

impl<K: Sync> Fixture for Requests<K> {
    fn load(&self, contender: Contender) -> Result<Box<dyn Runner + '_>> {
        Ok(Box::new(Loaded::new(self, contender)?))
    }
}

struct Loaded<'a, K> {
    requests: &'a Requests<K>,
    contender: Contender,
    limiter: Box<dyn Subject<K>>,
    position: usize,
}

impl<'a, K: Sync> Loaded<'a, K> {
    fn new(requests: &'a Requests<K>, contender: Contender) -> Result<Self> {
        let Requests { setup, build, keys, exhausted, .. } = requests;
        let (limiter, quota) = (build(contender, setup)?, &setup.quota);
        for (id, key) in (0..).zip(keys) {
            let cost = if id < *exhausted { quota.burst } else { quota.cost_to_stay_live() };
            ensure!(limiter.admits_n(key, cost), "denied a new key");
        }
        limiter.prepare(keys)?;
        limiter.ensure_stores(setup.keys)?;
        Ok(Self { requests, contender, limiter, position: 0 })
    }

    /// Races threads through their next requests. `work` counts the admissions in one's laps.
    fn run(
        &mut self,
        threads: usize,
        calls: usize,
        work: impl Fn(&dyn Subject<K>, &mut dyn Iterator<Item = &[K]>) -> usize + Sync,
    ) -> Result<Duration> {
        let span = self.position..self.position + calls;
        self.position = span.end;

        let streams = &self.requests.streams[..threads];
        let (elapsed, admitted) =
            race(streams, |stream| work(&*self.limiter, &mut laps(&stream.keys, &span)));

        let expected = streams
            .iter()
            .flat_map(|stream| laps(&stream.ids, &span).flatten())
            .filter(|&&id| id >= self.requests.exhausted)
            .count();
        ensure!(
            admitted == expected || self.contender == Contender::Floor,
            "admitted {admitted} of {} requests instead of {expected}",
            threads * calls,
        );
        Ok(elapsed)
    }
}

impl<K: Sync> Runner for Loaded<'_, K> {
    fn time(&mut self, threads: usize, calls: usize) -> Result<Duration> {
        self.run(threads, calls, |limiter, laps| laps.map(|lap| limiter.count_admitted(lap)).sum())
    }

    fn time_each(&mut self, threads: usize, calls: usize) -> Result<Vec<Duration>> {
        let (finished, stopwatches) = mpsc::channel();
        self.run(threads, calls, |limiter, laps| {
            let mut stopwatch = Stopwatch::with_capacity(calls);
            let admitted = laps.map(|lap| limiter.time_each(lap, &mut stopwatch)).sum();
            finished.send(stopwatch).expect("the receiver outlives the race");
            admitted
        })?;
        Ok(stopwatches.try_iter().flat_map(Stopwatch::into_times).collect())
    }
}

struct Stream<K> {
    ids: Vec<u32>,
    /// A copy of the key for each request, allocated in order of arrival, so that fetching it is
    /// not a cache miss of the benchmark's own.
    keys: Vec<K>,
}

impl<K: Clone> Stream<K> {
    fn new(keys: &[K], ids: Vec<u32>) -> Self {
        let keys = ids.iter().map(|&id| keys[id as usize].clone()).collect();
        Self { ids, keys }
    }
}

/// The slices that make up `span` of `items` repeated without end.
fn laps<'a, T>(items: &'a [T], span: &Range<usize>) -> impl Iterator<Item = &'a [T]> {
    let mut start = span.start % items.len();
    let mut left = span.len();
    iter::from_fn(move || {
        let lap = &items[start..items.len().min(start + left)];
        start = 0;
        left -= lap.len();
        (!lap.is_empty()).then_some(lap)
    })
}

/// Runs `work` on a thread per input. Returns the time from the first start to the last finish,
/// and the sum of the results.
fn race<T: Sync>(inputs: &[T], work: impl Fn(&T) -> usize + Sync) -> (Duration, usize) {
    // Threads poll instead of sleeping: `Barrier` would let the last one in start well ahead.
    let absent = AtomicUsize::new(inputs.len());
    let run = |input| {
        absent.fetch_sub(1, Relaxed);
        while absent.load(Relaxed) > 0 {
            thread::yield_now();
        }
        let start = Instant::now();
        let count = work(input);
        (start, Instant::now(), count)
    };

    thread::scope(|scope| {
        let spawn = |input| scope.spawn(move || run(input));
        let others: Vec<_> = inputs[1..].iter().map(spawn).collect();
        let (mut first_start, mut last_finish, mut total) = run(&inputs[0]);
        for other in others {
            let (start, finish, count) = other.join().unwrap_or_else(|e| panic::resume_unwind(e));
            first_start = first_start.min(start);
            last_finish = last_finish.max(finish);
            total += count;
        }
        (last_finish - first_start, total)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::quota::Quota;

    #[test]
    fn laps_wrap_around() {
        let laps: Vec<_> = laps(&[0, 1, 2], &(5..10)).collect();
        assert_eq!(laps, [&[2][..], &[0, 1, 2], &[0]]);
    }

    #[test]
    fn a_wrong_admitted_count_fails_the_run() -> Result<()> {
        let setup = Setup::new(Quota { burst: 10, ..Quota::SLOW }, 1);
        let fixture = Requests::boxed(setup, Contender::unkeyed, vec![()], 0, |_| vec![0]);
        let error = fixture.load(Contender::Ratecore)?.time(1, 20).unwrap_err();
        assert_eq!(error.to_string(), "admitted 9 of 20 requests instead of 20");
        Ok(())
    }
}

//! The heap of keys whose windows or logs are as full as they get.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use fastrand::Rng;

use super::log_spaced;
use crate::contender::{Contender, Key, Setup};
use crate::heap;
use crate::quota::{Algorithm, Quota};
use crate::stream::StreamClock;

/// Bytes per key swing as a table doubles, so the sizes cover one doubling evenly.
const SIZES: u32 = 8;

/// Over sizes from half of `most_keys` up. Each needs a new limiter, since filling one takes a
/// whole period.
pub(super) fn mean_bytes_per_key<K: Key>(
    contender: Contender,
    quota: Quota,
    most_keys: u32,
    key: fn(u32) -> K,
) -> Result<f64> {
    let sizes = log_spaced(most_keys / 2, most_keys, SIZES + 1).skip(1);
    let figures = sizes.map(|size| bytes_per_key(contender, quota, (0..size).map(key).collect()));
    Ok(figures.sum::<Result<f64>>()? / f64::from(SIZES))
}

fn bytes_per_key<K: Key>(contender: Contender, quota: Quota, mut keys: Vec<K>) -> Result<f64> {
    let (passes_per_period, passes) = match quota.algorithm {
        Algorithm::SlidingWindow { segments } => (segments, segments),
        Algorithm::StrictWindow { segments } => (segments, segments + 1),
        Algorithm::SlidingLog => (quota.count, quota.count),
        other => bail!("{other:?} has nothing to fill"),
    };
    let (size, cost) = (keys.len() as u32, quota.count / passes);
    let (clock, mut rng) = (Arc::<StreamClock>::default(), Rng::with_seed(0));
    let setup = Setup {
        unbounded_memory: true,
        clock: Some(Arc::clone(&clock)),
        ..Setup::new(quota, size)
    };

    let empty_heap = heap::held_bytes();
    let limiter = contender.keyed(&setup)?;
    for pass in 0..passes {
        // Even gaps would flatter a log that stores differences.
        rng.shuffle(&mut keys);
        for (position, key) in (pass * size..).zip(&keys) {
            let now = quota.period * position / (passes_per_period * size);
            clock.advance_to(now.as_nanos() as u64);
            ensure!(limiter.admits_n(key, cost), "denied a key within its quota at {now:?}");
        }
    }
    let bytes = heap::held_bytes() - empty_heap;
    limiter.ensure_stores(size)?;
    Ok(bytes as f64 / f64::from(size))
}

//! The table of bytes per key agrees with `stats()`.

use std::time::Duration;

use anyhow::{Context, Result};
use ratecore::{
    AnyAlgorithm, CallerTime, FixedWindow, Gcra, Limiter, Options, Rate, SlidingLog, SlidingWindow,
    TokenBucket,
};

const PAGE: &str = include_str!("../../../docs/algorithms.md");

/// The page rounds, and the hash differs between platforms.
const TOLERANCE: f64 = 0.03;

/// Bytes per key swing as shards split, so the sizes cover whole doublings evenly.
const SMALLEST_TABLE: f64 = 50_000.0;
const DOUBLINGS: u32 = 2;
const SIZES_PER_DOUBLING: u32 = 50;

#[test]
fn is_current() -> Result<()> {
    let [five, thirty, thousand] = [5, 30, 1_000].map(Rate::per_minute);
    let wide = SlidingWindow::new(thousand, 10)?.into();
    let log = SlidingLog::new(thirty)?.into();
    let rows: [(_, AnyAlgorithm, _); _] = [
        ("GCRA", Gcra::new(thirty, 30)?.into(), 1),
        ("Token bucket", TokenBucket::new(thirty, 30)?.into(), 1),
        ("Fixed window", FixedWindow::new(thirty)?.into(), 1),
        ("5/min in 4 segments", SlidingWindow::new(five, 4)?.into(), 4),
        ("1000/min in 10 segments, 1 used", wide, 1),
        ("1000/min in 10 segments, all used", wide, 10),
        ("1000/min, strict, in 60 segments", SlidingWindow::strict(thousand, 60)?.into(), 1),
        ("Log of 30/min, 1 admission", log, 1),
        ("Log of 30/min, 30 admissions", log, 30),
    ];

    let mut stale = Vec::new();
    for (label, algorithm, admissions) in rows {
        let measured = mean_bytes_per_key(algorithm, admissions);
        println!("{measured:6.1}  {label}");
        if (stated_bytes(label)? / measured - 1.0).abs() > TOLERANCE {
            stale.push(label);
        }
    }
    assert!(stale.is_empty(), "update these rows of docs/algorithms.md: {stale:?}");
    Ok(())
}

fn stated_bytes(label: &str) -> Result<f64> {
    let row_start = format!("| {label} |");
    PAGE.lines()
        .find_map(|line| line.strip_prefix(&row_start)?.strip_suffix('|')?.trim().parse().ok())
        .with_context(|| format!("the page gives no figure for {label:?}"))
}

/// Each key's admissions are spread over one minute.
fn mean_bytes_per_key(algorithm: AnyAlgorithm, admissions: u32) -> f64 {
    let limiter = Limiter::with_options(algorithm, CallerTime, Options::with_seed([1; 32]));
    let gap = Duration::from_secs(60) / admissions;
    let samples = DOUBLINGS * SIZES_PER_DOUBLING;

    let (mut keys, mut sum) = (0, 0.0);
    for sample in 0..samples {
        let growth = (f64::from(sample) / f64::from(SIZES_PER_DOUBLING)).exp2();
        let size = (SMALLEST_TABLE * growth) as u64;
        for key in keys..size {
            assert!((0..admissions).all(|n| limiter.check_at(&key, gap * n).is_allowed()));
        }
        keys = size;

        let stats = limiter.stats();
        assert_eq!((stats.keys as u64, stats.overflow_decisions), (keys, 0));
        sum += stats.bytes as f64 / keys as f64;
    }
    sum / f64::from(samples)
}

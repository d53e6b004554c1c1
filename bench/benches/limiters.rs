//! The workloads of `compare` that guard against regressions, under criterion.
//!
//! To add recorded traffic, list trace files in `RATECORE_TRAFFIC`, separated as in `PATH`.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::time::Duration;
use std::{env, process};

use anyhow::Result;
use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use ratecore_bench::contender::Contender;
use ratecore_bench::growth::Growth;
use ratecore_bench::workload;

/// `cargo test` runs each bench once, in a build too slow to load millions of keys.
const MAX_KEYS: u32 = if cfg!(debug_assertions) { 10_000 } else { u32::MAX };

/// Rows that governor runs too, which shows whether it was the machine that changed.
const WITH_GOVERNOR: &[&str] = &[
    "gcra/unkeyed/admitted/1t",
    "gcra/10k/u64/admitted/1t",
    "gcra/10k/str20/admitted/1t",
    "gcra/1m/u64/admitted/1t",
    "gcra/new/u64",
];

/// A row for each other path through the code. Each adds two seconds to the run.
const ALONE: &[&str] = &[
    "gcra/unkeyed/admitted/2t",
    "gcra/unkeyed/denied/1t",
    "gcra/1/u64/admitted/2t",
    "gcra/10k/u64/admitted/2t",
    "gcra/10k/u64/denied/1t",
    "gcra/10k/ip/admitted/1t",
    "gcra/10k/str73/admitted/1t",
    "gcra/1m/str20/admitted/1t",
    "gcra/zipf-1m/u64/mixed/1t",
    "gcra/new/str20",
    "input/sequential/10k/admitted/1t",
    "input/stride-2pow32/10k/admitted/1t",
    "input/ipv6/10k/admitted/1t",
    "input/uuid-text/10k/admitted/1t",
    "input/email/10k/admitted/1t",
    "input/lengths-log-uniform/10k/admitted/1t",
    "input/tuple-str-u64/10k/admitted/1t",
    "input/tuple-u32-u64/10k/admitted/1t",
    "input/fields-u64/10k/admitted/1t",
    "input/fields-u64/10k/denied/1t",
    "input/any-algorithm-email/10k/admitted/1t",
    "token-bucket/10k/u64/admitted/1t",
    "token-bucket/10k/u64/denied/1t",
    "fixed-window/10k/u64/admitted/1t",
    "fixed-window/10k/u64/denied/1t",
    "one-word-window/10k/u64/admitted/1t",
    "one-word-window/10k/u64/denied/1t",
    "wide-window/10k/u64/admitted/1t",
    "wide-window/10k/u64/denied/1t",
    "sliding-log/10k/u64/admitted/1t",
    "sliding-log/10k/u64/denied/1t",
    "gcra-fractional/10k/u64/admitted/1t",
    "verb/peek/10k/u64/admitted/1t",
    "verb/three-limits/10k/u64/admitted/1t",
    "verb/override/10k/u64/admitted/1t",
    "verb/changed-quota/10k/u64/admitted/1t",
    "verb/refund/10k/u64/admitted/1t",
    "verb/wait/10k/u64/admitted/1t",
    "verb/reset/10k/u64/admitted/1t",
    "verb/remove-override/10k/u64/admitted/1t",
    "verb/set-quota/10k/u64/admitted/1t",
    "verb/batch/10k/u64/admitted/1t",
    "verb/batch/1m/u64/admitted/1t",
    "verb/caller-time/unkeyed/admitted/1t",
];

fn contenders(row: &str) -> &'static [Contender] {
    if WITH_GOVERNOR.contains(&row) {
        &[Contender::Ratecore, Contender::Governor]
    } else if ALONE.contains(&row) || row.starts_with("gcra/traffic/") {
        &[Contender::Ratecore]
    } else {
        &[]
    }
}

/// Otherwise a renamed row would silently go unguarded.
fn ensure_rows_exist(_: &mut Criterion) {
    let mut names: BTreeSet<_> = Growth::all().iter().map(Growth::name).collect();
    for workload in or_exit(workload::all(&[])) {
        names.extend(workload.threads().iter().map(|&threads| workload.name(threads)));
    }
    for &row in WITH_GOVERNOR.iter().chain(ALONE) {
        assert!(names.contains(row), "no row is called {row}");
    }
}

fn known_keys(criterion: &mut Criterion) {
    let recordings: Vec<_> = env::var_os("RATECORE_TRAFFIC")
        .map(|paths| env::split_paths(&paths).collect())
        .unwrap_or_default();
    let mut workloads = or_exit(workload::all(&recordings));
    workloads.retain(|workload| workload.keys() <= MAX_KEYS);

    for workload in workloads {
        // Built on first use, so that benches which are filtered out cost nothing.
        let fixture = LazyCell::new(|| workload.fixture());
        for &threads in workload.threads() {
            let name = workload.name(threads);
            for &contender in contenders(&name) {
                let mut runner = LazyCell::new(|| or_exit(fixture.load(contender)));
                criterion.benchmark_group(&name).sampling_mode(SamplingMode::Flat).bench_function(
                    contender.to_string(),
                    |bencher| {
                        let runner = LazyCell::force_mut(&mut runner);
                        bencher.iter_custom(|calls| or_exit(runner.time(threads, calls as usize)));
                    },
                );
            }
        }
    }
}

/// An iteration grows one limiter from empty.
fn new_keys(criterion: &mut Criterion) {
    for growth in Growth::all().into_iter().filter(|growth| growth.keys <= MAX_KEYS) {
        let name = growth.name();
        for &contender in contenders(&name) {
            let grow = |_| {
                let nanos_per_key = or_exit(growth.measure(contender));
                Duration::from_secs_f64(nanos_per_key * f64::from(growth.keys) / 1e9)
            };
            criterion
                .benchmark_group(&name)
                .sampling_mode(SamplingMode::Flat)
                .throughput(Throughput::Elements(growth.keys.into()))
                .bench_function(contender.to_string(), |bencher| {
                    bencher.iter_custom(|iterations| (0..iterations).map(grow).sum());
                });
        }
    }
}

/// Criterion has no way for a bench to fail but to end the process.
fn or_exit<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        process::exit(1)
    })
}

/// Short runs, so that all of them take under three minutes. Criterion's flags lengthen them.
fn brief() -> Criterion {
    Criterion::default()
        .sample_size(10)
        .nresamples(10_000)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_millis(1_500))
}

criterion_group! {
    name = benches;
    config = brief();
    targets = ensure_rows_exist, known_keys, new_keys
}
criterion_main!(benches);

//! The workloads of `compare`, under criterion.
//!
//! To add recorded traffic, list trace files in `RATECORE_TRAFFIC`, separated as in `PATH`.

use std::cell::LazyCell;
use std::time::Duration;
use std::{env, process};

use anyhow::Result;
use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use ratecore_bench::growth::{Growth, Metric};
use ratecore_bench::workload;

/// `cargo test` runs each bench once, in a build too slow to load millions of keys.
const MAX_KEYS: u32 = if cfg!(debug_assertions) { 10_000 } else { u32::MAX };

fn known_keys(criterion: &mut Criterion) {
    let recordings: Vec<_> = env::var_os("RATECORE_TRAFFIC")
        .map(|paths| env::split_paths(&paths).collect())
        .unwrap_or_default();
    let mut workloads = or_exit(workload::all(&recordings));
    workloads.retain(|workload| workload.runs_under_criterion() && workload.keys() <= MAX_KEYS);

    for workload in workloads {
        // Built on first use, so that benches which are filtered out cost nothing.
        let fixture = LazyCell::new(|| workload.fixture());
        for contender in workload.contenders() {
            let mut runner = LazyCell::new(|| or_exit(fixture.load(contender)));
            for &threads in workload.threads() {
                criterion
                    .benchmark_group(workload.name(threads))
                    .sampling_mode(SamplingMode::Flat)
                    .bench_function(contender.to_string(), |bencher| {
                        let runner = LazyCell::force_mut(&mut runner);
                        bencher.iter_custom(|calls| or_exit(runner.time(threads, calls as usize)));
                    });
            }
        }
    }
}

/// An iteration grows one limiter from empty.
fn new_keys(criterion: &mut Criterion) {
    let mut growths = Growth::all();
    growths.retain(|growth| growth.metric == Metric::NewKey && growth.keys <= MAX_KEYS);

    for growth in growths {
        let mut group = criterion.benchmark_group(growth.name());
        group
            .sampling_mode(SamplingMode::Flat)
            .throughput(Throughput::Elements(growth.keys.into()));
        for contender in growth.contenders() {
            let grow = |_| {
                let nanos_per_key = or_exit(growth.measure(contender));
                Duration::from_secs_f64(nanos_per_key * f64::from(growth.keys) / 1e9)
            };
            group.bench_function(contender.to_string(), |bencher| {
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

/// Short runs, because there are some three hundred. Criterion's flags lengthen them.
fn brief() -> Criterion {
    Criterion::default()
        .sample_size(10)
        .nresamples(2_000)
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(400))
}

criterion_group! {
    name = benches;
    config = brief();
    targets = known_keys, new_keys
}
criterion_main!(benches);

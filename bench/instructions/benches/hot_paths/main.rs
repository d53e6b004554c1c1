//! The hot paths whose instructions are counted. `bench/instructions/run` compares them with the baseline.

mod algorithms;
mod integrations;
mod keys;
mod verbs;
mod workload;

use gungraun::{
    Callgrind, LibraryBenchmarkConfig, library_benchmark, library_benchmark_group, main,
};

use crate::workload::Workload;

/// glibc picks its `memcpy` and the like by processor. This leaves it the SSE2 ones, which every
/// x86-64 machine has.
const PLAIN_LIBC: &str = "glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX2,-AVX,-AVX_Fast_Unaligned_Load,\
                          -ERMS,-FSRM,-SSE4_2,-SSE4_1,-SSSE3";

// The argument is built before counting starts, and the result is dropped after it stops.
#[library_benchmark]
#[bench::u64_admitted(keys::u64_admitted())]
#[bench::u64_denied(keys::u64_denied())]
#[bench::string_20_bytes(keys::string(20))]
#[bench::string_1000_bytes(keys::string(1_000))]
#[bench::ip_address(keys::ip_address())]
#[bench::tuple(keys::tuple())]
#[bench::overridden_key(keys::overridden())]
#[bench::new_key(keys::unknown())]
#[bench::token_bucket(algorithms::token_bucket())]
#[bench::fixed_window(algorithms::fixed_window())]
#[bench::one_word_window(algorithms::one_word_window())]
#[bench::wide_window(algorithms::wide_window())]
#[bench::sliding_log(algorithms::sliding_log())]
#[bench::any_algorithm(algorithms::any())]
#[bench::calendar_window(algorithms::calendar_window())]
#[bench::unkeyed(verbs::unkeyed())]
#[bench::peek(verbs::peek())]
#[bench::batch(verbs::batch())]
#[bench::check_all_of_three(verbs::check_all_of_three())]
#[bench::plan(verbs::plan())]
#[bench::refund(verbs::refund())]
#[bench::settle(verbs::settle())]
#[bench::wait(verbs::wait())]
#[bench::in_flight(verbs::in_flight())]
#[bench::every_field(verbs::every_field())]
#[bench::policy(integrations::policy())]
#[bench::tower_layer(integrations::tower_layer())]
fn count(mut workload: Workload) -> Workload {
    workload.run();
    workload
}

library_benchmark_group!(name = paths, benchmarks = [count]);

main!(
    config = LibraryBenchmarkConfig::default()
        .env("GLIBC_TUNABLES", PLAIN_LIBC)
        .tool(Callgrind::with_args(["--cache-sim=no"])),
    library_benchmark_groups = [paths]
);

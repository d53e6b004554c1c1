//! Logs at the default budget, under traffic that once locked honest users out.
//!
//! The full sizes are too slow for a debug build, so each also runs with a share of the keys and
//! the same share of the budget.

use std::ops::Range;
use std::time::Duration;

use ratecore::CallerTime;

use crate::common::{ByBytes, DAY, HOUR, MINUTE, Name, SECOND, START, log, seeded};

const DEFAULT_BUDGET: usize = 512 << 20;
const SCALE: u32 = 64;

/// Newcomers count up from here.
const NEW: u32 = 1 << 30;

fn limiter(quota: &str, scale: u32) -> ByBytes {
    let options = seeded().memory_budget(DEFAULT_BUDGET / scale as usize).unwrap();
    ByBytes::with_options(log(quota).into(), CallerTime, options)
}

/// The keys take turns, evenly spread over `during`. Every call must be admitted, and exactly.
#[track_caller]
fn serve(limiter: &ByBytes, ids: Range<u32>, calls: u32, during: Range<Duration>) {
    let gap = (during.end - during.start) / (calls * ids.len() as u32);
    for (turn, id) in (0..).zip((0..calls).flat_map(|_| ids.clone())) {
        let at = during.start + gap * turn;
        let decision = Name { len: 12, id }.check_n_at(limiter, 1, at);
        assert!(decision.is_allowed() && !decision.is_overflow(), "{id} at {at:?}: {decision:?}");
    }
}

fn busy_once_and_then_quiet(scale: u32) {
    let (limiter, keys) = (limiter("1000/day", scale), 20_000 / scale);
    serve(&limiter, 0..keys, 600, START..HOUR);
    let peak = limiter.stats().bytes;
    serve(&limiter, 0..keys, 2 * 4, HOUR..HOUR + 4 * DAY);

    // A key has a slot and up to two nodes. What tracks the pool's blocks is never given back.
    let stats = limiter.stats();
    println!("{peak} bytes, then {stats:?}");
    assert!(stats.bytes < 500 * keys as usize + peak / 20, "{stats:?}, from {peak}");
    serve(&limiter, NEW..NEW + 1_000 / scale, 600, 5 * DAY..6 * DAY);
}

fn bursts_among_regulars(scale: u32) {
    let (limiter, regulars) = (limiter("10_000/hour", scale), 0..30_000 / scale);
    serve(&limiter, regulars.clone(), 2, START..HOUR);
    let before = limiter.stats().bytes;
    serve(&limiter, NEW / 2..NEW / 2 + 2_100 / scale, 10_000, HOUR..HOUR + MINUTE);
    let peak = limiter.stats().bytes;
    serve(&limiter, regulars, 2 * 24 * 7, 2 * HOUR..2 * HOUR + 7 * DAY);

    let stats = limiter.stats();
    println!("{before} bytes, then {peak}, then {stats:?}");
    assert!(stats.bytes < before + before / 2 + peak / 20, "{stats:?}, from {before} and {peak}");
    serve(&limiter, NEW..NEW + 2_100 / scale, 1_000, 8 * DAY..8 * DAY + HOUR);
}

fn users_after_a_flood_of_names(scale: u32) {
    let (limiter, names) = (limiter("100/hour", scale), 5_000_000 / scale);
    for id in 0..names {
        let len = if id % 2 == 0 { 20 } else { 30 };
        let _ = Name { len, id }.check_n_at(&limiter, 1, 600 * SECOND / names * id);
    }
    println!("{:?}", limiter.stats());
    let later = 600 * SECOND + HOUR;
    serve(&limiter, NEW..NEW + 50_000 / scale, 120, later..later + 2 * HOUR);
}

#[test]
fn memory_follows_keys_that_were_busy_once() {
    busy_once_and_then_quiet(SCALE);
}

#[test]
fn keys_that_burst_and_leave_give_their_memory_back() {
    bursts_among_regulars(SCALE);
}

#[test]
fn no_user_is_denied_after_a_flood_of_names() {
    users_after_a_flood_of_names(SCALE);
}

#[test]
#[ignore = "13 M calls; run it with --release"]
fn memory_follows_keys_that_were_busy_once_at_full_size() {
    busy_once_and_then_quiet(1);
}

#[test]
#[ignore = "33 M calls; run it with --release"]
fn keys_that_burst_and_leave_give_their_memory_back_at_full_size() {
    bursts_among_regulars(1);
}

#[test]
#[ignore = "11 M calls; run it with --release"]
fn no_user_is_denied_after_a_flood_of_names_at_full_size() {
    users_after_a_flood_of_names(1);
}

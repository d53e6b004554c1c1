//! Replay decides as governor does under its fake clock.

use std::env;
use std::fmt::Write;
use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use governor::clock::{Clock, FakeRelativeClock};
use governor::{Quota, RateLimiter};
use ratecore::Rate;

use crate::command::{csv_files, printed, replay_file, rows, saved};

/// Rates and bursts. Each interval is whole nanoseconds, since governor rounds any other.
const QUOTAS: [(&str, u32); 6] =
    [("30/min", 5), ("1/s", 1), ("2/min", 2), ("10/min", 10), ("5/h", 5), ("100/15min", 20)];

#[test]
fn on_generated_traffic() {
    let file = saved(generated_traffic());
    for (rate, burst) in QUOTAS {
        let denied = compare(file.path(), rate, burst);
        assert!((1_000..19_000).contains(&denied), "{rate} is one-sided: {denied} denied");
    }
}

#[test]
#[ignore = "set RATECORE_TRAFFIC to a folder of your own traces, with the columns t_ns,key,cost"]
fn on_supplied_traffic() {
    let folder = env::var_os("RATECORE_TRAFFIC").expect("RATECORE_TRAFFIC names no folder");
    for path in csv_files(folder.as_ref()) {
        for (rate, burst) in QUOTAS {
            let denied = compare(&path, rate, burst);
            println!("{} at {rate}, burst {burst}: both deny {denied}", path.display());
        }
    }
}

/// A few busy keys, among enough rare ones to make the table sweep and split.
fn generated_traffic() -> String {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut csv = "t_ns,key,cost\n".to_owned();
    let mut now = 0;
    for _ in 0..20_000 {
        now += match rng.u32(..5_000) {
            0 => 3_600_000_000_000,
            1..1_500 => 0,
            _ => rng.u64(..100_000_000),
        };
        let key = if rng.bool() { rng.u32(..8) } else { rng.u32(..5_000) };
        let cost = if rng.u32(..10) == 0 { rng.u32(2..25) } else { 1 };
        writeln!(csv, "{now},client-{key},{cost}").unwrap();
    }
    csv
}

/// Returns the number of requests denied.
fn compare(path: &Path, rate: &str, burst: u32) -> usize {
    let requests = rows(&std::fs::read_to_string(path).unwrap());
    let expected = governor_decisions(&requests, rate.parse().unwrap(), burst);
    let options = format!("--rate {rate} --burst {burst} --decisions");
    let replayed = rows(&printed(replay_file(path, &options)));

    assert_eq!(replayed.len(), expected.len());
    for (row, expected) in replayed.iter().zip(&expected) {
        let wait = (!row[5].is_empty()).then(|| Duration::from_nanos(row[5].parse().unwrap()));
        assert_eq!(&(&row[3] == "1", wait), expected, "{} {options}: {row:?}", path.display());
    }
    expected.iter().filter(|(allowed, _)| !allowed).count()
}

/// Whether each request is allowed, and its wait.
fn governor_decisions(
    requests: &[csv::StringRecord],
    rate: Rate,
    burst: u32,
) -> Vec<(bool, Option<Duration>)> {
    let interval = rate.period() / rate.count().try_into().unwrap();
    let quota = Quota::with_period(interval).unwrap().allow_burst(burst.try_into().unwrap());
    let clock = FakeRelativeClock::default();
    let limiter = RateLimiter::hashmap_with_clock(quota, clock.clone());

    let decide = |request: &csv::StringRecord| {
        clock.advance(
            Duration::from_nanos(request[0].parse().unwrap()) - Duration::from(clock.now()),
        );
        let cost = request[2].parse::<NonZeroU32>();
        match limiter
            .check_key_n(&request[1].to_owned(), cost.expect("governor takes a nonzero u32"))
        {
            Ok(Ok(())) => (true, None),
            Ok(Err(not_until)) => (false, Some(not_until.wait_time_from(clock.now()))),
            Err(_above_burst) => (false, None),
        }
    };
    requests.iter().map(decide).collect()
}

//! What a limit that names no algorithm promises, at any count.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;

use crate::support::{App, api, assert_mentions, call};

/// Those around the number of segments, and around the sizes of a counter.
const COUNTS: [u64; 16] =
    [1, 2, 3, 5, 49, 50, 59, 60, 61, 255, 256, 1_000, 1_001, 65_535, 65_536, 100_000];
/// In nanoseconds. Sixty does not divide the first three.
const PERIODS: [u64; 5] = [1_000_003, SECOND, 7 * SECOND, 60 * SECOND, 86_400 * SECOND];
const SECOND: u64 = 1_000_000_000;

/// Runs `test` on an application, its count and its period, for [`COUNTS`] and others between them.
fn for_each_rate(test: fn(&App, u64, u64, &mut Rng)) {
    let mut rng = Rng::with_seed(1);
    let others = [(); 24].map(|()| 10_000_f64.powf(rng.f64()) as u64);
    for count in COUNTS.into_iter().chain(others) {
        let period = PERIODS[rng.usize(..PERIODS.len())];
        test(&limited_to(count, period), count, period, &mut rng);
    }
}

fn limited_to(count: u64, period: u64) -> App {
    App::new(&api(&format!("rate = '{count}/{period}ns'\nkey = 'ip'")))
}

#[test]
fn it_never_admits_more_than_the_count_in_any_span() {
    for_each_rate(|app, count, period, rng| {
        let (request, mut in_span, mut total) = (call("/"), VecDeque::new(), 0);
        // Starting late in a period is what gets twice the count through a fixed window.
        let mut now = period - 1;
        while now < 4 * period {
            app.clock.set(Duration::from_nanos(now));
            in_span.drain(..in_span.partition_point(|then| now - then >= period));
            let burst = if rng.u8(..10) == 0 { count + 1 } else { rng.u64(..=count / 20 + 1) };
            for _ in (0..burst).take_while(|_| app.admits(&request)) {
                in_span.push_back(now);
                total += 1;
                assert!(in_span.len() as u64 <= count, "{count}/{period}ns at {now}");
            }
            // Never skip the last instant at which the oldest permit counts.
            let last_instant = in_span.front().map(|then| then + period - 1).filter(|&at| at > now);
            now = (now + rng.u64(1..period / 40)).min(last_instant.unwrap_or(u64::MAX));
        }
        assert!(total >= 2 * count, "{count}/{period}ns admitted only {total}");
    });
}

#[test]
fn it_never_refuses_a_steady_caller_at_98_percent_of_the_rate() {
    for_each_rate(|app, count, period, rng| {
        let (request, start) = (call("/"), rng.u64(..period));
        // Two periods and a little, so that the window is full at the end of every segment.
        for nth in 0..2 * count + 120 {
            let elapsed = u128::from(nth) * u128::from(period) * 100 / u128::from(count * 98);
            let now = start + elapsed as u64;
            app.clock.set(Duration::from_nanos(now));
            assert!(app.admits(&request), "{count}/{period}ns at {now}");
        }
    });
}

#[test]
fn it_is_a_log_only_where_the_period_is_too_short_for_its_segments() {
    for count in COUNTS {
        assert_mentions(limited_to(count, SECOND).table(), &["strict-window, 60 segments"]);
    }
    assert_mentions(limited_to(2, 60).table(), &["strict-window, 60 segments"]);

    let app = limited_to(2, 59);
    assert_mentions(app.table(), &["sliding-log"]);
    for (now, admitted) in [(0, 2), (58, 0), (59, 2)] {
        app.clock.set(Duration::from_nanos(now));
        assert_eq!(app.drain(&call("/")), admitted, "at {now}");
    }
}

//! Measures how closely the default clock follows the operating system's on this host.
//!
//! `cargo run --release -p ratecore --example drift -- SECONDS PAUSE_MS`. A pause of 0 keeps busy.

use std::error::Error;
use std::time::{Duration, Instant};
use std::{env, thread};

use ratecore::{Clock, Gcra, SystemClock, UnkeyedLimiter};

fn main() -> Result<(), Box<dyn Error>> {
    let argument =
        |index, default: u64| env::args().nth(index).map_or(Ok(default), |it| it.parse());
    let (span, pause) =
        (Duration::from_secs(argument(1, 5)?), Duration::from_millis(argument(2, 0)?));

    let building = Instant::now();
    let clock = SystemClock::new();
    clock.now();
    let built_in = building.elapsed();

    let (worst, steps_back) = follow(clock, span, pause);
    println!(
        "first reading in {built_in:?}; at most {worst:?} from the system's clock; \
         {steps_back} steps back; {} of 1000 denied after sleeping for retry_after",
        denials_after_sleeping()?
    );
    Ok(())
}

/// The furthest that a reading lay outside the system's readings around it, and how often it fell.
fn follow(clock: SystemClock, span: Duration, pause: Duration) -> (Duration, u64) {
    // The narrowest of several brackets ties the two clocks' origins together.
    let bracket = || (Instant::now(), clock.now_ordered(), Instant::now());
    let narrowest = (0..100).map(|_| bracket()).min_by_key(|&(before, _, after)| after - before);
    let (start, origin, _) = narrowest.unwrap_or_else(bracket);

    let (mut worst, mut steps_back, mut last) = (Duration::ZERO, 0, origin);
    while start.elapsed() < span {
        // After a pause, the first reading is the system's own and the second is the counter's.
        for (before, now, after) in [bracket(), bracket()] {
            let reading = start + Duration::from_nanos(now.saturating_sub(origin));
            worst = worst.max(before - reading).max(reading - after);
            steps_back += u64::from(now < last);
            last = now;
        }
        if !pause.is_zero() {
            thread::sleep(pause);
        }
    }
    (worst, steps_back)
}

fn denials_after_sleeping() -> Result<usize, Box<dyn Error>> {
    let limiter = UnkeyedLimiter::new(Gcra::new("700/s".parse()?, 1)?);
    let is_denied_again = |_: &u32| {
        let wait = std::iter::repeat_with(|| limiter.check()).find_map(|it| it.retry_after());
        thread::sleep(wait.unwrap_or_default());
        !limiter.check().is_allowed()
    };
    Ok((0..1_000).filter(is_denied_again).count())
}

//! Saving a large table while checks go on, and restoring it.

use std::fs::File;
use std::io::Seek;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use ratecore::{AnyAlgorithm, Gcra, Limiter, Options, Rate, SlidingWindow, SystemClock};

use crate::keys;

/// Times `save` and `restore` through a temporary file.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// How many keys to save
    #[arg(long, default_value_t = 10_000_000)]
    keys: u32,
}

type Keyed = Limiter<u64, AnyAlgorithm>;

const LIMIT: u64 = 1_000;

/// Prints a Markdown table.
pub fn run(args: &Args) -> Result<()> {
    println!(
        "| Algorithm | Save | Restore | File | Longest check meanwhile | The same without a save |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    let gcra = Gcra::new(Rate::per_day(1), LIMIT)?.into();
    let window = SlidingWindow::strict(Rate::per_day(LIMIT), 60)?.into();
    for (name, quota) in [("GCRA", gcra), ("Strict window of 60 segments", window)] {
        println!("| {name} | {} |", measure(quota, args.keys)?);
    }
    Ok(())
}

fn measure(quota: AnyAlgorithm, count: u32) -> Result<String> {
    let options = Options::new().memory_budget(8 << 30)?;
    let new = || Keyed::with_options(quota, SystemClock::new(), options.clone());
    let (limiter, mut file): (_, File) = (new(), tempfile::tempfile()?);
    ensure!((0..count).all(|key| limiter.check_n(&keys::integer(key), LIMIT / 2).is_allowed()));

    let (saving, pause) = beside_checks(&limiter, count, || Ok(limiter.save(&file)?))?;
    let spin = || {
        let start = Instant::now();
        while start.elapsed() < saving {}
        Ok(())
    };
    let (_, usual_pause) = beside_checks(&limiter, count, spin)?;
    drop(limiter);

    let (megabytes, mut restored) = (file.stream_position()? / 1_000_000, new());
    file.rewind()?;
    let start = Instant::now();
    ensure!(restored.restore(&file)?.keys == count as usize, "keys were lost");
    let restoring = start.elapsed();
    let has_usage = |key| restored.peek(&keys::integer(key)).remaining() < LIMIT / 2;
    ensure!((0..count).all(has_usage), "usage was lost");
    Ok(format!("{saving:.2?} | {restoring:.2?} | {megabytes} MB | {pause:.2?} | {usual_pause:.2?}"))
}

/// How long `work` takes, and the longest check on another thread meanwhile.
fn beside_checks(
    limiter: &Keyed,
    count: u32,
    work: impl FnOnce() -> Result<()>,
) -> Result<(Duration, Duration)> {
    let is_done = AtomicBool::new(false);
    let timed_check = |key| {
        let start = Instant::now();
        let _ = limiter.check(&keys::integer(key));
        start.elapsed()
    };
    thread::scope(|scope| {
        let keys = (0..count).cycle().take_while(|_| !is_done.load(Relaxed));
        let checker = scope.spawn(move || keys.map(timed_check).max().unwrap_or_default());
        let start = Instant::now();
        let outcome = work().map(|()| start.elapsed());
        is_done.store(true, Relaxed);
        Ok((outcome?, checker.join().map_err(|_| anyhow!("a check panicked"))?))
    })
}

//! Resident memory through a flood of the default budget, and the light traffic after it.

mod trial;

use std::env;
use std::io::{self, Write};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ratecore::{AnyAlgorithm, Gcra, Rate, SlidingLog, SlidingWindow};

use self::trial::{Checks, Report, Trial, Waves};
use super::MIB;

const BUDGET: usize = 512 * MIB;
const RATE: Rate = Rate::per_day(1_000);
const LOG_ENTRIES: u32 = 100;
const LIGHT_SECONDS: u64 = 600;

const SINGLE: Waves = &[&[7]];
/// Each wave needs the memory that the last one left, in slots of another width.
const MIXED: Waves = &[&[7], &[30], &[119], &[7, 15, 30, 60, 119]];

const HEADING: &str = "\
| Row | Keys | Peak | Of budget | Afterwards | Of peak | Under a tenth after \
| Longest check, flood | Longest check, light |
|---|--:|--:|--:|--:|--:|--:|--:|--:|";

const NOTES: &str = "
- Each row is a new process with the default budget of 512 MiB, and a quota of 1,000/day on simulated \
time. Memory is the whole process's `VmHWM` and `VmRSS`.
- A wave sends new keys until most of them overflow. `single` is one wave of 7-byte keys. `mixed` is \
four, a refill time apart: 7 bytes, 30, 119, and then five lengths together.
- A key spends its whole quota in one call. For the log, the first 671,088 keys of a wave make 100 \
calls each instead, which at 8 bytes an entry is the budget.
- Light traffic starts one refill time later: 1,000 regular keys, one call a millisecond for ten \
minutes. Every such call was exact and admitted, and every flood call that did not overflow was admitted.
- A longest check includes any time that the thread was descheduled. In brackets is how many took \
over 1 ms.";

fn trials() -> Result<Vec<(String, Trial)>> {
    let algorithms: [(_, AnyAlgorithm, _); _] = [
        ("gcra", Gcra::new(RATE, RATE.count())?.into(), 1),
        ("strict-60", SlidingWindow::strict(RATE, 60)?.into(), 1),
        ("sliding-log", SlidingLog::new(RATE)?.into(), LOG_ENTRIES),
    ];
    let rows = |(name, algorithm, entries)| {
        [("single", SINGLE), ("mixed", MIXED)].map(|(widths, waves)| {
            (
                format!("{name}/{widths}"),
                Trial { algorithm, budget: BUDGET, entries, waves, light_seconds: LIGHT_SECONDS },
            )
        })
    };
    Ok(algorithms.into_iter().flat_map(rows).collect())
}

/// Runs each row in a child process, since a peak lasts as long as its process.
pub(super) fn print_table(filter: &str) -> Result<()> {
    let names: Vec<_> = trials()?.into_iter().map(|(name, _)| name).collect();
    let selected: Vec<_> = names.iter().filter(|name| name.contains(filter)).collect();
    ensure!(!selected.is_empty(), "no row matches {filter:?}; they are {}", names.join(", "));

    let mut out = io::stdout();
    writeln!(out, "{HEADING}")?;
    for name in selected {
        let child =
            Command::new(env::current_exe()?).args(["flood", "--resident-row", name]).status();
        let status = child.with_context(|| format!("cannot start {name}"))?;
        ensure!(status.success(), "{name} ended with {status}");
    }
    Ok(writeln!(out, "{NOTES}")?)
}

pub(super) fn print_row(name: &str) -> Result<()> {
    let found = trials()?.into_iter().find(|(other, _)| other == name);
    let (_, trial) = found.with_context(|| format!("no row is called {name}"))?;
    let Report { keys, peak, afterwards, shrunk_after, flood, light } = trial.run()?;

    let [peak, afterwards, budget] = [peak, afterwards, BUDGET].map(|it| it as f64 / MIB as f64);
    let shrunk_after = shrunk_after.map_or("never".into(), |time| format!("{time:?}"));
    let [flood, light] = [flood, light]
        .map(|Checks { longest, slow }| format!("{:.3} ms ({slow})", longest.as_secs_f64() * 1e3));
    Ok(writeln!(
        io::stdout(),
        "| {name} | {keys} | {peak:.1} MiB | {:.2}x | {afterwards:.1} MiB | {:.1}% \
         | {shrunk_after} | {flood} | {light} |",
        peak / budget,
        afterwards / peak * 100.0,
    )?)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn every_row_passes_its_own_checks_on_a_small_budget() -> Result<()> {
        for (name, trial) in trials()? {
            let report =
                Trial { budget: 4 * MIB, light_seconds: 3, ..trial }.run().context(name)?;
            assert!(report.keys > 0 && report.afterwards > 0);
        }
        Ok(())
    }
}

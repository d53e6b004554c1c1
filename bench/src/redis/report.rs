//! The table, and how to read it.

use std::io::{self, Write};
use std::iter;

use super::ROUND;
use super::callers::{CALLERS, TIMED_ONE_IN};
use super::figures::{Figures, Measured};

const NOTES: &str = "\
- The baseline is one `EVALSHA` of a GCRA script for each request, on one multiplexed connection \
for each instance and node. Both sides have the same keys, quota and server, over loopback. \
Each ratecore instance also has a thread of its own.
- `/s` is decisions a second. `calls` is script calls per decision, and `CPU` is the server's user and system time per decision, \
both as the server counts them. A server's core is full at 1,000,000 / `CPU µs` decisions a second.
- `hot` and `denied` use one key, `spread` 10,000 live keys at random, and `new` no key twice. \
Unless a row says otherwise, four instances divide the callers between them, and all use all the keys.
- `log` starts each key with 60 entries, as at half of 120 a minute, and adds one with each check. \
`three-limits` is GCRA and a daily fixed window for each key, and one GCRA for all; \
the baseline sends its three scripts at once. `distant` adds 5 ms to each round trip. \
`cluster` is three primaries on this machine.";

/// A heading, and the cell under it if the row has one.
type Column = (&'static str, fn(&Measured) -> Option<String>);

const COLUMNS: &[Column] = &[
    ("ratecore /s", |it| Some(rate(&it.ratecore))),
    ("baseline /s", |it| it.baseline.as_ref().map(rate)),
    ("ratio", |it| Some(format!("{:.2}x", it.ratio()?))),
    ("ratecore calls", |it| Some(calls(&it.ratecore))),
    ("ratecore CPU µs", |it| Some(cpu(&it.ratecore))),
    ("baseline CPU µs", |it| it.baseline.as_ref().map(cpu)),
    ("ratecore p50 / p99 / p99.9 µs", |it| Some(latencies(&it.ratecore))),
    ("baseline p50 / p99 / p99.9 µs", |it| it.baseline.as_ref().map(latencies)),
];

pub(super) fn print(
    out: &mut impl Write,
    rows: &[Measured],
    rounds: u64,
    workers: usize,
) -> io::Result<()> {
    table(out, COLUMNS, rows)?;
    writeln!(
        out,
        "Notes:\n\n\
         - {CALLERS} callers share {workers} tokio workers. Each calls again when it has its answer, \
         and yields first if it did not have to wait.\n\
         - Figures are medians of {rounds} interleaved rounds of {ROUND:?}. Latencies are of one \
         call in {TIMED_ONE_IN}, chosen at random, over all rounds.\n\
         {NOTES}",
    )
}

fn table<'a>(
    out: &mut impl Write,
    columns: &[Column],
    rows: impl IntoIterator<Item = &'a Measured>,
) -> io::Result<()> {
    let headings = iter::once("row").chain(columns.iter().map(|&(heading, _)| heading));
    let mut lines: Vec<Vec<_>> = vec![headings.map(str::to_owned).collect()];
    lines.extend(rows.into_iter().map(|measured| {
        let cells = columns.iter().map(|(_, cell)| cell(measured).unwrap_or_default());
        iter::once(measured.row.name.to_owned()).chain(cells).collect()
    }));

    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
    let widths: Vec<_> = (0..=columns.len()).filter_map(width).collect();
    let rules = widths[1..].iter().map(|width| format!("{:->width$}", ":"));
    lines.insert(1, iter::once("-".repeat(widths[0])).chain(rules).collect());

    for line in lines {
        write!(out, "| {:1$} |", line[0], widths[0])?;
        for (cell, width) in line.iter().zip(&widths).skip(1) {
            write!(out, " {cell:>width$} |")?;
        }
        writeln!(out)?;
    }
    writeln!(out)
}

fn rate(figures: &Figures) -> String {
    format!("{:.0}", figures.per_second)
}

fn calls(figures: &Figures) -> String {
    significant(figures.round_trips)
}

fn cpu(figures: &Figures) -> String {
    significant(figures.server_cpu_micros)
}

fn latencies(figures: &Figures) -> String {
    figures.latencies.map(|latency| significant(latency.as_secs_f64() * 1e6)).join(" / ")
}

/// At least three significant digits, since one column can span six orders of magnitude.
fn significant(figure: f64) -> String {
    let decimals = if figure > 0.0 { (2.0 - figure.log10().floor()).max(0.0) as usize } else { 0 };
    format!("{figure:.decimals$}")
}

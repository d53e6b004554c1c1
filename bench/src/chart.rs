//! The `chart` command: a few of the rows that `compare` printed, as a bar chart.

mod markdown;
mod svg;

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};

use self::markdown::Row;
use crate::contender::Contender;

const SIDES: [Contender; 3] = [Contender::Ratecore, Contender::Governor, Contender::GovernorAhash];

/// The rows that are always shown, and what the chart calls them.
const SHOWN: [(&str, &str); 7] = [
    ("gcra/10k/u64/admitted/1t", "10,000 integers"),
    ("gcra/10k/ip/admitted/1t", "10,000 addresses"),
    ("gcra/10k/str20/admitted/1t", "10,000 strings"),
    ("gcra/10k/u64/admitted/2t", "10,000 integers, 2 threads"),
    ("gcra/1/u64/admitted/2t", "One key, 2 threads"),
    ("gcra/1m/u64/admitted/1t", "A million integers"),
    ("gcra/1m/str20/admitted/1t", "A million strings"),
];

/// The options of `chart`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Markdown with the tables that `compare` prints, such as docs/benchmarks.md
    file: PathBuf,
}

/// Prints the chart as SVG.
///
/// # Errors
///
/// Fails if the file is unreadable or lacks a row, or if the chart cannot be written.
pub fn run(Args { file }: &Args) -> Result<()> {
    let context = || format!("cannot chart {}", file.display());
    let text = fs::read_to_string(file).with_context(context)?;
    let groups = choose(&markdown::rows(&text)).with_context(context)?;
    write!(io::stdout(), "{}", svg::Chart(&groups)).context("cannot write the chart")
}

/// The bars of one row.
#[derive(Debug)]
struct Group<'a> {
    title: &'static str,
    row: &'a str,
    /// For each of [`SIDES`].
    nanos: [f64; 3],
    /// Over each side after the first, as printed: the rounded times would give slightly other ones.
    leads: [f64; 2],
}

impl<'a> Group<'a> {
    fn new(title: &'static str, row: &Row<'a>) -> Option<Self> {
        let [ratecore, governor, ahash] = SIDES.map(|side| row.number(&side.to_string()));
        Some(Self {
            title,
            row: row.name(),
            nanos: [ratecore?, governor?, ahash?],
            leads: [row.number("vs governor")?, row.number("vs governor-ahash")?],
        })
    }

    fn least_lead(&self) -> f64 {
        self.leads[0].min(self.leads[1])
    }
}

/// The usual rows, then the keyed `gcra/` row where ratecore does worst, so that none is hidden.
fn choose<'a>(rows: &[Row<'a>]) -> Result<Vec<Group<'a>>> {
    let shown = SHOWN.iter().map(|&(name, title)| {
        let row = rows.iter().find(|row| row.name() == name);
        row.and_then(|row| Group::new(title, row))
            .with_context(|| format!("it has no row {name} with figures for both governors"))
    });
    let worst = rows
        .iter()
        .filter(|row| row.name().starts_with("gcra/"))
        .filter_map(|row| Group::new("The least keyed lead", row))
        .min_by(|a, b| a.least_lead().total_cmp(&b.least_lead()));
    shown.chain(worst.map(Ok)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADING: &str =
        "| row | ratecore | governor | governor-ahash | vs governor | vs governor-ahash |\n";

    #[test]
    fn the_least_lead_comes_last() -> Result<()> {
        let usual = SHOWN.map(|(name, _)| format!("| {name} | 1 | 3 | 2 | 3.00x | 2.00x |\n"));
        let text =
            format!("{HEADING}| gcra/slow | 2 | 6 | 1 | 3.00x | 0.50x |\n{}", usual.concat());
        let groups = choose(&markdown::rows(&text))?;
        assert_eq!(groups[SHOWN.len()].row, "gcra/slow");
        Ok(())
    }

    #[test]
    fn a_missing_row_is_named() {
        let error = choose(&markdown::rows(HEADING)).unwrap_err().to_string();
        assert!(error.contains(SHOWN[0].0), "{error}");
    }
}

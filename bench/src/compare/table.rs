//! Prints rows as a Markdown table that also lines up in a terminal.

use std::io::{self, Write};

use super::layout::Layout;
use super::row::{MEAN_LEAD_OVER_AHASH, Row, Verdict};
use crate::contender::Contender;
use crate::workload::Target;

const MIN_COLUMN_WIDTH: usize = 5;
const TARGET_WIDTH: usize = "1.25x, 1.5x".len();

pub(super) struct Table<W> {
    out: W,
    layout: &'static Layout,
    widths: Vec<usize>,
    rows: Vec<Row>,
}

impl<W: Write> Table<W> {
    /// Prints the heading, wide enough for the rows called `names`.
    pub(super) fn start(out: W, layout: &'static Layout, names: &[String]) -> io::Result<Self> {
        let name_width = names.iter().map(String::len).max().unwrap_or(0);
        let mut headings = vec![format!("{:name_width$}", "row"), "unit".to_owned()];
        headings.extend(layout.contenders.iter().map(Contender::to_string));
        headings.extend(layout.ratios.iter().map(|ratio| ratio.heading.to_owned()));
        headings.extend([format!("{:>TARGET_WIDTH$}", "target"), "met".to_owned()]);

        let width = |heading: &String| heading.len().max(MIN_COLUMN_WIDTH);
        let widths: Vec<_> = headings.iter().map(width).collect();
        let mut rules = vec!["-".repeat(widths[0])];
        rules.extend(widths[1..].iter().map(|width| format!("{:->width$}", ":")));

        let rows = Vec::new();
        let mut table = Self { out, layout, widths, rows };
        table.line(&headings)?;
        table.line(&rules)?;
        Ok(table)
    }

    pub(super) fn push(&mut self, row: Row) -> io::Result<()> {
        let mut cells = vec![row.name.clone(), row.unit.to_owned()];
        cells.extend(self.layout.contenders.iter().map(|contender| {
            let figure = row.figures.get(contender);
            figure.map_or_else(String::new, |figure| format!("{figure:.1}"))
        }));
        cells.extend(
            self.layout.ratios.iter().map(|ratio| {
                ratio.of(&row).map_or_else(String::new, |ratio| format!("{ratio:.2}x"))
            }),
        );
        cells.extend([row.target.to_string(), row.verdict().to_string()]);
        self.rows.push(row);
        self.line(&cells)
    }

    /// Prints the totals, and how to read the table.
    pub(super) fn finish(mut self, rounds: usize) -> io::Result<()> {
        let verdicts = self.rows.iter().map(Row::verdict);
        let judged =
            verdicts.filter(|verdict| !matches!(verdict, Verdict::Unknown | Verdict::NoTarget));
        let met = judged.clone().filter(|&verdict| verdict != Verdict::Missed);
        let (met, judged) = (met.count(), judged.count());
        writeln!(self.out, "\nRows that meet their target: {met} of {judged}.")?;
        self.geometric_means()?;
        writeln!(
            self.out,
            "\nNotes:\n\n\
             - `ns` is per call on each thread: the median of {rounds} interleaved rounds.\n\
             {}",
            self.layout.notes,
        )
    }

    fn geometric_means(&mut self) -> io::Result<()> {
        let known_keys = |row: &&Row| row.target == Target::KnownKey;
        let rows: Vec<_> = self.rows.iter().filter(known_keys).collect();
        let means = self.layout.ratios.iter().filter_map(|ratio| {
            let leads: Option<Vec<_>> = rows.iter().map(|row| ratio.of(row)).collect();
            Some((ratio.peer, geometric_mean(&leads?)?))
        });
        for (index, (peer, mean)) in means.enumerate() {
            if index == 0 {
                writeln!(self.out, "\nGeometric means of the rows of known keys:\n")?;
            }
            write!(self.out, "- {mean:.2}x {peer}")?;
            if peer == Contender::GovernorAhash {
                let verdict = Verdict::from(Some(mean >= MEAN_LEAD_OVER_AHASH));
                write!(self.out, " (target {MEAN_LEAD_OVER_AHASH}x, met: {verdict})")?;
            }
            writeln!(self.out)?;
        }
        Ok(())
    }

    fn line(&mut self, cells: &[String]) -> io::Result<()> {
        write!(self.out, "| {:1$} |", cells[0], self.widths[0])?;
        for (cell, width) in cells.iter().zip(&self.widths).skip(1) {
            write!(self.out, " {cell:>width$} |")?;
        }
        writeln!(self.out)
    }
}

fn geometric_mean(values: &[f64]) -> Option<f64> {
    let log_sum: f64 = values.iter().map(|value| value.ln()).sum();
    (!values.is_empty()).then(|| (log_sum / values.len() as f64).exp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn means_cover_known_keys_only() -> io::Result<()> {
        let mut out = Vec::new();
        let mut table = Table::start(&mut out, &Layout::RIVALS, &[])?;
        for (target, governor) in
            [(Target::KnownKey, 2.0), (Target::KnownKey, 8.0), (Target::Lead(50.0), 100.0)]
        {
            table.push(Row {
                name: String::new(),
                unit: "ns",
                target,
                figures: [(Contender::Ratecore, 1.0), (Contender::Governor, governor)].into(),
            })?;
        }
        table.finish(1)?;
        assert!(String::from_utf8_lossy(&out).contains("- 4.00x governor\n"));
        Ok(())
    }
}

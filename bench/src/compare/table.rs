//! Prints rows as a Markdown table that also lines up in a terminal.

use std::io::{self, Write};

use super::layout::Layout;
use super::means;
use super::row::Row;
use crate::contender::Contender;

const MIN_COLUMN_WIDTH: usize = 5;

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
        headings.extend(layout.peers.iter().map(|peer| format!("vs {peer}")));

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
        let leads = self.layout.peers.iter().map(|&peer| row.lead_over(peer));
        cells.extend(leads.map(|lead| lead.map_or_else(String::new, |lead| format!("{lead:.2}x"))));
        self.rows.push(row);
        self.line(&cells)
    }

    /// Prints the means, and how to read the table.
    pub(super) fn finish(mut self, rounds: usize) -> io::Result<()> {
        means::write(&mut self.out, self.layout.peers, &self.rows)?;
        writeln!(
            self.out,
            "\nNotes:\n\n\
             - `ns` is per call on each thread: the median of {rounds} interleaved rounds. Each `vs` is \
             that side's figure divided by ratecore's, so above 1 ratecore is ahead.\n\
             {}",
            self.layout.notes,
        )
    }

    fn line(&mut self, cells: &[String]) -> io::Result<()> {
        write!(self.out, "| {:1$} |", cells[0], self.widths[0])?;
        for (cell, width) in cells.iter().zip(&self.widths).skip(1) {
            write!(self.out, " {cell:>width$} |")?;
        }
        writeln!(self.out)
    }
}

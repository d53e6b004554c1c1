//! Reads back the tables that `compare` prints.

/// A line of a table: each cell with its column's heading.
pub(super) struct Row<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Row<'a> {
    pub(super) fn name(&self) -> &'a str {
        self.0.first().map_or("", |&(_, cell)| cell)
    }

    /// The figure or ratio under `heading`, if there is one.
    pub(super) fn number(&self, heading: &str) -> Option<f64> {
        let (_, cell) = self.0.iter().find(|&&(column, _)| column == heading)?;
        cell.trim_end_matches('x').parse().ok()
    }
}

/// Every line below the heading of any table in `text`.
pub(super) fn rows(text: &str) -> Vec<Row<'_>> {
    let mut heading = None;
    let mut rows = Vec::new();
    for line in text.lines() {
        match (line.strip_prefix('|'), heading) {
            (None, _) => heading = None,
            (Some(line), None) => heading = Some(line),
            (Some(line), Some(heading)) => {
                rows.push(Row(cells(heading).zip(cells(line)).collect()));
            }
        }
    }
    rows
}

fn cells(line: &str) -> impl Iterator<Item = &str> {
    line.split('|').map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_table_has_its_own_columns() {
        let rows = rows("| row | a | b |\n| one | | 2.5x |\n\n| row | b |\n| two | 7 |");
        let read: Vec<_> =
            rows.iter().map(|row| (row.name(), row.number("a"), row.number("b"))).collect();
        assert_eq!(read, [("one", None, Some(2.5)), ("two", None, Some(7.0))]);
    }
}

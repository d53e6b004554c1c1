//! Reads a trace: the requests that a service received, as CSV.
//!
//! | Column | Meaning |
//! |---|---|
//! | `t_ns` | Nanoseconds since the limiter started. Never decreases |
//! | `key` | Whom the request is charged to. Any text that is not empty |
//! | `cost` | The permits it asks for. 1 if the column or the cell is left out |
//!
//! The header names the columns in any order and letter case. Other columns, blank rows, lines that
//! start with `#` and white space around a field are ignored.

use std::num::IntErrorKind;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::StringRecord;

use super::TraceRow;
use crate::line::check_nanoseconds;

const COMMENT: u8 = b'#';
const SPREADSHEET_ERRORS: [&str; 7] =
    ["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"];

/// A fault in a row is reported with its line.
pub(super) fn read(bytes: Vec<u8>) -> Result<Vec<TraceRow>> {
    let text = String::from_utf8(bytes).map_err(|error| {
        let line = line_at(error.as_bytes(), error.utf8_error().valid_up_to());
        anyhow!("line {line}: the text is not UTF-8; save the file as UTF-8")
    })?;
    // The CSV reader ends a row at a lone carriage return, but not a comment.
    let requests = parse(&if text.contains('\n') { text } else { text.replace('\r', "\n") })?;
    if let Some((first, last)) = requests.first().zip(requests.last()) {
        check_nanoseconds(first.at.as_nanos() as u64..=last.at.as_nanos() as u64)?;
    }
    Ok(requests)
}

fn parse(text: &str) -> Result<Vec<TraceRow>> {
    let mut rows = Rows::new(text);
    let columns = rows
        .parse_next(Columns::find)?
        .context("there is no header; start the file with the line t_ns,key,cost")?;
    check_comments(text, &columns)?;

    let mut requests = Vec::new();
    let mut latest = Duration::ZERO;
    while let Some(request) = rows.parse_next(|row| columns.request(row, latest))? {
        latest = request.at;
        requests.push(request);
    }
    Ok(requests)
}

/// Refuses rows that would be skipped only because their first field starts with `#`.
fn check_comments(text: &str, columns: &Columns) -> Result<()> {
    for (line, number) in text.lines().zip(1_usize..).filter(|(line, _)| is_comment(line)) {
        let row: StringRecord = line.split(',').collect();
        let first = &row[0];
        ensure!(
            !SPREADSHEET_ERRORS.contains(&first),
            "line {number}: {first} is a spreadsheet's error; fix the cell or delete the row"
        );
        ensure!(
            columns.request(&row, Duration::ZERO).is_err(),
            "line {number}: {line:?} could be a comment or a request; \
             quote its first field to keep it, or delete the line"
        );
    }
    Ok(())
}

/// The rows of a CSV text that hold something.
struct Rows<'a> {
    text: &'a str,
    reader: csv::Reader<&'a [u8]>,
    row: StringRecord,
}

impl<'a> Rows<'a> {
    fn new(text: &'a str) -> Self {
        let reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .comment(Some(COMMENT))
            .from_reader(text.as_bytes());
        Self { text, reader, row: StringRecord::new() }
    }

    /// Hands the next row to `parse`, and adds the row's line to any error.
    fn parse_next<T>(&mut self, parse: impl Fn(&StringRecord) -> Result<T>) -> Result<Option<T>> {
        loop {
            let previous_end = self.offset();
            if !self.reader.read_record(&mut self.row)? {
                return Ok(None);
            }
            if self.row.iter().all(is_blank) {
                continue;
            }
            let start = self.row_start(previous_end);
            return check_quotes(&self.row, &self.text[start..self.offset()])
                .and_then(|()| parse(&self.row).map(Some))
                .map_err(|error| {
                    anyhow!("line {}: {error}", line_at(self.text.as_bytes(), start))
                });
        }
    }

    fn offset(&self) -> usize {
        self.reader.position().byte() as usize
    }

    /// The reader places a row where the one before it ended, ahead of any lines that it skipped.
    fn row_start(&self, previous_end: usize) -> usize {
        let skipped = self.text[previous_end..]
            .split_inclusive('\n')
            .take_while(|line| is_comment(line) || is_blank(line));
        previous_end + skipped.map(str::len).sum::<usize>()
    }
}

/// Refuses two slips that the CSV reader would quietly take as part of a field.
fn check_quotes(row: &StringRecord, source: &str) -> Result<()> {
    let spans_lines = row.as_slice().contains('\n');
    ensure!(
        !spans_lines || source.matches('"').count().is_multiple_of(2),
        "a quote is opened and never closed"
    );
    ensure!(
        !row.iter().any(|field| !field.starts_with('"') && field.trim_start().starts_with('"')),
        "a space before an opening quote makes the quote part of the field; remove the space"
    );
    Ok(())
}

/// Where the header puts each column.
struct Columns {
    time: usize,
    key: usize,
    cost: Option<usize>,
    count: usize,
}

impl Columns {
    fn find(header: &StringRecord) -> Result<Self> {
        let names: Vec<_> = header.iter().map(str::trim).collect();
        let optional = |name: &str| {
            let mut found = (0..names.len()).filter(|&i| names[i].eq_ignore_ascii_case(name));
            let first = found.next();
            ensure!(found.next().is_none(), "the header has more than one {name} column");
            Ok(first)
        };
        let required = |name: &str| {
            optional(name)?.with_context(|| {
                format!(
                    "the header has no {name} column, only {names:?}; \
                     name the columns with commas between them, as in t_ns,key,cost"
                )
            })
        };
        Ok(Self {
            time: required("t_ns")?,
            key: required("key")?,
            cost: optional("cost")?,
            count: width_without_padding(header),
        })
    }

    fn request(&self, row: &StringRecord, latest: Duration) -> Result<TraceRow> {
        let (found, expected) = (row.len(), self.count);
        ensure!(found >= expected, "the row has only {found} of the header's {expected} fields");
        ensure!(
            width_without_padding(row) <= expected,
            "the row has {found} fields and the header {expected}; quote a field that holds a comma"
        );

        let at = Duration::from_nanos(whole_number("t_ns", row[self.time].trim())?);
        ensure!(
            at >= latest,
            "t_ns goes backwards, from {} to {}; sort the rows by time",
            latest.as_nanos(),
            at.as_nanos()
        );
        let key = row[self.key].trim();
        ensure!(!key.is_empty(), "the key is empty");
        let cost = match self.cost.map(|column| row[column].trim()) {
            None | Some("") => 1,
            Some(cost) => whole_number("cost", cost)?,
        };
        Ok(TraceRow { at, key: key.to_owned(), cost })
    }
}

fn whole_number(column: &str, field: &str) -> Result<u64> {
    match field.parse::<u64>() {
        Ok(number) => Ok(number),
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => {
            bail!("{column} {field:?} does not fit in 64 bits")
        }
        Err(_) => bail!("{column} {field:?} is not a whole number; use digits alone, as in 1500"),
    }
}

/// Spreadsheets pad rows with empty fields.
fn width_without_padding(row: &StringRecord) -> usize {
    row.len() - row.iter().rev().take_while(|field| is_blank(field)).count()
}

fn is_comment(line: &str) -> bool {
    line.starts_with(char::from(COMMENT))
}

fn is_blank(text: &str) -> bool {
    text.trim().is_empty()
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + bytes[..offset].iter().filter(|&&byte| byte == b'\n').count()
}

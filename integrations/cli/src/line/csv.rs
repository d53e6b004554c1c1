//! CSV with a header, and one row on each line.

use csv_core::ReadRecordResult;

use super::Fault;
use super::fields::{Field, FieldNames, FieldSlot, Fields, simplified};

pub(crate) struct CsvHeader {
    pub(super) delimiter: u8,
    line: u64,
    /// Where each column goes.
    columns: Vec<Vec<FieldSlot>>,
}

impl CsvHeader {
    /// `None` unless `text` names a time and a client.
    pub(super) fn read(text: &str, line: u64, names: &FieldNames) -> Option<Self> {
        b",;\t|".iter().find_map(|&delimiter| {
            let mut rows = RowReader::new(delimiter);
            let cells = Vec::from_iter(rows.cells(text)?);
            let width = cells.iter().rposition(|cell| !cell.is_empty())? + 1;
            let slots_of =
                |cell: &&str| names.slots_of(&String::from_iter(simplified(cell))).to_vec();
            let header =
                Self { delimiter, line, columns: cells[..width].iter().map(slots_of).collect() };
            let has_time = [Field::Nanoseconds, Field::Time, Field::Date].map(|it| header.has(it));
            (has_time.contains(&true) && header.has(Field::Ip)).then_some(header)
        })
    }

    pub(super) fn has(&self, field: Field) -> bool {
        self.columns.iter().flatten().any(|slot| slot.index == field as usize)
    }

    /// Fills `fields`, and says if the row is whole. `None` for the header, a comment or padding.
    pub(super) fn read_row<'a>(
        &self,
        text: &str,
        line: u64,
        rows: &'a mut RowReader,
        fields: &mut Fields<'a>,
    ) -> Result<Option<bool>, Fault> {
        let is_padding = text.bytes().all(|byte| byte == self.delimiter || b"\" ".contains(&byte));
        if line == self.line || is_padding || line < self.line && text.starts_with('#') {
            return Ok(None);
        }
        if line < self.line {
            return Err("it comes before the header".into());
        }
        let cells = rows.cells(text).ok_or("a quote is opened and not closed on this line")?;
        let mut count = 0;
        for cell in cells {
            match self.columns.get(count) {
                Some(slots) => slots.iter().for_each(|&slot| fields.set(slot, cell)),
                None if cell.is_empty() => {}
                None => return Err("it has more fields than the header".into()),
            }
            count += 1;
        }
        Ok(Some(count >= self.columns.len()))
    }
}

pub(super) struct RowReader {
    reader: csv_core::Reader,
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl RowReader {
    pub(super) fn new(delimiter: u8) -> Self {
        let mut builder = csv_core::ReaderBuilder::new();
        builder.delimiter(delimiter).terminator(csv_core::Terminator::Any(b'\n'));
        Self { reader: builder.build(), text: Vec::new(), ends: Vec::new() }
    }

    /// `None` if the line ends inside quotes.
    fn cells<'a>(&'a mut self, line: &str) -> Option<impl Iterator<Item = &'a str> + use<'a>> {
        let Self { reader, text, ends } = self;
        text.resize(text.len().max(line.len() + 2), 0);
        ends.resize(ends.len().max(line.len() + 2), 0);
        reader.reset();
        let (_, _, written, ended) = reader.read_record(line.as_bytes(), text, ends);
        let (result, _, _, last) =
            reader.read_record(b"\n", &mut text[written..], &mut ends[ended..]);
        let text = str::from_utf8(&text[..written]).ok()?;
        let cells = ends[..ended + last].iter().scan(0, move |start, &end| {
            // After a space, the reader takes an opening quote for part of the field.
            Some(text.get(std::mem::replace(start, end)..end)?.trim().trim_matches('"'))
        });
        (result == ReadRecordResult::Record).then_some(cells)
    }
}

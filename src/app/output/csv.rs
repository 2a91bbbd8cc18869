//! CSV output.

use std::io::{self, Write};

use super::schema::Cell;
use super::table::Table;
use crate::app::escape::needs_formula_escape;

/// A CSV writer that escapes fields that a spreadsheet would evaluate as formulas.
pub struct CsvWriter<W: Write>(csv::Writer<W>);

/// Converts `error`, preserving its `ErrorKind` so that callers can detect a broken pipe.
fn to_io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        error_kind => io::Error::other(format!("{error_kind:?}")),
    }
}

impl<W: Write> CsvWriter<W> {
    /// Creates a writer and writes `header`. Pass an empty `header` to continue an existing table.
    pub fn new(out: W, header: &[impl AsRef<[u8]>]) -> io::Result<Self> {
        let mut writer = Self(csv::WriterBuilder::new().buffer_capacity(1 << 16).from_writer(out));
        if !header.is_empty() {
            writer.write_row(header)?;
        }
        Ok(writer)
    }

    fn write_field(&mut self, text: &[u8]) -> csv::Result<()> {
        match needs_formula_escape(text) {
            true => self.0.write_field([b"'", text].concat()),
            false => self.0.write_field(text),
        }
    }

    fn end_row(&mut self) -> io::Result<()> {
        self.0.write_record(None::<&[u8]>).map_err(to_io_error)
    }

    /// Writes `cells` as one CSV record.
    pub fn write_row(&mut self, cells: &[impl AsRef<[u8]>]) -> io::Result<()> {
        cells.iter().try_for_each(|cell| self.write_field(cell.as_ref())).map_err(to_io_error)?;
        self.end_row()
    }

    /// Flushes the buffered rows.
    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Writes `table` to `out`, with a header row.
pub fn write(table: &Table, out: impl Write) -> io::Result<()> {
    let mut writer = CsvWriter::new(out, &table.columns)?;
    let mut buffer = Vec::new();
    (table.for_each_row)(&mut |cells| {
        for cell in cells {
            let write_result = match cell {
                Cell::Text(text) => writer.write_field(text.as_bytes()),
                Cell::List(_) => writer.write_field(cell.to_string().as_bytes()),
                other => {
                    buffer.clear();
                    write!(buffer, "{other}")?;
                    writer.0.write_field(&buffer)
                }
            };
            write_result.map_err(to_io_error)?;
        }
        writer.end_row()
    })?;
    writer.flush()
}

//! Reads keys from a column of a CSV file.

use std::io::{BufRead, BufReader, Cursor, Read};

use csv::{ByteRecord, Reader, ReaderBuilder, Terminator};

use super::batch::{KeyBatch, KeyReader};
use super::delimiter::{DELIMITERS, detect_delimiter, parse_delimiter_line};
use super::size::to_size;
use super::{KeyFiles, detect, log};
use crate::lab::input::file::Input;
use crate::lab::input::node_list::is_totals_label;
use crate::util::error::{ErrorContext, Result, bail, invalid};
use crate::util::limits;
use crate::util::parse::{parse_numeric_cell, unknown_name_error};

/// Maximum line number of the header, which may follow a title and empty rows.
const MAX_HEADER_LINE: usize = 30;
/// Number of lines from which the delimiter of a file without a header is detected.
const SAMPLE_LINE_COUNT: usize = 100;
const BATCH_BYTES: usize = 1 << 17;

pub(super) struct CsvKeyReader {
    rows: Reader<Input>,
    row: ByteRecord,
    layout: CsvLayout,
    skipped_line_count: usize,
    /// Line number of the most recent non-empty row, if its label matches `is_totals_label`.
    total_row_line: Option<u64>,
}

struct CsvLayout {
    delimiter: u8,
    column_count: usize,
    key_index: usize,
    weight_index: Option<usize>,
    size_index: Option<usize>,
    /// Whether the first row has spaces adjacent to `delimiter`.
    has_padding: bool,
}

fn create_reader_builder(delimiter: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    // With LF as the only terminator, `position().line()` is also correct for CRLF input.
    builder.delimiter(delimiter).terminator(Terminator::Any(b'\n'));
    builder.has_headers(false).flexible(true);
    builder
}

/// Splits `line` by each of `delimiters`, and returns the best delimiter with its cells. A split
/// that contains `key_column` is preferred, then the one with the highest cell count.
fn split_header(line: &[u8], delimiters: &[u8], key_column: &str) -> (u8, Vec<String>) {
    let candidates = delimiters.iter().map(|&delimiter| {
        let row = create_reader_builder(delimiter).from_reader(line).byte_records().next();
        let cells = row.iter().flatten().flatten();
        let headers = cells.map(|cell| String::from_utf8_lossy(cell).trim().to_lowercase());
        (delimiter, headers.collect::<Vec<_>>())
    });
    let key_column = key_column.to_lowercase();
    candidates
        .max_by_key(|(_, headers)| (headers.contains(&key_column), headers.len()))
        .unwrap_or_default()
}

/// Reads the first `SAMPLE_LINE_COUNT` lines of `source`, and rejects an access log, whose text the
/// errors of this reader would quote.
fn read_sample(source: &mut impl BufRead) -> Result<Vec<u8>> {
    let mut sample = Vec::new();
    for line_number in 1..=SAMPLE_LINE_COUNT {
        let start = sample.len();
        source.read_until(b'\n', &mut sample).at_line(line_number)?;
        let line = sample[start..].trim_ascii();
        if let Some(format) = log::detect_format(line) {
            bail!("line {line_number}: this is an access log; pass --key-format {format}");
        }
    }
    Ok(sample)
}

impl CsvKeyReader {
    pub fn new(source: Input, files: &KeyFiles, size_column: Option<&str>) -> Result<Self> {
        let key_column = files.key_column.as_deref().unwrap_or("key");
        let is_by_number = key_column.parse::<usize>().is_ok();
        for (role, column) in [("weight", files.weight_column.as_deref()), ("size", size_column)] {
            if let Some(column) =
                column.filter(|name| name.parse::<usize>().is_ok() != is_by_number)
            {
                bail!(
                    "key column `{key_column}` and {role} column `{column}` must both be names, or both be numbers for a file without a header"
                );
            }
        }
        let mut source = BufReader::new(source);
        let sample = read_sample(&mut source)?;
        let first_line = sample.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
        let stated_delimiter = parse_delimiter_line(first_line);
        let delimiters = match stated_delimiter {
            Some(delimiter) => vec![delimiter],
            None if is_by_number => vec![detect_delimiter(&sample).at_line(1)?],
            None => DELIMITERS.to_vec(),
        };
        let mut source = Cursor::new(sample).chain(source);
        let mut widest_row = Vec::new();
        for line_number in 1..=MAX_HEADER_LINE {
            let mut line = Vec::new();
            if source.read_until(b'\n', &mut line).at_line(line_number)? == 0 {
                break;
            }
            if !line.ends_with(b"\n") {
                detect::check_line_endings(&line)?;
            }
            if line_number == 1 && stated_delimiter.is_some() {
                continue;
            }
            let (delimiter, headers) = split_header(&line, &delimiters, key_column);
            let find_column = |column: &str| match column.parse::<usize>() {
                Ok(column_number) if (1..=headers.len()).contains(&column_number) => {
                    Ok(column_number - 1)
                }
                Ok(column_number) => Err(invalid!(
                    "column number must be from 1 to {}, got {column_number}",
                    headers.len()
                )),
                Err(_) => (headers.iter().position(|header| *header == column.to_lowercase()))
                    .ok_or_else(|| {
                        unknown_name_error("column", column, headers.iter().map(String::as_str))
                    }),
            };
            if headers.iter().all(String::is_empty)
                || !is_by_number && find_column(key_column).is_err()
            {
                widest_row = std::cmp::max_by_key(headers, widest_row, Vec::len);
                continue;
            }
            let key_index = find_column(key_column).at_line(line_number)?;
            if is_by_number && headers[key_index] == "key" {
                bail!(
                    "line {line_number} is a header, but a column number implies a file without a header; pass --key-column key"
                );
            }
            let weight_index =
                files.weight_column.as_deref().map(find_column).transpose().at_line(line_number)?;
            let size_index = size_column.map(find_column).transpose().at_line(line_number)?;
            let padded_delimiters =
                line.windows(2).filter(|pair| pair.contains(&delimiter) && pair.contains(&b' '));
            let has_padding = padded_delimiters.count() >= (headers.len() - 1).max(1);
            let layout = CsvLayout {
                delimiter,
                column_count: headers.len(),
                key_index,
                weight_index,
                size_index,
                has_padding,
            };
            let remaining_input: Input =
                Box::new(Cursor::new(line).chain(source).chain(&b"\n"[..]));
            let mut rows = create_reader_builder(delimiter).from_reader(remaining_input);
            let mut row = ByteRecord::new();
            if !is_by_number {
                rows.read_byte_record(&mut row).at_line(line_number)?;
            }
            return Ok(Self {
                rows,
                row,
                layout,
                skipped_line_count: line_number - 1,
                total_row_line: None,
            });
        }
        if widest_row.is_empty() {
            bail!("the file contains no keys");
        }
        let column_error =
            unknown_name_error("column", key_column, widest_row.iter().map(String::as_str));
        bail!(
            "{column_error}. Specify a column name with --key-column, or a column number if there is no header"
        )
    }

    fn add_row(&self, batch: &mut KeyBatch) -> Result<()> {
        let (row, layout) = (&self.row, &self.layout);
        if row.iter().all(|cell| cell.trim_ascii().is_empty()) {
            return Ok(());
        }
        let min_cell_count =
            layout.key_index.max(layout.weight_index.max(layout.size_index).unwrap_or(0)) + 1;
        if row.len() < min_cell_count
            || row.iter().skip(layout.column_count).any(|cell| !cell.trim_ascii().is_empty())
        {
            bail!(
                "the row has {} cells, expected {}; quote keys that contain the delimiter, and close every quote",
                row.len(),
                layout.column_count
            );
        }
        let key = &row[layout.key_index];
        let key =
            key.strip_suffix(b"\r").filter(|_| layout.key_index + 1 == row.len()).unwrap_or(key);
        limits::LINE.check(key.len() as f64)?;
        if layout.has_padding && key.trim_ascii() != key {
            bail!(
                "key `{}` has spaces beside the separators, which may or may not be part of it; remove them",
                String::from_utf8_lossy(key)
            );
        }
        // Only an unclosed quote consumes the newline that `new` appends to the input.
        if row.as_slice().ends_with(b"\n") {
            bail!("unclosed quote at end of file");
        }
        if !key.is_empty() {
            let parse_cell =
                |index| parse_numeric_cell(&String::from_utf8_lossy(&row[index]), layout.delimiter);
            if let Some(weight_index) = layout.weight_index {
                batch.weights.push(parse_cell(weight_index).at("weight")?);
            }
            if let Some(size_index) = layout.size_index {
                batch.sizes.push(parse_cell(size_index).and_then(to_size).at("size")?);
            }
            batch.keys.push(key);
        }
        Ok(())
    }
}

impl KeyReader for CsvKeyReader {
    fn fill_batch(&mut self, batch: &mut KeyBatch) -> Result<bool> {
        batch.keys.clear();
        while batch.keys.bytes.len() < BATCH_BYTES {
            let read_result = self.rows.read_byte_record(&mut self.row);
            let next_line_number = self.skipped_line_count as u64 + self.rows.position().line();
            if !read_result.at_line(next_line_number)? {
                let Some(line_number) = self.total_row_line else { return Ok(false) };
                bail!(
                    "line {line_number}: the last row looks like a total row, not a key; delete it, or move it up if it is a key"
                );
            }
            if let Some(first_cell) =
                self.row.iter().map(<[u8]>::trim_ascii).find(|cell| !cell.is_empty())
            {
                let is_total =
                    |cell: &[u8]| str::from_utf8(cell.trim_ascii()).is_ok_and(is_totals_label);
                let is_total_row = is_total(first_cell)
                    || self.row.get(self.layout.key_index).is_some_and(is_total);
                self.total_row_line = is_total_row.then_some(next_line_number - 1);
            }
            if let Err(error) = self.add_row(batch) {
                let text = self.row.as_slice();
                let line_count = memchr::memchr_iter(b'\n', text).count() as u64
                    + u64::from(!text.ends_with(b"\n"));
                return Err(error).at_line(next_line_number.saturating_sub(line_count).max(1));
            }
        }
        Ok(true)
    }
}

//! Streams the tables of a result as one JSON object.
//!
//! A table becomes an array of objects under its name, or an array of values if it has one column.
//! The fields of the `summary` record are top-level. Any other record becomes an object that also
//! contains the tables whose names start with the record's name and a hyphen.

use std::io::{self, Write};

use serde::ser::{Error, Serialize, SerializeMap, SerializeSeq, Serializer};

use super::schema::Cell;
use super::table::Table;

/// Tables omitted from JSON: timings are nondeterministic; arcs and buckets are only for charts.
const EXCLUDED_TABLES: [&str; 3] = ["timings", "arcs", "buckets"];

/// Writes `tables` to `out` as one JSON object.
pub fn write(tables: &[Table], mut out: impl Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut out, &Record { tables, name: "summary", prefix: "" })?;
    writeln!(out)
}

struct Record<'a> {
    tables: &'a [Table<'a>],
    name: &'a str,
    prefix: &'a str,
}

/// Calls `visit` on each row, preserving the serializer's error so a broken pipe is detectable.
fn for_each_row<E: Error>(
    table: &Table,
    mut visit: impl FnMut(&[Cell]) -> Result<(), E>,
) -> Result<(), E> {
    let mut visit_error = None;
    let result = (table.for_each_row)(&mut |cells| {
        visit_error = visit(cells).err();
        if visit_error.is_some() { Err(io::ErrorKind::Other.into()) } else { Ok(()) }
    });
    visit_error.map_or(result.map_err(E::custom), Err)
}

impl Serialize for Record<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        if let Some(record_table) =
            self.tables.iter().find(|table| table.name == self.name && table.is_record)
        {
            for_each_row(record_table, |cells| {
                record_table
                    .columns
                    .iter()
                    .zip(cells)
                    .try_for_each(|(name, cell)| map.serialize_entry(name, cell))
            })?;
        }
        for table in self.tables {
            let Some(name) = table.name.strip_prefix(self.prefix) else { continue };
            if name.contains('-') || EXCLUDED_TABLES.contains(&name) {
                continue;
            }
            if !table.is_record {
                map.serialize_entry(name, table)?;
            } else if name != self.name {
                let prefix = format!("{name}-");
                map.serialize_entry(name, &Record { tables: self.tables, name, prefix: &prefix })?;
            }
        }
        map.end()
    }
}

impl Serialize for Table<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut rows = serializer.serialize_seq(None)?;
        for_each_row(self, |cells| match cells {
            [cell] => rows.serialize_element(cell),
            _ => rows.serialize_element(&RowObject { columns: &self.columns, cells }),
        })?;
        rows.end()
    }
}

struct RowObject<'a> {
    columns: &'a [String],
    cells: &'a [Cell],
}

impl Serialize for RowObject<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.columns.iter().zip(self.cells))
    }
}

impl Serialize for Cell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Empty => serializer.serialize_none(),
            Self::Number(number) if number.fract() == 0.0 && number.abs() < 9e15 => {
                serializer.serialize_i64(*number as i64)
            }
            Self::Number(number) => serializer.serialize_f64(*number),
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::List(items) => serializer.collect_seq(items.iter().map(|item| &**item)),
            Self::Text(text) => serializer.serialize_str(text),
        }
    }
}

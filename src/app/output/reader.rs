//! Deserializes the CSV files of a result directory into typed rows.

use std::collections::BTreeMap;
use std::path::Path;

use super::schema::Columns;
use crate::app::escape::needs_formula_escape;
use crate::util::error::{ErrorContext, Result, invalid};

const RERUN_HINT: &str = "run the experiment again";

/// Reads the tables of a result directory.
pub struct ResultReader<'a> {
    pub path: &'a Path,
    /// The files listed in the manifest. Empty tables have no file.
    pub files: &'a BTreeMap<String, String>,
}

impl ResultReader<'_> {
    /// Reads the rows of `table`. `field` is the column name if the table has a single column.
    pub fn read_list<T: Columns>(&self, table: &str, field: &str) -> Result<Vec<T>> {
        let name = format!("{table}.csv");
        let path = self.path.join(&name);
        if !path.exists() && !self.files.contains_key(&name) {
            return Ok(Vec::new());
        }
        let mut reader = csv::Reader::from_path(&path).at(path.display())?;
        let header = reader.headers().at(path.display())?.clone();
        let mut rows = Vec::new();
        for (line_number, record) in (2..).zip(reader.records()) {
            let record = record.at(path.display())?;
            let get_field = |column: &str| match header.iter().position(|name| name == column) {
                Some(index) => strip_formula_guard(&record[index]),
                // Files from earlier releases may lack `column`.
                None => "",
            };
            let row = T::read(field, &get_field).map_err(|error| invalid!("{error}; {RERUN_HINT}"));
            rows.push(row.at_line(line_number).at(path.display())?);
        }
        Ok(rows)
    }

    pub fn read_rows<T: Columns>(&self, table: &str) -> Result<Vec<T>> {
        self.read_list(table, "")
    }

    /// Reads the rows of `table`, and fails if it is missing or empty.
    pub fn read_non_empty_rows<T: Columns>(&self, table: &str) -> Result<Vec<T>> {
        let rows = Some(self.read_rows(table)?).filter(|rows| !rows.is_empty());
        rows.ok_or_else(|| {
            invalid!("{}: {table}.csv is missing or empty; {RERUN_HINT}", self.path.display())
        })
    }

    pub fn read_record<T: Columns>(&self, table: &str) -> Result<T> {
        Ok(self.read_non_empty_rows(table)?.swap_remove(0))
    }
}

fn strip_formula_guard(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| needs_formula_escape(rest.as_bytes())).unwrap_or(text)
}

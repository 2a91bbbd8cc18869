//! Selects the values that an `[[expect]]` or `[[published]]` table refers to.

use super::dimension::{Dimension, find_distinguishing_dimensions};
use super::filter::RowFilter;
use super::labels::get_column_labels;
use super::schema::Cell;
use super::{Report, ReportLayout};
use crate::util::error::{ErrorContext, Result, bail};
use crate::util::parse::unknown_name_error;

/// One column's value in a selected row.
pub(super) struct SelectedRow {
    /// The label that distinguishes the row from the others; empty if it is the only row.
    pub case: String,
    pub value: f64,
}

impl SelectedRow {
    /// Returns ` (case)`, or an empty string if `case` is empty.
    pub fn format_case(&self) -> String {
        if self.case.is_empty() { String::new() } else { format!(" ({})", self.case) }
    }
}

/// Returns `column` of the table `summary`, or else of the table `after`, which only `diff` has.
fn find_summary_value(report: &dyn Report, column: &str) -> Option<f64> {
    let tables = report.tables();
    let (table, index) = ["summary", "after"].into_iter().find_map(|name| {
        let table = tables.iter().find(|table| table.name == name)?;
        Some((table, table.columns.iter().position(|candidate| candidate == column)?))
    })?;
    let mut value = None;
    let mut read_row = |cells: &[Cell]| {
        value = cells[index].as_number();
        Ok(())
    };
    (table.for_each_row)(&mut read_row).ok()?;
    value.filter(|value| !value.is_nan())
}

impl ReportLayout {
    /// Checks the column names of a TOML table. `table` names it in error messages.
    pub(super) fn validate_selection(
        &self,
        table: &str,
        only: &RowFilter,
        columns: Vec<&String>,
    ) -> Result<()> {
        only.build_predicate(self.dimensions).map(drop).at(table)?;
        if columns.is_empty() {
            bail!("{table}: `values` is empty; name a column, such as {}", self.measures[0]);
        }
        for column in columns {
            if self.summary_measures.contains(&&**column) {
                if !only.is_empty() {
                    bail!(
                        "{table}: `{column}` describes the whole result, so `only` does not apply; move it to a table without `only`"
                    );
                }
            } else if !self.measures.contains(&&*get_column_labels(column).measure) {
                let known_names = self.summary_measures.iter().chain(self.measures).copied();
                return Err(unknown_name_error("metric", column, known_names)).at(table);
            }
        }
        Ok(())
    }

    /// Returns `column` in the rows that `only` selects. Fails if there are none, or if a value
    /// listed in `only` matches none of them.
    pub(super) fn select_rows(
        &self,
        report: &dyn Report,
        only: &RowFilter,
        column: &str,
    ) -> Result<Vec<SelectedRow>> {
        if self.summary_measures.contains(&column) {
            let Some(value) = find_summary_value(report, column) else {
                bail!("this result has no value for `{column}`");
            };
            return Ok(vec![SelectedRow { case: String::new(), value }]);
        }
        let data = report.get_column_data(column);
        if data.is_empty() {
            bail!("no row of this result has a value for `{column}`; choose another column");
        }
        let rows: Vec<_> = data.iter().map(|datum| &datum.coordinates).collect();
        only.check_matches(&rows, self.dimensions).at(format_args!("`{column}`"))?;
        let mut candidates = self.dimensions.to_vec();
        // `Spec` is the fallback, since it distinguishes any two schemes.
        candidates.sort_by_key(|&dimension| dimension == Dimension::Spec);
        let mut dimensions = find_distinguishing_dimensions(&rows, &[], &candidates);
        dimensions.sort_by_key(|&dimension| dimension != Dimension::Spec);
        let is_selected = only.build_predicate(self.dimensions)?;
        let mut selected_rows = Vec::new();
        for datum in data.iter().filter(|datum| is_selected(&datum.coordinates)) {
            let case = datum.coordinates.format_label(&dimensions);
            selected_rows.push(SelectedRow { case, value: datum.value });
        }
        Ok(selected_rows)
    }
}

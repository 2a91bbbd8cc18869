//! The `[[expect]]` tables of an experiment file: bounds that a result must satisfy.

use std::collections::BTreeMap;

use super::filter::RowFilter;
use super::labels::get_column_labels;
use super::plot::parse_value;
use super::{Report, ReportLayout};
use crate::util::error::{Result, bail};
use crate::util::format::number;

/// An inclusive range, written `[min, max]`.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "toml::Value")]
struct Bounds(f64, f64);

impl TryFrom<toml::Value> for Bounds {
    type Error = crate::Error;

    fn try_from(value: toml::Value) -> Result<Self> {
        let numbers: Vec<_> = value.as_array().into_iter().flatten().map(parse_value).collect();
        match numbers[..] {
            [Some(min), Some(max)] if min <= max => Ok(Self(min, max)),
            [Some(min), Some(max)] => bail!("expected [min, max], but {min} is above {max}"),
            _ => bail!("expected [min, max], such as [1.2, 1.3] or [0, \"5%\"], got {value}"),
        }
    }
}

impl Bounds {
    /// Returns the distance of `value` from the range, ignoring floating-point rounding error.
    fn measure_excess(self, value: f64) -> f64 {
        let excess = (self.0 - value).max(value - self.1);
        if excess > 1e-12 * value.abs() { excess } else { 0.0 }
    }
}

/// One `[[expect]]` table.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    /// Selects the rows to check.
    #[serde(default, skip_serializing_if = "RowFilter::is_empty")]
    only: RowFilter,
    /// The bounds, by column name.
    values: BTreeMap<String, Bounds>,
}

impl Expectation {
    /// Checks that `only` and `values` name columns that exist in `layout`.
    pub fn validate(&self, layout: &ReportLayout) -> Result<()> {
        layout.validate_selection("[[expect]]", &self.only, self.values.keys().collect())
    }

    /// Returns one message per out-of-bounds column, for the row with the largest excess. Returns
    /// an error if `only` selects no row.
    pub fn find_failures(&self, layout: &ReportLayout, report: &dyn Report) -> Result<Vec<String>> {
        let mut failures = Vec::new();
        for (column, &bounds) in &self.values {
            let rows = layout.select_rows(report, &self.only, column)?;
            let mut failed_rows: Vec<_> =
                rows.iter().filter(|row| bounds.measure_excess(row.value) > 0.0).collect();
            failed_rows.sort_by(|a, b| {
                bounds.measure_excess(b.value).total_cmp(&bounds.measure_excess(a.value))
            });
            let Some(worst_row) = failed_rows.first() else { continue };
            let unit = get_column_labels(column).unit;
            let (relation, limit) =
                if worst_row.value < bounds.0 { ("least", bounds.0) } else { ("most", bounds.1) };
            let value = unit.format_beside_limit(worst_row.value, limit);
            let mut message = format!(
                "{column} is {value}{}; expected at {relation} {}.",
                worst_row.format_case(),
                unit.format_tick(limit)
            );
            if failed_rows.len() > 1 {
                let [failed, total] = [failed_rows.len(), rows.len()].map(|n| number(n as f64));
                message += &format!(" {failed} of {total} rows are out of bounds.");
            }
            failures.push(message);
        }
        Ok(failures)
    }
}

//! Filters rows by column value.

use std::collections::BTreeMap;

use super::dimension::{Coordinates, Dimension, group_items};
use crate::util::error::{Result, bail};
use crate::util::format::format_list;
use crate::util::parse::{parse_count, unknown_name_error};

/// Maps column names to a required value, or to a list of allowed values.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct RowFilter(BTreeMap<String, toml::Value>);

/// Returns the dimension named `column`. `key` names the TOML key in the error message.
pub fn parse_dimension(key: &str, column: &str, dimensions: &[Dimension]) -> Result<Dimension> {
    let dimension_match = dimensions.iter().copied().find(|dimension| dimension.name() == column);
    dimension_match.ok_or_else(|| {
        unknown_name_error(key, column, dimensions.iter().map(|dimension| dimension.name()))
    })
}

impl RowFilter {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Builds a row predicate. Fails if the filter names a column that is not in `dimensions`.
    pub fn build_predicate(
        &self,
        dimensions: &[Dimension],
    ) -> Result<impl Fn(&Coordinates) -> bool> {
        let mut conditions = Vec::new();
        for (column, expected) in &self.0 {
            let dimension = parse_dimension("filter", column, dimensions)?;
            conditions.push((dimension, list_values(expected)));
        }
        Ok(move |row: &Coordinates| {
            conditions.iter().all(|(dimension, allowed_values)| {
                allowed_values.iter().any(|value| matches_value(row, *dimension, value))
            })
        })
    }

    /// Fails if the filter selects none of `rows`, or lists a value that no selected row has.
    pub fn check_matches(&self, rows: &[&Coordinates], dimensions: &[Dimension]) -> Result<()> {
        let is_selected = self.build_predicate(dimensions)?;
        let mut unselected_value = None;
        for (column, expected) in &self.0 {
            let dimension = parse_dimension("filter", column, dimensions)?;
            for value in list_values(expected) {
                let mut matches = rows.iter().filter(|row| matches_value(row, dimension, value));
                if matches.clone().next().is_none() {
                    let groups = group_items(rows, |row| row.cell(dimension).to_string());
                    let values = format_list(groups.into_iter().map(|(value, _)| value), 12);
                    bail!("no row matches {column} = {value}; the rows have {values}");
                }
                if !matches.any(|row| is_selected(row)) {
                    unselected_value.get_or_insert(format!("{column} = {value}"));
                }
            }
        }
        if let Some(condition) = unselected_value {
            bail!("no row matches both {condition} and the rest of `only`");
        }
        if !rows.iter().any(|row| is_selected(row)) {
            bail!("no row matches `only`, because it has an empty list");
        }
        Ok(())
    }
}

/// Returns the elements of `value` if it is an array, or else `value` itself.
fn list_values(value: &toml::Value) -> &[toml::Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn matches_value(row: &Coordinates, dimension: Dimension, value: &toml::Value) -> bool {
    let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
    let number = text.parse().ok().or(parse_count(&text).ok().map(|count| count as f64));
    let cell = row.cell(dimension);
    cell.to_string() == text
        || row.display_text(dimension) == text
        || number.is_some() && cell.as_number() == number
}

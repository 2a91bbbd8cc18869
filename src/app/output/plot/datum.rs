//! One result row, reduced to the fields that a chart needs.

use crate::app::chart::{Band, ReferenceValue, SeriesStyle};
use crate::app::output::dimension::Coordinates;
use crate::app::output::labels::get_column_labels;
use crate::app::output::schema::Columns;
use crate::app::unit::Unit;

#[derive(Clone, Debug)]
pub struct Datum {
    pub coordinates: Coordinates,
    pub value: f64,
    /// Whether `value` is a mean over randomized trials.
    pub is_mean: bool,
    /// The 5th and 95th percentile of the per-trial values.
    pub percentile_band: Option<Band>,
    /// The 95% confidence interval of the mean.
    pub interval: Option<Band>,
    /// Reference values to compare `value` with.
    pub references: Vec<ReferenceValue>,
}

impl Datum {
    /// Extracts `column` from `rows`. A column `{column}_theory`, if present, is the reference.
    pub fn from_column<T: Columns>(
        rows: &[T],
        column: &str,
        get_coordinates: impl Fn(&T) -> Coordinates,
    ) -> Vec<Self> {
        let column_names = T::names("");
        let find_column = |column: &str| column_names.iter().position(|name| name == column);
        let Some(column_index) = find_column(column) else { return Vec::new() };
        let theory_index = find_column(&format!("{column}_theory"));
        let is_ratio = get_column_labels(column).unit == Unit::Ratio;
        let mut data = Vec::new();
        for row in rows {
            let mut cells = Vec::new();
            row.write(&mut cells);
            let Some(value) = cells[column_index].as_number() else { continue };
            let reference = match theory_index.and_then(|index| cells[index].as_number()) {
                _ if is_ratio => Some(ReferenceValue::FAIR_SHARE),
                theory_value => theory_value.map(|value| ReferenceValue {
                    label: "theory",
                    style: SeriesStyle::DASHED,
                    value,
                }),
            };
            let references = Vec::from_iter(reference);
            data.push(Self {
                coordinates: get_coordinates(row),
                value,
                is_mean: false,
                percentile_band: None,
                interval: None,
                references,
            });
        }
        data
    }
}

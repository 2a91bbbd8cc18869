//! Value annotations shared by line and bar charts: ranges, reference values and tooltips.

use super::series_style::SeriesStyle;
use crate::app::escape::escape_control_chars;
use crate::app::unit::Unit;

/// The closed interval `low..=high`, in data units.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Band {
    pub low: f64,
    pub high: f64,
}

/// A value to compare the data with, such as a theoretical prediction.
#[derive(Clone, Copy, Debug)]
pub struct ReferenceValue {
    pub label: &'static str,
    pub style: SeriesStyle,
    pub value: f64,
}

impl ReferenceValue {
    pub const FAIR_SHARE: Self =
        Self { label: "fair share", style: SeriesStyle::DOTTED, value: 1.0 };
}

/// Formats a tooltip: the non-empty `names`, the `value`, and its `interval` and `band` if present.
pub(super) fn format_value_tooltip(
    names: &[&str],
    unit: Unit,
    value: f64,
    interval: Option<Band>,
    band: Option<Band>,
) -> String {
    let names: Vec<_> = names
        .iter()
        .filter(|name| !name.is_empty())
        .map(|name| escape_control_chars(name))
        .collect();
    let mut tooltip = names.join(", ");
    tooltip += if names.is_empty() { "" } else { ": " };
    tooltip += &format_value(unit, value, interval);
    let format_range =
        |band: Band| format!("{} to {}", unit.format_value(band.low), unit.format_value(band.high));
    if let Some(interval) = interval {
        tooltip += &format!("\n95% confidence interval: {}", format_range(interval));
    }
    if let Some(band) = band {
        tooltip += &format!("\n5th to 95th percentile of trials: {}", format_range(band));
    }
    tooltip
}

pub(super) fn format_value(unit: Unit, value: f64, interval: Option<Band>) -> String {
    match interval {
        Some(interval) if matches!(unit, Unit::Percent | Unit::Ratio) => {
            unit.format_with_interval(value, interval.high - value)
        }
        _ => unit.format_value(value),
    }
}

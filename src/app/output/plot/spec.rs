//! The `[[chart]]` tables of an experiment file.

use crate::app::chart::{Axis, ChartBody, Scale, TargetLine};
use crate::app::output::TIMINGS_PREFIX;
use crate::app::output::dimension::Dimension;
use crate::app::output::filter::{RowFilter, parse_dimension};
use crate::app::output::labels::get_column_labels;
use crate::util::error::{Result, bail, invalid};
use crate::util::parse::{parse_count, unknown_name_error};

/// A value on an axis: a number, or text such as `"5%"`, `"1.25x"` or `"10k"`.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct AxisValue(pub f64);

/// Parses a number, or text such as `"5%"`, `"1.25x"` or `"10k"`. Never returns NaN.
pub fn parse_value(value: &toml::Value) -> Option<f64> {
    let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
    let number = match text.strip_suffix('%') {
        Some(percent) => percent.trim().parse().ok().map(|percent: f64| percent / 100.0),
        None => text.trim_end_matches(['x', '×']).parse().ok(),
    };
    let parse_as_count = || parse_count(&text).ok().map(|count| count as f64);
    number.or_else(parse_as_count).filter(|number| !number.is_nan())
}

impl TryFrom<toml::Value> for AxisValue {
    type Error = crate::Error;

    fn try_from(value: toml::Value) -> Result<Self> {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        parse_value(&value).filter(|number| (0.0..=1e30).contains(number)).map(Self).ok_or_else(
            || invalid!("invalid axis value `{text}`; expected a number from 0 to 1e30, such as 1.25, \"5%\" or \"10k\""),
        )
    }
}

/// One `[[chart]]` table of an experiment file.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ChartSpec {
    /// The output file stem; by default derived from `y` and `x`.
    pub name: Option<String>,
    /// The heading.
    pub title: Option<String>,
    /// The x axis column. A non-numeric column gives a bar chart.
    pub x: String,
    /// The y axis column, which must be a measure.
    pub y: String,
    /// The column that groups rows into series. Other columns that vary also split the series.
    pub series: Option<String>,
    /// The column that groups rows into panels.
    pub panel: Option<String>,
    /// The scale of `x`.
    #[serde(alias = "x_scale")]
    pub x_scale: Option<Scale>,
    /// The scale of `y`.
    #[serde(alias = "y_scale")]
    pub y_scale: Option<Scale>,
    /// The x axis title.
    pub x_title: Option<String>,
    /// The y axis title.
    pub y_title: Option<String>,
    /// The minimum `x` to plot.
    pub x_min: Option<AxisValue>,
    /// The maximum `x` to plot.
    pub x_max: Option<AxisValue>,
    /// The lower limit of the y axis.
    pub y_min: Option<AxisValue>,
    /// The upper limit of the y axis.
    pub y_max: Option<AxisValue>,
    /// A value of `y` to mark with a line.
    pub target: Option<AxisValue>,
    /// The legend label of the `target` line.
    pub target_label: Option<String>,
    /// Whether bars are in ascending order of `y`, instead of the order of the rows.
    pub sort: Option<bool>,
    /// The width in pixels.
    pub width: Option<u32>,
    /// The height in pixels.
    pub height: Option<u32>,
    /// Filters rows: each listed column must equal the given value, or one of a list of values.
    #[serde(default, skip_serializing_if = "RowFilter::is_empty")]
    pub only: RowFilter,
}

impl ChartSpec {
    /// Returns the file stem of each of `specs`. Duplicates get a numeric suffix.
    pub fn assign_file_stems(specs: &[Self]) -> Vec<String> {
        let mut stems: Vec<String> = Vec::new();
        for spec in specs {
            let mut base_stem = spec
                .name
                .clone()
                .unwrap_or_else(|| format!("{}-by-{}", spec.y, spec.x).replace('_', "-"));
            // Only files named with `TIMINGS_PREFIX` may differ between runs.
            if spec.y.starts_with("nanoseconds") && !base_stem.starts_with(TIMINGS_PREFIX) {
                base_stem = format!("{TIMINGS_PREFIX}-{base_stem}");
            }
            let mut stem = base_stem.clone();
            let mut suffix = 1;
            while stems.iter().any(|used_stem| used_stem.eq_ignore_ascii_case(&stem)) {
                suffix += 1;
                stem = format!("{base_stem}-{suffix}");
            }
            stems.push(stem);
        }
        stems
    }

    pub(super) fn build_x_axis(&self) -> Axis {
        let column_labels = get_column_labels(&self.x);
        Axis {
            scale: self.x_scale,
            min: self.x_min.map(|min| min.0),
            max: self.x_max.map(|max| max.0),
            ..Axis::new(self.x_title.clone().unwrap_or(column_labels.axis), column_labels.unit)
        }
    }

    pub(super) fn build_y_axis(&self, are_means: bool) -> Axis {
        let column_labels = get_column_labels(&self.y);
        let title = if are_means {
            format!("{}, averaged over trials", column_labels.axis)
        } else {
            column_labels.axis
        };
        let to_target_line = |AxisValue(value)| {
            let name = self.target_label.as_deref().unwrap_or("target");
            TargetLine {
                label: format!("{name}: {}", column_labels.unit.format_tick(value)),
                value,
            }
        };
        Axis {
            scale: self.y_scale,
            min: self.y_min.map(|min| min.0),
            max: self.y_max.map(|max| max.0),
            target: self.target.map(to_target_line),
            ..Axis::new(self.y_title.clone().unwrap_or(title), column_labels.unit)
        }
    }

    /// Returns whether `x` is within `x_min..=x_max`. A non-numeric `x` (`None`) always is.
    pub(super) fn contains_x(&self, x: Option<f64>) -> bool {
        x.is_none_or(|x| {
            self.x_min.is_none_or(|min| x >= min.0) && self.x_max.is_none_or(|max| x <= max.0)
        })
    }

    /// Rejects `y_min > 0` and `x_title` if `body` is a bar chart, which depends on the data.
    pub(crate) fn validate_for_body(&self, body: &ChartBody) -> Result<()> {
        if !matches!(body, ChartBody::Bars(_)) {
            if self.sort == Some(true) {
                bail!("`sort` applies only to a bar chart, but `{}` is numeric; remove it", self.x);
            }
            return Ok(());
        }
        if let Some(AxisValue(min)) = self.y_min
            && min > 0.0
        {
            bail!(
                "y-min must be 0 in a bar chart, got {min}; truncated bars mislead, so remove y-min"
            );
        }
        if let Some(title) = &self.x_title {
            bail!(
                "x-title `{title}` does not apply to a bar chart; use y-title for the value axis"
            );
        }
        Ok(())
    }

    /// Validates the spec against a table with the given `dimensions` and `measures`.
    pub(crate) fn validate(&self, dimensions: &[Dimension], measures: &[&str]) -> Result<()> {
        if !measures.contains(&&*get_column_labels(&self.y).measure) {
            return Err(unknown_name_error("y", &self.y, measures.iter().copied()));
        }
        let dimension_columns = [
            ("x", Some(&self.x)),
            ("series", self.series.as_ref()),
            ("panel", self.panel.as_ref()),
        ];
        self.only.build_predicate(dimensions).map(drop)?;
        for (key, column) in dimension_columns {
            if let Some(column) = column {
                parse_dimension(key, column, dimensions)?;
            }
        }
        let axes = [
            ("x", self.x_min, self.x_max, self.x_scale),
            ("y", self.y_min, self.y_max, self.y_scale),
        ];
        for (axis, min, max, scale) in axes {
            let lower_limit = min.map_or(0.0, |min| min.0);
            if let Some(AxisValue(max)) = max
                && max <= lower_limit
            {
                bail!("{axis}-max must be above {axis}-min ({lower_limit}), got {max}");
            }
            if min == Some(AxisValue(0.0)) && scale == Some(Scale::Log) {
                bail!(
                    "{axis}-min must be greater than 0 on a log scale, got 0; raise or remove it"
                );
            }
        }
        if let Some(AxisValue(target)) = self.target
            && (self.y_min.is_some_and(|min| target < min.0)
                || self.y_max.is_some_and(|max| target > max.0))
        {
            bail!("`target` must be between y-min and y-max, got {target}");
        }
        if let (None, Some(label)) = (self.target, &self.target_label) {
            bail!("target-label `{label}` requires `target`");
        }
        let is_valid_stem = |name: &str| {
            (1..=100).contains(&name.len())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        if let Some(name) = &self.name
            && !is_valid_stem(name)
        {
            bail!(
                "chart `name` is a file stem and must be 1 to 100 letters, digits, `-` or `_`, got `{name}`"
            );
        }
        for (key, length, min) in [("width", self.width, 400), ("height", self.height, 200)] {
            if let Some(length) = length
                && !(min..=4000).contains(&length)
            {
                bail!("chart `{key}` must be from {min} to 4,000 pixels, got {length}");
            }
        }
        Ok(())
    }
}

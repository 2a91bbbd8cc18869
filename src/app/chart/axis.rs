//! Axis ranges, scales and ticks.

use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;

use crate::app::unit::Unit;
use crate::lab::metrics::round_significant;
use crate::util::format::number;

/// The mapping from data values to axis positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scale {
    /// Position is proportional to the value.
    Linear,
    /// Position is proportional to the logarithm of the value.
    Log,
}

/// The configuration of an axis.
#[derive(Clone, Debug)]
pub struct Axis {
    /// The axis title, without the log scale suffix.
    pub title: String,
    /// The unit of the tick labels.
    pub unit: Unit,
    /// If `None`, `fit` selects a log scale when the ratio of the maximum to the minimum nonzero
    /// value exceeds a threshold: 4, 25 or 40, depending on `AxisRole` and `unit`.
    pub scale: Option<Scale>,
    /// The lower limit, or `None` to derive it from the data.
    pub min: Option<f64>,
    /// The upper limit, or `None` to derive it from the data.
    pub max: Option<f64>,
    /// A value to mark with a line. Applies only to the value axis.
    pub target: Option<TargetLine>,
}

/// A user-defined threshold, drawn as a line.
#[derive(Clone, Debug)]
pub struct TargetLine {
    /// The legend label.
    pub label: String,
    /// The position on the value axis, in data units.
    pub value: f64,
}

/// The role of an axis, which determines its default range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AxisRole {
    /// The x axis of a line chart. Spans only the data range.
    X,
    /// The y axis of a line chart. Starts at zero, or at the minimum value for `Unit::Ratio`.
    Y,
    /// The value axis of a bar chart. Starts at zero.
    Bars,
}

/// An axis fitted to its data: maps values to fractions of the axis length.
pub(super) struct AxisScale {
    /// The name of the measured quantity.
    pub name: String,
    /// `name`, with the suffix " (log scale)" if `is_log`.
    pub title: String,
    pub unit: Unit,
    pub is_log: bool,
    low: f64,
    high: f64,
    /// Whether a logarithmic axis reserves its start for near-zero values, labelled "≈0".
    has_floor: bool,
    /// Whether ticks are restricted to integers.
    is_integral: bool,
}

impl Axis {
    /// Creates an axis with automatic scale and limits.
    pub fn new(title: impl Into<String>, unit: Unit) -> Self {
        Self { title: title.into(), unit, scale: None, min: None, max: None, target: None }
    }

    pub(super) fn fit(
        &self,
        values: impl Iterator<Item = f64> + Clone,
        role: AxisRole,
    ) -> AxisScale {
        // Values are clamped to `min` and `max` first, so the limits also affect the scale.
        let min = self.min.unwrap_or(f64::NEG_INFINITY);
        let max = self.max.unwrap_or(f64::INFINITY);
        let values = values.filter(|value| !value.is_nan()).map(|value| value.max(min).min(max));
        let values = values.chain(self.min).chain(self.max).map(clamp_magnitude);
        let is_integral = self.unit == Unit::Count
            || (role, self.unit) == (AxisRole::X, Unit::Plain)
                && values.clone().all(|value| value.fract() == 0.0);
        let high = values.clone().fold(0.0, f64::max);
        let low = values.clone().fold(high, f64::min);
        // Exact shares of a perfectly balanced scheme differ by about 1e-9 (one hash position), so
        // values up to `high * zero_threshold` are treated as zero.
        let zero_threshold =
            if self.unit == Unit::Percent && role != AxisRole::X { 1e-6 } else { 1e-15 };
        let min_nonzero =
            values.filter(|&value| value > high * zero_threshold).fold(high, f64::min);
        let has_wide_range = match (role, self.unit) {
            (AxisRole::Bars, _) => high > 40.0 * min_nonzero,
            (AxisRole::Y, Unit::Ratio) => high > 4.0 * min_nonzero && min_nonzero > 0.5,
            _ => high > 25.0 * min_nonzero,
        };
        let can_be_log = high > 0.0 && self.min.is_none_or(|min| clamp_magnitude(min) > 0.0);
        let is_log = can_be_log && self.scale.map_or(has_wide_range, |scale| scale == Scale::Log);
        let has_floor = is_log && low < min_nonzero && self.min.is_none();
        let (low, high) = if is_log {
            let padding = libm::pow((high / min_nonzero).max(1.5), 0.04);
            let lower_padding = if has_floor { libm::pow(padding, 3.0).max(3.0) } else { padding };
            (min_nonzero / lower_padding, high * padding)
        } else {
            let starts_at_zero = role == AxisRole::Bars
                || role == AxisRole::Y && (self.unit != Unit::Ratio || low < 0.5);
            let start = if starts_at_zero { 0.0 } else { low };
            let padding = if high > start { 0.04 * (high - start) } else { 0.1 * high.max(0.1) };
            (if starts_at_zero { 0.0 } else { (start - padding).max(0.0) }, high + padding)
        };
        let title = if is_log { format!("{} (log scale)", self.title) } else { self.title.clone() };
        let low = self.min.map_or(low, clamp_magnitude);
        let high = self.max.map_or(high, clamp_magnitude);
        AxisScale {
            name: self.title.clone(),
            title,
            unit: self.unit,
            is_log,
            low,
            high,
            has_floor,
            is_integral,
        }
    }
}

/// Clamps `value` to ±1e100 and flushes magnitudes below 1e-100 to 0, so that the axis range and
/// ticks cannot overflow or underflow.
fn clamp_magnitude(value: f64) -> f64 {
    if value.abs() < 1e-100 { 0.0 } else { value.clamp(-1e100, 1e100) }
}

impl AxisScale {
    /// Maps `value` to a fraction of the axis length, clamped to `0.0..=1.0`.
    pub fn normalize(&self, value: f64) -> f64 {
        self.normalize_unclamped(value).clamp(0.0, 1.0)
    }

    /// Like `normalize`, but below 0 or above 1 if `value` is outside the axis limits.
    pub fn normalize_unclamped(&self, value: f64) -> f64 {
        let min_value = if self.has_floor { self.low } else { f64::MIN_POSITIVE };
        let transform =
            |value: f64| if self.is_log { libm::log(value.max(min_value)) } else { value };
        (transform(value) - transform(self.low)) / (transform(self.high) - transform(self.low))
    }

    pub fn is_out_of_range(&self, value: f64) -> bool {
        (self.normalize_unclamped(value) - self.normalize(value)).abs() > 1e-9
    }

    /// Returns the lower and upper limit, in data units.
    pub fn limits(&self) -> [f64; 2] {
        [self.low, self.high]
    }

    /// Formats a tick label. An axis that ends below 100,000 has no suffixes, so that "9,000" is not
    /// followed by "10k".
    fn format_tick(&self, value: f64) -> String {
        match self.unit {
            Unit::Plain | Unit::Count if value >= 1e4 && self.high < 1e5 => number(value),
            unit => unit.format_tick(value),
        }
    }

    /// Returns the densest round ticks whose labels do not overlap on an axis of `length` pixels,
    /// as normalized positions and labels. `measure_label` gives a label's size along the axis.
    pub fn compute_ticks(
        &self,
        length: f64,
        measure_label: impl Fn(&str) -> f64,
    ) -> Vec<(f64, String)> {
        let label_ticks = |values: Vec<f64>| {
            let is_visible = |value: &f64| {
                (self.low..=self.high).contains(value)
                    && (!self.is_integral || value.fract() == 0.0)
            };
            let ticks = values
                .into_iter()
                .filter(is_visible)
                .map(|value| (self.normalize(value), self.format_tick(value)));
            let floor_tick = self.has_floor.then(|| (0.0, "≈0".to_owned()));
            floor_tick
                .into_iter()
                .chain(ticks.filter(|tick| {
                    !self.has_floor || tick.0 * length > measure_label(&tick.1) + 4.0
                }))
                .collect::<Vec<_>>()
        };
        let has_min_spacing = |ticks: &Vec<(f64, String)>| {
            let regular_ticks = &ticks[usize::from(self.has_floor)..];
            regular_ticks.windows(2).all(|pair| {
                (pair[1].0 - pair[0].0) * length
                    >= (measure_label(&pair[0].1) + measure_label(&pair[1].1)) / 2.0 + 12.0
            })
        };
        let linear_candidates = (1..=9)
            .rev()
            .map(|max_count| RangedCoordf64::from(self.low..self.high).key_points(max_count));
        let candidates: Vec<Vec<f64>> = if self.is_log && self.high > 2.5 * self.low {
            let decades =
                libm::log10(self.low).floor() as i32..=libm::log10(self.high).ceil() as i32;
            let dense_mantissas: &[f64] = if self.high < 30.0 * self.low {
                &[1.0, 1.5, 2.0, 3.0, 5.0, 7.0]
            } else {
                &[1.0, 2.0, 5.0]
            };
            let tick_patterns: [(&[f64], i32); 8] = [
                (dense_mantissas, 1),
                (&[1.0, 2.0, 5.0], 1),
                (&[1.0, 3.0], 1),
                (&[1.0], 1),
                (&[1.0], 2),
                (&[1.0], 3),
                (&[1.0], 6),
                (&[1.0], 12),
            ];
            let generate_ticks = |(mantissas, decade_step): (&[f64], i32)| {
                let exponents = decades.clone().filter(|exponent| exponent % decade_step == 0);
                exponents
                    .flat_map(|exponent| {
                        mantissas.iter().map(move |mantissa| {
                            round_significant(mantissa * libm::exp10(exponent.into()))
                        })
                    })
                    .collect()
            };
            tick_patterns.into_iter().map(generate_ticks).collect()
        } else {
            linear_candidates.collect()
        };
        candidates
            .into_iter()
            .map(label_ticks)
            .find(|ticks| ticks.len() <= 11 && has_min_spacing(ticks))
            .unwrap_or_default()
    }
}

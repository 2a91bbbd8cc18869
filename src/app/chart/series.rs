//! The series and data points of line charts.

use super::annotation::Band;
use super::series_style::SeriesStyle;

/// A line or a set of scatter points.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// The legend label.
    pub label: String,
    /// The colour, marker and dash pattern.
    pub style: SeriesStyle,
    /// The data points, sorted by `x`.
    pub points: Vec<DataPoint>,
}

/// One data point of a series.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DataPoint {
    /// X coordinate, in data units.
    pub x: f64,
    /// Y coordinate, in data units.
    pub y: f64,
    /// The 5th and 95th percentile of trials.
    pub band: Option<Band>,
    /// The 95% confidence interval of the mean.
    pub interval: Option<Band>,
    /// The point label. A series with any non-empty `name` is drawn as a scatter plot, unless
    /// its style is `with_labelled_line`.
    pub name: String,
    /// Whether the point is off the trend, so that the line skips it.
    pub is_outlier: bool,
}

impl Series {
    /// Creates a series from `(x, y)` pairs, with no bands, intervals or point labels.
    pub fn new(
        label: impl Into<String>,
        style: SeriesStyle,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> Self {
        Self {
            label: label.into(),
            style,
            points: points
                .into_iter()
                .map(|(x, y)| DataPoint { x, y, ..DataPoint::default() })
                .collect(),
        }
    }

    /// Returns a copy without the outliers.
    pub(super) fn without_outliers(&self) -> Self {
        let mut series = self.clone();
        series.points.retain(|point| !point.is_outlier);
        series
    }

    pub(super) fn is_scatter(&self) -> bool {
        let has_labels = self.points.iter().any(|point| !point.name.is_empty());
        !self.style.has_line || has_labels && !self.style.connects_labelled_points
    }
}

//! Converts grouped rows to a line chart or a bar chart.

use foldhash::HashMap;

use super::Datum;
use super::outliers::find_outliers;
use crate::app::chart::{
    Axis, BarChart, BarPanel, ChartBar, ChartBody, DataPoint, LineChart, LinePanel, Series,
    SeriesStyle,
};
use crate::app::output::dimension::{Dimension, group_items};
use crate::lab::metrics::Measure;

pub(super) struct BodyBuilder<'a> {
    pub x: Dimension,
    pub series: &'a [Dimension],
    pub axis: Axis,
    /// Each panel's title and rows.
    pub panels: Vec<(String, Vec<&'a Datum>)>,
}

/// Returns the style of the scheme shared by `rows`, or `None` if they have no scheme.
fn find_scheme_style(rows: &[&Datum]) -> Option<SeriesStyle> {
    let scheme = rows[0].coordinates.cell(Dimension::Scheme).to_string();
    let has_single_vnode =
        rows.iter().all(|row| row.coordinates.cell(Dimension::Vnodes).as_number() == Some(1.0));
    (!scheme.is_empty())
        .then(|| SeriesStyle::from_scheme(&scheme, scheme == "ring" && has_single_vnode))
}

impl<'a> BodyBuilder<'a> {
    fn group_by_series(&self, rows: &[&'a Datum]) -> Vec<(String, Vec<&'a Datum>)> {
        group_items(rows.iter().copied(), |row| row.coordinates.format_label(self.series))
    }

    /// Returns the key that determines `row`'s style: its scheme and series label. The scheme is
    /// included even if it is the panel dimension.
    fn build_style_key(&self, row: &Datum) -> (String, String) {
        (
            row.coordinates.cell(Dimension::Scheme).to_string(),
            row.coordinates.format_label(self.series),
        )
    }

    /// Assigns each series its scheme's style, or a variant of it if the scheme has several series.
    fn assign_styles(&self) -> HashMap<(String, String), SeriesStyle> {
        let all_rows = self.panels.iter().flat_map(|(_, rows)| rows.iter().copied());
        let mut styles = HashMap::default();
        let mut previous_styles: Vec<Option<SeriesStyle>> = Vec::new();
        for (key, rows) in group_items(all_rows, |row| self.build_style_key(row)) {
            let scheme_style = find_scheme_style(&rows);
            let repeat_count = previous_styles
                .iter()
                .filter(|&&previous_style| previous_style == scheme_style)
                .count();
            styles.insert(
                key,
                scheme_style
                    .map_or(SeriesStyle::from_index(previous_styles.len()), |scheme_style| {
                        scheme_style.to_variant(repeat_count)
                    }),
            );
            previous_styles.push(scheme_style);
        }
        styles
    }

    pub fn build_line_chart(self, x: Axis, measure: Option<Measure>) -> ChartBody {
        let styles = self.assign_styles();
        let get_x = |row: &Datum| row.coordinates.cell(self.x).as_number().unwrap_or_default();
        let mut panels = Vec::new();
        for (title, rows) in &self.panels {
            let mut series = Vec::new();
            for (label, mut rows) in self.group_by_series(rows) {
                rows.sort_by(|a, b| get_x(a).total_cmp(&get_x(b)));
                rows.dedup_by_key(|row| get_x(row));
                let has_band = rows
                    .iter()
                    .any(|row| row.percentile_band.is_some_and(|band| band.low < band.high));
                let outliers = find_outliers(measure.filter(|_| self.x == Dimension::Nodes), &rows);
                let to_point = |(row, is_outlier): (&&Datum, bool)| DataPoint {
                    is_outlier,
                    x: get_x(row),
                    y: row.value,
                    band: row.percentile_band.filter(|_| has_band),
                    interval: row.interval,
                    ..DataPoint::default()
                };
                series.push(Series {
                    style: styles[&self.build_style_key(rows[0])],
                    label,
                    points: rows.iter().zip(outliers).map(to_point).collect(),
                });

                let references = rows
                    .iter()
                    .flat_map(|row| row.references.iter().map(|reference| (get_x(row), reference)));
                for (label, reference_points) in
                    group_items(references, |(_, reference)| reference.label)
                {
                    // Skip a reference undefined for some of `rows`: a partial line misleads.
                    let style = reference_points[0].1.style;
                    let is_complete = rows.len() > 1 && reference_points.len() == rows.len();
                    if is_complete || style == SeriesStyle::PUBLISHED {
                        let points =
                            reference_points.iter().map(|(x, reference)| (*x, reference.value));
                        series.push(Series::new(label, style, points));
                    }
                }
            }
            panels.push(LinePanel { title: title.clone(), series });
        }
        ChartBody::Lines(LineChart { x, y: self.axis, panels })
    }

    pub fn build_bar_chart(self, is_sorted: bool) -> ChartBody {
        // Bars are identified by `label`, so `to_variant` is not applied to their styles.
        let to_bar = |(label, rows): (String, Vec<&Datum>)| ChartBar {
            label,
            style: find_scheme_style(&rows).unwrap_or(SeriesStyle::from_index(0)),
            value: rows[0].value,
            band: rows[0].percentile_band.filter(|band| band.low < band.high),
            interval: rows[0].interval,
            references: rows[0].references.clone(),
        };
        let mut panels = Vec::new();
        for (title, rows) in &self.panels {
            let mut bars: Vec<_> = self.group_by_series(rows).into_iter().map(to_bar).collect();
            if is_sorted {
                bars.sort_by(|a, b| a.value.total_cmp(&b.value));
            }
            panels.push(BarPanel { title: title.clone(), bars });
        }
        ChartBody::Bars(BarChart { axis: self.axis, panels })
    }
}

//! Line and scatter charts, in panels with shared axes.

use super::axis::{Axis, AxisRole, AxisScale};
use super::legend::{self, BAND_LABEL, INTERVAL_LABEL, LegendSymbol};
use super::panel::{MIN_ERROR_BAR_LENGTH, Panel};
use super::scene::{Font, MARGIN, Rect, Scene, TextAnchor};
use super::series::Series;
use super::series_style::SeriesStyle;
use crate::util::format::format_list_with_and;
use crate::util::grouping::collect_unique;

/// The maximum series count of a single-panel chart before `arrange_panels` splits it by series.
const MAX_SERIES: usize = 10;
/// The maximum data series count per panel for which percentile bands are drawn.
const MAX_BANDS: usize = 4;
const MAX_PANELS: usize = 36;
const COLUMN_GAP: f64 = 14.0;

/// A chart of values against a numeric axis.
#[derive(Clone, Debug)]
pub struct LineChart {
    /// The horizontal axis.
    pub x: Axis,
    /// The vertical axis.
    pub y: Axis,
    /// The panels, in row-major order.
    pub panels: Vec<LinePanel>,
}

/// One panel of a line chart.
#[derive(Clone, Debug, Default)]
pub struct LinePanel {
    /// The heading; empty if the chart has a single panel.
    pub title: String,
    /// The data series, each followed by its reference lines.
    pub series: Vec<Series>,
}

impl LinePanel {
    fn data_series(&self) -> impl Iterator<Item = &Series> {
        self.series.iter().filter(|series| !series.style.is_reference())
    }

    /// Returns one titled panel per data series, including that series' reference lines.
    fn split_by_series(&self) -> Vec<Self> {
        let mut panels: Vec<Self> = Vec::new();
        for series in &self.series {
            match panels.last_mut() {
                Some(panel) if series.style.is_reference() => panel.series.push(series.clone()),
                _ => panels.push(Self {
                    title: series.label.clone(),
                    series: vec![Series { label: String::new(), ..series.clone() }],
                }),
            }
        }
        panels
    }

    fn deduplicate_series(&self) -> Self {
        let mut unique_series = Vec::new();
        for series in &self.series {
            if !unique_series.contains(series) {
                unique_series.push(series.clone());
            }
        }
        Self { title: self.title.clone(), series: unique_series }
    }
}

fn build_legend_entries(panels: &[LinePanel], shows_bands: bool) -> Vec<(LegendSymbol, &str)> {
    let mut all_series: Vec<_> = panels.iter().flat_map(|panel| &panel.series).collect();
    all_series.sort_by_key(|series| series.style.is_reference());
    let mut entries = Vec::new();
    for series in &all_series {
        let new_symbol =
            if series.is_scatter() { LegendSymbol::Marker } else { LegendSymbol::Line };
        entries.push((new_symbol(series.style), &*series.label));
    }
    let iter_points = || all_series.iter().flat_map(|series| &series.points);
    if shows_bands && iter_points().any(|point| point.band.is_some()) {
        entries.push((LegendSymbol::Band, BAND_LABEL));
    }
    entries
}

/// Returns the length of the longest error bar as a fraction of the `y` axis, or `None` if no point
/// has a confidence interval.
fn find_max_interval_length(panels: &[LinePanel], y: &AxisScale) -> Option<f64> {
    let points = panels.iter().flat_map(|panel| &panel.series).flat_map(|series| &series.points);
    let intervals = points.filter_map(|point| point.interval);
    intervals
        .map(|interval| y.normalize_unclamped(interval.high) - y.normalize_unclamped(interval.low))
        .reduce(f64::max)
}

impl LineChart {
    /// Returns the panels to draw, and the background series to draw in every panel.
    fn arrange_panels(&self) -> (Vec<LinePanel>, Vec<&Series>) {
        if let [panel] = &self.panels[..]
            && (MAX_SERIES + 1..=MAX_PANELS).contains(&panel.data_series().count())
        {
            return (panel.split_by_series(), panel.data_series().collect());
        }
        (
            self.panels.iter().take(MAX_PANELS).map(LinePanel::deduplicate_series).collect(),
            Vec::new(),
        )
    }

    fn fit_axes(&self, panels: &[LinePanel], shows_bands: bool) -> [AxisScale; 2] {
        let mut x_values = Vec::new();
        let mut y_values = Vec::new();
        for point in panels.iter().flat_map(|panel| &panel.series).flat_map(|series| &series.points)
        {
            x_values.push(point.x);
            y_values.push(point.y);
            if let Some(band) = point.band.filter(|_| shows_bands) {
                y_values.extend([band.low, band.high]);
            }
            // `interval.low` is clamped to `point.y / 3`, since 0 would compress a log scale.
            if let Some(interval) = point.interval {
                y_values.extend([interval.low.max(point.y / 3.0), interval.high]);
            }
        }
        y_values.extend(self.y.target.as_ref().map(|target| target.value));
        [
            self.x.fit(x_values.iter().copied(), AxisRole::X),
            self.y.fit(y_values.iter().copied(), AxisRole::Y),
        ]
    }

    pub(super) fn draw(&self, scene: &mut Scene, extra_height: f64) {
        let (mut panels, background_series) = self.arrange_panels();
        let shows_bands = panels.iter().all(|panel| panel.data_series().count() <= MAX_BANDS);
        let [x, y] = self.fit_axes(&panels, shows_bands);
        let mut notes = Vec::new();
        if self.panels.len() > MAX_PANELS {
            notes.push(format!(
                "The first {MAX_PANELS} of {} panels; choose others with a [[chart]] table.",
                self.panels.len()
            ));
        }
        let is_clipped =
            |series: &Series| series.points.iter().any(|point| y.is_out_of_range(point.y));
        if panels.iter().flat_map(LinePanel::data_series).any(is_clipped) {
            notes.push("Some values lie beyond the limits of the axis.".into());
        }
        let all_series = panels.iter().flat_map(|panel| &panel.series);
        if all_series.flat_map(|series| &series.points).any(|point| point.is_outlier) {
            notes.push("Each unconnected marker is a one-off jump, so do not interpolate.".into());
        }
        if let Some(target) = &self.y.target {
            let endpoints = x.limits().map(|x_limit| (x_limit, target.value));
            let line = Series::new(&target.label, SeriesStyle::TARGET, endpoints);
            panels.iter_mut().for_each(|panel| panel.series.push(line.clone()));
        }
        let uses_small_panels = panels.len() % 3 == 0 || panels.len() > 6;
        let min_width = if uses_small_panels { 235.0 } else { 300.0 };
        let column_count =
            ((scene.inner_width() / min_width) as usize).clamp(1, panels.len().max(1));
        let row_count = panels.len().div_ceil(column_count).max(1);
        let default_height = match panels.len() {
            1 => 320.0,
            _ if row_count == 1 => 270.0,
            _ if uses_small_panels => 130.0,
            _ => 200.0,
        };
        let height = (default_height + extra_height / row_count as f64).max(90.0);

        let mut entries = build_legend_entries(&panels, shows_bands);
        match find_max_interval_length(&panels, &y) {
            Some(length) if length * height > MIN_ERROR_BAR_LENGTH => {
                entries.push((LegendSymbol::VerticalErrorBar, INTERVAL_LABEL))
            }
            Some(_) => notes.push(format!("Each {INTERVAL_LABEL} is smaller than its marker.")),
            None => {}
        }
        if !background_series.is_empty() {
            entries.insert(0, (LegendSymbol::BackgroundLine, "other panels"));
        }
        scene.bottom =
            legend::draw_legend(scene, &entries, (MARGIN, scene.bottom), scene.inner_width())
                + 10.0;
        scene.add_paragraph(&y.title, Font::LABEL);

        let y_ticks = y.compute_ticks(height, |_| Font::TICK.size + 6.0);
        let left = MARGIN
            + y_ticks.iter().map(|tick| Font::TICK.measure_width(&tick.1)).fold(0.0, f64::max)
            + 7.0;
        let width = (scene.width - MARGIN - left - COLUMN_GAP * (column_count - 1) as f64)
            / column_count as f64;
        let get_column_left = |column: usize| left + column as f64 * (width + COLUMN_GAP);
        for row in panels.chunks(column_count) {
            let row_top = scene.bottom + 4.0;
            let mut top = row_top;
            for (column, panel) in row.iter().enumerate() {
                let top_left = (get_column_left(column), row_top);
                let title_bottom = scene.add_text_block(
                    &panel.title,
                    top_left,
                    width,
                    TextAnchor::Start,
                    Font::PANEL,
                );
                top = top.max(title_bottom + 6.0);
            }
            for (fraction, label) in &y_ticks {
                scene.add_text(
                    label,
                    (left - 7.0, top + (1.0 - fraction) * height),
                    TextAnchor::End,
                    Font::TICK,
                );
            }
            for (column, LinePanel { title, series }) in row.iter().enumerate() {
                let bounds = Rect::new(
                    get_column_left(column),
                    top,
                    get_column_left(column) + width,
                    top + height,
                );
                let panel = Panel { bounds, x: &x, y: &y, title, shows_bands };
                panel.draw_grid(scene, &y_ticks);
                background_series
                    .iter()
                    .for_each(|series| panel.draw_background_line(scene, series));
                panel.draw_series(scene, series);
                for labels in panel.find_coincident_lines(series) {
                    let panel_suffix =
                        if title.is_empty() { String::new() } else { format!(" ({title})") };
                    notes.push(format!(
                        "At this scale, {} coincide{panel_suffix}.",
                        format_label_list(&labels)
                    ));
                }
            }
            scene.bottom = top + height + 26.0;
        }
        scene.bottom = scene.add_text_block(
            &x.title,
            (left, scene.bottom),
            scene.width - MARGIN - left,
            TextAnchor::Middle,
            Font::LABEL,
        );
        if !notes.is_empty() {
            scene.bottom += 6.0;
        }
        for note in collect_unique(&notes).iter().take(8) {
            scene.add_paragraph(note, Font::NOTE);
        }
    }
}

/// Joins `labels`, parenthesizing the part after a comma: "jump and ring (160 vnodes)".
fn format_label_list(labels: &[&str]) -> String {
    let parenthesize_details = |label: &&str| match label.split_once(", ") {
        Some((name, details)) => format!("{name} ({details})"),
        None => label.to_string(),
    };
    format_list_with_and(labels.iter().map(parenthesize_details), MAX_SERIES)
}

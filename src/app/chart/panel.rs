//! Draws one panel of a line chart: the grid, and series that stay visible where they overlap.

use super::annotation::format_value_tooltip;
use super::axis::AxisScale;
use super::colours::{AXIS_LINE, BACKGROUND, FOREGROUND, GRID, blend_colours};
use super::scene::{Font, PixelPoint, Rect, Scene, TextAnchor};
use super::series::{DataPoint, Series};
use super::{clip, legend};

/// The minimum distance between markers on a line, in pixels.
const MARKER_SPACING: f64 = 16.0;
/// The maximum point count of a scatter series drawn with full-size markers.
const MAX_LARGE_POINTS: usize = 30;
const MAX_TOOLTIPS: usize = 100;
const MAX_REFERENCES_ON_TOP: usize = 4;
/// The y distance in pixels below which two lines are treated as overlapping.
const OVERLAP_TOLERANCE: f64 = 3.0;
/// The length in pixels that an error bar must exceed; a shorter one would obscure its marker.
pub(super) const MIN_ERROR_BAR_LENGTH: f64 = 7.0;
/// The length of each colour's dash where lines overlap, in pixels.
const OVERLAP_DASH_LENGTH: f64 = 7.0;

/// The plot area and axes of one panel.
pub(super) struct Panel<'a> {
    pub bounds: Rect,
    pub x: &'a AxisScale,
    pub y: &'a AxisScale,
    pub title: &'a str,
    /// Whether confidence bands are drawn. Tooltips include the intervals regardless.
    pub shows_bands: bool,
}

/// The `index` of a series among the `count` series that overlap at a point or segment.
#[derive(Clone, Copy, PartialEq)]
struct OverlapRank {
    index: usize,
    count: usize,
}

impl OverlapRank {
    fn new(series_count: usize, series_index: usize, overlaps: impl Fn(usize) -> bool) -> Self {
        let index = (0..series_index).filter(|&other_index| overlaps(other_index)).count();
        let later_count =
            (series_index + 1..series_count).filter(|&other_index| overlaps(other_index)).count();
        Self { index, count: index + 1 + later_count }
    }
}

/// Returns whether `line` has a point at `x` that is within `tolerance` of `y`.
fn has_point_near(line: &[PixelPoint], (x, y): PixelPoint, tolerance: f64) -> bool {
    let search_result = line.binary_search_by(|pixel| pixel.0.total_cmp(&x));
    search_result.is_ok_and(|index| (line[index].1 - y).abs() < tolerance)
}

impl Panel<'_> {
    fn project_point(&self, x: f64, y: f64) -> PixelPoint {
        let Rect { left, top, right, bottom } = self.bounds;
        (
            left + self.x.normalize(x) * (right - left),
            bottom - self.y.normalize_unclamped(y) * (bottom - top),
        )
    }

    fn project_series(&self, series: &Series) -> Vec<PixelPoint> {
        series.points.iter().map(|point| self.project_point(point.x, point.y)).collect()
    }

    fn is_visible(&self, (_, y): PixelPoint) -> bool {
        (self.bounds.top - 0.01..=self.bounds.bottom + 0.01).contains(&y)
    }

    pub fn draw_grid(&self, scene: &mut Scene, y_ticks: &[(f64, String)]) {
        let Rect { left, top, right, bottom } = self.bounds;
        for (fraction, _) in y_ticks {
            let y = bottom - fraction * (bottom - top);
            scene.add_line(vec![(left, y), (right, y)], GRID, 1.0, None);
        }
        for (fraction, label) in
            self.x.compute_ticks(right - left, |label| Font::TICK.measure_width(label) + 8.0)
        {
            let (x, half_width) =
                (left + fraction * (right - left), Font::TICK.measure_width(&label) / 2.0);
            scene.add_line(vec![(x, top), (x, bottom + 4.0)], GRID, 1.0, None);
            // Labels are clamped to `left - 4..=right + 4`, to avoid overlapping adjacent panels.
            scene.add_text(
                &label,
                (x.min(right + 4.0 - half_width).max(left - 4.0 + half_width), bottom + 14.0),
                TextAnchor::Middle,
                Font::TICK,
            );
        }
        scene.add_line(vec![(left, bottom), (right, bottom)], AXIS_LINE, 1.0, None);
    }

    /// Draws `series` as a 1-pixel grey line, for comparison with the panel's data series.
    pub fn draw_background_line(&self, scene: &mut Scene, series: &Series) {
        for polyline in
            clip::clip_polyline(&self.project_series(&series.without_outliers()), self.bounds)
        {
            scene.add_line(polyline, blend_colours(AXIS_LINE, BACKGROUND, 0.45), 1.0, None);
        }
    }

    pub fn draw_series(&self, scene: &mut Scene, all_series: &[Series]) {
        let (references, data_series): (Vec<_>, Vec<_>) =
            all_series.iter().partition(|series| series.style.is_reference());
        let draw_references = |scene: &mut Scene| {
            for series in references.iter().filter(|series| !series.is_scatter()) {
                for polyline in clip::clip_polyline(&self.project_series(series), self.bounds) {
                    scene.add_line(
                        polyline,
                        series.style.colour,
                        series.style.stroke_width(),
                        series.style.dash,
                    );
                }
            }
        };
        let (scatter_series, lines): (Vec<&Series>, Vec<&Series>) =
            data_series.iter().partition(|series| series.is_scatter());
        let trends: Vec<_> = lines.iter().map(|series| series.without_outliers()).collect();
        let pixels: Vec<_> = trends.iter().map(|series| self.project_series(series)).collect();
        if self.shows_bands {
            trends.iter().for_each(|series| self.draw_band(scene, series));
        }
        // If either count exceeds `MAX_REFERENCES_ON_TOP`, `references` would obscure the colours
        // of `lines`, and are drawn first.
        let are_references_behind = references.len().max(lines.len()) > MAX_REFERENCES_ON_TOP;
        if are_references_behind {
            draw_references(scene);
        }
        for (series_index, series) in trends.iter().enumerate() {
            self.draw_line(scene, series, series_index, &pixels);
        }
        if !are_references_behind {
            draw_references(scene);
        }
        for (series_index, series) in trends.iter().enumerate() {
            self.draw_markers(scene, series, series_index, &pixels);
        }
        for series in &lines {
            for point in series.points.iter().filter(|point| point.is_outlier) {
                self.draw_point(scene, series, point, 4.2);
            }
        }
        let reference_markers = references.iter().filter(|series| series.is_scatter());
        for series in scatter_series.iter().chain(reference_markers) {
            let radius = if series.points.len() > MAX_LARGE_POINTS { 2.2 } else { 4.2 };
            series.points.iter().for_each(|point| self.draw_point(scene, series, point, radius));
        }
        let points = data_series.iter().flat_map(|series| &series.points);
        self.draw_point_labels(scene, points.collect(), &pixels);
    }

    fn draw_point(&self, scene: &mut Scene, series: &Series, point: &DataPoint, radius: f64) {
        let pixel = self.project_point(point.x, point.y);
        if self.is_visible(pixel) {
            series.style.draw_marker(scene, pixel, radius);
            self.add_tooltip(scene, series, point, pixel);
        }
    }

    /// Returns the labels of each group of lines within `OVERLAP_TOLERANCE` at every point.
    pub fn find_coincident_lines<'a>(&self, all_series: &'a [Series]) -> Vec<Vec<&'a str>> {
        let mut groups: Vec<(Vec<PixelPoint>, Vec<&str>)> = Vec::new();
        for series in
            all_series.iter().filter(|series| !series.style.is_reference() && !series.is_scatter())
        {
            let pixels = self.project_series(series);
            let is_coincident = |other_pixels: &[PixelPoint]| {
                other_pixels.len() == pixels.len()
                    && pixels
                        .iter()
                        .all(|&pixel| has_point_near(other_pixels, pixel, OVERLAP_TOLERANCE))
            };
            match groups.iter_mut().find(|(group_pixels, _)| is_coincident(group_pixels)) {
                Some((_, labels)) => labels.push(&series.label),
                None => groups.push((pixels, vec![&series.label])),
            }
        }
        groups.into_iter().map(|(_, labels)| labels).filter(|labels| labels.len() > 1).collect()
    }

    fn draw_band(&self, scene: &mut Scene, series: &Series) {
        let mut lower_edge = Vec::new();
        let mut upper_edge = Vec::new();
        for point in &series.points {
            if let Some(band) = point.band {
                lower_edge.push(self.project_point(point.x, band.low));
                upper_edge.push(self.project_point(point.x, band.high));
            }
        }
        if lower_edge.len() > 1 {
            upper_edge.reverse();
            let outline = [
                clip::clip_band_edge(&lower_edge, self.bounds),
                clip::clip_band_edge(&upper_edge, self.bounds),
            ]
            .concat();
            scene.add_polygon(outline, series.style.colour, 0.16);
        }
    }

    /// Draws `polylines[series_index]`. On overlapping segments, the dash length decreases with
    /// `OverlapRank::index`, so that the colours alternate.
    fn draw_line(
        &self,
        scene: &mut Scene,
        series: &Series,
        series_index: usize,
        polylines: &[Vec<PixelPoint>],
    ) {
        let pixels = &polylines[series_index];
        let rank_segment = |endpoints: &[PixelPoint]| {
            OverlapRank::new(polylines.len(), series_index, |other_index| {
                endpoints.iter().all(|&endpoint| {
                    has_point_near(&polylines[other_index], endpoint, OVERLAP_TOLERANCE)
                })
            })
        };
        let ranks: Vec<_> = pixels.windows(2).map(rank_segment).collect();
        let mut start_index = 0;
        for run in ranks.chunk_by(|a, b| a == b) {
            let OverlapRank { index, count } = run[0];
            let dash = (index > 0).then(|| {
                (OVERLAP_DASH_LENGTH * (count - index) as f64, OVERLAP_DASH_LENGTH * index as f64)
            });
            for polyline in
                clip::clip_polyline(&pixels[start_index..=start_index + run.len()], self.bounds)
            {
                scene.add_line(
                    polyline,
                    series.style.colour,
                    if count > 1 { 3.6 } else { 2.5 },
                    dash,
                );
            }
            start_index += run.len();
        }
    }

    /// Draws markers, error bars and tooltips. Overlapping series alternate their markers.
    fn draw_markers(
        &self,
        scene: &mut Scene,
        series: &Series,
        series_index: usize,
        polylines: &[Vec<PixelPoint>],
    ) {
        let point_count = series.points.len();
        let max_marker_count =
            ((self.bounds.right - self.bounds.left) / MARKER_SPACING).max(1.0) as usize;
        let marker_step = point_count.div_ceil(max_marker_count).max(1);
        // A single line with over `MAX_TOOLTIPS` points has no markers, since subsampled markers
        // would be mistaken for events.
        let has_markers = polylines.len() > 1 || point_count <= MAX_TOOLTIPS;
        for (point_index, (point, &pixel)) in
            series.points.iter().zip(&polylines[series_index]).enumerate()
        {
            if !self.is_visible(pixel) {
                continue;
            }
            if point_index % point_count.div_ceil(MAX_TOOLTIPS) == 0 {
                self.add_tooltip(scene, series, point, pixel);
            }
            if point_index % marker_step != 0 {
                continue;
            }
            let rank = OverlapRank::new(polylines.len(), series_index, |other_index| {
                has_point_near(&polylines[other_index], pixel, OVERLAP_TOLERANCE)
            });
            if has_markers && point_index / marker_step % rank.count == rank.index {
                series.style.draw_marker(scene, pixel, 3.8);
            }
            let x = pixel.0;
            if let Some(interval) = point.interval {
                // If `!shows_bands` (over `MAX_BANDS` series), error bars use the series colour.
                let colour = if self.shows_bands { FOREGROUND } else { series.style.colour };
                let endpoints = [interval.high, interval.low]
                    .map(|endpoint| (x, self.project_point(point.x, endpoint).1));
                let [(_, top), (_, bottom)] = endpoints;
                if !endpoints.into_iter().all(|endpoint| self.is_visible(endpoint)) {
                    // A clipped error bar has no caps.
                    for polyline in clip::clip_polyline(&endpoints, self.bounds) {
                        scene.add_line(polyline, colour, 0.9, None);
                    }
                } else if bottom - top > MIN_ERROR_BAR_LENGTH {
                    legend::draw_vertical_error_bar(scene, x, top, bottom, colour);
                }
            }
        }
    }

    fn add_tooltip(
        &self,
        scene: &mut Scene,
        series: &Series,
        point: &DataPoint,
        (x, y): PixelPoint,
    ) {
        let x_description = format!("{}: {}", self.x.name, self.x.unit.format_value(point.x));
        let names = [self.title, &series.label, &point.name];
        let tooltip =
            format_value_tooltip(&names, self.y.unit, point.y, point.interval, point.band);
        scene.add_tooltip(
            Rect::new(x - 8.0, y - 8.0, x + 8.0, y + 8.0),
            format!("{tooltip}\n{x_description}"),
        );
    }

    /// Labels each of `points` that has a name, at the nearest position that is clear of all markers,
    /// lines and labels. A label that is offset diagonally gets a leader line.
    fn draw_point_labels(
        &self,
        scene: &mut Scene,
        mut points: Vec<&DataPoint>,
        lines: &[Vec<PixelPoint>],
    ) {
        /// The number of points of each segment of `lines` that labels avoid.
        const SAMPLES_PER_SEGMENT: u32 = 40;
        if points.iter().all(|point| point.name.is_empty()) {
            return;
        }
        points.sort_by(|a, b| b.y.total_cmp(&a.y));
        let get_marker_bounds = |(x, y): PixelPoint| Rect::new(x - 5.0, y - 5.0, x + 5.0, y + 5.0);
        let mut occupied_bounds: Vec<_> = points
            .iter()
            .map(|point| get_marker_bounds(self.project_point(point.x, point.y)))
            .collect();
        for &[start, end] in lines.iter().flat_map(|line| line.array_windows()) {
            occupied_bounds.extend((0..SAMPLES_PER_SEGMENT).map(|index| {
                let fraction = f64::from(index) / f64::from(SAMPLES_PER_SEGMENT);
                let (x, y) = (
                    start.0 + fraction * (end.0 - start.0),
                    start.1 + fraction * (end.1 - start.1),
                );
                Rect::new(x - 1.0, y - 1.0, x + 1.0, y + 1.0)
            }));
        }
        for point in points.into_iter().filter(|point| !point.name.is_empty()) {
            let (x, y) = self.project_point(point.x, point.y);
            let y_offsets = (0..80_i32)
                .map(|step| f64::from((step + 1) / 2 * if step % 2 == 0 { -4 } else { 4 }));
            let origins = y_offsets.flat_map(|y_offset| {
                let x_offset = 9.0 + y_offset.abs().min(24.0);
                [
                    ((x + x_offset, y + y_offset), TextAnchor::Start),
                    ((x - x_offset, y + y_offset), TextAnchor::End),
                ]
            });
            // Beside a point on a line, a label could be read as that of the next point.
            let centred_origins =
                [(x, y + 16.0), (x, y - 16.0)].map(|origin| (origin, TextAnchor::Middle));
            let origins = centred_origins.into_iter().filter(|_| !lines.is_empty()).chain(origins);
            let mut candidates = origins.map(|(origin, anchor)| {
                (origin, anchor, Rect::from_text(&point.name, origin, anchor, Font::LABEL))
            });
            let add_padding = |bounds: Rect| {
                Rect::new(
                    bounds.left - 2.0,
                    bounds.top - 1.0,
                    bounds.right + 2.0,
                    bounds.bottom + 1.0,
                )
            };
            let free_candidate = candidates.find(|&(.., bounds)| {
                self.bounds.contains(bounds)
                    && occupied_bounds
                        .iter()
                        .all(|other_bounds| !other_bounds.overlaps(add_padding(bounds)))
            });
            let Some((origin, anchor, bounds)) = free_candidate else { continue };
            if origin.0 != x && origin.1 != y {
                let direction = (origin.0 - x).signum();
                scene.add_line(
                    vec![(x + 5.0 * direction, y), (origin.0 - 2.0 * direction, origin.1)],
                    AXIS_LINE,
                    0.8,
                    None,
                );
            }
            scene.add_text(&point.name, origin, anchor, Font::LABEL);
            occupied_bounds.push(bounds);
        }
    }
}

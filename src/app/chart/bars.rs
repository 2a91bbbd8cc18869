//! Horizontal bar charts, which leave space for long labels. Bars start at zero, so on a
//! logarithmic axis they are drawn as markers.

use super::annotation::{Band, ReferenceValue, format_value, format_value_tooltip};
use super::axis::{Axis, AxisRole, Scale};
use super::colours::{AXIS_LINE, BACKGROUND, GRID, blend_colours};
use super::legend::{self, BAND_LABEL, INTERVAL_LABEL, LegendSymbol};
use super::scene::{Font, MARGIN, Rect, Scene, TextAnchor};
use super::series_style::SeriesStyle;
use crate::app::unit::Unit;

const MAX_BARS: usize = 120;

/// A bar chart with one value per category.
#[derive(Clone, Debug)]
pub struct BarChart {
    /// The value axis.
    pub axis: Axis,
    /// The panels, stacked vertically.
    pub panels: Vec<BarPanel>,
}

/// One panel of a bar chart.
#[derive(Clone, Debug, Default)]
pub struct BarPanel {
    /// The heading; empty if the chart has a single panel.
    pub title: String,
    /// The bars, from top to bottom.
    pub bars: Vec<ChartBar>,
}

/// One bar of a bar chart.
#[derive(Clone, Debug)]
pub struct ChartBar {
    /// The category label.
    pub label: String,
    /// The colour and marker.
    pub style: SeriesStyle,
    /// The length, in data units.
    pub value: f64,
    /// The 5th and 95th percentile of trials.
    pub band: Option<Band>,
    /// The 95% confidence interval of the mean.
    pub interval: Option<Band>,
    /// Reference values, drawn as ticks across the bar.
    pub references: Vec<ReferenceValue>,
}

impl ChartBar {
    fn format_value(&self, unit: Unit) -> String {
        format_value(unit, self.value, self.interval)
    }

    fn format_tooltip(&self, panel_title: &str, unit: Unit) -> String {
        let mut tooltip = format_value_tooltip(
            &[panel_title, &self.label],
            unit,
            self.value,
            self.interval,
            self.band,
        );
        for reference in &self.references {
            tooltip += &format!("\n{}: {}", reference.label, unit.format_value(reference.value));
        }
        tooltip
    }
}

impl BarChart {
    pub(super) fn draw(&self, scene: &mut Scene, extra_height: f64) {
        let bar_count = self.panels.iter().map(|panel| panel.bars.len()).sum::<usize>();
        if bar_count > MAX_BARS {
            scene.add_paragraph(
                &format!(
                    "The first {MAX_BARS} of {bar_count} bars; choose others with a [[chart]] table."
                ),
                Font::NOTE,
            );
        }
        let bars = self.panels.iter().flat_map(|panel| &panel.bars).take(MAX_BARS);
        let values = bars.clone().flat_map(|bar| {
            [bar.value]
                .into_iter()
                .chain(bar.band.into_iter().chain(bar.interval).map(|band| band.high))
        });
        // `scale` is selected from `values` only, excluding reference values and `target`.
        let scale = Some(if self.axis.fit(values.clone(), AxisRole::Bars).is_log {
            Scale::Log
        } else {
            Scale::Linear
        });
        let references = bars.clone().flat_map(|bar| &bar.references);
        let band_lows = bars.clone().filter_map(|bar| Some(bar.band?.low));
        let target = self.axis.target.as_ref();
        let reference_values = references.clone().map(|reference| reference.value);
        let all_values = values
            .chain(band_lows)
            .chain(reference_values)
            .chain(target.map(|target| target.value));
        let axis_scale = Axis { scale, ..self.axis.clone() }.fit(all_values, AxisRole::Bars);

        let mut entries: Vec<_> = references
            .map(|reference| (LegendSymbol::Tick(reference.style), reference.label))
            .collect();
        entries
            .extend(target.map(|target| (LegendSymbol::Tick(SeriesStyle::TARGET), &*target.label)));
        entries.extend(
            bars.clone().any(|bar| bar.band.is_some()).then_some((LegendSymbol::Band, BAND_LABEL)),
        );
        entries.extend(
            bars.clone()
                .any(|bar| bar.interval.is_some())
                .then_some((LegendSymbol::HorizontalErrorBar, INTERVAL_LABEL)),
        );
        scene.bottom =
            legend::draw_legend(scene, &entries, (MARGIN, scene.bottom), scene.inner_width()) + 6.0;

        let measure_max_width = |get_text: &dyn Fn(&ChartBar) -> String| {
            bars.clone()
                .map(|bar| Font::LABEL.measure_width(&Font::LABEL.truncate(&get_text(bar), 500.0)))
                .fold(0.0, f64::max)
        };
        let label_width =
            measure_max_width(&|bar| bar.label.clone()).min(0.45 * scene.inner_width());
        let (left, right) = (
            MARGIN + label_width + 10.0,
            scene.width
                - MARGIN
                - measure_max_width(&|bar| bar.format_value(axis_scale.unit))
                - 12.0,
        );
        let to_x = |value: f64| left + axis_scale.normalize(value) * (right - left);
        let ticks =
            axis_scale.compute_ticks(right - left, |label| Font::TICK.measure_width(label) + 6.0);
        let row_height = (if bar_count <= 12 { 28.0 } else { 20.0 }
            + extra_height / bar_count.clamp(1, MAX_BARS) as f64)
            .max(15.0);
        let mut remaining_count = MAX_BARS;
        for panel in &self.panels {
            let visible_bars = &panel.bars[..panel.bars.len().min(remaining_count)];
            remaining_count -= visible_bars.len();
            if visible_bars.is_empty() {
                continue;
            }
            scene.bottom += 4.0;
            scene.add_paragraph(&panel.title, Font::PANEL);
            let (top, bottom) =
                (scene.bottom + 2.0, scene.bottom + 2.0 + row_height * visible_bars.len() as f64);
            for (fraction, _) in &ticks {
                scene.add_line(
                    vec![
                        (left + fraction * (right - left), top),
                        (left + fraction * (right - left), bottom),
                    ],
                    GRID,
                    1.0,
                    None,
                );
            }
            for (index, bar) in visible_bars.iter().enumerate() {
                let (y, half_height) =
                    (top + row_height * (index as f64 + 0.5), (row_height * 0.34).min(12.0));
                scene.add_text(
                    &Font::LABEL.truncate(&bar.label, label_width),
                    (left - 10.0, y),
                    TextAnchor::End,
                    Font::LABEL,
                );
                scene.add_text(
                    &bar.format_value(axis_scale.unit),
                    (scene.width - MARGIN, y),
                    TextAnchor::End,
                    Font::LABEL,
                );
                let row = Rect::new(
                    MARGIN,
                    y - row_height / 2.0,
                    scene.width - MARGIN,
                    y + row_height / 2.0,
                );
                scene.add_tooltip(row, bar.format_tooltip(&panel.title, axis_scale.unit));
                if let Some(band) = bar.band {
                    // `band` is drawn behind the bar, and extends 2.5 pixels above and below it.
                    scene.add_rect(
                        Rect::new(
                            to_x(band.low),
                            y - half_height - 2.5,
                            to_x(band.high),
                            y + half_height + 2.5,
                        ),
                        blend_colours(AXIS_LINE, BACKGROUND, 0.55),
                    );
                }
                if axis_scale.is_log {
                    scene.add_line(vec![(left, y), (right, y)], GRID, 1.0, None);
                    if !axis_scale.is_out_of_range(bar.value) {
                        bar.style.draw_marker(scene, (to_x(bar.value), y), 5.0);
                    }
                } else {
                    scene.add_rect(
                        Rect::new(left, y - half_height, to_x(bar.value), y + half_height),
                        bar.style.colour,
                    );
                }
                if axis_scale.is_out_of_range(bar.value) {
                    // An axis break indicates that `bar.value` exceeds the axis limit.
                    let gap = vec![
                        (right - 13.0, y + half_height + 3.0),
                        (right - 7.0, y - half_height - 3.0),
                    ];
                    scene.add_line(gap, BACKGROUND, 4.0, None);
                } else if let Some(band) = bar.interval {
                    legend::draw_horizontal_error_bar(scene, to_x(band.low), to_x(band.high), y);
                }
                for ReferenceValue { style, value, .. } in &bar.references {
                    if axis_scale.is_out_of_range(*value) {
                        continue;
                    }
                    if !axis_scale.is_log && *value < bar.value {
                        // A `BACKGROUND` outline gives the tick contrast against the bar colour.
                        scene.add_rect(
                            Rect::new(
                                to_x(*value) - 1.5,
                                y - half_height,
                                to_x(*value) + 1.5,
                                y + half_height,
                            ),
                            BACKGROUND,
                        );
                    }
                    scene.add_line(
                        vec![
                            (to_x(*value), y - row_height / 2.0),
                            (to_x(*value), y + row_height / 2.0),
                        ],
                        style.colour,
                        1.5,
                        style.dash,
                    );
                }
            }
            if let Some(x) = target.map(|target| to_x(target.value)) {
                scene.add_line(vec![(x, top), (x, bottom)], BACKGROUND, 4.0, None);
                scene.add_line(
                    vec![(x, top), (x, bottom)],
                    SeriesStyle::TARGET.colour,
                    2.0,
                    SeriesStyle::TARGET.dash,
                );
            }
            scene.add_line(vec![(left, top), (left, bottom)], AXIS_LINE, 1.0, None);
            scene.bottom = bottom;
        }
        for (fraction, label) in &ticks {
            scene.add_text(
                label,
                (left + fraction * (right - left), scene.bottom + 12.0),
                TextAnchor::Middle,
                Font::TICK,
            );
        }
        // If the plot area is under 300 pixels wide, the axis title also spans the label column.
        let title_left = if right - left < 300.0 { MARGIN } else { left };
        scene.bottom = scene.add_text_block(
            &axis_scale.title,
            (title_left, scene.bottom + 24.0),
            scene.width - MARGIN - title_left,
            TextAnchor::Middle,
            Font::LABEL,
        );
    }
}

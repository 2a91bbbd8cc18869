//! Heatmaps. The colour scale is a single-hue ramp, so it stays readable in greyscale.

use super::colours::{BACKGROUND, Colour, GRID, MUTED, blend_colours};
use super::scene::{Font, MARGIN, Rect, Scene, TextAnchor};
use crate::app::escape::escape_control_chars;
use crate::app::unit::Unit;

const MIN_COLOUR: Colour = Colour::new(0xf0f5fb, 0x1b2635);
const MAX_COLOUR: Colour = Colour::new(0x08306b, 0xb5d9ff);
const SHADE_COUNT: f64 = 10.0;
const PANEL_GAP: f64 = 14.0;

/// A heatmap: grids of cells, coloured by value.
#[derive(Clone, Debug)]
pub struct Heatmap {
    /// The title of the colour scale.
    pub value_title: String,
    /// The unit of the cell values.
    pub unit: Unit,
    /// The value at the bottom of a logarithmic colour scale, or `None` for a linear scale from 0.
    pub log_min_value: Option<f64>,
    /// The value at the top of the colour scale.
    pub max_value: f64,
    /// A caption that describes the rows and columns.
    pub axes_title: String,
    /// One labelled grid, or several small multiples.
    pub panels: Vec<HeatmapPanel>,
}

/// One grid of a heatmap.
#[derive(Clone, Debug, Default)]
pub struct HeatmapPanel {
    /// The heading.
    pub title: String,
    /// The row labels and the column labels; `None` for small multiples.
    pub labels: Option<[Vec<String>; 2]>,
    /// The cell values, in row-major order.
    pub values: Vec<Vec<f64>>,
}

fn get_shade(index: f64) -> Colour {
    blend_colours(MIN_COLOUR, MAX_COLOUR, (index / (SHADE_COUNT - 1.0)).clamp(0.0, 1.0))
}

impl Heatmap {
    /// Maps a positive `value` to a fraction of the colour scale.
    fn normalize(&self, value: f64) -> f64 {
        match self.log_min_value {
            Some(min_value) if min_value < self.max_value => {
                libm::log(value / min_value) / libm::log(self.max_value / min_value)
            }
            _ => value / self.max_value,
        }
    }

    fn map_to_colour(&self, value: f64) -> Colour {
        if value <= 0.0 {
            BACKGROUND
        } else {
            get_shade((self.normalize(value) * SHADE_COUNT).floor())
        }
    }

    pub(super) fn draw(&self, scene: &mut Scene) {
        scene.add_paragraph(&self.value_title, Font::LABEL);
        let min_label =
            self.log_min_value.map_or("0".into(), |value| self.unit.format_value(value));
        let bar_start = MARGIN + Font::TICK.measure_width(&min_label) + 8.0;
        let (y, swatch_width) = (scene.bottom + 10.0, 18.0);
        scene.add_text(&min_label, (MARGIN, y), TextAnchor::Start, Font::TICK);
        for shade in (0..SHADE_COUNT as u32).map(f64::from) {
            scene.add_rect(
                Rect::new(
                    bar_start + shade * swatch_width,
                    y - 6.0,
                    bar_start + (shade + 1.0) * swatch_width,
                    y + 6.0,
                ),
                get_shade(shade),
            );
        }
        scene.add_text(
            &self.unit.format_value(self.max_value),
            (bar_start + SHADE_COUNT * swatch_width + 8.0, y),
            TextAnchor::Start,
            Font::TICK,
        );
        scene.bottom = y + 16.0;

        if let [HeatmapPanel { labels: Some(axis_labels), values, .. }] = &self.panels[..] {
            self.draw_labelled_grid(scene, axis_labels, values);
        } else {
            let column_count =
                ((scene.inner_width() / 170.0) as usize).clamp(1, self.panels.len().max(2));
            let width = (scene.inner_width() + PANEL_GAP) / column_count as f64 - PANEL_GAP;
            for row in self.panels.chunks(column_count) {
                let top = scene.bottom + 20.0;
                for (column, panel) in row.iter().enumerate() {
                    let left = MARGIN + column as f64 * (width + PANEL_GAP);
                    scene.add_text(
                        &Font::PANEL.truncate(&panel.title, width),
                        (left, top - 10.0),
                        TextAnchor::Start,
                        Font::PANEL,
                    );
                    self.draw_cells(
                        scene,
                        &panel.values,
                        Rect::new(left, top, left + width, top + 0.33 * width),
                    );
                }
                scene.bottom = top + 0.33 * width + 8.0;
            }
        }
        scene.add_paragraph(&self.axes_title, Font::LABEL);
    }

    fn draw_cells(
        &self,
        scene: &mut Scene,
        values: &[Vec<f64>],
        Rect { left, top, right, bottom }: Rect,
    ) {
        let height = (bottom - top) / values.len() as f64;
        for (index, row) in values.iter().enumerate() {
            let (y, width, mut x) =
                (top + index as f64 * height, (right - left) / row.len() as f64, left);
            for run in row.chunk_by(|&a, &b| self.map_to_colour(a) == self.map_to_colour(b)) {
                // Adjacent cells overlap by 0.5 pixels to avoid anti-aliasing artifacts.
                let end = x + width * run.len() as f64;
                scene.add_rect(
                    Rect::new(x, y, (end + 0.5).min(right), (y + height + 0.5).min(bottom)),
                    self.map_to_colour(run[0]),
                );
                x = end;
            }
        }
        scene.add_line(
            vec![(left, top), (right, top), (right, bottom), (left, bottom), (left, top)],
            GRID,
            1.0,
            None,
        );
    }

    fn draw_labelled_grid(
        &self,
        scene: &mut Scene,
        [rows, columns]: &[Vec<String>; 2],
        values: &[Vec<f64>],
    ) {
        const ROW_HEIGHT: f64 = 24.0;
        let font = Font::TICK;
        let truncate_labels = |names: &[String], max_width: f64| {
            let names: Vec<_> = names.iter().map(|name| font.truncate(name, max_width)).collect();
            (names.iter().map(|name| font.measure_width(name)).fold(0.0, f64::max), names)
        };
        let ((row_label_width, rows), (column_label_width, columns)) =
            (truncate_labels(rows, 0.3 * scene.inner_width()), truncate_labels(columns, 170.0));
        let (left, top) = (MARGIN + row_label_width + 8.0, scene.bottom);
        let width = ((scene.width - MARGIN - left) / columns.len() as f64)
            .min(column_label_width.max(160.0) + 12.0);
        let bottom = top + ROW_HEIGHT * rows.len() as f64;
        self.draw_cells(
            scene,
            values,
            Rect::new(left, top, left + width * columns.len() as f64, bottom),
        );

        let get_column_centre = |column: usize| left + width * (column as f64 + 0.5);
        let do_values_fit = values
            .iter()
            .flatten()
            .all(|&value| font.measure_width(&self.unit.format_value(value)) < width - 4.0);
        for (index, (name, row)) in rows.iter().zip(values).enumerate() {
            let y = top + ROW_HEIGHT * (index as f64 + 0.5);
            scene.add_text(name, (left - 8.0, y), TextAnchor::End, font);
            for (column, &value) in row.iter().enumerate().filter(|&(_, &value)| value > 0.0) {
                let x = left + width * column as f64;
                let tooltip =
                    format!("{name} → {}: {}", columns[column], self.unit.format_value(value));
                let cell = Rect::new(x, y - ROW_HEIGHT / 2.0, x + width, y + ROW_HEIGHT / 2.0);
                scene.add_tooltip(cell, escape_control_chars(&tooltip).into());
            }
            for (column, &value) in row.iter().enumerate().filter(|_| do_values_fit) {
                // A zero is labelled too, since a blank cell reads as missing data.
                let colour = match value {
                    0.0 if *name == columns[column] => continue,
                    0.0 => MUTED,
                    _ if self.normalize(value) >= 0.5 => BACKGROUND,
                    _ => Font::LABEL.colour,
                };
                scene.add_text(
                    &self.unit.format_value(value),
                    (get_column_centre(column), y),
                    TextAnchor::Middle,
                    font.with_colour(colour),
                );
            }
        }
        let is_horizontal = column_label_width + 8.0 <= width;
        for (column, name) in columns.iter().enumerate() {
            let (y_offset, anchor) = if is_horizontal {
                (13.0, TextAnchor::Middle)
            } else {
                (7.0, TextAnchor::VerticalEnd)
            };
            scene.add_text(name, (get_column_centre(column), bottom + y_offset), anchor, font);
        }
        scene.bottom = bottom + 14.0 + if is_horizontal { 14.0 } else { column_label_width };
    }
}

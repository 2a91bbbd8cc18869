//! Legends and error bars. A legend is placed outside the plot area.

use super::colours::{AXIS_LINE, BACKGROUND, Colour, FOREGROUND, blend_colours};
use super::scene::{Font, PixelPoint, Rect, Scene, TextAnchor};
use super::series_style::SeriesStyle;
use crate::util::grouping::collect_unique;

const SYMBOL_WIDTH: f64 = 24.0;
const ENTRY_GAP: f64 = 18.0;
pub(super) const BAND_LABEL: &str = "5th to 95th percentile of trials";
pub(super) const INTERVAL_LABEL: &str = "95% confidence interval";

/// The symbol beside a legend label.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum LegendSymbol {
    Line(SeriesStyle),
    Marker(SeriesStyle),
    /// The 1-pixel grey line of a background series.
    BackgroundLine,
    /// A vertical tick across a bar.
    Tick(SeriesStyle),
    Band,
    HorizontalErrorBar,
    VerticalErrorBar,
}

/// Draws the unique `entries` in rows from `(left, top)`, and returns the bottom y coordinate.
pub(super) fn draw_legend(
    scene: &mut Scene,
    entries: &[(LegendSymbol, &str)],
    (left, top): PixelPoint,
    width: f64,
) -> f64 {
    let (font, mut x, mut bottom) = (Font::LABEL, f64::INFINITY, top);
    for (symbol, label) in collect_unique(entries).into_iter().filter(|entry| !entry.1.is_empty()) {
        let label = font.truncate(label, width - SYMBOL_WIDTH - 6.0);
        let entry_width = SYMBOL_WIDTH + 6.0 + font.measure_width(&label);
        if x + entry_width > left + width {
            (x, bottom) = (left, bottom + font.line_height() + 2.0);
        }
        let y = bottom - font.line_height() / 2.0;
        let (start, middle, end) = ((x, y), (x + SYMBOL_WIDTH / 2.0, y), (x + SYMBOL_WIDTH, y));
        match symbol {
            LegendSymbol::Line(style) => {
                scene.add_line(vec![start, end], style.colour, style.stroke_width(), style.dash);
                style.draw_marker(scene, middle, 3.6);
            }
            LegendSymbol::Marker(style) => style.draw_marker(scene, (end.0 - 6.0, y), 4.2),
            LegendSymbol::BackgroundLine => scene.add_line(
                vec![start, end],
                blend_colours(AXIS_LINE, BACKGROUND, 0.45),
                1.0,
                None,
            ),
            LegendSymbol::Tick(style) => scene.add_line(
                vec![(end.0 - 4.0, y - 8.0), (end.0 - 4.0, y + 8.0)],
                style.colour,
                1.5,
                style.dash,
            ),
            LegendSymbol::Band => scene.add_rect(
                Rect::new(x, y - 5.5, end.0, y + 5.5),
                blend_colours(AXIS_LINE, BACKGROUND, 0.55),
            ),
            LegendSymbol::VerticalErrorBar => {
                draw_vertical_error_bar(scene, end.0 - 6.0, y - 6.0, y + 6.0, FOREGROUND)
            }
            LegendSymbol::HorizontalErrorBar => draw_horizontal_error_bar(scene, x + 2.0, end.0, y),
        }
        scene.add_text(&label, (end.0 + 6.0, y), TextAnchor::Start, font);
        x += entry_width + ENTRY_GAP;
    }
    bottom
}

pub(super) fn draw_vertical_error_bar(
    scene: &mut Scene,
    x: f64,
    top: f64,
    bottom: f64,
    colour: Colour,
) {
    let points = vec![
        (x - 2.5, top),
        (x + 2.5, top),
        (x, top),
        (x, bottom),
        (x - 2.5, bottom),
        (x + 2.5, bottom),
    ];
    scene.add_line(points, colour, 0.9, None);
}

pub(super) fn draw_horizontal_error_bar(scene: &mut Scene, left: f64, right: f64, y: f64) {
    scene.add_line(
        vec![
            (left, y - 3.5),
            (left, y + 3.5),
            (left, y),
            (right, y),
            (right, y - 3.5),
            (right, y + 3.5),
        ],
        FOREGROUND,
        1.1,
        None,
    );
}

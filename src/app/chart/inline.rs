//! A chart for embedding in HTML: its SVG, tooltips and colours in both themes.

use super::colours::{BACKGROUND, Theme};
use super::render;
use super::scene::{Mark, Rect, Scene};
use crate::util::error::Result;
use crate::util::grouping::collect_unique;

pub struct InlineChart {
    pub svg: String,
    pub width: u32,
    pub height: u32,
    pub hotspots: Vec<Hotspot>,
    pub themed_colours: Vec<ThemedColour>,
}

/// A tooltip, with its hover area rounded to whole pixels.
pub struct Hotspot {
    pub x: i32,
    pub y: i32,
    pub width: i32,
    pub height: i32,
    pub text: String,
}

/// A colour's hex value in the SVG, and its replacement in each theme.
pub struct ThemedColour {
    pub svg_value: String,
    pub light: String,
    pub dark: String,
}

impl InlineChart {
    pub(super) fn new(scene: Scene, theme: Theme) -> Result<Self> {
        let svg = render::render_svg(&scene, theme)?;
        let colours: Vec<_> = scene.marks.iter().map(Mark::colour).chain([BACKGROUND]).collect();
        let mut themed_colours = Vec::new();
        for colour in collect_unique(&colours) {
            themed_colours.push(ThemedColour {
                svg_value: colour.to_hex(theme),
                light: colour.to_hex(Theme::Light),
                dark: colour.to_hex(Theme::Dark),
            });
        }
        let mut hotspots = Vec::new();
        for tooltip in &scene.tooltips {
            let Rect { left, top, right, bottom } = tooltip.bounds;
            let [x, y, right, bottom] = [left, top, right, bottom].map(|edge| edge.round() as i32);
            hotspots.push(Hotspot {
                x,
                y,
                width: right - x,
                height: bottom - y,
                text: tooltip.text.clone(),
            });
        }
        let [width, height] = scene.pixel_size();
        Ok(Self { svg, width, height, hotspots, themed_colours })
    }
}

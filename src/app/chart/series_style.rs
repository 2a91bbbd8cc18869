//! Series colours, markers and dash patterns. The colours are from Okabe and Ito's and Paul Tol's
//! colour-blind-safe palettes. Each series also has a distinct marker, for greyscale.

use super::colours::{AXIS_LINE, BACKGROUND, Colour, FOREGROUND, blend_colours};
use super::scene::{PixelPoint, Scene};
use crate::catalog;

pub(super) const PALETTE: [Colour; 11] = [
    Colour::new(0xd55e00, 0xf26d21),
    Colour::new(0x0072b2, 0x2f8fe0),
    Colour::new(0x009e73, 0x1fc49a),
    Colour::new(0x56b4e9, 0x9ad9fa),
    Colour::new(0xcc79a7, 0xf0a3cd),
    Colour::new(0x332288, 0x9580ff),
    Colour::new(0x999933, 0xa9ad3c),
    Colour::new(0x882255, 0xd0457f),
    Colour::new(0x116633, 0x3d9140),
    Colour::new(0x6b6b6b, 0xa8a8a8),
    Colour::new(0xe69f00, 0xfac42d),
];
/// `PALETTE` indices for series that are not schemes, ordered for contrast between neighbours.
const DEFAULT_COLOUR_ORDER: [usize; 11] = [1, 10, 2, 0, 5, 4, 3, 6, 7, 8, 9];
const PLAIN_RING_INDEX: usize = 10;

/// `(vertex_count, rotation, is_star)` for each marker. A `vertex_count` of 0 is a circle, and
/// `rotation` is in units of 45°.
const MARKERS: [(u32, f64, bool); 7] = [
    (4, 1.0, false),
    (0, 0.0, false),
    (4, 0.0, false),
    (3, 0.0, false),
    (3, 4.0, false),
    (10, 0.0, true),
    (8, 1.0, true),
];

pub(super) const MARKER_COUNT: usize = MARKERS.len();

/// Returns shade `index` of `colour`, where 0 is `colour` itself, or `None` if `index` exceeds 2.
pub(super) fn compute_shade(colour: Colour, index: usize) -> Option<Colour> {
    let &(target_colour, fraction) =
        [(BACKGROUND, 0.0), (FOREGROUND, 0.55), (BACKGROUND, 0.45)].get(index)?;
    Some(blend_colours(colour, target_colour, fraction))
}

/// The colour, marker and line style of a series. `ChartStyle::resolve_styles` replaces `colour` if
/// it is overridden or within `MIN_COLOUR_DISTANCE` of another series' colour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SeriesStyle {
    pub(super) colour: Colour,
    pub(super) marker: Option<usize>,
    /// The dash length and gap length, in pixels.
    pub(super) dash: Option<(f64, f64)>,
    pub(super) has_line: bool,
    /// Whether the line is drawn even if the points have labels.
    pub(super) connects_labelled_points: bool,
    /// The name of the scheme that the series represents.
    pub(super) scheme: Option<&'static str>,
}

impl SeriesStyle {
    /// The reference style for theoretical, ideal or target values.
    pub const DASHED: Self = Self { dash: Some((6.0, 4.0)), ..Self::SOLID };
    /// The reference style for the noise floor or the ideal share.
    pub const DOTTED: Self = Self { dash: Some((1.5, 3.0)), ..Self::SOLID };
    /// The reference style for an additional value on a bar.
    pub const SOLID: Self = Self {
        colour: FOREGROUND,
        marker: None,
        dash: None,
        has_line: true,
        connects_labelled_points: false,
        scheme: None,
    };
    /// The reference style for published values: a hollow circle, or a tick across a bar.
    pub const PUBLISHED: Self =
        Self { colour: Self::TARGET.colour, has_line: false, ..Self::SOLID };
    /// The style of a baseline series.
    pub const GREY: Self = Self { colour: AXIS_LINE, marker: Some(0), ..Self::SOLID };
    /// The style of the `target` line of a `[[chart]]` table.
    pub(super) const TARGET: Self =
        Self { colour: Colour::new(0xcf1030, 0xff6b7d), dash: Some((14.0, 4.0)), ..Self::SOLID };

    /// Returns the style of series number `index`, for series that are not schemes.
    pub fn from_index(index: usize) -> Self {
        Self {
            colour: PALETTE[DEFAULT_COLOUR_ORDER[index % PALETTE.len()]],
            marker: Some((index + 1) % MARKERS.len()),
            ..Self::SOLID
        }
    }

    /// Returns the default style of the scheme `name`. `is_plain_ring` (a ring with one virtual
    /// node per node) selects the style at `PLAIN_RING_INDEX`.
    pub fn from_scheme(name: &str, is_plain_ring: bool) -> Self {
        let catalog_index = catalog::entries().position(|entry| entry.name == name);
        let index = catalog_index.unwrap_or_else(|| name.bytes().map(usize::from).sum());
        // From `PLAIN_RING_INDEX` on, colours repeat, skipping those of modulo and the two rings.
        let colour_index = match index {
            _ if is_plain_ring => PLAIN_RING_INDEX,
            0..PLAIN_RING_INDEX => index,
            _ => 2 + (index - PLAIN_RING_INDEX) % (PLAIN_RING_INDEX - 2),
        };
        Self {
            colour: PALETTE[colour_index],
            marker: Some(if is_plain_ring { PLAIN_RING_INDEX } else { index } % MARKERS.len()),
            scheme: catalog::entry(name).ok().map(|entry| entry.name),
            ..Self::SOLID
        }
    }

    /// Returns variant `index` of this style: another shade of its colour, with another marker.
    pub fn to_variant(self, index: usize) -> Self {
        let marker = self.marker.map(|marker| (marker + 2 * index) % MARKERS.len());
        Self { colour: compute_shade(self.colour, index).unwrap_or(self.colour), marker, ..self }
    }

    /// Returns this style with `has_line` cleared, for a scatter plot.
    pub fn without_line(self) -> Self {
        Self { has_line: false, ..self }
    }

    /// Returns this style with `connects_labelled_points` set.
    pub fn with_labelled_line(self) -> Self {
        Self { connects_labelled_points: true, ..self }
    }

    /// Returns the precedence in a colour conflict, from catalog order. The style with the lower
    /// value keeps its `colour`.
    pub(super) fn precedence(self) -> usize {
        let catalog_index = catalog::entries().position(|entry| Some(entry.name) == self.scheme);
        let is_plain_ring = self.colour == PALETTE[PLAIN_RING_INDEX];
        catalog_index.map_or(usize::MAX, |index| 2 * index + usize::from(is_plain_ring))
    }

    pub(super) fn is_reference(self) -> bool {
        self.marker.is_none()
    }

    /// Returns the stroke width, in pixels.
    pub(super) fn stroke_width(self) -> f64 {
        if self.colour == FOREGROUND { 1.3 } else { 2.5 }
    }

    pub(super) fn draw_marker(self, scene: &mut Scene, (x, y): PixelPoint, radius: f64) {
        if self == Self::PUBLISHED {
            let compute_vertex = |step: u32| {
                let angle = std::f64::consts::TAU * f64::from(step) / 24.0;
                (x + 1.9 * radius * libm::sin(angle), y - 1.9 * radius * libm::cos(angle))
            };
            return scene.add_line((0..=24).map(compute_vertex).collect(), self.colour, 2.0, None);
        }
        let Some((vertex_count, rotation, is_star)) = self.marker.map(|marker| MARKERS[marker])
        else {
            return;
        };
        if vertex_count == 0 {
            return scene.add_circle((x, y), radius, self.colour);
        }
        let compute_vertex = |index: u32| {
            let angle = std::f64::consts::TAU
                * (rotation / 8.0 + f64::from(index) / f64::from(vertex_count));
            let distance = radius
                * if !is_star {
                    1.0 + 1.1 / f64::from(vertex_count)
                } else if index.is_multiple_of(2) {
                    1.6
                } else {
                    0.65
                };
            (x + distance * libm::sin(angle), y - distance * libm::cos(angle))
        };
        scene.add_polygon((0..vertex_count).map(compute_vertex).collect(), self.colour, 1.0);
    }
}

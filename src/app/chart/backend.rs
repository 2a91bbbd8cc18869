//! A plotters backend that rasterizes each primitive as a viewer renders it in plotters' SVG.

use std::convert::Infallible;
use std::f64::consts::TAU;

use ab_glyph::{Font, FontRef, OutlineCurve};
use plotters_backend::text_anchor::HPos;
use plotters_backend::{
    BackendColor, BackendCoord, BackendStyle, BackendTextStyle, DrawingBackend, DrawingErrorKind,
    FontStyle, FontTransform,
};

use super::bitmap::{Bitmap, Edge};
use super::scene::PixelPoint;

/// The ratio of plotters' font size to the em size that it writes to SVG.
pub(super) const FONT_SIZE_PER_EM: f64 = 1.24;
/// The em size of DejaVu Sans, in font units.
const UNITS_PER_EM: f64 = 2048.0;
/// The x-height of DejaVu Sans, regular and bold, in font units.
const X_HEIGHT: f64 = 1120.0;
const SEGMENTS_PER_CIRCLE: u32 = 48;
const SEGMENTS_PER_CURVE: u32 = 6;

type DrawResult = Result<(), DrawingErrorKind<Infallible>>;

pub(super) struct BitmapBackend<'a> {
    bitmap: &'a mut Bitmap,
    /// Backend coordinate units per bitmap pixel.
    units_per_pixel: u32,
    regular_font: FontRef<'static>,
    bold_font: FontRef<'static>,
}

impl<'a> BitmapBackend<'a> {
    pub fn new(bitmap: &'a mut Bitmap, units_per_pixel: u32) -> Self {
        let [regular_font, bold_font] = [dejavu::sans::regular(), dejavu::sans::bold()]
            .map(|bytes| FontRef::try_from_slice(bytes).expect("the embedded font is valid"));
        Self { bitmap, units_per_pixel, regular_font, bold_font }
    }

    /// Fills `edges`, which are in backend coordinates.
    fn fill_edges(&mut self, mut edges: Vec<Edge>, colour: BackendColor) -> DrawResult {
        let scale = f64::from(self.units_per_pixel);
        for (x, y) in edges.as_flattened_mut() {
            (*x, *y) = (*x / scale, *y / scale);
        }
        self.bitmap.fill_contours(&edges, colour.rgb.into(), colour.alpha);
        Ok(())
    }
}

fn to_point((x, y): BackendCoord) -> PixelPoint {
    (x.into(), y.into())
}

fn build_polygon(vertices: &[PixelPoint]) -> Vec<Edge> {
    let next_vertices = vertices.iter().cycle().skip(1);
    vertices.iter().zip(next_vertices).map(|(&from, &to)| [from, to]).collect()
}

/// Approximates a circle by a clockwise polygon.
fn build_circle((x, y): PixelPoint, radius: f64) -> Vec<Edge> {
    let vertices = (0..SEGMENTS_PER_CIRCLE).map(|index| {
        let (sin, cos) = libm::sincos(TAU * f64::from(index) / f64::from(SEGMENTS_PER_CIRCLE));
        (x + radius * cos, y + radius * sin)
    });
    build_polygon(&vertices.collect::<Vec<_>>())
}

/// Outlines a polyline with butt caps and round joins. Every contour is clockwise, so the nonzero
/// winding rule fills their union.
fn build_stroke(mut points: Vec<PixelPoint>, width: f64) -> Vec<Edge> {
    points.dedup();
    let mut edges = Vec::new();
    for (index, &[(x0, y0), (x1, y1)]) in points.array_windows().enumerate() {
        let scale = width / 2.0 / libm::hypot(x1 - x0, y1 - y0);
        let (dx, dy) = (scale * (y1 - y0), scale * (x0 - x1));
        let corners =
            [(x0 + dx, y0 + dy), (x1 + dx, y1 + dy), (x1 - dx, y1 - dy), (x0 - dx, y0 - dy)];
        edges.extend(build_polygon(&corners));
        if index > 0 {
            edges.extend(build_circle((x0, y0), width / 2.0));
        }
    }
    edges
}

/// Approximates a Bézier curve by a polyline, using De Casteljau's algorithm.
fn flatten_curve(curve: &OutlineCurve) -> Vec<PixelPoint> {
    let (control_points, segment_count): (&[_], _) = match *curve {
        OutlineCurve::Line(a, b) => (&[a, b], 1),
        OutlineCurve::Quad(a, b, c) => (&[a, b, c], SEGMENTS_PER_CURVE),
        OutlineCurve::Cubic(a, b, c, d) => (&[a, b, c, d], SEGMENTS_PER_CURVE),
    };
    let evaluate_at = |step: u32| {
        let t = f64::from(step) / f64::from(segment_count);
        let lerp = |from: f64, to: f64| (1.0 - t) * from + t * to;
        let mut points: Vec<PixelPoint> =
            control_points.iter().map(|point| (point.x.into(), point.y.into())).collect();
        while points.len() > 1 {
            points =
                points.array_windows().map(|[a, b]| (lerp(a.0, b.0), lerp(a.1, b.1))).collect();
        }
        points[0]
    };
    (0..=segment_count).map(evaluate_at).collect()
}

/// Returns the kerned glyph outlines of `text` and its advance width, in font units with y up.
fn build_text(text: &str, font: &FontRef) -> (Vec<Edge>, f64) {
    // SVG trims spaces and collapses runs of them.
    let text = text.split_ascii_whitespace().collect::<Vec<_>>().join(" ");
    let (mut edges, mut advance, mut previous_glyph) = (Vec::new(), 0.0, None);
    for glyph in text.chars().map(|character| font.glyph_id(character)) {
        if let Some(previous_glyph) = previous_glyph.replace(glyph) {
            advance += f64::from(font.kern_unscaled(previous_glyph, glyph));
        }
        for curve in font.outline(glyph).into_iter().flat_map(|outline| outline.curves) {
            for edge in flatten_curve(&curve).array_windows() {
                edges.push(edge.map(|(x, y)| (x + advance, y)));
            }
        }
        advance += f64::from(font.h_advance_unscaled(glyph));
    }
    (edges, advance)
}

/// Implements only the operations that `draw_scene` uses: `_fill` is treated as `true`, and the
/// vertical text anchor as `VPos::Center`.
impl DrawingBackend for BitmapBackend<'_> {
    type ErrorType = Infallible;

    fn get_size(&self) -> (u32, u32) {
        let Bitmap { width, height, .. } = *self.bitmap;
        (width as u32 * self.units_per_pixel, height as u32 * self.units_per_pixel)
    }

    fn ensure_prepared(&mut self) -> DrawResult {
        Ok(())
    }

    fn present(&mut self) -> DrawResult {
        Ok(())
    }

    fn draw_pixel(&mut self, (x, y): BackendCoord, colour: BackendColor) -> DrawResult {
        self.draw_rect((x, y), (x + 1, y + 1), &colour, true)
    }

    fn draw_rect<S: BackendStyle>(
        &mut self,
        (left, top): BackendCoord,
        (right, bottom): BackendCoord,
        style: &S,
        _fill: bool,
    ) -> DrawResult {
        self.fill_polygon([(left, top), (right, top), (right, bottom), (left, bottom)], style)
    }

    fn draw_path<S: BackendStyle, I: IntoIterator<Item = BackendCoord>>(
        &mut self,
        path: I,
        style: &S,
    ) -> DrawResult {
        let points = path.into_iter().map(to_point).collect();
        self.fill_edges(build_stroke(points, style.stroke_width().into()), style.color())
    }

    fn draw_circle<S: BackendStyle>(
        &mut self,
        centre: BackendCoord,
        radius: u32,
        style: &S,
        _fill: bool,
    ) -> DrawResult {
        self.fill_edges(build_circle(to_point(centre), radius.into()), style.color())
    }

    fn fill_polygon<S: BackendStyle, I: IntoIterator<Item = BackendCoord>>(
        &mut self,
        vertices: I,
        style: &S,
    ) -> DrawResult {
        let vertices: Vec<_> = vertices.into_iter().map(to_point).collect();
        self.fill_edges(build_polygon(&vertices), style.color())
    }

    fn draw_text<S: BackendTextStyle>(
        &mut self,
        text: &str,
        style: &S,
        origin: BackendCoord,
    ) -> DrawResult {
        let is_bold = matches!(style.style(), FontStyle::Bold);
        let font = if is_bold { &self.bold_font } else { &self.regular_font };
        let (mut edges, advance) = build_text(text, font);
        let anchor_x = match style.anchor().h_pos {
            HPos::Left => 0.0,
            HPos::Center => advance / 2.0,
            HPos::Right => advance,
        };
        let scale = style.size() / FONT_SIZE_PER_EM / UNITS_PER_EM;
        let (origin, rotation) = (to_point(origin), style.transform());
        for point in edges.as_flattened_mut() {
            // The SVG centres text with `dy="0.5ex"`.
            let (x, y) = (scale * (point.0 - anchor_x), scale * (X_HEIGHT / 2.0 - point.1));
            let (x, y) = match rotation {
                FontTransform::None => (x, y),
                FontTransform::Rotate90 => (-y, x),
                FontTransform::Rotate180 => (-x, -y),
                FontTransform::Rotate270 => (y, -x),
            };
            *point = (origin.0 + x, origin.1 + y);
        }
        self.fill_edges(edges, style.color())
    }
}

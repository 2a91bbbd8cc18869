//! Renders a scene to SVG or PNG. Both run the same plotters calls, so the two formats agree.

use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::backend::{BitmapBackend, FONT_SIZE_PER_EM};
use super::bitmap::Bitmap;
use super::colours::{BACKGROUND, Theme};
use super::scene::{Mark, PixelPoint, Scene, TextAnchor};
use crate::util::error::{ErrorContext, Result};

/// Backend coordinate units per scene pixel. Plotters has integer coordinates, so it draws at this
/// scale and the output is scaled down.
const SUBPIXEL_SCALE: u32 = 10;
/// PNG pixels per scene pixel. Must divide `SUBPIXEL_SCALE`.
const PNG_SCALE: u32 = 2;
const ERROR_CONTEXT: &str = "cannot render a chart";

fn to_backend_coord((x, y): PixelPoint) -> (i32, i32) {
    let scale = f64::from(SUBPIXEL_SCALE);
    ((x * scale).round() as i32, (y * scale).round() as i32)
}

fn draw_scene(
    scene: &Scene,
    theme: Theme,
    backend: impl DrawingBackend<ErrorType: 'static>,
) -> Result<()> {
    let scale = f64::from(SUBPIXEL_SCALE);
    let canvas = backend.into_drawing_area();
    canvas.fill(&BACKGROUND.to_rgb(theme)).at(ERROR_CONTEXT)?;
    let to_path =
        |points: &[PixelPoint]| points.iter().copied().map(to_backend_coord).collect::<Vec<_>>();
    for mark in &scene.marks {
        let colour = mark.colour().to_rgb(theme);
        let result = match mark {
            Mark::Line { points, width, dash, .. } => {
                let stroke = colour.stroke_width((width * scale) as u32);
                match dash.map(to_backend_coord) {
                    Some((dash, gap)) => {
                        canvas.draw(&DashedPathElement::new(to_path(points), dash, gap, stroke))
                    }
                    None => canvas.draw(&PathElement::new(to_path(points), stroke)),
                }
            }
            Mark::Polygon { points, opacity, .. } => {
                canvas.draw(&Polygon::new(to_path(points), colour.mix(*opacity)))
            }
            Mark::Rect(bounds, _) => canvas.draw(&Rectangle::new(
                [(bounds.left, bounds.top), (bounds.right, bounds.bottom)].map(to_backend_coord),
                colour.filled(),
            )),
            Mark::Circle(centre, radius, _) => canvas.draw(&Circle::new(
                to_backend_coord(*centre),
                (radius * scale) as i32,
                colour.filled(),
            )),
            Mark::Text(text, origin, anchor, font) => {
                let (alignment, rotation) = match anchor {
                    TextAnchor::Start => (HPos::Left, FontTransform::None),
                    TextAnchor::Middle => (HPos::Center, FontTransform::None),
                    TextAnchor::End => (HPos::Right, FontTransform::None),
                    TextAnchor::VerticalEnd => (HPos::Right, FontTransform::Rotate270),
                };
                let style =
                    font.to_font_desc(scale * FONT_SIZE_PER_EM).transform(rotation).color(&colour);
                canvas.draw_text(
                    text,
                    &style.pos(Pos::new(alignment, VPos::Center)),
                    to_backend_coord(*origin),
                )
            }
        };
        result.at(ERROR_CONTEXT)?;
    }
    canvas.present().at(ERROR_CONTEXT)
}

pub(super) fn render_svg(scene: &Scene, theme: Theme) -> Result<String> {
    let [width, height] = scene.pixel_size();
    let size = (width * SUBPIXEL_SCALE, height * SUBPIXEL_SCALE);
    let mut svg = String::new();
    draw_scene(scene, theme, SVGBackend::with_string(&mut svg, size))?;
    let attributes = format!(r#"width="{width}" height="{height}" stroke-linejoin="round""#);
    Ok(svg.replacen(&format!(r#"width="{}" height="{}""#, size.0, size.1), &attributes, 1))
}

pub(super) fn render_png(scene: &Scene, theme: Theme) -> Result<Vec<u8>> {
    let [width, height] = scene.pixel_size().map(|length| (length * PNG_SCALE) as usize);
    let mut bitmap = Bitmap::new(width, height);
    draw_scene(scene, theme, BitmapBackend::new(&mut bitmap, SUBPIXEL_SCALE / PNG_SCALE))?;
    bitmap.encode_png().at(ERROR_CONTEXT)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::super::colours::Colour;
    use super::super::scene::{Font, Rect};
    use super::*;

    const BLACK: Colour = Colour::new(0, 0);

    /// Renders a 100 × 100 scene to PNG, and decodes the red channel as rows of pixels.
    fn render_pixels(draw_marks: impl FnOnce(&mut Scene)) -> Vec<Vec<u8>> {
        let mut scene = Scene { bottom: 100.0, ..Scene::new(100.0) };
        draw_marks(&mut scene);
        let png = render_png(&scene, Theme::Light).unwrap();
        assert!(png.starts_with(b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR\0\0\0\xc8\0\0\0\xc8\x08\x02"));
        assert!(png.ends_with(b"\0\0\0\0IEND\xae\x42\x60\x82"));
        assert_eq!(&png[37..41], b"IDAT");
        let mut data = Vec::new();
        flate2::read::ZlibDecoder::new(&png[41..]).read_to_end(&mut data).unwrap();
        data.chunks(1 + 3 * 200).map(|row| row[1..].iter().step_by(3).copied().collect()).collect()
    }

    /// Returns the left, top, right and bottom of the non-white pixels, in scene coordinates.
    fn find_bounds(pixels: &[Vec<u8>]) -> [f64; 4] {
        let rows: Vec<_> = (0..200).filter(|&y| pixels[y].iter().any(|&red| red < 255)).collect();
        let columns: Vec<_> = (0..200).filter(|&x| pixels.iter().any(|row| row[x] < 255)).collect();
        [columns[0], rows[0], columns[columns.len() - 1] + 1, rows[rows.len() - 1] + 1]
            .map(|index| index as f64 / 2.0)
    }

    /// Returns the area covered by black marks, in square scene pixels.
    fn measure_area(pixels: &[Vec<u8>]) -> f64 {
        pixels.iter().flatten().map(|&red| f64::from(255 - red) / 255.0).sum::<f64>() / 4.0
    }

    #[test]
    fn png_edges_are_anti_aliased_by_coverage() {
        let pixels =
            render_pixels(|scene| scene.add_rect(Rect::new(10.2, 20.0, 30.0, 40.0), BLACK));
        assert_eq!(pixels[50][19..22], [255, 96, 0], "60% coverage rounds to 10/16");
        let triangle = vec![(0.0, 0.0), (50.0, 50.0), (0.0, 50.0)];
        let pixels = render_pixels(|scene| scene.add_polygon(triangle, BLACK, 0.8));
        assert_eq!(pixels[30][29..32], [51, 153, 255]);
    }

    #[test]
    fn png_shapes_match_scene_coordinates() {
        let pixels =
            render_pixels(|scene| scene.add_rect(Rect::new(10.0, 20.0, 130.0, 40.0), BLACK));
        assert_eq!(find_bounds(&pixels), [10.0, 20.0, 100.0, 40.0]);
        let pixels = render_pixels(|scene| scene.add_circle((30.0, 60.0), 10.0, BLACK));
        assert_eq!(find_bounds(&pixels), [20.0, 50.0, 40.0, 70.0]);
        assert!((measure_area(&pixels) - 314.16).abs() < 1.5);
    }

    #[test]
    fn png_strokes_have_butt_caps_round_joins_and_dashes() {
        // The path retraces its last segment, as an error bar does.
        let path = vec![(10.0, 10.0), (50.0, 10.0), (50.0, 50.0), (50.0, 30.0)];
        let pixels = render_pixels(|scene| scene.add_line(path, BLACK, 4.0, None));
        assert_eq!(find_bounds(&pixels), [10.0, 8.0, 52.0, 52.0]);
        // Two overlapping rectangles, a quarter circle and a semicircle.
        assert!((measure_area(&pixels) - (316.0 + 9.42)).abs() < 0.5);
        let path = vec![(10.0, 10.0), (50.0, 10.0)];
        let pixels = render_pixels(|scene| scene.add_line(path, BLACK, 2.0, Some((6.0, 4.0))));
        assert_eq!([20, 31, 32, 39, 40].map(|x| pixels[20][x]), [0, 0, 255, 255, 0]);
    }

    #[test]
    fn png_text_matches_its_layout_bounds() {
        let (text, origin) = ("AVAT", (50.0, 45.0));
        for anchor in
            [TextAnchor::Start, TextAnchor::Middle, TextAnchor::End, TextAnchor::VerticalEnd]
        {
            for font in [Font::LABEL, Font::PANEL] {
                let pixels = render_pixels(|scene| scene.add_text(text, origin, anchor, font));
                let bounds = Rect::from_text(text, origin, anchor, font);
                let expected = [bounds.left, bounds.top, bounds.right, bounds.bottom];
                let actual = find_bounds(&pixels);
                for (edge_index, (actual, expected)) in actual.into_iter().zip(expected).enumerate()
                {
                    // Capitals are shorter than the em box.
                    let is_along_baseline =
                        edge_index.is_multiple_of(2) != (anchor == TextAnchor::VerticalEnd);
                    let tolerance = if is_along_baseline { 0.7 } else { 3.0 };
                    assert!(
                        (actual - expected).abs() < tolerance,
                        "{anchor:?}, side {edge_index}: {actual}, expected {expected}"
                    );
                }
            }
        }
    }
}

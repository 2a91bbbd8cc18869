//! An RGB bitmap with anti-aliased polygon filling and PNG encoding. These are the only raster
//! operations that charts use, so a graphics dependency would not justify its build time.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;

use super::scene::PixelPoint;

/// Scanlines sampled per pixel row. Horizontal coverage is computed analytically.
const SCANLINES_PER_ROW: usize = 16;
const PNG_SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";

/// A directed polygon edge, from its start to its end.
pub(super) type Edge = [PixelPoint; 2];

pub(super) struct Bitmap {
    pub width: usize,
    pub height: usize,
    /// RGB values in row-major order.
    pub pixels: Vec<[u8; 3]>,
}

/// The intersection of an edge with a scanline.
struct EdgeCrossing {
    scanline: usize,
    x: f64,
    /// 1 for a downward edge, -1 for an upward edge.
    winding: i32,
}

impl Bitmap {
    /// Creates a white bitmap.
    pub fn new(width: usize, height: usize) -> Self {
        Self { width, height, pixels: vec![[u8::MAX; 3]; width * height] }
    }

    /// Fills the closed contours formed by `edges`, using the nonzero winding rule as SVG does.
    pub fn fill_contours(&mut self, edges: &[Edge], colour: [u8; 3], opacity: f64) {
        let crossings = self.find_crossings(edges);
        // A pixel's coverage is the prefix sum of `coverage_deltas`, so adding a span is O(1).
        let mut coverage_deltas = vec![0.0; self.width + 2];
        let get_row_index = |crossing: &EdgeCrossing| crossing.scanline / SCANLINES_PER_ROW;
        for row_crossings in crossings.chunk_by(|a, b| get_row_index(a) == get_row_index(b)) {
            let (mut start_column, mut end_column, mut winding) = (self.width, 0, 0);
            for crossing in row_crossings {
                let was_inside = winding != 0;
                winding += crossing.winding;
                let delta = f64::from(i32::from(winding != 0) - i32::from(was_inside));
                let column = crossing.x as usize;
                let fraction = crossing.x - column as f64;
                coverage_deltas[column] += delta * (1.0 - fraction);
                coverage_deltas[column + 1] += delta * fraction;
                (start_column, end_column) = (start_column.min(column), end_column.max(column + 1));
            }
            let row =
                &mut self.pixels[get_row_index(&row_crossings[0]) * self.width..][..self.width];
            let mut coverage = 0.0;
            for (pixel, delta) in
                row[start_column..].iter_mut().zip(&coverage_deltas[start_column..end_column])
            {
                coverage += delta;
                // Quantizing `coverage` to whole scanlines is imperceptible, and reduces PNG size.
                let coverage_level = (coverage + 0.5) as u8;
                if coverage_level == 0 {
                    continue;
                }
                let alpha = opacity * f64::from(coverage_level) / SCANLINES_PER_ROW as f64;
                for (channel, source) in pixel.iter_mut().zip(colour) {
                    let backdrop = f64::from(*channel);
                    *channel = (backdrop + alpha * (f64::from(source) - backdrop) + 0.5) as u8;
                }
            }
            coverage_deltas[start_column..=end_column].fill(0.0);
        }
    }

    /// Returns the crossings of `edges`, clipped to the bitmap and sorted by scanline and x.
    fn find_crossings(&self, edges: &[Edge]) -> Vec<EdgeCrossing> {
        let scale = SCANLINES_PER_ROW as f64;
        // Scanline `i` is at y = (i + 0.5) / scale. The cast clamps negative values to 0.
        let find_next_scanline =
            |y: f64| ((y * scale - 0.5).ceil() as usize).min(self.height * SCANLINES_PER_ROW);
        let mut crossings = Vec::new();
        for &[from, to] in edges {
            let (top, bottom, winding) = if from.1 < to.1 { (from, to, 1) } else { (to, from, -1) };
            let slope = (bottom.0 - top.0) / (bottom.1 - top.1);
            for scanline in find_next_scanline(top.1)..find_next_scanline(bottom.1) {
                let x = top.0 + slope * ((scanline as f64 + 0.5) / scale - top.1);
                crossings.push(EdgeCrossing {
                    scanline,
                    x: x.clamp(0.0, self.width as f64),
                    winding,
                });
            }
        }
        crossings.sort_by(|a, b| a.scanline.cmp(&b.scanline).then(a.x.total_cmp(&b.x)));
        crossings
    }

    /// Encodes the bitmap as an 8-bit RGB PNG file.
    pub fn encode_png(&self) -> io::Result<Vec<u8>> {
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
        for row in self.pixels.chunks(self.width) {
            // Filter type 0 (none): flat colours compress best and fastest unfiltered.
            encoder.write_all(&[0])?;
            encoder.write_all(row.as_flattened())?;
        }
        let size = [self.width, self.height].map(|length| (length as u32).to_be_bytes());
        // Bit depth 8, colour type 2 (RGB), default compression and filter methods, no interlacing.
        let header = [size.as_flattened(), &[8, 2, 0, 0, 0]].concat();
        let chunks = [(b"IHDR", header), (b"IDAT", encoder.finish()?), (b"IEND", Vec::new())];
        let mut png = PNG_SIGNATURE.to_vec();
        for (chunk_type, data) in chunks {
            let chunk = [chunk_type, &data[..]].concat();
            png.extend((data.len() as u32).to_be_bytes());
            png.extend(&chunk);
            png.extend(crc32fast::hash(&chunk).to_be_bytes());
        }
        Ok(png)
    }
}

//! Clips polylines and bands to the y axis limits, preserving the slope of each segment.

use super::scene::{PixelPoint, Rect};

fn interpolate_at_y(from: PixelPoint, to: PixelPoint, y: f64) -> PixelPoint {
    (from.0 + (to.0 - from.0) * (y - from.1) / (to.1 - from.1), y)
}

/// Clips the segment `from`-`to` to the y range of `bounds`, or returns `None` if it is outside.
fn clip_segment(from: PixelPoint, to: PixelPoint, bounds: Rect) -> Option<[PixelPoint; 2]> {
    let Rect { top, bottom, .. } = bounds;
    if from.1.max(to.1) < top || from.1.min(to.1) > bottom {
        return None;
    }
    Some([from, to].map(|endpoint| match endpoint.1.clamp(top, bottom) {
        y if y == endpoint.1 => endpoint,
        y => interpolate_at_y(from, to, y),
    }))
}

/// Returns the parts of the polyline `points` that are inside `bounds`.
pub(super) fn clip_polyline(points: &[PixelPoint], bounds: Rect) -> Vec<Vec<PixelPoint>> {
    let mut polylines: Vec<Vec<PixelPoint>> = Vec::new();
    for [from, to] in points.array_windows().filter_map(|&[a, b]| clip_segment(a, b, bounds)) {
        match polylines.last_mut() {
            Some(polyline) if polyline.last() == Some(&from) => polyline.push(to),
            _ => polylines.push(vec![from, to]),
        }
    }
    polylines
}

/// Clips the band edge `points`. Parts outside `bounds` are projected onto its top or bottom.
pub(super) fn clip_band_edge(points: &[PixelPoint], bounds: Rect) -> Vec<PixelPoint> {
    let clamp_point = |(x, y): PixelPoint| (x, y.clamp(bounds.top, bounds.bottom));
    let mut edge = Vec::new();
    for &[from, to] in points.array_windows() {
        edge.push(clamp_point(from));
        edge.extend(clip_segment(from, to, bounds).into_iter().flatten());
        edge.push(clamp_point(to));
    }
    edge.dedup();
    edge
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_preserves_segment_slopes() {
        let points = [(0.0, 10.0), (20.0, -10.0), (40.0, 10.0)];
        let bounds = Rect::new(0.0, 0.0, 40.0, 10.0);
        assert_eq!(
            clip_polyline(&points, bounds),
            [[(0.0, 10.0), (10.0, 0.0)], [(30.0, 0.0), (40.0, 10.0)]]
        );
        assert_eq!(
            clip_band_edge(&points, bounds),
            [(0.0, 10.0), (10.0, 0.0), (20.0, 0.0), (30.0, 0.0), (40.0, 10.0)]
        );
    }
}

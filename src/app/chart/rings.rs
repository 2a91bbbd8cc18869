//! Hash ring diagrams: a circle with the nodes' points on it and sample keys inside.

use std::f64::consts::TAU;

use super::colours::{BACKGROUND, MUTED};
use super::legend::{self, LegendSymbol};
use super::scene::{Font, MARGIN, PixelPoint, Rect, Scene, TextAnchor};
use super::series_style::SeriesStyle;

const COLUMN_GAP: f64 = 20.0;
const MIN_COLUMN_WIDTH: f64 = 300.0;
/// The margin around the circle for point labels, in pixels.
const LABEL_MARGIN: f64 = 66.0;
/// The maximum point count of a ring with labelled, full-size markers.
const MAX_LARGE_POINTS: usize = 8;

/// One ring diagram. Positions are fractions of the circle, clockwise from the top.
#[derive(Clone, Debug)]
pub struct RingDiagram {
    /// The heading.
    pub title: String,
    /// The nodes, in legend order.
    pub nodes: Vec<RingNode>,
    /// Sample keys. A key is omitted if its label would overlap that of an earlier key.
    pub keys: Vec<RingKey>,
    /// The lookup direction from a key to its point, or `None` if unknown.
    pub direction: Option<RingDirection>,
}

/// The direction of a lookup on a ring.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RingDirection {
    /// Towards higher positions.
    Clockwise,
    /// Towards lower positions.
    Counterclockwise,
}

/// A node on a ring.
#[derive(Clone, Debug)]
pub struct RingNode {
    /// The node name.
    pub name: String,
    /// The text appended to `name` in the legend.
    pub label_suffix: String,
    /// The colour and marker.
    pub style: SeriesStyle,
    /// Whether the node's arcs are drawn thicker, as for an added node.
    pub is_highlighted: bool,
    /// The start and end position of each arc.
    pub arcs: Vec<(f64, f64)>,
    /// The positions of the node's points; empty if points are not marked.
    pub points: Vec<f64>,
}

/// A key on a ring.
#[derive(Clone, Debug)]
pub struct RingKey {
    /// The key text.
    pub name: String,
    /// The key's position on the ring.
    pub position: f64,
    /// The index of the key's node in `RingDiagram::nodes`.
    pub node: usize,
    /// Whether the key was remapped from another node.
    pub has_moved: bool,
}

#[derive(Clone, Copy)]
struct Circle {
    centre: PixelPoint,
    radius: f64,
}

impl Circle {
    /// Returns the point at `position`, `radial_offset` pixels outside the circle.
    fn point_at(self, position: f64, radial_offset: f64) -> PixelPoint {
        let distance = self.radius + radial_offset;
        let angle = TAU * position;
        (self.centre.0 + distance * libm::sin(angle), self.centre.1 - distance * libm::cos(angle))
    }

    fn sample_arc(
        self,
        from: f64,
        to: f64,
        radial_offset: f64,
    ) -> impl Iterator<Item = PixelPoint> {
        let step_count = ((to - from).abs().min(1.0) * 120.0).ceil().max(1.0);
        (0..=step_count as u32).map(move |step| {
            self.point_at(from + (to - from) * f64::from(step) / step_count, radial_offset)
        })
    }
}

/// Returns the anchor that extends a label at `position` away from the centre of the circle.
fn choose_outward_anchor(position: f64) -> TextAnchor {
    match libm::sin(TAU * position) {
        sine if sine > 0.1 => TextAnchor::Start,
        sine if sine < -0.1 => TextAnchor::End,
        _ => TextAnchor::Middle,
    }
}

/// Draws a curved arrow along three quarters of `circle`.
fn draw_arrow(scene: &mut Scene, circle: Circle, direction: RingDirection) {
    let sign = if direction == RingDirection::Clockwise { 1.0 } else { -1.0 };
    let [tail, neck, tip] = [0.06, 0.83, 0.91].map(|position| sign * position);
    scene.add_line(circle.sample_arc(tail, neck, 0.0).collect(), MUTED, 2.0, None);
    let head = [(neck, 5.5), (tip, 0.0), (neck, -5.5)];
    scene.add_polygon(head.map(|(at, offset)| circle.point_at(at, offset)).into(), MUTED, 1.0);
}

pub(super) fn draw_rings(rings: &[RingDiagram], scene: &mut Scene) {
    let column_count =
        ((scene.inner_width() / MIN_COLUMN_WIDTH) as usize).clamp(1, rings.len().max(1));
    let width = (scene.inner_width() + COLUMN_GAP) / column_count as f64 - COLUMN_GAP;
    for row in rings.chunks(column_count) {
        let top = scene.bottom + 4.0;
        for (column, ring) in row.iter().enumerate() {
            let bottom =
                ring.draw(scene, (MARGIN + column as f64 * (width + COLUMN_GAP), top), width);
            scene.bottom = scene.bottom.max(bottom + 8.0);
        }
    }
}

impl RingDiagram {
    /// Draws the ring in a column of `width` pixels, and returns the bottom y coordinate.
    fn draw(&self, scene: &mut Scene, (left, top): PixelPoint, width: f64) -> f64 {
        let top =
            scene.add_text_block(&self.title, (left, top), width, TextAnchor::Middle, Font::PANEL);
        let has_points = self.nodes.iter().any(|node| !node.points.is_empty());
        let (horizontal_margin, vertical_margin, half_thickness) =
            if has_points { (LABEL_MARGIN, 34.0, 2.5) } else { (24.0, 26.0, 10.0) };
        let radius = (width / 2.0 - horizontal_margin).min(150.0);
        let circle =
            Circle { centre: (left + width / 2.0, top + vertical_margin + radius), radius };
        for node in &self.nodes {
            let radial_offset = if node.is_highlighted && !has_points {
                half_thickness + 9.0
            } else {
                half_thickness
            };
            for &(from, to) in &node.arcs {
                let band = circle.sample_arc(from, to, radial_offset).chain(circle.sample_arc(
                    to,
                    from,
                    -half_thickness,
                ));
                scene.add_polygon(band.collect(), node.style.colour, 1.0);
            }
        }
        let mut bottom = circle.centre.1 + radius + vertical_margin;
        self.draw_points(scene, circle, Rect::new(left, top, left + width, bottom));
        self.draw_keys(scene, circle, half_thickness);
        if let Some(direction) = self.direction {
            draw_arrow(scene, Circle { radius: (0.2 * radius).max(14.0), ..circle }, direction);
        }

        let labels = self.nodes.iter().map(|node| format!("{}{}", node.name, node.label_suffix));
        let labels: Vec<_> =
            labels.map(|label| Font::LABEL.truncate(&label, width - 30.0)).collect();
        let max_label_width =
            labels.iter().map(|label| Font::LABEL.measure_width(label)).fold(0.0, f64::max);
        let legend_left = (circle.centre.0 - max_label_width / 2.0 - 24.0).max(left);
        for (node, label) in self.nodes.iter().zip(&labels) {
            let entry = (LegendSymbol::Marker(node.style), &**label);
            bottom = legend::draw_legend(
                scene,
                &[entry],
                (legend_left, bottom),
                left + width - legend_left,
            );
        }
        bottom
    }

    fn draw_points(&self, scene: &mut Scene, circle: Circle, label_area: Rect) {
        let mut occupied_bounds: Vec<Rect> = Vec::new();
        let point_count: usize = self.nodes.iter().map(|node| node.points.len()).sum();
        let radius = if point_count > MAX_LARGE_POINTS { 4.5 } else { 6.5 };
        // Draw all `BACKGROUND` circles first, so that none covers an adjacent marker.
        for &position in self.nodes.iter().flat_map(|node| &node.points) {
            scene.add_circle(circle.point_at(position, 0.0), 1.5 * radius, BACKGROUND);
        }
        for node in &self.nodes {
            for &position in &node.points {
                let (x, y) = circle.point_at(position, 0.0);
                node.style.draw_marker(scene, (x, y), radius);
                let tooltip = format!("A virtual node of {}{}", node.name, node.label_suffix);
                scene.add_tooltip(Rect::new(x - 10.0, y - 10.0, x + 10.0, y + 10.0), tooltip);
                // The label is omitted if it leaves `label_area` or overlaps `occupied_bounds`. The
                // legend still contains `node.name`.
                let origin = circle.point_at(position, 19.0);
                let bounds = Rect::from_text(
                    &node.name,
                    origin,
                    choose_outward_anchor(position),
                    Font::LABEL,
                );
                if point_count <= MAX_LARGE_POINTS
                    && label_area.contains(bounds)
                    && !occupied_bounds.iter().any(|other_bounds| other_bounds.overlaps(bounds))
                {
                    scene.add_text(
                        &node.name,
                        origin,
                        choose_outward_anchor(position),
                        Font::LABEL,
                    );
                    occupied_bounds.push(bounds);
                }
            }
        }
    }

    fn draw_keys(&self, scene: &mut Scene, circle: Circle, half_thickness: f64) {
        let mut occupied_bounds: Vec<Rect> = Vec::new();
        for key in &self.keys {
            let node = &self.nodes[key.node];
            let get_inset_point =
                |inset: f64| circle.point_at(key.position, -half_thickness - inset);
            let (x, y) = get_inset_point(12.0);
            let font = if key.has_moved { Font::PANEL } else { Font::TICK };
            // The outward anchor at `key.position + 0.5` points inward at `key.position`.
            let anchor = choose_outward_anchor(key.position + 0.5);
            // Always measured in `Font::PANEL`, so that `has_moved` does not affect which keys fit.
            let bounds = Rect::from_text(&key.name, get_inset_point(23.0), anchor, Font::PANEL);
            if occupied_bounds.iter().any(|other_bounds| other_bounds.overlaps(bounds)) {
                continue;
            }
            occupied_bounds.push(bounds);
            scene.add_line(vec![get_inset_point(0.0), (x, y)], MUTED, 1.0, None);
            node.style.draw_marker(scene, (x, y), 3.6);
            scene.add_text(&key.name, get_inset_point(23.0), anchor, font);
            let verb = if key.has_moved { "is remapped to" } else { "is on" };
            let tooltip = format!("{} {verb} {}", key.name, node.name);
            scene.add_tooltip(Rect::new(x - 9.0, y - 9.0, x + 9.0, y + 9.0), tooltip);
        }
    }
}

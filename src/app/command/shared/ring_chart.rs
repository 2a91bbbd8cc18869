//! The ring diagram of a cluster with at most `MAX_NODES` nodes.

use super::load_chart::{LabelledSnapshot, build_abbreviator, format_subtitle};
use crate::app::chart::{
    ChartBody, Figure, RingDiagram, RingDirection, RingKey, RingNode, SeriesStyle,
};
use crate::app::output::labels::capitalize;
use crate::catalog::{self, NamedScheme};
use crate::lab::study::{RingArc, Snapshot};
use crate::util::format::percent;
use crate::util::grouping::collect_unique;

/// Maximum node count for a ring diagram; more colours are hard to distinguish.
const MAX_NODES: usize = 8;
/// The tolerance for matching a point to an arc endpoint, as a fraction of the ring.
const POINT_TOLERANCE: f64 = 1e-6;
/// The minimum distance between an example key and a marked point, as a fraction of the ring.
const KEY_CLEARANCE: f64 = 0.018;
/// Target positions of example keys, as fractions of the ring, spaced so labels do not overlap.
const KEY_POSITIONS: [f64; 6] = [0.07, 0.22, 0.36, 0.57, 0.72, 0.86];

struct ExampleKey {
    name: String,
    position: f64,
}

/// Builds one ring per element of `snapshots`. Returns `None` if the node count exceeds
/// `MAX_NODES`, or if the `arcs` of a snapshot do not cover the ring.
pub fn build_ring_chart(name: &str, snapshots: &[LabelledSnapshot]) -> Option<Figure> {
    let sampled_names: Vec<_> =
        snapshots.iter().flat_map(|snapshot| snapshot.node_names().take(MAX_NODES + 1)).collect();
    let names = collect_unique(&sampled_names);
    let has_all_arcs = |snapshot: &LabelledSnapshot| {
        snapshot.cluster.arcs.last().is_some_and(|arc| arc.end == 1.0)
    };
    if names.len() > MAX_NODES || !snapshots.iter().all(has_all_arcs) {
        return None;
    }
    let has_same_scheme =
        snapshots.iter().all(|snapshot| snapshot.cluster.spec == snapshots[0].cluster.spec);
    let keys = if has_same_scheme { find_example_keys(snapshots) } else { Vec::new() };
    let rings: Vec<_> = snapshots
        .iter()
        .map(|&snapshot| build_ring(snapshot, snapshots[0], &names, &keys))
        .collect();

    let mut subtitle =
        format!("{}. Each arc has the colour of its node.", format_subtitle(snapshots));
    if rings.iter().flat_map(|ring| &ring.nodes).any(|node| !node.points.is_empty()) {
        subtitle += " Markers on the ring are virtual nodes.";
    }
    if rings.iter().any(|ring| ring.direction.is_some()) {
        subtitle += " A key goes to the next virtual node in the arrow's direction.";
    }
    if !keys.is_empty() {
        subtitle += match rings.iter().flat_map(|ring| &ring.keys).any(|key| key.has_moved) {
            true => " Example keys in bold are remapped.",
            false => " The keys are examples.",
        };
    }
    if snapshots.iter().any(|snapshot| snapshot.cluster.replicas > 1) {
        subtitle += " Arcs show the first replica.";
    }
    let figure = Figure::new(name, "Ownership of the hash ring", ChartBody::Rings(rings));
    Some(figure.with_subtitle(subtitle))
}

/// Returns the first of `key1`, `key2`, … that hashes near each of `KEY_POSITIONS`, plus a remapped
/// key if none of them is remapped. Empty unless the scheme is `ring`, since a real system may
/// extract or look up keys differently.
fn find_example_keys(snapshots: &[LabelledSnapshot]) -> Vec<ExampleKey> {
    let cluster = snapshots[0].cluster;
    let scheme = NamedScheme::from_spec(cluster.spec.clone()).ok();
    let Some(scheme) = scheme.filter(|scheme| scheme.spec.name == "ring") else {
        return Vec::new();
    };
    let key_map = scheme.scheme.key_map();
    let ring_size = libm::scalbn(1.0, key_map.bits() as i32);
    let build_key = |number: u32| {
        let name = format!("key{number}");
        let position = key_map.position(name.as_bytes()).ok()? as f64 / ring_size;
        Some(ExampleKey { name, position })
    };
    let arcs = snapshots.iter().flat_map(|snapshot| &snapshot.cluster.arcs);
    let points: Vec<_> = arcs.filter(is_point).map(|point| point.start).collect();
    let is_on_point =
        |key: &ExampleKey| points.iter().any(|point| (point - key.position).abs() < KEY_CLEARANCE);
    let find_key_near = |target: f64| {
        let get_distance = |key: &ExampleKey| (key.position - target).abs();
        let keys = (1..1000).filter_map(build_key).filter(|key| get_distance(key) < 0.04);
        keys.min_by_key(|key| (is_on_point(key), get_distance(key) >= 0.012))
    };
    let mut keys: Vec<_> = KEY_POSITIONS.into_iter().filter_map(find_key_near).collect();
    let is_remapped = |key: &ExampleKey| {
        let holder = find_holder(cluster, key.position);
        snapshots.iter().any(|snapshot| find_holder(snapshot.cluster, key.position) != holder)
    };
    if !keys.iter().any(is_remapped) {
        let remapped_keys = (1..1000).filter_map(build_key).filter(is_remapped);
        keys.splice(..0, remapped_keys.min_by_key(is_on_point));
    }
    keys
}

fn is_point(arc: &&RingArc) -> bool {
    arc.start == arc.end
}

/// Returns the lookup direction: the scheme's `direction` option, or else the direction inferred
/// from which arc endpoints coincide with points. Returns `None` if neither is available.
fn find_direction(cluster: &Snapshot) -> Option<RingDirection> {
    if let Some(option) = catalog::entry(&cluster.spec.name).ok()?.find_option("direction") {
        return Some(match cluster.spec.option("direction").unwrap_or(option.default) {
            "ccw" => RingDirection::Counterclockwise,
            _ => RingDirection::Clockwise,
        });
    }
    let (points, arcs): (Vec<_>, Vec<_>) = cluster.arcs.iter().partition(is_point);
    let has_point_at = |arc: &RingArc, position: f64| {
        let is_near = |point: &RingArc| (point.start - position).abs() < POINT_TOLERANCE;
        points.iter().any(|point| point.node == arc.node && is_near(point))
    };
    let is_clockwise = arcs.windows(2).all(|pair| has_point_at(pair[0], pair[0].end));
    let is_counterclockwise = arcs.windows(2).all(|pair| has_point_at(pair[1], pair[1].start));
    match (is_clockwise, is_counterclockwise) {
        (true, false) => Some(RingDirection::Clockwise),
        (false, true) => Some(RingDirection::Counterclockwise),
        _ => None,
    }
}

fn find_holder(cluster: &Snapshot, position: f64) -> Option<&str> {
    Some(&cluster.arcs.iter().find(|arc| (arc.start..arc.end).contains(&position))?.node)
}

fn build_ring(
    snapshot: LabelledSnapshot,
    baseline: LabelledSnapshot,
    names: &[&str],
    keys: &[ExampleKey],
) -> RingDiagram {
    let cluster = snapshot.cluster;
    let abbreviate = build_abbreviator(baseline);
    let mut nodes = Vec::new();
    for node in &cluster.nodes {
        let is_new = !baseline.node_names().any(|name| *name == *node.node);
        let node_arcs = cluster.arcs.iter().filter(|arc| arc.node == node.node);
        let (points, arcs): (Vec<_>, Vec<_>) = node_arcs.partition(is_point);
        nodes.push(RingNode {
            name: abbreviate(&node.node),
            label_suffix: format!(
                "{}: {} of the load",
                if is_new { " (new)" } else { "" },
                percent(node.share)
            ),
            style: SeriesStyle::from_index(
                names.iter().position(|&name| *name == *node.node).unwrap_or(0),
            ),
            is_highlighted: is_new,
            arcs: arcs.iter().map(|arc| (arc.start, arc.end)).collect(),
            points: points.iter().map(|arc| arc.end).collect(),
        });
    }
    let to_ring_key = |key: &ExampleKey| {
        let holder = find_holder(cluster, key.position)?;
        Some(RingKey {
            name: key.name.clone(),
            position: key.position,
            node: snapshot.node_names().position(|name| name == holder)?,
            has_moved: find_holder(baseline.cluster, key.position) != Some(holder),
        })
    };
    RingDiagram {
        title: capitalize(snapshot.name),
        nodes,
        direction: find_direction(cluster),
        keys: keys.iter().filter_map(to_ring_key).collect(),
    }
}

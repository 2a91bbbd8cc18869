//! The load on a real cluster at one point in time.

use std::sync::Arc;

use super::KeysId;
use crate::hashing::placement::{Placement, Shape};
use crate::hashing::scheme::Spec;
use crate::lab::engine::Job;
use crate::lab::keys::Keys;
use crate::lab::metrics::{Evenness, Loads, Outage};
use crate::util::error::{Result, ignore_unsupported};

/// The maximum number of points of a ring whose chart marks each one.
const MAX_MARKED_POINTS: usize = 64;
/// The maximum number of arcs in a ring chart.
const MAX_ARCS: usize = 1200;

/// The load of a cluster under one scheme.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// The scheme's name and options.
    pub spec: Spec,
    /// The key set that the load was measured on.
    pub keys: KeysId,
    /// The number of nodes that are up and have a positive weight.
    pub live_nodes: usize,
    /// The number of replicas per key.
    pub replicas: usize,
    /// The load balance metrics.
    pub evenness: Evenness,
    /// The fraction of the load whose keys have no live replica.
    pub unserved_fraction: f64,
    /// The fraction of the load whose keys have no quorum (a majority of live replicas).
    pub no_quorum_fraction: f64,
    /// The size of the lookup structure, in bytes.
    pub placement_bytes: usize,
    /// The most loaded node, relative to its fair share.
    #[doc(alias = "most_loaded")]
    pub fullest: Option<Arc<str>>,
    /// The least loaded node, relative to its fair share.
    #[doc(alias = "least_loaded")]
    pub emptiest: Option<Arc<str>>,
    /// The load of each node.
    pub nodes: Vec<NodeLoad>,
    /// For the ring chart: the points, if at most `MAX_MARKED_POINTS`, then the first `MAX_ARCS`
    /// arcs.
    pub(crate) arcs: Vec<RingArc>,
}

/// The load on one node.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeLoad {
    /// The node's name.
    pub node: Arc<str>,
    /// The node's weight.
    pub weight: f64,
    /// The total weight of the node's keys or, with exact shares, its fraction of the key space.
    /// Includes all replicas.
    pub load: f64,
    /// The node's fraction of the total load.
    pub share: f64,
    /// `load` divided by the node's fair load, or `None` if the node is not live.
    pub ratio: Option<f64>,
    /// The node's fair share, or `None` if it is not live.
    pub fair_share: Option<f64>,
    /// The node's zone.
    pub zone: Option<Arc<str>>,
    /// Whether the node is up or down.
    pub state: State,
    /// The number of the node's ring points (virtual nodes), or `None` without a ring.
    pub points: Option<usize>,
    /// The number of `points` that collide with another point and own no keys.
    pub lost_points: Option<usize>,
    /// The address of the node's machine, if it differs from the name.
    pub address: Option<Arc<str>>,
    /// The node's capacity, if it differs from the weight.
    pub capacity: Option<f64>,
    /// The predicted Cassandra tokens, if the node joins in a change.
    pub tokens: Option<Vec<Arc<str>>>,
    /// The node's share of an access log's proxied requests, or of the observed counts.
    pub observed_share: Option<f64>,
    /// The node's share of the ring or lookup table. `None` if the scheme has neither, or if `load`
    /// is itself an exact share.
    pub exact_share: Option<f64>,
    /// In a diff, the node's read load divided by its fair load before the change.
    pub ratio_to_first: Option<f64>,
    /// The distance of the observed count from the predicted count, in standard errors.
    pub observed_z: Option<f64>,
}

/// The health state of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// The node is available.
    Up,
    /// The node is marked as failed.
    Down,
}

/// A range of a ring, in fractions of the circumference, with its primary holder. If `start`
/// equals `end`, it is the position of one of that node's points.
#[derive(Clone, Debug)]
pub(crate) struct RingArc {
    /// `before` or `after` in a diff, and otherwise empty.
    pub side: String,
    pub start: f64,
    pub end: f64,
    pub node: Arc<str>,
}

/// Returns the name of the node at index `holder`, or `?` if the key has no holder.
pub(super) fn get_holder_name(placement: &Placement, holder: usize) -> Arc<str> {
    placement.cluster().get(holder).map_or_else(|| "?".into(), |node| node.name.clone())
}

impl Snapshot {
    pub(super) fn new(
        spec: &Spec,
        placement: &Placement,
        loads: &Loads,
        outage: Outage,
        keys: &Keys,
    ) -> Result<Self> {
        let compare_ratios = |a: &(usize, f64), b: &(usize, f64)| a.1.total_cmp(&b.1);
        let get_name = |(node, _ratio)| get_holder_name(placement, node);
        Ok(Self {
            spec: spec.clone(),
            keys: KeysId::from_keys(keys),
            live_nodes: placement.cluster().live().count(),
            replicas: placement.copies(),
            evenness: loads.compute_metrics(keys.compute_concentration(placement.key_map())?),
            unserved_fraction: outage.unserved,
            no_quorum_fraction: outage.no_quorum,
            placement_bytes: placement.bytes(),
            // Ties resolve to the lowest node index.
            fullest: loads.load_ratios().rev().max_by(compare_ratios).map(get_name),
            emptiest: loads.load_ratios().min_by(compare_ratios).map(get_name),
            nodes: build_node_loads(
                placement,
                loads,
                compute_exact_loads(placement, keys)?.as_ref(),
            ),
            arcs: collect_arcs(placement),
        })
    }
}

impl Snapshot {
    /// Labels the arcs with `side`, which is `before` or `after`.
    pub(super) fn with_side(mut self, side: &str) -> Self {
        self.arcs.iter_mut().for_each(|arc| arc.side = side.into());
        self
    }
}

/// Returns the loads with exact shares, for comparison with the loads measured on `keys`.
fn compute_exact_loads(placement: &Placement, keys: &Keys) -> Result<Option<Loads>> {
    if keys.key_count().is_none() || !matches!(placement.shape(), Shape::Arcs(_) | Shape::Table(_))
    {
        return Ok(None);
    }
    let counts = ignore_unsupported(Job::new(placement.clone()).count(&Keys::Exact))?;
    Ok(counts.map(|counts| Loads::new(placement, &counts, &Keys::Exact)))
}

fn build_node_loads(
    placement: &Placement,
    loads: &Loads,
    exact_loads: Option<&Loads>,
) -> Vec<NodeLoad> {
    let mut rows = Vec::new();
    for (index, node) in placement.cluster().iter().enumerate() {
        rows.push(NodeLoad {
            node: node.name.clone(),
            weight: node.weight,
            load: loads.loads[index],
            share: loads.loads[index] / loads.total,
            ratio: loads.load_ratio(index),
            fair_share: node.is_live().then_some(loads.fair_shares[index]),
            zone: node.zone.clone(),
            state: if node.down { State::Down } else { State::Up },
            points: placement.points().map(|_| 0),
            lost_points: placement.points().map(|_| 0),
            address: node.address.clone(),
            capacity: node.capacity,
            tokens: None,
            observed_share: None,
            ratio_to_first: None,
            observed_z: None,
            exact_share: exact_loads
                .map(|exact_loads| exact_loads.loads[index] / exact_loads.total),
        });
    }
    if let Some(ring) = placement.points() {
        for (point_index, &node_index) in ring.nodes.iter().enumerate() {
            let row = &mut rows[node_index as usize];
            *row.points.get_or_insert(0) += 1;
            *row.lost_points.get_or_insert(0) += usize::from(ring.is_shadowed(point_index));
        }
    }
    rows
}

/// Returns the first `MAX_ARCS` arcs of a ring, or of a table that has one slot per position.
fn collect_arcs(placement: &Placement) -> Vec<RingArc> {
    let point_bits = placement.points().map_or(0, |points| points.bits);
    let position_count = libm::scalbn(1.0, placement.key_map().bits().max(point_bits) as i32);
    match placement.shape() {
        Shape::Arcs(arcs) => {
            let ends =
                arcs.ends().iter().map(|&end| ((end as f64 + 1.0) / position_count).min(1.0));
            let ends = ends.chain([1.0]).enumerate();
            let holders = ends.map(|(arc, end)| (end, arcs.get_holders(arc)[0]));
            [collect_points(placement, position_count), merge_adjacent_arcs(placement, holders)]
                .concat()
        }
        Shape::Table(table) if table.slots().len() as f64 == position_count => {
            let ends = (1..).map(|slot| f64::from(slot) / position_count);
            merge_adjacent_arcs(placement, ends.zip(table.slots().iter().copied()))
        }
        _ => Vec::new(),
    }
}

/// Returns a zero-length arc per point, or no arcs if there are more than `MAX_MARKED_POINTS`.
fn collect_points(placement: &Placement, position_count: f64) -> Vec<RingArc> {
    let Some(points) = placement.points().filter(|points| points.len() <= MAX_MARKED_POINTS) else {
        return Vec::new();
    };
    let to_arc = |(&position, &node): (&u64, &u32)| {
        let (start, node) =
            (position as f64 / position_count, get_holder_name(placement, node as usize));
        RingArc { side: String::new(), start, end: start, node }
    };
    points.positions.iter().zip(points.nodes.iter()).map(to_arc).collect()
}

/// Merges each run of `(end, holder)` pairs with the same holder into one arc.
fn merge_adjacent_arcs(
    placement: &Placement,
    ends: impl Iterator<Item = (f64, u32)>,
) -> Vec<RingArc> {
    let mut ends = ends.peekable();
    let mut arcs = Vec::new();
    let mut start = 0.0;
    while let Some((end, holder)) = ends.next().filter(|_| arcs.len() < MAX_ARCS) {
        if end > start && ends.peek().is_none_or(|&(_, next_holder)| next_holder != holder) {
            arcs.push(RingArc {
                side: String::new(),
                start,
                end,
                node: get_holder_name(placement, holder as usize),
            });
            start = end;
        }
    }
    arcs
}

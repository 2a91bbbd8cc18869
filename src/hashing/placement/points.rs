//! The sorted points of a ring, built from scratch or incrementally from the previous ring.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use super::index::count_below;
use super::lookup::NOBODY;
use super::node_range::NodeRange;
use super::sort::sort_points;
use crate::util::error::{Result, unsupported};
use crate::util::grouping::match_by_key;
use crate::util::simd::{find_first_pair, vectorized};
use crate::util::{limits, parallel};

/// Approximate point count per parallel task in `generate_points`.
const GROUP_POINTS: usize = 1 << 18;
/// The mean distance between changed points above which scanning for them beats remapping all.
const MIN_MEAN_RUN_LEN: usize = 64;

/// The inputs that determine the positions of one node's points.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PointSource {
    pub node: u32,
    pub point_count: u32,
    /// The string that is hashed.
    pub label: Arc<str>,
    /// Encodes any input other than `label` and `point_count` that the positions depend on.
    pub variant: u32,
}

impl PointSource {
    /// `point_count` saturates at `u32::MAX`, which is far above `limits::ENTRIES`.
    pub fn new(node: u32, label: &Arc<str>, point_count: f64) -> Self {
        Self { node, point_count: point_count as u32, label: label.clone(), variant: 0 }
    }

    pub fn count_points(sources: &[Self]) -> usize {
        sources.iter().map(|source| source.point_count as usize).sum()
    }
}

/// The ordering of points with equal positions. Keys map to the first point in this order.
#[derive(Clone, Copy, Debug)]
pub(crate) enum TieBreak {
    FirstLabel,
    ShortestLabel,
    FirstListed,
    LastListed,
}

impl TieBreak {
    pub fn compare_sources(self, a: &PointSource, b: &PointSource) -> Ordering {
        let ordering = match self {
            Self::FirstLabel => a.label.cmp(&b.label),
            Self::ShortestLabel => (a.label.len(), &a.label).cmp(&(b.label.len(), &b.label)),
            Self::FirstListed => Ordering::Equal,
            Self::LastListed => b.node.cmp(&a.node),
        };
        ordering.then(a.node.cmp(&b.node))
    }
}

/// Writes the positions of each source's points consecutively to the output slice.
pub(crate) trait WritePoints: Fn(&[PointSource], &mut [u64]) + Sync {}
impl<F: Fn(&[PointSource], &mut [u64]) + Sync> WritePoints for F {}

/// Points sorted by position, including duplicate positions in `TieBreak` order. Cheap to clone.
#[derive(Clone, Debug)]
pub(crate) struct Points {
    pub positions: Arc<Vec<u64>>,
    pub nodes: Arc<Vec<u32>>,
    /// Sorted by node index.
    pub sources: Arc<Vec<PointSource>>,
    /// The width of the positions, in bits.
    pub bits: u32,
}

impl Points {
    /// Builds the points of `sources`, reusing those in `previous`, a ring of the same scheme.
    pub fn build(
        sources: Vec<PointSource>,
        bits: u32,
        tie_break: TieBreak,
        previous: Option<&Self>,
        write_points: impl WritePoints,
    ) -> Result<Self> {
        let point_count = PointSource::count_points(&sources);
        limits::ENTRIES.check(point_count as f64)?;
        if point_count == 0 {
            unsupported!("no node gets a point on the ring");
        }
        let (positions, mut nodes) = match previous {
            Some(previous) => previous.update_incrementally(&sources, write_points),
            None => generate_points(&sources, write_points),
        };
        resolve_ties(&positions, &mut nodes, &sources, tie_break);
        Ok(Self { positions: positions.into(), nodes: nodes.into(), sources: sources.into(), bits })
    }

    /// Builds the points of `sources` from explicit positions. `get_positions` takes a node index.
    pub fn from_positions<I: Iterator<Item = u64>>(
        sources: Vec<PointSource>,
        bits: u32,
        get_positions: impl Fn(u32) -> I + Sync,
    ) -> Result<Self> {
        Self::build(
            sources,
            bits,
            TieBreak::FirstListed,
            None,
            |sources: &[PointSource], output: &mut [u64]| {
                let positions = sources.iter().flat_map(|source| get_positions(source.node));
                output.iter_mut().zip(positions).for_each(|(output, position)| *output = position);
            },
        )
    }

    pub fn len(&self) -> usize {
        self.positions.len()
    }

    fn update_incrementally(
        &self,
        sources: &[PointSource],
        write_points: impl WritePoints,
    ) -> (Vec<u64>, Vec<u32>) {
        let matched_indices = match_by_key(&self.sources, sources, |source| {
            (source.point_count, source.variant, &*source.label)
        });
        let old_node_count =
            self.sources.last().map_or(0, |last_source| last_source.node as usize + 1);
        let mut index_map = vec![NOBODY; old_node_count];
        let mut is_retained = vec![false; sources.len()];
        for (old_source, new_index) in self.sources.iter().zip(matched_indices) {
            let Some(new_index) = new_index else { continue };
            index_map[old_source.node as usize] = sources[new_index as usize].node;
            is_retained[new_index as usize] = true;
        }
        let added_sources = (0..sources.len()).filter(|&index| !is_retained[index]);
        let added_sources: Vec<_> = added_sources.map(|index| sources[index].clone()).collect();
        let (added_positions, added_nodes) = generate_points(&added_sources, write_points);

        let point_count = PointSource::count_points(sources);
        let mut merged_points = (Vec::with_capacity(point_count), Vec::with_capacity(point_count));
        let changed_nodes = NodeRange::enclosing(
            (self.sources.iter().map(|source| source.node))
                .filter(|&node| index_map[node as usize] != node),
        );
        let index_map = (&index_map[..], changed_nodes);
        let mut start = 0;
        for (&position, &node) in added_positions.iter().zip(&added_nodes) {
            let end = start + count_below(&self.positions[start..], position);
            self.append_retained(start..end, index_map, &mut merged_points);
            merged_points.0.push(position);
            merged_points.1.push(node);
            start = end;
        }
        self.append_retained(start..self.len(), index_map, &mut merged_points);
        merged_points
    }

    /// Appends the points in `range`, mapping nodes through `index_map` and dropping removed nodes.
    /// `index_map` is the identity outside `changed_nodes`.
    #[inline]
    fn append_retained(
        &self,
        mut range: Range<usize>,
        (index_map, changed_nodes): (&[u32], NodeRange),
        (positions, nodes): &mut (Vec<u64>, Vec<u32>),
    ) {
        // If few nodes change, the runs between their points are long, and are copied unchanged.
        while changed_nodes.len() * MIN_MEAN_RUN_LEN <= self.sources.len() {
            let run_len = count_unchanged(&self.nodes[range.clone()], changed_nodes);
            let run_end = range.start + run_len;
            positions.extend_from_slice(&self.positions[range.start..run_end]);
            nodes.extend_from_slice(&self.nodes[range.start..run_end]);
            if run_end == range.end {
                return;
            }
            let node = index_map[self.nodes[run_end] as usize];
            if node != NOBODY {
                positions.push(self.positions[run_end]);
                nodes.push(node);
            }
            range.start = run_end + 1;
        }
        let start = positions.len();
        positions.extend_from_slice(&self.positions[range.clone()]);
        nodes.extend_from_slice(&self.nodes[range]);
        // Branchless compaction: a dropped point is written and then overwritten.
        let mut write_index = start;
        for read_index in start..positions.len() {
            let node = index_map[nodes[read_index] as usize];
            positions[write_index] = positions[read_index];
            nodes[write_index] = node;
            write_index += usize::from(node != NOBODY);
        }
        positions.truncate(write_index);
        nodes.truncate(write_index);
    }

    /// Returns whether the point at `index` is unreachable, as point `index - 1` has its position.
    pub fn is_shadowed(&self, index: usize) -> bool {
        index > 0 && self.positions[index - 1] == self.positions[index]
    }
}

fn generate_points(
    sources: &[PointSource],
    write_points: impl WritePoints,
) -> (Vec<u64>, Vec<u32>) {
    let point_count = PointSource::count_points(sources);
    let mut positions = vec![0; point_count];
    if point_count <= GROUP_POINTS {
        write_points(sources, &mut positions);
    } else {
        let mut remaining_positions = &mut positions[..];
        let groups = sources.chunks(sources.len().div_ceil(point_count / GROUP_POINTS + 1));
        let split_group = |group| {
            Some((group, remaining_positions.split_off_mut(..PointSource::count_points(group))?))
        };
        let groups: Vec<_> = groups.filter_map(split_group).collect();
        parallel::for_each(groups, |(group, positions)| write_points(group, positions));
    }
    let mut nodes = Vec::with_capacity(point_count);
    sources
        .iter()
        .for_each(|source| nodes.resize(nodes.len() + source.point_count as usize, source.node));

    let mut sorted_points = (vec![0; point_count], vec![0; point_count]);
    sort_points((&positions, &nodes), &mut sorted_points.0, &mut sorted_points.1);
    sorted_points
}

vectorized! {
    /// Returns the number of leading `nodes` outside `changed_nodes`.
    fn count_unchanged(nodes: &[u32], changed_nodes: NodeRange) -> usize {
        if changed_nodes.len() == 0 {
            return nodes.len();
        }
        find_first_pair(nodes, nodes, |node, _| changed_nodes.contains(node)).unwrap_or(nodes.len())
    }
}

vectorized! {
    fn find_first_tie(positions: &[u64]) -> Option<usize> {
        let next_positions = positions.get(1..)?;
        find_first_pair(positions, next_positions, |position, next_position| position == next_position)
    }
}

fn resolve_ties(
    positions: &[u64],
    nodes: &mut [u32],
    sources: &[PointSource],
    tie_break: TieBreak,
) {
    // A source's index is its node index minus the number of preceding nodes without points.
    let missing_count = sources[sources.len() - 1].node as usize + 1 - sources.len();
    let find_source = |&node: &u32| {
        let candidates = &sources
            [(node as usize).saturating_sub(missing_count)..sources.len().min(node as usize + 1)];
        &candidates[candidates.partition_point(|source| source.node < node)]
    };
    let mut start = 0;
    while let Some(offset) = find_first_tie(&positions[start..]) {
        start += offset;
        let tie_count =
            positions[start..].iter().take_while(|&&position| position == positions[start]).count();
        nodes[start..start + tie_count]
            .sort_unstable_by(|a, b| tie_break.compare_sources(find_source(a), find_source(b)));
        start += tie_count;
    }
}

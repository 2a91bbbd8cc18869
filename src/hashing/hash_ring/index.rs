//! The lookup index of a [`HashRing`](super::HashRing). 99% of lookups take one memory read, and
//! the first three replicas take one more.

use std::sync::Arc;

use crate::hashing::placement::NOBODY;
use crate::hashing::placement::points::Points;

/// Number of points stored inline in each cell.
const ENTRIES_PER_CELL: usize = 3;

/// One of the equal-width position ranges that partition the ring.
#[derive(Clone, Copy)]
#[repr(align(16))]
struct IndexCell {
    /// The first points at or after the cell's start. An entry's high bits are the point's offset
    /// in the cell, or all ones if the point is beyond the cell. The low bits are its node index.
    entries: [u32; ENTRIES_PER_CELL],
    /// Index of the point in `entries[0]`.
    first_point: u32,
}

/// Maps ring positions to nodes. `RingIndex::default()` has no points. Cheap to clone.
#[derive(Clone, Default)]
pub(super) struct RingIndex {
    cells: Arc<[IndexCell]>,
    /// Mask of the entry bits that store the node index.
    node_mask: u32,
    positions: Arc<Vec<u64>>,
    nodes: Arc<Vec<u32>>,
    /// For each point, the second and third distinct nodes clockwise from it.
    successors: Arc<[[u32; 2]]>,
    /// For each point, the distance in points to the previous point of the same node.
    gaps: Arc<[u32]>,
    /// The number of nodes that have points.
    node_count: usize,
}

/// Returns the index of the cell that contains `position`, and the scaled offset within that cell.
#[inline(always)]
fn locate_cell(position: u32, cell_count: usize) -> (usize, u32) {
    let scaled_position = u64::from(position) * cell_count as u64;
    ((scaled_position >> 32) as usize, scaled_position as u32)
}

impl RingIndex {
    pub fn new(points: &Points) -> Self {
        let last_node = points.sources[points.sources.len() - 1].node;
        let node_mask = (last_node + 1).next_power_of_two() - 1;
        Self {
            cells: build_cells(points, node_mask),
            node_mask,
            positions: points.positions.clone(),
            nodes: points.nodes.clone(),
            successors: compute_successors(&points.nodes),
            gaps: compute_gaps(&points.nodes, last_node),
            node_count: points.sources.len(),
        }
    }

    /// Returns the point index and node index of the first point at or after `position`. If
    /// `position` is beyond the last point, returns `(nodes.len(), nodes[0])`.
    #[inline(always)]
    fn find_point(&self, position: u32) -> (usize, usize) {
        let (cell_index, offset) = locate_cell(position, self.cells.len());
        let Some(cell) = self.cells.get(cell_index) else { return (0, usize::MAX) };
        let min_entry = offset & !self.node_mask;
        let skipped_count =
            usize::from(cell.entries[0] < min_entry) + usize::from(cell.entries[1] < min_entry);
        let entry = cell.entries[skipped_count];
        if entry > offset | self.node_mask {
            return (cell.first_point as usize + skipped_count, (entry & self.node_mask) as usize);
        }
        self.search_cell(cell_index, position)
    }

    /// Binary search fallback of `find_point`, used if `position` follows all `ENTRIES_PER_CELL`
    /// inline entries of its cell, or its offset ties with an entry's.
    #[cold]
    fn search_cell(&self, cell_index: usize, position: u32) -> (usize, usize) {
        let start = self.cells[cell_index].first_point as usize;
        let end = self
            .cells
            .get(cell_index + 1)
            .map_or(self.nodes.len(), |next_cell| next_cell.first_point as usize);
        let point_index = start
            + self.positions[start..end]
                .partition_point(|&point_position| point_position < position.into());
        (point_index, *self.nodes.get(point_index).unwrap_or(&self.nodes[0]) as usize)
    }

    /// Returns the node index for `position`, or `usize::MAX` if the ring has no points.
    #[inline(always)]
    pub fn find_node(&self, position: u32) -> usize {
        let (_, node) = self.find_point(position);
        node
    }

    #[inline(always)]
    pub fn iter_replicas(&self, position: u32, replica_count: usize) -> ReplicaCursor<'_> {
        let (start, first_node) = self.find_point(position);
        let [second_node, third_node] = self.successors.get(start).copied().unwrap_or_default();
        let first_nodes = [first_node, second_node as usize, third_node as usize];
        ReplicaCursor {
            index: self,
            first_nodes,
            start,
            scanned_count: 0,
            yielded_count: 0,
            replica_count: replica_count.min(self.node_count),
        }
    }

    /// Scans from point `start + scanned_count` to the next node not seen since `start`. Returns
    /// the updated `scanned_count` and that node.
    fn find_next_distinct_node(&self, start: usize, mut scanned_count: usize) -> (usize, usize) {
        loop {
            let point_index = (start + scanned_count) % self.nodes.len();
            scanned_count += 1;
            // The node is unseen if its previous point precedes `start`.
            if self.gaps[point_index] as usize >= scanned_count {
                return (scanned_count, self.nodes[point_index] as usize);
            }
        }
    }
}

fn build_cells(points: &Points, node_mask: u32) -> Arc<[IndexCell]> {
    let cell_count = points.len() * 4 / 3 + 1;
    let mut point_counts = vec![0_u32; cell_count];
    let mut entries = Vec::with_capacity(points.len() + ENTRIES_PER_CELL);
    entries.extend(points.positions.iter().zip(points.nodes.iter()).map(|(&position, &node)| {
        let (cell_index, offset) = locate_cell(position as u32, cell_count);
        point_counts[cell_index] += 1;
        offset & !node_mask | node
    }));
    entries.extend([entries[0]; ENTRIES_PER_CELL]);

    let mut first_point = 0;
    let build_cell = |point_count: u32| {
        let next_entries = &entries[first_point as usize..][..ENTRIES_PER_CELL];
        let compute_overflow_mask =
            |entry_index| if (entry_index as u32) < point_count { 0 } else { !node_mask };
        let cell = IndexCell {
            entries: std::array::from_fn(|index| {
                next_entries[index] | compute_overflow_mask(index)
            }),
            first_point,
        };
        first_point += point_count;
        cell
    };
    point_counts.into_iter().map(build_cell).collect()
}

/// Computes `successors`, with a trailing sentinel entry that repeats the first point's.
fn compute_successors(nodes: &[u32]) -> Arc<[[u32; 2]]> {
    let mut next_nodes = [NOBODY; 3];
    let mut found_count = 0;
    for node in nodes {
        if found_count < next_nodes.len() && !next_nodes.contains(node) {
            next_nodes[found_count] = *node;
            found_count += 1;
        }
    }
    let mut successors = vec![[next_nodes[1], next_nodes[2]]; nodes.len() + 1];
    for (pair, &node) in successors.iter_mut().zip(nodes).rev() {
        // Move the point's node to the front of `next_nodes`.
        let [first_node, second_node, third_node] = next_nodes;
        if node != first_node {
            next_nodes =
                [node, first_node, if node == second_node { third_node } else { second_node }];
        }
        *pair = [next_nodes[1], next_nodes[2]];
    }
    successors.into()
}

fn compute_gaps(nodes: &[u32], last_node: u32) -> Arc<[u32]> {
    // The predecessor of a node's first point is its last point, wrapping around the ring.
    let mut previous_points = vec![0_u32; last_node as usize + 1];
    for (point_index, &node) in nodes.iter().enumerate() {
        previous_points[node as usize] = point_index.wrapping_sub(nodes.len()) as u32;
    }
    let compute_gap = |(point_index, &node): (usize, &u32)| {
        let previous_point =
            std::mem::replace(&mut previous_points[node as usize], point_index as u32);
        (point_index as u32).wrapping_sub(previous_point)
    };
    nodes.iter().enumerate().map(compute_gap).collect()
}

/// A clockwise traversal of the ring that yields each node once.
#[derive(Clone, Copy)]
pub(super) struct ReplicaCursor<'a> {
    index: &'a RingIndex,
    /// The first three nodes, which are precomputed.
    first_nodes: [usize; 3],
    start: usize,
    scanned_count: usize,
    yielded_count: usize,
    replica_count: usize,
}

impl ReplicaCursor<'_> {
    /// Returns the number of nodes not yet yielded.
    pub fn remaining_count(&self) -> usize {
        self.replica_count - self.yielded_count
    }

    #[inline(always)]
    pub fn next_node(&mut self) -> Option<usize> {
        if self.yielded_count == self.replica_count {
            return None;
        }
        self.yielded_count += 1;
        if let Some(&node) = self.first_nodes.get(self.yielded_count - 1) {
            return Some(node);
        }
        // The first scan must skip the nodes already yielded from `first_nodes`.
        let step_count = if self.scanned_count == 0 { self.yielded_count } else { 1 };
        let mut node = 0;
        for _ in 0..step_count {
            (self.scanned_count, node) =
                self.index.find_next_distinct_node(self.start, self.scanned_count);
        }
        Some(node)
    }
}

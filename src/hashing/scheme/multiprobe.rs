//! Multi-probe consistent hashing.
//!
//! Source: Appleton and O'Reilly, "Multi-probe consistent hashing" (2015).
//! Algorithm: each key is hashed `k` times onto a ring, and maps to the node with the least
//! clockwise distance from any probe. The peak-to-mean load tends to `k / (k - 1)`.
//! Cost: one point per node, and `k` ring lookups per key. Distances are compared in 32-bit lanes,
//! and in full only if that leaves the nearest point undecided.

use std::any::Any;
use std::hint::select_unpredictable;
use std::sync::Arc;

use super::{
    Capabilities, CostEstimate, DependsOn, Entry, HASH, MinimalDisruption, OptionSpec, Scheme,
    collect_unweighted_nodes,
};
use crate::hashing::cluster::{Cluster, Node};
use crate::hashing::hash::Hash;
use crate::hashing::hash::mix::compute_splitmix64;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::points::{PointSource, Points, TieBreak};
use crate::hashing::placement::{Arcs, Lookup, Placement, Scores, Shape};
use crate::util::error::Result;
use crate::util::simd::{map_lanes, pad_block, vectorized};

pub(crate) const ENTRY: Entry = Entry {
    name: "multiprobe",
    summary: "one point per node, several probes per key (Appleton and O'Reilly 2015)",
    option_specs: &[HASH, OptionSpec::new("probes", "21", "probes for each key")],
    capabilities: Capabilities {
        supports_weights: false,
        has_exact_shares: false,
        minimal_disruption: MinimalDisruption::Always,
    },
    build: |options| {
        Ok(Arc::new(MultiProbeScheme {
            hash: options.parse_hash()?,
            probe_count: options.parse_in_range("probes", 1..=10_000)?,
        }))
    },
};

/// Index cells per ring point. At 16, few probes exceed both points of their cell and need
/// `find_next_point`. `MAX_CELLS` caps the index size so that it fits in the CPU cache.
const CELLS_PER_POINT: usize = 16;
const MAX_CELLS: usize = 1 << 16;
const LANES: usize = 64;
/// Two truncated distances that differ by at most this value may be in either order.
const TRUNCATION_ERROR: u32 = 2;

/// Returns the high half of `position` without its lowest bit. Those 31 bits of a probe do not
/// depend on the last step of SplitMix64, so the compiler omits that step.
#[inline(always)]
fn truncate_position(position: u64) -> u32 {
    (position >> 32) as u32 & !1
}

struct MultiProbeScheme {
    hash: Hash,
    probe_count: u64,
}

struct MultiProbeLookup {
    ring: Arcs,
    probe_count: u64,
    /// The ring position of each node, by node index.
    points: Vec<u64>,
    /// For each equal-width cell of the ring, the first two points at or after its start,
    /// after [`truncate_position`].
    cells: Vec<[u32; 2]>,
    /// The node index of each cell's first point.
    first_nodes: Vec<u32>,
    /// The right shift that converts a truncated position to its cell index.
    shift: u32,
}

impl Scheme for MultiProbeScheme {
    fn key_map(&self) -> KeyMap {
        KeyMap::new(self.hash.clone())
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        // Uses `compute_splitmix64` index `u64::MAX - 1`, disjoint from the probes' `0..probe_count`.
        let hash_node =
            |node: &Node| compute_splitmix64(self.hash.of(node.name.as_bytes()), u64::MAX - 1);
        let points: Vec<_> = cluster.iter().map(hash_node).collect();
        let create_source =
            |index: u32| PointSource::new(index, &cluster[index as usize].name, 1.0);
        let sources = collect_unweighted_nodes(cluster)?.into_iter().map(create_source).collect();
        let write_positions = |sources: &[PointSource], positions: &mut [u64]| {
            for (position, source) in positions.iter_mut().zip(sources) {
                *position = points[source.node as usize];
            }
        };
        let ring = Arcs::from_successor_points(Points::build(
            sources,
            64,
            TieBreak::FirstLabel,
            None,
            write_positions,
        )?);
        let lookup = MultiProbeLookup::new(ring, points, self.probe_count);
        Ok(Placement::new(cluster, self.key_map(), Shape::Computed(Arc::new(lookup))))
    }

    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        Ok(CostEstimate {
            entry_count: cluster.len() as f64,
            nanos_per_key: 2.0 * self.probe_count as f64,
        })
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Names
    }
}

impl MultiProbeLookup {
    fn new(ring: Arcs, points: Vec<u64>, probe_count: u64) -> Self {
        let sorted_points = ring.ends();
        let cell_count =
            (CELLS_PER_POINT * sorted_points.len()).min(MAX_CELLS).max(2 * sorted_points.len());
        let shift = u64::BITS - cell_count.next_power_of_two().ilog2();
        let mut next_index = 0;
        let mut cells = Vec::new();
        let mut first_nodes = Vec::new();
        for cell in 0..=u64::MAX >> shift {
            next_index += sorted_points[next_index..]
                .iter()
                .take_while(|&&point| point < cell << shift)
                .count();
            cells.push(
                [next_index, next_index + 1]
                    .map(|index| truncate_position(sorted_points[index % sorted_points.len()])),
            );
            first_nodes.push(ring.get_holders(next_index)[0]);
        }
        Self { ring, probe_count, points, cells, first_nodes, shift: shift - u32::BITS }
    }

    /// Returns, for each of `keys`, the node with the least clockwise distance from any probe.
    #[inline(always)]
    fn find_nearest_nodes<const N: usize>(&self, keys: &[u64; N]) -> [u32; N] {
        // The minimum wrapped distance to a point that precedes a probe in the same cell.
        let wraparound_distance = u32::MAX << self.shift;
        let mut min_distances = [u32::MAX; N];
        let mut second_distances = [u32::MAX; N];
        let mut nearest_points = [0; N];
        let mut probes = [0; N];
        let mut cell_indices = [0; N];
        let mut cells = [[0; 2]; N];
        let mut distances = [0; N];
        for probe_index in 0..self.probe_count {
            for lane in 0..N {
                probes[lane] = truncate_position(compute_splitmix64(keys[lane], probe_index));
                cell_indices[lane] = probes[lane] >> self.shift;
            }
            // `cells` is loaded in a separate loop, because scalar loads outperform a SIMD gather.
            for lane in 0..N {
                cells[lane] = self.cells[cell_indices[lane] as usize];
            }
            let mut max_distance = 0;
            for lane in 0..N {
                let [first_point, second_point] = cells[lane];
                distances[lane] = first_point
                    .wrapping_sub(probes[lane])
                    .min(second_point.wrapping_sub(probes[lane]));
                max_distance = max_distance.max(distances[lane]);
            }
            if max_distance >= wraparound_distance {
                // The probe follows both points of its cell.
                for lane in 0..N {
                    if distances[lane] >= wraparound_distance {
                        let point =
                            self.find_next_point(compute_splitmix64(keys[lane], probe_index));
                        distances[lane] = truncate_position(point).wrapping_sub(probes[lane]);
                    }
                }
            }
            for lane in 0..N {
                let (distance, min_distance) = (distances[lane], min_distances[lane]);
                let point = probes[lane].wrapping_add(distance);
                nearest_points[lane] =
                    select_unpredictable(distance < min_distance, point, nearest_points[lane]);
                second_distances[lane] = distance.max(min_distance).min(second_distances[lane]);
                min_distances[lane] = distance.min(min_distance);
            }
        }
        std::array::from_fn(|lane| {
            // At distance 0, the point may precede the probe.
            let is_certain = min_distances[lane] > 0
                && second_distances[lane] - min_distances[lane] > TRUNCATION_ERROR;
            match is_certain {
                true => self.find_point_owner(nearest_points[lane]),
                false => self.compare_full_distances(keys[lane]),
            }
        })
    }

    /// Returns the node of the first point whose truncated position is `point`.
    #[inline]
    fn find_point_owner(&self, point: u32) -> u32 {
        let cell = (point >> self.shift) as usize;
        match self.cells[cell][0] == point {
            true => self.first_nodes[cell],
            false => self.ring.primary(u64::from(point) << 32),
        }
    }

    /// Slow path of `find_nearest_nodes`. On a tie, the earlier probe is used.
    #[cold]
    fn compare_full_distances(&self, key: u64) -> u32 {
        let probes = (0..self.probe_count).map(|probe_index| compute_splitmix64(key, probe_index));
        let nearest_probe =
            probes.min_by_key(|&probe| self.find_next_point(probe).wrapping_sub(probe));
        self.ring.primary(nearest_probe.expect("`probe_count` is at least 1"))
    }

    /// Returns the first point at or after `probe`, without using `cells`.
    #[cold]
    fn find_next_point(&self, probe: u64) -> u64 {
        self.ring.ends()[self.ring.find_arc(probe)]
    }
}

vectorized! {
    fn find_holders(lookup: &MultiProbeLookup, positions: &[u64], holders: &mut [u32]) {
        map_lanes::<LANES, _>(
            positions,
            holders,
            #[inline(always)]
            |keys| lookup.find_nearest_nodes(keys),
            |&[key]| [lookup.primary(key)],
        );
    }
}

vectorized! {
    /// Sets `marks` for the keys that are at least as close to `added_point` as to their entry in
    /// `current_points`.
    fn mark_closer_keys(positions: &[u64], probe_count: u64, current_points: &[u64], added_point: u64, marks: &mut [bool]) {
        let blocks = positions.chunks(LANES).zip(current_points.chunks(LANES));
        for ((keys, current_points), marks) in blocks.zip(marks.chunks_mut(LANES)) {
            let keys: [u64; LANES] = pad_block(keys);
            let current_points: [u64; LANES] = pad_block(current_points);
            let mut current_distances = [u64::MAX; LANES];
            let mut added_distances = [u64::MAX; LANES];
            for probe_index in 0..probe_count {
                for lane in 0..LANES {
                    let probe = compute_splitmix64(keys[lane], probe_index);
                    current_distances[lane] = current_distances[lane].min(current_points[lane].wrapping_sub(probe));
                    added_distances[lane] = added_distances[lane].min(added_point.wrapping_sub(probe));
                }
            }
            for (lane, mark) in marks.iter_mut().enumerate() {
                *mark |= added_distances[lane] <= current_distances[lane];
            }
        }
    }
}

impl Lookup for MultiProbeLookup {
    fn holders(&self, positions: &[u64], holders: &mut [u32]) {
        find_holders(self, positions, holders);
    }

    fn primary(&self, position: u64) -> u32 {
        self.find_nearest_nodes(&[position])[0]
    }

    fn bytes(&self) -> usize {
        self.ring.bytes()
    }

    fn index_bytes(&self) -> usize {
        let cell_bytes = size_of_val(&self.cells[..]) + size_of_val(&self.first_nodes[..]);
        self.ring.index_bytes() + cell_bytes + size_of_val(&self.points[..])
    }

    fn scores(&self) -> Option<&dyn Scores> {
        Some(self)
    }
}

impl Scores for MultiProbeLookup {
    fn is_compatible_with(&self, before: &dyn Any) -> bool {
        before
            .downcast_ref()
            .is_some_and(|old_lookup: &Self| old_lookup.probe_count == self.probe_count)
    }

    fn max_added_nodes(&self) -> usize {
        3
    }

    fn mark_outscored(
        &self,
        positions: &[u64],
        last_holders: &[u32],
        added_nodes: &[u32],
        marks: &mut [bool],
    ) {
        let get_point = |&node: &u32| self.points[(node as usize).min(self.points.len() - 1)];
        let current_points: Vec<_> = last_holders.iter().map(get_point).collect();
        for added_node in added_nodes {
            mark_closer_keys(
                positions,
                self.probe_count,
                &current_points,
                get_point(added_node),
                marks,
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distances_that_differ_only_in_low_bits_select_nearest_point() {
        for key in 0..300 {
            // Three points lie within a few truncation steps of each of the first two probes.
            let probes = [0, 1].map(|probe_index| compute_splitmix64(key, probe_index));
            let compute_point = |index: u64| {
                let offset = compute_splitmix64(!key, index) >> (28 + key % 3);
                probes[index as usize % 2].wrapping_add(offset).wrapping_sub(1 << 32)
            };
            let points: Vec<_> = (0..6).map(compute_point).collect();
            let sources = (0..6).map(|node| PointSource::new(node, &"".into(), 1.0)).collect();
            let get_positions = |node: u32| [points[node as usize]].into_iter();
            let ring = Points::from_positions(sources, 64, get_positions).unwrap();
            let lookup =
                MultiProbeLookup::new(Arcs::from_successor_points(ring), points.clone(), 2);
            let compute_distance = |&node: &u32| {
                probes.map(|probe| points[node as usize].wrapping_sub(probe)).into_iter().min()
            };
            assert_eq!(Some(lookup.primary(key)), (0..6).min_by_key(compute_distance), "key {key}");
        }
    }
}

//! Ring arcs and their holders. Direction, ties, nearest-point rules, replicas and down nodes are
//! all resolved at build time, so lookups need no special cases.

use std::sync::{Arc, OnceLock};

use super::index::{ArcIndex, find_arc_from};
use super::lookup::Lookup;
use super::points::Points;
use super::replicas::ReplicaRule;
use crate::util::error::Result;
use crate::util::limits;

/// Sorted arc ends and their holders. Arc `i` covers `(ends[i - 1], ends[i]]`, and arc 0 also
/// covers all positions after the last end. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Arcs {
    points: Points,
    ends: Arc<Vec<u64>>,
    holders: Arc<Vec<u32>>,
    replica_count: usize,
    /// Built lazily, since counting keys by rank does not need it.
    index: Arc<OnceLock<ArcIndex>>,
}

impl Arcs {
    /// Builds arcs that map each position to the first point at or after it.
    pub(crate) fn from_successor_points(points: Points) -> Self {
        let ends = points.positions.clone();
        let holders = points.nodes.clone();
        Self::new(points, ends, holders, 1)
    }

    fn new(
        points: Points,
        ends: Arc<Vec<u64>>,
        holders: Arc<Vec<u32>>,
        replica_count: usize,
    ) -> Self {
        Self { points, ends, holders, replica_count, index: Arc::default() }
    }

    /// Builds arcs that map each position of a 32-bit ring to the nearest of `points`. Ties go to
    /// the preceding point.
    pub(crate) fn from_nearest_points(points: Points) -> Self {
        let positions = &points.positions;
        let next_positions = positions.iter().copied().skip(1).chain([positions[0] + (1 << 32)]);
        let midpoints = positions
            .iter()
            .zip(next_positions)
            .map(|(&position, next_position)| position.midpoint(next_position) % (1 << 32));
        let mut ends: Vec<_> = midpoints.collect();
        let mut holders = points.nodes.to_vec();
        if ends.last() < positions.last() {
            ends.rotate_right(1);
            holders.rotate_right(1);
        }
        Self::new(points, ends.into(), holders.into(), 1)
    }

    /// Replaces the holders. `holders` has `replica_count` entries per arc.
    pub(crate) fn with_holders(self, holders: Vec<u32>, replica_count: usize) -> Self {
        Self::new(self.points, self.ends, holders.into(), replica_count)
    }

    /// Assigns each arc the replicas that `rule` selects in a clockwise traversal from that arc.
    pub(crate) fn with_replicas(self, rule: &ReplicaRule) -> Result<Self> {
        let replica_count = rule.replica_count();
        if replica_count == 1 {
            return Ok(self);
        }
        limits::ENTRIES.check(self.ends.len() as f64 * replica_count as f64)?;
        // An arc's replica set is determined by its node and the next arc's replica set.
        let mut next_replicas = Vec::new();
        let mut replicas = Vec::new();
        rule.select_replicas(self.holders.iter().copied(), &mut next_replicas);
        let mut holders = vec![0; self.ends.len() * replica_count];
        for (replica_set, &node) in
            holders.chunks_exact_mut(replica_count).zip(self.holders.iter()).rev()
        {
            rule.select_replicas(
                std::iter::once(node).chain(next_replicas.iter().copied()),
                &mut replicas,
            );
            replica_set.copy_from_slice(&replicas);
            std::mem::swap(&mut next_replicas, &mut replicas);
        }
        Ok(self.with_holders(holders, replica_count))
    }

    /// Reverses the ring direction: position `p` gets the previous holders of position `!p`.
    pub(crate) fn into_reversed(self) -> Self {
        let mut ends: Vec<_> = self.ends.iter().rev().map(|end| (!end).wrapping_sub(1)).collect();
        let mut holders = self.holders.rchunks(self.replica_count).collect::<Vec<_>>().concat();
        holders.rotate_right(self.replica_count);
        // Arcs that ended just before position 0 now end at `u64::MAX`.
        let wrapped_count = ends.iter().take_while(|&&end| end == u64::MAX).count();
        ends.rotate_left(wrapped_count);
        holders.rotate_left(wrapped_count * self.replica_count);
        Self::new(self.points, ends.into(), holders.into(), self.replica_count)
    }

    pub(crate) fn points(&self) -> &Points {
        &self.points
    }

    /// Returns the last position of each arc, in ascending order.
    pub fn ends(&self) -> &[u64] {
        &self.ends
    }

    /// Returns the holders of all arcs, [`copies`](Lookup::copies) per arc.
    pub(crate) fn all_holders(&self) -> &[u32] {
        &self.holders
    }

    /// Returns the holders of `arc_index`. The index `ends.len()` wraps around to arc 0.
    #[inline]
    pub fn get_holders(&self, arc_index: usize) -> &[u32] {
        let arc_index = if arc_index == self.ends.len() { 0 } else { arc_index };
        &self.holders[arc_index * self.replica_count..][..self.replica_count]
    }

    #[inline]
    fn index(&self) -> &ArcIndex {
        self.index.get_or_init(|| ArcIndex::new(&self.ends))
    }

    /// Returns the index of the arc that contains `position`.
    #[inline(always)]
    pub(crate) fn find_arc(&self, position: u64) -> usize {
        find_arc_from(self.index().find_start_arc(position), &self.ends, position)
    }

    /// Writes the arc index of each of `positions` to `arcs`, in two passes so that reads overlap.
    pub(crate) fn find_arcs(&self, positions: &[u64], arcs: &mut [u32]) {
        let index = self.index();
        let ends = &self.ends[..];
        for (arc, &position) in arcs.iter_mut().zip(positions) {
            *arc = index.find_start_arc(position) as u32;
        }
        for (arc, &position) in arcs.iter_mut().zip(positions) {
            *arc = find_arc_from(*arc as usize, ends, position) as u32;
        }
    }
}

impl Lookup for Arcs {
    fn holders(&self, positions: &[u64], holders: &mut [u32]) {
        if self.replica_count == 1 {
            let arc_holders = self.all_holders();
            self.find_arcs(positions, holders);
            holders.iter_mut().for_each(|holder| *holder = arc_holders[*holder as usize]);
        } else {
            for (replica_set, &position) in
                holders.chunks_exact_mut(self.replica_count).zip(positions)
            {
                replica_set.copy_from_slice(self.get_holders(self.find_arc(position)));
            }
        }
    }

    #[inline(always)]
    fn primary(&self, position: u64) -> u32 {
        self.holders[self.find_arc(position) * self.replica_count]
    }

    fn copies(&self) -> usize {
        self.replica_count
    }

    /// Returns the minimum size of the positions and `holders` in bytes, excluding `index`.
    fn bytes(&self) -> usize {
        let position_size =
            if self.points.bits <= 32 { size_of::<u32>() } else { size_of::<u64>() };
        self.ends.len() * position_size + size_of_val(&self.holders[..])
    }

    /// Returns the size of `index` in bytes, plus the unused high halves of 32-bit positions stored
    /// as `u64`.
    fn index_bytes(&self) -> usize {
        let stored_bytes = size_of_val(self.ends()) + size_of_val(self.all_holders());
        stored_bytes + self.ends.len() * size_of::<u32>() - self.bytes()
    }
}

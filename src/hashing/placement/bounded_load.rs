//! Consistent hashing with bounded loads: keys overflow from a node at capacity to the next point.

use super::arcs::Arcs;
use crate::hashing::cluster::Cluster;

/// A ring that bounds each node's load at `factor` times its fair load.
#[derive(Clone, Debug)]
pub struct BoundedLoadRing {
    pub(crate) arcs: Arcs,
    /// The load bound, as a multiple of the fair load.
    pub(crate) factor: f64,
    /// Whether keys overflow to the preceding arc instead of the following one.
    pub(crate) is_counterclockwise: bool,
}

impl BoundedLoadRing {
    /// Returns the maximum number of keys, out of `key_count`, for a node with fair share `share`.
    pub(crate) fn compute_capacity(&self, key_count: u64, share: f64) -> u64 {
        // The 1e-14 tolerance keeps floating-point error from making `ceil` add 1 to an integer.
        (self.factor * key_count as f64 * share * (1.0 - 1e-14)).ceil() as u64
    }
}

/// The mutable state of a bounded-load ring during key assignment.
#[derive(Debug)]
pub(super) struct BoundedLoadState<'a> {
    arcs: &'a Arcs,
    remaining_capacity: Vec<u64>,
    /// For each arc, a skip pointer to a later arc. Skipped arcs have no `remaining_capacity`.
    next_arcs: Vec<u32>,
}

impl<'a> BoundedLoadState<'a> {
    pub fn new(ring: &'a BoundedLoadRing, cluster: &Cluster, key_count: u64) -> Self {
        let compute_capacity = |share| ring.compute_capacity(key_count, share);
        let arc_count = ring.arcs.ends().len() as u32;
        let step = if ring.is_counterclockwise { arc_count - 1 } else { 1 };
        Self {
            arcs: &ring.arcs,
            remaining_capacity: cluster.weight_shares().into_iter().map(compute_capacity).collect(),
            next_arcs: (0..arc_count).map(|arc| (arc + step) % arc_count).collect(),
        }
    }

    pub fn assign(&mut self, positions: &[u64], holders: &mut [u32]) {
        let nodes = self.arcs.all_holders();
        self.arcs.find_arcs(positions, holders);
        for holder in holders {
            let mut node = nodes[*holder as usize];
            if self.remaining_capacity[node as usize] == 0 {
                node = nodes[self.find_available_arc(*holder) as usize];
            }
            let remaining_capacity = &mut self.remaining_capacity[node as usize];
            *remaining_capacity = remaining_capacity.saturating_sub(1);
            *holder = node;
        }
    }

    /// Returns the first arc at or after `start_arc` whose node has `remaining_capacity > 0`.
    fn find_available_arc(&mut self, start_arc: u32) -> u32 {
        let nodes = self.arcs.all_holders();
        let mut arc = start_arc;
        // The loop is bounded in case more than `key_count` keys are assigned.
        for _ in 0..nodes.len() {
            if self.remaining_capacity[nodes[arc as usize] as usize] > 0 {
                break;
            }
            arc = self.next_arcs[arc as usize];
        }
        // Path compression: later keys reach `arc` in one step.
        let mut visited_arc = start_arc;
        while visited_arc != arc {
            visited_arc = std::mem::replace(&mut self.next_arcs[visited_arc as usize], arc);
        }
        arc
    }
}

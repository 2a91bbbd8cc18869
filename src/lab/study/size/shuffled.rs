//! An ideal scheme that is cheap to evaluate: many equal arcs, assigned to nodes at random.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::SplitMix64;

use crate::hashing::cluster::{Cluster, Node};
use crate::hashing::hash::low_bits_mask;
use crate::hashing::hash::mix::Purpose;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::points::{PointSource, Points, TieBreak};
use crate::hashing::placement::{Arcs, Placement, ReplicaRule, Shape};
use crate::hashing::scheme::{CostEstimate, Scheme};
use crate::util::error::Result;

pub(super) struct ShuffledArcs {
    pub key_map: KeyMap,
    pub replica_count: usize,
}

impl ShuffledArcs {
    /// Returns the arc count per node. It is higher if `replica_count > 1`, because replica
    /// placement adds variance to the node loads.
    fn compute_arcs_per_node(&self, cluster: &Cluster) -> f64 {
        let target_arc_count = if self.replica_count == 1 { 200.0 } else { 5000.0 };
        (4e6 / cluster.len() as f64)
            .min(target_arc_count)
            .max(20_000.0 / cluster.len() as f64)
            .ceil()
    }
}

impl Scheme for ShuffledArcs {
    fn key_map(&self) -> KeyMap {
        self.key_map.clone()
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        let (shares, arc_count) = (
            cluster.weight_shares(),
            self.compute_arcs_per_node(cluster) * cluster.live().count() as f64,
        );
        let build_source = |(index, node): (u32, &Node)| {
            PointSource::new(
                index,
                &node.name,
                (arc_count * shares[index as usize]).round().max(1.0),
            )
        };
        let sources: Vec<_> = cluster.live().map(build_source).collect();
        // Positions are generated in one buffer because they are shuffled across all nodes.
        let (point_count, bits) = (PointSource::count_points(&sources), self.key_map.bits());
        let (max_position, divisor) = (low_bits_mask(bits), point_count as u64);
        let (quotient, remainder) = (max_position / divisor, max_position % divisor);
        let mut ends: Vec<_> = (1..=divisor)
            .map(|arc_number| arc_number * quotient + arc_number * remainder / divisor)
            .collect();
        ends.shuffle(&mut SplitMix64::seed_from_u64(
            cluster.trial_seed().unwrap_or_default().derive_seed(Purpose::Sample),
        ));
        let mut offsets = vec![0; cluster.len()];
        sources.iter().fold(0, |offset, source| {
            offsets[source.node as usize] = offset;
            offset + source.point_count as usize
        });
        let write_positions = |sources: &[PointSource], positions: &mut [u64]| {
            positions
                .copy_from_slice(&ends[offsets[sources[0].node as usize]..][..positions.len()]);
        };
        let arcs = Arcs::from_successor_points(Points::build(
            sources,
            bits,
            TieBreak::FirstListed,
            None,
            write_positions,
        )?);
        let rule = ReplicaRule::without_zones(cluster.len(), self.replica_count);
        Ok(Placement::new(cluster, self.key_map(), Shape::Arcs(arcs.with_replicas(&rule)?)))
    }

    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        Ok(CostEstimate {
            entry_count: 2.0 * self.compute_arcs_per_node(cluster) * cluster.len() as f64,
            nanos_per_key: 0.0,
        })
    }
}

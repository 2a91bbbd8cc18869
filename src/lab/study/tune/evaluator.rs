//! Evaluates the peak-to-mean load and remapped fraction of a weight vector.

use crate::catalog::NamedScheme;
use crate::hashing::cluster::{Cluster, NodeMatching};
use crate::hashing::hash::low_bits_mask;
use crate::hashing::placement::{Placement, Shape, for_each_difference};
use crate::lab::engine::{Job, RankedKeys};
use crate::lab::keys::Keys;
use crate::lab::metrics::{Loads, MovementMetrics};
use crate::util::error::Result;

/// Work is in units of about 1 ns and is estimated from input sizes alone, so that the search is
/// deterministic across machines.
const WORK_PER_ENTRY: f64 = 9.0;
const WORK_PER_NODE: f64 = 300.0;
const WORK_PER_KEY_RANGE: f64 = 150.0;

/// A weight vector and its measured results.
#[derive(Clone)]
pub(super) struct WeightTrial {
    pub weights: Vec<f64>,
    /// Each node's load divided by its fair share, or NaN if the node is not live.
    pub load_ratios: Vec<f64>,
    pub peak: f64,
    pub moved_fraction: f64,
    placement: Placement,
}

/// Evaluates weight vectors against an initial placement.
pub(super) struct WeightEvaluator<'a> {
    scheme: &'a NamedScheme,
    initial_placement: &'a Placement,
    /// The initial cluster, with explicit capacities.
    cluster: Cluster,
    keys: &'a Keys,
    loads: Loads,
    /// `None` for exact shares, or if the scheme is not a ring.
    ranked_keys: Option<RankedKeys>,
    pub work_done: f64,
}

impl<'a> WeightEvaluator<'a> {
    /// Creates an evaluator. `loads` must be the loads of `initial_placement` on `keys`.
    pub fn new(
        scheme: &'a NamedScheme,
        initial_placement: &'a Placement,
        keys: &'a Keys,
        loads: &Loads,
    ) -> Result<Self> {
        let cluster = initial_placement.cluster().edited(&[])?;
        let cluster = cluster.map_nodes(|_, node| node.capacity = Some(node.capacity()))?;
        Ok(Self {
            scheme,
            initial_placement,
            cluster,
            keys,
            loads: loads.clone(),
            ranked_keys: RankedKeys::new(keys, initial_placement)?,
            work_done: 0.0,
        })
    }

    /// Returns the trial for the unchanged weights.
    pub fn build_baseline_trial(&self) -> WeightTrial {
        let weights = self.cluster.iter().map(|node| node.weight).collect();
        Self::build_trial(weights, &self.loads, 0.0, self.initial_placement.clone())
    }

    fn build_trial(
        weights: Vec<f64>,
        loads: &Loads,
        moved_fraction: f64,
        placement: Placement,
    ) -> WeightTrial {
        let load_ratios =
            (0..weights.len()).map(|node| loads.load_ratio(node).unwrap_or(f64::NAN)).collect();
        WeightTrial { weights, load_ratios, peak: loads.peak_to_mean(), moved_fraction, placement }
    }

    pub fn build_cluster(&self, weights: &[f64]) -> Result<Cluster> {
        self.cluster.map_nodes(|index, node| node.weight = weights[index])
    }

    /// Evaluates `weights`, or returns an error if the scheme rejects them. A ring is built
    /// incrementally from that of `base_trial`.
    pub fn evaluate_weights(
        &mut self,
        weights: Vec<f64>,
        base_trial: &WeightTrial,
    ) -> Result<WeightTrial> {
        let cluster = self.build_cluster(&weights)?;
        let cost = self.scheme.scheme.estimate_cost(&cluster)?;
        self.work_done += cost.entry_count * WORK_PER_ENTRY + cluster.len() as f64 * WORK_PER_NODE;
        let base_placement = if self.initial_placement.points().is_some() {
            &base_trial.placement
        } else {
            self.initial_placement
        };
        let placement = self.scheme.scheme.place_after(base_placement, &cluster)?;
        let (loads, moved_fraction) = match self.evaluate_ring_difference(&placement) {
            Some(result) => result,
            None => {
                let key_count = self.keys.key_count().unwrap_or(0) as f64;
                self.work_done += 3.0 * key_count * cost.nanos_per_key.max(2.0);
                self.evaluate_by_counting(&placement)?
            }
        };
        Ok(Self::build_trial(weights, &loads, moved_fraction, placement))
    }

    /// Returns the loads and remapped fraction from the ranges whose holders change, or `None` if
    /// the placements are not comparable rings.
    fn evaluate_ring_difference(&mut self, placement: &Placement) -> Option<(Loads, f64)> {
        let (Shape::Arcs(old_arcs), Shape::Arcs(new_arcs)) =
            (self.initial_placement.shape(), placement.shape())
        else {
            return None;
        };
        let key_map = self.initial_placement.key_map();
        if placement.key_map() != key_map || placement.copies() != self.initial_placement.copies() {
            return None;
        }
        let (load_per_weight, max_position) =
            (self.keys.weight_unit(key_map), low_bits_mask(key_map.bits()));
        let mut loads = self.loads.clone();
        let mut moved_fraction = 0.0;
        for_each_difference(
            [old_arcs, new_arcs],
            |old_node, new_node| old_node == new_node,
            |range, [old_holders, new_holders]| {
                let weight = match &self.ranked_keys {
                    Some(ranks) => {
                        self.work_done += WORK_PER_KEY_RANGE;
                        let previous_end = range.start().checked_sub(1);
                        let previous_weight =
                            previous_end.map_or(0, |end| ranks.get_cumulative_weight(end));
                        (ranks.get_cumulative_weight(*range.end()) - previous_weight).into()
                    }
                    None => (u128::from(max_position.min(*range.end())) + 1)
                        .saturating_sub((*range.start()).into()),
                };
                let load = weight as f64 * load_per_weight;
                for (holders, delta) in [(old_holders, -load), (new_holders, load)] {
                    for &node in holders {
                        loads
                            .loads
                            .get_mut(node as usize)
                            .into_iter()
                            .for_each(|sum| *sum += delta);
                    }
                }
                moved_fraction += load
                    * new_holders.iter().filter(|node| !old_holders.contains(node)).count() as f64;
            },
        );
        loads.live_total = self.cluster.live().map(|(node, _)| loads.loads[node as usize]).sum();
        let moved_fraction = moved_fraction / loads.total;
        Some((loads, moved_fraction))
    }

    fn evaluate_by_counting(&self, placement: &Placement) -> Result<(Loads, f64)> {
        let matching =
            NodeMatching::match_by_name(placement.cluster(), self.initial_placement.cluster());
        // The remapped fraction is symmetric, so one job yields both it and the new loads.
        let mut job = Job::new(placement.clone());
        job.add_comparison(self.initial_placement, &matching, false);
        let counts = job.count(self.keys)?;
        let movement =
            MovementMetrics::from_placements(placement, self.initial_placement, &matching)
                .with_counts(&counts, 0);
        Ok((Loads::new(placement, &counts, self.keys), movement.moved_fraction))
    }
}

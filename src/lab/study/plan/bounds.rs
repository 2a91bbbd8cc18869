//! Properties of a plan that can be computed without placing keys.

use super::rollout::{Order, Rollout};
use super::settings::Plan;
use crate::hashing::cluster::{Capacity, Node};
use crate::util::error::Result;
use crate::util::limits;

const MAX_MACHINES_FOR_EXHAUSTIVE_SEARCH: usize = 32;

pub(super) struct PlanBounds {
    pub max_node_count: usize,
    pub has_down_nodes: bool,
}

impl Plan {
    pub(super) fn max_origin(&self) -> Option<f64> {
        self.traffic.and_then(|traffic| traffic.max_origin)
    }

    /// Returns the batch sizes to try, in descending order. Above
    /// `MAX_MACHINES_FOR_EXHAUSTIVE_SEARCH`, returns only the smallest batch size per step count,
    /// and the sizes that divide the first zone.
    pub(super) fn list_batch_sizes(&self) -> Vec<usize> {
        let machine_count = self.rollout.count_machines(&self.cluster);
        if self.batch.is_some() || self.max_origin().is_none() {
            return vec![self.batch.unwrap_or(1)];
        }
        if machine_count <= MAX_MACHINES_FOR_EXHAUSTIVE_SEARCH {
            return (1..=machine_count).rev().collect();
        }
        let mut batch_sizes: Vec<_> =
            (1..=machine_count).map(|step_count| machine_count.div_ceil(step_count)).collect();
        let zones = self.rollout.list_machine_zones(&self.cluster);
        let zone_size = zones.iter().take_while(|&&zone| zone == zones[0]).count();
        batch_sizes.extend((1..=zone_size).filter(|&size| zone_size.is_multiple_of(size)));
        batch_sizes.sort_unstable_by(|a, b| b.cmp(a));
        batch_sizes.dedup();
        batch_sizes
    }

    /// Iterates over the clusters without placing keys, so that an invalid step is rejected early.
    pub(super) fn compute_bounds(&self) -> Result<PlanBounds> {
        let machine_count = self.rollout.count_machines(&self.cluster);
        let batch_size = self.batch.unwrap_or(1);
        limits::PLAN.check((machine_count.div_ceil(batch_size) * self.cluster.len()) as f64)?;
        let has_down_node = |nodes: &[Node]| nodes.iter().any(|node| node.down);
        let mut bounds = PlanBounds {
            max_node_count: self.cluster.len(),
            has_down_nodes: has_down_node(&self.cluster),
        };
        let mut unmatched_capacities = self.capacities.clone();
        unmatched_capacities.retain(|capacity| {
            Capacity::check_names(std::slice::from_ref(capacity), &[&self.cluster]).is_err()
        });
        self.rollout.for_each_step(&self.cluster, batch_size, usize::MAX, &mut |step| {
            for cluster in &step.clusters {
                bounds.max_node_count = bounds.max_node_count.max(cluster.len());
                bounds.has_down_nodes |= has_down_node(cluster);
                unmatched_capacities.retain(|capacity| {
                    Capacity::check_names(std::slice::from_ref(capacity), &[cluster]).is_err()
                });
            }
            Ok(())
        })?;
        Capacity::check_names(&unmatched_capacities, &[&self.cluster])?;
        if let Rollout::Replace(final_cluster, Order::AddFirst) = &self.rollout
            && self.list_batch_sizes().len() > 1
        {
            bounds.max_node_count = self.cluster.len() + final_cluster.len();
        }
        Ok(bounds)
    }
}

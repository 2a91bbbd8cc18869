//! Node capacities, specified independently of the weights that control key placement.

use std::fmt;
use std::str::FromStr;

use super::{Cluster, Node, NodeMatching};
use crate::util::error::{Error, Result, bail};
use crate::util::parse::{parse_non_negative, unknown_name_error};

/// A capacity override, written `equal`, `weights` or `NAME=C`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Capacity {
    /// All nodes have the same capacity.
    Equal,
    /// A node name and that node's capacity.
    Of(String, f64),
    /// A node's capacity is its weight, and changes with it.
    Weights,
}

impl Capacity {
    /// Fails if `overrides` names a node that is in none of `clusters`, or is contradictory.
    pub(crate) fn check_names(overrides: &[Self], clusters: &[&Cluster]) -> Result<()> {
        if overrides.contains(&Self::Equal) && overrides.contains(&Self::Weights) {
            bail!("the capacities `equal` and `weights` contradict each other; give one");
        }
        let iter_names =
            || clusters.iter().flat_map(|cluster| cluster.iter()).map(|node| &*node.name);
        for capacity_override in overrides {
            if let Self::Of(name, _) = capacity_override
                && !iter_names().any(|node_name| node_name == name)
            {
                return Err(unknown_name_error("node", name, iter_names()).at("capacity"));
            }
        }
        Ok(())
    }
}

impl Cluster {
    /// Copies each unset `capacity` from the node of the same name in `original`. If every live
    /// node of `original` has an explicit `capacity`, `weight` is in a different unit and cannot be
    /// the default, so a new node needs `common_capacity` or an explicit `capacity`.
    pub(crate) fn with_inherited_capacities(&self, original: &Self) -> Result<Self> {
        let capacity_by_name: foldhash::HashMap<_, _> =
            original.iter().filter_map(|node| Some((&node.name, node.capacity?))).collect();
        if capacity_by_name.is_empty() {
            return Ok(self.clone());
        }
        let are_all_capacities_explicit = original.live().all(|(_, node)| node.capacity.is_some());
        let common_capacity = original[0].capacity.filter(|&capacity| {
            are_all_capacities_explicit
                && capacity_by_name.values().all(|&other_capacity| other_capacity == capacity)
        });
        let cluster = self.map_nodes(|_, node| {
            node.capacity =
                node.capacity.or(capacity_by_name.get(&node.name).copied()).or(common_capacity)
        })?;
        if let Some((_, node)) =
            cluster.live().find(|(_, node)| are_all_capacities_explicit && node.capacity.is_none())
        {
            crate::util::error::bail!(
                "the existing nodes' capacities differ, so specify one: --capacity {}=CAPACITY",
                node.name
            );
        }
        Ok(cluster)
    }

    /// Returns a copy with `overrides` applied. `Capacity::Of` takes precedence over
    /// the other variants, regardless of order.
    pub(crate) fn with_capacities(&self, overrides: &[Capacity]) -> Result<Self> {
        self.map_nodes(|_, node| {
            if overrides.contains(&Capacity::Equal) {
                node.capacity = Some(1.0);
            } else if overrides.contains(&Capacity::Weights) {
                node.capacity = Some(node.weight);
            }
            for capacity_override in overrides {
                if let Capacity::Of(name, capacity) = capacity_override
                    && **name == *node.name
                {
                    node.capacity = Some(*capacity);
                }
            }
        })
    }

    /// Returns each node with its match in `before`, if that has a positive weight.
    fn iter_matches<'a>(
        &'a self,
        before: &'a Self,
        matching: &'a NodeMatching,
    ) -> impl Iterator<Item = (&'a Node, Option<&'a Node>)> {
        let old_nodes = matching.new_to_old().iter().map(|old_index| {
            old_index.map(|index| &before[index as usize]).filter(|node| node.weight > 0.0)
        });
        self.iter().zip(old_nodes)
    }

    /// Returns the median ratio of old to new capacity, which converts the capacity of an added
    /// node to the unit of `before` if a change rescales the weights.
    fn compute_unit_factor(&self, before: &Self, matching: &NodeMatching) -> f64 {
        let live_matches = self.iter_matches(before, matching).filter(|(node, _)| node.is_live());
        let mut factors: Vec<_> = live_matches
            .filter_map(|(node, old_node)| Some(old_node?.capacity() / node.capacity()))
            .collect();
        factors.sort_by(f64::total_cmp);
        factors.get(factors.len() / 2).copied().unwrap_or(1.0)
    }

    /// Returns each node's fair share in `before`, or 0 if the node is not live. For an added node,
    /// that is its capacity over the total capacity of `before`.
    pub(crate) fn compute_first_shares(&self, before: &Self, matching: &NodeMatching) -> Vec<f64> {
        let total: f64 = before.live().map(|(_, node)| node.capacity()).sum();
        let factor = self.compute_unit_factor(before, matching);
        let compute_share = |(node, old_node): (&Node, Option<&Node>)| {
            let capacity = old_node.map_or(node.capacity() * factor, Node::capacity);
            if node.is_live() { capacity / total } else { 0.0 }
        };
        self.iter_matches(before, matching).map(compute_share).collect()
    }

    /// Returns the fair shares if each node without an explicit `capacity` keeps its capacity from
    /// `before`. Returns `None` if they equal [`Self::fair_shares`].
    pub(crate) fn compute_shares_by_old_weights(
        &self,
        before: &Self,
        matching: &NodeMatching,
    ) -> Option<Vec<f64>> {
        let factor = self.compute_unit_factor(before, matching);
        let get_capacity = |(node, old_node): (&Node, Option<&Node>)| match old_node {
            _ if !node.is_live() => 0.0,
            Some(old_node) if node.capacity.is_none() => old_node.capacity(),
            _ => node.capacity() * factor,
        };
        let capacities: Vec<_> = self.iter_matches(before, matching).map(get_capacity).collect();
        let total: f64 = capacities.iter().sum();
        let shares: Vec<_> = capacities.iter().map(|capacity| capacity / total).collect();
        let is_different =
            |(share, fair_share): (&f64, f64)| (share - fair_share).abs() > 1e-9 * share;
        shares.iter().zip(self.fair_shares()).any(is_different).then_some(shares)
    }
}

impl FromStr for Capacity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.rsplit_once('=') {
            None if text.trim() == "equal" => Ok(Self::Equal),
            None if text.trim() == "weights" => Ok(Self::Weights),
            None => bail!("`{text}` is not `equal`, `weights` or NAME=CAPACITY"),
            Some((name, capacity)) => match parse_non_negative(capacity)? {
                0.0 => bail!("the capacity of `{name}` must be above 0, got {capacity}"),
                capacity => Ok(Self::Of(name.into(), capacity)),
            },
        }
    }
}

impl fmt::Display for Capacity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Equal => f.write_str("equal"),
            Self::Weights => f.write_str("weights"),
            Self::Of(name, capacity) => write!(f, "{name}={capacity}"),
        }
    }
}

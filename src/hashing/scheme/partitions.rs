//! A fixed number of partitions, with a table that maps each partition to a node.
//!
//! Source: modelled on Dynamo's third strategy and OpenStack Swift's ring, but identical to
//! neither.
//! Algorithm: a key's partition is its hash modulo the partition count. Each node gets its quota of
//! partitions to within one, and a change moves partitions only from nodes over quota to nodes
//! under quota.
//! Cost: 4 bytes per partition, and one division per lookup. The table depends on the change
//! history.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{
    Capabilities, CostEstimate, DependsOn, Entry, HASH, MinimalDisruption, OptionSpec, Scheme,
};
use crate::hashing::cluster::{Cluster, NodeMatching};
use crate::hashing::hash::Hash;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::{NOBODY, Placement, Shape, SlotTable};
use crate::util::error::Result;
use crate::util::limits;

const COUNT: OptionSpec =
    OptionSpec::new("count", "", "partitions; by default a power of two, 100 n or more");

pub(crate) const ENTRY: Entry = Entry {
    name: "partitions",
    summary: "a fixed table of partitions, as in Dynamo and Swift; depends on the history of changes",
    option_specs: &[HASH, COUNT],
    // With unequal weights, rounding the quotas may move a partition between unchanged nodes.
    capabilities: Capabilities {
        supports_weights: true,
        has_exact_shares: true,
        minimal_disruption: MinimalDisruption::Never,
    },
    build: |options| {
        let partition_count = options.parse_if_explicit("count", |name| {
            options.parse_in_range(name, 1..=limits::ENTRIES.max as usize)
        })?;
        Ok(Arc::new(PartitionScheme { hash: options.parse_hash()?, partition_count }))
    },
};

pub(super) struct PartitionScheme {
    pub hash: Hash,
    pub partition_count: Option<usize>,
}

impl PartitionScheme {
    fn compute_partition_count(&self, cluster: &Cluster, max_nodes: usize) -> usize {
        let node_count = cluster.live().count().max(max_nodes);
        self.partition_count.unwrap_or((100 * node_count).next_power_of_two())
    }

    /// Reassigns the partitions in `table` that are unowned (`NOBODY`) or whose node is over quota,
    /// round-robin to nodes under quota.
    fn rebalance(&self, cluster: &Cluster, mut table: Vec<u32>) -> Placement {
        let mut owned_counts = vec![0; cluster.len()];
        for &node in table.iter().filter(|&&node| node != NOBODY) {
            owned_counts[node as usize] += 1;
        }
        let quotas = compute_quotas(cluster, &owned_counts, table.len());
        let mut recipients: VecDeque<_> =
            (0..cluster.len()).filter(|&node| owned_counts[node] < quotas[node]).collect();
        for holder in &mut table {
            if *holder != NOBODY {
                let donor = *holder as usize;
                if owned_counts[donor] <= quotas[donor] {
                    continue;
                }
                owned_counts[donor] -= 1;
            }
            let recipient = recipients.pop_front().expect("the quotas sum to the partition count");
            *holder = recipient as u32;
            owned_counts[recipient] += 1;
            if owned_counts[recipient] < quotas[recipient] {
                recipients.push_back(recipient);
            }
        }
        Placement::new(cluster, self.key_map(), Shape::Table(SlotTable::modulo(table)))
    }
}

/// A node's priority for having its quota rounded up. Fields are compared in declaration order.
#[derive(PartialEq, PartialOrd)]
struct RoundingPriority {
    has_fraction: bool,
    is_over_quota: bool,
    is_empty: bool,
    fraction: f64,
    node: usize,
}

/// Divides `partition_count` by node weight, rounding to minimize changes to `owned_counts`.
fn compute_quotas(cluster: &Cluster, owned_counts: &[usize], partition_count: usize) -> Vec<usize> {
    // Keeps an integer quota from rounding down when weights such as 0.1 are inexact.
    const TOLERANCE: f64 = 1e-9;
    let total_weight: f64 = cluster.live().map(|(_, node)| node.weight).sum();
    let mut quotas = vec![0; cluster.len()];
    let mut priorities = Vec::new();
    for (index, member) in cluster.live() {
        let node = index as usize;
        let scaled_weight = partition_count as f64 * member.weight;
        let floor = (scaled_weight / total_weight + TOLERANCE).floor();
        // Subtracting before dividing keeps equal fractions equal for integer weights.
        let fraction = (scaled_weight - floor * total_weight) / total_weight;
        quotas[node] = floor as usize;
        priorities.push(RoundingPriority {
            has_fraction: fraction > TOLERANCE,
            is_over_quota: owned_counts[node] > quotas[node],
            is_empty: owned_counts[node] == 0,
            fraction,
            node,
        });
    }
    priorities.sort_by(|a, b| b.partial_cmp(a).expect("weights are finite"));
    let remaining_count = partition_count - quotas.iter().sum::<usize>();
    for priority in &priorities[..remaining_count] {
        quotas[priority.node] += 1;
    }
    quotas
}

impl Scheme for PartitionScheme {
    fn key_map(&self) -> KeyMap {
        KeyMap::new(self.hash.clone())
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        self.place_to_grow(cluster, 0)
    }

    fn uses_max_nodes(&self) -> bool {
        true
    }

    fn place_to_grow(&self, cluster: &Cluster, max_nodes: usize) -> Result<Placement> {
        Ok(self.rebalance(cluster, vec![NOBODY; self.compute_partition_count(cluster, max_nodes)]))
    }

    fn place_after(&self, before: &Placement, after: &Cluster) -> Result<Placement> {
        let Shape::Table(table) = before.shape() else { return self.place(after) };
        let matching = NodeMatching::match_by_replacement(before.cluster(), after);
        let to_new_index =
            |&node: &u32| matching.old_to_new().get(node as usize).copied().flatten();
        let table = table.slots().iter().map(|node| to_new_index(node).unwrap_or(NOBODY)).collect();
        Ok(self.rebalance(after, table))
    }

    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        Ok(CostEstimate {
            entry_count: self.compute_partition_count(cluster, 0) as f64,
            nanos_per_key: 0.2,
        })
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Order
    }
}

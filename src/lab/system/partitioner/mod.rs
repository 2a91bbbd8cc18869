//! Partitioners: systems in which a node is a partition, numbered from 0 in cluster order.

pub(super) mod flink;
pub(super) mod hashmod;
pub(super) mod kafka;
mod murmur;
pub(super) mod opensearch;
pub(super) mod spark;

use super::hooks::SystemHooks;
use crate::hashing::cluster::Cluster;
use crate::hashing::key_map::KeyMap;
use crate::hashing::key_part::KeyPart;
use crate::hashing::placement::{EmptyKeyPolicy, Placement, Shape, SlotTable};
use crate::hashing::scheme::{
    BalanceModel, Capabilities, CostEstimate, DependsOn, MinimalDisruption, OptionSpec, Scheme,
    collect_unweighted_nodes,
};
use crate::util::error::{Result, unsupported};

const CAPABILITIES: Capabilities = Capabilities {
    supports_weights: false,
    has_exact_shares: true,
    minimal_disruption: MinimalDisruption::Never,
};

const KEY: OptionSpec = OptionSpec::new("key", "text", "the type of the key: text, int or bigint");
const KEY_PARTS: [(&str, KeyPart); 3] =
    [("text", KeyPart::Whole), ("int", KeyPart::Int32), ("bigint", KeyPart::Int64)];

pub(super) const HOOKS: SystemHooks = SystemHooks {
    scheme_names: &["spark", "flink", "hashmod", "opensearch"],
    tuning_error: Some("partitions have no weights to tune; `sweep` compares partition counts"),
    ..SystemHooks::DEFAULT
};

/// Returns the number of partitions, which includes those that are down.
fn count_partitions(cluster: &Cluster) -> Result<u32> {
    let partitions = collect_unweighted_nodes(&cluster.map_nodes(|_, node| node.down = false)?)?;
    if partitions.len() < cluster.len() {
        unsupported!("it has no weights, so a partition cannot have weight 0");
    }
    Ok(cluster.len() as u32)
}

/// Converts a signed 32-bit hash to a position, by adding 2^31.
fn to_signed_position(hash: u32) -> u64 {
    (hash ^ 1 << 31).into()
}

/// Converts `holders`, indexed by the non-negative remainder of a signed hash, to a table indexed
/// by the remainder of its [`to_signed_position`].
fn build_signed_table(mut holders: Vec<u32>) -> SlotTable {
    let offset = (1 << 31) % holders.len();
    holders.rotate_right(offset);
    SlotTable::modulo(holders)
}

/// Returns the slot count of a partitioner's `placement`.
fn get_slot_count(placement: &Placement) -> Option<u32> {
    let Shape::Table(table) = placement.shape() else { return None };
    Some(table.slots().len() as u32)
}

fn estimate_table_cost(slot_count: usize) -> CostEstimate {
    CostEstimate { entry_count: slot_count as f64, nanos_per_key: 1.0 }
}

/// A partitioner whose partition is the key's hash modulo the partition count.
struct ModuloPartitioner {
    key_map: KeyMap,
    /// `SlotTable::modulo`, or [`build_signed_table`].
    build_table: fn(Vec<u32>) -> SlotTable,
    empty_key: EmptyKeyPolicy,
}

impl Scheme for ModuloPartitioner {
    fn key_map(&self) -> KeyMap {
        self.key_map.clone()
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        let table = (self.build_table)((0..count_partitions(cluster)?).collect());
        Ok(Placement::new(cluster, self.key_map(), Shape::Table(table))
            .with_empty_key(self.empty_key))
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Order
    }

    fn balance_model(&self) -> BalanceModel {
        BalanceModel::Perfect
    }
}

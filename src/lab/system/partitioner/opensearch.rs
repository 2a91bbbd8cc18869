//! OpenSearch's document routing: a signed MurmurHash3 modulo `routing-shards`, of which each shard
//! owns a contiguous range. A split or a shrink keeps `routing-shards`.

use std::sync::{Arc, LazyLock};

use super::murmur::Murmur3;
use super::{
    CAPABILITIES, build_signed_table, count_partitions, estimate_table_cost, get_slot_count,
    to_signed_position,
};
use crate::hashing::cluster::Cluster;
use crate::hashing::hash::Hash;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::{EmptyKeyPolicy, Placement, Shape};
use crate::hashing::scheme::{BalanceModel, CostEstimate, DependsOn, Entry, OptionSpec, Scheme};
use crate::util::error::{Result, unsupported};
use crate::util::limits;

const ROUTING_SHARDS: OptionSpec = OptionSpec::new(
    "routing-shards",
    "",
    "number_of_routing_shards; `n` for an index created on Elasticsearch 9.4 or later",
);

pub(crate) const ENTRY: Entry = Entry {
    name: "opensearch",
    summary: "OpenSearch's document routing; a node is a primary shard",
    option_specs: &[ROUTING_SHARDS],
    capabilities: CAPABILITIES,
    build: |options| {
        let routing_shards = match options.get_explicit(ROUTING_SHARDS.name).map(str::trim) {
            None => RoutingShards::Default,
            Some("n") => RoutingShards::ShardCount,
            Some(_) => RoutingShards::Fixed(
                options.parse_in_range(ROUTING_SHARDS.name, 1..=limits::ENTRIES.max as u32)?,
            ),
        };
        Ok(Arc::new(OpenSearch { routing_shards }))
    },
};

static ROUTING_HASH: LazyLock<Hash> = LazyLock::new(|| {
    Hash::new("opensearch-murmur3", 32, |key| {
        to_signed_position(if key.is_ascii() {
            hash_code_units(key)
        } else {
            hash_code_units(&String::from_utf8_lossy(key).encode_utf16().collect::<Vec<_>>())
        })
    })
});

/// Returns the MurmurHash3 of UTF-16 `code_units`, low byte first.
#[inline(always)]
fn hash_code_units<T: Copy + Into<u32>>(code_units: &[T]) -> u32 {
    let (pairs, tail) = code_units.as_chunks();
    let words = pairs.iter().map(|&[low, high]: &[T; 2]| low.into() | high.into() << 16);
    let state = words.fold(Murmur3::with_seed(0), Murmur3::add_block);
    tail.iter().fold(state, |state, &unit| state.add_tail(unit.into())).finish(2 * code_units.len())
}

#[derive(Clone, Copy, PartialEq)]
enum RoutingShards {
    Default,
    Fixed(u32),
    /// Always the shard count, which is plain modulo.
    ShardCount,
}

struct OpenSearch {
    routing_shards: RoutingShards,
}

impl OpenSearch {
    /// Returns the routing shard count of a new index with `shard_count` shards.
    fn choose_routing_count(&self, shard_count: u32) -> u32 {
        match self.routing_shards {
            // The default allows doubling up to 1,024 shards, and at least once.
            RoutingShards::Default => shard_count * (1024 / shard_count.next_power_of_two()).max(2),
            RoutingShards::Fixed(routing_count) => routing_count,
            RoutingShards::ShardCount => shard_count,
        }
    }

    /// Returns the routing shard count after an index with `routing_count` is split or shrunk from
    /// `old_count` to `new_count` shards, or `None` if that change needs a new index.
    fn resize_index(&self, old_count: u32, new_count: u32, routing_count: u32) -> Option<u32> {
        let is_multiple =
            new_count.is_multiple_of(old_count) || old_count.is_multiple_of(new_count);
        let is_one_shard_split = old_count == 1 && new_count > 1;
        if is_one_shard_split || self.routing_shards == RoutingShards::ShardCount {
            return is_multiple.then(|| self.choose_routing_count(new_count));
        }
        (is_multiple && routing_count.is_multiple_of(new_count)).then_some(routing_count)
    }

    fn assign_routing_shards(&self, cluster: &Cluster, routing_count: u32) -> Result<Placement> {
        let shard_count = count_partitions(cluster)?;
        if !routing_count.is_multiple_of(shard_count) {
            unsupported!(
                "`routing-shards` must be a multiple of the shard count, {shard_count}, got {routing_count}; write `routing-shards=n` if it follows the shard count"
            );
        }
        let shards = (0..routing_count).map(|slot| slot / (routing_count / shard_count)).collect();
        let placement =
            Placement::new(cluster, self.key_map(), Shape::Table(build_signed_table(shards)));
        // An empty routing value is replaced by the document's `_id`.
        Ok(placement.with_empty_key(EmptyKeyPolicy::Unplaced))
    }
}

impl Scheme for OpenSearch {
    fn key_map(&self) -> KeyMap {
        KeyMap::new(ROUTING_HASH.clone())
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        self.assign_routing_shards(cluster, self.choose_routing_count(cluster.len() as u32))
    }

    fn place_after(&self, before: &Placement, after: &Cluster) -> Result<Placement> {
        let (old_count, new_count) = (before.cluster().len() as u32, after.len() as u32);
        match get_slot_count(before)
            .and_then(|count| self.resize_index(old_count, new_count, count))
        {
            Some(routing_count) => self.assign_routing_shards(after, routing_count),
            None => self.place(after),
        }
    }

    fn takes_edits_together(&self) -> bool {
        true
    }

    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        Ok(estimate_table_cost(self.choose_routing_count(cluster.len() as u32) as usize))
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Order
    }

    fn balance_model(&self) -> BalanceModel {
        BalanceModel::Perfect
    }

    fn caveats(&self, before: Option<&Cluster>, cluster: &Cluster) -> Vec<String> {
        let Some(before) = before.filter(|before| before.len() != cluster.len()) else {
            return Vec::new();
        };
        let (old_count, new_count) = (before.len() as u32, cluster.len() as u32);
        let routing_count = self.choose_routing_count(old_count);
        vec![match self.resize_index(old_count, new_count, routing_count) {
            Some(routing_count) => format!(
                "{old_count} to {new_count} shards is a {}, with {routing_count} routing shards. A key counts as remapped if its shard number changes.",
                if new_count > old_count { "split" } else { "shrink" }
            ),
            None => format!(
                "No split or shrink turns {old_count} shards into {new_count} with {routing_count} routing shards, so this is a new index, and every document is reindexed."
            ),
        }]
    }
}

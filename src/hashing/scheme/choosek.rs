//! Consistent choose-k.
//!
//! Source: GitHub's `consistent-choose-k` crate (2026), with JumpBackHash as the inner hash.
//! Algorithm: several independent consistent hashes rank all slots for a key, such that the ranking
//! of n slots equals that of n + 1 with the last slot removed. A key's replicas are a prefix of its
//! ranking. Removing a node frees its slot, which lookups then skip.
//! Cost: no table, and at most `k (k + 1) / 2` inner hashes for the first k ranks. Free slots count
//! towards k, so lookups slow down once most nodes have been removed.

use std::sync::Arc;

use super::buckets::{BucketMap, BucketSet};
use super::down::DOWN;
use super::jumpback::{self, jump_back};
use super::{
    BalanceModel, Capabilities, CostEstimate, DependsOn, Entry, HASH, MinimalDisruption, REPLICAS,
    Scheme,
};
use crate::hashing::cluster::Cluster;
use crate::hashing::hash::Hash;
use crate::hashing::hash::mix::compute_splitmix64;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::{Lookup, NOBODY, Placement, ReplicaRule, Shape};
use crate::util::byte_strings::BLOCK;
use crate::util::error::Result;

pub(crate) const ENTRY: Entry = Entry {
    name: "choosek",
    summary: "replicas and removal of any node, with no table (GitHub's consistent choose-k, 2026)",
    option_specs: &[HASH, REPLICAS, DOWN],
    capabilities: Capabilities {
        supports_weights: false,
        has_exact_shares: false,
        minimal_disruption: MinimalDisruption::Always,
    },
    build: |options| {
        Ok(Arc::new(ChooseKScheme {
            hash: options.parse_hash()?,
            replicas: options.parse_replica_count()?,
        }))
    },
};

/// The number of ranks beyond the replica count that are computed for a whole block. The few keys
/// that need more are ranked one by one.
const MAX_EXTRA_BLOCK_RANKS: usize = 8;

struct ChooseKScheme {
    hash: Hash,
    replicas: u32,
}

impl ChooseKScheme {
    fn build_placement(&self, cluster: &Cluster, slots: BucketMap<SlotSet>) -> Result<Placement> {
        let rule = ReplicaRule::from_live_nodes(cluster, self.replicas)?;
        Ok(Placement::new(
            cluster,
            self.key_map(),
            Shape::Computed(Arc::new(ChooseKLookup { slots, rule })),
        ))
    }
}

impl Scheme for ChooseKScheme {
    fn key_map(&self) -> KeyMap {
        KeyMap::new(self.hash.clone())
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        let slots = BucketMap::new(cluster, |count| Ok(SlotSet { count, free_slots: Vec::new() }))?;
        self.build_placement(cluster, slots)
    }

    fn place_after(&self, before: &Placement, after: &Cluster) -> Result<Placement> {
        let Some(ChooseKLookup { slots, .. }) = before.lookup() else { return self.place(after) };
        self.build_placement(after, slots.apply_change(before.cluster(), after)?)
    }

    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        let nanos_per_key = 4.0 * f64::from(self.replicas * self.replicas);
        Ok(CostEstimate { entry_count: cluster.len() as f64, nanos_per_key })
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Order
    }

    fn balance_model(&self) -> BalanceModel {
        BalanceModel::Perfect
    }
}

#[derive(Clone)]
struct SlotSet {
    count: u32,
    free_slots: Vec<u32>,
}

impl BucketSet for SlotSet {
    fn add(&mut self) -> Result<u32> {
        let slot = self.free_slots.pop().unwrap_or(self.count);
        self.count = self.count.max(slot + 1);
        Ok(slot)
    }

    fn remove(&mut self, slot: u32) {
        // Decrementing `count` gives the same rankings as adding the last slot to `free_slots`,
        // with faster lookups.
        if slot + 1 == self.count {
            self.count -= 1;
        } else {
            self.free_slots.push(slot);
        }
    }
}

/// Returns a key's ranking of `slot_count` slots, in preference order. `inner_hash(i, n)` is the
/// key's bucket in `0..n` under inner hash `i`, and `chosen_slots` is a scratch buffer.
pub(super) fn rank_slots(
    slot_count: u32,
    inner_hash: impl Fn(u32, u32) -> u32,
    chosen_slots: &mut Vec<u32>,
) -> impl Iterator<Item = u32> {
    chosen_slots.clear();
    // `chosen_slots` is sorted. Its gaps are searched for the next slot, from highest to lowest.
    (0..slot_count).map(move |rank| {
        let mut gap_index = rank;
        loop {
            let upper_bound = chosen_slots.get(gap_index as usize).copied().unwrap_or(slot_count);
            let slot = inner_hash(gap_index, upper_bound - gap_index) + gap_index;
            if gap_index == 0 || slot > chosen_slots[gap_index as usize - 1] {
                chosen_slots.insert(gap_index as usize, slot);
                return slot;
            }
            gap_index -= 1;
        }
    })
}

/// [`rank_slots`] for a block of keys, with no branch that depends on one key. The outer index of
/// each list is the rank, and the inner index is the key.
#[derive(Default)]
struct BlockRanking {
    /// The input of each inner hash.
    seeds: Vec<Vec<u64>>,
    /// The chosen slots in preference order.
    ranked_slots: Vec<Vec<u32>>,
    /// The chosen slots in ascending order.
    sorted_slots: Vec<Vec<u32>>,
}

impl BlockRanking {
    /// Computes the next rank of the keys at `key_indices`, which must have all earlier ranks.
    fn add_rank(&mut self, positions: &[u64], key_indices: &[u32], slot_count: u32) {
        let rank = self.ranked_slots.len();
        let compute_seed = |&position: &u64| compute_splitmix64(position, rank as u64);
        self.seeds.push(positions.iter().map(compute_seed).collect());
        self.sorted_slots.push(vec![slot_count; positions.len()]);
        let mut chosen_slots = vec![0; positions.len()];
        let mut pending_keys = key_indices.to_vec();
        let (mut seeds, mut bucket_counts, mut buckets) = (Vec::new(), Vec::new(), Vec::new());
        for gap_index in (0..=rank).rev() {
            let offset = gap_index as u32;
            let (lower_slots, upper_slots) = self.sorted_slots.split_at_mut(gap_index);
            let (gap_seeds, gap_slots) = (&self.seeds[gap_index][..], &mut upper_slots[0][..]);
            seeds.clear();
            seeds.extend(pending_keys.iter().map(|&key| gap_seeds[key as usize]));
            buckets.resize(seeds.len(), 0);
            if gap_index == rank {
                jumpback::compute_buckets(&seeds, slot_count - offset, &mut buckets);
            } else {
                bucket_counts.clear();
                bucket_counts
                    .extend(pending_keys.iter().map(|&key| gap_slots[key as usize] - offset));
                jumpback::compute_buckets_with_counts(&seeds, &bucket_counts, &mut buckets);
            }
            // One insertion sort step: a slot outside its gap shifts the gap's lower bound up.
            let lower_bounds = lower_slots.last().map_or(&[][..], Vec::as_slice);
            let mut pending_count = 0;
            for (index, bucket) in buckets.iter().enumerate() {
                let (key, slot) = (pending_keys[index], bucket + offset);
                let lower_bound = lower_bounds.get(key as usize).copied();
                chosen_slots[key as usize] = slot;
                gap_slots[key as usize] = slot.max(lower_bound.unwrap_or(0));
                pending_keys[pending_count] = key;
                pending_count += usize::from(lower_bound.is_some_and(|bound| slot <= bound));
            }
            pending_keys.truncate(pending_count);
        }
        self.ranked_slots.push(chosen_slots);
    }
}

struct ChooseKLookup {
    slots: BucketMap<SlotSet>,
    rule: ReplicaRule,
}

impl ChooseKLookup {
    /// Returns the node indices in the preference order of the key at `position`.
    fn iter_ranked_nodes(
        &self,
        position: u64,
        scratch: &mut Vec<u32>,
    ) -> impl Iterator<Item = u32> {
        let inner_hash = move |hash_index: u32, slot_count| {
            jump_back(compute_splitmix64(position, hash_index.into()), slot_count)
        };
        self.iter_nodes(rank_slots(self.slots.buckets.count, inner_hash, scratch))
    }

    /// Returns the node index of each of `slots` that is not free.
    fn iter_nodes(&self, slots: impl Iterator<Item = u32>) -> impl Iterator<Item = u32> {
        slots.map(|slot| self.slots.nodes[slot as usize]).filter(|&node| node != NOBODY)
    }

    fn find_replica_sets(&self, positions: &[u64], holders: &mut [u32]) {
        let (replica_count, slot_count) = (self.copies(), self.slots.buckets.count);
        let mut ranking = BlockRanking::default();
        let mut pending_keys: Vec<_> = (0..positions.len() as u32).collect();
        let mut chosen_nodes = Vec::new();
        // Stores `nodes` as the holders of `key` if they are a complete replica set.
        let store_replicas = |holders: &mut [u32], key: u32, nodes: &[u32]| {
            let is_complete = nodes.len() == replica_count;
            if is_complete {
                holders[key as usize * replica_count..][..replica_count].copy_from_slice(nodes);
            }
            is_complete
        };
        for rank_count in 1..=(replica_count + MAX_EXTRA_BLOCK_RANKS).min(slot_count as usize) {
            ranking.add_rank(positions, &pending_keys, slot_count);
            if rank_count < replica_count {
                continue;
            }
            // With one zone, the first ranks are the replica set unless a slot is free.
            if rank_count == replica_count && self.rule.max_replicas_per_zone() == replica_count {
                for (rank, slots) in ranking.ranked_slots.iter().enumerate() {
                    for (replica_set, &slot) in holders.chunks_exact_mut(replica_count).zip(slots) {
                        replica_set[rank] = self.slots.nodes[slot as usize];
                    }
                }
                if !holders.contains(&NOBODY) {
                    return;
                }
                pending_keys.retain(|&key| {
                    holders[key as usize * replica_count..][..replica_count].contains(&NOBODY)
                });
                continue;
            }
            pending_keys.retain(|&key| {
                let slots = ranking.ranked_slots.iter().map(|slots| slots[key as usize]);
                self.rule.select_replicas(self.iter_nodes(slots), &mut chosen_nodes);
                !store_replicas(holders, key, &chosen_nodes)
            });
            if pending_keys.is_empty() {
                return;
            }
        }
        let mut scratch = Vec::new();
        for key in pending_keys {
            let nodes = self.iter_ranked_nodes(positions[key as usize], &mut scratch);
            self.rule.select_replicas(nodes, &mut chosen_nodes);
            store_replicas(holders, key, &chosen_nodes);
        }
    }
}

impl Lookup for ChooseKLookup {
    fn holders(&self, positions: &[u64], holders: &mut [u32]) {
        if self.copies() > 1 {
            let replica_sets = holders.chunks_mut(BLOCK * self.copies());
            for (positions, holders) in positions.chunks(BLOCK).zip(replica_sets) {
                self.find_replica_sets(positions, holders);
            }
            return;
        }
        let mut scratch = Vec::new();
        // Rank 0 is computed in a vectorized batch. Later ranks are needed only if its slot maps
        // to `NOBODY`.
        let first_hashes: Vec<_> =
            positions.iter().map(|&position| compute_splitmix64(position, 0)).collect();
        jumpback::compute_buckets(&first_hashes, self.slots.buckets.count, holders);
        for (holder, &position) in holders.iter_mut().zip(positions) {
            *holder = self.slots.nodes[*holder as usize];
            if *holder == NOBODY {
                *holder = self.iter_ranked_nodes(position, &mut scratch).next().unwrap_or(NOBODY);
            }
        }
    }

    fn primary(&self, position: u64) -> u32 {
        self.iter_ranked_nodes(position, &mut Vec::new()).next().unwrap_or(NOBODY)
    }

    fn copies(&self) -> usize {
        self.rule.replica_count()
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.slots.nodes[..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::{build_cluster, parse_scheme};

    #[test]
    fn block_lookups_match_ranking_of_each_key() {
        let positions: Vec<_> = (0..1100).map(|index| compute_splitmix64(7, index)).collect();
        for (node_count, replica_count, zone_count, live_stride) in
            [(3, 3, 1, 1), (100, 3, 1, 1), (33, 5, 2, 1), (20, 2, 1, 3), (40, 3, 3, 4)]
        {
            let cluster = build_cluster(node_count)
                .map_nodes(|index, node| node.zone = Some((index % zone_count).to_string().into()))
                .unwrap();
            let scheme = parse_scheme(&format!("choosek:replicas={replica_count}")).scheme;
            let degraded_cluster =
                cluster.map_nodes(|index, node| node.down = index % live_stride != 0).unwrap();
            let placement =
                scheme.place_after(&scheme.place(&cluster).unwrap(), &degraded_cluster).unwrap();
            let lookup: &ChooseKLookup = placement.lookup().unwrap();
            let mut assigner = placement.assigner(0);
            let (mut scratch, mut expected) = (Vec::new(), Vec::new());
            for (holders, &position) in
                assigner.assign(&positions).chunks(replica_count).zip(&positions)
            {
                let nodes = lookup.iter_ranked_nodes(position, &mut scratch);
                lookup.rule.select_replicas(nodes, &mut expected);
                assert_eq!(holders, expected, "position {position} on {node_count} nodes");
            }
        }
    }
}

//! go-redis's `Ring`, from version 8: rendezvous hashing over XXH64, with Redis's hash tags.
//! A down shard is removed from the shard list.

use std::any::Any;
use std::hint::select_unpredictable;
use std::sync::Arc;

use multiversion::target::target_cfg_f;
use xxhash_rust::xxh64::xxh64;

use crate::hashing::cluster::Cluster;
use crate::hashing::hash::Hash;
use crate::hashing::key_map::KeyMap;
use crate::hashing::key_part::KeyPart;
use crate::hashing::placement::{EmptyKeyPolicy, Lookup, Placement, Scores, Shape};
use crate::hashing::scheme::{
    BalanceModel, Capabilities, CostEstimate, DependsOn, Entry, MinimalDisruption, Scheme,
    collect_unweighted_nodes,
};
use crate::util::error::Result;
use crate::util::simd::{map_lanes, vectorized};

pub(crate) const ENTRY: Entry = Entry {
    name: "go-redis",
    summary: "go-redis's Ring: rendezvous hashing",
    option_specs: &[],
    capabilities: Capabilities {
        supports_weights: false,
        has_exact_shares: false,
        minimal_disruption: MinimalDisruption::Always,
    },
    build: |_| Ok(Arc::new(GoRedis)),
};

struct GoRedis;

struct RingShard {
    node: u32,
    /// XXH64 of the shard's name, after [`apply_xorshift`].
    name_hash: u64,
}

struct ShardList(Vec<RingShard>);

/// Applies the shifts of xorshift*. A score is one xorshift* step on `key_hash ^ name_hash`. The
/// shifts distribute over XOR, so each hash is shifted separately before applying [`MULTIPLIER`].
#[inline(always)]
fn apply_xorshift(mut state: u64) -> u64 {
    state ^= state >> 12;
    state ^= state << 25;
    state ^ state >> 27
}

const MULTIPLIER: u64 = 0x2545_f491_4f6c_dd1d;
const LANES: usize = 32;
/// The low bits of a truncated score, which hold the shard's index in its chunk.
const INDEX_MASK: u32 = 0xff;
const CHUNK_SIZE: usize = INDEX_MASK as usize + 1;

#[inline(always)]
fn compute_score(key: u64, shard: &RingShard) -> u64 {
    (key ^ shard.name_hash).wrapping_mul(MULTIPLIER)
}

/// Returns, for each of `keys`, the index of the first shard with the highest score.
#[inline(always)]
fn compare_scores<const N: usize>(keys: &[u64; N], shards: &[RingShard]) -> [u32; N] {
    let mut max_scores = [0; N];
    // `u64`, like `max_scores`, so that one SIMD mask applies to both arrays.
    let mut best_indices = [0_u64; N];
    for (index, shard) in (0..).zip(shards) {
        for lane in 0..N {
            let score = compute_score(keys[lane], shard);
            best_indices[lane] =
                select_unpredictable(score > max_scores[lane], index, best_indices[lane]);
            max_scores[lane] = max_scores[lane].max(score);
        }
    }
    best_indices.map(|index| index as u32)
}

/// Like [`compare_scores`], in 32-bit lanes. Compares the high 24 bits of the scores, and all bits
/// only on a tie.
#[inline(always)]
fn compare_truncated_scores(keys: &[u64; LANES], shards: &[RingShard]) -> [u32; LANES] {
    const LOW_MULTIPLIER: u32 = MULTIPLIER as u32;
    const HIGH_MULTIPLIER: u32 = (MULTIPLIER >> 32) as u32;
    let (key_lows, key_highs) = (keys.map(|key| key as u32), keys.map(|key| (key >> 32) as u32));
    let mut best_indices = [0; LANES];
    for (start, chunk) in (0..).step_by(CHUNK_SIZE).zip(shards.chunks(CHUNK_SIZE)) {
        let mut max_scores = [0; LANES];
        let mut second_scores = [0; LANES];
        for (index, shard) in (0..).zip(chunk) {
            for lane in 0..LANES {
                let low = key_lows[lane] ^ shard.name_hash as u32;
                let high = key_highs[lane] ^ (shard.name_hash >> 32) as u32;
                let high_score = (((u64::from(low) * u64::from(LOW_MULTIPLIER)) >> 32) as u32)
                    .wrapping_add(low.wrapping_mul(HIGH_MULTIPLIER))
                    .wrapping_add(high.wrapping_mul(LOW_MULTIPLIER));
                let score = high_score & !INDEX_MASK | index;
                second_scores[lane] = score.min(max_scores[lane]).max(second_scores[lane]);
                max_scores[lane] = score.max(max_scores[lane]);
            }
        }
        for lane in 0..LANES {
            let is_tie = max_scores[lane] ^ second_scores[lane] <= INDEX_MASK;
            let index = start
                + if is_tie {
                    resolve_tie(keys[lane], chunk)
                } else {
                    max_scores[lane] & INDEX_MASK
                };
            let get_score = |index: u32| compute_score(keys[lane], &shards[index as usize]);
            let is_best = start == 0 || get_score(index) > get_score(best_indices[lane]);
            best_indices[lane] = select_unpredictable(is_best, index, best_indices[lane]);
        }
    }
    best_indices
}

#[cold]
fn resolve_tie(key: u64, shards: &[RingShard]) -> u32 {
    compare_scores(&[key], shards)[0]
}

vectorized! {
    fn find_best_shards(positions: &[u64], shards: &[RingShard], shard_indices: &mut [u32]) {
        // Only AVX-512 has a SIMD instruction for 64-bit multiplication.
        const HAS_WIDE_MULTIPLY: bool = target_cfg_f!(target_feature = "avx512dq");
        map_lanes::<LANES, _>(
            positions,
            shard_indices,
            #[inline(always)]
            |positions| match HAS_WIDE_MULTIPLY {
                true => compare_scores(&positions.map(apply_xorshift), shards),
                false => compare_truncated_scores(&positions.map(apply_xorshift), shards),
            },
            #[inline(always)]
            |positions| compare_scores(&positions.map(apply_xorshift), shards),
        );
    }
}

impl Scheme for GoRedis {
    fn key_map(&self) -> KeyMap {
        KeyMap::new(Hash::from_built_in_name("xxh64")).with_part(KeyPart::Tag(*b"{}"))
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        let build_shard = |node: u32| RingShard {
            node,
            name_hash: apply_xorshift(xxh64(cluster[node as usize].name.as_bytes(), 0)),
        };
        let shards =
            ShardList(collect_unweighted_nodes(cluster)?.into_iter().map(build_shard).collect());
        let placement = Placement::new(cluster, self.key_map(), Shape::Computed(Arc::new(shards)));
        Ok(placement.with_empty_key(EmptyKeyPolicy::Unplaced))
    }

    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        let entry_count = cluster.len() as f64;
        Ok(CostEstimate { entry_count, nanos_per_key: 2.0 + 0.15 * entry_count })
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Names
    }

    fn balance_model(&self) -> BalanceModel {
        BalanceModel::Perfect
    }
}

impl Lookup for ShardList {
    fn holders(&self, positions: &[u64], holders: &mut [u32]) {
        find_best_shards(positions, &self.0, holders);
        holders.iter_mut().for_each(|holder| *holder = self.0[*holder as usize].node);
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }

    fn scores(&self) -> Option<&dyn Scores> {
        Some(self)
    }
}

impl ShardList {
    /// Returns the shard of the live node at index `node`, or `None` for `NOBODY`.
    fn find_shard(&self, node: u32) -> Option<&RingShard> {
        // A shard's index equals `node` unless an earlier node is down.
        let shard = self.0.get(node as usize).filter(|shard| shard.node == node);
        shard.or_else(|| self.0.get(self.0.partition_point(|shard| shard.node < node)))
    }
}

impl Scores for ShardList {
    fn is_compatible_with(&self, before: &dyn Any) -> bool {
        before.is::<Self>()
    }

    fn max_added_nodes(&self) -> usize {
        // `mark_outscored` is scalar, and a full lookup is not.
        self.0.len() / 10
    }

    fn mark_outscored(
        &self,
        positions: &[u64],
        holders: &[u32],
        added_nodes: &[u32],
        marks: &mut [bool],
    ) {
        for added_shard in added_nodes.iter().filter_map(|&node| self.find_shard(node)) {
            for ((&position, &holder), mark) in positions.iter().zip(holders).zip(&mut *marks) {
                let key = apply_xorshift(position);
                let score = self.find_shard(holder).map_or(0, |shard| compute_score(key, shard));
                *mark |= compute_score(key, added_shard) >= score;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hashing::hash::mix::compute_splitmix64;

    #[test]
    fn both_kernels_select_first_highest_score() {
        let mut inverse = MULTIPLIER;
        for _ in 0..5 {
            inverse = inverse.wrapping_mul(2_u64.wrapping_sub(MULTIPLIER.wrapping_mul(inverse)));
        }
        let keys = std::array::from_fn(|lane| lane as u64 * (compute_splitmix64(0, 0) >> 5));
        for shard_count in [1, 2, 100, 256, 257, 700] {
            // For key 0, all scores have the same high 32 bits, and some are equal.
            let build_shard = |node: u32| {
                let score =
                    0xf000_0000_0000_0000 | compute_splitmix64(1, u64::from(node % 300)) >> 32;
                RingShard { node, name_hash: score.wrapping_mul(inverse) }
            };
            let shards: Vec<_> = (0..shard_count).map(build_shard).collect();
            let expected = keys.map(|key: u64| {
                let get_score =
                    |shard: &&RingShard| (key ^ shard.name_hash).wrapping_mul(MULTIPLIER);
                shards.iter().rev().max_by_key(get_score).unwrap().node
            });
            assert_eq!(compare_scores(&keys, &shards), expected, "{shard_count} shards");
            assert_eq!(compare_truncated_scores(&keys, &shards), expected, "{shard_count} shards");
        }
    }
}

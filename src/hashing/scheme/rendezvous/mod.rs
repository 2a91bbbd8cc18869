//! Rendezvous, or highest random weight, hashing.
//!
//! Source: Thaler and Ravishankar, "Using Name-Based Mappings to Increase Hit Rates" (1998); for
//! weights, Schindelhauer and Schomaker, "Weighted Distributed Hash Tables" (2005).
//! Algorithm: each (key, node) pair hashes to a uniform `u`, and the key maps to the node with the
//! lowest `-ln(u) / weight`.
//! Cost: one draw per node and key, vectorized across keys. Nodes of equal weight are ranked by
//! draw, and nodes of unequal weight by bounds on the score, which avoids most logarithms.
//! `replicas=3` takes about twice the time of `replicas=1`.
//! Deviation: draws have 32 bits, to fit more SIMD lanes. Ties are broken by node name.

mod draws;
mod estimates;

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use self::draws::{
    LANES, LANES_FOR_ONE_RANK, MIN_SEEDS_FOR_WINDOWS, NodeSeed, Rank, SeedWindow, to_uniform,
};
use self::estimates::WeightGroup;
use super::down::DOWN;
use super::{
    BalanceModel, Capabilities, CostEstimate, DependsOn, Entry, HASH, MinimalDisruption, REPLICAS,
    Scheme,
};
use crate::hashing::cluster::{Cluster, Node};
use crate::hashing::hash::Hash;
use crate::hashing::hash::mix::{PositionHalves, compute_splitmix64};
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::{Lookup, NOBODY, Placement, ReplicaRule, Scores, Shape};
use crate::util::error::Result;
use crate::util::simd::pad_block;

pub(crate) const ENTRY: Entry = Entry {
    name: "rendezvous",
    summary: "highest random weight (Thaler and Ravishankar 1998)",
    option_specs: &[HASH, REPLICAS, DOWN],
    capabilities: Capabilities {
        supports_weights: true,
        has_exact_shares: false,
        minimal_disruption: MinimalDisruption::Always,
    },
    build: |options| {
        Ok(Arc::new(RendezvousScheme {
            hash: options.parse_hash()?,
            replicas: options.parse_replica_count()?,
        }))
    },
};

struct RendezvousScheme {
    hash: Hash,
    replicas: u32,
}

impl Scheme for RendezvousScheme {
    fn key_map(&self) -> KeyMap {
        KeyMap::new(self.hash.clone())
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        let lookup = RendezvousLookup::new(cluster, &self.hash, self.replicas)?;
        Ok(Placement::new(cluster, self.key_map(), Shape::Computed(Arc::new(lookup))))
    }

    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        let entry_count = cluster.len() as f64;
        let nanos_per_node = if self.replicas > 1 { 0.8 } else { 0.2 };
        Ok(CostEstimate { entry_count, nanos_per_key: 5.0 + entry_count * nanos_per_node })
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Names
    }

    fn balance_model(&self) -> BalanceModel {
        BalanceModel::Perfect
    }
}

/// Weighted rendezvous hashing with XXH3, as used by the `rendezvous` scheme.
#[derive(Clone, Debug)]
pub struct RendezvousHash {
    cluster: Cluster,
    lookup: RendezvousLookup,
}

impl RendezvousHash {
    /// Builds a lookup for the live nodes of `cluster`. Create a new one after a cluster change.
    pub fn new(cluster: &Cluster) -> Result<Self> {
        Ok(Self {
            cluster: cluster.clone(),
            lookup: RendezvousLookup::new(cluster, &Hash::default(), 1)?,
        })
    }

    /// Returns the node that `key` maps to.
    #[inline]
    pub fn get(&self, key: impl AsRef<[u8]>) -> &Node {
        &self.cluster[self.lookup.primary(xxh3_64(key.as_ref())) as usize]
    }
}

#[derive(Clone, Debug)]
struct RendezvousLookup {
    /// The seeds of the live nodes, sorted by group and then by name.
    seeds: Vec<u64>,
    /// `seeds`, if they are one group that fits in a window.
    only_window: Option<SeedWindow>,
    nodes: Vec<u32>,
    weight_ratios: Vec<f32>,
    groups: Vec<WeightGroup>,
    /// Each zone's index range in `groups`. If `replicas == 1`, one range covers all groups.
    zones: Vec<Range<usize>>,
    /// The seed and weight of every node, in cluster order.
    node_seeds: Vec<NodeSeed>,
    /// Each node's tie-break rank: by descending weight, then by name.
    precedence: Vec<u32>,
    distinct_weight_count: usize,
    rule: ReplicaRule,
}

/// A node's score for a key. The node with the lowest score is selected.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Score {
    value: f64,
    precedence: u32,
    node: u32,
}

const NO_SCORE: Score = Score { value: f64::INFINITY, precedence: 0, node: NOBODY };

impl RendezvousLookup {
    fn new(cluster: &Cluster, hash: &Hash, replicas: u32) -> Result<Self> {
        // Uses `compute_splitmix64` index 1, whereas keys use 0, so that a key equal to a node name is
        // not correlated with that node's seed.
        let compute_seed = |node: &Node| compute_splitmix64(hash.of(node.name.as_bytes()), 1);
        let node_seeds: Vec<_> = cluster
            .iter()
            .map(|node| NodeSeed { seed: compute_seed(node), weight: node.weight })
            .collect();
        let mut live_nodes: Vec<_> = cluster.live().collect();
        live_nodes.sort_unstable_by(|(_, a), (_, b)| {
            b.weight.total_cmp(&a.weight).then(a.name.cmp(&b.name))
        });
        let rule = ReplicaRule::new(cluster, live_nodes.iter().map(|(index, _)| *index), replicas)?;
        let distinct_weight_count =
            live_nodes.chunk_by(|(_, a), (_, b)| a.weight == b.weight).count();
        let mut precedence = vec![0; cluster.len()];
        for (rank, (index, _)) in (0..).zip(&live_nodes) {
            precedence[*index as usize] = rank;
        }

        let get_zone = |node: &Node| node.zone.clone().filter(|_| replicas > 1);
        live_nodes.sort_by_key(|(_, node)| get_zone(node));
        let mut weight_ratios = Vec::new();
        let mut groups = Vec::new();
        let mut zones = Vec::new();
        for zone in live_nodes.chunk_by(|(_, a), (_, b)| get_zone(a) == get_zone(b)) {
            let first_group = groups.len();
            let (_, max_weight_node) = zone[0];
            for group in zone.chunk_by(|(_, a), (_, b)| a.weight == b.weight) {
                let (_, first_node) = group[0];
                let weight_ratio = (max_weight_node.weight / first_node.weight) as f32;
                let members = weight_ratios.len()..weight_ratios.len() + group.len();
                weight_ratios.resize(members.end, weight_ratio);
                groups.push(WeightGroup { members, weight_ratio });
            }
            zones.push(first_group..groups.len());
        }
        let nodes: Vec<_> = live_nodes.iter().map(|(index, _)| *index).collect();
        let seeds: Vec<_> = nodes.iter().map(|&node| node_seeds[node as usize].seed).collect();
        Ok(Self {
            only_window: SeedWindow::new(&seeds).filter(|_| groups.len() == 1),
            seeds,
            nodes,
            weight_ratios,
            groups,
            zones,
            node_seeds,
            precedence,
            distinct_weight_count,
            rule,
        })
    }

    /// Returns the score of `member` for `draw`, or `None` if it is not lower than `threshold`.
    #[inline]
    fn compute_score(&self, member: usize, draw: i32, threshold: Score) -> Option<Score> {
        let node = self.nodes[member];
        let weight = self.node_seeds[node as usize].weight;
        let uniform = to_uniform(draw);
        // `1 - u` is a lower bound of `-ln(u)` with the same ordering, which avoids most
        // logarithms.
        let mut value = (1.0 - uniform) / weight;
        if value > threshold.value {
            return None;
        }
        if self.distinct_weight_count > 1 {
            value = -libm::log(uniform) / weight;
        }
        let score = Score { value, precedence: self.precedence[node as usize], node };
        (score < threshold).then_some(score)
    }

    /// Scores each of `members` for `key`, and updates `top_scores`.
    #[inline]
    fn score_members(
        &self,
        key: PositionHalves,
        members: impl Iterator<Item = usize>,
        top_scores: &mut [Score],
    ) {
        for member in members {
            let draw = draws::compute_draw(key, self.seeds[member]);
            if let Some(score) = self.compute_score(member, draw, top_scores[top_scores.len() - 1])
            {
                self.insert_score(score, top_scores);
            }
        }
    }

    /// Inserts `score` into `top_scores`, which is sorted and padded with [`NO_SCORE`]. A node that
    /// the replica rule excludes stays excluded after any later insertion.
    #[inline]
    fn insert_score(&self, score: Score, top_scores: &mut [Score]) {
        let rank = top_scores.iter().take_while(|&&top_score| top_score < score).count();
        let filled_count =
            top_scores.iter().take_while(|top_score| top_score.node != NOBODY).count();
        let evicted_rank =
            self.rule.find_displaced_rank(score.node, filled_count, |rank| top_scores[rank].node);
        let evicted_rank = evicted_rank.unwrap_or(top_scores.len() - 1);
        if rank <= evicted_rank {
            top_scores.copy_within(rank..evicted_rank, rank + 1);
            top_scores[rank] = score;
        }
    }

    /// Returns the node with the lowest score for `key`, from the highest draw of each group.
    fn find_best_node(&self, key: PositionHalves) -> u32 {
        let mut best_score = NO_SCORE;
        for WeightGroup { members, .. } in &self.groups {
            let (draw, index) = draws::find_max_draw(key, &self.seeds[members.clone()]);
            let member = members.start + index as usize;
            best_score = self.compute_score(member, draw, best_score).unwrap_or(best_score);
        }
        best_score.node
    }

    /// Fast path for `groups.len() == 1`, where the order of the draws determines `holders`.
    fn find_holders_in_single_group(&self, positions: &[u64], holders: &mut [u32]) {
        let replica_count = self.copies();
        if replica_count == 1 && self.seeds.len() < MIN_SEEDS_FOR_WINDOWS {
            let blocks = positions.chunks(LANES_FOR_ONE_RANK);
            for (keys, holders) in blocks.zip(holders.chunks_mut(LANES_FOR_ONE_RANK)) {
                for (holder, &member) in
                    holders.iter_mut().zip(&draws::find_top_seeds(keys, &self.seeds))
                {
                    *holder = self.nodes[member as usize];
                }
            }
            return;
        }
        let mut ranks = vec![Rank::EMPTY; replica_count];
        for (keys, replica_sets) in
            positions.chunks(LANES).zip(holders.chunks_mut(LANES * replica_count))
        {
            draws::find_top_draws(keys, &self.seeds, &mut ranks);

            for (replica_index, rank) in ranks.iter().enumerate() {
                for (replica_set, &member) in
                    replica_sets.chunks_exact_mut(replica_count).zip(&rank.seed_indices)
                {
                    replica_set[replica_index] = self.nodes[member as usize];
                }
            }
        }
    }
}

impl Lookup for RendezvousLookup {
    fn holders(&self, positions: &[u64], holders: &mut [u32]) {
        if self.groups.len() == 1 {
            return self.find_holders_in_single_group(positions, holders);
        }
        let replica_count = self.copies();
        let mut group_ranks = vec![Rank::EMPTY; self.rule.max_replicas_per_zone()];
        let mut ranks = vec![Rank::EMPTY; group_ranks.len() + 1];
        let mut block_scores = vec![NO_SCORE; LANES * replica_count];
        for (block, replica_sets) in
            positions.chunks(LANES).zip(holders.chunks_mut(LANES * replica_count))
        {
            let keys = PositionHalves::split_positions(&pad_block(block));
            block_scores.fill(NO_SCORE);
            for zone in &self.zones {
                let groups = &self.groups[zone.clone()];
                let members = groups[0].members.start..groups[groups.len() - 1].members.end;
                let rank_count = members.len().min(group_ranks.len());
                let ranks = &mut ranks[..=rank_count];
                estimates::find_lowest_estimates(
                    &keys,
                    &self.seeds,
                    groups,
                    &mut group_ranks[..rank_count],
                    ranks,
                );
                for (lane, top_scores) in
                    block_scores.chunks_mut(replica_count).take(block.len()).enumerate()
                {
                    let key = keys.get_lane(lane);
                    let top_members =
                        ranks[..rank_count].iter().map(|rank| rank.seed_indices[lane] as usize);
                    if groups.len() > 1
                        && !estimates::is_order_certain(ranks, lane, &self.weight_ratios)
                    {
                        self.score_members(key, members.clone(), top_scores);
                    } else if self.zones.len() > 1 {
                        self.score_members(key, top_members, top_scores);
                    } else {
                        for (top_score, member) in top_scores.iter_mut().zip(top_members) {
                            top_score.node = self.nodes[member];
                        }
                    }
                }
            }
            replica_sets
                .iter_mut()
                .zip(&block_scores)
                .for_each(|(holder, score)| *holder = score.node);
        }
    }

    #[inline]
    fn primary(&self, position: u64) -> u32 {
        let key = PositionHalves::from_position(position);
        if let Some(window) = &self.only_window
            && let Some(member) = draws::find_top_seed_in_window(key, window)
        {
            return self.nodes[member as usize];
        }
        self.find_best_node(key)
    }

    fn copies(&self) -> usize {
        self.rule.replica_count()
    }

    fn bytes(&self) -> usize {
        let weight_bytes = self.distinct_weight_count * size_of::<WeightGroup>();
        size_of_val(&self.seeds[..]) + size_of_val(&self.nodes[..]) + weight_bytes
    }

    fn index_bytes(&self) -> usize {
        size_of_val(&self.node_seeds[..])
            + size_of_val(&self.precedence[..])
            + size_of_val(&self.weight_ratios[..])
    }

    fn scores(&self) -> Option<&dyn Scores> {
        Some(self)
    }
}

impl Scores for RendezvousLookup {
    fn is_compatible_with(&self, before: &dyn Any) -> bool {
        before.downcast_ref().is_some_and(|old_lookup: &Self| {
            old_lookup.copies() == self.copies()
                && old_lookup.rule.max_replicas_per_zone() == self.rule.max_replicas_per_zone()
        })
    }

    fn max_added_nodes(&self) -> usize {
        // `mark_outscored` costs about 10 draws per added node, and a full lookup `seeds.len()`.
        self.seeds.len() / 10
    }

    fn mark_outscored(
        &self,
        positions: &[u64],
        last_holders: &[u32],
        added_nodes: &[u32],
        marks: &mut [bool],
    ) {
        for &added_node in added_nodes {
            let added_seed = self.node_seeds[added_node as usize];
            draws::mark_outscored(positions, last_holders, &self.node_seeds, added_seed, marks);
        }
    }
}

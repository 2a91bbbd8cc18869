//! Spread-minimizing tokens.
//!
//! Source: Grafana's dskit, as in Mimir's ring of ingesters (2023).
//! Algorithm: a ring whose tokens are allocated instead of hashed. Each new node splits its 512
//! arcs from the longest arcs of the most loaded nodes, so shares stay within 0.2% of each other up
//! to 1,000 nodes. Each zone has the same tokens, offset by the zone index, and holds one replica
//! of every key.
//! Cost: that of a ring, plus O(1) heap operations per token of the largest zone.
//! Deviation: a node's index is its rank among the live nodes of its zone, whereas dskit parses it
//! from the node name.

use std::collections::{BTreeSet, BinaryHeap};
use std::sync::{Arc, Mutex};

use super::down::DOWN;
use super::{
    Capabilities, CostEstimate, DependsOn, Entry, HASH, MinimalDisruption, OptionSpec, Scheme,
    collect_unweighted_nodes,
};
use crate::hashing::cluster::Cluster;
use crate::hashing::hash::Hash;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::points::{PointSource, Points, TieBreak};
use crate::hashing::placement::{Arcs, Placement, ReplicaRule, Shape};
use crate::util::error::{Result, unsupported};
use crate::util::limits;

const REPLICAS: OptionSpec =
    OptionSpec::new("replicas", "", "copies of each key; by default one in each zone");

pub(crate) const ENTRY: Entry = Entry {
    name: "spread",
    summary: "a ring of 512 computed tokens per node (Grafana's spread-minimizing tokens)",
    option_specs: &[HASH, REPLICAS, DOWN],
    capabilities: Capabilities {
        supports_weights: false,
        has_exact_shares: true,
        minimal_disruption: MinimalDisruption::LastNodeOnly,
    },
    build: |options| {
        let replicas = options.parse_if_explicit("replicas", |_| options.parse_replica_count())?;
        Ok(Arc::new(SpreadScheme {
            hash: options.parse_hash()?,
            replicas,
            tokens: Mutex::default(),
        }))
    },
};

const TOKENS_PER_NODE: u32 = 512;
/// Each token is a multiple of `MAX_ZONES` plus its zone index.
const MAX_ZONES: u32 = 8;
const RING_SIZE: u64 = 1 << 32;

struct SpreadScheme {
    hash: Hash,
    replicas: Option<u32>,
    /// Tokens depend only on the node index, so all placements share this cache.
    tokens: Mutex<TokenGenerator>,
}

fn collect_zones(cluster: &Cluster) -> BTreeSet<&Option<Arc<str>>> {
    cluster.live().map(|(_, node)| &node.zone).collect()
}

impl SpreadScheme {
    fn build_placement(
        &self,
        cluster: &Cluster,
        previous_points: Option<&Points>,
    ) -> Result<Placement> {
        let node_indices = collect_unweighted_nodes(cluster)?;
        let zones = collect_zones(cluster);
        let zone_count = zones.len() as u32;
        if zone_count > MAX_ZONES {
            unsupported!("the zone count must be at most {MAX_ZONES}, got {zone_count}");
        }
        let replicas = self.replicas.unwrap_or(zone_count);
        if replicas < zone_count {
            unsupported!(
                "`replicas` must be at least the zone count, got {replicas}; set `replicas={zone_count}`"
            );
        }
        let rule = ReplicaRule::from_live_nodes(cluster, replicas)?;
        limits::ENTRIES.check(node_indices.len() as f64 * f64::from(TOKENS_PER_NODE))?;

        let mut zone_sizes = [0; MAX_ZONES as usize];
        // Tokens depend only on `variant`, so a node whose index changes reuses existing points.
        let empty_label = Arc::from("");
        let mut sources = Vec::new();
        for node_index in node_indices {
            let node = &cluster[node_index as usize];
            let zone = zones.iter().take_while(|&&zone| *zone != node.zone).count();
            let variant = zone_sizes[zone] * MAX_ZONES + zone as u32;
            sources.push(PointSource {
                variant,
                ..PointSource::new(node_index, &empty_label, TOKENS_PER_NODE.into())
            });
            zone_sizes[zone] += 1;
        }
        let max_zone_size = zone_sizes.into_iter().max().unwrap_or(0);
        let tokens = self
            .tokens
            .lock()
            .expect("the mutex is not poisoned")
            .generate_tokens(max_zone_size)?;
        let write_positions = |sources: &[PointSource], positions: &mut [u64]| {
            for (source, ends) in sources.iter().zip(positions.chunks_mut(TOKENS_PER_NODE as usize))
            {
                let first_token_index = source.variant / MAX_ZONES * TOKENS_PER_NODE;
                let zone = source.variant % MAX_ZONES;
                // A key maps to the first token strictly above it, so an arc ends at `token - 1`.
                for (end, token) in ends.iter_mut().zip(&tokens[first_token_index as usize..]) {
                    *end = (token + zone).wrapping_sub(1).into();
                }
            }
        };
        let points =
            Points::build(sources, 32, TieBreak::FirstListed, previous_points, write_positions)?;
        let arcs = Arcs::from_successor_points(points).with_replicas(&rule)?;
        Ok(Placement::new(cluster, self.key_map(), Shape::Arcs(arcs)))
    }
}

impl Scheme for SpreadScheme {
    fn key_map(&self) -> KeyMap {
        KeyMap::new(self.hash.clone()).low_bits(32)
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        self.build_placement(cluster, None)
    }

    fn place_after(&self, before: &Placement, after: &Cluster) -> Result<Placement> {
        self.build_placement(after, before.points())
    }

    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        let replicas = self.replicas.unwrap_or_else(|| collect_zones(cluster).len() as u32);
        let replica_count = cluster.len().min(replicas as usize);
        let entry_count = (cluster.len() * replica_count) as f64 * f64::from(TOKENS_PER_NODE);
        Ok(CostEstimate { entry_count, nanos_per_key: 0.0 })
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Order
    }
}

/// The arc that ends at a token. Ordered by `length`, then by `end`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SpreadArc {
    length: u32,
    end: u32,
}

/// The total length of a node's arcs. Ordered by `length`, then by node `index`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct NodeOwnership {
    length: u64,
    index: usize,
}

/// Generates the tokens of zone 0 incrementally, one node at a time.
#[derive(Default)]
struct TokenGenerator {
    /// All tokens, grouped by node in index order.
    tokens: Vec<u32>,
    arcs: Vec<BinaryHeap<SpreadArc>>,
    owners: BinaryHeap<NodeOwnership>,
}

impl TokenGenerator {
    fn generate_tokens(&mut self, node_count: u32) -> Result<Vec<u32>> {
        while self.arcs.len() < node_count as usize {
            let index = self.arcs.len();
            let arcs = if index == 0 { Some(create_equal_arcs()) } else { self.split_arcs() };
            let Some(arcs) = arcs else {
                // `split_arcs` has partially updated `arcs` and `owners`, so both must be reset.
                *self = Self::default();
                unsupported!(
                    "cannot allocate tokens for more than {index} nodes in a zone: no arc is long enough"
                );
            };
            self.tokens.extend(arcs.iter().map(|arc| arc.end));
            let length = arcs.iter().map(|arc| u64::from(arc.length)).sum();
            self.owners.push(NodeOwnership { length, index });
            self.arcs.push(arcs.into());
        }
        Ok(self.tokens[..(node_count * TOKENS_PER_NODE) as usize].to_vec())
    }

    /// Splits the next node's `TOKENS_PER_NODE` arcs off the starts of existing arcs. Returns
    /// `None` if no arc is longer than `target_length`.
    fn split_arcs(&mut self) -> Option<Vec<SpreadArc>> {
        let mut remaining_length = (RING_SIZE / (self.arcs.len() as u64 + 1)) as u32;
        let mut new_arcs = Vec::new();
        let mut skipped_owners = Vec::new();
        while new_arcs.len() < TOKENS_PER_NODE as usize {
            let target_length =
                remaining_length / (TOKENS_PER_NODE - new_arcs.len() as u32) / MAX_ZONES
                    * MAX_ZONES;
            let mut most_loaded_owner = self.owners.pop()?;
            let mut longest_arc = self.arcs[most_loaded_owner.index].peek_mut()?;
            if longest_arc.length <= target_length {
                skipped_owners.push(most_loaded_owner);
                continue;
            }
            let start = longest_arc.end.wrapping_sub(longest_arc.length);
            // dskit wraps around at the last token, which adds `MAX_ZONES` to `end`.
            let (end, has_overflowed) = start.overflowing_add(target_length);
            let end = if has_overflowed { end + MAX_ZONES } else { end };
            let length = end.wrapping_sub(start);
            new_arcs.push(SpreadArc { length, end });
            remaining_length = remaining_length.saturating_sub(length);
            longest_arc.length -= length;
            most_loaded_owner.length -= u64::from(length);
            self.owners.push(most_loaded_owner);
        }
        self.owners.extend(skipped_owners);
        Some(new_arcs)
    }
}

fn create_equal_arcs() -> Vec<SpreadArc> {
    let length = (RING_SIZE / u64::from(TOKENS_PER_NODE)) as u32;
    (0..TOKENS_PER_NODE)
        .map(|token_index| SpreadArc { length, end: token_index * length })
        .collect()
}

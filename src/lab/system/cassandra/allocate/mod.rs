//! The token allocator of Cassandra 4.0 and later.
//!
//! Source: the package `org.apache.cassandra.dht.tokenallocator`.
//! Algorithm: a joining node picks the tokens that balance the load for one replication factor.
//! Only the first token of an empty ring is random, so every later node's tokens are predictable.
//! Complexity: per node, linear in the ring size and, if `replica_count > 1`, quadratic in the
//! node's `token_count`.
//! Deviation: exact ties, as with evenly spaced tokens, resolve to the lowest token. In Cassandra
//! they depend on the internals of Java's collections.

mod lazy_queue;
mod replicated;
mod ring;
mod single_replica;
mod spans;
mod splits;

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use self::ring::Token;
use crate::hashing::cluster::Node;
use crate::util::error::{Result, unsupported};

/// The limit on the estimated number of token evaluations, summed over all joining nodes.
const MAX_OPERATIONS: f64 = 1e8;

/// A node that needs tokens allocated.
pub(super) struct JoiningNode {
    pub node: usize,
    pub token_count: usize,
    /// The node's first token, used only if the ring is empty.
    pub first_token: i64,
}

/// The algorithm that allocates one node's tokens.
#[derive(Clone, Copy, PartialEq)]
enum AllocationAlgorithm {
    SingleReplica,
    SingleReplicaPerRack,
    ReplicatedByRack,
    ReplicatedByNode,
}

/// The nodes that join a ring, in bootstrap order.
pub(super) struct BootstrapSequence {
    /// The rack index of each node.
    racks: Vec<usize>,
    /// The racks of the nodes that have tokens already.
    racks_in_ring: HashSet<usize>,
    tokens_in_ring: usize,
    joining_nodes: Vec<JoiningNode>,
}

impl BootstrapSequence {
    /// Orders `joining_nodes` round-robin over their racks.
    pub fn new(nodes: &[Node], joining_nodes: Vec<JoiningNode>) -> Self {
        let mut rack_indices = HashMap::default();
        let mut racks = Vec::new();
        let mut racks_in_ring = HashSet::default();
        for node in nodes {
            let next_index = rack_indices.len();
            let rack = *rack_indices.entry(&node.zone).or_insert(next_index);
            racks.push(rack);
            if !node.native().tokens.is_empty() {
                racks_in_ring.insert(rack);
            }
        }
        // Within a round, racks are ordered by their first joining node.
        let mut rack_rounds: HashMap<usize, (usize, usize)> = HashMap::default();
        let mut queue = Vec::new();
        for joining_node in joining_nodes {
            let (round, first_node) =
                rack_rounds.entry(racks[joining_node.node]).or_insert((0, joining_node.node));
            queue.push(((*round, *first_node), joining_node));
            *round += 1;
        }
        queue.sort_by_key(|(sort_key, _)| *sort_key);
        Self {
            racks,
            racks_in_ring,
            tokens_in_ring: nodes.iter().map(|node| node.native().tokens.len()).sum(),
            joining_nodes: queue.into_iter().map(|(_, joining_node)| joining_node).collect(),
        }
    }

    /// Returns the algorithm for each joining node, or `None` if any would fail to start because
    /// `1 < rack_count < replica_count`.
    fn select_algorithms(&self, replica_count: usize) -> Option<Vec<AllocationAlgorithm>> {
        let mut racks_in_ring = self.racks_in_ring.clone();
        let mut algorithms = Vec::new();
        for joining_node in &self.joining_nodes {
            // The first node of a rack is allocated without rack awareness.
            let rack_count = if racks_in_ring.insert(self.racks[joining_node.node]) {
                1
            } else {
                racks_in_ring.len()
            };
            algorithms.push(match rack_count {
                _ if replica_count == 1 => AllocationAlgorithm::SingleReplica,
                _ if rack_count == replica_count => AllocationAlgorithm::SingleReplicaPerRack,
                _ if rack_count > replica_count => AllocationAlgorithm::ReplicatedByRack,
                1 => AllocationAlgorithm::ReplicatedByNode,
                _ => return None,
            });
        }
        Some(algorithms)
    }

    /// Returns whether Cassandra can allocate tokens for `replica_count` replicas on `self.racks`.
    pub fn supports_replica_count(&self, replica_count: u32) -> bool {
        self.select_algorithms(replica_count as usize).is_some()
    }

    /// Estimates the number of token evaluations for all joining nodes.
    pub fn estimate_operations(&self, replica_count: u32) -> f64 {
        let algorithms = self.select_algorithms(replica_count as usize).unwrap_or_default();
        let mut ring_size = self.tokens_in_ring as f64;
        let mut estimated_operations = 0.0;
        for (joining_node, algorithm) in self.joining_nodes.iter().zip(algorithms) {
            let token_count = joining_node.token_count as f64;
            estimated_operations += ring_size;
            // Each token re-evaluates candidates, at a total cost quadratic in `token_count`.
            if matches!(
                algorithm,
                AllocationAlgorithm::ReplicatedByRack | AllocationAlgorithm::ReplicatedByNode
            ) {
                estimated_operations += token_count * token_count / 4.0;
            }
            ring_size += token_count;
        }
        estimated_operations
    }

    /// Allocates the tokens of each joining node, and stores them in `nodes`.
    pub fn allocate_tokens(&self, nodes: &mut [Node], replica_count: u32) -> Result<()> {
        let replica_count = replica_count as usize;
        let Some(algorithms) = self.select_algorithms(replica_count) else {
            unsupported!(
                "Cassandra allocates for {replica_count} replicas only on one rack, or on {replica_count} or more; \
                 set `allocate` to the number of racks or below, or to `random`"
            );
        };
        let mut ring = Vec::new();
        for (node, holder) in nodes.iter().enumerate() {
            ring.extend(holder.native().tokens.iter().map(|&value| Token { value, node }));
        }
        let estimated_operations = self.estimate_operations(replica_count as u32);
        if estimated_operations > MAX_OPERATIONS {
            unsupported!(
                "allocating so many tokens takes too long (about {estimated_operations:.0} operations, limit {MAX_OPERATIONS}); use fewer nodes or tokens, or `allocate=random`"
            );
        }
        let mut used_tokens: HashSet<_> = ring.iter().map(|token| token.value).collect();
        for (joining_node, algorithm) in self.joining_nodes.iter().zip(algorithms) {
            ring.sort_by_key(|token| token.value);
            let mut tokens =
                self.allocate_node_tokens(joining_node, algorithm, &ring, replica_count)?;
            for token in &mut tokens {
                while !used_tokens.insert(*token) {
                    *token = token.wrapping_add(1);
                }
            }
            tokens.sort_unstable();
            ring.extend(tokens.iter().map(|&value| Token { value, node: joining_node.node }));
            nodes[joining_node.node].native_mut().tokens = tokens;
        }
        Ok(())
    }

    fn allocate_node_tokens(
        &self,
        joining_node: &JoiningNode,
        algorithm: AllocationAlgorithm,
        ring: &[Token],
        replica_count: usize,
    ) -> Result<Vec<i64>> {
        let mut ring = Cow::Borrowed(ring);
        if algorithm == AllocationAlgorithm::SingleReplicaPerRack {
            ring.to_mut().retain(|token| self.racks[token.node] == self.racks[joining_node.node]);
        }
        let groups = match algorithm {
            _ if ring.len() < joining_node.token_count => {
                return Ok(splits::allocate_tokens(
                    &ring,
                    joining_node.token_count,
                    joining_node.first_token,
                ));
            }
            AllocationAlgorithm::SingleReplica | AllocationAlgorithm::SingleReplicaPerRack => {
                return single_replica::allocate_tokens(&ring, joining_node.token_count);
            }
            AllocationAlgorithm::ReplicatedByRack => self.racks.clone(),
            AllocationAlgorithm::ReplicatedByNode => (0..self.racks.len()).collect(),
        };
        let mut seen_groups = HashSet::default();
        let distinct_tokens = ring.iter().filter(|token| seen_groups.insert(groups[token.node]));
        if distinct_tokens.take(replica_count).count() < replica_count {
            return Ok(splits::allocate_tokens(
                &ring,
                joining_node.token_count,
                joining_node.first_token,
            ));
        }
        Ok(replicated::allocate_tokens(
            &ring,
            &groups,
            replica_count,
            joining_node.node,
            joining_node.token_count,
        ))
    }
}

//! Allocation for replication factor 1: splits the longest arcs of the most loaded nodes.

use std::collections::BTreeMap;

use super::ring::{Token, TokenArc, iter_arcs};
use crate::util::error::{Result, unsupported};

/// The maximum fraction of an arc that the new token takes.
const MAX_RATIO: f64 = 0.9;

#[derive(Default)]
struct Donor {
    ownership: f64,
    arcs: Vec<TokenArc>,
}

pub(super) fn allocate_tokens(ring: &[Token], token_count: usize) -> Result<Vec<i64>> {
    let mut donor_by_node: BTreeMap<usize, Donor> = BTreeMap::new();
    for (token, arc) in ring.iter().zip(iter_arcs(ring)) {
        let donor = donor_by_node.entry(token.node).or_default();
        donor.ownership += arc.length();
        donor.arcs.push(arc);
    }
    let node_count = donor_by_node.len();
    let mut nodes_by_ownership: Vec<_> = donor_by_node.into_values().collect();
    nodes_by_ownership.sort_by(|a, b| b.ownership.total_cmp(&a.ownership));

    // A node is a donor if its ownership exceeds the mean of the donors and the joining node.
    let mut donors = Vec::new();
    let mut total_ownership = 0.0;
    let mut mean_ownership = 0.0;
    for node in nodes_by_ownership.into_iter().take(token_count) {
        total_ownership += node.ownership;
        let new_mean = total_ownership / (donors.len() + 2) as f64;
        if node.ownership <= new_mean {
            break;
        }
        mean_ownership = new_mean;
        donors.push(node);
    }

    // Each donor gets a different `target` ownership, because a uniform ring is the worst case for
    // the next joining node.
    let target_range =
        mean_ownership * ((token_count + 1) as f64 / (node_count + 1) as f64).min(1.0) * 2.0
            / (2 * token_count + 1) as f64;
    let donor_count = donors.len();
    let mut tokens = Vec::new();
    for (donor_index, mut donor) in donors.into_iter().enumerate() {
        let target = mean_ownership + target_range / 2.0
            - donor_index as f64 * target_range / donor_count as f64;
        let split_count =
            token_count / donor_count + usize::from(donor_index < token_count % donor_count);
        donor.arcs.sort_by(|a, b| b.length().total_cmp(&a.length()));
        let Some(longest_arcs) = donor.arcs.get(..split_count) else {
            unsupported!(
                "Cassandra's allocator fails when an overloaded node has too few tokens ({}, needs {split_count}); \
                 use equal numbers of tokens, or `allocate=random`",
                donor.arcs.len()
            );
        };
        let total_length: f64 = longest_arcs.iter().map(|arc| arc.length()).sum();
        let ratio = ((donor.ownership - target) / total_length).clamp(1.0 - MAX_RATIO, MAX_RATIO);
        tokens.extend(longest_arcs.iter().map(|arc| arc.split_at_ratio(ratio)));
    }
    Ok(tokens)
}

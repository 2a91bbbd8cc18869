//! Tracks the top keys by weight, without storing the text of the other keys.

use foldhash::HashMap;

/// A key with its accumulated weight.
pub(super) struct TopKeyCandidate {
    pub text: Vec<u8>,
    pub weight: f64,
    /// Input offset, in keys, at which `weight` was reached. Ties rank the lower offset first.
    pub input_offset: u64,
}

/// Top-k tracker. Weights only increase, so every top key is inserted at its last occurrence.
pub(super) struct TopKeys {
    limit: usize,
    /// A key with `weight < min_weight` cannot be in the top `limit`, and need not be inserted.
    pub min_weight: f64,
    /// Candidates for the top `limit`, keyed by fingerprint.
    candidates: HashMap<u64, TopKeyCandidate>,
}

impl TopKeys {
    pub fn new(limit: usize) -> Self {
        let min_weight = if limit == 0 { f64::INFINITY } else { 0.0 };
        Self { limit, min_weight, candidates: HashMap::default() }
    }

    pub fn insert(&mut self, fingerprint: u64, candidate: TopKeyCandidate) {
        self.candidates.insert(fingerprint, candidate);
        if self.candidates.len() > self.limit.saturating_mul(2).max(100) {
            let top_keys = select_top_keys(self.candidates.drain(), self.limit);
            self.min_weight = top_keys
                .last()
                .map_or(self.min_weight, |(_, last_candidate)| last_candidate.weight.next_up());
            self.candidates.extend(top_keys);
        }
    }

    /// Merges `shards` and returns the top `limit` keys with their weights, in descending order.
    pub fn merge_shards(shards: impl Iterator<Item = Self>, limit: usize) -> Vec<(Vec<u8>, f64)> {
        let top_keys = select_top_keys(shards.flat_map(|shard| shard.candidates), limit);
        top_keys.into_iter().map(|(_, key)| (key.text, key.weight)).collect()
    }
}

fn select_top_keys(
    candidates: impl Iterator<Item = (u64, TopKeyCandidate)>,
    limit: usize,
) -> Vec<(u64, TopKeyCandidate)> {
    let mut top_keys: Vec<_> = candidates.collect();
    top_keys.sort_by(|(_, a), (_, b)| {
        b.weight.total_cmp(&a.weight).then(a.input_offset.cmp(&b.input_offset))
    });
    top_keys.truncate(limit);
    top_keys
}

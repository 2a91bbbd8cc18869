//! The distinct keys whose fingerprints have the same low bits. Shards are filled in parallel, and
//! each shard's `FingerprintTable` is small enough to be resized within the CPU cache.

use super::LoadOptions;
use super::columns::{PositionColumn, WeightColumn};
use super::hashed_batch::{HashedBatch, HashingConfig};
use super::top_keys::{TopKeyCandidate, TopKeys};
use crate::lab::keys::FingerprintTable;
use crate::util::byte_strings::{BLOCK, TextBlock};
use crate::util::error::Result;

/// The number of distinct keys, in all shards, from which the final number is extrapolated.
const EXTRAPOLATION_KEY_COUNT: usize = 200_000;
/// Limits the memory that a wrong extrapolation wastes, to about 90 MB.
const MAX_EXTRAPOLATED_KEY_COUNT: usize = 16_000_000;

/// Distinct keys in order of first occurrence.
pub(super) struct KeyShard {
    pub fingerprint_table: FingerprintTable,
    pub columns: Vec<PositionColumn>,
    pub weights: WeightColumn,
    /// For each of `HashingConfig::parts`, the fingerprint of that part of each key. Empty while it
    /// equals the whole key's fingerprint for every key.
    pub part_fingerprints: Vec<Vec<u64>>,
    pub texts: Option<Vec<TextBlock>>,
    pub top_keys: TopKeys,
    shard_count: usize,
    /// Indices into the most recent `HashedBatch` of the keys that it added to this shard.
    new_indices: Vec<usize>,
}

impl KeyShard {
    pub fn new(config: &HashingConfig, options: &LoadOptions) -> Result<Self> {
        Ok(Self {
            fingerprint_table: FingerprintTable::new()?,
            columns: config.maps.iter().map(PositionColumn::for_map).collect(),
            weights: WeightColumn::Narrow(Vec::new()),
            part_fingerprints: vec![Vec::new(); config.parts.len()],
            texts: options.keep_texts.then(Vec::new),
            top_keys: TopKeys::new(options.top_key_count),
            shard_count: config.shard_count,
            new_indices: Vec::new(),
        })
    }

    /// Inserts the keys of `hashed_batch` that belong to shard `shard_index`.
    pub fn insert_batch(&mut self, hashed_batch: &HashedBatch, shard_index: usize) -> Result<()> {
        let (key_range, previous_count) =
            (hashed_batch.get_shard_range(shard_index), self.fingerprint_table.len());
        self.new_indices.clear();
        let ids =
            self.fingerprint_table.assign_ids(&hashed_batch.fingerprints[key_range.clone()])?;
        // New keys of the default weight 1 need no entry in `weights` or `top_keys`.
        let are_all_new = self.fingerprint_table.len() - previous_count == ids.len();
        if are_all_new && hashed_batch.batch.weights.is_empty() && self.top_keys.min_weight > 1.0 {
            self.new_indices.extend(key_range);
        } else {
            self.update_weights(hashed_batch, key_range.start, &ids, previous_count);
        }
        self.store_new_keys(hashed_batch, previous_count);
        let sample_count = EXTRAPOLATION_KEY_COUNT / self.shard_count;
        if previous_count < sample_count && self.fingerprint_table.len() >= sample_count {
            self.reserve_for_input(hashed_batch)?;
        }
        Ok(())
    }

    /// If nearly all keys up to `hashed_batch` are distinct, assumes the same for the rest of the
    /// input, which saves rehashing the table as it grows.
    fn reserve_for_input(&mut self, hashed_batch: &HashedBatch) -> Result<()> {
        let Some(read_fraction) = hashed_batch.batch.read_fraction else { return Ok(()) };
        let read_count = hashed_batch.key_offset as f64 + hashed_batch.fingerprints.len() as f64;
        if ((self.fingerprint_table.len() * self.shard_count) as f64) < 0.9 * read_count {
            return Ok(());
        }
        // The factor 1.1 allows for shorter lines in the rest of the input.
        let key_count = MAX_EXTRAPOLATED_KEY_COUNT.min((1.1 * read_count / read_fraction) as usize);
        self.fingerprint_table.reserve_total(key_count / self.shard_count)
    }

    /// Records the weights of the keys from `first_index` of `hashed_batch`, which have `ids`, and
    /// fills `new_indices`.
    fn update_weights(
        &mut self,
        hashed_batch: &HashedBatch,
        first_index: usize,
        ids: &[u32],
        previous_count: usize,
    ) {
        for (key_index, &id) in (first_index..).zip(ids) {
            let (index, mut weight) = (id as usize, hashed_batch.get_weight(key_index));
            if index == previous_count + self.new_indices.len() {
                self.new_indices.push(key_index);
            } else if hashed_batch.batch.sum_duplicates && weight > 0.0 {
                weight += self.weights.get(index);
            } else {
                continue;
            }
            if weight != self.weights.get(index) {
                self.weights.set(index, weight);
            }
            if weight >= self.top_keys.min_weight {
                let input_offset =
                    hashed_batch.key_offset + u64::from(hashed_batch.batch_indices[key_index]);
                let candidate = TopKeyCandidate {
                    text: hashed_batch.get_text(key_index).into(),
                    weight,
                    input_offset,
                };
                self.top_keys.insert(hashed_batch.fingerprints[key_index], candidate);
            }
        }
    }

    /// Stores the positions, part fingerprints and texts of the new keys, whose IDs start at
    /// `previous_count`.
    fn store_new_keys(&mut self, hashed_batch: &HashedBatch, previous_count: usize) {
        let iter_new_indices = || self.new_indices.iter().copied();
        for (column, positions) in self.columns.iter_mut().zip(&hashed_batch.positions) {
            column.extend(iter_new_indices().map(|key_index| positions[key_index]));
        }
        for (stored_fingerprints, fingerprints) in
            self.part_fingerprints.iter_mut().zip(&hashed_batch.part_fingerprints)
        {
            if !stored_fingerprints.is_empty()
                || iter_new_indices().any(|key_index| {
                    fingerprints[key_index] != hashed_batch.fingerprints[key_index]
                })
            {
                stored_fingerprints.extend_from_slice(
                    &self.fingerprint_table.as_slice()[stored_fingerprints.len()..previous_count],
                );
                stored_fingerprints
                    .extend(iter_new_indices().map(|key_index| fingerprints[key_index]));
            }
        }
        if let Some(blocks) = &mut self.texts {
            for (index, key_index) in (previous_count..).zip(iter_new_indices()) {
                blocks.resize_with(index / BLOCK + 1, TextBlock::default);
                blocks[index / BLOCK].push(hashed_batch.get_text(key_index));
            }
        }
    }
}

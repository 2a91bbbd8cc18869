//! A batch of keys with all hash values that can be computed before deduplication.

use std::ops::Range;

use crate::hashing::key_map::KeyMap;
use crate::hashing::key_part::KeyPart;
use crate::lab::keys::FingerprintTable;
use crate::lab::keys::file::KeyBatch;
use crate::util::byte_strings::{Span, Texts};
use crate::util::error::Result;

/// The hash values to compute for each key.
pub(super) struct HashingConfig {
    /// The key map with the highest `bits()` in each group related by `has_same_hash_values`.
    pub maps: Vec<KeyMap>,
    /// The key parts for which `can_merge_keys()` is true.
    pub parts: Vec<KeyPart>,
    /// Number of shards: a power of two, at most 256.
    pub shard_count: usize,
}

impl HashingConfig {
    pub fn new(requested_maps: &[KeyMap], shard_count: usize) -> Self {
        let (mut maps, mut parts) = (Vec::<KeyMap>::new(), Vec::new());
        for map in requested_maps {
            match maps.iter_mut().find(|existing_map| existing_map.has_same_hash_values(map)) {
                Some(existing_map) if existing_map.bits() < map.bits() => {
                    *existing_map = map.clone()
                }
                Some(_) => {}
                None => maps.push(map.clone()),
            }
            if map.part().can_merge_keys() && !parts.contains(&map.part()) {
                parts.push(map.part());
            }
        }
        Self { maps, parts, shard_count }
    }
}

/// A batch and its per-key values, sorted by shard. Within a shard, keys are in file order.
#[derive(Default)]
pub(super) struct HashedBatch {
    pub batch: KeyBatch,
    /// Number of keys in all earlier batches.
    pub key_offset: u64,
    /// Index of each key in `batch`.
    pub batch_indices: Vec<u32>,
    pub fingerprints: Vec<u64>,
    /// Key positions for each of `HashingConfig::maps`.
    pub positions: Vec<Vec<u64>>,
    /// Fingerprints for each of `HashingConfig::parts`.
    pub part_fingerprints: Vec<Vec<u64>>,
    spans: Vec<Span>,
    /// End offset of each shard's keys.
    shard_ends: Vec<u32>,
}

impl HashedBatch {
    pub fn compute_hashes(&mut self, config: &HashingConfig) -> Result<()> {
        self.sort_by_shard(config.shard_count);
        let keys = Texts::new(&self.batch.keys.bytes, &self.spans);
        self.positions.resize(config.maps.len(), Vec::new());
        for (map, positions) in config.maps.iter().zip(&mut self.positions) {
            positions.resize(keys.len(), 0);
            map.positions(keys, positions)?;
        }
        let fingerprint_part =
            |part: &KeyPart| part.with_parts(keys, FingerprintTable::compute_fingerprints);
        self.part_fingerprints =
            config.parts.iter().map(fingerprint_part).collect::<Result<_>>()?;
        Ok(())
    }

    fn sort_by_shard(&mut self, shard_count: usize) {
        let keys = self.batch.keys.texts();
        let fingerprints = FingerprintTable::compute_fingerprints(keys);
        // Uses the lowest 8 bits of `fingerprint`, which `FingerprintTable` ignores.
        let get_shard_index =
            |fingerprint: u64| usize::from(fingerprint as u8 & (shard_count - 1) as u8);
        let (mut cursors, mut start) = ([0_u32; 256], 0);
        fingerprints.iter().for_each(|&fingerprint| cursors[get_shard_index(fingerprint)] += 1);
        cursors.iter_mut().for_each(|cursor| start += std::mem::replace(cursor, start));
        self.batch_indices.resize(keys.len(), 0);
        for (batch_index, &fingerprint) in (0..).zip(&fingerprints) {
            let cursor = &mut cursors[get_shard_index(fingerprint)];
            self.batch_indices[*cursor as usize] = batch_index;
            *cursor += 1;
        }
        self.shard_ends = cursors[..shard_count].into();
        self.fingerprints.clear();
        self.fingerprints.extend(
            self.batch_indices.iter().map(|&batch_index| fingerprints[batch_index as usize]),
        );
        self.spans.clear();
        self.spans
            .extend(self.batch_indices.iter().map(|&batch_index| keys.spans[batch_index as usize]));
    }

    /// Returns the index range of the keys in shard `shard_index`.
    pub fn get_shard_range(&self, shard_index: usize) -> Range<usize> {
        let start =
            shard_index.checked_sub(1).map_or(0, |previous_shard| self.shard_ends[previous_shard]);
        start as usize..self.shard_ends[shard_index] as usize
    }

    pub fn get_text(&self, index: usize) -> &[u8] {
        self.spans[index].slice_bytes(&self.batch.keys.bytes)
    }

    #[inline]
    pub fn get_weight(&self, index: usize) -> f64 {
        match &self.batch.weights[..] {
            [] => 1.0,
            weights => weights[self.batch_indices[index] as usize],
        }
    }
}

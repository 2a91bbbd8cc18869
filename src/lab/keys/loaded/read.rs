//! Reads key files into shards and merges the shards.

use rayon::prelude::*;

use super::columns::PositionColumn;
use super::hashed_batch::{HashedBatch, HashingConfig};
use super::shard::KeyShard;
use super::top_keys::TopKeys;
use super::{LoadOptions, LoadedKeys};
use crate::hashing::key_part::KeyPart;
use crate::lab::keys::concentration::WeightMoments;
use crate::lab::keys::file::KeyBatch;
use crate::util::error::{Result, bail};

/// Refills a batch with the next keys. Returns `false` at the end of the input.
type NextBatch<'a> = &'a mut (dyn FnMut(&mut KeyBatch) -> Result<bool> + Send);

/// The shard count is fixed, so that the key order does not depend on the thread count.
const SHARD_COUNT: usize = 16;
const BATCHES_PER_ROUND: usize = 6;

/// Refills `round` with up to `BATCHES_PER_ROUND` batches, or none at the end of the input.
fn read_round(
    next_batch: NextBatch,
    read_key_count: &mut u64,
    round: &mut Vec<HashedBatch>,
) -> Result<()> {
    round.resize_with(BATCHES_PER_ROUND, HashedBatch::default);
    for filled_count in 0..BATCHES_PER_ROUND {
        let hashed_batch = &mut round[filled_count];
        if !next_batch(&mut hashed_batch.batch)? {
            round.truncate(filled_count);
            break;
        }
        hashed_batch.key_offset = *read_key_count;
        *read_key_count += hashed_batch.batch.keys.texts().len() as u64;
    }
    Ok(())
}

fn fill_shards(
    next_batch: NextBatch,
    config: &HashingConfig,
    options: &LoadOptions,
) -> Result<Vec<KeyShard>> {
    let mut shards: Vec<_> =
        (0..config.shard_count).map(|_| KeyShard::new(config, options)).collect::<Result<_>>()?;
    let mut read_key_count = 0;
    let (mut current_round, mut next_round) = (Vec::<HashedBatch>::new(), Vec::new());
    loop {
        let insert_current_round = || {
            shards.par_iter_mut().enumerate().try_for_each(|(shard_index, shard)| {
                current_round
                    .iter()
                    .try_for_each(|hashed_batch| shard.insert_batch(hashed_batch, shard_index))
            })
        };
        let prepare_next_round = || {
            read_round(next_batch, &mut read_key_count, &mut next_round)?;
            // Collect all `hash_results`, so that the error of the lowest batch index is returned.
            let hash_results: Vec<_> = next_round
                .par_iter_mut()
                .map(|hashed_batch| hashed_batch.compute_hashes(config))
                .collect();
            hash_results.into_iter().collect::<Result<()>>()
        };
        let (prepare_result, insert_result) = rayon::join(prepare_next_round, insert_current_round);
        insert_result.and(prepare_result)?;
        if next_round.is_empty() {
            return Ok(shards);
        }
        std::mem::swap(&mut current_round, &mut next_round);
    }
}

impl LoadedKeys {
    /// Loads all batches from `next_batch`.
    pub(crate) fn from_batches(next_batch: NextBatch, options: &LoadOptions) -> Result<Self> {
        let keep_texts = options.keep_texts || options.maps.iter().any(|map| map.needs_key_texts());
        let options = &LoadOptions { keep_texts, ..options.clone() };
        let is_in_input_order = options.preserve_order || options.keep_texts;
        let config =
            HashingConfig::new(&options.maps, if is_in_input_order { 1 } else { SHARD_COUNT });
        let shards = fill_shards(next_batch, &config, options)?;

        let is_weighted = shards.iter().any(|shard| !shard.weights.is_empty());
        let has_partial_keys = |part_index: usize| {
            shards.iter().any(|shard| !shard.part_fingerprints[part_index].is_empty())
        };
        let mut part_fingerprints: Vec<_> = (0..config.parts.len())
            .map(|part_index| has_partial_keys(part_index).then(Vec::new))
            .collect();
        let mut columns: Vec<_> = config.maps.iter().map(PositionColumn::for_map).collect();
        let (mut key_count, mut weights, mut texts, mut shard_top_keys) =
            (0, Vec::new(), None, Vec::new());
        for shard in shards {
            let shard_key_count = shard.fingerprint_table.len();
            key_count += shard_key_count;
            for (merged_fingerprints, shard_fingerprints) in
                part_fingerprints.iter_mut().zip(&shard.part_fingerprints)
            {
                if let Some(merged_fingerprints) = merged_fingerprints {
                    merged_fingerprints.extend_from_slice(if shard_fingerprints.is_empty() {
                        shard.fingerprint_table.as_slice()
                    } else {
                        shard_fingerprints
                    });
                }
            }
            drop((shard.fingerprint_table, shard.part_fingerprints));
            columns
                .iter_mut()
                .zip(shard.columns)
                .for_each(|(merged_column, shard_column)| merged_column.append(shard_column));
            if is_weighted {
                weights.extend((0..shard_key_count).map(|index| shard.weights.get(index)));
            }
            texts = shard.texts;
            shard_top_keys.push(shard.top_keys);
        }

        let moments = match is_weighted {
            true => WeightMoments::from_weights(weights.iter().copied()),
            false => WeightMoments::from_unit_weights(key_count as u64),
        };
        if moments.sum == 0.0 {
            bail!("total key weight must be greater than 0, but every key has weight 0");
        }
        let mut concentrations = vec![(KeyPart::Whole, moments.to_concentration())];
        for (part, fingerprints) in config.parts.into_iter().zip(part_fingerprints) {
            let group_moments = fingerprints
                .map_or(moments, |fingerprints| compute_grouped_moments(fingerprints, &weights));
            concentrations.push((part, group_moments.to_concentration()));
        }
        let (weights, weight_unit) = match weights.iter().all(|&weight| weight == moments.max) {
            true => (Vec::new(), moments.max),
            false => {
                let weight_unit = moments.compute_weight_unit();
                (
                    weights.into_iter().map(|weight| (weight / weight_unit) as u64).collect(),
                    weight_unit,
                )
            }
        };
        Ok(Self {
            count: key_count,
            is_in_input_order,
            columns: config.maps.into_iter().zip(columns).collect(),
            weights,
            weight_unit,
            concentrations,
            texts: texts.unwrap_or_default(),
            top_keys: TopKeys::merge_shards(shard_top_keys.into_iter(), options.top_key_count),
        })
    }
}

/// Computes the moments of `weights` after summing the keys that have equal `fingerprints`.
fn compute_grouped_moments(mut fingerprints: Vec<u64>, weights: &[f64]) -> WeightMoments {
    if weights.is_empty() {
        fingerprints.par_sort_unstable();
        return WeightMoments::from_weights(
            fingerprints.chunk_by(|a, b| a == b).map(|group| group.len() as f64),
        );
    }
    // Process one `fingerprint % 4` class at a time, so that `keys` does not raise peak memory use.
    let compute_quarter_moments = |quarter| {
        let keys =
            fingerprints.iter().zip(weights).filter(|(fingerprint, _)| *fingerprint % 4 == quarter);
        let mut keys: Vec<_> =
            keys.map(|(&fingerprint, weight)| (fingerprint, weight.to_bits())).collect();
        keys.par_sort_unstable();
        let groups = keys.chunk_by(|a, b| a.0 == b.0);
        WeightMoments::from_weights(
            groups.map(|group| group.iter().map(|key| f64::from_bits(key.1)).sum()),
        )
    };
    (0..4).map(compute_quarter_moments).fold(WeightMoments::default(), WeightMoments::merge)
}

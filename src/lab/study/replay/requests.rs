//! The sources of requests: independent draws, and keys in input order.

use std::ops::Range;

use rayon::prelude::*;

use super::Replay;
use super::sampler::WeightedSampler;
use crate::lab::keys::file::KeyBatch;
use crate::lab::keys::{FingerprintTable, GeneratedKeys, KeySource, fill_batch};
use crate::lab::study::Context;
use crate::util::byte_strings::{BLOCK, TextBlock};
use crate::util::error::{Result, invalid};
use crate::util::limits;

/// The number of requests that are routed and served together.
pub(super) const CHUNK_LEN: usize = 1 << 18;

/// Consecutive requests.
#[derive(Clone, Copy)]
pub(super) struct Requests<'a> {
    /// The ID of each request's key.
    pub keys: &'a [u32],
    /// The size of each response in bytes. Empty if sizes are unknown or equal.
    pub sizes: &'a [u64],
}

impl Requests<'_> {
    /// Splits off the first `min(len, keys.len())` requests.
    pub fn split_off_first(&mut self, len: u64) -> Self {
        let (keys, remaining_keys) = self.keys.split_at(len.min(self.keys.len() as u64) as usize);
        let (sizes, remaining_sizes) = self.sizes.split_at(keys.len().min(self.sizes.len()));
        *self = Self { keys: remaining_keys, sizes: remaining_sizes };
        Self { keys, sizes }
    }
}

/// The storage of `Requests`.
#[derive(Default)]
pub(super) struct RequestChunk {
    keys: Vec<u32>,
    sizes: Vec<u64>,
    weights: Vec<f64>,
    /// The keys whose first occurrence is in this chunk, in order of ID.
    pub new_keys: TextBlock,
}

impl RequestChunk {
    pub fn as_requests(&self) -> Requests<'_> {
        Requests { keys: &self.keys, sizes: &self.sizes }
    }
}

type ChunkProducer<'a> = &'a mut (dyn FnMut(&mut RequestChunk) -> Result<()> + Send);
type ChunkConsumer<'a> = &'a mut (dyn FnMut(&RequestChunk) -> Result<()> + Send);

/// Passes chunks from `produce` to `consume` until a chunk is empty. The callbacks run in parallel.
pub(super) fn run_pipeline(produce: ChunkProducer, consume: ChunkConsumer) -> Result<()> {
    let (mut chunk, mut next_chunk) = (RequestChunk::default(), RequestChunk::default());
    produce(&mut chunk)?;
    while !chunk.keys.is_empty() {
        let (consumed, produced) = rayon::join(|| consume(&chunk), || produce(&mut next_chunk));
        consumed.and(produced)?;
        std::mem::swap(&mut chunk, &mut next_chunk);
    }
    Ok(())
}

type BatchReader<'a> = Box<dyn FnMut(&mut KeyBatch) -> Result<bool> + Send + 'a>;

/// Reads the keys of a file or a list in order, and assigns an ID to each distinct key.
pub(super) struct RequestKeyReader<'a> {
    next_batch: BatchReader<'a>,
    batch: KeyBatch,
    key_ids: FingerprintTable,
}

impl<'a> RequestKeyReader<'a> {
    pub fn new(replay: &'a Replay, context: Context<'a>) -> Result<Self> {
        const NANOS_PER_BYTE: f64 = 5.0;
        let next_batch: BatchReader = match &replay.keys {
            KeySource::Files(files) => {
                let mut stream = files.open_stream().with_sizes(replay.get_size_source());
                let mut remaining_bytes = replay.keys.get_file_size();
                context.progress.expect(remaining_bytes as f64 * NANOS_PER_BYTE);
                Box::new(move |batch| {
                    let byte_count = stream.take_bytes_read().min(remaining_bytes);
                    remaining_bytes -= byte_count;
                    context.progress.advance(byte_count as f64 * NANOS_PER_BYTE);
                    stream.next_batch(batch)
                })
            }
            KeySource::Listed(keys) => {
                let mut blocks = keys.chunks(BLOCK);
                Box::new(move |batch| fill_batch(batch, blocks.next().unwrap_or_default()))
            }
            KeySource::Exact | KeySource::Generated { .. } => Box::new(|_| Ok(false)),
        };
        Ok(Self { next_batch, batch: KeyBatch::default(), key_ids: FingerprintTable::new()? })
    }

    pub fn key_count(&self) -> u64 {
        self.key_ids.len() as u64
    }

    /// Counts the remaining requests.
    pub fn count_requests(mut self) -> Result<u64> {
        let mut request_count = 0;
        while (self.next_batch)(&mut self.batch)? {
            request_count += self.batch.keys.texts().len() as u64;
        }
        Ok(request_count)
    }

    /// Replaces the contents of `chunk`, which is empty at the end of the input.
    pub fn read_chunk(&mut self, chunk: &mut RequestChunk) -> Result<()> {
        const MAX_TEXT_BYTES: usize = 16 << 20;
        chunk.keys.clear();
        chunk.sizes.clear();
        chunk.weights.clear();
        chunk.new_keys.clear();
        while chunk.keys.len() < CHUNK_LEN
            && chunk.new_keys.bytes.len() < MAX_TEXT_BYTES
            && (self.next_batch)(&mut self.batch)?
        {
            let (texts, mut next_id) = (self.batch.keys.texts(), self.key_ids.len() as u32);
            let ids = self.key_ids.assign_ids(&FingerprintTable::compute_fingerprints(texts))?;
            for (index, &id) in ids.iter().enumerate() {
                if id == next_id {
                    chunk.new_keys.push(texts.get(index));
                    next_id += 1;
                }
            }
            chunk.keys.extend(ids);
            chunk.sizes.extend(&self.batch.sizes);
            chunk.weights.extend(&self.batch.weights);
        }
        limits::REPLAY_KEYS.check(self.key_count() as f64)
    }
}

/// The keys from which requests are drawn.
pub(super) struct Population {
    sampler: WeightedSampler,
    /// The size of each key's object in bytes. Empty if sizes are unknown or equal.
    sizes: Vec<u64>,
    pub key_count: u64,
}

impl Population {
    pub fn from_generated_keys(keys: &GeneratedKeys, key_count: u64) -> Result<Self> {
        let mut weights = vec![0.0; key_count as usize];
        weights.par_chunks_mut(BLOCK).enumerate().for_each(|(block_index, weights)| {
            let block_weights = keys.iter_float_weights(block_index as u64);
            weights
                .iter_mut()
                .zip(block_weights)
                .for_each(|(entry, weight)| *entry = weight as f32);
        });
        Self::new(weights, Vec::new())
    }

    /// Reads weighted keys, and calls `on_chunk` so that the caller can route the new keys. The
    /// weights of a repeated key are summed, and its last size applies.
    pub fn from_reader(mut reader: RequestKeyReader, on_chunk: ChunkConsumer) -> Result<Self> {
        let (mut weights, mut sizes) = (Vec::new(), Vec::new());
        run_pipeline(&mut |chunk| reader.read_chunk(chunk), &mut |chunk| {
            weights.resize(weights.len() + chunk.new_keys.texts().len(), 0.0);
            for (&key, weight) in chunk.keys.iter().zip(&chunk.weights) {
                weights[key as usize] += weight;
            }
            sizes.resize(if chunk.sizes.is_empty() { 0 } else { weights.len() }, 0);
            for (&key, &size) in chunk.keys.iter().zip(&chunk.sizes) {
                sizes[key as usize] = size;
            }
            on_chunk(chunk)
        })?;
        let max_weight = weights.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        Self::new(weights.iter().map(|weight| (weight / max_weight) as f32).collect(), sizes)
    }

    fn new(weights: Vec<f32>, sizes: Vec<u64>) -> Result<Self> {
        let key_count = weights.len() as u64;
        let sampler = WeightedSampler::new(weights)
            .ok_or_else(|| invalid!("every key has weight 0, so no request can be drawn"))?;
        Ok(Self { sampler, sizes, key_count })
    }

    /// Returns the mean size of an object in bytes, or `None` if sizes are unknown or equal.
    pub fn compute_mean_size(&self) -> Option<f64> {
        let total_size: f64 = self.sizes.iter().map(|&size| size.max(1) as f64).sum();
        (!self.sizes.is_empty()).then(|| total_size / self.sizes.len() as f64)
    }

    /// Replaces the contents of `chunk` with the draws `indices` of the sequence for `seed`.
    pub fn draw_chunk(&self, seed: u64, indices: Range<u64>, chunk: &mut RequestChunk) {
        const TASK_LEN: usize = 1 << 15;
        chunk.keys.resize((indices.end - indices.start) as usize, 0);
        chunk.keys.par_chunks_mut(TASK_LEN).enumerate().for_each(|(task_index, keys)| {
            let first_index = indices.start + (task_index * TASK_LEN) as u64;
            for (key, index) in keys.iter_mut().zip(first_index..) {
                *key = self.sampler.draw(seed, index);
            }
        });
        chunk.sizes.clear();
        if !self.sizes.is_empty() {
            chunk.sizes.extend(chunk.keys.iter().map(|&key| self.sizes[key as usize]));
        }
    }
}

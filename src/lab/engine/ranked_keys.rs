//! The rank indices of a whole key set, retained so that later rings need no pass over the keys.

use super::job::Job;
use super::load_counts::LoadCounts;
use super::pass::{MAX_CHUNK_WORDS, build_rank_indices};
use super::rank_index::RankIndex;
use super::ranks::{RankQuery, count_by_ranks};
use super::strategy::{CountingStrategy, PlannedJob};
use crate::hashing::hash::low_bits_mask;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::{Placement, Shape};
use crate::lab::keys::Keys;
use crate::util::error::Result;
use crate::util::simd::vectorized;

/// One key set, indexed by position under one key map.
pub(crate) struct RankedKeys {
    map: KeyMap,
    index: AnyIndex,
}

enum AnyIndex {
    Unweighted(PartitionedIndex<1>),
    Weighted(PartitionedIndex<2>),
}

impl RankedKeys {
    /// Indexes `keys` under the key map of `placement`. Returns `None` for exact shares, or if
    /// `placement` is not a ring.
    pub fn new(keys: &Keys, placement: &Placement) -> Result<Option<Self>> {
        if keys.key_count().is_none() || !matches!(placement.shape(), Shape::Arcs(_)) {
            return Ok(None);
        }
        let map = placement.key_map().clone();
        let index = if keys.is_weighted() {
            AnyIndex::Weighted(PartitionedIndex::build(keys, &map)?)
        } else {
            AnyIndex::Unweighted(PartitionedIndex::build(keys, &map)?)
        };
        Ok(Some(Self { map, index }))
    }

    /// Rebuilds `cache` for the key map of `job`, if that has only rings and `keys` fit in a chunk.
    pub(super) fn update_cache(cache: &mut Option<Self>, job: &Job, keys: &Keys) -> Result<()> {
        let words_per_key = if keys.is_weighted() { 2 } else { 1 };
        let fits_in_chunk =
            keys.key_count().is_some_and(|count| count * words_per_key <= MAX_CHUNK_WORDS as u64);
        let is_cached = cache.as_ref().is_some_and(|cache| cache.map == *job.placement.key_map());
        if fits_in_chunk && !is_cached && plan_ring_job(job, keys).is_some() {
            // Free the previous index first.
            *cache = None;
            *cache = Self::new(keys, &job.placement)?;
        }
        Ok(())
    }

    /// Returns the total weight of the keys at or before `position`.
    pub fn get_cumulative_weight(&self, position: u64) -> u64 {
        let position = position.min(low_bits_mask(self.map.bits()));
        match &self.index {
            AnyIndex::Unweighted(index) => index.get_cumulative_weight(position),
            AnyIndex::Weighted(index) => index.get_cumulative_weight(position),
        }
    }

    /// Counts `job` on `keys`, which must be those passed to `new`. Returns `None` unless `job` has
    /// only rings with the indexed key map.
    pub fn try_count(&self, job: &Job, keys: &Keys) -> Option<LoadCounts> {
        let planned_job =
            plan_ring_job(job, keys).filter(|_| self.map == *job.placement.key_map())?;
        let mut counts = job.create_empty_counts();
        count_job(&planned_job, &self.index, &mut counts);
        Some(counts.finalize())
    }
}

vectorized! {
    fn count_job(planned_job: &PlannedJob, index: &AnyIndex, counts: &mut LoadCounts) {
        match index {
            AnyIndex::Unweighted(index) => count_by_ranks(planned_job, index, counts),
            AnyIndex::Weighted(index) => count_by_ranks(planned_job, index, counts),
        }
    }
}

/// Plans `job` if all of its counts use [`CountingStrategy::Ranks`].
fn plan_ring_job<'a>(job: &'a Job, keys: &Keys) -> Option<PlannedJob<'a>> {
    PlannedJob::new(job, keys).ok().filter(|planned_job| {
        planned_job.iter_strategies().all(|strategy| matches!(strategy, CountingStrategy::Ranks(_)))
    })
}

/// The rank indices of equally wide partitions that cover all positions.
struct PartitionedIndex<const WORDS: usize> {
    partitions: Vec<RankIndex<WORDS>>,
    /// The total weight before each partition, followed by that of all keys.
    offsets: Vec<u64>,
    /// Right shift that maps a position to its partition index.
    shift: u32,
}

impl<const WORDS: usize> PartitionedIndex<WORDS> {
    fn build(keys: &Keys, map: &KeyMap) -> Result<Self> {
        let partitions = build_rank_indices(keys, map)?;
        let mut offsets = vec![0];
        for (index, partition) in partitions.iter().enumerate() {
            offsets.push(offsets[index] + partition.total_weight() as u64);
        }
        Ok(Self { shift: map.bits() - partitions.len().ilog2(), partitions, offsets })
    }
}

impl<const WORDS: usize> RankQuery for PartitionedIndex<WORDS> {
    fn min_position(&self) -> u64 {
        0
    }

    fn max_position(&self) -> u64 {
        self.partitions[self.partitions.len() - 1].max_position()
    }

    fn total_weight(&self) -> u128 {
        self.offsets[self.partitions.len()].into()
    }

    #[inline(always)]
    fn get_cumulative_weight(&self, position: u64) -> u64 {
        let index = (position >> self.shift) as usize;
        let partition = &self.partitions[index];
        if position == partition.max_position() {
            return self.offsets[index + 1];
        }
        self.offsets[index] + partition.get_cumulative_weight(position)
    }

    #[inline(always)]
    fn prefetch(&self, positions: &[u64]) {
        // Safe Rust has no prefetch instruction, but the loads of so short a loop overlap.
        let mut checksum = 0;
        for &position in positions {
            if let Some(partition) = self.partitions.get((position >> self.shift) as usize) {
                checksum ^= partition.load_window(position);
            }
        }
        std::hint::black_box(checksum);
    }
}

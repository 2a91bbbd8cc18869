//! A [`KeyPartition`], bucket-sorted into cells of about `KEYS_PER_CELL` keys. This partial order
//! is sufficient for rank queries and costs a quarter of a full sort.

use super::chunk::{KeyEntry, KeyPartition};
use super::load_counts::LoadCounts;
use super::ranks::{RankQuery, count_by_ranks};
use super::strategy::PlannedJob;
use crate::util::simd::vectorized;

/// The mean cell size is in `KEYS_PER_CELL..=2 * KEYS_PER_CELL`, so few cells exceed `WINDOW`.
const KEYS_PER_CELL: usize = 2;
/// Number of keys that a query compares without branching.
const WINDOW: usize = 8;
/// Cells with `len() > MAX_LINEAR_SCAN` are sorted and binary-searched.
const MAX_LINEAR_SCAN: usize = 256;

#[derive(Default)]
pub(super) struct RankIndex<const WORDS: usize> {
    /// Sorted by cell, with `WINDOW` padding entries at the end.
    entries: Vec<KeyEntry<WORDS>>,
    /// Start offset of each cell, followed by the end offset of the last.
    starts: Vec<u32>,
    /// Exclusive prefix sums of the weights in `entries`. Unused if `WORDS == 1`.
    prefix_weights: Vec<u64>,
    len: usize,
    min_position: u64,
    max_position: u64,
    /// Right shift that maps `position - min_position` to a cell index.
    shift: u32,
}

vectorized! {
    /// Rebuilds `index` from the keys of `partition`. `unsorted` is a scratch buffer.
    pub(super) fn rebuild_index<const WORDS: usize>(
        index: &mut RankIndex<WORDS>,
        partition: &KeyPartition<WORDS>,
        unsorted: &mut Vec<KeyEntry<WORDS>>,
    ) {
        index.rebuild(partition, unsorted);
    }
}

vectorized! {
    /// Adds the keys in `index` to the counts of each of `jobs`.
    pub(super) fn count_on_index<const WORDS: usize>(
        index: &RankIndex<WORDS>,
        jobs: &[&PlannedJob],
        job_counts: &mut [LoadCounts],
    ) {
        for (planned_job, counts) in jobs.iter().zip(job_counts) {
            count_by_ranks(planned_job, index, counts);
        }
    }
}

impl<const WORDS: usize> RankIndex<WORDS> {
    #[inline(always)]
    fn rebuild(&mut self, partition: &KeyPartition<WORDS>, unsorted: &mut Vec<KeyEntry<WORDS>>) {
        let KeyPartition { len, min_position, max_position, .. } = *partition;
        let span = (max_position - min_position).max(1);
        let shift = (span.ilog2() + 1).saturating_sub((len / KEYS_PER_CELL).max(2).ilog2());
        let get_cell_index =
            |entry: &KeyEntry<WORDS>| ((entry[0] - min_position) >> shift) as usize;
        self.len = len;
        self.min_position = min_position;
        self.max_position = max_position;
        self.shift = shift;

        // Copying loads the slices into the CPU cache faster than the counting pass would.
        unsorted.clear();
        for slice in &partition.slices {
            unsorted.extend_from_slice(slice);
        }

        // Counting sort. After the scatter loop, `cursors[i]` is the start offset of cell `i + 1`.
        self.starts.clear();
        self.starts.resize((span >> shift) as usize + 2, 0);
        let cursors = &mut self.starts[1..];
        for entry in &*unsorted {
            cursors[get_cell_index(entry)] += 1;
        }
        let mut start = 0;
        let mut max_cell_len = 0;
        for cursor in cursors.iter_mut() {
            max_cell_len = max_cell_len.max(*cursor);
            start += std::mem::replace(cursor, start);
        }
        self.entries.resize(self.entries.len().max(len + WINDOW), [0; WORDS]);
        let entries = &mut self.entries[..];
        for entry in &*unsorted {
            let cursor = &mut cursors[get_cell_index(entry)];
            let index = *cursor as usize;
            *cursor += 1;
            entries[index] = *entry;
        }
        entries[len..len + WINDOW].fill([max_position; WORDS]);

        if max_cell_len as usize > MAX_LINEAR_SCAN && shift > 0 {
            for &[start, end] in self.starts.array_windows() {
                let cell = &mut entries[start as usize..end as usize];
                if cell.len() > MAX_LINEAR_SCAN {
                    cell.sort_unstable_by_key(|entry| entry[0]);
                }
            }
        }
        if WORDS > 1 {
            let mut sum = 0_u64;
            self.prefix_weights.resize(len + 1, 0);
            for (prefix_weight, entry) in self.prefix_weights.iter_mut().zip(entries) {
                *prefix_weight = sum;
                sum = sum.wrapping_add(get_entry_weight(entry));
            }
        }
    }

    /// Returns a value that depends on each cache line that a query at `position` usually reads.
    #[inline(always)]
    pub fn load_window(&self, position: u64) -> u64 {
        let start = self.starts[((position - self.min_position) >> self.shift) as usize] as usize;
        self.entries[start][0] ^ self.entries[start + WINDOW - 1][0] ^ self.get_prefix_weight(start)
    }

    #[inline(always)]
    fn get_prefix_weight(&self, index: usize) -> u64 {
        if WORDS > 1 { self.prefix_weights[index] } else { index as u64 }
    }
}

#[inline(always)]
fn get_entry_weight<const WORDS: usize>(entry: &KeyEntry<WORDS>) -> u64 {
    if WORDS > 1 { entry[WORDS - 1] } else { 1 }
}

impl<const WORDS: usize> RankQuery for RankIndex<WORDS> {
    fn min_position(&self) -> u64 {
        self.min_position
    }

    fn max_position(&self) -> u64 {
        self.max_position
    }

    fn total_weight(&self) -> u128 {
        self.get_prefix_weight(self.len).into()
    }

    #[inline(always)]
    fn get_cumulative_weight(&self, position: u64) -> u64 {
        let cell_index = ((position - self.min_position) >> self.shift) as usize;
        let mut start = self.starts[cell_index] as usize;
        let end = self.starts[cell_index + 1] as usize;
        if end - start > MAX_LINEAR_SCAN {
            let offset = self.entries[start..end].partition_point(|entry| entry[0] <= position);
            return self.get_prefix_weight(start + offset);
        }
        // The last `WINDOW` entries may extend past `end`, where all keys exceed `position`.
        let mut sum = self.get_prefix_weight(start);
        loop {
            let mut window_weight = 0;
            for entry in &self.entries[start..start + WINDOW] {
                // A partition spans at most half of the hash space, so the sign bit of
                // `position - entry[0]` gives the order. Unlike comparisons, this vectorizes.
                let inclusion_mask = (position.wrapping_sub(entry[0]) >> 63).wrapping_sub(1);
                window_weight += get_entry_weight(entry) & inclusion_mask;
            }
            sum += window_weight;
            start += WINDOW;
            if start >= end {
                return sum;
            }
        }
    }
}

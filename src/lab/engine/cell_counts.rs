//! A filter in front of the rank index, for passes with many more keys than arcs.
//!
//! The position space is divided into equal cells. All keys in a cell without an arc end have the
//! same holders, so a count per cell is sufficient. Only the other keys need to be sorted.

use rayon::prelude::*;

use super::ranks::RankQuery;
use super::strategy::PlannedJob;
use crate::lab::huge_page_buffer::HugePageBuffer;
use crate::util::byte_strings::BLOCK;
use crate::util::error::Result;
use crate::util::simd::vectorized;

/// A cell with this count passes its keys through. Cells with an arc end start at it.
const SATURATED: u8 = u8::MAX;
/// The mean count at which the cells are flushed, low enough that few of them saturate.
const FLUSH_COUNT: u64 = 160;
/// The cell count per arc end, before it is rounded down to a power of two. Its inverse is the
/// fraction of keys that pass through.
const CELLS_PER_END: u64 = 48;
/// With fewer cells per arc end, the filter costs more than it saves.
const MIN_CELLS_PER_END: u64 = 2;
const MIN_CELLS: u64 = 1 << 14;
const MAX_CELLS: u64 = 1 << 22;
/// The number of cells in one parallel task.
const RANGE_CELLS: usize = 1 << 15;

/// The division of the position space into cells.
pub(super) struct CellGrid {
    /// `SATURATED` for each cell that contains an arc end, else 0.
    initial_counts: HugePageBuffer<u8>,
    /// Right shift that maps a position to its cell index.
    shift: u32,
}

impl CellGrid {
    /// Returns `None` if `key_count` is too low for the arc ends of `jobs` to benefit.
    pub fn new_if_cheaper(jobs: &[&PlannedJob], bits: u32, key_count: u64) -> Result<Option<Self>> {
        let end_lists: Vec<_> = jobs.iter().flat_map(|job| job.iter_end_lists()).collect();
        let end_count: u64 = end_lists.iter().map(|ends| ends.len() as u64).sum();
        let target_cell_count =
            (end_count * CELLS_PER_END).clamp(MIN_CELLS, MAX_CELLS).min(key_count / 2);
        let cell_bits = target_cell_count.max(2).ilog2().min(bits);
        if 1 << cell_bits < end_count * MIN_CELLS_PER_END {
            return Ok(None);
        }
        let shift = bits - cell_bits;
        let mut initial_counts = HugePageBuffer::zeroed(1 << cell_bits)?;
        initial_counts.par_chunks_mut(RANGE_CELLS).enumerate().for_each(|(range_index, counts)| {
            let first_cell = (range_index * RANGE_CELLS) as u64;
            for ends in &end_lists {
                for end in &ends[ends.partition_point(|end| end >> shift < first_cell)..] {
                    let Some(count) = counts.get_mut(((end >> shift) - first_cell) as usize) else {
                        break;
                    };
                    *count = SATURATED;
                }
            }
        });
        Ok(Some(Self { initial_counts, shift }))
    }

    /// Returns the number of blocks that one [`CellCounts`] should read between flushes.
    pub fn compute_flush_interval(&self) -> u64 {
        (self.initial_counts.len() as u64 * FLUSH_COUNT).div_ceil(BLOCK as u64)
    }

    pub fn range_count(&self) -> usize {
        self.initial_counts.len().div_ceil(RANGE_CELLS)
    }
}

/// One thread's key count per cell.
pub(super) struct CellCounts<'a> {
    grid: &'a CellGrid,
    counts: HugePageBuffer<u8>,
}

impl<'a> CellCounts<'a> {
    pub fn new(grid: &'a CellGrid) -> Result<Self> {
        let mut counts = HugePageBuffer::zeroed(grid.initial_counts.len())?;
        counts.copy_from_slice(&grid.initial_counts);
        Ok(Self { grid, counts })
    }

    pub fn reset(&mut self) {
        self.counts.copy_from_slice(&self.grid.initial_counts);
    }

    /// Counts at most `BLOCK` `positions`, and appends those in saturated cells to `passed`.
    pub fn add_keys(&mut self, positions: &[u64], passed: &mut Vec<u64>) {
        filter_positions(positions, self.grid.shift, &mut self.counts, passed);
    }
}

vectorized! {
    fn filter_positions(positions: &[u64], shift: u32, counts: &mut [u8], passed: &mut Vec<u64>) {
        // Two loops without branches on the counts, so that the cache misses of the first overlap.
        let mut previous_counts = [0; BLOCK.next_multiple_of(64)];
        // The cell count is a power of two, so the mask only removes the bounds check.
        let mask = counts.len() - 1;
        let counts = &mut counts[..=mask];
        for (previous_count, &position) in previous_counts.iter_mut().zip(positions) {
            let count = &mut counts[(position >> shift) as usize & mask];
            *previous_count = *count;
            *count = count.saturating_add(1);
        }
        for (group, positions) in previous_counts.as_chunks().0.iter().zip(positions.chunks(64)) {
            let mut saturated_bits = find_saturated(group);
            while saturated_bits != 0 {
                passed.push(positions[saturated_bits.trailing_zeros() as usize]);
                saturated_bits &= saturated_bits - 1;
            }
        }
    }
}

/// Returns a mask whose bit `i` is set if `counts[i] == SATURATED`.
#[inline(always)]
fn find_saturated(counts: &[u8; 64]) -> u64 {
    /// Multiplying by it moves the low bit of each byte into the top byte.
    const GATHER_BITS: u64 = 0x0102_0408_1020_4080;
    let flags = counts.map(|count| u8::from(count == SATURATED));
    let mut bits = 0;
    for (word_index, &word) in flags.as_chunks().0.iter().enumerate() {
        bits |= u64::from_le_bytes(word).wrapping_mul(GATHER_BITS) >> 56 << (8 * word_index);
    }
    bits
}

/// The counted keys of all threads in one range of cells.
#[derive(Default)]
pub(super) struct CellRanks {
    /// The inclusive prefix sum of the cells' counts.
    ranks: Vec<u64>,
    min_position: u64,
    shift: u32,
}

impl CellRanks {
    /// Sums range `range_index` of `thread_counts`, which must share `grid`.
    #[inline(always)]
    pub fn rebuild(&mut self, grid: &CellGrid, thread_counts: &[CellCounts], range_index: usize) {
        let first_cell = range_index * RANGE_CELLS;
        let cells = first_cell..grid.initial_counts.len().min(first_cell + RANGE_CELLS);
        self.min_position = (first_cell as u64) << grid.shift;
        self.shift = grid.shift;
        self.ranks.clear();
        self.ranks.resize(cells.len(), 0);
        let initial_counts = &grid.initial_counts[cells.clone()];
        for CellCounts { counts, .. } in thread_counts {
            let counts = counts[cells.clone()].iter().zip(initial_counts);
            for (rank, (count, initial_count)) in self.ranks.iter_mut().zip(counts) {
                *rank += u64::from(count.wrapping_sub(*initial_count));
            }
        }
        let mut sum = 0;
        for rank in &mut self.ranks {
            sum += *rank;
            *rank = sum;
        }
    }
}

impl RankQuery for CellRanks {
    fn min_position(&self) -> u64 {
        self.min_position
    }

    fn max_position(&self) -> u64 {
        let last_cell_start = self.min_position + ((self.ranks.len() as u64 - 1) << self.shift);
        last_cell_start + ((1 << self.shift) - 1)
    }

    fn total_weight(&self) -> u128 {
        self.ranks[self.ranks.len() - 1].into()
    }

    /// Exact only at arc ends, whose cells have no counted keys.
    #[inline(always)]
    fn get_cumulative_weight(&self, position: u64) -> u64 {
        self.ranks[((position - self.min_position) >> self.shift) as usize]
    }
}

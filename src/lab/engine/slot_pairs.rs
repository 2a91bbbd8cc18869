//! The layout of a joint histogram, with one bin per pair of slots that a key can have in two
//! tables. All tables of those two sizes can share the histogram.

use std::cmp::Reverse;

use super::histogram::{BinWeights, Histogram};
use super::monotone_slots::MonotoneSlots;
use crate::hashing::placement::{SlotRule, SlotTable, compute_remainders};
use crate::util::byte_strings::BLOCK;

/// Maximum `bin_count` of a histogram that fits in the CPU cache.
const MAX_CACHED_BINS: u64 = 1 << 17;

/// Under `SlotRule::Modulo`, the bin index is the position modulo `lcm(min_size, max_size)`.
///
/// Under `SlotRule::Monotone`, the bins form rows of `min_size` columns: row 0 for keys whose slot
/// is unchanged, then one row per added slot. The column is the slot in the `min_size` table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct SlotPairs {
    rule: SlotRule,
    min_size: u64,
    max_size: u64,
    bin_count: u64,
}

pub(crate) fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl SlotPairs {
    pub fn from_tables(old_table: &SlotTable, new_table: &SlotTable) -> Self {
        Self::from_sizes(
            old_table.rule(),
            old_table.slots().len() as u64,
            new_table.slots().len() as u64,
        )
    }

    fn from_sizes(rule: SlotRule, old_size: u64, new_size: u64) -> Self {
        let min_size = old_size.min(new_size);
        let max_size = old_size.max(new_size);
        let bin_count = match rule {
            SlotRule::Modulo => min_size / gcd(min_size, max_size) * max_size,
            SlotRule::Monotone(_) => min_size * (max_size - min_size + 1),
        };
        Self { rule, min_size, max_size, bin_count }
    }

    pub fn bin_count(&self) -> u64 {
        self.bin_count
    }

    /// Returns a layout that covers both `self` and `other`, or `None` if the rules differ, the
    /// merged `bin_count` exceeds `MAX_CACHED_BINS` and that of both inputs (`Modulo`), or `other`
    /// has a table size that `self` lacks (`Monotone`).
    pub fn try_merge(self, other: Self) -> Option<Self> {
        if self.rule != other.rule {
            return None;
        }
        if self.rule == SlotRule::Modulo {
            let merged_layout = Self::from_sizes(self.rule, self.bin_count, other.bin_count);
            return (merged_layout.bin_count <= MAX_CACHED_BINS.max(merged_layout.max_size))
                .then_some(merged_layout);
        }
        let is_covered = |size| size == self.min_size || size == self.max_size;
        (is_covered(other.min_size) && is_covered(other.max_size)).then_some(self)
    }

    /// Returns the layout for reading `self` from a histogram with layout `merged_layout`. If the
    /// result has fewer bins than `merged_layout`, the histogram must be folded first.
    pub fn resolve_layout(self, merged_layout: Self) -> Self {
        if self.rule == SlotRule::Modulo { self } else { merged_layout }
    }

    /// Returns a sort key under which consecutive layouts can share a [`MonotoneSlots`].
    pub fn get_sort_key(&self) -> (&'static str, Reverse<u64>) {
        match self.rule {
            SlotRule::Modulo => ("", Reverse(0)),
            SlotRule::Monotone(function) => (function.name, Reverse(self.max_size)),
        }
    }

    /// Adds the keys of `slots` to `histogram`.
    pub fn add_keys(
        &self,
        slots: &mut MonotoneSlots,
        weights: Option<&[u64]>,
        histogram: &mut Histogram,
    ) {
        let bins = &mut [0; BLOCK][..slots.positions().len()];
        let SlotRule::Monotone(function) = self.rule else {
            compute_remainders(slots.positions(), self.bin_count as u32, bins);
            return histogram.add_keys(bins, weights);
        };
        let min_size = self.min_size as u32;
        bins.copy_from_slice(slots.resize(function, self.max_size as u32));
        for (bin, column) in bins.iter_mut().zip(slots.resize(function, min_size)) {
            let row = (*bin + 1).saturating_sub(min_size);
            *bin = row * min_size + column;
        }
        histogram.add_keys(bins, weights);
    }

    /// Returns the weight per slot of a table with `size` slots: either `min_size` or `max_size`.
    pub fn sum_by_slot(&self, size: usize, weights: &impl BinWeights) -> Vec<u128> {
        if self.rule == SlotRule::Modulo {
            return weights.sum_by_remainder(size);
        }
        let mut sums = vec![0; size];
        self.for_each_bin(size, weights, |slot, _, weight| sums[slot] += weight);
        sums
    }

    /// Calls `visit` for each bin with its slot in the table of `size` slots, its slot in the other
    /// table, and its weight.
    #[inline]
    pub fn for_each_bin(
        &self,
        size: usize,
        weights: &impl BinWeights,
        mut visit: impl FnMut(usize, usize, u128),
    ) {
        let min_size = self.min_size as usize;
        let mut large_table_slots = (0..self.max_size as usize).cycle();
        for row in 0..(self.bin_count / self.min_size) as usize {
            for small_table_slot in 0..min_size {
                let large_table_slot = match self.rule {
                    SlotRule::Modulo => large_table_slots.next().unwrap_or(0),
                    SlotRule::Monotone(_) if row == 0 => small_table_slot,
                    SlotRule::Monotone(_) => min_size + row - 1,
                };
                let weight = weights.get_weight((row * min_size + small_table_slot) as u64);
                if size == min_size {
                    visit(small_table_slot, large_table_slot, weight);
                } else {
                    visit(large_table_slot, small_table_slot, weight);
                }
            }
        }
    }
}

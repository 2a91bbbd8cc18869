//! An index that replaces binary search over a ring's arc ends, at a cost of 4 bytes per arc.

/// Partitions the position space into equal-width cells, one per arc.
#[derive(Debug)]
pub(super) struct ArcIndex {
    /// Scale factor from position to cell index, as a fraction of 2^64.
    factor: u64,
    /// For each cell, the first arc that ends in or after it. The last entry covers all positions
    /// beyond the cell of the last arc end.
    first_arcs: Box<[u32]>,
}

#[inline(always)]
fn scale_position(position: u64, factor: u64) -> usize {
    ((u128::from(position) * u128::from(factor)) >> 64) as usize
}

impl ArcIndex {
    pub fn new(ends: &[u64]) -> Self {
        let max_end = ends[ends.len() - 1];
        let factor = ((ends.len() as u128) << 64) / (u128::from(max_end) + 1);
        let factor = u64::try_from(factor).unwrap_or(u64::MAX);
        let mut first_arcs = vec![0_u32; scale_position(max_end, factor) + 2];
        ends.iter().for_each(|&end| first_arcs[scale_position(end, factor)] += 1);
        let mut prefix_sum = 0;
        for count in &mut first_arcs {
            prefix_sum += std::mem::replace(count, prefix_sum);
        }
        Self { factor, first_arcs: first_arcs.into() }
    }

    /// Returns a lower bound on the index of the arc that contains `position`.
    #[inline(always)]
    pub fn find_start_arc(&self, position: u64) -> usize {
        self.first_arcs[scale_position(position, self.factor).min(self.first_arcs.len() - 1)]
            as usize
    }
}

/// Returns the index of the arc that contains `position`, searching `ends` from `start_arc`, the
/// result of [`ArcIndex::find_start_arc`].
#[inline(always)]
pub(super) fn find_arc_from(start_arc: usize, ends: &[u64], position: u64) -> usize {
    match ends[start_arc..].first_chunk::<4>() {
        Some(&[a, b, c, d]) if position <= d => {
            start_arc
                + usize::from(a < position)
                + usize::from(b < position)
                + usize::from(c < position)
        }
        _ => search_arcs(start_arc, ends, position),
    }
}

#[cold]
fn search_arcs(start_arc: usize, ends: &[u64], position: u64) -> usize {
    let arc_index = start_arc + count_below(&ends[start_arc..], position);
    if arc_index == ends.len() { 0 } else { arc_index }
}

/// Returns the number of `sorted_positions` below `position`, by exponential search.
#[inline]
pub(super) fn count_below(sorted_positions: &[u64], position: u64) -> usize {
    let mut upper_bound = 8;
    while sorted_positions.get(upper_bound).is_some_and(|&end| end < position) {
        upper_bound *= 2;
    }
    sorted_positions[..upper_bound.min(sorted_positions.len())]
        .partition_point(|&end| end < position)
}

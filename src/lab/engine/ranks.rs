//! Counts arc loads from the rank of each arc end among the keys: one query per point, not per key.

use super::load_counts::LoadCounts;
use super::strategy::{CountingStrategy, PlannedJob};
use crate::hashing::placement::{Lookup, Shape};

/// The number of queries whose cache misses overlap.
const PREFETCH_LEN: usize = 64;

/// A key set that supports fast queries for the cumulative weight up to a position.
pub(super) trait RankQuery {
    /// Inclusive lower bound of the key positions.
    fn min_position(&self) -> u64;

    /// Inclusive upper bound of the key positions.
    fn max_position(&self) -> u64;

    fn total_weight(&self) -> u128;

    /// Returns the total weight at positions `..=position`. `position` must be in
    /// `min_position()..max_position()`.
    fn get_cumulative_weight(&self, position: u64) -> u64;

    /// Loads the data for queries at `positions` into the CPU cache, unless it is there already.
    fn prefetch(&self, _positions: &[u64]) {}
}

/// Adds the keys in `ranks` to the counts of `planned_job` that use [`CountingStrategy::Ranks`].
#[inline(always)]
pub(super) fn count_by_ranks(
    planned_job: &PlannedJob,
    ranks: &impl RankQuery,
    counts: &mut LoadCounts,
) {
    let Shape::Arcs(arcs) = planned_job.job.placement.shape() else { return };
    if arcs.copies() == 1 {
        let holders = arcs.all_holders();
        for_each_interval_weight(arcs.ends(), ranks, |arc_index, weight| {
            counts.add_load(*holders.get(arc_index).unwrap_or(&holders[0]), weight);
        });
    } else {
        for_each_interval_weight(arcs.ends(), ranks, |arc_index, weight| {
            arcs.get_holders(arc_index).iter().for_each(|&holder| counts.add_load(holder, weight));
        });
    }
    for (change_index, strategy) in planned_job.change_strategies.iter().enumerate() {
        let CountingStrategy::Ranks(Some(segments)) = strategy else { continue };
        let rule = &planned_job.job.comparisons[change_index].rule;
        let movement = &mut counts.movements[change_index];
        for_each_interval_weight(&segments.ends, ranks, |segment_index, weight| {
            rule.record_move(segments.moves[segment_index], weight, movement);
        });
    }
}

/// Calls `visit` with the index and weight of each interval of `ends` that overlaps the position
/// range of `ranks`. The interval after the last end has index `ends.len()`.
#[inline(always)]
fn for_each_interval_weight(
    ends: &[u64],
    ranks: &impl RankQuery,
    mut visit: impl FnMut(usize, u128),
) {
    let mut index = ends.partition_point(|&end| end < ranks.min_position());
    let mut previous_rank = 0;
    for &end in ends[index..].iter().take_while(|&&end| end < ranks.max_position()) {
        if index.is_multiple_of(PREFETCH_LEN) {
            ranks.prefetch(&ends[index..ends.len().min(index + PREFETCH_LEN)]);
        }
        let rank = ranks.get_cumulative_weight(end);
        visit(index, (rank - previous_rank).into());
        previous_rank = rank;
        index += 1;
    }
    visit(index, ranks.total_weight() - u128::from(previous_rank));
}

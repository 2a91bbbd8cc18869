//! Ranking nodes of unequal weights without logarithms.
//!
//! With `x = 1 - u`, the score `-ln(u)` is between `x + x²/2` and `(x + x²/2) / (1 - x²)`. The
//! top-ranked nodes have a small `x`, so the lower bound nearly always determines their order.

use std::ops::Range;

use super::draws::{LANES, Rank, fill_ranks, insert_rank};
use crate::hashing::hash::mix::PositionHalvesBatch;
use crate::util::simd::vectorized;

/// Nodes that can be ranked by draw alone: those with equal `weight` and, if `replicas > 1`, the
/// same `zone`.
#[derive(Clone, Debug)]
pub(super) struct WeightGroup {
    pub members: Range<usize>,
    /// The maximum weight in the zone divided by this group's weight.
    pub weight_ratio: f32,
}

/// Encodes `estimate` as a draw, so that the lowest estimate becomes the highest draw.
#[inline(always)]
fn encode_estimate(estimate: f32) -> i32 {
    !(estimate.to_bits() as i32)
}

#[inline(always)]
fn decode_estimate(draw: i32) -> f32 {
    f32::from_bits(!draw as u32)
}

vectorized! {
    /// Fills `ranks` with the lowest score estimates for `keys`. `group_ranks` is a scratch buffer
    /// for one group's draws, of length `ranks.len() - 1`.
    pub(super) fn find_lowest_estimates(
        keys: &PositionHalvesBatch<LANES>,
        seeds: &[u64],
        groups: &[WeightGroup],
        group_ranks: &mut [Rank],
        ranks: &mut [Rank],
    ) {
        ranks.fill(Rank { draws: [encode_estimate(f32::INFINITY); LANES], ..Rank::EMPTY });
        for group in groups {
            let rank_count = group.members.len().min(group_ranks.len());
            fill_ranks(keys, &seeds[group.members.clone()], &mut group_ranks[..rank_count]);
            for rank in &group_ranks[..rank_count] {
                let mut estimates = Rank::EMPTY;
                for lane in 0..LANES {
                    let distance_from_max = i32::MAX.wrapping_sub(rank.draws[lane]) as u32;
                    let x = (distance_from_max as f32 + 0.5) / (1_u64 << 32) as f32;
                    estimates.draws[lane] = encode_estimate(x * (1.0 + 0.5 * x) * group.weight_ratio);
                    estimates.seed_indices[lane] = rank.seed_indices[lane] + group.members.start as u32;
                }
                insert_rank(&estimates, ranks.len(), ranks);
            }
        }
    }
}

/// Returns `true` if the error bounds prove that the nodes in `lane` of `ranks` are in score order.
#[inline]
pub(super) fn is_order_certain(ranks: &[Rank], lane: usize, weight_ratios: &[f32]) -> bool {
    const ROUNDING_MARGIN: f32 = 1.00001;
    let mut is_certain = true;
    for [rank, next_rank] in ranks.array_windows() {
        let estimate = decode_estimate(rank.draws[lane]);
        // An upper bound on the true `x`.
        let x = estimate / weight_ratios[rank.seed_indices[lane] as usize];
        let upper_bound = estimate * ROUNDING_MARGIN / (1.0 - x * x);
        is_certain &= x < 0.99 && upper_bound < decode_estimate(next_rank.draws[lane]);
    }
    is_certain
}

//! Vectorized computation and ranking of draws: the 32-bit hashes of (key, node) pairs.

use std::cmp::Reverse;
use std::hint::select_unpredictable;

use crate::hashing::hash::mix::{PositionHalves, PositionHalvesBatch};
use crate::util::simd::{pad_block, vectorized};

/// Keys per batch, sized so that up to 3 [`Rank`]s fit in SIMD registers.
pub(super) const LANES: usize = 32;
/// Keys per batch if only one [`Rank`] is computed.
pub(super) const LANES_FOR_ONE_RANK: usize = 64;
/// Seeds per window: a run of seeds whose draws for one key fill a SIMD vector.
const WINDOW_SIZE: usize = 16;
/// The minimum seed count for which [`rank_by_window`] is faster than [`rank_draws`].
pub(super) const MIN_SEEDS_FOR_WINDOWS: usize = 192;

/// Returns the draw for `key` and a node's `seed`. Signed, because signed SIMD comparison is
/// faster.
#[inline(always)]
pub(super) fn compute_draw(key: PositionHalves, seed: u64) -> i32 {
    key.hash_with_seeds(seed as u32, (seed >> 32) as u32) as i32
}

/// Maps `draw` to the open interval (0, 1).
#[inline(always)]
pub(super) fn to_uniform(draw: i32) -> f64 {
    (f64::from(draw) + 0.5) / (1_u64 << 32) as f64 + 0.5
}

/// One rank of the top-k draws: for each lane, the draw and the index of the seed that produced it.
#[derive(Clone, Copy)]
pub(super) struct Rank<const N: usize = LANES> {
    pub draws: [i32; N],
    pub seed_indices: [u32; N],
}

impl<const N: usize> Rank<N> {
    pub const EMPTY: Self = Self { draws: [i32::MIN; N], seed_indices: [0; N] };
}

vectorized! {
    /// For up to [`LANES_FOR_ONE_RANK`] keys, returns the index of the first seed with the highest
    /// draw.
    pub(super) fn find_top_seeds(positions: &[u64], seeds: &[u64]) -> [u32; LANES_FOR_ONE_RANK] {
        let [top_rank] = rank_draws(&PositionHalves::split_positions(&pad_block(positions)), seeds, [Rank::EMPTY]);
        top_rank.seed_indices
    }
}

vectorized! {
    /// Fills `ranks` with the highest draws for up to [`LANES`] keys. Ties are broken by the lower
    /// index in `seeds`.
    pub(super) fn find_top_draws(positions: &[u64], seeds: &[u64], ranks: &mut [Rank]) {
        fill_ranks(&PositionHalves::split_positions(&pad_block(positions)), seeds, ranks);
    }
}

#[inline(always)]
pub(super) fn fill_ranks(keys: &PositionHalvesBatch<LANES>, seeds: &[u64], ranks: &mut [Rank]) {
    if seeds.len() >= MIN_SEEDS_FOR_WINDOWS.max(4 * WINDOW_SIZE * ranks.len()) {
        return rank_by_window(keys, seeds, ranks);
    }
    // For `ranks.len() <= 3`, a fixed-size array lets the compiler keep the ranks in registers.
    match ranks.len() {
        1 => ranks.copy_from_slice(&rank_draws(keys, seeds, [Rank::EMPTY; 1])),
        2 => ranks.copy_from_slice(&rank_draws(keys, seeds, [Rank::EMPTY; 2])),
        3 => ranks.copy_from_slice(&rank_draws(keys, seeds, [Rank::EMPTY; 3])),
        _ => {
            ranks.fill(Rank::EMPTY);
            rank_draws(keys, seeds, ranks);
        }
    }
}

vectorized! {
    /// Ranks the windows of `seeds` by their highest draw, which keeps the inner loop short. The
    /// top k draws are in the top k windows, so only those are searched for them.
    fn rank_by_window(keys: &PositionHalvesBatch<LANES>, seeds: &[u64], ranks: &mut [Rank]) {
        ranks.fill(Rank::EMPTY);
        for (window_index, window) in seeds.chunks(WINDOW_SIZE).enumerate() {
            let mut draws = [i32::MIN; LANES];
            for &seed in window {
                for (lane, draw) in draws.iter_mut().enumerate() {
                    *draw = compute_draw(keys.get_lane(lane), seed).max(*draw);
                }
            }
            let seed_indices = [(window_index * WINDOW_SIZE) as u32; LANES];
            let candidate = Rank { draws, seed_indices };
            match ranks {
                // With a constant length, the compiler omits the carry. `Rank::EMPTY` is window 0.
                [rank] => insert_rank(&candidate, 1, std::slice::from_mut(rank)),
                _ => insert_rank(&candidate, window_index, ranks),
            }
        }
        if let [rank] = ranks {
            for lane in 0..LANES {
                let window = WindowDraws::new(keys.get_lane(lane), seeds, rank.seed_indices[lane]);
                rank.seed_indices[lane] = window.start + window.find_at_least(rank.draws[lane]).trailing_zeros();
            }
            return;
        }
        let mut candidates = Vec::new();
        for lane in 0..LANES {
            candidates.clear();
            for rank in &*ranks {
                let window = WindowDraws::new(keys.get_lane(lane), seeds, rank.seed_indices[lane]);
                let mut mask = window.find_at_least(ranks[ranks.len() - 1].draws[lane]);
                while let Some(offset) = mask.lowest_one() {
                    candidates.push((Reverse(window.draws[offset as usize]), window.start + offset));
                    mask &= mask - 1;
                }
            }
            candidates.sort_unstable();
            for (rank, &(Reverse(draw), seed_index)) in ranks.iter_mut().zip(&candidates) {
                (rank.draws[lane], rank.seed_indices[lane]) = (draw, seed_index);
            }
        }
    }
}

/// One key's draws for the seeds from index `start`. An incomplete last window is extended
/// backwards by `skipped_count` seeds, which are ignored.
struct WindowDraws {
    draws: [i32; WINDOW_SIZE],
    start: u32,
    skipped_count: u32,
}

impl WindowDraws {
    #[inline(always)]
    fn new(key: PositionHalves, seeds: &[u64], window_start: u32) -> Self {
        let start = (window_start as usize).min(seeds.len() - WINDOW_SIZE);
        let mut draws = [0; WINDOW_SIZE];
        for (draw, &seed) in draws.iter_mut().zip(&seeds[start..start + WINDOW_SIZE]) {
            *draw = compute_draw(key, seed);
        }
        Self { draws, start: start as u32, skipped_count: window_start - start as u32 }
    }

    /// Returns a bit mask of the `draws` that are at least `min_draw`.
    #[inline(always)]
    fn find_at_least(&self, min_draw: i32) -> u32 {
        let mut mask = 0;
        for (offset, &draw) in self.draws.iter().enumerate() {
            mask |= u32::from(draw >= min_draw) << offset;
        }
        mask & u32::MAX << self.skipped_count
    }
}

/// Up to [`WINDOW_SIZE`] seeds in struct-of-arrays layout, for single keys. Unused lanes repeat
/// the first seed.
#[derive(Clone, Debug)]
pub(super) struct SeedWindow {
    lows: [u32; WINDOW_SIZE],
    highs: [u32; WINDOW_SIZE],
    indices: [i32; WINDOW_SIZE],
}

impl SeedWindow {
    /// Returns `None` if `seeds.len() > WINDOW_SIZE`.
    pub fn new(seeds: &[u64]) -> Option<Self> {
        let indices = std::array::from_fn(|lane| if lane < seeds.len() { lane } else { 0 });
        (seeds.len() <= WINDOW_SIZE).then(|| Self {
            lows: indices.map(|index| seeds[index] as u32),
            highs: indices.map(|index| (seeds[index] >> 32) as u32),
            indices: indices.map(|index| index as i32),
        })
    }
}

vectorized! {
    /// Returns the index of the seed with the highest draw for `key`, or `None` if the top two
    /// draws differ only in `INDEX_MASK`.
    #[inline]
    pub(super) fn find_top_seed_in_window(key: PositionHalves, window: &SeedWindow) -> Option<u32> {
        const INDEX_MASK: i32 = WINDOW_SIZE as i32 - 1;
        // The low bits of these maxima give the last and the first of the tied seeds.
        let (mut last_max, mut first_max) = (i32::MIN, i32::MIN);
        for lane in 0..WINDOW_SIZE {
            let draw = key.hash_with_seeds(window.lows[lane], window.highs[lane]) as i32;
            let packed_draw = draw & !INDEX_MASK | window.indices[lane];
            last_max = last_max.max(packed_draw);
            first_max = first_max.max(packed_draw ^ INDEX_MASK);
        }
        (last_max == first_max ^ INDEX_MASK).then_some((last_max & INDEX_MASK) as u32)
    }
}

#[inline(always)]
fn rank_draws<const N: usize, R: AsMut<[Rank<N>]>>(
    keys: &PositionHalvesBatch<N>,
    seeds: &[u64],
    mut ranks: R,
) -> R {
    let rank_count = ranks.as_mut().len();
    let (initial_seeds, remaining_seeds) = seeds.split_at(rank_count);
    for (index, &seed) in (0..).zip(initial_seeds) {
        insert_rank(&compute_draws(keys, seed, index), index as usize, ranks.as_mut());
    }
    for (index, &seed) in (rank_count as u32..).zip(remaining_seeds) {
        insert_rank(&compute_draws(keys, seed, index), rank_count, ranks.as_mut());
    }
    ranks
}

#[inline(always)]
fn compute_draws<const N: usize>(keys: &PositionHalvesBatch<N>, seed: u64, index: u32) -> Rank<N> {
    let mut draws = [0; N];
    for (lane, lane_draw) in draws.iter_mut().enumerate() {
        *lane_draw = compute_draw(keys.get_lane(lane), seed);
    }
    Rank { draws, seed_indices: [index; N] }
}

/// Inserts `candidate` into `ranks` with one insertion sort step per lane. The first `filled_count`
/// entries of `ranks` are valid.
#[inline(always)]
pub(super) fn insert_rank<const N: usize>(
    candidate: &Rank<N>,
    filled_count: usize,
    ranks: &mut [Rank<N>],
) {
    // The entry carried to the next rank: the new draw, or the draw that it displaced.
    let mut carry = *candidate;
    for (rank_index, rank) in ranks.iter_mut().enumerate() {
        for (lane, &lane_draw) in candidate.draws.iter().enumerate() {
            let old_draw = rank.draws[lane];
            let old_seed = rank.seed_indices[lane];
            let is_higher = (lane_draw > old_draw) | (rank_index >= filled_count);
            rank.draws[lane] = old_draw.max(carry.draws[lane]);
            rank.seed_indices[lane] =
                select_unpredictable(is_higher, carry.seed_indices[lane], old_seed);
            carry.draws[lane] = old_draw.min(carry.draws[lane]);
            carry.seed_indices[lane] =
                select_unpredictable(is_higher, old_seed, carry.seed_indices[lane]);
        }
    }
}

/// Returns the highest draw for `key`, and the index of the first seed that produced it.
#[inline]
pub(super) fn find_max_draw(key: PositionHalves, seeds: &[u64]) -> (i32, u32) {
    // Fewer than 16 seeds do not fill a SIMD vector.
    if seeds.len() < 16 { find_max_draw_scalar(key, seeds) } else { find_max_draw_simd(key, seeds) }
}

#[inline(always)]
fn find_max_draw_scalar(key: PositionHalves, seeds: &[u64]) -> (i32, u32) {
    let mut max_packed = i64::MIN;
    for (index, &seed) in seeds.iter().enumerate() {
        max_packed =
            max_packed.max(i64::from(compute_draw(key, seed)) << 32 | i64::from(!(index as u32)));
    }
    ((max_packed >> 32) as i32, !(max_packed as u32))
}

vectorized! {
    fn find_max_draw_simd(key: PositionHalves, seeds: &[u64]) -> (i32, u32) {
        find_max_draw_scalar(key, seeds)
    }
}

/// A node's hash seed and weight, from which its scores are computed.
#[derive(Clone, Copy, Debug)]
pub(super) struct NodeSeed {
    pub seed: u64,
    pub weight: f64,
}

vectorized! {
    /// Sets `marks` for each key for which `added_node` may have a lower score than the key's entry
    /// in `holders`.
    pub(super) fn mark_outscored(
        positions: &[u64],
        holders: &[u32],
        node_seeds: &[NodeSeed],
        added_node: NodeSeed,
        marks: &mut [bool],
    ) {
        let last_index = node_seeds.len().checked_sub(1).expect("`node_seeds` is not empty");
        for ((mark, &position), &holder) in marks.iter_mut().zip(positions).zip(holders) {
            let holder_seed = node_seeds[last_index.min(holder as usize)];
            let key = PositionHalves::from_position(position);
            let holder_uniform = to_uniform(compute_draw(key, holder_seed.seed));
            let added_uniform = to_uniform(compute_draw(key, added_node.seed));
            // `-ln(u)` is between `1 - u` and `(1 - u) / u`. The factor 1.000001 covers rounding
            // error.
            *mark |= (1.0 - added_uniform) * holder_uniform * holder_seed.weight <= (1.0 - holder_uniform) * added_node.weight * 1.000001;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hashing::hash::mix::compute_splitmix64;

    #[test]
    fn ranks_match_stable_sort_by_draw() {
        let positions: [u64; LANES] = std::array::from_fn(|lane| lane as u64);
        for seed_count in [1, 10, 16, MIN_SEEDS_FOR_WINDOWS, 201, 1000] {
            // Repeated seeds tie: one pair among the first 16, and every seed after 197.
            let compute_seed =
                |index| compute_splitmix64(3, if index == 9 { 2 } else { index % 197 });
            let seeds: Vec<_> = (0..seed_count as u64).map(compute_seed).collect();
            let mut rank_lists =
                [1, seed_count.min(3)].map(|rank_count| vec![Rank::EMPTY; rank_count]);
            rank_lists.iter_mut().for_each(|ranks| find_top_draws(&positions, &seeds, ranks));
            for (lane, position) in positions.into_iter().enumerate() {
                let key = PositionHalves::from_position(position);
                let mut expected: Vec<_> = (0..seed_count as u32).collect();
                expected
                    .sort_by_cached_key(|&index| Reverse(compute_draw(key, seeds[index as usize])));
                for ranks in &rank_lists {
                    let seed_indices: Vec<_> =
                        ranks.iter().map(|rank| rank.seed_indices[lane]).collect();
                    assert_eq!(seed_indices, expected[..ranks.len()], "{seed_count} seeds");
                }
                if let Some(window) = SeedWindow::new(&seeds) {
                    let untied_index = Some(expected[0]).filter(|&index| index != 2);
                    assert_eq!(find_top_seed_in_window(key, &window), untied_index);
                }
            }
        }
    }
}

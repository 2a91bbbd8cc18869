//! The SplitMix64 mixer, which derives further values from a hash or a seed.

const GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

/// Returns output `index` (0-based) of SplitMix64 seeded with `seed`. Bijective in each argument.
#[inline(always)]
pub(crate) const fn compute_splitmix64(seed: u64, index: u64) -> u64 {
    let state = seed.wrapping_add(index.wrapping_add(1).wrapping_mul(GAMMA));
    let state = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ (state >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ (state >> 31)
}

/// A mixed 64-bit position as low and high 32-bit halves, for deriving values in SIMD lanes.
#[derive(Clone, Copy)]
pub(crate) struct PositionHalves(pub u32, pub u32);

impl PositionHalves {
    #[inline(always)]
    pub fn from_position(position: u64) -> Self {
        let mixed_position = compute_splitmix64(position, 0);
        Self(mixed_position as u32, (mixed_position >> 32) as u32)
    }

    #[inline(always)]
    pub fn split_positions<const N: usize>(positions: &[u64; N]) -> PositionHalvesBatch<N> {
        let mut lanes = PositionHalvesBatch { lows: [0; N], highs: [0; N] };
        for (lane, &position) in positions.iter().enumerate() {
            Self(lanes.lows[lane], lanes.highs[lane]) = Self::from_position(position);
        }
        lanes
    }

    /// Hashes the position with `first_seed` and `second_seed`, which must be uniformly
    /// distributed. The high bits of the result have the best statistical quality.
    #[inline(always)]
    pub fn hash_with_seeds(self, first_seed: u32, second_seed: u32) -> u32 {
        let mixed_state = (self.0 ^ first_seed).wrapping_mul(0x21f0_aaad);
        (mixed_state ^ (mixed_state >> 15))
            .wrapping_add(self.1 ^ second_seed)
            .wrapping_mul(0x735a_2d97)
    }
}

/// The [`PositionHalves`] of `N` positions, in struct-of-arrays layout for SIMD.
pub(crate) struct PositionHalvesBatch<const N: usize> {
    lows: [u32; N],
    highs: [u32; N],
}

impl<const N: usize> PositionHalvesBatch<N> {
    #[inline(always)]
    pub fn get_lane(&self, lane: usize) -> PositionHalves {
        PositionHalves(self.lows[lane], self.highs[lane])
    }
}

/// Maps a uniform `value` to `0..size` by multiply-shift, without a division.
#[inline(always)]
pub(crate) const fn reduce_to_range(value: u64, size: u64) -> u64 {
    ((value as u128 * size as u128) >> 64) as u64
}

/// Identifies a trial's random choices: the run's seed and the trial index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TrialSeed {
    /// The run's seed.
    pub seed: u64,
    /// The trial index, from 0.
    pub trial: u64,
}

/// Domain separator for random values. Streams for different purposes are independent.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Purpose {
    Keys,
    Names,
    Labels,
    Change,
    Popularity,
    Sample,
    Requests,
    Routing,
}

impl TrialSeed {
    /// Derives this trial's seed for `purpose`.
    pub(crate) fn derive_seed(self, purpose: Purpose) -> u64 {
        compute_splitmix64(
            compute_splitmix64(compute_splitmix64(self.seed, 0), purpose as u64),
            self.trial,
        )
    }
}

//! Jump consistent hash.
//!
//! Source: Lamping and Veach, "A Fast, Minimal Memory, Consistent Hash Algorithm" (2014).
//! Algorithm: a PRNG seeded with the key generates the bucket counts at which the key jumps to the
//! highest bucket, and the last jump below `n` is the result. Buckets are indices in the node list,
//! so removing any node but the last shifts the indices after it.
//! Cost: no table, and about `ln n` steps per key, vectorized across keys.

use super::modulo::NodeIndexScheme;
use super::{Capabilities, Entry, HASH, MinimalDisruption};
use crate::hashing::placement::{MonotoneSlotFunction, SlotRule};
use crate::util::simd::{map_lanes, vectorized};

pub(crate) const ENTRY: Entry = Entry {
    name: "jump",
    summary: "jump consistent hash; a bucket is a list index (Lamping and Veach 2014)",
    option_specs: &[HASH],
    capabilities: Capabilities {
        supports_weights: false,
        has_exact_shares: false,
        minimal_disruption: MinimalDisruption::LastNodeOnly,
    },
    build: |options| NodeIndexScheme::build(options, SlotRule::Monotone(&RULE)),
};

static RULE: MonotoneSlotFunction =
    MonotoneSlotFunction { name: ENTRY.name, compute_slots: compute_buckets };

pub(crate) const TWO_TO_31: f64 = (1_u64 << 31) as f64;
const TWO_TO_52: f64 = (1_u64 << 52) as f64;
const MULTIPLIER: u64 = 2_862_933_555_777_941_757;
const LANES: usize = 16;

#[inline(always)]
fn compute_next_jump(bucket_plus_one: f64, draw: f64) -> f64 {
    bucket_plus_one * (TWO_TO_31 / draw)
}

vectorized! {
    /// Writes the bucket in `0..bucket_count` of each of `positions` to `buckets`.
    pub(super) fn compute_buckets(positions: &[u64], bucket_count: u32, buckets: &mut [u32]) {
        jump_batch(positions, bucket_count, buckets, compute_next_jump);
    }
}

vectorized! {
    // Also compiled per CPU feature level: on x86-64, a one-instruction `floor` needs SSE4.1.
    fn compute_bucket(position: u64, bucket_count: u32) -> u32 {
        jump_in_lanes([position], bucket_count.into(), compute_next_jump)[0]
    }
}

/// Maps `hash` to a bucket in `0..bucket_count` with jump consistent hash, as the `jump` scheme
/// does.
///
/// # Panics
/// If `bucket_count` is 0.
#[inline]
pub fn jump(hash: u64, bucket_count: u32) -> u32 {
    assert!(bucket_count > 0, "`bucket_count` must be at least 1, got 0");
    compute_bucket(hash, bucket_count)
}

/// Runs the jump loop for each of `positions`. `compute_jump(bucket + 1, draw)` returns the next
/// jump, where `draw` is in `1..=2^31`.
#[inline(always)]
pub(crate) fn jump_batch(
    positions: &[u64],
    bucket_count: u32,
    buckets: &mut [u32],
    compute_jump: impl Fn(f64, f64) -> f64,
) {
    map_lanes::<LANES, _>(
        positions,
        buckets,
        #[inline(always)]
        |keys| jump_in_lanes(*keys, bucket_count.into(), &compute_jump),
        #[inline(always)]
        |keys| jump_in_lanes(*keys, bucket_count.into(), &compute_jump),
    );
}

#[inline(always)]
fn jump_in_lanes<const N: usize>(
    mut states: [u64; N],
    bucket_count: f64,
    compute_jump: impl Fn(f64, f64) -> f64,
) -> [u32; N] {
    // A finished lane still advances, but `last_jumps[lane]` stays at or above `bucket_count`.
    let mut buckets = [0.0; N];
    let mut last_jumps = [0.0; N];
    // Nearly every block needs `ln(bucket_count) + 1` steps, so those skip the termination check.
    for _ in 0..(bucket_count as u32).ilog2() * 7 / 10 + 2 {
        advance_lanes(&mut states, &mut last_jumps, &mut buckets, bucket_count, &compute_jump);
    }
    while advance_lanes(&mut states, &mut last_jumps, &mut buckets, bucket_count, &compute_jump) {}
    buckets.map(|bucket| (bucket + TWO_TO_52).to_bits() as u32)
}

/// Advances each lane by one jump. Returns `true` if any jump is below `bucket_count`.
#[inline(always)]
fn advance_lanes<const N: usize>(
    states: &mut [u64; N],
    last_jumps: &mut [f64; N],
    buckets: &mut [f64; N],
    bucket_count: f64,
    compute_jump: impl Fn(f64, f64) -> f64,
) -> bool {
    let mut any_in_range = false;
    for lane in 0..N {
        states[lane] = states[lane].wrapping_mul(MULTIPLIER).wrapping_add(1);
        // SIMD integer-to-float conversion is slow, so the bits are written into a mantissa.
        let draw = f64::from_bits(TWO_TO_52.to_bits() | states[lane] >> 33) - (TWO_TO_52 - 1.0);
        last_jumps[lane] = compute_jump(last_jumps[lane] + 1.0, draw).floor();
        let is_in_range = last_jumps[lane] < bucket_count;
        buckets[lane] =
            std::hint::select_unpredictable(is_in_range, last_jumps[lane], buckets[lane]);
        any_in_range |= is_in_range;
    }
    any_in_range
}

//! FlipHash.
//!
//! Source: Masson and Lee, "FlipHash: A Constant-Time Consistent Range-Hashing Algorithm" (2024).
//! Algorithm: for a power-of-two bucket count, take the hash's low bits and scramble those below
//! the highest set bit, so that doubling the count remaps keys evenly from all buckets. For other
//! counts, use rejection sampling.
//! Cost: no table, no floating point, and constant expected time, like `jumpback`.

use std::hint::select_unpredictable;

use super::modulo::NodeIndexScheme;
use super::rejection::{RejectionHash, fill_low_bits, sample_bucket, sample_buckets};
use super::{Capabilities, Entry, HASH, MinimalDisruption};
use crate::hashing::placement::{MonotoneSlotFunction, SlotRule};
use crate::util::simd::vectorized;

pub(crate) const ENTRY: Entry = Entry {
    name: "flip",
    summary: "like jump, in constant time (Masson and Lee 2024)",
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

const MAX_DRAWS: u32 = 64;

vectorized! {
    fn compute_buckets(positions: &[u64], bucket_count: u32, buckets: &mut [u32]) {
        sample_buckets::<FlipHash>(positions, |_| bucket_count, buckets);
    }
}

/// Maps `hash` to a bucket in `0..bucket_count` with FlipHash, as the `flip` scheme does.
///
/// # Panics
/// If `bucket_count` is 0.
#[inline(always)]
pub fn flip(hash: u64, bucket_count: u32) -> u32 {
    sample_bucket::<FlipHash>(hash, bucket_count)
}

/// The paper's hash family, indexed by `level` and `draw_index`.
#[inline(always)]
fn mix_key(key: u64, level: u32, draw_index: u32) -> u32 {
    let value = key.wrapping_mul(2 * u64::from(level) + 1);
    let value = (value ^ (value >> 27)).wrapping_mul(0x3c79_ac49_2ba7_b653);
    let value = value.wrapping_mul(2 * u64::from(draw_index) + 1);
    let value = (value ^ (value >> 33)).wrapping_mul(0x1c69_b3f7_4ac4_ae35);
    (value ^ (value >> 27)) as u32
}

/// Maps `key` to a bucket in `0..=mask`, where `mask + 1` is a power of two.
#[inline(always)]
fn flip_power_of_two(key: u64, mask: u32) -> u32 {
    let low_bits = mix_key(key, 0, 0) & mask;
    let level = (low_bits | 1).ilog2();
    low_bits ^ (mix_key(key, level, 0) & ((1 << level) - 1))
}

struct FlipHash;

impl RejectionHash for FlipHash {
    #[inline(always)]
    fn draw_first(key: u64, bucket_count: u32) -> u32 {
        flip_power_of_two(key, fill_low_bits(bucket_count - 1))
    }

    #[inline(always)]
    fn redraw(key: u64, bucket_count: u32, rejected_count: u32) -> u32 {
        let mask = fill_low_bits(bucket_count - 1);
        let candidate = mix_key(key, (mask | 1).ilog2(), rejected_count) & mask;
        // A candidate in the lower half selects the key's bucket for half as many buckets.
        let is_in_upper_half = (candidate > mask >> 1) & (rejected_count <= MAX_DRAWS);
        select_unpredictable(is_in_upper_half, candidate, flip_power_of_two(key, mask >> 1))
    }
}

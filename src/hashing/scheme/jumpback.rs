//! JumpBackHash.
//!
//! Source: Ertl, "JumpBackHash: Say Goodbye to the Modulo Operation to Distribute Keys Uniformly
//! to Buckets" (2024), with SplitMix64 as the generator.
//! Algorithm: generates the jumps of jump hash in descending order. One random word determines
//! which ranges `[2^m, 2^(m+1))` contain a jump, and the last jump in each. Only the range that
//! contains `n` needs further draws.
//! Cost: no table, no floating point, and constant expected time.

use std::hint::select_unpredictable;

use super::modulo::NodeIndexScheme;
use super::rejection::{RejectionHash, fill_low_bits, sample_bucket, sample_buckets};
use super::{Capabilities, Entry, HASH, MinimalDisruption};
use crate::hashing::hash::mix::compute_splitmix64;
use crate::hashing::placement::{MonotoneSlotFunction, SlotRule};
use crate::util::simd::vectorized;

pub(crate) const ENTRY: Entry = Entry {
    name: "jumpback",
    summary: "like jump, in constant time (Ertl 2024)",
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

vectorized! {
    pub(super) fn compute_buckets(positions: &[u64], bucket_count: u32, buckets: &mut [u32]) {
        sample_buckets::<JumpBackHash>(positions, |_| bucket_count, buckets);
    }
}

vectorized! {
    /// Like [`compute_buckets`], with a bucket count for each of `positions`.
    pub(super) fn compute_buckets_with_counts(positions: &[u64], bucket_counts: &[u32], buckets: &mut [u32]) {
        let bucket_counts = &bucket_counts[..positions.len()];
        sample_buckets::<JumpBackHash>(positions, |index| bucket_counts[index], buckets);
    }
}

/// Maps `hash` to a bucket in `0..bucket_count` with JumpBackHash, as the `jumpback` scheme does.
///
/// # Panics
/// If `bucket_count` is 0.
#[inline(always)]
pub fn jump_back(hash: u64, bucket_count: u32) -> u32 {
    sample_bucket::<JumpBackHash>(hash, bucket_count)
}

struct JumpBackHash;

impl RejectionHash for JumpBackHash {
    #[inline(always)]
    fn draw_first(key: u64, bucket_count: u32) -> u32 {
        find_last_jump(compute_splitmix64(key, 0), fill_low_bits(bucket_count - 1))
    }

    /// Draws an earlier jump in the highest range, or else returns the last jump below that range.
    #[inline(always)]
    fn redraw(key: u64, bucket_count: u32, rejected_count: u32) -> u32 {
        let range_mask = fill_low_bits(bucket_count - 1);
        let word = compute_splitmix64(key, rejected_count.into());
        let first_draw = word as u32 & range_mask;
        let second_draw = (word >> 32) as u32 & range_mask;
        let earlier_jump = select_unpredictable(first_draw < bucket_count, first_draw, second_draw);
        let lower_jump = find_last_jump(compute_splitmix64(key, 0), range_mask >> 1);
        select_unpredictable(earlier_jump > range_mask >> 1, earlier_jump, lower_jump)
    }
}

/// Returns the last jump that `word` encodes for the highest range in `range_mask` that contains a
/// jump, or 0 if no range does.
#[inline(always)]
fn find_last_jump(word: u64, range_mask: u32) -> u32 {
    let low_half = word as u32;
    let high_half = (word >> 32) as u32;
    let jump_mask = (low_half ^ high_half) & range_mask;
    let offsets =
        select_unpredictable(jump_mask.count_ones().is_multiple_of(2), low_half, high_half);
    let low_bit_mask = fill_low_bits(jump_mask);
    low_bit_mask & (offsets | !(low_bit_mask >> 1))
}

//! Rejection sampling for the constant-time hashes, JumpBackHash and FlipHash. Both draw a bucket
//! below the next power of two, and redraw while it is not below `bucket_count`.

use std::hint::select_unpredictable;

use crate::util::simd::iter_set_flags;

/// Keys per batch, so that a key's index fits in a `u8`.
const BATCH_SIZE: usize = 256;

/// A consistent hash whose result is its first draw below `bucket_count`.
pub(super) trait RejectionHash {
    fn draw_first(key: u64, bucket_count: u32) -> u32;

    /// Returns the draw after `rejected_count` rejected ones. `rejected_count` is at least 1.
    fn redraw(key: u64, bucket_count: u32, rejected_count: u32) -> u32;
}

/// Returns the mask of all bits up to the highest set bit of `value`, or 0 if `value` is 0.
#[inline(always)]
pub(super) fn fill_low_bits(value: u32) -> u32 {
    (u64::from(u32::MAX) >> value.leading_zeros()) as u32
}

#[inline(always)]
pub(super) fn sample_bucket<H: RejectionHash>(key: u64, bucket_count: u32) -> u32 {
    assert!(bucket_count > 0, "`bucket_count` must be at least 1, got 0");
    let mut bucket = H::draw_first(key, bucket_count);
    let mut rejected_count = 0;
    // If about 25% of the draws are rejected, a redraw is cheaper than a branch misprediction.
    let mask = fill_low_bits(bucket_count - 1);
    if bucket_count <= mask - mask / 4 {
        rejected_count = 1;
        let second_draw = H::redraw(key, bucket_count, rejected_count);
        bucket = select_unpredictable(bucket < bucket_count, bucket, second_draw);
    }
    while bucket >= bucket_count {
        rejected_count += 1;
        bucket = H::redraw(key, bucket_count, rejected_count);
    }
    bucket
}

/// Writes the bucket of `keys[i]` among `get_bucket_count(i)` buckets to `buckets[i]`. Each round
/// redraws only the rejected keys, so that no branch depends on one key.
#[inline(always)]
pub(super) fn sample_buckets<H: RejectionHash>(
    keys: &[u64],
    get_bucket_count: impl Fn(usize) -> u32,
    buckets: &mut [u32],
) {
    for (index, (bucket, &key)) in buckets.iter_mut().zip(keys).enumerate() {
        *bucket = H::draw_first(key, get_bucket_count(index));
    }
    let mut pending_offsets = [0_u8; BATCH_SIZE];
    for start in (0..keys.len()).step_by(BATCH_SIZE) {
        let mut pending_count = 0;
        let batch = &buckets[start..keys.len().min(start + BATCH_SIZE)];
        for (group_offset, group) in (0..).step_by(64).zip(batch.chunks(64)) {
            let mut rejected_flags = [false; 64];
            for (lane, (is_rejected, &bucket)) in rejected_flags.iter_mut().zip(group).enumerate() {
                *is_rejected = bucket >= get_bucket_count(start + group_offset + lane);
            }
            for lane in iter_set_flags(rejected_flags) {
                pending_offsets[pending_count] = (group_offset + lane) as u8;
                pending_count += 1;
            }
        }
        let mut rejected_count = 0;
        while pending_count > 0 {
            rejected_count += 1;
            for pending_index in 0..std::mem::take(&mut pending_count) {
                let offset = pending_offsets[pending_index];
                let index = start + usize::from(offset);
                let bucket_count = get_bucket_count(index);
                buckets[index] = H::redraw(keys[index], bucket_count, rejected_count);
                pending_offsets[pending_count] = offset;
                pending_count += usize::from(buckets[index] >= bucket_count);
            }
        }
    }
}

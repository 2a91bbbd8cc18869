//! Memory-efficient key deduplication: per key, an 8-byte fingerprint and 5 to 8 bytes of index.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::hashing::hash::mix::reduce_to_range;
use crate::lab::huge_page_buffer::HugePageBuffer;
use crate::util::byte_strings::Texts;
use crate::util::error::{Result, bail};
use crate::util::simd::vectorized;

/// XXH3 seed that makes fingerprints independent of every hash function under test.
const SEED: u64 = 0x7269_6e67_6c61_6221;
const MAX_LOAD_FACTOR: f64 = 0.8;
/// Number of buckets that are prefetched together.
const PREFETCH_COUNT: usize = 256;
const SLOTS_PER_BUCKET: usize = 15;

/// One cache line: `SLOTS_PER_BUCKET` slots, then the count of used slots. A slot's low bits are
/// the key's ID plus 1. Its high bits are a tag that avoids most full fingerprint comparisons.
type FingerprintBucket = [u32; SLOTS_PER_BUCKET + 1];

/// Hash table that assigns sequential IDs to fingerprints in order of first occurrence.
pub(crate) struct FingerprintTable {
    fingerprints_by_id: Vec<u64>,
    /// Hash buckets with linear probing: a full bucket overflows into the next one.
    buckets: HugePageBuffer<FingerprintBucket>,
    id_mask: u32,
    capacity: usize,
}

impl FingerprintTable {
    pub fn new() -> Result<Self> {
        Ok(Self {
            fingerprints_by_id: Vec::new(),
            buckets: HugePageBuffer::zeroed(1)?,
            id_mask: 0,
            capacity: 0,
        })
    }

    pub fn compute_fingerprints(keys: Texts) -> Vec<u64> {
        keys.iter().map(|key| xxh3_64_with_seed(key, SEED)).collect()
    }

    pub fn len(&self) -> usize {
        self.fingerprints_by_id.len()
    }

    /// Returns the fingerprints, indexed by ID.
    pub fn as_slice(&self) -> &[u64] {
        &self.fingerprints_by_id
    }

    /// Returns the ID of each of `fingerprints`, assigning the next unused ID to each new one.
    pub fn assign_ids(&mut self, fingerprints: &[u64]) -> Result<Vec<u32>> {
        let mut ids = Vec::with_capacity(fingerprints.len());
        for fingerprints in fingerprints.chunks(PREFETCH_COUNT) {
            if self.fingerprints_by_id.len() + fingerprints.len() > self.capacity {
                self.grow()?;
            }
            let (buckets, stored_fingerprints) = (&mut *self.buckets, &mut self.fingerprints_by_id);
            prefetch_buckets(buckets, fingerprints);
            find_or_insert_all(buckets, stored_fingerprints, self.id_mask, fingerprints, &mut ids);
        }
        Ok(ids)
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        // The growth factor is higher while `capacity < 60_000`, since memory use is negligible.
        let capacity = if self.capacity < 60_000 {
            1000.max(self.capacity * 4)
        } else {
            self.capacity * 3 / 2
        };
        self.reserve_total(capacity)
    }

    /// Resizes the table for `capacity` fingerprints in total, unless it is already that large.
    pub fn reserve_total(&mut self, capacity: usize) -> Result<()> {
        if capacity <= self.capacity {
            return Ok(());
        }
        let Ok(max_id) = u32::try_from(capacity) else {
            bail!(
                "too many distinct keys: table capacity {capacity} exceeds {}; use a sample of the keys",
                u32::MAX
            );
        };
        // The old `buckets` are freed before the pages of the new allocation are first accessed.
        self.buckets = HugePageBuffer::zeroed(
            (capacity as f64 / MAX_LOAD_FACTOR) as usize / SLOTS_PER_BUCKET,
        )?;
        (self.capacity, self.id_mask) = (capacity, u32::MAX >> max_id.leading_zeros());
        let buckets = &mut *self.buckets;
        // `used_counts` is separate from `buckets`, so that no write stalls on a bucket read.
        let mut used_counts = vec![0_u8; buckets.len()];
        for (id, &fingerprint) in (1..).zip(&self.fingerprints_by_id) {
            let mut bucket_index = get_home_bucket(buckets, fingerprint);
            while usize::from(used_counts[bucket_index]) == SLOTS_PER_BUCKET {
                bucket_index = get_next_bucket(buckets, bucket_index);
            }
            buckets[bucket_index][usize::from(used_counts[bucket_index])] =
                compute_tag(fingerprint, self.id_mask) | id;
            used_counts[bucket_index] += 1;
        }
        buckets
            .iter_mut()
            .zip(used_counts)
            .for_each(|(bucket, used_count)| bucket[SLOTS_PER_BUCKET] = used_count.into());
        Ok(())
    }
}

/// Reads the buckets on the probe sequences of `fingerprints`, so that the cache misses overlap.
fn prefetch_buckets(buckets: &[FingerprintBucket], fingerprints: &[u64]) {
    let mut bucket_indices = [0; PREFETCH_COUNT];
    bucket_indices.iter_mut().zip(fingerprints).for_each(|(bucket_index, &fingerprint)| {
        *bucket_index = get_home_bucket(buckets, fingerprint)
    });
    let (mut pending_count, mut full_flags) = (fingerprints.len(), [false; PREFETCH_COUNT]);
    while pending_count > 0 {
        for (is_full, &bucket_index) in full_flags.iter_mut().zip(&bucket_indices[..pending_count])
        {
            *is_full = buckets[bucket_index][SLOTS_PER_BUCKET] as usize == SLOTS_PER_BUCKET;
        }
        for index in 0..std::mem::take(&mut pending_count) {
            bucket_indices[pending_count] = get_next_bucket(buckets, bucket_indices[index]);
            pending_count += usize::from(full_flags[index]);
        }
    }
    std::hint::black_box(bucket_indices);
}

vectorized! {
    fn find_or_insert_all(buckets: &mut [FingerprintBucket], stored_fingerprints: &mut Vec<u64>, id_mask: u32, fingerprints: &[u64], ids: &mut Vec<u32>) {
        for &fingerprint in fingerprints {
            ids.push(find_or_insert(buckets, stored_fingerprints, id_mask, fingerprint));
        }
    }
}

#[inline(always)]
fn find_or_insert(
    buckets: &mut [FingerprintBucket],
    stored_fingerprints: &mut Vec<u64>,
    id_mask: u32,
    fingerprint: u64,
) -> u32 {
    let (tag, mut bucket_index) =
        (compute_tag(fingerprint, id_mask), get_home_bucket(buckets, fingerprint));
    loop {
        let bucket = &mut buckets[bucket_index];
        // `bucket[SLOTS_PER_BUCKET]` is scanned too: a full SIMD vector is faster, and the
        // `fingerprint` comparison rejects a false match.
        let min_id = bucket.iter().fold(u32::MAX, |min_id, &slot| min_id.min(decode_id(slot, tag)));
        if let Some(&candidate) = stored_fingerprints.get(min_id as usize) {
            if candidate == fingerprint {
                return min_id;
            } else if let Some(id) = search_bucket(bucket, stored_fingerprints, tag, fingerprint) {
                return id;
            }
        }
        let used_count = bucket[SLOTS_PER_BUCKET];
        if (used_count as usize) < SLOTS_PER_BUCKET {
            stored_fingerprints.push(fingerprint);
            (bucket[used_count as usize], bucket[SLOTS_PER_BUCKET]) =
                (tag | stored_fingerprints.len() as u32, used_count + 1);
            return stored_fingerprints.len() as u32 - 1;
        }
        bucket_index = get_next_bucket(buckets, bucket_index);
    }
}

/// Returns the ID of `fingerprint` in `bucket`, if any. Slow path for collisions on `tag`.
#[cold]
#[inline(never)]
fn search_bucket(
    bucket: &FingerprintBucket,
    stored_fingerprints: &[u64],
    tag: u32,
    fingerprint: u64,
) -> Option<u32> {
    let mut ids = bucket.iter().map(|&slot| decode_id(slot, tag));
    ids.find(|&id| stored_fingerprints.get(id as usize) == Some(&fingerprint))
}

/// Returns the ID in `slot` if its tag equals `tag`, or else a value greater than every ID in use.
#[inline(always)]
fn decode_id(slot: u32, tag: u32) -> u32 {
    (slot ^ tag).wrapping_sub(1)
}

/// Returns the tag bits above `id_mask`. The lowest 8 bits of `fingerprint` select the shard, and
/// are skipped.
fn compute_tag(fingerprint: u64, id_mask: u32) -> u32 {
    (fingerprint >> 8) as u32 & !id_mask
}

fn get_home_bucket(buckets: &[FingerprintBucket], fingerprint: u64) -> usize {
    reduce_to_range(fingerprint, buckets.len() as u64) as usize
}

fn get_next_bucket(buckets: &[FingerprintBucket], bucket_index: usize) -> usize {
    if bucket_index + 1 == buckets.len() { 0 } else { bucket_index + 1 }
}

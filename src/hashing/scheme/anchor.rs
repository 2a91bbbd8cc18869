//! AnchorHash.
//!
//! Source: Mendelson et al., "AnchorHash: A Scalable Consistent Hash" (2020), algorithm 3.
//! Algorithm: hash to a fixed set of buckets. A key that maps to a removed bucket is rehashed over
//! the working set as it was just after that removal.
//! Cost: 8 bytes per bucket for lookups, and about `1 + ln(capacity / n)` hashes per key.
//! Deviation: unused buckets are not stored, because their entries follow from their indices.

use std::hint::select_unpredictable;
use std::sync::Arc;

use super::buckets::{BucketMap, BucketSet};
use super::{
    BalanceModel, Capabilities, DependsOn, Entry, HASH, MinimalDisruption, OptionSpec, Scheme,
};
use crate::hashing::cluster::Cluster;
use crate::hashing::hash::Hash;
use crate::hashing::hash::mix::PositionHalves;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::{Lookup, Placement};
use crate::util::error::{Result, bail, unsupported};
use crate::util::limits;
use crate::util::simd::{map_lanes, vectorized};

const CAPACITY: OptionSpec = OptionSpec::new(
    "capacity",
    "",
    "the maximum node count; by default a power of two, 2 n or more",
);

pub(crate) const ENTRY: Entry = Entry {
    name: "anchor",
    summary: "AnchorHash; depends on the history of changes (Mendelson et al. 2020)",
    option_specs: &[HASH, CAPACITY],
    capabilities: Capabilities {
        supports_weights: false,
        has_exact_shares: false,
        minimal_disruption: MinimalDisruption::Always,
    },
    build: |options| {
        let capacity = options.parse_if_explicit("capacity", |name| {
            options.parse_in_range(name, 1..=limits::ENTRIES.max as u32)
        })?;
        Ok(Arc::new(AnchorScheme { hash: options.parse_hash()?, capacity }))
    },
};

const LANES: usize = 16;
const MIN_ROUNDS: u32 = 3;

struct AnchorScheme {
    hash: Hash,
    capacity: Option<u32>,
}

impl AnchorScheme {
    fn compute_capacity(&self, cluster: &Cluster, max_nodes: usize) -> u32 {
        let default_capacity =
            (2 * cluster.live().count()).max(max_nodes).max(64).next_power_of_two();
        self.capacity.unwrap_or(default_capacity as u32)
    }
}

impl Scheme for AnchorScheme {
    fn key_map(&self) -> KeyMap {
        KeyMap::new(self.hash.clone())
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        self.place_to_grow(cluster, 0)
    }

    fn uses_max_nodes(&self) -> bool {
        true
    }

    fn place_to_grow(&self, cluster: &Cluster, max_nodes: usize) -> Result<Placement> {
        let capacity = self.compute_capacity(cluster, max_nodes);
        let buckets =
            BucketMap::new(cluster, |bucket_count| AnchorState::new(capacity, bucket_count))?;
        Ok(buckets.into_placement(cluster, self.key_map()))
    }

    fn place_after(&self, before: &Placement, after: &Cluster) -> Result<Placement> {
        BucketMap::<AnchorState>::place_after(before, after)
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Order
    }

    fn balance_model(&self) -> BalanceModel {
        BalanceModel::Perfect
    }
}

/// The paper's arrays A, K, W, L and stack R, in field order, for the buckets used so far.
#[derive(Clone, Debug, Default)]
struct AnchorState {
    capacity: u32,
    /// 0 for a working bucket; otherwise the size of the working set just after its removal.
    size_at_removal: Vec<u32>,
    successors: Vec<u32>,
    working_set: Vec<u32>,
    locations: Vec<u32>,
    removed_stack: Vec<u32>,
}

/// Maps `key` to `0..size`, where `size` is the working set size just after `bucket` was removed.
#[inline(always)]
fn rehash(key: PositionHalves, bucket: u32, size: u32) -> u32 {
    ((u64::from(key.hash_with_seeds(bucket.wrapping_mul(0x9e37_79b9), 0)) * u64::from(size)) >> 32)
        as u32
}

/// Returns the first bucket below `used_count` in each key's rehash sequence. Unused bucket `b` is
/// treated as removed with `b` working buckets remaining, so no table is needed.
#[inline(always)]
fn find_first_used_bucket<const N: usize>(
    positions: &[u64; N],
    capacity: u32,
    used_count: u32,
) -> [u32; N] {
    let keys = PositionHalves::split_positions(positions);
    let mut buckets = [capacity; N];
    let mut round_count = 0;
    loop {
        let mut any_unused = false;
        for (lane, bucket) in buckets.iter_mut().enumerate() {
            let next_bucket = rehash(keys.get_lane(lane), *bucket, *bucket);
            *bucket = select_unpredictable(*bucket >= used_count, next_bucket, *bucket);
            any_unused |= *bucket >= used_count;
        }
        round_count += 1;
        // The first `MIN_ROUNDS` are unconditional: for `N == 1`, an extra round is cheaper than a
        // branch misprediction.
        if round_count >= MIN_ROUNDS && !any_unused {
            return buckets;
        }
    }
}

vectorized! {
    fn find_first_used_buckets(positions: &[u64], capacity: u32, used_count: u32, buckets: &mut [u32]) {
        map_lanes::<LANES, _>(
            positions,
            buckets,
            #[inline(always)]
            |keys| find_first_used_bucket(keys, capacity, used_count),
            #[inline(always)]
            |keys| find_first_used_bucket(keys, capacity, used_count),
        );
    }
}

impl AnchorState {
    fn new(capacity: u32, bucket_count: u32) -> Result<Self> {
        let mut state = Self { capacity, ..Self::default() };
        (0..bucket_count).try_for_each(|_| state.add().map(drop))?;
        Ok(state)
    }

    /// Rehashes `position`, starting from `bucket`, until it reaches a working bucket.
    #[inline(always)]
    fn resolve_working_bucket(&self, position: u64, mut bucket: u32) -> u32 {
        while let size @ 1.. = self.size_at_removal[bucket as usize] {
            bucket = rehash(PositionHalves::from_position(position), bucket, size);
            while self.size_at_removal[bucket as usize] >= size {
                bucket = self.successors[bucket as usize];
            }
        }
        bucket
    }

    fn working_count(&self) -> usize {
        self.working_set.len() - self.removed_stack.len()
    }
}

impl BucketSet for AnchorState {
    fn add(&mut self) -> Result<u32> {
        let working_count = self.working_count();
        let Some(bucket) = self.removed_stack.pop() else {
            if working_count == self.capacity as usize {
                unsupported!(
                    "`capacity={working_count}` is too small for the cluster; increase `capacity`"
                );
            }
            self.size_at_removal.push(0);
            self.successors.push(working_count as u32);
            self.working_set.push(working_count as u32);
            self.locations.push(working_count as u32);
            return Ok(working_count as u32);
        };
        self.size_at_removal[bucket as usize] = 0;
        self.locations[self.working_set[working_count] as usize] = working_count as u32;
        self.working_set[self.locations[bucket as usize] as usize] = bucket;
        self.successors[bucket as usize] = bucket;
        Ok(bucket)
    }

    fn remove(&mut self, bucket: u32) {
        self.removed_stack.push(bucket);
        let working_count = self.working_count();
        let last_bucket = self.working_set[working_count];
        let location = self.locations[bucket as usize];
        self.size_at_removal[bucket as usize] = working_count as u32;
        self.successors[bucket as usize] = last_bucket;
        self.working_set[location as usize] = last_bucket;
        self.locations[last_bucket as usize] = location;
    }
}

impl Lookup for AnchorState {
    fn holders(&self, positions: &[u64], buckets: &mut [u32]) {
        find_first_used_buckets(
            positions,
            self.capacity,
            self.size_at_removal.len() as u32,
            buckets,
        );
        if self.removed_stack.is_empty() {
            return;
        }
        for (bucket, &position) in buckets.iter_mut().zip(positions) {
            *bucket = self.resolve_working_bucket(position, *bucket);
        }
    }

    #[inline]
    fn primary(&self, position: u64) -> u32 {
        let [bucket] =
            find_first_used_bucket(&[position], self.capacity, self.size_at_removal.len() as u32);
        self.resolve_working_bucket(position, bucket)
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.size_at_removal[..]) + size_of_val(&self.successors[..])
    }
}

/// AnchorHash over indexed buckets, as used by the `anchor` scheme. Any bucket can be removed.
///
/// ```
/// let mut anchor = ringlab::single::AnchorHash::new(64, 10)?;
/// let bucket = anchor.get(0x9b71_93f9_7ec9_cb79);
/// anchor.remove(bucket)?;
/// assert_ne!(anchor.get(0x9b71_93f9_7ec9_cb79), bucket);
/// assert_eq!(anchor.add()?, bucket);
/// # Ok::<(), ringlab::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct AnchorHash(AnchorState);

impl AnchorHash {
    /// Creates the buckets `0..bucket_count`. The bucket count can never exceed `capacity`.
    pub fn new(capacity: u32, bucket_count: u32) -> Result<Self> {
        if bucket_count == 0 {
            bail!("`bucket_count` must be at least 1, got 0");
        }
        limits::ENTRIES.check(bucket_count.into())?;
        AnchorState::new(capacity, bucket_count).map(Self)
    }

    /// Restores the most recently removed bucket, or else creates one, and returns its index.
    pub fn add(&mut self) -> Result<u32> {
        self.0.add()
    }

    /// Removes `bucket`. Returns an error if `bucket` is not in the working set, or is its only
    /// member.
    pub fn remove(&mut self, bucket: u32) -> Result<()> {
        if self.0.size_at_removal.get(bucket as usize) != Some(&0) {
            bail!("cannot remove bucket {bucket}: it is not in the working set");
        }
        if self.0.working_count() == 1 {
            bail!("cannot remove bucket {bucket}: it is the last working bucket");
        }
        self.0.remove(bucket);
        Ok(())
    }

    /// Returns the bucket index for the key hash `hash`.
    #[inline]
    pub fn get(&self, hash: u64) -> u32 {
        self.0.primary(hash)
    }
}

//! MementoHash.
//!
//! Source: Coluzzi et al., "MementoHash: A Stateful, Minimal Memory, Best Performing Consistent
//! Hash Algorithm" (2023).
//! Algorithm: jump hash, plus a replacement table for removed buckets other than the last. A key
//! that maps to a removed bucket is rehashed over the working set as of that removal.
//! Cost: that of jump hash, plus memory for the removed buckets only.

use std::sync::Arc;

use foldhash::HashMap;

use super::buckets::{BucketMap, BucketSet};
use super::{BalanceModel, Capabilities, DependsOn, Entry, HASH, MinimalDisruption, Scheme, jump};
use crate::hashing::cluster::Cluster;
use crate::hashing::hash::Hash;
use crate::hashing::hash::mix::{compute_splitmix64, reduce_to_range};
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::{Lookup, Placement};
use crate::util::error::Result;

pub(crate) const ENTRY: Entry = Entry {
    name: "memento",
    summary: "like jump, but any node can leave; depends on the history of changes (Coluzzi et al. 2023)",
    option_specs: &[HASH],
    capabilities: Capabilities {
        supports_weights: false,
        has_exact_shares: false,
        minimal_disruption: MinimalDisruption::Always,
    },
    build: |options| Ok(Arc::new(MementoScheme { hash: options.parse_hash()? })),
};

struct MementoScheme {
    hash: Hash,
}

impl Scheme for MementoScheme {
    fn key_map(&self) -> KeyMap {
        KeyMap::new(self.hash.clone())
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        let buckets = BucketMap::new(cluster, |bucket_count| {
            Ok(MementoState { bucket_count, ..MementoState::default() })
        })?;
        Ok(buckets.into_placement(cluster, self.key_map()))
    }

    fn place_after(&self, before: &Placement, after: &Cluster) -> Result<Placement> {
        BucketMap::<MementoState>::place_after(before, after)
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Order
    }

    fn balance_model(&self) -> BalanceModel {
        BalanceModel::Perfect
    }
}

#[derive(Clone, Default)]
struct MementoState {
    /// The bucket count passed to jump hash, including removed buckets.
    bucket_count: u32,
    /// Maps a removed bucket to the working set size after its removal, which is also the index of
    /// its replacement bucket.
    replacements: HashMap<u32, u32>,
    removed_stack: Vec<u32>,
}

impl BucketSet for MementoState {
    fn add(&mut self) -> Result<u32> {
        let bucket = self.removed_stack.pop().unwrap_or(self.bucket_count);
        self.replacements.remove(&bucket);
        self.bucket_count = self.bucket_count.max(bucket + 1);
        Ok(bucket)
    }

    fn remove(&mut self, bucket: u32) {
        if self.removed_stack.is_empty() && bucket + 1 == self.bucket_count {
            self.bucket_count -= 1;
        } else {
            self.removed_stack.push(bucket);
            self.replacements.insert(bucket, self.bucket_count - self.removed_stack.len() as u32);
        }
    }
}

impl Lookup for MementoState {
    fn holders(&self, positions: &[u64], buckets: &mut [u32]) {
        jump::compute_buckets(positions, self.bucket_count, buckets);
        if self.removed_stack.is_empty() {
            return;
        }
        for (bucket, &position) in buckets.iter_mut().zip(positions) {
            while let Some(&working_count) = self.replacements.get(bucket) {
                *bucket = reduce_to_range(
                    compute_splitmix64(position, u64::from(*bucket)),
                    working_count.into(),
                ) as u32;
                while let Some(&replacement) = self.replacements.get(bucket)
                    && replacement >= working_count
                {
                    *bucket = replacement;
                }
            }
        }
    }

    fn bytes(&self) -> usize {
        self.replacements.len() * size_of::<(u32, u32)>()
    }
}

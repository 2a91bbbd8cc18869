//! Shared code for the schemes with stateful bucket sets: Anchor, Memento and choose-k.

use std::sync::Arc;

use super::collect_unweighted_nodes;
use crate::hashing::cluster::{Cluster, NodeMatching};
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::{Lookup, NOBODY, Placement, Shape};
use crate::util::error::{Result, invalid};

/// A set of indexed buckets that supports arbitrary removal. Removed buckets are reused in LIFO
/// order.
pub(super) trait BucketSet: Clone + Send + Sync + 'static {
    /// Adds a bucket and returns its index.
    fn add(&mut self) -> Result<u32>;
    fn remove(&mut self, bucket: u32);
}

/// A bucket set and the mapping from bucket index to node index.
#[derive(Clone)]
pub(super) struct BucketMap<B> {
    pub buckets: B,
    /// The node index of each bucket, or [`NOBODY`] for a removed bucket.
    pub nodes: Vec<u32>,
}

impl<B: BucketSet> BucketMap<B> {
    /// Creates the initial state. `create_buckets(n)` must return the buckets `0..n`.
    pub fn new(cluster: &Cluster, create_buckets: impl FnOnce(u32) -> Result<B>) -> Result<Self> {
        let nodes = collect_unweighted_nodes(cluster)?;
        Ok(Self { buckets: create_buckets(nodes.len() as u32)?, nodes })
    }

    /// Returns the state after the change from `before` to `after`. A replacement node reuses the
    /// replaced node's bucket, removed nodes' buckets are freed, and then each added node is
    /// allocated a bucket.
    pub fn apply_change(&self, before: &Cluster, after: &Cluster) -> Result<Self> {
        let Self { mut buckets, mut nodes } = self.clone();
        let matching = NodeMatching::match_by_replacement(before, after);
        let mut has_bucket = vec![false; after.len()];
        for (bucket, node) in nodes.iter_mut().enumerate().rev() {
            if *node == NOBODY {
                continue;
            }
            match matching.old_to_new()[*node as usize] {
                Some(new_index) if after[new_index as usize].is_live() => {
                    *node = new_index;
                    has_bucket[new_index as usize] = true;
                }
                _ => {
                    *node = NOBODY;
                    buckets.remove(bucket as u32);
                }
            }
        }
        for node_index in collect_unweighted_nodes(after)? {
            if !has_bucket[node_index as usize] {
                let bucket = buckets.add()? as usize;
                nodes.resize(nodes.len().max(bucket + 1), NOBODY);
                nodes[bucket] = node_index;
            }
        }
        Ok(Self { buckets, nodes })
    }
}

/// Methods for bucket sets whose [`Lookup`] returns bucket indices.
impl<B: BucketSet + Lookup> BucketMap<B> {
    pub fn into_placement(self, cluster: &Cluster, key_map: KeyMap) -> Placement {
        Placement::new(cluster, key_map, Shape::Computed(Arc::new(self)))
    }

    pub fn place_after(before: &Placement, after: &Cluster) -> Result<Placement> {
        let old_state: &Self = before
            .lookup()
            .ok_or_else(|| invalid!("the `before` placement was built by a different scheme"))?;
        let new_state = old_state.apply_change(before.cluster(), after)?;
        Ok(new_state.into_placement(after, before.key_map().clone()))
    }
}

impl<B: Lookup> Lookup for BucketMap<B> {
    fn holders(&self, positions: &[u64], holders: &mut [u32]) {
        self.buckets.holders(positions, holders);
        holders.iter_mut().for_each(|holder| *holder = self.nodes[*holder as usize]);
    }

    fn primary(&self, position: u64) -> u32 {
        self.nodes[self.buckets.primary(position) as usize]
    }

    fn bytes(&self) -> usize {
        self.buckets.bytes() + size_of_val(&self.nodes[..])
    }
}

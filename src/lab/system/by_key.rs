//! Placements for algorithms that need the key's bytes rather than a single hash: those that rehash
//! the key after selecting a down node, or hash it once per node.

use std::sync::Arc;

use crate::hashing::cluster::Cluster;
use crate::hashing::hash::Hash;
use crate::hashing::hash::batch::BatchFunction;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::{Lookup, Placement, Shape};

/// Builds a placement in which `find_holders` writes the node index of each key. `scheme_key_map`
/// must be marked with [`KeyMap::with_key_texts`]. `size_bytes` is the reported lookup size.
pub(super) fn place_by_key(
    cluster: &Cluster,
    scheme_key_map: &KeyMap,
    size_bytes: usize,
    find_holders: BatchFunction,
) -> Placement {
    let hash = Hash::from_batch_function(scheme_key_map.hash().name(), 32, find_holders);
    let key_map = KeyMap::new(hash).with_part(scheme_key_map.part()).with_key_texts();
    Placement::new(cluster, key_map, Shape::Computed(Arc::new(IdentityLookup { size_bytes })))
}

struct IdentityLookup {
    size_bytes: usize,
}

impl Lookup for IdentityLookup {
    fn holders(&self, positions: &[u64], holders: &mut [u32]) {
        for (holder, &position) in holders.iter_mut().zip(positions) {
            *holder = position as u32;
        }
    }

    fn bytes(&self) -> usize {
        self.size_bytes
    }
}

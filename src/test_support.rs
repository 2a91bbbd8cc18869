//! Unit test helpers. Random cases are seeded, so every run is deterministic.

use rand::SeedableRng;
use rand_xoshiro::SplitMix64;

use crate::lab::keys::{GeneratedKeys, Keys};
use crate::{Cluster, NamedScheme, Placement};

pub fn create_rng(seed: u64) -> SplitMix64 {
    SplitMix64::seed_from_u64(seed)
}

pub fn build_cluster(node_count: usize) -> Cluster {
    Cluster::of_names((0..node_count).map(|index| format!("node-{index}:11211"))).unwrap()
}

/// Iterates over the catalog entries that can place a cluster given only node names.
pub fn iter_name_based_entries() -> impl Iterator<Item = &'static crate::catalog::Entry> {
    crate::catalog::entries().filter(|entry| entry.name != "tokens")
}

pub fn parse_scheme(spec: &str) -> NamedScheme {
    // Cassandra generates random tokens for a real cluster only if `tokens` is set.
    let spec = if spec == "cassandra" { "cassandra:tokens=16" } else { spec };
    spec.parse().unwrap()
}

pub fn build_placement(spec: &str, cluster: &Cluster) -> Placement {
    parse_scheme(spec).scheme.place(cluster).unwrap()
}

pub fn generate_keys(template: &str, key_count: u64, popularity: &str) -> Keys {
    let keys =
        GeneratedKeys::new(template.parse().unwrap(), key_count, popularity.parse().unwrap(), 0);
    Keys::Generated(keys.unwrap())
}

/// Returns the names of the nodes for `key`, separated by spaces.
pub fn format_holders(placement: &Placement, key: impl AsRef<[u8]>) -> String {
    let nodes = placement.locate(key).unwrap();
    nodes.iter().map(|node| &*node.name).collect::<Vec<_>>().join(" ")
}

//! Placements must be stable across releases.

use ringlab::catalog::entries;
use ringlab::texts::TextBlock;
use ringlab::{Cluster, Placement};

use crate::support::{build_cluster, build_placement, parse_scheme};

fn generate_keys(key_count: usize) -> TextBlock {
    (0..key_count).map(|index| format!("user:{index}")).collect()
}

fn assign_holders(placement: &Placement, keys: &TextBlock) -> Vec<u32> {
    placement.assigner(keys.texts().len() as u64).assign_keys(keys.texts()).unwrap().to_vec()
}

/// `pinned.txt` records ringlab's output. A changed checksum remaps keys: a breaking change.
#[test]
fn placements_are_pinned() {
    let keys = generate_keys(20_000);
    let mut after = build_cluster(39).to_vec();
    after.remove(7);
    let after = Cluster::new(after).unwrap();
    let compute_checksum = |name: &str| {
        // With the default `factor`, no node of `bounded` would reach its capacity.
        let name = if name == "bounded" { "bounded:factor=1.02" } else { name };
        let before = build_placement(name, &build_cluster(37));
        let assignments = [
            assign_holders(&before, &keys),
            assign_holders(&parse_scheme(name).scheme.place_after(&before, &after).unwrap(), &keys),
        ];
        let bytes: Vec<_> = assignments.concat().into_iter().flat_map(u32::to_le_bytes).collect();
        format!("{name} {:08x}\n", crc32fast::hash(&bytes))
    };
    let checksums: String = entries()
        .map(|entry| entry.name)
        .filter(|&name| name != "tokens")
        .chain(["cassandra:allocate=random", "ring:points-per-hash=3", "ring:shards=512"])
        .map(compute_checksum)
        .collect();
    assert!(checksums == include_str!("pinned.txt"), "the checksums are now:\n{checksums}");
}

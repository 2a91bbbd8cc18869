//! The single-key lookup types agree with the simulated schemes.

use ringlab::single::{AnchorHash, MaglevHash, RendezvousHash};
use ringlab::{Cluster, KeyHasher, Xxh3};

use crate::support::{
    assert_contains_all, build_cluster, build_placement, locate_node_names, parse_scheme,
};

#[test]
fn rendezvous_and_maglev_match_the_simulator() {
    let mut nodes = build_cluster(40).to_vec();
    nodes[3].weight = 4.0;
    nodes[9].down = true;
    let cluster = Cluster::new(nodes).unwrap();
    let rendezvous = RendezvousHash::new(&cluster).unwrap();
    let maglev = MaglevHash::new(&cluster, 5000).unwrap();
    let simulated =
        [build_placement("rendezvous", &cluster), build_placement("maglev:size=5003", &cluster)];
    for key in (0..1000).map(|index| format!("key{index}")) {
        assert_eq!(*rendezvous.get(&key).name, locate_node_names(&simulated[0], &key), "{key}");
        assert_eq!(*maglev.get(&key).name, locate_node_names(&simulated[1], &key), "{key}");
    }
    assert_contains_all(MaglevHash::new(&cluster, 0).unwrap_err(), &["smaller than the cluster"]);
}

#[test]
fn anchor_matches_the_simulator() {
    let full_cluster = build_cluster(10);
    let mut anchor = AnchorHash::new(64, 10).unwrap();
    anchor.remove(4).unwrap();
    let mut remaining_nodes = full_cluster.to_vec();
    remaining_nodes.remove(4);
    let scheme = parse_scheme("anchor:capacity=64").scheme;
    let simulated = scheme
        .place_after(&scheme.place(&full_cluster).unwrap(), &Cluster::new(remaining_nodes).unwrap())
        .unwrap();
    for key in (0..1000).map(|index| format!("key{index}")) {
        let bucket = anchor.get(Xxh3.hash(key.as_bytes()));
        assert_eq!(
            *full_cluster[bucket as usize].name,
            locate_node_names(&simulated, &key),
            "{key}"
        );
    }

    assert_contains_all(anchor.remove(4).unwrap_err(), &["not in the working set"]);
    assert_contains_all(anchor.remove(10).unwrap_err(), &["not in the working set"]);
    assert_contains_all(
        AnchorHash::new(1, 1).unwrap().remove(0).unwrap_err(),
        &["last working bucket"],
    );
    assert_contains_all(AnchorHash::new(1, 1).unwrap().add().unwrap_err(), &["capacity"]);
    assert!(AnchorHash::new(2, 3).is_err() && AnchorHash::new(2, 0).is_err());
}

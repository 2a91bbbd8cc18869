//! The public `HashRing` type.

use ringlab::{Cluster, HashRing, Node};

use crate::support::{assert_contains_all, build_placement, locate_node_names};

#[test]
fn lookups_match_a_manually_computed_example() {
    // The label `20#1` hashes to 201, and the key `150` to 150.
    let parse_digits =
        |text: &[u8]| String::from_utf8_lossy(text).replace('#', "").parse().unwrap();
    let mut ring = HashRing::with_hasher(2, parse_digits);
    ring.extend([10, 20, 30]).unwrap();
    let keys = ["0", "101", "102", "250", "302"];
    assert_eq!(ring.get_batch(&keys), [&10, &10, &20, &30, &10]);
    ring.add(25).unwrap();
    assert_eq!(ring.get_batch(&keys), [&10, &10, &20, &25, &10]);
    assert_eq!(ring.remove(10), Some(10));
    assert_eq!(ring.get_batch(&keys), [&20, &20, &20, &25, &20]);
}

#[test]
fn lookups_match_the_simulated_ring() {
    let mut ring = HashRing::new(160);
    ring.extend((0..30).map(|node| format!("n{node}"))).unwrap();
    ring.remove("n7").unwrap();
    ring.add("n3".into()).unwrap();
    ring.add("late".into()).unwrap();
    let placement = build_placement("ring", &Cluster::of_names(ring.nodes().to_vec()).unwrap());
    let keys: Vec<_> = (0..3000).map(|index| format!("key{index}")).collect();
    for (key, batch_node) in keys.iter().zip(ring.get_batch(&keys)) {
        assert_eq!(
            [ring.get(key).unwrap(), batch_node],
            [&locate_node_names(&placement, key); 2],
            "{key}"
        );
    }
}

#[test]
fn empty_ring_returns_none_and_rejected_node_leaves_it_unchanged() {
    let mut ring = HashRing::new(1);
    assert_eq!(ring.get("key"), None);
    ring.add("only").unwrap();
    assert!(ring.extend_weighted([("huge", 1e9)]).is_err());
    assert_eq!((ring.get("key"), ring.nodes().len()), (Some(&"only"), 1));
    assert_eq!((ring.remove("other"), ring.remove("only")), (None, Some("only")));
    assert!(ring.get_batch(&["key"]).is_empty());
}

#[test]
fn replicas_match_the_simulated_ring() {
    // With 1 vnode per node, many replica searches wrap around the ring.
    for (vnodes, node_count) in [(1, 2), (1, 9), (3, 5), (160, 4), (160, 70)] {
        let nodes = (0..node_count).map(|node| (format!("n{node}"), f64::from(1 + node % 3 * 4)));
        let mut ring = HashRing::new(vnodes);
        ring.extend_weighted(nodes.clone()).unwrap();
        let cluster = Cluster::new(nodes.map(|(name, weight)| Node::new(name).weighing(weight)));
        let cluster = cluster.unwrap();
        for replica_count in [1, 3, 100] {
            let case = format!("{node_count} nodes, vnodes={vnodes}, replicas={replica_count}");
            let placement = build_placement(
                &format!("ring:vnodes={vnodes},replicas={replica_count}"),
                &cluster,
            );
            for key in (0..2000).map(|index| format!("key{index}")) {
                let replicas = ring.replicas(&key, replica_count);
                assert_eq!(replicas.len(), replica_count.min(node_count as usize), "{case}, {key}");
                let replicas: Vec<_> = replicas.cloned().collect();
                assert_eq!(
                    replicas.join(" "),
                    locate_node_names(&placement, &key),
                    "{case}, {key}"
                );
                assert_eq!(ring.get(&key), replicas.first(), "{case}, {key}");
            }
        }
    }
}

#[test]
fn duplicate_node_is_reported_and_only_set_weight_changes_it() {
    let mut ring = HashRing::new(50);
    assert!(ring.is_empty());
    assert_eq!(ring.extend(["a", "b", "a"]).unwrap(), 2);
    assert!(ring.add("c").unwrap());
    assert!(!ring.add("c").unwrap());
    assert_eq!(ring.extend_weighted([("a", 1.0)]).unwrap(), 0);
    assert_contains_all(
        ring.extend_weighted([("d", 1.0), ("a", 2.0)]).unwrap_err(),
        &["set_weight"],
    );
    assert_contains_all(ring.set_weight("d", 2.0).unwrap_err(), &["unknown node `d`"]);
    for weight in [-1.0, f64::NAN, f64::INFINITY, 1e9] {
        assert!(ring.set_weight("a", weight).is_err(), "weight {weight}");
    }
    assert_eq!(ring.len(), 3);
    assert_eq!(ring.weight("a"), Some(1.0));
    assert!(ring.contains("a") && !ring.contains("d"));

    ring.set_weight("a", 2.5).unwrap();
    ring.set_weight("b", 0.0).unwrap();
    let cluster = Cluster::new([Node::new("a").weighing(2.5), Node::new("c")]).unwrap();
    let placement = build_placement("ring:vnodes=50,replicas=3", &cluster);
    for key in (0..500).map(|index| format!("key{index}")) {
        let replicas: Vec<_> = ring.replicas(&key, 3).copied().collect();
        assert_eq!(replicas.join(" "), locate_node_names(&placement, &key), "{key}");
    }
    ring.remove("a");
    ring.remove("c");
    assert!(ring.contains("b"));
    assert_eq!(ring.get("key"), None);
    assert_eq!(ring.replicas("key", 3).next(), None);
}

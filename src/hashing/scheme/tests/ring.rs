//! Compares the ring, its replicas and bounded loads with naive reference implementations.

use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::{Lookup, Shape, for_each_difference};
use crate::lab::engine::Job;
use crate::lab::keys::Keys;
use crate::test_support::{build_placement, create_rng, format_holders};
use crate::util::byte_strings::TextBlock;
use crate::{Cluster, Hash, Node, Placement};

/// Returns the node of every point, in ring order starting from the position of `key`.
fn traverse_ring<'a>(
    cluster: &'a Cluster,
    vnodes: f64,
    bits: u32,
    clockwise: bool,
    key: &str,
) -> Vec<&'a Node> {
    let hash_position = |text: &str| u128::from(Hash::default().of(text.as_bytes())) % (1 << bits);
    let mut points = Vec::new();
    for node in cluster.iter().filter(|node| node.is_live()) {
        for index in 0..((vnodes * node.weight).round() as u32).max(1) {
            let (from, to) = (hash_position(key), hash_position(&format!("{}#{index}", node.name)));
            let (from, to) = if clockwise { (from, to) } else { (to, from) };
            points.push(((to + (1 << bits) - from) % (1 << bits), node));
        }
    }
    points.sort_by_key(|&(distance, node)| (distance, &node.name));
    points.into_iter().map(|(_, node)| node).collect()
}

/// Selects `replica_count` nodes from `ring_order` with Cassandra's rule, and joins their names.
fn select_replicas(ring_order: &[&Node], replica_count: usize) -> String {
    let zones: std::collections::HashSet<_> = ring_order.iter().map(|node| &node.zone).collect();
    let (mut replicas, mut allowed_zone_repeats) =
        (Vec::<&Node>::new(), replica_count.saturating_sub(zones.len()));
    for &node in ring_order {
        let is_new_zone = replicas.iter().all(|replica| replica.zone != node.zone);
        if replicas.len() < replica_count
            && !replicas.contains(&node)
            && (is_new_zone || allowed_zone_repeats > 0)
        {
            allowed_zone_repeats -= usize::from(!is_new_zone);
            replicas.push(node);
        }
    }
    replicas.iter().map(|node| &*node.name).collect::<Vec<_>>().join(" ")
}

fn generate_cluster(seed: u64) -> Cluster {
    let mut rng = create_rng(seed);
    let (node_count, zone_count) = (rng.random_range(1..12), rng.random_range(1..5));
    let create_node = |index| Node {
        zone: Some(format!("z{}", rng.random_range(0..zone_count)).into()),
        down: index > 0 && rng.random_bool(0.1),
        ..Node::new(format!("n{}", 97 * index % 101))
            .weighing(*[1.0, 1.0, 2.5, 0.01].choose(&mut rng).unwrap())
    };
    Cluster::new((0..node_count).map(create_node)).unwrap()
}

#[test]
fn ring_matches_naive_implementation() {
    for seed in 0..250 {
        let (cluster, mut rng) = (generate_cluster(seed), create_rng(seed));
        let (vnodes, bits) = (
            *[1.0, 4.5, 20.0].choose(&mut rng).unwrap(),
            *[2, 5, 32, 64].choose(&mut rng).unwrap(),
        );
        let (direction, replica_count) =
            (*["cw", "ccw"].choose(&mut rng).unwrap(), rng.random_range(1..6));
        let spec = format!(
            "ring:vnodes={vnodes},bits={bits},direction={direction},replicas={replica_count}"
        );
        let placement = build_placement(&spec, &cluster);
        for key in (0..40).map(|index| format!("key{index}")) {
            assert_eq!(
                format_holders(&placement, &key),
                select_replicas(
                    &traverse_ring(&cluster, vnodes, bits, direction == "cw", &key),
                    replica_count
                ),
                "seed {seed}: {spec}"
            );
        }
    }
}

/// The cluster is large enough for the paths that skip the points of unchanged nodes.
#[test]
fn incremental_update_and_difference_match_a_new_ring() {
    let build_cluster =
        |names: &[u32]| Cluster::of_names(names.iter().map(|name| format!("n{name}"))).unwrap();
    let scheme = crate::catalog::NamedScheme::from_spec("ring:vnodes=4,bits=11".parse().unwrap())
        .unwrap()
        .scheme;
    let old_names: Vec<u32> = (0..200).collect();
    let before = scheme.place(&build_cluster(&old_names)).unwrap();
    let edits: [(_, &[u32]); 5] =
        [(7..8, &[900]), (7..10, &[9, 900, 7]), (198..199, &[]), (3..4, &[]), (200..200, &[900])];
    for (range, replacement) in edits {
        let mut names = old_names.clone();
        names.splice(range.clone(), replacement.iter().copied());
        let after = scheme.place_after(&before, &build_cluster(&names)).unwrap();
        let expected = scheme.place(&build_cluster(&names)).unwrap();
        let [old, new, expected] =
            [&before, &after, &expected].map(|placement| match placement.shape() {
                Shape::Arcs(arcs) => arcs,
                _ => panic!("a ring has arcs"),
            });
        assert_eq!(
            (new.ends(), new.all_holders()),
            (expected.ends(), expected.all_holders()),
            "{range:?}"
        );

        let is_same = |old: u32, new: u32| old_names.get(old as usize) == names.get(new as usize);
        let mut moved_positions = Vec::new();
        for_each_difference([old, new], is_same, |range, _| {
            moved_positions.extend(range.take_while(|&position| position < 1 << 11));
        });
        let is_moved = |&position: &u64| !is_same(old.primary(position), new.primary(position));
        assert_eq!(moved_positions, Vec::from_iter((0..1 << 11).filter(is_moved)), "{range:?}");
    }
}

#[test]
fn labels_spanning_multiple_blocks_are_all_hashed() {
    let cluster =
        Cluster::new([Node::new("a"), Node::new("b").weighing(1.7), Node::new("long")]).unwrap();
    let placement = build_placement("ring:vnodes=2100", &cluster);
    for key in (0..60).map(|index| format!("key{index}")) {
        assert_eq!(
            format_holders(&placement, &key),
            *traverse_ring(&cluster, 2100.0, 32, true, &key)[0].name
        );
    }
}

#[test]
fn rendezvous_replicas_follow_failover_order() {
    for seed in 0..60 {
        let (cluster, replica_count) = (generate_cluster(seed), 2 + seed as usize % 4);
        let placement = build_placement(&format!("rendezvous:replicas={replica_count}"), &cluster);
        for key in (0..20).map(|index| format!("key{index}")) {
            let (mut remaining_nodes, mut failover_order): (Vec<_>, _) =
                (cluster.live().map(|(_, node)| node).collect(), Vec::new());
            while !remaining_nodes.is_empty() {
                let primary_name = format_holders(
                    &build_placement(
                        "rendezvous",
                        &Cluster::new(remaining_nodes.iter().copied().cloned()).unwrap(),
                    ),
                    &key,
                );
                failover_order.push(remaining_nodes.remove(
                    remaining_nodes.iter().position(|node| *node.name == primary_name).unwrap(),
                ));
            }
            assert_eq!(
                format_holders(&placement, &key),
                select_replicas(&failover_order, replica_count),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn token_allocation_over_cost_limit_is_rejected() {
    let named_scheme: crate::NamedScheme = "cassandra:tokens=1000000".parse().unwrap();
    let cluster = Cluster::of_names(["a", "b", "c", "d"]).unwrap();
    assert!(
        named_scheme.scheme.place(&cluster).unwrap_err().to_string().contains("takes too long")
    );
}

#[test]
fn bounded_loads_select_first_node_below_capacity() {
    let keys: Vec<_> = (0..300).map(|index| format!("key{index}")).collect();
    for (seed, (direction, bits)) in
        (0..40).zip([("cw", 32), ("ccw", 32), ("cw", 3), ("ccw", 3)].into_iter().cycle())
    {
        let cluster = generate_cluster(seed);
        let placement = build_placement(
            &format!("bounded:factor=1.125,vnodes=3,bits={bits},direction={direction}"),
            &cluster,
        );
        let mut remaining_capacity: Vec<_> = cluster
            .weight_shares()
            .iter()
            .map(|share| (1.125 * 300.0 * share - 1e-9).ceil())
            .collect();
        let mut assigner = placement.assigner(300);
        for (key, &holder) in
            keys.iter().zip(assigner.assign_keys(TextBlock::from_iter(&keys).texts()).unwrap())
        {
            let node_indices = traverse_ring(&cluster, 3.0, bits, direction == "cw", key)
                .into_iter()
                .map(|node| {
                    cluster.iter().position(|candidate_node| candidate_node == node).unwrap()
                });
            let expected =
                node_indices.into_iter().find(|&index| remaining_capacity[index] > 0.0).unwrap();
            remaining_capacity[expected] -= 1.0;
            assert_eq!(holder as usize, expected, "seed {seed}");
        }
    }
}

#[test]
fn ring_with_explicit_points_has_shares_equal_to_arc_lengths() {
    let down_node = Node { down: true, ..Node::new("down") };
    let nodes = [Node::new("b"), down_node, Node::new("none"), Node::new("a"), Node::new("c")];
    // On a 256-position ring, 300 wraps to 44. `a` wins the tie at 100 by name order.
    let get_points = |node: &Node| match &*node.name {
        "a" => vec![100, 300],
        "b" => vec![100, 200],
        "c" | "down" => vec![9],
        _ => Vec::new(),
    };
    let key_map = KeyMap::new(Hash::default()).low_bits(8);
    let ring = Placement::ring(&Cluster::new(nodes).unwrap(), key_map, get_points).unwrap();
    assert_eq!(Job::new(ring).count(&Keys::Exact).unwrap().loads, [100, 0, 0, 91, 65, 0]);
}

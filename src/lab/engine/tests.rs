//! Checks that every counting strategy matches per-key lookups.

mod batching;

use std::collections::BTreeMap;

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_xoshiro::SplitMix64;

use super::load_counts::Movement;
use super::{Job, LoadCounts, MoveCandidateFilter, NodeFlow, RankedKeys};
use crate::hashing::cluster::NodeMatching;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::Shape;
use crate::lab::keys::Keys;
use crate::test_support::{
    build_cluster, build_placement, create_rng, generate_keys, iter_name_based_entries,
    parse_scheme,
};
use crate::{Cluster, Hash, Node, Placement, catalog};

/// Reference implementation: looks up `keys` in `before` and `after`, and compares nodes by name.
fn count_by_lookup(before: &Placement, after: &Placement, keys: &Keys) -> LoadCounts {
    let old_nodes = before.cluster();
    let new_nodes = after.cluster();
    let get_name =
        |nodes: &Cluster, holder: u32| nodes.get(holder as usize).map(|node| node.name.clone());
    let contains_node = |nodes: &Cluster, node: &Node| {
        let matching_node = nodes.iter().find(|candidate_node| candidate_node.name == node.name);
        matching_node.is_some_and(|candidate_node| {
            candidate_node.weight == node.weight && candidate_node.down == node.down
        })
    };
    let is_unchanged = |node: Option<&Node>| {
        node.is_some_and(|node| contains_node(old_nodes, node) && contains_node(new_nodes, node))
    };

    // Total key weight for each pair of old and new holder sets.
    let mut pair_weights: BTreeMap<(Vec<u32>, Vec<u32>), u128> = BTreeMap::new();
    let mut reader = keys.create_reader();
    let mut old_assigner = before.assigner(keys.key_count().unwrap());
    let mut new_assigner = after.assigner(keys.key_count().unwrap());
    for block_index in 0..keys.block_count() {
        let mut weights = vec![0; reader.get_block_len(block_index)];
        reader.read_weights(block_index, &mut weights);
        let texts = reader.read_texts(block_index);
        let old_sets = old_assigner.assign_keys(texts).unwrap().chunks(before.copies());
        let new_sets = new_assigner.assign_keys(texts).unwrap().chunks(after.copies());
        for ((old_holders, new_holders), weight) in old_sets.zip(new_sets).zip(weights) {
            *pair_weights.entry((old_holders.to_vec(), new_holders.to_vec())).or_default() +=
                u128::from(weight);
        }
    }

    let mut loads = vec![0; old_nodes.len() + 1];
    let mut movement = Movement::default();
    for ((old_holders, new_holders), amount) in pair_weights {
        old_holders
            .iter()
            .for_each(|&holder| loads[old_nodes.len().min(holder as usize)] += amount);
        for &to in &new_holders {
            if old_holders.iter().any(|&from| get_name(old_nodes, from) == get_name(new_nodes, to))
            {
                continue;
            }
            movement.moved += amount;
            if old_holders.len() == 1 && new_holders.len() == 1 && amount > 0 {
                let from = old_holders[0].min(old_nodes.len() as u32);
                let to = to.min(new_nodes.len() as u32);
                movement.flows.push(NodeFlow { from, to, amount });
                let endpoints = [old_nodes.get(from as usize), new_nodes.get(to as usize)];
                movement.moved_between_unchanged +=
                    if endpoints.into_iter().all(is_unchanged) { amount } else { 0 };
            }
        }
    }
    LoadCounts { loads, movements: vec![movement] }
}

fn count_change(
    before: &Placement,
    after: &Placement,
    keys: &Keys,
    record_flows: bool,
) -> LoadCounts {
    let mut job = Job::new(before.clone());
    job.add_comparison(
        after,
        &NodeMatching::match_by_name(before.cluster(), after.cluster()),
        record_flows,
    );
    job.count(keys).unwrap()
}

/// Asserts that the engine's counts on `keys`, with and without `record_flows`, equal
/// `count_by_lookup` on `reference_keys`.
#[track_caller]
fn assert_matches_reference(
    before: &Placement,
    after: &Placement,
    keys: &Keys,
    reference_keys: &Keys,
    case: &str,
) {
    let mut expected = count_by_lookup(before, after, reference_keys);
    assert_eq!(count_change(before, after, keys, true), expected, "{case}");
    expected.movements[0].flows.clear();
    assert_eq!(count_change(before, after, keys, false), expected, "{case}");
}

/// Returns two clusters that differ by random node removals, failures, insertions and reweights.
fn generate_cluster_pair(
    rng: &mut SplitMix64,
    is_weighted: bool,
    min_node_count: usize,
) -> [Cluster; 2] {
    let create_node = |rng: &mut SplitMix64, name: String| Node {
        zone: Some(format!("z{}", rng.random_range(0..3)).into()),
        ..Node::new(name).weighing(if is_weighted { rng.random_range(1..4).into() } else { 1.0 })
    };
    let before: Vec<_> = (0..min_node_count + *[0, 1, 2, 7, 40].choose(rng).unwrap())
        .map(|index| create_node(rng, format!("n{index}")))
        .collect();
    let mut after = before.clone();
    for step in 0..rng.random_range(1..4) {
        let node_index = rng.random_range(0..after.len());
        let live_count = after.iter().filter(|node| !node.down).count();
        let can_shrink = live_count > min_node_count.max(after.len() / 2 + 1);
        match rng.random_range(0..4) {
            0 if can_shrink => drop(after.remove(node_index)),
            1 if can_shrink && min_node_count == 1 => after[node_index].down = true,
            2 if is_weighted => after[node_index].weight += 1.0,
            _ => after.insert(node_index + 1, create_node(rng, format!("new{step}"))),
        }
    }
    [before, after].map(|nodes| Cluster::new(nodes).unwrap())
}

fn generate_placement_pair(spec: &str, rng: &mut SplitMix64) -> [Placement; 2] {
    // Cassandra's allocator rejects some of these random racks and weights.
    let named_scheme =
        parse_scheme(if spec == "cassandra" { "cassandra:allocate=random" } else { spec });
    let is_weighted =
        catalog::entry(&named_scheme.spec.name).unwrap().capabilities.supports_weights;
    let [before, after] =
        generate_cluster_pair(rng, is_weighted, if spec == "redis" { 3 } else { 1 });
    let before = named_scheme.scheme.place(&before).unwrap();
    let after = named_scheme.scheme.place_after(&before, &after).unwrap();
    [before, after]
}

/// Returns a copy of `placement` that hashes keys with `hash`.
fn replace_hash(placement: &Placement, hash: &Hash) -> Placement {
    Placement::new(
        placement.cluster(),
        KeyMap::new(hash.clone()).low_bits(placement.key_map().bits()),
        placement.shape().clone(),
    )
}

fn generate_random_keys(rng: &mut SplitMix64) -> Keys {
    generate_keys(
        "user:{i}",
        *[1, 7, 999, 1001, 20_000, 110_000].choose(rng).unwrap(),
        ["uniform", "zipf:1"].choose(rng).unwrap(),
    )
}

#[test]
fn ring_counts_match_reference() {
    let mut rng = create_rng(1);
    for case in 0..300 {
        // A small `bits` value produces duplicate points, and points at both ends of the ring.
        let spec = format!(
            "ring:vnodes={},bits={},hash={},direction={},replicas={}",
            [1, 2, 30].choose(&mut rng).unwrap(),
            [1, 3, 8, 17, 32, 64].choose(&mut rng).unwrap(),
            ["xxh3", "java", "crc16", "fnv1a_64"].choose(&mut rng).unwrap(),
            ["cw", "ccw"].choose(&mut rng).unwrap(),
            [1, 1, 3].choose(&mut rng).unwrap(),
        );
        let ([before, after], keys) =
            (generate_placement_pair(&spec, &mut rng), generate_random_keys(&mut rng));
        assert_matches_reference(&before, &after, &keys, &keys, &format!("case {case}: {spec}"));
    }
}

#[test]
fn score_based_counts_match_reference() {
    let mut rng = create_rng(6);
    let schemes = [
        "multiprobe",
        "multiprobe:probes=2",
        "rendezvous",
        "rendezvous:replicas=2",
        "rendezvous:replicas=5",
        "go-redis",
    ];
    let keys = generate_keys("{i}", 3500, "zipf:1");
    for spec in schemes.repeat(40) {
        let [before, after] = generate_placement_pair(spec, &mut rng);
        assert_matches_reference(&before, &after, &keys, &keys, spec);
    }
    // If `old_spec != new_spec`, any key may be remapped, even between unchanged nodes.
    for [old_spec, new_spec] in
        [[0, 1], [1, 2], [2, 3]].map(|pair| pair.map(|index| schemes[index]))
    {
        assert_matches_reference(
            &build_placement(old_spec, &build_cluster(30)),
            &build_placement(new_spec, &build_cluster(31)),
            &keys,
            &keys,
            new_spec,
        );
    }
}

#[test]
fn bounded_load_counts_match_reference_with_and_without_overflow() {
    let keys = generate_keys("{i}", 4000, "uniform");
    for [old_factor, new_factor] in [[1.0, 1.0], [1.0, 2.0], [2.0, 1.0], [2.0, 2.0], [1.15, 1.15]] {
        for node_count in [3, 8, 20] {
            let before = build_placement(
                &format!("bounded:factor={old_factor},direction=ccw"),
                &build_cluster(node_count),
            );
            let after = build_placement(
                &format!("bounded:factor={new_factor}"),
                &build_cluster(node_count + 1),
            );
            assert_matches_reference(
                &before,
                &after,
                &keys,
                &keys,
                &format!("{old_factor} to {new_factor} on {node_count}"),
            );
        }
    }
}

#[test]
fn keys_that_become_unassigned_count_as_remapped() {
    let down_node = Node { down: true, ..Node::new("a:80").weighing(9.0) };
    let nodes = [down_node, Node::new("b:80"), Node::new("c:80")];
    let [before, after] = [3, 2].map(|node_count| {
        build_placement("nginx", &Cluster::new(nodes[..node_count].to_vec()).unwrap())
    });
    let keys = generate_keys("{hex}", 20_000, "uniform");
    assert_matches_reference(&before, &after, &keys, &keys, "nginx");
}

#[test]
fn all_catalog_entries_match_reference() {
    let mut rng = create_rng(2);
    for entry in iter_name_based_entries() {
        for case in 0..10 {
            let [before, after] = generate_placement_pair(entry.name, &mut rng);
            let keys = if before.depends_on_order() {
                generate_keys("{i}", 5000, "uniform")
            } else {
                generate_random_keys(&mut rng)
            };
            assert_matches_reference(
                &before,
                &after,
                &keys,
                &keys,
                &format!("{} case {case}", entry.name),
            );
        }
    }
}

#[test]
fn counts_across_hashes_and_shapes_match_reference() {
    let pairs = [
        ("ketama", "twemproxy"),
        ("ring", "modulo"),
        ("modulo", "ring:bits=64"),
        ("jump", "jumpback"),
        ("maglev:size=251", "modulo"),
        ("ring", "ring:replicas=2"),
    ];
    for (old_spec, new_spec) in pairs {
        let keys = generate_keys("{uuid}", 30_000, "lognormal:1");
        assert_matches_reference(
            &build_placement(old_spec, &build_cluster(5)),
            &build_placement(new_spec, &build_cluster(6)),
            &keys,
            &keys,
            &format!("{old_spec} to {new_spec}"),
        );
    }
}

#[test]
fn tables_above_histogram_limit_match_reference() {
    let keys = generate_keys("{i}", 50_000, "uniform");
    assert_matches_reference(
        &build_placement("modulo", &build_cluster(2000)),
        &build_placement("modulo", &build_cluster(1999)),
        &keys,
        &keys,
        "modulo",
    );
}

#[test]
fn degenerate_hashes_match_reference() {
    let decode_key = |key: &[u8]| u64::from_le_bytes(key.try_into().unwrap());
    let [before, after] = generate_placement_pair("ring:bits=64,vnodes=50", &mut create_rng(3));
    let Shape::Arcs(arcs) = before.shape() else { panic!("expected `Shape::Arcs` for a ring") };
    let point = arcs.ends()[7];
    let hashes = [
        Hash::new("zero", 64, |_| 0),
        Hash::new("max", 64, |_| u64::MAX),
        Hash::new("around a point", 64, move |key| point - 500 + decode_key(key) % 1000),
        Hash::new("clustered with an outlier", 64, move |key| {
            if decode_key(key) == 0 { point + (1 << 50) } else { point - 1000 + decode_key(key) }
        }),
    ];
    // 2,300,000 keys exceed both `MIN_CHUNK_WORDS` and `MAX_PARTITION_WORDS`.
    for (hash, popularity) in hashes.iter().zip(["uniform", "zipf:1", "zipf:1", "uniform"]) {
        let keys = generate_keys("{le64}", 2_300_000, popularity);
        assert_matches_reference(
            &replace_hash(&before, hash),
            &replace_hash(&after, hash),
            &keys,
            &keys,
            hash.name(),
        );
    }
}

#[test]
fn exact_shares_equal_looking_up_every_position() {
    let identity_hash =
        Hash::new("identity", 14, |key| u64::from_le_bytes(key.try_into().unwrap()));
    let (every_position, mut rng) = (generate_keys("{le64}", 1 << 14, "uniform"), create_rng(4));
    let schemes = [
        "ring:bits=14",
        "ring:bits=14,direction=ccw,replicas=2",
        "ring:bits=16",
        "modulo",
        "maglev:size=251",
        "rendezvous:shards=100,replicas=2",
        "twemproxy:distribution=modula",
        "redis",
    ];
    for spec in schemes.repeat(20) {
        let [before, after] = generate_placement_pair(spec, &mut rng)
            .map(|placement| replace_hash(&placement, &identity_hash));
        assert_matches_reference(&before, &after, &Keys::Exact, &every_position, spec);
    }
}

#[test]
fn patched_ring_equals_rebuilt_ring() {
    let mut rng = create_rng(5);
    let schemes = [
        "ring:bits=6",
        "ring:bits=6,direction=ccw",
        "ring:replicas=2",
        "ketama:eject=true",
        "libmemcached-consistent",
        "twemproxy",
        "nginx",
        "haproxy",
        "envoy-ring",
        "groupcache",
    ];
    for spec in schemes.repeat(15) {
        let [_, patched_ring] = generate_placement_pair(spec, &mut rng);
        assert_eq!(
            count_change(
                &build_placement(spec, patched_ring.cluster()),
                &patched_ring,
                &Keys::Exact,
                false
            )
            .movements[0]
                .moved,
            0,
            "{spec}"
        );
    }
}

/// Builds a job that compares `before` with each of `new_placements`.
fn build_job(before: &Placement, new_placements: &[Placement]) -> Job {
    let mut job = Job::new(before.clone());
    for after in new_placements {
        job.add_comparison(
            after,
            &NodeMatching::match_by_name(before.cluster(), after.cluster()),
            true,
        );
    }
    job
}

#[test]
fn strategy_is_selected_per_comparison() {
    let keys = generate_keys("{i}", 30_000, "uniform");
    let specs = ["ring", "bounded:factor=1.01", "modulo", "jump", "rendezvous"];
    let new_placements: Vec<_> = [8, 7, 5]
        .into_iter()
        .flat_map(|node_count| specs.map(|spec| build_placement(spec, &build_cluster(node_count))))
        .collect();
    for spec in specs {
        let before = build_placement(spec, &build_cluster(7));
        let counts = build_job(&before, &new_placements).count(&keys).unwrap();
        for (after, movement) in new_placements.iter().zip(&counts.movements) {
            let expected = count_by_lookup(&before, after, &keys);
            assert_eq!(counts.loads, expected.loads, "{spec}");
            assert_eq!(*movement, expected.movements[0], "{spec}");
        }
    }
}

fn run_with_threads<T: Send>(thread_count: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap().install(work)
}

#[test]
fn updated_holders_equal_a_fresh_lookup() {
    let mut rng = create_rng(8);
    let positions: Vec<u64> = (0..1000).map(|_| rng.random()).collect();
    for spec in ["rendezvous", "rendezvous:replicas=3", "multiprobe", "go-redis"].repeat(20) {
        let [before, after] = generate_placement_pair(spec, &mut rng);
        // A change to the replica count or to the replicas per zone has no filter.
        let Some(move_filter) = MoveCandidateFilter::match_by_name(&before, &after) else {
            assert_eq!(spec, "rendezvous:replicas=3");
            continue;
        };
        let mut holders = before.assigner(0).assign(&positions).to_vec();
        move_filter.update_holders(&positions, &mut holders, &mut after.assigner(0));
        assert_eq!(holders, after.assigner(0).assign(&positions), "{spec}");
    }
}

#[test]
fn retained_rank_indices_match_reference() {
    let mut rng = create_rng(7);
    let specs = ["ring:bits=64", "ring:replicas=2,direction=ccw", "ring:hash=crc16", "ring:bits=5"];
    for (spec, popularity) in specs.into_iter().zip(["uniform", "zipf:1", "uniform", "zipf:1"]) {
        let keys = generate_keys("{i}", 60_000, popularity);
        let jobs = [spec, spec, "modulo", "ring:bits=20"].map(|spec| {
            let [before, after] = generate_placement_pair(spec, &mut rng);
            (build_job(&before, std::slice::from_ref(&after)), after)
        });
        let ranked_keys = RankedKeys::new(&keys, jobs[0].0.placement()).unwrap().unwrap();
        for (job_index, (job, after)) in jobs.iter().enumerate() {
            // The last two jobs have another shape or key map.
            let expected = (job_index < 2).then(|| count_by_lookup(job.placement(), after, &keys));
            assert_eq!(ranked_keys.try_count(job, &keys), expected, "{spec}, job {job_index}");
        }
    }
}

#[test]
fn cell_counts_are_exact_across_flushes() {
    // With 16 cells, one thread flushes every 3 blocks. Half of the keys saturate one cell.
    let skewed_hash = Hash::new("skewed", 4, |key| if key[0] < 128 { 5 } else { key[0].into() });
    let keys = generate_keys("{le64}", 20_000, "uniform");
    let [before, after] = [2, 3].map(|node_count| {
        let placement = build_placement("ring:bits=4,vnodes=1", &build_cluster(node_count));
        replace_hash(&placement, &skewed_hash)
    });
    for thread_count in [1, 3] {
        run_with_threads(thread_count, || {
            assert_matches_reference(&before, &after, &keys, &keys, "skewed hash");
        });
    }
}

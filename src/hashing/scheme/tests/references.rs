//! Compares schemes with reference crates and published test vectors.

use std::hash::{DefaultHasher, Hasher};

use consistent_choose_k::{ConsistentChooseKHasher, ConsistentHasher, ManySeqBuilder};
use rand::RngExt;
use rand_xoshiro_04::SplitMix64;
use rand_xoshiro_04::rand_core::{RngCore, SeedableRng};

use crate::hashing::cluster::NodeMatching;
use crate::hashing::placement::Shape;
use crate::hashing::scheme::choosek::rank_slots;
use crate::hashing::scheme::partitions::PartitionScheme;
use crate::hashing::single::{flip, jump, jump_back};
use crate::lab::engine::{Job, LoadCounts};
use crate::lab::keys::Keys;
use crate::test_support::{
    build_cluster, build_placement, create_rng, generate_keys, parse_scheme,
};
use crate::{Cluster, Hash, Node, Placement, Scheme};

fn run_reference_jump_back(hash: u64, bucket_count: u32) -> u32 {
    jump_back_hash::bucket(&mut SplitMix64::seed_from_u64(hash), bucket_count)
}

fn count_movement(before: &Placement, after: &Placement, keys: &Keys) -> LoadCounts {
    let mut job = Job::new(before.clone());
    job.add_comparison(
        after,
        &NodeMatching::match_by_name(before.cluster(), after.cluster()),
        true,
    );
    job.count(keys).unwrap()
}

fn build_zoned_cluster(node_count: usize, zone_count: usize) -> Cluster {
    let create_node = |index| Node {
        zone: Some(format!("z{}", index % zone_count).into()),
        ..Node::new(format!("n{index}"))
    };
    Cluster::new((0..node_count).map(create_node)).unwrap()
}

#[test]
fn jump_variants_match_reference_crates() {
    type BucketFn = fn(u64, u32) -> u32;
    let implementations: [(&str, BucketFn, BucketFn); 3] = [
        ("jump", jump, jumpconsistenthash::jump_hash_from_u64),
        ("jumpback", jump_back, run_reference_jump_back),
        ("flip", flip, |hash, bucket_count| {
            fliphash::fliphash_64(hash, ..=u64::from(bucket_count) - 1) as u32
        }),
    ];
    let mut rng = create_rng(8);
    let hashes: Vec<u64> = (0..20_000).map(|_| rng.random()).chain([0, 1, u64::MAX]).collect();
    for bucket_count in
        [1, 2, 3, 5, 8, 9, 100, 513, 1000, 1024, 1025, 70_000, (1 << 31) + 1, u32::MAX]
    {
        let cluster = (bucket_count < 100_000).then(|| build_cluster(bucket_count as usize));
        for (name, actual_fn, reference_fn) in implementations {
            // The reference crate's integer division and the paper's floating point diverge for
            // `bucket_count >= 100_000`, as tested here.
            if name == "jump" && cluster.is_none() {
                continue;
            }
            let expected: Vec<_> =
                hashes.iter().map(|&hash| reference_fn(hash, bucket_count)).collect();
            let single_results = hashes.iter().map(|&hash| actual_fn(hash, bucket_count));
            assert!(
                single_results.eq(expected.iter().copied()),
                "{name} with {bucket_count} buckets"
            );
            if let Some(cluster) = &cluster {
                assert!(
                    build_placement(name, cluster).assigner(0).assign(&hashes) == expected,
                    "{name}"
                );
            }
        }
    }
}

#[test]
fn choosek_ranking_matches_reference_crate_with_same_inner_hash() {
    let mut scratch = Vec::new();
    for key in 0..300 {
        let mut hasher = DefaultHasher::new();
        hasher.write_u64(key);
        let inner_hash = |hash_index: u32, slot_count: u32| {
            let hash = ConsistentHasher::new(hasher.seq_builder(hash_index as usize));
            hash.into_prev(slot_count as usize).unwrap() as u32
        };
        for slot_count in [1, 2, 5, 16, 33, 1000] {
            let expected = ConsistentChooseKHasher::new(hasher.clone(), slot_count as usize);
            let actual = rank_slots(slot_count, inner_hash, &mut scratch).map(|slot| slot as usize);
            assert!(actual.take(33).eq(expected.take(33)), "key {key} on {slot_count} slots");
        }
    }
}

/// Returns the choose-k set of `size` slots in `0..slot_count`, computed from its definition.
fn compute_chosen_set(hash: u64, size: u32, slot_count: u32) -> Vec<u32> {
    let mut seeds = SplitMix64::seed_from_u64(hash);
    let candidates = (0..size).map(|hash_index| {
        run_reference_jump_back(seeds.next_u64(), slot_count - hash_index) + hash_index
    });
    let Some(max_slot) = candidates.max() else { return Vec::new() };
    [vec![max_slot], compute_chosen_set(hash, size - 1, max_slot)].concat()
}

#[test]
fn choosek_selects_top_ranked_live_slots() {
    let full_cluster = build_cluster(12);
    let is_removed = |slot: u32| [0, 4, 5, 11].contains(&slot);
    let reduced_cluster = Cluster::new(
        full_cluster.live().filter(|(slot, _)| !is_removed(*slot)).map(|(_, node)| node.clone()),
    )
    .unwrap();
    let mut rng = create_rng(9);
    let hashes: Vec<u64> = (0..300).map(|_| rng.random()).collect();
    for replicas in [1, 3, 20] {
        let scheme = parse_scheme(&format!("choosek:replicas={replicas}")).scheme;
        let placement =
            scheme.place_after(&scheme.place(&full_cluster).unwrap(), &reduced_cluster).unwrap();
        let mut assigner = placement.assigner(0);
        for (&hash, replica_set) in
            hashes.iter().zip(assigner.assign(&hashes).chunks(placement.copies()))
        {
            let mut ranked_slots = Vec::new();
            for size in 1..=12 {
                ranked_slots.extend(
                    compute_chosen_set(hash, size, 12)
                        .into_iter()
                        .find(|slot| !ranked_slots.contains(slot)),
                );
            }
            let expected =
                ranked_slots.into_iter().filter(|&slot| !is_removed(slot)).take(replicas);
            let expected: Vec<_> = expected.map(|slot| &full_cluster[slot as usize]).collect();
            assert_eq!(
                replica_set.iter().map(|&node| &reduced_cluster[node as usize]).collect::<Vec<_>>(),
                expected
            );
        }
    }
}

#[test]
fn choosek_and_spread_place_one_replica_per_zone() {
    let cluster = build_zoned_cluster(10, 3);
    for spec in ["choosek:replicas=3", "spread"] {
        let placement = build_placement(spec, &cluster);
        for key in 0..500 {
            let mut zones: Vec<_> = placement
                .locate(key.to_string())
                .unwrap()
                .iter()
                .map(|node| node.zone.as_deref().unwrap())
                .collect();
            zones.sort();
            assert_eq!(zones, ["z0", "z1", "z2"], "{spec}");
        }
    }
    assert!(parse_scheme("spread:replicas=2").scheme.place(&cluster).unwrap_err().is_unsupported());
    assert!(
        parse_scheme("spread")
            .scheme
            .place(&build_zoned_cluster(9, 9))
            .unwrap_err()
            .is_unsupported()
    );
}

/// Returns the sorted tokens of `node`. An arc ends at `token - 1`.
fn collect_tokens(placement: &Placement, node: u32) -> Vec<u32> {
    let points = placement.points().unwrap();
    let owned_points = (0..points.len()).filter(|&point| points.nodes[point] == node);
    let mut tokens: Vec<_> =
        owned_points.map(|point| (points.positions[point] as u32).wrapping_add(1)).collect();
    tokens.sort();
    tokens
}

/// The expected checksums are of tokens produced by dskit's generator.
#[test]
fn spread_tokens_match_dskit() {
    let placement = build_placement("spread", &build_cluster(1001));
    assert_eq!(
        collect_tokens(&placement, 0),
        (0..512).map(|token| token << 23).collect::<Vec<_>>()
    );
    let checksums = [
        (1, 0xa19b216d),
        (2, 0xb30c0974),
        (3, 0x81f833fd),
        (10, 0x90d87532),
        (100, 0x55cd3ad9),
        (1000, 0x42d711aa),
    ];
    for (node, checksum) in checksums {
        let bytes: Vec<_> =
            collect_tokens(&placement, node).into_iter().flat_map(u32::to_be_bytes).collect();
        assert_eq!(crc32fast::hash(&bytes), checksum, "node {node}");
    }
    let loads = &Job::new(placement.clone()).count(&Keys::Exact).unwrap().loads[..1001];
    let relative_range =
        1.0 - *loads.iter().min().unwrap() as f64 / *loads.iter().max().unwrap() as f64;
    assert!((relative_range - 0.001952).abs() < 1e-6, "{relative_range}");

    // Node 11 has index 3 in zone 2.
    let offset_tokens: Vec<_> =
        collect_tokens(&placement, 3).iter().map(|token| token + 2).collect();
    assert_eq!(
        collect_tokens(&build_placement("spread", &build_zoned_cluster(12, 3)), 11),
        offset_tokens
    );
}

/// The expected `moved` count, 89,841, comes from the tutorial on Swift's ring.
#[test]
fn partitions_remapped_key_count_matches_swift() {
    let md5 = Hash::from_built_in_name("md5");
    let hash = Hash::new("swift", 32, move |key| (md5.of(key) as u32).swap_bytes().into());
    let scheme = PartitionScheme { hash, partition_count: Some(1000) };
    let before = scheme.place(&build_cluster(100)).unwrap();
    let after = scheme.place_after(&before, &build_cluster(101)).unwrap();
    let keys = generate_keys("{i}", 10_000_000, "uniform");
    assert_eq!(count_movement(&before, &after, &keys).movements[0].moved, 89_841);
}

#[test]
fn partitions_respect_quotas_and_minimize_movement() {
    for weights in [&[1.0][..], &[0.1], &[1.0, 2.0, 3.0, 50.0]] {
        let scheme = parse_scheme("partitions:count=1000").scheme;
        let mut rng = create_rng(10);
        let mut nodes = vec![Node::new("first").weighing(weights[0])];
        let mut before = scheme.place(&Cluster::new(nodes.clone()).unwrap()).unwrap();
        for step in 0..400 {
            if nodes.len() > 1 && rng.random_bool(0.45) {
                nodes.remove(rng.random_range(0..nodes.len()));
            } else {
                nodes.push(Node::new(format!("n{step}")).weighing(weights[step % weights.len()]));
            }
            let after = scheme.place_after(&before, &Cluster::new(nodes.clone()).unwrap()).unwrap();
            let Shape::Table(table) = after.shape() else { panic!("expected `Shape::Table`") };
            for (node, share) in (0..).zip(after.cluster().fair_shares()) {
                let owned_count = table.slots().iter().filter(|&&holder| holder == node).count();
                assert!((owned_count as f64 - 1000.0 * share).abs() < 1.0 - 1e-6, "step {step}");
            }
            let movement = count_movement(&before, &after, &Keys::Exact).movements.remove(0);
            for outflow in &movement.flows {
                let donor = &before.cluster()[outflow.from as usize];
                let is_also_recipient =
                    movement.flows.iter().any(|inflow| nodes[inflow.to as usize] == *donor);
                assert!(!is_also_recipient, "step {step}");
            }
            assert!(weights.len() > 1 || movement.moved_between_unchanged == 0, "step {step}");
            before = after;
        }
    }
}

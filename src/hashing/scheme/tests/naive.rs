//! Compares each optimized kernel with an independent naive implementation.

use std::collections::HashMap;

use rand::RngExt;
use rand::seq::IndexedRandom;
use xxhash_rust::xxh3::xxh3_64;

use crate::test_support::{build_cluster, build_placement, create_rng, parse_scheme};
use crate::util::byte_strings::TextBlock;
use crate::{Cluster, Node, Placement};

/// Returns output `index` of SplitMix64 seeded with `seed`.
fn splitmix(seed: u64, index: u64) -> u64 {
    let mut z = seed.wrapping_add(0x9e3779b97f4a7c15_u64.wrapping_mul(index.wrapping_add(1)));
    z = (z ^ (z >> 30)).wrapping_mul(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94d049bb133111eb);
    z ^ (z >> 31)
}

/// Returns the 32-bit draw for `hash` and `salt`, as Anchor and rendezvous compute it.
fn hash_with_salt(hash: u64, salt: u64) -> u32 {
    let salted_hash = splitmix(hash, 0) ^ salt;
    let mut value = (salted_hash as u32).wrapping_mul(0x21f0aaad);
    value ^= value >> 15;
    value.wrapping_add((salted_hash >> 32) as u32).wrapping_mul(0x735a2d97)
}

/// Asserts that batch and single-key lookups on `placement` match `expected`, which maps a key hash
/// to node names.
#[track_caller]
fn assert_matches_reference<'a>(placement: &Placement, expected: impl Fn(u64) -> Vec<&'a str>) {
    // 333 is not a multiple of any SIMD lane count.
    let keys: TextBlock = (0..333).map(|index| format!("key{index}")).collect();
    let mut assigner = placement.assigner(0);
    let holders = assigner.assign_keys(keys.texts()).unwrap();
    for (key, replica_set) in keys.texts().iter().zip(holders.chunks(placement.copies())) {
        let expected = expected(xxh3_64(key));
        let names = replica_set.iter().map(|&holder| &*placement.cluster()[holder as usize].name);
        assert_eq!(names.collect::<Vec<_>>(), expected);
        assert_eq!(&*placement.primary(key).unwrap().unwrap().name, expected[0]);
    }
}

#[test]
fn multiprobe_selects_nearest_successor_of_any_probe() {
    for (node_count, probe_count) in [(1, 21), (2, 1), (3, 2), (50, 21), (700, 5), (9000, 2)] {
        let cluster = build_cluster(node_count);
        let hash_node = |node: &Node| splitmix(xxh3_64(node.name.as_bytes()), u64::MAX - 1);
        let points: Vec<_> = cluster.iter().map(|node| (hash_node(node), &*node.name)).collect();
        assert_matches_reference(
            &build_placement(&format!("multiprobe:probes={probe_count}"), &cluster),
            |hash| {
                let mut nearest_point = (u64::MAX, "");
                for probe in 0..probe_count {
                    for &(point, name) in &points {
                        nearest_point =
                            nearest_point.min((point.wrapping_sub(splitmix(hash, probe)), name));
                    }
                }
                vec![nearest_point.1]
            },
        );
    }
}

#[test]
fn rendezvous_selects_lowest_scores() {
    let similar_weights: Vec<_> = (0..500).map(|step| 1.0 + f64::from(step) / 700.0).collect();
    let weightings: [&[f64]; 5] = [
        &[1.0],
        &[1.0, 3.0],
        &[0.1, 1.0, 1.5, 2.0, 40.0],
        &similar_weights,
        &[1e-6, 1e-3, 1.0, 1e6],
    ];
    let mut rng = create_rng(1);
    for (node_count, replica_count) in
        [(1, 1), (2, 3), (7, 1), (7, 2), (40, 3), (40, 9), (300, 1), (300, 3)]
    {
        for weights in weightings {
            let assign_weight =
                |node: &Node| node.clone().weighing(*weights.choose(&mut rng).unwrap());
            let cluster =
                Cluster::new(build_cluster(node_count).iter().map(assign_weight)).unwrap();
            assert_matches_reference(
                &build_placement(&format!("rendezvous:replicas={replica_count}"), &cluster),
                |hash| {
                    let compute_score = |node: &Node| {
                        let draw =
                            hash_with_salt(hash, splitmix(xxh3_64(node.name.as_bytes()), 1)) as i32;
                        let uniform = (f64::from(draw) + 2_f64.powi(31) + 0.5) / 2_f64.powi(32);
                        -uniform.ln() / node.weight
                    };
                    let mut scores: Vec<_> =
                        cluster.iter().map(|node| (compute_score(node), &*node.name)).collect();
                    scores.sort_by(|a, b| a.partial_cmp(b).unwrap());
                    scores.iter().take(replica_count).map(|(_, name)| *name).collect()
                },
            );
        }
    }
}

/// A bucket set that stores the full working set after each removal, as in algorithm 2 of the
/// AnchorHash paper. The Anchor and Memento kernels reconstruct these sets from compact state.
struct NaiveBucketSet {
    working_set: Vec<usize>,
    working_set_after: HashMap<usize, Vec<usize>>,
    /// A stack of removed buckets, each with the working set before its removal.
    undo_stack: Vec<(usize, Vec<usize>)>,
}

impl NaiveBucketSet {
    fn new(bucket_count: usize) -> Self {
        Self {
            working_set: (0..bucket_count).collect(),
            working_set_after: HashMap::new(),
            undo_stack: Vec::new(),
        }
    }

    fn remove(&mut self, bucket: usize) {
        self.undo_stack.push((bucket, self.working_set.clone()));
        self.working_set.swap_remove(
            self.working_set.iter().position(|&working_bucket| working_bucket == bucket).unwrap(),
        );
        self.working_set_after.insert(bucket, self.working_set.clone());
    }

    /// Restores the most recently removed bucket, or else creates one.
    fn add(&mut self) -> usize {
        let Some((bucket, working_set)) = self.undo_stack.pop() else {
            self.working_set.push(self.working_set.len());
            return self.working_set.len() - 1;
        };
        self.working_set_after.remove(&bucket);
        self.working_set = working_set;
        bucket
    }
}

/// Applies random additions and removals, and checks lookups against the reference `find_bucket`.
/// Each node is named after its bucket.
fn check_random_changes(
    spec: &str,
    mut bucket_set: NaiveBucketSet,
    truncates_last_bucket: bool,
    find_bucket: impl Fn(&NaiveBucketSet, u64) -> usize,
) {
    let names: Vec<_> = (0..200).map(|bucket| format!("bucket{bucket}")).collect();
    let build_cluster = |bucket_set: &NaiveBucketSet| {
        Cluster::of_names(bucket_set.working_set.iter().map(|&bucket| &*names[bucket])).unwrap()
    };
    let scheme = parse_scheme(spec).scheme;
    let mut rng = create_rng(2);
    let mut placement = scheme.place(&build_cluster(&bucket_set)).unwrap();
    for step in 0..240 {
        assert_matches_reference(&placement, |hash| vec![&names[find_bucket(&bucket_set, hash)]]);
        // Alternates growth and shrink phases every 40 steps, so that `undo_stack` fills and then
        // empties.
        let removal_probability = if step / 40 % 2 == 0 { 0.25 } else { 0.8 };
        if bucket_set.working_set.len() > 1 && rng.random_bool(removal_probability) {
            let bucket = *bucket_set.working_set.choose(&mut rng).unwrap();
            if truncates_last_bucket
                && bucket_set.undo_stack.is_empty()
                && bucket + 1 == bucket_set.working_set.len()
            {
                bucket_set.working_set.pop();
            } else {
                bucket_set.remove(bucket);
            }
        } else {
            bucket_set.add();
        }
        placement = scheme.place_after(&placement, &build_cluster(&bucket_set)).unwrap();
    }
}

#[test]
fn anchor_rehashes_over_working_set_at_removal() {
    const CAPACITY: usize = 150;
    let mut bucket_set = NaiveBucketSet::new(CAPACITY);
    (9..CAPACITY).rev().for_each(|unused_bucket| bucket_set.remove(unused_bucket));
    check_random_changes(
        &format!("anchor:capacity={CAPACITY}"),
        bucket_set,
        false,
        |bucket_set, hash| {
            let select_index = |salt: usize, size: usize| {
                let value = hash_with_salt(hash, (salt as u32).wrapping_mul(0x9e3779b9).into());
                (value as usize * size) >> 32
            };
            let mut bucket = select_index(CAPACITY, CAPACITY);
            while let Some(working_set) = bucket_set.working_set_after.get(&bucket) {
                bucket = working_set[select_index(bucket, working_set.len())];
            }
            bucket
        },
    );
}

#[test]
fn memento_applies_jump_hash_then_rehashes_over_working_set() {
    check_random_changes("memento", NaiveBucketSet::new(9), true, |bucket_set, hash| {
        let bucket_count = bucket_set.working_set.len() + bucket_set.undo_stack.len();
        let mut bucket = jumpconsistenthash::jump_hash_from_u64(hash, bucket_count as u32) as usize;
        while let Some(working_set) = bucket_set.working_set_after.get(&bucket) {
            let value = u128::from(splitmix(hash, bucket as u64));
            bucket = working_set[((value * working_set.len() as u128) >> 64) as usize];
        }
        bucket
    });
}

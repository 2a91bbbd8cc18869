//! Benchmarks every textbook scheme against other crates. Lookups include hashing with XXH3.

use std::cell::LazyCell;

use criterion::{BenchmarkId, Criterion};
use maglev::ConsistentHasher;
use rand_xoshiro_04::SplitMix64;
use rand_xoshiro_04::rand_core::SeedableRng;
use ringlab::catalog::TEXTBOOK;
use ringlab::scheme::Spec;
use ringlab::single::{AnchorHash, MaglevHash, RendezvousHash, flip, jump, jump_back};
use ringlab::texts::TextBlock;
use xxhash_rust::xxh3::xxh3_64;

use crate::hash_adapters::{OneShotXxh3, RawBytes};
use crate::lookups::{FEW_KEYS, LookupBenchmarks, MANY_KEYS, UNPREDICTABLE_KEYS, consume};
use crate::{
    SIZES, WallTimeGroup, build_cluster, build_placement, create_group, generate_addresses,
};

/// A node count just above a power of two, where JumpBack and Flip redraw most often.
const REDRAW_NODE_COUNT: usize = 1025;
/// The `maglev` crate stores a table permutation per node, which takes 800 MB at 1,000 nodes.
const MAGLEV_CRATE_MAX_NODES: usize = 100;

/// Scalar rendezvous baseline: returns the index of the seed with the highest score for `key`.
fn lookup_scalar_rendezvous(key: u64, seeds: &[u64]) -> usize {
    let (mut max_score, mut best_node) = (0, 0);
    for (node, seed) in seeds.iter().enumerate() {
        let mixed_key = (key ^ seed).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let score = (mixed_key ^ (mixed_key >> 31)).wrapping_mul(0x94d0_49bb_1331_11eb);
        if score > max_score {
            (max_score, best_node) = (score, node);
        }
    }
    best_node
}

pub fn bench_lookups(criterion: &mut Criterion) {
    let mut group = create_group(criterion, "lookup");
    for node_count in SIZES {
        let key_set = &UNPREDICTABLE_KEYS;
        let benchmarks = &mut LookupBenchmarks { group: &mut group, node_count, key_set };
        bench_batch_lookups(benchmarks);
        bench_bucket_lookups(benchmarks);
        bench_node_lookups(benchmarks);
        bench_slow_lookups(&mut group, node_count);
    }
    let (node_count, key_set) = (REDRAW_NODE_COUNT, &UNPREDICTABLE_KEYS);
    bench_bucket_lookups(&mut LookupBenchmarks { group: &mut group, node_count, key_set });
    group.finish();

    let group = &mut create_group(criterion, "many-keys");
    bench_batch_lookups(&mut LookupBenchmarks { group, node_count: 100, key_set: &MANY_KEYS });
}

/// Benchmarks batch lookups of every `TEXTBOOK` scheme.
fn bench_batch_lookups(benchmarks: &mut LookupBenchmarks) {
    let node_count = benchmarks.node_count;
    for entry in TEXTBOOK {
        let is_slow = entry.name == "rendezvous" && node_count > 100;
        let key_set = if is_slow { &FEW_KEYS } else { benchmarks.key_set };
        LookupBenchmarks { group: benchmarks.group, node_count, key_set }
            .bench_key_blocks(entry.name, || build_placement(entry.name, node_count));
    }
}

/// Benchmarks single-key lookups that return a bucket index.
fn bench_bucket_lookups(benchmarks: &mut LookupBenchmarks) {
    let node_count = benchmarks.node_count;
    let bucket_count = &(node_count as u32);
    benchmarks.bench_single_keys("jump one key", &bucket_count, |&count, key| {
        consume(jump(xxh3_64(key), count));
    });
    benchmarks.bench_single_keys("JumpConsistentHash crate", &bucket_count, |&count, key| {
        consume(jumpconsistenthash::jump_hash_from_u64(xxh3_64(key), count));
    });
    benchmarks.bench_single_keys("jumpback one key", &bucket_count, |&count, key| {
        consume(jump_back(xxh3_64(key), count));
    });
    benchmarks.bench_single_keys("Jump-Back-Hash crate", &bucket_count, |&count, key| {
        consume(jump_back_hash::bucket(&mut SplitMix64::seed_from_u64(xxh3_64(key)), count));
    });
    benchmarks.bench_single_keys("flip one key", &bucket_count, |&count, key| {
        consume(flip(xxh3_64(key), count));
    });
    benchmarks.bench_single_keys("FlipHash crate", &bucket_count, |&count, key| {
        consume(fliphash::fliphash_64(xxh3_64(key), ..=u64::from(count) - 1));
    });

    let capacity = (2 * bucket_count).max(64).next_power_of_two();
    let anchor = LazyCell::new(|| AnchorHash::new(capacity, *bucket_count).unwrap());
    benchmarks.bench_single_keys("anchor one key", &anchor, |anchor, key| {
        consume(anchor.get(xxh3_64(key)));
    });
    let baseline = LazyCell::new(|| {
        let builder = anchorhash::Builder::with_hasher(OneShotXxh3::default());
        builder.with_resources(0..node_count).build::<u64>(capacity as u16)
    });
    benchmarks.bench_single_keys("AnchorHash crate", &baseline, |baseline, key| {
        consume(baseline.get_resource(xxh3_64(key)).copied());
    });
}

/// Benchmarks single-key lookups that return a node.
fn bench_node_lookups(benchmarks: &mut LookupBenchmarks) {
    let node_count = benchmarks.node_count;
    let table_size = (100 * node_count as u32).max(65537);
    let maglev = LazyCell::new(|| MaglevHash::new(&build_cluster(node_count), table_size).unwrap());
    benchmarks.bench_single_keys("maglev one key", &maglev, |maglev, key| consume(maglev.get(key)));
    let multiprobe = LazyCell::new(|| build_placement("multiprobe", node_count));
    benchmarks.bench_single_keys("multiprobe one key", &multiprobe, |multiprobe, key| {
        consume(multiprobe.primary(key).ok());
    });
}

/// Benchmarks the single-key lookups that take microseconds on large clusters.
fn bench_slow_lookups(group: &mut WallTimeGroup, node_count: usize) {
    let benchmarks = &mut LookupBenchmarks { group, node_count, key_set: &FEW_KEYS };
    let rendezvous = LazyCell::new(|| RendezvousHash::new(&build_cluster(node_count)).unwrap());
    benchmarks.bench_single_keys("rendezvous one key", &rendezvous, |rendezvous, key| {
        consume(rendezvous.get(key));
    });
    let seeds = LazyCell::new(|| {
        let names = generate_addresses(node_count);
        names.iter().map(|name| xxh3_64(name.as_bytes())).collect::<Vec<_>>()
    });
    benchmarks.bench_single_keys("scalar rendezvous", &seeds, |seeds, key| {
        consume(lookup_scalar_rendezvous(xxh3_64(key), seeds));
    });
    // `mpchash` supports concurrent modification, which adds overhead to each lookup.
    let mpchash = LazyCell::new(|| {
        let ring = mpchash::HashRing::new();
        (0..node_count).for_each(|node| ring.add(node));
        ring
    });
    benchmarks.bench_single_keys("MpcHash crate", &mpchash, |ring, key| {
        consume(ring.node(&RawBytes(key)).is_some());
    });
}

pub fn bench_builds(criterion: &mut Criterion) {
    let mut group = create_group(criterion, "build");
    let key = TextBlock::from_iter(["key"]);
    for node_count in SIZES {
        let cluster = LazyCell::new(|| build_cluster(node_count));
        for entry in TEXTBOOK {
            // A `spread` build takes seconds if `node_count > 2000`.
            if entry.name == "spread" && node_count > 2000 {
                continue;
            }
            // The scheme is recreated because `spread` caches its tokens. Each build ends with a
            // lookup, because a ring builds its index lazily.
            let build = || {
                let scheme = entry.build(&Spec::named(entry.name)).unwrap();
                scheme.place(&cluster).unwrap().assigner(1).assign_keys(key.texts()).is_ok()
            };
            group.bench_function(BenchmarkId::new(entry.name, node_count), |bencher| {
                LazyCell::force(&cluster);
                bencher.iter(build);
            });
        }
        if node_count <= MAGLEV_CRATE_MAX_NODES {
            let names = generate_addresses(node_count);
            let build =
                || maglev::Maglev::with_capacity(&names, (100 * node_count).max(65537)).capacity();
            group.bench_function(BenchmarkId::new("maglev crate", node_count), |bencher| {
                bencher.iter(build)
            });
        }
    }
}

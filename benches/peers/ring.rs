//! Benchmarks rings of 160 points per node against `hashring` (XXH3) and `pingora-ketama` (CRC-32).

use std::cell::LazyCell;
use std::ops::Deref;

use criterion::{BenchmarkId, Criterion};
use pingora_ketama::{Bucket, Continuum};
use ringlab::{HashRing, KeyHasher, NamedScheme, Placement, Xxh3};

use crate::hash_adapters::{RawBytes, build_hashring};
use crate::lookups::{CACHED_KEYS, LookupBenchmarks, MANY_KEYS, consume};
use crate::{SIZES, build_cluster, build_placement, create_group, generate_addresses};

const VNODES: u32 = 160;

fn build_ring<H: KeyHasher>(names: &[String], hasher: H) -> HashRing<&String, H> {
    let mut ring = HashRing::with_hasher(VNODES, hasher);
    ring.extend(names).unwrap();
    ring
}

fn build_buckets(names: &[String]) -> Vec<Bucket> {
    names.iter().map(|name| Bucket::new(name.parse().unwrap(), 1)).collect()
}

/// Builds pingora's ring, and asserts that it places keys as `nginx` does.
fn build_verified_continuum(names: &[String], nginx: &Placement) -> Continuum {
    let continuum = Continuum::new(&build_buckets(names));
    let keys = CACHED_KEYS.keys();
    // On a point collision, nginx keeps the first server, and pingora-ketama an arbitrary one.
    let is_match = |key: &&String| {
        *nginx.primary(key.as_bytes()).unwrap().unwrap().name
            == continuum.node(key.as_bytes()).unwrap().to_string()
    };
    let mismatch_count = keys.len() - keys.iter().filter(is_match).count();
    assert!(
        mismatch_count <= keys.len() * names.len() / 10_000_000,
        "{mismatch_count} lookups differ from pingora-ketama"
    );
    continuum
}

fn bench_single_and_batch<'a, H: KeyHasher>(
    benchmarks: &mut LookupBenchmarks,
    hash: &str,
    ring: &impl Deref<Target = HashRing<&'a String, H>>,
) {
    benchmarks.bench_single_keys(&format!("get {hash}"), ring, |ring, key| consume(ring.get(key)));
    benchmarks.bench_slices(&format!("get_batch {hash}"), ring, |ring, keys| {
        consume(ring.get_batch(keys))
    });
}

fn bench_rings(benchmarks: &mut LookupBenchmarks) {
    let node_count = benchmarks.node_count;
    let names = generate_addresses(node_count);

    let ring = LazyCell::new(|| build_ring(&names, Xxh3));
    bench_single_and_batch(benchmarks, "xxh3", &ring);
    benchmarks.bench_single_keys("3 replicas xxh3", &ring, |ring, key| {
        let mut replicas = ring.replicas(key, 3);
        consume([replicas.next(), replicas.next(), replicas.next()]);
    });
    let hashring = LazyCell::new(|| build_hashring(&names, VNODES));
    benchmarks.bench_single_keys("Hashring crate", &hashring, |hashring, key| {
        consume(hashring.get(&RawBytes(key)).map(|point| point.node));
    });

    let hash_with_crc32 = |key: &[u8]| u64::from(crc32fast::hash(key));
    bench_single_and_batch(
        benchmarks,
        "crc32",
        &LazyCell::new(|| build_ring(&names, hash_with_crc32)),
    );
    let nginx = LazyCell::new(|| build_placement("nginx", node_count));
    let continuum = LazyCell::new(|| build_verified_continuum(&names, &nginx));
    benchmarks.bench_single_keys("pingora-ketama crate", &continuum, |continuum, key| {
        consume(continuum.node(key));
    });
    benchmarks.bench_single_keys("nginx", &nginx, |nginx, key| consume(nginx.primary(key).ok()));
}

pub fn bench_lookups(criterion: &mut Criterion) {
    for (name, sizes, key_set) in
        [("ring-lookup", &SIZES[..], &CACHED_KEYS), ("ring-many-keys", &SIZES[2..], &MANY_KEYS)]
    {
        let group = &mut create_group(criterion, name);
        for &node_count in sizes {
            bench_rings(&mut LookupBenchmarks { group, node_count, key_set });
        }
    }
}

pub fn bench_builds(criterion: &mut Criterion) {
    let mut group = create_group(criterion, "ring-build");
    let nginx: NamedScheme = "nginx".parse().unwrap();
    for node_count in SIZES {
        let names = generate_addresses(node_count);
        let cluster = LazyCell::new(|| build_cluster(node_count));
        let buckets = LazyCell::new(|| build_buckets(&names));
        // Each build ends with a lookup, because a placement builds its index lazily.
        let implementations: [(&str, &dyn Fn() -> bool); 4] = [
            ("HashRing", &|| build_ring(&names, Xxh3).get("key").is_some()),
            ("Hashring crate", &|| build_hashring(&names, VNODES).get(&RawBytes(b"key")).is_some()),
            ("nginx", &|| nginx.scheme.place(&cluster).unwrap().primary(b"key").is_ok()),
            ("pingora-ketama crate", &|| Continuum::new(&buckets).node(b"key").is_some()),
        ];
        for (name, build) in implementations {
            group.bench_function(BenchmarkId::new(name, node_count), |bencher| {
                LazyCell::force(&cluster);
                LazyCell::force(&buckets);
                bencher.iter(build);
            });
        }
    }
}

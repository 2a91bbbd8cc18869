//! Benchmarks hash functions by key length, with one call per key.

use std::cell::LazyCell;
use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput};
use ringlab::Hash;

use crate::create_group;

const KEY_BYTES: [usize; 6] = [4, 16, 32, 64, 256, 1024];
/// The total size of the keys of one length, which fits in the L1 cache.
const BUFFER_BYTES: usize = 16 << 10;

/// Returns the functions to benchmark beside the built-in ones. To add one, add its crate to
/// `benches/Cargo.toml`, and an element such as `Hash::new("mine", 64, |key| mine::hash(key))`.
fn list_custom_hashes() -> Vec<Hash> {
    vec![]
}

/// Generates `BUFFER_BYTES` pseudorandom lowercase letters. They are ASCII because `java` decodes
/// its key as text.
fn generate_letters() -> Vec<u8> {
    let hash = Hash::default();
    (0..BUFFER_BYTES).map(|index| b'a' + (hash.of(&index.to_le_bytes()) % 26) as u8).collect()
}

pub fn bench_hashes(criterion: &mut Criterion) {
    let mut group = create_group(criterion, "hash");
    let letters = LazyCell::new(generate_letters);
    for hash in list_custom_hashes().iter().chain(Hash::all()) {
        for key_bytes in KEY_BYTES {
            group.throughput(Throughput::Elements((BUFFER_BYTES / key_bytes) as u64));
            group.bench_function(BenchmarkId::new(hash.name(), key_bytes), |bencher| {
                let keys = letters.chunks_exact(key_bytes);
                bencher.iter(|| {
                    for key in keys.clone() {
                        black_box(hash.of(black_box(key)));
                    }
                });
            });
        }
    }
}

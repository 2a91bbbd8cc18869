//! Key sets and timing loops for the lookup benchmarks.

use std::cell::LazyCell;
use std::hint::black_box;
use std::ops::Deref;
use std::sync::LazyLock;

use criterion::{BenchmarkId, Throughput};
use ringlab::Placement;
use ringlab::texts::{BLOCK, TextBlock};

use crate::{WallTimeGroup, generate_keys};

/// The maximum number of keys in one iteration. Successive iterations cycle through the key set.
const KEYS_PER_ITERATION: usize = 32 * BLOCK;

/// Keys that are generated on first use.
pub struct BenchmarkKeys {
    key_count: usize,
    keys: LazyLock<Vec<String>>,
}

impl BenchmarkKeys {
    /// `KEY_COUNT` must be less than `KEYS_PER_ITERATION`, or a multiple of it.
    const fn new<const KEY_COUNT: usize>() -> Self {
        Self { key_count: KEY_COUNT, keys: LazyLock::new(|| generate_keys(KEY_COUNT)) }
    }

    pub fn keys(&self) -> &[String] {
        &self.keys
    }

    fn keys_per_iteration(&self) -> usize {
        self.key_count.min(KEYS_PER_ITERATION)
    }
}

/// Key set for lookups that take O(`node_count`) time.
pub static FEW_KEYS: BenchmarkKeys = BenchmarkKeys::new::<{ 4 * BLOCK }>();
/// The working set of these lookups mostly fits in the CPU cache.
pub static CACHED_KEYS: BenchmarkKeys = BenchmarkKeys::new::<KEYS_PER_ITERATION>();
/// Key set that exceeds the branch predictor's history capacity.
pub static UNPREDICTABLE_KEYS: BenchmarkKeys = BenchmarkKeys::new::<{ 8 * KEYS_PER_ITERATION }>();
/// Key set large enough to access every point of a 10,000-node ring.
pub static MANY_KEYS: BenchmarkKeys = BenchmarkKeys::new::<{ 64 * KEYS_PER_ITERATION }>();

/// Lookup benchmarks of one cluster size on one key set.
pub struct LookupBenchmarks<'a, 'group> {
    pub group: &'a mut WallTimeGroup<'group>,
    pub node_count: usize,
    pub key_set: &'static BenchmarkKeys,
}

impl LookupBenchmarks<'_, '_> {
    /// Benchmarks `lookup` on one slice of keys per iteration. `state` is dereferenced outside of
    /// the timed loop, and only if the benchmark runs, so it can be a `LazyCell`.
    pub fn bench_slices<State>(
        &mut self,
        name: &str,
        state: &impl Deref<Target = State>,
        lookup: impl Fn(&State, &[String]),
    ) {
        let key_set = self.key_set;
        let mut slices =
            LazyCell::new(|| key_set.keys().chunks(key_set.keys_per_iteration()).cycle());
        self.group.throughput(Throughput::Elements(key_set.keys_per_iteration() as u64));
        self.group.bench_function(BenchmarkId::new(name, self.node_count), |bencher| {
            let (state, slices) = (&**state, &mut *slices);
            bencher.iter(|| lookup(state, slices.next().unwrap()));
        });
    }

    /// Benchmarks `lookup` with one call per key. It must pass its result to [`consume`].
    pub fn bench_single_keys<State>(
        &mut self,
        name: &str,
        state: &impl Deref<Target = State>,
        lookup: impl Fn(&State, &[u8]),
    ) {
        self.bench_slices(name, state, |state, keys| {
            keys.iter().for_each(|key| lookup(state, key.as_bytes()));
        });
    }

    /// Benchmarks a placement on blocks of keys, including hashing.
    pub fn bench_key_blocks(&mut self, name: &str, build_placement: impl FnOnce() -> Placement) {
        let key_set = self.key_set;
        let placement = LazyCell::new(build_placement);
        let blocks = LazyCell::new(|| {
            key_set.keys().chunks(BLOCK).map(TextBlock::from_iter).collect::<Vec<_>>()
        });
        let key_count = key_set.keys_per_iteration();
        let mut slices = LazyCell::new(|| blocks.chunks(key_count / BLOCK).cycle());
        self.group.throughput(Throughput::Elements(key_count as u64));
        self.group.bench_function(BenchmarkId::new(name, self.node_count), |bencher| {
            let (placement, slices) = (&*placement, &mut *slices);
            bencher.iter(|| {
                let mut assigner = placement.assigner(key_count as u64);
                for block in slices.next().unwrap() {
                    black_box(assigner.assign_keys(block.texts()).unwrap());
                }
            });
        });
    }
}

/// Prevents the compiler from removing the computation of `value`.
#[inline(always)]
pub fn consume<T>(value: T) {
    drop(black_box(value));
}

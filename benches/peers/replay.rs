//! Benchmarks `replay`, with drawing and routing. `libcachesim_lru.py` times its baseline.

use criterion::{BenchmarkId, Criterion, Throughput};
use ringlab::study::{CacheSize, Context, Replay, Study};

use crate::{build_cluster, create_group};

const REQUEST_COUNT: u64 = 5_000_000;

pub fn bench_replay(criterion: &mut Criterion) {
    let mut group = create_group(criterion, "replay");
    group.throughput(Throughput::Elements(REQUEST_COUNT));
    // On one thread, elapsed time is processor time.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    for router in ["ring", "bounded", "round-robin"] {
        let routers = vec![router.parse().unwrap()];
        let mut replay = Replay::new(routers, build_cluster(20), vec![CacheSize::Objects(10_000)]);
        (replay.requests, replay.warmup) = (Some(REQUEST_COUNT), Some(0));
        group.bench_function(BenchmarkId::new(router, REQUEST_COUNT), |bencher| {
            bencher.iter(|| pool.install(|| replay.run(Context::default()).unwrap()));
        });
    }
}

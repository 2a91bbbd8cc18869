//! Benchmarks a custom scheme against built-in ones. To benchmark another, add it to `schemes`.

use criterion::{BenchmarkId, Criterion};
use ringlab::NamedScheme;
use ringlab::keys::KeySource;
use ringlab::study::{Context, Study, Sweep};

use crate::lookups::{CACHED_KEYS, LookupBenchmarks};
use crate::{build_cluster, create_group};

#[path = "../../examples/own_scheme.rs"]
#[expect(dead_code, reason = "the example's `main`")]
mod example;

const NODE_COUNT: usize = 100;

pub fn bench_custom_scheme(criterion: &mut Criterion) {
    let cluster = build_cluster(NODE_COUNT);
    let schemes: [NamedScheme; 3] =
        [example::build_sector_scheme(), "ring".parse().unwrap(), "rendezvous".parse().unwrap()];
    for named_scheme in schemes {
        let name = &named_scheme.spec.name;
        let mut group = create_group(criterion, "own-scheme");
        group.bench_function(BenchmarkId::new(format!("{name} build"), NODE_COUNT), |bencher| {
            bencher.iter(|| named_scheme.scheme.place(&cluster).unwrap().primary(b"key").is_ok());
        });
        let sweep =
            Sweep::new(vec![named_scheme.clone()], vec![NODE_COUNT], KeySource::counted(1_000_000));
        let sweep = Sweep { trials: Some(8), ..sweep };
        group.bench_function(BenchmarkId::new(format!("{name} sweep"), NODE_COUNT), |bencher| {
            bencher.iter(|| sweep.run(Context::default()).unwrap());
        });
        LookupBenchmarks { group: &mut group, node_count: NODE_COUNT, key_set: &CACHED_KEYS }
            .bench_key_blocks(&format!("{name} lookup"), || {
                named_scheme.scheme.place(&cluster).unwrap()
            });
    }
}

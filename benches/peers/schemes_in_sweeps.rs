//! Benchmarks a full sweep of each scheme: 20 and 300 nodes, one added node, 8 trials.

use criterion::{BenchmarkId, Criterion};
use ringlab::catalog::TEXTBOOK;
use ringlab::keys::KeySource;
use ringlab::study::{Context, Study, Sweep};

use crate::create_group;

const KEY_COUNT: u64 = 1_000_000;
/// The key count for the schemes that look up each key separately, and slowly.
const REDUCED_KEY_COUNT: u64 = 100_000;
const SLOW_SPECS: [&str; 4] =
    ["rendezvous", "multiprobe", "rendezvous:replicas=3", "choosek:replicas=3"];

pub fn bench_sweeps(criterion: &mut Criterion) {
    let mut group = create_group(criterion, "scheme-sweep");
    let extra_specs = ["ketama", "rendezvous:replicas=3", "choosek:replicas=3"];
    for spec in TEXTBOOK.iter().map(|entry| entry.name).chain(extra_specs) {
        let key_count = if SLOW_SPECS.contains(&spec) { REDUCED_KEY_COUNT } else { KEY_COUNT };
        group.bench_function(BenchmarkId::new(spec, key_count), |bencher| {
            bencher.iter(|| {
                let schemes = vec![spec.parse().unwrap()];
                let sweep = Sweep::new(schemes, vec![20, 300], KeySource::counted(key_count));
                Sweep { trials: Some(8), same_keys: true, ..sweep }.run(Context::default()).unwrap()
            });
        });
    }
}

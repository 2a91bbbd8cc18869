//! Benchmarks ringlab against the fastest crates for each task, with the same hashes and keys.
//!
//! Benchmark IDs are `group/function/size`. `just bench` records the results under `results/`.
//!
//! Criterion matches a filter against the whole ID. So that `cargo bench -- hash` runs only the
//! group `hash`, other IDs spell that word with a capital H. Inputs are built lazily, so that a
//! filtered run skips the setup of the other benchmarks.

mod algorithms;
mod custom_scheme;
mod hash_adapters;
mod hashes;
mod lookups;
mod replay;
mod ring;
mod schemes_in_sweeps;
mod studies;
mod sweep;

use std::time::{Duration, SystemTime};

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode};
use ringlab::{Cluster, NamedScheme, Placement};

const SIZES: [usize; 4] = [10, 100, 1000, 10_000];

type WallTimeGroup<'a> = BenchmarkGroup<'a, WallTime>;

fn create_group<'a>(criterion: &'a mut Criterion, task: &str) -> WallTimeGroup<'a> {
    let mut group = criterion.benchmark_group(task);
    // With the default `SamplingMode::Linear`, 10 samples take at least 55 iterations, regardless
    // of the iteration time.
    group.sampling_mode(SamplingMode::Flat);
    group
}

fn generate_keys(key_count: usize) -> Vec<String> {
    (0..key_count).map(|index| format!("user:{}", 1_000_000 + index)).collect()
}

fn generate_addresses(address_count: usize) -> Vec<String> {
    (0..address_count)
        .map(|index| format!("10.0.{}.{}:11211", index / 250, index % 250 + 1))
        .collect()
}

fn build_cluster(node_count: usize) -> Cluster {
    Cluster::of_names(generate_addresses(node_count)).unwrap()
}

fn build_placement(scheme: &str, node_count: usize) -> Placement {
    let named_scheme: NamedScheme = scheme.parse().unwrap();
    named_scheme.scheme.place(&build_cluster(node_count)).unwrap()
}

fn main() {
    let start_time = SystemTime::now();
    // There are about 500 benchmarks, and all of them must finish within 5 minutes.
    let mut criterion = Criterion::default()
        .sample_size(10)
        .nresamples(2000)
        .warm_up_time(Duration::from_millis(30))
        .measurement_time(Duration::from_millis(120))
        .configure_from_args();
    hashes::bench_hashes(&mut criterion);
    ring::bench_lookups(&mut criterion);
    ring::bench_builds(&mut criterion);
    algorithms::bench_lookups(&mut criterion);
    algorithms::bench_builds(&mut criterion);
    custom_scheme::bench_custom_scheme(&mut criterion);
    schemes_in_sweeps::bench_sweeps(&mut criterion);
    studies::bench_studies(&mut criterion);
    replay::bench_replay(&mut criterion);
    sweep::bench_reference_sweep(&mut criterion, start_time);
    criterion.final_summary();
}

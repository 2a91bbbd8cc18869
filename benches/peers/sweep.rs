//! The reference sweep: modulo and rings of 1 and 160 points, on 10, 100 and 1,000 nodes, before
//! and after adding one node, in 5 trials on 10 million keys. The baseline is the same sweep
//! implemented with rayon and the `hashring` crate, and is timed without criterion.

use core::fmt::NumBuffer;
use std::cell::LazyCell;
use std::path::Path;
use std::time::{Instant, SystemTime};

use criterion::{BenchmarkId, Criterion};
use rayon::prelude::*;
use ringlab::keys::KeySource;
use ringlab::study::{Context, Measure, Study, Sweep};
use xxhash_rust::xxh3::xxh3_64;

use crate::hash_adapters::build_hashring;

const KEY_COUNT: u64 = 10_000_000;
const SIZES: [u64; 3] = [10, 100, 1000];
const TRIAL_COUNT: u64 = 5;
/// The number of timed baseline runs. Criterion's minimum of 10 samples would take minutes.
const BASELINE_RUN_COUNT: usize = 3;
/// The file in `CARGO_TARGET_TMPDIR` from which `record_benchmarks` reads the baseline's times.
const BASELINE_FILE: &str = "baseline-sweep.json";

/// The peak-to-mean load and the moved fraction of each trial.
type TrialMetrics = Vec<[f64; 2]>;

fn run_ringlab_sweep() -> TrialMetrics {
    let schemes = ["modulo", "ring:bits=64,vnodes=1", "ring:bits=64,vnodes=160"];
    let schemes = schemes.map(|spec| spec.parse().unwrap()).into();
    let sizes = SIZES.map(|node_count| node_count as usize).into();
    let mut sweep = Sweep {
        trials: Some(TRIAL_COUNT),
        same_keys: true,
        ..Sweep::new(schemes, sizes, KeySource::counted(KEY_COUNT))
    };
    sweep.series.names = "t{trial}-node{i}".parse().unwrap();
    let mut metrics = TrialMetrics::new();
    for row in sweep.run(Context::default()).unwrap().rows {
        // A deterministic scheme has a single trial, which is repeated `TRIAL_COUNT` times.
        for trial in row.draws.iter().cycle().take(TRIAL_COUNT as usize) {
            metrics.push([trial[Measure::PeakToMean], trial[Measure::MovedFraction]]);
        }
    }
    metrics
}

fn compute_metrics(
    positions: &[u64],
    node_count: u64,
    locate: impl Fn(u64) -> [usize; 2] + Sync,
) -> [f64; 2] {
    // `counts[node_count]` is the number of remapped keys.
    let count_loads = |chunk: &[u64]| {
        let mut counts = vec![0_u64; node_count as usize + 1];
        for [before, after] in chunk.iter().map(|&position| locate(position)) {
            counts[before] += 1;
            counts[node_count as usize] += u64::from(before != after);
        }
        counts
    };
    let merge_counts = |a: Vec<u64>, b: Vec<u64>| a.iter().zip(b).map(|(a, b)| a + b).collect();
    let mut counts =
        positions.par_chunks(100_000).map(count_loads).reduce_with(merge_counts).unwrap();
    let moved_count = counts.pop().unwrap();
    [
        (counts.iter().max().unwrap() * node_count) as f64 / KEY_COUNT as f64,
        moved_count as f64 / KEY_COUNT as f64,
    ]
}

fn run_baseline_sweep() -> TrialMetrics {
    let hash_key = |key: &mut Vec<u8>, index: u64| {
        key.splice("user:".len().., index.format_into(&mut NumBuffer::new()).bytes());
        xxh3_64(key)
    };
    let positions: Vec<_> =
        (0..KEY_COUNT).into_par_iter().map_init(|| b"user:".to_vec(), hash_key).collect();
    let mut metrics = TrialMetrics::new();
    for node_count in SIZES {
        let modulo_metrics = compute_metrics(&positions, node_count, |position| {
            [node_count, node_count + 1].map(|size| (position % size) as usize)
        });
        metrics.extend([modulo_metrics; TRIAL_COUNT as usize]);
    }
    for (vnodes, node_count) in
        [1, 160].into_iter().flat_map(|vnodes| SIZES.map(|node_count| (vnodes, node_count)))
    {
        for trial_index in 0..TRIAL_COUNT {
            let names: Vec<_> =
                (0..=node_count).map(|node| format!("t{trial_index}-node{node}")).collect();
            let (before, after) = rayon::join(
                || build_hashring(&names[..node_count as usize], vnodes),
                || build_hashring(&names, vnodes),
            );
            metrics.push(compute_metrics(&positions, node_count, |position| {
                [&before, &after].map(|ring| ring.get(&position).unwrap().node as usize)
            }));
        }
    }
    metrics
}

fn assert_metrics_equal(actual: &TrialMetrics, expected: &TrialMetrics) {
    let mut pairs = actual.as_flattened().iter().zip(expected.as_flattened());
    assert!(
        actual.len() == expected.len() && pairs.all(|(a, b)| (a - b).abs() < 1e-12),
        "the metrics differ from ringlab's first run"
    );
}

/// Times the baseline, prints each run's time, and writes the times to `BASELINE_FILE`, with
/// `start_time` so that `record_benchmarks` can skip measurements from earlier runs.
fn time_baseline(expected: &TrialMetrics, start_time: SystemTime) {
    let mut nanoseconds = Vec::new();
    for run_number in 1..=BASELINE_RUN_COUNT {
        let start = Instant::now();
        let metrics = run_baseline_sweep();
        let elapsed = start.elapsed();
        assert_metrics_equal(&metrics, expected);
        println!(
            "baseline sweep (rayon and hashring), run {run_number} of {BASELINE_RUN_COUNT}: {elapsed:.2?}"
        );
        nanoseconds.push(elapsed.as_nanos());
    }
    let start_seconds = start_time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs();
    let json = format!(r#"{{"start_seconds": {start_seconds}, "nanoseconds": {nanoseconds:?}}}"#);
    std::fs::write(Path::new(env!("CARGO_TARGET_TMPDIR")).join(BASELINE_FILE), json).unwrap();
}

/// `start_time` is when this run of all benchmarks started.
pub fn bench_reference_sweep(criterion: &mut Criterion, start_time: SystemTime) {
    let mut group = crate::create_group(criterion, "sweep");
    let expected = LazyCell::new(run_ringlab_sweep);
    let mut sample_count = 0;
    group.bench_function(BenchmarkId::new("ringlab", KEY_COUNT), |bencher| {
        let expected = &*expected;
        sample_count += 1;
        bencher.iter(|| assert_metrics_equal(&run_ringlab_sweep(), expected));
    });
    group.finish();
    // Criterion takes no sample if the benchmark is filtered out, and one in test mode. A run with
    // `--baseline` or `--save-baseline` compares commits, which cannot change the baseline sweep.
    let is_comparing_commits = std::env::args().any(|argument| argument.contains("-baseline"));
    if sample_count > 1 && !is_comparing_commits {
        time_baseline(&expected, start_time);
    }
}

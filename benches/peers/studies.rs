//! Benchmarks `plan`, `tune` and log parsing through the library API. These have no baselines.

use std::cell::LazyCell;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use criterion::{BenchmarkId, Criterion};
use ringlab::Cluster;
use ringlab::keys::{KeyFiles, KeyFormat, KeySource};
use ringlab::study::{Balance, Context, Order, Plan, Rollout, Study, Tune};

use crate::{create_group, generate_addresses};

const NODE_COUNT: usize = 100;
const REQUEST_COUNT: usize = 200_000;

pub fn bench_studies(criterion: &mut Criterion) {
    let mut group = create_group(criterion, "study");
    let names = generate_addresses(2 * NODE_COUNT);
    let [old_cluster, new_cluster] = [&names[..NODE_COUNT], &names[NODE_COUNT..]]
        .map(|half| Cluster::of_names(half.to_vec()).unwrap());
    let parse_ring = || "ring".parse().unwrap();

    let plan =
        Plan::new(parse_ring(), old_cluster.clone(), Rollout::Replace(new_cluster, Order::Swap));
    group.bench_function(BenchmarkId::new("plan", NODE_COUNT), |bencher| {
        bencher.iter(|| plan.run(Context::default()).unwrap());
    });
    let tune = Tune::new(parse_ring(), old_cluster.clone());
    group.bench_function(BenchmarkId::new("tune", NODE_COUNT), |bencher| {
        bencher.iter(|| tune.run(Context::default()).unwrap());
    });

    let balance = LazyCell::new(|| {
        let paths = vec![write_log(&names[..NODE_COUNT])];
        let files = KeyFiles { paths, format: Some(KeyFormat::NginxLog), ..KeyFiles::default() };
        Balance { keys: Some(KeySource::Files(files)), ..Balance::new(parse_ring(), old_cluster) }
    });
    group.bench_function(BenchmarkId::new("balance on a log", REQUEST_COUNT), |bencher| {
        let balance = &*balance;
        bencher.iter(|| balance.run(Context::default()).unwrap());
    });
}

/// Writes an nginx log of `REQUEST_COUNT` requests to `servers`, and returns its path.
fn write_log(servers: &[String]) -> PathBuf {
    let mut log = String::new();
    for (request_index, server) in (0..REQUEST_COUNT).zip(servers.iter().cycle()) {
        let line = format!(
            "10.9.0.1 - - [04/Jan/2027:15:02:46 +0000] \"GET /img/{request_index}.jpg HTTP/1.1\""
        );
        writeln!(log, "{line} 200 538 \"-\" \"curl/7.88.1\" {server}").unwrap();
    }
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("access.log");
    std::fs::write(&path, log).unwrap();
    path
}

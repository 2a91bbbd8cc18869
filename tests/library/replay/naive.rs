//! Compares exact counts with a simulator that uses lists and linear searches.

use std::collections::HashMap;
use std::sync::Arc;

use rand::RngExt;
use ringlab::cluster::Edit;
use ringlab::keys::{KeyFiles, KeyFormat, KeySource};
use ringlab::study::{CacheSize, Replay};
use ringlab::{Cluster, Node, Placement};

use super::{create_replay, run_replay};
use crate::support::{build_placement, create_rng};

/// `(key, size)` pairs, with the most recently used last.
struct NaiveLru {
    capacity: u64,
    objects: Vec<(usize, u64)>,
}

impl NaiveLru {
    fn access(&mut self, key: usize, size: u64) -> bool {
        if let Some(index) = self.objects.iter().rposition(|object| object.0 == key) {
            self.objects[index..].rotate_left(1);
            return true;
        }
        if size <= self.capacity {
            self.objects.push((key, size));
            while self.objects.iter().map(|object| object.1).sum::<u64>() > self.capacity {
                self.objects.remove(0);
            }
        }
        false
    }
}

struct NaiveSimulator {
    router: &'static str,
    cluster: Cluster,
    /// Placements by the names of their nodes.
    placements: HashMap<Vec<Arc<str>>, Placement>,
    /// `(completion time, node)` in order of arrival.
    in_flight: Vec<(f64, Arc<str>)>,
    /// The nodes selected since the change, in order.
    history: Vec<Arc<str>>,
}

impl NaiveSimulator {
    fn select_node(&mut self, key: &str) -> Node {
        let count_load = |node: &Node| {
            self.in_flight.iter().filter(|request| request.1 == node.name).count() as f64
        };
        let find_last_use = |node: &Node| self.history.iter().rposition(|name| *name == node.name);
        let mut nodes: Vec<_> = self.cluster.live().map(|(_, node)| node.clone()).collect();
        let total_weight: f64 = nodes.iter().map(|node| node.weight).sum();
        let mut scheme = self.router;
        match self.router {
            "round-robin" => return nodes[self.history.len() % nodes.len()].clone(),
            "least-connections" => {
                nodes.sort_by_key(|node| {
                    ((count_load(node) / node.weight).to_bits(), find_last_use(node))
                });
                return nodes[0].clone();
            }
            // Skipping nodes at their load limit is equivalent to a ring without those nodes.
            "bounded:vnodes=8" => {
                let slots = 1.25 * (self.in_flight.len() + 1) as f64;
                nodes.retain(|node| count_load(node) < (slots * node.weight / total_weight).ceil());
                scheme = "ring:vnodes=8";
            }
            _ => {}
        }
        let names = nodes.iter().map(|node| node.name.clone()).collect();
        let build = || build_placement(scheme, &Cluster::new(nodes).unwrap());
        self.placements.entry(names).or_insert_with(build).locate(key).unwrap()[0].clone()
    }
}

/// Returns the node and the result of each of `trace`, a list of `(key, size)` pairs.
fn simulate(
    replay: &Replay,
    router: &'static str,
    cache_size: CacheSize,
    trace: &[(usize, u64)],
) -> Vec<(Arc<str>, bool)> {
    let cluster = replay.cluster.clone();
    let mean_weight = cluster.iter().map(|node| node.weight).sum::<f64>() / cluster.len() as f64;
    let create_cache = |node: &Node| NaiveLru {
        capacity: ((cache_size.amount() as f64 * node.weight / mean_weight).round() as u64).max(1),
        objects: Vec::new(),
    };
    let mut caches: HashMap<_, _> =
        cluster.iter().map(|node| (node.name.clone(), create_cache(node))).collect();
    let (placements, in_flight, history) = Default::default();
    let mut simulator = NaiveSimulator { router, cluster, placements, in_flight, history };
    let (mut time, mut results) = (0.0, Vec::new());
    for (index, &(key, size)) in (0..).zip(trace) {
        if Some(index) == replay.at.map(|at| at + replay.warmup.unwrap()) {
            simulator.cluster = replay.cluster.edited(&replay.edits).unwrap();
            simulator.placements.clear();
            simulator.history.clear();
            if let [Edit::Replace(old_name, _)] = &replay.edits[..] {
                caches.remove(&**old_name);
            }
        }
        if simulator.in_flight.len() as u64 == replay.concurrency.unwrap() {
            time = simulator.in_flight.iter().map(|request| request.0).fold(f64::MAX, f64::min);
            let first_index = simulator.in_flight.iter().position(|request| request.0 == time);
            simulator.in_flight.remove(first_index.unwrap());
        }
        let node = simulator.select_node(&format!("/{key}"));
        let cache = caches.entry(node.name.clone()).or_insert_with(|| create_cache(&node));
        let is_hit = cache.access(key, if cache_size.is_in_bytes() { size.max(1) } else { 1 });
        let duration = if is_hit { 1.0 } else { replay.miss_cost };
        simulator.in_flight.push((time + duration, node.name.clone()));
        simulator.history.push(node.name.clone());
        results.push((node.name, is_hit));
    }
    results.split_off(replay.warmup.unwrap() as usize)
}

#[test]
fn hit_counts_equal_those_of_a_naive_simulator() {
    const ROUTERS: [&str; 5] =
        ["ring:vnodes=8", "bounded:vnodes=8", "modulo", "round-robin", "least-connections"];
    let directory = tempfile::tempdir().unwrap();
    for seed in 0..60 {
        let mut rng = create_rng(seed);
        let router = ROUTERS[seed as usize % ROUTERS.len()];
        let mut replay = create_replay(&[router], rng.random_range(2..6), &[]);
        let has_weights = !["modulo", "round-robin"].contains(&router);
        let mut reweigh = |node: &Node| {
            node.clone().weighing(if has_weights { rng.random_range(1..4).into() } else { 1.0 })
        };
        replay.cluster = Cluster::new(replay.cluster.iter().map(&mut reweigh)).unwrap();
        let edits = [
            "add new=1",
            "remove node-0:11211",
            "down node-1:11211",
            "replace node-0:11211=new",
            "reweight node-1:11211=5",
        ];
        let edit = edits[..if has_weights { 5 } else { 4 }].get(rng.random_range(0..6));
        replay.edits.extend(edit.map(|edit| edit.parse::<Edit>().unwrap()));
        replay.at = edit.map(|_| rng.random_range(1..1500));
        replay.warmup = Some(rng.random_range(0..3) * 77);
        replay.concurrency = Some(rng.random_range(1..30));
        replay.miss_cost = [1.0, 1.0, 2.5, 10.0, 0.5][rng.random_range(0..5)];
        let to_size = |objects: u64| match seed % 2 {
            0 => CacheSize::Objects(objects),
            _ => CacheSize::Bytes(objects * 40),
        };
        replay.cache_sizes = [rng.random_range(1..5), rng.random_range(5..150)].map(to_size).into();

        // A key's size varies between requests, and can exceed the cache capacity.
        let key_count = rng.random_range(20.0..2000.0_f64);
        let trace: Vec<_> = (0..2500)
            .map(|_| (key_count.powf(rng.random()) as usize, rng.random_range(0..120_u64)))
            .collect();
        let lines: String = trace.iter().map(|(key, size)| format!("/{key},{size}\n")).collect();
        let path = directory.path().join("trace.csv");
        std::fs::write(&path, format!("key,bytes\n{lines}")).unwrap();
        let format = Some(KeyFormat::Csv);
        replay.keys =
            KeySource::Files(KeyFiles { paths: vec![path], format, ..KeyFiles::default() });
        replay.size_column = Some("bytes".into());

        for row in run_replay(&replay, 0) {
            let case =
                format!("seed {seed}, {router}, size {}, {:?}", row.cache_size, replay.edits);
            let expected = simulate(&replay, router, row.cache_size, &trace);
            assert_eq!(row.requests as usize, expected.len(), "{case}");
            for window in &row.timeline {
                let results = &expected[window.request as usize..][..window.requests as usize];
                let hits = results.iter().filter(|result| result.1).count();
                assert_eq!(window.hits as usize, hits, "{case}, request {}", window.request);
            }
            assert!(
                replay.at.is_none_or(|at| row.timeline.iter().any(|window| window.request == at)),
                "{case}"
            );
            for node in &row.nodes {
                let results = expected.iter().filter(|result| result.0 == node.node);
                let counts = (results.clone().count(), results.filter(|result| result.1).count());
                assert_eq!(
                    (node.requests as usize, node.hits as usize),
                    counts,
                    "{case}, {}",
                    node.node
                );
            }
            let sizes = trace[trace.len() - expected.len()..].iter().map(|request| request.1);
            let hit_bytes = sizes.clone().zip(&expected).filter(|(_, result)| result.1);
            let byte_hit_ratio =
                hit_bytes.map(|(size, _)| size).sum::<u64>() as f64 / sizes.sum::<u64>() as f64;
            assert_eq!(row.byte_hit_ratio, Some(byte_hit_ratio), "{case}");
        }
    }
}

/// The trace spans two chunks, and its timeline merges bins.
#[test]
fn a_long_trace_has_exact_windows() {
    let mut rng = create_rng(1);
    let trace: Vec<_> = (0..300_000).map(|_| 50_f64.powf(rng.random()) as usize).collect();
    let mut replay = create_replay(&["round-robin"], 1, &[8]);
    replay.keys = KeySource::listed(trace.iter().map(usize::to_string));
    let mut cache = NaiveLru { capacity: 8, objects: Vec::new() };
    let count_hits =
        |keys: &[usize]| keys.iter().filter(|&&key| cache.access(key, 1)).count() as u64;
    let expected: Vec<_> = trace.chunks(3000).map(count_hits).collect();
    let hits: Vec<_> =
        run_replay(&replay, 0)[0].timeline.iter().map(|window| window.hits).collect();
    assert_eq!(hits, expected);
}

//! Compares sampled traffic with Che's approximation, exact LRU results and `plan`.

use ringlab::cluster::Edit;
use ringlab::keys::KeySource;
use ringlab::study::{Context, Plan, Rollout, Study, Traffic};
use ringlab::{Cluster, Node, catalog};

use super::{create_replay, create_zipf_keys, run_replay};
use crate::support::{assert_case_near, assert_near, build_placement, parse_scheme};

/// Returns the total weight of the hits in an LRU cache of `capacity`, for independent requests
/// with `weights` (Che, Tung and Wang, 2002).
fn compute_che_hits(weights: &[f64], capacity: f64) -> f64 {
    let compute_occupancy = |weight: f64, time: f64| 1.0 - (-weight * time).exp();
    let (mut low, mut high) = (1e-3_f64, 1e12);
    for _ in 0..30 {
        let time = (low * high).sqrt();
        let size: f64 = weights.iter().map(|&weight| compute_occupancy(weight, time)).sum();
        (low, high) = if size < capacity { (time, high) } else { (low, time) };
    }
    weights.iter().map(|&weight| weight * compute_occupancy(weight, low)).sum()
}

#[test]
fn steady_hit_ratios_match_ches_approximation() {
    const KEY_COUNT: u32 = 10_000;
    for exponent in [0.0, 0.7, 1.1] {
        let mut replay = create_replay(&["ring", "round-robin", "random"], 4, &[100, 1500]);
        replay.keys = create_zipf_keys(KEY_COUNT.into(), exponent);
        replay.requests = Some(150_000);
        let weights: Vec<_> = (1..=KEY_COUNT).map(|rank| f64::from(rank).powf(-exponent)).collect();
        let ring = build_placement("ring", &replay.cluster);
        let mut ring_weights = vec![Vec::new(); 4];
        for (index, &weight) in weights.iter().enumerate() {
            let node = ring.locate(format!("user:{index}")).unwrap()[0];
            ring_weights[replay.cluster.iter().position(|other| other == node).unwrap()]
                .push(weight);
        }
        for row in run_replay(&replay, 0) {
            let case = format!("zipf:{exponent}, {}, size {}", row.spec, row.cache_size);
            let node_weights = if row.spec.name == "ring" {
                &ring_weights[..]
            } else {
                std::slice::from_ref(&weights)
            };
            let capacity = row.cache_size.amount() as f64;
            let hits: f64 =
                node_weights.iter().map(|weights| compute_che_hits(weights, capacity)).sum();
            assert_eq!(row.steady, Some(true), "{case}");
            assert_case_near(case, row.hit_ratio, hits / weights.iter().sum::<f64>(), 0.005);
        }
    }
}

/// With equal weights, the steady hit ratio is exactly the cached fraction of the keys. With two
/// slots, it is the sum of `(p + q) × p × q / (1 - p)` over ordered pairs of keys (King, 1971).
#[test]
fn intervals_cover_the_exact_hit_ratio() {
    const TRIAL_COUNT: u64 = 300;
    let total_weight: f64 = (1..=20).map(|rank| 1.0 / f64::from(rank)).sum();
    let shares: Vec<_> = (1..=20).map(|rank| 1.0 / f64::from(rank) / total_weight).collect();
    let compute_pairs = |p: &f64| {
        shares.iter().filter(|&q| q != p).map(|q| (p + q) * p * q / (1.0 - p)).sum::<f64>()
    };
    let two_slot_ratio = shares.iter().map(compute_pairs).sum();
    for (key_count, exponent, size, expected) in
        [(200, 0.0, 120, 0.6), (20, 1.0, 2, two_slot_ratio)]
    {
        let mut replay = create_replay(&["round-robin"], 2, &[size]);
        replay.keys = create_zipf_keys(key_count, exponent);
        (replay.warmup, replay.requests) = (Some(1000), Some(4000));
        let covers = |&seed: &u64| {
            let row = &run_replay(&replay, seed)[0];
            (row.hit_ratio - expected).abs() <= row.hit_ratio_ci.unwrap()
        };
        let coverage = (0..TRIAL_COUNT).filter(covers).count() as f64 / TRIAL_COUNT as f64;
        // Three standard errors of a binomial fraction.
        assert_case_near(format!("{key_count} keys"), coverage, 0.95, 0.038);
    }
}

#[test]
fn a_short_warmup_is_not_steady() {
    let mut replay = create_replay(&["ring"], 4, &[10, 2000]);
    replay.keys = create_zipf_keys(100_000, 0.9);
    (replay.warmup, replay.requests) = (Some(1000), Some(5000));
    let flags: Vec<_> = run_replay(&replay, 0).iter().map(|row| row.steady).collect();
    assert_eq!(flags, [Some(true), Some(false)]);
}

#[test]
fn misses_after_a_change_match_the_warming_model_of_plan() {
    const WINDOW: u64 = 20_000;
    for scheme in ["ring", "modulo"] {
        let mut replay = create_replay(&[scheme], 4, &[1_000_000]);
        replay.keys = create_zipf_keys(5000, 0.6);
        replay.edits = vec![Edit::Add("new".into(), None)];
        (replay.warmup, replay.requests) = (Some(200_000), Some(2 * WINDOW));
        let row = &run_replay(&replay, 0)[0];
        let misses: u64 =
            row.timeline[50..].iter().map(|window| window.requests - window.hits).sum();

        let after = replay.cluster.edited(&replay.edits).unwrap();
        let mut plan = Plan::new(
            parse_scheme(scheme),
            replay.cluster.clone(),
            Rollout::Replace(after, ringlab::study::Order::Swap),
        );
        plan.keys = Some(replay.keys.clone());
        let hit_rate = 1.0 - 1e-9;
        plan.traffic = Some(Traffic {
            hit_rate,
            rate: Some(WINDOW as f64),
            wait: Some(1.0),
            window: 1.0,
            max_origin: None,
        });
        let steps = plan.run(Context::default()).unwrap().steps;
        let expected = steps.last().unwrap().miss_ratio.unwrap() * WINDOW as f64;
        // Each remapped key misses once or never, so the variance is at most the mean.
        assert_case_near(scheme, misses as f64, expected, 4.0 * expected.sqrt());
        assert!(
            row.min_hit_ratio < row.hit_ratio_before && row.recovery_requests > Some(0),
            "{scheme}"
        );
    }
}

/// A cyclic trace of 50 keys fits in one cache. The replacement node misses once per key.
#[test]
fn the_dip_and_the_recovery_of_a_known_trace() {
    let mut replay = create_replay(&["ring"], 1, &[50]);
    replay.keys = KeySource::listed((0..2000).map(|index| (index % 50).to_string()));
    replay.edits = vec!["replace node-0:11211=node-0:11211".parse().unwrap()];
    let row = &run_replay(&replay, 0)[0];
    assert_eq!((row.hits, row.hit_ratio_before), (1900, Some(1.0)));
    // Windows have 20 requests. The third after the change has 10 misses, and the fourth none.
    assert_eq!((row.min_hit_ratio, row.recovery_requests), (Some(0.0), Some(80)));

    replay.edits = vec!["add new".parse().unwrap()];
    replay.to_router = Some("round-robin".parse().unwrap());
    replay.cache_sizes = vec![ringlab::study::CacheSize::Objects(10)];
    replay.keys =
        KeySource::listed((0..2000).map(|index| if index < 1000 { 0 } else { index }.to_string()));
    assert_eq!(run_replay(&replay, 0)[0].recovery_requests, None);
}

#[test]
fn only_a_node_that_was_down_returns_with_its_contents() {
    for (verbs, expected_misses) in [(["down", "up"], 1), (["remove", "add"], 2)] {
        let mut replay = create_replay(&["ring"], 2, &[5]);
        replay.keys = KeySource::listed(std::iter::repeat_n("key", 100));
        let holder =
            build_placement("ring", &replay.cluster).locate("key").unwrap()[0].name.clone();
        replay.edits = verbs.map(|verb| Edit::parse(verb, &holder).unwrap()).into();
        assert_eq!(run_replay(&replay, 0)[0].hits, 100 - expected_misses, "{verbs:?}");
    }
}

#[test]
fn routers_that_ignore_keys_follow_the_weights() {
    let mut replay = create_replay(&["round-robin", "random", "least-connections"], 1, &[10]);
    let weights = [1.0, 0.0, 2.0, 5.0];
    let nodes = (0..4).map(|index| Node::new(index.to_string()).weighing(weights[index]));
    replay.cluster = Cluster::new(nodes).unwrap();
    replay.keys = create_zipf_keys(100, 1.0);
    (replay.requests, replay.concurrency) = (Some(40_000), Some(80));
    for row in run_replay(&replay, 0) {
        for (node, weight) in row.nodes.iter().zip(weights) {
            assert_case_near(&row.spec, node.requests as f64 / 40_000.0, weight / 8.0, 0.008);
        }
    }
}

#[test]
fn a_request_goes_to_one_live_replica_at_random() {
    let mut replay = create_replay(&["ring:replicas=3,down=keep"], 3, &[10]);
    replay.cluster = replay.cluster.edited(&["down node-1:11211".parse().unwrap()]).unwrap();
    replay.keys = KeySource::listed(std::iter::repeat_n("key", 4000));
    let row = &run_replay(&replay, 0)[0];
    assert_eq!((row.hits, row.nodes[1].requests, row.unserved_fraction), (3998, 0, 0.0));
    assert_near(row.nodes[0].requests as f64, 2000.0, 4.0 * 1000_f64.sqrt());
}

/// With one client no bound applies, and caches that hold every key miss once per key and replica.
#[test]
fn every_scheme_routes_each_key_to_its_holders() {
    let keys: Vec<_> = (0..100).map(|index| format!("{}", index * 7919)).collect();
    let mut tested_count = 0;
    for entry in catalog::entries() {
        let mut replay = create_replay(&[], 5, &[1000]);
        let Ok(scheme) = entry.name.parse::<ringlab::NamedScheme>() else { continue };
        let Ok(placement) = scheme.scheme.place(&replay.cluster) else { continue };
        if placement.copies() > 1 || scheme.scheme.check_locates(&replay.cluster).is_err() {
            continue;
        }
        let placement = if placement.depends_on_order() {
            build_placement("ring", &replay.cluster)
        } else {
            placement
        };
        replay.routers = vec![entry.name.parse().unwrap()];
        replay.keys = KeySource::listed(keys.iter().chain(&keys));
        replay.concurrency = Some(1);
        for node in &run_replay(&replay, 0)[0].nodes {
            let is_held = |key: &&String| placement.locate(key).unwrap()[0].name == node.node;
            let key_count = keys.iter().filter(is_held).count() as u64;
            assert_eq!((node.requests, node.hits), (2 * key_count, key_count), "{}", entry.name);
        }
        tested_count += 1;
    }
    assert!(tested_count >= 28, "only {tested_count} schemes were tested");
}

#[test]
fn results_do_not_depend_on_the_thread_count() {
    let mut replay = create_replay(&["bounded", "random", "ring:replicas=2"], 5, &[50, 500]);
    replay.keys = create_zipf_keys(40_000, 0.9);
    (replay.requests, replay.miss_cost) = (Some(70_000), 3.0);
    replay.edits = vec!["add new".parse().unwrap()];
    let [serial, parallel] = [1, 5].map(|thread_count| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
        format!("{:?}", pool.install(|| run_replay(&replay, 3)))
    });
    assert_eq!(serial, parallel);
}

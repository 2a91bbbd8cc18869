//! Plans, compared with closed forms and with a per-request simulation.

mod outages;
mod scenarios;

use std::collections::{HashMap, HashSet};

use rand::RngExt;
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use ringlab::keys::KeySource;
use ringlab::study::{Context, Diff, Order, Plan, PlanOutcome, Rollout, Study, Traffic};
use ringlab::{Cluster, Node};

use crate::support::{
    assert_case_near, assert_contains_all, assert_near, create_rng, get_summary_value,
    parse_scheme, try_run_study,
};

fn build_named_cluster(prefix: &str, count: usize) -> Cluster {
    Cluster::of_names((0..count).map(|index| format!("{prefix}{index}"))).unwrap()
}

fn parse_steps(texts: &[&str]) -> Rollout {
    Rollout::Steps(texts.iter().map(|text| text.parse().unwrap()).collect())
}

fn run_plan(plan: Plan) -> PlanOutcome {
    plan.run(Context::default()).unwrap()
}

fn build_zipf_keys(count: u64) -> KeySource {
    let template = "user:{i}".parse().unwrap();
    KeySource::Generated { count, template, popularity: "zipf:1".parse().unwrap() }
}

#[test]
fn totals_match_closed_forms() {
    let growth_total: f64 = (11..=20).map(|node_count| 1.0 / f64::from(node_count)).sum();
    let cases = [
        (20, "new", Order::Swap, 1, [40.0 / 21.0, 1.0, 0.589]),
        (20, "new", Order::Swap, 5, [1.6, 1.0, 0.482]),
        (20, "new", Order::AddFirst, 1, [40.0 / 21.0, 1.0, 0.589]),
        (20, "new", Order::RemoveFirst, 1, [2.0, 1.0, 0.624]),
        (20, "new", Order::AddFirst, 20, [1.0, 1.0, 0.0]),
        (10, "old", Order::Swap, 1, [growth_total, 0.5, 0.1406]),
    ];
    for (node_count, prefix, order, batch, [total_moved, net_moved, moved_again]) in cases {
        let case = format!("{node_count} nodes to 20 {prefix} nodes, {order:?}, batch {batch}");
        let rollout = Rollout::Replace(build_named_cluster(prefix, 20), order);
        let plan =
            Plan::new(parse_scheme("rendezvous"), build_named_cluster("old", node_count), rollout);
        let outcome =
            run_plan(Plan { batch: Some(batch), keys: Some(KeySource::counted(100_000)), ..plan });
        assert_case_near(&case, outcome.total_moved, total_moved, 0.015);
        assert_case_near(&case, outcome.net_moved, net_moved, 0.007);
        assert_case_near(&case, outcome.moved_again, moved_again, 0.007);
    }
}

#[test]
fn reusing_names_remaps_nothing_and_empties_each_cache_once() {
    let build_subnet_cluster = |subnet| {
        let build_node =
            |host| Node::new(format!("n{host}")).at(&format!("10.0.{subnet}.{host}:80"));
        Cluster::new((0..7).map(build_node)).unwrap()
    };
    for rollout in [Rollout::Restart, Rollout::Replace(build_subnet_cluster(1), Order::Swap)] {
        for spec in ["ring", "modulo", "maglev", "rendezvous", "ring:replicas=3"] {
            let case = format!("{spec}, {rollout:?}");
            let outcome =
                run_plan(Plan::new(parse_scheme(spec), build_subnet_cluster(0), rollout.clone()));
            assert_eq!(
                (outcome.steps.len(), outcome.total_moved, outcome.net_moved),
                (7, 0.0, 0.0),
                "{case}"
            );
            assert_case_near(
                &case,
                outcome.steps.iter().map(|step| step.cold_fraction).sum(),
                1.0,
                1e-12,
            );
        }
    }
}

#[test]
fn single_step_plan_matches_diff() {
    let schemes = [
        "ring",
        "ring:replicas=2",
        "modulo",
        "maglev",
        "jump",
        "anchor",
        "bounded",
        "ketama",
        "nginx",
        "haproxy",
        "redis",
        "cassandra:replicas=3",
        "dalli",
        "spymemcached",
    ];
    for spec in schemes {
        for edits in
            [&["add x:1"][..], &["remove n2"], &["down n1"], &["replace n3=y:1", "remove n0"]]
        {
            for keys in [None, Some(KeySource::counted(5000))] {
                if keys.is_none()
                    && ["jump", "anchor", "bounded", "dalli", "spymemcached"].contains(&spec)
                {
                    continue;
                }
                let case = format!("{spec}, {edits:?}, explicit keys: {}", keys.is_some());
                let parsed_edits = edits.iter().map(|edit| edit.parse().unwrap()).collect();
                let diff = Diff {
                    keys: keys.clone(),
                    ..Diff::new(parse_scheme(spec), build_named_cluster("n", 6), parsed_edits)
                };
                let diff = diff.run(Context::default()).unwrap();
                let plan = Plan::new(
                    parse_scheme(spec),
                    build_named_cluster("n", 6),
                    parse_steps(&[&edits.join("; ")]),
                );
                let step = run_plan(Plan { keys, ..plan }).steps.remove(0);
                assert_case_near(&case, step.moved_fraction, diff.moved_fraction, 1e-9);
                assert_case_near(&case, step.peak_to_mean, diff.after.evenness.peak_to_mean, 1e-9);
                assert_case_near(&case, step.unserved_fraction, diff.after.unserved_fraction, 1e-9);
            }
        }
    }
}

/// A long replacement takes its ranges from the first and last ring. HAProxy's arcs end between
/// points, and ketama's point counts depend on the total weight, so both have further ranges.
#[test]
fn long_replacement_has_the_exact_shares_of_single_steps() {
    let build_cluster = |new_count: usize| {
        let build_node = |index: usize| match index < new_count {
            true => Node::new(format!("10.0.1.{index}:80")).weighing(3.0),
            false => Node::new(format!("10.0.0.{index}:80")),
        };
        Cluster::new((0..16).map(build_node)).unwrap()
    };
    for spec in ["ring:vnodes=9", "ring:vnodes=9,bits=64,direction=ccw", "ketama", "haproxy"] {
        let replace_nodes = |old_count, new_count| {
            let rollout = Rollout::Replace(build_cluster(new_count), Order::Swap);
            let plan = Plan::new(parse_scheme(spec), build_cluster(old_count), rollout);
            run_plan(Plan { keys: Some(KeySource::Exact), ..plan }).steps
        };
        for (index, step) in replace_nodes(0, 16).iter().enumerate() {
            let expected = &replace_nodes(index, index + 1)[0];
            assert_eq!(step.moved_fraction, expected.moved_fraction, "{spec}, {step:?}");
            assert_eq!(step.peak_to_mean, expected.peak_to_mean, "{spec}, {step:?}");
        }
    }
}

#[test]
fn search_selects_the_batch_that_trying_every_size_would() {
    let new_cluster = build_named_cluster("new", 12);
    for rollout in [Rollout::Restart, Rollout::Replace(new_cluster, Order::Swap)] {
        for max_origin in [1.1, 3.0, 4.5, 7.0] {
            let max_origin = Some(max_origin);
            let traffic =
                Traffic { hit_rate: 0.9, rate: None, wait: None, window: 1.0, max_origin };
            let scheme = parse_scheme("ring:vnodes=10");
            let plan = Plan::new(scheme, build_named_cluster("old", 12), rollout.clone());
            let plan = Plan { traffic: Some(traffic), keys: Some(KeySource::Exact), ..plan };
            let is_passing = |&batch: &usize| {
                run_plan(Plan { batch: Some(batch), ..plan.clone() }).breaches.is_empty()
            };
            let expected =
                (1..=12).filter(is_passing).min_by_key(|&batch| 12_usize.div_ceil(batch));
            let outcome = run_plan(plan);
            assert_eq!(outcome.is_found, expected.is_some(), "{rollout:?}, {max_origin:?}");
            assert_eq!(outcome.batch, expected.or(Some(1)), "{rollout:?}, {max_origin:?}");
        }
    }
}

#[test]
fn recovered_node_is_stale_unless_restarted() {
    let measure_second_step = |recovery_step: &str| {
        let outcome = run_plan(Plan::new(
            parse_scheme("ring"),
            build_named_cluster("n", 5),
            parse_steps(&["down n1", recovery_step]),
        ));
        assert_eq!(outcome.net_moved, 0.0);
        let share = outcome.steps[0].moved_fraction;
        [outcome.steps[1].stale_fraction / share, outcome.steps[1].cold_fraction / share]
    };
    assert_eq!(measure_second_step("up n1"), [1.0, 0.0]);
    assert_eq!(measure_second_step("restart n1"), [0.0, 1.0]);
}

#[test]
fn new_redis_masters_inherit_the_old_slots() {
    let format_slot_table =
        |[a, b, c]: [&str; 3]| format!("name,slots\n{a},0-8191\n{b},8192-12287\n{c},12288-16383\n");
    let (old, new) = (format_slot_table(["a", "b", "c"]), format_slot_table(["d", "e", "f"]));
    let files = [("old", old.as_bytes()), ("new", new.as_bytes())];
    let (_, plan) = try_run_study("[plan]\ncluster = 'old'\nafter = 'new'", &files).unwrap();
    assert_eq!(crate::support::get_column(&plan, "steps", "moved_fraction"), [0.5, 0.25, 0.25]);
}

fn build_traffic(rate: f64, wait: Option<f64>, max_origin: Option<f64>) -> Option<Traffic> {
    Some(Traffic { hit_rate: 0.9, rate: Some(rate), wait, window: 1.0, max_origin })
}

/// The expected value is Σ(1 − exp(−λW)) over all keys divided by the read count, computed
/// independently for Zipf 1.0.
#[test]
fn empty_cache_miss_ratio_matches_the_formula() {
    let plan = Plan::new(parse_scheme("ring"), build_named_cluster("n", 4), Rollout::Restart);
    let plan = Plan {
        batch: Some(4),
        keys: Some(build_zipf_keys(1_000_000)),
        traffic: build_traffic(1e5, None, None),
        ..plan
    };
    assert_near(run_plan(plan).steps[0].miss_ratio.unwrap(), 0.1 + 0.9 * 0.3749, 1e-4);
}

#[test]
fn miss_counts_match_a_per_request_simulation() {
    const READS_PER_SECOND: usize = 1000;
    const WAIT_SECONDS: usize = 3;
    const ROUND_COUNT: usize = 60;
    let step_specs = ["down n1", "add x", "up n1; restart n2", "remove x", "restart n0"];
    let keys: Vec<_> =
        (1..=3000).map(|rank| (format!("k{rank}").into_bytes(), 1.0 / f64::from(rank))).collect();
    let key_distribution = WeightedIndex::new(keys.iter().map(|(_, weight)| weight)).unwrap();
    for spec in ["ring:vnodes=10", "modulo"] {
        let plan =
            Plan::new(parse_scheme(spec), build_named_cluster("n", 4), parse_steps(&step_specs));
        let key_source = Some(KeySource::Listed(keys.clone().into()));
        let outcome = run_plan(Plan {
            keys: key_source,
            traffic: build_traffic(READS_PER_SECOND as f64, Some(WAIT_SECONDS as f64), None),
            ..plan
        });

        let mut clusters = vec![build_named_cluster("n", 4)];
        for step in step_specs {
            let edits = step.split("; ").filter(|edit| !edit.starts_with("restart"));
            let edits: Vec<_> = edits.map(|edit| edit.parse().unwrap()).collect();
            clusters.push(clusters[clusters.len() - 1].edited(&edits).unwrap());
        }
        let locate_owners = |cluster: &Cluster| -> Vec<String> {
            let placement = crate::support::build_placement(spec, cluster);
            keys.iter().map(|(key, _)| crate::support::locate_node_names(&placement, key)).collect()
        };
        let owners: Vec<_> = clusters.iter().map(locate_owners).collect();
        let rng = &mut create_rng(14);
        let mut miss_counts = [0.0; 5];
        for _ in 0..ROUND_COUNT {
            let mut caches = HashMap::<&str, HashSet<usize>>::new();
            for (key_index, owner) in owners[0].iter().enumerate() {
                caches.entry(owner).or_default().insert(key_index);
            }
            for (step_index, text) in step_specs.iter().enumerate() {
                caches.remove(text.split_once("restart ").unwrap_or_default().1);
                let mut time = 0.0;
                loop {
                    time -= (1.0 - rng.random::<f64>()).ln() / READS_PER_SECOND as f64;
                    if time > WAIT_SECONDS as f64 {
                        break;
                    }
                    let key_index = key_distribution.sample(rng);
                    let is_miss = caches
                        .entry(&owners[step_index + 1][key_index])
                        .or_default()
                        .insert(key_index);
                    miss_counts[step_index] += f64::from(is_miss && time < 1.0);
                }
            }
        }
        for (step, miss_count) in outcome.steps.iter().zip(miss_counts) {
            let expected =
                (step.miss_ratio.unwrap() - 0.1) / 0.9 * (READS_PER_SECOND * ROUND_COUNT) as f64;
            assert_case_near(
                format_args!("{spec}, {step:?}"),
                miss_count,
                expected,
                4.0 * expected.sqrt(),
            );
        }
    }
}

#[test]
fn search_finds_the_fastest_batch_and_wait_within_the_limit() {
    let evaluate_plan = |batch, wait| {
        let plan = Plan::new(
            parse_scheme("ring"),
            build_named_cluster("old", 12),
            Rollout::Replace(build_named_cluster("new", 12), Order::Swap),
        );
        run_plan(Plan {
            batch,
            keys: Some(build_zipf_keys(20_000)),
            traffic: build_traffic(2000.0, wait, Some(3.0)),
            ..plan
        })
    };
    let best_plan = evaluate_plan(None, None);
    assert!(
        best_plan.is_found && best_plan.steps.iter().all(|step| step.origin_multiple <= Some(3.0))
    );
    let duration = (best_plan.steps.len() - 1) as f64 * best_plan.wait.unwrap();
    for batch in 1..12_usize {
        let wait = 0.98 * duration / (12_usize.div_ceil(batch) - 1) as f64;
        assert!(
            wait < 1.0 || !evaluate_plan(Some(batch), Some(wait)).breaches.is_empty(),
            "{batch}"
        );
    }
}

#[test]
fn command_rejects_invalid_steps_by_number_and_suggests_a_cheaper_rollout() {
    let files = [("old", &b"a\nb\nc\nd\ne\nf"[..]), ("new", b"u\nv\nw\nx\ny\nz")];
    let try_run_plan =
        |settings: &str| try_run_study(&format!("[plan]\ncluster = 'old'\n{settings}"), &files);
    assert_contains_all(
        try_run_plan("step = ['down a', 'up g']").unwrap_err(),
        &["step 2", "unknown node"],
    );
    let remove_all_settings = "after = 'new'\norder = 'remove-first'\nbatch = 6";
    assert_contains_all(try_run_plan(remove_all_settings).unwrap_err(), &["step 1", "no nodes"]);
    let (exit_code, result) =
        try_run_plan("after = 'new'\nhit-rate = 0.9\nmax-origin = 2").unwrap();
    assert_eq!((exit_code, get_summary_value(&result, "batch")), (1, 1.0));
    assert_contains_all(
        result.get_strings("findings").collect::<String>(),
        &["keep the old names"],
    );
}

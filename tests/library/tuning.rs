//! Tuned weights achieve the predicted metrics, and remap no more keys than a greedy search.

use ringlab::keys::KeySource;
use ringlab::placement::Shape;
use ringlab::study::{Context, Diff, Study, Tune};
use ringlab::{Cluster, Node, Placement};

use crate::support::{
    assert_case_contains_all, assert_case_near, assert_contains_all, assert_near,
    get_summary_value, join_lines, parse_scheme, run_on_cluster, try_run_study,
};

fn build_pool(weights: &[f64], seed: usize) -> Cluster {
    let build_node = |(host, &weight): (usize, &f64)| {
        let mut node = Node::new(format!("10.{seed}.0.{host}:11211")).weighing(weight);
        node.capacity = Some(1.0);
        node
    };
    Cluster::new(weights.iter().enumerate().map(build_node)).unwrap()
}

struct ChangeMetrics {
    peak_to_mean: f64,
    moved_fraction: f64,
}

fn measure_change(
    spec: &str,
    before: &Cluster,
    after: Cluster,
    keys: Option<KeySource>,
) -> ChangeMetrics {
    let diff = Diff {
        after: Some(after),
        keys,
        ..Diff::new(parse_scheme(spec), before.clone(), Vec::new())
    };
    let diff = diff.run(Context::default()).unwrap();
    ChangeMetrics {
        peak_to_mean: diff.after.evenness.peak_to_mean,
        moved_fraction: diff.moved_fraction,
    }
}

#[test]
fn tuned_weights_achieve_the_predicted_metrics() {
    for spec in ["ring", "nginx", "haproxy:mixed-ids=false", "twemproxy", "ketama", "envoy-ring"] {
        for keys in [None, Some(KeySource::counted(30_000))] {
            let before = build_pool(&[1.0; 12], 1);
            let tune = Tune { keys: keys.clone(), ..Tune::new(parse_scheme(spec), before.clone()) };
            let tune_result = tune.run(Context::default()).unwrap();
            let case =
                format!("{spec}, {}", if keys.is_some() { "generated keys" } else { "exact" });
            assert!(
                tune_result.peak_before > 1.05 && tune_result.peak_after <= 1.05,
                "{case}: {tune_result:?}"
            );
            let weights: Vec<_> = tune_result.nodes.iter().map(|node| node.new_weight).collect();
            let metrics = measure_change(spec, &before, build_pool(&weights, 1), keys);
            assert_case_near(&case, metrics.peak_to_mean, tune_result.peak_after, 1e-9);
            assert_case_near(&case, metrics.moved_fraction, tune_result.moved_fraction, 1e-9);
        }
    }
}

#[test]
fn greedy_search_remaps_no_fewer_keys_for_the_same_peak() {
    for (seed, spec) in
        ["nginx", "haproxy:mixed-ids=false", "twemproxy:hash=md5"].into_iter().enumerate()
    {
        let mut weights = vec![if spec == "nginx" { 8.0 } else { 30.0 }; 6];
        let before = build_pool(&weights, seed);
        let mut greedy_best = measure_change(spec, &before, before.clone(), None);
        for _ in 0..6 {
            let base_weights = weights.clone();
            for step_index in 0..12 {
                let mut candidate_weights = base_weights.clone();
                candidate_weights[step_index / 2] += [-1.0, 1.0][step_index % 2];
                let metrics =
                    measure_change(spec, &before, build_pool(&candidate_weights, seed), None);
                if metrics.peak_to_mean < greedy_best.peak_to_mean {
                    (greedy_best, weights) = (metrics, candidate_weights);
                }
            }
            let tune = Tune {
                peak: greedy_best.peak_to_mean,
                ..Tune::new(parse_scheme(spec), before.clone())
            };
            let tune_result = tune.run(Context::default()).unwrap();
            assert!(
                tune_result.meets_target()
                    && tune_result.moved_fraction <= greedy_best.moved_fraction + 1e-12,
                "{spec}"
            );
        }
    }
}

/// Returns the lowest peak-to-mean load in eleven rounds of dividing each weight by its load ratio.
fn run_proportional_scaling(spec: &str, names: &[String], initial_weight: f64) -> f64 {
    let mut weights = vec![initial_weight; names.len()];
    let mut min_peak = f64::INFINITY;
    for _ in 0..=11 {
        let build_node = |(name, &weight): (&String, &f64)| {
            Node::new(name.as_str()).weighing(if spec == "ketama" {
                weight.round()
            } else {
                weight
            })
        };
        let cluster = Cluster::new(names.iter().zip(&weights).map(build_node)).unwrap();
        let placement = parse_scheme(spec).scheme.place(&cluster).unwrap();
        for (weight, share) in weights.iter_mut().zip(compute_arc_shares(&placement)) {
            *weight /= share * names.len() as f64;
        }
        let max_share = compute_arc_shares(&placement).into_iter().fold(0.0, f64::max);
        min_peak = min_peak.min(max_share * names.len() as f64);
    }
    min_peak
}

/// Returns each node's fraction of a 32-bit ring.
fn compute_arc_shares(placement: &Placement) -> Vec<f64> {
    let Shape::Arcs(arcs) = placement.shape() else { panic!("expected a ring") };
    let mut shares = vec![0.0; placement.cluster().len()];
    let mut previous_end = arcs.ends()[arcs.ends().len() - 1] as u32;
    for (index, &end) in arcs.ends().iter().enumerate() {
        let length = (end as u32).wrapping_sub(previous_end);
        shares[arcs.get_holders(index)[0] as usize] += f64::from(length) / 2_f64.powi(32);
        previous_end = end as u32;
    }
    shares
}

#[test]
fn large_cluster_is_tuned_at_least_as_well_as_by_proportional_scaling() {
    let names: Vec<_> = (1..=1000).map(|index| format!("cache-{index}")).collect();
    for (spec, initial_weight) in [("ring", 1.0), ("ketama", 1000.0)] {
        let cluster = Cluster::of_names(names.iter().map(String::as_str)).unwrap();
        let result = Tune::new(parse_scheme(spec), cluster).run(Context::default()).unwrap();
        let reference_peak = run_proportional_scaling(spec, &names, initial_weight);
        assert!(
            result.peak_after <= result.target.max(reference_peak),
            "{spec}: peak {}, reference {reference_peak}",
            result.peak_after
        );
        assert!(spec != "ring" || result.meets_target(), "{spec}: peak {}", result.peak_after);
    }
}

#[test]
fn tuned_lines_are_valid_config_and_balance_recommends_tune() {
    let format_config =
        |servers: String| format!("p:\n  listen: 127.0.0.1:1\n  servers:\n{servers}");
    let before =
        format_config(join_lines((0..24).map(|host| format!("  - 10.0.0.{host}:11211:1 c{host}"))));
    let tune_result = run_on_cluster("tune", &before, "");
    let after = format_config(join_lines(
        tune_result.get("nodes").rows().map(|row| format!("  {}", row.get_text("line"))),
    ));
    let balance = run_on_cluster("balance", &after, "capacity = 'equal'");
    assert_near(
        get_summary_value(&balance, "peak_to_mean"),
        get_summary_value(&tune_result, "peak_after"),
        1e-12,
    );
    assert_contains_all(
        run_on_cluster("balance", &before, "").get_strings("findings").collect::<String>(),
        &["ringlab tune"],
    );
}

#[test]
fn tuned_envoy_lines_preserve_hash_keys() {
    let format_config = |hosts: String| {
        format!(
            "clusters:\n- name: c\n  lb_policy: RING_HASH\n  load_assignment:\n    endpoints:\n    - lb_endpoints:\n{hosts}"
        )
    };
    let format_host = |host| {
        format!(
            "      - {{ endpoint: {{ address: {{ socket_address: {{ address: 10.0.0.{host}, port_value: 80 }} }} }}, metadata: {{ filter_metadata: {{ envoy.lb: {{ hash_key: k{host} }} }} }} }}"
        )
    };
    let tune_result =
        run_on_cluster("tune", &format_config(join_lines((1..=5).map(format_host))), "peak = 1.02");
    let after = join_lines(
        tune_result.get("nodes").rows().map(|row| format!("      {}", row.get_text("line"))),
    );
    let balance = run_on_cluster("balance", &format_config(after), "capacity = 'equal'");
    assert_near(
        get_summary_value(&balance, "peak_to_mean"),
        get_summary_value(&tune_result, "peak_after"),
        1e-12,
    );
}

#[test]
fn missed_target_fails_and_reports_the_cause() {
    let nodes = join_lines((0..20).map(|node| format!("n{node}")));
    let run_tune = |settings: &str| {
        try_run_study(&format!("[tune]\ncluster = 'n'\n{settings}"), &[("n", nodes.as_bytes())])
    };
    for (settings, expected_cause) in [
        ("keys = 9000\npopularity = 'zipf:1.2'", "heaviest key"),
        ("max-moved = '0.1%'", "--max-moved 0.1%"),
    ] {
        let (exit_code, result) = run_tune(settings).unwrap();
        assert_eq!(exit_code, 1, "{settings}");
        assert_case_contains_all(
            settings,
            result.get_strings("findings").collect::<String>(),
            &[expected_cause],
        );
    }
    let files_with_down_node = [("n", &b"name,down\na,\nb,\nc,true"[..])];
    assert_eq!(
        try_run_study("[tune]\ncluster = 'n'\nscheme = 'ketama'\npeak = 2", &files_with_down_node)
            .unwrap()
            .0,
        1
    );
    assert_contains_all(run_tune("scheme = 'jump'").unwrap_err(), &["no weights"]);
}

//! Comparisons with theory and published tables. Tolerances derive from the trial count.

use ringlab::Cluster;
use ringlab::keys::KeySource;
use ringlab::study::{Context, Diff, Study};

use crate::support::{
    JsonResult, assert_case_near, assert_near, build_cluster, build_placement, get_column,
    get_summary, get_summary_value, join_lines, run_on_cluster, run_study,
};

fn compute_rms(values: &[f64]) -> f64 {
    (values.iter().map(|value| value * value).sum::<f64>() / values.len() as f64).sqrt()
}

fn compute_percentile(values: &mut [f64], quantile: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(quantile * values.len() as f64) as usize]
}

/// Returns each node's load divided by its fair share.
fn compute_load_ratios(
    scheme: &str,
    names: impl Iterator<Item = String>,
    keys: KeySource,
) -> Vec<f64> {
    // Unlike `Balance`, `Diff` does not also simulate failures and mitigations.
    let cluster = Cluster::of_names(names).unwrap();
    let diff = Diff::new(scheme.parse().unwrap(), cluster.clone(), Vec::new());
    let diff = Diff { after: Some(cluster), keys: Some(keys), ..diff };
    let outcome = diff.run(Context::default()).unwrap();
    outcome.before.nodes.iter().filter_map(|node| node.ratio).collect()
}

fn run_sweep(
    scheme: &str,
    node_count: u32,
    keys: &str,
    trial_count: u32,
    extra_settings: &str,
) -> JsonResult {
    run_study(&format!(
        "[sweep]\nscheme = '{scheme}'\nnodes = {node_count}\nkeys = '{keys}'\ntrials = {trial_count}\n{extra_settings}"
    ))
}

/// Asserts that the mean of `metric` raised to `power` is within 4 standard errors of `expected`
/// raised to `power`, plus 0.1% for rounding.
#[track_caller]
fn assert_mean(result: &JsonResult, metric: &str, power: i32, expected: f64) {
    let values: Vec<_> =
        get_column(result, "trials", metric).into_iter().map(|value| value.powi(power)).collect();
    let trial_count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / trial_count;
    let standard_error = (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>()
        / (trial_count - 1.0)
        / trial_count)
        .sqrt();
    assert!(
        standard_error < 0.03 * mean,
        "{metric}: standard error {standard_error} exceeds 3% of mean {mean}"
    );
    assert_near(mean, expected.powi(power), 4.0 * standard_error + 1e-3 * mean);
}

#[test]
fn ring_cv_and_peak_match_theory_for_random_points() {
    let ring = run_sweep("ring", 100, "exact", 400, "");
    assert_mean(&ring, "load_cv", 2, 0.0787);
    assert_mean(&ring, "peak_to_mean", 1, 1.2096);
    assert_mean(&run_sweep("ring:vnodes=1", 100, "exact", 3000, ""), "peak_to_mean", 1, 5.187);
}

#[test]
fn uniform_scheme_cv_equals_sampling_noise() {
    let modulo = run_sweep("modulo", 1000, "1M", 1, "");
    assert_near(get_summary_value(&modulo, "noise_cv_mean"), 0.0316, 1e-4);
    assert_near(
        get_summary_value(&modulo, "load_cv_mean"),
        0.0316,
        4.0 * 0.0316 / (2.0_f64 * 999.0).sqrt(),
    );

    let skewed = run_sweep("rendezvous", 50, "10k", 600, "popularity = 'zipf:1'");
    assert_near(get_summary_value(&skewed, "noise_cv_mean"), 0.917, 1e-3);
    assert_mean(&skewed, "load_cv", 2, 0.917);
}

#[test]
fn ring_variance_and_sampling_variance_add() {
    let (ring_variance, key_count) = (99.0 / 2001.0, 2000.0_f64);
    let expected = (ring_variance * (1.0 - 1.0 / key_count) + 99.0 / key_count).sqrt();
    // All trials of a sweep share their keys, so vary `seed` to resample the keys too.
    let cvs = (0..60).map(|seed| {
        get_summary_value(
            &run_sweep(
                "ring:vnodes=20",
                100,
                "2000",
                5,
                &format!("key-template = '{{hex}}'\nseed = {seed}"),
            ),
            "load_cv_mean",
        )
    });
    assert_near(compute_rms(&cvs.collect::<Vec<_>>()), expected, 0.02 * expected);
    assert_near(
        get_summary_value(&run_sweep("ring:vnodes=20", 100, "2000", 1, ""), "load_cv_theory"),
        expected,
        1e-12,
    );
}

#[test]
fn modulo_retention_follows_the_greatest_common_divisor() {
    let moved_fractions = get_column(
        &run_sweep("modulo", 10, "exact", 1, "change = ['add:1', 'add:2', 'add:100%']"),
        "trials",
        "moved_fraction",
    );
    let cases = [("add:1", 10.0 / 11.0), ("add:2", 10.0 / 12.0), ("add:100%", 0.5)];
    for (moved_fraction, (change, expected)) in moved_fractions.into_iter().zip(cases) {
        assert_case_near(change, moved_fraction, expected, 1e-12);
    }
    assert_near(
        get_summary_value(&run_sweep("modulo", 100_000, "exact", 1, ""), "moved_fraction_mean"),
        1.0 - 1.0 / 100_001.0,
        1e-12,
    );
}

#[test]
fn added_ring_node_share_is_beta_distributed() {
    let ring = run_sweep("ring:vnodes=20", 10, "exact", 4000, "");
    assert_mean(&ring, "moved_fraction", 1, 1.0 / 11.0);
    assert_mean(&ring, "moved_fraction", 2, (1.0_f64 / 11.0).hypot(0.0193));
    assert_eq!(get_summary_value(&ring, "needless_fraction_max"), 0.0);
}

#[test]
fn renaming_a_rendezvous_node_remaps_twice_its_share_minus_the_overlap() {
    assert_near(
        get_summary_value(
            &run_sweep("rendezvous", 4, "1M", 1, "change = 'replace:1'"),
            "moved_fraction_mean",
        ),
        0.4,
        0.002,
    );
}

#[test]
fn jump_remaps_most_keys_unless_the_last_node_is_removed() {
    for (removed_node, expected) in [(10, 0.10), (5, 0.59), (1, 0.99)] {
        let diff = run_on_cluster(
            "diff",
            &join_lines((1..=10).map(|node| format!("n{node}"))),
            &format!("scheme = 'jump'\nremove = 'n{removed_node}'"),
        );
        assert_case_near(
            format_args!("remove n{removed_node}"),
            get_summary_value(&diff, "moved_fraction"),
            expected,
            0.004,
        );
    }
    for (key, bucket_count, expected) in [(256, 1024, 520), (42, 57, 43), (0xDEAD_10CC, 666, 361)] {
        assert_eq!(
            build_placement("jump", &build_cluster(bucket_count)).assigner(0).assign(&[key]),
            [expected],
            "key {key}, {bucket_count} buckets"
        );
    }
}

#[test]
fn multi_probe_peak_converges_to_k_over_k_minus_one() {
    assert_near(
        get_summary_value(
            &run_sweep("multiprobe:probes=2", 1000, "5M", 9, "change = 'reweight:1'"),
            "peak_to_mean_median",
        ),
        2.0,
        0.1,
    );
    // Most nodes are at the peak load, so the median ratio estimates it without sampling noise.
    let names = (0..1000).map(|node| format!("node-{node}"));
    assert_near(
        compute_percentile(
            &mut compute_load_ratios("multiprobe", names, KeySource::counted(2_000_000)),
            0.5,
        ),
        1.05,
        0.025,
    );
}

#[test]
fn replicas_reduce_the_cv_of_a_single_vnode_ring() {
    assert_mean(
        &run_sweep("ring:vnodes=1,replicas=3", 50, "exact", 1500, ""),
        "load_cv",
        2,
        (47.0_f64 / (3.0 * 51.0)).sqrt(),
    );
}

#[test]
fn point_collisions_increase_the_cv() {
    assert_near(
        get_summary_value(
            &run_sweep("ring:vnodes=1000,bits=20", 256, "exact", 10, ""),
            "load_cv_mean",
        ),
        0.077,
        0.003,
    );
}

#[test]
fn weak_point_hashes_increase_the_cv() {
    for (hash, expected, tolerance) in [
        ("murmur3_32", 0.075, 0.012),
        ("xxh3", 0.075, 0.012),
        ("md5", 0.075, 0.012),
        ("crc32", 0.22, 0.01),
        ("fnv1a_32", 0.27, 0.01),
    ] {
        let ring = run_sweep(&format!("ring:hash={hash}"), 100, "exact", 1, "names = 'node-{i}'");
        assert_case_near(hash, get_summary_value(&ring, "load_cv_mean"), expected, tolerance);
    }
}

#[test]
fn ring_matches_the_lamping_and_veach_table() {
    let table = [
        (1, 0.997_906, 0.005, 5.25),
        (10, 0.315_181, 0.37, 1.98),
        (100, 0.099_699_6, 0.76, 1.28),
        (1000, 0.031_572_3, 0.92, 1.09),
    ];
    for (vnodes, standard_error, low_percentile, high_percentile) in table {
        let compute_trial_ratios = |trial| {
            let names = (0..2000).map(|node| format!("{trial}-{node}"));
            compute_load_ratios(&format!("ring:bits=64,vnodes={vnodes}"), names, KeySource::Exact)
        };
        let ring_count = [200, 200, 20, 10][(vnodes as u32).ilog10() as usize];
        let mut ratios: Vec<_> = (0..ring_count).flat_map(compute_trial_ratios).collect();
        let deviations: Vec<_> = ratios.iter().map(|ratio| ratio - 1.0).collect();
        assert_case_near(
            format_args!("vnodes={vnodes}"),
            compute_rms(&deviations),
            standard_error,
            0.01 * standard_error,
        );
        assert_case_near(
            format_args!("vnodes={vnodes}"),
            compute_percentile(&mut ratios, 0.005),
            low_percentile,
            (0.02 * low_percentile).max(0.0005),
        );
        assert_case_near(
            format_args!("vnodes={vnodes}"),
            compute_percentile(&mut ratios, 0.995),
            high_percentile,
            0.02 * high_percentile,
        );
    }
}

#[test]
fn ring_matches_the_chord_percentiles() {
    // The paper reads (0, 4.8) and (0.5, 1.6) from its plot; `low_percentile` and `high_percentile`
    // are from a simulation.
    for (vnodes, low_percentile, high_percentile) in [(1, 0.01, 4.63), (20, 0.51, 1.65)] {
        let ring = run_sweep(&format!("ring:vnodes={vnodes}"), 10_000, "1M", 10, "");
        assert_case_near(
            format_args!("vnodes={vnodes}"),
            get_summary_value(&ring, "p1_to_mean_mean"),
            low_percentile,
            0.012,
        );
        assert_case_near(
            format_args!("vnodes={vnodes}"),
            get_summary_value(&ring, "p99_to_mean_mean"),
            high_percentile,
            0.02 * high_percentile,
        );
    }
}

#[test]
fn weighted_maglev_slot_counts_match_envoy_documentation() {
    for name in ["envoy-maglev", "maglev"] {
        let shares = get_column(
            &run_on_cluster("balance", "a 1\nb 2", &format!("scheme = '{name}'")),
            "nodes",
            "share",
        );
        let slots: Vec<_> = shares.iter().map(|share| (share * 65537.0).round()).collect();
        assert_eq!(slots, [21_846.0, 43_691.0], "{name}");
    }
}

#[test]
fn identical_trials_count_once_and_have_no_percentiles() {
    for (scheme, extra_settings, distinct_trial_count) in [
        ("modulo", "same-keys = true", 1.0),
        ("modulo", "", 5.0),
        ("ring", "names = 'n{i}'", 1.0),
        ("ring", "", 5.0),
        ("modulo", "same-keys = true\nchange = 'remove:1'", 5.0),
    ] {
        let result = run_sweep(scheme, 10, "1000", 5, extra_settings);
        assert_eq!(
            (result.get("trials").rows().len(), get_summary_value(&result, "distinct_trials")),
            (5, distinct_trial_count),
            "{scheme}, {extra_settings:?}"
        );
        assert_eq!(
            get_summary(&result).get_number("moved_fraction_p95").is_some(),
            distinct_trial_count > 1.0,
            "{scheme}, {extra_settings:?}"
        );
    }
}

//! `size`, validated on independently seeded rings.

use crate::support::{
    assert_case_contains_all, assert_contains_all, assert_near, get_column, get_summary,
    get_summary_value, run_study,
};

/// Returns the fraction of 6,000 rings with `vnodes` whose peak-to-mean load is at most `peak`.
fn measure_success_rate(scheme: &str, vnodes: f64, settings: &str, peak: f64) -> f64 {
    let sweep = run_study(&format!(
        "[sweep]\nscheme = '{scheme}'\nvnodes = {vnodes}\ntrials = 6000\nseed = 99\n{settings}"
    ));
    get_column(&sweep, "trials", "peak_to_mean")
        .into_iter()
        .filter(|&trial_peak| trial_peak <= peak)
        .count() as f64
        / 6000.0
}

#[test]
fn recommended_size_meets_the_target_and_a_smaller_size_does_not() {
    let cases = [
        ("ring", "nodes = 10\nkeys = 'exact'", 1.25, "theory"),
        ("ring", "nodes = 6\nkeys = 'exact'\nweights = [8, 16]", 1.3, "theory"),
        ("ring", "nodes = 4\nkeys = '10k'", 1.3, "theory"),
        ("ring:replicas=2", "nodes = 8\nkeys = 'exact'", 1.2, "simulation"),
        ("ring:hash=fnv1a_32", "nodes = 5\nkeys = 'exact'", 1.5, "simulation"),
    ];
    for (scheme, settings, peak, method) in cases {
        let size = run_study(&format!(
            "[size]\nscheme = '{scheme}'\npeak = {peak}\nconfidence = '90%'\n{settings}"
        ));
        let vnodes = get_summary_value(&size, "vnodes");
        assert_eq!(get_summary(&size).get_text("method"), method, "{scheme}");
        assert!(
            measure_success_rate(scheme, vnodes, settings, peak) > 0.885,
            "{scheme} at {vnodes}"
        );
        assert!(
            measure_success_rate(scheme, (0.85 * vnodes * 8.0).floor() / 8.0, settings, peak)
                < 0.895,
            "{scheme} below {vnodes}"
        );
    }
}

/// With 6 keys per node, the 95th percentile of the peak is 2 over a wide range of sizes.
#[test]
fn size_for_very_few_keys_is_not_overstated() {
    let settings = "nodes = 5\nkeys = 30";
    let vnodes = get_summary_value(&run_study(&format!("[size]\npeak = 2\n{settings}")), "vnodes");
    assert!(measure_success_rate("ring", vnodes, settings, 2.0) > 0.94, "at {vnodes}");
    let smaller_vnodes = (0.75 * vnodes).floor();
    assert!(measure_success_rate("ring", smaller_vnodes, settings, 2.0) < 0.95, "below {vnodes}");
}

/// Random allocation would need thousands of tokens, and Cassandra limits `num_tokens` to 1,536.
#[test]
fn cassandra_size_respects_the_num_tokens_limit() {
    let size = run_study("[size]\nscheme = 'cassandra:allocate=random'\nnodes = 5\npeak = 1.02");
    assert_contains_all(
        get_summary(&size).get_text("obstacle"),
        &["tried", "The real system accepts at most 1,536"],
    );
}

/// The peak-to-mean load is not monotonic in `token_count`: it is lower at 5 than at 6, and at 7
/// than at 9.
#[test]
fn allocated_token_count_is_the_minimum_that_meets_the_target() {
    let settings = "nodes = 8\nkeys = 'exact'";
    let measure_peak = |token_count: u32| {
        let scheme = format!("cassandra:replicas=3,tokens={token_count}");
        let sweep = run_study(&format!("[sweep]\nscheme = '{scheme}'\ntrials = 3\n{settings}"));
        get_summary_value(&sweep, "peak_to_mean_mean")
    };
    for peak in [1.045, 1.03, 1.01] {
        let size = run_study(&format!(
            "[size]\nscheme = 'cassandra:replicas=3'\npeak = {peak}\n{settings}"
        ));
        let min_token_count = (1..=256)
            .find(|&token_count| measure_peak(token_count) <= peak)
            .unwrap_or_else(|| panic!("no token count up to 256 meets peak {peak}"));
        assert_eq!(get_summary_value(&size, "vnodes"), f64::from(min_token_count), "peak {peak}");
        assert_eq!(get_summary_value(&size, "fresh_share_met"), 1.0, "peak {peak}");
    }
}

/// Sampling noise from 100k keys on 2 nodes is negligible, but weighted keys select the simulation
/// method.
#[test]
fn simulated_size_is_within_2_percent_of_the_exact_value() {
    // With 2 nodes of v vnodes each, a node's load ratio is 2 × Beta(v, v). The probability that
    // the peak exceeds 1.1, 2 × P(Beta(v, v) > 0.55), falls to 0.05 at v = 192.
    assert_eq!(get_summary_value(&run_study("[size]\nnodes = 2\npeak = 1.1"), "vnodes"), 192.0);
    let size =
        run_study("[size]\nnodes = 2\npeak = 1.1\nkeys = '100k'\npopularity = 'lognormal:0.1'");
    assert_eq!(get_summary(&size).get_text("method"), "simulation");
    assert_near(get_summary_value(&size, "vnodes"), 192.0, 0.02 * 192.0);
    assert!(
        (get_summary_value(&size, "vnodes_low")..=get_summary_value(&size, "vnodes_high"))
            .contains(&192.0)
    );
}

#[test]
fn load_bound_below_the_target_needs_one_vnode() {
    assert_eq!(
        get_summary_value(
            &run_study("[size]\nscheme = 'bounded:factor=1.2'\nnodes = 5\npeak = 1.3\nkeys = 5000"),
            "vnodes"
        ),
        1.0
    );
}

#[test]
fn sampling_noise_can_make_a_target_unreachable() {
    let cases =
        [("keys = 10000", "sampling noise"), ("keys = '100k'\npopularity = 'zipf:1'", "key skew")];
    for (keys, cause) in cases {
        let size = run_study(&format!("[size]\nnodes = 50\npeak = 1.1\n{keys}"));
        assert_eq!(get_summary(&size).get_number("vnodes"), None, "{keys}");
        assert_case_contains_all(keys, get_summary(&size).get_text("obstacle"), &[cause]);
    }
}

/// Weights that are fitted to the keys, and a load cap, are not subject to sampling noise.
#[test]
fn noise_floor_is_claimed_for_vnode_counts_only() {
    let settings = "[size]\nnodes = 9\npeak = 1.05\nkeys = 4096\nkey-template = 'shard-{i}'";
    let size = run_study(settings);
    let obstacle = get_summary(&size).get_text("obstacle");
    assert_contains_all(obstacle, &["No vnode count", "ringlab tune", "--scheme bounded"]);
    assert!(!obstacle.contains("perfect"), "{obstacle}");
}

/// With CRC-32, groupcache's success rate is not monotonic in the vnode count.
#[test]
fn lower_bound_under_a_weak_hash_excludes_no_size_that_meets_the_target() {
    let settings = "nodes = 5\nkeys = 'exact'";
    let size = run_study(&format!(
        "[size]\nscheme = 'groupcache'\npeak = 1.25\nconfidence = 0.8\n{settings}"
    ));
    let measure_rate = |vnodes: f64| {
        let sweep = run_study(&format!(
            "[sweep]\nscheme = 'groupcache:vnodes={vnodes}'\ntrials = 4000\nseed = 99\n{settings}"
        ));
        let peaks = get_column(&sweep, "trials", "peak_to_mean");
        peaks.iter().filter(|&&peak| peak <= 1.25).count() as f64 / peaks.len() as f64
    };
    let low = get_summary_value(&size, "vnodes_low");
    assert!(low <= 38.0 && measure_rate(low - 1.0) < 0.8, "vnodes_low is {low}");
    assert!(measure_rate(get_summary_value(&size, "vnodes")) >= 0.79);
    let tried_sizes = get_column(&size, "sizes", "vnodes");
    assert!((1..=low as u32).all(|vnodes| tried_sizes.contains(&vnodes.into())), "{tried_sizes:?}");
}

/// With 2 replicas on 2 nodes, each node has half of the load whatever its weight.
#[test]
fn failed_search_claims_only_the_sizes_tried() {
    let size = run_study(
        "[size]\nscheme = 'ring:replicas=2'\nnodes = 2\nweights = [1, 3]\npeak = 1.9\nconfidence = 0.5",
    );
    let tried_count = get_column(&size, "sizes", "vnodes").len();
    assert_contains_all(
        get_summary(&size).get_text("obstacle"),
        &[&format!("None of the {tried_count} vnode counts tried")],
    );
}

//! Sweep statistics and findings.

use crate::support::{
    JsonResult, JsonRow, assert_case_near, assert_contains_all, assert_near, get_column,
    get_summary, get_summary_value, run_study,
};

fn run_sweep(settings: &str) -> JsonResult {
    run_study(&format!("[sweep]\n{settings}"))
}

fn join_findings(result: &JsonResult) -> String {
    result.get_strings("findings").collect::<Vec<_>>().join("\n")
}

#[test]
fn sweep_runs_until_the_target_precision_is_reached() {
    let result = run_sweep(
        "scheme = ['ring:vnodes=1', 'ring']\nnodes = 20\nkeys = 'exact'\nprecision = '8%'",
    );
    for row in result.get("summary").rows() {
        let get_mean_and_ci = |metric: &str| {
            ["mean", "ci"].map(|suffix| row.get_number(&format!("{metric}_{suffix}")).unwrap())
        };
        for ([mean, ci], offset) in [
            (get_mean_and_ci("moved_fraction"), 0.0),
            (get_mean_and_ci("load_cv"), 0.0),
            (get_mean_and_ci("peak_to_mean"), 1.0),
        ] {
            assert!(ci > 0.0 && ci <= 0.08 * (mean - offset), "mean {mean}, ci {ci}: {row:?}");
        }
        assert_eq!(row.get("precise"), true, "{row:?}");
    }
    // With 1 vnode the moved fraction has a CV of about 1, so it needs about (1.96 / 0.08)² trials.
    let trial_counts = get_column(&result, "summary", "trials");
    assert!(
        (400.0..1200.0).contains(&trial_counts[0]) && trial_counts[1] < 100.0,
        "{trial_counts:?}"
    );
    assert_eq!(result.get("trials").rows().len() as f64, trial_counts[0] + trial_counts[1]);
}

#[test]
fn row_that_misses_the_target_precision_is_reported() {
    // All trials of a ring use the same keys, so more trials cannot reduce the sampling error of
    // `keys = 3`.
    let result = run_sweep("scheme = 'ring:vnodes=10'\nnodes = 3\nkeys = 3");
    assert_eq!(get_summary(&result).get("precise"), false);
    assert_contains_all(join_findings(&result), &["wider than --precision"]);
}

#[test]
fn name_independent_schemes_get_new_keys_per_trial_by_default() {
    let settings = "scheme = ['jump', 'jumpback']\nnodes = 10\nkeys = '10k'\npopularity = 'zipf:1'\ntrials = 200";
    let fresh_keys_result = run_sweep(settings);
    for row in fresh_keys_result.get("summary").rows() {
        assert_case_near(
            format_args!("{row:?}"),
            row.get_number("moved_fraction_mean").unwrap(),
            1.0 / 11.0,
            1.5 * row.get_number("moved_fraction_ci").unwrap(),
        );
    }
    assert_contains_all(
        join_findings(&fresh_keys_result),
        &["Best balance: no significant difference"],
    );

    let same_keys_result = run_sweep(&format!("{settings}\nsame-keys = true"));
    assert_eq!(same_keys_result.get("trials").first(), fresh_keys_result.get("trials").first());
    assert_eq!(get_summary(&same_keys_result).get_number("moved_fraction_ci"), None);
    assert_eq!(get_column(&same_keys_result, "summary", "moved_fraction_tier"), [1.0, 1.0]);
    assert_ne!(
        run_sweep(&format!("{settings}\nseed = 1")).get("summary"),
        fresh_keys_result.get("summary")
    );
}

#[test]
fn keys_with_repeated_hash_tags_run_one_trial() {
    let result = run_sweep(
        "scheme = 'redis'\nnodes = 3\nkeys = 9000\nkey-template = '{{t{i%3000:05}}}:{i}'",
    );
    assert_eq!(get_summary_value(&result, "trials"), 1.0);
    assert_near(get_summary_value(&result, "noise_cv_mean"), (2.0_f64 / 3000.0).sqrt(), 1e-12);
}

#[test]
fn exact_value_has_zero_width_interval_and_single_ring_has_none() {
    assert_eq!(
        get_summary_value(&run_sweep("scheme = 'modulo'\nkeys = 'exact'"), "moved_fraction_ci"),
        0.0
    );
    let single_ring_result = run_sweep(
        "scheme = 'ring'\nnames = 'n{i}'\nnodes = 10\nkeys = 'exact'\ntrials = 50\nchange = 'remove:1'",
    );
    assert_eq!(get_summary(&single_ring_result).get_number("peak_to_mean_ci"), None);
    assert!(get_summary_value(&single_ring_result, "moved_fraction_ci") > 0.0);
    assert_contains_all(join_findings(&single_ring_result), &["One sample, not a mean: ring"]);
}

#[test]
fn schemes_that_differ_in_any_option_have_distinct_labels() {
    let hashes = run_sweep(
        "scheme = ['twemproxy:hash=crc32a', 'twemproxy:hash=crc32']\nnodes = 4\nkeys = '10k'",
    );
    assert_eq!(get_column(&hashes, "summary", "peak_to_mean_tier"), [1.0, 2.0]);
    assert_contains_all(
        join_findings(&hashes),
        &["Best balance: twemproxy (crc32a).", "  twemproxy, crc32 "],
    );
    let equivalent_schemes =
        run_sweep("scheme = ['ring', 'ring:vnodes=160']\nnodes = 4\nkeys = 'exact'");
    assert_contains_all(
        join_findings(&equivalent_schemes),
        &["  ring  ", "  ring:vnodes=160  ", "no significant difference"],
    );
}

#[test]
fn each_scheme_has_its_own_noise_floor() {
    let result = run_sweep("scheme = ['ring:replicas=3', 'jump']\nnodes = 20\nkeys = '10k'");
    assert_contains_all(find_ranking_line(&result, "jump"), &["sampling noise only"]);
    assert!(!find_ranking_line(&result, "ring").contains("sampling noise"));
}

#[test]
fn ideal_fraction_respects_replica_constraints() {
    let compute_ideal_fraction = |settings: &str| {
        get_summary_value(
            &run_sweep(&format!("{settings}\nkeys = 'exact'\ntrials = 1")),
            "ideal_fraction_mean",
        )
    };
    // Each zone keeps 1/3 of the replicas; the node's share of its zone goes from 1/2 to 4/5.
    assert_near(
        compute_ideal_fraction(
            "scheme = 'ring:replicas=3'\nnodes = 6\nzones = 3\nchange = 'reweight:4'",
        ),
        0.1,
        1e-9,
    );
    // The node goes from holding 1/2 of the keys to all of them, which is 1/6 of the replicas.
    assert_near(
        compute_ideal_fraction("scheme = 'ring:replicas=3'\nnodes = 6\nchange = 'reweight:40'"),
        1.0 / 6.0,
        1e-9,
    );
    // The simple strategy ignores zones, so the node's share goes from 1/6 to 2/7.
    let simple_strategy_settings = "scheme = 'cassandra:replicas=3,strategy=simple'\nnodes = 6\nzones = 3\nchange = 'reweight:2'";
    assert_near(compute_ideal_fraction(simple_strategy_settings), 2.0 / 7.0 - 1.0 / 6.0, 1e-9);
}

#[test]
fn row_is_independent_of_other_rows() {
    let compute_peak = |changes| {
        get_summary_value(
            &run_sweep(&format!("scheme = 'anchor'\nkeys = '10k'\nchange = '{changes}'")),
            "peak_to_mean_mean",
        )
    };
    assert_eq!(compute_peak("add:1"), compute_peak("add:1,add:500%"));
}

#[test]
fn remapping_between_unchanged_nodes_is_reported_by_cluster_size() {
    let result = run_sweep("scheme = 'ketama'\nnodes = '24..52'\nkeys = 'exact'\ntrials = 2");
    assert_contains_all(
        join_findings(&result),
        &["At 24, 25, 46, 47, 49 and 50 nodes, these schemes remap", "unchanged nodes: ketama"],
    );
}

#[test]
fn high_variance_scheme_does_not_make_two_others_equivalent() {
    let schemes = "scheme = ['maglev', 'ring:vnodes=1000', 'ring:vnodes=1']";
    let result = run_sweep(&format!("{schemes}\nnodes = 4\nkeys = 'exact'\ntrials = 8"));
    assert_eq!(get_column(&result, "summary", "peak_to_mean_tier"), [1.0; 3]);
    assert_eq!(
        find_comparison(&result, "ring:vnodes=1000", "peak_to_mean").get("significant"),
        true
    );
    assert!(!join_findings(&result).contains("Best balance: no significant difference"));
}

/// Returns the first detail line of the summary that is about `scheme`.
fn find_ranking_line(result: &JsonResult, scheme: &str) -> String {
    result.get_strings("findings").find(|line| line.starts_with(&format!("  {scheme}"))).unwrap()
}

fn find_comparison<'a>(result: &'a JsonResult, spec: &str, measure: &str) -> JsonRow<'a> {
    let mut rows = result.get("comparisons").rows();
    rows.find(|row| row.get_text("spec") == spec && row.get_text("measure") == measure).unwrap()
}

#[test]
fn imprecise_row_does_not_hide_a_difference_in_remapping() {
    let result =
        run_sweep("scheme = ['ring:vnodes=1', 'ring', 'maglev']\nnodes = 10\nkeys = 'exact'");
    assert_eq!(result.get("comparisons").rows().len(), 3 * 3);
    let comparison = find_comparison(&result, "maglev", "moved_fraction");
    assert_eq!(comparison.get_text("best"), "ring");
    assert_eq!(comparison.get("significant"), true);
    let means = get_column(&result, "summary", "moved_fraction_mean");
    assert_near(comparison.get_number("difference").unwrap(), means[2] - means[1], 1e-15);
    // A simultaneous interval is wider than the 95% interval of one difference.
    let half_widths = get_column(&result, "summary", "moved_fraction_ci");
    assert!(comparison.get_number("difference_ci").unwrap() > half_widths[1].hypot(half_widths[2]));
}

#[test]
fn remapping_less_than_the_ideal_does_not_rank_higher() {
    let result = run_sweep("scheme = ['haproxy', 'jump']\nnodes = 10\nkeys = '100k'");
    let means = get_column(&result, "summary", "moved_fraction_mean");
    assert!(means[0] < 0.95 / 11.0, "{means:?}");
    assert_eq!(get_column(&result, "summary", "moved_fraction_tier"), [1.0, 1.0]);
    let comparison = find_comparison(&result, "jump", "moved_fraction");
    assert_eq!(comparison.get_text("best"), "jump");
    assert!(!join_findings(&result).contains("Fewest keys remapped: haproxy"));
}

#[test]
fn exact_shares_do_not_rank_a_weak_key_hash_first() {
    let schemes = "scheme = ['twemproxy:hash=md5', 'ring:hash=java,point-hash=xxh3']";
    let result = run_sweep(&format!("{schemes}\nnodes = 24\nkeys = 'exact'\ntrials = 20"));
    let comparison = find_comparison(&result, "ring:hash=java,point-hash=xxh3", "peak_to_mean");
    assert_eq!(comparison.get_text("best"), "twemproxy:hash=md5");
    assert!(comparison.get("significant").is_null());
    assert_contains_all(
        join_findings(&result),
        &["Exact shares hide the effect of a weak key hash (java)"],
    );
    assert!(!join_findings(&result).contains("Best balance"));
}

#[test]
fn skewed_popularity_is_not_called_sampling_noise() {
    let settings = "scheme = 'jump'\nnodes = 24\nkeys = '10k'\ntrials = 20";
    assert_contains_all(find_ranking_line(&run_sweep(settings), "jump"), &["sampling noise only"]);
    let skewed_result = run_sweep(&format!("{settings}\npopularity = 'zipf:0.9'"));
    assert_contains_all(find_ranking_line(&skewed_result, "jump"), &["due to key skew"]);
}

#[test]
fn changes_swept_together_equal_changes_swept_separately() {
    // `add:70` enlarges the tables of `anchor`, and `remove:9` is skipped.
    let changes = ["remove:1", "remove:9", "add:70", "replace:2", "add:1"];
    let schemes = ringlab::catalog::TEXTBOOK.iter().map(|entry| entry.name);
    let schemes: Vec<_> = schemes.chain(["anchor:shards=50", "go-redis", "guava"]).collect();
    let list_trials = |changes: &[&str]| -> Vec<String> {
        let settings = format!("scheme = {schemes:?}\nchange = {changes:?}\nnodes = [6, 8]");
        let result = run_sweep(&format!("{settings}\nkeys = 3000\ntrials = 2"));
        result.get("trials").rows().map(|row| format!("{row:?}")).collect()
    };
    let supported_changes = changes.into_iter().filter(|&change| change != "remove:9");
    let mut expected: Vec<_> =
        supported_changes.flat_map(|change| list_trials(&[change])).collect();
    let mut actual = list_trials(&changes);
    expected.sort();
    actual.sort();
    assert_eq!(actual, expected);
}

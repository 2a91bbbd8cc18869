//! Edge cases of thresholds and findings.

use crate::support::{
    JsonResult, assert_case_near, assert_contains_all, assert_near, get_column, get_summary,
    get_summary_value, join_lines, resolve_project_path, run_on_cluster, try_run_study,
};

fn try_run_diff(before: &str, after: &str, settings: &str) -> Result<(i32, JsonResult), String> {
    let table = format!("[diff]\ncluster = 'old'\nafter = 'new'\n{settings}");
    try_run_study(&table, &[("old", before.as_bytes()), ("new", after.as_bytes())])
}

fn try_run_on_cluster(
    command: &str,
    cluster: &str,
    settings: &str,
) -> Result<(i32, JsonResult), String> {
    try_run_study(&format!("[{command}]\ncluster = 'n'\n{settings}"), &[("n", cluster.as_bytes())])
}

fn join_findings(result: &JsonResult) -> String {
    result.get_strings("findings").collect::<Vec<_>>().join(" ")
}

fn format_haproxy_config(balance: &str, [first_host, second_host]: [u8; 2]) -> String {
    format!(
        "backend b\nbalance {balance}\nhash-type consistent\nserver s1 10.0.0.{first_host}:80\nserver s2 10.0.0.{second_host}:80\n"
    )
}

/// Each entry of `servers` is the last octet of an IPv4 address and an alias.
fn format_twemproxy_config(settings: &str, servers: &[(u8, &str)]) -> String {
    let servers = servers.iter().map(|(host, alias)| format!("   - 10.0.0.{host}:11300:1 {alias}"));
    format!("p:\n  listen: 127.0.0.1:1\n  hash: md5\n{settings}  servers:\n{}", join_lines(servers))
}

fn format_node_list(node_count: usize) -> String {
    join_lines((0..node_count).map(|node| format!("n{node}")))
}

fn format_rack_node_list() -> String {
    join_lines((0..12).map(|node| format!("n{node} 1 z{}", node % 3)))
}

#[test]
fn remapping_is_measured_by_machine_not_by_name() {
    let (before, after) =
        (format_haproxy_config("uri", [1, 2]), format_haproxy_config("uri", [2, 1]));
    let (exit_code, diff) = try_run_diff(&before, &after, "max-moved = '1%'").unwrap();
    assert_eq!((exit_code, get_summary_value(&diff, "moved_fraction")), (1, 1.0));
    assert_eq!(try_run_diff(&before, &after, "max-moved = '1%'\nby-name = true").unwrap().0, 0);

    // A live twemproxy remapped 68.9% of 3,000 keys.
    let before = format_twemproxy_config("", &[(1, "plum"), (2, "pear"), (3, "lime")]);
    let after = format_twemproxy_config("", &[(2, "plum"), (1, "pear"), (3, "lime")]);
    assert_near(
        get_summary_value(&try_run_diff(&before, &after, "").unwrap().1, "moved_fraction"),
        0.689,
        0.026,
    );

    let shares = get_column(&run_on_cluster("balance", &before, ""), "nodes", "share");
    let replace_diff = run_on_cluster("diff", &before, "replace = 'pear=pear'");
    assert_near(get_summary_value(&replace_diff, "moved_fraction"), shares[1], 1e-12);

    let shared_host_config =
        format_twemproxy_config("", &[(1, "plum"), (1, "pear"), (1, "lime"), (2, "date")]);
    assert_near(
        get_summary_value(
            &run_on_cluster("balance", &shared_host_config, ""),
            "unserved_until_removed",
        ),
        0.736,
        5e-4,
    );
}

#[test]
fn changing_the_hashed_field_is_never_reported_as_zero_remapping() {
    let [uri, source, whole] =
        ["uri", "source", "uri whole"].map(|key| format_haproxy_config(key, [1, 2]));
    assert_contains_all(try_run_diff(&uri, &source, "").unwrap_err(), &["uri", "source"]);
    assert_contains_all(try_run_diff(&uri, &whole, "").unwrap_err(), &["--key-file"]);
    let with_queries = try_run_diff(&uri, &whole, "key-template = '/{i}?q={hex}'").unwrap().1;
    assert_near(get_summary_value(&with_queries, "moved_fraction"), 0.49, 0.03);

    let servers = [(1, "a"), (2, "b")];
    let hash_tag_config = format_twemproxy_config("  hash_tag: \"{}\"\n", &servers);
    assert_contains_all(
        try_run_diff(&format_twemproxy_config("", &servers), &hash_tag_config, "").unwrap_err(),
        &["hash tag"],
    );
}

#[test]
fn changing_one_option_preserves_the_other_options() {
    let settings = "scheme = 'twemproxy:hash=md5'\nto-scheme = 'twemproxy:eject=false'";
    assert_eq!(
        get_summary_value(
            &run_on_cluster("diff", &format_node_list(6), settings),
            "moved_fraction"
        ),
        0.0
    );
}

#[test]
fn remapping_from_scaling_all_weights_is_entirely_excess() {
    let diff = run_on_cluster("diff", "a\nb", "scheme = 'nginx'\nreweight = ['a=10', 'b=10']");
    assert!(get_summary_value(&diff, "moved_fraction") > 0.3);
    assert_eq!(
        get_summary_value(&diff, "excess_fraction"),
        get_summary_value(&diff, "moved_fraction")
    );
    assert!(!join_findings(&diff).contains("Nothing moves"));
}

#[test]
fn capacities_set_the_fair_shares() {
    // Weights 3 and 1 give shares of 3/4 and 1/4.
    let check_threshold = |capacity| {
        let settings = format!("scheme = 'maglev'\nmax-peak = 1.1\n{capacity}");
        try_run_on_cluster("balance", "a 3\nb 1", &settings).unwrap()
    };
    assert_eq!(check_threshold("").0, 0);
    let (exit_code, equal_capacity_result) = check_threshold("capacity = 'equal'");
    assert_eq!(exit_code, 1);
    assert_near(get_summary_value(&equal_capacity_result, "peak_to_mean"), 1.5, 1e-3);
}

#[test]
fn weak_hash_is_evaluated_only_with_keys() {
    let config = "backend b\nbalance uri\nhash-type consistent djb2\nserver-template s 1-8 10.0.0.1:80 weight 100\n";
    let balance = run_on_cluster("balance", config, "");
    assert_eq!(get_summary(&balance).get_number("hash_cv"), None);
    assert_contains_all(join_findings(&balance), &["djb2 is a weak hash", "2.24×"]);

    let order_key_settings = "scheme = 'twemproxy'\nkeys = '100k'\nkey-template = 'order:{i}'";
    assert_contains_all(
        join_findings(&run_on_cluster("balance", &format_node_list(24), order_key_settings)),
        &["hash=md5 gives a peak"],
    );
}

#[test]
fn with_one_replica_per_rack_quorum_loss_requires_two_racks() {
    let check_quorum_loss = |edits: &str| {
        let settings =
            format!("scheme = 'cassandra:replicas=3,allocate=random'\nmax-peak = 9\n{edits}");
        let (exit_code, diff) =
            try_run_on_cluster("diff", &format_rack_node_list(), &settings).unwrap();
        assert_eq!(get_summary_value(&diff, "unserved_fraction"), 0.0);
        (exit_code, get_summary_value(&diff, "no_quorum_fraction") > 0.0)
    };
    assert_eq!(check_quorum_loss("down-zone = 'z0'"), (0, false));
    assert_eq!(check_quorum_loss("down = ['n0', 'n3']"), (0, false));
    assert_eq!(check_quorum_loss("down = ['n0', 'n1']"), (1, true));
    assert_contains_all(
        try_run_on_cluster("balance", &format_rack_node_list(), "scheme = 'cassandra'")
            .unwrap_err(),
        &["replicas="],
    );
    assert_contains_all(
        try_run_on_cluster("diff", &format_rack_node_list(), "add = 'e'\nzone = 'e=Z1'")
            .unwrap_err(),
        &["`Z1`"],
    );
}

/// With 3 replicas, a key loses quorum for 3 of the n(n − 1)/2 node pairs, under any scheme.
#[test]
fn mean_two_node_quorum_loss_is_six_over_n_times_n_minus_one() {
    for scheme in ["ring:replicas=3,vnodes=4", "cassandra:replicas=3"] {
        let mut no_quorum_sum = 0.0;
        for (first_node, second_node) in (0..6).flat_map(|first_node| {
            (0..first_node).map(move |second_node| (first_node, second_node))
        }) {
            let settings =
                format!("scheme = '{scheme}'\ndown = ['n{first_node}', 'n{second_node}']");
            no_quorum_sum += get_summary_value(
                &run_on_cluster("diff", &format_node_list(6), &settings),
                "no_quorum_fraction",
            );
        }
        if scheme.starts_with("cassandra") {
            assert_case_near(scheme, no_quorum_sum / 15.0, 6.0 / 30.0, 1e-9);
        } else {
            // A ring reassigns a down node's keys to its successors, so no key loses its quorum.
            assert_eq!(no_quorum_sum, 0.0, "{scheme}");
        }
    }
}

#[test]
fn zone_imbalance_is_not_attributed_to_tokens() {
    let nodes = "name,zone,down\na1,a,\na2,a,\na3,a,true\nb1,b,\nb2,b,\nc1,c,\nc2,c,\n";
    let settings = "scheme = 'cassandra:replicas=3,tokens=10000,allocate=random'";
    assert_eq!(
        get_summary(&run_on_cluster("balance", nodes, settings)).get_text("main_cause"),
        "zones"
    );
}

#[test]
fn removing_a_down_node_that_holds_keys_counts_toward_the_ideal() {
    let diff =
        run_on_cluster("diff", "name,down\na,\nb,\nc,true", "scheme = 'ketama'\nremove = 'c'");
    assert_near(get_summary_value(&diff, "ideal_fraction"), 1.0 / 3.0, 1e-12);
}

#[test]
fn default_key_count_does_not_fail_a_uniform_scheme() {
    let (exit_code, balance) = try_run_on_cluster(
        "balance",
        &format_node_list(1000),
        "scheme = 'jumpback'\nmax-peak = 1.05",
    )
    .unwrap();
    assert_eq!(exit_code, 0);
    assert!(!join_findings(&balance).contains("within 1%"));
}

#[test]
fn rehashing_schemes_report_the_worst_failure_without_explicit_keys() {
    for scheme in ["dalli", "spymemcached", "nginx:method=hash"] {
        let nodes = join_lines((1..=4).map(|host| format!("10.0.0.{host}:11211")));
        let balance = run_on_cluster("balance", &nodes, &format!("scheme = '{scheme}'"));
        let worst_node = get_summary(&balance).get_text("worst_to_lose");
        let diff =
            run_on_cluster("diff", &nodes, &format!("scheme = '{scheme}'\ndown = '{worst_node}'"));
        let peak = diff.get("after").first().get_number("peak_to_mean").unwrap();
        assert_case_near(scheme, get_summary_value(&balance, "peak_after_loss"), peak, 1e-12);
    }
}

#[test]
fn edits_apply_in_order() {
    // A node added after a removal reuses the removed node's bucket.
    let compute_moved_fraction = |edits| {
        get_summary_value(&run_on_cluster("diff", &format_node_list(4), edits), "moved_fraction")
    };
    assert_near(compute_moved_fraction("scheme = 'anchor'\nremove = 'n0'\nadd = 'e'"), 0.25, 0.005);
    assert_near(compute_moved_fraction("scheme = 'anchor'\nadd = 'e'\nremove = 'n0'"), 0.4, 0.005);
}

#[test]
fn json_lists_are_not_truncated() {
    let diff = try_run_diff("n0", &format_node_list(37), "").unwrap().1;
    assert_eq!(diff.get_strings("only_after").count(), 36);
}

#[test]
fn redis_reports_top_tags_detects_partial_dumps_and_rebalances_minimally() {
    let tag_settings = "scheme = 'redis'\nkeys = 900\nkey-template = '{{t{i%3}}}:{i}'\ntop = 3";
    let balance = run_on_cluster("balance", &format_node_list(3), tag_settings);
    assert_eq!(balance.get("top_tags").first().get_text("key"), "t0");

    let placement = crate::support::build_placement("redis", &crate::support::build_cluster(3));
    let keys = (0..9000).map(|index| format!("user:{index}"));
    let single_node_keys = join_lines(
        keys.filter(|key| crate::support::locate_node_names(&placement, key) == "node-0:11211"),
    );
    let table = "[balance]\ncluster = 'n'\nscheme = 'redis'\nkey-file = 'k'";
    let (_, balance) =
        try_run_study(table, &[("n", b"a\nb\nc"), ("k", single_node_keys.as_bytes())]).unwrap();
    assert_contains_all(join_findings(&balance), &["scan them all"]);

    let nodes =
        std::fs::read_to_string(resolve_project_path("tests/configs/redis-two-empty-masters.txt"))
            .unwrap();
    let diff = run_on_cluster("diff", &nodes, "rebalance = true");
    assert_near(get_summary_value(&diff, "moved_fraction"), 1.0 / 3.0, 1e-3);
    assert_eq!(
        [
            get_summary_value(&diff, "excess_fraction"),
            get_summary_value(&diff, "needless_fraction")
        ],
        [0.0; 2]
    );
}

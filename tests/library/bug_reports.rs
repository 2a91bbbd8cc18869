//! Cases from public bug reports, each with its expected diagnosis.

use crate::support::{
    assert_case_near, assert_contains_all, assert_near, get_column, get_summary, get_summary_value,
    join_lines, run_on_cluster, try_run_study,
};

fn format_envoy_hosts(host_count: u32) -> String {
    join_lines((0..host_count).map(|host| format!("10.0.{}.{}:6379", host / 256, host % 256)))
}

#[test]
fn envoy_pr_5846_matches_to_every_digit() {
    for (host_count, expected_cv, resolution) in
        [(100, 0.044_915_3, 1e-7), (200, 0.073_941_6, 1e-7), (500, 0.113_084, 1e-6)]
    {
        let balance = run_on_cluster(
            "balance",
            &format_envoy_hosts(host_count),
            "scheme = 'envoy-ring:min-size=65536'\nkeys = 100000\nkey-template = '{le64}'",
        );
        assert_case_near(
            format_args!("{host_count} hosts"),
            get_summary_value(&balance, "load_cv"),
            expected_cv,
            resolution / 2.0,
        );
        assert_eq!(get_summary_value(&balance, "hash_cv"), 0.0, "{host_count} hosts");
    }
}

#[test]
fn skipper_1796_is_caused_by_poor_point_distribution() {
    let nodes = join_lines((9001..=9010).map(|port| format!("http://127.0.0.1:{port}")));
    let keys = join_lines((1..=99_999).map(|index| format!("sku-{index}")));
    let table = "[balance]\ncluster = 'nodes'\nscheme = 'ring:vnodes=1,label={node},hash=fnv1a_32'\nkey-file = 'keys'";
    let (_, balance) =
        try_run_study(table, &[("nodes", nodes.as_bytes()), ("keys", keys.as_bytes())]).unwrap();
    assert_eq!(
        get_column(&balance, "nodes", "load"),
        [1948, 384, 755, 397, 391, 377, 387, 435, 94086, 839].map(f64::from)
    );
    assert_eq!(
        [get_summary(&balance).get_text("fullest"), get_summary(&balance).get_text("main_cause")],
        ["http://127.0.0.1:9009", "hash"]
    );
}

#[test]
fn twemproxy_175_is_caused_by_a_15_bit_hash() {
    for keys in ["keys = 'exact'", "keys = 100000\nkey-template = 'key-{i}'"] {
        let balance = run_on_cluster(
            "balance",
            "server1\nserver2\nserver3\nserver4",
            &format!("scheme = 'twemproxy:hash=crc32'\n{keys}"),
        );
        assert_eq!(
            (
                get_summary_value(&balance, "peak_to_mean"),
                get_summary(&balance).get_text("main_cause")
            ),
            (4.0, "hash"),
            "{keys}"
        );
    }
}

#[test]
fn envoy_22558_remaps_keys_between_unchanged_hosts() {
    let diff = run_on_cluster(
        "diff",
        &format_envoy_hosts(10),
        "scheme = 'envoy-ring'\nremove = '10.0.0.9:6379'",
    );
    assert_near(get_summary_value(&diff, "moved_fraction"), 0.188, 0.0005);
    assert_near(get_summary_value(&diff, "needless_fraction"), 0.076, 0.0005);
}

#[test]
fn haproxy_ingress_823_remaps_all_keys_unless_servers_have_ids() {
    for ([a, b], expected_moved) in
        [(["a 10.0.0.1", "b 10.0.0.2"], 1.0), (["a 10.0.0.1 id 1", "b 10.0.0.2 id 2"], 0.0)]
    {
        let format_config = |first, second| {
            format!(
                "backend pool\n balance uri\n hash-type consistent\n server {first}\n server {second}\n"
            )
        };
        let files = [("old", format_config(a, b)), ("new", format_config(b, a))];
        let files = files.each_ref().map(|(name, text)| (*name, text.as_bytes()));
        assert_eq!(
            get_summary_value(
                &try_run_study("[diff]\ncluster = 'old'\nafter = 'new'", &files).unwrap().1,
                "moved_fraction"
            ),
            expected_moved,
            "{a}, {b}"
        );
    }
}

#[test]
fn mimir_4863_is_caused_by_sampling_noise() {
    let balance = run_on_cluster(
        "balance",
        &join_lines((0..180).map(|node| format!("store-gateway-{node}"))),
        "scheme = 'ring:vnodes=512'\nkeys = 10000",
    );
    assert_near(get_summary_value(&balance, "chance_cv"), 0.13, 0.005);
    assert_near(get_summary_value(&balance, "placement_cv"), 0.044, 0.007);
    assert_eq!(get_summary(&balance).get_text("main_cause"), "chance");
    assert_contains_all(get_summary(&balance).get_text("advice"), &["vnodes=2048 is no fix"]);
}

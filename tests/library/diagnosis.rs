//! Diagnostics from `balance` and `diff`.

use crate::support::{
    assert_case_contains_all, assert_contains_all, assert_near, get_summary, get_summary_value,
    join_lines, run_on_cluster, try_run_study,
};

fn format_node_list(node_count: usize) -> String {
    join_lines((0..node_count).map(|node| format!("n{node}")))
}

#[test]
fn main_cause_of_imbalance_is_identified() {
    let zoned_nodes = join_lines(
        (0..12).map(|node| format!("n{node} 1 {}", ["a", "b", "c", "c", "c", "c"][node % 6])),
    );
    let cases = [
        (format_node_list(20), "scheme = 'ring:vnodes=4'\nkeys = '1M'", "placement", "vnodes=16"),
        (format_node_list(20), "keys = '100k'\npopularity = 'zipf:1.2'", "chance", "key skew"),
        (format_node_list(20), "scheme = 'rendezvous'\nkeys = 500", "chance", "too few keys"),
        (
            format_node_list(20),
            "scheme = 'ring:hash=java,point-hash=xxh3'\nkeys = '100k'",
            "hash",
            "distributes these keys poorly",
        ),
        (
            format_node_list(31),
            "scheme = 'modulo:hash=java'\nkeys = '10k'\nkey-template = 'k{i}'",
            "hash",
            "distributes these keys poorly",
        ),
        (format_node_list(100), "scheme = 'ring:hash=fnv1a_64'", "hash", "virtual nodes poorly"),
        (zoned_nodes.clone(), "scheme = 'ring:replicas=3'", "zones", "zones of unequal size"),
        (
            zoned_nodes,
            "scheme = 'rendezvous:replicas=3'\nkeys = '100k'",
            "zones",
            "even a perfect scheme",
        ),
        (format_node_list(20), "scheme = 'haproxy'", "placement", "all weights by 4"),
        // Ketama allocates 160 points per node, regardless of the total weight.
        (
            format_node_list(20),
            "scheme = 'ketama'",
            "placement",
            "own unequal ranges of hash values",
        ),
        (format_node_list(256), "scheme = 'ring:vnodes=1000,bits=20'", "hash", "only 20 bits"),
        (
            format_node_list(3) + "big 4",
            "scheme = 'ring:replicas=3'",
            "placement",
            "one replica of each key",
        ),
        (
            format_node_list(3) + "big 4",
            "scheme = 'rendezvous:replicas=3'",
            "placement",
            "one replica of each key",
        ),
        (
            format_node_list(30) + "big 2",
            "scheme = 'ring:replicas=2,vnodes=4'",
            "placement",
            "vnodes=16",
        ),
        (format_node_list(20), "scheme = 'maglev'", "none", "within 1%"),
    ];
    for (cluster, settings, cause, advice) in cases {
        let balance = run_on_cluster("balance", &cluster, settings);
        assert_eq!(get_summary(&balance).get_text("main_cause"), cause, "{settings}");
        assert_case_contains_all(settings, get_summary(&balance).get_text("advice"), &[advice]);
    }
}

#[test]
fn good_hash_is_not_reported_as_a_cause() {
    for seed in 0..120 {
        let (vnodes, keys, popularity) = (
            [1, 10, 160][seed % 3],
            [30, 1000, 50_000][seed / 3 % 3],
            ["uniform", "zipf:1"][seed % 2],
        );
        let cluster = join_lines((0..2 + seed % 17).map(|node| format!("n{seed}-{node}")));
        let settings = format!(
            "scheme = 'ring:vnodes={vnodes}'\nkeys = {keys}\npopularity = '{popularity}'\nkey-template = '{{hex}}'\nseed = {seed}"
        );
        assert_eq!(
            get_summary_value(&run_on_cluster("balance", &cluster, &settings), "hash_cv"),
            0.0,
            "{settings}"
        );
    }
}

#[test]
fn the_ideal_is_half_the_change_in_fair_shares() {
    // The fair shares change from (1/4, 1/4, 1/2) to (0, 1/6, 1/2, 1/3).
    let diff = run_on_cluster("diff", "a\nb\nc 2", "remove = 'a'\nreweight = 'c=3'\nadd = 'd=2'");
    assert_near(get_summary_value(&diff, "ideal_fraction"), 1.0 / 3.0, 1e-15);
    assert_eq!([&diff.0["only_before"][0], &diff.0["only_after"][0]], ["a", "d"]);
}

#[test]
fn two_clients_with_the_same_points_can_disagree() {
    let run_diff = |to_scheme: &str| {
        run_on_cluster(
            "diff",
            &format_node_list(10),
            &format!("scheme = 'ketama'\nto-scheme = '{to_scheme}'"),
        )
    };
    assert_near(get_summary_value(&run_diff("twemproxy"), "moved_fraction"), 0.9, 0.03);
    assert_eq!(get_summary_value(&run_diff("twemproxy:hash=md5"), "moved_fraction"), 0.0);
    let exact_result = try_run_study(
        "[diff]\ncluster = 'n'\nscheme = 'ketama'\nto-scheme = 'twemproxy'\nkeys = 'exact'",
        &[("n", b"a\nb")],
    );
    assert_contains_all(exact_result.unwrap_err(), &["exact shares cannot give the remapped load"]);
}

#[test]
fn files_with_no_name_in_common_must_be_paired_or_confirmed() {
    let try_run_diff = |extra_settings: &str| {
        try_run_study(
            &format!("[diff]\ncluster = 'old'\nafter = 'new'\nscheme = 'modulo'\n{extra_settings}"),
            &[("old", b"a\nb"), ("new", b"x\ny")],
        )
    };
    assert_contains_all(try_run_diff("").unwrap_err(), &["--same", "--all-new"]);
    assert_eq!(
        get_summary_value(&try_run_diff("all-new = true").unwrap().1, "moved_fraction"),
        1.0
    );
    assert_eq!(
        get_summary_value(&try_run_diff("same = ['a=x', 'b=y']").unwrap().1, "moved_fraction"),
        0.0
    );
}

#[test]
fn rename_adds_no_remapping_under_stateful_schemes() {
    for scheme in ["redis", "anchor", "memento", "cassandra:replicas=1"] {
        let compute_moved_fraction = |extra_settings: &str| {
            let files: [(_, &[u8]); 2] = [("old", b"a\nb\nc\nd\ne"), ("new", b"a\nC\nd\ne")];
            let table = format!(
                "[diff]\ncluster = 'old'\nscheme = '{scheme}'\nkeys = 9000\n{extra_settings}"
            );
            get_summary_value(&try_run_study(&table, &files).unwrap().1, "moved_fraction")
        };
        let baseline = compute_moved_fraction("remove = 'b'");
        assert_eq!(
            compute_moved_fraction("remove = 'b'\nreplace = 'c=C'\nsame = 'c=C'"),
            baseline,
            "{scheme}"
        );
        assert_eq!(compute_moved_fraction("after = 'new'\nsame = 'c=C'"), baseline, "{scheme}");
    }
}

#[test]
fn changing_an_option_preserves_scheme_state() {
    let table =
        "[diff]\ncluster = 'old'\nafter = 'new'\nscheme = 'redis'\nto-scheme = 'redis:threshold=1'";
    let (old, new) = (format_node_list(5), format_node_list(6));
    let (_, diff) =
        try_run_study(table, &[("old", old.as_bytes()), ("new", new.as_bytes())]).unwrap();
    assert_near(get_summary_value(&diff, "moved_fraction"), 1.0 / 6.0, 1e-3);
}

#[test]
fn added_node_does_not_reuse_the_tokens_of_the_removed_last_node() {
    let diff = run_on_cluster(
        "diff",
        &format_node_list(5),
        "scheme = 'cassandra:allocate=random,replicas=1'\nremove = 'n4'\nadd = 'new'",
    );
    assert!(diff.get("flows").rows().any(|flow| flow.get_text("from") != "n4"));
}

#[test]
fn ambiguous_inputs_produce_notes() {
    let tokens = "name,tokens\na,1\nb,-4611686018427387904";
    let cases = [
        (&*format_node_list(3), "scheme = 'haproxy'\nremove = 'n0'", "renumbers 2 servers"),
        (&format_node_list(3), "scheme = 'ring:replicas=3'\nremove = 'n0'", "each key has 2"),
        (
            &format_node_list(3),
            "scheme = 'ring:replicas=2'\nto-scheme = 'ring'",
            "in place of replicas=2",
        ),
        ("10.0.0.1:80", "scheme = 'envoy-ring'\nadd = 'web:80'", "hashed as it is written"),
        (
            tokens,
            "scheme = 'cassandra:replicas=1'\nto-scheme = 'cassandra:tokens=9'",
            "`tokens` changes nothing",
        ),
        (tokens, "scheme = 'cassandra:allocate=random,replicas=1'\nadd = 'c'", "drawn at random"),
    ];
    for (cluster, settings, note) in cases {
        assert_case_contains_all(
            settings,
            run_on_cluster("diff", cluster, settings).get_strings("notes").collect::<String>(),
            &[note],
        );
    }
}

#[test]
fn invalid_edits_are_rejected() {
    for (edit, expected_error) in [
        ("remove = 'x'", "unknown node"),
        ("add = 'c'", "c=WEIGHT"),
        ("add = 'a=1'", "already"),
        ("add = 'c:80 weight=2'", "a single node name"),
        ("add = 'c,d=1'", "a single node name"),
        ("down = ['a', 'b']", "no live nodes"),
    ] {
        assert_case_contains_all(
            edit,
            try_run_study(&format!("[diff]\ncluster = 'n'\n{edit}"), &[("n", b"a 1\nb 2")])
                .unwrap_err(),
            &[expected_error],
        );
    }
}

#[test]
fn percent_never_rounds_to_0_or_100() {
    let formatted = [0.0, 4e-5, 2.5e-10, 0.99996, 0.9996, 1.0].map(ringlab::words::percent);
    assert_eq!(formatted, ["0%", "0.00400%", "2.50e-8%", ">99.99%", "99.96%", "100%"]);
}

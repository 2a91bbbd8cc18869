//! Thresholds are checked in every scenario that is consistent with the inputs.

use std::collections::BTreeMap;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::SplitMix64;
use serde_json::Value;

use crate::support::{TestDirectory, resolve_project_path};

pub fn create_directory() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.copy_directory(&resolve_project_path("tests/thresholds"), "");
    directory.copy_directory(&resolve_project_path("tests/logs"), "logs");
    directory
}

/// Runs `arguments`, asserts `exit_code`, and returns the JSON result.
#[track_caller]
pub fn run_with_exit_code(directory: &TestDirectory, arguments: &str, exit_code: i32) -> Value {
    let output = directory.run_command(&format!("{arguments} --json"));
    assert_eq!(output.exit_code, exit_code, "ringlab {arguments}: {}", output.stderr);
    serde_json::from_str(&output.stdout).unwrap()
}

#[track_caller]
pub fn assert_findings_contain(result: &Value, parts: &[&str]) {
    let findings = result["findings"].to_string();
    assert!(parts.iter().all(|part| findings.contains(part)), "expected {parts:?} in {findings}");
}

/// Returns the value of the violation of `threshold` in `scenario`.
#[track_caller]
pub fn get_violation(result: &Value, threshold: &str, scenario: &str) -> f64 {
    let mut rows = result["violations"].as_array().unwrap().iter();
    let row = rows.find(|row| row["threshold"] == threshold && row["scenario"] == scenario);
    let row =
        row.unwrap_or_else(|| panic!("no {threshold} in {scenario}: {}", result["violations"]));
    row["value"].as_f64().unwrap()
}

#[test]
fn ordinary_keys_break_a_threshold_that_exact_shares_meet() {
    let directory = create_directory();
    let sample = directory.run_json("balance tw24.yml --keys 100k --key-template user:{i}");
    let result = run_with_exit_code(&directory, "balance tw24.yml --max-peak 1.3", 1);
    assert_eq!(get_violation(&result, "max-peak", "keys=user:{i}"), sample["peak_to_mean"]);
    assert_findings_contain(&result, &["1.40×", "--keys exact"]);
    for arguments in [
        "balance tw24.yml --max-peak 1.3",
        "diff tw24.yml --remove cache-1 --max-peak 1.3",
        "tune tw24.yml --peak 1.15",
    ] {
        run_with_exit_code(&directory, arguments, 1);
        run_with_exit_code(&directory, &format!("{arguments} --keys exact"), 0);
    }
    run_with_exit_code(
        &directory,
        "balance tw24.yml --scheme twemproxy:hash=md5 --max-peak 1.3",
        0,
    );
}

#[test]
fn dependence_on_key_length_is_attributed_to_the_hash() {
    let result = create_directory().run_json("balance nginx-hash-down.conf");
    assert_eq!(result["main_cause"], "hash");
    assert_eq!(result["scenarios"][1]["scenario"], "keys=mixed-lengths");
    assert!(result["scenarios"][1]["peak_to_mean"].as_f64().unwrap() < 1.05);
    assert_findings_contain(&result, &["1.43×", "mixed lengths"]);
}

#[test]
fn a_log_must_agree_with_the_placement() {
    let directory = create_directory();
    for command in
        ["balance --max-peak 3.9", "diff --add 10.0.0.9:8080 --max-peak 3.9", "tune --peak 3.9"]
    {
        for log in ["one-server.log", "unknown-servers.log"] {
            let arguments = format!("{command} nginx.conf --key-file {log} --key-format nginx-log");
            let result = run_with_exit_code(&directory, &arguments, 1);
            assert!(get_violation(&result, "min-agreement", "observed") < 0.5, "{arguments}");
        }
        let log_flags = "--key-format nginx-log --key-file";
        run_with_exit_code(
            &directory,
            &format!("{command} nginx.conf {log_flags} one-server.log --min-agreement 0"),
            0,
        );
        run_with_exit_code(
            &directory,
            &format!("{command} logs/nginx-brackets.conf {log_flags} logs/nginx-brackets.log"),
            0,
        );
    }
    let arguments = "balance nginx.conf --key-file one-server.log --key-format nginx-log --max-peak 2 --min-agreement 0";
    let result = run_with_exit_code(&directory, arguments, 1);
    // One of four servers has 86.8% of the requests.
    assert!((get_violation(&result, "max-peak", "observed") - 4.0 * 0.868).abs() < 0.005);
    directory.assert_fails("balance nginx.conf --min-agreement 99%", &["no access log"]);
}

#[test]
fn down_nodes_may_keep_their_keys() {
    let directory = create_directory();
    let diff = "diff zones-3x4.txt --down store-x-0 --down store-y-0 --max-peak 2 --scheme";
    let result = run_with_exit_code(&directory, &format!("{diff} spread"), 1);
    assert!((get_violation(&result, "no-quorum", "down=keep") - 0.25).abs() < 0.001);
    run_with_exit_code(&directory, &format!("{diff} spread:down=remove"), 0);
    let result =
        run_with_exit_code(&directory, &format!("{diff} ring:replicas=3,vnodes=512,down=keep"), 1);
    assert_eq!(result["moved_fraction"], 0);
    assert!((get_violation(&result, "no-quorum", "default") - 0.064).abs() < 0.001);
    run_with_exit_code(&directory, &format!("{diff} ring"), 0);
}

#[test]
fn capacities_may_follow_the_old_weights() {
    let directory = create_directory();
    let diff = "diff nutcracker.yml --reweight cache-1=20 --max-peak 1.3 --keys exact";
    let result = run_with_exit_code(&directory, diff, 1);
    assert!((get_violation(&result, "max-peak", "capacity=old-weights") - 5.96).abs() < 0.005);
    run_with_exit_code(&directory, &format!("{diff} --capacity weights"), 0);
    run_with_exit_code(&directory, &format!("{diff} --capacity cache-1=20"), 0);
    run_with_exit_code(&directory, &format!("{diff} --capacity cache-2=1"), 1);
    directory.assert_fails(&format!("{diff} --capacity weights --capacity equal"), &["contradict"]);
}

#[test]
fn tuned_weights_are_checked_under_both_haproxy_placements() {
    let directory = create_directory();
    let tune = "tune nodes.txt --keys exact --peak 1.02 --scheme haproxy";
    let result = run_with_exit_code(&directory, tune, 1);
    assert!(get_violation(&result, "peak", "mixed-ids=true") > 1.02);
    let result = run_with_exit_code(&directory, &format!("{tune}:mixed-ids=false"), 0);
    let compute_excess = |node: &Value| (node["ratio"].as_f64().unwrap() - 1.02).max(0.0) / 4.0;
    let excess: f64 = result["nodes"].as_array().unwrap().iter().map(compute_excess).sum();
    assert!((result["min_moved_fraction"].as_f64().unwrap() - excess).abs() < 1e-12);
    assert!(excess > 0.0 && result["moved_fraction"].as_f64().unwrap() >= excess);
}

#[test]
fn redis_slots_without_a_master_fail_any_threshold() {
    let directory = create_directory();
    directory.write_file("slots.csv", "name,slots\na,0-4095\nb,4096-8191\n");
    let result = run_with_exit_code(&directory, "balance slots.csv --keys exact --max-peak 2", 1);
    assert_eq!(get_violation(&result, "unserved", "default"), 0.5);
}

#[test]
fn a_failure_is_reported_against_the_original_fair_share() {
    let directory = create_directory();
    assert_findings_contain(
        &directory.run_json("diff nodes.txt --down-zone east"),
        &["carries 2.00× its original fair share", "total load roughly doubles"],
    );
    let diff = "diff cassandra-3-racks.txt --scheme cassandra:replicas=3 --down-zone rack2";
    let result = run_with_exit_code(&directory, &format!("{diff} --max-load 1.8 --out d"), 1);
    assert_findings_contain(&result, &["rises by 50%", "1.88×"]);
    assert!(directory.read_file("d/load.svg").contains("1.88×"));
    assert!(directory.read_file("d/violations.csv").contains("max-load,1.8,1.88"));
}

#[test]
fn survivor_load_matches_a_per_key_model() {
    let directory = create_directory();
    let keys: String = (0..300).map(|index| format!("key-{index}\n")).collect();
    directory.write_file("k", keys);
    directory.write_file("n", "a\nb\nc\nd\ne\n");
    let names = ["a", "b", "c", "d", "e"];
    for (scheme, keeps_keys) in [
        ("ring:vnodes=3", false),
        ("rendezvous:replicas=2,down=remove", false),
        ("rendezvous:replicas=3,down=keep", true),
        ("ring:vnodes=1,replicas=2,down=keep", true),
    ] {
        let flags = format!("--scheme {scheme} --key-file k");
        let compute_peak = |cluster: &str, failed_node: &str| {
            let mut reads = BTreeMap::<String, f64>::new();
            for line in directory.run_ok(&format!("locate {cluster} {flags}")).lines() {
                let holders = line.split('\t').next().unwrap().split(' ');
                let live_holders: Vec<_> = holders.filter(|&node| node != failed_node).collect();
                for &node in &live_holders {
                    *reads.entry(node.into()).or_default() += 1.0 / live_holders.len() as f64;
                }
            }
            reads.into_values().fold(0.0, f64::max) / (300.0 / 5.0)
        };
        let mut worst_peak = 0.0_f64;
        for node in names {
            let survivors: Vec<_> = names.into_iter().filter(|&name| name != node).collect();
            directory.write_file("survivors", survivors.join("\n"));
            let peak_once_removed = compute_peak("survivors", node);
            let peak = if keeps_keys { compute_peak("n", node) } else { peak_once_removed };
            let result = directory.run_json(&format!("diff n --down {node} {flags}"));
            assert!(
                (result["peak_to_first"].as_f64().unwrap() - peak).abs() < 1e-9,
                "{scheme}: {node}"
            );
            worst_peak = worst_peak.max(peak).max(peak_once_removed);
        }
        let result = directory.run_json(&format!("balance n {flags}"));
        assert!(
            (result["peak_to_first_after_loss"].as_f64().unwrap() - worst_peak).abs() < 1e-9,
            "{scheme}"
        );
    }
}

#[test]
fn findings_name_the_hashed_network_and_minor_quorum_losses() {
    let directory = create_directory();
    for client_count in [6, 200] {
        let clients: String =
            (1..=client_count).map(|host| format!("198.51.100.{host}\n")).collect();
        directory.write_file("clients", clients);
        let result = directory.run_json("balance office-ip-hash.conf --key-file clients --top 2");
        assert_findings_contain(&result, &["all keys are in one /24 network"]);
        assert_eq!(result["top_tags"][0]["key"], "198.51.100.0/24");
    }
    let result = directory.run_json("balance zones-3x4.txt --scheme spread --keys exact");
    assert_findings_contain(
        &result,
        &["45 of 66 two-node failures", "Only 12 (18.2% of all pairs)"],
    );
}

/// Returns every number under one of `fields`, at any depth of `value` except under `before`.
fn collect_figures(value: &Value, fields: &[&str]) -> Vec<f64> {
    match value {
        Value::Array(rows) => rows.iter().flat_map(|row| collect_figures(row, fields)).collect(),
        Value::Object(object) => object
            .iter()
            .filter(|(name, _)| !["before", "trade_offs", "lower_bounds"].contains(&name.as_str()))
            .flat_map(|(name, value)| match value.as_f64() {
                Some(figure) if fields.contains(&name.as_str()) => vec![figure],
                _ => collect_figures(value, fields),
            })
            .collect(),
        _ => Vec::new(),
    }
}

/// Returns the peak-to-mean loads that the findings give for other scenarios, rounded down.
fn collect_quoted_peaks(result: &Value) -> Vec<f64> {
    let findings = result["findings"].to_string();
    let parse_peak = |text: &str| text.split('×').next()?.parse::<f64>().ok();
    findings
        .split(", peak-to-mean load is ")
        .skip(1)
        .filter_map(parse_peak)
        .map(|peak| peak - 0.005)
        .collect()
}

#[test]
fn exit_code_is_1_if_and_only_if_a_reported_figure_breaks_a_limit() {
    const SCHEMES: [&str; 8] = [
        "ring:vnodes=20",
        "ring:vnodes=20,hash=java,point-hash=xxh3",
        "ring:vnodes=20,replicas=3",
        "twemproxy",
        "haproxy",
        "nginx",
        "ketama",
        "maglev:size=251,hash=djb2",
    ];
    let directory = create_directory();
    let rng = &mut SplitMix64::seed_from_u64(21);
    let mut other_scenario_count = 0;
    for case in 0..32 {
        let scheme = SCHEMES[case / 4];
        let nodes: String =
            (0..rng.random_range(5..12)).map(|index| format!("c{case}-{index}:11211\n")).collect();
        directory.write_file("n", nodes);
        let edits = [
            format!("--down c{case}-1:11211"),
            format!("--down c{case}-1:11211 --down c{case}-2:11211"),
            format!("--reweight c{case}-0:11211=3"),
            "--add new:11211".into(),
        ];
        let (command, limits): (String, &[_]) = match case % 4 {
            0 => ("balance".into(), &["max-peak", "max-load"]),
            1 => (
                format!("diff {}", edits.choose(rng).unwrap()),
                &["max-peak", "max-load", "max-moved"],
            ),
            2 => ("plan --restart".into(), &["max-peak", "max-load"]),
            // `tune` is slow, so run it only for `twemproxy` and `haproxy`, which add a scenario.
            _ if !["twemproxy", "haproxy"].contains(&scheme) => {
                (format!("diff {}", edits[2]), &["max-peak"])
            }
            _ => ("tune --max-moved 0".into(), &["peak"]),
        };
        let keys = ["", "", "", "--keys 2000"].choose(rng).unwrap();
        let threshold = *limits.choose(rng).unwrap();
        let fields: &[_] = match threshold {
            "max-load" => &["peak_to_first", "peak_to_first_after_loss"],
            "max-moved" => &["moved_fraction"],
            _ => &["peak_to_mean", "peak_by_old_weights", "peak_after"],
        };
        let arguments = format!("{command} n --scheme {scheme} {keys} --{threshold}");
        let run_with_limit = |limit: f64| {
            let output = directory.run_command(&format!("{arguments} {limit} --json"));
            assert_ne!(output.exit_code, 2, "case {case}: {arguments}: {}", output.stderr);
            let result: Value = serde_json::from_str(&output.stdout).unwrap();
            let mut figures = collect_figures(&result, fields);
            figures.extend(
                collect_quoted_peaks(&result)
                    .into_iter()
                    .filter(|_| fields.contains(&"peak_to_mean")),
            );
            let worst_figure = figures.into_iter().fold(0.0, f64::max);
            let mut outage_fields = vec!["unserved_fraction"];
            outage_fields.extend(scheme.contains("replicas=3").then_some("no_quorum_fraction"));
            // Exclude the `zones` table, which describes hypothetical failures.
            let tables =
                ["scenarios", "steps"].map(|table| collect_figures(&result[table], &outage_fields));
            let has_outage = tables.concat().iter().any(|&fraction| fraction > 0.0);
            let expected_exit_code = i32::from(worst_figure > limit || has_outage);
            assert_eq!(
                output.exit_code, expected_exit_code,
                "case {case}: {arguments} {limit}: {}",
                output.stderr
            );
            (worst_figure, result)
        };
        let (worst_figure, _) = run_with_limit(if threshold == "max-moved" { 1.0 } else { 100.0 });
        let min_limit = if threshold == "max-moved" { 0.0 } else { 1.0 };
        let (_, result) =
            run_with_limit((worst_figure * rng.random_range(0.99..0.999)).max(min_limit));
        let violations = result["violations"].as_array().unwrap();
        other_scenario_count +=
            usize::from(violations.iter().any(|row| row["scenario"] != "default"));
    }
    assert!(other_scenario_count >= 4, "only {other_scenario_count} cases break another scenario");
}

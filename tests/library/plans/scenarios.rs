//! A plan's thresholds, in each scenario that is consistent with its inputs.

use crate::support::{assert_case_near, get_summary_value, join_lines, try_run_study};

/// A row of the `violations` table.
#[derive(Debug)]
struct JsonViolation {
    threshold: String,
    scenario: String,
    value: f64,
}

/// Runs `command` on `cluster` with the key file `log`, and checks the exit code against the
/// violations.
fn find_violations(command: &str, cluster: &str, settings: &str, log: &str) -> Vec<JsonViolation> {
    let files = [("cluster", cluster.as_bytes()), ("log", log.as_bytes())];
    let table = format!("[{command}]\ncluster = 'cluster'\n{settings}");
    let (exit_code, result) = try_run_study(&table, &files).unwrap();
    let parse_row = |row: &serde_json::Value| JsonViolation {
        threshold: row["threshold"].as_str().unwrap().into(),
        scenario: row["scenario"].as_str().unwrap().into(),
        value: row["value"].as_f64().unwrap(),
    };
    let rows = result.0["violations"].as_array().unwrap();
    assert_eq!(exit_code, i32::from(!rows.is_empty()), "{table}");
    rows.iter().map(parse_row).collect()
}

fn build_twemproxy_config(hash: &str) -> String {
    let servers = (1..=24).map(|index| format!("    - 10.0.1.{index}:6379:1 cache-{index}"));
    format!("pool:\n  hash: {hash}\n  distribution: ketama\n  servers:\n{}", join_lines(servers))
}

#[test]
fn weak_hash_fails_on_ordinary_keys_unless_keys_are_stated() {
    let settings = "restart = true\nmax-peak = 1.3";
    let weak_config = build_twemproxy_config("fnv1a_64");
    let violations = find_violations("plan", &weak_config, settings, "");
    let violation = violations.iter().find(|violation| violation.scenario == "keys=user:{i}");
    let expected =
        find_violations("balance", &weak_config, "keys = 100000\nmax-peak = 1.3", "")[0].value;
    assert_case_near("fnv1a_64", violation.unwrap().value, expected, 1e-9);

    let exact_settings = format!("{settings}\nkeys = 'exact'");
    assert!(find_violations("plan", &weak_config, &exact_settings, "").is_empty());
    assert!(find_violations("plan", &build_twemproxy_config("md5"), settings, "").is_empty());
}

/// `diff` counts loads with the engine, and `plan` with its own tracer.
#[test]
fn single_step_has_the_violations_of_diff() {
    let zones = join_lines((0..6).map(|index| format!("n{index} 1 z{}", index % 3)));
    let haproxy = format!(
        "backend pool\n  balance uri\n  hash-type consistent\n{}",
        join_lines((0..4).map(|index| format!("  server n{index} 10.0.0.{index}:80")))
    );
    // The cluster, the step, the same edits for `diff`, the other settings, and a failing scenario.
    let cases = [
        (
            &zones,
            "down n0; down n1",
            "down = ['n0', 'n1']",
            "scheme = 'ring:replicas=3'\nmax-peak = 3",
            Some("down=keep"),
        ),
        (
            &zones,
            "down n0; down n1",
            "down = ['n0', 'n1']",
            "scheme = 'ring:replicas=3,down=remove'\nmax-peak = 3",
            None,
        ),
        (
            &zones,
            "reweight n0=9",
            "reweight = 'n0=9'",
            "max-peak = 1.5",
            Some("capacity=old-weights"),
        ),
        (
            &zones,
            "reweight n0=9",
            "reweight = 'n0=9'",
            "max-peak = 1.5\ncapacity = 'weights'",
            None,
        ),
        (
            &zones,
            "down-zone z0",
            "down-zone = 'z0'",
            "max-load = 1.4\nmax-peak = 1.4",
            Some("default"),
        ),
        (
            &zones,
            "down n0",
            "down = 'n0'",
            "scheme = 'cassandra:replicas=3'\nmax-load = 1.1",
            Some("default"),
        ),
        (
            &haproxy,
            "down n0",
            "down = 'n0'",
            "max-load = 1.1\nkeys = 'exact'",
            Some("mixed-ids=true"),
        ),
    ];
    for (cluster, step, edits, settings, scenario) in cases {
        let case = format!("{step}, {settings}");
        let violations =
            find_violations("plan", cluster, &format!("step = '{step}'\n{settings}"), "");
        let expected = find_violations("diff", cluster, &format!("{edits}\n{settings}"), "");
        assert_eq!(violations.len(), expected.len(), "{case}: {violations:?}, {expected:?}");
        for (violation, expected) in violations.iter().zip(&expected) {
            assert_eq!(violation.threshold, expected.threshold, "{case}");
            assert_eq!(violation.scenario, expected.scenario, "{case}");
            assert_case_near(&case, violation.value, expected.value, 1e-6);
        }
        let mut scenarios = violations.iter().map(|violation| &*violation.scenario);
        let found_scenario =
            scenarios.find(|&name| scenario.is_none_or(|expected| name == expected));
        assert_eq!(found_scenario, scenario, "{case}: {violations:?}");
    }
}

/// The log has every request on the first of two servers.
#[test]
fn log_must_agree_and_its_observed_load_counts() {
    let config = "upstream pool {\nhash $request_uri consistent;\nserver 10.0.0.1:80;\nserver 10.0.0.2:80;\n}";
    let log = join_lines((0..200).map(|index| {
        format!(
            "192.0.2.4 - - [09/Jan/2027:10:00:00 +0000] \"GET /{index} HTTP/1.1\" 200 1 \"-\" \"-\" 10.0.0.1:80"
        )
    }));
    let cases = [
        ("max-peak = 3", vec![("min-agreement", None)]),
        ("max-peak = 3\nmin-agreement = 0", vec![]),
        ("max-peak = 1.5\nmin-agreement = 0", vec![("max-peak", Some(2.0))]),
        ("hit-rate = 0.9\nmax-origin = 8\nmin-agreement = 0", vec![("max-origin", Some(10.0))]),
    ];
    for (limits, expected) in cases {
        let settings =
            format!("restart = true\nkey-file = 'log'\nkey-format = 'nginx-log'\n{limits}");
        let violations = find_violations("plan", config, &settings, &log);
        assert_eq!(violations.len(), expected.len(), "{limits}: {violations:?}");
        for (violation, (threshold, value)) in violations.iter().zip(expected) {
            assert_eq!((&*violation.threshold, &*violation.scenario), (threshold, "observed"));
            value.inspect(|&value| assert_case_near(limits, violation.value, value, 1e-9));
        }
    }
}

/// Restarting the worst node pair raises the origin load to 1.86× with `keys = 'exact'`, and to
/// 1.94× with the default keys. `max-origin` is 1.9.
#[test]
fn search_selects_a_batch_that_passes_in_every_scenario() {
    let config = build_twemproxy_config("fnv1a_64");
    for (keys, batch_size) in [("keys = 'exact'", 2.0), ("", 1.0)] {
        let table = format!(
            "[plan]\ncluster = 'cluster'\nrestart = true\nhit-rate = 0.9\nmax-origin = 1.9\n{keys}"
        );
        let (exit_code, result) = try_run_study(&table, &[("cluster", config.as_bytes())]).unwrap();
        assert_eq!((exit_code, get_summary_value(&result, "batch")), (0, batch_size), "{keys}");
    }
}

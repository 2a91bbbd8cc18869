//! The `replay` and `locate --concurrency` commands, on configs, logs and invalid arguments.

use std::process::Command;

use crate::process::capture_output;
use crate::support::{
    assert_case_contains_all, assert_near, get_column, get_summary_value, resolve_project_path,
    try_run_study,
};

#[test]
fn bounded_loads_match_the_recordings_on_every_request() {
    let directories: Vec<_> =
        resolve_project_path("tests/bounded-loads").read_dir().unwrap().collect();
    assert_eq!(directories.len(), 4);
    for directory in directories {
        let directory = directory.unwrap().path();
        let read_file = |name: &str| std::fs::read_to_string(directory.join(name)).unwrap();
        let config =
            if directory.join("native.cfg").exists() { "native.cfg" } else { "native.yaml" };
        let run_command = |name: &str, format: &str| {
            let mut command = Command::new(env!("CARGO_BIN_EXE_ringlab"));
            command.args([name, config, format, "--concurrency", read_file("concurrency").trim()]);
            command
                .args(["--key-file", "expected.csv", "--key-format", "csv"])
                .current_dir(&directory);
            String::from_utf8(capture_output(&mut command).stdout).unwrap()
        };
        let (expected, located) = (read_file("expected.csv"), run_command("locate", "--csv"));
        assert!(located.lines().eq(expected.lines()), "{}", directory.display());

        let replayed: serde_json::Value =
            serde_json::from_str(&run_command("replay", "--json")).unwrap();
        for node in replayed["nodes"].as_array().unwrap() {
            let suffix = format!(",{}", node["node"].as_str().unwrap());
            let request_count = expected.lines().filter(|line| line.ends_with(&suffix)).count();
            assert_eq!(node["requests"], request_count, "{}: {suffix}", directory.display());
        }
        assert!(replayed["summary"][0]["spilled_fraction"].as_f64() > Some(0.0));
    }
}

#[test]
fn object_sizes_come_from_logs_and_columns() {
    // `/a` and `/b` fill the 1,000-byte cache, so inserting `/c` evicts `/a`.
    let requests = [("/a", 600), ("/a", 600), ("/b", 400), ("/c", 100), ("/b", 400), ("/a", 600)];
    let formats = [
        (
            "nginx-log",
            "",
            r#"10.0.0.1 - - [04/Jan/2027:15:02:46 +0000] "GET KEY HTTP/1.1" 200 SIZE "-" "curl""#,
        ),
        (
            "haproxy-log",
            "",
            r#"10.0.0.1:4 [04/Jan/2027:15:02:46.123] in cache/a 0/0/0/1/1 200 +SIZE - - ---- 1/1/0/0/0 0/0 "GET KEY HTTP/1.1""#,
        ),
        ("metadump", "size-column = 'size'", "key=KEY exp=-1 la=1 cas=2 fetch=no cls=1 size=SIZE"),
        ("csv", "size-column = '1'\nkey-column = '2'", "SIZE,KEY"),
    ];
    for (format, settings, template) in formats {
        let format_line = |(key, size): (&str, u32)| {
            template.replace("KEY", key).replace("SIZE", &size.to_string()) + "\r\n"
        };
        let text = requests.map(format_line).concat();
        let table = format!(
            "[replay]\nnodes = 1\nscheme = 'ring'\ncache-size = '1kB'\nkey-file = 'keys'\nkey-format = '{format}'\n{settings}"
        );
        let result = try_run_study(&table, &[("keys", text.as_bytes())]).expect(format).1;
        assert_eq!(get_summary_value(&result, "hits"), 2.0, "{format}");
        assert_eq!(get_summary_value(&result, "byte_hit_ratio"), 1000.0 / 2700.0, "{format}");
    }
}

/// In a cache of one object, a request hits if it repeats the previous key.
#[test]
fn a_file_with_weights_is_drawn_from() {
    let table = "[replay]\nnodes = 1\nscheme = 'ring'\ncache-size = 1\nrequests = '40k'\nkey-file = 'keys'\nkey-format = 'counts'";
    let result = try_run_study(table, &[("keys", b"   6 a\n   3 b\n   0 c\n   3 a\n")]).unwrap().1;
    assert_near(get_summary_value(&result, "hit_ratio"), 0.75 * 0.75 + 0.25 * 0.25, 0.012);
}

#[test]
fn thresholds_hold_under_both_haproxy_releases() {
    let config =
        std::fs::read(resolve_project_path("tests/bounded-loads/haproxy-equal/native.cfg"))
            .unwrap();
    let run_replay = |settings: &str| {
        let table = format!(
            "[replay]\ncluster = 'config'\nkeys = 2000\ncache-size = 50\nrequests = '10k'\n{settings}"
        );
        try_run_study(&table, &[("config", &config)]).unwrap()
    };
    let [plain_peak, mixed_peak] = [false, true].map(|is_mixed| {
        let settings = format!("scheme = 'haproxy:balance-factor=0,mixed-ids={is_mixed}'");
        get_summary_value(&run_replay(&settings).1, "peak_to_mean")
    });
    let limit = plain_peak.midpoint(mixed_peak);
    let (exit_code, result) =
        run_replay(&format!("scheme = 'haproxy:balance-factor=0'\nmax-peak = {limit}"));
    assert_eq!(exit_code, 1);
    assert_eq!(get_column(&result, "violations", "value"), [plain_peak.max(mixed_peak)]);
    assert_eq!(run_replay("max-peak = 1.5\nmin-hit-ratio = '10%'").0, 0);
    assert_eq!(run_replay("min-hit-ratio = '90%'").0, 1);
}

#[test]
fn min_hit_ratio_applies_to_the_dip() {
    let table = "[replay]\nnodes = 8\nscheme = 'modulo'\nkeys = 500\npopularity = 'uniform'\nrequests = '20k'\nadd = 'new'\nmin-hit-ratio = 0.9";
    let (exit_code, result) = try_run_study(table, &[]).unwrap();
    assert!(exit_code == 1 && get_summary_value(&result, "hit_ratio") > 0.9);
    assert_eq!(
        get_column(&result, "violations", "value"),
        [get_summary_value(&result, "min_hit_ratio")]
    );
}

#[test]
fn invalid_jobs_are_refused() {
    let files =
        [("keys", &b"a\nb\n"[..]), ("sizes.csv", b"key,size\na,1\nb,\n"), ("zeros", b"0 a\n")];
    let csv = "key-file = 'sizes.csv'\nkey-format = 'csv'";
    for (settings, expected) in [
        ("cache-size = '2GB'", &["2GB", "--object-size"][..]),
        ("cache-size = '2GB'\nkey-file = 'keys'", &["no sizes"]),
        ("cache-size = '2GB,5k'\nobject-size = 1", &["one unit"]),
        ("cache-size = '1kB'\nobject-size = '1KiB'", &["1024 bytes"]),
        ("cache-size = '-1GB'", &["not a size"]),
        ("keys = '1G'", &["limit of 100,000,000 distinct keys"]),
        ("keys = '100M'\ncache-size = '10M'", &["limit of 100,000,000 cached objects"]),
        ("requests = '1e12'", &["limit of", "requests"]),
        ("concurrency = '1G'", &["limit of", "in flight"]),
        ("keys = 'exact'", &["no keys to request"]),
        ("miss-cost = 0", &["--miss-cost"]),
        ("at = 5", &["--at needs a change"]),
        ("add = 'new'\nat = '5M'", &["below", "5,000,000"]),
        ("scheme = 'roundrobin'", &["did you mean `round-robin`"]),
        ("key-file = 'keys'\nrequests = 9", &["replayed in order"]),
        ("key-file = 'keys'\nwarmup = 2", &["2 requests", "--warmup 2"]),
        ("key-file = 'keys'\nadd = 'new'\nat = 2", &["--at must be below"]),
        ("key-file = '-'\nadd = 'new'", &["needs --at"]),
        ("key-file = 'zeros'\nkey-format = 'counts'", &["weight 0"]),
        (&format!("{csv}\nsize-column = 'bytes'"), &["sizes.csv", "unknown column `bytes`"]),
        (&format!("{csv}\nsize-column = 'size'"), &["sizes.csv", "line 3", "size"]),
    ] {
        let error = try_run_study(&format!("[replay]\n{settings}"), &files).expect_err(settings);
        assert_case_contains_all(settings, error, expected);
    }
}

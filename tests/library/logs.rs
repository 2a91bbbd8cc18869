//! Access logs recorded from nginx and HAProxy.

use std::fs;

use crate::support::{
    JsonResult, assert_case_contains_all, assert_contains_all, assert_near, get_column,
    get_summary, get_summary_value, resolve_project_path, try_run_study,
};

fn read_fixture(name: &str) -> String {
    fs::read_to_string(resolve_project_path("tests/logs").join(name)).unwrap()
}

fn try_run_balance(config: &str, log: &str, settings: &str) -> Result<(i32, JsonResult), String> {
    let format = if config.contains("upstream") { "nginx-log" } else { "haproxy-log" };
    let table = format!("[balance]\ncluster = 'conf'\nkey-file = 'log'\nkey-format = '{format}'");
    try_run_study(
        &format!("{table}\n{settings}"),
        &[("conf", config.as_bytes()), ("log", log.as_bytes())],
    )
}

fn run_balance(config: &str, log: &str) -> JsonResult {
    try_run_balance(config, log, "").unwrap().1
}

fn get_log_fit(result: &JsonResult) -> String {
    get_summary(result).get_text("log_fit").into()
}

#[test]
fn recorded_logs_agree_fully_and_reports_contain_no_request_data() {
    for (config, log, request_count) in [
        ("nginx.conf", "nginx-access.log", 296.0),
        ("haproxy.cfg", "haproxy-http.log", 295.0),
        ("haproxy.cfg", "haproxy-http-syslog.log", 295.0),
    ] {
        let result = run_balance(&read_fixture(config), &read_fixture(log));
        assert_eq!(get_summary_value(&result, "log_agreement"), 1.0, "{log}");
        assert_eq!(
            get_column(&result, "nodes", "load").iter().sum::<f64>(),
            request_count,
            "{log}"
        );
        assert_eq!(
            get_column(&result, "nodes", "share"),
            get_column(&result, "nodes", "observed_share"),
            "{log}"
        );
        assert!(
            !["avatar", "127.139."].iter().any(|text| result.0.to_string().contains(text)),
            "{log}"
        );
        assert_eq!(
            result,
            run_balance(&read_fixture(config), &read_fixture(log).replace('\n', "\r\n")),
            "{log}"
        );
    }
}

#[test]
fn best_fit_config_is_suggested() {
    let (nginx, nginx_log) = (read_fixture("nginx.conf"), read_fixture("nginx-access.log"));
    let (haproxy, haproxy_log) = (read_fixture("haproxy.cfg"), read_fixture("haproxy-http.log"));
    let extra_server = "server 127.33.0.9:21080 weight=3;\nserver 127.33.0.1:";
    for (config, log, suggestion) in [
        (nginx.replace("hash $request_uri", "hash $uri"), &nginx_log, "--key-field target,"),
        (nginx.replace(" consistent", ""), &nginx_log, "--scheme nginx:method=consistent,"),
        (nginx.replace("server 127.33.0.1:", extra_server), &nginx_log, "127.33.0.9:21080 down,"),
        (haproxy.replace("balance uri", "balance uri whole"), &haproxy_log, "haproxy:key=uri,"),
        (haproxy.replace("balance uri", "balance source"), &haproxy_log, "--key-field target"),
    ] {
        let result = run_balance(&config, log);
        assert!(get_summary_value(&result, "log_agreement") < 0.95, "{suggestion}");
        assert_case_contains_all(
            suggestion,
            get_log_fit(&result),
            &["only", suggestion, "correct for 100%"],
        );
    }
}

#[test]
fn unknown_server_is_a_mismatch_unless_it_is_in_another_pool() {
    let log = read_fixture("nginx-access.log");
    let removed_server = "server 127.33.0.5:21080 weight=1 max_fails=0;";
    let removed_request_count =
        log.lines().filter(|line| line.ends_with("\" 127.33.0.5:21080")).count() as f64;
    let config = read_fixture("nginx.conf").replace(removed_server, "");
    let result = run_balance(&config, &log);
    assert_near(
        get_summary_value(&result, "log_agreement"),
        1.0 - removed_request_count / 296.0,
        1e-12,
    );
    assert_contains_all(get_log_fit(&result), &["1 server that this pool does not have"]);

    let two_pools =
        config.replace("    server {", &format!("upstream b {{ {removed_server} }}\nserver {{"));
    assert_eq!(get_summary_value(&run_balance(&two_pools, &log), "log_agreement"), 1.0);
}

#[test]
fn host_names_are_paired_with_the_addresses_in_the_log() {
    let lines = (1..=5).map(|host| format!("server cache-{host}:80;\n"));
    let config = format!("upstream p {{\nhash $request_uri;\n{}}}", lines.collect::<String>());
    let file = crate::support::parse_cluster_file(&config);
    let placement = crate::support::build_placement("nginx:method=hash", &file.cluster);
    let format_log_line = |index| {
        let node = crate::support::locate_node_names(&placement, format!("/{index}"));
        let address = node.replace("cache-", "10.0.0.");
        format!("::1 - - [t] \"GET /{index} HTTP/1.1\" 200 1 \"-\" \"-\" \"-\" ua=\"{address}\"\n")
    };
    let result = run_balance(&config, &(0..200).map(format_log_line).collect::<String>());
    assert_eq!(get_summary_value(&result, "log_agreement"), 1.0);
}

#[test]
fn log_without_upstream_addresses_has_keys_and_no_agreement() {
    let log = read_fixture("nginx-access.log");
    let stripped_lines =
        log.lines().map(|line| format!("{} \"-\"\n", &line[..=line.rfind('"').unwrap()]));
    let result = run_balance(&read_fixture("nginx.conf"), &stripped_lines.collect::<String>());
    assert!(result.0["log_agreement"].is_null());
    assert_eq!(get_column(&result, "nodes", "load").iter().sum::<f64>(), 300.0);
}

#[test]
fn upstream_field_detection_ignores_other_fields_and_drops_no_lines() {
    let (config, log) = (read_fixture("nginx.conf"), read_fixture("nginx-access.log"));
    let run_with_suffix = |format_suffix: &dyn Fn(usize, &str) -> String| {
        let rewrite_line = |(line_index, line): (usize, &str)| {
            let (combined, upstream) = line.rsplit_once("\" ").unwrap();
            format!("{combined}\" {}\n", format_suffix(line_index, upstream))
        };
        run_balance(&config, &log.lines().enumerate().map(rewrite_line).collect::<String>())
    };
    let count_requests =
        |result: &JsonResult| get_column(result, "nodes", "load").iter().sum::<f64>();
    let single_port_result = run_with_suffix(&|line_index, _| {
        ["\"-\"", "\"203.0.113.9:5123\""][usize::from(line_index == 7)].into()
    });
    assert_eq!(count_requests(&single_port_result), 300.0);
    let late_upstream_result = run_with_suffix(&|line_index, upstream| {
        if line_index > 290 { upstream } else { "" }.into()
    });
    assert!(count_requests(&late_upstream_result) >= 296.0);
    let host_prefix_result =
        run_with_suffix(&|_, upstream| format!("10.9.9.9:80 0.004 {upstream}"));
    assert_eq!(
        (
            get_summary_value(&host_prefix_result, "log_agreement"),
            count_requests(&host_prefix_result)
        ),
        (1.0, 296.0)
    );
}

#[test]
fn log_selects_the_haproxy_version_for_threshold_checks() {
    let (config, log) = (read_fixture("haproxy.cfg"), read_fixture("haproxy-http.log"));
    let result = run_balance(&config, &log);
    let default_peak = get_summary_value(&result, "peak_to_mean");
    let mixed_ids_peak = result.get("mixed_ids").first().get_number("peak_to_mean").unwrap();
    let midpoint_result = try_run_balance(
        &config,
        &log,
        &format!("max-peak = {}", (default_peak + mixed_ids_peak) / 2.0),
    );
    assert!(default_peak < mixed_ids_peak);
    assert_eq!(midpoint_result.unwrap().0, 0);
}

#[test]
fn structured_key_files_are_rejected_with_the_detected_format() {
    for (keys, expected_error) in [
        (read_fixture("nginx-access.log"), "--key-format nginx-log"),
        (
            format!("Proxy front started.\n{}", read_fixture("haproxy-http-syslog.log")),
            "--key-format haproxy-log",
        ),
        ("\"user:1\"\n\"user:2\"\n".into(), "in quotes"),
        ("mg a\r\nmg b\r\nEN\r\n".into(), "mgdump"),
        ("{\"uri\":\"/a\"}\n".into(), "JSON"),
    ] {
        let files = [("nodes", &b"a\nb\n"[..]), ("keys", keys.as_bytes())];
        let result = try_run_study("[balance]\ncluster = 'nodes'\nkey-file = 'keys'", &files);
        assert_case_contains_all(expected_error, result.unwrap_err(), &[expected_error]);
    }
    let (nginx, log) = (read_fixture("nginx.conf"), read_fixture("nginx-access.log"));
    let header_key_result =
        try_run_balance(&nginx.replace("hash $request_uri", "hash $http_x"), &log, "");
    assert_contains_all(header_key_result.unwrap_err(), &["`$http_x`", "does not have"]);
    let wrong_format_result = try_run_balance(&read_fixture("haproxy.cfg"), &log, "");
    assert_contains_all(wrong_format_result.unwrap_err(), &["line 1", "--key-format nginx-log"]);

    let files = [("nodes", &b"a\nb\n"[..]), ("keys", b"key,hits\nx,1\ny,2\nTotal,3\n")];
    let table = "[balance]\ncluster = 'nodes'\nkey-file = 'keys'\nkey-format = 'csv'";
    assert_contains_all(try_run_study(table, &files).unwrap_err(), &["line 4", "a total"]);
}

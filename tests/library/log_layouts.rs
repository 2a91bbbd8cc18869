//! Selection of a pool's requests from logs in each layout.

use std::fs;

use crate::support::{
    JsonResult, assert_case_contains_all, assert_contains_all, get_column, get_summary,
    resolve_project_path, try_run_study,
};

const COMBINED: &str = r#"$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent""#;

fn read_fixture(name: &str) -> String {
    fs::read_to_string(resolve_project_path("tests/logs").join(name)).unwrap()
}

fn try_run_balance(config: &str, log: &str, settings: &str) -> Result<JsonResult, String> {
    let format = if config.contains("upstream") { "nginx-log" } else { "haproxy-log" };
    let table = format!(
        "[balance]\ncluster = 'conf'\nkey-file = 'log'\nkey-format = '{format}'\n{settings}"
    );
    let files = [("conf", config.as_bytes()), ("log", log.as_bytes())];
    try_run_study(&table, &files).map(|(_, result)| result)
}

/// Returns the number of counted requests, and `log_agreement`.
fn measure_log(config: &str, log: &str) -> (f64, Option<f64>) {
    let result = try_run_balance(config, log, "").unwrap();
    let request_count = get_column(&result, "nodes", "load").iter().sum();
    (request_count, get_summary(&result).get_number("log_agreement"))
}

/// Replaces the `log_format` line of `config` with `directives`.
fn replace_log_format(config: &str, directives: &str) -> String {
    config.replace(config.lines().find(|line| line.contains("log_format")).unwrap(), directives)
}

/// Rewrites the recording `nginx-fallback.log` in the layout `template`.
fn render_log(template: &str) -> String {
    let render_line = |(index, line): (usize, &str)| {
        let fields: Vec<_> = line.split('"').collect();
        let (first_client, second_client) =
            (format!("203.0.113.{}:{}", index % 250, 40_000 + index), "198.51.100.7:50000");
        let values = [
            ("$remote_addr", "127.0.0.1"),
            ("$remote_user", "-"),
            ("$time_local", "09/Jan/2027:11:49:33 +0000"),
            ("$request_uri", fields[1].split(' ').nth(1).unwrap()),
            ("$request_time", "0.004"),
            ("$request", fields[1]),
            ("$status", "200"),
            ("$body_bytes_sent", "15"),
            ("$http_referer", "-"),
            ("$http_user_agent", "Mozilla/5.0 (X11; Linux) [en] 127.0.0.1:39402"),
            ("$http_x_forwarded_for", &format!("{first_client}, {second_client}")),
            ("$server_addr:$server_port", "127.0.0.1:39400"),
            ("$host", "example.test"),
            ("$upstream_status", if fields[7].contains(" : ") { "404 : 200" } else { "200" }),
            ("$upstream_addr", fields[7]),
        ];
        values.iter().fold(format!("{template}\n"), |line, (name, value)| line.replace(name, value))
    };
    read_fixture("nginx-fallback.log").lines().enumerate().map(render_line).collect()
}

#[test]
fn recorded_nginx_logs_count_the_requests_of_the_pool() {
    let decoys = format!(
        "log_format a '{COMBINED} \"$upstream_addr\"'; log_format b '{COMBINED} \"$http_x_forwarded_for\"';"
    );
    for (name, expected) in [
        ("nginx-xff-port", (300.0, None)),
        ("nginx-brackets", (300.0, Some(1.0))),
        ("nginx-fallback", (600.0, Some(1.0))),
    ] {
        let config = read_fixture(&format!("{name}.conf"));
        let log = read_fixture(&format!("{name}.log"));
        assert_eq!(measure_log(&config, &log), expected, "{name}");
        for directives in ["", &decoys] {
            let config = replace_log_format(&config, directives);
            assert_eq!(measure_log(&config, &log), expected, "{name} with `{directives}`");
        }
    }
}

#[test]
fn upstream_field_is_detected_without_a_log_format() {
    let config = replace_log_format(&read_fixture("nginx-fallback.conf"), "");
    for suffix in [
        "$upstream_addr",
        "($upstream_addr) $request_time",
        "$http_x_forwarded_for <$upstream_addr>",
        "rt=$request_time, ua=$upstream_addr, us=$upstream_status",
        "$upstream_status upstream:$upstream_addr;$host",
        "$server_addr:$server_port|$upstream_addr",
    ] {
        let log = render_log(&format!("{COMBINED} {suffix}"));
        assert_eq!(measure_log(&config, &log), (600.0, Some(1.0)), "{suffix}");
    }
    let log = render_log(&format!("{COMBINED} $host/$upstream_addr/$status"));
    assert_contains_all(try_run_balance(&config, &log, "").unwrap_err(), &["`log_format`"]);
}

#[test]
fn log_is_parsed_by_the_log_format_of_the_config() {
    let config = read_fixture("nginx-fallback.conf");
    for (escape, template) in [
        ("", &*format!("{COMBINED} $host/$upstream_addr/$status")),
        ("", "[$time_local] $remote_addr to: $upstream_addr: $request $upstream_status"),
        ("", "$time_local $request $http_x_forwarded_for $upstream_addr $host"),
        ("", "$remote_addr\t$request_uri\t$upstream_addr\t$http_user_agent"),
        ("escape=json", r#"{"ua":"$http_user_agent","uri":"$request_uri","up":"$upstream_addr"}"#),
    ] {
        let directive = format!("log_format site {escape} '{}';", template.replace('\t', "\\t"));
        let config = replace_log_format(&config, &directive);
        for header in ["", "Jan  9 11:49:33 web nginx: "] {
            let log = render_log(&format!("{header}{template}"));
            assert_eq!(measure_log(&config, &log), (600.0, Some(1.0)), "{header}{template}");
        }
    }
    // Only `template` identifies the constant `$server_addr` as the listener, not an upstream.
    let template = format!("{COMBINED} $server_addr:$server_port");
    let listener_config = replace_log_format(&config, &format!("log_format site '{template}';"));
    assert_eq!(measure_log(&listener_config, &render_log(&template)), (600.0, None));

    let template = "$remote_addr [$time_local] $status";
    let keyless_config = replace_log_format(&config, &format!("log_format site '{template}';"));
    let error = try_run_balance(&keyless_config, &render_log(template), "").unwrap_err();
    assert_case_contains_all(template, error, &["line 1", "add `$request`"]);
}

#[test]
fn json_escapes_are_decoded_and_bad_requests_are_skipped() {
    let config = r#"log_format j escape=json '{"r":"$request"}'; upstream u { hash $request_uri; server a; }"#;
    let log = "{\"r\":\"GET /a\\\"b\\\\ HTTP/1.1\"}\n{\"r\":\"\\u0016\\u0003\"}\n{\"r\":\"\"}\n";
    let result = try_run_balance(config, log, "top = 5").unwrap();
    let keys: Vec<_> = result.get("top_keys").rows().map(|row| row.get_text("key")).collect();
    assert_eq!(keys, [r#"/a"b\"#]);
}

#[test]
fn servers_that_are_not_in_the_config_disagree() {
    let config = read_fixture("nginx-fallback.conf");
    let log = read_fixture("nginx-fallback.log");
    for replacement in ["10.9.9.9:3940", "10.9.9.9:808"] {
        let log = log.replace("127.0.0.1:3940", replacement);
        for config in [&config, &replace_log_format(&config, "")] {
            assert_eq!(measure_log(config, &log), (600.0, Some(0.0)), "{replacement}");
        }
    }
}

#[test]
fn requests_to_a_direct_address_or_an_unavailable_upstream_are_excluded() {
    let config = read_fixture("nginx-brackets.conf");
    let log = read_fixture("nginx-brackets.log");
    assert_eq!(measure_log(&config, &log.replace("127.0.0.1:39404", "other")), (300.0, Some(1.0)));
    let config = config
        .replace("upstream other { server 127.0.0.1:39404; }", "")
        .replace("http://other", "http://127.0.0.1:39404/");
    assert_eq!(measure_log(&config, &log), (300.0, Some(1.0)));
}

#[test]
fn haproxy_redispatches_count_as_load_but_are_not_compared() {
    let config = read_fixture("haproxy-redispatch.cfg");
    let log = read_fixture("haproxy-redispatch.log");
    assert_eq!(measure_log(&config, &log), (300.0, Some(1.0)));
    let result = try_run_balance(&config, &log, "").unwrap();
    let count_share =
        |server: &str| log.matches(&format!("cache/{server} ")).count() as f64 / 300.0;
    assert_eq!(
        get_column(&result, "nodes", "observed_share"),
        ["127.0.0.1:39401", "127.0.0.1:39402", "127.0.0.1:39403", "dead"].map(count_share)
    );
    // Without the `+` prefix, a retry used the same server. `option logasap` prefixes other fields.
    let unmarked_log = log.replace("/+1 ", "/1 ").replace(" 200 130 ", " 200 +130 ");
    let expected_agreement = (300 - log.matches("/+1 ").count()) as f64 / 300.0;
    assert_eq!(measure_log(&config, &unmarked_log), (300.0, Some(expected_agreement)));
}

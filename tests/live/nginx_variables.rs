//! nginx with a mapped hash key and a custom `log_format`.

use std::net::SocketAddr;
use std::path::Path;

use crate::harness::{
    KEY_COUNT, ServerProcess, assert_predicted, build_command, find_free_address, run_ringlab,
    send_request,
};
use crate::process::{capture_output, wait_until};
use crate::proxies::start_backends;

const LOG_FORMAT: &str = r#"escape=json '{"client":"$remote_addr","xff":"$http_x_forwarded_for",' '"request":"$request","upstream":"$upstream_addr"}'"#;

/// Runs nginx with `{name}.conf`, which hashes `key` and maps `$mapped` to `mapped_value`. Returns
/// the server of each of `targets`.
fn observe_servers(
    directory: &Path,
    name: &str,
    (key, mapped_value): (&str, &str),
    servers: &[SocketAddr],
    targets: &[String],
) -> Vec<String> {
    let address = find_free_address();
    let server_lines: String = servers.iter().map(|server| format!("server {server}; ")).collect();
    let config = format!(
        "daemon off; master_process off; pid pid; events {{}}
        http {{
            log_format site {LOG_FORMAT}; access_log {name}.log site;
            client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
            map $uri $mapped {{ default {mapped_value}; }}
            upstream pool {{ hash {key} consistent; {server_lines} }}
            server {{ listen {address}; location / {{ proxy_pass http://pool; }} }}
        }}"
    );
    std::fs::write(directory.join(format!("{name}.conf")), config).unwrap();
    let arguments = format!("-p . -c {name}.conf -e error.log");
    let _nginx = ServerProcess::start("nginx", &arguments, directory, address);
    let request_server = |target: &String| {
        let request = format!("GET {target} HTTP/1.0\r\nX-Forwarded-For: 203.0.113.1:80\r\n\r\n");
        let reply = send_request(address, &request, |_| false);
        let body = reply.rsplit('\n').next().unwrap().trim_end_matches('.');
        servers[body.parse::<usize>().expect(&reply)].to_string()
    };
    let observed_servers = targets.iter().map(request_server).collect();
    wait_until("nginx to log every request", || {
        let log = std::fs::read_to_string(directory.join(format!("{name}.log"))).unwrap();
        log.lines().count() == targets.len()
    });
    observed_servers
}

fn generate_targets() -> Vec<String> {
    (0..KEY_COUNT).map(|index| format!("/img/\"{}\".jpg", index * 7919)).collect()
}

#[test]
#[ignore = "needs nginx; run `just verify`"]
fn diff_is_rejected_only_if_a_changed_map_remaps_requests() {
    let (directory, servers) = (tempfile::tempdir().unwrap(), start_backends::<4>());
    let (directory, targets) = (directory.path(), generate_targets());
    let observe = |name, settings| observe_servers(directory, name, settings, &servers, &targets);

    let old_servers = observe("old", ("$mapped", "$uri"));
    let new_servers = observe("new", ("$mapped", "v2$uri"));
    let mapped_keys: Vec<_> = targets.iter().map(|target| format!("v2{target}")).collect();
    assert_predicted(directory, &["old.conf"], &targets, &old_servers);
    assert_predicted(directory, &["new.conf"], &mapped_keys, &new_servers);
    let remapped_count =
        old_servers.iter().zip(&new_servers).filter(|(old, new)| old != new).count();
    assert!(remapped_count > KEY_COUNT / 2, "only {remapped_count} requests were remapped");
    for command in ["diff", "plan"] {
        let mut ringlab = build_command(env!("CARGO_BIN_EXE_ringlab"), directory);
        let output = capture_output(ringlab.args([command, "old.conf", "new.conf"]));
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{command}: {stderr}");
        assert!(stderr.contains("`map $mapped`"), "{command}: {stderr}");
    }

    assert_eq!(observe("unused-old", ("$uri", "a")), observe("unused-new", ("$uri", "b")));
    run_ringlab(directory, &["diff", "unused-old.conf", "unused-new.conf", "--max-moved", "1%"]);
}

#[test]
#[ignore = "needs nginx; run `just verify`"]
fn json_log_agrees_with_the_config() {
    let (directory, servers) = (tempfile::tempdir().unwrap(), start_backends::<4>());
    observe_servers(directory.path(), "site", ("$request_uri", "a"), &servers, &generate_targets());
    let arguments = "balance site.conf --key-file site.log --key-format nginx-log --json";
    let stdout = run_ringlab(directory.path(), &arguments.split(' ').collect::<Vec<_>>());
    let result: serde_json::Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!(result["log_agreement"].as_f64(), Some(1.0));
    assert_eq!(result["keys"], KEY_COUNT);
}

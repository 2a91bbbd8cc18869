//! Applies the server lines from `tune` to a running system, and checks the predicted metrics.
//! The proxies' access logs must also agree with `balance`.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;

use serde_json::Value;

use crate::harness::{KEY_COUNT, ServerProcess, find_free_address, run_ringlab, send_request};
use crate::process::wait_until;
use crate::proxies::start_backends;

const SERVER_COUNT: usize = 5;

/// Returns URI keys, some with bytes that access logs escape.
fn generate_keys() -> Vec<String> {
    (0..KEY_COUNT)
        .map(|index| format!("/{}/{}", ["img", "a\"b", "c\\d"][index % 3], index * 7919))
        .collect()
}

fn run_json(directory: &Path, command_line: &str) -> Value {
    let arguments: Vec<_> = command_line.split(' ').chain(["--json"]).collect();
    serde_json::from_str(&run_ringlab(directory, &arguments)).unwrap()
}

/// Asserts that the weights from `tune` give the predicted metrics. `run_system` writes its server
/// lines argument to the file `conf`, starts the system, and returns the server index of each key.
fn assert_tuning_matches_prediction(
    options: &str,
    lines: [String; SERVER_COUNT],
    run_system: impl Fn(&Path, &str) -> Vec<usize>,
) {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    fs::write(directory.join("keys"), generate_keys().join("\n")).unwrap();
    let before = run_system(directory, &lines.join("\n  "));
    let compute_peak = |server_indices: &[usize]| {
        let loads = (0..SERVER_COUNT)
            .map(|server| server_indices.iter().filter(|&&index| index == server).count());
        (loads.max().unwrap() * SERVER_COUNT) as f64 / KEY_COUNT as f64
    };
    let target = 1.0 + 0.9 * (compute_peak(&before) - 1.0);
    let tune_result =
        run_json(directory, &format!("tune conf --key-file keys --peak {target}{options}"));
    let lines =
        tune_result["nodes"].as_array().unwrap().iter().map(|row| row["line"].as_str().unwrap());
    let after = run_system(directory, &lines.collect::<Vec<_>>().join("\n  "));

    let moved_count = before.iter().zip(&after).filter(|(old, new)| old != new).count() as f64;
    for (metric, observed) in
        [("peak_after", compute_peak(&after)), ("moved_fraction", moved_count / KEY_COUNT as f64)]
    {
        assert!(
            (tune_result[metric].as_f64().unwrap() - observed).abs() < 1e-9,
            "{metric}: {observed}"
        );
    }
    assert!(compute_peak(&after) < compute_peak(&before));
}

/// Requests each key from `proxy`, and asserts that the access log `log` agrees with the config.
fn send_keys_and_verify_log(
    directory: &Path,
    proxy: SocketAddr,
    log: &str,
    format: &str,
) -> Vec<usize> {
    let find_server_index = |key: String| {
        let reply = send_request(proxy, &format!("GET {key} HTTP/1.0\r\n\r\n"), |reply| {
            reply.contains("\r\n\r\n") && reply.ends_with('.')
        });
        reply.rsplit('\n').next().unwrap().trim_end_matches('.').parse().expect(&reply)
    };
    let server_indices = generate_keys().into_iter().map(find_server_index).collect();
    wait_until("all requests to be logged", || {
        fs::read_to_string(directory.join(log)).unwrap().matches("GET").count() == KEY_COUNT
    });
    let balance =
        run_json(directory, &format!("balance conf --key-file {log} --key-format {format}"));
    assert_eq!(
        (balance["log_agreement"].as_f64(), &balance["keys"]),
        (Some(1.0), &KEY_COUNT.into())
    );
    server_indices
}

#[test]
#[ignore = "needs nginx; run `just verify`"]
fn tuned_nginx_matches_prediction() {
    let lines = start_backends().map(|server| format!("server {server};"));
    assert_tuning_matches_prediction("", lines, |directory, servers| {
        let proxy = find_free_address();
        let config = format!(
            "daemon off; master_process off; pid pid; events {{}}
            http {{
                log_format up '$remote_addr - $remote_user [$time_local] \"$request\" $status $body_bytes_sent \"$http_referer\" \"$http_user_agent\" $upstream_addr';
                access_log access.log up;
                client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
                upstream p {{ hash $request_uri consistent; {servers} }}
                server {{ listen {proxy}; location / {{ proxy_pass http://p; }} }}
            }}"
        );
        fs::write(directory.join("conf"), config).unwrap();
        fs::write(directory.join("access.log"), "").unwrap();
        let _nginx = ServerProcess::start("nginx", "-p . -c conf -e error.log", directory, proxy);
        send_keys_and_verify_log(directory, proxy, "access.log", "nginx-log")
    });
}

#[test]
#[ignore = "needs haproxy; run `just verify`"]
fn tuned_haproxy_matches_prediction() {
    let lines = start_backends().map(|server| format!("server s{} {server}", server.port()));
    assert_tuning_matches_prediction(
        " --scheme haproxy:mixed-ids=false",
        lines,
        |directory, servers| {
            let proxy = find_free_address();
            let config = format!(
            "global\n  maxconn 50\n  nbthread 1\n  log stdout format rfc3164 local0\nlisten p\n  mode http\n  bind {proxy}\n  log global
  option httplog\n  timeout connect 5s\n  timeout client 5s\n  timeout server 5s\n  balance uri\n  hash-type consistent\n  {servers}\n"
        );
            fs::write(directory.join("conf"), config).unwrap();
            let _haproxy = ServerProcess::start("haproxy", "-db -f conf", directory, proxy);
            send_keys_and_verify_log(directory, proxy, "haproxy.out", "haproxy-log")
        },
    );
}

#[test]
#[ignore = "needs nutcracker and memcached; run `just verify`"]
fn tuned_twemproxy_matches_prediction() {
    let caches = [(); SERVER_COUNT].map(|()| find_free_address());
    assert_tuning_matches_prediction(
        "",
        caches.map(|cache| format!("- {cache}:1")),
        |directory, servers| {
            let start_server = |cache: SocketAddr| {
                let arguments = format!("-l 127.0.0.1 -p {} -U 0 -u nobody", cache.port());
                ServerProcess::start("memcached", &arguments, directory, cache)
            };
            let _caches = caches.map(start_server);
            let proxy = find_free_address();
            let config = format!("p:\n  listen: {proxy}\n  hash: md5\n  servers:\n  {servers}\n");
            fs::write(directory.join("conf"), config).unwrap();
            let arguments =
                format!("-c conf -a 127.0.0.1 -s {} -o log", find_free_address().port());
            let _proxy = ServerProcess::start("nutcracker", &arguments, directory, proxy);
            let find_server_index = |key: String| {
                send_request(proxy, &format!("set {key} 0 0 1\r\nx\r\n"), |reply| {
                    reply.ends_with("\r\n")
                });
                let contains_key = |&cache: &SocketAddr| {
                    send_request(cache, &format!("get {key}\r\n"), |reply| {
                        reply.ends_with("END\r\n")
                    })
                    .starts_with("VALUE")
                };
                caches.iter().position(contains_key).unwrap()
            };
            generate_keys().into_iter().map(find_server_index).collect()
        },
    );
}

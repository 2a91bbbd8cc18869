//! twemproxy with memcached, and Redis Cluster. Keys are stored, then queried on every server.

use std::net::SocketAddr;
use std::path::Path;

use crate::harness::{
    KEY_COUNT, ServerProcess, assert_predicted, build_command, find_free_address, run_ringlab,
    send_request,
};
use crate::process::{capture_output, wait_until};

fn generate_keys(prefix: &str) -> Vec<String> {
    let format_key = |index: usize| match index % 3 {
        0 => format!("{prefix}:{}", index * 7919),
        1 => format!("{prefix}:{{é{index}}}:cart"),
        _ => format!("{prefix}{{}}ключ{index}"),
    };
    (0..KEY_COUNT).map(format_key).collect()
}

/// Returns the name of the server that stores each key. Panics unless there is exactly one.
fn find_holders(
    keys: &[String],
    servers: &[(SocketAddr, String)],
    contains_key: impl Fn(SocketAddr, &str) -> bool,
) -> Vec<String> {
    let find_holder = |key: &String| match &servers
        .iter()
        .filter(|server| contains_key(server.0, key))
        .collect::<Vec<_>>()[..]
    {
        [server] => server.1.clone(),
        matches => panic!("{key} is on {} servers", matches.len()),
    };
    keys.iter().map(find_holder).collect()
}

#[test]
#[ignore = "needs nutcracker and memcached; run `just verify`"]
fn twemproxy_matches_locate() {
    let (directory, [a, b, c, d]) =
        (tempfile::tempdir().unwrap(), [(); 4].map(|()| find_free_address()));
    let start_server = |address: SocketAddr| {
        ServerProcess::start(
            "memcached",
            &format!("-l 127.0.0.1 -p {} -U 0 -u nobody", address.port()),
            directory.path(),
            address,
        )
    };
    let _caches = [a, b, c, d].map(start_server);
    let pool_settings = [
        "hash: fnv1a_64",
        "hash: md5\n  hash_tag: '{}'",
        "hash: murmur\n  distribution: modula",
        "hash: one_at_a_time",
        "hash: crc32a",
        "hash: fnv1_64",
        "hash: fnv1_32\n  distribution: modula",
        "hash: fnv1a_32",
        "hash: crc16",
        "hash: hsieh",
        "hash: jenkins",
        "hash: crc32\n  distribution: modula",
    ];
    let addresses = pool_settings.map(|_| find_free_address());
    let format_pool = |(pool, (settings, address))| {
        format!(
            "p{pool}:\n  listen: {address}\n  {settings}\n  servers:\n  - {a}:1\n  - {b}:3 s10\n  - {c}:2 s9\n  - {d}:1 x:11211\n"
        )
    };
    std::fs::write(
        directory.path().join("pools.yml"),
        pool_settings.iter().zip(addresses).enumerate().map(format_pool).collect::<String>(),
    )
    .unwrap();
    let arguments = format!("-c pools.yml -o log -a 127.0.0.1 -s {}", find_free_address().port());
    let _proxy = ServerProcess::start(
        "nutcracker",
        &arguments,
        directory.path(),
        addresses[pool_settings.len() - 1],
    );

    let servers = [(a, a.to_string()), (b, "s10".into()), (c, "s9".into()), (d, "x:11211".into())];
    for (pool, address) in
        addresses.into_iter().enumerate().map(|(pool, address)| (format!("p{pool}"), address))
    {
        let keys = generate_keys(&pool);
        for key in &keys {
            assert_eq!(
                send_request(address, &format!("set {key} 0 0 1\r\nx\r\n"), |reply| reply
                    .ends_with('\n')),
                "STORED\r\n",
                "{pool}: {key}"
            );
        }
        let contains_key = |server, key: &str| {
            send_request(server, &format!("get {key}\r\n"), |reply| reply.ends_with("END\r\n"))
                .starts_with("VALUE")
        };
        assert_predicted(
            directory.path(),
            &["pools.yml", "--pool", &pool],
            &keys,
            &find_holders(&keys, &servers, contains_key),
        );
    }
}

fn run_redis_cli(directory: &Path, arguments: &str) -> String {
    let output = capture_output(build_command("redis-cli", directory).args(arguments.split(' ')));
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stdout));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs redis-server; run `just verify`"]
fn redis_cluster_matches_locate_and_diff() {
    let (temp_directory, addresses) =
        (tempfile::tempdir().unwrap(), [(); 4].map(|()| find_free_address()));
    let (directory, [a, b, c, d], keys) = (temp_directory.path(), addresses, generate_keys("user"));
    let start_server = |address: SocketAddr| {
        let (port, bus_port) = (address.port(), find_free_address().port());
        let arguments = format!(
            "--bind 127.0.0.1 --port {port} --cluster-enabled yes --cluster-port {bus_port} --cluster-config-file {port}.conf"
        );
        ServerProcess::start("redis-server", &arguments, directory, address)
    };
    let _masters = addresses.map(start_server);
    let send_command = |server, text: &str| {
        send_request(server, &format!("{text}\r\n"), |reply| reply.ends_with("\r\n"))
    };
    let wait_for_convergence = |masters: &[SocketAddr]| {
        let is_converged = |master: &SocketAddr| {
            let info = run_redis_cli(directory, &format!("-p {} cluster info", master.port()));
            info.contains("cluster_state:ok")
                && info.contains(&format!("cluster_known_nodes:{}", masters.len()))
        };
        wait_until("the Redis cluster to converge", || {
            let mut check_command = build_command("redis-cli", directory);
            check_command.args(["--cluster", "check", &a.to_string()]);
            masters.iter().all(is_converged) && capture_output(&mut check_command).status.success()
        });
    };
    let servers = addresses.map(|address| (address, address.to_string()));
    let verify_placement = |file: &str| {
        std::fs::write(
            directory.join(file),
            run_redis_cli(directory, &format!("-p {} cluster nodes", a.port())),
        )
        .unwrap();
        let observed_nodes = find_holders(&keys, &servers, |server, key| {
            send_command(server, &format!("EXISTS {key}")) == ":1\r\n"
        });
        assert_predicted(directory, &[file], &keys, &observed_nodes);
        observed_nodes
    };

    run_redis_cli(directory, &format!("--cluster create {a} {b} {c} --cluster-yes"));
    wait_for_convergence(&[a, b, c]);
    for key in &keys {
        assert!(
            [a, b, c]
                .into_iter()
                .any(|master| send_command(master, &format!("SET {key} x")) == "+OK\r\n"),
            "no master accepted {key}"
        );
    }
    std::fs::write(directory.join("list"), format!("{a}\n{b}\n{c}\n")).unwrap();
    assert_predicted(directory, &["list", "--scheme", "redis"], &keys, &verify_placement("before"));

    run_redis_cli(directory, &format!("--cluster add-node {d} {a}"));
    wait_for_convergence(&addresses);
    run_redis_cli(directory, &format!("--cluster rebalance {a} --cluster-use-empty-masters"));
    wait_for_convergence(&addresses);
    verify_placement("after");
    let compute_flows = |change: &str| {
        run_ringlab(
            directory,
            &[&["diff", "before", "--csv"][..], &change.split(' ').collect::<Vec<_>>()].concat(),
        )
    };
    assert_eq!(compute_flows(&format!("--add {d}")), compute_flows("after"));
}

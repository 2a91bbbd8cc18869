//! The effect of individual config settings on placement.

use ringlab::catalog::{ClusterFile, ReadOptions};
use ringlab::cluster::Edit;
use ringlab::keys::LogField;
use ringlab::{Cluster, Placement};

use crate::configs::{ENVOY, HAPROXY, NGINX, TWEMPROXY, describe_config};
use crate::support::{
    assert_case_contains_all, assert_case_near, assert_contains_all, build_placement, get_column,
    locate_node_names, parse_cluster_file, parse_scheme, resolve_project_path, run_on_cluster,
};

fn place_config(text: &str) -> Placement {
    let file = parse_cluster_file(text);
    build_placement(&file.spec_with(None).to_string(), &file.cluster)
}

fn locate_sample_keys(placement: &Placement) -> Vec<String> {
    (0..300).map(|key| locate_node_names(placement, format!("key{key}"))).collect()
}

fn parse_with_scheme(text: &str, scheme: &str) -> ClusterFile {
    let options = ReadOptions { scheme: Some(&scheme.parse().unwrap()), ..ReadOptions::default() };
    ClusterFile::parse_with(text, options).unwrap()
}

fn read_fixture(name: &str) -> String {
    std::fs::read_to_string(resolve_project_path("tests/configs").join(name)).unwrap()
}

fn format_nginx_upstream(lines: &str) -> String {
    format!("upstream u {{\n{lines}\nserver 10.0.0.1:80;\nserver 10.0.0.2:80;\n}}")
}

fn format_haproxy_backend(lines: &str) -> String {
    format!(
        "backend b\n hash-type consistent\n {lines}\n server a 10.0.0.1:80\n server b 10.0.0.2:80\n"
    )
}

/// Returns a 5-host cluster config. `hosts[i]` has extra fields for host `i`; `#` expands to `i`.
fn format_envoy_cluster(settings: &str, hosts: &[&str]) -> String {
    let mut text = format!(
        "name: c\nlb_policy: RING_HASH\n{settings}\nload_assignment:\n  endpoints:\n  - lb_endpoints:\n"
    );
    for host in 0..5 {
        let extra_config = hosts.get(host).unwrap_or(&"").replace('#', &host.to_string());
        let address = format!("socket_address: {{address: 10.0.0.{host}, port_value: 80}}");
        text += &format!(
            "    - {{endpoint: {{hostname: h{host}, address: {{{address}}} }}, {extra_config}}}\n"
        );
    }
    text
}

#[test]
fn nodes_have_the_address_of_their_machine() {
    let list_addresses = |text: &str, pool| {
        let nodes = ClusterFile::parse(text, None, pool).unwrap().cluster;
        nodes
            .iter()
            .map(|node| node.address.as_deref().unwrap_or("-"))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(list_addresses(NGINX, None), "- 10.0.0.2:80 -");
    assert_eq!(list_addresses(HAPROXY, None), "10.0.0.1:80 10.0.0.2:80 - - 10.0.0.3:80");
    assert_eq!(list_addresses(TWEMPROXY, Some("alpha")), "10.0.0.1:11211 -");
    let ipv6_config =
        "backend b\n balance source\n server a ipv6@2001:DB8:0::1:80\n server b \"${B}:80\"";
    assert_eq!(list_addresses(ipv6_config, None), "[2001:db8::1]:80 ${B}:80");
}

#[test]
fn configs_that_hash_the_same_field_have_the_same_source() {
    let format_envoy_route = |policy: &str| ENVOY.replace("header: {header_name: x-key}", policy);
    let groups = [
        (
            Some(LogField::Target),
            [
                format_nginx_upstream("hash $request_uri;"),
                format_haproxy_backend("balance uri whole"),
                format_envoy_route("header: {header_name: ':path'}"),
            ],
        ),
        (
            Some(LogField::Client),
            [
                format_nginx_upstream("ip_hash;"),
                format_haproxy_backend("balance hash src"),
                format_envoy_route("connection_properties: {source_ip: true}"),
            ],
        ),
        (
            None,
            [
                format_nginx_upstream("hash ${http_x_user};"),
                format_haproxy_backend("balance hdr(X-User)"),
                format_envoy_route("header: {header_name: x-user}"),
            ],
        ),
        (
            None,
            [
                format_nginx_upstream("hash $arg_user;"),
                format_haproxy_backend("balance url_param user"),
                format_envoy_route("query_parameter: {name: user}"),
            ],
        ),
        (
            None,
            [
                format_nginx_upstream("hash $cookie_user;"),
                format_haproxy_backend("balance hash req.cook(user)"),
                format_envoy_route("cookie: {name: user}"),
            ],
        ),
    ];
    let mut sources = Vec::new();
    for (field, configs) in groups {
        let hashed = configs.map(|config| parse_cluster_file(&config).hashed.unwrap());
        assert!(
            hashed.iter().all(|entry| entry.source == hashed[0].source && entry.log_field == field),
            "{hashed:?}"
        );
        assert!(!sources.contains(&hashed[0].source), "{hashed:?}");
        sources.push(hashed[0].source.clone());
    }
    let rewrite_config = parse_cluster_file(&format_envoy_route(
        "header: {header_name: ':path', regex_rewrite: {pattern: {regex: a}}}",
    ));
    assert_eq!(rewrite_config.hashed.unwrap().log_field, None);
    assert_contains_all(rewrite_config.notes.join(" "), &["rewritten text"]);
}

#[test]
fn runtime_settings_are_reported_and_do_not_affect_placement() {
    let build_haproxy_case = |line: &str| {
        (
            format_haproxy_backend("balance uri"),
            format_haproxy_backend(&format!("{line}\n balance uri")),
            3,
        )
    };
    let build_nginx_case = |line: &str| {
        (
            format_nginx_upstream("hash $uri;"),
            format_nginx_upstream(&format!("{line}\nhash $uri;")),
            2,
        )
    };
    let sessions = "- name: envoy.filters.http.stateful_session\n        typed_config: {}\n      - name: envoy";
    let factor = "common_lb_config: {consistent_hashing_lb_config: {hash_balance_factor: 150}}";
    let cases = [
        ("stick on", build_haproxy_case("stick on src")),
        ("cookie", build_haproxy_case("cookie hunter2 insert")),
        ("persist", build_haproxy_case("persist rdp-cookie")),
        ("hash-balance-factor", build_haproxy_case("hash-balance-factor 140")),
        ("load-server-state-from-file", build_haproxy_case("load-server-state-from-file global")),
        ("agent-check", build_haproxy_case("default-server agent-check agent-port 7")),
        ("http-request set-path", build_haproxy_case("http-request set-path /x")),
        ("sticky", build_nginx_case("sticky cookie hunter2;")),
        ("max_conns", build_nginx_case("server 10.0.0.9 backup max_conns=1;")),
        ("resolve", build_nginx_case("server cache.example backup resolve;")),
        ("stateful_session", (ENVOY.into(), ENVOY.replace("- name: envoy", sessions), 5)),
        (
            "hash_balance_factor",
            (format_envoy_cluster("", &[]), format_envoy_cluster(factor, &[]), 3),
        ),
    ];
    for (name, (base_config, with_setting, line)) in cases {
        assert_eq!(parse_cluster_file(&base_config).run_time, [], "{name}");
        let detected = parse_cluster_file(&with_setting).run_time;
        assert_eq!(
            detected.iter().map(|detected| (&*detected.name, detected.line)).collect::<Vec<_>>(),
            [(name, line)],
            "{name}"
        );
        assert_eq!(
            locate_sample_keys(&place_config(&base_config)),
            locate_sample_keys(&place_config(&with_setting)),
            "{name}"
        );
    }
}

#[test]
fn scheme_override_requires_only_the_node_list() {
    let configs = [
        format_nginx_upstream("least_conn;"),
        format_haproxy_backend("balance leastconn"),
        "p:\n  distribution: random\n  servers: [a:1:1, b:1:1]".into(),
        ENVOY
            .replace("ring_hash", "random")
            .replace("10.0.0.2", "cache.example")
            .replace("load_assignment: {},", ""),
    ];
    for config in configs {
        assert_case_contains_all(
            &config,
            ClusterFile::parse(&config, None, None).unwrap_err(),
            &["--scheme"],
        );
        assert_eq!(parse_with_scheme(&config, "ring").cluster.len(), 2, "{config}");
    }
    // The `--scheme` values that the error messages suggest.
    assert_eq!(
        parse_with_scheme(&format_nginx_upstream(""), "nginx:method=consistent").cluster.len(),
        2
    );
    assert_eq!(parse_with_scheme(&format_haproxy_backend(""), "haproxy:key=uri").cluster.len(), 2);
}

#[test]
fn haproxy_initial_server_state_follows_the_config() {
    let describe_first_server = |lines: &str, extra_config: &str| {
        let text = format_haproxy_backend(&format!("balance source\n {lines}")) + extra_config;
        describe_config(&text, Some("b")).split(' ').nth(1).unwrap().to_owned()
    };
    assert_eq!(
        describe_first_server(
            "server s 10.0.0.9 check healthcheck backup",
            "healthcheck backup\n type tcp-check"
        ),
        "s*1"
    );
    assert_eq!(describe_first_server("server s 10.0.0.9 check init-state fully-down", ""), "s*1!");
    let tracked_backend = "backend c\n server t 10.0.0.9 track u\n server u 10.0.0.9 check disabled\n server v 10.0.0.9 check";
    assert_eq!(describe_first_server("server s 10.0.0.9 track c/t", tracked_backend), "s*1!");
    assert_eq!(describe_first_server("server s 10.0.0.9 track c/v", tracked_backend), "s*1");
}

#[test]
fn backend_with_only_backup_servers_is_rejected() {
    let text = format_haproxy_backend(
        "balance source\n server spare 10.0.0.9 backup\n default-server disabled",
    );
    assert_contains_all(
        ClusterFile::parse(&text, None, None).unwrap_err(),
        &["only backup servers"],
    );
}

#[test]
fn haproxy_maps_match_recordings() {
    for (nodes, map) in
        [("A 3\nB 1\nC 2", "AACABC"), ("A 1\nB 2\nC 7", "ACCBCCBCCC"), ("A 2\nB 2", "ABAB")]
    {
        let placement = build_placement(
            "haproxy:type=map-based,key=source",
            &parse_cluster_file(nodes).cluster,
        );
        let slots: String = (0..map.len())
            .map(|slot| locate_node_names(&placement, format!("0.0.0.{slot}")))
            .collect();
        assert_eq!(slots, map, "{nodes:?}");
    }
}

#[test]
fn added_haproxy_server_inherits_the_address_hash_key() {
    let config = format_haproxy_backend("balance uri\n default-server hash-key addr-port");
    let file = parse_cluster_file(&config);
    let edited_cluster = file.cluster.edited(&[Edit::Add("10.0.0.3:80".into(), None)]).unwrap();
    let config_placement = place_config(&(config + " server 10.0.0.3:80 10.0.0.3:80"));
    assert_eq!(
        locate_sample_keys(&build_placement(&file.spec_with(None).to_string(), &edited_cluster)),
        locate_sample_keys(&config_placement)
    );
}

#[test]
fn draining_nginx_server_receives_no_keys() {
    let draining =
        place_config(&format_nginx_upstream("hash $uri consistent; server 10.0.0.3:80 drain;"));
    assert_eq!(
        locate_sample_keys(&draining),
        locate_sample_keys(&place_config(&format_nginx_upstream("hash $uri consistent;")))
    );
}

#[test]
fn envoy_hash_key_must_be_a_string_with_the_exact_field_name() {
    let parse_first_name = |metadata: &str| {
        let host = format!("metadata: {{filter_metadata: {{envoy.lb: {{{metadata}}} }} }}");
        parse_cluster_file(&format_envoy_cluster("", &[&host])).cluster[0].name.to_string()
    };
    assert_eq!(parse_first_name("hash_key: 1.10"), "1.10");
    assert_eq!(parse_first_name("hash_key: '1'"), "1");
    assert_eq!(parse_first_name("hash_key: 1"), "10.0.0.0:80");
    assert_eq!(parse_first_name("hashKey: a"), "10.0.0.0:80");
}

#[test]
fn typed_policy_hashing_config_overrides_the_sibling_field() {
    let locate_with_typed_policy = |fields: &str| {
        let policy = format!("typed_config: {{'@type': x.RingHash, {fields}}}");
        locate_sample_keys(&place_config(&format_envoy_cluster(
            &format!(
                "load_balancing_policy: {{policies: {{typed_extension_config: {{{policy}}} }} }}"
            ),
            &[],
        )))
    };
    assert_eq!(
        locate_with_typed_policy(
            "use_hostname_for_hashing: true, consistent_hashing_lb_config: {}"
        ),
        locate_with_typed_policy("")
    );
    assert_ne!(
        locate_with_typed_policy("use_hostname_for_hashing: true"),
        locate_with_typed_policy("")
    );
}

#[test]
fn envoy_excludes_unhealthy_hosts_until_the_panic_threshold() {
    const FAILED: &str = "health_status: UNHEALTHY";
    let all_hosts = parse_cluster_file(&format_envoy_cluster("", &[])).cluster;
    let locate_without_first = |count: usize| {
        locate_sample_keys(&build_placement(
            "envoy-ring",
            &Cluster::new(all_hosts[count..].to_vec()).unwrap(),
        ))
    };
    let locate_with_panic_threshold = |percent: u32, hosts: &[&str]| {
        let threshold =
            format!("common_lb_config: {{healthy_panic_threshold: {{value: {percent}}} }}");
        locate_sample_keys(&place_config(&format_envoy_cluster(&threshold, hosts)))
    };
    assert_eq!(locate_with_panic_threshold(50, &[FAILED; 2]), locate_without_first(2));
    assert_eq!(locate_with_panic_threshold(50, &[FAILED; 3]), locate_without_first(0));
    assert_eq!(locate_with_panic_threshold(70, &[FAILED; 2]), locate_without_first(0));
    assert_eq!(locate_with_panic_threshold(0, &[FAILED; 4]), locate_without_first(4));
    assert_eq!(locate_with_panic_threshold(90, &[FAILED]), locate_without_first(1));
    assert_eq!(
        locate_with_panic_threshold(50, &["health_status: DRAINING"; 3]),
        locate_without_first(3)
    );
    assert_eq!(
        locate_with_panic_threshold(50, &["health_status: DEGRADED"]),
        locate_without_first(1)
    );
}

#[test]
fn envoy_excludes_a_standby_priority_that_receives_no_traffic() {
    let standby = "    load_balancing_weight: 9\n  - priority: 1\n    lb_endpoints:\n    \
                   - endpoint: {address: {socket_address: {address: 10.0.1.1, port_value: 80}}}";
    let file = parse_cluster_file(&(format_envoy_cluster("", &[]) + standby));
    let ring = parse_scheme(&file.spec_with(None).to_string()).scheme;
    assert_eq!(
        locate_sample_keys(&ring.place(&file.cluster).unwrap()),
        locate_sample_keys(&place_config(&format_envoy_cluster("", &[])))
    );
    let two_down = ["10.0.0.0:80", "10.0.0.1:80"].map(|host| Edit::Down(host.into()));
    assert!(ring.place(&file.cluster.edited(&two_down[..1]).unwrap()).is_ok());
    assert_contains_all(
        ring.place(&file.cluster.edited(&two_down).unwrap()).err().unwrap(),
        &["standby"],
    );
}

#[test]
fn static_cluster_keeps_its_order_and_uses_health_from_the_dump() {
    let format_endpoint = |host: usize, status: &str| {
        let socket = format!("socket_address: {{address: 10.0.0.{host}, port_value: 80}}");
        format!(
            "- lb_endpoints: {{health_status: {status}, endpoint: {{address: {{{socket}}} }} }}\n"
        )
    };
    let dump = format!(
        "{}---\n'@type': v3.ClusterLoadAssignment\ncluster_name: c\nendpoints:\n{}{}",
        format_envoy_cluster("", &["health_status: DRAINING"]),
        format_endpoint(1, "UNHEALTHY"),
        format_endpoint(0, "UNHEALTHY")
    );
    let equivalent_config =
        format_envoy_cluster("", &["health_status: DRAINING", "health_status: UNHEALTHY"]);
    assert_eq!(
        locate_sample_keys(&place_config(&dump)),
        locate_sample_keys(&place_config(&equivalent_config))
    );
}

#[test]
fn envoy_route_hash_policy_determines_the_key() {
    let policy = "[{header: {header_name: x-key}}]";
    let describe_with_policy =
        |new_policy: &str| describe_config(&ENVOY.replace(policy, new_policy), None);
    assert_eq!(
        describe_with_policy("{header: {header_name: x-key}}"),
        describe_with_policy(policy)
    );
    assert_eq!(
        describe_with_policy("[{cookie: {name: a}, terminal: true}, {cookie: {name: b}}]"),
        describe_with_policy(policy)
    );
    let combined_config = ENVOY.replace(policy, "[{cookie: {name: a}}, {cookie: {name: b}}]");
    assert_contains_all(place_config(&combined_config).locate("a").unwrap_err(), &["exact shares"]);
    let compute_shares =
        |config: &str| get_column(&run_on_cluster("balance", config, ""), "nodes", "share");
    assert_eq!(compute_shares(&combined_config), compute_shares(ENVOY));
}

#[test]
fn envoy_clusters_page_requires_a_scheme_and_complete_input() {
    let page = "a|b::added_via_api::false\na|b::[::1]:80::health_flags::/failed_active_hc/active_hc_timeout\n\
                a|b::[::1]:80::weight::1\na|b::10.0.0.2:80::health_flags::healthy\na|b::10.0.0.2:80::weight::2\n";
    assert_contains_all(
        ClusterFile::parse(page, None, None).unwrap_err(),
        &["--scheme envoy-ring"],
    );
    let hosts = parse_with_scheme(page, "envoy-ring").cluster;
    let hosts: Vec<_> = hosts.iter().map(|host| (&*host.name, host.weight, host.down)).collect();
    assert_eq!(hosts, [("[::1]:80", 1.0, true), ("10.0.0.2:80", 2.0, false)]);
    let options = ReadOptions { scheme: Some(&"ring".parse().unwrap()), ..ReadOptions::default() };
    let truncated_result = ClusterFile::parse_with(&page[..page.len() - 20], options);
    assert_contains_all(truncated_result.unwrap_err(), &["line 4", "whole page"]);
}

#[test]
fn redis_master_without_an_address_is_down_and_named_by_id() {
    assert_eq!(
        describe_config(&read_fixture("redis-noaddr.txt"), None),
        "redis:entry=127.0.0.1:22600 3a8eac90d662b279edcdb25cd5ecaee606319da5*1! \
         7bb649ca8ffcf1a056bad85eca4a320390846d68*1! 127.0.0.1:22600*1"
    );
}

#[test]
fn legacy_cassandra_ring_shares_match_the_owns_column() {
    let cases = [
        ("cassandra-random-partitioner.txt", "", [0.625, 0.125, 0.25]),
        ("cassandra-old-layout.txt", "scheme = 'cassandra:replicas=1'", [0.5, 0.125, 0.375]),
    ];
    for (name, settings, expected) in cases {
        let shares =
            get_column(&run_on_cluster("balance", &read_fixture(name), settings), "nodes", "share");
        shares
            .into_iter()
            .zip(expected)
            .for_each(|(share, expected)| assert_case_near(name, share, expected, 1e-9));
    }
    // In the old `nodetool` output format, the `Owns` column excludes replicas.
    assert_eq!(
        parse_cluster_file(&read_fixture("cassandra-old-layout.txt"))
            .spec
            .unwrap()
            .option("replicas"),
        None
    );
    // The MD5 of `a` starts with 0cc1, which is about 0.1 × 2^127.
    assert_eq!(
        locate_node_names(&place_config(&read_fixture("cassandra-random-partitioner.txt")), "a"),
        "10.20.15.2"
    );
}

#[test]
fn owns_column_determines_replica_count_and_strategy() {
    // 4 nodes with equal arcs; the first 2 share a rack.
    let infer_spec = |ownership: [&str; 4]| {
        let mut text = String::from("Datacenter: dc\n");
        for (node, (rack, ownership)) in ["a", "a", "b", "b"].into_iter().zip(ownership).enumerate()
        {
            let token = (node as i64 - 2) << 62;
            text += &format!("10.0.0.{node} {rack} Up Normal 1 GiB {ownership} {token}\n");
        }
        parse_cluster_file(&text).spec.unwrap().to_string()
    };
    assert_eq!(infer_spec(["75.00%", "25.00%", "75.00%", "25.00%"]), "cassandra:replicas=2");
    assert_eq!(infer_spec(["50,00%"; 4]), "cassandra:replicas=2,strategy=simple");
    assert_eq!(infer_spec(["?"; 4]), "cassandra");
    assert_eq!(infer_spec(["60.00%", "40.00%", "50.00%", "50.00%"]), "cassandra");
}

#[test]
fn simple_strategy_uses_the_tokens_of_all_data_centers() {
    let text = read_fixture("cassandra-two-dc.txt");
    let rows = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let mut ring: Vec<(i64, _)> = rows
        .filter(|row| row.contains(&"Normal"))
        .map(|row| (row[7].parse().unwrap(), row[0]))
        .collect();
    ring.sort_unstable();
    let spec = "cassandra:strategy=simple,replicas=3";
    let placement = build_placement(spec, &parse_with_scheme(&text, spec).cluster);
    for key in (0..300).map(|key| format!("key{key}")) {
        let token = placement.key_map().position(key.as_bytes()).unwrap() as i64;
        let mut replicas = Vec::new();
        for (_, node) in ring.iter().skip_while(|(end, _)| *end < token).chain(&ring) {
            if replicas.len() < 3 && !replicas.contains(node) {
                replicas.push(*node);
            }
        }
        assert_eq!(locate_node_names(&placement, &key), replicas.join(" "), "{key}");
    }
}

//! Config containers and indirection: templates, dumps, manifests, YAML aliases and archives.

use std::io::Write;

use ringlab::catalog::ClusterFile;

use crate::configs::{
    ENVOY, HAPROXY, NGINX, NODETOOL, TWEMPROXY, assert_rejected, describe_config,
};
use crate::support::{
    assert_case_contains_all, assert_contains_all, join_lines, parse_cluster_file, try_run_study,
};

#[test]
fn placeholders_are_rejected_with_a_line_number_by_every_parser() {
    let cases = [
        (NGINX, Some("cache"), vec!["10.0.0.1", "=2"]),
        (HAPROXY, Some("cache"), vec!["spare", " 10.0.0.3", " 5"]),
        (TWEMPROXY, Some("alpha"), vec!["10.0.0.2", "murmur"]),
        (ENVOY, Some("cache"), vec!["2001:DB8:0::7", "2048"]),
        ("a 1\nfirst 2\n", None, vec!["first", " 2"]),
        ("name,zone\na,east\nfirst,west\n", None, vec!["first", "west"]),
        (NODETOOL, Some("east"), vec!["10.0.0.2"]),
    ];
    for (text, pool, targets) in cases {
        for target in targets {
            for placeholder in
                ["{{ box.address }}", "<%= @box %>", "${BOX}", "$BOX", "<box>", "__BOX__"]
            {
                // HAProxy expands environment variables, and the address does not affect placement.
                if target == " 10.0.0.3" && placeholder.starts_with('$') {
                    continue;
                }
                let prefix = &target[..usize::from(target.starts_with([' ', '=']))];
                assert_rejected(
                    text,
                    pool,
                    &[(target, &format!("{prefix}{placeholder}"), "template")],
                );
            }
        }
        for control_statement in
            ["{% for box in boxes %}", "{{- range .Boxes }}", "<% boxes.each do |box| %>"]
        {
            assert_rejected(text, pool, &[("", control_statement, "template")]);
        }
    }
}

#[test]
fn placeholder_in_an_ignored_setting_is_accepted() {
    let templated_config =
        format!("# {{{{ managed }}}}\n{}", HAPROXY.replace("hunter2", "{{ password }}"));
    assert_eq!(describe_config(&templated_config, None), describe_config(HAPROXY, None));
}

pub const NGINX_DUMP: &str = "nginx: the configuration file /etc/nginx/nginx.conf syntax is ok
# configuration file /etc/nginx/nginx.conf:
events {}
http { upstream u { server first:1; include pool/*.conf; server last:1; } }

# configuration file /etc/nginx/pool/b.conf:
server b:1 weight=2;
include /etc/method;

# configuration file /etc/method:
hash $uri consistent;

# configuration file /etc/nginx/pool/a.conf:
server a:1;

# configuration file /etc/nginx/pool/old/c.conf:
server c:1;
";

#[test]
fn includes_are_resolved_in_nginx_t_output() {
    assert_eq!(describe_config(NGINX_DUMP, None), "nginx first:1*1 a:1*1 b:1*2 last:1*1");
    let cases = [
        ("/etc/method;", "/etc/other;", "no file"),
        ("/etc/method;", "pool/b.conf;", "second time"),
    ];
    assert_rejected(NGINX_DUMP, None, &cases);
}

pub const CONFIG_MAP: &str = "apiVersion: v1
kind: ConfigMap
data:
  motd: hello
  front.conf: |
    upstream racks {
      hash $uri consistent;
      server 10.0.0.1:80 weight=2;
    }
";

#[test]
fn config_is_extracted_from_a_config_map() {
    assert_eq!(describe_config(CONFIG_MAP, None), "nginx 10.0.0.1:80*2");
    assert_rejected(CONFIG_MAP, None, &[("weight=2", "weight=0", "weight")]);
    let two_config_map = format!("{CONFIG_MAP}  other.conf: 'upstream o {{ server a; }}'");
    assert_contains_all(
        ClusterFile::parse(&two_config_map, None, None).unwrap_err(),
        &["front.conf, other.conf"],
    );
}

#[test]
fn a_thousand_yaml_merge_keys_are_parsed() {
    let format_host = |port| {
        let socket = format!("socket_address: {{address: 10.0.0.1, port_value: {port}}}");
        format!("    - {{<<: *heavy, endpoint: {{address: {{{socket}}} }} }}")
    };
    let header = "heavy: &heavy {load_balancing_weight: 3}\nc:\n lb_policy: MAGLEV\n load_assignment:\n  endpoints:\n  - lb_endpoints:\n";
    let cluster =
        parse_cluster_file(&(header.to_owned() + &join_lines((1..=1000).map(format_host)))).cluster;
    assert_eq!(cluster.iter().map(|node| node.weight).sum::<f64>(), 3000.0);
}

#[test]
fn json_surrogate_pairs_are_decoded() {
    let json = r#"{"p": {"servers": ["a:1:1 \ud83d\ude00\u00e9"]}}"#;
    assert_eq!(describe_config(json, None), "twemproxy 😀é*1");
}

#[test]
fn yaml_aliases_count_toward_the_size_limit() {
    let large_alias_config =
        format!("a: &a {}\nb: [{}]\n{TWEMPROXY}", "x".repeat(300_000), "*a, ".repeat(1000));
    let exponential_aliases =
        join_lines((1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]", n - 1)));
    let exponential_config = format!("a0: &a0 x\n{exponential_aliases}{TWEMPROXY}");
    for (case, text) in
        [("large alias", large_alias_config), ("nested aliases", exponential_config)]
    {
        assert_case_contains_all(
            case,
            ClusterFile::parse(&text, None, None).unwrap_err(),
            &["line", "256 MiB", "aliases"],
        );
    }
}

fn count_balance_nodes(bytes: &[u8]) -> Result<usize, String> {
    let (_, result) = try_run_study("[balance]\ncluster = 'nodes'", &[("nodes", bytes)])?;
    Ok(result.get("nodes").rows().len())
}

fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn size_limit_applies_to_the_file_and_not_to_a_line() {
    let padding = "x".repeat(1_100_000);
    let json = format!(r#"{{"p": {{"redis_auth": "{padding}", "servers": ["a:1:1", "b:1:1"]}} }}"#);
    assert_eq!(count_balance_nodes(json.as_bytes()), Ok(2));
    assert_contains_all(
        count_balance_nodes(&compress_gzip(&[b' '; 1 << 20]).repeat(4096)).unwrap_err(),
        &["256 MiB"],
    );
}

#[test]
fn unsupported_archives_are_rejected_with_the_format_name() {
    let mut tar = vec![0; 1024];
    tar[257..265].copy_from_slice(b"ustar\x0000");
    assert_contains_all(count_balance_nodes(&compress_gzip(&tar)).unwrap_err(), &["tar archive"]);
    assert_contains_all(
        count_balance_nodes(&compress_gzip(&compress_gzip(b"a\nb\n"))).unwrap_err(),
        &["compressed twice"],
    );
    assert_contains_all(count_balance_nodes(b"\x04\x22\x4d\x18a\nb\n").unwrap_err(), &["lz4"]);
}

/// A parser that is quadratic in the section count would take minutes on this input.
#[test]
fn haproxy_config_with_100_000_sections_is_parsed() {
    let backends = join_lines((0..100_000).map(|n| format!("backend b{n}\n server s 10.0.0.1:80")));
    let text = format!("defaults\n mode http\n{backends} balance uri\n");
    assert_contains_all(parse_cluster_file(&text).notes.join(" "), &["`b99999`"]);
}

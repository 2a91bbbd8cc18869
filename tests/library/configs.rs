//! Native config files of each supported system.

use ringlab::catalog::ClusterFile;

use crate::support::{
    assert_case_contains_all, assert_contains_all, get_summary_value, parse_cluster_file,
    run_on_cluster,
};

const SECRET: &str = "hunter2";

/// Formats the scheme, then each node as `name*weight`, with `#id` if set and `!` if it is down.
pub fn describe_config(text: &str, pool: Option<&str>) -> String {
    let file = ClusterFile::parse(text, None, pool).unwrap();
    assert!(!format!("{file:?}").contains(SECRET));
    let format_node = |node: &ringlab::Node| {
        let id = node.native().id.map_or(String::new(), |id| format!("#{id}"));
        format!(" {}*{}{id}{}", node.name, node.weight, if node.down { "!" } else { "" })
    };
    file.spec_with(None).to_string() + &file.cluster.iter().map(format_node).collect::<String>()
}

/// For each `(old, new, setting)`, replaces `old` with `new` in `text`, and asserts that the parse
/// error contains `setting` and the number of the last line of `new`.
#[track_caller]
pub fn assert_rejected(text: &str, pool: Option<&str>, cases: &[(&str, &str, &str)]) {
    for &(old, new, setting) in cases {
        let line =
            text[..text.find(old).unwrap()].matches('\n').count() + new.matches('\n').count() + 1;
        let error =
            ClusterFile::parse(&text.replacen(old, new, 1), None, pool).expect_err(new).to_string();
        assert_case_contains_all(
            format_args!("{old:?} replaced by {new:?}"),
            &error,
            &[setting, &format!("line {line}:")],
        );
        assert!(!error.contains(SECRET), "{new:?}: {error}");
    }
}

pub const NGINX: &str = r#"# upstream old { server gone; }
events {}
http {
    include mime.types;
    log_format main '$remote_addr; "$request" {}';
    map $uri $kind { ~^/a#b 1; default "}"; }
    upstream plain { server 10.9.9.9; }
    upstream "cache" {
        zone cache 64k;
        server 10.0.0.1:80 weight=2 max_fails=3;  # the big one
        server "10.0.0.2"
            down;
        server unix:/run/app.sock; server 10.0.0.1:80;
        server 10.0.0.4 backup;
        least_conn;
        hash user_${arg_id} consistent;
        keepalive 16;
    }
    server { location / { proxy_set_header Authorization "Basic hunter2"; content_by_lua_block { say("}") -- it's {
    } } }
}
"#;

#[test]
fn nginx_config_is_parsed() {
    assert_eq!(
        describe_config(NGINX, None),
        "nginx 10.0.0.1:80*2 10.0.0.2*1! unix:/run/app.sock*1"
    );
    assert_contains_all(parse_cluster_file(NGINX).notes.join(" "), &["backup", "repeats"]);
    assert_eq!(
        describe_config(
            "stream { upstream s { hash $remote_addr consistent; server a:1; } }",
            None
        ),
        "nginx a:1*1"
    );
}

#[test]
fn unsupported_nginx_settings_are_rejected() {
    let cases = [
        (" consistent;", " consistant;", "did you mean `consistent`"),
        ("keepalive 16;", "random two;", "does not hash"),
        ("keepalive 16;", "keepalive_forever hunter2;", "keepalive_forever"),
        ("keepalive 16;", "keepalive 16 server 10.0.0.9;", "`;`"),
        ("keepalive 16;", "state /var/lib/servers;", "from an external source"),
        ("user_${arg_id}", "request_uri", "no variable"),
        ("max_fails=3", "wieght=3", "did you mean `weight`"),
        ("max_fails=3", "service=http", "service"),
        ("10.0.0.1:80", "user:hunter2@10.0.0.1:80", "password"),
        ("keepalive 16;", "include more.conf;", "include"),
        ("weight=2", "weight=0", "weight"),
    ];
    assert_rejected(NGINX, Some("cache"), &cases);
    assert_contains_all(
        ClusterFile::parse(NGINX, None, Some("plain")).unwrap_err(),
        &["line 7", "round robin"],
    );
    assert_contains_all(
        ClusterFile::parse("events {}\nhttp {\ninclude conf.d/*;\n}", None, None).unwrap_err(),
        &["line 3", "include"],
    );
}

pub const HAPROXY: &str = r#"global
    log stdout local0
userlist admins
    user admin insecure-password hunter2
defaults
    hash-type map-based
defaults base
    mode http
    hash-type consistent  # inherited
    default-server weight 10
defaults web from base
    balance uri
listen stats
    stats auth admin:hunter2
backend other from base
    balance roundrobin
    server x 10.0.0.9:80
listen "cache"
    http-request set-header X-Note "a # b"
    server a 10.0.0.1:80 check cookie backup
    server spare 10.0.0.2:80 backup
    default-server weight 20 disabled
    server-template t 2-3 cache.example:80 enabled
    server z 10.0.0.3:80 id 9 weight 5
peers mesh
    server peer 10.0.0.7:1024
"#;

#[test]
fn haproxy_config_is_parsed() {
    assert_eq!(describe_config(HAPROXY, None), "haproxy:key=uri a*10 spare*0 t2*20 t3*20 z*5#9!");
    let parse_spec_with = |old, new| {
        describe_config(&HAPROXY.replacen(old, new, 1), None).split(' ').next().unwrap().to_owned()
    };
    assert_eq!(parse_spec_with("balance uri", "balance uri whole"), "haproxy");
    assert_eq!(parse_spec_with("balance uri", "balance source"), "haproxy:key=source");
    assert_eq!(
        parse_spec_with("consistent", "consistent djb2 avalanche"),
        "haproxy:key=uri,hash=djb2,avalanche=true"
    );
}

#[test]
fn unsupported_haproxy_settings_are_rejected() {
    let cases = [
        ("balance uri", "balance uri deep 2", "deep"),
        ("balance uri", "balance uri depth 0", "from 1"),
        ("balance uri", "balance leastconn", "does not hash"),
        ("balance uri", "balance uri\n    hash-balance-facter 150", "did you mean"),
        ("balance uri", "balance uri\n    option shuffle", "shuffle"),
        ("balance uri", "balance uri\n    dispatch 10.0.0.9:80", "dispatch"),
        ("balance uri", "balance uri\n    hunter2", "unknown keyword"),
        ("consistent", "consistent stats auth a:hunter2", "a line of its own"),
        ("consistent", "consistent a:hunter2", "hash-type"),
        ("weight 5", "wieght 10", "did you mean `weight`"),
        ("weight 5", "weight", "needs a value"),
        ("id 9", "hash-key address", "hash-key"),
        ("id 9", "$MORE", "variable"),
    ];
    assert_rejected(HAPROXY, Some("cache"), &cases);
    for mode in ["", "mode tcp"] {
        let error =
            ClusterFile::parse(&HAPROXY.replace("mode http", mode), None, None).unwrap_err();
        assert_case_contains_all(
            format_args!("{mode:?}"),
            error,
            &["line 12", "round robin", "add `mode http`"],
        );
    }
    assert_eq!(
        describe_config("backend b\n balance uri\n server a 1.1.1.1", None),
        "haproxy:key=uri,type=map-based a*1"
    );
}

#[test]
fn unknown_haproxy_sample_type_has_exact_shares_and_hides_secrets() {
    let describe_with_sample =
        |sample: &str| describe_config(&HAPROXY.replace("uri", &format!("hash {sample}")), None);
    assert_contains_all(describe_with_sample("var(txn.key)"), &["haproxy:key=unknown "]);
    assert_contains_all(describe_with_sample("path,hmac(sha256,hunter2)"), &["haproxy a*10"]);
}

#[test]
fn deleting_a_haproxy_line_renumbers_but_disabling_it_does_not() {
    let compute_needless_fraction =
        |edit| get_summary_value(&run_on_cluster("diff", HAPROXY, edit), "needless_fraction");
    assert!(compute_needless_fraction("remove = 'spare'") > 0.1);
    assert_eq!(compute_needless_fraction("down = 'a'"), 0.0);
}

pub const TWEMPROXY: &str = r#"alpha:
  listen: 127.0.0.1:22121
  hash: murmur
  hash_tag: "{}"
  distribution: ketama
  auto_eject_hosts: true
  redis_auth: hunter2
  servers:
   - 10.0.0.1:11211:2 first
   - "10.0.0.2:11211:1"
omega:
  hash: hsieh
  servers: [10.0.0.3:11211:1]
"#;

#[test]
fn twemproxy_config_is_parsed_per_pool() {
    assert_eq!(
        describe_config(TWEMPROXY, Some("alpha")),
        "twemproxy:hash=murmur,distribution=ketama,hash-tag={},eject=true first*2 10.0.0.2:11211*1"
    );
    assert_eq!(
        describe_config("{\n\t\"p\": {\"servers\": [\"a:1:3\"]}\n}", None),
        "twemproxy a:1*3"
    );
    assert_contains_all(
        ClusterFile::parse(TWEMPROXY, None, None).unwrap_err(),
        &["--pool", "alpha, omega"],
    );
    assert_eq!(describe_config(TWEMPROXY, Some("omega")), "twemproxy:hash=hsieh 10.0.0.3:11211*1");
    let cases = [
        ("ketama", "random", "random"),
        ("listen", "shards", "shards"),
        ("murmur", "murmur hunter2", "unknown hash"),
        ("listen: 127.0.0.1:22121", "listen: a\n  listen: b", "repeated"),
        ("distribution", "distrbution", "did you mean"),
        ("\"{}\"", "{}", "hash_tag"),
        ("11211:2 first", "11211 first", "host:port:weight"),
        ("redis_auth: hunter2", "redis_auth: hunter2: x", "not valid YAML"),
    ];
    assert_rejected(TWEMPROXY, Some("alpha"), &cases);
}

pub const ENVOY: &str = r#"static_resources:
  listeners:
  - filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          route_config:
            virtual_hosts:
            - routes:
              - route: {cluster: cache, hash_policy: [{header: {header_name: x-key}}]}
              - route: {cluster: admin}
  clusters:
  - {name: admin, load_assignment: {}, transport_socket: {password: hunter2}}
  - name: cache
    type: strict_dns
    lbPolicy: ring_hash
    ringHashLbConfig: {minimumRingSize: "2048"}
    load_assignment:
      endpoints:
      - priority: 0
        lb_endpoints:
        - endpoint: {address: {socket_address: {address: "2001:DB8:0::7", port_value: "80"}}}
          load_balancing_weight: {value: 3}
        - endpoint: {address: {socket_address: {address: 10.0.0.2, port_value: 80}}}
"#;

#[test]
fn envoy_config_is_parsed() {
    assert_eq!(
        describe_config(ENVOY, None),
        "envoy-ring:min-size=2048 [2001:db8::7]:80*3 10.0.0.2:80*1"
    );
    let hash_key_config = ENVOY.replace("10.0.0.2", "cache.example")
        + "          metadata: {filter_metadata: {envoy.lb: {hash_key: second}}}\n";
    assert_contains_all(describe_config(&hash_key_config, None), &[" second*1"]);
    let typed_policy = "load_balancing_policy: {policies: [{typed_extension_config: {typed_config: {'@type': x.maglev.v3.Maglev, table_size: 251}}}]}";
    assert_contains_all(
        describe_config(&ENVOY.replace("lbPolicy: ring_hash", typed_policy), None),
        &["envoy-maglev:size=251 "],
    );
}

#[test]
fn unsupported_envoy_settings_are_rejected() {
    let cases = [
        ("10.0.0.2", "cache.example", "cache.example"),
        (", hash_policy: [{header: {header_name: x-key}}]", "", "hash_policy"),
        ("strict_dns", "EDS", "EDS"),
        ("ring_hash", "LEAST_REQUEST", "LEAST_REQUEST"),
        ("priority: 0", "priorty: 1", "did you mean `priority`"),
        (
            "type: strict_dns",
            "lb_subset_config: {subset_selectors: [{keys: [version]}]}",
            "lb_subset_config",
        ),
        ("type: strict_dns", "common_lb_config: {locality_weighted_lb_config: {}}", "locality"),
        ("type: strict_dns", "shuffle: hunter2", "shuffle"),
        ("load_balancing_weight: {value: 3}", "health_status: SLEEPY", "health status"),
        ("header: {header_name: x-key}", "connection_properties: {source_ip: false}", "at random"),
        (
            "cluster: cache, hash_policy: [{header: {header_name: x-key}}]",
            "cluster_header: x",
            "at random",
        ),
    ];
    assert_rejected(ENVOY, Some("cache"), &cases);
}

pub const REDIS: &str = "\
aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa1 10.0.0.1:6379@16379,one.example master - 0 0 1 connected 0-99 101 [101->-bbbb]
aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa2 10.0.0.2:6379@16379 myself,master - 0 0 2 connected 100 102-8191 [101-<-aaaa]
aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa3 10.0.0.3:6379@16379 slave aaaa 0 0 1 connected
aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa4 10.0.0.4:6379@16379 master,fail - 0 0 4 disconnected 8192-12287
aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa5 :0@0 master,fail,noaddr - 0 0 5 disconnected
vars currentEpoch 5 lastVoteEpoch 0
";

#[test]
fn cluster_nodes_is_parsed_with_replicas_failures_and_migrations() {
    assert_eq!(
        describe_config(REDIS, None),
        "redis:entry=10.0.0.2:6379 10.0.0.1:6379*1 10.0.0.2:6379*1 10.0.0.4:6379*1!"
    );
    let balance = run_on_cluster("balance", REDIS, "");
    assert_eq!(
        [
            get_summary_value(&balance, "unserved_fraction"),
            get_summary_value(&balance, "unplaced_fraction")
        ],
        [0.25; 2]
    );
    assert_eq!(balance.get("nodes").first().get_number("share"), Some(101.0 / 16384.0));
}

pub const NODETOOL: &str = "
Datacenter: east
==========
Address    Rack        Status State   Load            Owns    Token
                                                              30
10.0.0.1   a-very-long-rackUp     Normal  1.5 GiB         ?       -10
10.0.0.2   r2          Down   Normal  ?               50.00%  20
10.0.0.3   r2          Up     Joining 1 KiB           ?       30

Datacenter: west
==========
Address    Rack        Status State   Load            Owns    Token

10.1.0.1   r1          Up     Normal  1.5 GiB         ?       5
";

#[test]
fn nodetool_ring_is_parsed_per_data_center() {
    assert_eq!(
        describe_config(NODETOOL, Some("east")),
        "cassandra:other-centres=true 10.0.0.1*1 10.0.0.2*1!"
    );
    assert_eq!(describe_config(NODETOOL, Some("west")), "cassandra:other-centres=true 10.1.0.1*1");
    assert_rejected(
        NODETOOL,
        Some("east"),
        &[("-10", "Token(bytes[6b])", "Murmur3Partitioner"), ("30", "40", "truncated")],
    );
}

#[test]
fn unrecognized_config_is_not_quoted_in_the_error() {
    for text in [
        "requirepass hunter2\nport 6379",
        "password: hunter2",
        "auth=hunter2",
        "a b hunter2 d",
        "redis://:hunter2@host",
        "name,address\na,me:hunter2@host",
    ] {
        assert!(
            !ClusterFile::parse(text, None, None).unwrap_err().to_string().contains(SECRET),
            "{text:?}"
        );
    }
}

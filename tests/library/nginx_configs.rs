//! nginx configs: server order, Lua blocks, and the directives that affect the hash key.

use std::fs;

use ringlab::catalog::ClusterFile;

use crate::support::{
    assert_case_contains_all, assert_contains_all, build_placement, locate_node_names,
    parse_cluster_file, resolve_project_path, try_run_study,
};

fn read_fixture(name: &str) -> String {
    fs::read_to_string(resolve_project_path("tests/configs").join(name)).unwrap()
}

fn get_parse_error(text: &str) -> String {
    ClusterFile::parse(text, None, None).unwrap_err().to_string()
}

#[test]
fn resolved_server_is_last_in_the_list() {
    let config = read_fixture("nginx-resolve.conf");
    let file = parse_cluster_file(&config);
    let placement = build_placement(&file.spec_with(None).to_string(), &file.cluster);
    for line in read_fixture("nginx-resolve.observed.tsv").lines() {
        let (observed_node, key) = line.split_once('\t').unwrap();
        assert_eq!(locate_node_names(&placement, key), observed_node, "{key}");
    }
    let config = config.replace("127.0.0.1:39403", "second.test resolve");
    assert_contains_all(get_parse_error(&config), &["line 10", "line 8", "`resolve`", "order"]);
    let ring_config = config.replace("$request_uri", "$request_uri consistent");
    assert_eq!(parse_cluster_file(&ring_config).cluster.len(), 3);
}

#[test]
fn backup_is_rejected_only_after_a_method_that_forbids_it() {
    for method in ["hash $uri", "hash $uri consistent", "ip_hash"] {
        let config = format!("upstream u {{ {method};\nserver a;\nserver b backup; }}");
        assert_case_contains_all(method, get_parse_error(&config), &["line 3", "does not start"]);
        let config = format!("upstream u {{ server a; server b backup; {method}; }}");
        assert_eq!(parse_cluster_file(&config).cluster.len(), 1, "{method}");
    }
}

#[test]
fn lua_long_strings_and_comments_may_contain_quotes_and_braces() {
    for code in ["say([[it's up]])", "say([==[ ]] } \" ]==])", "--[[ it's\n} ]] say(t[u[1]])"] {
        let config = format!(
            "server {{ content_by_lua_block {{ {code} }} }} upstream u {{ ip_hash; server a; }}"
        );
        assert_eq!(parse_cluster_file(&config).cluster.len(), 1, "{code}");
    }
    let config = "upstream u { ip_hash; server a; }\ninit_by_lua_block { say([[a) }";
    assert_contains_all(get_parse_error(config), &["line 2", "`]]`"]);
}

#[test]
fn other_routers_are_reported_as_an_unsupported_format() {
    for config in [
        r#"{"pools": {"main": {"servers": ["10.9.3.1:11211"]}}, "route": "PoolRoute|main"}"#,
        "http:\n  services:\n    app:\n      servers:\n      - url: http://10.9.3.1\n",
    ] {
        assert_case_contains_all(config, get_parse_error(config), &["ringlab does not read"]);
    }
}

/// Directives to insert into a config that hashes `key`. `render` replaces `%` with its `value`.
#[derive(Debug, Default)]
struct ConfigCase {
    key: &'static str,
    http: &'static str,
    server: &'static str,
    /// Inserted in the location that passes to the upstream.
    location: &'static str,
}

impl ConfigCase {
    fn in_http(key: &'static str, http: &'static str) -> Self {
        Self { key, http, ..Self::default() }
    }

    fn in_server(key: &'static str, server: &'static str) -> Self {
        Self { key, server, ..Self::default() }
    }

    fn in_location(key: &'static str, location: &'static str) -> Self {
        Self { key, location, ..Self::default() }
    }

    fn render(&self, value: &str) -> String {
        let Self { key, http, server, location } = self;
        let upstream = format!("upstream u {{ hash {key} consistent; server 10.0.0.1; }}");
        let location = format!("location /u/ {{ {location} proxy_pass http://u; }}");
        format!("http {{ {http}\n{upstream}\nserver {{ {server}\n{location} }} }}")
            .replace('%', value)
    }
}

/// Returns the error of `command` for a change from the config `before` to `after`, if any.
fn find_comparison_error(command: &str, before: &str, after: &str) -> Option<String> {
    let table = format!("[{command}]\ncluster = 'before'\nafter = 'after'\nkeys = 'exact'");
    try_run_study(&table, &[("before", before.as_bytes()), ("after", after.as_bytes())]).err()
}

#[test]
fn change_to_a_directive_that_feeds_the_key_is_rejected() {
    use ConfigCase as Case;
    let cases = [
        ("map $k", Case::in_http("$k", "map $uri $k { default %$uri; }")),
        ("map $j", Case::in_http("a${K}b", "map $j $k { a b; } map $host $j { ~^% a; }")),
        ("geo $k", Case::in_http("$k", "geo $k { 10.%.0.0/16 a; }")),
        ("split_clients $k", Case::in_http("$k", "split_clients $uri% $k { * a; }")),
        ("set_real_ip_from", Case::in_http("$k", "geo $k { } set_real_ip_from 10.0.0.%;")),
        ("real_ip_header", Case::in_server("$binary_remote_addr", "real_ip_header X-%;")),
        ("js_import", Case::in_http("$k", "js_import m from v%.js; js_set $k m.key;")),
        ("include", Case::in_http("$k", "include keys-%.conf;")),
        ("set $k", Case::in_location("$k", "set $k %$uri;")),
        ("set $k", Case::in_location("$k", "if ($arg_a = %) { set $k $uri; }")),
        (
            "map $j",
            Case { server: "if ($j) { set $k a; }", ..Case::in_http("$k", "map $uri $j { a %; }") },
        ),
        ("set $args", Case::in_location("$arg_id", "set $args id=%;")),
        ("set_md5 $k", Case::in_location("$k", "set_md5 $k %$uri;")),
        ("rewrite", Case::in_location("$uri", "rewrite ^ /%$uri break;")),
        ("rewrite", Case::in_server("$args", "rewrite ^ $uri?v=%;")),
        ("rewrite", Case::in_server("$uri", "location /a { rewrite ^ /u/%$uri last; }")),
        ("try_files", Case::in_server("$uri", "location /a { try_files $uri /u/%$uri; }")),
        ("error_page", Case::in_server("$uri", "error_page 404 = /u/%$uri;")),
        ("location", Case::in_server("$k", "location ~ /%(?<k>.*) { proxy_pass http://u; }")),
        ("if", Case::in_location("$k", "if ($uri ~ /%(.*)) { } set $k $1;")),
        (
            "set $k",
            Case::in_server(
                "$k",
                "location /a { set $k %; try_files $uri @u; } location @u { proxy_pass http://u; }",
            ),
        ),
        ("auth_request", Case::in_location("$k", "auth_request /%; auth_request_set $k $status;")),
        (
            "more_set_input_headers",
            Case::in_server("$http_x_k", "more_set_input_headers 'X-K: %';"),
        ),
        ("set_by_lua_block $k", Case::in_location("$k", "set_by_lua_block $k { return % }")),
        ("access_by_lua_block", Case::in_server("$k", "access_by_lua_block { ngx.var.k = % }")),
        ("access_by_lua_file", Case::in_location("$k", "set $k ''; access_by_lua_file %.lua;")),
        (
            "rewrite_by_lua_block",
            Case::in_location("$uri", "rewrite_by_lua_block { ngx.req.set_uri('/%') }"),
        ),
    ];
    for (step, case) in cases {
        let (before, after) = (case.render("1"), case.render("2"));
        let step = format!("`{step}` (line");
        assert_case_contains_all(&before, parse_cluster_file(&before).notes.join(" "), &[&step]);
        let error = find_comparison_error("diff", &before, &after).unwrap_or_default();
        assert_case_contains_all(&before, error, &[&step, "--assume-same-keys"]);
    }
    let case = Case::in_http("$k", "map $uri $k { default %$uri; }");
    let error = find_comparison_error("plan", &case.render(""), &case.render("$host"));
    assert_contains_all(error.unwrap_or_default(), &["`map $k` (line 1)"]);
}

#[test]
fn directive_that_does_not_feed_the_key_is_not_a_step() {
    use ConfigCase as Case;
    for case in [
        Case::in_http("$uri", "map $uri $k { default %; set $uri; } include %.conf;"),
        Case::in_http("$uri", "set_real_ip_from 10.0.0.%; error_page 500 /%.html;"),
        Case::in_http("$uri", "server { rewrite ^ /%; location / { proxy_pass http://v; } }"),
        Case::in_http("$k", "} stream { map $remote_addr $k { default %; } } http {"),
        Case::in_location("$request_uri", "rewrite ^ /% break; set $k %;"),
        Case::in_location("$args", "rewrite ^ /% break;"),
        Case::in_location("$uri", "rewrite ^/old /% permanent; try_files $uri =40%;"),
        Case::in_location("$http_x_k", "proxy_set_header X-K %;"),
        Case::in_location("$uri", "access_by_lua_block { if ngx.var.uri == '%' then end }"),
        Case::in_server("$uri", "location /a { rewrite ^ /u/% break; proxy_pass http://v; }"),
        Case::in_server("$uri", "location / { try_files $uri /%.html; }"),
        Case::in_server("$k", "location /a { set $k %; proxy_pass http://v$uri; }"),
    ] {
        let (before, after) = (case.render("1"), case.render("2"));
        assert_eq!(parse_cluster_file(&before).notes, [""; 0], "{case:?}");
        assert_eq!(find_comparison_error("diff", &before, &after), None, "{case:?}");
    }
}

#[test]
fn formatting_and_declaration_order_do_not_change_the_key() {
    let render = |http| ConfigCase::in_http("$k$j$l", http).render("");
    let before =
        render("map $uri $k { a 1; b 2; ~c 3; ~d 4; } geo $j { } set_by_lua_block $l { return 1 }");
    let after = render(
        "set_by_lua_block $l {\n -- one\n return  1\n}\ngeo $j { }\n\
         map $uri $k { # comment\n~c 3; b \"2\"; a 1; ~d 4; }",
    );
    assert_eq!(find_comparison_error("diff", &before, &after), None);
    let reordered_regexes = before.replace("~c 3; ~d 4;", "~d 4; ~c 3;");
    assert!(find_comparison_error("diff", &before, &reordered_regexes).is_some());
}

#[test]
fn steps_are_found_in_the_included_files_of_a_dump() {
    let render = |entry: &str, other_value: &str| {
        format!(
            "# configuration file /n/nginx.conf:\nhttp {{ map $uri $j {{ include keys.map; }}\n\
             upstream u {{ hash $k; server 10.0.0.1; }}\n\
             server {{ location /a {{ include a.conf; }} location /b {{ include b.conf; }} }} }}\n\
             # configuration file /n/keys.map:\n/a {entry};\n\
             # configuration file /n/a.conf:\nset $k $j; proxy_pass http://u;\n\
             # configuration file /n/b.conf:\nset $k {other_value};\n"
        )
    };
    assert_eq!(find_comparison_error("diff", &render("1", "1"), &render("1", "2")), None);
    let error = find_comparison_error("diff", &render("1", "1"), &render("2", "1"));
    assert_contains_all(error.unwrap_or_default(), &["`map $j` (line 2)"]);
    assert_contains_all(
        get_parse_error(&render("1", "1; include b.conf")),
        &["line 10", "recursive"],
    );
}

#[test]
fn log_does_not_contain_a_rewritten_uri() {
    let get_log_field =
        |case: ConfigCase| parse_cluster_file(&case.render("")).hashed.unwrap().log_field;
    assert_eq!(get_log_field(ConfigCase::in_location("$uri", "rewrite ^ /a$uri break;")), None);
    assert!(get_log_field(ConfigCase::in_location("$uri", "")).is_some());
    assert!(get_log_field(ConfigCase::in_server("$remote_addr", "real_ip_header X-A;")).is_some());
}

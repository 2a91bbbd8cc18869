//! Ambiguous node lists and tables that could be parsed incorrectly without an error.

use ringlab::catalog::{ClusterFile, ReadOptions};
use ringlab::{Cluster, Result};

use crate::support::{
    assert_case_contains_all, assert_contains_all, build_placement, locate_node_names,
    parse_cluster_file, parse_scheme,
};

fn parse_for_scheme(text: &str, scheme: &str) -> Result<ClusterFile> {
    let spec = (!scheme.is_empty()).then(|| scheme.parse().unwrap());
    ClusterFile::parse_with(text, ReadOptions { scheme: spec.as_ref(), ..ReadOptions::default() })
}

#[test]
fn status_columns_mark_nodes_as_down() {
    for text in [
        "name,weight,status\na,1,up\nb,1,down\nc,1,up",
        "name;State\na;Running\nb;STOPPED\nc;",
        "name,health,down\na,healthy,no\nb,degraded,yes\nc,,",
    ] {
        let flags: Vec<_> = parse_cluster_file(text).cluster.iter().map(|node| node.down).collect();
        assert_eq!(flags, [false, true, false], "{text:?}");
    }
}

#[test]
fn ambiguous_files_are_rejected_with_their_cause() {
    let cases: &[(&str, &str, &[&str])] = &[
        ("name,status\na,up\nb,draining", "", &["line 3", "up or down"]),
        ("name,status,down\na,down,false", "", &["line 2", "contradicts"]),
        ("name,enabled\na,true\nb,false", "", &["line 1", "`enabled`", "`down`"]),
        ("name,Zustand\na,up\nb,down", "", &["line 3", "`zustand`"]),
        ("name,num_tokens\na,16\nb,32", "", &["line 1", "`weight`"]),
        ("name,rack\na,r1\nb,r2", "ring:replicas=2", &["line 1", "`zone`"]),
        ("name,port\na,11211\nb,11212", "ketama", &["line 2", "host:port"]),
        ("a:1 93879\nb:1 103415\nc:1 92203", "", &["line 1", "count", "--observed", "--from list"]),
        ("a 4187\nb 3950\nc 4411.5", "", &["line 1", "--observed"]),
        ("a 7000\nb 7001\nc 7002", "", &["line 1", "host:port"]),
        ("instance\ncache-1\ncache-2", "", &["line 1", "header"]),
        ("# hosts\nPod_Name\nalpha\nbeta", "", &["line 2", "header"]),
        ("Production\n10.0.0.1:80\n10.0.0.2:80", "", &["line 1", "header"]),
        ("a 100\nb\nc 100", "", &["line 2", "weight is missing", "100"]),
        ("name,weight\na,0.1\nb,0.2\nc,", "", &["line 4", "weight is missing"]),
        ("name,capacity\na,64\nb,\nc,32", "", &["line 3", "capacity is missing"]),
        ("a 1 z\u{fc}rich\nb 1 zu\u{308}rich", "", &["line 2", "NFD"]),
        ("a 1 \u{1109}\u{1165}\u{110b}\u{116e}\u{11af}\nb 1 서울", "", &["line 2", "NFD"]),
        ("a 1 east\nb 1 \u{ff45}ast", "", &["line 2", "width"]),
        ("name,zone\na,us-east\nb,us\u{2013}east", "", &["line 3", "dash"]),
        ("name,tokens\na,400000000 2500000000\nb,1500000000", "", &["--scheme tokens:bits=32"]),
        ("name,tokens\na,-400000000\nb,1500000000", "cassandra", &["add 2^32"]),
        ("name,tokens\na,0x10\nb,0x80", "", &["line 2", "--scheme tokens"]),
        ("name,tokens\na,100 30000\nb,60000", "tokens", &["bits=16"]),
        ("name,tokens\na,5\nb,256", "tokens:bits=8", &["line 3", "out of range", "255"]),
        ("name,tokens\na,5\nb,-6", "tokens:bits=8", &["line 3", "negative"]),
        ("name,tokens\na,16\nb,0x10", "tokens:bits=8", &["line 3", "twice", "line 2"]),
        ("name,tokens\na,16\nb,", "tokens:bits=8", &["line 3", "no tokens"]),
        ("name,tokens\na,\"412,345,678\"", "tokens", &["line 2", "thousands"]),
        ("name;tokens\na;400 000 001", "tokens", &["line 2", "thousands"]),
        ("name,tokens\na,4.61169E+18", "", &["line 2", "spreadsheet"]),
    ];
    for (text, scheme, expected_parts) in cases {
        let error = parse_for_scheme(text, scheme).expect_err(text);
        assert_case_contains_all(format_args!("{text:?}"), error, expected_parts);
    }
}

#[test]
fn similar_unambiguous_files_are_accepted() {
    for text in [
        "a:1 16384\nb:1 32768\nc:1 49152",
        "a 100\nb 97\nc 88\nd 93",
        "a\nb 2\nc",
        "a\nb\nc 100",
        "primary\nreplica-1\nreplica-2",
        "name,tokens\na,0.0\nb,-4611686018427387904",
        "alpha\nbeta\ngamma",
        "a 1 z\u{fc}rich\nb 1 z\u{f6}rich\nc 1 zurich",
        "name,rack,owner\na,r1,web\nb,r2,web",
        "name,tokens\na,0\nb,4611686018427387904",
    ] {
        parse_for_scheme(text, "").expect(text);
    }
    let counts = ClusterFile::parse("a:1 93879\nb:1 103415", Some("list"), None).unwrap();
    assert_eq!(counts.cluster[1].weight, 103_415.0);
    assert_contains_all(parse_cluster_file("a\nb 2").notes.concat(), &["Weight 1 is assumed"]);
}

#[test]
fn relay_instance_syntax_equals_carbon_syntax() {
    let relay_list = "relay-1:2003=ash\nrelay-2:2003=elm\n[::1]:2003=fir\n";
    for scheme in ["carbon", "carbon:hash=fnv1a_ch"] {
        let [relay, carbon] = [relay_list, &relay_list.replace('=', ":")]
            .map(|text| build_placement(scheme, &parse_cluster_file(text).cluster));
        for key in (0..300).map(|index| format!("servers.web{index}.load")) {
            let relay_node = locate_node_names(&relay, &key).replace('=', ":");
            assert_eq!(relay_node, locate_node_names(&carbon, &key), "{scheme}: {key}");
        }
    }
}

#[test]
fn carbon_reports_nodes_that_share_all_points() {
    let list_caveats = |scheme: &str, names: [&str; 2]| {
        parse_scheme(scheme).scheme.caveats(None, &Cluster::of_names(names).unwrap()).concat()
    };
    for names in [["a:2003", "b:2003"], ["a:2003:x", "b:2003:x"]] {
        let caveats = list_caveats("carbon:hash=fnv1a_ch", names);
        assert_contains_all(caveats, &["share all points", "<i>-<host>:<port>"]);
        assert_eq!(list_caveats("carbon", names), "");
    }
    assert_eq!(list_caveats("carbon:hash=fnv1a_ch", ["a:2003:x", "b:2003:y"]), "");
}

#[test]
fn spread_estimates_one_replica_for_each_zone() {
    let cluster = parse_cluster_file("a 1 x\nb 1 y\nc 1 z\nd 1 x").cluster;
    let estimate = parse_scheme("spread").scheme.estimate_cost(&cluster).unwrap();
    assert_eq!(estimate.entry_count, 4.0 * 512.0 * 3.0);
}

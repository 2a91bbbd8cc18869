//! Node tables and lists, including spreadsheet exports and manually typed variants.

use ringlab::catalog::ClusterFile;

use crate::support::{
    assert_case_contains_all, assert_contains_all, get_column, parse_cluster_file, run_on_cluster,
    try_run_study,
};

pub const CLEAN: &str = "name,weight,zone\ncaché-1,1.5,east\ncache-2,2,west\n";

#[test]
fn format_variants_parse_like_the_canonical_table() {
    let encode_utf16 = |text: &str| {
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()
    };
    let variants = [
        "name;weight;zone\r\ncaché-1;1,5;east\r\ncache-2;2;west\r\n".into(),
        "\u{feff}Name\tWEIGHT\tZone\ncaché-1\t1.5\teast\ncache-2\t2\twest".into(),
        "Our caches, 2026,,\n,,\nname,weight,zone\n\ncaché-1,1.5,east\n,,\ncache-2,2,west\n\n"
            .into(),
        "sep=;\nzone;owner;name;weight\neast;web;caché-1;1,50\nwest;web;cache-2;2,00\n".into(),
        " name , weight , zone \r\"caché-1\", 1.5 , \"east\"\r# retired,1,east\rcache-2,2,west\r"
            .into(),
        "# a list\ncaché-1 1,5 east  # the small one\n\ncache-2\t2\twest\n".into(),
        "name,weight,zone,note\ncaché-1,1.5,east,\"two,\nlines\"\ncache-2,2,west,\"and,\nagain\"\n"
            .into(),
        format!("```csv\n{CLEAN}```\n").into(),
        encode_utf16(&CLEAN.replace(',', "\t")),
    ];
    let parse_nodes = |bytes: &[u8]| {
        try_run_study("[balance]\ncluster = 'nodes'", &[("nodes", bytes)]).unwrap().1.0["nodes"]
            .clone()
    };
    for variant in variants {
        assert_eq!(
            parse_nodes(&variant),
            parse_nodes(CLEAN.as_bytes()),
            "{}",
            String::from_utf8_lossy(&variant)
        );
    }
}

#[test]
fn ignored_columns_are_reported() {
    assert_contains_all(parse_cluster_file("name,owner\na,web").notes.join(" "), &["`owner`"]);
}

#[test]
fn table_provides_addresses_and_capacities() {
    let file = parse_cluster_file(
        "name;address;capacity\na;Box.Example:80;1,5\nb;box.example:80;64\nc;;2\n",
    );
    let addresses: Vec<_> = file.cluster.iter().map(|node| node.address.as_deref()).collect();
    assert_eq!(addresses, [Some("box.example:80"), Some("box.example:80"), None]);
    let capacities: Vec<_> = file.cluster.iter().map(|node| node.capacity).collect();
    assert_eq!(capacities, [1.5, 64.0, 2.0].map(Some));
}

#[test]
fn table_preserves_explicit_slots_and_tokens() {
    let slots = run_on_cluster("balance", "name,slots\nbarn,0-14335\nshed,14336-16383", "");
    assert_eq!(get_column(&slots, "nodes", "share"), [0.875, 0.125]);
    let tokens = "name,tokens\na,0\nb,4611686018427387904";
    assert_eq!(parse_cluster_file(tokens).spec_with(None).to_string(), "cassandra");
    let ring_result = run_on_cluster("balance", tokens, "scheme = 'ring'");
    assert_contains_all(ring_result.get_strings("notes").collect::<String>(), &["`tokens` column"]);
}

#[test]
fn invalid_or_ambiguous_input_is_rejected_with_a_line_number() {
    let cases = [
        ("name\na\n\nb\na", ["line 5", "repeated from line 2"]),
        ("title\nname,weight\na,-1", ["line 3", "negative"]),
        ("name,weight\na,NaN", ["line 2", "weight"]),
        ("name,weight\na,1,5", ["line 2", "more cells"]),
        ("name,weight\na,\"1,000\"", ["line 2", "thousands"]),
        ("name;weight\na;1.000", ["line 2", "thousands"]),
        ("name,wieght\na,2", ["line 1", "`weight`"]),
        ("name,Weight (GB)\na,2", ["line 1", "`weight`"]),
        ("name,weight\na,1\nTotal,1", ["line 3", "totals"]),
        ("name,weight\n,1", ["line 2", "`name` is empty"]),
        ("name,weight\n\"a,1\nb,2\n", ["line 2", "quote"]),
        ("name\n\"a\nb\n", ["line 2", "quote"]),
        ("name,note\na,\"x\nb,y\n", ["line 2", "quote"]),
        ("name,down\na,maybe", ["line 2", "true or false"]),
        ("name\ncach\u{fffd}", ["line 2", "UTF-8"]),
        ("name,weight\n", ["no nodes", ""]),
        ("host,weight\na,1", ["line 1", "header"]),
        ("a,1\nb,2", ["line 1", "table"]),
        ("10.0.0.1 11211\n10.0.0.2 11211", ["line 1", "host:port"]),
        ("a 1 east\nb 1 East", ["`east` and `East`", "differ only in case"]),
        ("cluster_state:ok\ncluster_slots_assigned:16384", ["line 1", "CLUSTER NODES"]),
        ("a\n\u{1b}[32mb\u{1b}[0m", ["line 2", "colour code"]),
        ("name,capacity\na,0", ["line 2", "above 0"]),
        ("name,slots,tokens\na,0-16383,5", ["both", "--scheme"]),
        ("a 0\nb 0", ["weight 0", ""]),
    ];
    for (text, expected_parts) in cases {
        assert_case_contains_all(
            format_args!("{text:?}"),
            ClusterFile::parse(text, None, None).expect_err(text),
            &expected_parts,
        );
    }
    assert_eq!(
        ClusterFile::parse("a 11211", Some("list"), None).unwrap().cluster[0].weight,
        11211.0
    );
}

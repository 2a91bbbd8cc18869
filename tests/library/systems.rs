//! Emulated systems, compared with placements recorded from the real systems.

use std::fs;
use std::path::{Path, PathBuf};

use ringlab::catalog::{ClusterFile, ReadOptions};
use ringlab::cluster::Edit;
use ringlab::placement::Shape;
use ringlab::{Cluster, NamedScheme, Placement};

use crate::support::{
    assert_contains_all, assert_near, build_cluster, build_placement, get_summary,
    get_summary_value, join_lines, locate_node_names, parse_cluster_file, parse_scheme,
    resolve_project_path, run_on_cluster, try_run_study,
};

fn read_csv_records(path: &Path) -> Vec<csv::StringRecord> {
    csv::Reader::from_path(path).unwrap().into_records().map(Result::unwrap).collect()
}

fn list_case_directories() -> Vec<PathBuf> {
    resolve_project_path("tests/vectors")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir())
        .collect()
}

fn assert_matches_recording(case: &Path, placement: &Placement) {
    for record in read_csv_records(&case.join("expected.csv")) {
        assert_eq!(
            locate_node_names(placement, &record[0]),
            record[1],
            "{}: key {:?}",
            case.display(),
            &record[0]
        );
    }
}

fn read_text(path: PathBuf) -> String {
    fs::read_to_string(path).unwrap()
}

#[test]
fn every_case_matches_from_its_node_table() {
    let table_cases: Vec<_> = list_case_directories()
        .into_iter()
        .filter(|case| case.join("nodes.csv").exists())
        .collect();
    assert_eq!(table_cases.len(), 67);
    for case in table_cases {
        let table = parse_cluster_file(&read_text(case.join("nodes.csv")));
        assert_matches_recording(
            &case,
            &build_placement(read_text(case.join("scheme")).trim(), &table.cluster),
        );
    }
}

/// Returns the scheme options that the native config in `case` cannot express.
fn get_scheme_override(case: &Path) -> Option<String> {
    let name = case.file_name().unwrap().to_str().unwrap();
    if name.starts_with("haproxy-3.0") {
        return Some("haproxy:mixed-ids=true".into());
    }
    let needs_override = ["cassandra-racks-rf3", "envoy-clusters-dns"].contains(&name);
    needs_override.then(|| read_text(case.join("scheme")).trim().into())
}

#[test]
fn every_case_matches_from_its_native_config() {
    let mut checked_count = 0;
    for case in list_case_directories() {
        for extension in ["conf", "cfg", "yml", "yaml", "txt", "json"] {
            let native_path = case.join(format!("native.{extension}"));
            if !native_path.exists() {
                continue;
            }
            let scheme_override = get_scheme_override(&case).map(|text| text.parse().unwrap());
            let options =
                ReadOptions { scheme: scheme_override.as_ref(), ..ReadOptions::default() };
            let file = ClusterFile::parse_with(&read_text(native_path), options).unwrap();
            let mut cluster = file.cluster.clone();
            if case.ends_with("twemproxy-crc32a-ejected") {
                cluster = cluster.edited(&[Edit::Down("charlie".into())]).unwrap();
            }
            assert_matches_recording(
                &case,
                &build_placement(&file.spec_with(scheme_override.as_ref()).to_string(), &cluster),
            );
            checked_count += 1;
        }
    }
    assert_eq!(checked_count, 48);
}

#[test]
fn envoy_config_dump_uses_dns_resolved_hosts() {
    let file = parse_cluster_file(&read_text(resolve_project_path(
        "tests/configs/envoy-config-dump.json",
    )));
    let placement = build_placement(&file.spec_with(None).to_string(), &file.cluster);
    assert_matches_recording(&resolve_project_path("tests/vectors/envoy-clusters-dns"), &placement);
}

/// These schemes rehash keys, so a study must retain the key bytes as well as the positions.
#[test]
fn key_file_loads_match_recorded_counts() {
    for name in ["dalli-down", "spymemcached-down", "pymemcache-five"] {
        let case = resolve_project_path("tests/vectors").join(name);
        let observed = read_csv_records(&case.join("expected.csv"));
        let keys = join_lines(observed.iter().map(|record| record[0].into()));
        let scheme = read_text(case.join("scheme"));
        let table = format!(
            "[balance]\ncluster = 'nodes'\nkey-file = 'keys'\nscheme = '{}'",
            scheme.trim()
        );
        let nodes = read_text(case.join("nodes.csv"));
        let (_, result) =
            try_run_study(&table, &[("nodes", nodes.as_bytes()), ("keys", keys.as_bytes())])
                .unwrap();
        for row in result.get("nodes").rows() {
            let count = observed.iter().filter(|record| &record[1] == row.get_text("node")).count();
            assert_eq!(row.get_number("load"), Some(count as f64), "{name}");
        }
    }
}

#[test]
fn redis_slots_match() {
    let key_map = parse_scheme("redis").scheme.key_map();
    for record in
        read_csv_records(&resolve_project_path("tests/vectors/redis-create-3/keyslots.csv"))
    {
        assert_eq!(
            key_map.position(record[0].as_bytes()).unwrap().to_string(),
            record[1],
            "{record:?}"
        );
    }
}

#[test]
fn redis_rebalance_matches_recorded_slot_moves() {
    let list_slot_holders = |placement: &Placement| {
        let Shape::Table(table) = placement.shape() else { panic!("slots are a table") };
        table
            .slots()
            .iter()
            .map(|&holder| placement.cluster()[holder as usize].name.to_string())
            .collect::<Vec<_>>()
    };
    for case in list_case_directories().into_iter().filter(|case| case.join("moves.csv").exists()) {
        let file = parse_cluster_file(&read_text(case.join("before.txt")));
        let redis = NamedScheme::from_spec(file.spec_with(None)).unwrap().scheme;
        // Masters without slots start at weight 0, so that setting their weights is a change.
        let initial_nodes = file.cluster.iter().map(|node| {
            node.clone().weighing(if node.native().slots.is_empty() { 0.0 } else { 1.0 })
        });
        let before = redis.place(&Cluster::new(initial_nodes).unwrap()).unwrap();
        let weights: Vec<_> = parse_cluster_file(&read_text(case.join("nodes.csv")))
            .cluster
            .iter()
            .map(|node| Edit::Reweight(node.name.to_string(), node.weight))
            .collect();
        let mut expected = list_slot_holders(&before);
        for slot_move in read_csv_records(&case.join("moves.csv")) {
            expected[slot_move[0].parse().unwrap()..=slot_move[1].parse().unwrap()]
                .fill(slot_move[3].into());
        }
        assert_eq!(
            list_slot_holders(
                &redis.place_after(&before, &file.cluster.edited(&weights).unwrap()).unwrap()
            ),
            expected,
            "{}",
            case.display()
        );
    }
}

#[test]
fn redis_edits_match_operator_procedures() {
    let nodes = read_text(resolve_project_path("tests/vectors/redis-create-3/native.txt"));
    let run_diff = |edit: &str| run_on_cluster("diff", &nodes, edit);
    assert_eq!(get_summary_value(&run_diff("add = 'new:1'"), "moved_fraction"), 4096.0 / 16384.0);
    assert_eq!(
        get_summary_value(&run_diff("remove = '127.26.0.1:7001'"), "moved_fraction"),
        5462.0 / 16384.0
    );
    assert_eq!(run_diff("replace = '127.26.0.1:7000=new:1'").get("flows").rows().len(), 1);
    let failure_diff = run_diff("down = '127.26.0.1:7000'");
    assert_eq!(
        [
            get_summary_value(&failure_diff, "moved_fraction"),
            get_summary_value(&failure_diff, "unserved_fraction")
        ],
        [0.0, 5461.0 / 16384.0]
    );
}

#[test]
fn nginx_agrees_with_pingora_ketama() {
    let names: Vec<_> = (1..=100).map(|host| format!("10.0.0.{host}:8080")).collect();
    let buckets: Vec<_> =
        names.iter().map(|name| pingora_ketama::Bucket::new(name.parse().unwrap(), 1)).collect();
    let (reference_ring, placement) = (
        pingora_ketama::Continuum::new(&buckets),
        build_placement("nginx", &Cluster::of_names(names).unwrap()),
    );
    for key in (0..20_000).map(|index| format!("/img/{index}")) {
        assert_eq!(
            locate_node_names(&placement, &key),
            reference_ring.node(key.as_bytes()).unwrap().to_string(),
            "{key}"
        );
    }
}

#[test]
fn nginx_stops_retrying_after_21_down_points() {
    let balance = run_on_cluster(
        "balance",
        &format!(
            "name,weight,down\nup,5,false\n{}",
            join_lines((0..19).map(|node| format!("n{node},5,true")))
        ),
        "scheme = 'nginx'",
    );
    assert_near(get_summary_value(&balance, "unplaced_fraction"), 0.95_f64.powi(21), 0.03);
}

#[test]
fn empty_keys_are_routed_as_in_each_system() {
    for text in ["nginx", "haproxy", "kafka:hash=crc32"] {
        assert_eq!(locate_node_names(&build_placement(text, &build_cluster(3)), ""), "", "{text}");
    }
    assert_eq!(
        locate_node_names(
            &build_placement("twemproxy:distribution=modula,hash=md5", &build_cluster(7)),
            ""
        ),
        "node-0:11211"
    );
}

#[test]
fn guava_rounds_once_where_the_paper_rounds_twice() {
    // From bucket 0 this key jumps to 48; the next random value is 49 * 2^25, so the quotient is 64.
    let key = 0xd107_3960_8b22_47b5;
    assert_eq!(build_placement("guava", &build_cluster(64)).assigner(0).assign(&[key]), [48]);
    assert_eq!(build_placement("jump", &build_cluster(64)).assigner(0).assign(&[key]), [63]);
}

#[test]
fn ketama_drops_to_156_points_at_25_servers() {
    for (server_count, point_count) in [(24, 160.0), (25, 156.0), (47, 156.0), (48, 160.0)] {
        let balance = run_on_cluster(
            "balance",
            &join_lines((0..server_count).map(|node| format!("n{node}"))),
            "scheme = 'ketama'",
        );
        assert_eq!(
            balance.get("nodes").first().get_number("points"),
            Some(point_count),
            "{server_count} servers"
        );
    }
}

#[test]
fn a_down_memcached_keeps_its_keys_unless_ejected() {
    let run_diff = |scheme: &str| {
        run_on_cluster(
            "diff",
            "a\nb\nc\nd",
            &format!("scheme = '{scheme}'\ndown = 'b'\nmax-moved = 1"),
        )
    };
    let (without_ejection, with_ejection) = (run_diff("ketama"), run_diff("ketama:eject=true"));
    assert_eq!(
        [
            get_summary_value(&without_ejection, "moved_fraction"),
            get_summary_value(&with_ejection, "unserved_fraction")
        ],
        [0.0; 2]
    );
    assert_eq!(
        get_summary(&without_ejection).get("unserved_fraction"),
        get_summary(&with_ejection).get("moved_fraction")
    );
    assert_eq!(
        [without_ejection, with_ejection].map(|result| result.get_strings("breaches").count()),
        [1, 0]
    );
}

#[test]
fn cassandra_locate_rejects_implicitly_generated_tokens() {
    let error = try_run_study(
        "[locate]\ncluster = 'nodes'\nscheme = 'cassandra'\nkeys = 1",
        &[("nodes", b"a\nb")],
    );
    assert_contains_all(error.unwrap_err(), &["no tokens", "tokens=16"]);
}

#[test]
fn cassandra_key_tokens_match_the_python_driver() {
    let compute_token = |key_type: &str, key: &str| {
        let key_map = parse_scheme(&format!("cassandra:key={key_type}")).scheme.key_map();
        key_map.position(key.as_bytes()).map(|position| position as i64)
    };
    assert_eq!(compute_token("int", "1").unwrap(), -4069959284402364209);
    assert_eq!(compute_token("bigint", "1").unwrap(), 6292367497774912474);
    assert_eq!(compute_token("text", "1").unwrap(), 8213365047359667313);
    assert_eq!(
        compute_token("uuid", "123e4567-e89b-12d3-a456-426614174000").unwrap(),
        -44119901388393997
    );
    assert_contains_all(compute_token("int", "4294967296").unwrap_err(), &["32-bit integers"]);
}

#[test]
fn redis_rebalances_an_unedited_cluster() {
    let file = parse_cluster_file(&read_text(resolve_project_path(
        "tests/configs/redis-two-empty-masters.txt",
    )));
    let redis = parse_scheme(&format!("{},rebalance=true", file.spec_with(None))).scheme;
    let before = redis.place(&file.cluster).unwrap();
    let after = redis.place_after(&before, &file.cluster.edited(&[]).unwrap()).unwrap();
    let slots: Vec<u64> = (0..16384).collect();
    let old = before.assigner(0).assign(&slots).to_vec();
    let moved_slot_count =
        after.assigner(0).assign(&slots).iter().zip(old).filter(|(new, old)| *new != old).count();
    // Each of 4 masters goes from 4,096 slots to 16,384 / 6 = 2,730.
    assert_eq!(moved_slot_count, 4 * (4096 - 2730));
}

#[test]
fn server_labels_match_each_client_implementation() {
    let assert_same_placement = |scheme: &str, first: &str, second: &str| {
        let compute_ownership = |nodes: &str| {
            let placement = build_placement(scheme, &parse_cluster_file(nodes).cluster);
            let is_on_first_node =
                |key| placement.locate(format!("key{key}")).unwrap()[0] == &placement.cluster()[0];
            (0..300).map(is_on_first_node).collect::<Vec<_>>()
        };
        assert_eq!(compute_ownership(first), compute_ownership(second), "{scheme}");
    };
    assert_same_placement("ketama", "/run/a.sock\nb:1", "/run/a.sock:0\nb:1");
    assert_same_placement("dalli", "a\n[::1]", "a:11211\n::1:11211");
    assert_same_placement(
        "spymemcached",
        "name,address\na,10.0.0.1\n[::1]:1,",
        "a/10.0.0.1:11211\n[0:0:0:0:0:0:0:1]:1",
    );
    assert_same_placement("carbon", "a:2004:x\nb:2004", "a:1:x\nb:1");
}

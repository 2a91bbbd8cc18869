//! Rings with explicit tokens, two-level placement, and partitioner resizing.

use md5::{Digest, Md5};
use ringlab::{Cluster, Hash, NamedScheme, Node, Placement};

use crate::support::{
    assert_case_contains_all, assert_contains_all, assert_near, build_cluster, build_placement,
    get_column, get_summary_value, join_lines, locate_node_names, parse_cluster_file, parse_scheme,
    run_on_cluster, run_study, try_run_study,
};

fn iter_keys() -> impl Iterator<Item = String> {
    (0..400).map(|index| format!("user:{index}"))
}

#[track_caller]
fn assert_same_holders(case: &str, actual: &Placement, expected: &Placement) {
    for key in iter_keys() {
        let [actual, expected] = [actual, expected].map(|side| locate_node_names(side, &key));
        assert_eq!(actual, expected, "{case}: {key}");
    }
}

/// Formats a table with the points that `ring:vnodes=8,bits=BITS` gives to `node_count` nodes.
fn format_token_table(node_count: usize, bits: u32) -> String {
    let format_row = |node: usize| {
        let format_token = |index: usize| {
            let token = Hash::default().of(format!("n{node}#{index}").as_bytes()) << (64 - bits)
                >> (64 - bits);
            if index.is_multiple_of(2) { token.to_string() } else { format!("{token:#x}") }
        };
        format!("n{node},z{},{}", node % 3, (0..8).map(format_token).collect::<Vec<_>>().join(" "))
    };
    join_lines(["name,zone,tokens".into()].into_iter().chain((0..node_count).map(format_row)))
}

#[test]
fn tokens_equal_the_ring_with_the_same_points() {
    for (bits, options) in [(32, ""), (64, ",replicas=2"), (20, ",direction=ccw,replicas=3")] {
        let [old_table, new_table] = [6, 7].map(|node_count| format_token_table(node_count, bits));
        let files = [("old", old_table.as_bytes()), ("new", new_table.as_bytes())];
        let specs =
            [format!("tokens:bits={bits}{options}"), format!("ring:vnodes=8,bits={bits}{options}")];
        let cluster = ringlab::catalog::ClusterFile::parse_with(
            &old_table,
            ringlab::catalog::ReadOptions {
                scheme: Some(&specs[0].parse().unwrap()),
                ..Default::default()
            },
        )
        .unwrap()
        .cluster;
        let [tokens, ring] = specs.each_ref().map(|spec| build_placement(spec, &cluster));
        assert_same_holders(&specs[0], &tokens, &ring);

        let [tokens, ring] = specs.each_ref().map(|spec| {
            let run = |study: &str| {
                let table = format!("{study}\ncluster = 'old'\nkeys = 'exact'\nscheme = '{spec}'");
                try_run_study(&table, &files).unwrap().1
            };
            let moved_fractions = ["[diff]\nafter = 'new'", "[diff]\nremove = 'n2'"].map(|study| {
                // Positional arguments follow the order of the table's keys.
                let study = study.replacen("[diff]", "[diff]\ncluster = 'old'", 1);
                let table = format!("{study}\nkeys = 'exact'\nscheme = '{spec}'");
                get_summary_value(&try_run_study(&table, &files).unwrap().1, "moved_fraction")
            });
            (get_column(&run("[balance]"), "nodes", "share"), moved_fractions)
        });
        assert_eq!(tokens, ring, "{}", specs[0]);
        assert!(tokens.1.iter().all(|&fraction| fraction > 0.0), "{}", specs[0]);
    }
}

const TOKEN_TABLE: &str =
    "name,tokens\na,400000000 2500000000\nb,1500000000 3100000000\nc,1900000000 4000000000";

#[test]
fn token_shares_are_arc_lengths() {
    let result =
        run_on_cluster("balance", TOKEN_TABLE, "scheme = 'tokens:bits=32'\nkeys = 'exact'");
    let arc_lengths = [1_294_967_296.0, 1.7e9, 1.3e9];
    for (share, arc_length) in get_column(&result, "nodes", "share").into_iter().zip(arc_lengths) {
        assert_near(share, arc_length / 4_294_967_296.0, 1e-12);
    }
}

#[test]
fn tokens_reject_changes_that_need_new_tokens() {
    for (study, expected) in [
        ("[diff]\nadd = 'd'", "second file"),
        ("[diff]\nreweight = 'a=2'", "second file"),
        ("[tune]", "diff OLD NEW"),
    ] {
        let table = format!("{study}\ncluster = 'nodes'\nscheme = 'tokens'");
        let error = try_run_study(&table, &[("nodes", TOKEN_TABLE.as_bytes())]).expect_err(study);
        assert_case_contains_all(study, error, &[expected]);
    }
}

#[test]
fn points_per_hash_takes_consecutive_md5_words() {
    let cluster = build_cluster(5);
    for (word_count, vnodes) in [(2, 7), (3, 10), (4, 161), (4, 4100)] {
        let spec = format!("ring:points-per-hash={word_count},vnodes={vnodes}");
        let list_points = |node: &Node| -> Vec<u64> {
            let list_words = |index: usize| {
                let digest =
                    u128::from_le_bytes(Md5::digest(format!("{}#{index}", node.name)).into());
                (0..word_count).map(move |word| (digest >> (32 * word)) as u64)
            };
            (0..).flat_map(list_words).take(vnodes).collect()
        };
        let model = Placement::ring(&cluster, parse_scheme("ring").scheme.key_map(), list_points);
        assert_same_holders(&spec, &build_placement(&spec, &cluster), &model.unwrap());
    }
}

#[test]
fn ring_with_four_points_per_hash_is_ketama() {
    let cluster = Cluster::of_names((1..=6).map(|index| format!("10.0.0.{index}:11212"))).unwrap();
    let ring = build_placement("ring:hash=md5,points-per-hash=4,label={node}-{i}", &cluster);
    assert_same_holders("ketama", &ring, &build_placement("ketama", &cluster));
}

#[test]
fn invalid_options_are_rejected_with_a_fix() {
    for (spec, expected) in [
        ("ring:points-per-hash=5", "from 1 to 4"),
        ("ring:points-per-hash=4,point-hash=xxh3", "MD5"),
        ("ring:points-per-hash=4,bits=64", "at most 32"),
        ("ring:shard-label=s{i}", "set `shards`"),
        ("ring:shards=8,shard-label=shard", "add {i}"),
        ("ring:shards=0", "from 1"),
        ("tokens:bits=64,hash=crc32", "wider"),
        ("elasticsearch", "opensearch:routing-shards=n"),
    ] {
        assert_case_contains_all(spec, spec.parse::<NamedScheme>().expect_err(spec), &[expected]);
    }
}

/// Returns the holders of each of `shard_count` shards, by placing their labels as keys.
fn place_shard_labels(placement: &Placement, shard_count: u64) -> Vec<Vec<u32>> {
    let labels: ringlab::texts::TextBlock =
        (0..shard_count).map(|shard| format!("s-{shard}")).collect();
    let holders = placement.assigner(shard_count).assign_keys(labels.texts()).unwrap().to_vec();
    holders.chunks(placement.copies()).map(Vec::from).collect()
}

#[test]
fn shards_equal_a_two_step_model_across_a_change() {
    let old_cluster = build_cluster(7);
    let new_cluster = old_cluster.edited(&["remove node-2:11211".parse().unwrap()]).unwrap();
    let extra_specs =
        ["ring:replicas=3,bits=16", "rendezvous:replicas=2,hash=crc32", "bounded:factor=1"];
    for inner_spec in ringlab::catalog::TEXTBOOK.iter().map(|entry| entry.name).chain(extra_specs) {
        let inner = parse_scheme(inner_spec);
        let spec = inner.spec.clone().with("shards", 100).with("shard-label", "s-{i}");
        let [model, sharded] =
            [inner.clone(), NamedScheme::from_spec(spec).unwrap()].map(|named| {
                let before = named.scheme.place(&old_cluster).unwrap();
                [named.scheme.place_after(&before, &new_cluster).unwrap(), before]
            });
        for (model, sharded) in model.iter().zip(&sharded) {
            let holders_by_shard = place_shard_labels(model, 100);
            for key in iter_keys() {
                let shard = inner.scheme.key_map().hash().of(key.as_bytes()) % 100;
                let expected = holders_by_shard[shard as usize]
                    .iter()
                    .map(|&node| &*model.cluster()[node as usize].name);
                assert_eq!(
                    locate_node_names(sharded, &key),
                    expected.collect::<Vec<_>>().join(" "),
                    "{inner_spec}: {key}"
                );
            }
        }
    }
}

#[test]
fn exact_shares_of_shards_count_whole_shards() {
    let nodes = join_lines((0..5).map(|index| format!("n{index}")));
    let cluster = parse_cluster_file(&nodes).cluster;
    for replica_count in [1, 3] {
        let inner_spec = format!("rendezvous:replicas={replica_count}");
        let holders = place_shard_labels(&build_placement(&inner_spec, &cluster), 64).concat();
        let compute_share = |node| {
            holders.iter().filter(|&&holder| holder == node).count() as f64 / holders.len() as f64
        };
        let settings =
            format!("scheme = '{inner_spec},shards=64,shard-label=s-{{i}}'\nkeys = 'exact'");
        let shares = get_column(&run_on_cluster("balance", &nodes, &settings), "nodes", "share");
        assert_eq!(shares, (0..5).map(compute_share).collect::<Vec<_>>(), "{inner_spec}");
        // Rendezvous hashing remaps only the replicas of the removed node.
        let diff = run_on_cluster("diff", &nodes, &format!("{settings}\nremove = 'n1'"));
        assert_near(get_summary_value(&diff, "moved_fraction"), compute_share(1), 1e-12);
    }
}

#[test]
fn diff_names_the_shards_that_move() {
    let nodes = join_lines((0..5).map(|index| format!("n{index}")));
    let cluster = parse_cluster_file(&nodes).cluster;
    for inner_spec in ["ring:replicas=1", "rendezvous:replicas=2"] {
        let holders_by_shard = place_shard_labels(&build_placement(inner_spec, &cluster), 64);
        let expected_labels: Vec<_> = (0..64)
            .filter(|&shard| holders_by_shard[shard].contains(&1))
            .map(|shard| format!("s-{shard}"))
            .collect();
        let settings = format!(
            "scheme = '{inner_spec},shards=64,shard-label=s-{{i}}'\nkeys = 'exact'\nremove = 'n1'"
        );
        let diff = run_on_cluster("diff", &nodes, &settings);
        let labels: Vec<_> =
            diff.get("shards").rows().map(|row| row.get_text("label").to_owned()).collect();
        assert_eq!(labels, expected_labels, "{inner_spec}");
        let findings: String = diff.get_strings("findings").collect();
        assert_case_contains_all(inner_spec, findings, &[&expected_labels[..3].join(", ")]);
    }
}

#[test]
fn size_reports_the_floor_that_few_shards_set() {
    // A node's count of 60 shards has a CV of sqrt(5 / 60), or 29%, under any random placement.
    let result = run_study("[size]\nnodes = 6\npeak = 1.1\nscheme = 'ring:shards=60'");
    assert_contains_all(result.get_strings("findings").collect::<String>(), &["too few shards"]);
}

#[test]
fn size_with_few_shards_excludes_no_size_that_meets_the_target() {
    let result =
        run_study("[size]\nnodes = 3\npeak = 1.5\nconfidence = 0.8\nscheme = 'ring:shards=32'");
    // Count the rings of 12 vnodes in which no node gets more than 16 of the 32 shards.
    let meets_target = |trial: &usize| {
        let cluster = Cluster::of_names((0..3).map(|node| format!("{trial}-{node}"))).unwrap();
        let holders = place_shard_labels(&build_placement("ring:vnodes=12", &cluster), 32).concat();
        (0..3).all(|node| holders.iter().filter(|&&holder| holder == node).count() <= 16)
    };
    let success_count = (0..3000).filter(meets_target).count();
    assert!(success_count > 2450, "{success_count} of 3000");
    assert!(get_summary_value(&result, "vnodes_low") <= 12.0);
}

fn resize_cluster(spec: &str, old_count: usize, new_count: usize) -> ringlab::Result<Placement> {
    let before = build_placement(spec, &build_cluster(old_count));
    parse_scheme(spec).scheme.place_after(&before, &build_cluster(new_count))
}

#[test]
fn resized_partitioners_keep_what_the_real_systems_keep() {
    for (spec, old_count, new_count, expected_spec) in [
        ("flink", 4, 100, "flink:max-parallelism=128"),
        ("flink", 100, 4, "flink:max-parallelism=256"),
        ("flink", 85, 85, "flink:max-parallelism=128"),
        ("flink", 172, 172, "flink:max-parallelism=512"),
        ("opensearch", 5, 10, "opensearch:routing-shards=640"),
        ("opensearch", 12, 4, "opensearch:routing-shards=768"),
        ("opensearch", 5, 15, "opensearch:routing-shards=960"),
        ("opensearch", 1, 3, "opensearch:routing-shards=768"),
        ("opensearch", 600, 600, "opensearch:routing-shards=1200"),
        ("opensearch:routing-shards=n", 6, 12, "opensearch:routing-shards=12"),
    ] {
        let case = format!("{spec}, {old_count} to {new_count}");
        let expected = build_placement(expected_spec, &build_cluster(new_count));
        assert_same_holders(&case, &resize_cluster(spec, old_count, new_count).unwrap(), &expected);
    }
    assert_contains_all(resize_cluster("flink", 4, 129).unwrap_err(), &["129", "128"]);
    let error = resize_cluster("opensearch:routing-shards=30", 5, 7).unwrap_err();
    assert_contains_all(error, &["multiple", "7", "30"]);
}

#[test]
fn spark_hashes_the_empty_string_to_its_documented_value() {
    let placement = build_placement("spark", &build_cluster(1000));
    assert_eq!(locate_node_names(&placement, ""), format!("node-{}:11211", 142_593_372 % 1000));
}

#[test]
fn int_keys_hash_four_little_endian_bytes() {
    let cluster = build_cluster(13);
    let [spark, flink, flink_text] =
        ["spark:key=int", "flink:key=int", "flink"].map(|spec| build_placement(spec, &cluster));
    for number in [0, 1, -1, 77_777, i32::MIN, i32::MAX] {
        let hash = murmur3::murmur3_32_of_slice(&number.to_le_bytes(), 42) as i32;
        let expected = format!("node-{}:11211", hash.rem_euclid(13));
        assert_eq!(locate_node_names(&spark, number.to_string()), expected, "{number}");
    }
    // Java's hash code of a one-character string is that of its code unit as an `Integer`.
    for letter in 'a'..='z' {
        let expected = locate_node_names(&flink_text, letter.to_string());
        assert_eq!(locate_node_names(&flink, u32::from(letter).to_string()), expected, "{letter}");
    }
}

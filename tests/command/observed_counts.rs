//! `balance --observed`, and the `observed` column of a node table.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::SplitMix64;
use ringlab::keys::KeySource;
use ringlab::study::{Balance, Context, Study};
use ringlab::{Cluster, Node};
use serde_json::json;

use crate::thresholds::{
    assert_findings_contain, create_directory, get_violation, run_with_exit_code,
};

#[test]
fn one_node_with_excess_load_is_named() {
    let directory = create_directory();
    let counts = directory.read_file("counts.txt");
    let names: Vec<_> = counts.lines().map(|line| line.split(' ').next().unwrap()).collect();
    directory.write_file("names", names.join("\n"));
    directory.write_file("table", format!("name,observed\n{}", counts.replace(' ', ",")));
    for input in ["names --observed counts.txt", "table"] {
        let arguments = format!("balance {input} --scheme ketama --keys exact --max-peak 1.2");
        let result = run_with_exit_code(&directory, &format!("{arguments} --out d --force"), 1);
        assert_eq!(result["unexplained_nodes"], json!(["10.0.1.7:11211"]), "{input}");
        assert_findings_contain(
            &result,
            &["not explain 10.0.1.7:11211", ", 20.2% above", "a hot key"],
        );
        let total: f64 =
            counts.split_whitespace().filter_map(|field| field.parse::<f64>().ok()).sum();
        let peak = get_violation(&result, "max-peak", "observed");
        assert!((peak - 126_283.0 * 24.0 / total).abs() < 1e-9, "{input}");
        assert!(directory.read_file("d/load.svg").contains("predicted"));
    }
}

/// Samples each node's count with `mean = share * key_count`, from a binomial distribution if
/// `mean < 100`, and otherwise from a normal approximation.
fn draw_counts(rng: &mut SplitMix64, shares: &[f64], key_count: f64) -> Vec<f64> {
    let draw_count = |share: &f64| {
        let mean = share * key_count;
        if mean < 100.0 {
            return (0..2000).filter(|_| rng.random_bool(mean / 2000.0)).count() as f64;
        }
        let normal = (-2.0 * rng.random::<f64>().ln()).sqrt()
            * (rng.random::<f64>() * std::f64::consts::TAU).cos();
        (mean + normal * mean.sqrt()).round()
    };
    shares.iter().map(draw_count).collect()
}

#[test]
fn false_alarms_are_rare_and_a_10_percent_excess_is_found() {
    const RUN_COUNT: usize = 100;
    let rng = &mut SplitMix64::seed_from_u64(25);
    for (weights, key_count) in [
        (vec![1.0; 24], 1e6),
        (vec![1.0; 3], 1e5),
        (vec![1.0; 12], 60.0),
        (vec![1.0, 1.0, 1.0, 50.0], 1e6),
    ] {
        let nodes = weights
            .iter()
            .enumerate()
            .map(|(index, &weight)| Node::new(format!("n{index}")).weighing(weight));
        let balance = Balance {
            keys: Some(KeySource::Exact),
            ..Balance::new("partitions:count=1272".parse().unwrap(), Cluster::new(nodes).unwrap())
        };
        let predicted = balance.run(Context::default()).unwrap().cluster;
        let shares: Vec<_> = predicted.nodes.iter().map(|node| node.share).collect();
        let list_flagged_nodes = |counts: &[f64]| {
            let outcome = balance.run_with_observed(Context::default(), Some(counts)).unwrap();
            let rows = outcome.observed_fit.unwrap().unexplained_nodes;
            rows.iter().map(|row| row.node.to_string()).collect::<Vec<_>>()
        };
        let alarm_count = (0..RUN_COUNT)
            .filter(|_| !list_flagged_nodes(&draw_counts(rng, &shares, key_count)).is_empty())
            .count();
        println!("{} nodes, {key_count} keys: {alarm_count} false alarms", weights.len());
        assert!(alarm_count * 20 <= RUN_COUNT, "{weights:?}: {alarm_count} false alarms");
        if weights.len() == 24 {
            let mut counts = draw_counts(rng, &shares, key_count);
            counts[7] *= 1.1;
            assert_eq!(list_flagged_nodes(&counts), ["n7"]);
        }
    }
}

#[test]
fn count_files_in_common_forms_give_the_same_shares() {
    let directory = create_directory();
    directory.write_file("n", "a\nb\n");
    for text in [
        "a 1000\nb 3000\n",
        "\u{feff}b\t3000\r\n\r\na\t1000 # comment\r\n",
        "Keys per node\nnode count\na 1,000\nb 3,000",
        "   1000 a\n   3000 b\n",
        "host,keys\n\"a\",\"1,000\"\n\"b\",\"3,000\"\n",
        "Name;Zone;Count\na;x;1.000\nb;y;3.000\n;;\n",
        "name,items\na,1e3\nb,3000.0\n",
    ] {
        directory.write_file("c", text);
        let result = directory.run_json("balance n --scheme modulo --keys exact --observed c");
        assert_eq!(result["nodes"][0]["observed_share"], 0.25, "{text:?}");
        // Each observed count differs by 1,000 from the predicted count of 2,000.
        let z = result["nodes"][1]["observed_z"].as_f64().unwrap();
        assert!((z - 1000.0 / 2000_f64.sqrt()).abs() < 1e-6, "{text:?}: {z}");
    }
}

#[test]
fn invalid_counts_are_rejected_with_their_line() {
    let directory = create_directory();
    directory.write_file("n", "a\nb\n");
    for (text, expected_parts) in [
        ("a 1\nb 2\nc 3\n", ["c: line 3", "unknown node `c`"]),
        ("a 1\n\na 2\nb 3\n", ["c: line 3", "line 1"]),
        ("# counts\na 1\n", ["c: line 2", "without a count for `b`"]),
        ("name,observed\na,1\nb,\n", ["c: line 3", "`b` has no count"]),
        ("a 1\nb -2\n", ["c: line 2", "negative"]),
        ("a 1.234\nb 2.000\n", ["c: line 1", "not a whole number"]),
        ("a 10 20\nb 30 40\n", ["c: line 1", "not a number"]),
        ("a,1.23E+11\nb,1\n", ["c: line 1", "rounded"]),
        ("a 1\nb 2\ntotal 3\n", ["c: line 3", "totals"]),
        ("name,gets,sets\na,1,2\nb,3,4\n", ["c: line 1", "which column"]),
        ("a 0\nb 0\n", ["every live node", "is 0"]),
    ] {
        directory.write_file("c", text);
        directory.assert_fails("balance n --keys exact --observed c", &expected_parts);
    }
}

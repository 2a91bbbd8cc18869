//! The advice and figures in a summary agree with the tables, and hold when followed.

use serde_json::Value;

use crate::support::TestDirectory;

fn list_findings(result: &Value) -> Vec<&str> {
    result["findings"].as_array().unwrap().iter().map(|line| line.as_str().unwrap()).collect()
}

#[test]
fn capacity_flags_of_tune_are_valid_for_both_configs() {
    let directory = TestDirectory::new();
    // Equal weights, a small pool, and a large pool with exceptions each get different flags.
    for weights in [&[1, 1, 1, 1][..], &[1, 1, 2, 2], &[2, 2, 2, 2, 2, 2, 2, 3, 3]] {
        let lines =
            weights.iter().enumerate().map(|(index, weight)| format!("n{index} {weight}\n"));
        directory.write_file("old.txt", lines.collect::<String>());
        let tuned = directory.run_json("tune old.txt --scheme ketama --keys exact --peak 1.02");
        let lines =
            tuned["nodes"].as_array().unwrap().iter().map(|node| node["line"].as_str().unwrap());
        directory.write_file("new.txt", lines.collect::<Vec<_>>().join("\n"));
        let note = tuned["notes"].as_array().unwrap().last().unwrap().as_str().unwrap();
        let flags = note.split_once(" pass ").unwrap().1.trim_end_matches('.');

        let diff = directory
            .run_json(&format!("diff old.txt new.txt --scheme ketama --keys exact {flags}"));
        for (side, column) in [("before", "peak_before"), ("after", "peak_after")] {
            let [actual, expected] =
                [&diff[side]["peak_to_mean"], &tuned[column]].map(|peak| peak.as_f64().unwrap());
            assert!(
                (actual - expected).abs() < 1e-9,
                "{flags}: {side} is {actual}, not {expected}"
            );
        }
    }
}

#[test]
fn replay_of_a_key_dump_asks_for_requests() {
    let result = TestDirectory::new().run_json("replay --scheme ring --key-file keys.txt");
    let findings = list_findings(&result).join("\n");
    assert!(findings.contains("key dump") && !findings.contains("--warmup"), "{findings}");
}

#[test]
fn replay_gives_the_final_hit_ratio_if_it_does_not_recover() {
    // With uniform popularity, an LRU's hit ratio is its size over its key count: 50%, then 25%.
    let result = TestDirectory::new().run_json(
        "replay --nodes 2 --scheme modulo --keys 400 --popularity uniform --cache-size 100 \
         --requests 100k --remove node-1",
    );
    let findings = list_findings(&result).join("\n");
    let (_, final_clause) = findings.split_once("does not recover, and ends at ").unwrap();
    let (percentage, _) = final_clause.split_once('%').unwrap();
    assert!((percentage.parse::<f64>().unwrap() - 25.0).abs() < 1.5, "{findings}");
    assert!(findings.contains("over the last 10,000 requests"), "{findings}");
}

#[test]
fn worst_failure_distinguishes_a_down_node_from_a_removed_one() {
    // Each zone holds one replica of each key. Removing a node doubles its zone partner's load.
    // While it is down, it leaves half of the keys with two replicas, whose reads rise by 50%.
    let directory = TestDirectory::new();
    directory.write_file("zones.csv", "name,zone\na,x\nb,x\nc,y\nd,y\ne,z\nf,z\n");
    let result = directory
        .run_json("balance zones.csv --scheme rendezvous:replicas=3,down=keep --keys 100k");
    for (column, expected) in
        [("peak_to_first_after_loss", 2.0), ("peak_to_first_while_down", 1.25)]
    {
        assert!((result[column].as_f64().unwrap() - expected).abs() < 0.02, "{column}: {result}");
    }
    let findings = list_findings(&result).join("\n");
    assert!(findings.contains("once it is removed, a survivor carries 2"), "{findings}");
}

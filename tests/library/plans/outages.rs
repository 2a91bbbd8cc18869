//! Plans with replicas, zones and down nodes, compared with per-key counts and a per-request
//! simulation; and the origin's recovery.

use std::collections::HashSet;

use rand::RngExt;
use ringlab::keys::KeySource;
use ringlab::study::{Context, Order, Plan, Rollout, Study, Traffic};
use ringlab::{Cluster, Node};

use super::{parse_steps, run_plan};
use crate::support::{
    assert_case_near, assert_contains_all, assert_near, build_placement, create_rng, parse_scheme,
    try_run_study,
};

const CASSANDRA: &str = "cassandra:replicas=3";

/// Builds a cluster with one node for each character of `zones`.
fn build_zoned_cluster(prefix: &str, zones: &str) -> Cluster {
    let build_node = |(index, zone): (usize, char)| Node {
        zone: Some(zone.to_string().into()),
        ..Node::new(format!("{prefix}{index}"))
    };
    Cluster::new(zones.chars().enumerate().map(build_node)).unwrap()
}

fn build_plan(spec: &str, zones: &str, rollout: Rollout) -> Plan {
    Plan::new(parse_scheme(spec), build_zoned_cluster("n", zones), rollout)
}

fn build_traffic(max_origin: Option<f64>) -> Traffic {
    Traffic { hit_rate: 0.5, rate: None, wait: None, window: 1.0, max_origin }
}

fn build_keys(count: usize) -> Vec<(Vec<u8>, f64)> {
    (0..count).map(|index| (format!("k{index}").into_bytes(), 1.0)).collect()
}

/// An origin load limit of 2× at a 50% hit rate allows every read to miss, so only outages limit
/// the batch size.
#[test]
fn search_empties_one_replica_of_a_key_at_a_time() {
    let new_cluster = build_zoned_cluster("m", "cccbbbaaa");
    let large_zones = ["a".repeat(14), "b".repeat(14), "c".repeat(8)].concat();
    let cases = [
        ("abcabcabc", Rollout::Restart, 3, "restart n0, n3 and n6"),
        (
            "abcabcabc",
            Rollout::Replace(new_cluster, Order::Swap),
            3,
            "remove n0, n3 and n6; add m6",
        ),
        (&large_zones, Rollout::Restart, 14, "restart n0"),
    ];
    for (zones, rollout, batch_size, first_action) in cases {
        let plan = build_plan("ring:replicas=3,vnodes=16", zones, rollout);
        let outcome = run_plan(Plan { traffic: Some(build_traffic(Some(2.0))), ..plan });
        assert!(outcome.is_found && outcome.breaches.is_empty(), "{first_action}");
        assert_eq!(outcome.batch, Some(batch_size), "{first_action}");
        assert!(outcome.steps[0].action.starts_with(first_action), "{:?}", outcome.steps[0]);
        assert!(outcome.steps.iter().all(|step| step.several_copies_fraction == 0.0));
    }
}

#[test]
fn stated_batch_is_kept_and_fails_by_the_replica_count() {
    // The scheme, the batch size, and whether the plan fails.
    let cases = [
        (CASSANDRA, 3, false),
        (CASSANDRA, 4, true),
        (CASSANDRA, 9, true),
        ("ring:replicas=2", 1, false),
        ("ring:replicas=2", 2, true),
        ("ring", 9, false),
    ];
    for (spec, batch_size, is_failure) in cases {
        let plan = build_plan(spec, "abcabcabc", Rollout::Restart);
        let traffic = Some(build_traffic(Some(2.0)));
        let outcome = run_plan(Plan { batch: Some(batch_size), traffic, ..plan });
        assert_eq!(outcome.batch, Some(batch_size), "{spec}");
        assert_eq!(!outcome.breaches.is_empty(), is_failure, "{spec}, batch {batch_size}");
        for step in &outcome.steps {
            let case = format!("{spec}, {step:?}");
            assert_case_near(case, step.miss_ratio.unwrap(), 0.5 + 0.5 * step.cold_fraction, 1e-12);
        }
    }
}

#[test]
fn outages_and_reads_match_per_key_counts() {
    let spec = "cassandra:replicas=3,allocate=random";
    let keys = build_keys(2000);
    let cluster = build_zoned_cluster("n", "aaaaaa");
    let plan = Plan::new(
        parse_scheme(spec),
        cluster.clone(),
        parse_steps(&["down n0", "restart n1; restart n2"]),
    );
    let outcome = run_plan(Plan {
        keys: Some(KeySource::Listed(keys.clone().into())),
        traffic: Some(build_traffic(None)),
        ..plan
    });

    let placement = build_placement(spec, &cluster);
    let key_share = 1.0 / keys.len() as f64;
    let (mut unserved, mut no_quorum, mut cold_reads) = (0.0, 0.0, 0.0);
    let mut reads = [0.0; 6];
    for (key, _) in &keys {
        let nodes = placement.locate(key).unwrap();
        let indices = nodes.iter().map(|node| node.name[1..].parse::<usize>().unwrap());
        let live_indices: Vec<_> = indices.filter(|&index| index != 0).collect();
        let intact_count = live_indices.iter().filter(|&&index| index > 2).count();
        unserved += key_share * f64::from(intact_count == 0);
        no_quorum += key_share * f64::from(intact_count < 2);
        cold_reads += key_share * (1.0 - intact_count as f64 / live_indices.len() as f64);
        for &index in &live_indices {
            reads[index] += key_share / live_indices.len() as f64;
        }
    }
    assert!(unserved > 0.0 && no_quorum > unserved, "{unserved}, {no_quorum}");
    let step = &outcome.steps[1];
    assert_near(step.unserved_fraction, unserved, 1e-9);
    assert_near(step.no_quorum_fraction, no_quorum, 1e-9);
    assert_near(step.miss_ratio.unwrap(), 0.5 + 0.5 * cold_reads, 1e-9);
    assert_near(step.peak_to_first, 6.0 * reads.into_iter().fold(0.0, f64::max), 1e-9);
}

#[test]
fn only_a_step_that_exchanges_machines_empties_replicas() {
    let cases = [
        ("add x; add y; add z", false),
        ("remove n0; remove n1; remove n2", false),
        ("replace n0=x; replace n1=y; replace n2=z", true),
        ("remove n0; remove n1; remove n2; add x; add y; add z", true),
    ];
    for (step, has_outage) in cases {
        let outcome = run_plan(build_plan("ring:replicas=3", "aaaaaa", parse_steps(&[step])));
        assert_eq!(outcome.steps[0].no_quorum_fraction > 0.0, has_outage, "{step}");
    }
}

#[test]
fn restart_matches_the_same_explicit_steps() {
    let steps = ["restart n0; restart n2", "restart n4; restart n1", "restart n3"];
    for spec in ["ring:replicas=3", "maglev", "rendezvous:replicas=2"] {
        let keys = (!spec.starts_with("ring")).then(|| KeySource::counted(3000));
        let restart = build_plan(spec, "ababa", Rollout::Restart);
        let restart = run_plan(Plan { batch: Some(2), keys: keys.clone(), ..restart });
        let explicit = run_plan(Plan { keys, ..build_plan(spec, "ababa", parse_steps(&steps)) });
        assert_eq!(restart.steps.len(), steps.len(), "{spec}");
        for (mut step, expected) in std::iter::zip(restart.steps, explicit.steps) {
            step.action.clone_from(&expected.action);
            assert_eq!(format!("{step:?}"), format!("{expected:?}"), "{spec}");
        }
    }
}

/// Every key is on all three nodes, and each read goes to a random live one.
#[test]
fn warmup_with_down_replicas_matches_a_per_request_simulation() {
    const KEY_COUNT: usize = 400;
    const READS_PER_SECOND: f64 = 300.0;
    const WAIT_SECONDS: f64 = 2.0;
    const ROUND_COUNT: usize = 100;
    // Each tuple is the step, the node whose cache it clears, and the live nodes after it.
    let steps: [(&str, Option<usize>, &[usize]); 5] = [
        ("restart n0", Some(0), &[0, 1, 2]),
        ("down n1", None, &[0, 2]),
        ("restart n2", Some(2), &[0, 2]),
        ("down n0", None, &[2]),
        ("up n0; up n1", None, &[0, 1, 2]),
    ];
    let traffic =
        Traffic { rate: Some(READS_PER_SECOND), wait: Some(WAIT_SECONDS), ..build_traffic(None) };
    let outcome = run_plan(Plan {
        keys: Some(KeySource::counted(KEY_COUNT as u64)),
        traffic: Some(traffic),
        ..build_plan(CASSANDRA, "abc", parse_steps(&steps.map(|step| step.0)))
    });

    let rng = &mut create_rng(21);
    let mut miss_counts = [0.0; 5];
    for _ in 0..ROUND_COUNT {
        let mut caches = [(); 3].map(|()| HashSet::<usize>::from_iter(0..KEY_COUNT));
        for (&(_, emptied_node, live_nodes), miss_count) in steps.iter().zip(&mut miss_counts) {
            if let Some(node) = emptied_node {
                caches[node].clear();
            }
            let mut time = 0.0;
            loop {
                time -= (1.0 - rng.random::<f64>()).ln() / READS_PER_SECOND;
                if time > WAIT_SECONDS {
                    break;
                }
                let node = live_nodes[rng.random_range(..live_nodes.len())];
                let is_miss = caches[node].insert(rng.random_range(..KEY_COUNT));
                *miss_count += f64::from(is_miss && time < 1.0);
            }
        }
    }
    for (step, miss_count) in outcome.steps.iter().zip(miss_counts) {
        let expected =
            (step.miss_ratio.unwrap() - 0.5) / 0.5 * READS_PER_SECOND * ROUND_COUNT as f64;
        assert_case_near(&step.action, miss_count, expected, 4.0 * expected.sqrt());
    }
}

/// With uniform keys at rate λ each, an empty cache's cold misses in the second after time t are
/// exp(−λt) × (1 − exp(−λ)) / λ of the reads. At a hit rate of 50%, that is the origin's excess.
#[test]
fn origin_series_continues_until_recovery() {
    let key_rate = 0.1_f64;
    let expected_time = ((1.0 - (-key_rate).exp()) / key_rate / 0.05).ln() / key_rate;
    for wait in [None, Some(5.0)] {
        let outcome = run_plan(Plan {
            batch: Some(3),
            keys: Some(KeySource::counted(1000)),
            traffic: Some(Traffic { rate: Some(100.0), wait, ..build_traffic(None) }),
            ..build_plan("ring", "aaa", Rollout::Restart)
        });
        let last_load = outcome.origin.last().unwrap();
        assert_near(outcome.recovery_time.unwrap(), expected_time, 0.1);
        assert_near(last_load.time, expected_time, 0.1);
        assert_near(last_load.origin_multiple, 1.05, 0.001);
    }
}

#[test]
fn non_finite_wait_is_rejected() {
    for wait in [f64::INFINITY, f64::NAN] {
        let plan = Plan {
            keys: Some(KeySource::counted(100)),
            traffic: Some(Traffic { rate: Some(1.0), wait: Some(wait), ..build_traffic(None) }),
            ..build_plan("ring", "aa", Rollout::Restart)
        };
        assert_contains_all(plan.run(Context::default()).unwrap_err(), &["`wait`", "finite"]);
    }
}

fn collect_findings(settings: &str) -> Vec<String> {
    let files = [("nodes", &b"n0 1 a\nn1 1 b\nn2 1 c"[..]), ("keys", b"x\ny\nz")];
    let table = format!("[plan]\ncluster = 'nodes'\n{settings}");
    let (_, result) = try_run_study(&table, &files).unwrap();
    result.get_strings("findings").collect()
}

#[test]
fn times_from_a_key_file_are_qualified() {
    for (keys, is_qualified) in [("key-file = 'keys'", true), ("keys = 3", false)] {
        let findings =
            collect_findings(&format!("restart = true\nhit-rate = 0.9\nrate = 5\n{keys}"));
        assert_eq!(
            findings.concat().contains("warming takes longer"),
            is_qualified,
            "{findings:?}"
        );
    }
}

#[test]
fn summary_of_a_failure_starts_with_the_load_on_survivors() {
    let findings = collect_findings(&format!("scheme = '{CASSANDRA}'\nstep = 'down n0'"));
    assert_contains_all(&findings[0], &["1.50× its original fair share"]);
}

#[test]
fn scheme_colour_is_used_in_every_chart() {
    let directory = tempfile::tempdir().unwrap();
    let experiment = "title = 't'\n[plan]\ncluster = 'nodes'\nscheme = 'maglev'\nrestart = true\n\
                      hit-rate = 0.9\n[style]\ncolors = { maglev = '#123456' }";
    std::fs::write(directory.path().join("plan.toml"), experiment).unwrap();
    std::fs::write(directory.path().join("nodes"), "a\nb").unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_ringlab"));
    command.args(["run", "plan.toml", "--out", "result"]).current_dir(directory.path());
    let output = crate::process::capture_output(&mut command);
    assert!(output.status.success(), "{output:?}");
    for chart in ["origin", "peak"] {
        let svg =
            std::fs::read_to_string(directory.path().join(format!("result/plan/{chart}.svg")));
        assert!(svg.unwrap().contains("#123456"), "{chart}");
    }
}

//! Thresholds and findings, compared with a reference model that maps each key to its machines.

use std::collections::BTreeSet;

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_xoshiro::SplitMix64;
use ringlab::cluster::Capacity;
use ringlab::keys::KeySource;
use ringlab::study::{Balance, Cause, Context, Diff, Study, Thresholds};
use ringlab::{Cluster, NamedScheme, Node};

use crate::support::{assert_case_near, create_rng, parse_scheme};

const SCHEMES: [&str; 15] = [
    "dalli",
    "ring:vnodes=2,direction=ccw",
    "modulo",
    "ring:vnodes=2",
    "ring",
    "rendezvous",
    "maglev:size=251",
    "nginx",
    "nginx:method=hash",
    "haproxy:mixed-ids=false",
    "twemproxy:hash=md5",
    "ketama",
    "ring:vnodes=3,replicas=2",
    "ring:vnodes=3,replicas=3",
    "rendezvous:replicas=3",
];

type WeightedKeys = [(Vec<u8>, f64)];

/// Each key's share of the load and its holders.
struct ReferenceModel {
    nodes: Vec<Node>,
    keys: Vec<(f64, Vec<Node>)>,
}

impl ReferenceModel {
    fn new(scheme: &NamedScheme, nodes: &[Node], keys: &WeightedKeys) -> Self {
        let placement = scheme.scheme.place(&Cluster::new(nodes.to_vec()).unwrap()).unwrap();
        let total: f64 = keys.iter().map(|(_, weight)| weight).sum();
        let locate_holders = |key| placement.locate(key).unwrap().into_iter().cloned().collect();
        let keys = keys.iter().map(|(key, weight)| (weight / total, locate_holders(key))).collect();
        Self { nodes: nodes.to_vec(), keys }
    }

    fn sum_shares_where(&self, predicate: impl Fn(&[Node]) -> bool) -> f64 {
        self.keys.iter().filter(|(_, holders)| predicate(holders)).map(|(share, _)| share).sum()
    }

    /// Returns each live node's load divided by its fair share.
    fn compute_load_ratios(&self) -> Vec<f64> {
        let live_nodes: Vec<_> = self.nodes.iter().filter(|node| !node.down).collect();
        let compute_load = |node: &Node| {
            self.sum_shares_where(|holders| {
                holders.iter().any(|candidate| candidate.name == node.name)
            })
        };
        let total_load: f64 = live_nodes.iter().map(|node| compute_load(node)).sum();
        let total_weight: f64 = live_nodes.iter().map(|node| node.weight).sum();
        live_nodes
            .iter()
            .map(|node| compute_load(node) / total_load / (node.weight / total_weight))
            .collect()
    }

    fn compute_peak(&self) -> f64 {
        self.compute_load_ratios().into_iter().fold(0.0, f64::max)
    }

    fn count_live_replicas(holders: &[Node], failed_machines: &[&str]) -> usize {
        holders
            .iter()
            .filter(|node| !node.down && !failed_machines.contains(&node.machine()))
            .count()
    }

    fn compute_unserved_fraction(&self, failed_machines: &[&str]) -> f64 {
        self.sum_shares_where(|holders| Self::count_live_replicas(holders, failed_machines) == 0)
    }

    fn compute_no_quorum_fraction(&self, failed_machines: &[&str]) -> f64 {
        self.sum_shares_where(|holders| {
            2 * Self::count_live_replicas(holders, failed_machines) <= holders.len()
        })
    }

    /// Returns the fraction of replicas on a machine that did not hold them in `before`.
    fn compute_moved_fraction(&self, before: &Self) -> f64 {
        let mut moved_fraction = 0.0;
        for ((share, new_holders), (_, old_holders)) in self.keys.iter().zip(&before.keys) {
            let is_new = |node: &&Node| {
                old_holders.iter().all(|old_holder| old_holder.machine() != node.machine())
            };
            moved_fraction +=
                share * new_holders.iter().filter(is_new).count() as f64 / new_holders.len() as f64;
        }
        moved_fraction
    }
}

fn generate_keys(rng: &mut SplitMix64, count: usize) -> Vec<(Vec<u8>, f64)> {
    let generate_key =
        |_| (format!("{:x}", rng.random::<u64>()).into(), rng.random_range(1..5).into());
    (0..count).map(generate_key).collect()
}

fn generate_node(rng: &mut SplitMix64, scheme: &NamedScheme, machine: usize) -> Node {
    let weight = if scheme.spec.name == "modulo" { 1 } else { rng.random_range(1..=2) };
    let node = Node::new(format!("n{:x}:11211", rng.random::<u32>())).weighing(weight.into());
    node.at(&format!("10.0.0.{machine}:80"))
}

/// Generates 7 nodes. If `scheme` has no replicas, several nodes may share a machine.
fn generate_nodes(rng: &mut SplitMix64, scheme: &NamedScheme) -> Vec<Node> {
    let can_share_machine = scheme.spec.option("replicas").is_none();
    let build_node = |index: usize| {
        let is_colocated = can_share_machine && index > 3 && rng.random_bool(0.3);
        generate_node(rng, scheme, if is_colocated { 0 } else { index })
    };
    (0..7).map(build_node).collect()
}

fn mark_machine_down(nodes: &mut [Node], machine: &str) {
    nodes.iter_mut().for_each(|node| node.down |= node.machine() == machine);
}

fn apply_random_change(
    rng: &mut SplitMix64,
    scheme: &NamedScheme,
    nodes: &mut Vec<Node>,
    new_machine_index: usize,
) {
    let (first_index, second_index) =
        (rng.random_range(0..nodes.len()), rng.random_range(0..nodes.len()));
    let (first_machine, second_machine) =
        (nodes[first_index].machine().to_owned(), nodes[second_index].machine().to_owned());
    match rng.random_range(0..6) {
        0 => nodes.push(generate_node(rng, scheme, new_machine_index)),
        1 => drop(nodes.remove(first_index)),
        2 => mark_machine_down(nodes, &first_machine),
        3 => {
            nodes[first_index] =
                nodes[first_index].clone().at(&format!("10.0.0.{new_machine_index}:80"))
        }
        4 if scheme.spec.name != "modulo" => nodes[first_index].weight += 1.0,
        _ => {
            nodes[first_index] = nodes[first_index].clone().at(&second_machine);
            nodes[second_index] = nodes[second_index].clone().at(&first_machine);
        }
    }
}

#[test]
fn threshold_breaches_match_the_reference_model() {
    let rng = &mut create_rng(12);
    let mut outcome_counts = [0, 0];
    for case in 0..400 {
        let mut scheme = parse_scheme(SCHEMES.choose(rng).unwrap());
        // The model has one scenario, so `down` must not be left open.
        if let Ok(stated_scheme) =
            NamedScheme::from_spec(scheme.spec.clone().with("down", "remove"))
        {
            scheme = stated_scheme;
        }
        let (before, keys) = (generate_nodes(rng, &scheme), generate_keys(rng, 200));
        let mut after = before.clone();
        for step in 0..rng.random_range(1..=2) {
            apply_random_change(rng, &scheme, &mut after, 100 + step);
        }
        let (old_model, new_model) = (
            ReferenceModel::new(&scheme, &before, &keys),
            ReferenceModel::new(&scheme, &after, &keys),
        );
        let (max_moved, max_peak) = (rng.random_range(0.0..0.8), rng.random_range(1.1..3.0));
        let mut thresholds = Thresholds::default();
        (thresholds.max_moved, thresholds.max_peak) = (Some(max_moved), Some(max_peak));
        let diff = Diff {
            after: Some(Cluster::new(after).unwrap()),
            keys: Some(KeySource::Listed(keys.into())),
            thresholds,
            capacities: vec![Capacity::Weights],
            ..Diff::new(scheme.clone(), Cluster::new(before).unwrap(), Vec::new())
        };
        let outcome = diff.run(Context::default()).unwrap();
        let case = format!("{case}: {diff:?}");
        assert_case_near(
            &case,
            outcome.moved_fraction,
            new_model.compute_moved_fraction(&old_model),
            1e-9,
        );
        assert_case_near(
            &case,
            outcome.after.evenness.peak_to_mean,
            new_model.compute_peak(),
            1e-9,
        );
        assert_case_near(
            &case,
            outcome.after.unserved_fraction,
            new_model.compute_unserved_fraction(&[]),
            1e-9,
        );
        let expects_breach = new_model.compute_moved_fraction(&old_model) > max_moved
            || new_model.compute_peak() > max_peak
            || new_model.compute_unserved_fraction(&[]) > 0.0
            || outcome.after.replicas >= 3 && new_model.compute_no_quorum_fraction(&[]) > 0.0;
        assert_eq!(!outcome.breaches.is_empty(), expects_breach, "case {case}");
        outcome_counts[usize::from(expects_breach)] += 1;
    }
    assert!(outcome_counts.iter().all(|&count| count > 80), "{outcome_counts:?}");
}

/// Returns the unserved fraction while `failed_machine` is down, and the peak-to-mean load after
/// its keys are reassigned.
fn compute_failure_cost(
    scheme: &NamedScheme,
    nodes: &[Node],
    keys: &WeightedKeys,
    failed_machine: &str,
) -> [f64; 2] {
    let mut nodes = nodes.to_vec();
    mark_machine_down(&mut nodes, failed_machine);
    let failed_model = ReferenceModel::new(scheme, &nodes, keys);
    if failed_model.sum_shares_where(|holders| holders.iter().any(|node| node.down)) == 0.0 {
        return [0.0, failed_model.compute_peak()];
    }
    nodes.retain(|node| !node.down);
    [
        failed_model.compute_unserved_fraction(&[]),
        ReferenceModel::new(scheme, &nodes, keys).compute_peak(),
    ]
}

#[test]
fn worst_single_and_double_failures_match_the_reference_model() {
    let rng = &mut create_rng(13);
    for case in 0..130 {
        let scheme = parse_scheme(SCHEMES[case % SCHEMES.len()]);
        let (nodes, keys) = (generate_nodes(rng, &scheme), generate_keys(rng, 200));
        let balance = Balance {
            keys: Some(KeySource::Listed(keys.clone().into())),
            ..Balance::new(scheme.clone(), Cluster::new(nodes.clone()).unwrap())
        };
        let outcome = balance.run(Context::default()).unwrap();
        let case = format!("{case}: {}", scheme.spec);
        let machines: BTreeSet<_> = nodes.iter().map(Node::machine).collect();
        let find_machine =
            |name: &str| nodes.iter().find(|candidate| *candidate.name == *name).unwrap().machine();

        let compute_cost = |machine: &str| compute_failure_cost(&scheme, &nodes, &keys, machine);
        let [unserved, peak] = compute_cost(find_machine(&outcome.worst_to_lose.unwrap()));
        assert_case_near(&case, outcome.unserved_until_removed.unwrap_or(0.0), unserved, 1e-9);
        assert_case_near(&case, outcome.peak_after_loss.unwrap(), peak, 1e-9);
        for [other_unserved, other_peak] in machines.iter().map(|machine| compute_cost(machine)) {
            assert!(other_unserved < unserved + 1e-9, "case {case}");
            assert!(other_unserved < unserved - 1e-9 || other_peak < peak + 1e-9, "case {case}");
        }

        let Some(pair) = outcome.worst_pair else { continue };
        let model = ReferenceModel::new(&scheme, &nodes, &keys);
        let mut losses = Vec::new();
        for first_machine in &machines {
            let later_machines =
                machines.iter().filter(|second_machine| *second_machine > first_machine);
            losses.extend(later_machines.map(|second_machine| {
                model.compute_no_quorum_fraction(&[first_machine, second_machine])
            }));
        }
        let max_loss = losses.iter().copied().fold(0.0, f64::max);
        let quorum_loss_count = losses.iter().filter(|&&loss| loss > 0.0).count();
        assert_case_near(
            &case,
            model.compute_no_quorum_fraction(&[find_machine(&pair[0]), find_machine(&pair[1])]),
            max_loss,
            1e-9,
        );
        assert_case_near(&case, outcome.worst_pair_no_quorum.unwrap(), max_loss, 1e-9);
        assert_case_near(
            &case,
            outcome.pairs_losing_quorum.unwrap(),
            quorum_loss_count as f64 / losses.len() as f64,
            1e-9,
        );
    }
}

/// A 20,000-key sample estimates the placement variance. With a uniform hash, the remaining
/// variance is sampling noise.
#[test]
fn main_cause_matches_the_reference_model() {
    let rng = &mut create_rng(14);
    let large_sample = generate_keys(rng, 20_000);
    let mut observed_causes = Vec::new();
    for case in 0..40 {
        let scheme =
            parse_scheme(["ring:vnodes=2", "rendezvous", "ring:vnodes=20", "nginx"][case % 4]);
        let nodes = generate_nodes(rng, &scheme);
        let key_count = *[40, 3000].choose(rng).unwrap();
        let keys = generate_keys(rng, key_count);
        let shares = ReferenceModel::new(&scheme, &nodes, &large_sample).compute_load_ratios();
        let loads = ReferenceModel::new(&scheme, &nodes, &keys).compute_load_ratios();
        let placement_variance: f64 = shares.iter().map(|share| (share - 1.0).powi(2)).sum();
        let noise_variance: f64 =
            shares.iter().zip(loads).map(|(share, load)| (load - share).powi(2)).sum();
        let expected = match placement_variance / noise_variance {
            10.0.. => Cause::Placement,
            ..0.1 if key_count == 40 => Cause::Chance,
            _ => continue,
        };
        let balance = Balance {
            keys: Some(KeySource::Listed(keys.into())),
            ..Balance::new(scheme, Cluster::new(nodes).unwrap())
        };
        assert_eq!(balance.run(Context::default()).unwrap().main_cause, expected, "case {case}");
        observed_causes.push(expected);
    }
    assert!(
        observed_causes.contains(&Cause::Placement) && observed_causes.contains(&Cause::Chance)
    );
}

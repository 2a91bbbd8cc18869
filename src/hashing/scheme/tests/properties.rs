//! The properties that every scheme and system in the catalog must have.

use rand::RngExt;

use crate::catalog::TEXTBOOK;
use crate::hashing::scheme::{BalanceModel, MinimalDisruption};
use crate::lab::engine::Job;
use crate::lab::keys::Keys;
use crate::test_support::{
    build_cluster, build_placement, create_rng, generate_keys, iter_name_based_entries,
    parse_scheme,
};
use crate::util::byte_strings::TextBlock;
use crate::{Cluster, Node, Placement};

fn count_loads(placement: &Placement, keys: &Keys) -> Vec<f64> {
    let counts = Job::new(placement.clone()).count(keys).unwrap();
    counts.loads[..placement.cluster().len()].iter().map(|&load| load as f64).collect()
}

/// Asserts that the loads of `keys` are proportional to `shares`. The chi-square statistic must be
/// within five standard deviations, which has a false positive rate of about 1 in 10,000.
fn assert_shares(placement: &Placement, shares: &[f64], keys: &Keys, name: &str) {
    let scale = keys.key_count().unwrap() as f64 / shares.iter().sum::<f64>();
    let mut chi_square = 0.0;
    for (load, share) in count_loads(placement, keys).into_iter().zip(shares) {
        chi_square += (load - share * scale).powi(2) / (share * scale);
    }
    let degrees_of_freedom = shares.len() as f64 - 1.0;
    let max_chi_square = degrees_of_freedom + 5.0 * (2.0 * degrees_of_freedom).sqrt() + 5.0;
    assert!(
        chi_square < max_chi_square,
        "{name}: chi-square {chi_square}, {degrees_of_freedom} degrees of freedom"
    );
}

fn assert_uniform_load(placement: &Placement, name: &str) {
    let shares = vec![1.0; placement.cluster().len()];
    assert_shares(placement, &shares, &generate_keys("user:{i}", 400_000, "uniform"), name);
}

fn generate_key_texts(key_count: usize) -> TextBlock {
    (0..key_count).map(|index| format!("user:{index}")).collect()
}

fn lookup_holders(placement: &Placement, keys: &TextBlock) -> Vec<u32> {
    placement.assigner(keys.texts().len() as u64).assign_keys(keys.texts()).unwrap().to_vec()
}

fn lookup_node_names<'a>(placement: &'a Placement, keys: &TextBlock) -> Vec<&'a str> {
    lookup_holders(placement, keys)
        .into_iter()
        .map(|holder| &*placement.cluster()[holder as usize].name)
        .collect()
}

#[test]
fn loads_sum_to_the_total() {
    for entry in iter_name_based_entries() {
        let loads = count_loads(
            &build_placement(entry.name, &build_cluster(13)),
            &generate_keys("{i}", 12_345, "uniform"),
        );
        assert_eq!(loads.iter().sum::<f64>(), 12_345.0, "{}", entry.name);
    }
}

/// A single key uses each kernel's scalar path, and a block uses its SIMD path.
#[test]
fn batch_lookup_matches_single_lookups() {
    let keys = generate_key_texts(1003);
    for (entry, node_count) in iter_name_based_entries()
        .filter(|entry| entry.name != "bounded")
        .flat_map(|entry| [(entry, 3), (entry, 70), (entry, 600)])
    {
        let placement = build_placement(entry.name, &build_cluster(node_count));
        let single_results: Vec<_> = keys
            .texts()
            .iter()
            .map(|key| &*placement.primary(key).unwrap().unwrap().name)
            .collect();
        assert_eq!(lookup_node_names(&placement, &keys), single_results, "{}", entry.name);
    }
}

#[test]
fn random_changes_respect_minimal_disruption_guarantee() {
    let keys = generate_key_texts(3000);
    for entry in iter_name_based_entries() {
        let named_scheme = parse_scheme(entry.name);
        let mut rng = create_rng(7);
        let mut nodes = build_cluster(12).to_vec();
        let mut before = named_scheme.scheme.place_to_grow(&build_cluster(12), 200).unwrap();
        for step in 0..if entry.capabilities.minimal_disruption == MinimalDisruption::Never {
            10
        } else {
            150
        } {
            let can_remove_any_node =
                entry.capabilities.minimal_disruption != MinimalDisruption::LastNodeOnly;
            let changed_node = if nodes.len() > 3 && rng.random_bool(0.5) {
                nodes.remove(if can_remove_any_node {
                    rng.random_range(0..nodes.len())
                } else {
                    nodes.len() - 1
                })
            } else {
                nodes.push(Node::new(format!("new-{step}:11211")));
                nodes[nodes.len() - 1].clone()
            };
            let after = named_scheme
                .scheme
                .place_after(&before, &Cluster::new(nodes.clone()).unwrap())
                .unwrap();
            for (old_node, new_node) in
                lookup_node_names(&before, &keys).into_iter().zip(lookup_node_names(&after, &keys))
            {
                assert!(
                    nodes.iter().any(|node| &*node.name == new_node),
                    "{}: a removed node holds a key",
                    entry.name
                );
                let is_excess_move =
                    old_node != new_node && ![old_node, new_node].contains(&&*changed_node.name);
                assert!(
                    !is_excess_move
                        || entry.capabilities.minimal_disruption == MinimalDisruption::Never,
                    "{} at step {step}",
                    entry.name
                );
            }
            before = after;
        }
        if named_scheme.scheme.balance_model() == BalanceModel::Perfect {
            assert_uniform_load(&before, entry.name);
        }
    }
}

#[test]
fn loads_match_declared_balance_model() {
    for entry in iter_name_based_entries() {
        let placement = build_placement(entry.name, &build_cluster(97));
        if parse_scheme(entry.name).scheme.balance_model() == BalanceModel::Perfect
            || ["maglev", "envoy-maglev", "redis", "partitions", "spread"].contains(&entry.name)
        {
            assert_uniform_load(&placement, entry.name);
        }
        // Sampled loads must match the exact shares, within sampling noise.
        if entry.capabilities.has_exact_shares {
            let keys = generate_keys("{uuid}", 200_000, "uniform");
            assert_shares(&placement, &count_loads(&placement, &Keys::Exact), &keys, entry.name);
        }
    }
}

#[test]
fn declared_capabilities_match_behaviour() {
    let weighted_cluster = Cluster::new(
        (0..120).map(|index| Node::new(format!("node-{index}")).weighing([1.0, 3.0][index % 2])),
    )
    .unwrap();
    for entry in iter_name_based_entries() {
        match parse_scheme(entry.name).scheme.place(&weighted_cluster) {
            Ok(placement) if entry.capabilities.supports_weights => {
                let loads = count_loads(&placement, &generate_keys("{uuid}", 100_000, "uniform"));
                let low_weight_load: f64 = loads.iter().step_by(2).sum();
                assert!((22_500.0..27_500.0).contains(&low_weight_load), "{}", entry.name);
            }
            result => assert!(
                !entry.capabilities.supports_weights
                    && result.is_err_and(|error| error.is_unsupported()),
                "{}",
                entry.name
            ),
        }
        let exact_result =
            Job::new(build_placement(entry.name, &build_cluster(5))).count(&Keys::Exact);
        assert_eq!(exact_result.is_ok(), entry.capabilities.has_exact_shares, "{}", entry.name);
    }
}

#[test]
fn textbook_schemes_treat_a_down_node_as_removed() {
    let keys = generate_key_texts(500);
    let mut nodes = build_cluster(6).to_vec();
    nodes[2].down = true;
    let with_down_node = Cluster::new(nodes.clone()).unwrap();
    let without_node = Cluster::new(nodes.into_iter().filter(Node::is_live)).unwrap();
    for entry in TEXTBOOK {
        assert_eq!(
            lookup_node_names(&build_placement(entry.name, &with_down_node), &keys),
            lookup_node_names(&build_placement(entry.name, &without_node), &keys),
            "{}",
            entry.name
        );
    }
}

#[test]
fn name_based_schemes_ignore_node_order() {
    let keys = generate_key_texts(2000);
    let reversed_cluster = Cluster::new(build_cluster(30).iter().rev().cloned()).unwrap();
    for name in ["ring", "rendezvous", "maglev", "multiprobe", "bounded"] {
        assert_eq!(
            lookup_node_names(&build_placement(name, &build_cluster(30)), &keys),
            lookup_node_names(&build_placement(name, &reversed_cluster), &keys),
            "{name}"
        );
    }
}

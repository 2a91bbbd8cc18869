//! The shares of an ideal scheme, subject to replica constraints.

use foldhash::HashMap;

use crate::hashing::cluster::Node;
use crate::hashing::hash::low_bits_mask;
use crate::hashing::hash::mix::compute_splitmix64;
use crate::hashing::placement::Placement;

/// The number of positions sampled to test whether a placement follows the zone rule.
const PROBE_COUNT: u64 = 256;

/// Returns each node's share of all replicas under an ideal scheme. Shares are proportional to
/// capacity, subject to at most one replica of a key per node, and to the zone rule if `placement`
/// follows it. `holds_keys` selects the nodes to include.
pub fn compute_ideal_shares(
    placement: &Placement,
    holds_keys: impl Fn(usize, &Node) -> bool,
) -> Vec<f64> {
    let cluster = placement.cluster();
    let get_weight =
        |(index, node): (usize, &Node)| if holds_keys(index, node) { node.capacity() } else { 0.0 };
    let weights: Vec<_> = cluster.iter().enumerate().map(get_weight).collect();
    let total_weight: f64 = weights.iter().sum();
    let replica_count = placement.copies() as f64;
    if replica_count == 1.0 {
        return weights.iter().map(|weight| weight / total_weight).collect();
    }

    let mut zones = group_by_zone(cluster, &weights);
    if !follows_zone_rule(placement, zones.len()) {
        zones = vec![zones.concat()];
    }
    // A zone holds at most one replica if `zones.len() >= replica_count`, otherwise at least one.
    let clamp_to_zone_rule = |zone_replicas: f64| {
        if zones.len() as f64 >= replica_count {
            zone_replicas.min(1.0)
        } else {
            zone_replicas.max(1.0)
        }
    };
    let sum_zone_replicas = |zone: &[usize], rate: f64| {
        zone.iter().map(|&node| (rate * weights[node]).min(1.0)).sum::<f64>()
    };
    let rate = solve_rate(replica_count, total_weight, |rate| {
        zones.iter().map(|zone| clamp_to_zone_rule(sum_zone_replicas(zone, rate))).sum()
    });
    let mut shares = vec![0.0; cluster.len()];
    for zone in &zones {
        let rate =
            solve_rate(clamp_to_zone_rule(sum_zone_replicas(zone, rate)), total_weight, |rate| {
                sum_zone_replicas(zone, rate)
            });
        for &node in zone {
            shares[node] = (rate * weights[node]).min(1.0) / replica_count;
        }
    }
    shares
}

/// Returns the indices of the nodes with nonzero weight, grouped by zone.
fn group_by_zone(nodes: &[Node], weights: &[f64]) -> Vec<Vec<usize>> {
    let mut index_by_zone = HashMap::default();
    let mut zones: Vec<Vec<usize>> = Vec::new();
    for (index, node) in nodes.iter().enumerate().filter(|&(index, _)| weights[index] > 0.0) {
        let zone_index = *index_by_zone.entry(&node.zone).or_insert(zones.len());
        zones.resize(index_by_zone.len(), Vec::new());
        zones[zone_index].push(index);
    }
    zones
}

fn follows_zone_rule(placement: &Placement, zone_count: usize) -> bool {
    let cluster = placement.cluster();
    let expected_zone_count = zone_count.min(placement.copies());
    let positions: Vec<_> = (0..PROBE_COUNT)
        .map(|probe| compute_splitmix64(0, probe) & low_bits_mask(placement.key_map().bits()))
        .collect();
    let spans_expected_zones = |holders: &[u32]| {
        let mut zones: Vec<_> =
            holders.iter().filter_map(|&node| Some(&cluster.get(node as usize)?.zone)).collect();
        zones.sort();
        zones.dedup();
        zones.len() >= expected_zone_count
    };
    zone_count > 1
        && placement
            .assigner(PROBE_COUNT)
            .assign(&positions)
            .chunks(placement.copies())
            .all(spans_expected_zones)
}

/// Bisects for the lowest rate, in replicas per unit of weight, at which the increasing function
/// `replicas_at` reaches `target`.
fn solve_rate(target: f64, total_weight: f64, replicas_at: impl Fn(f64) -> f64) -> f64 {
    let reaches_target = |rate| replicas_at(rate) >= target * (1.0 - 1e-13);
    let mut low_rate = 0.0;
    let mut high_rate = target / total_weight;
    while !reaches_target(high_rate) && high_rate < 1e100 {
        low_rate = high_rate;
        high_rate *= 2.0;
    }
    // If no replica constraint is active, the initial `high_rate` is the exact solution.
    if low_rate == 0.0 && replicas_at(high_rate) <= target * (1.0 + 1e-13) {
        return high_rate;
    }
    for _ in 0..60 {
        let middle_rate = f64::midpoint(low_rate, high_rate);
        if reaches_target(middle_rate) {
            high_rate = middle_rate;
        } else {
            low_rate = middle_rate;
        }
    }
    high_rate
}

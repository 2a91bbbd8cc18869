//! Read load: a key's reads are spread evenly over its live replicas.

use foldhash::HashMap;

use super::Loads;
use crate::hashing::placement::Placement;
use crate::lab::engine::fold_holder_sets;
use crate::lab::keys::Keys;
use crate::util::error::Result;

/// The fixed-point scale of a key's weight. It is divisible by every replica count up to 16.
const WEIGHT_SCALE: u128 = 720_720;

fn iter_live_holders(placement: &Placement, holders: &[u32]) -> impl Iterator<Item = u32> + Clone {
    let is_up = |&node: &u32| placement.cluster().get(node as usize).is_some_and(|node| !node.down);
    holders.iter().copied().filter(is_up)
}

/// Returns the fraction of all reads that one unit of scaled weight represents.
fn compute_share_per_unit(placement: &Placement, loads: &Loads, keys: &Keys) -> f64 {
    keys.weight_unit(placement.key_map()) * placement.copies() as f64
        / (loads.total * WEIGHT_SCALE as f64)
}

/// Returns each node's fraction of all reads. `loads` are those of `placement` on `keys`.
pub fn compute_read_shares(placement: &Placement, loads: &Loads, keys: &Keys) -> Result<Vec<f64>> {
    let nodes = || placement.cluster().iter().zip(&loads.loads);
    if placement.copies() == 1 || !nodes().any(|(node, &load)| node.down && load > 0.0) {
        return Ok(nodes()
            .map(|(node, load)| if node.down { 0.0 } else { load / loads.total })
            .collect());
    }
    let add_reads = |sums: &mut Vec<u128>, [holders]: [&[u32]; 1], weight: u128| {
        let live_holders = iter_live_holders(placement, holders);
        let live_count = live_holders.clone().count() as u128;
        live_holders.for_each(|node| sums[node as usize] += weight * WEIGHT_SCALE / live_count);
    };
    let node_count = loads.loads.len();
    let partial_sums = fold_holder_sets([placement], keys, || vec![0; node_count], add_reads)?;
    let share_per_unit = compute_share_per_unit(placement, loads, keys);
    let sum_reads = |node: usize| partial_sums.iter().map(|sums| sums[node]).sum::<u128>();
    Ok((0..node_count).map(|node| sum_reads(node) as f64 * share_per_unit).collect())
}

/// Returns the fraction of all reads that each node gains if a machine fails and keeps its keys,
/// by `(failed machine, node)`. A machine is identified by the index of its first node.
pub fn compute_failover_reads(
    placement: &Placement,
    loads: &Loads,
    keys: &Keys,
) -> Result<HashMap<(u32, u32), f64>> {
    if placement.copies() == 1 {
        return Ok(HashMap::default());
    }
    let machines = placement.cluster().compute_machine_indices();
    let add_gains = |gains: &mut HashMap<_, u128>, [holders]: [&[u32]; 1], weight: u128| {
        let live_holders = iter_live_holders(placement, holders);
        let live_count = live_holders.clone().count() as u128;
        for (index, failed_node) in live_holders.clone().enumerate() {
            let machine = machines[failed_node as usize];
            let is_on_machine = |node: u32| machines[node as usize] == machine;
            if live_holders.clone().take(index).any(is_on_machine) {
                continue;
            }
            let survivors = live_holders.clone().filter(|&node| !is_on_machine(node));
            let survivor_count = survivors.clone().count() as u128;
            for node in survivors {
                *gains.entry((machine, node)).or_default() +=
                    weight * WEIGHT_SCALE / survivor_count - weight * WEIGHT_SCALE / live_count;
            }
        }
    };
    let mut total_gains = HashMap::<_, u128>::default();
    for gains in fold_holder_sets([placement], keys, HashMap::default, add_gains)? {
        gains.into_iter().for_each(|(pair, gain)| *total_gains.entry(pair).or_default() += gain);
    }
    let share_per_unit = compute_share_per_unit(placement, loads, keys);
    Ok(total_gains.into_iter().map(|(pair, gain)| (pair, gain as f64 * share_per_unit)).collect())
}

/// Returns each node's `read_shares` over its fair load in the first cluster, or `None` if its
/// `first_shares` is 0. `first_served_fraction` is the sum of the first cluster's read shares.
pub fn compute_ratios_to_first(
    read_shares: &[f64],
    first_shares: &[f64],
    first_served_fraction: f64,
) -> Vec<Option<f64>> {
    // If the first cluster serves nothing, the baseline is its fair share of all reads.
    let served_fraction = if first_served_fraction > 0.0 { first_served_fraction } else { 1.0 };
    let compute_ratio = |(read_share, &first_share): (&f64, &f64)| {
        (first_share > 0.0).then(|| read_share / (first_share * served_fraction))
    };
    read_shares.iter().zip(first_shares).map(compute_ratio).collect()
}

/// Returns the largest of `ratios`, or NaN if there is none.
pub fn find_max_ratio(ratios: &[Option<f64>]) -> f64 {
    ratios.iter().flatten().copied().fold(f64::NAN, f64::max)
}

//! The worst single-machine failure, and the load that results from it.

use super::simulation::{self, FailureSimulator};
use crate::catalog::NamedScheme;
use crate::hashing::cluster::NodeMatching;
use crate::hashing::placement::Placement;
use crate::lab::engine::{Job, KeyHolders, LoadCounts, NodeFlow};
use crate::lab::keys::Keys;
use crate::lab::metrics::{Availability, Loads, reads};
use crate::lab::study::{Context, real_cluster};
use crate::util::error::{Result, ignore_unsupported};

/// The maximum ring size for successor flows, which take five times the memory of the ring.
const MAX_POINTS_FOR_FLOWS: usize = 8_000_000;

/// A placement and its loads before any failure.
pub(super) struct FailureInputs<'a> {
    pub scheme: &'a NamedScheme,
    pub placement: &'a Placement,
    pub keys: &'a Keys,
    pub loads: &'a Loads,
    pub context: Context<'a>,
    /// Whether to simulate every failure, regardless of the work limits.
    pub is_exhaustive: bool,
    /// The holders of `keys`, if [`count_loads`] returned them.
    pub holders: Option<&'a KeyHolders<'a>>,
}

/// The failure of one machine, identified by the index of its first node.
#[derive(Clone, Copy)]
pub(super) struct MachineFailure {
    pub machine: u32,
    /// The peak-to-mean load after remapping the machine's keys, or NaN if they cannot be remapped.
    pub peak: f64,
    /// The largest ratio of a survivor's load to its fair load before the failure.
    pub peak_to_first: f64,
}

#[derive(Default)]
pub(super) struct WorstFailure {
    /// The failure with the most unserved load, and then the highest `peak`.
    pub failure: Option<MachineFailure>,
    /// The failure with the highest `peak_to_first`.
    pub for_survivors: Option<MachineFailure>,
    /// If a down node retains its keys, the fraction of the load that is unserved until the node is
    /// removed.
    pub unserved_fraction: Option<f64>,
    /// If a down node retains its keys, the highest `peak_to_first` before it is removed.
    pub peak_to_first_while_down: Option<f64>,
    /// The number of machines that were evaluated.
    pub evaluated_count: usize,
}

/// Builds the job that counts the loads of `placement` and, if `scheme` provides successors, the
/// flows to them.
pub(super) fn build_load_job(placement: &Placement, scheme: &NamedScheme) -> Job {
    let cluster = placement.cluster();
    let mut job = Job::new(placement.clone());
    let has_one_node_per_machine =
        (0..).zip(cluster.compute_machine_indices()).all(|(node, machine)| node == machine);
    let is_within_point_limit =
        placement.points().is_none_or(|points| points.len() <= MAX_POINTS_FOR_FLOWS);
    if has_one_node_per_machine
        && is_within_point_limit
        && let Some(successors) = scheme.scheme.successors(placement)
    {
        job.add_comparison(&successors, &NodeMatching::match_by_name(cluster, cluster), true);
    }
    job
}

/// Counts `job`, the result of [`build_load_job`]. Also returns the holders of each key, if they
/// save lookups in [`find_worst_failure`].
pub(super) fn count_loads<'a>(
    job: &'a Job,
    scheme: &NamedScheme,
    keys: &'a Keys,
    context: Context,
) -> Result<(LoadCounts, Option<KeyHolders<'a>>)> {
    if job.comparisons() > 0 || !simulation::remaps_only_failed_keys(scheme, job.placement(), keys)
    {
        return Ok((real_cluster::count_loads(job, scheme, keys, context)?, None));
    }
    let holders = real_cluster::find_key_holders(job.placement(), scheme, keys, context)?;
    Ok((holders.sum_loads(), Some(holders)))
}

/// Finds the worst single-machine failure. `counts` must be the result of [`build_load_job`].
pub(super) fn find_worst_failure(
    inputs: &FailureInputs,
    counts: &LoadCounts,
    availability: &Availability,
) -> Result<WorstFailure> {
    let machines = availability.live_machines();
    if machines.len() < 2 || inputs.loads.peak_to_mean().is_nan() {
        return Ok(WorstFailure::default());
    }
    if let Some(successor_movement) = counts.movements.first() {
        let failures = evaluate_failures_from_flows(inputs, &successor_movement.flows);
        return Ok(WorstFailure {
            failure: select_worst(&failures, |failure| failure.peak),
            for_survivors: select_worst(&failures, |failure| failure.peak_to_first),
            unserved_fraction: None,
            peak_to_first_while_down: None,
            evaluated_count: machines.len(),
        });
    }

    let mut machine_loads = vec![0.0; inputs.placement.cluster().len()];
    for (machine, load) in
        inputs.placement.cluster().compute_machine_indices().into_iter().zip(&inputs.loads.loads)
    {
        machine_loads[machine as usize] += load;
    }
    let mut candidates = machines.to_vec();
    candidates.sort_by(|&a, &b| machine_loads[b as usize].total_cmp(&machine_loads[a as usize]));
    let Some(degraded_placement) =
        ignore_unsupported(simulation::place_without_machine(inputs, candidates[0], false))?
    else {
        return Ok(WorstFailure::default());
    };
    let failure_job = Job::new(degraded_placement);
    // A scheme that rehashes a down node's keys has exact shares only while all nodes are up.
    let generated_keys;
    let mut keys = inputs.keys;
    if keys.key_count().is_none() && failure_job.check_keys(keys).is_err() {
        let source =
            real_cluster::choose_default_keys(inputs.scheme, &[&failure_job], &Default::default())?;
        generated_keys = source.open(inputs.context.seed, &Default::default())?;
        keys = &generated_keys;
    }
    let new_holders = match inputs.holders {
        None if simulation::remaps_only_failed_keys(inputs.scheme, inputs.placement, keys) => Some(
            real_cluster::find_key_holders(inputs.placement, inputs.scheme, keys, inputs.context)?,
        ),
        _ => None,
    };
    let simulator =
        FailureSimulator { inputs, keys, holders: inputs.holders.or(new_holders.as_ref()) };
    let share = machine_loads[candidates[0] as usize] / inputs.loads.total;
    let retains_keys = simulator.does_retain_keys(candidates[0], failure_job, share)?;
    let get_unserved_fraction = |machine: u32| match retains_keys {
        true => availability.compute_machine_outage(machine).unserved,
        false => 0.0,
    };
    candidates.sort_by(|&a, &b| get_unserved_fraction(b).total_cmp(&get_unserved_fraction(a)));
    let max_unserved_fraction = get_unserved_fraction(candidates[0]);
    let primary_count = candidates
        .partition_point(|&machine| get_unserved_fraction(machine) == max_unserved_fraction);
    let mut failures = simulator.simulate_failures(candidates, primary_count, retains_keys)?;
    let mut peak_to_first_while_down = None;
    if retains_keys {
        let peaks_while_down = compute_peaks_while_down(inputs)?;
        let live_peaks = machines.iter().map(|&machine| peaks_while_down[machine as usize]);
        peak_to_first_while_down = live_peaks.reduce(f64::max);
        for failure in &mut failures {
            failure.peak_to_first =
                failure.peak_to_first.max(peaks_while_down[failure.machine as usize]);
        }
    }
    Ok(WorstFailure {
        evaluated_count: failures.len(),
        failure: select_worst(&failures[..primary_count.min(failures.len())], |failure| {
            failure.peak
        }),
        for_survivors: select_worst(&failures, |failure| failure.peak_to_first)
            .filter(|failure| !failure.peak_to_first.is_nan()),
        unserved_fraction: retains_keys.then_some(max_unserved_fraction),
        peak_to_first_while_down,
    })
}

/// Returns the failure with the highest `metric`. Ties resolve to the lowest `machine` index.
fn select_worst(
    failures: &[MachineFailure],
    metric: fn(&MachineFailure) -> f64,
) -> Option<MachineFailure> {
    // `max` maps NaN to 0.
    let get_rank = |failure| metric(failure).max(0.0);
    failures
        .iter()
        .max_by(|a, b| get_rank(a).total_cmp(&get_rank(b)).then(b.machine.cmp(&a.machine)))
        .copied()
}

/// Returns `peak_to_first` while a machine is down and keeps its keys, by machine index.
fn compute_peaks_while_down(inputs: &FailureInputs) -> Result<Vec<f64>> {
    let FailureInputs { placement, loads, keys, .. } = *inputs;
    let read_shares = reads::compute_read_shares(placement, loads, keys)?;
    let served_fraction: f64 = read_shares.iter().sum();
    let compute_ratio = |node: usize, gain: f64| {
        (read_shares[node] + gain) / (loads.fair_shares[node] * served_fraction)
    };
    let machines = placement.cluster().compute_machine_indices();
    let mut nodes_by_ratio: Vec<_> = loads.load_ratios().map(|(node, _)| node).collect();
    nodes_by_ratio.sort_by(|&a, &b| compute_ratio(b, 0.0).total_cmp(&compute_ratio(a, 0.0)));
    let get_max_ratio_outside = |machine: u32| {
        let survivor = nodes_by_ratio.iter().find(|&&node| machines[node] != machine);
        survivor.map_or(0.0, |&node| compute_ratio(node, 0.0))
    };
    let mut peaks: Vec<_> = (0..machines.len() as u32).map(get_max_ratio_outside).collect();
    for ((machine, node), gain) in reads::compute_failover_reads(placement, loads, keys)? {
        if loads.fair_shares[node as usize] > 0.0 {
            let peak = &mut peaks[machine as usize];
            *peak = peak.max(compute_ratio(node as usize, gain));
        }
    }
    Ok(peaks)
}

/// Evaluates the failure of every node from the `flows` to the successor placement.
fn evaluate_failures_from_flows(inputs: &FailureInputs, flows: &[NodeFlow]) -> Vec<MachineFailure> {
    let loads = inputs.loads;
    let mut ratios_descending: Vec<_> = loads.load_ratios().collect();
    ratios_descending.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let get_max_ratio_excluding = |failed_node: usize| {
        ratios_descending
            .iter()
            .find(|&&(node, _)| node != failed_node)
            .map_or(0.0, |&(_, ratio)| ratio)
    };
    let mut peaks: Vec<_> = (0..loads.loads.len()).map(get_max_ratio_excluding).collect();
    let load_per_weight = inputs.keys.weight_unit(inputs.placement.key_map());
    for flow in flows {
        let successor = flow.to as usize;
        let load = loads.loads[successor] + flow.amount as f64 * load_per_weight;
        let peak = &mut peaks[flow.from as usize];
        *peak = peak.max(load / (loads.fair_shares[successor] * loads.live_total));
    }
    // The remaining nodes' fair shares are renormalised to exclude that of `failed_node`.
    let build_failure = |(failed_node, _)| MachineFailure {
        machine: failed_node as u32,
        peak: peaks[failed_node] * (1.0 - loads.fair_shares[failed_node]),
        peak_to_first: peaks[failed_node],
    };
    loads.load_ratios().map(build_failure).collect()
}

//! Simulation of single-machine failures, each with a placement of its own.

use foldhash::HashMap;

use super::failure::{FailureInputs, MachineFailure};
use crate::catalog::{self, NamedScheme};
use crate::hashing::cluster::{Cluster, Edit, NodeMatching};
use crate::hashing::placement::{Placement, Shape};
use crate::hashing::scheme::MinimalDisruption;
use crate::lab::engine::{self, DegradedPlacement, Job, JobCost, KeyHolders, LoadCounts};
use crate::lab::keys::Keys;
use crate::lab::metrics::{Loads, reads};
use crate::lab::study::real_cluster;
use crate::util::error::Result;

/// The work limit for simulating failures that each need a placement rebuild, in units of one
/// simple lookup. Machines are simulated in descending order of load.
const WORK_BUDGET: f64 = 1e9;
/// The work limit for simulating the candidates after the first `primary_count`, which leave less
/// load unserved than the worst failure.
const SECONDARY_WORK_BUDGET: f64 = 5e7;
const WORK_PER_ENTRY: f64 = 15.0;
const WORK_PER_NODE: f64 = 200.0;
const MIN_SIMULATED_FAILURES: usize = 3;
/// The maximum total of points, table entries and nodes in one batch of degraded placements.
const MAX_BATCH_ENTRIES: f64 = 2e6;

pub(super) struct FailureSimulator<'a> {
    pub inputs: &'a FailureInputs<'a>,
    /// `inputs.keys`, or generated keys if a degraded placement has no exact shares.
    pub keys: &'a Keys,
    /// The holders of `keys`, if [`remaps_only_failed_keys`] is true.
    pub holders: Option<&'a KeyHolders<'a>>,
}

/// Returns the placement with `machine` down or, if `is_removed`, with all its nodes removed.
pub(super) fn place_without_machine(
    inputs: &FailureInputs,
    machine: u32,
    is_removed: bool,
) -> Result<Placement> {
    let cluster = inputs.placement.cluster();
    let failed_node = &cluster[machine as usize];
    let names = cluster
        .iter()
        .filter(|node| node.machine() == failed_node.machine())
        .map(|node| node.name.to_string());
    let edits: Vec<_> = if is_removed {
        names.map(Edit::Remove).collect()
    } else {
        vec![Edit::Down(failed_node.name.to_string())]
    };
    inputs.scheme.scheme.place_after(inputs.placement, &cluster.edited(&edits)?)
}

/// Returns whether `keys` are looked up one by one, and a failure remaps only the keys that have a
/// replica on the failed machine.
pub(super) fn remaps_only_failed_keys(
    scheme: &NamedScheme,
    placement: &Placement,
    keys: &Keys,
) -> bool {
    let is_minimal = catalog::entry(scheme.spec.catalog_name())
        .is_ok_and(|entry| entry.capabilities.minimal_disruption == MinimalDisruption::Always);
    let is_looked_up =
        matches!(placement.shape(), Shape::Computed(_)) || placement.key_map().needs_key_texts();
    is_minimal
        && is_looked_up
        && keys.key_count().is_some()
        && (placement.copies() == 1 || keeps_replica_rule(placement.cluster(), placement.copies()))
}

/// Returns whether every failure leaves a live node in each zone, and `replica_count` live nodes.
/// Otherwise, a failure can change any replica set.
fn keeps_replica_rule(cluster: &Cluster, replica_count: usize) -> bool {
    let mut node_counts = HashMap::<_, usize>::default();
    let mut machines_by_zone = HashMap::<_, Vec<_>>::default();
    for (_, node) in cluster.live() {
        *node_counts.entry(node.machine()).or_default() += 1;
        machines_by_zone.entry(&node.zone).or_default().push(node.machine());
    }
    let live_count = cluster.live().count();
    node_counts.values().all(|node_count| live_count - node_count >= replica_count)
        && machines_by_zone
            .values()
            .all(|machines| machines.iter().any(|&other| other != machines[0]))
}

impl FailureSimulator<'_> {
    /// Returns whether `machine`, which is down in `job`, retains more than half of its former
    /// `share`. A client with a retry limit maps only a small fraction of the keys to it.
    pub fn does_retain_keys(&self, machine: u32, job: Job, share: f64) -> Result<bool> {
        let FailureInputs { scheme, context, .. } = *self.inputs;
        let placement = job.placement();
        let keys = if job.check_keys(&Keys::Exact).is_ok() { &Keys::Exact } else { self.keys };
        let counts = match self.holders.filter(|_| keys.key_count().is_some()) {
            Some(holders) => {
                let failure = DegradedPlacement { machine, placement: placement.clone() };
                holders.count_after_failures(&[failure])?.remove(0)
            }
            None => real_cluster::count_loads(&job, scheme, keys, context)?,
        };
        let loads = Loads::new(placement, &counts, keys);
        let nodes = placement.cluster().iter().zip(self.inputs.placement.cluster().iter());
        let failed_loads =
            nodes.zip(&loads.loads).filter(|((after, before), _)| after.down && !before.down);
        Ok(failed_loads.map(|(_, load)| load / loads.total).sum::<f64>() > share / 2.0)
    }

    /// Simulates a prefix of `candidates`: up to `primary_count` failures within `WORK_BUDGET`, or
    /// more if they fit in `SECONDARY_WORK_BUDGET`.
    pub fn simulate_failures(
        &self,
        mut candidates: Vec<u32>,
        primary_count: usize,
        is_removed: bool,
    ) -> Result<Vec<MachineFailure>> {
        let Self { inputs, keys, holders } = *self;
        let progress = inputs.context.progress;
        let first_cluster = inputs.placement.cluster();
        let node_count = first_cluster.len() as f64;
        let cost_estimate = inputs.scheme.scheme.estimate_cost(first_cluster)?;
        let build_work = cost_estimate.entry_count * WORK_PER_ENTRY + node_count * WORK_PER_NODE;
        let lookup_work = keys.key_count().unwrap_or(0) as f64 * cost_estimate.nanos_per_key;
        if !inputs.is_exhaustive {
            let count_within = |budget: f64| (budget / (build_work + lookup_work)) as usize;
            let primary_count =
                primary_count.min(MIN_SIMULATED_FAILURES.max(count_within(WORK_BUDGET)));
            candidates.truncate(primary_count.max(count_within(SECONDARY_WORK_BUDGET)));
        }
        let served_fraction =
            reads::compute_read_shares(inputs.placement, inputs.loads, inputs.keys)?.iter().sum();
        let compute_peaks = |placement: &Placement, counts: &LoadCounts| {
            let cluster = placement.cluster();
            let loads = Loads::new(placement, counts, keys);
            let matching = NodeMatching::match_by_name(first_cluster, cluster);
            let ratios = reads::compute_ratios_to_first(
                &reads::compute_read_shares(placement, &loads, keys)?,
                &cluster.compute_first_shares(first_cluster, &matching),
                served_fraction,
            );
            Ok([loads.peak_to_mean(), reads::find_max_ratio(&ratios)])
        };

        // In a client that rehashes keys, a removal can also move the points of the other servers.
        let may_move_points = is_removed && inputs.placement.key_map().needs_key_texts();
        let mut peaks = Vec::new();
        if let Some(holders) = holders.filter(|_| !may_move_points) {
            let affected_fraction = inputs.placement.copies() as f64 / node_count;
            let work_per_failure = build_work + lookup_work * affected_fraction;
            progress.expect(work_per_failure * candidates.len() as f64);
            let batch_size =
                (MAX_BATCH_ENTRIES / (cost_estimate.entry_count + node_count)) as usize;
            for machines in candidates.chunks(batch_size.max(1)) {
                let mut failures = Vec::new();
                for &machine in machines {
                    let placement = place_without_machine(inputs, machine, is_removed)?;
                    failures.push(DegradedPlacement { machine, placement });
                }
                for (failure, counts) in
                    failures.iter().zip(holders.count_after_failures(&failures)?)
                {
                    peaks.push(compute_peaks(&failure.placement, &counts));
                }
                progress.advance(work_per_failure * machines.len() as f64);
            }
        } else {
            let key_sets = std::slice::from_ref(keys);
            let cost = JobCost::estimate(
                cost_estimate,
                first_cluster.len(),
                1,
                key_sets,
                candidates.len(),
            );
            progress.expect(cost.total_nanos() * candidates.len() as f64);
            let build_job = |index: usize| {
                Ok((Job::new(place_without_machine(inputs, candidates[index], is_removed)?), ()))
            };
            let finish_job = |job: &Job, (): &(), mut job_counts: Vec<Result<LoadCounts>>| {
                compute_peaks(job.placement(), &job_counts.remove(0)?)
            };
            let costs = vec![cost; candidates.len()];
            peaks =
                engine::count_all(&mut None, key_sets, &costs, progress, build_job, finish_job)?;
        }
        let build_failure = |(&machine, peaks): (_, Result<[f64; 2]>)| {
            let [peak, peak_to_first] = peaks.unwrap_or([f64::NAN; 2]);
            MachineFailure { machine, peak, peak_to_first }
        };
        Ok(candidates.iter().zip(peaks).map(build_failure).collect())
    }
}

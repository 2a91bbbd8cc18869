//! Runs a `Tracer` through the steps of a plan, and converts its sums to metrics.

use std::sync::Arc;

use foldhash::HashMap;

use super::instances::InstanceTable;
use super::outcome::PlanStep;
use super::rollout::Rollout;
use super::rollout_steps::{RolloutSteps, StepState};
use super::tracer::{FRACTION_BITS, ReplicaState, StepSums, Tracer};
use super::unit_index::UnitIndex;
use super::warmup::{Arrivals, PopularityBands};
use crate::hashing::cluster::{Cluster, NodeMatching};
use crate::lab::keys::Keys;
use crate::lab::study::load_units::LoadUnits;
use crate::lab::study::real_cluster::collect_notes;
use crate::util::error::{Result, bail};

/// The metrics of a plan that are independent of `Traffic::rate` and `Traffic::wait`.
#[derive(Clone, Default)]
pub(super) struct Trace {
    pub steps: Vec<PlanStep>,
    pub reads: Vec<StepReads>,
    pub arrivals: Vec<Arrivals>,
    pub net_moved: f64,
    pub moved_again: f64,
    pub returned: f64,
    /// The fraction of the load on each node of the initial cluster, by node name.
    pub initial_shares: HashMap<Arc<str>, f64>,
    /// The scheme's notes on the initial cluster and on each step, without duplicates.
    pub notes: Vec<String>,
    pub replica_count: usize,
    /// The maximum of `Peaks::by_old_weights` over the steps, or `None` if no step has a value.
    pub peak_by_old_weights: Option<f64>,
    /// Whether some step ends on the initial cluster, as every step of a restart does.
    pub revisits_initial_cluster: bool,
    /// Under `Rollout::Restart`, the node indices of each step.
    pub restarted_nodes: Vec<Vec<u32>>,
}

/// The reads of one step that miss the cache, as disjoint fractions of all reads.
#[derive(Clone, Copy)]
pub(super) struct StepReads {
    /// The reads that go to a cold replica.
    pub cold_fraction: f64,
    /// The reads of keys whose replicas are all down.
    pub down_fraction: f64,
}

/// The maximum over the live nodes of a node's load divided by its fair share.
#[derive(Clone, Copy)]
struct Peaks {
    to_mean: f64,
    to_first: f64,
    /// `to_mean` with the initial weights as capacities, or `None` if that changes no capacity.
    by_old_weights: Option<f64>,
}

pub(super) fn trace_plan(
    rollout_steps: RolloutSteps,
    cluster: &Cluster,
    (keys, units): (&Keys, &LoadUnits),
    bands: Option<&PopularityBands>,
    visit: &mut dyn FnMut(&StepState) -> Result<()>,
) -> Result<Trace> {
    let RolloutSteps { scheme, initial_placement, .. } = rollout_steps;
    let initial_cluster = initial_placement.cluster();
    let (initial_state, initial_table) = rollout_steps.build_initial_state();
    let holders = units.compute_holders(initial_placement, keys)?;
    let initial_ids: Vec<_> =
        holders.iter().map(|&holder| initial_state.instance_ids.get(holder)).collect();
    let is_restart = matches!(rollout_steps.rollout, Rollout::Restart);
    let holders = is_restart.then_some(holders);
    let unit_index = holders
        .as_ref()
        .map(|holders| UnitIndex::new(holders, initial_placement.copies(), initial_cluster.len()));
    let mut tracer = Tracer::new(units, bands, &initial_ids, &initial_table.instances);
    let total_weight = (units.total_weight * tracer.replica_count as u128) as f64;
    let mut trace = Trace {
        notes: collect_notes(scheme, None, initial_placement),
        replica_count: tracer.replica_count,
        revisits_initial_cluster: is_restart,
        ..Trace::default()
    };
    for (instance, &load) in initial_table.instances.iter().zip(&tracer.loads) {
        trace.initial_shares.insert(instance.name.clone(), load as f64 / total_weight);
    }
    let served_fraction = tracer.compute_served_fraction(&initial_state);
    let mut peaks = tracer.compute_peaks(&initial_state, initial_cluster, served_fraction);

    let mut total_cold_fraction = 0.0;
    let final_table = rollout_steps.for_each_step(cluster, &mut |[before, after], table| {
        tracer.apply_step([before, after], table, keys, unit_index.as_ref())?;
        if is_restart {
            trace.restarted_nodes.push(after.restarted_nodes.clone());
        } else {
            peaks = tracer.compute_peaks(after, initial_cluster, served_fraction);
            let old_weight_peaks =
                trace.peak_by_old_weights.into_iter().chain(peaks.by_old_weights);
            trace.peak_by_old_weights = old_weight_peaks.reduce(f64::max);
            trace.revisits_initial_cluster |= after.placement.cluster() == initial_cluster;
            for note in collect_notes(scheme, Some(before.placement.cluster()), &after.placement) {
                if !trace.notes.contains(&note) {
                    trace.notes.push(note);
                }
            }
        }
        let sums = std::mem::take(&mut tracer.sums);
        let step = tracer.build_plan_step(&sums, after, peaks);
        total_cold_fraction += step.cold_fraction;
        if total_cold_fraction > rollout_steps.max_cold_fraction {
            bail!("the cold load exceeds `max_cold_fraction` at step {}", step.step);
        }
        trace.steps.push(step);
        trace.reads.push(StepReads {
            cold_fraction: tracer.to_read_fraction(sums.cold_weight, sums.cold_failover_weight),
            down_fraction: tracer.to_key_fraction(tracer.unserved_weight),
        });
        let mut changes: Vec<_> = sums.arrivals.into_iter().collect();
        changes.sort_unstable();
        trace.arrivals.push(
            changes.into_iter().map(|(cohort, sum)| (cohort, sum as f64 / total_weight)).collect(),
        );
        visit(after)
    })?;
    trace.record_totals(&tracer, &initial_ids, &final_table);
    Ok(trace)
}

impl Trace {
    /// Sets `net_moved`, `moved_again` and `returned` from the final state of `tracer`.
    fn record_totals(&mut self, tracer: &Tracer, initial_ids: &[u32], table: &InstanceTable) {
        let (mut net_weight, mut moved_again_weight, mut returned_weight) = (0, 0, 0);
        let get_instance = |id: u32| &table.instances[id as usize];
        for (unit_index, &move_count) in tracer.move_counts.iter().enumerate() {
            if move_count == 0 {
                continue;
            }
            let replica_range =
                unit_index * tracer.replica_count..(unit_index + 1) * tracer.replica_count;
            let is_new = |replica: &&ReplicaState| {
                !initial_ids[replica_range.clone()].iter().any(|&old_id| {
                    get_instance(replica.instance_id).is_same_location(get_instance(old_id), 0)
                })
            };
            let new_replica_count =
                tracer.replicas[replica_range.clone()].iter().filter(is_new).count() as u128;
            let weight = tracer.units.weights[unit_index];
            net_weight += weight * new_replica_count;
            moved_again_weight += weight * u128::from(move_count > 1);
            returned_weight += weight * u128::from(new_replica_count == 0);
        }
        self.net_moved =
            net_weight as f64 / (tracer.units.total_weight * tracer.replica_count as u128) as f64;
        self.moved_again = tracer.to_key_fraction(moved_again_weight);
        self.returned = tracer.to_key_fraction(returned_weight);
    }
}

impl Tracer<'_> {
    fn to_key_fraction(&self, weight: u128) -> f64 {
        weight as f64 / self.units.total_weight as f64
    }

    fn to_replica_fraction(&self, weight: u128) -> f64 {
        self.to_key_fraction(weight) / self.replica_count as f64
    }

    /// Returns the fraction of all reads that replicas of `weight` receive, if they also take over
    /// `failover_weight` from down replicas.
    fn to_read_fraction(&self, weight: u128, failover_weight: u128) -> f64 {
        self.to_replica_fraction(weight)
            + self.to_replica_fraction(failover_weight) / (1_u64 << FRACTION_BITS) as f64
    }

    /// Returns the fraction of all reads that the live nodes of `state` receive.
    fn compute_served_fraction(&self, state: &StepState) -> f64 {
        let sum_over_live_nodes = |loads: &[u128]| {
            let nodes = state.placement.cluster().live();
            nodes.map(|(node, _)| loads[state.instance_ids.get(node) as usize]).sum()
        };
        self.to_read_fraction(
            sum_over_live_nodes(&self.loads),
            sum_over_live_nodes(&self.failover_loads),
        )
    }

    /// `served_fraction` is the result of `compute_served_fraction` on `initial_cluster`.
    fn compute_peaks(
        &self,
        state: &StepState,
        initial_cluster: &Cluster,
        served_fraction: f64,
    ) -> Peaks {
        let cluster = state.placement.cluster();
        let live_nodes = || cluster.live().map(|(node, _)| node as usize);
        let get_id = |node: usize| state.instance_ids.get(node as u32) as usize;
        let get_load = |node: usize| self.to_replica_fraction(self.loads[get_id(node)]);
        let live_load: f64 = live_nodes().map(get_load).sum();
        let compute_peak = |get_capacity: &dyn Fn(usize) -> f64| {
            let ratios = live_nodes().map(|node| get_load(node) / get_capacity(node));
            ratios.fold(0.0, f64::max) * live_nodes().map(get_capacity).sum::<f64>() / live_load
        };
        let matching = NodeMatching::match_by_name(initial_cluster, cluster);
        let first_shares = cluster.compute_first_shares(initial_cluster, &matching);
        let ratios_to_first = live_nodes().map(|node| {
            let id = get_id(node);
            let reads = self.to_read_fraction(self.loads[id], self.failover_loads[id]);
            reads / (first_shares[node] * served_fraction)
        });
        Peaks {
            to_mean: compute_peak(&|node| cluster[node].capacity()),
            to_first: ratios_to_first.fold(0.0, f64::max),
            by_old_weights: cluster
                .compute_shares_by_old_weights(initial_cluster, &matching)
                .map(|shares| compute_peak(&|node| shares[node])),
        }
    }

    fn build_plan_step(&self, sums: &StepSums, state: &StepState, peaks: Peaks) -> PlanStep {
        let largest_intake = sums.incoming_weights.values().copied().max().unwrap_or(0);
        PlanStep {
            step: state.step,
            moved_fraction: self.to_replica_fraction(sums.moved_weight),
            cold_fraction: self.to_replica_fraction(sums.cold_weight),
            stale_fraction: self.to_replica_fraction(sums.stale_weight),
            peak_to_mean: peaks.to_mean,
            miss_ratio: None,
            origin_multiple: None,
            peak_to_first: peaks.to_first,
            largest_intake: self.to_replica_fraction(largest_intake),
            unserved_fraction: self
                .to_key_fraction(self.unserved_weight + sums.emptied_unserved_weight),
            no_quorum_fraction: self
                .to_key_fraction(self.no_quorum_weight + sums.emptied_no_quorum_weight),
            several_copies_fraction: self.to_key_fraction(sums.multi_replica_weight),
            action: state.action.clone(),
        }
    }
}

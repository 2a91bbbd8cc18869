//! Iteration over the placements of a rollout.

use foldhash::HashMap;

use super::instances::{InstanceIds, InstanceTable};
use super::rollout::{ResolvedStep, Rollout};
use crate::catalog::NamedScheme;
use crate::hashing::cluster::{Capacity, Cluster};
use crate::hashing::hash::low_bits_mask;
use crate::hashing::placement::{Placement, Shape, SlotRule, for_each_difference};
use crate::lab::engine::gcd;
use crate::lab::study::load_units::LoadUnits;
use crate::lab::study::real_cluster::place_through_stages;
use crate::util::error::{Result, unsupported};

/// The maximum LCM of the table sizes (`period`) for which exact shares are supported.
const MAX_PERIOD: u64 = 1 << 23;

/// The minimum step count at which the extra ring build in `guess_exact_units` saves time.
const MIN_STEPS_FOR_GUESS: usize = 16;

/// The steps of one rollout, for one batch size and one scheme.
#[derive(Clone, Copy)]
pub(super) struct RolloutSteps<'a> {
    pub scheme: &'a NamedScheme,
    pub initial_placement: &'a Placement,
    pub rollout: &'a Rollout,
    pub batch_size: usize,
    /// The maximum number of steps to visit.
    pub max_step_count: usize,
    /// A trace fails as soon as the sum of its steps' `cold_fraction` exceeds this.
    pub max_cold_fraction: f64,
    pub capacities: &'a [Capacity],
}

pub(super) struct StepState {
    /// The step number, or 0 for the initial state.
    pub step: u32,
    pub action: String,
    pub placement: Placement,
    pub instance_ids: InstanceIds,
    /// Under `Rollout::Restart`, the indices of the nodes that the step flushes.
    pub restarted_nodes: Vec<u32>,
}

type StateVisitor<'a> = &'a mut dyn FnMut([&StepState; 2], &InstanceTable) -> Result<()>;

impl RolloutSteps<'_> {
    pub fn build_initial_state(&self) -> (StepState, InstanceTable) {
        let mut instance_table = InstanceTable::new();
        let instance_ids = instance_table.assign_ids(
            (&[], &InstanceIds::without_nodes()),
            self.initial_placement.cluster(),
            &[],
            0,
        );
        (
            StepState {
                step: 0,
                action: String::new(),
                placement: self.initial_placement.clone(),
                instance_ids,
                restarted_nodes: Vec::new(),
            },
            instance_table,
        )
    }

    /// Calls `visit` with the states before and after each step. `cluster` is the initial cluster,
    /// without capacity overrides. Returns the final instance table.
    pub fn for_each_step(&self, cluster: &Cluster, visit: StateVisitor) -> Result<InstanceTable> {
        let (mut before, mut instance_table) = self.build_initial_state();
        let node_indices: Option<HashMap<_, u32>> =
            matches!(self.rollout, Rollout::Restart).then(|| {
                self.initial_placement.cluster().iter().map(|node| &node.name).zip(0..).collect()
            });
        self.rollout.for_each_step(
            cluster,
            self.batch_size,
            self.max_step_count,
            &mut |mut resolved_step| {
                if let Some(last_cluster) = resolved_step.clusters.last_mut() {
                    if !self.capacities.is_empty() {
                        *last_cluster = last_cluster.with_capacities(self.capacities)?;
                    }
                    *last_cluster = last_cluster.with_inherited_capacities(cluster)?;
                }
                if self.scheme.scheme.takes_edits_together() {
                    resolved_step.clusters.drain(..resolved_step.clusters.len().saturating_sub(1));
                }
                let placement = place_through_stages(
                    before.placement.clone(),
                    &resolved_step.clusters,
                    self.scheme,
                )
                .map_err(|error| error.at(&self.scheme.spec))?;
                if placement.copies() != self.initial_placement.copies() {
                    let replica_count = placement.copies().max(self.initial_placement.copies());
                    unsupported!(
                        "too few nodes for {replica_count} replicas before or after this step"
                    );
                }
                let step = before.step + 1;
                let ResolvedStep { action, flushed_names, .. } = resolved_step;
                let mut restarted_nodes = Vec::new();
                let instance_ids = if let Some(node_indices) = &node_indices {
                    restarted_nodes
                        .extend(flushed_names.iter().filter_map(|name| node_indices.get(name)));
                    instance_table.restart_nodes(
                        placement.cluster(),
                        &restarted_nodes,
                        &before.instance_ids,
                        step,
                    )
                } else {
                    let previous = (&before.placement.cluster()[..], &before.instance_ids);
                    instance_table.assign_ids(previous, placement.cluster(), &flushed_names, step)
                };
                let after = StepState { step, action, placement, instance_ids, restarted_nodes };
                visit([&before, &after], &instance_table)?;
                before = after;
                Ok(())
            },
        )?;
        Ok(instance_table)
    }

    /// Returns load units for exact shares from the initial and final placements only, to avoid
    /// building the intermediate ones twice. This is valid if a table keeps its size, or if a node's
    /// points are independent of the other nodes, as on most rings. The tracer verifies the split.
    pub fn guess_exact_units(&self) -> Option<LoadUnits> {
        let Rollout::Replace(final_cluster, _) = self.rollout else { return None };
        let step_count = final_cluster.len() / self.batch_size;
        let allocates_tokens = self.scheme.scheme.token_allocation_cost(final_cluster) > 0.0;
        if allocates_tokens || step_count.min(self.max_step_count) < MIN_STEPS_FOR_GUESS {
            return None;
        }
        let key_map = self.initial_placement.key_map();
        if let Shape::Table(table) = self.initial_placement.shape() {
            let period = table.slots().len() as u64;
            let is_valid = period <= MAX_PERIOD.min(low_bits_mask(key_map.bits()));
            return is_valid.then(|| LoadUnits::from_remainders(key_map, period));
        }
        let Shape::Arcs(initial_arcs) = self.initial_placement.shape() else { return None };
        let placement =
            self.scheme.scheme.place_after(self.initial_placement, final_cluster).ok()?;
        let Shape::Arcs(final_arcs) = placement.shape() else { return None };
        let ends = [initial_arcs.ends(), final_arcs.ends()].concat();
        Some(LoadUnits::from_ranges(key_map, ends))
    }

    /// Returns load units for exact shares, split at every range boundary of every step.
    pub fn build_exact_units(&self, cluster: &Cluster) -> Result<LoadUnits> {
        let key_map = self.initial_placement.key_map();
        let position_count = 1_u64.checked_shl(key_map.bits()).unwrap_or(u64::MAX);
        let mut ends = Vec::new();
        let mut period = 1;
        let mut collect_boundaries = |states: [&StepState; 2], _: &InstanceTable| {
            let [before, after] = states;
            match states.map(|state| state.placement.shape()) {
                _ if after.placement.key_map() != key_map => {}
                [Shape::Arcs(old), Shape::Arcs(new)] => {
                    if before.step == 0 {
                        ends.extend_from_slice(old.ends());
                    }
                    let is_same_instance =
                        |old, new| before.instance_ids.get(old) == after.instance_ids.get(new);
                    for_each_difference([old, new], is_same_instance, |range, _| {
                        ends.extend([range.start().wrapping_sub(1), *range.end()]);
                    });
                    return Ok(());
                }
                [Shape::Table(old), Shape::Table(new)] if new.rule() == SlotRule::Modulo => {
                    for slot_count in [old, new].map(|table| table.slots().len() as u64) {
                        period = (period / gcd(period, slot_count))
                            .saturating_mul(slot_count)
                            .min(position_count);
                    }
                    if period <= MAX_PERIOD {
                        return Ok(());
                    }
                }
                _ => {}
            }
            unsupported!("this plan has no exact shares under this scheme; give --keys a count")
        };
        // `Rollout::Restart` changes no range boundary, so visiting one step is sufficient.
        let max_step_count =
            if matches!(self.rollout, Rollout::Restart) { 1 } else { self.max_step_count };
        Self { max_step_count, ..*self }.for_each_step(cluster, &mut collect_boundaries)?;
        Ok(if ends.is_empty() {
            LoadUnits::from_remainders(key_map, period)
        } else {
            LoadUnits::from_ranges(key_map, ends)
        })
    }
}

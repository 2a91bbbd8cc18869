//! The state of every replica of every load unit, updated step by step.

use foldhash::HashMap;

use super::instances::{CacheGeneration, InstanceTable, NO_INSTANCE, NodeInstance};
use super::rollout_steps::StepState;
use super::unit_index::UnitIndex;
use super::warmup::{Cohort, PopularityBands};
use crate::hashing::placement::{Placement, for_each_difference};
use crate::lab::keys::Keys;
use crate::lab::study::load_units::LoadUnits;
use crate::util::error::{Result, unsupported};
use crate::util::limits;

/// The number of fractional bits of a weight that is divided among live replicas.
pub(super) const FRACTION_BITS: u32 = 32;

/// The state of one replica of a load unit.
#[derive(Clone, Copy)]
pub(super) struct ReplicaState {
    pub instance_id: u32,
    /// The effective start of the replica's warm-up: `step - exposure / rate_factor`. Negative
    /// infinity if the unit was cached before step 1.
    since_step: f32,
}

/// Weight totals for one step.
#[derive(Default)]
pub(super) struct StepSums {
    pub moved_weight: u128,
    pub cold_weight: u128,
    /// The weight that cold replicas take over from down replicas, with `FRACTION_BITS`.
    pub cold_failover_weight: u128,
    pub stale_weight: u128,
    pub multi_replica_weight: u128,
    /// The weight that is unserved only because the step empties replicas.
    pub emptied_unserved_weight: u128,
    /// The weight that has no quorum only because the step empties replicas.
    pub emptied_no_quorum_weight: u128,
    pub incoming_weights: HashMap<u32, u128>,
    pub arrivals: HashMap<Cohort, i128>,
}

pub(super) struct Tracer<'a> {
    pub units: &'a LoadUnits,
    bands: Option<&'a PopularityBands>,
    pub replica_count: usize,
    pub replicas: Vec<ReplicaState>,
    /// The number of steps in which each unit was remapped.
    pub move_counts: Vec<u8>,
    /// Per cache generation, maps the index of each unit that was remapped away from it to the
    /// unit's exposure there: its read time in step intervals, at the rate with no replica down.
    stale_units: HashMap<CacheGeneration, HashMap<u32, f32>>,
    /// The load by instance id.
    pub loads: Vec<u128>,
    /// The load that each instance takes over from down replicas, with `FRACTION_BITS`.
    pub failover_loads: Vec<u128>,
    /// The weight of the units whose replicas are all down.
    pub unserved_weight: u128,
    /// The weight of the units of which at least half of the replicas are down.
    pub no_quorum_weight: u128,
    pub sums: StepSums,
    /// The last placement on which all units were looked up, with their holders.
    last_lookup: Option<(Placement, Vec<u32>)>,
    replica_buffer: Vec<ReplicaState>,
    id_buffer: Vec<u32>,
}

/// A load unit with its number of live replicas, `live_count`.
#[derive(Clone, Copy)]
struct UnitState {
    index: usize,
    live_count: usize,
}

impl<'a> Tracer<'a> {
    pub fn new(
        units: &'a LoadUnits,
        bands: Option<&'a PopularityBands>,
        initial_ids: &[u32],
        instances: &[NodeInstance],
    ) -> Self {
        let mut tracer = Self {
            units,
            bands,
            replica_count: initial_ids.len() / units.len(),
            replicas: initial_ids
                .iter()
                .map(|&instance_id| ReplicaState { instance_id, since_step: f32::NEG_INFINITY })
                .collect(),
            move_counts: vec![0; units.len()],
            stale_units: HashMap::default(),
            loads: vec![0; instances.len()],
            failover_loads: vec![0; instances.len()],
            unserved_weight: 0,
            no_quorum_weight: 0,
            sums: StepSums::default(),
            last_lookup: None,
            replica_buffer: Vec::new(),
            id_buffer: Vec::new(),
        };
        for (unit_index, ids) in initial_ids.chunks(tracer.replica_count).enumerate() {
            tracer.update_totals(unit_index, ids.iter().copied(), instances, |sum, weight| {
                sum + weight
            });
        }
        tracer
    }

    /// Updates the loads and the outage weights with the weight of the unit at `unit_index`, and
    /// returns the number of live replicas among `instance_ids`. `apply` is addition or subtraction.
    #[inline]
    fn update_totals(
        &mut self,
        unit_index: usize,
        instance_ids: impl Iterator<Item = u32> + Clone,
        instances: &[NodeInstance],
        apply: impl Fn(u128, u128) -> u128,
    ) -> usize {
        let weight = self.units.weights[unit_index];
        let instance_ids = instance_ids.map(|id| id as usize);
        let mut live_count = 0;
        for id in instance_ids.clone() {
            self.loads[id] = apply(self.loads[id], weight);
            live_count += usize::from(!instances[id].is_down);
        }
        if live_count == self.replica_count {
            return live_count;
        }
        let failover_weight =
            self.compute_failover_weight(UnitState { index: unit_index, live_count });
        for id in instance_ids {
            self.failover_loads[id] = apply(self.failover_loads[id], failover_weight);
        }
        if live_count == 0 {
            self.unserved_weight = apply(self.unserved_weight, weight);
        }
        if !self.has_quorum(live_count) {
            self.no_quorum_weight = apply(self.no_quorum_weight, weight);
        }
        live_count
    }

    fn has_quorum(&self, live_count: usize) -> bool {
        2 * live_count > self.replica_count
    }

    /// Returns the weight that each live replica of `unit` takes over from the down ones.
    #[inline]
    fn compute_failover_weight(&self, unit: UnitState) -> u128 {
        let down_count = self.replica_count - unit.live_count;
        if down_count == 0 || unit.live_count == 0 {
            return 0;
        }
        (self.units.weights[unit.index] << FRACTION_BITS) / unit.live_count as u128
            * down_count as u128
    }

    /// Applies the step from `before` to `after`. `unit_index` is given if no step of the plan
    /// changes the placement.
    pub fn apply_step(
        &mut self,
        [before, after]: [&StepState; 2],
        table: &InstanceTable,
        keys: &Keys,
        unit_index: Option<&UnitIndex>,
    ) -> Result<()> {
        self.loads.resize(table.instances.len(), 0);
        self.failover_loads.resize(table.instances.len(), 0);
        self.stale_units.retain(|&generation, _| table.is_current(generation));
        let (units, replica_count) = (self.units, self.replica_count);
        let mut splits_unit = false;
        if let Some(UnitIndex { holders, units_by_node }) = unit_index {
            for &node in &after.restarted_nodes {
                for &unit in &units_by_node[node as usize] {
                    let holders = &holders[unit as usize * replica_count..][..replica_count];
                    self.set_holders(unit as usize, holders, after, table);
                }
            }
        } else if let Some(rings) = units
            .get_searchable_arcs(&before.placement)
            .zip(units.get_searchable_arcs(&after.placement))
        {
            let is_same_instance = |old_node, new_node| {
                before.instance_ids.get(old_node) == after.instance_ids.get(new_node)
            };
            for_each_difference(rings.into(), is_same_instance, |range, [_, holders]| {
                let indices = units.find_in_range(range.clone());
                splits_unit |= units.is_split_by(&range, &indices);
                for unit in indices {
                    self.set_holders(unit, holders, after, table);
                }
            });
        } else {
            splits_unit = !units.are_atomic_in(&after.placement);
            self.update_all_units(after, table, keys)?;
        }
        if splits_unit {
            unsupported!("step {} remaps part of a load unit", after.step);
        }
        limits::STALE_KEYS.check(self.stale_units.values().map(|units| units.len() as f64).sum())
    }

    /// Compares every unit with its holders in `state`.
    fn update_all_units(
        &mut self,
        state: &StepState,
        table: &InstanceTable,
        keys: &Keys,
    ) -> Result<()> {
        let holders = match self.last_lookup.take() {
            Some((placement, holders)) => {
                self.units.update_holders([&placement, &state.placement], holders, keys)?
            }
            None => self.units.compute_holders(&state.placement, keys)?,
        };
        let is_changed = |(&holder, replica): (&u32, &ReplicaState)| {
            state.instance_ids.get(holder) != replica.instance_id
        };
        let mut start = 0;
        while let Some(offset) =
            holders[start..].iter().zip(&self.replicas[start..]).position(is_changed)
        {
            let unit_index = ((start + offset) as u32 / self.replica_count as u32) as usize;
            start = (unit_index + 1) * self.replica_count;
            self.set_holders(unit_index, &holders[start - self.replica_count..start], state, table);
        }
        self.last_lookup = Some((state.placement.clone(), holders));
        Ok(())
    }

    /// Assigns the unit at `index` to `holders`, which are node indices in `state`.
    fn set_holders(
        &mut self,
        index: usize,
        holders: &[u32],
        state: &StepState,
        table: &InstanceTable,
    ) {
        if let &[holder] = holders {
            // Arrays of a constant length remove the loops of `reassign_unit`.
            let (old_replicas, new_ids) =
                ([self.replicas[index]], [state.instance_ids.get(holder)]);
            return self.reassign_unit(index, &old_replicas, &new_ids, table, state.step);
        }
        let mut old_replicas = std::mem::take(&mut self.replica_buffer);
        old_replicas.clear();
        old_replicas.extend_from_slice(&self.replicas[index * holders.len()..][..holders.len()]);
        let mut new_ids = std::mem::take(&mut self.id_buffer);
        new_ids.clear();
        new_ids.extend(holders.iter().map(|&holder| state.instance_ids.get(holder)));
        self.reassign_unit(index, &old_replicas, &new_ids, table, state.step);
        (self.replica_buffer, self.id_buffer) = (old_replicas, new_ids);
    }

    #[inline(always)]
    fn reassign_unit(
        &mut self,
        index: usize,
        old_replicas: &[ReplicaState],
        new_ids: &[u32],
        table: &InstanceTable,
        step: u32,
    ) {
        let old_ids = old_replicas.iter().map(|replica| replica.instance_id);
        if old_ids.clone().eq(new_ids.iter().copied()) {
            return;
        }
        let get_instance = |id: u32| &table.instances[id as usize];
        // A down node serves no requests, even if its keys remain mapped to it.
        let get_serving_generation =
            |id: u32| (!get_instance(id).is_down).then_some(get_instance(id).generation);
        let weight = self.units.weights[index];
        let replica_offset = index * new_ids.len();
        let live_count =
            self.update_totals(index, old_ids, &table.instances, |sum, weight| sum - weight);
        let old_unit = UnitState { index, live_count };
        let live_count = new_ids.iter().filter(|&&id| !get_instance(id).is_down).count();
        let new_unit = UnitState { index, live_count };
        let has_same_read_rate = old_unit.live_count == new_unit.live_count;

        for replica in old_replicas {
            let Some(generation) = get_serving_generation(replica.instance_id) else { continue };
            let is_retained =
                new_ids.iter().any(|&id| get_serving_generation(id) == Some(generation));
            if !(is_retained && has_same_read_rate) {
                self.add_to_cohort(old_unit, replica.since_step, step, -1);
            }
            if !is_retained && table.is_current(generation) {
                let exposure = self.compute_exposure(old_unit, replica, step);
                self.stale_units.entry(generation).or_default().insert(index as u32, exposure);
            }
        }
        let (mut moved_replica_count, previous_cold_weight) = (0, self.sums.cold_weight);
        for (replica_index, &new_id) in new_ids.iter().enumerate() {
            let retained_replica = old_replicas.iter().find(|replica| {
                get_serving_generation(replica.instance_id) == get_serving_generation(new_id)
            });
            let since_step = match (retained_replica, get_serving_generation(new_id)) {
                (_, None) => f32::NEG_INFINITY,
                (Some(replica), _) if has_same_read_rate => replica.since_step,
                (Some(replica), _) => {
                    let exposure = self.compute_exposure(old_unit, replica, step);
                    self.resume_warmup(new_unit, exposure, step)
                }
                (None, Some(generation)) => self.record_arrival(new_unit, generation, step),
            };
            self.replicas[replica_offset + replica_index] =
                ReplicaState { instance_id: new_id, since_step };
            if !old_replicas.iter().any(|replica| {
                get_instance(new_id).is_same_location(get_instance(replica.instance_id), step - 1)
            }) {
                moved_replica_count += 1;
                *self.sums.incoming_weights.entry(new_id).or_default() += weight;
            }
        }
        self.sums.moved_weight += weight * moved_replica_count;
        self.sums.multi_replica_weight += weight
            * u128::from(
                moved_replica_count > 1 || self.sums.cold_weight - previous_cold_weight > weight,
            );
        self.move_counts[index] =
            self.move_counts[index].saturating_add(u8::from(moved_replica_count > 0));
        // With one replica, an emptied machine is a cold cache and not an outage.
        if new_ids.len() > 1 {
            let emptied_count = count_emptied_replicas(old_replicas, new_ids, table, step);
            self.record_emptied_replicas(new_unit, emptied_count);
        }
        self.update_totals(index, new_ids.iter().copied(), &table.instances, |sum, weight| {
            sum + weight
        });
    }

    fn record_emptied_replicas(&mut self, unit: UnitState, emptied_count: usize) {
        let weight = self.units.weights[unit.index];
        let intact_count = unit.live_count - emptied_count;
        if unit.live_count > 0 && intact_count == 0 {
            self.sums.emptied_unserved_weight += weight;
        }
        if self.has_quorum(unit.live_count) && !self.has_quorum(intact_count) {
            self.sums.emptied_no_quorum_weight += weight;
        }
    }

    /// Records that a replica of `unit` arrives at `generation`, and returns its
    /// [`ReplicaState::since_step`].
    fn record_arrival(&mut self, unit: UnitState, generation: CacheGeneration, step: u32) -> f32 {
        let stale_units = self.stale_units.get_mut(&generation);
        let exposure = stale_units.and_then(|units| units.remove(&(unit.index as u32)));
        if exposure.is_some() {
            self.sums.stale_weight += self.units.weights[unit.index];
        } else {
            self.sums.cold_weight += self.units.weights[unit.index];
            self.sums.cold_failover_weight += self.compute_failover_weight(unit);
        }
        self.resume_warmup(unit, exposure.unwrap_or(0.0), step)
    }

    /// Returns the read rate of a live replica of `unit`, relative to that with no replica down.
    fn compute_rate_factor(&self, unit: UnitState) -> f32 {
        self.replica_count as f32 / unit.live_count as f32
    }

    fn compute_exposure(&self, unit: UnitState, replica: &ReplicaState, step: u32) -> f32 {
        (step as f32 - replica.since_step) * self.compute_rate_factor(unit)
    }

    /// Adds a replica of `unit` with `exposure` to its cohort, and returns its `since_step`.
    fn resume_warmup(&mut self, unit: UnitState, exposure: f32, step: u32) -> f32 {
        let since_step = step as f32 - exposure / self.compute_rate_factor(unit);
        self.add_to_cohort(unit, since_step, step, 1);
        since_step
    }

    #[inline]
    fn add_to_cohort(&mut self, unit: UnitState, since_step: f32, step: u32, sign: i128) {
        if let Some(bands) = self.bands.filter(|_| since_step.is_finite()) {
            let cohort = Cohort::new(
                bands.band_by_unit[unit.index],
                self.replica_count - unit.live_count,
                f64::from(step) - f64::from(since_step),
            );
            *self.sums.arrivals.entry(cohort).or_default() +=
                sign * self.units.weights[unit.index] as i128;
        }
    }
}

/// Returns the number of a unit's live replicas that `step` empties: the old holder is flushed or
/// removed, and a machine with an empty cache replaces it. The count is 0 if `step` only adds or
/// only removes machines, since the old and the new holder then run concurrently.
fn count_emptied_replicas(
    old_replicas: &[ReplicaState],
    new_ids: &[u32],
    table: &InstanceTable,
    step: u32,
) -> usize {
    let get_instance = |id: u32| &table.instances[id as usize];
    let old_ids = old_replicas.iter().map(|replica| replica.instance_id);
    let lost_ids =
        old_ids.filter(|&id| id != NO_INSTANCE && !table.is_current(get_instance(id).generation));
    let empty_instances = new_ids
        .iter()
        .map(|&id| get_instance(id))
        .filter(|instance| !instance.is_down && instance.generation.since_step == step);
    lost_ids.count().min(empty_instances.count())
}

//! The load that a change to a real cluster remaps.

mod change;
mod measurement;
mod placement_pair;
mod shard_moves;
mod transfers;

use std::sync::Arc;

pub use change::Diff;
pub use shard_moves::ShardMove;
pub use transfers::{OnMoved, Transfer};

use self::measurement::MeasuredChange;
pub(super) use self::placement_pair::PlacementPair;
use super::caveat::Caveat;
use super::log::{self, LogFit};
use super::real_cluster::{self, MeasuredPlacement};
use super::scenario::{self, ScenarioResult};
use super::snapshot::get_holder_name;
use super::{Breach, Context, MixedIds, Snapshot, Study};
use crate::hashing::cluster::Cluster;
use crate::hashing::placement::Placement;
use crate::lab::engine::LoadCounts;
use crate::lab::keys::{KeySource, Keys};
use crate::lab::metrics::{compute_ideal_fraction, compute_ideal_shares};
use crate::util::byte_strings::BLOCK;
use crate::util::error::{Result, bail};

/// The result of [`Diff`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DiffOutcome {
    /// The fraction of the load remapped to a machine that did not hold it. With replication, the
    /// fraction of the replicas.
    pub moved_fraction: f64,
    /// The fraction that an ideal scheme would remap.
    pub ideal_fraction: f64,
    /// The fraction remapped between unchanged nodes. NaN with replicas.
    #[doc(alias = "remapped_between_unchanged_nodes")]
    pub needless_fraction: f64,
    /// The fraction remapped in excess of `ideal_fraction`.
    pub excess_fraction: f64,
    /// The peak-to-mean load after the change, taking each machine's old weight as its capacity.
    /// `None` unless weights change and no capacity is specified.
    pub peak_by_old_weights: Option<f64>,
    /// The largest ratio of a node's load after the change to its fair load before it. A key's
    /// reads are spread over its live replicas.
    pub peak_to_first: f64,
    /// The metrics in each scenario, starting with the default scenario.
    pub scenarios: Vec<ScenarioResult>,
    /// The fraction of a log's proxied requests that went to the server predicted before the
    /// change.
    pub log_agreement: Option<f64>,
    /// The comparison with the access log, if the keys come from one that names servers.
    pub log_fit: Option<LogFit>,
    /// With replication, the fraction of the replicas that each node gains and loses.
    pub transfers: Vec<Transfer>,
    /// The main metrics under the HAProxy releases that mix the server id.
    pub mixed_ids: Option<MixedIds>,
    /// The thresholds that are exceeded.
    pub breaches: Vec<Breach>,
    /// Caveats on the metrics, including each scenario that changes a metric.
    pub caveats: Vec<Caveat>,
    /// The nodes that are removed.
    pub only_before: Vec<Arc<str>>,
    /// The nodes that are added.
    pub only_after: Vec<Arc<str>>,
    /// The remapped load for each pair of source and destination nodes. Empty with replicas.
    pub flows: Vec<Flow>,
    /// The shards that are reassigned, if both schemes have the same `shards` and key hash.
    pub shards: Vec<ShardMove>,
    /// The cluster before the change.
    pub before: Snapshot,
    /// The cluster after the change.
    pub after: Snapshot,
    /// Notes needed to interpret the metrics.
    pub notes: Vec<String>,
}

/// The load remapped from one node to another.
#[derive(Clone, Debug)]
pub struct Flow {
    /// The source node.
    pub from: Arc<str>,
    /// The destination node.
    pub to: Arc<str>,
    /// The fraction of the total load.
    pub fraction: f64,
}

impl Study for Diff {
    type Outcome = DiffOutcome;

    fn run(&self, context: Context) -> Result<DiffOutcome> {
        self.run_listing(context, None)
    }
}

impl Diff {
    /// Runs the study, and calls `on_moved` with each remapped key and its old and new holders.
    pub fn run_listing(&self, context: Context, on_moved: Option<OnMoved>) -> Result<DiffOutcome> {
        let placements = &PlacementPair::new(self, &self.scheme, self.get_target_scheme())?;
        let PlacementPair { before, after, matching } = placements;
        let owned_jobs = placements.build_jobs(true);
        let jobs = owned_jobs.each_ref();
        let source = self.keys.clone().map_or_else(
            || real_cluster::choose_default_keys(self.get_target_scheme(), &jobs, &self.thresholds),
            Ok,
        )?;
        let mut load_options = real_cluster::build_load_options(&jobs);
        load_options.keep_texts = on_moved.is_some();
        let (keys, log) =
            log::load_keys_and_compare_log(&source, &load_options, &self.scheme, before, context)?;
        let keys = &keys;
        check_keys_reveal_change(placements, &source, keys)?;

        let schemes = [&self.scheme, self.get_target_scheme()];
        let change = MeasuredChange::new(placements, &owned_jobs, schemes, keys, context)?;
        let scenarios = self.run_scenarios(placements, &change, keys, context)?;
        let breaches = self.thresholds.find_breaches(&scenarios, log.as_ref())?;
        let MeasuredChange {
            before: measured_before,
            after: mut measured_after,
            mut movement,
            peak_to_first,
            peak_by_old_weights,
        } = change;
        let replica_ratio = before.copies() as f64 / after.copies() as f64;
        let ideal_moved_fraction = compute_ideal_fraction(
            &measured_before.compute_ideal_shares(before, has_explicit_slots(before)),
            &measured_after.compute_ideal_shares(after, has_explicit_slots(before)),
            replica_ratio,
            matching,
        );
        if has_explicit_slots(before) {
            // Rebalancing slots moves load between unchanged nodes by design.
            movement.needless_fraction = movement
                .needless_fraction
                .min(compute_excess(movement.moved_fraction, ideal_moved_fraction));
        }
        if let Some(on_moved) = on_moved {
            transfers::list_moved_keys(placements, keys, on_moved)?;
        }
        for (row, (node, old_node)) in
            measured_after.snapshot.nodes.iter_mut().zip(placements.iter_node_pairs())
        {
            if old_node.is_none() && node.native().tokens_are_predicted {
                row.tokens = Some(
                    node.native().tokens.iter().map(|token| token.to_string().into()).collect(),
                );
            }
        }

        let mut caveats =
            scenario::collect_caveats(&scenarios, log.as_ref(), after.key_map().hash());
        caveats.extend(
            Some(placements.list_address_changes())
                .filter(|names| !names.is_empty() && !self.by_name)
                .map(Caveat::AddressChanged),
        );
        Ok(DiffOutcome {
            moved_fraction: movement.moved_fraction,
            ideal_fraction: ideal_moved_fraction,
            needless_fraction: movement.needless_fraction,
            excess_fraction: compute_excess(movement.moved_fraction, ideal_moved_fraction),
            peak_by_old_weights,
            peak_to_first,
            only_before: list_unmatched_nodes(before.cluster(), matching.old_to_new()),
            only_after: list_unmatched_nodes(after.cluster(), matching.new_to_old()),
            flows: collect_flows(placements, &measured_before.counts),
            shards: shard_moves::list_shard_moves(placements),
            transfers: transfers::compute_transfers(placements, keys)?,
            breaches,
            mixed_ids: MixedIds::from_results(&scenarios, log.as_ref()),
            scenarios,
            log_agreement: log.as_ref().map(|log| log.agreement),
            log_fit: log,
            before: measured_before.snapshot.with_side("before"),
            after: measured_after.snapshot.with_side("after"),
            caveats,
            notes: placements.collect_notes(self),
        })
    }
}

impl MeasuredPlacement {
    /// Returns the shares under an ideal scheme, treating a down node that retains its keys as
    /// live. If `has_explicit_slots`, returns the actual shares, since the config assigns them.
    fn compute_ideal_shares(&self, placement: &Placement, has_explicit_slots: bool) -> Vec<f64> {
        if has_explicit_slots {
            return self.snapshot.nodes.iter().map(|node| node.share).collect();
        }
        compute_ideal_shares(placement, |index, node| {
            node.is_live() || node.weight > 0.0 && self.loads.loads[index] > 0.0
        })
    }
}

fn has_explicit_slots(placement: &Placement) -> bool {
    placement.cluster().iter().any(|node| !node.native().slots.is_empty())
}

/// Returns `moved_fraction - ideal_moved_fraction`, or 0 if that is within rounding error.
fn compute_excess(moved_fraction: f64, ideal_moved_fraction: f64) -> f64 {
    if moved_fraction - ideal_moved_fraction > 1e-9 {
        moved_fraction - ideal_moved_fraction
    } else {
        0.0
    }
}

/// Returns an error if the key maps hash different parts of a key, but the generated `keys` have
/// identical positions under both.
fn check_keys_reveal_change(
    placements: &PlacementPair,
    source: &KeySource,
    keys: &Keys,
) -> Result<()> {
    let [old_key_map, new_key_map] =
        [&placements.before, &placements.after].map(Placement::key_map);
    if old_key_map.hash() != new_key_map.hash()
        || old_key_map.part() == new_key_map.part()
        || !matches!(source, KeySource::Generated { .. })
    {
        return Ok(());
    }
    let mut reader = keys.create_reader();
    let mut positions = [[0; BLOCK]; 2];
    for (key_map, positions) in [old_key_map, new_key_map].into_iter().zip(&mut positions) {
        let len = reader.get_block_len(0);
        reader.read_positions(0, key_map, &mut positions[..len])?;
    }
    if positions[0] == positions[1] {
        bail!(
            "the old and new schemes hash different parts of a key, such as a hash tag or a query, but the generated keys have no such part, \
            so no key would be remapped; pass real keys with --key-file, or a matching --key-template"
        );
    }
    Ok(())
}

fn collect_flows(placements: &PlacementPair, counts: &LoadCounts) -> Vec<Flow> {
    let total_load = counts.loads.iter().sum::<u128>() as f64;
    let mut flows = Vec::new();
    for flow in &counts.movements[0].flows {
        flows.push(Flow {
            from: get_holder_name(&placements.before, flow.from as usize),
            to: get_holder_name(&placements.after, flow.to as usize),
            fraction: flow.amount as f64 / total_load,
        });
    }
    flows
}

fn list_unmatched_nodes(cluster: &Cluster, matched_indices: &[Option<u32>]) -> Vec<Arc<str>> {
    let unmatched_nodes =
        cluster.iter().zip(matched_indices).filter(|(_, matched_index)| matched_index.is_none());
    unmatched_nodes.map(|(node, _)| node.name.clone()).collect()
}

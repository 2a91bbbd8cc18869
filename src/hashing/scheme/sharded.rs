//! Two-level placement: keys map to a fixed number of shards, and a scheme places the shards.
//!
//! Source: the design of Temporal's history shards and of Akka Cluster Sharding.
//! Algorithm: a key's shard is its hash modulo `shards`. The inner scheme places each shard's label
//! as a key, in shard order.
//! Cost: the inner scheme's build and one of its lookups per shard, then one division per key.

use std::sync::{Arc, OnceLock};

use super::{BalanceModel, CostEstimate, DependsOn, OptionSpec, Scheme, SchemeOptions};
use crate::hashing::cluster::Cluster;
use crate::hashing::hash::TrialSeed;
use crate::hashing::hash::mix::Purpose;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::{Placement, Shape, ShardAssignment, SlotTable};
use crate::hashing::template::{Field, Template, TemplateRenderer};
use crate::util::byte_strings::BLOCK;
use crate::util::error::{ErrorContext, Result, bail};
use crate::util::limits;

const SHARDS: OptionSpec =
    OptionSpec::new("shards", "", "hash keys to this many shards, and place the shards");
const SHARD_LABEL: OptionSpec =
    OptionSpec::new("shard-label", "{i}", "the text that is placed as a key for each shard");

/// Bounds the number of shards that `diff` lists.
const MAX_SHARDS: u64 = 1 << 22;
/// The cost of building one table entry, in nanoseconds, to convert lookup time to entries.
const NANOS_PER_ENTRY: f64 = 15.0;

/// Returns `option_specs`, then the two shard options. `N` is the total count.
pub(crate) const fn append_options<const N: usize>(option_specs: &[OptionSpec]) -> [OptionSpec; N] {
    let mut all_specs = [SHARDS; N];
    all_specs.split_at_mut(N - 2).0.copy_from_slice(option_specs);
    all_specs[N - 1] = SHARD_LABEL;
    all_specs
}

/// Wraps `inner` if `options` sets `shards`, and otherwise returns it unchanged.
pub(crate) fn wrap_if_requested(
    inner: Arc<dyn Scheme>,
    options: &SchemeOptions,
) -> Result<Arc<dyn Scheme>> {
    if options.get_explicit(SHARDS.name).is_none() {
        if options.get_explicit(SHARD_LABEL.name).is_some() {
            bail!("`shard-label` has no effect without `shards`; set `shards`, or remove it");
        }
        return Ok(inner);
    }
    let shard_count = options.parse_in_range(SHARDS.name, 1..=MAX_SHARDS)?;
    let label: Template = options.get(SHARD_LABEL.name)?;
    label.check_disallowed_fields(&[Field::Node], "shard labels").at(SHARD_LABEL.name)?;
    label.check_capacity(shard_count, "shard labels", 0).at(SHARD_LABEL.name)?;
    Ok(Arc::new(ShardedScheme::new(inner, shard_count, label)))
}

pub(crate) struct ShardedScheme {
    inner: Arc<dyn Scheme>,
    shard_count: u64,
    label: Template,
    /// The position of each label, cached if `label` is the same in every trial.
    label_positions: OnceLock<Result<Arc<[u64]>>>,
}

impl ShardedScheme {
    pub fn new(inner: Arc<dyn Scheme>, shard_count: u64, label: Template) -> Self {
        Self { inner, shard_count, label, label_positions: OnceLock::new() }
    }

    fn hash_labels(&self, trial_seed: TrialSeed) -> Result<Arc<[u64]>> {
        let key_map = self.inner.key_map();
        let mut renderer = TemplateRenderer::new(&self.label, trial_seed, Purpose::Keys);
        let mut positions = vec![0; self.shard_count as usize];
        for (start, block) in (0..).step_by(BLOCK).zip(positions.chunks_mut(BLOCK)) {
            let labels = renderer.render_range(&[], start..start + block.len() as u64);
            key_map.positions(labels, block)?;
        }
        Ok(positions.into())
    }

    /// Builds the placement of keys from `inner`, the placement of shard labels.
    fn build_placement(&self, inner: Placement) -> Result<Placement> {
        let replica_count = inner.copies();
        limits::ENTRIES.check(self.shard_count as f64 * replica_count as f64)?;
        let trial_seed = inner.cluster().trial_seed().unwrap_or_default();
        let positions = match self.label.varies_by_trial() {
            true => self.hash_labels(trial_seed)?,
            false => self.label_positions.get_or_init(|| self.hash_labels(trial_seed)).clone()?,
        };
        let mut holders = Vec::with_capacity(positions.len() * replica_count);
        let mut assigner = inner.assigner(self.shard_count);
        for block in positions.chunks(BLOCK) {
            holders.extend_from_slice(assigner.assign(block));
        }
        let table = SlotTable::from_replica_sets(holders, replica_count);
        let placement = Placement::new(inner.cluster(), self.key_map(), Shape::Table(table));
        Ok(placement.with_shards(ShardAssignment {
            placement: inner,
            shard_count: self.shard_count,
            label: self.label.clone(),
        }))
    }
}

impl Scheme for ShardedScheme {
    fn key_map(&self) -> KeyMap {
        // A ring's `bits` truncates the positions of labels, not the hash of keys.
        KeyMap::new(self.inner.key_map().hash().clone())
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        self.build_placement(self.inner.place(cluster)?)
    }

    fn uses_max_nodes(&self) -> bool {
        self.inner.uses_max_nodes()
    }

    fn place_to_grow(&self, cluster: &Cluster, max_nodes: usize) -> Result<Placement> {
        self.build_placement(self.inner.place_to_grow(cluster, max_nodes)?)
    }

    fn place_after(&self, before: &Placement, after: &Cluster) -> Result<Placement> {
        let Some(shards) = before.shards() else { return self.place(after) };
        self.build_placement(self.inner.place_after(&shards.placement, after)?)
    }

    fn takes_edits_together(&self) -> bool {
        self.inner.takes_edits_together()
    }

    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        let inner_cost = self.inner.estimate_cost(cluster)?;
        let entries_per_shard = (inner_cost.nanos_per_key / NANOS_PER_ENTRY).max(1.0);
        let entry_count = inner_cost.entry_count + self.shard_count as f64 * entries_per_shard;
        Ok(CostEstimate { entry_count, nanos_per_key: 0.2 })
    }

    fn depends_on(&self) -> DependsOn {
        if self.label.varies_by_trial() { DependsOn::Trial } else { self.inner.depends_on() }
    }

    fn balance_model(&self) -> BalanceModel {
        match self.inner.balance_model() {
            // A uniform split of the label hash space does not imply equal shard counts per node.
            BalanceModel::Perfect => BalanceModel::None,
            model => model,
        }
    }

    fn caveats(&self, before: Option<&Cluster>, cluster: &Cluster) -> Vec<String> {
        self.inner.caveats(before, cluster)
    }

    fn successors(&self, placement: &Placement) -> Option<Placement> {
        self.build_placement(self.inner.successors(&placement.shards()?.placement)?).ok()
    }
}

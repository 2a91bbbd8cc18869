//! Modulo hashing, and the scheme shared by all rules that map a key to an index in the node list.
//!
//! Algorithm: the node index is `hash mod n`. Uniform, but changing `n` remaps nearly every key.
//! Cost: one division.

use std::sync::Arc;

use super::{
    BalanceModel, Capabilities, CostEstimate, DependsOn, Entry, HASH, MinimalDisruption, Scheme,
    SchemeOptions, collect_unweighted_nodes,
};
use crate::hashing::cluster::Cluster;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::{Placement, Shape, SlotRule, SlotTable};
use crate::util::error::Result;

pub(crate) const ENTRY: Entry = Entry {
    name: "modulo",
    summary: "hash(key) mod n",
    option_specs: &[HASH],
    capabilities: Capabilities {
        supports_weights: false,
        has_exact_shares: true,
        minimal_disruption: MinimalDisruption::Never,
    },
    build: |options| NodeIndexScheme::build(options, SlotRule::Modulo),
};

/// A scheme with one slot per live node, in cluster order.
pub(crate) struct NodeIndexScheme {
    pub key_map: KeyMap,
    pub rule: SlotRule,
}

impl NodeIndexScheme {
    pub fn build(options: &SchemeOptions, rule: SlotRule) -> Result<Arc<dyn Scheme>> {
        Ok(Arc::new(Self { key_map: KeyMap::new(options.parse_hash()?), rule }))
    }
}

impl Scheme for NodeIndexScheme {
    fn key_map(&self) -> KeyMap {
        self.key_map.clone()
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        let table = SlotTable::new(self.rule, collect_unweighted_nodes(cluster)?);
        Ok(Placement::new(cluster, self.key_map(), Shape::Table(table)))
    }

    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        let nanos_per_key = if self.rule == SlotRule::Modulo { 1.0 } else { 5.0 };
        Ok(CostEstimate { entry_count: cluster.len() as f64, nanos_per_key })
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Order
    }

    fn balance_model(&self) -> BalanceModel {
        BalanceModel::Perfect
    }
}

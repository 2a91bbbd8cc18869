//! The option `down=keep`: a down node keeps its keys, as in Cassandra and Mimir.

use std::sync::Arc;

use super::entry::SchemeOptions;
use super::{CostEstimate, DependsOn, OptionSpec, Scheme};
use crate::hashing::cluster::Cluster;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::Placement;
use crate::util::error::Result;

pub(crate) const DOWN: OptionSpec = OptionSpec::new(
    "down",
    "remove",
    "whether a down node's keys are remapped (`remove`) or not (`keep`)",
);

/// Places keys as the inner scheme does when all nodes are up.
pub(crate) struct KeepDownNodes(pub Arc<dyn Scheme>);

/// Wraps `scheme` in [`KeepDownNodes`] if `options` has `down=keep`.
pub(super) fn apply_down_option(
    scheme: Arc<dyn Scheme>,
    options: &SchemeOptions,
) -> Result<Arc<dyn Scheme>> {
    let keeps_down_nodes = options.parse_if_explicit(DOWN.name, |name| {
        options.parse_choice(name, &[("remove", false), ("keep", true)])
    })?;
    Ok(if keeps_down_nodes == Some(true) { Arc::new(KeepDownNodes(scheme)) } else { scheme })
}

fn mark_all_up(cluster: &Cluster) -> Result<Cluster> {
    cluster.map_nodes(|_, node| node.down = false)
}

impl Scheme for KeepDownNodes {
    fn key_map(&self) -> KeyMap {
        self.0.key_map()
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        Ok(self.0.place(&mark_all_up(cluster)?)?.with_cluster(cluster))
    }

    fn uses_max_nodes(&self) -> bool {
        self.0.uses_max_nodes()
    }

    fn place_to_grow(&self, cluster: &Cluster, max_nodes: usize) -> Result<Placement> {
        Ok(self.0.place_to_grow(&mark_all_up(cluster)?, max_nodes)?.with_cluster(cluster))
    }

    fn place_after(&self, before: &Placement, after: &Cluster) -> Result<Placement> {
        let before = before.clone().with_cluster(&mark_all_up(before.cluster())?);
        Ok(self.0.place_after(&before, &mark_all_up(after)?)?.with_cluster(after))
    }

    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        self.0.estimate_cost(&mark_all_up(cluster)?)
    }

    fn depends_on(&self) -> DependsOn {
        self.0.depends_on()
    }

    fn balance_model(&self) -> super::BalanceModel {
        self.0.balance_model()
    }

    fn caveats(&self, before: Option<&Cluster>, cluster: &Cluster) -> Vec<String> {
        self.0.caveats(before, cluster)
    }
}
